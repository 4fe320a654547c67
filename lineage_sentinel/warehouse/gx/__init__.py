"""Runs suites with Great Expectations. Importing this package takes seconds."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import pandas as pd
import sqlalchemy as sa

from lineage_sentinel.config.expectations import Expectation, read_expectation
from lineage_sentinel.config.row_conditions import Condition
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.warehouse.failures import cause_of
from lineage_sentinel.warehouse.gx import internals, mends
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.suite_rows import ABOUT_NULLS, column_named, meets, spelled
from lineage_sentinel.warehouse.verdicts import OTHER_TABLE, GxOutcome, Results, Suite

# Joins the query that counts for the other expectations, so it costs no scan.
_ROW_COUNT = Expectation("expect_table_row_count_to_be_between", {"min_value": 0}, "info", None)


class _Batch(NamedTuple):
    """The rows that GX is given. We apply conditions, so that no expectation can ignore one."""

    condition: Condition | None = None
    missing_as_null: bool = False


class _Job(NamedTuple):
    expectation: Expectation
    configuration: internals.Configuration

    def unanswered(self) -> GxOutcome:
        """With its arguments as GX read them, but its columns as the suite spells them."""
        given = self.expectation.arguments
        names = {
            key: given[key]
            for key in mends.COLUMN_ARGUMENTS
            if isinstance(given.get(key), str | list)
        }
        arguments = self.configuration.kwargs | names
        return GxOutcome(self.expectation.as_entry() | {"kwargs": arguments})


_Jobs = dict[int, _Job]  # by their positions in the suite, as are these:
_Outcomes = dict[int, GxOutcome]


class SuiteRunner:
    """Make one for each warehouse, and keep it."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = internals.SqlEngine(engine)
        self._adapter = self._engine.adapter

    def run(
        self, session: sa.Connection, rows: Selection, suite: Suite, show_values: bool
    ) -> Results:
        outcomes, jobs = _prepare(suite, partial(mends.arguments_for, session.dialect, rows.table))
        batches: dict[_Batch, _Jobs] = defaultdict(dict)
        for position, job in jobs.items():
            batches[self._batch_for(rows.table, job.expectation)][position] = job
        total = None
        for batch, own in batches.items():
            try:
                count, found = self._run_batch(session, rows, batch, own, show_values)
            except UsageError as error:
                found = {at: _mistake(job.unanswered(), error) for at, job in own.items()}
            else:
                if batch.condition is None:
                    total = count
            outcomes |= found
        total = total or self._run_batch(session, rows, _Batch(), {}, show_values)[0]
        return _results(total, outcomes, show_values)

    def _batch_for(self, table: sa.TableClause, expectation: Expectation) -> _Batch:
        column = column_named(table, expectation.arguments.get("column"))
        if expectation.type in ABOUT_NULLS and column is not None:
            return _Batch(expectation.condition, self._adapter.present(column) is not column)
        return _Batch(expectation.condition)

    def _run_batch(
        self, session: sa.Connection, rows: Selection, batch: _Batch, jobs: _Jobs, show_values: bool
    ) -> tuple[GxOutcome, _Outcomes]:
        """The count of its rows, and each job's outcome."""
        table, adapter = rows.table, self._adapter
        condition = rows.condition
        if batch.condition:
            condition = sa.and_(condition, meets(adapter, table, batch.condition))
        cells: list[Any] = [sa.text("*")]
        if batch.missing_as_null:
            cells = [adapter.present(column).label(column.name) for column in table.columns]
        types = {spelled(session.dialect, column): column.type for column in table.columns}
        self._engine.load(session, sa.select(*cells).select_from(table).where(condition), types)
        for_gx = {at: job for at, job in jobs.items() if job.expectation.type != OTHER_TABLE}
        count, outcomes = _validate(self._engine, for_gx, types, show_values)
        if count.error:
            return count, {
                at: replace(job.unanswered(), error=count.error) for at, job in jobs.items()
            }
        matching = int(count.result["observed_value"])
        for position, job in jobs.items():
            outcome = outcomes.get(position) or job.unanswered()
            try:
                if outcome.type == OTHER_TABLE:
                    outcome = mends.compare_counts(session, rows, outcome, matching)
                mends.refuse_words_as_numbers(session, Selection(table, condition), outcome)
            except UsageError as error:
                outcome = _mistake(outcome, error)
            except sa.exc.SQLAlchemyError as error:
                session.rollback()
                outcome = replace(outcome, error=cause_of(error))
            if not self._engine.knows_dialect:
                outcome = mends.by_type_name(adapter, table, outcome)
            outcomes[position] = replace(outcome, rows=matching if batch.condition else None)
        return count, outcomes


def run_on_frame(frame: pd.DataFrame, suite: Suite, show_values: bool) -> Results:
    def with_condition(expectation: Expectation) -> dict[str, Any]:
        if expectation.condition is None:
            return expectation.arguments
        return expectation.arguments | {"row_condition": msgspec.to_builtins(expectation.condition)}

    mistakes, jobs = _prepare(suite, with_condition)
    count, found = _validate(internals.frame_engine(frame), jobs, list(frame.columns), show_values)
    return _results(count, mistakes | found, show_values)


def _prepare(
    suite: Suite, arguments_for: Callable[[Expectation], dict[str, Any]]
) -> tuple[_Outcomes, _Jobs]:
    """The outcomes of those that cannot be run, and the rest."""
    mistakes, jobs = {}, {}
    for position, entry in enumerate(suite["expectations"]):
        try:
            expectation = read_expectation(entry, suite)
            arguments, parameters = arguments_for(expectation), suite.get("suite_parameters")
            configuration = internals.configure(expectation.type, arguments, parameters)
            jobs[position] = _Job(expectation, configuration)
        except UsageError as error:
            mistakes[position] = _mistake(GxOutcome(entry), error)
    return mistakes, jobs


def _mistake(outcome: GxOutcome, error: UsageError) -> GxOutcome:
    return replace(outcome, error=str(error), mistake=True)


def _validate(
    engine: internals.Engine, jobs: _Jobs, columns: Collection[str], show_values: bool
) -> tuple[GxOutcome, _Outcomes]:
    """The count of the engine's rows, and each job's outcome."""
    counting = _Job(_ROW_COUNT, internals.configure(_ROW_COUNT.type, _ROW_COUNT.arguments, None))
    every = [counting, *jobs.values()]
    answers = internals.validate(engine, [job.configuration for job in every], show_values)
    outcomes = []
    for job, (success, result, error) in zip(every, answers, strict=True):
        outcome = job.unanswered()
        reason = error and _in_plain_words(error, outcome.column, columns)
        outcomes.append(replace(outcome, success=success, result=result, error=reason))
    return outcomes[0], dict(zip(jobs, outcomes[1:], strict=True))


def _results(count: GxOutcome, outcomes: _Outcomes, show_values: bool) -> Results:
    if count.error:
        raise UnavailableError(f"cannot count the rows: {count.reason(show_values)}")
    return int(count.result["observed_value"]), [outcomes[at] for at in sorted(outcomes)]


def _in_plain_words(error: str, column: str | None, columns: Collection[str]) -> str:
    """GX's own words, but for the common errors that it words badly."""
    if error.startswith("No provider found"):
        return "Great Expectations cannot run this expectation on this kind of dataset"
    if error.startswith("PassThroughCondition"):
        return "its row_condition is for pandas or Spark, and not for SQL"
    if column and column.casefold() not in map(str.casefold, columns):
        return f"the table has no column {column}"
    return cause_of(error)
