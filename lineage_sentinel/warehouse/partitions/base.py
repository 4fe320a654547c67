"""What every kind of partition column offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql
from lineage_sentinel.warehouse.rules import Bounds, RuleBounds

_FURTHEST_AHEAD = 366 * DAY


@dataclass(frozen=True)
class Partition(ABC):
    adapter: Adapter
    column: Sql
    zone: ZoneInfo

    buckets_a_day: ClassVar[int] = 1

    @property
    def is_dates(self) -> bool:
        """Its cells are days in the project's zone, and not instants."""
        return False

    @abstractmethod
    def bounds(self, window: Window) -> Bounds:
        """The window's edges, as values of the column's kind."""

    def rule_bounds(self, window: Window) -> RuleBounds:
        return self.bounds(window)

    def within(self, window: Window) -> Sql:
        return self.between(window)

    def between(self, window: Window) -> Sql:
        """The same rows, in the fewest words. The bare column lets indexes and pruning apply."""
        start, end = self.bounds(window)
        return sa.and_(self.column >= start, self.column < end)

    def covered(self, window: Window) -> Window:
        """What `within` really picks, on the scale of `seconds`."""
        if not self.is_dates:
            return window
        return Window(*(datetime.combine(day, time.min, UTC) for day in days_of(window, self.zone)))

    @abstractmethod
    def seconds(self) -> Sql:
        """Since 1970 began. A date counts from its midnight in UTC."""

    @abstractmethod
    def bucket(self) -> Sql:
        """Rises with time, and is the same only for rows of one day."""

    def as_read(self, bucket: Sql) -> Sql:
        """As `day_in` takes it."""
        return bucket

    @abstractmethod
    def day_in(self, bucket: Any) -> date | None: ...


def first_placeholder() -> datetime:
    """A time from this on, such as 2099-01-01 or 9999-12-31, means "never" or "not yet"."""
    return datetime.now(UTC) + _FURTHEST_AHEAD


def days_of(window: Window, zone: ZoneInfo) -> tuple[date, date]:
    """The days that the window touches, half-open.

    Schedulers give "the 5th" as midnight to midnight in UTC wherever the team is.
    """
    start, end = (edge.astimezone(UTC) for edge in window)
    if not start.time() == end.time() == time.min:
        start, end = start.astimezone(zone), end.astimezone(zone)
    return start.date(), end.date() if end.time() == time.min else end.date() + DAY
