"""Runs whose first word is not their last, and runs that say too little."""

from datetime import timedelta

import pytest

from tests.events.builders import job_type
from tests.support.world import at, dataset, day, event, project

TASK, DAG = job_type("AIRFLOW", "TASK"), job_type("AIRFLOW", "DAG")


def test_runs_that_complete_and_then_fail_resolve_nothing_until_one_stands(world):
    w = world(project({"name": "t", "freshness": {"max_age": "20m"}}, reads=["t"]))
    for number in range(30):
        kinds = ["START", "COMPLETE", *(["FAIL"] if 3 <= number < 29 else [])]
        for second, kind in enumerate(kinds):
            time = at(0) + timedelta(minutes=5 * number, seconds=second)
            w.send(event(kind, "load", str(number), time, [], ["t"]))
    assert w.told("page", "resolve") == [("page", "t")]
    w.wait(minutes=2)
    assert w.told("page", "resolve") == [("page", "t"), ("resolve", "t")]


@pytest.mark.parametrize(("skipped", "paged"), [(["eu"], ["t"]), (["eu", "us"], [])])
def test_a_writer_that_skips_itself_is_a_missing_share_unless_all_do(world, skipped, paged):
    w = world(project({"name": "t", "volume": True}, reads=["t"]))
    for number in range(10):
        states = dict.fromkeys(("eu", "us"), "success")
        states |= dict.fromkeys(skipped if number == 9 else (), "skipped")
        dag = {"window": day(number - 1), "parent": {"run": {"runId": f"d{number}"}}}
        for minute, (task, state) in enumerate(states.items()):
            output = dataset("t", rows=1000 if state == "success" else None)
            time, run = at(number, f"03:0{minute}"), f"{task}{number}"
            w.send(
                event("COMPLETE", f"dag.{task}", run, time, [], [output], job_facets=TASK, **dag)
            )
        ended = {"job_facets": DAG, "airflowState": {"tasksState": states}}
        w.send(event("COMPLETE", "dag", f"d{number}", at(number, "03:05"), **ended))
    w.wait(hours=12)
    assert w.paged == paged


def test_a_copy_that_fails_without_naming_its_table_is_blamed_for_its_own(world):
    w = world(project(reads=["t0", "t1"]))
    for number in range(2):
        for index in range(2):
            fails = (number, index) == (1, 1)
            kind, outputs = ("FAIL", []) if fails else ("COMPLETE", [f"t{index}"])
            copy = {"job_facets": TASK, "airflow": {"taskInstance": {"map_index": index}}}
            time = at(number, f"03:0{index}")
            w.send(event(kind, "dag.load", w.new_run(), time, [], outputs, **copy))
    w.wait(hours=3)
    assert [incident["root"]["name"] for incident in w.incidents] == ["t1"]


@pytest.mark.parametrize(("joins_on", "has_windows"), [(0, False), (10, True)])
def test_a_second_appender_is_not_compared_with_the_first(world, joins_on, has_windows):
    jobs = [{"name": "*", "writes": "append"}]
    w = world(project({"name": "t", "volume": True}, reads=["t"], jobs=jobs))
    for number in range(12):
        window = day(number - 1) if has_windows else None
        w.run("t", job="shop", start=at(number, "03:00"), window=window, rows=40_000)
        if number >= joins_on:
            w.run("t", job="app", window=window, rows=700)
    w.wait(hours=3)
    assert w.told() == []


@pytest.mark.parametrize("restarts", [False, True])
def test_a_count_of_checkpoints_that_comes_back_as_it_was_is_no_progress(world, restarts):
    w = world(project({"name": "t", "freshness": {"max_age": "20m"}}, reads=["t"]))
    stream = {"jobType": job_type("FLINK", "JOB")["jobType"] | {"processingType": "STREAMING"}}
    for number in range(1, 30):
        is_stuck, time = number > 5, at(0) + timedelta(minutes=5 * number)
        count = 0 if is_stuck and number % 2 and not restarts else min(number, 5)
        run, more = f"r{number * (is_stuck and restarts)}", {"checkpoints": {"completed": count}}
        w.send(event("RUNNING", "stream", run, time, ["a"], ["t"], job_facets=stream, **more))
    assert w.told("page", "resolve") == [("page", "t")]
