import pytest

from lineage_sentinel.config.receivers import ConsoleSettings, SlackSettings
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.notify import dispatcher
from tests.support.waiting import wait_until


@pytest.fixture
def rig(rig_on_each_store):
    rig_on_each_store.restart(fallback="chat")
    return rig_on_each_store


def sent(rig, key="a"):
    states = rig.outbox.states([key])
    return [f"{one.action} {one.receiver}" for one in states if one.state == "sent"]


def test_a_refused_page_falls_over_at_once_and_the_rest_follows_it(rig):
    rig.pager.fail(400)
    rig.queue("pager", "trigger", "a", fallbacks=("console",))
    rig.deliver()
    assert "could not be delivered to pager" in rig.chat.texts[0]
    rig.restart()  # the project no longer names a fallback
    rig.queue("pager", "update", "a")
    rig.queue("pager", "resolve", "a")
    rig.deliver(5)
    assert sent(rig) == ["trigger chat", "resolve pager", "update chat", "resolve chat"]


def test_a_page_falls_over_once_after_a_minute_and_is_still_tried(rig):
    rig.pager.fail(500, times=4)
    rig.queue("pager", "trigger", "a")
    rig.queue("pager", "update", "a")
    rig.deliver()
    rig.deliver(59)
    assert sent(rig) == []
    rig.deliver(1)
    assert sent(rig) == ["trigger chat", "update chat"]
    for _ in range(3):
        rig.restart(fallback="chat")
        rig.deliver(60)
    assert sent(rig) == ["trigger pager", "update pager", "trigger chat", "update chat"]


def test_a_ticket_does_not_fall_over(rig):
    rig.pager.fail(400)
    rig.queue("pager", "trigger", "a", severity=Severity.P2)
    rig.deliver()
    assert rig.states("a") == ["refused"]


def test_a_chain_is_followed_to_its_end(rig):
    rig.others = {
        "chat": SlackSettings(url=rig.chat.url, fallback="last"),
        "last": ConsoleSettings(),
    }
    rig.restart(fallback="chat")
    rig.pager.fail(400, times=2)
    rig.chat.fail(404, times=2)
    for action in ("trigger", "resolve"):
        rig.queue("pager", action, "a")
        rig.deliver()
    assert sent(rig) == ["trigger last", "resolve last"]


def test_with_none_named_the_teams_other_receivers_get_it_once_each(rig):
    rig.restart()
    rig.pager.fail(400)
    rig.chat.fail(404)
    for receiver in ("pager", "chat"):
        rig.queue(receiver, "trigger", "a", fallbacks=("pager", "chat", "console"))
    rig.deliver()
    rig.deliver(600)
    assert rig.states("a") == ["refused", "refused", "sent"]


def test_our_own_downtime_is_no_reason_to_fall_over(rig):
    rig.others = {"chat": SlackSettings(url=rig.chat.url, fallback="console")}
    rig.restart()
    rig.queue("chat", "trigger", *"bcda")  # one more than the rate limit lets through at once
    rig.deliver(3600)
    rig.deliver(1)
    assert sent(rig) == ["trigger chat"]


def test_a_page_that_is_over_wakes_nobody_and_is_closed_where_it_fell(rig):
    rig.pager.fail(500, times=2)
    rig.queue("pager", "trigger", "a")
    rig.deliver()
    rig.deliver(60)
    rig.queue("pager", "resolve", "a")
    rig.deliver()
    assert sent(rig) == ["trigger chat", "resolve chat"]
    rig.deliver(60)
    assert rig.events == ["resolve a"]  # in case a try got through unanswered


def test_a_page_that_is_over_does_not_fall_over_and_reaches_chat_as_history(rig):
    rig.chat.fail(500)
    rig.queue("chat", "trigger", "a", fallbacks=("pager",))
    rig.deliver()
    rig.queue("chat", "resolve", "a", kind=Kind.RESOLVE)
    rig.deliver(600)
    assert rig.chat.messages[0]["text"].startswith(
        "P1 UPDATE · INC-1 · team payments: Already over"
    )
    assert sent(rig) == ["trigger chat", "resolve chat"]


def test_a_late_page_is_not_over_while_the_one_that_replaces_it_has_reached_nobody(rig):
    rig.restart()
    rig.pager.fail(500)
    rig.pager.fail(400)
    rig.queue("pager", "trigger", "old", "new")
    rig.queue("pager", "resolve", "old", after="new")
    rig.deliver()
    rig.deliver(120)
    assert rig.events == ["trigger old"]


def test_a_page_falls_over_while_its_receiver_is_stuck_in_a_call(rig, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL", 0.01)
    rig.pager.fail(500)
    rig.queue("pager", "trigger", "a")
    rig.deliver()
    rig.pager.hang()
    rig.now += MINUTE
    rig.dispatcher.start()
    wait_until(lambda: rig.chat.messages, seconds=5)
    assert not rig.pager.triggers
