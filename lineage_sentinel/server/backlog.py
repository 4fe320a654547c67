"""Logs when events may be waiting outside the log, so that lateness waits for them."""

import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from lineage_sentinel.background import Repeater, report
from lineage_sentinel.intake.consumer import Take
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Backlog, Payload
from lineage_sentinel.rootcause.thresholds import BACKLOG_LAPSES

BEHIND_AFTER = 2.0  # seconds; too low logs every burst, too high pages for an event in the queue
_REPEAT_EVERY = BACKLOG_LAPSES.total_seconds() / 3
_LOOK_EVERY = 0.1


def backlog_entries(name: str, behind_by: float) -> list[Payload]:
    """What goes first in the log, at a start or after an outage."""
    return [Backlog(name, True)] if behind_by > BEHIND_AFTER else []


class BacklogWatch(Repeater):
    """A backlog that is logged at a stop is left to expire, since stopping does not drain it."""

    def __init__(self, behind_by: Callable[[], float], take: Take) -> None:
        """`behind_by` gives the seconds since all that was waiting was last in the log."""
        super().__init__(
            "backlog",
            self._look,
            _LOOK_EVERY,
            start_after=0,
            on_error=lambda error: report("a backlog could not be logged", error),
            retry_after=BEHIND_AFTER + _LOOK_EVERY,
        )
        self.name = f"intake {uuid.uuid4().hex[:8]}"
        self._behind_by = behind_by
        self._take = take
        self._may_be_logged = False  # by any process, so that it must be taken back
        self._logged_at: float | None = None
        self._lock = threading.Lock()

    def entries(self) -> list[Payload]:
        """The caller logs them."""
        entries = backlog_entries(self.name, self._behind_by())
        with self._lock:
            if entries and not self._may_be_logged:
                self._may_be_logged, self._logged_at = True, time.monotonic()
        return entries

    def _look(self) -> None:
        is_behind, now = self._behind_by() > BEHIND_AFTER, time.monotonic()
        with self._lock:
            is_recent = self._logged_at is not None and now - self._logged_at < _REPEAT_EVERY
            is_due = not is_recent if is_behind else self._may_be_logged
            self._may_be_logged |= is_behind
        if is_due:
            with suppress(UnavailableError):  # the engine reports it, and the next look tries again
                self._take([Backlog(self.name, is_behind)])
                with self._lock:
                    self._may_be_logged, self._logged_at = is_behind, now if is_behind else None
