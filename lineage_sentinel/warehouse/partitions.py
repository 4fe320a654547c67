"""A table's partition column: which rows lie in a window, and which day a row belongs to."""

from dataclasses import dataclass
from datetime import UTC, date, time
from enum import Enum, auto
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, day_of, has_type, plain_utc
from lineage_sentinel.warehouse.rules import Bounds


class TimeKind(Enum):
    DATE = auto()  # a day in the project's zone
    DATE_AS_TEXT = auto()
    UTC_TIME = auto()  # a timestamp without a zone
    ZONED_TIME = auto()


@dataclass(frozen=True)
class Partition:
    adapter: Adapter
    column: Sql
    zone: ZoneInfo
    kind: TimeKind

    def within(self, window: Window) -> Sql:
        """Compares the bare column, so that indexes and partition pruning apply."""
        if not self.adapter.has_time_types:
            return self.adapter.text_within(self.column, window, days_of(window, self.zone))
        start, end = self.bounds(window)
        return sa.and_(self.column >= start, self.column < end)

    def bounds(self, window: Window) -> Bounds:
        """The window's edges, as values that compare correctly with the column."""
        if self.kind is TimeKind.ZONED_TIME:
            return self.adapter.instants(window)
        if self.kind is TimeKind.UTC_TIME:
            return sa.literal(plain_utc(window.start)), sa.literal(plain_utc(window.end))
        first, after = days_of(window, self.zone)
        if self.kind is TimeKind.DATE_AS_TEXT:
            return sa.literal(str(first)), sa.literal(str(after))
        return sa.literal(first), sa.literal(after)

    def day(self) -> Sql:
        """The row's day, as a date or as ISO text."""
        if self.adapter.has_time_types and self.kind in (TimeKind.DATE, TimeKind.DATE_AS_TEXT):
            return self.column
        has_zone = self.kind is TimeKind.ZONED_TIME
        return self.adapter.local_day(self.column, self.zone.key, has_zone=has_zone)


def partition_of(connection: sa.Connection, column: Sql, zone: ZoneInfo) -> Partition:
    adapter = adapter_for(connection.dialect)
    return Partition(adapter, column, zone, _kind_of(connection, adapter, column, zone.key))


def _kind_of(connection: sa.Connection, adapter: Adapter, column: Sql, zone: str) -> TimeKind:
    """A column of anything else is refused: each of its windows would look empty."""
    if adapter.has_time_types:
        if has_type(column, sa.DateTime) or adapter.type_name(column).startswith("TIMESTAMP"):
            return TimeKind.ZONED_TIME if adapter.has_zone(column) else TimeKind.UTC_TIME
        if has_type(column, sa.Date):
            return TimeKind.DATE
    if has_type(column, sa.String) or not adapter.has_time_types:
        text = sa.cast(column, sa.String)
        sample = connection.scalar(sa.select(text).where(text != "").limit(1))
        if sample is None or day_of(sample, zone) == sample:
            return TimeKind.DATE_AS_TEXT
        if day_of(sample, zone) and not adapter.has_time_types:
            return TimeKind.ZONED_TIME
    raise UsageError(
        f"partition_by needs a column of dates or timestamps, and {column.name} holds neither"
    )


def days_of(window: Window, zone: ZoneInfo) -> tuple[date, date]:
    """The days that the window touches, half-open.

    Schedulers give "the 5th" as midnight to midnight in UTC wherever the team is.
    """
    start, end = (edge.astimezone(UTC) for edge in window)
    if not start.time() == end.time() == time.min:
        start, end = start.astimezone(zone), end.astimezone(zone)
    return start.date(), end.date() if end.time() == time.min else end.date() + DAY
