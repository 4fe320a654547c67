"""Turns what Great Expectations says of each expectation into a finding, in plain words."""

import json
import math
import zlib
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from lineage_sentinel.events.assertions import fault_of
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import SUITE
from lineage_sentinel.warehouse.failures import brief, without_values

# Arguments that change how an expectation is reported, not what it promises.
INCIDENTAL = {"batch_id", "catch_exceptions", "result_format", "severity"}
LISTED = 5
OTHER_TABLE = "expect_table_row_count_to_equal_other_table"

# What is wrong with a row that an expectation did not expect, by the end of its type.
ROW_FAULTS = {
    "to_not_be_null": "are null",
    "to_be_null": "are not null",
    "to_be_unique": "share their value with another row",
    "pair_values_to_be_in_set": "are not one of the pairs that it lists",
    "to_be_in_set": "are not one of {value_set}",
    "to_not_be_in_set": "are one of {value_set}",
    "to_match_regex": "do not match {regex}",
    "to_not_match_regex": "match {regex}",
    "to_match_like_pattern": "are not like {like_pattern}",
    "to_not_match_like_pattern": "are like {like_pattern}",
    "values_to_be_between": "are not {promise}",
    "lengths_to_be_between": "have a length that is not {promise}",
    "lengths_to_equal": "have a length that is not {promise}",
}
# These can be judged without any rows.
ABOUT_THE_TABLE = {
    "expect_table_row_count_to_be_between": "the row count",
    "expect_table_row_count_to_equal": "the row count",
    OTHER_TABLE: "the row count",
    "expect_table_column_count_to_be_between": "the column count",
    "expect_table_column_count_to_equal": "the column count",
    "expect_table_columns_to_match_ordered_list": "the list of columns",
    "expect_table_columns_to_match_set": "the set of columns",
    "expect_column_to_exist": "the column",
    "expect_column_type_to_be": "the type",
    "expect_column_values_to_be_of_type": "the type",
    "expect_column_values_to_be_in_type_list": "the type",
}
# Any other observation, such as a maximum, may be the value of a cell.
SAFE_TO_SHOW = ABOUT_THE_TABLE | {
    "expect_column_unique_value_count_to_be_between": "the number of distinct values",
    "expect_column_proportion_of_unique_values_to_be_between": "the share of distinct values",
    "expect_column_proportion_of_non_null_values_to_be_between": "the share that is not null",
    "unexpected_rows_expectation": "the number of rows that the query finds",
}
EXPECTED = ("value", "type_", "type_list", "column_list", "column_set", "value_set")


@dataclass(frozen=True)
class GxOutcome:
    expectation: dict[str, Any]  # as a suite spells it
    success: bool = False
    result: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    mistake: bool = False  # the error is in the suite, and no row was read
    rows: int | None = None  # that meet its row condition, if it has one

    @property
    def type(self) -> str:
        return str(self.expectation.get("type"))

    @property
    def arguments(self) -> dict[str, Any]:
        arguments = self.expectation.get("kwargs")
        return arguments if isinstance(arguments, dict) else {}

    @property
    def column(self) -> str | None:
        column = self.arguments.get("column")
        return column if isinstance(column, str) else None

    def reason(self, show_values: bool) -> str:
        if show_values or self.mistake:
            return self.error or ""
        return without_values(self.error or "", known=str(self.arguments))


Suite = dict[str, Any]
Results = tuple[int, list[GxOutcome]]  # the number of rows, and each expectation's outcome in order


def findings_of(
    written: list[dict[str, Any]], outcomes: list[GxOutcome], rows: int, show_values: bool
) -> list[Finding]:
    """A finding for each expectation, from the suite's entries and their outcomes."""
    findings = []
    for name, outcome in zip(_names(list(map(GxOutcome, written))), outcomes, strict=True):
        status, value, detail = _judge(outcome, rows, show_values)
        finding = Finding(SUITE, status, fault_of(outcome.type), outcome.column, name, value)
        finding.source, finding.detail = SUITE, brief(detail)
        findings.append(finding)
    return findings


def _names(entries: list[GxOutcome]) -> list[str]:
    """Repeats of a type on a column are named by their arguments, and not by their order."""
    repeats = Counter((entry.type, entry.column) for entry in entries)
    seen: Counter[tuple[str, str | None]] = Counter()
    names = []
    for entry in entries:
        name = entry.type
        if repeats[name, entry.column] > 1:
            promise = {key: entry.arguments[key] for key in entry.arguments.keys() - INCIDENTAL}
            digest = zlib.crc32(json.dumps(promise, sort_keys=True, default=str).encode())
            name = f"{name}#{digest:08x}"
        seen[name, entry.column] += 1
        copy = seen[name, entry.column]
        names.append(name if copy == 1 else f"{name}-{copy}")
    return names


def _judge(outcome: GxOutcome, rows: int, show_values: bool) -> tuple[Status, float | None, str]:
    if outcome.error:
        return Status.ERROR, None, f"could not be checked: {outcome.reason(show_values)}"
    has_no_rows = 0 in (rows, outcome.rows, outcome.result.get("element_count"))
    is_vacuous = has_no_rows and outcome.type not in ABOUT_THE_TABLE
    if is_vacuous and outcome.success:
        return Status.SKIPPED, None, "there are no rows to check"
    if outcome.success and outcome.result.get("missing_percent") == 100:
        return Status.SKIPPED, None, "there are only nulls, which it does not check"
    value, detail = _describe(outcome, show_values)
    if value is not None and not math.isfinite(value):
        value = None
    if outcome.success:
        return Status.OK, value, detail
    if is_vacuous:
        detail = f"there are no rows, so {detail}"
    mild = outcome.expectation.get("severity") in ("warning", "info")
    return Status.WARN if mild else Status.CRITICAL, value, detail


def _describe(outcome: GxOutcome, show_values: bool) -> tuple[float | None, str]:
    """The number that was judged, if it may be shown, and a sentence."""
    kind, arguments, result = outcome.type, outcome.arguments, outcome.result
    if result.get("unexpected_count") is not None and "element_count" in result:
        return _describe_rows(outcome, show_values)
    if kind == OTHER_TABLE:
        own, other = (int(result["observed_value"][side]) for side in ("self", "other"))
        subject = "the row count" if outcome.rows is None else "the count under its row_condition"
        name = arguments["other_table_name"]
        return float(own), f"{subject} is {own:,}; it must be {other:,}, as in {name}"
    if "_distinct_values_" in kind:
        return _describe_set(outcome, show_values)
    promise = "0" if kind == "unexpected_rows_expectation" else _promise(arguments)
    if promise and "observed_value" in result and (show_values or kind in SAFE_TO_SHOW):
        observed = result["observed_value"]
        statistic = _words(kind).removeprefix("column ").partition(" to ")[0]
        subject = SAFE_TO_SHOW.get(kind, f"the {statistic}")
        value = float(observed) if isinstance(observed, int | float | Decimal) else None
        return value, f"{subject} is {_show(observed)}; it must be {promise}"
    return None, f"the suite expects {_words(kind)}" + (f": {promise}" if promise else "")


def _describe_rows(outcome: GxOutcome, show_values: bool) -> tuple[float, str]:
    kind, arguments, result = outcome.type, outcome.arguments, outcome.result
    unexpected = int(result["unexpected_count"])  # some drivers give a sum as a decimal
    judged = int(result["element_count"] - (result.get("missing_count") or 0))
    fault = next((text for end, text in ROW_FAULTS.items() if kind.endswith(end)), None)
    shown = {name: _show(value) for name, value in arguments.items()}
    shown["promise"] = _promise(arguments)
    fault = (fault or f"break the rule for {_words(kind)}").format_map(shown)
    if columns := arguments.get("column_list"):
        fault += f" in {_show(columns)}"
    allowed = 1 - float(arguments.get("mostly", 1))
    limit = f"at most {allowed * 100:.4g}%" if allowed else "none"
    verb = "may be" if fault.startswith("are") else "may"
    rows = "non-null rows" if result.get("missing_count") else "rows"
    sentence = f"{unexpected:,} of {judged:,} {rows} {fault}; {limit} {verb}"
    return unexpected / judged if judged else 0.0, sentence + _examples(result, show_values)


def _describe_set(outcome: GxOutcome, show_values: bool) -> tuple[float, str]:
    arguments, result = outcome.arguments, outcome.result
    keys = {"are not in": "unexpected_count", "are missing from": "missing_count"}
    known = {fault: result[key] for fault, key in keys.items() if result.get(key) is not None}
    faults = " and ".join(f"{count:,} distinct values {fault}" for fault, count in known.items())
    sentence = f"{faults} the set {_promise(arguments)}; none may be"
    return float(sum(known.values())), sentence + _examples(result, show_values)


def _examples(result: dict[str, Any], show_values: bool) -> str:
    values = result.get("partial_unexpected_list") or []
    shown = list(dict.fromkeys(str(value) for value in values if value is not None))
    return f" (such as {_show(shown)})" if show_values and shown else ""


def _promise(arguments: dict[str, Any]) -> str:
    low, high = arguments.get("min_value"), arguments.get("max_value")
    if None not in (low, high) and not (arguments.get("strict_min") or arguments.get("strict_max")):
        return f"between {_show(low)} and {_show(high)}"
    limits = []
    for side, loose, strict in (("min", "at least", "above"), ("max", "at most", "below")):
        if (limit := arguments.get(f"{side}_value")) is not None:
            limits.append(f"{strict if arguments.get(f'strict_{side}') else loose} {_show(limit)}")
    stated = [_show(arguments[name]) for name in EXPECTED if arguments.get(name) is not None]
    return " and ".join(limits or stated)


def _words(kind: str) -> str:
    return kind.removeprefix("expect_").replace("_", " ")


def _show(value: object) -> str:
    if isinstance(value, list | tuple | set):
        items = sorted(value, key=str) if isinstance(value, set) else list(value)
        more = f" and {len(items) - LISTED:,} more" if len(items) > LISTED else ""
        return ", ".join(map(_show, items[:LISTED])) + more or "empty"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,}" if isinstance(value, int) else f"{value:,.10g}"
    return "null" if value is None else str(value)
