import pytest
import yaml

from lineage_sentinel.model.commands import AddSilence
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.reports.coverage import coverage_report
from tests.support.world import NAMESPACE, at, project

# source -> left, right -> mart, which the dashboard reads
SHAPE = {"source": [], "left": ["source"], "right": ["source"], "mart": ["left", "right"]}


def nights(platform, days, **reported):
    for number in days:
        platform.until(at(number, "02:00"))
        for table, reads in SHAPE.items():
            platform.run(table, reads, rows=100, **reported)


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
    reported = {"nulls": {"id": 0}, "schema": {"id": "int"}}
    nights(platform, range(3), **reported)
    document = report(platform)

    pasted = yaml.safe_load(document["yaml"])["datasets"]
    platform.load(project(*pasted, reads=["mart"]))
    nights(platform, [3], **reported)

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


def classes_in(platform):
    return {one["name"]: one["classes"] for one in report(platform)["datasets"]}


def test_a_check_with_no_numbers_to_judge_is_neither_counted_nor_proposed(world):
    checks = {"name": "**", "volume": True, "null_rate": True, "suite": "s.json"}
    platform = world(project(checks, reads=["mart"]))
    platform.run("mart", ["source"], rows=100)

    assert classes_in(platform) == {"mart": ["volume"], "source": []}
    assert {one["class"] for one in report(platform)["proposals"]} == {"freshness"}

    platform.load(project(checks, reads=["mart"], warehouses=[NAMESPACE]))
    measured = ["volume", "contract", "outcome"]
    assert classes_in(platform) == {"mart": measured, "source": measured}


def test_a_check_that_only_errs_is_no_coverage(world):
    rules = project({"name": "t", "duplicates": "id"}, reads=["t"], warehouses=[NAMESPACE])
    platform = world(rules, live=True)
    platform.run("t")
    assert classes_in(platform) == {"t": ["contract"]}

    platform.answer(platform.requests[0], Measurement(WAREHOUSE, platform.now, error="denied"))

    assert classes_in(platform) == {"t": []}


def test_monitors_cover_what_they_can_measure_and_say_what_they_are_learning(world):
    entries = [{"name": "**", "monitor_paths": "light"}, {"name": "mart", "monitor": "auto"}]
    platform = world(project(*entries, reads=["mart"], warehouses=[NAMESPACE]))
    platform.run("view", ["source"], datasetType={"datasetType": "VIEW"})
    platform.run("mart", ["view"], rows=100, schema={"id": "int", "created_at": "timestamp"})

    document = report(platform)

    assert classes_in(platform) == {
        "source": ["volume", "contract"],
        "view": ["contract"],
        "mart": ["volume", "contract", "outcome"],
    }
    learning = {(one["dataset"]["name"], one["check"]) for one in document["learning"]}
    assert {("mart", "freshness"), ("mart", "volume"), ("source", "volume")} <= learning
    assert [one["partition_by"] for one in document["partitions"]] == ["created_at"]


def test_auto_is_what_is_proposed_for_the_columns_of_a_light_table(world):
    rules = project({"name": "t", "monitor": "light"}, reads=["t"], warehouses=[NAMESPACE])
    platform = world(rules)
    platform.run("t")

    proposed = {one["class"]: one["settings"] for one in report(platform)["proposals"]}

    assert proposed["outcome"] == {"monitor": "auto"}


def test_a_monitor_covers_freshness_once_it_has_learned_the_landing_time(world):
    platform = world(project({"name": "**", "monitor_paths": "light"}, reads=["mart"]))
    nights(platform, [0])
    assert classes_in(platform)["mart"] == ["volume"]

    nights(platform, range(1, 22))

    assert classes_in(platform)["mart"] == ["freshness", "volume"]
    assert report(platform)["learning"] == report(platform)["dead"] == []


def test_a_consumer_that_matches_nothing_is_listed(world):
    platform = world(project(reads=["mart", "marts.*"]))
    assert report(platform)["unmatched"][0]["reads"] == ["mart", "marts.*"]

    nights(platform, [0])

    [consumer] = report(platform)["unmatched"]
    assert consumer == {"name": "dashboard", "tier": "T0", "reads": ["marts.*"]}
    assert "matches no dataset: dashboard" in coverage_report(platform.view).blocks[0]
