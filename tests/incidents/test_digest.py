from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.on_call import breaks, lines, paging, sent, silence
from tests.support.world import at, day

VOLUME = {"name": "orders", "volume": {"expected": 1000}}


def digests(w):
    return [one for one in w.notifications if one.kind == "digest"]


def test_a_digest_holds_all_that_woke_nobody(world):
    w = world(paging(VOLUME, {"name": "minor", "severity": {"contract": "P3"}}))
    w.run("orders", rows=800, window=day(-1))
    w.run("flaky", end="FAIL")
    w.run("flaky")
    w.run("minor", start=at(0, "01:00"))
    w.test("minor", email=False, time=at(0, "01:05"))
    silence(w, "flaky", 12 * 60)
    silence(w, "orders", 72 * 60)
    w.until(at(0, "09:05"))
    (digest,) = digests(w)
    assert lines(digest) == {
        "Warnings": [
            "orders: volume: 800 rows, 20% below the usual 1,000 (warns at 15%, critical at 35%)"
            ". Band 650 to 1,350: the usual is the 1,000 that is expected; "
            "both edges are at the default"
        ],
        "Incidents": ["INC-1 P3 open: minor has missing values in email; affects dashboard (T0)"],
        "Quarantines": ["minor, for 8 h: test not_null on email failed"],
        "Consumers on stale data": ["dashboard (T0): minor is in quarantine"],
        "Silences about to end": ["SIL-1 on flaky ends 2026-03-02 13:05 UTC (ops: migration)"],
        "Mechanics": ["tries that failed and were retried: 1"],
    }


def test_a_warning_is_given_once_and_a_quiet_day_sends_nothing(world):
    w = world(paging(VOLUME))
    w.run("orders", rows=800)
    w.restart()
    w.until(at(3))
    assert [one.at for one in digests(w)] == [at(0, "09:05")]


def test_each_team_gets_its_own_at_its_digest_or_else_its_ticket_receivers(world):
    w = world(paging({"name": "b", "owner": "other"}, team={"digest": "second"}), live=True)
    breaks(w, "a")
    breaks(w, "b")
    w.until(at(0, "10:00"))
    assert sent(w, "inform") == [("inform", "second"), ("inform", "chat")]
    assert [lines(one)["Quarantines"][0][0] for one in digests(w)] == ["a", "b"]


def test_a_consumer_of_a_late_table_is_on_stale_data(world):
    w = world(paging({"name": "orders", "freshness": {"max_age": "1h"}}))
    w.run("orders", minutes=0)
    w.until(at(0, "10:00"))
    assert lines(digests(w)[0]) == {"Consumers on stale data": ["dashboard (T0): orders is late"]}


@pytest.mark.parametrize(
    ("start", "setting", "expected"),
    [
        ((3, 6), {}, ["06 09:05", "07 09:05", "08 09:05", "09 09:05"]),
        ((10, 30), {}, ["30 09:05", "31 09:05", "01 09:05", "02 09:05"]),
        ((3, 6), {"digest_at": "02:30"}, ["06 02:30", "07 02:30", "08 03:30", "09 02:30"]),
        ((10, 30), {"digest_at": "01:30"}, ["30 01:30", "31 01:30", "01 01:30", "02 01:30"]),
    ],
)
def test_it_comes_once_a_day_by_the_local_clock_when_that_changes(world, start, setting, expected):
    zone = ZoneInfo("America/New_York")
    rules = paging(timezone=zone.key, **setting)
    w = world(rules, start=datetime(2026, *start, tzinfo=zone).astimezone(UTC))
    breaks(w, "orders")
    w.wait(days=3, hours=20)
    assert [f"{one.at.astimezone(zone):%d %H:%M}" for one in digests(w)] == expected
