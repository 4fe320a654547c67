import pytest

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.commands import Acknowledge, AddSilence, EndBackfill, Release
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.reports.rerun import what_if
from tests.support.world import NAMESPACE, at, day, name, project

ROWS = {3: 500, 5: 750, 7: 400}  # the other days have 1,000


def rules(critical="35%", owner="data", **more):
    contract = {"name": "t", "owner": owner, "partition_by": "day", "freshness": {"by": "09:00"}}
    volume = {"volume": {"critical": critical, "expected": 1000}}
    return project(contract | volume | more, reads=["t"], warehouses=[NAMESPACE])


@pytest.fixture
def recorded(world):
    """Only the warehouse counts the rows. Day 7 is silenced and released; day 9 comes late."""
    platform = world(rules(), live=True)
    for number in range(11):
        if number == 7:
            platform.command(AddSilence("me", "t", "known", at(8, "12:00")))
        platform.until(at(number, "11:00" if number == 9 else "02:00"))
        platform.run("t", window=day(number - 1))
        platform.wait(seconds=20)
        (request,) = platform.requests
        platform.answer(request, Measurement(WAREHOUSE, platform.now, ROWS.get(number, 1000)))
        if number == 3:
            platform.command(Acknowledge("me", "INC-1"))
        if number == 7:
            assert platform.command(Release("me", name("t"), "a holiday")).done
    return platform


def ask(platform, other):
    view = platform.view
    return what_if(report_context(view, 30 * DAY), Rules.from_document(other)).document


def days(pages):
    return [int(page["at"][8:10]) - 2 for page in pages]


@pytest.mark.parametrize("other", [rules(), rules() | {"digest_at": "10:00"}])
def test_the_same_alerts_give_exactly_the_pages_that_were_sent(recorded, other):
    head = recorded.log.head()

    document = ask(recorded, other)

    sent = [(page.at.isoformat(), page.summary) for page in recorded.pages]
    assert [(page["at"], page["summary"]) for page in document["after"]] == sent
    assert days(document["after"]) == [3, 9]
    assert document["gone"] == document["new"] == document["moved"] == document["unknown"] == []
    assert recorded.log.head() == head


def test_a_looser_threshold_names_the_real_incident_that_it_misses(recorded):
    document = ask(recorded, rules(critical="70%"))

    assert days(document["gone"]) == days(document["missed"]) == [3]


def test_a_tighter_threshold_shows_the_page_that_it_adds(recorded):
    assert days(ask(recorded, rules(critical="20%"))["new"]) == [5]


def test_another_owner_moves_the_pages(recorded):
    moved = ask(recorded, rules(owner="other"))["moved"]

    assert [(one["before"]["team"], one["after"]["team"]) for one in moved] == [
        ("data", "other")
    ] * 2


def test_a_check_that_nothing_measured_is_unknown(recorded):
    document = ask(recorded, rules(duplicates="id"))

    assert [(one["dataset"]["name"], one["check"]) for one in document["unknown"]] == [
        ("t", "duplicates")
    ]
    assert document["unchanged"] == 2


def test_a_project_that_changed_on_the_way_is_replayed_as_it_was(recorded):
    recorded.load(rules(critical="70%"))

    assert days(ask(recorded, rules(critical="70%"))["after"]) == [3, 9]
    assert days(ask(recorded, rules())["new"]) == [3]


@pytest.mark.parametrize("critical", ["35%", "55%"])
def test_an_entry_that_the_server_set_aside_changes_no_answer(recorded, critical):
    before = ask(recorded, rules(critical))
    (entry,) = recorded.log.append([(recorded.now, EndBackfill("INC-99", "nobody"))])
    (report,) = recorded.driver.apply([entry]).notifications
    assert "was set aside" in report.summary

    assert ask(recorded, rules(critical)) == before


def test_a_log_from_before_segments_were_sought_gives_the_same_pages(world, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("lineage_sentinel.engine.locating.Locating.schedule", lambda *_: None)
        platform = world(rules(), live=True)
        for number, rows in enumerate([1000, 100, 1000, 1000, 100]):
            platform.until(at(number, "02:00"))
            platform.run("t", window=day(number - 1))
            platform.answer(platform.requests[-1], Measurement(WAREHOUSE, platform.now, rows))
    assert days(ask(platform, rules())["after"]) == days(ask(platform, rules())["before"]) == [1, 4]
