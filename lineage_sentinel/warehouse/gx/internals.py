"""All that we use of Great Expectations beyond its public API.

Its data sources open connections of their own, and offer either column types (table assets) or a
filter that can use an index (query assets), never both. So its engines are fed directly.
tests/warehouse/test_gx_version.py fails on a version with which this has not been tried.
"""

import io
import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import great_expectations as gx
import numpy as np
import pandas as pd
import sqlalchemy as sa
from great_expectations.core import ExpectationValidationResult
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
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql import operators
from sqlalchemy.sql.visitors import iterate, replacement_traverse

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.failures import cause_of

EXAMPLES = 5
Engine = ExecutionEngine[Any]
Configuration = ExpectationConfiguration

_REGEX_OPERATORS = (operators.regexp_match_op, operators.not_regexp_match_op)
_LIKE_A_PARAMETER = re.compile(r"(?<![:\w\\]):(?=\w+(?![:\w]))")
_ANYTHING = r"[\s\S]*"


class Answer(NamedTuple):
    success: bool
    result: dict[str, Any]
    error: str | None


class SqlEngine(SqlAlchemyExecutionEngine):
    """Reads through our session, and takes the columns as we found them."""

    def __init__(self, engine: sa.Engine) -> None:
        super().__init__(engine=engine, create_temp_table=False)
        ExecutionEngine.__init__(self, caching=False)  # or a run could see the last one's numbers
        self.adapter = adapter_for(engine.dialect)
        self.knows_dialect = self.dialect_module is not None
        if not self.knows_dialect:
            # For SQLite, GX writes LIKE and regular expressions in SQLAlchemy's general terms.
            types = {name: getattr(sa.types, name) for name in dir(sa.types) if name[0].isupper()}
            module: Any = SimpleNamespace(__name__=__name__, dialect=sqlite.dialect, **types)
            self.dialect_module = module

    def load(self, session: sa.Connection, rows: sa.Select[Any], types: dict[str, Any]) -> None:
        """`types` is by the names of the columns, as SQLAlchemy's inspector spells them."""
        self._our_session, self._our_rows, self._our_types = session, rows, types
        batch = SqlAlchemyBatchData(
            self, selectable=rows, create_temp_table=False, source_table_name="rows"
        )
        self.load_batch_data("rows", batch)

    @contextmanager
    def get_connection(self) -> Iterator[sa.Connection]:
        try:
            yield self._our_session
        except sa.exc.DBAPIError:
            self._our_session.rollback()  # or one bad expectation would fail all that follow
            raise

    def get_inspector(self) -> Any:
        columns = [{"name": name, "type": kind} for name, kind in self._our_types.items()]
        return SimpleNamespace(
            dialect=self.dialect, get_columns=lambda **_: columns, get_pk_constraint=lambda **_: {}
        )

    def resolve_metrics(self, metrics_to_resolve: Iterable[Any], *args: Any, **kwargs: Any) -> Any:
        """Spares the query that GX would send for each expectation, to fetch no examples."""
        metrics = list(metrics_to_resolve)
        empty: dict[Any, Any] = {metric.id: [] for metric in metrics if _is_no_examples(metric)}
        rest = [metric for metric in metrics if metric.id not in empty]
        return super().resolve_metrics(rest, *args, **kwargs) | empty

    def execute_query(self, query: Any) -> Any:
        if isinstance(query, sa.TextClause):
            query = sa.text(self._with_our_rows_intact(query.text))
        elif not self.knows_dialect:
            query = replacement_traverse(query, {}, self._with_our_regex)
        if any(map(_is_length, iterate(query))):
            query = replacement_traverse(query, {}, self._with_our_length)
        return super().execute_query(query)

    def close(self) -> None:
        """GX calls this when the object is collected, but the connections are not its own."""

    def _with_our_rows_intact(self, sql: str) -> str:
        """For {batch} GX pastes SQL that is ready for the driver, and has it made ready again."""
        options = {"literal_binds": True}
        pasted = str(self._our_rows.compile(dialect=self.dialect, compile_kwargs=options))
        plain = pasted.replace("%%", "%") if "format" in self.dialect.paramstyle else pasted
        return sql.replace(pasted, _LIKE_A_PARAMETER.sub(r"\\:", plain))

    def _with_our_length(self, element: Any, **_: Any) -> Any:
        """On MariaDB, length() counts bytes."""
        return self.adapter.length(*element.clauses) if _is_length(element) else None

    def _with_our_regex(self, element: Any, **_: Any) -> Any:
        if not isinstance(element, sa.BinaryExpression) or element.operator not in _REGEX_OPERATORS:
            return None
        anchored = f"^{_ANYTHING}(?:{element.right.value}){_ANYTHING}$"  # GX's may match anywhere
        matches = self.adapter.matches(element.left, anchored)
        return matches if element.operator is operators.regexp_match_op else sa.not_(matches)


def _is_length(element: object) -> bool:
    return isinstance(element, sa.Function) and element.name == "length"


def _is_no_examples(metric: Any) -> bool:
    if not metric.metric_name.endswith(".unexpected_values"):
        return False
    return not metric.metric_value_kwargs["result_format"]["partial_unexpected_count"]


def frame_engine(frame: pd.DataFrame) -> Engine:
    return PandasExecutionEngine(batch_data_dict={"rows": frame})


def configure(kind: str, arguments: dict[str, Any], parameters: Any) -> Configuration:
    """Raises UsageError. Built one by one, since a GX suite drops those that it cannot use."""
    try:
        with _quietly():
            configuration = ExpectationConfiguration(kind, arguments).to_domain_obj().configuration
            configuration.process_suite_parameters(parameters or {})
            return configuration.to_domain_obj().configuration  # now with the parameters' values
    except ExpectationNotFoundError:
        raise UsageError(f"Great Expectations {gx.__version__} has no such expectation") from None
    except Exception as error:
        raise UsageError(f"the expectation is not valid: {error}") from None


def validate(
    engine: Engine, configurations: list[Configuration], show_values: bool
) -> list[Answer]:
    """An answer for each, in order."""
    answers = [Answer(False, {}, "Great Expectations gave no result")] * len(configurations)
    for position, configuration in enumerate(configurations):
        configuration.meta = {"position": position}  # results come reordered
    examples = EXAMPLES if show_values else 0
    result_format = {"result_format": "BASIC", "partial_unexpected_count": examples}
    try:
        with _quietly():
            validator = Validator(engine, data_context=_context())
            results = validator.graph_validate(configurations, {"result_format": result_format})
    except Exception as error:  # while it plans, GX lets one expectation's error end them all
        if len(configurations) == 1:
            return [Answer(False, {}, cause_of(error))]
        return [validate(engine, [alone], show_values)[0] for alone in configurations]
    for result in results:
        assert result.expectation_config
        position = result.expectation_config.meta["position"]
        answers[position] = Answer(bool(result.success), _plain(result.result), _error_in(result))
    return answers


def _plain(result: dict[str, Any]) -> dict[str, Any]:
    """On a frame, GX answers in NumPy's numbers, which cannot be stored."""
    numbers = {key: value.item() for key, value in result.items() if isinstance(value, np.generic)}
    return result | numbers


def _error_in(result: ExpectationValidationResult) -> str | None:
    """Only its details tell an exception from a failure. They come alone, or by metric."""
    info = result.exception_info or {}
    for details in [info] if "raised_exception" in info else info.values():
        if details["raised_exception"]:
            return str(details["exception_message"] or "Great Expectations failed")
    return None


@cache
def _context() -> Any:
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
