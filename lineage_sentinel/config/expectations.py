"""What one entry of a suite asks for, less the spellings that Great Expectations misreads.

`validate`, screening and the run by GX all start from here, so they cannot disagree.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lineage_sentinel.config.gx_catalogue import signature_of
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.row_conditions import Condition, read_condition
from lineage_sentinel.model.errors import UsageError

SEVERITIES = ("critical", "warning", "info")  # the gravest first
PARAMETER = "$PARAMETER"

# These change how GX reports an expectation, and not what it promises.
_ABOUT_THE_REPORT = {
    *("batch_id", "catch_exceptions", "result_format", "severity"),
    *("id", "meta", "notes", "description", "rendered_content"),
}
_PASSES_WITHOUT = {"match_regex": "regex", "in_type_list": "type_list"}
# GX asks SQL for the values that are NOT IN the set. With a null in it, there are never any.
_BLINDED_BY_NULL = ("distinct_values_to_be_in_set", "distinct_values_to_equal_set")
_OWN_PARSERS = ("great_expectations", "great_expectations__experimental__")


@dataclass(frozen=True)
class Expectation:
    type: str
    arguments: dict[str, Any]
    severity: str
    condition: Condition | None  # one in pandas' own language stays among the arguments

    def as_entry(self) -> dict[str, Any]:
        return {"type": self.type, "kwargs": self.arguments, "severity": self.severity}


def read_expectation(entry: Mapping[str, Any], suite: Mapping[str, Any]) -> Expectation:
    """Raises UsageError for one that could not be run as it is written."""
    kind, given = str(entry.get("type")), entry.get("kwargs", {})
    if kind == "expect_query_results_to_match_comparison":
        raise UsageError(
            "it needs a second data source, and a suite sees only its dataset's warehouse:"
            " compare the two in an unexpected_rows_expectation"
        )
    arguments: dict[str, Any] = {
        name: _filled_in(name, value, suite.get("suite_parameters"))
        for name, value in given.items()
        if name not in _ABOUT_THE_REPORT
    }
    for ending, name in _PASSES_WITHOUT.items():
        if kind.endswith(ending) and arguments.get(name) is None:
            raise UsageError(f"it needs `{name}`")
    if kind.endswith(_BLINDED_BY_NULL) and isinstance(arguments.get("value_set"), list):
        arguments["value_set"] = [value for value in arguments["value_set"] if value is not None]
    condition = _take_condition(kind, arguments)
    _keep_fractions(kind, arguments)
    severity = min(severities_of(entry), key=SEVERITIES.index, default=SEVERITIES[0])
    return Expectation(kind, arguments, severity, condition)


def severities_of(entry: Mapping[str, Any]) -> set[str]:
    """One may stand in the entry, and one in its `kwargs`."""
    given = entry.get("severity"), entry.get("kwargs", {}).get("severity")
    severities = {str(severity).lower() for severity in given if severity}
    for unknown in severities.difference(SEVERITIES):
        raise UsageError(f"its severity {unknown!r} is unknown{did_you_mean(unknown, SEVERITIES)}")
    return severities


def _filled_in(name: str, value: object, parameters: object) -> object:
    """A parameter that is a formula, or that brings its own value, is left for GX."""
    if not isinstance(value, dict) or PARAMETER not in value:
        if _holds_parameter(value):
            raise UsageError(f"a {PARAMETER} can stand for all of `{name}`, but not for a part")
        return value
    if isinstance(parameters, dict) and len(value) == 1:
        return parameters.get(str(value[PARAMETER]), value)
    return value


def _holds_parameter(value: object) -> bool:
    parts = [value]
    for part in parts:  # which grows, since a suite may nest too deeply for recursion
        if isinstance(part, dict):
            if PARAMETER in part:
                return True
            parts += part.values()
        elif isinstance(part, list):
            parts += part
    return False


def _take_condition(kind: str, arguments: dict[str, Any]) -> Condition | None:
    given, parser = arguments.get("row_condition"), arguments.get("condition_parser")
    if given is None:
        arguments.pop("row_condition", None)
        arguments.pop("condition_parser", None)
        return None
    if (signature := signature_of(kind)) and "row_condition" not in signature.arguments:
        raise UsageError("it takes no row_condition")
    if isinstance(given, dict):
        is_for_pandas = "pass_through_filter" in given
    else:
        is_for_pandas = parser not in _OWN_PARSERS if parser else "col(" not in str(given)
    if is_for_pandas:
        return None
    arguments.pop("condition_parser", None)
    return read_condition(arguments.pop("row_condition"))


def _keep_fractions(kind: str, arguments: dict[str, Any]) -> None:
    """GX takes `at least 2.5 rows` for 2. On PostgreSQL it rounds the set [1, 2.5] to integers."""
    signature = signature_of(kind)
    for name in signature.whole_numbers if signature else ():
        value = arguments.get(name)
        if isinstance(value, float) and math.isfinite(value) and not value.is_integer():
            if name not in ("min_value", "max_value"):
                raise UsageError(f"it needs a whole number as `{name}`")
            arguments[name] = math.ceil(value) if name == "min_value" else math.floor(value)
            arguments.pop(f"strict_{name.removesuffix('_value')}", None)
    values = arguments.get("value_set")
    if isinstance(values, list) and any(isinstance(value, float) for value in values):
        arguments["value_set"] = [
            float(value) if type(value) is int and abs(value) < 2**53 else value for value in values
        ]
