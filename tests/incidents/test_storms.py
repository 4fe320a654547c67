from itertools import pairwise

from lineage_sentinel.model.commands import Acknowledge
from lineage_sentinel.model.time import MINUTE
from tests.support.on_call import breaks, keys, lines, mends, paging, sent, write


def storm(world, *datasets, count=8, **more):
    w = world(paging(*datasets, **more), live=True)
    for number in range(count):
        write(w, f"t{number}", good=False)
    w.wait(minutes=3)
    return w


def test_five_pages_go_out_one_by_one(world):
    assert storm(world, count=5).paged == ["t0", "t1", "t2", "t3", "t4"]


def test_further_pages_fold_into_one_that_lists_them(world):
    w = storm(world)
    w.restart()
    breaks(w, "t8")
    assert len(w.pages) == 6
    assert w.pages[-1].summary.startswith("Page storm")
    latest = w.deliveries[-1]
    assert (latest.action, latest.key) == ("update", keys(w, "trigger")[-1])
    listed = [line.split()[:2] for line in lines(latest.notification)["Incidents"]]
    assert listed == [[f"INC-{number + 1}", f"t{number}"] for number in range(5, 9)]


def test_one_teams_storm_folds_no_page_of_another(world):
    w = storm(world, {"name": "t7", "owner": "other"})
    assert (w.pages[-1].team, w.pages[-1].summary[:6]) == ("other", "t7 has")


def test_once_it_is_calm_a_fault_pages_by_itself_again(world):
    w = storm(world)
    w.wait(minutes=10)
    breaks(w, "later")
    assert w.pages[-1].summary.startswith("later has")


def test_a_storm_page_is_resolved_with_its_last_incident_and_the_next_fault_wakes_again(world):
    w = storm(world)
    mends(w, "t5")
    mends(w, "t7")
    assert keys(w, "resolve") == []
    mends(w, "t6")
    assert keys(w, "resolve") == keys(w, "trigger")[-1:]
    breaks(w, "t8")
    assert len(set(keys(w, "trigger"))) == 7


def unanswered_storm(world):
    w = storm(world, team={"secondary": "second"})
    for number in range(1, 6):
        w.command(Acknowledge("ops", str(number)))
    return w


def test_a_storm_escalates_once_and_that_stays_open_while_any_of_it_does(world):
    w = unanswered_storm(world)
    w.wait(hours=1)
    assert sent(w, "trigger").count(("trigger", "second")) == 1
    assert "(and 2 more in a page storm)" in w.notifications[-1].summary
    mends(w, "t5")
    mends(w, "t6")
    assert sent(w, "resolve") == []
    mends(w, "t7")
    assert sent(w, "resolve") == [("resolve", "pager"), ("resolve", "second")]


def test_acknowledging_any_of_its_incidents_answers_the_storm_page(world):
    w = unanswered_storm(world)
    w.command(Acknowledge("ops", "INC-7"))
    w.wait(hours=1)
    assert w.told("escalation") == []


def test_a_folded_incident_still_informs_those_who_asked(world):
    assert sent(storm(world, {"name": "t7", "inform": "other"}), "inform") == [("inform", "chat")]


def test_a_long_storm_is_updated_once_a_minute_even_after_a_restart(world):
    w = storm(world, count=25)
    earlier = len(w.deliveries)
    for number in range(25, 60):
        write(w, f"t{number}", good=False)
    w.restart()
    w.wait(minutes=5)
    times = [delivery.notification.at for delivery in w.deliveries[earlier:]]
    assert min(later - first for first, later in pairwise(times)) >= MINUTE
    assert w.deliveries[-1].key == keys(w, "trigger")[-1]
    assert w.deliveries[-1].notification.summary.startswith("Page storm: 55 more incidents")
