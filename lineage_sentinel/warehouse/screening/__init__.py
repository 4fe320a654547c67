"""Finds, in one scan, the expectations that clearly pass. Great Expectations runs the rest.

It never fails an expectation, so wherever it is in doubt it need only step aside.
"""

import logging
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from lineage_sentinel.config.expectations import Expectation, read_expectation
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse import aggregates
from lineage_sentinel.warehouse.adapters.base import Sql
from lineage_sentinel.warehouse.aggregates import Aggregate
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.screening import row_rules, statistics, table_rules
from lineage_sentinel.warehouse.screening.rule import Rule, Scope, UnclearError
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.verdicts import GxOutcome, Suite

logger = logging.getLogger(__name__)

RULES: dict[str, type[Rule]] = row_rules.RULES | statistics.RULES | table_rules.RULES
_NEVER_SCREENED = "sentinel_never_screened"


def never_screen(engine: sa.Engine, is_claimed: Callable[[Expectation], bool]) -> None:
    """For the expectations that GX will not run in this engine's SQL."""
    engine.update_execution_options(**{_NEVER_SCREENED: is_claimed})


class _Planned(NamedTuple):
    position: int
    entry: dict[str, Any]  # with its arguments as GX would read them
    aggregate: Aggregate
    matching: Sql | None  # counts the rows that meet its condition

    @property
    def selects(self) -> list[Sql]:
        return [*([] if self.matching is None else [self.matching]), *self.aggregate.selects]


class Screen:
    """Of one request's suite. It has no passes until its aggregate has been read."""

    def __init__(self, suite: Suite, show_values: bool) -> None:
        self._suite = suite
        self._show_values = show_values
        self.rows = 0
        self.queries = 0  # that the request would not have sent without it
        self.passes: dict[int, GxOutcome] = {}  # by position in the suite

    def aggregate(self, session: sa.Connection, rows: Selection) -> Aggregate | None:
        """What it adds to a scan of these rows. None if it can screen nothing."""
        plans = (
            self._plan(position, entry, session, rows.table)
            for position, entry in enumerate(self._suite.get("expectations", []))
        )
        if not (planned := [plan for plan in plans if plan]):
            return None

        def read(count: int, *values: Any) -> None:
            self.rows, rest = int(count), iter(values)
            for position, entry, aggregate, matching in planned:
                own = None if matching is None else int(next(rest))
                result = aggregate.read(*islice(rest, len(aggregate.selects)))
                if result is not None:
                    self.passes[position] = GxOutcome(entry, True, result, rows=own)

        selects = (select for plan in planned for select in plan.selects)
        return Aggregate([sa.func.count(), *selects], read)

    def scan_alone(self, warehouse: Warehouse, rows: Selection) -> None:
        """For a request that has no profile."""
        try:
            with warehouse.session() as session:
                if aggregate := self.aggregate(session, rows):
                    self.queries += 1
                    aggregate.read(*session.execute(aggregates.scan(rows, [aggregate])).one())
        except Exception as error:  # GX meets the same fault, and says which expectation has it
            logger.debug("could not screen a suite: %s", type(error).__name__)

    def _plan(
        self, position: int, entry: dict[str, Any], session: sa.Connection, table: sa.TableClause
    ) -> _Planned | None:
        if (kind := RULES.get(entry["type"])) is None:
            return None
        try:
            expectation = read_expectation(entry, self._suite)
            is_claimed = session.get_execution_options().get(_NEVER_SCREENED)
            if is_claimed and is_claimed(expectation):
                return None
            rule = msgspec.convert(expectation.arguments, kind)
            scope = Scope(session, table, expectation.condition, self._show_values)
            aggregate = rule.plan(scope)
        except (UsageError, UnclearError, msgspec.ValidationError):
            return None
        read = expectation.as_entry() | {"kwargs": msgspec.structs.asdict(rule)}
        return _Planned(position, read, aggregate, scope.count() if scope.is_conditional else None)
