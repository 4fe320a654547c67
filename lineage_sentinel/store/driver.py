"""Feeds the log to the engine and commits the result, one transaction for each batch."""

import logging
from collections.abc import Sequence

from lineage_sentinel.alerting.routing import emergency_receivers
from lineage_sentinel.engine.engine import Engine, TimerError
from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Entry, Measured, Tick
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import Effects
from lineage_sentinel.model.tracking import Timer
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
        self._bad_timers: set[Timer] = set()

    @property
    def engine(self) -> Engine:
        if self._engine is None or self._epoch != self._lease.epoch:
            self._epoch = self._lease.epoch
            self._engine = Engine(load_state(self._database), self._bad_timers)
        return self._engine

    def step(self) -> Effects | None:
        """Apply the next batch of the log. None if there is none."""
        entries = self._log.read(self.engine.state.head.position, BATCH)
        return self.apply(entries) if entries else None

    def apply(self, entries: Sequence[Entry]) -> Effects:
        """An entry or timer that makes the engine raise is set aside, and the rest go on."""
        position = self.engine.state.head.position
        entries = [entry for entry in entries if entry.position > position]
        if entries and (missed := entries[0].position - position - 1):
            entries = self._log.read(position, missed) + entries  # another process appended them
        set_aside: dict[int, str] = {}
        faults: list[str] = []
        try:
            while fault := self._attempt(entries, set_aside):
                faults.append(fault)
                self._engine = None
            self._report(faults)
            return commit(self._database, self._lease, self.engine.state, position, set_aside)
        except BaseException:
            self._engine = None
            raise
        finally:
            self._bad_timers.clear()

    def _attempt(self, entries: Sequence[Entry], set_aside: dict[int, str]) -> str | None:
        engine = self.engine
        for entry in entries:
            try:
                if entry.position in set_aside:
                    if isinstance(entry.payload, Measured):
                        engine.state.effects.answered.append(entry.payload.request)
                    entry = entry._replace(payload=Tick())
                engine.apply(entry)
            except TimerError as error:
                if isinstance(error.__cause__, UnavailableError):
                    raise error.__cause__ from None
                if self._bad_timers.issuperset(error.timers):
                    raise
                self._bad_timers.update(error.timers)
                logger.exception("skipped %s", error)
                return scrub(f"{error} was skipped: {error.__cause__!r}")
            except Exception as error:
                if isinstance(error, UnavailableError) or entry.position in set_aside:
                    raise
                logger.exception("set aside log entry %d", entry.position)
                why = scrub(f"log entry {entry.position} was set aside: {error!r}")
                return set_aside.setdefault(entry.position, why)
        return None

    def _report(self, faults: list[str]) -> None:
        """Said from out here, because the engine is what failed."""
        if not faults:
            return
        engine = self.engine
        state = engine.state
        state.effects.faults = len(faults)
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        summary = f"Lineage Sentinel hit a bug, and may have missed a fault: {faults[0]}{more}"
        notification = Notification(state.now, Kind.TICKET, summary, Severity.P2)
        state.effects.notifications.append(notification)
        key = f"{engine.snapshot.catalog.rules.name}/set-aside/{state.head.position}"
        for receiver in (
            emergency_receivers(engine.snapshot.catalog.rules) if state.head.live else ()
        ):
            state.effects.deliveries.append(Delivery(receiver, key, Action.INFORM, notification))
