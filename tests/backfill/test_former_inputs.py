"""Taint that came through an input which a job no longer reads."""

from string import ascii_lowercase

import pytest

from tests.support.plans import load, nights, rules, work
from tests.support.world import at, dataset, day, name, project

VIEW = dataset("view", datasetType={"datasetType": "VIEW"})
MANY = [f"source_{letter}{other}" for letter in "ab" for other in ascii_lowercase]


def test_days_built_from_an_input_that_a_job_has_since_dropped_are_still_repaired(world):
    w = world(rules())
    nights(w, range(2), bad=[1], tables={"clean": [], "mart": ["raw"]})
    nights(w, range(2, 5), bad=[2], tables={"clean": [], "mart": ["clean"]})
    assert w.view.graph.parents(name("mart")) == [name("clean")]
    assert work(w.plan()) == {"raw": [1, 2], "mart": [1]}

    for number in (1, 2):
        load(w, number)
    w.wait(hours=1)
    assert w.view.state.incidents.get(1).remaining_taint.dataset == name("mart")
    w.run("mart", ["clean"], window=day(1))
    w.wait(hours=1)
    assert w.view.state.incidents.get(1).resolved_at


def test_a_view_that_left_its_table_before_the_fault_passes_nothing_on(world):
    w = world(rules())
    nights(w, [0], tables={"clean": []})
    for source in ("raw", "clean"):
        w.run(VIEW, [source], job="build.view")
    nights(w, [1, 2], bad=[1], tables={"mart": ["view"]})
    assert work(w.plan()) == {"raw": [1]}


def test_a_view_showed_its_table_until_it_was_made_again(world):
    w = world(rules())
    nights(w, [0], tables={"clean": []})
    w.run(VIEW, ["raw"], job="build.view")
    nights(w, range(1, 5), bad=[3], tables={"mart": ["view"]})
    w.run(VIEW, ["clean"], job="build.view")
    assert work(w.plan()) == {"raw": [3], "mart": [3]}


def test_a_job_does_not_wait_for_an_input_that_it_has_dropped(world):
    w = world(project({"name": "raw"}, reads=["raw"]))
    nights(w, range(2), tables={"mart": ["raw"]})
    load(w, 2, None, end="FAIL")
    w.wait(hours=1)
    w.run("mart", ["clean"], window=day(2))
    for number in (3, 4, 5):
        w.run("mart", ["clean"], start=at(number + 1, "00:30"), window=day(number))
        load(w, number, None, end="FAIL")
    w.wait(hours=2)
    assert work(w.plan()) == {"raw": [2, 3, 4, 5]}


def test_steps_follow_an_edge_that_has_been_turned_round(world):
    w = world(rules())
    nights(w, range(2), bad=[1], tables={"a": ["raw"], "b": ["a"]})
    nights(w, [2], tables={"b": ["raw"], "a": ["b"]})
    steps = [(step["outputs"][0]["name"], step["wave"]) for step in w.plan()["steps"]]
    assert steps == [("raw", 1), ("b", 2), ("a", 3)]


def test_all_the_inputs_that_one_run_drops_are_remembered(world):
    w = world(rules())
    nights(w, range(2), bad=[1], tables={"mart": ["raw", *MANY]})
    nights(w, [2], tables={"mart": ["clean"]})
    assert work(w.plan()) == {"raw": [1], "mart": [1]}


@pytest.mark.parametrize(("changes", "is_followed"), [(50, True), (52, False)])
def test_the_engine_and_the_plan_agree_on_how_many_are_remembered(world, changes, is_followed):
    w = world(rules())
    nights(w, range(3), bad=[1], tables={"mart": ["raw"]})
    for source in MANY[:changes]:
        w.run("mart", [source], window=day(3), minutes=1)
    load(w, 1)
    w.wait(hours=1)
    assert ("mart" in work(w.plan())) is is_followed
    assert (w.view.state.incidents.get(1).resolved_at is None) is is_followed
