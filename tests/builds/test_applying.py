"""How a plan of dbt models is run: in few invocations, and with the tests that had failed."""

import json
import re
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import pytest

from lineage_sentinel.model.backfills import Scope
from lineage_sentinel.queries.plans import backfill_status
from lineage_sentinel.runners.applying import Applier, ApplyContext, HaltedError
from lineage_sentinel.runners.attempts import AttemptState, AttemptStatus
from lineage_sentinel.runners.dbt import DbtRunner
from lineage_sentinel.runners.steps import ApplyOptions
from tests.builds.events import Dbt, table
from tests.support.plans import says, work
from tests.support.world import at, day, project

RAW = "shop.raw.orders"
STANDIN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("dbt_standin.py"))]


def rules(*datasets, **dbt):
    run = {"dbt": {"executable": STANDIN, "command": "build", **dbt}}
    return project(*datasets, reads=[table("mart")], jobs=[{"name": "*", "run": run}])


def night(w, number, failures):
    """`dbt run`, then `dbt test`: raw > stg (a view) > mid > facts (incremental) > mart."""
    build = Dbt(w, at(number, "03:00")).model("stg", [RAW], "view").model("mid", ["stg"])
    build.model("side", ["stg"]).model("facts", ["mid"], "incremental")
    build.model("mart", ["facts"]).end()
    Dbt(w).test(RAW, failures, name="raw_key").test("stg", failures, name="stg_key").end()
    w.wait(minutes=5)


@pytest.fixture
def broken(world, tmp_path):
    def after_a_bad_night(*datasets):
        (tmp_path / "dbt_project.yml").touch()
        w = world(rules(*datasets))
        night(w, 0, 0)
        night(w, 1, 9)
        return w

    return after_a_bad_night


def apply(w, *, approved=True, **outcomes):
    """The tests that are run again report, as dbt-ol's do."""

    def testing(tests):
        for name in tests:
            on = RAW if name == "raw_key" else "stg"
            Dbt(w).test(on, 9 * (name in outcomes), name=name).end()

    def send(command):
        w.wait(seconds=1)
        return w.command(command)

    (w.folder / "outcomes").write_text(json.dumps(outcomes))
    context = ApplyContext(lambda: nullcontext(w.view), send, lambda *_: None, lambda *_: None)
    options = ApplyOptions("ann", approved=lambda _: approved)
    Applier(Scope(1), context._replace(testing=testing), options).apply()
    return backfill_status(w.view, Scope(1))


def calls(w):
    return [tuple(json.loads(line)) for line in (w.folder / "calls").read_text().splitlines()]


def states(status):
    return {task["job"]["name"]: task["state"] for task in status["tasks"]}


def test_one_apply_tests_the_source_builds_once_and_leaves_no_hold(broken):
    w = broken()
    status = apply(w)
    assert calls(w) == [
        ("test", ["raw_key"], False),
        ("build", ["mid", "side", "facts", "mart"], True),
        ("test", ["stg_key"], False),
    ]
    assert (status["state"], status["reason"]) == ("done", None)
    assert {one["status"] for one in w.incidents} == {"resolved"}
    assert not w.snapshot.state.holds


def test_an_invocation_that_ends_between_two_looks_is_recorded_in_order(broken, monkeypatch):
    look_up, seen = DbtRunner.look_up, set()

    def ends_after_the_first_look(runner, task, attempt):
        while (status := look_up(runner, task, attempt)).state is AttemptState.RUNNING:
            time.sleep(0.01)
        is_first = attempt not in seen
        seen.add(attempt)
        return AttemptStatus(AttemptState.RUNNING) if is_first else status

    monkeypatch.setattr(DbtRunner, "look_up", ends_after_the_first_look)
    w = broken()
    assert (apply(w)["state"], w.incident()["status"]) == ("done", "resolved")


def test_nothing_is_built_on_a_source_that_still_fails(broken):
    w = broken()
    with pytest.raises(HaltedError, match="the source is not corrected"):
        apply(w, raw_key="fail")
    assert [command for command, _, _ in calls(w)] == ["test"]


def test_a_view_that_still_fails_after_every_step_halts_it(broken):
    w = broken()
    with pytest.raises(HaltedError, match="the data is not right"):
        apply(w, stg_key="fail")
    assert w.snapshot.state.holds


def test_a_refresh_that_is_not_approved_is_left_out_with_all_below_it(broken):
    w = broken()
    assert apply(w, approved=False)["state"] == "halted"
    assert calls(w)[1:] == [("build", ["mid", "side"], False)]


@pytest.mark.parametrize(
    ("outcomes", "done"),
    [
        ({"facts": "error", "mart": "skipped"}, {"mid", "side"}),
        ({"test.shop.unique_side": "fail"}, {"mid", "facts", "mart"}),
        ({"operation.shop.hook": "error"}, set()),
    ],
    ids=["a model", "a test", "a hook"],
)
def test_each_step_of_a_failed_invocation_has_its_own_outcome(broken, outcomes, done):
    status = apply(broken(), **outcomes)
    assert {job for job, state in states(status).items() if state == "done"} == done
    assert status["state"] == "halted"


def test_a_table_with_a_check_of_ours_passes_it_before_its_readers_are_built(broken):
    w = broken({"name": table("mid"), "volume": True})
    apply(w)
    assert [names for command, names, _ in calls(w) if command == "build"] == [
        ["mid", "side"],
        ["facts", "mart"],
    ]


def test_the_estimate_counts_one_start_of_dbt_as_long_as_it_has_taken(world):
    w = world(rules())
    for number in range(2):
        build = Dbt(w, at(number, "03:00"))
        w.wait(seconds=39)
        build.model("mid", [RAW]).test("mid", number).model("mart", ["mid"]).end()
    first, second = w.plan()["steps"]
    assert (first["runs_with"], second["runs_with"]) == (None, first["id"])
    assert w.plan()["estimated_seconds"] == 40 + 1 + 1


@pytest.mark.parametrize(
    ("incremental", "dbt", "option"),
    [
        ({"strategy": "microbatch", "batch_size": "day"}, {}, "--event-time-start"),
        ({"strategy": "insert_overwrite", "event_time": "day"}, {}, "--full-refresh"),
        ({"strategy": "insert_overwrite"}, {"vars": {"day": "{first_day}"}}, "2026-03-03"),
    ],
)
def test_only_microbatch_takes_a_window_without_variables(world, incremental, dbt, option):
    w = world(rules(**dbt))
    for number in range(2):
        build = Dbt(w, at(number + 1, "03:00"), day(number))
        build.model("mart", [RAW], "incremental", incremental=incremental)
        build.test("mart", number).end()
    [step] = w.plan()["steps"]
    assert option in step["commands"][0]
    assert step["full_refresh"] == (option == "--full-refresh")


@pytest.mark.parametrize(("sql", "letters"), [("select id from t", 1), ("select * from t, t", 0)])
def test_no_supplier_is_asked_to_correct_what_a_change_of_code_broke(world, sql, letters):
    w = world(rules())
    Dbt(w, at(0, "03:00")).model("mart", [RAW], sql="select id from t").test("mart").end()
    Dbt(w, at(1, "03:00")).model("mart", [RAW], sql=sql).test("mart", 9).end()
    w.wait(minutes=5)
    assert len(w.plan()["vendor_requests"]) == letters
    assert ("Fix what broke" in w.plan()["prerequisites"][0]) == (not letters)


def test_the_views_on_a_replaced_table_are_made_again_with_it(world):
    w = world(rules())
    for number in range(2):
        build = Dbt(w, at(number, "03:00")).model("mid", [RAW]).model("lens", ["mid"], "view")
        build.model("front", ["lens"], "view").model("mart", ["lens"]).test("mid", number).end()
    w.wait(minutes=5)
    first, second = (step["commands"][0] for step in w.plan()["steps"])
    assert re.findall(r"file:(\w+)", first) == ["mid", "front", "lens"]
    assert re.findall(r"file:(\w+)", second) == ["mart"]


def untested_above(w, number, failures, sql="select 1"):
    """Only `mart` has a test. `facts` is its incremental sibling, and `other` is no relation."""
    build = Dbt(w, at(number, "03:00")).model("stg", [RAW], "view").model("mid", ["stg"])
    build.model("facts", ["stg"], "incremental").model("other", ["shop.raw.other"])
    build.model("mart", ["mid"], sql=sql).test("mart", failures).end()
    w.wait(minutes=5)


def test_the_untested_tables_above_an_unconfirmed_root_are_built_again_with_their_readers(world):
    w = world(rules())
    untested_above(w, 0, 0)
    untested_above(w, 1, 9)
    plan = w.plan()
    assert set(work(plan)) == {table("mid"), table("facts"), table("mart")}
    assert says(plan, "the fault may lie above it")
    assert not plan["vendor_requests"]
    assert not plan["contained"]

    untested_above(w, 2, 0)
    assert (w.incident()["status"], set(work(w.plan()))) == ("restored", {table("facts")})


def test_sql_that_differs_on_every_run_is_no_change_of_code(world):
    w = world(rules())
    for number in range(4):
        build = Dbt(w, at(number, "03:00")).model("mart", [RAW], sql=f"select * from t{number}")
        build.test("mart", number // 3).end()
    w.wait(minutes=5)
    assert len(w.plan()["vendor_requests"]) == 1
