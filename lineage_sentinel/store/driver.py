"""Feeds the log to the engine and commits the result, one transaction for each batch."""

from collections.abc import Sequence
from functools import partial

from lineage_sentinel.engine.batch import run_batch
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.model.log import Entry
from lineage_sentinel.model.state import Effects
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import commit, load_state

BATCH = 500


class Driver:
    """Its caller holds the lease."""

    def __init__(self, database: Database, lease: Lease) -> None:
        self._database = database
        self._lease = lease
        self._log = Log(database)
        self._engine: Engine | None = None
        self._epoch = lease.epoch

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
            return commit(self._database, self._lease, self.engine.state, position, set_aside)
        except BaseException:
            self._engine = None
            raise
