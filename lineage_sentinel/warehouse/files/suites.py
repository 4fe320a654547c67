"""Runs a suite on files: in DuckDB, but for the expectations that need pandas."""

import json
import re
from dataclasses import replace
from typing import Any

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.files.table import FileTable
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.verdicts import GxOutcome, Results, Suite

_IN_PYTHON_ONLY = re.compile(r"\\[wWbBsS]")  # in DuckDB's patterns these know only ASCII
_NEEDS_SQL = re.compile("query|unexpected_rows|other_table|like_pattern")


def run_suite(table: FileTable, rows: Selection, suite: Suite) -> Results:
    # Before the session begins, so that the imports do not count against its timeout.
    from lineage_sentinel.warehouse.gx import SuiteRunner

    entries = dict(enumerate(suite["expectations"]))
    in_sql = {place: entry for place, entry in entries.items() if not _needs_pandas(entry)}
    warehouse, part = table.scratch.warehouse, suite | {"expectations": list(in_sql.values())}
    runner = SuiteRunner(warehouse.engine)
    with warehouse.session() as session:
        count, found = runner.run(session, rows, part, table.request.show_values)
    outcomes = dict(zip(in_sql, found, strict=True))
    for place, entry in entries.items():
        tried = outcomes.get(place)
        if tried is None or (
            tried.error and not tried.mistake and not _NEEDS_SQL.search(tried.type)
        ):
            outcomes[place] = _on_frame(table, rows, suite | {"expectations": [entry]}, tried)
    return count, [outcomes[place] for place in entries]


def _needs_pandas(entry: dict[str, Any]) -> bool:
    """Whether DuckDB would give another verdict. Where it would give an error, that is seen."""
    expectation = GxOutcome(entry)
    arguments = expectation.arguments
    patterns = [arguments.get("regex"), *_listed(arguments.get("regex_list"))]
    types = [arguments.get("type_"), *_listed(arguments.get("type_list"))]
    return not _NEEDS_SQL.search(expectation.type) and (
        arguments.get("condition_parser") == "pandas"
        or "quantile" in expectation.type
        or any(isinstance(text, str) and _IN_PYTHON_ONLY.search(text) for text in patterns)
        or any(name is not None and not str(name).isupper() for name in types)
    )


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _on_frame(
    table: FileTable, rows: Selection, suite: Suite, tried: GxOutcome | None
) -> GxOutcome:
    """Of a suite of one expectation, so that only its columns are in memory."""
    from lineage_sentinel.warehouse.files.frames import load_frame
    from lineage_sentinel.warehouse.gx import run_on_frame

    expectation = GxOutcome(suite["expectations"][0])
    text = json.dumps([expectation.arguments, suite.get("suite_parameters")], default=str)
    columns = list(rows.table.columns)
    named = [
        c
        for c in columns
        if re.search(rf"(?<!\w){re.escape(json.dumps(c.name)[1:-1])}(?!\w)", text)
    ]
    if expectation.type.startswith("expect_table_column"):
        named = columns
    # A column has one type, which its first rows show as well as all of them.
    may_be_cut = "_type" in expectation.type and not expectation.arguments.get("row_condition")
    try:
        frame = load_frame(table, rows, named or columns[:1], may_be_cut)
    except UsageError as error:
        return replace(expectation, error=str(error), mistake=True)
    [outcome] = run_on_frame(frame, suite, table.request.show_values)[1]
    is_unknown = "has no column" in ((tried and tried.error) or "")
    return tried if tried and outcome.error and is_unknown else outcome
