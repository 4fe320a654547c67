"""The bands that a chart draws for checks whose findings hold no thresholds."""

from types import SimpleNamespace

import pytest

from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.queries.datasets import is_share, limits
from lineage_sentinel.server.questions import Questions

NONE = [None, None]


@pytest.mark.parametrize(
    ("kind", "arguments", "share", "warn_at", "critical_at"),
    [
        ("column_values_to_not_be_null", {"mostly": 0.99}, True, NONE, [None, 0.01]),
        ("column_values_to_be_between", {"min_value": 5}, True, NONE, [None, 0]),
        ("column_values_to_be_unique", {"severity": "warning"}, True, [None, 0], NONE),
        ("table_row_count_to_be_between", {"min_value": 500}, False, NONE, [500, None]),
        ("column_max_to_be_between", {"max_value": "2030-01-01"}, False, NONE, NONE),
        ("column_distinct_values_to_be_in_set", {"value_set": [1]}, False, NONE, NONE),
    ],
)
def test_an_expectations_band_comes_from_its_suite(kind, arguments, share, warn_at, critical_at):
    suite = {"expectations": [{"type": f"expect_{kind}", "kwargs": arguments}]}
    view = SimpleNamespace(project=SimpleNamespace(suites={"s.yml": suite}))
    finding = Finding("suite", Status.OK, name=f"expect_{kind}")

    found = limits(view, Contract(suite="s.yml"), finding)

    assert (is_share(finding), found) == (share, {"warn_at": warn_at, "critical_at": critical_at})


def test_a_rules_band_has_both_sides():
    rule = {"name": "total", "expression": "sum(x)", "min": 1, "warn_max": 8, "max": 9}

    found = limits(None, Contract(rules=[rule]), Finding("rules", Status.OK, name="total"))

    assert found == {"warn_at": [None, 8], "critical_at": [1, 9]}


def test_a_browser_has_the_reports_prepared_and_a_script_does_not(http, monkeypatch):
    prepared = []
    monkeypatch.setattr(Questions, "prepare", lambda _: prepared.append(True))
    browser = {"Accept": "text/html"}
    assert http.get("/").is_success
    assert http.get("/api/v1/incidents", headers=browser).is_success
    assert not prepared
    assert http.get("/incidents/INC-1", headers=browser).is_success
    assert prepared
