"""Edges, jobs, views and tiers."""

from itertools import pairwise

import pytest

from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.queries.lineage import column_lineage, lineage
from tests.support.world import at, dataset, event, name, project


def upstream(platform, table):
    """The same in the running engine as when read from the store."""
    found = [one["name"] for one in platform.lineage(table)["upstream"]]
    assert sorted(found) == sorted(
        one.name for one in platform.snapshot.graph.upstream(name(table))
    )
    return found


def test_a_job_that_another_has_replaced_explains_nothing_and_is_in_no_plan(world):
    platform = world(project(reads=["t"]))
    for number in range(6):
        job, source = ("old", "a") if number < 3 else ("new", "b")
        platform.run(source, start=at(number, "01:00"))
        platform.run("t", [source], job=job, start=at(number, "02:00"))
    assert upstream(platform, "t") == ["b"]

    platform.test("a", email=False)
    platform.test("t", email=False)
    platform.wait(minutes=5)

    assert platform.paged == ["t"]
    for incident in platform.incidents:
        assert "old" not in [step["job"]["name"] for step in platform.plan(incident["id"])["steps"]]


def test_two_jobs_that_both_go_on_writing_both_count(world):
    platform = world()
    for number in range(4):
        platform.run("t", ["a"], job="one", start=at(number, "01:00"))
        platform.run("t", ["b"], job="two", start=at(number, "13:00"))
    assert upstream(platform, "t") == ["a", "b"]


def test_a_job_that_has_never_succeeded_counts_again_when_it_tries_again(world):
    platform = world()
    platform.run("t", ["a"], job="trying", end="FAIL")
    platform.run("t", ["b"], job="steady", start=at(3))
    assert upstream(platform, "t") == ["b"]

    platform.run("t", ["a"], job="trying", end=None)
    assert upstream(platform, "t") == ["a", "b"]


def test_an_output_that_a_later_run_leaves_out_keeps_its_producer(world):
    platform = world()
    platform.send(
        event("COMPLETE", "split", "1", at(0), ["a"], ["x", "y"]),
        event("COMPLETE", "split", "2", at(1), ["a"], ["x"]),
    )
    assert [edge["job"]["name"] for edge in platform.lineage("y")["edges"]] == ["split"]


def test_an_old_input_goes_only_when_a_run_without_it_succeeds(world):
    platform = world()
    platform.run("t", ["a"])
    platform.run("t", ["b"], end="FAIL")
    assert upstream(platform, "t") == ["a", "b"]
    platform.run("t", ["b"])
    assert upstream(platform, "t") == ["b"]


@pytest.mark.parametrize("reads", [{"a": "a"}, {"a": "b", "b": "a"}], ids=["merge", "cycle"])
def test_a_failing_loop_has_one_root_one_page_and_a_finite_plan(world, reads):
    platform = world(project(reads=list(reads)))
    for passes in (True, False):
        for table, source in reads.items():
            platform.run(table, [source])
        for table in reads:
            platform.test(table, email=passes)
    platform.wait(minutes=5)

    assert len(platform.pages) == len(platform.incidents) == 1
    assert 1 <= len(platform.plan()["steps"]) <= len(reads)
    assert "a" not in upstream(platform, "a")


def test_a_view_is_as_fresh_as_the_table_under_it(world):
    platform = world(project({"name": "top", "freshness": {"by": "09:00"}}, reads=["top"]))
    platform.run("low", ["t"], datasetType={"datasetType": "VIEW"})
    platform.run("top", ["low"], datasetType={"datasetType": "VIEW"})
    platform.run("t", start=at(1, "08:00"))
    platform.until(at(2, "08:00"))
    assert platform.paged == []

    platform.until(at(2, "09:05"))
    assert len(platform.pages) == 1


def test_an_ephemeral_model_passes_lineage_and_blame_through(world):
    platform = world(project(reads=["mart"]))
    for passes in (True, False):
        platform.run("raw")
        platform.test("raw", email=passes)
        if passes:
            kind = {"datasetType": "JOB_OUTPUT", "subType": "TEMPORARY"}
            platform.run("inline", ["raw"], datasetType=kind)
        platform.run("mart", ["inline"])
        platform.test("mart", email=passes)
    platform.wait(minutes=5)

    assert platform.lineage("inline")["shape"] == "ephemeral"
    assert upstream(platform, "mart") == ["inline", "raw"]
    assert platform.paged == ["raw"]


def test_job_and_dataset_events_give_lineage_and_no_write(world):
    platform = world()
    declared = event("OTHER", "job", None, at(0), ["a"], ["b"])
    del declared["run"], declared["eventType"]
    described = {"eventTime": at(0).isoformat(), "dataset": dataset("b", schema={"id": "int"})}
    platform.send(declared, described)

    assert upstream(platform, "b") == ["a"]
    assert platform.snapshot.graph.facts(name("b")).schema == {"id": "int"}
    assert platform.writes("b") == []


@pytest.mark.parametrize("step", [1, -1], ids=["from the top", "from the bottom"])
def test_a_tier_is_that_of_the_highest_consumer_downstream(world, step):
    consumers = [
        {"name": "feed", "tier": "T0", "reads": ["payouts"]},
        {"name": "notebook", "tier": "T3", "reads": ["trial", "payouts"]},
    ]
    platform = world(project(consumers=consumers, default_tier="T1"))
    builds = {"mid": "raw", "payouts": "mid", "trial": "mid", "unread": "side", "raw": "mid"}
    for table, source in builds.items():
        platform.run(table, [source])

    tiers = {"raw": "T0", "mid": "T0", "payouts": "T0", "trial": "T3", "side": "T1", "unread": "T3"}
    catalog = platform.snapshot.catalog
    assert {table: catalog.tier(name(table)).value for table in list(tiers)[::step]} == tiers

    platform.run("payouts", ["mid", "unread"])
    assert catalog.tier(name("side")).value == "T0"


def test_lineage_lists_the_nearest_first_and_leaves_siblings_out(world):
    platform = world()
    for table, source in {"y": "z", "x": "y", "sibling": "y", "w": "x"}.items():
        platform.run(table, [source], lineage={"id": [f"{source}:id"]})

    assert upstream(platform, "x") == ["y", "z"]
    near = lineage(platform.view, name("x"), depth=1)
    assert [(one["from"]["name"], one["to"]["name"]) for one in near["edges"]] == [
        ("x", "w"),
        ("y", "x"),
    ]
    column = column_lineage(platform.view, name("x"), "ID")
    assert [one["name"] for one in column["upstream"] + column["downstream"]] == ["y", "z", "w"]
    with pytest.raises(NotFoundError, match="email"):
        column_lineage(platform.view, name("x"), "email")


@pytest.mark.parametrize("views", [1, 3])
def test_a_broken_schema_explains_a_failed_job_behind_any_number_of_views(world, views):
    platform = world(project({"name": "t", "schema": {}}, reads=["mart"]))
    chain = ["t", *(f"view_{number}" for number in range(views))]
    platform.run("t", schema={"id": "int", "email": "text"})
    for table, view in pairwise(chain):
        platform.run(view, [table], datasetType={"datasetType": "VIEW"})
    platform.run("mart", chain[-1:])

    platform.run("t", start=at(1), schema={"id": "int"})
    platform.run("mart", chain[-1:], end="FAIL")
    platform.wait(minutes=15)

    assert [incident["root"]["name"] for incident in platform.incidents] == ["t"]
