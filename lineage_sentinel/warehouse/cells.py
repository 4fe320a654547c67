"""What a monitor asks of one cell, as SQL. Counting such rows and finding them both use these."""

import sqlalchemy as sa

from lineage_sentinel.model.time import DAY
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, has_type, is_numeric

# Of the window's width. A row is stamped a little after it happened, and clocks change.
WINDOW_SLACK = 1 / 12
_YEAR = 365 * DAY.total_seconds()
_START_OF_1901 = -69 * _YEAR


def constant(number: float) -> Sql:
    """In the query's text, since a query cannot group by an expression that has parameters."""
    return sa.literal_column(repr(number), sa.Float)


def is_blank(adapter: Adapter, column: Sql) -> Sql:
    return sa.func.length(sa.func.trim(sa.cast(column, sa.String))) == constant(0)


def is_zero(adapter: Adapter, column: Sql) -> Sql:
    return _number(adapter, column) == constant(0)


def is_negative(adapter: Adapter, column: Sql) -> Sql:
    return _number(adapter, column) < constant(0)


def is_next_to_zero(adapter: Adapter, column: Sql) -> Sql:
    return _number(adapter, column).in_([constant(-1), constant(1)])


def is_nan(adapter: Adapter, column: Sql) -> Sql:
    """Or infinite. Some warehouses sort NaN above every number, and in others it equals none."""
    return sa.case((_is_finite(adapter, column), sa.false()), else_=column.is_not(None))


def log_size(adapter: Adapter, column: Sql) -> Sql:
    """The natural logarithm, without the sign. Null for a zero, NaN or infinity."""
    size = sa.func.abs(adapter.as_float(column))
    if has_type(column, sa.Integer):
        return sa.func.ln(sa.func.nullif(size, constant(0)))
    # What rounding leaves of a zero, such as 1e-16, would outweigh many true values.
    number = sa.func.abs(_number(adapter, column))
    return sa.case((number.between(constant(1e-12), constant(1e308)), sa.func.ln(size)))


def seconds(adapter: Adapter, column: Sql) -> Sql:
    """Since 1970 began. A date, or a time with no zone, is taken to be in UTC."""
    return adapter.epoch_seconds(column)


def is_epoch(adapter: Adapter, column: Sql) -> Sql:
    """In 1970, as a zero or a time in the wrong unit is; or a placeholder from before 1901."""
    time = seconds(adapter, column)
    in_1970 = time.between(constant(-DAY.total_seconds()), constant(_YEAR))
    return sa.or_(in_1970, time < constant(_START_OF_1901))


def place_in_window(time: Sql, start: Sql, width: float) -> Sql:
    """0 at the window's start and 1 at its end. All three are in seconds."""
    return (time - start) * constant(1 / width)


def is_outside(place: Sql) -> Sql:
    """`place` is from `place_in_window`."""
    return sa.func.abs(place - constant(0.5)) > constant(0.5 + WINDOW_SLACK)


def _is_finite(adapter: Adapter, column: Sql) -> Sql:
    return sa.func.abs(_number(adapter, column)) < sa.literal_column("1e308")


def _number(adapter: Adapter, column: Sql) -> Sql:
    return column if is_numeric(column) else adapter.as_float(column)
