"""What every screened expectation is made from."""

from datetime import date
from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Meta, Struct

from lineage_sentinel.config import row_conditions as conditions
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Sql, count_if, has_type, is_numeric
from lineage_sentinel.warehouse.aggregates import Aggregate, raw
from lineage_sentinel.warehouse.suite_rows import ISO_DATE, column_named, meets

Result = dict[str, Any] | None  # as GX words it; None unless it clearly passes
Name = Annotated[str, Meta(min_length=1)]
Number = Annotated[float, Meta(ge=-1e300, le=1e300)]  # which NaN is not
Whole = Annotated[int, Meta(ge=0, lt=2**31)]


class UnclearError(Exception):
    """This use of the expectation is left to GX."""


def require(is_clear: object) -> None:
    if not is_clear:
        raise UnclearError


class Scope:
    """The rows that one expectation is about, within a scan that serves many."""

    def __init__(
        self,
        session: sa.Connection,
        table: sa.TableClause,
        condition: conditions.Condition | None,
        show_values: bool,
    ) -> None:
        self.session = session
        self.adapter = adapter_for(session.dialect)
        self.table = table
        self.show_values = show_values
        self.is_conditional = condition is not None
        self._conditions = []
        if condition:
            require(self._is_well_typed(condition))
            self._conditions.append(meets(self.adapter, table, condition))

    def column(self, name: str) -> Sql:
        if (column := column_named(self.table, name)) is None:
            raise UnclearError
        return column

    def count(self, *tests: Sql) -> Sql:
        """Of its rows that pass these tests."""
        every = [*self._conditions, *tests]
        return count_if(sa.and_(*every)) if every else sa.func.count()

    def count_present(self, name: str) -> Sql:
        return sa.func.count(self.cells(self.adapter.present(self.column(name))))

    def cells(self, cell: Sql) -> Sql:
        """Null in other rows. Untyped, as GX's columns are, so that no value is converted."""
        return raw(sa.case((self._conditions[0], cell)) if self._conditions else cell)

    def _is_well_typed(self, condition: conditions.Condition) -> bool:
        """One comparison that the warehouse refused would waste the whole scan."""
        if isinstance(condition, conditions.AllOf | conditions.AnyOf):
            return all(map(self._is_well_typed, condition.conditions))
        column = self.column(condition.column.name)
        if isinstance(condition, conditions.ColumnComparison):
            return type(column.type) is type(self.column(condition.other_column.name).type)
        if isinstance(condition, conditions.Nullity):
            return True
        given = condition.parameter
        if is_time(column):
            return isinstance(given, str) and ISO_DATE.fullmatch(given) is not None
        return all(
            fits(column, value) for value in (given if isinstance(given, tuple) else [given])
        )


class Rule(Struct, kw_only=True, forbid_unknown_fields=True):
    """Its fields are an expectation's arguments. It accepts none that GX would not."""

    def plan(self, scope: Scope) -> Aggregate:
        """Reads to a `Result`. Raises UnclearError."""
        raise NotImplementedError


class Bounds(Rule, kw_only=True):
    min_value: Any = None
    max_value: Any = None
    strict_min: bool = False
    strict_max: bool = False

    def __post_init__(self) -> None:
        low, high = self.min_value, self.max_value
        require((low, high) != (None, None))
        require(None in (low, high) or (type(low) is type(high) and low <= high))

    def comparisons(self, least: Any, greatest: Any, as_sql: bool = False) -> list[Any]:
        """Those that must hold, of Python's numbers or of SQL's."""
        tests = []
        if self.min_value is not None:
            low = sa.literal(self.min_value) if as_sql else self.min_value
            tests.append(least > low if self.strict_min else least >= low)
        if self.max_value is not None:
            high = sa.literal(self.max_value) if as_sql else self.max_value
            tests.append(greatest < high if self.strict_max else greatest <= high)
        return tests

    def observing(self, value: float | None, margin: float = 0) -> Result:
        if value is None or not all(self.comparisons(value - margin, value + margin)):
            return None
        return {"observed_value": value}


def fits(column: Sql, value: object) -> bool:
    """Whether every warehouse compares the two, and without turning one into the other's kind."""
    if isinstance(value, bool):
        return has_type(column, sa.Boolean)
    if isinstance(value, int | float):
        return is_numeric(column) and abs(value) < 2**53
    if isinstance(value, date):
        return is_time(column)
    return isinstance(value, str) and is_text(column) and value.isprintable()


def is_text(column: Sql) -> bool:
    return has_type(column, sa.String) and not has_type(column, sa.Enum)


def is_time(column: Sql) -> bool:
    return has_type(column, sa.Date, sa.DateTime)


def is_float(column: Sql) -> bool:
    return has_type(column, sa.Float)


def is_exact(column: Sql) -> bool:
    """Whether two of its cells are equal or not however they are compared, collations aside."""
    is_plain = is_numeric(column) or is_text(column) or is_time(column)
    return (is_plain or has_type(column, sa.Boolean, sa.Uuid)) and not is_float(column)
