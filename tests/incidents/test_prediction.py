"""Pages that come before a deadline, and the nights on which none may."""

from datetime import timedelta
from unittest.mock import patch

import pytest

from lineage_sentinel.engine.deadlines import FORECAST
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause.job_progress import JobProgress
from tests.support.world import at, day, event, name, project

TABLES = {"raw": [], "clean": ["raw"], "mart": ["clean"]}
TODAY = 8  # a Tuesday


def rules(tier="T0", freshness=None, **more):
    contract = {"name": "mart", "freshness": freshness or {"by": "07:00"}}
    return project(contract, reads=["mart"], tier=tier, **more)


def night(w, number, clock="02:00", minutes=20, tables=TABLES):
    w.until(at(number, clock))
    for table in tables:
        w.run(table, TABLES[table], minutes=minutes, window=day(number - 1))


@pytest.fixture
def learned(world):
    def make(document=None, days=range(TODAY), **options):
        w = world(document or rules())
        for number in days:
            night(w, number, **options)
        return w

    return make


def play(w, fault):
    night(w, TODAY, tables=["raw"])
    if fault != "never started":
        end = "FAIL" if fault == "failed" else None
        w.run("clean", ["raw"], minutes=1, end=end, window=day(TODAY - 1))


@pytest.mark.parametrize("tier", ["T0", "T1"])
@pytest.mark.parametrize(
    ("fault", "clock"), [("failed", "02:53"), ("hung", "03:32"), ("never started", "03:52")]
)
def test_a_stalled_job_pages_hours_early_and_the_deadline_does_not(learned, fault, clock, tier):
    w = learned(rules(tier))
    play(w, fault)
    w.restart()
    w.until(at(TODAY, "10:00"))
    assert [(page.root.name, page.at) for page in w.pages] == [("clean", at(TODAY, clock))]
    assert "Fix by" in w.pages[0].summary
    assert "06:24" in w.pages[0].summary  # two runs of 20 minutes, at nine tenths of their best


def test_a_fix_in_time_resolves_the_page(learned):
    w = learned()
    play(w, "failed")
    night(w, TODAY, "05:00", tables=["clean", "mart"])
    w.until(at(TODAY, "10:00"))
    assert w.told("page", "resolve") == [("page", "clean"), ("resolve", "clean")]


def test_a_deadline_that_can_no_longer_be_met_pages_though_nothing_is_stalled(learned):
    w = learned(clock="03:30", minutes=60)
    w.run("raw", start=at(TODAY, "04:45"), end=None, window=day(TODAY - 1))
    w.until(at(TODAY, "06:00"))
    assert w.paged == ["raw"]
    assert w.pages[0].at <= at(TODAY, "04:20")
    assert "Too late to meet the deadline" in w.pages[0].summary


def test_a_long_job_that_fails_is_not_waited_for_as_long_as_it_runs(learned):
    w = learned(clock="00:30", minutes=100)
    w.run("raw", start=at(TODAY, "00:31"), minutes=1, end="FAIL", window=day(TODAY - 1))
    w.until(at(TODAY, "01:05"))
    assert w.paged == ["raw"]


def test_a_job_of_the_evening_before_pages_that_evening(world):
    w = world(rules(), start=at(0, "21:00"))
    for number in range(TODAY):
        w.run("raw", start=at(number, "22:00"))
        w.run("mart", ["raw"], start=at(number + 1, "02:00"))
    w.run("raw", start=at(TODAY, "22:00"), end="FAIL")
    w.until(at(TODAY, "23:00"))
    assert w.paged == ["raw"]


def test_a_lower_tier_is_not_predicted(learned):
    w = learned(rules("T2"))
    play(w, "hung")
    w.until(at(TODAY, "06:59"))
    assert not w.told()


def test_a_slow_night_tells_nobody(learned):
    w = learned()
    night(w, TODAY, "03:00", minutes=55)
    w.until(at(TODAY, "10:00"))
    assert not w.told()


def test_a_retry_tells_nobody(learned):
    w = learned()
    play(w, "failed")
    night(w, TODAY, "02:30", tables=["clean", "mart"])
    w.until(at(TODAY, "10:00"))
    assert not w.told()


@pytest.mark.parametrize(("minutes", "paged"), [(25, []), (35, ["mart"])])
def test_a_job_that_never_succeeded_gets_half_an_hour_for_an_unseen_retry(world, minutes, paged):
    w = world(rules())
    w.until(at(0, "02:00"))
    w.run("mart", minutes=1, end="FAIL")
    w.wait(minutes=minutes)
    assert w.paged == paged


def test_a_weekend_tells_nobody_and_a_missed_monday_is_predicted(learned):
    weekdays = [number for number in range(14) if number % 7 < 5]
    w = learned(rules(freshness={"by": "07:00", "days": "mon-fri"}), weekdays)
    w.until(at(14, "03:00"))
    assert not w.told()
    w.until(at(14, "04:00"))
    assert w.paged == ["raw"]


def test_a_holiday_tells_nobody_and_a_missed_run_after_it_is_predicted(learned):
    w = learned(rules(holidays=[at(TODAY).date().isoformat()]))
    w.until(at(TODAY + 1, "03:00"))
    assert not w.told()
    w.until(at(TODAY + 1, "04:00"))
    assert w.paged == ["raw"]


def test_a_holiday_of_one_contract_tells_nobody(learned):
    document = rules()
    document["datasets"][-1]["holidays"] = [at(TODAY).date().isoformat()]
    w = learned(document)
    night(w, TODAY + 1)
    assert not w.told()


@pytest.mark.parametrize(("before", "after"), [("02:00", "03:00"), ("03:00", "02:00")])
def test_a_clock_change_tells_nobody(learned, before, after):
    w = learned(clock=before)
    for number in range(TODAY, TODAY + 3):
        night(w, number, after)
    assert not w.told()


@pytest.mark.parametrize("dated", [True, False])
def test_a_catch_up_burst_sets_no_rhythm(world, dated):
    w = world(rules(), start=at(20, "10:00"))
    for number in range(10, 20):
        for table, reads in TABLES.items():
            w.run(table, reads, minutes=4, window=day(number) if dated else None)
    for number in (21, 22):
        w.until(at(number, "02:00"))
        for table, reads in TABLES.items():
            w.run(table, reads, minutes=4, window=day(number - 1) if dated else None)
    assert not w.told()


@pytest.mark.parametrize(
    "freshness", [{"schedule": "0 8-17 * * *", "grace": "30m"}, {"max_age": "16h"}], ids=str
)
def test_a_job_that_keeps_office_hours_tells_nobody(world, freshness):
    w = world(rules(freshness=freshness), start=at(0, "08:00"))
    for number in range(3):
        for hour in range(8, 18):
            w.run("mart", start=at(number, f"{hour:02}:01"))
    assert not w.told()


@pytest.mark.parametrize("end", ["FAIL", None])
@pytest.mark.parametrize("date", [1, TODAY - 2])
def test_a_rerun_that_came_to_nothing_yesterday_predicts_nothing(learned, end, date):
    w = learned()
    w.run("clean", ["raw"], start=at(TODAY - 1, "15:00"), end=end, window=day(date))
    w.until(at(TODAY, "02:00"))
    play(w, "failed")
    night(w, TODAY, "02:25", tables=["clean", "mart"])
    assert not w.pages


def test_a_backfill_that_fails_in_the_night_predicts_nothing(learned):
    w = learned()
    w.run("raw", start=at(TODAY, "00:30"), end="FAIL", window=day(1))
    night(w, TODAY)
    assert w.told("page", "ticket") == [("ticket", "raw")]


def test_a_dead_hourly_job_pages_before_its_data_is_too_old(world):
    w = world(rules(freshness={"max_age": "6h"}))
    for hour in range(12):
        w.run("mart", start=at(0) + timedelta(hours=hour))
    w.until(at(0, "16:00"))
    assert not w.pages
    w.until(at(0, "17:04"))
    assert w.paged == ["mart"]


@pytest.mark.parametrize("freshness", [{"by": "07:00"}, {"max_age": "28h"}], ids=["by", "max_age"])
def test_nothing_is_forecast_until_something_upstream_could_make_the_table_late(learned, freshness):
    w = learned(rules(freshness=freshness))
    with patch.object(
        JobProgress, "outlook", autospec=True, side_effect=JobProgress.outlook
    ) as spy:
        w.run("elsewhere", end="FAIL")
        night(w, TODAY)
        night(w, TODAY + 1)
        assert not spy.called
        w.run("raw", start=at(TODAY + 2, "02:00"), end="FAIL", window=day(TODAY + 1))
        w.until(at(TODAY + 2, "03:00"))
        assert spy.called
    assert w.paged == ["raw"]


@pytest.mark.parametrize("change", ["a new input", "a quicker run", "a failure"])
def test_the_first_forecast_follows_a_change_upstream_just_as_after_a_restart(learned, change):
    def first_forecast(*, is_changed, restarts):
        w = learned()
        for _ in range(6):
            w.run("rates", minutes=10)
        if is_changed and change == "a new input":
            w.send(event("OTHER", "build.raw", None, w.now, ["rates"], ["raw"]) | {"run": None})
        elif is_changed:
            w.run("raw", minutes=1, end="FAIL" if change == "a failure" else "COMPLETE")
        if restarts:
            w.restart()
        w.until(at(TODAY))
        return w.snapshot.state.timers.get(Timer(FORECAST, name("mart"))), w.paged

    changed = first_forecast(is_changed=True, restarts=False)
    assert changed == first_forecast(is_changed=True, restarts=True)
    assert changed != first_forecast(is_changed=False, restarts=False)


def test_a_failure_pages_as_soon_as_a_retry_would_be_too_late(world):
    w = world(rules(freshness={"by": "05:00"}), start=at(-1))
    for number in range(TODAY):
        w.run("dim", start=at(number - 1, "23:00"), minutes=20)
        w.run("clean", ["dim"], start=at(number, "03:10"), minutes=70)
        w.run("mart", ["clean"], start=at(number, "04:25"), minutes=5)
    w.run("dim", start=at(TODAY - 1, "23:00"), minutes=20)
    w.run("clean", ["dim"], start=at(TODAY, "03:10"), minutes=34, end="FAIL")
    w.until(at(TODAY, "08:00"))
    assert [page.at for page in w.pages] == [at(TODAY, "03:53:30")]
