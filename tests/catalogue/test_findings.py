"""What a catalogue is told of each dataset."""

import json

import pytest
from jsonschema import ValidationError

from lineage_sentinel.engine.catalogue import Reporter
from lineage_sentinel.model.commands import Release
from lineage_sentinel.model.measurements import WAREHOUSE, ColumnStats, Measurement
from tests.catalogue.conftest import assertions
from tests.support.world import NAMESPACE, at, day, name

NO_NULLS = {"null_rate": {"columns": {"email": "0%"}}}
NULLS = ("null_rate", "email")
HIGHEST = {"rules": [{"name": "highest", "expression": "max(salary)", "max": 10}]}


def load(w, number, nulls=0):
    w.run("orders", window=day(number), rows=1000, nulls={"email": nulls})


def test_a_judged_write_is_one_run_that_reads_the_dataset(platform, catalogue, database_url):
    w = platform(NO_NULLS, url=database_url)
    load(w, 0)

    start, end = catalogue.take_all(w.database).events

    assert (start["eventType"], end["eventType"]) == ("START", "COMPLETE")
    assert start["run"]["runId"] == end["run"]["runId"]
    assert start["eventTime"] < end["eventTime"]
    assert end["job"]["name"] == "checks.postgres_db_5432.orders"
    assert end["run"]["facets"]["nominalTime"]["nominalStartTime"] == at(0).isoformat()
    [checked], metrics = end["inputs"], end["inputs"][0]["inputFacets"]["dataQualityMetrics"]
    assert (checked["namespace"], checked["name"], end["outputs"]) == (NAMESPACE, "orders", [])
    assert (metrics["rowCount"], metrics["columnMetrics"]["email"]["nullCount"]) == (1000, 0)
    assert catalogue.shown("orders") == {NULLS: True}
    assert w.outbox.backlog() == (0, None)


def test_a_breach_fails_the_run_and_is_told_once(platform, catalogue):
    w = platform(NO_NULLS)
    load(w, 0, nulls=400)
    w.wait(hours=3)

    [end] = catalogue.take_all(w.database).ends("checks.")

    assert end["eventType"] == "FAIL"
    assert end["run"]["facets"]["errorMessage"]["message"] == "null_rate on email failed"
    assert [(one["success"], one["severity"]) for one in assertions(end)] == [(False, "error")]
    assert w.paged == ["orders"]


def test_a_good_day_does_not_hide_a_bad_one_that_is_still_there(platform, catalogue):
    w = platform(NO_NULLS, jobs=[{"name": "build.orders", "writes": "partition"}])
    load(w, 0, nulls=400)
    load(w, 1)
    assert catalogue.take_all(w.database).shown("orders") == {NULLS: False}
    load(w, 0)
    assert catalogue.take_all(w.database).shown("orders") == {NULLS: True}


def test_a_released_write_is_neither_passed_nor_left_failing(platform, catalogue):
    w = platform(NO_NULLS)
    load(w, 0, nulls=400)
    assert w.command(Release("on-call", name("orders"), "expected")).done
    ends = catalogue.take_all(w.database).ends("checks.")
    assert [end["eventType"] for end in ends] == ["FAIL", "ABORT"]
    assert catalogue.shown("orders") == {}


def test_a_missed_deadline_is_told_and_so_is_its_end(platform, catalogue):
    w = platform({"freshness": {"by": "09:00"}})
    w.run("orders")
    w.until(at(1, "10:00"))
    assert catalogue.take_all(w.database).shown("orders") == {("freshness", None): False}
    w.run("orders")
    assert catalogue.take_all(w.database).shown("orders") == {("freshness", None): True}


def test_the_producers_failed_test_is_not_hidden_by_our_pass(platform, catalogue):
    w = platform(NO_NULLS)
    load(w, 0)
    w.test("orders", unique=False)
    shown = catalogue.take_all(w.database).shown("orders")
    assert shown == {NULLS: True, ("test unique", "id"): False}


@pytest.mark.parametrize("entry", [{}, {"volume": True}], ids=["no check", "still learning"])
def test_with_no_verdict_of_our_own_nothing_is_sent(platform, entry):
    w = platform(entry)
    load(w, 0)
    w.test("orders", unique=False)
    assert w.outbox.backlog()[0] == 0


def test_nothing_passes_while_a_check_is_owed_and_an_error_is_no_pass(platform, catalogue):
    w = platform(NO_NULLS | HIGHEST, warehouses=[NAMESPACE])
    load(w, 0)
    assert w.outbox.backlog()[0] == 0
    w.answer(w.requests[0], Measurement(WAREHOUSE, w.now, error="no route to the warehouse"))
    [end] = catalogue.take_all(w.database).ends("checks.")
    assert end["eventType"] == "FAIL"
    assert catalogue.shown("orders")["rules (could not be checked)", None] is False


@pytest.mark.parametrize("show_values", [False, True])
def test_cell_values_leave_only_with_show_values(platform, catalogue, show_values):
    w = platform(HIGHEST | {"show_values": show_values}, warehouses=[NAMESPACE])
    w.run("orders")
    columns = {"salary": ColumnStats(nulls=0, min=1234.25, max=9876.5)}
    w.answer(w.requests[0], Measurement(WAREHOUSE, w.now, 5, columns, rules={"highest": 9876.5}))
    sent = json.dumps(catalogue.take_all(w.database).events)
    assert catalogue.shown("orders") == {("rules highest", None): False}
    assert [value in sent for value in ("1234.25", "9876.5", "9,876.5")] == [show_values] * 3


@pytest.mark.parametrize("mode", [{"live": False}, {"shadow": True}], ids=["replay", "shadow"])
def test_a_replay_and_shadow_mode_queue_nothing(platform, mode):
    w = platform(NO_NULLS, **mode)
    load(w, 0, nulls=400)
    assert (w.paged, w.outbox.backlog()[0]) == (["orders"], 0)


def test_a_bug_in_the_reports_loses_no_page(platform, monkeypatch, caplog):
    monkeypatch.setattr(Reporter, "reports", lambda _: 1 / 0)
    w = platform(NO_NULLS)
    load(w, 0, nulls=400)
    w.wait(minutes=5)
    assert [one.receiver for one in w.deliveries] == ["pager"]
    assert "the catalogue will not be told" in caplog.text


def test_the_events_meet_the_specification(platform, catalogue, validate):
    w = platform(NO_NULLS | {"show_values": True, "freshness": {"by": "09:00"}})
    for number, nulls in enumerate((0, 40, 400)):
        load(w, number, nulls)
    events = catalogue.take_all(w.database).events
    seen = set().union(*map(validate, events))
    assert {"dataQualityAssertions", "dataQualityMetrics", "errorMessage", "nominalTime"} <= seen
    del assertions(events[-1])[0]["success"]
    with pytest.raises(ValidationError):
        validate(events[-1])
