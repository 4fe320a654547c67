"""What makes a row faulty, as SQL: for the query that counts them, and the one that is shown."""

from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.segments import Symptom, SymptomKind
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse import aggregates, cells
from lineage_sentinel.warehouse.adapters.base import DATE_LENGTH, Adapter, Sql, has_type

OF_ONE_CELL: dict[SymptomKind, Callable[[Adapter, Sql], Sql]] = {
    SymptomKind.NULLS: lambda adapter, column: adapter.present(column).is_(None),
    SymptomKind.BLANKS: cells.is_blank,
    SymptomKind.ZEROS: cells.is_zero,
    SymptomKind.NANS: cells.is_nan,
    SymptomKind.EPOCH: cells.is_epoch,
}


class Periods(NamedTuple):
    """A write's rows, and those of the earlier windows that they are compared with."""

    table: sa.TableClause
    now: Sql
    before: list[Sql]
    window: Window | None
    partition_column: Sql | None = None


def shows_in_cell(symptom: Symptom, adapter: Adapter, column: Sql, rows: Periods) -> Sql | None:
    """None for a symptom that takes other rows to see."""
    if symptom.kind in OF_ONE_CELL:
        return OF_ONE_CELL[symptom.kind](adapter, column)
    if symptom.kind is SymptomKind.OUTSIDE:
        return is_outside(adapter, column, rows.window)
    if symptom.kind is SymptomKind.UNLISTED:
        return aggregates.is_unlisted(adapter, column, symptom.values)
    if symptom.kind is SymptomKind.IN_RANGES:
        return sa.or_(*(_between(adapter.as_float(column), *edges) for edges in symptom.ranges))
    return None


def is_outside(adapter: Adapter, column: Sql, window: Window | None) -> Sql:
    if window is None:
        raise UsageError("the write has no window")
    time, noon = cells.seconds(adapter, column), cells.constant(DAY.total_seconds() / 2)
    if has_type(column, sa.Date):  # a date stands for its noon
        time = time + noon
    elif not adapter.has_time_types:
        time = sa.case((sa.func.length(column) == DATE_LENGTH, time + noon), else_=time)
    start, width = cells.constant(window.start.timestamp()), window.width.total_seconds()
    return cells.is_outside(cells.place_in_window(time, start, width))


def _between(number: Sql, low: float | None, high: float | None) -> Sql:
    edges = [number >= cells.constant(low)] if low is not None else []
    edges += [number < cells.constant(high)] if high is not None else []
    return sa.and_(*edges) if edges else number.is_not(None)
