"""Which windows a plan owes: those that never ran, and those that read a bad partition."""

from datetime import timedelta

import pytest

from tests.events.builders import job_type
from tests.support.plans import work
from tests.support.world import at, checked, dataset, day, event, name, project


def folder(table, number):
    return f"{table}/dt={at(number):%F}"


def complete(w, job, reads, output, **more):
    time = w.now + timedelta(minutes=1)
    w.send(event("COMPLETE", job, w.new_run(), time, reads, [output], **more))


@pytest.mark.parametrize("writes", ["partition", "append"])
def test_days_that_never_ran_are_owed_after_a_later_one_lands(world, writes):
    jobs = [{"name": "*", "writes": writes}]
    w = world(project({"name": "t", "freshness": {"by": "09:00"}}, reads=["t"], jobs=jobs))
    for number in (-1, 0, 1, 4):
        w.run("t", start=at(number + 1, "03:00"), window=day(number))
    w.wait(minutes=5)
    assert (w.incident()["status"], work(w.plan())) == ("restored", {"t": [2, 3]})
    assert "correction" not in [notice["kind"] for notice in w.plan()["notices"]]
    for number in (2, 3):
        w.run("t", window=day(number))
    w.wait(minutes=5)
    assert w.incident()["status"] == "resolved"


def test_a_weekend_that_is_never_written_is_not_owed(world):
    promise = {"by": "09:00", "days": "mon-fri"}
    w = world(project({"name": "t", "freshness": promise}, reads=["t"]))
    for number in (*range(5), *range(7, 12), 15):
        w.run("t", start=at(number, "03:00"), window=day(number))
    w.wait(minutes=5)
    assert work(w.plan()) == {"t": [14]}


@pytest.mark.parametrize(("back", "owed"), [((0, 1), [2, 3]), ((2,), [4])])
def test_a_run_read_the_partitions_that_it_names(world, back, owed):
    w = world(project(reads=["t"]))
    for number in range(7):
        w.until(at(number + 1))
        complete(w, "load", [], checked(folder("/raw", number), number != 2))
        read = [folder("/raw", number - days) for days in back]
        complete(w, "build", read, "t", window=day(number))
    assert work(w.plan())["t"] == owed


def test_a_partition_that_is_renamed_into_place_replaces_only_itself(world):
    w = world(project(reads=["/t"]))
    for number in range(4):
        w.until(at(number + 1))
        staged = folder("/scratch", number)
        complete(w, "build", ["raw"], checked(staged, number != 1))
        change = {"lifecycleStateChange": "RENAME", "previousIdentifier": name(staged).to_json()}
        complete(w, "move", [], dataset(folder("/t", number), lifecycleStateChange=change))
    assert work(w.plan()) == {"/scratch": [1], "/t": [1]}


def test_a_streams_next_batch_repairs_nothing(world):
    w = world(project(reads=["t"]))
    stream = {"jobType": job_type("SPARK", "SQL_JOB")["jobType"] | {"processingType": "STREAMING"}}
    for passes in (True, False, True):
        complete(w, "load", [], checked("raw", passes))
        complete(w, "stream", ["raw"], "t", job_facets=stream)
    w.wait(minutes=5)
    assert (w.incident()["status"], list(work(w.plan()))) == ("restored", ["t"])


def test_a_job_that_runs_once_for_each_source_repairs_only_that_sources_rows(world):
    w = world(project(reads=["t"]))
    for number in range(3):
        w.until(at(number + 1))
        for source in ("eu", "us"):
            passes = (number, source) != (2, "eu")
            complete(w, "load", [source], checked("t", passes), window=day(number))
    w.wait(minutes=5)
    assert w.told() == [("page", "t")]
    complete(w, "load", ["eu"], checked("t", True), window=day(2))
    w.wait(minutes=5)
    assert w.incident()["status"] == "resolved"


def test_a_job_for_each_source_keeps_its_shares_while_it_redoes_old_days(world):
    w = world(project(reads=["t"]))
    for number in [*range(6), *range(5)]:
        w.until(max(w.now, at(number + 1)))
        for source in ("eu", "us"):
            complete(w, "load", [source], checked("t", True), window=day(number))
            w.wait(minutes=1)
    redone = w.view.snapshot.write_history.since(name("t"))[-10:]
    assert [write.keys for write in redone] == [("_input=eu",), ("_input=us",)] * 5


def test_a_repair_may_come_from_another_source(world):
    w = world(project(reads=["t"]), start=at(1))
    for source in ("feed", "archive"):
        complete(w, "load", [source], checked("t", source == "archive"), window=day(0))
        w.wait(minutes=5)
    assert w.incident()["status"] == "resolved"


def test_a_new_staging_table_for_each_run_is_no_source_of_its_own(world):
    w = world(project(reads=["t"]), start=at(2))
    for staging, number, passes in zip(
        "wxyz", (0, 0, 1, 1), (True, True, False, True), strict=True
    ):
        complete(w, "load", [f"tmp_{staging}"], checked("t", passes), window=day(number))
        w.wait(minutes=5)
    assert w.incident()["status"] == "resolved"


def test_a_table_that_is_built_from_nothing_owes_no_earlier_day(world):
    w = world(project({"name": "t", "freshness": {"by": "09:00"}}, reads=["t"]))
    rebuild = {"sql": {"query": "create or replace table t as select * from a"}}
    for number in (0, 1, 3):
        w.until(at(number, "03:00"))
        complete(w, "build", ["a"], "t", window=day(number - 1), job_facets=rebuild)
    assert w.incident()["status"] == "resolved"


def test_a_first_weekend_is_not_owed_where_the_contract_leaves_it_out(world):
    w = world(project({"name": "t", "freshness": {"by": "09:00", "days": "mon-fri"}}, reads=["t"]))
    for number in (*range(5), 7):
        w.run("t", start=at(number, "10:00" if number == 7 else "03:00"), window=day(number))
    assert w.incident()["status"] == "resolved"
