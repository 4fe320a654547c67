"""An episode runs from a root's breach to its restoration, and pages once."""

from itertools import pairwise

from lineage_sentinel.model.commands import Resolve
from lineage_sentinel.model.notifications import incident_in_key
from lineage_sentinel.model.time import MINUTE
from tests.support.on_call import breaks, keys, lines, mends, paging, sent, silence
from tests.support.world import project


def test_a_root_that_stays_broken_pages_once_and_is_resolved_under_the_same_key(world):
    w = world(paging(), live=True)
    for _ in range(3):
        breaks(w, "orders")
        w.restart()
        w.wait(hours=1)
    mends(w, "orders")
    assert w.told() == [("page", "orders"), ("resolve", "orders")]
    assert keys(w, "resolve") == keys(w, "trigger")


def test_a_table_that_flaps_pages_at_most_once_in_thirty_minutes(world):
    w = world(paging(), live=True)
    for _ in range(5):
        breaks(w, "orders")
        w.wait(minutes=5)
        mends(w, "orders")
        w.wait(minutes=4)
    assert [one.incident for one in w.pages] == ["INC-1", "INC-1"]
    assert all(b.at - a.at >= 30 * MINUTE for a, b in pairwise(w.pages))
    assert keys(w, "resolve") == keys(w, "trigger")


def test_a_relapse_pages_under_a_new_key_if_it_outlasts_the_thirty_minutes(world):
    w = world(paging(), live=True)
    breaks(w, "orders")
    mends(w, "orders")
    restored = w.now
    breaks(w, "orders")
    w.wait(hours=1)
    assert (w.pages[1].at, w.pages[1].incident) == (restored + 30 * MINUTE, "INC-1")
    assert len(set(keys(w, "trigger"))) == 2


def test_a_later_fault_is_a_new_incident_and_pages_at_once(world):
    w = world(paging())
    breaks(w, "orders")
    mends(w, "orders")
    w.wait(minutes=31)
    breaks(w, "orders")
    assert [one.incident for one in w.pages] == ["INC-1", "INC-2"]


def test_resolving_too_early_buys_thirty_minutes(world):
    w = world(paging())
    breaks(w, "orders")
    assert "still broken" in w.command(Resolve("ops", "INC-1")).message
    w.wait(minutes=29)
    assert w.told() == [("page", "orders"), ("resolve", "orders")]
    w.wait(minutes=1)
    assert w.paged == ["orders", "orders"]
    assert [one["status"] for one in w.incidents] == ["open"]


def test_resolving_ahead_of_the_fix_wakes_nobody_again(world):
    w = world(paging())
    breaks(w, "orders")
    w.command(Resolve("ops", "INC-1"))
    mends(w, "orders")
    w.wait(hours=1)
    assert w.told() == [("page", "orders"), ("resolve", "orders")]


def test_a_relapse_that_is_worse_does_not_wait(world):
    w = world(paging({"name": "mart", "severity": {"contract": "P1"}}, tier="T2"))
    breaks(w, "raw")
    mends(w, "raw")
    breaks(w, "raw")
    breaks(w, "mart", ["raw"])
    assert w.told() == [("ticket", "raw"), ("resolve", "raw"), ("page", "raw")]


def test_a_second_fault_at_the_root_is_an_update(world):
    w = world(paging())
    breaks(w, "orders")
    w.test("orders", email=False, unique=False)
    w.wait(minutes=3)
    assert w.told() == [("page", "orders"), ("update", "orders")]
    assert len(lines(w.notifications[-1])["What broke"]) == 2


def test_a_key_names_its_incident_and_differs_between_projects_and_stores(world):
    worlds = [world(paging(name=one), live=True) for one in ("shop", "bank", "shop")]
    worlds[2].wait(days=1)
    for w in worlds:
        breaks(w, "orders")
    found = {key for w in worlds for key in keys(w, "trigger")}
    assert len(found) == 3
    assert {incident_in_key(key) for key in found} == {"INC-1"}


def test_a_key_fits_pagerduty_whatever_the_names(world):
    w = world(project(reads=["*"], name="p" * 400), live=True)
    breaks(w, "t" * 400)
    assert len(keys(w, "trigger")[0]) <= 255


def child_paged_first(world, owner):
    w = world(paging({"name": "raw", "owner": owner}), live=True)
    w.run("raw")
    breaks(w, "mart", ["raw"])
    return w


def root_reports(w):
    w.test("raw", email=False)
    w.wait(minutes=3)


def test_a_root_found_late_in_the_same_team_is_an_update(world):
    w = child_paged_first(world, "data")
    root_reports(w)
    assert w.told() == [("page", "mart"), ("update", "raw")]
    assert w.notifications[-1].summary.startswith("The root is raw, not mart; affects")
    mends(w, "raw")
    assert keys(w, "resolve") == keys(w, "trigger")


def test_a_root_in_another_team_pages_it_and_only_then_lets_the_first_go(world):
    w = child_paged_first(world, "other")
    root_reports(w)
    first, second, release = w.deliveries
    assert sent(w, "trigger") == [("trigger", "pager"), ("trigger", "other-pager")]
    assert (release.action, release.key, release.after) == ("resolve", first.key, second.key)
    assert release.notification.summary == "Handed over to other"


def test_a_silenced_incident_that_changes_hands_wakes_the_new_team_when_the_silence_ends(world):
    w = child_paged_first(world, "other")
    silence(w, "raw", 60, downstream=True)
    root_reports(w)
    assert w.paged == ["mart"]
    w.wait(hours=1)
    assert [one.team for one in w.pages] == ["data", "other"]
    assert sent(w, "resolve") == [("resolve", "pager")]


def test_giving_a_table_to_another_team_wakes_nobody_and_loses_no_resolve(world):
    w = world(paging(), live=True)
    breaks(w, "orders")
    w.load(paging({"name": "orders", "owner": "other"}))
    breaks(w, "orders")
    mends(w, "orders")
    assert sent(w, "trigger", "resolve") == [("trigger", "pager"), ("resolve", "pager")]


def test_a_job_that_starts_to_read_a_broken_table_does_not_page_again(world):
    w = world(paging())
    breaks(w, "raw")
    mends(w, "mart")
    breaks(w, "mart", ["raw"])
    assert w.paged == ["raw"]


def test_a_max_age_table_that_is_yet_to_be_written_does_not_spin_the_engine(world):
    w = world(paging({"name": "orders", "freshness": {"max_age": "1h"}}))
    w.run("orders", end=None)
    w.wait(microseconds=10)
    assert w.driver.engine.next_timer >= w.now + MINUTE / 2


def test_an_inferred_root_that_then_fails_its_own_test_stays_under_an_incident(world):
    w = world(paging())
    for table in ("a", "b"):
        breaks(w, table, ["source"])
    breaks(w, "source")
    breaks(w, "c", ["source"])
    assert all(breach.incidents for breach in w.snapshot.state.breaches.values())
