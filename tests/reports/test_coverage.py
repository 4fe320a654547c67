import pytest
import yaml

from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.reports.coverage import coverage_report
from tests.support.world import at, project

# source -> left, right -> mart, which the dashboard reads
SHAPE = {"source": [], "left": ["source"], "right": ["source"], "mart": ["left", "right"]}


def nights(platform, days):
    for number in days:
        platform.until(at(number, "02:00"))
        for table, reads in SHAPE.items():
            platform.run(table, reads, rows=100)


def report(platform, **options):
    return coverage_report(platform.view, **options).document


def unseen(document):
    return {gap["class"]: gap["paths"] for gap in document["consumers"][0]["unseen"]}


def test_a_check_hides_the_paths_through_it_for_its_own_class(world):
    platform = world(project({"name": "left", "volume": True}, reads=["mart"]))
    nights(platform, [0])

    document = report(platform)

    # Unwatched: mart, left, right, and source by either side. Volume keeps mart and the right side.
    assert unseen(document) == {"freshness": 5, "volume": 3, "contract": 5, "outcome": 5}
    volume = document["consumers"][0]["unseen"][1]
    assert [one["name"] for one in volume["example"]] == ["source", "right", "mart"]
    assert document["score"] == 0.25


def test_pasting_the_proposals_closes_the_paths_that_they_claim(world):
    platform = world(project(reads=["mart"]))
    nights(platform, range(3))
    document = report(platform)

    pasted = yaml.safe_load(document["yaml"])["datasets"]
    platform.load(project(*pasted, reads=["mart"]))
    nights(platform, [3])

    assert sum(one["closes"] for one in document["proposals"]) == sum(unseen(document).values())
    assert pasted[0]["freshness"] == {"by": "05:00"}
    assert unseen(report(platform)) == {}
    assert platform.told() == []


def test_a_cycle_has_a_finite_count_of_paths(world):
    platform = world(project(reads=["a"]))
    platform.run("a", ["b"])
    platform.run("b", ["a"])

    assert unseen(report(platform))["volume"] == 2


def test_dead_alerts_say_why_they_are_dead(world):
    contracts = [
        {"name": "mistyped", "volume": True},
        {"name": "retired", "volume": True},
        {"name": "mart", "volume": True, "duplicates": "id"},
    ]
    platform = world(project(*contracts, reads=["mart"]))
    platform.run("retired", rows=5)
    for week in range(6):
        platform.command(AddSilence("me", "left", "noisy", at(7 * week + 8)))
        nights(platform, [7 * week + 7])

    dead = {(one["name"], one["check"], one["why"]) for one in report(platform)["dead"]}

    assert dead == {
        ("mistyped", "volume", "gone"),
        ("retired", "volume", "gone"),
        ("mart", "duplicates", "idle"),
        ("left", "all", "silenced"),
    }


def test_at_answers_for_the_project_as_it_was_then(world):
    platform = world(project(reads=["mart"]))
    nights(platform, [0])
    platform.until(at(2))
    platform.load(project({"name": "mart", "volume": True}, reads=["mart"]))
    platform.run("newcomer")

    def classes(**options):
        return {one["name"]: one["classes"] for one in report(platform, **options)["datasets"]}

    assert classes()["mart"] == ["volume"]
    assert classes(at="2026-03-03") == dict.fromkeys(SHAPE, [])  # noqa: RUF024
    with pytest.raises(NotFoundError, match="no project yet"):
        classes(at="2025-01-01")


def test_a_team_sees_its_own_datasets_and_their_alert_tests(world, tmp_path):
    platform = world(project({"name": "source", "owner": "other"}, reads=["mart"]))
    nights(platform, [0])
    (tmp_path / "alert-tests").mkdir()
    test = {"name": "t", "faults": {"dataset": "source", "fault": "late"}, "expect": "no page"}
    (tmp_path / "alert-tests" / "t.yml").write_text(yaml.safe_dump({"tests": [test]}))

    (row,) = report(platform, team="other")["datasets"]

    assert (row["name"], row["alert_test"]) == ("source", True)
    with pytest.raises(NotFoundError, match="did you mean 'other'"):
        report(platform, team="othre")
