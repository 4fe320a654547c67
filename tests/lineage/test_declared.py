"""Edges and second names that the project declares, because events lack them."""

import pytest

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from tests.support.world import NAMESPACE, World, at, day, name, project

CHAIN = [{"name": "staged", "inputs": "raw"}, {"name": "mart", "inputs": ["staged"]}]
LOADED = Name("dlt.destinations.postgres://5f3a", "landing.raw")


def night(world, number, *, good=True):
    """No event names an input."""
    world.until(at(number + 1, "02:00"))
    for table in ("raw", "staged", "mart"):
        world.run(table, window=day(number))
        world.test(table, window=day(number), email=good)


def upstream(world, table):
    return {(one["namespace"], one["name"]) for one in world.lineage(table)["upstream"]}


def planned(world):
    return [step["outputs"][0]["name"] for step in world.plan()["steps"]]


def test_declared_edges_lead_to_one_root_and_a_whole_plan(tmp_path):
    world = World(tmp_path, project(*CHAIN, reads=["mart"]))
    night(world, 0)
    night(world, 1, good=False)
    world.wait(minutes=10)
    assert world.paged == ["raw"]
    assert planned(world) == ["raw", "staged", "mart"]


def test_they_apply_to_earlier_writes_and_go_when_the_entry_does(tmp_path):
    world = World(tmp_path, project(reads=["raw"]))
    for table in ("raw", "staged", "mart"):
        world.run(table, window=day(0))
        world.test(table, window=day(0), email=table != "raw")
    world.wait(minutes=10)
    assert planned(world) == ["raw"]
    world.load(project(*CHAIN, reads=["raw"]))
    assert planned(world) == ["raw", "staged", "mart"]
    world.load(project(reads=["raw"]))
    assert upstream(world, "mart") == set()


def test_they_add_to_what_events_name_and_need_no_event_of_their_own(tmp_path):
    files = {"namespace": "s3://drop", "name": "orders"}
    entries = [{"name": "m*", "inputs": ["mart", "staged"]}, {"name": "staged", "inputs": files}]
    world = World(tmp_path, project(*entries))
    world.run("mart", ["rates"])
    expected = {(NAMESPACE, "rates"), (NAMESPACE, "staged"), ("s3://drop", "orders")}
    assert upstream(world, "mart") == expected
    assert Name("s3://drop", "orders") in world.view.snapshot.catalog.state.datasets


@pytest.mark.parametrize("loader_first", [True, False])
@pytest.mark.parametrize(
    "entry",
    [
        {"name": LOADED.name, "same_as": name("raw").to_json()},
        {"name": "raw", "same_as": LOADED.to_json()},
    ],
)
def test_two_names_are_one_table_known_by_the_one_in_a_warehouse(tmp_path, entry, loader_first):
    world = World(tmp_path, project(entry, warehouses=[NAMESPACE]))
    runs = [(LOADED, ["api"]), ("mart", ["raw"])]
    for table, reads in runs if loader_first else reversed(runs):
        world.run(table, reads)
    assert upstream(world, "mart") == {(NAMESPACE, "raw"), (NAMESPACE, "api")}
    assert world.snapshot.graph.parents(name("mart")) == [name("raw")]
    assert len(world.writes("raw")) == 1
    world.load(project())
    assert upstream(world, "mart") == {(NAMESPACE, "raw")}


def test_second_names_are_followed_through_one_that_no_event_gave(tmp_path):
    entries = [{"name": "a", "same_as": "b"}, {"name": "b", "same_as": "c"}]
    world = World(tmp_path, project(*entries))
    world.run("c")
    world.run("a")
    assert world.snapshot.graph.canonical(name("a")) == name("c")
    assert len(world.writes("c")) == 2


def test_an_input_is_looked_for_beside_the_name_that_the_entry_gives(tmp_path):
    entry = {"name": LOADED.name, "same_as": name("raw").to_json(), "inputs": ["landing.api"]}
    world = World(tmp_path, project(entry))
    world.run(LOADED)
    assert upstream(world, "raw") == {(LOADED.namespace, "landing.api")}


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({"name": "raw.*", "same_as": "raw"}, "one table of all"),
        ({"name": "mart", "inputs": ["raw.*"]}, "is a glob"),
        ({"name": "mart", "inputs": "a, b"}, "has a comma"),
        ({"name": "mart", "inputs": [{"table": "a"}]}, "unknown key"),
    ],
)
def test_a_declaration_that_cannot_be_meant_is_refused(entry, complaint):
    with pytest.raises(UsageError, match=complaint):
        Rules.from_document({"datasets": [entry]})
