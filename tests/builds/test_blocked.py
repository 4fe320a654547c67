"""A failure that keeps a customer's table unbuilt pages once, and its plan has what was skipped."""

from datetime import timedelta

import pytest

from lineage_sentinel.model.log import Downtime
from tests.builds.events import Dag, Dbt, table
from tests.support.plans import work
from tests.support.world import at, day, project

RAW = "shop.raw.orders"
STG, MID, MART, SIDE = map(table, ("stg", "mid", "mart", "side"))


def whole(w, start=None):
    build = Dbt(w, start).model("side", ["shop.raw.other"]).test("side")
    build.model("stg", [RAW], "view").test("stg").model("mid", ["stg"])
    build.model("mart", ["mid"]).end()


def begun(w, start):
    return Dbt(w, start).model("side", ["shop.raw.other"]).test("side")


@pytest.fixture
def shop(world):
    def after_good_nights(*datasets, nights=2, reads=(MART,), **more):
        w = world(project(*datasets, reads=reads, **more))
        for night in range(6 - nights, 6):
            whole(w, at(night, "03:00"))
        return w

    return after_good_nights


def mid_fails(w, start):
    begun(w, start).model("stg", [RAW], "view").test("stg").model("mid", ["stg"], ok=False).end()


@pytest.mark.parametrize("nights", [1, 6])
def test_a_failed_model_pages_once_at_its_own_table_half_an_hour_on(shop, nights):
    w = shop(nights=nights)
    for night in (6, 7, 8):
        mid_fails(w, at(night, "03:00"))
        w.restart()
    w.wait(hours=5)
    assert w.told("ticket", "page") == [("ticket", MID), ("page", MID)]
    assert "--consume-structured-logs" in str(w.pages[0].sections)
    assert at(6, "03:30") <= w.pages[0].at < at(6, "03:31")
    assert work(w.plan()) == {MID: [], MART: []}
    whole(w)
    w.wait(minutes=2)
    assert w.incident()["status"] == "resolved"


def test_a_model_that_fails_just_after_a_restart_is_still_the_root(shop):
    w = shop()
    w.now = at(6, "02:59")
    w.enter(Downtime())
    w.notifications.clear()
    mid_fails(w, at(6, "03:00"))
    w.wait(hours=1)
    assert w.told("ticket", "page") == [("ticket", MID), ("page", MID)]


def test_a_build_that_is_run_again_in_time_pages_nobody(shop):
    w = shop()
    mid_fails(w, at(6, "03:00"))
    whole(w, at(6, "03:25"))
    w.wait(hours=5)
    assert w.told() == [("ticket", MID), ("resolve", MID)]


def test_failing_again_and_again_does_not_put_the_page_off(shop):
    w = shop()
    for minute in range(0, 60, 10):
        mid_fails(w, at(6, f"03:{minute:02}"))
    assert [page.at < at(6, "03:31") for page in w.pages] == [True]


@pytest.mark.parametrize(
    ("datasets", "more"),
    [
        ([], {"tier": "T1"}),
        ([], {"reads": [SIDE]}),
        ([{"name": MART, "severity": {"outcome": "P2"}}], {}),
    ],
    ids=["T1", "another table", "stated severity"],
)
def test_only_a_customer_that_waits_makes_it_a_page(shop, datasets, more):
    w = shop(*datasets, **more)
    mid_fails(w, at(6, "03:00"))
    w.wait(hours=5)
    assert w.told("ticket", "page") == [("ticket", MID)]


def test_a_table_with_a_deadline_is_left_to_that(shop):
    w = shop({"name": MART, "freshness": {"by": "09:00", "days": "mon-fri"}})  # night 6 is a Sunday
    mid_fails(w, at(6, "03:00"))
    w.wait(hours=5)
    assert w.told() == [("ticket", MID)]


def test_a_skipped_test_shows_that_even_a_selection_was_meant_to_build_its_table(shop):
    w = shop()
    Dbt(w, at(5, "14:00")).model("mid", ["stg"], ok=False).test("mart", None).end()
    w.wait(hours=1)
    assert w.paged == [MID]


def test_a_customer_that_reads_a_view_waits_for_the_table_under_it(world):
    w = world(project(reads=[table("front")]))
    Dbt(w, at(0, "03:00")).model("mid", [RAW]).model("front", ["mid"], "view").end()
    Dbt(w, at(1, "03:00")).model("mid", [RAW], ok=False).end()
    w.wait(hours=1)
    assert w.paged == [MID]


def test_a_build_that_alone_reports_its_failure_is_blamed_on_the_first_table_left_out(shop):
    w = shop()
    for night in (6, 7):
        begun(w, at(night, "03:00")).model("stg", [RAW], "view").test("stg").end(failed=True)
        w.wait(hours=1)
    assert w.told("ticket", "page") == [("ticket", MID), ("page", MID)]
    assert "unconfirmed" in w.pages[0].summary
    assert work(w.plan()) == {MID: [], MART: []}


@pytest.mark.parametrize("nights", [1, 6])
def test_a_build_that_fails_before_any_model_is_one_incident(shop, nights):
    w = shop(nights=nights)
    Dbt(w, at(6, "03:00")).end(failed=True, errorMessage={"message": "connection refused"})
    w.wait(hours=1)
    assert len(w.pages) == len(w.incidents) == 1
    assert "connection refused" in str(w.pages[0].sections)


def test_a_build_that_stops_at_its_first_failure_blames_that(shop):
    w = shop()
    Dbt(w, at(6, "03:00")).model("side", ["shop.raw.other"], ok=False).end()
    w.wait(hours=1)
    assert (w.paged, len(w.incidents)) == ([SIDE], 1)


def test_a_test_that_fails_every_night_is_not_blamed_for_a_new_stop(shop):
    w = shop()
    for night in (6, 7):
        build = Dbt(w, at(night, "03:00")).model("side", ["shop.raw.other"]).test("side", 3)
        build.model("stg", [RAW], "view").test("stg").model("mid", ["stg"])
        if night == 6:
            build.model("mart", ["mid"])
        build.end()
        w.wait(hours=1)
    assert [(page.root.name, page.at.date()) for page in w.pages] == [(MART, at(7).date())]


@pytest.mark.parametrize(
    "selection",
    [
        lambda build: build.model("side", ["shop.raw.other"], ok=False).end(),
        lambda build: build.model("side", ["shop.raw.other"]).test("side", 3).end(),
        lambda build: build.model("mid", ["stg"], ok=False).end(),
        lambda build: build.model("side", ["shop.raw.other"]).end(failed=True),
        lambda build: build.end(failed=True),
    ],
    ids=["a leaf", "a leaf's test", "a model above it", "no cause", "nothing"],
)
def test_a_selection_that_fails_between_two_good_nights_blocks_nobody(shop, selection):
    w = shop()
    selection(Dbt(w, at(5, "14:00")))
    whole(w, at(6, "03:00"))
    w.wait(hours=1)
    assert not w.pages


def test_an_hourly_selection_blocks_the_nightly_table_only_when_that_is_due(shop):
    w = shop()
    Dbt(w, at(5, "13:00")).model("mid", ["stg"]).end()
    Dbt(w, at(5, "14:00")).model("mid", ["stg"], ok=False).end()
    mid_fails(w, at(6, "03:00"))
    w.wait(hours=1)
    assert [(page.root.name, page.at > at(6, "03:29")) for page in w.pages] == [(MID, True)]


def test_a_failed_build_that_left_nothing_out_is_in_the_digest(shop):
    w = shop()
    build = begun(w, at(6, "03:00")).model("stg", [RAW], "view").test("stg")
    build.model("mid", ["stg"]).model("mart", ["mid"]).end(failed=True)
    w.wait(days=1)
    assert not w.told()
    assert "dbt-run-shop failed" in str([one.sections for one in w.notifications])


def test_a_model_that_was_removed_is_not_missed(shop):
    w = shop()
    for night in (6, 7, 8):
        build = begun(w, at(night, "03:00")).model("stg", [RAW], "view").test("stg")
        build.model("mid", ["stg"]).end(failed=night == 8)
    w.wait(hours=1)
    assert not w.told()


@pytest.mark.parametrize("nights", [1, 6])
def test_models_behind_a_failed_test_are_in_its_plan_and_keep_it_from_resolving(shop, nights):
    w = shop(nights=nights)
    begun(w, at(6, "03:00")).model("stg", [RAW], "view").test("stg", 9).end()
    w.wait(hours=1)
    assert w.told("ticket", "page") == [("page", STG)]
    assert list(work(w.plan())) == [STG, MID, MART]
    Dbt(w).model("stg", [RAW], "view").test("stg").end()
    w.wait(minutes=2)
    assert w.incident()["status"] != "resolved"
    whole(w)
    w.wait(minutes=2)
    assert {one["status"] for one in w.incidents} == {"resolved"}


def test_tests_that_run_after_the_models_skip_nothing(world):
    w = world(project(reads=[MART]))
    for night in range(3):
        Dbt(w, at(night, "03:00")).model("mid", [RAW]).model("mart", ["mid"]).end()
        Dbt(w).test("mid", 9 * (night == 2)).end()
    w.wait(hours=1)
    assert [entry["name"] for entry in w.incidents[0]["affected"]] in ([], [MID])


def test_the_first_run_of_tests_alone_is_not_taken_for_a_build(shop):
    w = shop()
    Dbt(w, at(6, "03:00")).test("side").test("stg", 9).end()
    w.wait(hours=1)
    assert [entry["name"] for entry in w.incidents[0]["affected"]] == [STG]


def dag(w, night, *, until=None):
    """Stops at the task called `until`, which fails."""
    run = Dag(w, max(at(night + 1, "01:00"), w.now), day(night))
    tasks = {
        "sensor": lambda ok: run.task("sensor", ok=ok, errorMessage={"message": "no file"}),
        "load": lambda ok: run.task("load", ["drop"], ["raw"], ok=ok),
        "check": lambda ok: run.check("raw", ok=ok),
        "rates": lambda ok: run.task("rates", ["feed"], ["rates"], ok=ok),
        "sum": lambda ok: run.task("sum", ["raw"], ["sums"], ok=ok),
    }
    for name, task in tasks.items():
        task(name != until)
        if name == until:
            break
    run.end()


@pytest.mark.parametrize(
    ("until", "root", "planned"),
    [
        ("sensor", "rates", {"raw", "rates", "sums"}),
        ("load", "raw", {"raw", "rates", "sums"}),
        ("check", "raw", {"raw", "rates", "sums"}),
        ("rates", "rates", {"rates", "sums"}),
        ("sum", "sums", {"sums"}),
    ],
)
def test_tasks_that_a_failure_kept_from_running_are_planned_for_their_day(
    world, until, root, planned
):
    w = world(project(reads=["sums"]))
    for night in range(4):
        dag(w, night, until=until if night == 3 else None)
    w.wait(hours=1)
    assert (w.paged, len(w.incidents)) == ([root], 1)
    assert work(w.plan()) == {name: [3] for name in planned}


def test_a_failed_rerun_of_an_old_day_blocks_nobody(world):
    w = world(project(reads=["sums"]))
    for night in range(4):
        dag(w, night)
    dag(w, 1, until="load")
    w.wait(hours=3)
    assert w.told("ticket", "page") == [("ticket", "raw")]


@pytest.mark.parametrize("nights", [1, 7])
@pytest.mark.parametrize("runs_anyway", [False, True])
def test_a_job_in_no_build_is_waited_for_until_its_usual_time(world, nights, runs_anyway):
    w = world(project(reads=["sums"]))
    for night in range(nights):
        w.run("raw", start=at(night, "01:00"))
        w.run("sums", ["raw"], start=at(night, "05:00"))
    w.run("raw", start=at(nights, "01:00"), end="FAIL")
    if runs_anyway:
        w.run("sums", ["raw"], start=at(nights, "05:00"))
    w.until(at(nights, "12:00"))
    due = at(nights, "05:05") + timedelta(minutes=30)
    assert [(page.root.name, page.at) for page in w.pages] == [("raw", due)] * (not runs_anyway)


def test_a_build_that_is_killed_blocks_what_it_never_reached(shop):
    w = shop()
    begun(w, at(6, "03:00")).model("stg", [RAW], "view").test("stg").end(kind="ABORT")
    w.wait(hours=1)
    assert w.paged == [MID]


@pytest.mark.parametrize(("third_runs", "tickets"), [(False, 1), (True, 2)])
def test_models_that_fail_on_one_ephemeral_model_are_one_incident(world, third_runs, tickets):
    w = world(project(reads=[table("left"), table("right")], tier="T1"))
    for night in range(3):
        build = Dbt(w, at(night, "03:00"))
        nested = "with __dbt__cte__shared as (select 1), __dbt__cte__outer as (select 2) select 3"
        build.model("left", inlines=["shared"], ok=night < 2)
        build.model("right", inlines=["outer"], sql=nested, ok=night < 2)
        build.model("third", inlines=["shared"], ok=night < 2 or third_runs)
        build.end()
    w.wait(minutes=10)
    assert len(w.told("ticket")) == tickets
    assert ("shared" in w.incident()["reason"]) is not third_runs


def test_a_cancelled_build_that_was_not_due_blocks_nobody(shop):
    w = shop()
    begun(w, at(5, "11:00")).end(kind="ABORT")
    w.wait(hours=2)
    assert w.told() == []


def test_another_teams_model_on_the_same_ephemeral_one_keeps_its_page(world):
    ours, theirs = table("ours"), table("theirs")
    w = world(project({"name": theirs, "owner": "other"}, reads=[ours, theirs]))
    for ok in (True, False):
        Dbt(w).model("ours", inlines=["cal"], ok=ok).model("theirs", inlines=["cal"], ok=ok).end()
    w.wait(hours=1)
    assert sorted(w.paged) == [ours, theirs]
