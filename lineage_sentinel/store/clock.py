"""The time for commands and workers, whose own machine's clock may be wrong.

The log's time never goes back, so one entry from a machine that is ahead would stop every timer.
"""

import math
import time
from contextlib import suppress
from datetime import datetime

from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import holders_time
from lineage_sentinel.store.log import Log

_ASK_EVERY = 60  # seconds


def clock_for(database: Database) -> Clock:
    """This machine's time, or the store's where that is earlier."""
    database.clock = database.clock or _StoreClock(database)
    return database.clock


class _StoreClock:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._asked_at = -math.inf
        self._told: tuple[datetime, float] | None = None  # a time, and when by `monotonic`

    def __call__(self) -> datetime:
        if time.monotonic() - self._asked_at > _ASK_EVERY:
            self._asked_at = time.monotonic()
            with suppress(UnavailableError):  # whoever wants the time is about to find that out
                self._ask()
        if self._told is None:
            return utc_now()
        told, at = self._told
        theirs, ours = told + (time.monotonic() - at) * SECOND, utc_now()
        return theirs if ours - theirs > SECOND else ours

    def _ask(self) -> None:
        """SQLite has no clock, but the server that runs on it has."""
        told = self._database.now()
        if told is None and Log(self._database).head().served:
            told = holders_time(self._database, utc_now())
        self._told = (told, time.monotonic()) if told else None
