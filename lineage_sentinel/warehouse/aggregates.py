"""What each of a profile's numbers adds to the one query that measures them all."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import pairwise
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters import base
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, count_if, has_type
from lineage_sentinel.warehouse.rules import number_from
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tables import all_rows_beside

BUCKETS = 10
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class Aggregate:
    """`read` turns the values of `selects` into the result. It may raise UsageError."""

    selects: Sequence[Sql]
    read: Callable[..., Any]
    join: tuple[sa.FromClause, Sql] | None = None  # matches each row once at the most


def scan(rows: Selection, aggregates: Sequence[Aggregate]) -> sa.Select[Any]:
    source: sa.FromClause = rows.table
    for aggregate in aggregates:
        if aggregate.join:
            source = source.outerjoin(*aggregate.join)
    selects = (select for aggregate in aggregates for select in aggregate.selects)
    labelled = (select.label(f"sentinel_{place}") for place, select in enumerate(selects))
    query = sa.select(*labelled).select_from(source).where(rows.condition)
    return by_period(query, rows)


def by_period(query: sa.Select[Any], rows: Selection) -> sa.Select[Any]:
    """For rows of many windows, it gives a row for each, which ends with the window's number."""
    if rows.period is None:
        return query
    period = rows.period.label("sentinel_period")
    return query.add_columns(period).group_by(period)


def row_count() -> Aggregate:
    return Aggregate([sa.func.count()], int)


def nulls(adapter: Adapter, column: Sql) -> Aggregate:
    missing = sa.func.count() - sa.func.count(adapter.present(column))
    return Aggregate([missing], lambda n: {"nulls": int(n)})


def distinct(adapter: Adapter, column: Sql) -> Aggregate:
    return Aggregate(
        [adapter.count_distinct([adapter.present(column)])], lambda n: {"distinct": int(n)}
    )


def summary(adapter: Adapter, column: Sql) -> Aggregate:
    def read(*values: float | None) -> dict[str, float | None]:
        if any(value is not None and not math.isfinite(value) for value in values):
            raise UsageError("it holds infinity, so it has no mean")
        return dict(zip(("mean", "min", "max"), map(number_from, values), strict=True))

    number = adapter.as_float(column)
    functions = sa.func.avg, sa.func.min, sa.func.max
    return Aggregate([raw(function(number)) for function in functions], read)


def buckets(adapter: Adapter, column: Sql, edges: tuple[float, ...]) -> Aggregate:
    def read(*below: int) -> dict[str, Any]:
        counts = tuple(int(more - fewer) for fewer, more in pairwise((0, *below)))
        return {"edges": edges, "buckets": counts}

    number = adapter.as_float(column)
    return Aggregate([*(count_if(number < edge) for edge in edges), sa.func.count(number)], read)


def tenths(adapter: Adapter, rows: Selection, column: Sql) -> sa.Select[Any]:
    """Each tenth of the values, with its least and greatest. Equal values share a tenth."""
    number = adapter.as_float(column)
    below = sa.func.rank().over(order_by=number) - 1
    tenth = sa.func.floor((below * BUCKETS).op("/")(sa.func.count().over()))
    ranked = sa.select(tenth.label("tenth"), number.label("number"))
    part, value = ranked.where(rows.condition, number.is_not(None)).subquery().columns
    ends = raw(sa.func.min(value)), raw(sa.func.max(value))
    return sa.select(part, *ends).group_by(part).order_by(part)


def deciles(found: Sequence[Sequence[Any]]) -> tuple[float, ...]:
    """Edges from the rows of `tenths`. A value that fills a tenth alone gets its own bucket."""
    edges = {least for _, least, _ in found[1:]}
    for (tenth, _, greatest), (following, *_) in pairwise([*found, (BUCKETS,)]):
        if following > tenth + 1:
            edges.add(greatest)
    return tuple(sorted(float(edge) for edge in edges if math.isfinite(edge)))


def unlisted(adapter: Adapter, column: Sql, values: tuple[str, ...]) -> Aggregate:
    count = count_if(is_unlisted(adapter, column, values))
    return Aggregate([count], lambda n: {"unlisted": int(n)})


def is_unlisted(adapter: Adapter, column: Sql, values: tuple[str, ...]) -> Sql:
    return sa.and_(adapter.present(column).is_not(None), ~is_listed(adapter, column, values))


def is_listed(adapter: Adapter, column: Sql, values: tuple[str, ...]) -> Sql:
    listed: Sql = adapter.as_text(column).in_(values)
    if adapter.is_boolean(column):  # some warehouses spell them 1 and 0
        truths = {_TRUTHS[value.lower()] for value in values if value.lower() in _TRUTHS}
        listed = sa.or_(
            listed, *(column == (sa.true() if truth else sa.false()) for truth in sorted(truths))
        )
    if base.is_numeric(column):  # so that 1.50 is 1.5
        numbers: list[Sql] = []
        for value in values:
            with suppress(InvalidOperation):
                if Decimal(value).is_finite():
                    numbers.append(sa.literal_column(str(Decimal(value))))
        if numbers:
            listed = sa.or_(listed, column.in_(numbers))
    return listed


def large(adapter: Adapter, column: Sql) -> Aggregate:
    counts = adapter.count_large(column)
    return Aggregate(counts, lambda n, fit: {"large": int(n), "large_floats": int(fit)})


def duplicates(adapter: Adapter, key: Sequence[Sql]) -> Aggregate:
    key = list(map(adapter.present, key))
    keyed = count_if(base.all_present(key))
    return Aggregate([keyed - adapter.count_distinct(key)], int)


def orphans(adapter: Adapter, column: Sql, key: Sql, place: int) -> Aggregate:
    parent, matches = parent_keys(column, key, place)
    count = count_if(adapter.present(column).is_not(None) & parent.columns[0].is_(None))
    return Aggregate([count], int, (parent, matches))


def parent_keys(column: Sql, key: Sql, place: int) -> tuple[sa.Subquery, Sql]:
    """A join, since a correlated EXISTS is quadratic where the parent's key has no index."""
    condition = all_rows_beside(key)
    if has_type(column, sa.String) != has_type(key, sa.String):
        column, key = sa.cast(column, sa.String), sa.cast(key, sa.String)
    keys = sa.select(key.label(f"sentinel_key_{place}")).where(condition).distinct()
    parent = keys.subquery(f"sentinel_parent_{place}")
    return parent, column == parent.columns[0]


def raw(value: Sql) -> Sql:
    """As the driver gives it: some dialects would round a float to a decimal."""
    return sa.type_coerce(value, sa.types.NullType())
