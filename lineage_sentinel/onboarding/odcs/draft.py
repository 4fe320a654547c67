"""One table's entry and suite, and which kind of check each promise becomes.

A promise about each row is checked on the rows written. One about the table, such as a count or a
key, is checked on all of it: a window alone could pass while the table does not.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lineage_sentinel.onboarding.imported_files import is_text
from lineage_sentinel.onboarding.odcs.contract import Column, Table
from lineage_sentinel.onboarding.odcs.limits import Limits
from lineage_sentinel.onboarding.odcs.nodes import UnusableError
from lineage_sentinel.onboarding.odcs.servers import Site
from lineage_sentinel.onboarding.odcs.sql import Dialect

Entry = dict[str, Any]
NOT_ONE_ROW = {"warn": "0%", "critical": "0%"}


@dataclass
class TableDraft:
    table: Table
    site: Site
    name: str  # of the dataset
    partition_by: str | None = None  # the contract's, or that of the project's own entry
    entry: Entry = field(default_factory=dict)
    expectations: list[Entry] = field(default_factory=list)

    @property
    def dialect(self) -> Dialect:
        self.check_measurable()
        if self.site.dialect is None:
            raise UnusableError(
                "it needs SQL, and the warehouse's is not known: add a server, or give --namespace"
            )
        return self.site.dialect

    @property
    def table_sql(self) -> str:
        return self.sql_of(self.site.parts(self.table.name))

    def sql_of(self, parts: Sequence[str] | None) -> str:
        self.check_measurable()
        if parts is None:
            raise UnusableError("it needs the table's full name: add a server to the contract")
        return self.dialect.name(*parts)

    def check_measurable(self) -> None:
        if self.site.is_topic:
            raise UnusableError("a topic's messages cannot be queried")

    def column_sql(self, column: Column) -> str:
        return self.dialect.name(column.name)

    def is_in_window(self, column: Column) -> bool:
        """Not for the partition's own column: a row with a wrong time is in no written window."""
        return (self.partition_by or "").casefold() != column.name.casefold()

    def require(self, column: Column) -> None:
        self.check_measurable()
        if not self.is_in_window(column):
            self.forbid(f"{column.name} required", column, lambda name: f"{name} is null")
            return
        required = self.entry.setdefault("schema", {}).setdefault("required", [])
        if column.name not in required:
            required.append(column.name)

    def forbid(
        self,
        name: str,
        column: Column,
        fault: Callable[[str], str],
        expectation: Entry | None = None,
    ) -> None:
        """No row may have the fault. A suite's finding names the column, so that is preferred."""
        if expectation and self.is_in_window(column):
            self.expect_of(column, expectation)
        else:
            self.count(name, column, fault(self.column_sql(column)), Limits(high=0))

    def expect_of(self, column: Column, expectation: Entry, *, warns: bool = False) -> None:
        kwargs = {"column": column.name, **expectation.get("kwargs", {})}
        self.expect(expectation | {"kwargs": kwargs}, warns=warns)

    def expect(self, expectation: Entry, *, warns: bool = False) -> None:
        self.check_measurable()
        if warns:
            expectation = expectation | {"severity": "warning"}
        if expectation not in self.expectations:
            self.expectations.append(expectation)

    def count(
        self, name: str, column: Column, fault: str, limits: Limits, *, is_percent: bool = False
    ) -> None:
        rows = f"count(case when {fault} then 1 end)"
        is_by_row = limits.allows_none and self.is_in_window(column)
        self.aggregate(name, as_percent(rows) if is_percent else rows, limits, is_by_row=is_by_row)

    def aggregate(self, name: str, sql: str, limits: Limits, *, is_by_row: bool = False) -> None:
        if is_by_row or self.partition_by is None:
            self._add_rules(name, "expression", sql, limits)
        else:
            self.query(name, f"select {sql} from {self.table_sql}", limits)

    def query(self, name: str, sql: str, limits: Limits) -> None:
        self._add_rules(name, "query", sql, limits)

    def unique(self, key: Sequence[Column], limits: Limits, *, is_percent: bool = False) -> None:
        """Counts the rows that repeat an earlier one. A key with a null in it repeats none."""
        self.check_measurable()
        names = [column.name for column in key]
        stays_in_window = self.partition_by is None or not all(map(self.is_in_window, key))
        if limits.allows_none and stays_in_window:
            if not limits.warns:
                first = self.entry.setdefault("duplicates", {"key": names, **NOT_ONE_ROW})
                if set(first["key"]) == set(names):
                    return
            if len(key) == 1:
                unique = {"type": "expect_column_values_to_be_unique"}
                self.expect_of(key[0], unique, warns=limits.warns)
                return
        table, columns = self.table_sql, list(map(self.column_sql, key))
        present = " and ".join(f"{column} is not null" for column in columns)
        groups = f"select count(*) as n from {table} where {present} group by {', '.join(columns)}"
        repeats = "coalesce(sum(n - 1), 0)"
        if is_percent:
            repeats = as_percent(repeats, f"(select count(*) from {table})")
        self.query(f"{', '.join(names)} repeats", f"select {repeats} from ({groups}) k", limits)

    def _add_rules(self, name: str, kind: str, sql: str, limits: Limits) -> None:
        self.check_measurable()
        if not is_text(re.sub(r"[\t\r\n]", " ", sql)):
            raise UnusableError(
                "its SQL would hold a control character, or `${`, which is a variable"
            )
        if limits.bounds():
            self._add_rule(name, {kind: sql, **limits.bounds()})
        if kind == "query":
            sql = f"({sql}\n)"  # the line break ends a comment
        for barred in limits.barred:
            # With no `else`, a null stays one, and is an error.
            condition = barred.format(sql)
            test = f"case when {condition} then 1 when not ({condition}) then 0 end"
            test = f"select {test}" if kind == "query" else test
            bounds = Limits(high=0, warns=limits.warns).bounds()
            self._add_rule(f"{name}: not {barred.format('it')}", {kind: test, **bounds})

    def _add_rule(self, name: str, rule: Entry) -> None:
        rules: list[Entry] = self.entry.setdefault("rules", [])
        if any(other == {"name": other["name"], **rule} for other in rules):
            return
        taken, unused, number = {other["name"] for other in rules}, name, 1
        while unused in taken:
            number += 1
            unused = f"{name} ({number})"
        rules.append({"name": unused, **rule})


def as_percent(rows: str, of: str = "count(*)") -> str:
    """`100.0` would be a decimal, whose quotient some warehouses round to a few digits."""
    return f"coalesce(1e2 * {rows} / nullif({of}, 0), 0)"
