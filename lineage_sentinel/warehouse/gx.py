"""Runs suites with Great Expectations. Importing this module takes seconds."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from typing import Any

import great_expectations as gx
import numpy as np
import pandas as pd
import sqlalchemy as sa
from great_expectations.core import ExpectationValidationResult
from great_expectations.data_context.data_context.abstract_data_context import AbstractDataContext
from great_expectations.data_context.types import base as settings
from great_expectations.exceptions.exceptions import ExpectationNotFoundError
from great_expectations.execution_engine.execution_engine import ExecutionEngine
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.execution_engine.sqlalchemy_batch_data import SqlAlchemyBatchData
from great_expectations.execution_engine.sqlalchemy_execution_engine import (
    SqlAlchemyExecutionEngine,
)
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.validator.validator import Validator

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.warehouse.failures import cause_of
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.verdicts import GxOutcome, Results, Suite

EXAMPLES = 5
# Joins the query that counts for the other expectations, so it costs no scan.
ROW_COUNT = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 0}}


class SuiteRunner(SqlAlchemyExecutionEngine):
    """GX's execution engine, made to use our session. Make one per warehouse, and keep it.

    It is fed directly, since GX's data sources open connections of their own, and offer either
    column types (table assets) or a filter that can use an index (query assets), never both.
    """

    _session: sa.Connection

    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine=engine, create_temp_table=False)

    @contextmanager
    def get_connection(self) -> Iterator[sa.Connection]:
        try:
            yield self._session
        except sa.exc.DBAPIError:
            self._session.rollback()  # or one bad expectation would fail all that follow
            raise

    def run(
        self, session: sa.Connection, rows: Selection, suite: Suite, show_values: bool
    ) -> Results:
        self._session = session
        self._inspector = sa.inspect(session)
        self._metric_cache = {}
        query: sa.Select[Any] = sa.select(sa.text("*")).select_from(rows.table)
        with _quietly():
            batch = SqlAlchemyBatchData(
                self,
                selectable=query.where(rows.condition),
                create_temp_table=False,
                source_schema_name=rows.table.schema,
                source_table_name=rows.table.name,
            )
            self.load_batch_data("rows", batch)
            return _run(self, rows.table.columns.keys(), suite, show_values)


def run_on_frame(frame: pd.DataFrame, suite: Suite, show_values: bool) -> Results:
    with _quietly():
        engine = PandasExecutionEngine(batch_data_dict={"rows": frame})
        return _run(engine, list(frame.columns), suite, show_values)


def _run(
    engine: ExecutionEngine[Any], columns: list[str], suite: Suite, show_values: bool
) -> Results:
    entries = [*suite["expectations"], ROW_COUNT]
    outcomes = [GxOutcome(entry, error="Great Expectations gave no result") for entry in entries]
    configurations = []
    for position, entry in enumerate(entries):
        try:
            configurations.append(_configure(entry, position, suite))
        except Exception as error:
            why = f"the expectation is not valid: {error}"
            if isinstance(error, ExpectationNotFoundError):
                why = f"Great Expectations {gx.__version__} has no such expectation"
            outcomes[position] = GxOutcome(entry, error=why, mistake=True)
    examples = EXAMPLES if show_values else 0
    result_format = {"result_format": "BASIC", "partial_unexpected_count": examples}
    validator = Validator(engine, data_context=_context())
    for result in validator.graph_validate(configurations, {"result_format": result_format}):
        assert result.expectation_config
        position = result.expectation_config.meta["position"]  # results come reordered
        entry = entries[position] | {"kwargs": result.expectation_config.kwargs}
        problem = _error_in(result, columns)
        outcomes[position] = GxOutcome(entry, bool(result.success), _plain(result.result), problem)
    count = outcomes.pop()
    if count.error:
        raise UnavailableError(f"cannot count the rows: {count.reason(show_values)}")
    return int(count.result["observed_value"]), outcomes


def _plain(result: dict[str, Any]) -> dict[str, Any]:
    """On files, GX answers in NumPy's numbers, which cannot be stored."""
    numbers = {key: value.item() for key, value in result.items() if isinstance(value, np.generic)}
    return result | numbers


@cache
def _context() -> AbstractDataContext:
    # Failures come back as results. GX would also log each one, with cell values, many times.
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL + 1)
    config = settings.DataContextConfig(
        store_backend_defaults=settings.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
        analytics_enabled=False,
        progress_bars=settings.ProgressBarsConfig(globally=False),
    )
    return gx.get_context(project_config=config, mode="ephemeral")


@contextmanager
def _quietly() -> Iterator[None]:
    """GX prints advice, which would spoil a command's JSON."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        _context()
        yield


def _configure(entry: dict[str, Any], position: int, suite: Suite) -> ExpectationConfiguration:
    """Built one by one, because a GX suite drops the expectations that it cannot use."""
    marked: dict[str, Any] = entry | {"meta": {"position": position}}
    configuration = ExpectationConfiguration(**marked).to_domain_obj().configuration
    configuration.process_suite_parameters(suite.get("suite_parameters") or {})
    return configuration


def _error_in(result: ExpectationValidationResult, columns: list[str]) -> str | None:
    """GX's own words, but for two common errors that it words badly."""
    # Only its details tell an exception from a failure. They come alone, or by metric.
    info = result.exception_info or {}
    every = [info] if "raised_exception" in info else info.values()
    raised = next((details for details in every if details["raised_exception"]), None)
    if raised is None:
        return None
    error = cause_of(raised["exception_message"] or "Great Expectations failed")
    if error.startswith("No provider found"):
        return "Great Expectations cannot run this expectation on this kind of dataset"
    column = result.expectation_config and result.expectation_config.kwargs.get("column")
    if column and str(column).casefold() not in map(str.casefold, columns):
        return f"the table has no column {column}"
    return error
