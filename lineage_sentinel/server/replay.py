"""Runs recorded events through the engine on a virtual clock. Nothing is sent or measured."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import TypedDict

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.engine import RULES
from lineage_sentinel.model.catalogue import is_own
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Payload, Rejection, RulesLoaded, Tick
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.queries.documents import NotificationJson, notification_document
from lineage_sentinel.rootcause.thresholds import FURTHEST_AHEAD
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import collecting_rarely

_BATCH = 10_000  # too low saves each table again and again; too high outlasts the lease
RefusalJson = TypedDict("RefusalJson", {"origin": str, "reason": str})
EventCountsJson = TypedDict("EventCountsJson", {"accepted": int, "duplicate": int, "rejected": int})


class ReplayJson(TypedDict):
    events: EventCountsJson
    after_until: int
    rejections: list[RefusalJson]
    flagged: list[RefusalJson]
    notifications: list[NotificationJson]


@dataclass
class Replayed:
    accepted: int = 0
    duplicate: int = 0
    rejections: list[Rejection] = field(default_factory=list)
    flagged: list[Rejection] = field(default_factory=list)
    notifications: list[Notification] = field(default_factory=list)
    after_until: int = 0

    def document(self) -> ReplayJson:
        return {
            "events": {
                "accepted": self.accepted,
                "duplicate": self.duplicate,
                "rejected": len(self.rejections),
            },
            "after_until": self.after_until,
            "rejections": list(map(_rejection_json, self.rejections)),
            "flagged": list(map(_rejection_json, self.flagged)),
            "notifications": list(map(notification_document, self.notifications)),
        }


def _rejection_json(rejection: Rejection) -> RefusalJson:
    return {"origin": rejection.origin, "reason": rejection.reason}


def replay(
    database: Database,
    rules: Rules,
    events: Iterable[Event | Rejection],
    until: datetime | None = None,
    progress: Callable[[int], None] | None = None,
) -> Replayed:
    log, lease = Log(database), Lease(database, utc_now)
    if log.head().served:
        raise UsageError(
            f"the store {database.name} has been served, and a replay would rewrite its history; "
            "name another with --db, or leave --db out"
        )
    if not lease.take():
        raise UnavailableError(f"another process is running the engine of {database.name}")
    try:
        with collecting_rarely(in_flight=100 * _BATCH):
            return _Replay(database, log, lease, rules).run(events, until, progress)
    finally:
        lease.release()


class _Replay:
    def __init__(self, database: Database, log: Log, lease: Lease, rules: Rules) -> None:
        self._log = log
        self._lease = lease
        self._driver = Driver(database, lease)
        self._document = rules.document
        self._result = Replayed()
        self._clock = log.head().at
        self._latest_believable = utc_now() + FURTHEST_AHEAD

    def run(
        self,
        events: Iterable[Event | Rejection],
        until: datetime | None,
        progress: Callable[[int], None] | None,
    ) -> Replayed:
        while (effects := self._driver.step()) is not None:
            self._result.notifications += effects.notifications
        stream = iter(events)
        while batch := list(islice(stream, _BATCH)):
            self._take(batch, until)
            if progress:
                progress(self._result.accepted)
        if until is not None:
            self._apply([(until, Tick())])
        while until is None and (delayed_until := self._driver.engine.page_delayed_until):
            self._apply([(delayed_until, Tick())])
        return self._result

    def _take(self, batch: list[Event | Rejection], until: datetime | None) -> None:
        items: list[tuple[datetime, Payload]] = []
        rejections = [item for item in batch if isinstance(item, Rejection)]
        for event in batch:
            if isinstance(event, Event):
                if event.time <= self._latest_believable and not is_own(event):
                    if until is not None and event.time > until:
                        self._result.after_until += 1
                        continue
                    self._clock = max(self._clock, event.time)
                items.append((self._clock, event))
        accepted = self._apply(items)
        self._result.accepted += accepted
        self._result.duplicate += len(items) - accepted
        self._result.rejections += rejections
        self._log.reject(rejections, self._clock)

    def _apply(self, items: list[tuple[datetime, Payload]]) -> int:
        """Returns how many of the items were new."""
        if not items:
            return 0
        if not self._lease.take():
            raise UnavailableError("another process has taken over this store's engine")
        first: list[tuple[datetime, Payload]] = []
        start = next((at for at, _ in items if at > EPOCH), None)
        if start and self._driver.engine.state.documents.get(RULES) != self._document:
            first.append((start, RulesLoaded(self._document)))
        entries = [entry for entry in self._log.append(first + items) if entry]
        effects = self._driver.apply(entries)
        self._result.notifications += effects.notifications
        self._result.flagged += effects.flagged
        return len(entries) - len(first)
