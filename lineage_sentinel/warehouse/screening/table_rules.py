"""Screens the expectations about a table's number of rows, and about its columns."""

from typing import Annotated

from msgspec import Meta

from lineage_sentinel.warehouse.aggregates import Aggregate
from lineage_sentinel.warehouse.screening.rule import Bounds, Name, Result, Rule, Scope, require
from lineage_sentinel.warehouse.suite_rows import spelled

Names = Annotated[list[Name], Meta(min_length=1)]


class RowCountBetween(Bounds, kw_only=True):
    min_value: int | None = None
    max_value: int | None = None

    def plan(self, scope: Scope) -> Aggregate:
        return Aggregate([scope.count()], lambda rows: self.observing(int(rows)))


class RowCountEquals(Rule):
    value: int

    def plan(self, scope: Scope) -> Aggregate:
        bounds = RowCountBetween(min_value=self.value, max_value=self.value)
        return bounds.plan(scope)


class ColumnExists(Rule):
    column: Name

    def plan(self, scope: Scope) -> Aggregate:
        require(self.column in _names(scope))
        return _known({})


class ColumnCountEquals(Rule):
    value: int

    def plan(self, scope: Scope) -> Aggregate:
        require(len(_names(scope)) == self.value)
        return _known({"observed_value": self.value})


class ColumnsInOrder(Rule):
    column_list: Names

    def plan(self, scope: Scope) -> Aggregate:
        require(_names(scope) == self.column_list)
        return _known({"observed_value": self.column_list})


class ColumnsMatchSet(Rule):
    column_set: Names
    exact_match: bool = True

    def plan(self, scope: Scope) -> Aggregate:
        names, wanted = set(_names(scope)), set(self.column_set)
        require(names == wanted if self.exact_match else names >= wanted)
        return _known({"observed_value": sorted(names)})


def _names(scope: Scope) -> list[str]:
    """Whether another letter case would do depends on the dialect, so that is left to GX."""
    names = [spelled(scope.session.dialect, column) for column in scope.table.columns]
    require(len({name.casefold() for name in names}) == len(names))
    return names


def _known(result: Result) -> Aggregate:
    return Aggregate([], lambda: result)


RULES: dict[str, type[Rule]] = {
    "expect_table_row_count_to_be_between": RowCountBetween,
    "expect_table_row_count_to_equal": RowCountEquals,
    "expect_column_to_exist": ColumnExists,
    "expect_table_column_count_to_equal": ColumnCountEquals,
    "expect_table_columns_to_match_ordered_list": ColumnsInOrder,
    "expect_table_columns_to_match_set": ColumnsMatchSet,
}
