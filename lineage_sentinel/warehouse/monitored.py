"""What `monitor: auto` adds to a profile's one scan, by what each column holds."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import MOST_COLUMNS, Measurement
from lineage_sentinel.model.time import DAY
from lineage_sentinel.warehouse import aggregates, cells
from lineage_sentinel.warehouse.adapters.base import Sql, count_if, has_type
from lineage_sentinel.warehouse.aggregates import Aggregate, raw
from lineage_sentinel.warehouse.column_kinds import (
    Kind,
    is_calendar,
    is_key,
    is_load_stamp,
    kind_of,
)
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.partitions.formatted import Formatted
from lineage_sentinel.warehouse.past import width_of
from lineage_sentinel.warehouse.selection import Selection

SAMPLE_ROWS = 2_000
MOST_CATEGORIES = 20  # columns
MOST_VALUES = 24  # of each
_LONGEST_VALUE = 100
_LEAST_COVERED = 0.5  # by its commonest values; below this a column is free text, or codes
_ENOUGH_TO_TELL = 50  # values; fewer that all differ may yet be a category
_MOST_HIDDEN = 0.02  # of a column's rows, in values that its first rows did not show


class MonitoredColumns:
    """A value can be counted in the one scan only if it is known beforehand, so the first rows
    are read for the values that they hold."""

    def __init__(self, warehouse: Warehouse, session: sa.Connection, rows: Selection) -> None:
        self._adapter = warehouse.adapter
        self._hidden = warehouse.hidden_values
        self._session = session
        self._rows = rows
        self._columns = rows.table.cells[:MOST_COLUMNS]
        self._samples = self._sample()
        self._counted: dict[Sql, list[str]] = {}

    def aggregates(self) -> Iterator[tuple[str, Aggregate]]:
        """Each with the name of its column."""
        key = next(filter(is_key, self._columns[:1]), None)
        key = next((column for column in self._columns if column.name.lower() == "id"), key)
        partition = self._rows.partition
        for column in self._columns:
            kind = kind_of(self._adapter, column, self._samples.get(column))
            if isinstance(partition, Formatted) and partition.column is column:
                kind = Kind.DATE if partition.is_dates else Kind.TIME
            elif partition and partition.column is column and kind is Kind.TEXT:
                kind = Kind.OTHER  # each window has a new value
            # NaN has a count of its own here.
            nulls = _counting("nulls", sa.func.count() - sa.func.count(column))
            found = [nulls, *self._of_kind(column, kind)]
            if column is key:
                repeats = sa.func.count(column) - self._adapter.count_distinct([column])
                found.append(_counting("repeats", repeats))
            yield from ((str(column.name), aggregate) for aggregate in found)

    def repeated_rows(self) -> Aggregate | None:
        with suppress(UsageError):  # its finding says that it was not measured
            digest = self._adapter.row_digest(list(self._rows.table.columns))
            return Aggregate([sa.func.count() - sa.func.count(sa.distinct(digest))], int)
        return None

    def count_hidden_values(self, periods: dict[int, Measurement]) -> None:
        """In a sorted table the first rows show few of a column's values. One more query counts
        them all, and the next write's scan knows them."""
        for column, counted in self._counted.items():
            name, sample = str(column.name), self._samples[column]
            measured = [
                (stats.values, (taken.rows or 0) - (stats.nulls or 0))
                for taken in periods.values()
                if (stats := taken.columns.get(name)) and stats.values is not None
            ]
            filled = sum(rows for _, rows in measured)
            covered = sum(sum(values.values()) for values, _ in measured)
            in_sample = sum(sample[value] for value in counted) / (sample.total() or 1)
            if filled > sample.total() and covered < ((in_sample or 1) - _MOST_HIDDEN) * filled:
                self._count_by_value(column, periods)

    def _of_kind(self, column: Sql, kind: Kind) -> Iterator[Aggregate]:
        adapter = self._adapter
        if kind in (Kind.AMOUNT, Kind.ID):
            yield _counting("zeros", count_if(cells.is_zero(adapter, column)))
        if kind is Kind.AMOUNT:
            if not has_type(column, sa.Integer):
                yield _counting("nans", count_if(cells.is_nan(adapter, column)))
            size = cells.log_size(adapter, column)
            yield Aggregate([raw(sa.func.avg(size)), raw(adapter.variance(size))], _read_size)
            around_zero = cells.is_negative(adapter, column), cells.is_next_to_zero(adapter, column)
            yield Aggregate(list(map(count_if, around_zero)), _read_around_zero)
        if kind is Kind.TEXT:
            yield _counting("blanks", count_if(cells.is_blank(adapter, column)))
        if kind in (Kind.TEXT, Kind.BOOLEAN) and (values := self._values(column)):
            yield values
        if kind in (Kind.TIME, Kind.DATE):
            with suppress(UsageError):  # a dialect with no adapter
                yield from self._times(column, kind)

    def _times(self, column: Sql, kind: Kind) -> Iterator[Aggregate]:
        window, partition = self._rows.window, self._rows.partition
        is_partition = partition is not None and partition.column is column
        if not is_partition:
            yield _counting("epoch", count_if(cells.is_epoch(self._adapter, column)))
        if window is None or (is_load_stamp(column) and not is_partition):
            return
        width, start = width_of(window).total_seconds(), window.start.timestamp()
        if kind is Kind.DATE:
            if width < DAY.total_seconds():
                return
            start -= DAY.total_seconds() / 2  # a date stands for its noon
        if partition is not None and is_partition:
            seconds = partition.seconds()
        else:
            seconds = cells.seconds(self._adapter, column)
        place = cells.place_in_window(seconds, cells.constant(start), width)
        if self._rows.period is not None:
            place = place - self._rows.period
        if not is_partition:
            yield _counting("outside", count_if(cells.is_outside(place)))
        if kind is Kind.TIME:
            inside = place if is_partition else sa.case((~cells.is_outside(place), place))
            yield Aggregate([raw(sa.func.min(inside)), raw(sa.func.max(inside))], _read_ends)

    def _sample(self) -> dict[Sql, Counter[str]]:
        """Of the columns that may hold text, their values in the first rows."""
        kinds = {column: kind_of(self._adapter, column, None) for column in self._columns}
        columns = [c for c, kind in kinds.items() if kind in (Kind.TEXT, Kind.BOOLEAN, Kind.ANY)]
        if not columns:
            return {}
        texts = (sa.func.substr(_text(column), 1, _LONGEST_VALUE + 1) for column in columns)
        query = sa.select(*texts).where(self._rows.condition).limit(SAMPLE_ROWS)
        rows = self._session.execute(query).all()
        return {
            column: Counter(row[place] for row in rows if row[place] is not None)
            for place, column in enumerate(columns)
        }

    def _values(self, column: Sql) -> Aggregate | None:
        sample, hidden = self._samples[column], self._hidden.get(self._key(column), [])
        is_too_few = 2 * len(sample) > sample.total() < _ENOUGH_TO_TELL and len(sample) > 2
        if is_calendar(column) or is_too_few or len(self._counted) >= MOST_CATEGORIES:
            return None
        values = _commonest(sample)
        if sample and not values:
            return Aggregate([sa.func.count()], lambda _: {"values": {}})
        values = self._counted[column] = list(dict.fromkeys([*values, *hidden]))

        def read(_: int, *counts: int) -> dict[str, Any]:
            return {"values": {value: int(n) for value, n in zip(values, counts, strict=True) if n}}

        text = self._adapter.as_text(column)
        return Aggregate([sa.func.count(), *(count_if(text == value) for value in values)], read)

    def _count_by_value(self, column: Sql, periods: dict[int, Measurement]) -> None:
        selects = [sa.func.min(_text(column)), sa.func.count()]
        query: sa.Select[Any] = sa.select(*selects)
        query = query.where(self._rows.condition, column.is_not(None))
        query = aggregates.by_period(query.group_by(self._adapter.as_text(column)), self._rows)
        query = query.order_by(sa.func.count().desc()).limit(2 * MOST_VALUES * len(periods))
        found: dict[int, Counter[str]] = {period: Counter() for period in periods}
        for row in map(list, self._session.execute(query)):
            found[0 if self._rows.period is None else int(row[-1])][row[0]] = row[1]
        name, filled = str(column.name), 0
        for measurement in periods.values():
            filled += (measurement.rows or 0) - (measurement.columns[name].nulls or 0)
        values = self._hidden[self._key(column)] = _commonest(
            sum(found.values(), Counter()), filled
        )
        for period, counts in found.items():
            periods[period].columns[name].values = {v: counts[v] for v in values if v in counts}

    def _key(self, column: Sql) -> tuple[str, str]:
        return self._rows.table.fullname, str(column.name)


def _commonest(counts: Counter[str], total: int | None = None) -> list[str]:
    """None if they are not a category's."""
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    values = [v for v in ranked if len(v) <= _LONGEST_VALUE and "\0" not in v][:MOST_VALUES]
    covered, total = sum(counts[value] for value in values), total or counts.total()
    return values if covered >= _LEAST_COVERED * total else []


def _text(column: Sql) -> Sql:
    return sa.cast(column, sa.String)


def _counting(field: str, count: Sql) -> Aggregate:
    return Aggregate([count], lambda rows: {field: int(rows)})


def _read_size(mean: float | None, variance: float | None) -> dict[str, float]:
    if mean is None:
        return {}
    return {"size": round(mean, 3), "scatter": round(math.sqrt(max(variance or 0, 0)), 3)}


def _read_around_zero(negatives: int, ones: int) -> dict[str, int]:
    return {"negatives": int(negatives), "ones": int(ones)}


def _read_ends(first: float | None, last: float | None) -> dict[str, float]:
    if first is None or last is None:
        return {}
    return {"first": round(float(first), 3), "last": round(float(last), 3)}
