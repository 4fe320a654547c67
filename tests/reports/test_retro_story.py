"""The retro of a fault that several incidents tell of."""

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.commands import Acknowledge, AddSilence, Expected, Merge
from lineage_sentinel.reports.formats import as_markdown
from lineage_sentinel.store import tables
from tests.reports.test_retro import EMAILS, night, nights, reasons, report, retro_of, rules
from tests.support.world import at, day


def reported_days_later(world, contract=EMAILS, silenced=False, nulls=400, live=False, **more):
    """One night's `raw` is bad. Four good nights later a customer reports `mart`, undated."""
    platform = nights(world(rules(contract, **more), live=live), range(3))
    if silenced:
        platform.command(AddSilence("migration", "raw", "moving it", at(5)))
    night(platform, 3, nulls=nulls)
    nights(platform, range(4, 8))
    report(platform, "mart")
    return platform


def merged(world):
    """`raw` breaks on day 3 and is acknowledged. `other` breaks on day 5, and takes it over."""
    platform = world(rules(EMAILS, EMAILS | {"name": "other"}))
    for number in range(7):
        for table, clock, bad in (("raw", "01:00", (3, 4, 5)), ("other", "03:00", (5,))):
            nulls = {"email": 400 if number in bad else 10}
            start, window = at(number, clock), day(number - 1)
            platform.run(table, start=start, window=window, rows=1000, nulls=nulls)
            platform.wait(minutes=6)
            if (table, number) == ("raw", 3):
                platform.command(Acknowledge("night shift", "INC-1"))
        if number == 5:
            assert platform.command(Merge("night shift", "INC-1", "INC-2")).done
    return platform


def late(world):
    contract = {"name": "raw", "volume": True, "freshness": {"by": "02:55"}}
    platform = nights(world(rules(contract)), range(8))
    platform.run("raw", start=at(8, "05:00"), window=day(7), rows=1000)
    return platform


@pytest.mark.parametrize(
    ("how", "why"),
    [
        ({"silenced": True}, ["silenced"]),
        ({"contract": EMAILS | {"severity": {"outcome": "P3"}}}, ["digest"]),
        ({"contract": EMAILS | {"severity": {"outcome": "P2"}}}, ["ticket"]),
        ({"shadow": True, "live": True}, ["shadow"]),
        ({"live": True}, ["undelivered"]),
        ({}, ["unanswered"]),
    ],
)
def test_a_check_upstream_fired_days_before_the_report(world, how, why):
    platform = reported_days_later(world, **how)
    with platform.database.writing() as connection:
        connection.execute(sa.update(tables.outbox).values(state="refused"))

    found = retro_of(platform, "INC-2").document

    assert (found["alert"]["configured"], found["alert"]["fired"]) == (True, True)
    assert reasons(platform, "INC-2") == why
    assert [(one["incident"], one["dataset"]["name"]) for one in found["fired"]] == [
        ("INC-1", "raw")
    ]
    assert (found["onset"], found["earliest_check"]) == (at(3, "01:05").isoformat(), None)


def test_a_check_upstream_that_only_warned(world):
    contract = {"name": "raw", "null_rate": {"columns": {"email": "1%"}, "warn": "2pp"}}
    platform = reported_days_later(world, contract, nulls=40)

    assert reasons(platform) == ["warned"]
    assert "**Fired:** only as a warning" in as_markdown(retro_of(platform))


def test_an_alert_whose_data_never_reached_the_table_is_not_credited(world):
    platform = nights(world(rules(EMAILS)), range(3))
    platform.run("raw", start=at(3, "00:10"), window=day(2), rows=1000, nulls={"email": 400})
    nights(platform, range(3, 5))
    report(platform, "mart")

    found = retro_of(platform, "INC-2").document

    assert (found["alert"]["fired"], found["fired"]) == (False, [])


def test_an_old_fault_that_was_never_repaired_is_not_taken_for_the_one_reported(world):
    platform = nights(world(rules(EMAILS)), [0], nulls=400)
    nights(platform, range(1, 4))
    night(platform, 4, nulls=400)
    platform.wait(hours=6)
    report(platform, "mart", since=at(4, "02:05"))

    found = retro_of(platform, "INC-3").document

    assert [one["incident"] for one in found["fired"]] == ["INC-2"]
    assert found["onset"] == at(4, "01:05").isoformat()


def test_merged_incidents_have_one_set_of_figures_and_blame_no_healthy_write(world):
    platform = merged(world)

    part, whole = (retro_of(platform, label).document for label in ("INC-1", "INC-2"))

    assert part == whole | {"incident": "INC-1", "merged_into": "INC-2"}
    assert whole["alert"] == {"configured": True, "fired": True, "why_not": []}
    waits = [whole[f"hours_to_{step}"] for step in ("detect", "acknowledge", "restore")]
    assert (waits, whole["earliest_check"]) == ([0, 0.1, 74], None)


@pytest.mark.parametrize("since", [None, at(5, "00:00")], ids=["undated", "dated"])
@pytest.mark.parametrize("alert_first", [True, False])
def test_a_report_blames_the_same_writes_once_it_is_merged(world, since, alert_first):
    platform = nights(world(rules(EMAILS)), range(3))
    nights(platform, range(3, 6), nulls=400 if alert_first else 10)
    report(platform, "mart", since)
    if not alert_first:
        night(platform, 6, nulls=400)
    alert, reported = ("INC-1", "INC-2") if alert_first else ("INC-2", "INC-1")
    onset = min(retro_of(platform, one).document["onset_on_record"] for one in (alert, reported))

    assert platform.command(Merge("on-call", reported, alert)).done

    assert retro_of(platform, alert).document["onset_on_record"] == onset


@pytest.mark.parametrize(
    ("reported_at", "fired"),
    [(at(8, "04:00"), True), (at(8, "15:00"), True), (at(12, "15:00"), False)],
    ids=["while late", "that day", "days later"],
)
def test_a_late_input_that_has_landed_explains_a_fresh_report(world, reported_at, fired):
    platform = nights(world(rules({"name": "raw", "freshness": {"by": "01:30"}})), range(8))
    if was_waiting := reported_at < at(8, "09:00"):
        platform.until(reported_at)
        report(platform, "mart")
    platform.run("raw", start=at(8, "09:00"), window=day(7), rows=1000)
    platform.run("mart", ["raw"], window=day(7), rows=50)
    if not was_waiting:
        nights(platform, [number for number in range(9, 13) if at(number) < reported_at])
        platform.until(reported_at)
        report(platform, "mart")
    platform.wait(hours=1)

    assert retro_of(platform, "INC-2").document["alert"]["fired"] is fired


@pytest.mark.parametrize("good_nights", [0, 2])
def test_an_alert_that_was_marked_as_expected_did_fire(world, good_nights):
    platform = nights(world(rules(EMAILS)), range(3))
    night(platform, 3, nulls=400)
    platform.command(Expected("night shift", "INC-1", "a campaign"))
    nights(platform, range(4, 4 + good_nights))
    report(platform, "mart")

    found = retro_of(platform, "INC-2").document

    assert (found["alert"]["configured"], found["alert"]["fired"]) == (True, True)
    assert reasons(platform, "INC-2") == ["expected"]
    assert (found["onset"], found["earliest_check"]) == (at(3, "01:05").isoformat(), None)


def test_an_expected_alert_is_not_credited_with_another_fault(world):
    platform = nights(world(rules({"name": "raw", "volume": {"expected": 1000}})), range(8))
    night(platform, 8, rows=3000)
    assert platform.command(Expected("night shift", "INC-1", "a sale")).done
    nights(nights(platform, range(9, 12)), range(12, 15), nulls=400)
    report(platform, "mart")

    found = retro_of(platform, "INC-2").document

    assert (found["alert"]["fired"], found["earliest_check"]["check"]) == (False, "null_rate")


def test_no_deadline_is_said_to_catch_lateness_before_it_began(world):
    found = retro_of(late(world)).document

    assert found["hours_to_detect"] == found["earliest_check"]["hours_earlier"] > 0
    assert found["onset_on_record"] == found["detected_at"]
    assert found["alert"]["why_not"] == []


def test_a_failed_run_is_named_for_what_happened(world):
    platform = nights(world(rules()), range(3))
    platform.run("mart", ["raw"], start=at(3, "02:00"), end="FAIL")
    platform.wait(hours=1)

    assert "an alert: a failed run at mart" in as_markdown(retro_of(platform))
