import pytest

from lineage_sentinel.model.commands import AnswerReview, Open
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.log import Downtime
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.reports.fever import USUAL_PERIOD, fever, fever_chart
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.store.retention import HISTORY, PruneMark, PruneMarks
from tests.support.world import NAMESPACE, World, at, day, name, project

COUNTED = {"name": "orders", "volume": {"expected": 1000}}


def chart(world, since="5d", page=1, **asked):
    return fever(report_context(world.view, USUAL_PERIOD, since, **asked), page)


def states(document):
    return {table["name"]: table["states"] for table in document["datasets"]}


@pytest.fixture
def week(tmp_path):
    """Orders are fine, low, far too few, fine again and then not written. Users are fine."""
    rules = project(COUNTED, {"name": "users", "owner": "other"}, reads=["orders"])
    world = World(tmp_path, rules)
    for number, rows in enumerate([1000, 800, 100, 1000, None]):
        world.run("users", start=at(number, "01:00"))
        if rows:
            world.run("orders", start=at(number, "02:00"), rows=rows, window=day(number - 1))
    world.until(at(4, "12:00"))
    return world


def test_a_day_shows_the_worst_that_it_saw_and_a_breach_lasts_until_it_is_cleared(week):
    document = chart(week)
    assert list(states(document).items()) == [
        ("orders", ["ok", "warning", "breach", "breach", "no write"]),
        ("users", ["ok"] * 5),
    ]
    assert document["datasets"][0]["incidents"] == {"2026-03-04": "INC-1", "2026-03-05": "INC-1"}
    assert [one["total"] for one in document["days"]] == [0, 1, 1, 1, 0]


def test_a_false_alarm_counts_on_the_day_that_it_opened(week):
    assert (chart(week)["incidents"], chart(week)["false_alarms"]) == (1, 0)
    week.command(AnswerReview("on-call", "INC-1", needed_action=False))
    assert [one["false_alarms"] for one in chart(week)["days"]] == [0, 0, 1, 0, 0]


def test_a_team_sees_only_its_own(week):
    document = chart(week, team="other")
    assert (list(states(document)), document["incidents"]) == (["users"], 0)
    assert not any(one["total"] for one in document["days"])


def test_a_period_is_whole_days_and_shows_a_breach_that_began_before_it(week):
    assert states(chart(week, "2026-03-05", until="2026-03-06"))["orders"] == ["breach"]
    assert states(chart(week, "1h"))["users"] == ["ok"]


def test_a_missed_deadline_is_late_until_the_table_lands(tmp_path):
    world = World(tmp_path, project({"name": "orders", "freshness": {"by": "09:00"}}))
    for number in (0, 1, 3, 4):
        world.run("orders", start=at(number, "02:00"))
    assert states(chart(world))["orders"] == ["ok", "ok", "late", "late", "ok"]


def test_a_check_that_could_not_run_is_an_error_and_no_pass(tmp_path):
    contract = {"name": "orders", "duplicates": {"key": ["id"]}}
    world = World(tmp_path, project(contract, warehouses=[NAMESPACE]), live=True)
    world.run("orders")
    world.answer(world.requests[0], Measurement(WAREHOUSE, world.now, error="timed out"))
    assert states(chart(world, "1d"))["orders"] == ["error"]


def test_a_fault_that_a_customer_found_late_is_drawn_from_its_start(week):
    week.command(Open("on-call", name("users"), "wrong", "customer", Severity.P2, at(1, "01:00")))
    assert next(iter(states(chart(week)).items())) == ("users", ["ok", *["breach"] * 4])


def test_days_are_those_of_the_projects_zone(tmp_path):
    world = World(tmp_path, project(timezone="Asia/Kolkata"))
    world.run("orders", start=at(0, "20:00"))
    document = chart(world, "2d")
    assert [one["day"] for one in document["days"]] == ["2026-03-02", "2026-03-03"]
    assert states(document)["orders"] == ["no write", "ok"]


def test_tables_come_in_pages_and_the_totals_count_them_all(week, monkeypatch):
    monkeypatch.setattr("lineage_sentinel.reports.fever.TABLES_PER_PAGE", 1)
    second = chart(week, page=2)
    assert (list(states(second)), second["pages"]) == (["users"], 2)
    assert second["days"] == chart(week)["days"]
    with pytest.raises(NotFoundError, match="the last is 2"):
        chart(week, page=3)


def test_a_period_too_long_to_draw_is_refused(week):
    with pytest.raises(UsageError, match="366 days"):
        chart(week, "400d")


def test_a_table_is_not_watched_before_it_appears_and_nothing_is_while_no_server_is_up(week):
    week.now = at(7, "09:00")
    week.enter(Downtime())
    week.run("refunds")

    document = chart(week, "60d")

    assert [one["watched"] for one in document["days"]] == [*[True] * 5, False, False, True]
    rows = {table["name"]: table for table in document["datasets"]}
    assert rows["users"]["unwatched"] == ["2026-03-07", "2026-03-08"]
    assert rows["refunds"]["unwatched"] == [one["day"] for one in document["days"][:7]]
    assert (rows["orders"]["checked"], rows["users"]["checked"]) == (True, False)


def test_pruned_days_are_left_out(week):
    with week.database.writing() as connection:
        PruneMarks(week.database).advance(connection, HISTORY, PruneMark(at=at(2, "12:00")))

    document = fever_chart(week.view, "60d", None, None, 1)

    assert [one["day"] for one in document["days"]] == ["2026-03-05", "2026-03-06"]
