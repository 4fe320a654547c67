"""No table is left failing without an open incident, and none is called corrected unchecked."""

import pytest

from lineage_sentinel.model.commands import AcceptBaseline, Release, Resolve
from lineage_sentinel.queries.on_call import now_summary
from lineage_sentinel.reports.handoff import handoff_report
from tests.support.on_call import breaks, keys, mends, paging, write
from tests.support.plans import BAD, load, nights, rules, says, work
from tests.support.world import at, day, name

RELEASE = Release("ops", name("raw"), "known")
RESOLVE = Resolve("ops", "INC-1")


def open_roots(w):
    return [one["root"]["name"] for one in w.incidents if one["status"] == "open"]


def open_tables(w):
    still_open = (one for one in w.incidents if one["status"] == "open")
    return {table["name"] for one in still_open for table in one["affected"]}


def spread(world, *children, contracts=(), **rules):
    w = world(paging(*contracts, **rules), live=True)
    breaks(w, "raw")
    for child in children:
        breaks(w, child, ["raw"])
    return w


def test_releasing_a_root_moves_its_page_to_the_table_that_still_fails(world):
    w = spread(world, "mart")
    w.command(RELEASE)
    w.wait(hours=1)
    assert w.told() == [("page", "raw"), ("update", "mart")]
    assert open_roots(w) == ["mart"]
    assert "after ops vouched for raw" in w.incident()["reason"]
    assert list(work(w.plan())) == ["mart"]
    mends(w, "mart", ["raw"])
    assert w.incident()["status"] == "resolved"
    assert keys(w, "resolve") == keys(w, "trigger")


def test_several_such_tables_share_it_until_the_last_is_good(world):
    w = spread(world, "a", "b")
    breaks(w, "c", ["b"])
    w.command(RELEASE)
    w.restart()
    for table, left in (("a", ["a"]), ("b", [])):
        mends(w, table, ["raw"])
        assert open_roots(w) == left
    assert (w.paged, w.incident()["status"]) == (["raw"], "restored")


def test_another_teams_table_pages_that_team(world):
    w = spread(world, "mart", contracts=[{"name": "mart", "owner": "other"}])
    w.command(RELEASE)
    assert [page.team for page in w.pages] == ["data", "other"]


def test_releasing_a_root_with_nothing_failing_below_resolves_it(world):
    w = spread(world)
    mends(w, "mart", ["raw"])
    w.command(RELEASE)
    assert (w.incident()["status"], w.told("resolve")) == ("resolved", [("resolve", "raw")])


def test_releasing_a_table_in_between_leaves_what_is_below_under_the_root(world):
    w = spread(world, "staged")
    breaks(w, "mart", ["staged"])
    w.command(Release("ops", name("staged"), "known"))
    assert open_roots(w) == w.paged == ["raw"]


@pytest.mark.parametrize("minutes", [0, 10, 600])
def test_a_table_that_fails_after_the_release_pages(world, minutes):
    w = spread(world)
    w.command(RELEASE)
    w.wait(minutes=minutes)
    breaks(w, "mart", ["raw"])
    assert (w.paged, open_roots(w)) == (["raw", "mart"], ["mart"])


def test_a_merged_table_does_not_hide_under_the_released_root(world):
    w = spread(world, "mart", jobs=[{"name": "build.mart", "writes": "merge"}])
    breaks(w, "mart", ["raw"])
    w.command(RELEASE)
    breaks(w, "mart", ["raw"])
    assert (open_roots(w), w.paged) == (["mart"], ["raw"])


def test_accepting_a_roots_new_level_leaves_its_readers_in_one_open_incident(world):
    w = world(paging({"name": "*", "volume": {"expected": 1000}}))
    for table in ("raw", "a", "b"):
        w.run(table, ["raw"] * (table != "raw"), rows=100)
    w.wait(minutes=5)
    assert w.command(AcceptBaseline("ops", name("raw"), "a client left")).done
    w.wait(minutes=5)
    assert (w.paged, open_roots(w)) == (["raw"], ["a"])
    assert {"a", "b"} <= open_tables(w)


@pytest.mark.parametrize("is_mended", [False, True])
def test_resolving_by_hand_leaves_one_open_incident_for_what_still_fails(world, is_mended):
    w = spread(world, "a", "b")
    if is_mended:
        mends(w, "raw")
    assert "still fails below it has an open incident: a, b" in w.command(RESOLVE).message
    assert (w.incident()["status"], open_tables(w)) == ("resolved", {"a", "b"})
    w.restart()
    w.wait(minutes=29)
    assert w.paged == ["raw"]
    w.wait(minutes=5)
    root = "a" if is_mended else "raw"
    assert (w.paged, open_roots(w)) == (["raw", root], [root])


def test_tables_that_are_rebuilt_soon_after_a_resolve_wake_nobody(world):
    w = spread(world, "mart")
    w.command(RESOLVE)
    mends(w, "raw")
    mends(w, "mart", ["raw"])
    w.wait(hours=1)
    assert w.paged == ["raw"]
    assert {one["status"] for one in w.incidents} == {"resolved"}


def test_a_table_that_fails_on_the_old_data_after_a_resolve_has_an_incident(world):
    w = spread(world)
    w.run("mart", ["raw"])
    mends(w, "raw")
    w.command(RESOLVE)
    w.test("mart", email=False)
    w.wait(minutes=5)
    assert open_roots(w) == ["mart"]


def test_a_rebuilt_table_holds_the_incident_until_its_test_passes(world):
    w = spread(world, "mart")
    mends(w, "raw")
    w.run("mart", ["raw"])
    assert w.incident()["status"] == "restored"
    assert [draft["kind"] for draft in w.plan()["notices"]] == ["notice"]
    assert says(w.plan(), "mart has not passed its checks since it failed them")
    w.test("mart", email=True)
    assert w.incident()["status"] == "resolved"
    assert [draft["kind"] for draft in w.plan()["notices"]] == ["correction"]


@pytest.mark.parametrize("minutes", [5, 120])
@pytest.mark.parametrize("redo", [{"nulls": None}, {"nulls": BAD}], ids=["unchecked", "bad again"])
def test_an_old_day_is_not_corrected_by_any_rewrite_but_a_good_one(world, redo, minutes):
    w = world(rules())
    nights(w, range(3), bad=[1])
    w.wait(minutes=minutes)
    load(w, 1, **redo)
    w.wait(minutes=5)
    assert w.incident()["status"] != "resolved"
    assert [draft["kind"] for draft in w.plan()["notices"]] == ["notice"]
    load(w, 1)
    w.wait(minutes=5)
    assert {one["status"] for one in w.incidents} == {"resolved"}


@pytest.mark.parametrize("other", [{"rows": False}, {"phone": False}], ids=str)
def test_another_fault_just_after_the_repair_is_another_incident(world, other):
    w = world(paging())
    for number, passes in enumerate((True, False)):
        w.run("raw", start=at(number + 1), window=day(number))
        w.test("raw", email=passes)
    w.run("raw", window=day(1))
    w.test("raw", email=True)
    before = w.incident()["timeline"], w.plan()["notices"]
    w.run("raw", window=day(2))
    w.test("raw", email=True, **other)
    w.wait(minutes=5)
    assert (w.incident()["timeline"], w.plan()["notices"]) == before
    assert [page.incident for page in w.pages] == ["INC-1", "INC-2"]


def test_a_repair_that_breaks_something_else_is_no_all_clear(world):
    w = spread(world)
    w.run("raw")
    w.test("raw", email=True, rows=False)
    w.wait(minutes=5)
    assert w.told() == [("page", "raw"), ("update", "raw")]
    (draft,) = w.plan()["notices"]
    assert draft["kind"] == "notice"
    assert "values were missing" in draft["text"]


def test_an_unrepaired_incident_stays_in_view(world):
    w = world(rules())
    nights(w, range(3), bad=[1])
    for _ in range(3):
        w.wait(days=40)
        write(w, "other", good=True)
    assert [row["id"] for row in now_summary(w.view)["restored"]] == ["INC-1"]
    assert [row["incident"] for row in handoff_report(w.view).document["incidents"]] == ["INC-1"]
