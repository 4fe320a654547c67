"""Keeps calls under each service's rate limit."""

import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta


@dataclass(frozen=True)
class Limit:
    """A burst of calls, then one per interval. Receivers with one account share its limit."""

    account: str = field(repr=False)
    interval: timedelta
    burst: int


class RateLimiter:
    """Spaces calls evenly, so a new page never waits for a whole window to pass."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rested: dict[Limit, datetime] = {}  # when the whole burst is available again

    def take(self, limit: Limit, calls: int, now: datetime) -> datetime | None:
        """Counts the calls as made, or else says when to ask again."""
        with self._lock:
            rested = max(self._rested.get(limit, now), now) + calls * limit.interval
            allowed = rested - limit.burst * limit.interval
            if allowed > now:
                return allowed
            self._rested[limit] = rested
            return None
