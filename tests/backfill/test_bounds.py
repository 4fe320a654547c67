"""When a fault began and ended: from what was recorded, or on a person's word."""

import pytest

from lineage_sentinel.backfill.scope import named_scope
from lineage_sentinel.model.backfills import Scope, Task
from lineage_sentinel.model.commands import ClaimTask, EndBackfill, FinishTask, LockBackfill, Open
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import Window, window_around
from lineage_sentinel.model.writes import WriteMode
from tests.support.plans import BAD, EMAILS, GOOD, landed, load, nights, plan_of, rules, says, work
from tests.support.world import at, dataset, day, event, name

CHILD = {"child": ["raw"]}


def loads(w, *nulls, first=0):
    for number, count in enumerate(nulls, first):
        load(w, number, count)
    w.wait(minutes=5)


def test_a_sudden_fault_has_exact_bounds(world):
    w = world(rules())
    loads(w, GOOD, GOOD, BAD, BAD)
    assert w.plan()["restoration"] is None
    load(w, 4)
    plan = w.plan()
    assert (plan["onset"], plan["restoration"]) == (landed(2), landed(4))
    assert (plan["onset_exact"], plan["onset_range"], plan["changes"]) == (True, None, [])


def test_a_check_added_today_dates_an_old_fault_from_the_numbers_of_then(world):
    w = world(rules({"name": "raw"}))
    loads(w, GOOD, GOOD, *[BAD] * 18)  # long enough for the bad level to have been learned
    w.load(rules())
    loads(w, BAD, first=20)
    plan = w.plan()
    assert (plan["onset"], plan["onset_exact"]) == (landed(2), True)
    assert work(plan) == {"raw": list(range(2, 21))}


def test_a_good_redo_of_older_data_does_not_hide_the_onset(world):
    w = world(rules({"name": "raw"}))
    loads(w, GOOD, GOOD, BAD)
    load(w, 0)
    w.load(rules())
    loads(w, BAD, first=3)
    assert work(w.plan()) == {"raw": [2, 3]}


def test_too_many_rows_yesterday_are_no_part_of_too_few_today(world):
    w = world(rules({"name": "raw", "volume": {"expected": 1000}}))
    for number, rows in enumerate((1000, 1200, 100)):
        load(w, number, None, rows=rows)
    w.wait(minutes=5)
    assert work(w.plan()) == {"raw": [2]}


def test_unmeasured_writes_before_the_first_bad_one_give_a_range_and_are_redone(world):
    w = world(rules())
    loads(w, GOOD, None, None, BAD)
    plan = w.plan()
    assert (plan["onset"], plan["onset_exact"]) == (landed(3), False)
    assert plan["onset_range"] == {"start": landed(1), "end": landed(3)}
    assert work(plan) == {"raw": [1, 2, 3]}


def test_with_no_good_write_to_go_back_to_the_range_is_open(world):
    w = world(rules())
    loads(w, None, None, BAD)
    plan = w.plan()
    assert (plan["onset_range"], work(plan)) == ({"start": None, "end": landed(2)}, {"raw": [2]})
    assert says(plan, "give --onset")


def test_a_slow_drift_is_an_estimate_and_is_covered_from_its_first_sign(world):
    w = world(rules(EMAILS | {"null_rate": EMAILS["null_rate"] | {"critical_above": "5%"}}))
    loads(w, 10, 12, 30, 45, 65, 80)
    plan = w.plan()
    assert (plan["onset"], plan["onset_range"]["start"]) == (landed(4), landed(2))
    assert (plan["onset_range"]["end"], work(plan)) == (landed(4), {"raw": [2, 3, 4, 5]})


def test_it_shows_what_changed_at_the_onset_and_nothing_from_other_days(world):
    w = world(rules())
    for number, version in enumerate(("v1", "v2", "v3", "v4")):
        is_bad, time = number >= 2, at(number + 1, "01:05")
        w.run(
            "feed",
            schema=dict.fromkeys(["email", *["mail"] * is_bad], "text"),
            start=at(number + 1),
        )
        nulls, schema = {"email": BAD if is_bad else GOOD}, {"id": "text" if is_bad else "int"}
        raw = dataset("raw", rows=1000, nulls=nulls, schema=schema)
        reads, code = ["feed", *["extra"] * is_bad], {"sourceCodeLocation": {"version": version}}
        facets = {"window": day(number), "job_facets": code}
        w.send(event("COMPLETE", "load", w.new_run(), time, reads, [raw], **facets))
    assert [(one["kind"], one["detail"]) for one in w.plan()["changes"]] == [
        ("schema", "in feed, mail is new"),
        ("code", "the code of load changed, from v2 to v3"),
        ("inputs", "load began to read extra"),
        ("schema", "in raw, id is text, not int"),
    ]


def test_a_new_job_at_the_onset_is_a_change(world):
    w = world(rules())
    load(w, 0)
    load(w, 1, BAD, job="rewrite")
    assert [one["detail"] for one in w.plan()["changes"]] == ["rewrite took over from build.raw"]


def test_given_bounds_override_those_found(world):
    w = world(rules())
    nights(w, range(5), bad=[2], tables=CHILD)
    assert work(plan_of(w, onset=at(2))) == {"raw": [1, 2], "child": [1, 2]}
    assert work(plan_of(w, restoration=at(5)))["child"] == [2, 3]
    assert work(plan_of(w, onset=at(-1))) == {"raw": [-2, -1, 0, 1, 2], "child": [-2, -1, 0, 1, 2]}
    with pytest.raises(UsageError, match="must come after the onset"):
        plan_of(w, restoration=at(1))


def test_a_stated_restoration_blames_no_write_for_a_failure(world):
    w = world(rules())
    nights(w, range(2))
    load(w, 2, None, end="FAIL")
    w.wait(hours=1)
    nights(w, [3, 4])
    assert work(plan_of(w, restoration=w.now)) == {"raw": [2]}


def named(w, table, window):
    return plan_of(w, named_scope(name(table), Window(*window), w.snapshot.state, w.now))


def test_a_named_window_from_before_the_record_reaches_every_kind_of_reader(world):
    jobs = {"rolling": {"lookback": "2d"}, "total": {"writes": "cumulative"}}
    w = world(rules(jobs=jobs))
    nights(w, range(2), tables=dict.fromkeys(("child", *jobs), ("raw",)))
    w.run("monthly", ["raw"], window=window_around(at(0), "month"))
    assert work(named(w, "raw", day(-5))) == {
        "raw": [-5],
        "child": [-5],
        "rolling": [-5, -4, -3],
        "total": list(range(-5, 2)),
        "monthly": list(range(-29, -1)),  # February
    }


def test_a_named_window_is_cut_by_the_calendar_and_stops_at_today(world):
    w = world(rules(EMAILS))
    w.run("monthly", window=window_around(at(-5), "month"))
    assert work(named(w, "monthly", (at(-40), at(90)))) == {"monthly": list(range(-60, -1))}


def report(w, table, since):
    w.command(Open("oncall", name(table), "totals are off", "a customer", Severity.P1, since))


def apply(w, scope, *runs):
    w.command(LockBackfill("oncall", scope, "here", w.now))
    for table, number in runs:
        job = Name("etl", f"build.{table}")
        task = Task("step", job, job, [name(table)], WriteMode.PARTITION, Window(*day(number)))
        task.slot = at(number)
        w.wait(seconds=10)
        w.command(ClaimTask("INC-1", "here", task, f"{table}{number}"))
        w.command(FinishTask("INC-1", task.key, succeeded=True))
    w.command(EndBackfill("INC-1", "here"))


def test_a_reported_fault_is_planned_from_its_since_and_resolved_by_its_repair(world):
    w = world(rules())
    nights(w, range(3), tables=CHILD)
    report(w, "raw", at(2))
    assert work(w.plan()) == {"raw": [1, 2], "child": [1, 2]}
    assert (w.plan()["onset"], w.plan()["restoration"]) == (at(2).isoformat(), None)

    apply(w, Scope(1))
    assert w.incident()["status"] == "open"
    apply(w, Scope(1), ("raw", 1), ("raw", 2))
    assert (w.incident()["status"], work(w.plan())) == ("restored", {"child": [1, 2]})
    apply(w, Scope(1), ("child", 1), ("child", 2))
    nights(w, [3], tables=CHILD)
    assert (w.incident()["status"], w.plan()["steps"]) == ("resolved", [])


def test_a_report_with_no_since_blames_the_last_write(world):
    w = world(rules())
    nights(w, range(3), tables=CHILD)
    report(w, "raw", None)
    assert work(w.plan()) == {"raw": [2], "child": [2]}
    assert says(w.plan(), "give --onset")


def test_a_reported_source_is_over_when_a_person_says_so(world):
    w = world(rules())
    nights(w, range(3), tables={"child": ["feed"]})
    report(w, "feed", at(3))
    assert says(w.plan(), "Have feed corrected")
    apply(w, Scope(1, restoration=w.now), ("child", 2))
    assert (w.incident()["status"], w.plan()["steps"]) == ("resolved", [])
