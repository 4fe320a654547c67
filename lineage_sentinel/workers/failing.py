"""Tells the log of a warehouse that keeps failing. Each single failure is only a check's error."""

import logging
import threading
from dataclasses import dataclass
from datetime import datetime

from lineage_sentinel.clock import Clock
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.warehouse.tables import place_of

logger = logging.getLogger(__name__)

IN_A_ROW = 3  # fewer would log each missing table; more would be slow to tell of a quiet warehouse
REPEAT_AFTER = 30 * MINUTE


@dataclass
class _Streak:
    count: int = 0
    reason: str = ""  # as last logged
    logged_at: datetime | None = None


class FailingWarehouses:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._streaks: dict[str, _Streak] = {}

    def note(self, request: MeasureRequest, measurements: list[Measurement]) -> None:
        namespace = _database_of(request)
        with self._lock:
            if not measurements or not all(taken.error for taken in measurements):
                if self._streaks.pop(namespace, _Streak()).logged_at:
                    logger.info("%s can be measured again", namespace)
                return
            streak, now = self._streaks.setdefault(namespace, _Streak()), self._clock()
            streak.count += 1
            is_due = streak.logged_at is None or now - streak.logged_at >= REPEAT_AFTER
            if streak.count >= IN_A_ROW and is_due:
                last = f"{request.dataset.name or 'a sweep'}: {measurements[0].error}"
                streak.reason = f"{streak.count:,} measurements in a row have failed, last {last}"
                streak.logged_at = now
                logger.error("%s keeps failing: %s", namespace, streak.reason)

    def reasons(self) -> dict[str, str]:
        """By the namespace, with its database where names have one."""
        with self._lock:
            return {name: streak.reason for name, streak in self._streaks.items() if streak.reason}


def _database_of(request: MeasureRequest) -> str:
    """One database of a namespace may fail while the others answer."""
    namespace, table = request.dataset.namespace, request.table or request.dataset.name
    catalog = place_of(table).catalog if table.isprintable() and "/" not in table else None
    return f"{namespace} ({catalog})" if catalog else namespace
