import pytest

from lineage_sentinel.model.commands import Open, Resolve
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.reports.review import review_report
from tests.support.world import World, at, name, project

CONSUMER = {"name": "statements", "tier": "T0", "reads": ["mart"]}
TARGETS = {"correctness": "98%", "freshness_budget": "4h"}


def rules(critical):
    return project(
        {"name": "raw", "null_rate": {"columns": {"email": "1%"}, "critical": critical}},
        {"name": "mart", "freshness": {"by": "09:00"}, "volume": {"expected": 50}},
        consumers=[CONSUMER | TARGETS],
    )


def quarter(folder):
    """2 March to 30 May. Both tables are rebuilt whole each night, so a good night ends a fault.

    Days 5 and 12: bad emails. Day 20: that check is loosened. Day 40: three hours late.
    Day 26: a fault that no number shows begins; a customer finds it on day 68.
    """
    platform = World(folder, rules("15pp"))
    for number in range(90):
        hour, nulls = 11 if number == 40 else 1, 400 if number in (5, 12) else 10
        platform.run("raw", start=at(number, f"{hour}:45"), rows=1000, nulls={"email": nulls})
        platform.run("mart", ["raw"], start=at(number, f"{hour}:55"), rows=50)
        if number == 20:
            platform.load(rules("50pp"))
        if number == 68:
            since = at(26, "02:00")
            platform.command(Open("me", name("mart"), "low", "customer", Severity.P2, since))
            platform.wait(hours=12)
            platform.command(Resolve("me", "INC-4"))
    platform.until(at(89, "14:00"))
    return platform


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    platform = quarter(tmp_path_factory.mktemp("quarter"))
    yield review_report(platform.view, since="90d").document["audit"]
    platform.database.close()


def test_incidents_that_people_found(audit):
    (found,) = audit["found_by_people"]

    assert (found["found_by"], found["hours_to_detect"]) == ("customer", 42 * 24)
    assert audit["incidents"] == 4


def test_failure_rates_by_check_and_stage(audit):
    assert [tuple(one.values())[:4] for one in audit["failure_rates"]] == [
        ("freshness", "serving", 90, 1),
        ("null_rate", "source", 90, 2),
        ("volume", "serving", 90, 0),
    ]


def test_a_check_that_was_loosened_and_never_failed_again(audit):
    assert [(one["check"], one["failures"]) for one in audit["stopped_failing"]] == [
        ("null_rate", 2)
    ]
    assert [one["change"] for one in audit["loosened"]] == ["critical 15pp to 50pp"]


def test_exposure_by_month_counts_an_hour_once(audit):
    trend = [(one["month"], one["incidents"], one["consumer_hours"]) for one in audit["trend"]]

    assert trend == [
        ("2026-03", 2, 24 + 24 + 4 * 24 - 2),
        ("2026-04", 1, 30 * 24),
        ("2026-05", 1, 8 * 24 + 14),
    ]
    assert audit["estimated"] == []


def test_a_consumer_against_its_targets(audit):
    (consumer,) = audit["consumers"]

    assert consumer["untainted"] == pytest.approx(21 / 30)
    assert (consumer["correctness"], consumer["met"]) == (0.98, False)
    assert [(one["hours_late"], one["budget_spent"]) for one in consumer["freshness"]] == [
        (0, 0),
        (3, 0.75),
        (0, 0),
    ]


def test_a_young_store_and_a_team_whose_tables_no_consumer_reads(world):
    raw = {"name": "raw", "owner": "other", "null_rate": {"columns": {"email": "1%"}}}
    platform = world(project(raw, consumers=[CONSUMER]))
    for number, nulls in enumerate((10, 400, 10)):
        platform.run("raw", start=at(number, "01:00"), rows=1000, nulls={"email": nulls})
        platform.run("mart", ["raw"])
    platform.until(at(14))

    found = review_report(platform.view, since="90d", team="other").document

    assert found["pages_per_week"] == 0.5
    assert [one["name"] for one in found["audit"]["consumers"]] == ["statements"]
