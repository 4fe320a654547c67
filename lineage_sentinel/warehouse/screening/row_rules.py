"""Screens the expectations that judge each row, and that `mostly` loosens."""

import re
from datetime import date
from typing import Annotated, Literal

import sqlalchemy as sa
from msgspec import Meta

from lineage_sentinel.config.row_conditions import Value
from lineage_sentinel.warehouse.adapters.base import Sql, all_present, has_type, is_numeric
from lineage_sentinel.warehouse.aggregates import Aggregate, raw
from lineage_sentinel.warehouse.screening.rule import (
    Bounds,
    Name,
    Number,
    Result,
    Rule,
    Scope,
    UnclearError,
    Whole,
    fits,
    is_exact,
    is_float,
    is_text,
    require,
)

Mostly = Annotated[float, Meta(ge=0, le=1)]
MOST_VALUES = 200  # each is a parameter, and some warehouses limit those

_ANCHORED = re.compile(r"\^[^|]*(?<!\\)\$")
_CHANGED_BY_A_GROUP = re.compile(r"\(\?|\\\d")  # flags, and references to groups
# Where a class knows only ASCII, its opposite matches too much. On files, GX's knows all letters.
_OPPOSES_A_CLASS = re.compile(r"\\[WSDBb]|\[\^.*\\[wsd]")


def _counts(scope: Scope, judged: Sql, unexpected: Sql, mostly: float) -> Aggregate:
    """`judged` counts the rows that are not left out for being null."""

    def read(*counts: int) -> Result:
        rows, considered, wrong = map(int, counts)
        if not considered or (considered - wrong) / considered < mostly:
            return None
        return {
            "element_count": rows,
            "missing_count": rows - considered,
            "unexpected_count": wrong,
        }

    return Aggregate([scope.count(), judged, unexpected], read)


def _each_cell(scope: Scope, column: Sql, expected: Sql, mostly: float) -> Aggregate:
    judged = sa.func.count(scope.cells(column))
    # A null meets neither the test nor its opposite.
    return _counts(scope, judged, scope.count(~expected), _unless_shown(scope, mostly))


def _unless_shown(scope: Scope, mostly: float) -> float:
    """With `show_values` a finding quotes some unexpected cells, which only GX fetches."""
    return 1 if scope.show_values else mostly


class _OfColumn(Rule, kw_only=True):
    column: Name
    mostly: Mostly = 1


class NotNull(_OfColumn):
    def plan(self, scope: Scope) -> Aggregate:
        present = scope.count_present(self.column)
        return _counts(scope, scope.count(), scope.count() - present, self.mostly)


class Null(_OfColumn):
    def plan(self, scope: Scope) -> Aggregate:
        present = scope.count_present(self.column)
        return _counts(scope, scope.count(), present, _unless_shown(scope, self.mostly))


class Between(Bounds, kw_only=True):
    column: Name
    mostly: Mostly = 1
    min_value: Number | date | None = None
    max_value: Number | date | None = None

    def plan(self, scope: Scope) -> Aggregate:
        column = scope.column(self.column)
        bounds = self.min_value, self.max_value
        require(all(bound is None or fits(column, bound) for bound in bounds))
        if self.mostly < 1 or not is_numeric(column) or is_float(column):
            within = sa.and_(*self.comparisons(raw(column), raw(column), as_sql=True))
            return _each_cell(scope, column, within, self.mostly)
        # Bounds are floats, and turning each decimal into one takes longer than the scan.
        cells = scope.cells(column)
        within = sa.and_(*self.comparisons(sa.func.min(cells), sa.func.max(cells), as_sql=True))
        is_outside = sa.case((within, sa.literal_column("0")), else_=sa.literal_column("1"))
        return _counts(scope, sa.func.count(cells), is_outside, mostly=1)


class InSet(_OfColumn, kw_only=True):
    value_set: Annotated[list[Value], Meta(min_length=1, max_length=MOST_VALUES)]

    def plan(self, scope: Scope) -> Aggregate:
        column = scope.column(self.column)
        require(all(fits(column, value) for value in self.value_set))
        # GX casts every value to the type of the first, which a large integer may not fit.
        require(len({abs(value) < 2**31 for value in self.value_set if type(value) is int}) < 2)
        listed = raw(column).in_([sa.literal(value) for value in self.value_set])
        return _each_cell(scope, column, self._expected(listed), self.mostly)

    def _expected(self, listed: Sql) -> Sql:
        return listed


class NotInSet(InSet):
    def _expected(self, listed: Sql) -> Sql:
        return ~listed


class LengthsBetween(Bounds, kw_only=True):
    column: Name
    mostly: Mostly = 1
    min_value: Whole | None = None
    max_value: Whole | None = None

    def plan(self, scope: Scope) -> Aggregate:
        column = scope.column(self.column)
        length = _length_of(scope, column)
        return _each_cell(scope, column, sa.and_(*self.comparisons(length, length)), self.mostly)


class LengthsEqual(_OfColumn, kw_only=True):
    value: Whole

    def plan(self, scope: Scope) -> Aggregate:
        column = scope.column(self.column)
        return _each_cell(scope, column, _length_of(scope, column) == self.value, self.mostly)


def _length_of(scope: Scope, column: Sql) -> Sql:
    require(is_text(column))
    return scope.adapter.length(column)


class MatchesRegex(_OfColumn, kw_only=True):
    regex: Name

    def plan(self, scope: Scope) -> Aggregate:
        column = scope.column(self.column)
        require(is_text(column) and self.regex.isprintable())
        require(not _OPPOSES_A_CLASS.search(self.regex))
        pattern = self.regex
        if not _ANCHORED.fullmatch(pattern):
            require(not _CHANGED_BY_A_GROUP.search(pattern))
            pattern = f"^.*({pattern}).*$"
        try:
            re.compile(self.regex)
            # Each warehouse has its own syntax. Asking reads no rows.
            scope.session.execute(sa.select(scope.adapter.matches(sa.literal("a"), pattern))).all()
        except (re.error, OverflowError):
            raise UnclearError from None
        except sa.exc.DBAPIError:
            scope.session.rollback()
            raise UnclearError from None
        # A cell with a line break may match for GX and not here, so only a count of 0 is sure.
        return _each_cell(scope, column, scope.adapter.matches(column, pattern), mostly=1)


class Unique(_OfColumn):
    def plan(self, scope: Scope) -> Aggregate:
        key = scope.cells(_as_key(scope, scope.column(self.column)))
        judged = sa.func.count(scope.cells(scope.column(self.column)))
        # GX counts every row of a repeated value, and this only the extra ones. They agree on 0.
        return _counts(scope, judged, judged - scope.adapter.count_distinct([key]), mostly=1)


class CompoundUnique(Rule, kw_only=True):
    column_list: Annotated[list[Name], Meta(min_length=2)]
    mostly: Mostly = 1
    ignore_row_if: Literal["all_values_are_missing", "any_value_is_missing", "never"] = (
        "all_values_are_missing"
    )

    def plan(self, scope: Scope) -> Aggregate:
        columns = [scope.column(name) for name in self.column_list]
        require(len({column.name for column in columns}) == len(columns))
        judged = scope.count()
        if self.ignore_row_if == "any_value_is_missing":
            judged = scope.count(all_present(columns))
        elif self.ignore_row_if == "all_values_are_missing":
            judged = scope.count(sa.or_(*(column.is_not(None) for column in columns)))
        # A judged row that has a null is in no distinct key, so it leaves the matter to GX.
        key = [scope.cells(_as_key(scope, column)) for column in columns]
        return _counts(scope, judged, judged - scope.adapter.count_distinct(key), mostly=1)


def _as_key(scope: Scope, column: Sql) -> Sql:
    """A count of distinct values may ignore a collation that GX's grouping obeys."""
    require(is_exact(column))
    if not has_type(column, sa.String):
        return column
    require(not scope.adapter.has_odd_collations(scope.session))
    return sa.func.lower(sa.func.rtrim(column))


RULES: dict[str, type[Rule]] = {
    "expect_column_values_to_not_be_null": NotNull,
    "expect_column_values_to_be_null": Null,
    "expect_column_values_to_be_between": Between,
    "expect_column_values_to_be_in_set": InSet,
    "expect_column_values_to_not_be_in_set": NotInSet,
    "expect_column_value_lengths_to_be_between": LengthsBetween,
    "expect_column_value_lengths_to_equal": LengthsEqual,
    "expect_column_values_to_match_regex": MatchesRegex,
    "expect_column_values_to_be_unique": Unique,
    "expect_compound_columns_to_be_unique": CompoundUnique,
}
