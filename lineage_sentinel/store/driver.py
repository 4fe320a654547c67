"""Feeds the log to the engine and commits the result.

The log is the write-ahead log: after a crash, what was not committed is applied again.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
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
from lineage_sentinel.store.feed import Feed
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
        self._set_aside: dict[int, str] = {}
        self.committed = 0  # the position of the last commit
        self.applied = 0  # that of the last entry that is done with, whether committed or not
        self.catalogue: CatalogueOutbox | None = None  # set it where the project has a catalogue
        self._reporter: tuple[Engine, Reporter] | None = None

    @property
    def engine(self) -> Engine:
        if self._engine is None or self._epoch != self._lease.epoch:
            self._epoch = self._lease.epoch
            engine = Engine(load_state(self._database))
            self._engine = engine
            self.applied = self.committed = engine.state.head.position
        return self._engine

    @property
    def has_news(self) -> bool:
        """Whether something outside the engine waits for the next commit."""
        effects = self.engine.state.effects
        return any((effects.notifications, effects.deliveries, effects.requests, effects.outcomes))

    def step(self) -> Effects | None:
        """Applies and commits the next batch of the log. None if there is none."""
        entries = self._log.read(self.engine.state.head.position, BATCH)
        return self.apply(entries) if entries else None

    def apply(self, entries: Sequence[Entry]) -> Effects:
        """Applies and commits them."""
        position = self.engine.state.head.position
        entries = [entry for entry in entries if entry.position > position]
        if entries and (missed := entries[0].position - position - 1):
            entries = self._log.read(position, missed) + entries  # another process appended them
        self._run(lambda _: entries)
        return self.commit()

    def advance(self, feed: Feed, seconds: float) -> bool:
        """Applies entries for about so long, and commits nothing. False if there were none."""
        start = reached = self.engine.state.head.position
        until = time.monotonic() + seconds

        def entries(engine: Engine) -> Iterator[Entry]:
            nonlocal reached
            for entry in feed.after(engine.state.head.position):
                reached = max(reached, entry.position)
                yield entry
                # After a bug it starts over from the last commit, and must get as far again.
                if entry.position == reached and time.monotonic() > until:
                    return

        self._run(entries)
        return reached > start

    def commit(self) -> Effects:
        with self._or_load_again():
            reports = self._for_catalogue(self.catalogue) if self.catalogue else None
            state, lease = self.engine.state, self._lease
            effects = commit(self._database, lease, state, self.committed, self._set_aside, reports)
        self.committed, self._set_aside = state.head.position, {}
        return effects

    def _run(self, entries: Callable[[Engine], Iterable[Entry]]) -> None:
        """An entry that is set aside is news, so no later run starts over before it."""
        with self._or_load_again():
            load_again = partial(load_state, self._database)
            self._engine, self._set_aside = run_batch(self.engine, entries, load_again)
            self.applied = self._engine.state.head.position

    @contextmanager
    def _or_load_again(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._engine, self.applied = None, self.committed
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
