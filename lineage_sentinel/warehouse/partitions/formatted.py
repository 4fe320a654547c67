"""Times that are kept as numbers or text, as `partition_format` says. Only plain SQL reads them."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, reduce
from typing import Any, ClassVar

import sqlalchemy as sa

from lineage_sentinel.model.time import DAY, EPOCH, Window
from lineage_sentinel.model.time_patterns import Span, spans_in
from lineage_sentinel.warehouse.adapters.base import (
    DATE_LENGTH,
    Sql,
    day_of,
    has_type,
    is_numeric,
    plain_utc,
)
from lineage_sentinel.warehouse.partitions.base import Partition, days_of
from lineage_sentinel.warehouse.rules import Bounds

_QUARTER_HOUR = 900  # seconds; every zone's midnight falls on one
_SECONDS_IN = {"H": 3600, "M": 60, "S": 1}
_ISO = spans_in("%Y-%m-%dT%H:%M:%S")
_LEAST_EPOCH, _MOST_EPOCH = 10**8, 10**11  # seconds: 1973 to 5138, so that the unit shows


@dataclass(frozen=True)
class Formatted(Partition):
    buckets_a_day: ClassVar[int] = 96

    @abstractmethod
    def fits(self, cells: list[str]) -> bool:
        """Whether these cells, some of which may be placeholders, are in this format."""

    def bucket(self) -> Sql:
        return sa.func.floor(
            sa.cast(self.seconds(), self.adapter.float_type).op("/")(_number(_QUARTER_HOUR))
        )

    def day_in(self, bucket: Any) -> date | None:
        try:
            return self.instant(float(bucket) * _QUARTER_HOUR).astimezone(self.zone).date()
        except (OverflowError, ValueError):
            return None

    def instant(self, seconds: float) -> datetime:
        """Of a value of `seconds`. A date stands for its first moment in the project's zone."""
        moment = EPOCH + timedelta(seconds=seconds)
        return moment.replace(tzinfo=self.zone).astimezone(UTC) if self.is_dates else moment

    def _seconds_from(self, day: Sql, clock: dict[str, Sql]) -> Sql:
        total = self.adapter.epoch_seconds(self.adapter.as_date(day))
        for field, digits in clock.items():
            total = total + sa.cast(digits, sa.Integer) * _number(_SECONDS_IN[field])
        return total


@dataclass(frozen=True)
class Epoch(Formatted):
    per_second: int

    def fits(self, cells: list[str]) -> bool:
        numbers = (float(cell) / self.per_second for cell in cells if _is_number(cell))
        return any(_LEAST_EPOCH <= number < _MOST_EPOCH for number in numbers)

    def bounds(self, window: Window) -> Bounds:
        start, end = (math.ceil(edge.timestamp() * self.per_second) for edge in window)
        return _number(start), _number(end)

    def between(self, window: Window) -> Sql:
        start, end = self.bounds(window)
        return sa.and_(self._value >= start, self._value < end)

    def seconds(self) -> Sql:
        return sa.cast(self._value, self.adapter.float_type).op("/")(_number(self.per_second))

    @property
    def _value(self) -> Sql:
        if is_numeric(self.column):
            return self.column
        text = sa.func.nullif(self.column, _text(""))
        return sa.cast(text, self.adapter.float_type)


@dataclass(frozen=True)
class Patterned(Formatted):
    """Such as %Y%m%d. With hours, it is in UTC, as any time without a zone is."""

    pattern: str

    @cached_property
    def _spans(self) -> dict[str, Span]:
        return spans_in(self.pattern)

    @property
    def is_dates(self) -> bool:
        return "H" not in self._spans

    @property
    def is_sortable(self) -> bool:
        return sorted(self._spans.values()) == list(self._spans.values())

    def fits(self, cells: list[str]) -> bool:
        if is_numeric(self.column):
            is_digits = self._written(EPOCH).isdecimal()
            cells = [str(int(float(cell))) for cell in cells if is_digits and _is_number(cell)]
        read = {cell: moment for cell in cells if (moment := self._read(cell))}
        # Python also reads 3/1/2026, whose fields are not where the SQL looks for them.
        is_padded = all(self._written(moment) == cell for cell, moment in read.items())
        return bool(read) and is_padded and (self.is_sortable or not is_numeric(self.column))

    def covered(self, window: Window) -> Window:
        start, end = (edge.astimezone(UTC) for edge in super().covered(window))
        first, last = self._floor(start), self._floor(end)
        if last < end:
            finest = list(self._spans)[-1]
            step = {"m": 31 * DAY, "d": DAY}.get(finest) or timedelta(seconds=_SECONDS_IN[finest])
            last = self._floor(last + step)
        return Window(first, last)

    def bounds(self, window: Window) -> Bounds:
        start, end = map(self._written, self.covered(window))
        if is_numeric(self.column):
            return _number(int(start)), _number(int(end))
        return sa.literal(start), sa.literal(end)

    def between(self, window: Window) -> Sql:
        # A column of SQLite's with no type may hold numbers, which sort before any text.
        if self.is_sortable and (is_numeric(self.column) or has_type(self.column, sa.String)):
            return super().between(window)
        start, end = (edge.strftime(self._in_order) for edge in self.covered(window))
        return sa.and_(self._digits >= sa.literal(start), self._digits < sa.literal(end))

    def seconds(self) -> Sql:
        fields = self._fields
        day = _joined(
            [fields["Y"], _text("-"), fields["m"], _text("-"), fields.get("d", _text("01"))]
        )
        seconds = self._seconds_from(day, {f: fields[f] for f in _SECONDS_IN if f in fields})
        is_date = fields["Y"].between(_text("1000"), _text("9998"))
        return sa.case((sa.and_(is_date, fields["m"].between(_text("01"), _text("12"))), seconds))

    def bucket(self) -> Sql:
        return self._digits if self.is_dates else super().bucket()

    def day_in(self, bucket: Any) -> date | None:
        if not self.is_dates:
            return super().day_in(bucket)
        moment = self._read(bucket, self._in_order)
        return moment and moment.date()

    @property
    def _in_order(self) -> str:
        return "".join(f"%{field}" for field in self._spans)

    @property
    def _fields(self) -> dict[str, Sql]:
        cell = sa.cast(self.column, sa.BigInteger) if is_numeric(self.column) else self.column
        return {field: _part(sa.cast(cell, sa.String), at) for field, at in self._spans.items()}

    @property
    def _digits(self) -> Sql:
        """The fields in the order of their size."""
        return _joined(list(self._fields.values()))

    def _floor(self, moment: datetime) -> datetime:
        return self._read(self._written(moment)) or moment

    def _written(self, moment: datetime) -> str:
        return moment.strftime(self.pattern)

    def _read(self, cell: str, pattern: str | None = None) -> datetime | None:
        try:
            return datetime.strptime(cell, pattern or self.pattern).replace(tzinfo=UTC)
        except ValueError:
            return None


@dataclass(frozen=True)
class IsoTimes(Formatted):
    """With a `T` or a space, and any offset or none. Text with mixed offsets does not sort."""

    def fits(self, cells: list[str]) -> bool:
        return any(day_of(cell, "UTC") for cell in cells)

    def bounds(self, window: Window) -> Bounds:
        # A bare date sorts correctly before both dates and times.
        start, end = (plain_utc(edge).isoformat().removesuffix("T00:00:00") for edge in window)
        return sa.literal(start), sa.literal(end)

    def between(self, window: Window) -> Sql:
        first, after = days_of(window, self.zone)
        roughly = self._in_days(first - 2 * DAY, after + 2 * DAY)  # so that an index applies
        start, end = (_number(math.ceil(edge.timestamp())) for edge in window)
        is_time = sa.func.length(self.column) > _number(DATE_LENGTH)
        seconds = self.seconds()
        exactly = sa.or_(
            sa.and_(is_time, seconds >= start, seconds < end),
            sa.and_(~is_time, self._in_days(first, after)),
        )
        return sa.and_(roughly, exactly)

    def seconds(self) -> Sql:
        text, length = self.column, sa.func.length(self.column)
        day = _part(text, Span(0, DATE_LENGTH))
        clock = {field: _part(text, _ISO[field]) for field in "HM"}
        has_seconds = _part(text, Span(_ISO["S"].start - 1, 1)) == _text(":")
        clock["S"] = sa.case((has_seconds, _part(text, _ISO["S"])), else_=_text("0"))
        # A bare date among times stands for its noon in the zone, which no change of clocks moves.
        ahead = datetime.now(self.zone).utcoffset() or timedelta()
        noon = self._seconds_from(day, {}) + _number(int((DAY / 2 - ahead).total_seconds()))
        is_date = day.like(_text("____-__-__")) & day.between(_text("1000"), _text("9999"))
        return sa.case(
            (is_date & (length == _number(DATE_LENGTH)), noon),
            (is_date, self._seconds_from(day, clock) - self._offset()),
        )

    def _offset(self) -> Sql:
        """In seconds, from an ending such as +05:30, +0530 or +05."""
        text, length = self.column, sa.func.length(self.column)

        def from_end(back: int, count: int) -> Sql:
            return sa.func.substr(text, length - _number(back - 1), _number(count), type_=sa.String)

        cases = []
        for back in (6, 5, 3):
            size = sa.cast(from_end(back - 1, 2), sa.Integer) * _number(3600)
            if back > 3:
                size = size + sa.cast(from_end(2, 2), sa.Integer) * _number(60)
            is_after_clock = length >= _number(_ISO["S"].start - 1 + back)
            cases.append((is_after_clock & (from_end(back, 1) == _text("+")), size))
            cases.append((is_after_clock & (from_end(back, 1) == _text("-")), -size))
        return sa.case(*cases, else_=_number(0))

    def _in_days(self, first: date, after: date) -> Sql:
        return sa.and_(self.column >= sa.literal(str(first)), self.column < sa.literal(str(after)))


def _is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False


# Constants go in the query's text, since a query cannot group by an expression with parameters.


def _number(number: int) -> Sql:
    return sa.literal_column(str(number) if number >= 0 else f"({number})", sa.BigInteger)


def _text(text: str) -> Sql:
    return sa.literal_column(f"'{text}'", sa.String)


def _part(text: Sql, span: Span) -> Sql:
    return sa.func.substr(text, _number(span.start + 1), _number(span.length), type_=sa.String)


def _joined(texts: list[Sql]) -> Sql:
    return reduce(lambda left, right: left.concat(right), texts)
