import pytest

from lineage_sentinel.events.assertions import fault_of
from lineage_sentinel.lineage.runs import attempts
from lineage_sentinel.model.events import Role, Shape
from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.findings import Fault, Status
from lineage_sentinel.model.measurements import DBT_TOTAL, DBT_WRITTEN
from lineage_sentinel.model.writes import WriteMode
from tests.captured import captured_events
from tests.events.builders import assertions, dataset, job_type, parse

FAILED = {"assertion": "not_null", "name": "not_null_t_c", "column": "c", "success": False}


def dbt_url(release):
    return f"https://github.com/OpenLineage/OpenLineage/tree/{release}/integration/dbt"


def dbt_model(kind="COMPLETE", run=None, namespace="snowflake://a", **facets):
    node = {"unique_id": "model.p.m", "database": "d", "schema": "s"}
    job = job_type("DBT", "MODEL") | {"dbt_node": node}
    return parse(kind, job=job, run=run, outputs=[dataset("d.s.m", namespace, **facets)])


@pytest.mark.parametrize(
    ("test_type", "fault"),
    [
        ("not_null", Fault.NULLS),
        ("ExpectColumnValuesToNotBeNull", Fault.NULLS),
        ("dbt_utils.unique_combination_of_columns", Fault.DUPLICATES),
        ("relationships", Fault.REFERENCES),
        ("expect_table_row_count_to_be_between", Fault.ROWS),
        ("expect_column_values_to_be_of_type", Fault.SCHEMA),
        ("expect_table_columns_to_match_set", Fault.SCHEMA),
        ("expect_column_values_to_be_in_set", Fault.VALUES),
        ("annulled_orders", Fault.UNKNOWN),
    ],
)
def test_a_tests_type_gives_its_fault(test_type, fault):
    assert fault_of(test_type) is fault


@pytest.mark.parametrize(
    ("kind", "release", "result", "error", "status"),
    [
        ("FAIL", "1.54.0", {"actual": "60"}, "", Status.CRITICAL),
        ("COMPLETE", "1.54.0", {"actual": "60", "severity": "warn"}, "", Status.WARN),
        ("FAIL", "1.54.0", {}, "", Status.SKIPPED),
        ("ABORT", "1.54.0", {"actual": "0"}, "", Status.SKIPPED),
        ("FAIL", "1.54.0", {"actual": "0"}, "Database Error in test x", Status.ERROR),
        ("COMPLETE", "1.20.0", {}, "", Status.CRITICAL),
        ("FAIL", "1.40.0", {}, "Got 3 results, configured to fail if != 0", Status.CRITICAL),
    ],
)
def test_only_a_dbt_test_that_ran_can_fail(kind, release, result, error, status):
    parsed = parse(
        kind,
        producer=dbt_url(release),
        job=job_type("DBT", "TEST"),
        run={"errorMessage": {"message": error}},
        inputs=[dataset("t", **assertions(FAILED | result))],
        outputs=[dataset("audit")],
    )
    assert [verdict.status for verdict in parsed.inputs[0].verdicts] == [status]
    assert (parsed.role, parsed.outputs, parsed.error) == (Role.TEST, (), None)


def test_a_start_gives_no_verdict():
    parsed = parse("START", inputs=[dataset("t", **assertions(FAILED))])
    assert (parsed.role, parsed.inputs[0].verdicts) == (Role.TEST, ())


def test_a_pass_does_not_hide_a_failure_of_the_same_name():
    tested = dataset("t", **assertions(FAILED, FAILED | {"success": True}))
    assert [v.status for v in parse(outputs=[tested]).outputs[0].verdicts] == [Status.CRITICAL]


def test_a_value_that_may_be_a_cell_is_not_kept():
    result = {"assertion": "max", "success": False, "actual": "4111", "expected": "9"}
    (verdict,) = parse(inputs=[dataset("t", **assertions(result))]).inputs[0].verdicts
    assert (verdict.value, verdict.detail) == (None, "failed")


def test_great_expectations_results_are_verdicts():
    result = {"expectationType": "expect_column_values_to_be_unique", "success": False}
    parsed = parse(inputs=[dataset("t", greatExpectations_assertions={"assertions": [result]})])
    (verdict,) = parsed.inputs[0].verdicts
    assert (verdict.status, verdict.fault) == (Status.CRITICAL, Fault.DUPLICATES)


def test_dbts_two_modes_give_the_same_verdicts():
    def verdicts(scenario):
        return sorted(
            (ref.name, verdict.key, verdict.status, verdict.shared, verdict.detail)
            for parsed in captured_events(scenario)
            for ref in parsed.inputs
            for verdict in ref.verdicts
        )

    assert verdicts("dbt-nullspike") == verdicts("dbt-nullspike-structured")
    breaches = [each for each in verdicts("dbt-nullspike-build") if each[2] is Status.CRITICAL]
    assert [(each[0].name, each[4]) for each in breaches] == [
        ("payments.raw.payments", "60 rows failed, 0 expected")
    ]


@pytest.mark.parametrize(
    ("materialized", "strategy", "shape", "mode"),
    [
        ("view", None, Shape.VIEW, WriteMode.FULL),
        ("incremental", "microbatch", Shape.TABLE, WriteMode.PARTITION),
        ("incremental", "append", Shape.TABLE, WriteMode.MERGE),
        ("snapshot", None, Shape.SNAPSHOT, WriteMode.MERGE),
    ],
)
def test_dbts_materialization_gives_shape_and_mode(materialized, strategy, shape, mode):
    config = {"materialized": materialized, "incremental": {"strategy": strategy}}
    (output,) = dbt_model(dbt_model={"config": config}).outputs
    assert (output.shape, output.mode) == (shape, mode)


def test_a_dbt_model_is_known_by_its_node_and_is_not_retried():
    parsed = dbt_model("FAIL")
    assert (parsed.node, parsed.site, parsed.last_try) == ("model.p.m", "d.s", True)


def test_a_model_may_refuse_a_full_refresh():
    run = {"dbt_run": {"full_refresh": True}}
    refusal = {"config": {"incremental": {"full_refresh": False}}}
    assert dbt_model(run=run).rebuild
    assert not dbt_model(run=run, dbt_model=refusal).rebuild


@pytest.mark.parametrize(
    ("namespace", "field", "partial", "source"),
    [
        ("snowflake://a", {"description": ""}, True, DBT_WRITTEN),
        ("snowflake://a", {"description": "", "type": "int"}, True, DBT_WRITTEN),
        ("snowflake://a", {"type": "int"}, False, DBT_TOTAL),
        ("postgres://a", {"type": "int"}, False, DBT_WRITTEN),
    ],
)
def test_dbts_catalog_changes_what_schema_and_rows_mean(namespace, field, partial, source):
    facets = {"schema": {"fields": [{"name": "c"} | field]}, "outputStatistics": {"rowCount": 5}}
    (output,) = dbt_model(namespace=namespace, **facets).outputs
    assert (output.schema_is_partial, output.source) == (partial, source)


def test_only_an_airflow_dags_failure_is_final():
    owners = {"ownership": {"owners": [{"name": "airflow"}, {"name": "team:ingest"}]}}
    dag = parse("FAIL", name="d", job=job_type("AIRFLOW", "DAG"))
    task = parse("FAIL", name="d.group.t", job=job_type("AIRFLOW", "TASK") | owners)
    assert (dag.role, dag.last_try) == (Role.WORKFLOW, True)
    assert (task.last_try, task.task, task.owner) == (False, ("d", "group.t"), "ingest")


@pytest.mark.parametrize(("inputs", "untouched"), [([], True), ([dataset("a")], False)])
def test_a_bare_create_writes_no_data(inputs, untouched):
    output = dataset("t", lifecycleStateChange={"lifecycleStateChange": "CREATE"})
    parsed = parse(job=job_type("SPARK", "SQL_JOB"), inputs=inputs, outputs=[output])
    (attempt,) = attempts(Run(1, parsed.job, "r1", parsed.time, [parsed]))
    assert attempt.said.outputs[0].untouched is untouched
