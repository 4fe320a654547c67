"""Whether a page could be decided and sent now. Readiness, the heartbeat and a metric all ask."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.time import MINUTE, SECOND, show_duration
from lineage_sentinel.server.engine_loop import EngineLoop
from lineage_sentinel.store.log import Lag, Log

logger = logging.getLogger(__name__)
_LOOK_EVERY = 10  # seconds
# Too low takes a start, a burst or a slow receiver for a failure; too high hides a late page.
STALLS = {
    "engine": (30 * SECOND, "the engine has done no work for {}"),
    "backlog": (5 * MINUTE, "the engine has been behind for {}"),
    "timers": (30 * SECOND, "a timer has been overdue for {}"),
    "clock": (MINUTE, "the log is {} ahead of this server's clock, so no deadline can pass"),
    "outbox": (MINUTE, "the outbox has done no work for {}"),
    "intake": (30 * SECOND, "the intake process has been down for {}"),
}


class Health(Repeater):
    """It looks by itself too, so that the log tells of a stall though nobody asks."""

    def __init__(
        self, loop: EngineLoop, log: Log, clock: Clock, intake_down_for: Callable[[], float]
    ) -> None:
        super().__init__("health", self._look, _LOOK_EVERY)
        self._loop = loop
        self._log = log
        self._clock = clock
        self._intake_down_for = intake_down_for
        self._logged: set[str] = set()

    def stalls(self, lag: Lag | None = None) -> dict[str, str]:
        """In words, by cause. A standby is not to blame for the engine, and must stay ready.

        Pass `lag` if it has just been read. Raises UnavailableError if the store cannot be read.
        """
        spans = {"intake": self._intake_down_for() * SECOND}
        if leader_tasks := self._loop.leader_tasks:
            worked_at = max(self._loop.worked_at, leader_tasks.began)
            lag, head, now = lag or self._log.lag(), self._log.head(), self._clock()
            since: dict[str, datetime | None] = {
                "engine": worked_at,
                "backlog": lag.since,
                "timers": None if lag.entries else self._overdue_since(head.at),
                "outbox": leader_tasks.delivering_at,
            }
            spans |= {cause: now - at for cause, at in since.items() if at}
            spans["clock"] = head.at - now
        found = {
            cause: words.format(show_duration(spans[cause]))
            for cause, (limit, words) in STALLS.items()
            if cause in spans and spans[cause] > limit
        }
        self._log_changes(found)
        return found

    def _look(self) -> None:
        with suppress(UnavailableError):  # the engine reports it
            self.stalls()

    def _overdue_since(self, log_time: datetime) -> datetime | None:
        """The engine has read the whole log, so every timer up to its time has fired."""
        due = self._loop.tick_due
        return due if due and due > log_time else None

    def _log_changes(self, found: dict[str, str]) -> None:
        logged, self._logged = self._logged, set(found)
        for cause in found.keys() - logged:
            logger.error("pages may not go out: %s", found[cause])
        if logged and not found:
            logger.info("pages can go out again")
