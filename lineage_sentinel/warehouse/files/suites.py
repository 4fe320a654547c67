"""Runs a suite on files: in DuckDB, but for the expectations that need pandas."""

import json
import re
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.config.expectations import Expectation, read_expectation
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import Sql
from lineage_sentinel.warehouse.failures import cause_of
from lineage_sentinel.warehouse.files.engines import NEEDS_SQL, needs_pandas
from lineage_sentinel.warehouse.files.table import FileTable
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.suite_rows import meets
from lineage_sentinel.warehouse.verdicts import GxOutcome, Results, Suite


def run_suite(table: FileTable, rows: Selection, suite: Suite) -> Results:
    # Before the session begins, so that the imports do not count against its timeout.
    from lineage_sentinel.warehouse.gx import SuiteRunner

    entries = dict(enumerate(suite["expectations"]))
    in_sql = {place: entry for place, entry in entries.items() if _is_for_sql(entry, suite)}
    warehouse, part = table.scratch.warehouse, suite | {"expectations": list(in_sql.values())}
    runner = SuiteRunner(warehouse.engine)
    with warehouse.session() as session:
        count, found = runner.run(session, rows, part, table.request.show_values)
    outcomes = dict(zip(in_sql, found, strict=True))
    for place, entry in entries.items():
        tried = outcomes.get(place)
        if tried is None or (
            tried.error and not tried.mistake and not NEEDS_SQL.search(tried.type)
        ):
            outcomes[place] = _on_frame(table, rows, suite | {"expectations": [entry]}, tried)
    return count, [outcomes[place] for place in entries]


def _is_for_sql(entry: dict[str, Any], suite: Suite) -> bool:
    try:
        return not needs_pandas(read_expectation(entry, suite))
    except UsageError:
        return True  # where the mistake is reported


def _on_frame(
    table: FileTable, rows: Selection, suite: Suite, tried: GxOutcome | None
) -> GxOutcome:
    """Of a suite of one expectation, so that only its columns are in memory. SQL finds its columns
    and applies its condition, as pandas has other rules for names, nulls and dates."""
    from lineage_sentinel.warehouse.files.frames import load_frame
    from lineage_sentinel.warehouse.gx import mends, run_on_frame

    [entry], warehouse = suite["expectations"], table.scratch.warehouse
    given = read_expectation(entry, suite)
    arguments = mends.arguments_for(warehouse.engine.dialect, rows.table, given)
    expectation = replace(given, arguments=arguments)
    # A column has one type, which its first rows show as well as all of them.
    may_be_cut = "_type" in given.type and not (given.condition or "row_condition" in arguments)
    try:
        if given.condition:
            condition = meets(warehouse.adapter, rows.table, given.condition)
            rows = replace(rows, condition=sa.and_(rows.condition, condition))
        frame = load_frame(table, rows, _columns_of(expectation, rows, suite), may_be_cut)
    except UsageError as error:
        return GxOutcome(entry, error=str(error), mistake=True)
    except sa.exc.SQLAlchemyError as error:
        return GxOutcome(entry, error=cause_of(error))
    part = suite | {"expectations": [expectation.as_entry()]}
    [outcome] = run_on_frame(frame, part, table.request.show_values)[1]
    if tried and outcome.error and "has no column" in (tried.error or ""):
        return tried
    names = {key: given.arguments[key] for key in mends.COLUMN_ARGUMENTS if key in arguments}
    as_spelled = outcome.expectation | {"kwargs": outcome.arguments | names}
    return replace(outcome, expectation=as_spelled, rows=len(frame) if given.condition else None)


def _columns_of(expectation: Expectation, rows: Selection, suite: Suite) -> list[Sql]:
    columns: list[Sql] = list(rows.table.columns)
    if expectation.type.startswith("expect_table_column"):
        return columns
    text = json.dumps([expectation.arguments, suite.get("suite_parameters")], default=str)
    named = [
        c
        for c in columns
        if re.search(rf"(?<!\w){re.escape(json.dumps(c.name)[1:-1])}(?!\w)", text)
    ]
    return named or columns[:1]
