"""However an apply is cut short or doubled, no step runs twice unless a person says so."""

import os
import signal
import sys
from datetime import timedelta
from unittest.mock import Mock

import pytest
import typer

from lineage_sentinel.model.commands import FinishTask
from lineage_sentinel.runners import applying
from lineage_sentinel.runners.applying import HaltedError
from lineage_sentinel.server.service import Service
from tests.support.shop import PARENTS, Shop, states, step_of
from tests.support.waiting import wait_until

WINDOW = ("--dataset", "daily", "--from", "2026-03-03", "--to", "2026-03-04")


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.past()
    yield shop
    shop.database.close()


def assert_each_ran_once(shop):
    assert sorted(shop.ran) == sorted(PARENTS)
    assert not shop.bad_tables
    assert shop.statuses == {"orders": "resolved"}


@pytest.mark.parametrize("arrives", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("count", [1, 2, 3], ids=["hold", "claim", "finish"])
def test_killed_at_any_entry_of_the_ledger_it_resumes(shop, count, arrives):
    assert shop.kill_at(count, arrives=arrives)
    shop.drive()
    assert_each_ran_once(shop)


def test_a_run_outlives_the_killing_of_its_apply_s_whole_group(shop):
    shop.flag("orders", "wait")
    with shop.spawn() as first:
        try:
            wait_until(lambda: shop.ran, "a job to run", log=lambda: shop.journal)
            assert shop.ask("backfill", "status", "INC-1")["state"] == "running"
            assert "is applying INC-1 already" in shop.apply()["reason"]
            shop.apply(subject=("--dataset", "orders", *WINDOW[2:]))
            assert "apply INC-1 first" in shop.said
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    assert "interrupted" in shop.ask("backfill", "status", "INC-1")["reason"]
    assert [one["state"] for one in shop.ask("report", "handoff")["backfills"]] == ["halted"]

    shop.flag("orders", "wait", on=False)
    shop.apply()
    assert_each_ran_once(shop)


def test_what_another_apply_did_while_this_one_asked_is_not_done_again(shop, monkeypatch):
    good_day = ("--dataset", "daily", "--from", "2026-03-02", "--to", "2026-03-03")
    monkeypatch.setattr(sys, "stdin", Mock(isatty=lambda: True))
    monkeypatch.setattr(typer, "confirm", lambda *_, **__: shop.apply(subject=good_day))
    server = Service(shop.view.project, shop.database)
    server.start()
    try:
        assert shop.cli("backfill", "apply", *good_day)[0] == 0
    finally:
        server.stop()
    assert shop.ran == ["daily", "report"]


def test_an_apply_that_stalls_and_is_taken_over_does_no_more(shop, monkeypatch):
    monkeypatch.setattr(applying, "LOCK_TIME", timedelta(0))  # so it is always due to renew

    def around(command, send):
        outcome = send(command)
        if isinstance(command, FinishTask):
            monkeypatch.setattr(applying, "this_process", lambda: "elsewhere 1")
            monkeypatch.setattr(applying, "is_being_applied", lambda *_: False)
            shop.drive()
        return outcome

    with pytest.raises(HaltedError, match="taken over"):
        shop.drive(around=around)
    assert_each_ran_once(shop)


@pytest.mark.parametrize(("option", "runs"), [("--retry", 2), ("--assume-done", 1)])
def test_an_unknown_outcome_is_left_to_a_person(shop, option, runs):
    shop.flag("daily", "vanish")
    shop.apply()
    shop.flag("daily", "vanish", on=False)

    status = shop.apply("--approve")
    shop.apply(subject=WINDOW)

    assert (states(status)["daily"], states(status)["report"]) == ("unknown", "waiting")
    assert sorted(shop.ran) == ["daily", "orders", "side"]
    assert shop.apply(option, step_of(status, "daily"))["state"] == "done"
    assert shop.ran.count("daily") == runs


def test_a_task_left_running_does_not_take_tomorrow_s_run_for_its_own(shop):
    shop.kill_at(3, arrives=False)
    shop.replay(shop.run_of("orders", None, shop.now + timedelta(days=1)))
    assert shop.view.snapshot.write_history.latest(shop.view.dataset("orders")).backfill is None
