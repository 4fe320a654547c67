"""Under a monitor, a table's deadlines are learned from when it has landed."""

import random
from datetime import timedelta

import pytest

from lineage_sentinel.checks.landings.learned import landing_finding
from tests.support.world import World, at, event, name, project

MONITOR = {"name": "*", "monitor": "light", "volume": False, "schema": False}
HOUR = timedelta(hours=1)


def world(tmp_path, *contracts, **more):
    return World(tmp_path, project(MONITOR, *contracts, reads=["mart"], **more))


def land(w, times, table="mart"):
    for time in times:
        w.send(event("COMPLETE", f"build.{table}", w.new_run(), time, [], [table]))


def nightly(days, clock="03:00", jitter=20):
    chance = random.Random(1)
    return [at(day, clock) + timedelta(minutes=chance.uniform(-jitter, jitter)) for day in days]


def every(minutes, days, hours=range(24), weekdays=range(7)):
    chance = random.Random(2)
    times = (at(0) + timedelta(minutes=n) for n in range(0, days * 1440, minutes))
    chosen = (time for time in times if time.hour in hours and time.weekday() in weekdays)
    return [time + timedelta(minutes=chance.uniform(0, minutes / 10)) for time in chosen]


def alerts(w):
    return w.told("page", "ticket")


def finding(w, table="mart"):
    return landing_finding(name(table), w.snapshot.catalog, w.now)


RHYTHMS = {
    "daily": (nightly(range(1, 22)), at(22, "05:30"), at(22, "06:30")),
    "around midnight": (nightly(range(1, 22), "00:00"), at(22, "02:30"), at(22, "03:30")),
    "loose": (nightly(range(1, 30), "06:00", 120), at(30, "08:30"), at(30, "14:00")),
    "weekdays": (nightly(d for d in range(19) if d % 7 < 5), at(21, "05:30"), at(21, "06:30")),
    "three days": (nightly(d for d in range(31) if d % 7 in (0, 2, 4)), at(32), at(32, "07:00")),
    "weekly": (nightly(range(2, 40, 7)), at(44, "05:00"), at(44, "06:30")),
    "every third day": (nightly(range(1, 30, 3)), at(31, "12:00"), at(33)),
    "hourly": (every(60, 9), at(9, "01:00"), at(9, "02:00")),
    "every 6 minutes": (every(6, 4), at(4, "01:00"), at(4, "02:30")),
    "twice a day": (every(720, 17), at(17, "03:00"), at(17, "09:00")),
    "office hours": (every(30, 12, range(8, 18), range(5)), at(14, "09:00"), at(14, "11:00")),
}


@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_it_is_quiet_while_the_rhythm_holds_and_pages_once_when_it_stops(tmp_path, rhythm):
    times, in_time, missed = RHYTHMS[rhythm]
    w = world(tmp_path)
    land(w, times)
    w.until(in_time)
    assert alerts(w) == []
    w.until(missed)
    assert alerts(w) == [("page", "mart")]
    w.wait(days=30)
    assert alerts(w) == [("page", "mart")]
    land(w, [w.now])
    assert w.told("resolve") == [("resolve", "mart")]


@pytest.mark.parametrize("a_day", [0.2, 1, 3, 10])
@pytest.mark.parametrize("seed", range(3))
def test_a_table_that_is_built_now_and_then_gets_no_deadline(tmp_path, a_day, seed):
    w, chance, time = world(tmp_path), random.Random(seed), at(0)
    for _ in range(70):
        time += timedelta(days=chance.expovariate(a_day))
        land(w, [time])
    w.wait(days=40)
    assert alerts(w) == []
    assert finding(w).status == "skipped"


@pytest.mark.parametrize("seed", range(4))
def test_nor_does_one_that_people_build_in_office_hours(tmp_path, seed):
    w, chance = world(tmp_path), random.Random(seed)
    days = (day for day in range(40) if day % 7 < 5 for _ in range(chance.randrange(4)))
    land(w, sorted(at(day, "09:00") + chance.uniform(0, 9) * HOUR for day in days))
    w.wait(days=10)
    assert alerts(w) == []


def test_nor_does_a_burst_of_builds_in_one_afternoon(tmp_path):
    w = world(tmp_path)
    land(w, every(10, 1, range(12, 19)))
    w.wait(days=10)
    assert alerts(w) == []


def test_it_says_until_when_it_is_learning_and_then_how_its_deadline_came_about(tmp_path):
    w = world(tmp_path)
    land(w, [at(day, "03:00") for day in range(3)])
    assert finding(w).status == "learning"
    assert "until about 2026-03-09" in finding(w).detail
    land(w, [at(3, "03:20"), *(at(day, "03:00") for day in range(4, 8))])
    assert finding(w).detail == (
        "last written 2026-03-09 03:00 UTC; expected by 2026-03-10 06:00 UTC: it lands daily at"
        " about 03:00 UTC, the latest of 8 good landings was 20 min after that, and it is given 3 h"
    )


def test_a_little_late_is_only_unusual(tmp_path):
    w = world(tmp_path)
    land(w, nightly(range(1, 9)))
    w.until(at(9, "05:00"))
    assert (finding(w).status, finding(w).is_only_unusual) == ("warn", True)
    land(w, [at(9, "05:00"), at(10, "05:30")])
    assert alerts(w) == []
    assert w.told("digest")


def test_builds_by_hand_in_the_daytime_neither_hide_the_nightly_one_nor_replace_it(tmp_path):
    w, chance = world(tmp_path), random.Random(3)
    extra = [at(day, "09:00") + chance.uniform(0, 9) * HOUR for day in range(1, 17) for _ in "ab"]
    land(w, sorted(nightly(range(1, 17)) + extra))
    assert alerts(w) == []
    w.until(at(17, "06:30"))
    assert w.paged == ["mart"]


def test_a_landing_that_was_a_fault_does_not_widen_the_margin(tmp_path):
    w = world(tmp_path)
    land(w, [*nightly(range(1, 9)), at(9, "08:00"), *nightly(range(10, 16))])
    w.until(at(16, "06:30"))
    assert w.paged == ["mart", "mart"]


def test_a_long_outage_leaves_the_rhythm_as_it_was(tmp_path):
    w = world(tmp_path)
    land(w, nightly([*range(1, 15), 30, 31]))
    w.until(at(32, "06:30"))
    assert w.paged == ["mart", "mart"]


def test_a_job_that_is_slow_every_monday_is_not_told_every_week(tmp_path):
    w = world(tmp_path)
    land(w, [time + 4 * HOUR * (time.weekday() == 0) for time in nightly(range(1, 45))])
    assert len(alerts(w)) == 2


def test_a_new_schedule_is_learned(tmp_path):
    w = world(tmp_path)
    land(w, nightly(range(1, 15)) + nightly(range(15, 30), "11:00"))
    assert len(w.paged) == 4
    w.until(at(30, "14:30"))
    assert len(w.paged) == 5


def test_nothing_is_due_on_a_holiday(tmp_path):
    w = world(tmp_path, holidays=["2026-03-11", "2026-03-18"])
    land(w, nightly(day for day in range(1, 23) if day not in (9, 16)))
    assert alerts(w) == []
    w.until(at(23, "06:30"))
    assert w.paged == ["mart"]


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_a_change_of_the_clocks_pages_nobody(tmp_path, zone, shift):
    w = world(tmp_path, timezone=zone)
    land(w, [time + shift * HOUR * (time > at(27)) for time in nightly(range(10, 50))])
    assert alerts(w) == []
    assert finding(w).status == "ok"


def test_freshness_false_ends_the_alert_of_a_table_that_is_no_longer_built(tmp_path):
    w = world(tmp_path)
    land(w, nightly(range(1, 9)))
    w.until(at(10))
    w.load(project(MONITOR, {"name": "other", "owner": "other"}, reads=["mart"]))
    assert w.told("resolve") == []
    w.load(project(MONITOR, {"name": "mart", "freshness": False}, reads=["mart"]))
    w.wait(days=5)
    assert w.told("page", "resolve") == [("page", "mart"), ("resolve", "mart")]


def test_a_stated_deadline_wins(tmp_path):
    w = world(tmp_path, {"name": "mart", "freshness": {"by": "12:00"}}, tier="T2")
    land(w, nightly(range(9)))
    land(w, [at(9, "11:00")])
    assert alerts(w) == []
    assert finding(w) is None


def build(w, day, *, parses=True, fails=None):
    """`side`, which nobody reads, is built first."""
    run, time = w.new_run(), at(day, "03:00")
    kind = {"processingType": "BATCH", "integration": "DBT"}
    parent = {"run": {"runId": run}, "job": {"namespace": "etl", "name": "dbt-run"}}
    whole, model = ({"jobType": kind | {"jobType": role}} for role in ("JOB", "MODEL"))
    w.send(event("START", "dbt-run", run, time, job_facets=whole))
    steps = {"side": ["raw.c"], "a": ["raw.a"], "b": ["raw.b"], "mart": ["a", "b"]}
    for table, inputs in steps.items() if parses else ():
        own = w.new_run()
        for state in ("START", "FAIL" if table == fails else "COMPLETE"):
            time += timedelta(minutes=4)
            w.send(event(state, table, own, time, inputs, [table], job_facets=model, parent=parent))
    end = "COMPLETE" if parses and not fails else "FAIL"
    w.send(event(end, "dbt-run", run, time + timedelta(seconds=5), job_facets=whole))


def test_a_build_that_never_starts_is_one_page(tmp_path):
    w = world(tmp_path, default_tier="T2")
    for day in range(9):
        build(w, day)
    w.until(at(12))
    assert [kind for kind, _ in alerts(w)] == ["page"]
    assert len(w.incidents) == 1
    build(w, 12)
    w.wait(hours=2)
    assert [one["status"] for one in w.incidents] == ["resolved"]
    assert len(alerts(w)) == 1


@pytest.mark.parametrize("how", [{"parses": False}, {"fails": "mart"}], ids=str)
def test_a_failed_build_pages_for_its_blocked_consumer_and_not_again_when_late(tmp_path, how):
    w = world(tmp_path)
    for day in range(9):
        build(w, day)
    build(w, 9, **how)
    w.wait(minutes=35)
    assert len(w.pages) == 1
    build(w, 10, **how)
    w.until(at(11))
    assert len(w.pages) == len(w.incidents) == 1
