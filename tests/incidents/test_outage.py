"""After the sentinel's own downtime, and while a broker holds a backlog."""

import json
from datetime import timedelta

from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.commands import EndSilence
from lineage_sentinel.model.log import Backlog, Downtime
from tests.support.on_call import breaks, lines, paging, sent, silence
from tests.support.world import at, event

HOURLY = {"name": "orders", "freshness": {"max_age": "1h"}}
BY_NINE = {"name": "t*", "freshness": {"by": "09:00"}}


def comes_back(w, time):
    w.now = time
    w.restart()
    w.enter(Downtime())


def land(w, tables, time):
    events = (event("COMPLETE", f"build.{t}", w.new_run(), time, [], [t]) for t in tables)
    w.now = max(w.now, time)
    w.enter(*(parse_event(json.dumps(one).encode()) for one in events))


def test_six_hours_and_200_deadlines_give_one_notice_and_then_only_what_is_still_late(world):
    tables = [f"t{number:03}" for number in range(200)]
    w = world(paging({"name": "t*", "freshness": {"by": "06:00"}}), live=True)
    land(w, tables, at(0, "04:00"))
    w.until(at(1, "02:00"))
    comes_back(w, at(1, "08:00"))
    (notice,) = w.notifications
    assert notice.summary == "Lineage Sentinel was down for 6 h, from 2026-03-03 02:00 UTC"
    assert lines(notice)["The gap"][0].startswith("200 deadlines passed")
    assert sent(w, "trigger", "inform") == [("inform", "chat"), ("inform", "tickets")]
    w.wait(minutes=5)
    land(w, tables[2:], at(1, "04:00"))
    w.until(at(1, "08:09"))
    assert w.paged == []
    w.until(at(1, "08:15"))
    assert w.paged == ["t000", "t001"]


def test_if_nothing_is_sent_again_the_200_do_not_page_one_by_one(world):
    w = world(paging({"name": "t*", "freshness": {"by": "06:00"}}))
    land(w, [f"t{number:03}" for number in range(200)], at(0, "04:00"))
    w.until(at(1, "02:00"))
    comes_back(w, at(1, "08:00"))
    w.wait(minutes=15)
    assert len(w.pages) == 1


def test_bad_data_does_not_wait_for_the_grace(world):
    w = world(paging())
    comes_back(w, at(0, "06:00"))
    breaks(w, "orders")
    assert w.paged == ["orders"]


def test_a_silence_that_ended_in_the_gap_waits_for_the_missed_events_too(world):
    w = world(paging(HOURLY))
    w.run("orders", minutes=0)
    silence(w, "orders", 180)
    w.until(at(0, "02:00"))
    comes_back(w, at(0, "06:00"))
    land(w, ["orders"], at(0, "05:50"))
    w.wait(minutes=20)
    assert w.paged == []


def test_the_secondary_and_the_manager_are_not_woken_together(world):
    w = world(paging(team={"secondary": "second", "manager": "boss"}))
    breaks(w, "orders")
    comes_back(w, at(0, "06:00"))
    w.wait(hours=1)
    times = [one.at for one in w.notifications if one.kind == "escalation"]
    assert times == [at(0, "06:00"), at(0, "06:10")]


def test_a_server_that_keeps_going_down_gives_one_notice_and_pages_once_it_stays_up(world):
    w = world(paging(HOURLY))
    w.run("orders", minutes=0)
    comes_back(w, at(0, "06:00"))
    for _ in range(5):
        comes_back(w, w.now + timedelta(minutes=7))
    w.wait(minutes=10)
    assert w.told() == [("ticket", None), ("page", "orders")]


def due_at_nine(world, *tables):
    w = world(paging(BY_NINE))
    land(w, tables, at(0, "08:00"))
    w.until(at(1, "08:58"))
    return w


def stays_behind(w, until, consumer="a"):
    while w.now < until:
        w.enter(Backlog(consumer, True))
        w.wait(seconds=30)


def test_lateness_waits_for_a_backlog_and_then_only_what_is_still_late_pages(world):
    w = due_at_nine(world, "t_queued", "t_late")
    stays_behind(w, at(1, "09:02"))
    w.restart()
    land(w, ["t_queued"], at(1, "08:59"))
    assert w.paged == []
    w.enter(Backlog("a", False))
    assert [(page.root.name, page.at) for page in w.pages] == [("t_late", at(1, "09:02"))]
    w.wait(hours=1)
    assert w.paged == ["t_late"]


def test_lateness_waits_five_minutes_at_the_most_however_many_are_behind_in_turn(world):
    w = due_at_nine(world, "t")
    for minute in range(0, 20, 2):
        stays_behind(w, at(1, f"09:{minute:02}"), f"consumer {minute}")
    assert [page.at for page in w.pages] == [at(1, "09:05")]


def test_a_backlog_that_began_long_ago_still_holds_a_deadline(world):
    w = world(paging(BY_NINE))
    land(w, ["t"], at(0, "08:00"))
    w.until(at(1, "08:45"))
    stays_behind(w, at(1, "09:04"))
    land(w, ["t"], at(1, "08:59"))
    stays_behind(w, at(1, "09:10"))
    assert w.told() == []


def test_lateness_waits_for_every_consumer(world):
    w = due_at_nine(world, "t")
    stays_behind(w, at(1, "09:01"))
    w.enter(Backlog("b", True), Backlog("a", False))
    w.wait(seconds=20)
    assert w.paged == []
    w.enter(Backlog("b", False))
    assert w.paged == ["t"]


def test_a_server_that_died_while_behind_is_soon_forgotten(world):
    w = due_at_nine(world, "t")
    w.until(at(1, "08:59:30"))
    w.enter(Backlog("a", True))
    w.wait(hours=1)
    assert [page.at for page in w.pages] == [at(1, "09:01")]


def test_a_deadline_that_passed_during_a_short_restart_waits_for_the_queue(world):
    w = due_at_nine(world, "t_queued", "t_late")
    w.now = at(1, "09:02")
    w.restart()
    stays_behind(w, at(1, "09:06"))
    land(w, ["t_queued"], at(1, "08:59"))
    w.enter(Backlog("a", False))
    assert w.told() == [("page", "t_late")]


def test_bad_data_does_not_wait_for_a_backlog(world):
    w = world(paging())
    w.enter(Backlog("a", True))
    w.run("orders", minutes=0)
    w.test("orders", email=False)
    assert w.paged == ["orders"]


def test_a_queued_write_that_does_not_meet_the_deadline_does_not_lose_the_page(world):
    w = due_at_nine(world, "t")
    stays_behind(w, at(1, "09:01"))
    land(w, ["t"], at(0, "23:00"))
    w.enter(Backlog("a", False))
    assert w.paged == ["t"]


def test_hours_of_queued_writes_page_nobody_on_their_way_in(world):
    w = world(paging(HOURLY))
    w.run("orders", minutes=0)
    comes_back(w, at(0, "06:00"))
    w.enter(Backlog("a", True))
    for hour in range(6):
        land(w, ["orders"], at(0, f"{hour}:50"))
    w.enter(Backlog("a", False))
    w.wait(minutes=20)
    (notice,) = w.notifications
    assert "sent to a broker waited there" in lines(notice)["The gap"][1]


def test_a_drained_backlog_neither_shortens_nor_lengthens_the_grace(world):
    w = due_at_nine(world, "t")
    comes_back(w, at(1, "10:00"))
    w.enter(Backlog("a", True), Backlog("a", False))
    stays_behind(w, at(1, "10:20"))
    assert [page.at for page in w.pages] == [at(1, "10:10")]


def test_a_silence_may_be_ended_while_its_end_waits(world):
    w = world(paging())
    silence(w, "orders", 1)
    stays_behind(w, at(0, "00:02"))
    assert w.command(EndSilence("ana", "SIL-1")).done
    w.enter(Backlog("a", False))
    assert w.snapshot.state.silences == {}
