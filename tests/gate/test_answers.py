"""What the gate says, on a virtual clock."""

from contextlib import nullcontext

import pytest

from lineage_sentinel.model.commands import Release
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Tick
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries import quarantine
from tests.support.world import NAMESPACE, World, at, dataset, day, event, name, project

PAYMENTS = {"name": "payments", "volume": {"expected": 1000}}


@pytest.fixture
def world(tmp_path):
    return World(tmp_path, project(PAYMENTS, reads=["payments"], tier="T1"), live=True)


def load(world, number, rows=1000, table="payments", **more):
    start = max(at(number + 1, "02:00"), world.now + SECOND)
    return world.run(table, start=start, window=day(number), rows=rows, **more)


def inquiry(world, table="payments", number=None, **more):
    window = None if number is None else "/".join(edge.isoformat() for edge in day(number))
    question = quarantine.Question(table, window=window, **more)
    return quarantine.GateRequest(
        question, world.log, lambda: nullcontext(world.view), world.command
    )


def ask(world, *question, **more):
    return inquiry(world, *question, **more).poll()


def state(answer):
    return "open" if answer["open"] else "pending" if answer["pending"] else "closed"


def test_a_bad_day_closes_its_own_window_only(world):
    load(world, 0)
    load(world, 1, rows=400)
    closed = ask(world, "payments", 1)
    assert (state(closed), closed["incident"]) == ("closed", "INC-1")
    assert "400 rows" in closed["reason"]
    assert closed["last_good"]["window"]["start"] == at(0).isoformat()
    load(world, 2)
    assert "other windows" in ask(world, "payments", 2)["reason"]
    assert [state(ask(world, "payments", n)) for n in (0, 1, 2, None)] == ["open", "closed"] * 2
    assert ask(world)["incident"] == "INC-1"
    load(world, 1)
    assert state(ask(world)) == "open"


def test_a_day_that_was_rewritten_badly_is_not_the_last_good_one(world):
    load(world, 0)
    load(world, 1)
    load(world, 1, rows=2000)
    assert ask(world)["last_good"]["window"]["start"] == at(0).isoformat()


def test_a_backfill_does_not_make_an_old_day_the_last_good_one(world):
    for number in (*range(6), *range(4)):
        load(world, number)
    assert ask(world)["last_good"]["window"]["start"] == at(5).isoformat()


@pytest.mark.parametrize(
    ("table", "why"),
    [("notes", "no contract"), ("paymnts", "no contract"), ("payments", "no event has named")],
)
def test_what_nothing_has_checked_is_open_and_says_why(world, table, why):
    load(world, 0, table="notes")
    answer = ask(world, table)
    assert answer["open"]
    assert why in answer["reason"]


def test_a_write_under_way_closes_its_window(world):
    load(world, 0)
    load(world, 1, end=None)
    assert [state(ask(world, "payments", n)) for n in (0, 1, None)] == ["open", *["pending"] * 2]
    load(world, 1)  # the first try was killed, and never said so
    assert state(ask(world)) == "open"


def test_the_very_first_write_closes_it_too(world):
    load(world, 0, end=None)
    assert state(ask(world)) == "pending"


def test_it_waits_for_the_warehouse_and_an_error_is_no_pass(tmp_path):
    rules = project(PAYMENTS, warehouses=[NAMESPACE])
    world = World(tmp_path, rules, live=True)
    world.run("payments")
    waiting = inquiry(world, wait=60 * SECOND)
    assert waiting.poll() is None
    world.answer(world.requests[0], Measurement(WAREHOUSE, world.now, rows=1000))
    assert state(waiting.poll()) == "open"
    world.run("payments")
    world.answer(world.requests[0], Measurement(WAREHOUSE, world.now, error="timed out"))
    assert state(answer := ask(world)) == "closed"
    assert "timed out" in answer["reason"]


def test_tests_that_normally_follow_are_awaited_by_the_readers_clock(world):
    world.run("orders")
    world.test("orders", email=True)
    world.run("orders")
    world.wait(minutes=9)
    assert state(ask(world, "orders")) == "pending"
    world.now += 61 * SECOND  # and the engine has had no tick
    assert state(ask(world, "orders")) == "open"


def test_a_named_run_is_awaited(world):
    assert state(ask(world, run="r1")) == "pending"
    load(world, 0)
    assert state(ask(world, run="r1")) == "pending"
    world.send(event("COMPLETE", "load", "r1", at(2), [], [dataset("payments", rows=1000)]))
    assert state(ask(world, run="r1")) == "open"
    world.send(event("FAIL", "load", "r2", at(3), [], ["payments"]))
    assert state(ask(world, run="r2")) == "closed"


def test_a_dags_run_stands_for_its_tasks_long_after_they_end(world):
    parent = {"run": {"runId": "dag-run"}, "job": {"namespace": "etl", "name": "dag"}}
    wrote = [dataset("payments", rows=1000)]
    world.send(event("COMPLETE", "dag.load", "r1", at(1), [], wrote, parent=parent))
    assert state(ask(world, run="dag-run")) == "open"
    world.wait(hours=5)
    assert state(ask(world, run="dag-run")) == "open"


def test_a_view_is_closed_with_every_table_under_it(tmp_path):
    world = World(tmp_path, project(PAYMENTS, PAYMENTS | {"name": "refunds"}), live=True)
    view = dataset("net", datasetType={"datasetType": "VIEW"})
    world.send(event("COMPLETE", "create", "r0", at(0), ["payments", "refunds"], [view]))
    for table in ("payments", "refunds"):
        load(world, 0, rows=1, table=table)
    assert state(ask(world, "net")) == "closed"
    assert [hold.has_turned_away for hold in Quarantine(world.snapshot).all()] == [True, True]


def test_turning_a_reader_away_pages_and_is_logged_once(world):
    load(world, 0, rows=400)
    world.wait(minutes=3)
    assert (world.told("ticket"), world.pages) == ([("ticket", "payments")], [])
    ask(world, "payments", 1)
    assert not world.pages
    ask(world)
    head = world.log.head()
    ask(world)
    assert (world.paged, world.log.head()) == (["payments"], head)


def test_a_release_opens_it_and_is_named(world):
    load(world, 0, rows=400)
    world.command(Release("on-call", name("payments"), "a holiday"))
    assert "released by on-call" in ask(world)["reason"]


def test_an_acknowledged_event_counts_even_if_the_engine_is_behind(world, monkeypatch):
    load(world, 0)
    world.log.append([(world.now, Tick())])
    waiting = inquiry(world)
    assert waiting.poll() is None
    monkeypatch.setattr(quarantine, "CATCH_UP", 0 * SECOND)
    assert state(ask(world)) == "pending"
    world.driver.step()
    assert state(waiting.poll()) == "open"


def test_a_store_that_nothing_watches_never_says_yes(world):
    load(world, 0)
    load(world, 1, rows=400)
    world.now += 3600 * SECOND
    assert state(ask(world, "payments", 1)) == "closed"
    with pytest.raises(UnavailableError, match="no server has watched"):
        ask(world, "payments", 0)


def test_times_are_in_the_projects_zone_as_soon_as_it_is_loaded(world):
    gate = Gate(world.snapshot)
    world.load(project(PAYMENTS, timezone="Asia/Kolkata"))
    load(world, 0, end=None)
    assert gate.ask(name("payments"), None, None).reason.endswith("since 2026-03-03 07:30 IST")
