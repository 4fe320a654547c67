"""What `backfill apply` runs, what stops it, and what it leaves behind."""

import io
import json
import sys
from datetime import timedelta

import pytest

from lineage_sentinel.queries.on_call import now_summary
from tests.support.shop import JOB, PARENTS, ROWS, Shop, states, step_of
from tests.support.world import at

ALL_DONE = dict.fromkeys(PARENTS, "done")
SECOND = timedelta(seconds=1)


@pytest.fixture
def new(tmp_path):
    shop = Shop(tmp_path)
    yield shop
    shop.database.close()


@pytest.fixture
def shop(new):
    new.past()
    return new


@pytest.fixture
def answer(monkeypatch):
    def type_in(keys):
        monkeypatch.setattr(sys, "stdin", io.StringIO(keys))
        monkeypatch.setattr(sys.stdin, "isatty", lambda: True)

    return type_in


def test_it_repairs_in_order_lifts_the_quarantines_and_resolves_the_incident(new):
    new.past(bad=(1, 2), days=4)
    assert new.ask("quarantine", "list")["quarantines"]

    status = new.apply()

    place = new.journal.index
    for table, parent in list(PARENTS.items())[1:]:
        assert place(("end", parent, "2026-03-04")) < place(("start", table, "2026-03-03"))
    assert sorted(new.ran) == sorted([*PARENTS] * 2)
    assert (status["state"], status["incident_status"]) == ("done", "resolved")
    assert not new.bad_tables
    assert not new.ask("quarantine", "list")["quarantines"]
    assert new.paged == ["orders"]

    assert new.apply() == status == new.ask("backfill", "status", "INC-1")
    assert len(new.ran) == 8


@pytest.mark.parametrize("limit", [1, 2])
def test_as_many_steps_run_at_once_as_the_limit_allows(shop, limit):
    running = [0]
    shop.drive(
        lambda what, _: running.append(running[-1] + (what == "started") * 2 - 1), concurrency=limit
    )
    assert max(running) == limit


def test_nothing_runs_without_consent(shop, answer):
    dry = shop.ask("backfill", "apply", "INC-1", "--dry-run")
    assert dry["steps"] == shop.ask("backfill", "plan", "INC-1")["steps"]
    assert shop.cli("backfill", "apply", "INC-1")[0] == 2
    assert "--yes" in shop.said
    answer("")
    assert shop.cli("backfill", "apply", "INC-1")[0] == 1
    answer("n\n")
    assert "nothing was run" in shop.ask("backfill", "apply", "INC-1")["reason"]
    assert "Wave 1" in shop.said
    assert (shop.ran, shop.ask("backfill", "status", "INC-1")["state"]) == ([], "not started")

    answer("y\n")
    assert shop.cli("backfill", "apply", "INC-1")[0] == 0


@pytest.mark.parametrize("asked", [False, True], ids=["--approve", "the prompt"])
def test_a_full_refresh_waits_for_approval(new, answer, asked):
    refresh = [*JOB, "daily", "orders", "2026-03-03"]
    new.jobs["daily"] = {"writes": "merge", "run": {"command": ["false"], "full_refresh": refresh}}
    new.past()

    assert states(new.apply()) == ALL_DONE | {"daily": "waiting", "report": "waiting"}
    assert "--approve" in new.said
    new.fill("report", 2)

    answer("y\ny\n")
    assert new.cli("backfill", "apply", "INC-1", *([] if asked else ["-y", "--approve"]))[0] == 0
    assert not new.bad_tables


def test_an_approved_apply_that_halts_does_not_ask_for_approval(new):
    new.jobs["daily"] = {"writes": "merge", "run": {"command": ["false"], "full_refresh": ["true"]}}
    new.past()
    new.flag("orders", "fail")

    status = new.apply("--approve")

    assert (states(status)["orders"], states(status)["daily"]) == ("failed", "waiting")
    assert "--approve" not in json.dumps(status) + new.said
    assert "--approve" in json.dumps(new.ask("backfill", "status", "INC-1"))
    [repair] = now_summary(new.view)["repairs"]
    assert (repair["state"], repair["reason"].partition(":")[0]) == ("halted", "build.orders")


def test_a_failed_check_halts_its_branch_only_and_is_never_retried_by_itself(shop):
    shop.flag("daily", "spoil")
    for _ in range(2):
        status = shop.apply()
        assert states(status) == ALL_DONE | {"daily": "rejected", "report": "waiting"}
        assert sorted(shop.ran) == ["daily", "orders", "side"]
        assert f"--retry {step_of(status, 'daily')}" in json.dumps(status)

    shop.apply("--retry", step_of(status, "daily"))
    assert shop.ran[3:] == ["daily"]

    shop.flag("daily", "spoil", on=False)
    assert states(shop.apply("--retry", step_of(status, "daily"))) == ALL_DONE
    assert not shop.bad_tables


def test_releasing_a_rejected_output_lets_its_branch_go_on(shop):
    shop.flag("daily", "spoil")
    shop.apply()
    assert shop.cli("quarantine", "release", "daily", "--reason", "expected")[0] == 0
    shop.apply()
    assert shop.ran[3:] == ["report"]


def test_a_run_that_failed_is_tried_once_in_each_apply(shop):
    shop.flag("daily", "fail")
    status = shop.apply()
    assert states(status) == ALL_DONE | {"daily": "failed", "report": "waiting"}
    assert "the disk is full" in json.dumps(status)
    assert shop.cli("backfill", "status", "INC-1")[0] == 1

    shop.flag("daily", "fail", on=False)
    assert states(shop.apply()) == ALL_DONE
    assert shop.ran[3:] == ["daily", "report"]


@pytest.mark.parametrize("is_waived", [False, True])
def test_an_output_that_cannot_be_checked_holds_its_dependants_and_is_not_run_again(new, is_waived):
    new.datasets["daily"]["table"] = "mirror"
    new.past()
    status = new.apply()
    assert states(status) == ALL_DONE | {"daily": "unchecked", "report": "waiting"}

    if not is_waived:
        new.sql("create view mirror as select * from daily")
    assert new.apply(*["--assume-done", step_of(status, "daily")] * is_waived)["state"] == "done"
    assert new.ran[3:] == ["report"]


def test_a_check_of_the_whole_table_waits_for_its_last_window(new):
    del new.datasets["daily"]["partition_by"]
    new.past(bad=(1, 2), days=4)
    assert new.apply()["state"] == "done"
    assert not new.ask("quarantine", "list")["quarantines"]


def test_a_rerun_s_own_event_is_taken_for_the_window_that_was_asked_for(shop):
    def emit(what, table):
        if what == "started":
            shop.arrive(*shop.run_of(table, None, shop.now + SECOND))

    shop.drive(emit)

    assert sorted(shop.ran) == sorted(PARENTS)
    assert shop.statuses == {"orders": "resolved"}


def test_its_own_bad_write_is_silent_until_it_ends_and_no_longer(shop):
    shop.flag("daily", "spoil")
    meanwhile = []

    shop.drive(lambda *_: meanwhile.append(shop.paged))

    assert meanwhile[-1] == ["orders"]
    assert shop.paged == ["orders", "daily"]


def test_a_real_fault_in_today_s_write_of_the_same_table_still_pages(shop):
    meanwhile = []

    def watch(what, table):
        if (what, table) == ("started", "daily"):
            shop.arrive(*shop.run_of("orders", 3, shop.now + SECOND))
            shop.arrive(*shop.run_of("daily", 3, shop.now + SECOND, nulls=ROWS))
        meanwhile.append(shop.paged)

    shop.drive(watch, concurrency=1)

    assert meanwhile[-1] == ["orders", "daily"]
    assert shop.statuses == {"orders": "resolved", "daily": "open"}


def test_new_taint_extends_the_plan_and_it_says_so(new):
    new.jobs["report"]["lookback"] = "2d"
    new.past()
    heard = []

    def watch(what, table):
        heard.append(what)
        if (what, table) == ("started", "orders"):
            new.fill("daily", 3)
            new.arrive(*new.run_of("report", 3, new.now + SECOND))

    new.drive(watch)

    assert heard.count("extended") == 1
    assert new.journal[-1] == ("end", "report", "2026-03-05")
    assert new.statuses == {"orders": "resolved"}


class TestABadSource:
    @pytest.fixture
    def shop(self, new):
        new.past(bad=(2,), source=True)
        return new

    def test_stops_it_until_a_person_says_that_it_is_corrected(self, shop):
        assert "--restoration now" in shop.apply()["reason"]
        assert not shop.ran

        shop.fill("raw", 2)
        assert shop.apply("--restoration", "now")["incident_status"] == "resolved"
        assert not shop.bad_tables

    def test_is_known_to_be_corrected_from_its_tests(self, shop):
        shop.fill("raw", 2)
        today = shop.run_of("orders", 3, at(4, "02:00"))
        shop.replay([*today, shop.tested("raw", at(4, "02:30"), True)])
        assert shop.apply()["incident_status"] == "resolved"
        assert not shop.bad_tables

    def test_is_known_to_be_corrected_from_the_warehouse(self, new):
        new.datasets["raw"] = {"null_rate": {"columns": {"email": "0%"}}}
        new.tested = new.counted
        new.past(bad=(2,), source=True)
        assert "raw is still bad" in new.apply()["reason"]

        new.fill("raw", 2)
        assert new.apply()["incident_status"] == "resolved"
        assert not new.bad_tables

    def test_is_not_excused_by_an_earlier_restoration_when_it_goes_bad_again(self, shop):
        shop.flag("orders", "fail")
        shop.apply("--restoration", "now")
        shop.replay([shop.tested("raw", shop.now + timedelta(minutes=5), False)])

        assert "gone bad again" in shop.apply()["reason"]
        assert shop.ran == ["orders"]
        assert shop.statuses["raw"] == "open"


def test_a_fault_that_a_person_reported_is_resolved_by_its_repair(new):
    new.past(bad=())
    new.cli("incidents", "open", "daily", "--reason", "the totals look low")
    assert new.apply()["incident_status"] == "resolved"
    assert new.ran == ["daily", "report"]


def test_a_named_window_needs_no_incident_and_is_not_done_twice(new):
    new.past(bad=())
    window = ("--dataset", "daily", "--from", "2026-03-04", "--to", "2026-03-05")

    status = new.apply(subject=window)

    assert new.apply(subject=window) == status == new.ask("backfill", "status", status["id"])
    assert new.journal[::2] == [("start", one, "2026-03-04") for one in ("daily", "report")]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give an INCIDENT"),
        (["INC-1", "--dataset", "daily"], "give an INCIDENT"),
        (["--dataset", "daily", "--from", "2026-03-04", "--to", "2026-03-04"], "exclusive"),
        (["INC-1", "--retry", "daily"], "no step daily"),
        (["BF-000000"], "no backfill"),
    ],
)
def test_a_request_that_makes_no_sense_is_turned_down(shop, arguments, complaint):
    assert shop.cli("backfill", "apply", *arguments, "--yes")[0] == 2
    assert complaint in shop.said
