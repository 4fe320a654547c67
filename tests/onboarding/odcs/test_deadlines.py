"""Service levels as deadlines, and when those page."""

import pytest

from lineage_sentinel.config.loader import load_project
from tests.onboarding.odcs.conftest import ORDERS, column, contract, entries, reasons, table
from tests.support.world import at, project

TABLE = table("orders", column("Paid", physicalName="paid_at", physicalType="timestamp"))
BY_NINE = {"property": "timeOfAvailability", "value": "09:00"}


def level(name, value, unit=None, **more):
    return {"property": name, "value": value, "unit": unit, **more}


@pytest.mark.parametrize(
    ("stated", "freshness"),
    [
        (level("latency", 4, "d"), {"max_age": "4d"}),
        (level("LY", 1.5, "hours"), {"max_age": "90m"}),
        (level("latency", "PT30M"), {"max_age": "30m"}),
        (level("latency", 1, "y"), {"max_age": "365d"}),
        (
            level("latency", 2, "h", element="orders.Paid"),
            {"max_age": "2h", "column": "paid_at", "check_every": "30m"},
        ),
        (level("frequency", 3, "d", element="orders"), {"max_age": "3d"}),
        (level("frequency", 15, "min"), {"schedule": "*/15 * * * *", "grace": "15m"}),
        (BY_NINE, {"by": "09:00"}),
        (level("timeOfAvailability", "09:00Z"), {"by": "09:00"}),
    ],
)
def test_a_service_level_becomes_a_deadline(imported, tmp_path, stated, freshness):
    stated = {key: value for key, value in stated.items() if value}
    said = reasons(imported(contract(TABLE, slaProperties=[stated])))
    assert ["however old its newest row" in one for one in said] == [True] * ("column" in freshness)
    assert entries(tmp_path)[0]["freshness"] == freshness


@pytest.mark.parametrize(
    ("stated", "landings", "due"),
    [
        (level("timeOfAvailability", "20:00-08:00"), [(0, "09:00"), (2, "03:59")], (3, "04:00")),
        (level("frequency", 1, "d"), [(0, "06:00"), (1, "06:30")], (3, "00:00")),
        (level("frequency", 1, "h"), [(0, "00:10"), (0, "01:50")], (0, "03:00")),
        (level("frequency", 1, "w"), [(0, "06:00"), (8, "06:00")], (21, "00:00")),
    ],
)
def test_it_is_late_only_once_a_period_has_had_no_write(
    imported, tmp_path, world, stated, landings, due
):
    imported(contract(TABLE, slaProperties=[stated]))
    [entry] = load_project(tmp_path).rules.document["datasets"]
    w = world(project(entry, reads=[ORDERS]), start=at(*landings[0]))
    for landing in landings:
        w.run(ORDERS, start=at(*landing), minutes=0)
    w.until(at(*due) - (at(0, "00:01") - at(0)))
    assert w.paged == []
    w.wait(minutes=10)
    assert w.paged == [ORDERS]


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"slaProperties": [level("retention", 3, "y")]}, "only latency, frequency and"),
        ({"slaProperties": [level("latency", 4)]}, "no length of time"),
        ({"slaProperties": [level("latency", -4, "d")]}, "no length of time"),
        ({"slaProperties": [level("timeOfAvailability", "soon")]}, "must be a time of day"),
        ({"slaProperties": [BY_NINE], "slaDefaultElement": "other.day"}, "names no table"),
        ({"slaProperties": [BY_NINE], "status": "draft"}, "not yet in force"),
        ({"slaProperties": [level("timeOfAvailability", "09:00+01:00")]}, "changes its clocks"),
    ],
)
def test_one_that_cannot_be_kept_is_listed(imported, write, tmp_path, more, reason):
    write("sentinel.yml", {"timezone": "Europe/Paris"})
    [said] = reasons(imported(contract(TABLE, **more)))
    assert reason in said
    assert "freshness" not in entries(tmp_path)[0]


def test_the_soonest_of_several_is_taken_and_the_others_are_listed(imported, tmp_path):
    result = imported(contract(TABLE, slaProperties=[level("latency", 4, "d"), BY_NINE]))
    assert entries(tmp_path)[0]["freshness"] == {"by": "09:00"}
    [skipped] = result["skipped"]
    assert skipped["nodes"][0].endswith(" latency")
