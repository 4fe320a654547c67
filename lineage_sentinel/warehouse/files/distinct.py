"""Counts distinct values a slice at a time, where there are too many rows to do it at once.

DuckDB spills such a count in a limited number of pieces, and each piece must fit in memory.
"""

import math
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import operators, visitors

from lineage_sentinel.warehouse.adapters.base import Sql

_SLICE = "is_slice"  # an execution option, on the queries that are made here


def count_in_slices(engine: sa.Engine, most_rows: int) -> None:
    """From now on, in each query that gives one row of aggregates."""

    def rewritten(session: sa.Connection, query: Any, many: Any, values: Any, options: Any) -> Any:
        if not options.get(_SLICE) and (counts := _distinct_counts(query)):
            slices = math.ceil(_number(session, query, sa.func.count()) / most_rows)
            if slices > 1:
                totals = {id(count): _total(session, query, count, slices) for count in counts}
                columns = [_with_totals(column, totals) for column in query.selected_columns]
                query = query.with_only_columns(*columns, maintain_column_froms=True)
        return query, many, values

    sa.event.listen(engine, "before_execute", rewritten, retval=True)


def _with_totals(column: Sql, totals: dict[int, Sql]) -> Sql:
    def known(element: Any, **_: Any) -> Any:
        return totals.get(id(element))

    return visitors.replacement_traverse(column, {}, known)


def _distinct_counts(query: object) -> list[sa.Function[Any]]:
    if not isinstance(query, sa.Select) or not query.compare(query.group_by(None)):
        return []
    parts = [part for column in query.selected_columns for part in visitors.iterate(column)]
    if any(isinstance(part, sa.Select | sa.Over | sa.FunctionFilter) for part in parts):
        return []  # a count there is of other rows than the query's
    counts = (part for part in parts if isinstance(part, sa.Function) and part.name == "count")
    return [count for count in counts if _counted(count) is not None]


def _counted(count: sa.Function[Any]) -> Sql | None:
    argument = next(iter(count.clauses), None)
    if isinstance(argument, sa.UnaryExpression) and argument.operator is operators.distinct_op:
        return argument.element
    return None


def _total(
    session: sa.Connection, query: sa.Select[Any], count: sa.Function[Any], slices: int
) -> Sql:
    """Equal values are in one slice, so the counts add up. It is given as an aggregate again."""
    # Hashed twice, or DuckDB's own table would find a slice's values crowded together.
    own = sa.func.hash(sa.func.hash(_counted(count)), type_=sa.BigInteger) % _whole(slices)
    total = sum(_number(session, query.where(own == _whole(n)), count) for n in range(slices))
    return sa.func.max(_whole(total))


def _whole(number: int) -> Sql:
    """With a parameter, DuckDB would divide in 128 bits, which is many times slower."""
    return sa.literal_column(str(number), sa.BigInteger)


def _number(session: sa.Connection, query: sa.Select[Any], aggregate: Sql) -> int:
    only = query.with_only_columns(aggregate, maintain_column_froms=True)
    return int(session.scalar(only, execution_options={_SLICE: True}) or 0)
