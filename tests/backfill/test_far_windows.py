"""A window thousands of years away, or as long, costs no page and stops no plan."""

from datetime import UTC, datetime

import pytest

from lineage_sentinel.model.commands import Open
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import EPOCH, HOUR
from lineage_sentinel.queries.plans import plan_at_a_glance
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.reports.review import review_report
from tests.support.plans import BAD, GOOD, load, nights, rules, work
from tests.support.shop import Shop
from tests.support.world import at, day, name

FAR = datetime(8026, 3, 5, tzinfo=UTC)
WINDOWS = {
    "ends then": (at(3), FAR),
    "lies then": (FAR, FAR.replace(day=6)),
    "from 1970": (EPOCH, FAR),
}
RUN = {"run": {"command": ["./rebuild", "{start}", "{end}"]}}


def world_of(world, mode="partition"):
    jobs = {"raw": RUN | {"writes": "partition"}, "clean": RUN | {"writes": mode}}
    return world(rules(jobs=jobs | {"mart": RUN | {"writes": "partition", "lookback": "2d"}}))


def refusals(plan):
    return {step["outputs"][0]["name"]: step["refused"] for step in plan["steps"]}


@pytest.mark.parametrize("mode", ["partition", "cumulative", "merge"])
@pytest.mark.parametrize("window", WINDOWS.values(), ids=WINDOWS)
@pytest.mark.parametrize("table", ["raw", "clean"])
def test_it_pages_and_only_a_step_that_would_redo_it_is_refused(world, table, window, mode):
    w, below = world_of(world, mode), {"clean": ["raw"], "mart": ["clean"]}
    nights(w, range(3), tables=below)
    windows = dict.fromkeys(("raw", *below), day(3)) | {table: window}
    w.run("raw", start=at(4, "01:00"), window=windows["raw"], rows=1000, nulls={"email": BAD})
    for other, reads in below.items():
        w.run(other, reads, window=windows[other])
    w.wait(hours=1)
    assert w.paged == ["raw"]
    nights(w, range(4, 6), tables=below)
    w.wait(hours=1)

    refused = refusals(w.plan())

    assert "ends in the year 8026, and a plan is limited to the years 1900 to" in refused[table]
    assert not any(why for other, why in refused.items() if other != table)
    assert w.incident()["status"] != "resolved"
    assert plan_at_a_glance(w.view, "INC-1").plan["id"] == "INC-1"
    assert retro_report(w.view, "INC-1").document
    assert review_report(w.view, "90d").document["audit"]["incidents"] == 1


def test_a_good_write_of_one_ends_only_the_taint_that_it_covers(world):
    w = world_of(world)
    nights(w, range(5), bad=(1, 2, 3))
    w.run("raw", window=(at(3), FAR), rows=1000, nulls={"email": GOOD})
    load(w, 5)
    assert work(w.plan()) == {"raw": [1, 2]}


def test_a_fault_reported_since_1970_is_not_cut_into_half_a_million_hours(world):
    w = world_of(world)
    for hour in range(3):
        window = at(0) + hour * HOUR, at(0) + (hour + 1) * HOUR
        w.run("raw", start=window[1], window=window)
        w.run("clean", ["raw"], window=window)
    w.command(Open("sam", name("raw"), "always wrong", "person", Severity.P1, EPOCH))
    w.wait(hours=1)

    refused = refusals(w.plan())

    assert w.paged == ["raw"]
    assert all("past the limit of 100,000 windows" in refused[one] for one in ("raw", "clean"))


@pytest.mark.parametrize(
    "given",
    [
        ("--dataset", "orders", "--from", "2026-03-02", "--to", "8026-03-03"),
        ("--dataset", "orders", "--from", "0026-03-02", "--to", "2026-03-03"),
        ("INC-1", "--onset", "1026-03-02"),
        ("INC-1", "--restoration", "8026-03-02"),
    ],
)
def test_a_time_that_is_typed_is_refused_with_the_limit(tmp_path, given):
    shop = Shop(tmp_path)
    shop.past()
    status, _ = shop.cli("backfill", "plan", *given)
    shop.database.close()
    assert status == 2
    assert "a plan is limited to the years 1900 to 2199" in shop.said
