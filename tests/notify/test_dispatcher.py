import logging
from contextlib import contextmanager

import httpx
import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify import dispatcher, http
from lineage_sentinel.store import outbox
from tests.support.standins import ROUTING_KEY
from tests.support.waiting import wait_until


def test_a_stuck_key_keeps_its_order_and_blocks_no_other(rig):
    rig.pager.fail(None)
    rig.queue("pager", "trigger", "a", "b")
    rig.queue("pager", "acknowledge", "a", "b")
    rig.deliver()
    assert rig.events == ["trigger b", "acknowledge b"]
    rig.deliver(1)
    assert rig.events[2:] == ["trigger a", "acknowledge a"]
    assert rig.pager.acknowledged == ["b", "a"]


def test_back_off_doubles_up_to_a_minute_and_a_trigger_never_expires(rig):
    rig.pager.fail(500, times=9)
    rig.queue("pager", "trigger", "a")
    rig.deliver()
    for tries, wait in enumerate([1, 2, 4, 8, 16, 32, 60], start=1):
        rig.deliver(wait - 0.5)
        assert len(rig.pager.requests) == tries
        rig.deliver(0.5)
    rig.deliver(30 * 86400)
    rig.deliver(60)
    assert rig.events == ["trigger a"]


def test_a_failing_update_expires_and_lets_the_resolve_through(rig):
    rig.queue("pager", "trigger", "a")
    rig.deliver()
    rig.pager.fail(500)
    rig.queue("pager", "update", "a")
    rig.queue("pager", "resolve", "a")
    rig.deliver(3600)
    assert rig.states("a") == ["sent", "expired", "sent"]


@pytest.mark.parametrize("header", [30, "Mon, 02 Mar 2026 02:30:30 GMT", "nan", None])
def test_a_429_holds_back_newer_rows_too(rig, header):
    rig.chat.fail(429, retry_after=header)
    rig.queue("chat", "trigger", "a")
    rig.deliver()
    rig.queue("chat", "trigger", "b")
    rig.deliver(29)
    assert len(rig.chat.requests) == 1
    rig.deliver(1)
    assert len(rig.chat.messages) == 2


def test_a_storm_stays_under_each_rate_limit(rig):
    rig.queue("pager", "inform", *map(str, range(65)))
    rig.queue("chat", "trigger", *map(str, range(20)))
    for _ in range(80):
        rig.deliver(1)
    assert rig.outbox.backlog() == (0, None)
    assert {request.status for request in rig.pager.requests + rig.chat.requests} == {200, 202}


def test_a_page_overtakes_whatever_the_rate_limit_holds_back(rig):
    rig.queue("chat", "inform", *"abcde")
    rig.deliver()
    rig.queue("chat", "trigger", "ticket", severity=Severity.P2)
    rig.queue("chat", "trigger", "page", summary="the page")
    rig.deliver(1)
    assert len(rig.chat.messages) == 4
    assert "the page" in rig.chat.texts[-1]


def test_a_handover_waits_for_the_new_page_and_not_for_its_copy_in_chat(rig):
    rig.queue("pager", "trigger", "old")
    rig.deliver()
    rig.pager.fail(500)
    rig.queue("pager", "resolve", "old", after="new")
    rig.queue("chat", "trigger", "new")
    rig.queue("pager", "trigger", "new")
    rig.deliver()
    assert rig.events == ["trigger old"]
    rig.deliver(1)
    assert rig.events == ["trigger old", "trigger new", "resolve old"]


def test_the_old_page_stays_open_for_as_long_as_a_refused_new_one_would(rig):
    rig.pager.fail(400)
    rig.queue("pager", "trigger", "new", "old")
    rig.queue("pager", "resolve", "old", after="new")
    rig.deliver()
    rig.deliver(86400)
    assert rig.events == ["trigger old"]
    rig.queue("pager", "resolve", "new")
    rig.deliver()
    assert not rig.pager.open_alerts


def test_handing_back_and_forth_does_not_deadlock(rig):
    rig.queue("pager", "trigger", "a")
    for old, new in ["ab", "ba", "ab"]:
        rig.queue("pager", "trigger", new)
        rig.queue("pager", "resolve", old, after=new)
    rig.deliver()
    assert list(rig.pager.open_alerts) == [(ROUTING_KEY, "b")]


def test_a_resolve_does_not_wait_for_a_trigger_that_was_never_queued(rig):
    rig.queue("pager", "resolve", "old", after="new")
    rig.deliver()
    assert rig.events == ["resolve old"]


def test_a_refusal_logs_the_whole_page_and_no_secret(rig, caplog):
    caplog.set_level(logging.DEBUG)
    rig.pager.fail(400, text=f"unknown {ROUTING_KEY}")
    rig.chat.fail(404, text=f"cannot POST {rig.chat.path}")
    rig.queue("pager", "trigger", "a")
    rig.queue("chat", "trigger", "a")
    rig.deliver()
    rig.deliver(600)
    assert rig.states("a") == ["refused", "refused"]
    errors = [record.message for record in caplog.records if record.levelname == "ERROR"]
    assert ["usually 3%" in error for error in errors] == [True, True]
    for secret in (ROUTING_KEY, rig.chat.path.rpartition("/")[2]):
        assert secret not in caplog.text + str(rig.outbox.states(["a"]))


def test_a_receiver_that_hangs_costs_one_timeout_in_a_pass(rig, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", httpx.Timeout(5, read=0.2))
    rig.pager.hang()
    rig.queue("pager", "trigger", *"abc")
    rig.queue("console", "trigger", "d")
    rig.deliver()
    assert [state.attempts for state in rig.outbox.states([*"abcd"])] == [1, 0, 0, 1]


def test_a_receiver_that_hangs_delays_no_other(rig, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL", 600)
    rig.pager.hang()
    rig.dispatcher.start()
    rig.queue("pager", "trigger", "a")
    rig.dispatcher.wake()
    wait_until(lambda: rig.pager.requests)
    rig.queue("chat", "trigger", "a")
    rig.dispatcher.wake()
    wait_until(lambda: rig.chat.messages, seconds=5)
    assert not rig.pager.triggers


def test_a_lost_store_is_survived_and_repeats_no_message(rig, monkeypatch):
    monkeypatch.setattr(dispatcher, "POLL", 0.01)
    rig.queue("chat", "trigger", "a", "b")
    writing, outages = rig.database.writing, iter(range(3))

    @contextmanager
    def failing_at_first():
        if next(outages, None) is not None:
            raise UnavailableError("the store is gone")
        with writing() as connection:
            yield connection

    monkeypatch.setattr(rig.database, "writing", failing_at_first)
    rig.dispatcher.start()
    wait_until(lambda: len(rig.chat.messages) >= 2)
    rig.dispatcher.stop()
    assert len(rig.chat.messages) == 2
    assert rig.outbox.backlog() == (0, None)


def test_a_storms_updates_are_each_read_only_a_few_times(rig, monkeypatch):
    read, decode = [], outbox._decode
    monkeypatch.setattr(outbox, "_decode", lambda body: read.append(1) or decode(body))
    rig.queue("console", "trigger", "a")
    rig.queue("console", "update", *"a" * 100)
    rig.deliver()
    assert set(rig.states("a")) == {"sent"}
    assert len(read) < 5 * 100
