"""Real dbt, on PostgreSQL: after `backfill apply`, it is as if the fault had never been."""

import json
import os
import signal
import subprocess
import sys
from datetime import timedelta

import pytest
import sqlalchemy as sa
import yaml

from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

DELIVER = """
    insert into raw.payments select *, now() from landing.payments
    where created_at >= :start and created_at < :end"""
SPOIL = (
    "update raw.payments set amount_cents = null where created_at >= :start and payment_id % 5 < 3"
)
TABLES = """
    select table_schema || '.' || table_name from information_schema.tables
    where table_schema in ('analytics', 'snapshots')"""


def sql(pipeline, statement, **values):
    with pipeline.engine.begin() as connection:
        result = connection.execute(sa.text(statement), values)
        return result.all() if result.returns_rows else None


def contents(pipeline):
    tables = [table for (table,) in sql(pipeline, TABLES)]
    return {table: sorted(sql(pipeline, f"select * from {table}"), key=repr) for table in tables}


def days(pipeline, start, end):
    first = pipeline.first_day
    return {"start": first + timedelta(days=start), "end": first + timedelta(days=end)}


def run_for(pipeline, server, window):
    start, end = (str(edge) for edge in window.values())
    pipeline.dbt(server, "run", "--event-time-start", start, "--event-time-end", end)


@pytest.fixture
def never_faulty(pipeline):
    """Every table of a build of the true rows. It reports to nobody, and is then dropped."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("DBT")} | pipeline.env
    subprocess.run(["dbt", "build"], cwd=pipeline.folder, env=environment, check=True)
    built = contents(pipeline)
    sql(pipeline, "drop schema analytics, snapshots cascade")
    return built


@pytest.fixture
def project(project, pipeline, request):
    run = {"dbt": {"project": str(pipeline.folder), **request.param}}
    (project / "backfill").mkdir()
    (project / "backfill/jobs.yml").write_text(
        yaml.safe_dump({"jobs": [{"name": "*", "run": run}]})
    )
    return project


@pytest.fixture
def corrected(never_faulty, pipeline, server):
    """Three days arrive bad and a good one follows. Then the source is put right."""
    sql(pipeline, "delete from raw.payments where created_at >= :start", **days(pipeline, 1, 5))
    pipeline.dbt(server, "build")
    sql(pipeline, DELIVER, **days(pipeline, 1, 4))
    sql(pipeline, SPOIL, **days(pipeline, 1, 4))
    pipeline.dbt(server, "test", "--select", "source:raw", fails=True)
    run_for(pipeline, server, days(pipeline, 1, 4))
    sql(pipeline, DELIVER, **days(pipeline, 4, 5))
    run_for(pipeline, server, days(pipeline, 4, 5))
    pipeline.apply("repair")
    wrong = {table for table, rows in contents(pipeline).items() if rows != never_faulty[table]}
    assert {"analytics.fct_payments", "analytics.daily_revenue"} < wrong


@pytest.fixture
def apply(project, pipeline, server):
    def start(*options):
        command = ["backfill", "apply", "INC-1", "--yes", "--approve", "--json", *options]
        return subprocess.Popen(
            [sys.executable, "-m", "lineage_sentinel", *command],
            cwd=project,
            env={**os.environ, **pipeline.env, "OPENLINEAGE_URL": server.url},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    return start


def ended(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, out + err
    return json.loads(out)


def assert_all_is_well(server, pagerduty):
    server.wait_until_idle()
    [incident] = json.loads(server.run("incidents", "list", "--json").stdout)["incidents"]
    assert incident["status"] == "resolved"
    assert not json.loads(server.run("quarantine", "list", "--json").stdout)["quarantines"]
    wait_until(lambda: pagerduty.resolves)
    assert len(pagerduty.alerts) == 1


@pytest.mark.parametrize("project", [{"executable": "dbt"}], indirect=True, ids=["no events"])
@pytest.mark.usefixtures("corrected")
def test_a_plan_leaves_every_table_as_if_there_had_been_no_fault(
    never_faulty, pipeline, server, pagerduty, apply
):
    assert "nothing shows" in ended(apply(), status=1)["reason"]

    assert ended(apply("--restoration", "now"))["state"] == "done"

    assert contents(pipeline) == never_faulty
    pipeline.dbt(server, "test")
    assert_all_is_well(server, pagerduty)


@pytest.mark.parametrize(
    "project", [{"executable": "dbt-ol", "command": "build"}], indirect=True, ids=["events"]
)
@pytest.mark.usefixtures("corrected")
def test_an_apply_that_is_killed_halfway_and_run_twice_more_does_too(
    never_faulty, project, pipeline, server, pagerduty, apply
):
    run_for(pipeline, server, days(pipeline, 4, 5))
    pipeline.dbt(server, "test", "--select", "source:raw")
    with apply() as first:
        said = []
        for line in first.stderr:
            said.append(line)
            if line.startswith("started") and "fct_payments" in line:
                os.killpg(first.pid, signal.SIGKILL)
    assert first.returncode == -signal.SIGKILL, said
    assert contents(pipeline) != never_faulty

    second = ended(apply())
    runs = sorted((project / ".sentinel/runs").iterdir())
    third = ended(apply())

    assert second["tasks"] == third["tasks"]
    assert sorted((project / ".sentinel/runs").iterdir()) == runs
    assert contents(pipeline) == never_faulty
    assert_all_is_well(server, pagerduty)
