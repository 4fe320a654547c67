"""Columns of dates or timestamps, and text that needs no `partition_format`."""

from dataclasses import dataclass
from datetime import date
from enum import Enum, auto
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, has_type, plain_utc
from lineage_sentinel.warehouse.partitions.base import Partition, days_of
from lineage_sentinel.warehouse.rules import Bounds


class TimeKind(Enum):
    DATE = auto()  # a day in the project's zone
    DATE_AS_TEXT = auto()
    UTC_TIME = auto()  # a timestamp without a zone
    ZONED_TIME = auto()


@dataclass(frozen=True)
class TimeColumn(Partition):
    kind: TimeKind

    @property
    def is_dates(self) -> bool:
        return self.kind in (TimeKind.DATE, TimeKind.DATE_AS_TEXT)

    def within(self, window: Window) -> Sql:
        if not self.adapter.has_time_types:
            return self.adapter.text_within(self.column, window, days_of(window, self.zone))
        return self.between(window)

    def bounds(self, window: Window) -> Bounds:
        if self.kind is TimeKind.ZONED_TIME:
            return self.adapter.instants(window)
        if self.kind is TimeKind.UTC_TIME:
            start, end = (self.adapter.time_value(plain_utc(edge)) for edge in window)
            return start, end
        first, after = days_of(window, self.zone)
        if self.kind is TimeKind.DATE_AS_TEXT:
            return sa.literal(str(first)), sa.literal(str(after))
        return self.adapter.time_value(first), self.adapter.time_value(after)

    def seconds(self) -> Sql:
        is_text = self.kind is TimeKind.DATE_AS_TEXT
        return self.adapter.epoch_seconds(
            self.adapter.as_date(self.column) if is_text else self.column
        )

    def bucket(self) -> Sql:
        if self.adapter.has_time_types and self.is_dates:
            return self.column
        has_zone = self.kind is TimeKind.ZONED_TIME
        return self.adapter.local_day(self.column, self.zone.key, has_zone=has_zone)

    def as_read(self, bucket: Sql) -> Sql:
        return sa.cast(bucket, sa.String)  # no driver can give `infinity` as a date

    def day_in(self, bucket: Any) -> date | None:
        try:
            return date.fromisoformat(bucket)
        except ValueError:
            return None


def kind_by_type(adapter: Adapter, column: Sql) -> TimeKind | None:
    if not adapter.has_time_types:
        return None
    if adapter.is_timestamp(column):
        return TimeKind.ZONED_TIME if adapter.has_zone(column) else TimeKind.UTC_TIME
    return TimeKind.DATE if has_type(column, sa.Date) else None
