"""How far a fault reaches, and so what must run again."""

from datetime import timedelta

import pytest

from lineage_sentinel.backfill.bounds import bounds_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.model.time import window_around
from tests.support.plans import BAD, EMAILS, GOOD, load, nights, rules, says, work
from tests.support.world import at, dataset, day, event, name, project

CHILD = {"child": ["raw"]}


def test_one_bad_day_under_a_rolling_a_monthly_and_a_merged_table(world):
    w = world(rules(jobs={"rolling": {"lookback": "6d"}, "merged": {"writes": "merge"}}))
    march = window_around(at(0), "month")
    for number in range(11):
        nights(w, [number], bad=[1], tables={"rolling": ["raw"], "merged": ["raw"]})
        w.run("monthly", ["raw"], window=march)

    plan = w.plan()

    month = list(range(-1, 30))
    assert work(plan) == {"raw": [1], "rolling": [*range(1, 8)], "monthly": month, "merged": []}
    assert [one["outputs"][0]["name"] for one in plan["steps"] if one["full_refresh"]] == ["merged"]


@pytest.mark.parametrize(
    ("keys", "days"),
    [
        ({"writes": "partition"}, [1]),
        ({"writes": "append"}, [1]),
        ({"writes": "cumulative"}, [1, 2, 3]),
        ({"writes": "full"}, []),
        ({"writes": "merge"}, []),
        ({"writes": "merge", "run": {"command": ["merge", "{start}"]}}, [1, 2, 3]),
    ],
)
def test_each_write_mode_is_repaired_in_its_own_way(world, keys, days):
    w = world(rules(jobs={"child": keys}))
    nights(w, range(4), bad=[1], tables=CHILD)
    assert work(w.plan()) == {"raw": [1], "child": days}


@pytest.mark.parametrize(
    ("mode", "left"),
    [("partition", None), ("full", None), ("append", [1]), ("cumulative", [2, 3]), ("merge", [])],
)
def test_a_plain_rerun_heals_only_what_it_replaces(world, mode, left):
    w = world(rules(jobs={"child": {"writes": mode}}))
    nights(w, range(4), bad=[1], tables=CHILD)
    load(w, 1)
    w.run("child", ["raw"], window=day(1))

    assert work(w.plan()).get("child") == left
    assert w.incident()["status"] == ("resolved" if left is None else "restored")


def test_a_healed_table_has_still_tainted_what_read_it_meanwhile(world):
    w = world(rules(jobs={"child": {"writes": "full"}}))
    nights(w, range(3), bad=[1], tables=CHILD | {"report": ["child"]})
    load(w, 1)
    nights(w, [3], tables=CHILD | {"report": ["child"]})
    assert work(w.plan()) == {"report": [1, 2]}


def test_a_run_that_began_before_the_repair_landed_is_tainted(world):
    w = world(rules())
    nights(w, range(3), bad=[1], tables=CHILD)
    run = w.new_run()
    w.send(event("START", "build.child", run, w.now, ["raw"], ["child"], window=day(1)))
    load(w, 1)
    w.send(event("COMPLETE", "build.child", run, w.now, ["raw"], ["child"], window=day(1)))
    assert work(w.plan()) == {"child": [1]}


def test_a_bad_hour_taints_its_day_and_that_day_each_hour_built_from_it(world):
    w, hour = world(rules()), timedelta(hours=1)
    hours = [(at(0, "21:00") + n * hour, at(0, "22:00") + n * hour) for n in range(5)]
    for n, window in enumerate(hours):
        nulls = {"email": BAD if n == 1 else GOOD}
        w.run("raw", start=window[1], window=window, rows=1000, nulls=nulls)
    for number in (0, 1):
        w.run("daily", ["raw"], window=day(number))
    for window in hours:
        w.run("hourly", ["daily"], window=window)

    edges = [[tuple(one.values()) for one in step["windows"]] for step in w.plan()["steps"]]

    wanted = [hours[1], day(0), (hours[0][0], hours[2][1])]
    assert edges == [[(start.isoformat(), end.isoformat())] for start, end in wanted]


def test_a_view_passes_taint_on_at_once_and_needs_no_run(world):
    w = world(rules())
    w.run(dataset("view", datasetType={"datasetType": "VIEW"}), ["raw"], job="build.view")
    nights(w, range(3), bad=[1], tables={"child": ["view"]})
    root, child = w.plan()["steps"]
    assert (work(w.plan()), child["after"]) == ({"raw": [1], "child": [1]}, [root["id"]])


def test_column_lineage_spares_only_tables_that_it_fully_accounts_for(world):
    w = world(rules())
    for number in range(3):
        nights(w, [number], bad=[1])
        for table, reads, lineage, schema in (
            ("mails", "raw", {"to": ["raw:EMAIL"], "id": ["raw:id"]}, None),
            ("sums", "raw", {"total": ["raw:amount"]}, None),
            ("ids", "mails", {"id": ["mails:id"]}, None),
            ("part", "raw", {"id": ["raw:id"]}, {"id": "int", "x": "int"}),
        ):
            facets = dataset(table, lineage=lineage, schema=schema)["facets"]
            filtered_on = dataset(reads) | {"field": "id"}
            facets["columnLineage"]["dataset"] = [filtered_on]
            w.run(table, [reads], window=day(number), **facets)
    plan = w.plan()
    assert work(plan) == {"raw": [1], "mails": [1], "part": [1]}
    assert says(plan, "sums is left out: it reads none of the bad columns")


def test_a_contained_fault_needs_only_its_root(world):
    w = world(rules())
    nights(w, [0], tables=CHILD)
    load(w, 1, BAD)
    nights(w, [2], tables=CHILD)
    assert (work(w.plan()), w.plan()["contained"]) == ({"raw": [1]}, True)


def test_a_snapshot_is_left_out_and_the_plan_says_why(world):
    w = world(rules(jobs={"child": {"snapshot": True}}))
    nights(w, range(3), bad=[1], tables=CHILD | {"report": ["child"]})
    plan = w.plan()
    assert (work(plan), plan["contained"]) == ({"raw": [1]}, False)
    assert says(plan, "child is left out: it is a snapshot")


def test_a_retired_jobs_windows_go_to_its_successor(world):
    w = world(rules())
    for number in range(6):
        nights(w, [number], bad=[1])
        w.run("child", ["raw"], window=day(number), job="old" if number < 3 else "new")
    assert [step["job"]["name"] for step in w.plan()["steps"]] == ["build.raw", "new"]


def test_a_trace_toward_one_table_finds_all_its_taint_and_skips_other_branches(world):
    w = world(rules(jobs={"a": {"lookback": "1d"}}))
    tables = {"a": ["raw", "b"], "b": ["a"], "aside": ["raw"], "mid": ["raw"], "clean": []}
    for number in range(12):
        nights(w, [number], bad=[1], tables=tables)
        job, read = ("old", "mid") if number < 3 else ("new", "clean")
        w.run("moved", [read], window=day(number), job=job)
        w.run("end", ["b", "moved"], window=day(number))
    view = w.view
    assert view.graph.parents(name("moved")) == [name("clean")]
    history = view.snapshot.write_history
    seeds = bounds_of(view.state.incidents.get(1), history).seeds
    whole = Taint(seeds, history).trace()

    for table, above in {"moved": {"mid"}, "b": {"a"}, "end": {"a", "b", "mid", "moved"}}.items():
        taint = Taint(seeds, history)
        assert {one.name for one in taint.spread(toward=[name(table)])} == {"raw", table} | above
        found = [[part.window for part in one.exposed(name(table))] for one in (taint, whole)]
        assert found[0] == found[1] != []


def test_a_cycle_is_run_again_in_turns(world):
    w = world(rules(jobs={"a": {"lookback": "1d"}}))
    nights(w, range(4), bad=[1], tables={"a": ["raw", "b"], "b": ["a"], "end": ["b"]})
    steps = w.plan()["steps"]
    assert "".join(step["outputs"][0]["name"] for step in steps) == "rawabababend"
    assert work(w.plan()) == {"raw": [1]} | {table: [1, 2, 3] for table in ("a", "b", "end")}
    assert [step["wave"] for step in steps] == list(range(1, 9))


def test_the_runs_behind_a_failed_one_are_made_up(world):
    w, tables = world(rules()), CHILD | {"report": ["child"]}
    nights(w, range(2), tables=tables)
    load(w, 2, None, end="FAIL")
    w.wait(hours=1)
    nights(w, [3], tables=tables)
    plan = w.plan()
    assert work(plan) == {"raw": [2], "child": [2], "report": [2]}
    assert "never ran" in plan["steps"][1]["reason"]


def test_a_late_root_taints_the_runs_that_did_not_wait_for_it(world):
    w = world(rules(EMAILS | {"freshness": {"by": "03:00"}}), start=at(1))
    nights(w, range(3), tables=CHILD)
    w.run("child", ["raw"], start=at(4, "02:00"), window=day(3))
    load(w, 3, start=at(4, "05:00"))
    assert work(w.plan()) == {"child": [3]}
    w.run("child", ["raw"], window=day(3))
    assert w.incident()["status"] == "resolved"


def test_a_source_with_no_job_is_a_prerequisite_and_no_step(world):
    w = world(rules({"name": "raw"}))
    for number in range(3):
        w.test("raw", time=at(number + 1, "01:00"), email=number == 0)
        w.run("child", ["raw"], window=day(number))
    w.wait(minutes=5)
    plan = w.plan()
    assert work(plan) == {"child": [0, 1, 2]}  # it may have gone bad just after it last passed
    assert says(plan, "Have raw corrected at its source")
    assert (plan["onset_exact"], plan["restoration"]) == (False, None)


@pytest.mark.parametrize(("window", "roots"), [(6, ["raw"]), (5, ["raw"]), (4, ["mart", "raw"])])
def test_a_reader_is_blamed_on_a_write_only_if_the_plan_follows_it_there(world, window, roots):
    checked = {"null_rate": {"columns": {"email": "0%"}}}
    platform = world(project({"name": "raw"} | checked, {"name": "mart"} | checked))
    platform.until(at(7, "02:00"))
    platform.run("raw", rows=100, nulls={"email": 50}, window=day(5))
    platform.run("mart", ["raw"], rows=100, nulls={"email": 50}, window=day(window))
    platform.wait(minutes=5)
    platform.run("raw", rows=100, nulls={"email": 0}, window=day(5))
    platform.wait(minutes=5)

    assert sorted(incident["root"]["name"] for incident in platform.incidents) == roots
    unresolved = [found["id"] for found in platform.incidents if found["status"] != "resolved"]
    steps = [step for label in unresolved for step in platform.plan(label)["steps"]]
    assert [step["job"]["name"] for step in steps] == ["build.mart"]
