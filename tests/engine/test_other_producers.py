"""Dagster, SQLMesh, dlt and Prefect as they were captured, and Trino as its listener writes."""

from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from lineage_sentinel.events.duplicates import first_identity, identity
from lineage_sentinel.model.names import Name
from tests.captured import captured_events
from tests.events.builders import job_type, parse
from tests.support.world import at, dataset, day, event, name, project

EDGES = [
    {"name": "stg_orders", "inputs": "raw_orders"},
    {"name": "revenue", "inputs": "stg_orders"},
]
ASSETS = ["raw_orders", "stg_orders", "revenue"]
ORDERS = {"name": "raw.orders", "volume": {"expected": 900}}


@pytest.fixture
def replayed(world):
    def replay(rules, producer, *scenarios, step=1):
        events = captured_events(*(f"others/{producer}-{one}" for one in scenarios))
        platform = world(rules, start=events[0].time)
        for one in events[::step]:
            platform.now = max(platform.now, one.time)
            platform.enter(one)
        platform.wait(minutes=20)
        return platform

    return replay


def roots(platform):
    return [one["root"]["name"] for one in platform.incidents if one["status"] != "resolved"]


def planned(platform):
    steps = platform.plan()["steps"]
    return [(s["outputs"][0]["name"], [w["start"][:10] for w in s["windows"]]) for s in steps]


# Dagster


@pytest.mark.parametrize(("producer", "entries"), [("dagster", EDGES), ("dagster-cols", [])])
def test_dagster_pages_at_the_root_and_plans_only_the_bad_day(replayed, producer, entries):
    platform = replayed(
        project(*entries, reads=["revenue"]), producer, "healthy", "nulls", "nextday"
    )
    assert platform.paged == roots(platform) == ["raw_orders"]
    assert planned(platform) == [(asset, ["2026-12-22"]) for asset in ASSETS]


@pytest.mark.parametrize("step", [1, -1])
def test_an_asset_read_its_inputs_when_its_step_began(replayed, step):
    platform = replayed(project(*EDGES), "dagster", "healthy", step=step)
    raw, staged = (platform.writes(Name("default", asset))[0] for asset in ASSETS[:2])
    assert raw.at < staged.started < staged.at


def of_dagster(kind, job, run, clock, writes=(), reads=(), **more):
    made = event(kind, job, run, at(5, clock), reads, writes, **more)
    return made | {"producer": "https://github.com/OpenLineage/OpenLineage/integration/dagster"}


def succeed(platform, run, number, assets):
    for index, asset in enumerate(assets):
        made = of_dagster("COMPLETE", asset, run, "0:0", [asset], window=day(number))
        platform.send(made | {"eventTime": at(number + 1, f"3:01:{index}").isoformat()})


def announced(run, ending):
    """A run that makes nothing."""
    stock = {"errorMessage": {"message": "asset planned for run, run ended before materialization"}}
    return [
        *(of_dagster("START", asset, run, "03:00", [asset]) for asset in ASSETS),
        of_dagster("START", "job", run, "03:01"),
        *(of_dagster("FAIL", asset, run, "03:02", [asset], **stock) for asset in ASSETS[::-1]),
        of_dagster(ending, "job", run, "03:02"),
    ]


@pytest.mark.parametrize(("ending", "blamed"), [("FAIL", ["raw_orders"]), ("COMPLETE", [])])
def test_a_crash_has_one_root_and_an_optional_asset_none(world, ending, blamed):
    platform = world(project(*EDGES, reads=["revenue"]))
    succeed(platform, "1", 3, ASSETS)
    platform.send(*announced("2", ending))
    platform.wait(hours=2)
    assert roots(platform) == blamed
    assert platform.paged == blamed


@pytest.mark.parametrize("made_first", [[], ["raw_orders"]])
def test_the_partition_of_a_crash_is_owed_after_the_next_one_has_landed(world, made_first):
    platform = world(project(*EDGES, reads=["revenue"]))
    succeed(platform, "1", 3, ASSETS)
    succeed(platform, "2", 4, made_first)
    platform.send(*(one for one in announced("2", "FAIL") if one["job"]["name"] not in made_first))
    succeed(platform, "3", 5, ASSETS)
    platform.wait(minutes=5)
    owed = [asset for asset in ASSETS if asset not in made_first]
    assert [one["status"] for one in platform.incidents] == ["restored"]
    assert planned(platform) == [(asset, ["2026-03-06"]) for asset in owed]


def test_an_asset_that_is_made_after_another_has_failed_is_written(world):
    platform = world(start=at(5))
    kinds = enumerate(["START", "FAIL", "COMPLETE"])
    platform.send(*(of_dagster(kind, "t", "1", f"3:{n}", ["t"]) for n, kind in kinds))
    platform.wait(hours=1)
    assert (len(platform.writes("t")), platform.incidents) == (1, [])


def test_a_run_over_several_partitions_writes_them_all(world):
    platform = world(start=at(5))
    for number in range(3):
        platform.send(of_dagster("COMPLETE", "t", "1", f"3:{number}", ["t"], window=day(number)))
    assert [write.window for write in platform.writes("t")] == [day(0, 3)]


def of_partition(kind, asset, run, time, first_day=None):
    window = first_day and (first_day, first_day + timedelta(days=1))
    made = of_dagster(kind, asset, run, "0:0", [asset], window=window)
    return made | {"eventTime": time.isoformat()}


@pytest.mark.parametrize(
    ("grain", "first", "end"), [("week", 6, "2026-03-15"), ("month", -1, "2026-04-01")]
)
def test_a_week_or_month_takes_in_a_fault_on_any_of_its_days(world, grain, first, end):
    jobs = [{"name": "summary", "window": grain}]
    platform = world(project({"name": "summary", "inputs": "raw"}, reads=["summary"], jobs=jobs))
    for number in range(8, 11):
        platform.run("raw", start=at(number + 1), window=day(number))
        platform.test("raw", id=number != 9)
    platform.send(of_partition("COMPLETE", "summary", "1", at(31), at(first)))
    platform.wait(minutes=5)
    last = platform.plan()["steps"][-1]
    edges = [(one["start"][:10], one["end"][:10]) for one in last["windows"]]
    assert (last["job"]["name"], edges) == ("summary", [(f"{at(first):%F}", end)])


def test_a_crash_of_a_monthly_asset_owes_the_month_that_was_due(world):
    platform = world(project(reads=["summary"], jobs=[{"name": "summary", "window": "month"}]))
    april, may, june, july = (datetime(2026, month, 1, tzinfo=UTC) for month in range(4, 8))
    platform.send(
        of_partition("COMPLETE", "summary", "1", may + timedelta(hours=2), april),
        of_partition("COMPLETE", "summary", "2", june + timedelta(hours=2), may),
        of_partition("FAIL", "summary", "3", july + timedelta(hours=2)),
    )
    platform.wait(hours=2)
    (step,) = platform.plan()["steps"]
    assert step["windows"] == [{"start": june.isoformat(), "end": july.isoformat()}]


def test_a_check_judges_the_partition_of_its_own_run(world):
    platform = world(start=at(5))
    result = {"assertions": [{"assertion": "id_not_null", "success": False}]}
    checked = dataset("t", dataQualityAssertions=result)
    platform.send(
        of_dagster("COMPLETE", "t", "1", "03:00", ["t"], window=day(0)),
        of_dagster("COMPLETE", "t", "2", "03:01", ["t"], window=day(1)),
        of_dagster("COMPLETE", "t__checks", "1", "03:02", [], [checked]),
    )
    assert [bool(write.breaches) for write in platform.writes("t")] == [True, False]


@pytest.mark.parametrize(("severity", "status"), [("WARN", "warn"), ("ERROR", "critical")])
def test_a_check_keeps_its_severity(severity, status):
    checks = {"checks": [{"assertion": "c", "passed": False, "severity": severity}]}
    result = {"assertions": [{"assertion": "c", "success": False}]}
    parsed = parse(
        inputs=[dataset("t", dataQualityAssertions=result)],
        run={"dagster_asset_check": checks},
        producer="https://github.com/OpenLineage/OpenLineage/tree/0.2.1/integration/dagster",
    )
    assert parsed.inputs[0].verdicts[0].status == status


# SQLMesh


def test_sqlmesh_has_one_name_for_each_model(replayed):
    platform = replayed(project(), "sqlmesh", "plan", "healthy")
    graph = platform.snapshot.graph
    assert len(graph.datasets) == 4
    assert len(graph.upstream(Name("sqlmesh", "sqlmesh.shop.revenue"))) == 3
    assert platform.incidents == []


def test_sqlmesh_audits_are_tests_of_what_was_written(replayed):
    platform = replayed(project(reads=["*.revenue"]), "sqlmesh", "plan", "healthy", "nulls")
    tables = (Name("sqlmesh", f"sqlmesh.shop.{model}") for model in ("stg_orders", "orders"))
    tests = [platform.writes(table)[-1].measurements["tests"] for table in tables]
    assert [one.verdicts[0].status for one in tests] == ["warn", "critical"]
    assert platform.paged == ["sqlmesh.shop.stg_orders"]


def of_sqlmesh(number, rows=None, **execution):
    output = dataset("t", rows=rows)
    made = event(
        "COMPLETE", '"t"', str(number), at(number), [], [output], sqlmesh_execution=execution
    )
    return made | {"producer": "sqlmesh-openlineage"}


@pytest.mark.parametrize(("rows", "writes"), [(None, 0), (900, 1)])
def test_a_model_that_completes_with_no_duration_is_broken_until_it_runs_well(world, rows, writes):
    platform = world(project(reads=["t"]))
    platform.send(of_sqlmesh(0, rows))
    platform.wait(hours=1)
    assert (roots(platform), len(platform.writes("t"))) == (["t"], writes)
    platform.send(of_sqlmesh(1, 900, durationMs=400))
    assert platform.incidents[0]["status"] != "open"


# dlt


def test_a_resource_that_dlt_leaves_out_loaded_no_rows(replayed):
    platform = replayed(
        project(ORDERS, reads=["raw.orders"]), "dlt", "healthy", "recovered", "empty"
    )
    assert platform.paged == roots(platform) == ["raw.orders"]


@pytest.mark.parametrize(("scenarios", "count"), [(["crash"], 1), (["crash", "recovered"], 0)])
def test_a_dlt_crash_is_one_incident_unless_it_is_retried(replayed, scenarios, count):
    platform = replayed(project(ORDERS, reads=["raw.orders"]), "dlt", "healthy", *scenarios)
    assert len(roots(platform)) == count


def test_each_dlt_table_comes_from_its_own_resource(replayed):
    graph = replayed(project(), "dlt", "healthy").snapshot.graph
    edges = {(parent.name, child.name) for parent, child in graph.datasets.edges}
    nested = {("orders", "raw.orders__items")}
    assert edges == {("orders", "raw.orders"), ("customers", "raw.customers")} | nested


def of_dlt(number, tables, **execution):
    outputs = [dataset(table, rows=900) for table in tables]
    time = at(number, "03:00")
    return event("COMPLETE", "shop", str(number), time, [], outputs, dlt_execution=execution)


def test_a_pipeline_that_takes_turns_between_resources_leaves_nothing_empty(world):
    platform = world(project(ORDERS, reads=["raw.orders"]))
    platform.send(*(of_dlt(n, ["raw.customers" if n % 2 else "raw.orders"]) for n in range(6)))
    assert (platform.incidents, len(platform.writes("raw.orders"))) == ([], 3)


def test_a_dlt_run_that_loads_nothing_at_all_is_not_fresh(world):
    entry = {"name": "raw.orders", "freshness": {"by": "09:00"}}
    platform = world(project(entry, reads=["raw.orders"]))
    platform.send(of_dlt(0, ["raw.orders"]), of_dlt(1, [Name("etl", "orders")]))
    platform.until(at(1, "10:00"))
    assert platform.paged == ["raw.orders"]
    assert list(platform.snapshot.graph.datasets) == [name("raw.orders")]


def test_a_dlt_load_with_failed_jobs_is_no_write(world):
    platform = world()
    platform.send(of_dlt(0, ["raw.orders"], failed_jobs=1))
    assert platform.writes("raw.orders") == []


# Prefect


def test_a_prefect_crash_is_at_its_task_and_the_tasks_that_never_ran_are_planned(replayed):
    platform = replayed(project(reads=["*.revenue"]), "prefect", "healthy", "crash")
    assert roots(platform) == ["shop.public.raw_orders"]
    assert planned(platform) == [(f"shop.public.{asset}", []) for asset in ASSETS]


def test_a_prefect_task_that_is_called_again_is_retried(world):
    platform, task = world(project(reads=["t"])), job_type("Prefect", "TASK")
    for minute, kind in enumerate(["FAIL", "COMPLETE"]):
        time = at(0, f"3:{minute}")
        platform.send(event(kind, "j", kind, time, [], ["t"], job_facets=task, window=(time, time)))
    platform.wait(hours=1)
    assert platform.incidents == []


# Trino


def query(time, sql, columns=("id", "amount"), kind="COMPLETE"):
    job, facets = f"{time:%Y%m%d_%H%M%S}_00017_x7k2p", job_type("TRINO", "QUERY")
    facets["sql"] = {"query": sql}
    output = dataset("t", schema=dict.fromkeys(columns, "bigint"))
    end = time + timedelta(minutes=2)
    return [
        event("START", job, job, time, job_facets=facets),
        event(kind, job, job, end, ["a"], [output], job_facets=facets),
    ]


@pytest.mark.parametrize(
    ("sql", "pages"),
    [("update t set id = 1", []), ("create or replace table t as select 1", ["t"])],
)
def test_trino_lists_every_column_only_when_it_creates_a_table(world, sql, pages):
    platform = world(project({"name": "t", "schema": True}, reads=["t"]))
    for number in range(3):
        platform.send(*query(at(number), "create or replace table t as select * from a"))
    platform.send(*query(at(3), sql, ["id"]))
    platform.wait(minutes=10)
    assert platform.paged == pages


@pytest.mark.parametrize("step", [1, -1])
def test_trinos_queries_of_one_table_are_one_job_with_retries_and_real_starts(world, step):
    platform, sql = world(project(reads=["t"])), "/* nightly */ INSERT INTO t select * from a"
    platform.send(*query(at(0, "03:00"), sql, kind="FAIL")[::step])
    platform.restart()
    platform.send(*query(at(0, "03:05"), sql)[::step])
    platform.wait(hours=1)
    (write,) = platform.writes("t")
    assert (write.job.name, write.started, write.mode) == ("insert.t", at(0, "03:05"), "append")
    assert platform.incidents == []


# Events that an earlier release stored


def test_an_event_that_was_stored_without_its_newer_fields_is_a_duplicate(world):
    platform = world(start=at(0))
    facets = {"job": job_type("AIRFLOW", "TASK"), "outputs": [dataset("t")]}
    first, second = (
        parse(run={"airflow": {"taskInstance": {"map_index": n}}}, **facets) for n in (0, 1)
    )
    stored = msgspec.json.decode(first_identity(first), type=type(first))
    assert identity(stored) != identity(first)
    assert [bool(one) for one in platform.log.append([(at(0), first), (at(0), second)])] == [
        True
    ] * 2
    other = world(start=at(0))
    assert other.log.append([(at(0), stored)]) != [None]
    assert other.log.append([(at(0), first)]) == [None]


def test_a_run_that_was_stored_under_its_querys_id_is_not_written_twice(world):
    platform = world()
    _, end = query(at(0), "insert into t select * from a")
    as_stored = end | {"job": {"namespace": "etl", "name": "query 17"}}
    platform.send(as_stored)
    platform.wait(hours=3)
    platform.send(end)
    assert len(platform.writes("t")) == 1
