"""Producers' own test results, as findings."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from lineage_sentinel.events.values import Facets, Json, count, facet, label, objects, word
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import TESTS

# The first match decides.
_FAULTS = [
    (fault, re.compile(rf"(?:^|_)(?:{words})(?:_|$)"))
    for fault, words in (
        (Fault.VALUES, "distinct_values|unique_value_count|most_common_value"),
        (Fault.NULLS, "nulls?|notnull|missing_(?:count|percent|values)"),
        (Fault.DUPLICATES, "unique|uniqueness|duplicates?|distinct_check|primary_key"),
        (Fault.REFERENCES, "relationships?|foreign_key|referential"),
        (Fault.ROWS, "row_?count|fewer_rows|volume"),
        (
            Fault.SCHEMA,
            "schema|to_exist|table_columns?|column_count|of_type|type_list|data_type"
            "|is_(?:string|integer|numeric)",
        ),
        (
            Fault.VALUES,
            "accepted_values|range|between|in_set|regex|like_pattern|lengths?|min|max|mean"
            "|median|column_values|column_pair_values|kl_divergence",
        ),
    )
]
# For these, what a test found is a count. For any other it could be the value of a cell.
_COUNTED = (Fault.NULLS, Fault.DUPLICATES, Fault.REFERENCES, Fault.ROWS)
_WORST_FIRST = (Status.CRITICAL, Status.WARN, Status.ERROR, Status.SKIPPED, Status.OK)
_OUTCOMES = {"true": Status.OK, "pass": Status.OK, "false": Status.CRITICAL}
_OUTCOMES |= {"fail": Status.CRITICAL, "skip": Status.SKIPPED, "error": Status.ERROR}


class Assertion(NamedTuple):
    """One test's result, as the producer gave it."""

    name: str
    type: str  # empty for a test that is only a piece of SQL
    column: str | None
    status: Status
    actual: int | None
    expected: int | None


@lru_cache(maxsize=1024)
def fault_of(test_type: str) -> Fault:
    """What is wrong when a dbt test, an Airflow check or a GX expectation of this type fails."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", test_type).lower()
    return next((fault for fault, pattern in _FAULTS if pattern.search(words)), Fault.UNKNOWN)


def on_dataset(facets: Facets) -> list[Assertion]:
    for key in ("dataQualityAssertions", "greatExpectations_assertions", "dataQuality"):
        if key in facets and (results := objects(facet(facets, key).get("assertions"))):
            return _read(results)
    return []


def on_run(facets: Facets) -> list[Assertion]:
    return _read(objects(facet(facets, "test").get("tests"))) if "test" in facets else []


def verdict(assertion: Assertion, *, counts_failures: bool, shared: bool) -> Finding:
    fault = fault_of(assertion.type)
    finding = Finding("test", assertion.status, fault, assertion.column, assertion.name)
    finding.source, finding.shared = TESTS, shared
    actual = assertion.actual
    if not finding.is_verdict:
        finding.detail = "skipped" if finding.status is Status.SKIPPED else "could not be run"
    elif actual is not None and (counts_failures or fault in _COUNTED):
        finding.value = float(actual)
        rows = "row" if actual == 1 else "rows"
        finding.detail = f"{actual:,} {rows} failed" if counts_failures else f"counted {actual:,}"
        if assertion.expected is not None:
            finding.detail += f", {assertion.expected:,} expected"
    elif finding.is_off:
        finding.detail = "failed"
    return finding


def worst_of_each(verdicts: Iterable[Finding]) -> tuple[Finding, ...]:
    """Unnamed tests can share a key, and a pass must not hide a failure."""
    kept: dict[str, Finding] = {}
    for finding in verdicts:
        other = kept.setdefault(finding.key, finding)
        if _WORST_FIRST.index(finding.status) < _WORST_FIRST.index(other.status):
            kept[finding.key] = finding
    return tuple(kept.values())


def _read(results: list[Json]) -> list[Assertion]:
    found = []
    for result in results:
        kind = label(result.get("assertion") or result.get("expectationType") or result.get("type"))
        name = label(result.get("name")) or kind
        if name is None:
            continue
        outcome = str(result.get("success", result.get("status"))).lower()
        status = _OUTCOMES.get(outcome, Status.ERROR)
        if status is Status.CRITICAL and word(result.get("severity")).startswith(("warn", "info")):
            status = Status.WARN
        actual, expected = count(result.get("actual")), count(result.get("expected"))
        column = label(result.get("column"))
        found.append(Assertion(name, kind or "", column, status, actual, expected))
    return found
