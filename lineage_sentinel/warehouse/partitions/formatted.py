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
)
from lineage_sentinel.warehouse.partitions.base import Partition, days_of
from lineage_sentinel.warehouse.rules import Bounds, RuleBounds

_QUARTER_HOUR = 900  # seconds; every zone's midnight falls on one
_SECONDS_IN = {"d": 86400, "H": 3600, "M": 60, "S": 1}
_NUMBER = "^[0-9]+([.][0-9]*)?$"
_DAY = "[1-8][0-9]{3}-(0[1-9]|1[0-2])-[0-3][0-9]"
_CLOCK = "[T ][0-9]{2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?( ?(Z|UTC|[-+][0-9]{2}(:?[0-9]{2})?))?"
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

    def _seconds_from(self, fields: dict[str, Sql]) -> Sql:
        """Counted from the first of the month, so that a day such as 31 February fails no query."""
        first = _joined([fields["Y"], _text("-"), fields["m"], _text("-01")])
        total = self.adapter.epoch_seconds(self.adapter.as_date(first))
        for field in filter(fields.__contains__, _SECONDS_IN):
            count = sa.cast(fields[field], sa.Integer)
            total += (count - _number(1) if field == "d" else count) * _number(_SECONDS_IN[field])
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
        text = sa.cast(self.column, sa.String)
        is_number = self.adapter.matches(text, _text(_NUMBER))
        return sa.case((is_number, sa.cast(text, self.adapter.float_type)))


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
        # An hour belongs to the window that it begins in, so that no two days share one.
        if not self.is_dates and self._ceiling(start) < self._ceiling(end):
            return Window(self._ceiling(start), self._ceiling(end))
        return Window(self._floor(start), self._ceiling(end))

    def rule_bounds(self, window: Window) -> RuleBounds:
        if self._compares_bare:
            return self.bounds(window)
        return f"{self.column.name} does not sort by time: an `expression` sees only the window"

    def bounds(self, window: Window) -> Bounds:
        start, end = map(self._written, self.covered(window))
        if is_numeric(self.column):
            return _number(int(start)), _number(int(end))
        return sa.literal(start), sa.literal(end)

    def between(self, window: Window) -> Sql:
        if self._compares_bare:
            return super().between(window)
        start, end = (edge.strftime(self._in_order) for edge in self.covered(window))
        return sa.and_(self._digits >= sa.literal(start), self._digits < sa.literal(end))

    def seconds(self) -> Sql:
        fields = self._fields
        is_time: Sql = fields["Y"].between(_text("1000"), _text("8999"))
        is_time &= fields["m"].between(_text("01"), _text("12"))
        if is_numeric(self.column):
            is_time &= self.column >= _number(int(self._written(EPOCH)) // 2)  # it has every digit
        else:
            width = sum(span.length for span in self._spans.values())
            is_time &= self.adapter.matches(self._digits, _text(f"^[0-9]{{{width}}}$"))
        return sa.case((is_time, self._seconds_from(fields)))

    def bucket(self) -> Sql:
        return self._digits if self.is_dates else super().bucket()

    def day_in(self, bucket: Any) -> date | None:
        if not self.is_dates:
            return super().day_in(bucket)
        moment = self._read(bucket, self._in_order)
        return moment and moment.date()

    @property
    def _compares_bare(self) -> bool:
        """A column of SQLite's with no type may hold numbers, which sort before any text."""
        return self.is_sortable and (is_numeric(self.column) or has_type(self.column, sa.String))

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

    def _ceiling(self, moment: datetime) -> datetime:
        floor, finest = self._floor(moment), list(self._spans)[-1]
        step = timedelta(seconds=_SECONDS_IN[finest]) if finest in _SECONDS_IN else 31 * DAY
        return floor if floor == moment else self._floor(floor + step)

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
        """As instants: a rule must cast the column, whose text does not sort by time."""
        return self.adapter.instants(window)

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
        text = self.column
        fields = {field: _part(text, span) for field, span in _ISO.items()}
        has_seconds = _part(text, Span(_ISO["S"].start - 1, 1)) == _text(":")
        fields["S"] = sa.case((has_seconds, fields["S"]), else_=_text("0"))
        # A bare date among times stands for its noon in the zone, which no change of clocks moves.
        noon = DAY / 2 - (datetime.now(self.zone).utcoffset() or timedelta())
        day = self._seconds_from({field: fields[field] for field in "Ymd"})
        is_date, is_time = (
            self.adapter.matches(text, _text(f"^{_DAY}{end}$")) for end in ("", _CLOCK)
        )
        return sa.case(
            (is_time, self._seconds_from(fields) - self._offset()),
            (is_date, day + _number(int(noon.total_seconds()))),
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
