"""A person says that an incident was expected."""

import pytest

from lineage_sentinel.checks import learning
from lineage_sentinel.model.commands import Expected
from lineage_sentinel.reports.review import review_report
from tests.support.world import at, day, name, project

USUAL = {"volume": {"expected": 1000}}
BLACK_FRIDAY = Expected("on-call", "INC-1", "Black Friday")


@pytest.fixture
def shop(world):
    made = world(project({"name": "raw"} | USUAL, {"name": "mart"} | USUAL, reads=["mart"]))
    night(made, 0)
    return made


@pytest.fixture
def taught(monkeypatch):
    """The table and the rows of each write that the bands were given."""
    given, expect = [], learning.expect

    def noting(dataset, write, *more):
        given.append((dataset.name, write.measurements["events"].rows))
        return expect(dataset, write, *more)

    monkeypatch.setattr(learning, "expect", noting)
    return given


def night(shop, number, rows=1000, tables=("raw", "mart")):
    shop.until(at(number + 1, "02:00"))
    for table in tables:
        shop.run(table, ["raw"] if table == "mart" else [], window=day(number), rows=rows)
    shop.wait(minutes=10)


def offer(shop):
    said = {section["label"]: section["lines"] for section in shop.incident()["sections"]}
    return said.get("If it is right")


def test_it_releases_the_root_and_what_followed_and_leaves_nothing_to_do(shop, taught):
    night(shop, 1, 4000)
    assert not shop.is_open("raw", 1)
    outcome = shop.command(BLACK_FRIDAY)
    assert outcome.message.startswith("INC-1 is resolved as expected. Released 2 writes")
    assert taught == [("raw", 4000), ("mart", 4000)]
    shop.wait(hours=2)
    assert shop.is_open("raw", 1)
    assert shop.is_open("mart", 1)
    assert shop.told() == [("page", "raw"), ("update", "raw"), ("resolve", "raw")]
    assert shop.notifications[-1].summary == "This was expected, says on-call: Black Friday"
    incident = shop.incident()
    assert (incident["status"], incident["expected_by"]) == ("resolved", "on-call")
    assert [entry["what"] for entry in incident["timeline"][-2:]] == ["expected", "resolved"]
    assert not incident["customer_impacting"]
    assert (shop.plan()["steps"], shop.plan()["prerequisites"]) == ([], [])
    assert len(shop.incidents) == 1


def test_the_review_counts_it_as_needless(shop):
    night(shop, 1, 4000)
    shop.command(BLACK_FRIDAY)
    review = review_report(shop.view).document
    assert review["false_alarms"] == 1
    assert review["alerts"][0]["note"] == "Black Friday"


def test_it_can_be_said_after_the_next_good_write(shop):
    night(shop, 1, 4000)
    night(shop, 2)
    assert shop.incident()["status"] == "restored"
    assert offer(shop) == ["`lineage-sentinel incidents expected INC-1 --reason WHY`"]
    assert shop.command(BLACK_FRIDAY).done
    assert shop.incident()["status"] == "resolved"
    assert shop.is_open("mart", 1)
    assert shop.told("resolve") == [("resolve", "raw")]


def test_a_warning_before_it_leaves_no_backfill(shop):
    night(shop, 1, 1250)
    night(shop, 2, 4000)
    assert shop.command(BLACK_FRIDAY).done
    assert shop.plan()["steps"] == []


def test_a_write_that_was_loaded_again_teaches_nothing(shop, taught):
    night(shop, 1, 9000, ["raw"])
    night(shop, 1, 4000, ["raw"])
    assert shop.command(BLACK_FRIDAY).done
    assert taught == [("raw", 4000)]


def test_a_fault_just_afterwards_is_a_new_incident_and_pages_at_once(shop):
    night(shop, 1, 4000, ["raw"])
    shop.command(BLACK_FRIDAY)
    night(shop, 1, 0, ["raw"])
    assert [page.incident for page in shop.pages] == ["INC-1", "INC-2"]


def test_a_failed_test_at_the_root_is_not_waived(shop, taught):
    night(shop, 1, 4000, ["raw"])
    shop.test("raw", email=False)
    shop.wait(minutes=5)
    outcome = shop.command(BLACK_FRIDAY)
    assert not outcome.done
    assert "raw: test not_null on email" in outcome.message
    assert (taught, offer(shop), shop.is_open("raw", 1)) == ([], None, False)


def test_columns_that_the_contract_states_are_not_waived(world):
    shop = world(project({"name": "raw", "schema": {"columns": ["id"]}}, reads=["raw"]))
    shop.run("raw", schema={"key": "int"})
    shop.wait(minutes=10)
    assert "raw: schema" in shop.command(BLACK_FRIDAY).message
    assert not shop.is_open("raw")


def test_a_failed_job_is_not_waived(shop):
    shop.run("raw", window=day(1), end="FAIL")
    shop.wait(hours=2)
    outcome = shop.command(BLACK_FRIDAY)
    assert (outcome.done, "its job succeeds" in outcome.message) == (False, True)


def test_a_test_that_fails_below_still_stands_and_is_named(shop):
    shop.until(at(2, "02:00"))
    shop.run("raw", window=day(1), rows=4000)
    shop.run("mart", ["raw"], window=day(1), rows=4000)
    shop.test("mart", rows=False)
    shop.wait(minutes=5)
    outcome = shop.command(BLACK_FRIDAY)
    assert "INC-1 is not over, as this still stands: mart: test row_count" in outcome.message
    shop.wait(minutes=5)
    assert (shop.is_open("raw", 1), shop.is_open("mart", 1)) == (True, False)
    (incident,) = shop.incidents
    assert (incident["status"], incident["root"]) == ("open", name("mart").to_json())
    assert shop.told("resolve") == []


def test_it_says_that_a_stated_threshold_stays(world):
    contract = {"name": "raw", "volume": {"expected": 1000, "critical": "50%"}}
    shop = world(project(contract, reads=["raw"]))
    night(shop, 0, 4000, ["raw"])
    assert "Stated thresholds stay as they are: raw: volume" in shop.command(BLACK_FRIDAY).message


def test_it_needs_a_reason_and_may_be_repeated(shop, taught):
    night(shop, 1, 4000, ["raw"])
    assert not shop.command(Expected("on-call", "INC-1", " ")).done
    assert not shop.command(Expected("on-call", "INC-9", "sale")).done
    assert [shop.command(BLACK_FRIDAY).done for _ in range(2)] == [True, True]
    assert len(taught) == 1


def test_a_page_from_a_learned_band_offers_both_commands(shop):
    night(shop, 1, 4000)
    (line,) = next(part.lines for part in shop.pages[0].sections if part.label == "If it is right")
    assert "`lineage-sentinel incidents expected INC-1 --reason WHY`" in line
    assert "`lineage-sentinel baseline accept raw --reason WHY`" in line


def test_a_shift_that_has_lasted_offers_the_new_level_once(world):
    shop = world(project({"name": "raw", "volume": True}, reads=["raw"]))
    for number in range(35):
        night(shop, number, 1000 if number < 21 else 3000, ["raw"])
    accept = "`lineage-sentinel baseline accept raw --reason WHY`"
    assert offer(shop) == [f"It has lasted. To make it the new level: {accept}"]
    assert shop.told() == [("page", "raw"), ("update", "raw")]


def test_the_band_takes_the_like_next_time_and_keeps_its_level(world):
    shop = world(project({"name": "raw", "volume": True}, reads=["raw"]))
    for number in range(22):
        night(shop, number, 3000 if number == 21 else 1000, ["raw"])
    assert "The bands of volume have learned from it" in shop.command(BLACK_FRIDAY).message
    for number, rows in enumerate([1000, 1000, 2800, 1000], 22):
        night(shop, number, rows, ["raw"])
    assert len(shop.pages) == 1
    assert shop.writes("raw")[-1].finding("volume::").baseline == pytest.approx(1000, rel=0.1)
