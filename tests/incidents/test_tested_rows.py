"""A producer's test speaks only for the rows that it looked at."""

from datetime import timedelta

import pytest

from lineage_sentinel.model.commands import Release, Resolve
from tests.builds.events import Dbt, table
from tests.events.builders import job_type
from tests.support.plans import work
from tests.support.world import at, checked, day, event, name, project


def check(w, table, passes, **more):
    time = w.now + timedelta(minutes=1)
    w.send(event("COMPLETE", "check", w.new_run(), time, [checked(table, passes)], **more))


def folder(number, *keys):
    return "/".join([f"/lake/dt={at(number):%F}", *keys])


@pytest.mark.parametrize("is_written", [False, True])
@pytest.mark.parametrize("order", [("c=de", "c=us"), ("c=us", "c=de")])
def test_only_a_pass_on_the_partition_that_failed_clears_it(world, is_written, order):
    w = world(project(reads=["/lake"]), start=at(1))
    if is_written:
        w.run(folder(0), job="load")
    for key in order:
        check(w, folder(0, key), key != "c=us")
    check(w, folder(0, "c=de"), True)
    w.wait(minutes=5)
    assert (w.told(), w.is_open("/lake")) == ([("page", "/lake")], False)
    check(w, folder(0, "c=us"), True)
    w.wait(minutes=5)
    assert (w.incident()["status"], w.is_open("/lake")) == ("resolved", True)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_sources_next_day_does_not_correct_the_day_that_failed(world, by_name):
    w = world(
        project(*([] if by_name else [{"name": "/lake", "partition_by": "dt"}]), reads=["mart"])
    )

    def check_day(number, passes):
        check(w, folder(number) if by_name else "/lake", passes, window=day(number))

    for number in range(4):
        w.until(at(number + 1))
        check_day(number, number != 1)
        w.run("mart", ["/lake"], window=day(number))
    assert (w.is_open("/lake", 1), w.is_open("/lake", 3)) == (False, True)
    assert work(w.plan()) == {"mart": [1]}
    check_day(1, True)
    w.run("mart", ["/lake"], window=day(1))
    w.wait(minutes=5)
    assert (w.incident()["status"], w.is_open("/lake", 1)) == ("resolved", True)


def test_a_check_for_a_day_that_was_never_written_clears_no_other(world):
    w = world(project(reads=["t"]), start=at(1))
    w.run("t", window=day(0))
    check(w, "t", False, window=day(0))
    w.until(at(2))
    check(w, "t", True, window=day(1))
    assert (w.told(), w.is_open("t", 0)) == ([("page", "t")], False)


@pytest.mark.parametrize("is_written", [False, True])
def test_an_hourly_check_of_a_whole_table_clears_its_own_failure(world, is_written):
    w = world(project(reads=["t"]), start=at(1))
    if is_written:
        w.run("t")
    for hour, passes in ((1, False), (2, True)):
        w.until(at(1, f"{hour}:00"))
        check(w, "t", passes, window=(w.now - timedelta(hours=1), w.now))
    assert w.is_open("t")


def test_one_copy_of_a_mapped_check_does_not_answer_for_another(world):
    w = world(project(reads=["t"]), start=at(1))
    w.run("t", window=day(0))
    for index in range(2):
        copy = {"taskInstance": {"map_index": index}}
        check(w, "t", index != 0, job_facets=job_type("AIRFLOW", "TASK"), airflow=copy)
    assert not w.is_open("t")


def test_builds_that_select_other_tests_clear_nothing_until_the_test_is_long_overdue(world):
    w = world(project(reads=[table("t")]))
    for night in range(3):
        Dbt(w, at(night, "03:00")).model("t").test("t", kind="not_null").test("t", night // 2).end()

    def build_hourly(hours):
        for _ in range(hours):
            Dbt(w, w.now + timedelta(hours=1)).model("t").test("t", kind="not_null").end()

    build_hourly(23)
    assert (w.told("resolve"), w.is_open(table("t"))) == ([], False)
    build_hourly(14)
    assert w.is_open(table("t"))
    assert [notice["kind"] for notice in w.plan()["notices"]] != ["correction"]


@pytest.mark.parametrize(
    "word", [Release(dataset=name("raw"), by="ops", reason="fine"), Resolve(incident="1", by="ops")]
)
def test_a_day_that_is_held_below_a_root_outlives_a_persons_word_for_the_root(world, word):
    w = world(project(reads=["mart"]))
    for number in range(3):
        w.until(at(number + 1))
        for built, reads in (("raw", []), ("mart", ["raw"])):
            w.run(built, reads, window=day(number))
            w.test(built, id=number != 1)
    w.command(word)
    w.wait(minutes=5)
    (left,) = (incident for incident in w.incidents if incident["status"] != "resolved")
    assert left["root"]["name"] == "mart"
    assert work(w.plan(left["id"])) == {"mart": [1]}


def test_a_mapped_check_need_not_have_the_index_of_its_mapped_load(world):
    def copy(index):
        facets = {"taskInstance": {"map_index": index}}
        return {"job_facets": job_type("AIRFLOW", "TASK"), "airflow": facets}

    w = world(project(reads=["t"]))
    for number in range(3):
        w.send(
            event(
                "COMPLETE",
                "load",
                w.new_run(),
                at(number + 1),
                [],
                ["t"],
                window=day(number),
                **copy(2),
            )
        )
        check(w, "t", number < 2, window=day(number), **copy(0))
    assert work(w.plan()) == {"t": [2]}
