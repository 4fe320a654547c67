import pytest

from lineage_sentinel.model.commands import Acknowledge
from lineage_sentinel.model.time import MINUTE
from tests.support.on_call import breaks, keys, lines, mends, paging, sent, silence

LADDER = {"secondary": "second", "manager": "boss"}


def escalations(w):
    """Minutes after the first page, and the receiver."""
    triggers = (one for one in w.deliveries if one.action == "trigger")
    return [
        ((one.notification.at - w.pages[0].at) // MINUTE, one.receiver)
        for one in triggers
        if one.notification.kind == "escalation"
    ]


def paged(world, *datasets, team=LADDER, **more):
    w = world(paging(*datasets, team=team, **more), live=True)
    breaks(w, "orders")
    return w


@pytest.mark.parametrize(
    ("team", "expected"),
    [
        (LADDER, [(10, "second"), (20, "boss")]),
        (LADDER | {"escalate_after": "15m"}, [(15, "second"), (30, "boss")]),
        ({"manager": "boss"}, [(20, "boss")]),
        ({}, []),
    ],
)
def test_an_unanswered_page_climbs_the_ladder_and_every_rung_is_resolved(world, team, expected):
    w = paged(world, team=team)
    w.restart()
    w.wait(hours=2)
    assert escalations(w) == expected
    mends(w, "orders")
    assert keys(w, "resolve") == keys(w, "trigger")


def test_an_escalation_names_only_the_rungs_still_to_come(world):
    w = paged(world)
    w.wait(minutes=10)
    escalation = w.notifications[-1]
    assert escalation.summary.startswith("Not acknowledged in 10 min: orders has missing values")
    assert lines(escalation)["Escalation"][0] == "to the manager (boss) after 20 min"


def test_acknowledging_stops_it_and_tells_all_who_were_woken(world):
    w = paged(world)
    w.wait(minutes=10)
    assert w.command(Acknowledge("ops", "1")).done
    assert w.command(Acknowledge("late", "INC-1")).message == "ops has acknowledged INC-1"
    w.wait(hours=1)
    assert escalations(w) == [(10, "second")]
    assert sent(w, "acknowledge") == [("acknowledge", "pager"), ("acknowledge", "second")]


def test_recovery_stops_it(world):
    w = paged(world)
    mends(w, "orders")
    w.wait(hours=1)
    assert (w.paged, escalations(w)) == (["orders"], [])


def test_a_ticket_never_escalates_and_acknowledging_it_does_not_answer_a_later_page(world):
    w = paged(world, {"name": "orders", "severity": {"contract": "P2"}})
    w.wait(hours=1)
    w.command(Acknowledge("ops", "INC-1"))
    breaks(w, "mart", ["orders"])
    w.wait(minutes=10)
    assert w.told("ticket", "page", "escalation") == [
        (kind, "orders") for kind in ("ticket", "page", "escalation")
    ]


@pytest.mark.parametrize(("hears_acks", "count"), [(False, 0), (True, 2)])
def test_it_is_left_to_a_pagerduty_that_cannot_report_acknowledgements(world, hears_acks, count):
    rules = paging(team=LADDER)
    rules["receivers"]["pager"] = {"type": "pagerduty", "hears_acks": hears_acks}
    w = world(rules, live=True)
    breaks(w, "orders")
    w.wait(hours=1)
    assert len(escalations(w)) == count
    assert ("PagerDuty" in lines(w.pages[0])["Escalation"][0]) != hears_acks


def test_a_silence_pauses_it_and_it_starts_again_with_the_new_page(world):
    w = paged(world)
    silence(w, "orders", 60)
    w.wait(hours=3)
    assert w.pages[1].at == w.pages[0].at + 63 * MINUTE
    assert escalations(w) == [(73, "second"), (83, "boss")]


def test_a_lesser_breach_outside_the_silence_does_not_wake_the_secondary(world):
    w = paged(world, {"name": "mart", "severity": {"contract": "P2"}})
    breaks(w, "mart", ["orders"])
    silence(w, "orders", 120)
    w.wait(hours=1)
    assert escalations(w) == []
