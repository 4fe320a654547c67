import pytest
import sqlalchemy as sa
import yaml

from lineage_sentinel.model.commands import Acknowledge, AddSilence, Open
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.reports import impact as exposure
from lineage_sentinel.reports.formats import as_markdown
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.store import tables
from tests.support.world import NAMESPACE, at, day, name, project

EMAILS = {"name": "raw", "null_rate": {"columns": {"email": "1%"}}}
CONSUMERS = [
    {"name": "statements", "tier": "T0", "reads": ["mart"]},
    {"name": "notebook", "tier": "T2", "reads": ["raw"]},
    {"name": "elsewhere", "tier": "T0", "reads": ["other"]},
]


def rules(*datasets, **more):
    return project(*datasets, consumers=CONSUMERS, **more)


def night(platform, number, nulls=10, rows=None):
    """`raw` lands at 01:05 and `mart` at 02:05, each with the day before."""
    rows = rows or 1000 + 7 * (number % 3)
    window = day(number - 1)
    platform.run("raw", start=at(number, "01:00"), window=window, rows=rows, nulls={"email": nulls})
    platform.run("mart", ["raw"], start=at(number, "02:00"), window=window, rows=50)


def nights(platform, numbers, **how):
    for number in numbers:
        night(platform, number, **how)
    return platform


def report(platform, table="raw", since=None):
    platform.command(Open("support", name(table), "totals are low", "customer", Severity.P2, since))


def retro_of(platform, label="INC-1"):
    view = platform.view
    return retro_report(view, label)


def reasons(platform, label="INC-1"):
    return [one["reason"] for one in retro_of(platform, label).document["alert"]["why_not"]]


def six_weeks_late(world, *datasets):
    """From day 20, 9% of the emails are null. A customer says so on day 62."""
    platform = nights(world(rules({"name": "raw", "volume": True}, *datasets)), range(20))
    nights(platform, range(20, 63), nulls=90)
    platform.until(at(62, "13:05"))
    report(platform, since=at(20, "01:05"))
    return platform


def test_a_fault_that_a_customer_found_six_weeks_late(world):
    platform = six_weeks_late(world)
    platform.wait(minutes=15)
    platform.command(Acknowledge("on-call", "INC-1"))
    platform.load(rules(EMAILS))  # what is promised today does not change what was
    platform.until(at(63, "01:05"))

    found = retro_of(platform).document

    assert (found["caught_by"], found["found_by"]) == ("person", "customer")
    assert found["customer_impacting"]
    assert (found["alert"]["configured"], found["alert"]["fired"]) == (False, False)
    assert reasons(platform) == ["no_contract"]
    assert found["hours_to_detect"] == 42 * 24 + 12
    assert (found["hours_to_acknowledge"], found["hours_to_restore"]) == (0.25, None)
    hours = {one["name"]: one["hours"] for one in found["consumers"]}
    assert hours == {"statements": 43 * 24 - 1, "notebook": 43 * 24}
    assert found["consumer_hours"] == 2 * 43 * 24 - 1
    check = found["earliest_check"]
    assert (check["check"], check["column"]) == ("null_rate", "email")
    assert (check["at"], check["hours_earlier"]) == (at(20, "01:05").isoformat(), 42 * 24 + 12)


def test_the_proposed_check_pages_when_the_retro_says_it_would(world):
    check = retro_of(six_weeks_late(world)).document["earliest_check"]

    again = nights(world(rules(*yaml.safe_load(check["yaml"])["datasets"])), range(20))
    nights(again, range(20, 23), nulls=90)

    assert [page.at.isoformat() for page in again.pages] == [check["at"]]


def test_a_report_with_no_date_is_traced_back_through_the_measurements(world):
    platform = nights(nights(world(rules()), range(10)), range(10, 15), nulls=400)
    report(platform, "mart")

    check = retro_of(platform).document["earliest_check"]

    assert (check["dataset"]["name"], check["at"]) == ("raw", at(10, "01:05").isoformat())
    assert "the fault may be older" in as_markdown(retro_of(platform))


def test_an_alert_that_fired_at_once_and_was_repaired(world, database_url):
    platform = nights(world(rules(EMAILS), url=database_url), range(8))
    platform.run("raw", start=at(8, "01:00"), window=day(7), rows=1000, nulls={"email": 400})
    platform.until(at(8, "01:11"))
    platform.command(Acknowledge("on-call", "INC-1"))
    platform.run("raw", start=at(8, "01:30"), window=day(7), rows=1000, nulls={"email": 10})
    platform.run("mart", ["raw"], start=at(8, "02:00"), window=day(7))
    nights(platform, range(9, 12))

    found = retro_of(platform).document

    assert found["alert"] == {"configured": True, "fired": True, "why_not": []}
    assert (found["caught_by"], found["customer_impacting"]) == ("alert", False)
    waits = [found[f"hours_to_{step}"] for step in ("detect", "acknowledge", "restore")]
    assert waits == [0, 0.1, 0.5]
    assert [(one["name"], one["hours"]) for one in found["consumers"]] == [("notebook", 0.5)]
    assert found["earliest_check"] is None
    assert [one["what"] for one in found["timeline"]][:2] == ["began", "opened"]


def test_a_threshold_that_was_too_loose(world):
    platform = nights(world(rules({"name": "raw", "volume": True})), range(21))
    nights(platform, range(21, 25), rows=880)
    report(platform, since=at(21))

    found = retro_of(platform).document

    assert (found["alert"]["configured"], reasons(platform)) == (True, ["too_loose"])
    (entry,) = yaml.safe_load(found["earliest_check"]["yaml"])["datasets"]
    assert entry["volume"] == {"warn": "5%", "critical": "10%"}
    assert found["earliest_check"]["at"] == at(21, "01:05").isoformat()


def test_no_check_is_proposed_that_would_have_cried_wolf(world):
    platform = world(rules())
    for number in range(30):
        night(platform, number, rows=880 if number in (12, 17) or number > 24 else None)
    report(platform, since=at(25))

    check = retro_of(platform).document["earliest_check"]

    # 10% would catch it a day sooner, and would have paged on days 12 and 17.
    assert yaml.safe_load(check["yaml"])["datasets"][0]["volume"]["critical"] == "25%"
    assert check["at"] == at(26, "01:05").isoformat()


def test_a_check_that_was_still_learning(world):
    platform = nights(world(rules({"name": "raw", "volume": True})), range(3), rows=10)
    report(platform, since=at(0))

    assert reasons(platform) == ["learning"]


def test_a_check_that_errored(world):
    keyed = {"name": "raw", "duplicates": "id"}
    platform = world(rules(keyed, warehouses=[NAMESPACE]), live=True)
    night(platform, 1)
    (request,) = platform.requests
    platform.answer(request, Measurement(WAREHOUSE, platform.now, error="permission denied"))
    report(platform, since=at(1))

    miss = retro_of(platform).document["alert"]["why_not"][0]

    assert miss == {"reason": "errored", "detail": "duplicates: permission denied"}


def test_a_silence_kept_it_quiet_until_a_customer_called(world):
    platform = nights(world(rules(EMAILS)), range(3))
    platform.command(AddSilence("me", "raw", "migration", at(9)))
    nights(platform, range(3, 6), nulls=400)
    report(platform, "raw", since=at(3))

    for label in ("INC-1", "INC-2"):
        alert = retro_of(platform, label).document["alert"]
        assert (alert["configured"], alert["fired"]) == (True, True)
        assert reasons(platform, label) == ["silenced"]


def test_shadow_mode_sent_nothing(world):
    platform = nights(world(rules(EMAILS, shadow=True), live=True), [1], nulls=400)

    assert reasons(platform) == ["shadow"]


@pytest.mark.parametrize(("state", "expected"), [("refused", ["undelivered"]), ("sent", [])])
def test_a_page_that_never_arrived(world, state, expected):
    platform = nights(world(rules(EMAILS), live=True), [1], nulls=400)
    with platform.database.writing() as connection:
        connection.execute(sa.update(tables.outbox).values(state=state))

    assert reasons(platform) == expected


def test_a_contract_that_came_after_the_fault(world):
    platform = nights(nights(world(rules()), range(5)), range(5, 8), nulls=400)
    platform.load(rules(EMAILS))
    night(platform, 8, nulls=400)

    found = retro_of(platform).document

    assert (found["alert"]["configured"], found["alert"]["fired"]) == (False, True)
    assert (found["hours_to_detect"], found["earliest_check"]["hours_earlier"]) == (72, 72)


def test_lateness_is_counted_from_the_deadline_and_an_earlier_one_is_proposed(world):
    platform = nights(world(rules({"name": "mart", "freshness": {"by": "09:00"}})), range(10))
    platform.run("raw", start=at(10, "11:45"), window=day(9), rows=1000)
    platform.run("mart", ["raw"], start=at(10, "11:55"), window=day(9))
    platform.wait(hours=1)

    found = retro_of(platform).document

    assert found["root"]["name"] == "raw"
    assert found["consumers"] == [
        {"name": "statements", "tier": "T0", "hours": 3, "served": "late or missing data"},
        {"name": "notebook", "tier": "T2", "hours": 9.33, "served": "late or missing data"},
    ]
    assert reasons(platform) == ["no_contract"]
    assert yaml.safe_load(found["earliest_check"]["yaml"])["datasets"][0]["freshness"] == {
        "by": "02:00"
    }


def test_what_is_too_large_to_trace_is_bounded_and_says_so(world, monkeypatch):
    platform = nights(world(rules(EMAILS)), range(3), nulls=400)
    platform.until(at(3, "01:05"))
    monkeypatch.setattr(exposure, "_WRITES_A_REPORT", 2)

    found = retro_of(platform)

    assert (found.document["estimated"], found.document["consumer_hours"]) == (True, 2 * 72)
    assert "at most 2 consumers" in as_markdown(found)


def test_lateness_that_was_foreseen_under_a_silence_names_the_silence(world):
    platform = nights(world(rules({"name": "mart", "freshness": {"by": "09:00"}})), range(10))
    platform.command(AddSilence("me", "*", "maintenance", at(11)))
    platform.until(at(10, "12:00"))

    assert "silenced" in reasons(platform)


def test_a_long_run_of_breaches_is_one_line_to_read_and_whole_in_json(world):
    platform = world(rules(EMAILS | {"name": "*"}))
    platform.run("raw", rows=1000, nulls={"email": 400})
    platform.wait(minutes=5)
    for number in range(9):
        platform.run(f"t{number}", ["raw"], minutes=0, rows=1000, nulls={"email": 400})
    platform.wait(minutes=5)

    found = retro_of(platform)

    assert sum(one["what"] == "breach" for one in found.document["timeline"]) == 10
    assert "| breach | 7 more of these |" in as_markdown(found)
