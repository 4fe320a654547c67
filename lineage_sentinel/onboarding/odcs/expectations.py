"""A `custom` rule for Great Expectations, as an entry of a suite."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

from lineage_sentinel.config.suites import SuiteError, doubts_about, read_suite
from lineage_sentinel.config.yaml_text import parse_yaml
from lineage_sentinel.onboarding.odcs.contract import Column
from lineage_sentinel.onboarding.odcs.draft import Entry
from lineage_sentinel.onboarding.odcs.nodes import Node, Unquoted, UnusableError, as_json


def is_for_gx(rule: Node) -> bool:
    return re.sub(r"[\W_]", "", rule["engine"].word()) in ("greatexpectations", "gx")


def expectation_of(rule: Node, column: Column | None) -> Entry:
    if not is_for_gx(rule):
        raise UnusableError("its engine is not Great Expectations, the only one that is run")
    rule["implementation"].settle()
    given = rule["implementation"].value
    if isinstance(given, str):
        documents, mistakes = parse_yaml(given.encode(), Unquoted)
        given = documents[0] if len(documents) == 1 and not mistakes else None
    if not isinstance(given, dict):
        raise UnusableError("its `implementation` is not one expectation, in YAML or JSON")
    expectation: Entry = as_json(given)
    if "expectation_type" in expectation:  # as 0.18 spelled it
        expectation["type"] = expectation.pop("expectation_type")
    if isinstance(kwargs := expectation.get("kwargs", {}), dict):
        expectation["kwargs"] = kwargs = {_snake(key): value for key, value in kwargs.items()}
        if column and re.match(r"expect_column_(?!pair)", str(expectation.get("type"))):
            kwargs.setdefault("column", column.name)
    _check(expectation)
    return expectation


def _snake(key: str) -> str:
    """The standard's own example has `minValue`. The library itself has `column_A`."""
    return re.sub(r"(?<=[a-z])[A-Z]", lambda capital: f"_{capital[0].lower()}", key)


def _check(expectation: Entry) -> None:
    """As `validate` would, so that one bad rule does not stop the import."""
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "rule.json")
        file.write_text(json.dumps({"expectations": [expectation]}), "utf-8")
        try:
            doubts = list(doubts_about(read_suite(file)))
        except SuiteError as error:
            doubts = [
                mistake.partition("expectation 1 ")[2] or mistake for mistake in error.mistakes
            ]
    if doubts:
        raise UnusableError(f"it {doubts[0]}")
