"""Events that look like writes and are none."""

from datetime import timedelta

import pytest

from tests.events.builders import job_type
from tests.support.world import at, checked, dataset, day, event, name, project

BY_NINE = {"name": "t", "freshness": {"by": "09:00"}}
RECENT = {"name": "t", "freshness": {"max_age": "20m"}}
TASK, DAG = job_type("AIRFLOW", "TASK"), job_type("AIRFLOW", "DAG")
CREATE = {"lifecycleStateChange": {"lifecycleStateChange": "CREATE"}}


# Statements


@pytest.mark.parametrize(
    ("sql", "reads", "is_write"),
    [
        ("TRUNCATE TABLE t", [], False),
        ("begin; drop table if exists t; create table t (id int); commit", [], False),
        ("create table if not exists t (like a)", ["a"], False),
        ("alter table t add column note text", [], False),
        ("delete from t where id in (select id from a)", ["a"], False),
        ("truncate t; insert into t select * from a", ["a"], True),
        ("create table t as select 1", [], True),
        ("truncate t", ["export.csv"], True),  # only the preamble of a load
        ("call refill('truncate", [], True),
    ],
)
def test_sql_that_only_defines_tables_meets_no_deadline(world, sql, reads, is_write):
    platform = world(project(BY_NINE, reads=["t"]))
    facets = TASK | {"sql": {"query": sql}}
    platform.send(
        event("START", "dag.task", "1", at(0, "03:00"), reads, ["t"], job_facets=facets),
        event("COMPLETE", "dag.task", "1", at(0, "03:01"), reads, ["t"]),
    )
    platform.until(at(0, "10:00"))
    assert platform.paged == ([] if is_write else ["t"])


@pytest.mark.parametrize("step", [1, -1])
def test_one_statement_that_adds_rows_is_enough(world, step):
    platform = world()
    statements = ["truncate t", "insert into t values (1)"][::step]
    for minute, (kind, sql) in enumerate(zip(["RUNNING", "COMPLETE"], statements, strict=True)):
        facets = {"sql": {"query": sql}}
        platform.send(event(kind, "j", "1", at(0, f"3:{minute}"), [], ["t"], job_facets=facets))
    assert len(platform.writes("t")) == 1


@pytest.mark.parametrize(
    ("reads_at_start", "rows", "writes"), [([], None, 0), ([], 0, 0), ([], 7, 1), (["a"], None, 1)]
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_created_table_is_written_only_if_data_went_in(world, reads_at_start, rows, writes, step):
    platform, made = world(), dataset("t", rows=rows, **CREATE)
    events = [
        event("START", "make", "1", at(0, "03:00"), reads_at_start, ["t"]),
        event("COMPLETE", "make", "1", at(0, "03:01"), [], [made]),
    ]
    platform.send(*events[::step])
    assert len(platform.writes("t")) == writes


@pytest.mark.parametrize(
    ("sql", "status"),
    [
        ("update t set email = null where id = 7", "restored"),
        ("insert into t select * from a", "restored"),
        ("insert overwrite table t select * from a", "resolved"),
        ("begin; merge into t using a on t.id = a.id when not matched then insert (id) "
         "values (a.id); commit", "restored"),
        ("truncate t; insert into t select * from a; update t set seen = true", "resolved"),
    ],
)  # fmt: skip
def test_a_change_of_some_rows_is_no_rewrite_of_a_tainted_table(world, sql, status):
    platform = world(project(reads=["t"]))
    platform.run(checked("a", False))
    platform.run("t", ["a"])
    platform.run(checked("a", True))
    facets = {"sql": {"query": sql}}
    time = platform.now + timedelta(minutes=5)
    platform.send(event("COMPLETE", "fix", "1", time, [], ["t"], job_facets=facets))
    platform.wait(minutes=5)
    assert platform.incidents[0]["status"] == status


def test_an_insert_after_another_task_s_truncate_refills_the_table(world):
    platform = world(project(reads=["t"]))
    for good in (False, True):
        platform.run(checked("a", good))
        for job, reads, sql in (
            ("clear", [], "truncate t"),
            ("fill", ["a"], "insert into t table a"),
        ):
            time, facets = platform.now + timedelta(minutes=5), {"sql": {"query": sql}}
            run = platform.new_run()
            platform.send(event("COMPLETE", job, run, time, reads, ["t"], job_facets=facets))
    assert platform.incidents[0]["status"] == "resolved"


# Skipped tasks


def dag_run(number, output="t", *, state="success", ends="03:10", task="load", reads=(), of=None):
    """The DAG's START, its task's COMPLETE and the DAG's end."""
    run = f"{task}-{number}"
    window, parent = day(number - 1 if of is None else of), {"run": {"runId": run}}
    states = {"tasksState": {task: state, "other": "skipped"}}
    shared = {"job_facets": TASK, "window": window, "parent": parent}
    return [
        event("START", "dag", run, at(number, "03:00"), job_facets=DAG),
        event(
            "COMPLETE", f"dag.{task}", f"{run}.1", at(number, "03:05"), reads, [output], **shared
        ),
        event("COMPLETE", "dag", run, at(number, ends), job_facets=DAG, airflowState=states),
    ]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1), (2, 1, 0), (1, 2)])
def test_a_skipped_task_meets_no_deadline(world, order):
    platform = world(project(BY_NINE, reads=["t"]))
    platform.send(*dag_run(0))
    events = dag_run(1, state="skipped")
    platform.send(*(events[index] for index in order))
    platform.until(at(1, "09:05"))
    assert (platform.paged, len(platform.writes("t"))) == (["t"], 1)


def test_a_deadline_that_passed_while_its_dag_ran_on_is_missed_after_all(world):
    platform = world(project(BY_NINE, reads=["t"]))
    platform.send(*dag_run(0))
    start, task, end = dag_run(1, state="skipped", ends="11:00")
    platform.send(start, task)
    platform.until(at(1, "10:59"))
    platform.restart()
    assert platform.paged == []
    platform.send(end)
    platform.wait(minutes=5)
    assert platform.paged == ["t"]


def test_a_late_event_does_not_bring_the_write_back(world):
    platform = world()
    start, task, end = dag_run(0, state="skipped")
    platform.send(start, task, end)
    platform.wait(hours=5)
    platform.send(task | {"eventType": "START", "eventTime": at(0, "03:04").isoformat()})
    assert platform.writes("t") == []


def test_of_two_runs_with_one_id_only_the_later_is_skipped(world):
    platform = world()
    platform.send(*dag_run(0))
    platform.wait(hours=5)
    _, task, end = dag_run(0, state="skipped", ends="08:30")
    platform.send(task | {"eventTime": at(0, "08:20").isoformat()}, end)
    platform.wait(hours=5)
    assert [write.at for write in platform.writes("t")] == [at(0, "03:05")]


def test_a_task_that_is_cleared_and_then_loads_is_a_write(world):
    platform = world()
    platform.send(*dag_run(0, state="skipped"))
    _, task, end = dag_run(0, ends="06:10")
    task["run"]["runId"], task["eventTime"] = "second try", at(0, "06:05").isoformat()
    platform.send(task, end)
    assert [write.run_id for write in platform.writes("t")] == ["second try"]


def test_lateness_that_a_skipped_task_seemed_to_end_goes_on(world):
    platform = world(project(BY_NINE, reads=["t"]))
    platform.send(*dag_run(0))
    platform.send(*dag_run(2, state="skipped"))
    platform.until(at(2, "04:00"))
    assert [one["status"] for one in platform.incidents].count("open") == 1
    assert platform.told("page", "resolve")[-1] == ("page", "t")


def test_a_task_that_skips_day_after_day_pages_once_and_is_good_only_when_its_dag_says_so(world):
    platform = world(project(BY_NINE, reads=["t"]))
    for number in range(4):
        platform.send(*dag_run(number, state="skipped" if number else "success"))
    start, task, end = dag_run(4, ends="07:00")
    platform.send(start, task)
    platform.until(at(4, "06:59"))
    assert platform.told("page", "resolve") == [("page", "t")]
    platform.send(end)
    assert platform.told("page", "resolve") == [("page", "t"), ("resolve", "t")]


def test_a_failure_that_a_skipped_task_seemed_to_end_goes_on(world):
    platform = world(project(reads=["t"], tier="T2"))
    platform.run("t", job="dag.load", end="FAIL", window=day(0))
    platform.send(*dag_run(1, state="skipped"))
    platform.wait(hours=1)
    assert [one["status"] for one in platform.incidents].count("open") == 1


def test_bad_data_that_a_skipped_task_seemed_to_replace_is_held_again(world):
    platform = world(project(reads=["t"]))
    platform.send(*dag_run(1, checked("t", False)))
    start, task, end = dag_run(2, checked("t", True), state="skipped", of=0)
    platform.send(start, task)
    assert platform.is_open("t")
    platform.send(end)
    platform.wait(hours=1)
    assert not platform.is_open("t")
    assert [one["status"] for one in platform.incidents].count("open") == 1


def test_what_a_real_write_has_since_put_right_stays_right(world):
    platform = world(project(reads=["t"]))
    platform.send(*dag_run(1, checked("t", False)))
    start, task, end = dag_run(2, checked("t", True), state="skipped", of=0, ends="05:00")
    platform.send(start, task)
    platform.send(
        event("COMPLETE", "fix", "1", at(2, "04:00"), [], [checked("t", True)], window=day(0))
    )
    platform.send(end)
    platform.wait(hours=1)
    assert platform.is_open("t")
    assert [one["status"] for one in platform.incidents] == ["resolved"]


def test_an_incident_is_not_resolved_by_a_rerun_that_skipped_itself(world):
    platform = world(project(reads=["t"]))
    platform.send(*dag_run(1, checked("a", False), task="first"))
    platform.send(*dag_run(2, reads=["a"], of=0))
    platform.send(*dag_run(3, checked("a", True), task="first", of=0))
    platform.send(*dag_run(4, reads=["a"], of=0, state="skipped"))
    platform.wait(minutes=5)
    assert [one["status"] for one in platform.incidents] == ["restored"]
    assert [step["outputs"][0]["name"] for step in platform.plan()["steps"]] == ["t"]
    platform.send(*dag_run(5, reads=["a"], of=0))
    platform.wait(minutes=5)
    assert [one["status"] for one in platform.incidents] == ["resolved"]


# Mapped tasks


def copy(kind, index, minute, output, *, reads=(), attempt=1):
    facets = {"taskInstance": {"map_index": index}, "dag": {"dag_id": "dag"}}
    shared = {"job_facets": TASK, "window": day(0), "parent": {"run": {"runId": "dag"}}}
    time = at(1, "03:00") + timedelta(minutes=minute)
    run = f"{index}.{attempt}"
    return event(kind, "dag.load", run, time, reads, [output], airflow=facets, **shared)


@pytest.mark.parametrize("copies", [2, 40])
@pytest.mark.parametrize("shared_table", [False, True])
@pytest.mark.parametrize("retried", [False, True])
def test_a_mapped_tasks_copy_is_retried_only_by_itself(world, copies, shared_table, retried):
    platform = world(project(reads=["t0"], tier="T2"), start=at(1))
    platform.send(copy("FAIL", 0, 0, "t0"))
    for index in range(1, copies):
        platform.send(copy("COMPLETE", index, index / 10, "t0" if shared_table else f"t{index}"))
    if retried:
        platform.send(copy("COMPLETE", 0, 5, "t0", attempt=2))
    platform.wait(hours=2)
    roots = [one["root"]["name"] for one in platform.incidents if one["status"] == "open"]
    assert roots == ([] if retried else ["t0"])


@pytest.mark.parametrize(("then", "roots"), [("de", ["/t"]), ("us", [])])
def test_a_run_for_another_partition_is_no_retry(world, then, roots):
    platform = world(project(reads=["/t"], tier="T2"), start=at(1))
    for minute, (kind, country) in enumerate([("FAIL", "us"), ("COMPLETE", then)]):
        folder = f"/t/dt=2026-03-02/country={country}"
        platform.send(event(kind, "load", str(minute), at(1, f"3:{minute}"), [], [folder]))
    platform.wait(hours=2)
    assert [one["root"]["name"] for one in platform.incidents if one["status"] == "open"] == roots


def test_a_table_depends_on_what_each_copy_read(world):
    platform = world(start=at(1))
    platform.send(*(copy("COMPLETE", n, n, "t", reads=[f"a{n}"]) for n in range(3)))
    assert platform.snapshot.graph.parents(name("t")) == [name(f"a{n}") for n in range(3)]
    assert [write.keys for write in platform.writes("t")] == [(f"map_index={n}",) for n in range(3)]


# Streams


def stream(integration):
    return {"jobType": {"processingType": "STREAMING", "integration": integration}}


def minutes(number):
    return at(0) + timedelta(minutes=number)


@pytest.mark.parametrize(
    ("completed", "pages"),
    [
        ([1, 2, 3, 4, 5, 6, 7, 8, 9, 10], []),
        ([1, 2, 2, None, 2, None, None, 2, 2, 2], ["t"]),
        ([1, 2, None, None, None, None, None, None, None, None], ["t"]),
        ([50, 51, 0, 1, 2, 3, 4, 5, 6, 7], []),  # its manager restarted
    ],
)
def test_flink_progresses_only_when_a_checkpoint_completes(world, completed, pages):
    platform = world(project(RECENT, reads=["t"]))
    platform.send(event("START", "job", "1", at(0), ["a"], ["t"], job_facets=stream("FLINK")))
    for number, count in enumerate(completed, 1):
        facets = {} if count is None else {"checkpoints": {"completed": count, "total": number}}
        platform.send(event("RUNNING", "job", "1", minutes(5 * number), **facets))
    assert platform.told("page", "resolve") == [("page", root) for root in pages]


def test_a_checkpoint_count_that_comes_very_late_is_no_progress(world):
    platform, count = world(), {"checkpoints": {"completed": 7}}
    platform.send(event("START", "job", "1", at(0), ["a"], ["t"], job_facets=stream("FLINK")))
    reports = [event("RUNNING", "job", "1", minutes(number), **count) for number in range(1, 30)]
    platform.send(*reports[:10], *reports[11:], reports[10])
    assert [write.at for write in platform.writes("t")] == [minutes(1)]


@pytest.mark.parametrize(
    ("kinds", "rows", "writes"),
    [
        (["START", "RUNNING", "COMPLETE"], 9, 1),
        (["START", "RUNNING", "COMPLETE"], None, 1),
        (["START", "RUNNING", "COMPLETE"], 0, 0),
        (["START", "RUNNING", "RUNNING"], 9, 0),
        (["START", "RUNNING", "FAIL", "COMPLETE"], 9, 0),
    ],
)
@pytest.mark.parametrize("step", [1, -1])
def test_a_micro_batch_writes_when_it_ends_well(world, kinds, rows, writes, step):
    platform, output, facets = world(), dataset("t", rows=rows), stream("SPARK")
    events = [
        event(kind, "job", "1", at(0, f"0:0:{second}"), ["a"], [output], job_facets=facets)
        for second, kind in enumerate(kinds)
    ]
    platform.send(*events[::step])
    assert len(platform.writes("t")) == writes


def test_a_stream_whose_every_micro_batch_fails_pages_once_and_stays_open(world):
    platform, facets = world(project(RECENT, reads=["t"])), stream("SPARK")
    for minute in range(0, 120, 5):
        for kind in ("RUNNING", "RUNNING" if minute < 15 else "FAIL", "COMPLETE"):
            time = max(minutes(minute), platform.now) + timedelta(seconds=1)
            platform.send(event(kind, "job", str(minute), time, ["a"], ["t"], job_facets=facets))
    assert platform.told("page", "resolve") == [("page", "t")]


@pytest.mark.parametrize("step", [1, -1])
def test_neither_an_idle_report_nor_a_complete_after_a_fail_is_progress(world, step):
    platform, facets = world(), stream("OTHER")
    reports = [("RUNNING", 5), ("RUNNING", 0), ("FAIL", None), ("COMPLETE", None)]
    events = [
        event(kind, "job", "1", minutes(number), [], [dataset("t", rows=rows)], job_facets=facets)
        for number, (kind, rows) in enumerate(reports)
    ]
    platform.send(*events[::step])
    assert [write.at for write in platform.writes("t")] == [minutes(0)]
