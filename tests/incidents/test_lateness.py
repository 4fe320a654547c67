"""Where lateness and failures are rooted. Two nights are too few to learn a rhythm from."""

from datetime import timedelta

import pytest

from lineage_sentinel.model.commands import TurnedAway
from lineage_sentinel.model.measurements import LATEST, Measurement
from tests.support.world import NAMESPACE, at, event, name, project

DUE = {"name": "mart", "freshness": {"by": "07:00"}}
CHAIN = {"raw": [], "clean": ["raw"], "mart": ["clean"]}
JOIN = {"left": [], "right": [], "mart": ["left", "right"]}
NO_NULLS = {"null_rate": {"columns": {"email": "0%"}}}


def night(w, number, tables, only=None):
    w.until(at(number, "02:00"))
    for table in tables if only is None else only:
        w.run(table, tables[table])


@pytest.fixture
def platform(world):
    def make(tables, *contracts):
        w = world(project(DUE, *contracts, reads=["mart"]))
        for number in range(2):
            night(w, number, tables)
        w.until(at(2, "02:00"))
        return w

    return make


def kind(integration, job_type):
    return {"jobType": {"integration": integration, "jobType": job_type}}


@pytest.mark.parametrize(
    ("end", "words", "clock"),
    [
        ("FAIL", "build.clean failed", "02:23:15"),
        (None, "has been running since", "07:00"),
        ("nothing", "has not run since", "07:00"),
    ],
)
def test_the_root_is_the_job_that_waits_for_nothing(platform, end, words, clock):
    w = platform(CHAIN)
    w.run("raw")
    if end != "nothing":
        w.run("clean", ["raw"], end=end)
    w.until(at(2, "08:00"))
    assert [(page.root.name, page.at) for page in w.pages] == [("clean", at(2, clock))]
    assert words in str(w.pages[0].sections)


def test_two_late_inputs_are_two_roots(platform):
    w = platform(JOIN)
    w.until(at(2, "08:00"))
    assert w.paged == ["left", "right"]


def test_a_weekly_or_static_input_is_not_awaited(world):
    w = world(project(DUE, reads=["mart"]))
    w.run("rates")
    for number in range(4):
        w.run("mart", ["rates", "countries"], start=at(number, "02:00"))
    w.until(at(4, "08:00"))
    assert w.paged == ["mart"]


def test_a_cycle_that_stands_still_is_one_root(platform):
    w = platform({"scores": ["mart"], "mart": ["scores"]})
    w.until(at(2, "08:00"))
    assert w.paged == ["scores"]


def test_the_outputs_of_one_late_job_are_one_root(world):
    w = world(project(DUE | {"name": "out_*"}, reads=["out_a", "out_b"]))
    w.send(event("COMPLETE", "split", w.new_run(), at(0, "02:00"), [], ["out_a", "out_b"]))
    w.until(at(1, "08:00"))
    assert w.paged == ["out_a"]


def test_a_retired_jobs_input_is_not_awaited(world):
    w = world(project(DUE, reads=["mart"]))
    for number in range(6):
        job, source = ("old", "legacy") if number < 3 else ("new", "current")
        w.run(source, start=at(number, "02:00"))
        w.run("mart", [source], job=job)
    w.run("current", start=at(6, "02:00"))
    w.until(at(6, "08:00"))
    assert w.paged == ["mart"]


def test_a_root_fixed_just_too_late_pages_no_job_that_is_catching_up(platform):
    w = platform(CHAIN)
    w.run("raw", end="FAIL")
    w.run("raw", start=at(2, "06:50"))
    w.run("clean", ["raw"])
    w.run("mart", ["clean"])
    w.until(at(2, "09:00"))
    assert [one["root"]["name"] for one in w.incidents] == ["raw"]


def test_a_job_that_stays_put_after_its_input_lands_is_a_root_of_its_own(platform):
    w = platform(CHAIN)
    w.run("raw", start=at(2, "08:00"))
    w.until(at(2, "09:00"))
    assert w.told("page", "resolve") == [("page", "raw"), ("resolve", "raw"), ("page", "clean")]


def test_a_failed_test_explains_the_job_that_it_stopped(platform):
    w = platform(CHAIN)
    w.run("raw")
    w.test("raw", email=False)
    w.until(at(2, "08:00"))
    assert w.paged == ["raw"]


def test_a_failed_test_that_never_stopped_the_job_before_does_not_explain_it(platform):
    w = platform(CHAIN)
    for number in (2, 3):
        night(w, number, CHAIN, only=["raw"])
        w.test("raw", email=False)
        night(w, number, CHAIN, only=["clean", "mart"] if number == 2 else [])
    w.until(at(3, "08:00"))
    assert w.paged == ["raw", "clean"]


def test_a_quarantine_that_turned_nobody_away_explains_no_lateness(platform):
    w = platform(CHAIN, {"name": "raw"} | NO_NULLS)
    w.run("raw", rows=10, nulls={"email": 5})
    w.until(at(2, "08:00"))
    assert w.paged == ["raw", "clean"]


@pytest.mark.parametrize("end", ["nothing", "FAIL", None])
def test_a_quarantine_explains_the_job_that_it_turned_away(platform, end):
    w = platform(CHAIN, {"name": "raw"} | NO_NULLS)
    w.run("raw", rows=10, nulls={"email": 5})
    w.command(TurnedAway(name("raw"), [w.writes("raw")[-1].id]))
    if end != "nothing":
        w.run("clean", ["raw"], end=end)
    w.until(at(2, "08:00"))
    assert w.told("page", "ticket") == [("page", "raw")]


def test_a_broken_schema_explains_a_failed_job_and_the_lateness_below_it(platform):
    w = platform(CHAIN, {"name": "raw", "schema": {"columns": {"email": "text"}}})
    w.run("raw", schema={"mail": "text"})
    w.run("clean", ["raw"], end="FAIL")
    w.until(at(2, "08:00"))
    assert w.told("page", "ticket") == [("page", "raw")]


def test_a_late_input_explains_missing_rows(platform):
    w = platform(JOIN)
    w.run("left", end="FAIL")
    w.run("right", minutes=15)
    w.run("mart", ["left", "right"])
    w.test("mart", rows=False)
    w.wait(minutes=5)
    assert w.told("page", "ticket") == [("ticket", "left"), ("page", "left")]


class TestDuringADbtBuild:
    def begin(self, w):
        model = kind("DBT", "MODEL")
        w.send(
            event("COMPLETE", "mart", w.new_run(), at(0, "02:00"), [], ["mart"], job_facets=model)
        )
        w.send(event("START", "dbt", w.new_run(), at(1, "06:30"), job_facets=kind("DBT", "JOB")))
        w.until(at(1, "07:00"))

    def test_the_page_says_that_the_build_is_still_running(self, world):
        w = world(project(DUE, reads=["mart"]))
        self.begin(w)
        assert w.paged == ["mart"]
        assert "is still running" in str(w.pages[0].sections)

    @pytest.mark.parametrize(("day", "paged"), [(1, []), (0, ["mart"])])
    def test_the_warehouse_is_asked_first(self, world, day, paged):
        contract = {"name": "mart", "freshness": {"by": "07:00", "column": "loaded_at"}}
        w = world(project(contract, reads=["mart"], warehouses=[NAMESPACE]), live=True)
        self.begin(w)
        assert not w.pages
        w.answer(w.requests[-1], Measurement(LATEST, w.now, latest=at(day, "06:45")))
        w.wait(minutes=10)
        assert w.paged == paged


class TestRetries:
    @pytest.fixture
    def w(self, world):
        return world(project(reads=["mart"]), start=at(0, "02:00"))

    @pytest.mark.parametrize("minutes", [1, 90])
    def test_a_retry_that_succeeds_tells_nobody(self, w, minutes):
        w.run("mart", end="FAIL", minutes=minutes)
        w.wait(minutes=5)
        w.run("mart", minutes=minutes)
        w.wait(hours=1)
        assert (w.told(), w.incidents) == ([], [])

    def test_they_are_used_up_after_ten_minutes_with_no_new_try(self, w):
        w.run("mart", end="FAIL")
        failed = w.now
        w.wait(minutes=29)
        assert w.told() == [("ticket", "mart")]
        assert w.notifications[0].at == failed + timedelta(minutes=10)
        w.run("mart")
        assert w.told()[-1] == ("resolve", "mart")

    def test_they_are_used_up_at_a_dbt_models_fail(self, w):
        model = kind("DBT", "MODEL")
        w.send(event("FAIL", "mart", w.new_run(), w.now, [], ["mart"], job_facets=model))
        assert w.told() == [("ticket", "mart")]

    def test_they_are_used_up_at_the_dags_fail(self, w):
        dag = w.new_run()
        parent = {"run": {"runId": dag}, "job": {"namespace": "etl", "name": "nightly"}}
        task = {"job_facets": kind("AIRFLOW", "TASK"), "parent": parent}
        w.send(event("FAIL", "nightly.mart", w.new_run(), w.now, [], ["mart"], **task))
        assert not w.told()
        w.send(event("FAIL", "nightly", dag, at(0, "02:01"), job_facets=kind("AIRFLOW", "DAG")))
        assert w.told() == [("ticket", "mart")]

    def test_a_job_that_retries_for_ever_is_reported_after_an_hour(self, w):
        for _ in range(13):
            w.run("mart", end="FAIL")
        assert w.told() == [("ticket", "mart")]
