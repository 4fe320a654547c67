"""Feeds the log to the engine and commits the result, one transaction for each batch."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import sqlalchemy as sa

from lineage_sentinel.engine.batch import run_batch
from lineage_sentinel.engine.catalogue import Reporter
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Entry
from lineage_sentinel.model.state import Effects
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import commit, load_state

logger = logging.getLogger(__name__)
BATCH = 500


class Driver:
    """Its caller holds the lease."""

    def __init__(self, database: Database, lease: Lease) -> None:
        self._database = database
        self._lease = lease
        self._log = Log(database)
        self._engine: Engine | None = None
        self._epoch = lease.epoch
        self.catalogue: CatalogueOutbox | None = None  # set it where the project has a catalogue
        self._reporter: tuple[Engine, Reporter] | None = None

    @property
    def engine(self) -> Engine:
        if self._engine is None or self._epoch != self._lease.epoch:
            self._epoch = self._lease.epoch
            self._engine = Engine(load_state(self._database))
        return self._engine

    def step(self) -> Effects | None:
        """Apply the next batch of the log. None if there is none."""
        entries = self._log.read(self.engine.state.head.position, BATCH)
        return self.apply(entries) if entries else None

    def apply(self, entries: Sequence[Entry]) -> Effects:
        position = self.engine.state.head.position
        entries = [entry for entry in entries if entry.position > position]
        if entries and (missed := entries[0].position - position - 1):
            entries = self._log.read(position, missed) + entries  # another process appended them
        try:
            load_again = partial(load_state, self._database)
            self._engine, set_aside = run_batch(self.engine, lambda _: entries, load_again)
            reports = self._for_catalogue(self.catalogue) if self.catalogue else None
            state = self.engine.state
            return commit(self._database, self._lease, state, position, set_aside, reports)
        except BaseException:
            self._engine = None
            raise

    def _for_catalogue(self, outbox: CatalogueOutbox) -> Callable[[sa.Connection], None] | None:
        """What to add to the batch's commit. A bug here costs the reports, and no page."""
        engine = self.engine
        if self._reporter is None or self._reporter[0] is not engine:
            self._reporter = engine, Reporter(engine.snapshot)
        try:
            reports = self._reporter[1].reports()
        except UnavailableError:
            raise
        except Exception:
            logger.exception("the catalogue will not be told of this batch of the log")
            return None
        return partial(outbox.enqueue, reports=reports, now=engine.state.now)
