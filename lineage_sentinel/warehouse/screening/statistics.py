"""Screens the expectations that judge one number about a column."""

import math
from decimal import Decimal

import sqlalchemy as sa

from lineage_sentinel.warehouse.adapters.base import Sql, has_type, is_numeric
from lineage_sentinel.warehouse.aggregates import Aggregate, raw
from lineage_sentinel.warehouse.screening.rule import (
    Bounds,
    Name,
    Number,
    Result,
    Rule,
    Scope,
    Whole,
    is_exact,
    is_float,
    is_text,
    require,
)

# Of the largest cell. A sum of floats depends on their order, which differs from scan to scan.
_ROUNDING = 1e-9


class _Statistic(Bounds, kw_only=True):
    column: Name
    min_value: Number | None = None
    max_value: Number | None = None

    def _numbers(self, scope: Scope) -> Sql:
        column = scope.column(self.column)
        require(is_numeric(column))
        # Within a CASE, MariaDB gives a 4-byte float more digits.
        require(not (is_float(column) and scope.is_conditional))
        return scope.cells(column)

    def _distinct(self, scope: Scope) -> Sql:
        column = scope.column(self.column)
        # Within a CASE, SQLite forgets a column's collation.
        require(is_exact(column) and not (is_text(column) and scope.is_conditional))
        return scope.adapter.count_distinct([scope.cells(column)])

    def _exactly(self, statistic: Sql) -> Aggregate:
        return Aggregate([statistic], lambda value: self.observing(_number(value)))

    def _clearly(self, statistic: Sql, cells: Sql, weight: Sql) -> Aggregate:
        """`weight` is how many times a cell's rounding may count."""

        def read(*values: object) -> Result:
            value, least, greatest, times = map(_number, values)
            if least is None or greatest is None or times is None:
                return None
            return self.observing(value, _ROUNDING * max(abs(least), abs(greatest)) * times)

        return Aggregate([statistic, sa.func.min(cells), sa.func.max(cells), weight], read)


def _number(value: object) -> float | None:
    """As GX gives it. None for NaN, infinity, and the text that SQLite allows in any column."""
    number = float(value) if isinstance(value, Decimal) else value
    return number if isinstance(number, int | float) and math.isfinite(number) else None


class Least(_Statistic):
    def plan(self, scope: Scope) -> Aggregate:
        return self._exactly(sa.func.min(self._numbers(scope)))


class Greatest(_Statistic):
    def plan(self, scope: Scope) -> Aggregate:
        return self._exactly(sa.func.max(self._numbers(scope)))


class Mean(_Statistic):
    def plan(self, scope: Scope) -> Aggregate:
        cells, column = self._numbers(scope), scope.column(self.column)
        mean: Sql = sa.func.avg(1.0 * cells)  # as GX has it, to the last digit
        if has_type(column, sa.Numeric) and not is_float(column) and not scope.show_values:
            # Turning each decimal into a float takes longer than the scan.
            total = sa.cast(sa.func.sum(cells), scope.adapter.float_type)
            mean = raw(total.op("/")(sa.func.nullif(sa.func.count(cells), sa.literal_column("0"))))
        return self._clearly(mean, cells, sa.literal_column("1"))


class Sum(_Statistic):
    def plan(self, scope: Scope) -> Aggregate:
        cells = self._numbers(scope)
        return self._clearly(sa.func.sum(cells), cells, sa.func.count(cells))


class DistinctCount(_Statistic, kw_only=True):
    min_value: Whole | None = None
    max_value: Whole | None = None

    def plan(self, scope: Scope) -> Aggregate:
        return self._exactly(self._distinct(scope))


class _Share(_Statistic):
    def _of(self, part: Sql, whole: Sql) -> Aggregate:
        def read(part: int, whole: int) -> Result:
            return self.observing(int(part) / int(whole)) if whole else None

        return Aggregate([part, whole], read)


class DistinctShare(_Share):
    def plan(self, scope: Scope) -> Aggregate:
        present = sa.func.count(scope.cells(scope.column(self.column)))
        return self._of(self._distinct(scope), present)


class NotNullShare(_Share):
    def plan(self, scope: Scope) -> Aggregate:
        return self._of(scope.count_present(self.column), scope.count())


RULES: dict[str, type[Rule]] = {
    "expect_column_min_to_be_between": Least,
    "expect_column_max_to_be_between": Greatest,
    "expect_column_mean_to_be_between": Mean,
    "expect_column_sum_to_be_between": Sum,
    "expect_column_unique_value_count_to_be_between": DistinctCount,
    "expect_column_proportion_of_unique_values_to_be_between": DistinctShare,
    "expect_column_proportion_of_non_null_values_to_be_between": NotNullShare,
}
