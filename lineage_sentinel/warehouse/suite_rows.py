"""The rows that an expectation is about: those that meet its condition, or another table's."""

import operator
import re
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql.visitors import replacement_traverse

from lineage_sentinel.config import row_conditions as conditions
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, has_type
from lineage_sentinel.warehouse.adapters.tables import dotted
from lineage_sentinel.warehouse.aggregates import raw
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tables import find_column, find_table, place_of

# For these a missing cell, such as NaN, is a null. The rest see what the warehouse keeps.
ABOUT_NULLS = {
    "expect_column_values_to_not_be_null",
    "expect_column_values_to_be_null",
    "expect_column_proportion_of_non_null_values_to_be_between",
}
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)

_ISO_TIME = re.compile(rf"{ISO_DATE.pattern}([ T]\d\d:\d\d:\d\d)?", re.ASCII)
_COMPARE = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def column_named(table: sa.TableClause, name: object) -> Sql | None:
    """One that `select *` gives. GX sees no nested field or pseudo-column."""
    with suppress(NotFoundError):
        if isinstance(name, str) and table.columns.contains_column(
            found := find_column(table, name)
        ):
            return found
    return None


def spelled(dialect: sa.Dialect, column: Sql) -> str:
    """As GX knows it: in lower case, where the warehouse keeps capitals."""
    name = "".join(column.name)  # without its quoting
    return dialect.normalize_name(name) if dialect.requires_name_normalize else name


def meets(adapter: Adapter, table: sa.TableClause, condition: conditions.Condition) -> Sql:
    """Raises NotFoundError for an unknown column, which SQLite would take for a string."""
    if isinstance(condition, conditions.AllOf | conditions.AnyOf):
        join = sa.and_ if isinstance(condition, conditions.AllOf) else sa.or_
        return join(*(meets(adapter, table, part) for part in condition.conditions))
    column = find_column(table, condition.column.name)
    if isinstance(condition, conditions.Nullity):
        cell = adapter.present(column)
        return cell.is_(None) if condition.is_null else cell.is_not(None)
    other: Sql
    if isinstance(condition, conditions.ColumnComparison):
        other = raw(find_column(table, condition.other_column.name))
    elif isinstance(condition.parameter, tuple):
        listed = raw(column).in_([_like(adapter, column, value) for value in condition.parameter])
        return listed if condition.operator == "IN" else ~listed
    else:
        other = _like(adapter, column, condition.parameter)
    comparison: Sql = _COMPARE[condition.operator](raw(column), other)
    return comparison


def _like(adapter: Adapter, column: Sql, value: conditions.Value) -> Sql:
    """A suite's dates are text, which some warehouses will not compare with a date."""
    if isinstance(value, str) and adapter.has_time_types:
        is_date = has_type(column, sa.Date) and ISO_DATE.fullmatch(value)
        if is_date or (has_type(column, sa.DateTime) and _ISO_TIME.fullmatch(value)):
            return sa.cast(sa.literal(value.replace("T", " ")), column.type)
    return sa.literal(value)


def same_rows_of(session: sa.Connection, name: str, rows: Selection) -> Selection:
    """The same window and keys in another table, by default in the same catalog and schema."""
    own, given = rows.table.place, place_of(name)
    if given.catalog is None:
        parts = own.catalog, given.schema or own.schema, given.name
        name = dotted(*filter(None, parts))
    try:
        other = find_table(session, name)
    except NotFoundError:
        raise UsageError("the warehouse has no table " + name.replace('"', "")) from None
    adapter = adapter_for(session.dialect)

    def counterpart(element: Any, **_: Any) -> Any:
        if element is rows.table.all_rows:
            return sa.true()
        if not isinstance(element, sa.ColumnClause) or element.table is not rows.table:
            return None
        column = column_named(other, element.name)
        if column is not None and _kind(adapter, column) == _kind(adapter, element):
            return column
        raise UsageError(
            f"these rows are chosen by {element.name}, and {other.name} has no such column of the"
            " same type to choose its own by: compare them in an unexpected_rows_expectation"
        )

    condition: Sql = replacement_traverse(rows.condition, {}, counterpart)
    return Selection(other, sa.and_(condition, other.all_rows))


def _kind(adapter: Adapter, column: Sql) -> object:
    """Widths do not matter, and nor does what a column of times as text is declared as."""
    if not adapter.has_time_types:
        return has_type(column, sa.Integer)
    kinds = (kind for kind in (sa.String, sa.Integer) if has_type(column, kind))
    return next(kinds, None) or re.sub(r"\(.*?\)", "", adapter.type_name(column))
