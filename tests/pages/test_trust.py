"""A table's mark: whether it can be trusted today."""

import pytest

from lineage_sentinel.model.commands import AnswerReview, Merge, Open, Release, Resolve
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.queries.trust import trust_in
from tests.pages.browsing import on_first_screen
from tests.support.on_call import write
from tests.support.payments import PIPELINE, RULES, night
from tests.support.plans import EMAILS, load, nights, rules
from tests.support.world import World, at, dataset, day, name, project


def marks(w, *tables, seconds=60):
    found = trust_in(w.view, list(map(name, tables)), seconds)
    return [one["mark"] for one in found.values()]


def test_held_days_and_what_was_built_from_them_show_though_the_last_writes_passed(tmp_path, phone):
    world = World(tmp_path, RULES)
    for number in range(7):
        night(world, number, missing=0.34 if 2 <= number <= 4 else 0.01)
    page, site = phone(world)
    page.goto("/dataset?name=raw_payments")
    answer = page.locator("#trust")
    assert on_first_screen(page, answer)
    assert "Can I trust it today? No." in answer.inner_text()
    assert answer.locator("p").count() == 1
    assert "held 2026-03-04 to 2026-03-06:" in answer.inner_text()
    assert answer.get_by_role("link").inner_text() == "INC-1"

    page.goto("/dataset?name=daily_revenue")
    assert "built from bad data 2026-03-04 to 2026-03-06:" in answer.inner_text()
    assert "built from bad data" in page.locator("li", has_text="ledger_entries").first.inner_text()
    page.goto("/datasets")
    shown = [" ".join(row.split()) for row in page.locator("#page li .line").all_inner_texts()]
    assert {"raw_payments ✕ held INC-1", "revenue_7d ▲ built from bad data INC-1"} < set(shown)
    asked = site.http.get("/api/v1/datasets/trust", params={"name": "revenue_7d"}).json()
    assert asked["reasons"][0]["incident"] == "INC-1"
    assert len(shown) == len(PIPELINE)


def test_taint_marks_only_what_read_it_and_goes_with_the_backfill(tmp_path):
    w, mart = World(tmp_path, rules(EMAILS, EMAILS | {"name": "mart"})), {"mart": ["raw"]}
    counts = {"rows": 1000, "nulls": {"email": 10}}
    nights(w, range(2), tables={"weekly": ["raw"]})
    nights(w, [2], bad=[2], tables=mart)
    w.wait(minutes=5)
    assert marks(w, "raw", "mart", "weekly") == ["held", "built from bad data", "unchecked"]
    assert marks(w, "mart", "weekly", seconds=0) == ["may be built from bad data"] * 2
    load(w, 2)
    w.command(Resolve("ops", "INC-1", "tired"))
    assert marks(w, "raw", "mart") == ["good", "built from bad data"]
    w.run("mart", ["raw"], window=day(2), **counts)
    assert marks(w, "mart") == ["good"]


def test_taint_outlasts_an_incident_that_was_resolved_by_hand(tmp_path):
    w, mart = World(tmp_path, rules(EMAILS, EMAILS | {"name": "mart"})), {"mart": ["raw"]}
    nights(w, range(3), bad=[2], tables=mart)
    load(w, 2)
    w.command(Resolve("ops", "INC-1", "tired"))
    nights(w, range(3, 7), tables=mart)
    w.restart()
    assert not w.snapshot.state.incidents.live
    (reason,) = trust_in(w.view, [name("mart")], 60)[name("mart")]["reasons"]
    assert (reason["mark"], reason["incident"]) == ("built from bad data", "INC-1")
    assert [window["start"][:10] for window in reason["windows"]] == ["2026-03-04"]
    w.run("mart", ["raw"], window=day(2), rows=1000, nulls={"email": 10})
    assert marks(w, "raw", "mart") == ["good", "good"]


def test_a_report_taints_its_own_day_until_a_review_calls_it_a_false_alarm(tmp_path):
    w, mart = World(tmp_path, rules(EMAILS, EMAILS | {"name": "mart"})), {"mart": ["raw"]}
    nights(w, range(3), tables=mart)
    w.command(Open("ops", name("raw"), "totals doubled", "an audit", Severity.P2))
    w.command(Resolve("ops", "INC-1", "it was the audit's own query"))
    nights(w, range(3, 7), tables=mart)
    (reason,) = trust_in(w.view, [name("mart")], 60)[name("mart")]["reasons"]
    assert [window["start"][:10] for window in reason["windows"]] == ["2026-03-04"]
    w.command(AnswerReview("ops", "INC-1", needed_action=False))
    assert marks(w, "raw", "mart") == ["good", "unchecked"]


@pytest.mark.parametrize("first_job", ["old", "new"])
def test_taint_outlasts_the_job_or_the_input_that_brought_it(tmp_path, first_job):
    w = World(tmp_path, rules(EMAILS, EMAILS | {"name": "mart"}))
    for number in range(12):
        nights(w, [number], bad=[1], tables={"clean": []})
        job, read = (first_job, "raw") if number < 3 else ("new", "clean")
        w.run("mart", [read], window=day(number), job=job, rows=1000, nulls={"email": 10})
    assert w.view.graph.parents(name("mart")) == [name("clean")]
    assert marks(w, "mart") == ["built from bad data"]
    w.run("mart", ["clean"], window=day(1), job="new", rows=1000, nulls={"email": 10})
    assert marks(w, "mart") == ["good"]


def test_a_view_is_as_bad_as_the_table_behind_it(tmp_path):
    w = World(tmp_path, rules())
    nights(w, range(2))
    w.run(dataset("clean", datasetType={"datasetType": "VIEW"}), ["raw"], job="build.clean")
    nights(w, [2], bad=[2])
    w.wait(minutes=5)
    assert marks(w, "clean") == ["built from bad data"]
    w.command(Release("ops", name("raw"), "it is right"))
    assert marks(w, "raw", "clean") == ["good", "unchecked"]


def test_good_takes_a_verdict(tmp_path):
    w = World(tmp_path, project({"name": "new", "volume": {}}, {"name": "busy", "volume": {}}))
    w.run("bare", ["source"], rows=5)
    w.run("new", rows=5)
    for table in ("tested", "busy"):
        write(w, table, good=True)
    w.run("busy", end=None)
    assert marks(w, "source", "bare", "new", "busy") == ["unchecked"] * 4
    (trust,) = trust_in(w.view, [name("tested")]).values()
    assert trust["mark"] == "good"
    assert trust["reasons"][0]["detail"].endswith("passed test; nothing checks that it is on time")


def test_a_late_table_a_reported_one_and_one_that_is_told_of_but_not_held(tmp_path):
    never = EMAILS | {"hold_on": "never"}
    w = World(tmp_path, project({"name": "late", "freshness": {"by": "09:00"}}, never))
    for table in ("late", "wrong"):
        write(w, table, good=True)
    nights(w, [0], bad=[0])
    w.command(Open("ops", name("wrong"), "totals doubled", "customer", Severity.P2))
    w.until(at(1, "10:00"))
    assert marks(w, "late", "wrong", "raw") == ["late", "in breach", "in breach"]


def test_a_breach_that_is_not_yet_an_incident_puts_what_is_below_in_doubt(tmp_path):
    w = World(tmp_path, project(reads=["mart"]))
    w.run("source")
    w.run("raw", ["source"])
    write(w, "mart", ["raw"], good=True)
    w.test("raw", email=False)
    assert "good" not in marks(w, "raw", "mart")


def test_a_table_that_waits_for_a_late_one_is_good_only_by_a_deadline_of_its_own(tmp_path):
    due = {"name": "raw", "freshness": {"by": "09:00"}}
    w = World(tmp_path, project(due, {"name": "weekly", "freshness": {"max_age": "8d"}}))
    write(w, "raw", good=True)
    for table in ("mart", "weekly"):
        write(w, table, ["raw"], good=True)
    w.until(at(1, "12:00"))
    assert marks(w, "raw", "mart", "weekly") == ["late", "unchecked", "good"]


def test_of_merged_roots_the_one_above_the_table_is_named(tmp_path):
    w = World(tmp_path, project())
    for table in ("first", "second"):
        write(w, table, good=False)
        w.wait(minutes=3)
    write(w, "mart", ["second"], good=True)
    assert w.command(Merge("ops", "INC-2", "INC-1")).done
    (trust,) = trust_in(w.view, [name("mart")], 60).values()
    assert [one["detail"] for one in trust["reasons"]] == ["the fault is in second"]
