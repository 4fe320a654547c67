import json

import pytest

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.events.parse import read_event
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.log import Served
from lineage_sentinel.model.time import DAY
from lineage_sentinel.server.replay import replay
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import load_state
from tests.support.world import at, dataset, event, project

RULES = Rules.from_document(
    project({"name": "t", "freshness": {"by": "09:00"}, "suite": "t.json"}, reads=["t"])
)


@pytest.fixture
def store():
    with throwaway_store() as database:
        yield database


def read(said):
    return read_event(json.dumps(said).encode(), "line 1")


def landed(time, table="t"):
    return read(event("COMPLETE", f"build.{table}", time.isoformat(), time, [], [table]))


def told(result):
    return [(one.at, one.kind) for one in result.notifications if one.kind != "digest"]


def test_timers_fire_at_their_own_time_between_events(store):
    result = replay(store, RULES, [landed(at(0, "08:00")), landed(at(1, "15:00"))])
    assert told(result) == [(at(1, "09:00"), "page"), (at(1, "15:00"), "resolve")]


def test_the_clock_is_the_latest_time_seen(store):
    replay(store, RULES, [landed(at(1, "08:00")), landed(at(0, "08:00"))])
    assert load_state(store).now == at(1, "08:00")


@pytest.mark.parametrize("step", [1, -1], ids=["last", "first"])
def test_an_event_from_the_future_moves_no_clock(store, step):
    result = replay(store, RULES, [landed(at(0, "08:00")), landed(utc_now() + 9 * DAY)][::step])
    assert (len(result.flagged), told(result)) == (1, [])
    assert load_state(store).now == at(0, "08:00")


def test_until_runs_the_clock_on_and_leaves_later_events_out(store):
    result = replay(store, RULES, [landed(at(0, "08:00")), landed(at(2))], until=at(1, "12:00"))
    assert told(result) == [(at(1, "09:00"), "page")]
    assert (result.accepted, result.after_until) == (1, 1)
    assert load_state(store).now == at(1, "12:00")


def test_a_page_that_is_being_held_at_the_end_still_goes_out(store):
    failed = {"assertions": [{"assertion": "not_null", "column": "id", "success": False}]}
    events = [
        event("COMPLETE", "build.t", "1", at(0, "01:00"), ["a"], ["t"]),
        event("START", "test.a", "2", at(0, "01:01"), ["a"]),
        event("FAIL", "test.t", "3", at(0, "01:02"), [dataset("t", dataQualityAssertions=failed)]),
    ]
    assert told(replay(store, RULES, map(read, events))) == [(at(0, "01:04"), "page")]


def test_duplicates_and_rejections_are_counted_and_stop_nothing(store):
    result = replay(store, RULES, [landed(at(0)), read({}), landed(at(0)), landed(at(1))])
    assert result.document()["events"] == {"accepted": 2, "duplicate": 1, "rejected": 1}
    assert [one.reason for _, one in Log(store).rejections(9)] == ["it has no eventTime"]


def test_a_replay_can_be_continued_and_repeats_nothing(store):
    events = [landed(at(0, "08:00")), landed(at(1, "10:00"), "other"), landed(at(1, "15:00"))]
    assert told(replay(store, RULES, events[:2])) == [(at(1, "09:00"), "page")]

    second = replay(store, RULES, events)
    assert (second.duplicate, told(second)) == (2, [(at(1, "15:00"), "resolve")])


def test_a_replay_that_was_cut_short_is_finished_by_the_next(store):
    replay(store, RULES, [landed(at(0, "08:00"))])
    Log(store).append([(at(1, "10:00"), landed(at(1, "10:00"), "other"))])
    assert told(replay(store, RULES, [])) == [(at(1, "09:00"), "page")]


def test_nothing_is_sent_until_the_store_is_served_and_then_only_what_is_open(world):
    promises = ({"name": table, "freshness": {"by": "09:00"}} for table in "ab")
    platform = world(project(*promises, reads=["a", "b"]))
    platform.run("a")
    platform.run("b")
    platform.run("a", start=at(1, "10:00"))
    assert (sorted(platform.paged), platform.deliveries) == (["a", "b"], [])

    platform.enter(Served())
    assert {one.notification.root.name for one in platform.deliveries} == {"b"}


def test_a_served_store_is_refused(store):
    Log(store).append([(at(0), Served())])
    with pytest.raises(UsageError, match="has been served"):
        replay(store, RULES, [landed(at(1))])
    assert Log(store).head().position == 1


def test_a_store_whose_engine_is_running_is_refused(store):
    Lease(store, utc_now).take()
    with pytest.raises(UnavailableError, match="another process"):
        replay(store, RULES, [landed(at(1))])
