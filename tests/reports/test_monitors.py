"""What-if, the review and the retro, on a source and a table that a real database measures."""

import pytest
import yaml

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.model.time import DAY
from lineage_sentinel.reports.changes import Churn
from lineage_sentinel.reports.coverage import coverage_report
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.reports.rerun import what_if
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.reports.review import review_report
from tests.support.sourced import Platform

AUTO, LIGHT = ({"name": "**", "monitor_paths": level} for level in ("auto", "light"))
NULLS, EMPTIED = "update raw set member = null where id < 400", "delete from raw"


@pytest.fixture
def recorded(tmp_path, sqlite_url):
    """Three healthy builds, and one after the damage."""
    made = []

    def record(damage, *contracts):
        made.append(platform := Platform(tmp_path, sqlite_url, *contracts))
        for number in range(4):
            platform.load_rows("raw", 10, first=1000 + 10 * number)
            if number == 3:
                platform.sql(damage)
            platform.build()
            platform.pass_time(hours=1)
        return platform

    yield record
    for platform in made:
        platform.database.close()


def ask(platform, *contracts):
    other = Rules.from_document(Platform.rules(*contracts))
    return what_if(report_context(platform.view, 30 * DAY), other).document


def roots(pages):
    return [page["root"]["name"] for page in pages]


def unknown(document):
    return {(one["dataset"]["name"], one["check"]) for one in document["unknown"]}


@pytest.mark.parametrize("other", [[AUTO], [AUTO, {"name": "mart", "runbook": "https://r"}]])
def test_the_same_monitors_give_the_same_page(recorded, other):
    document = ask(recorded(NULLS, AUTO), *other)

    assert (roots(document["after"]), document["unchanged"]) == (["raw"], 1)
    assert (document["unknown"], document["held"]) == ([], None)


@pytest.mark.parametrize("other", [[], [LIGHT]])
def test_dropping_auto_misses_a_fault_in_a_column(recorded, other):
    document = ask(recorded(NULLS, AUTO), *other)

    assert roots(document["missed"]) == ["raw"]
    assert document["unknown"] == []


def test_light_is_judged_on_the_totals_that_auto_measured(recorded):
    document = ask(recorded(EMPTIED, AUTO), LIGHT)

    assert (roots(document["after"]), document["missed"]) == (["raw"], [])


def test_auto_is_unknown_where_only_metadata_was_read(recorded):
    document = ask(recorded(NULLS, LIGHT), AUTO)

    assert unknown(document) >= {("raw", "monitor"), ("mart", "monitor")}
    assert ("mart", "volume") not in unknown(document)


def test_auto_is_unknown_where_a_scan_counted_only_nulls(recorded):
    document = ask(
        recorded(NULLS, {"name": "mart", "null_rate": True}), {"name": "mart", "monitor": "auto"}
    )

    assert unknown(document) == {("mart", "monitor")}


def test_a_source_that_was_never_looked_at_is_unknown(recorded):
    document = ask(recorded(EMPTIED), LIGHT)

    assert document["new"] == []
    assert {("raw", "volume"), ("raw", "freshness"), ("mart", "volume")} <= unknown(document)


def test_hold_on_never_keeps_the_page_and_shows_the_holds_that_go(recorded):
    document = ask(recorded(NULLS, AUTO), AUTO | {"hold_on": "never"})

    assert document["unchanged"] == 1
    held = {one["dataset"]["name"]: (one["before"], one["after"]) for one in document["held"]}
    assert held == {"raw": (1, 0), "mart": (1, 0)}


@pytest.mark.parametrize(
    ("damage", "monitor", "keys"),
    [(NULLS, AUTO, {"monitor": "light"}), (EMPTIED, LIGHT, {"volume": False})],
)
def test_deleting_a_monitors_alert_takes_away_only_that_part(recorded, damage, monitor, keys):
    platform = recorded(damage, monitor)
    platform.command(AnswerReview("me", "INC-1", decision="delete"))

    def edit():
        return review_report(platform.view).document["alerts"][0]["edit"]

    entries = yaml.safe_load(edit())["datasets"]
    assert all(entry.items() >= keys.items() for entry in entries)
    assert roots(ask(platform, monitor, *entries)["gone"]) == ["raw"]

    platform.load(Platform.rules(monitor, *entries))
    assert edit() is None
    context = report_context(platform.view, 30 * DAY)
    loosened = Churn(context).loosened(context.period.start)
    assert {one["change"].partition(" watches")[0] for one in loosened} == {"no longer"}


def test_a_monitor_is_one_new_alert_on_each_table_that_it_reaches(recorded):
    platform = recorded(NULLS)
    platform.load(Platform.rules(LIGHT))

    added = review_report(platform.view).document["month"]["added"]

    assert [(one["dataset"]["name"], one["check"]) for one in added] == [
        (table, "monitor") for table in ("mart", "raw", "stg")
    ]


@pytest.mark.parametrize(("damage", "monitor"), [(NULLS, AUTO), (EMPTIED, LIGHT)])
def test_the_retro_knows_that_a_default_monitor_was_watching(recorded, damage, monitor):
    alert = retro_report(recorded(damage, monitor).view, "INC-1").document["alert"]

    assert alert["configured"] and alert["fired"]
    assert "no_contract" not in {miss["reason"] for miss in alert["why_not"]}


@pytest.mark.parametrize(("checks", "told"), [({}, []), ({"volume": True}, [("ticket", "unnest")])])
def test_an_input_that_is_no_table_is_uncovered_and_a_ticket_only_if_a_check_names_it(
    tmp_path, sqlite_url, checks, told
):
    platform = Platform(tmp_path, sqlite_url, AUTO, {"name": "unnest"} | checks)
    platform.create("mart")
    for _ in range(5):
        platform.run("mart", ["unnest"])
        platform.pass_time(hours=1)

    rows = coverage_report(platform.view).document["datasets"]

    assert platform.told("page", "ticket") == told
    assert [row["classes"] for row in rows if row["name"] == "unnest"] == [[]]
    assert platform.is_open("mart")
    platform.database.close()
