"""A real Airflow runs again just what was planned. The tests share it, and its warehouse."""

import json
import os
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import DAY, Window, window_around
from lineage_sentinel.runners.attempts import AttemptState
from tests.conftest import POSTGRES, scratch_database
from tests.live.airflow.service import HERE, Airflow
from tests.runners.tasks import begin, carry_out, outcome, runner, task
from tests.support.server import Server

pytestmark = pytest.mark.live

FIRST_DAY = window_around(datetime.now(UTC), "day").start - 3 * DAY
BAD_DAY = (FIRST_DAY + DAY).date().isoformat()
PATIENTLY = {"seconds": 400, "every": 1}


def database():
    return contextmanager(scratch_database)(POSTGRES, "drop database {} with (force)")


def query(warehouse, statement):
    with warehouse.begin() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


@pytest.fixture(scope="module")
def warehouse():
    with database() as url:
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        query(engine, (HERE / "warehouse.sql").read_text())
        yield engine


@pytest.fixture(scope="module")
def platform(warehouse, tmp_path_factory):
    programs = Path(os.environ.get("AIRFLOW_BIN", HERE.parents[2] / ".venv-airflow/bin")).absolute()
    if not (programs / "airflow").exists():
        pytest.fail(f"there is no airflow in {programs}: `make test-live` installs it", False)
    project = shutil.copytree(HERE / "project", tmp_path_factory.mktemp("sentinel") / "project")
    address = warehouse.url.set(port=warehouse.url.port or 5432)
    with database() as own:
        airflow = Airflow(programs, tmp_path_factory.mktemp("airflow"), own)
        settings = {
            "AIRFLOW_URL": airflow.url,
            "AIRFLOW_PASSWORD": airflow.password,
            "WAREHOUSE_ADDRESS": f"{address.host}:{address.port}",
            "WAREHOUSE_URL": address.render_as_string(False),
        }
        server = Server(project, env=settings, afresh=True)
        airflow.env = {
            "AIRFLOW_CONN_WAREHOUSE": address.set(drivername="postgres").render_as_string(False),
            "FIRST_DAY": FIRST_DAY.isoformat(),
            "OPENLINEAGE_URL": server.url,
        }
        with server, airflow:
            yield airflow, server


def runner_of(airflow, folder, **settings):
    login = {"url": airflow.url, "username": "admin", "password": airflow.password}
    return runner(folder, airflow=login | settings)


def sweep(days_before):
    start = FIRST_DAY - days_before * DAY
    return task(Window(start, start + DAY), nominals=[start], airflow=("chores", "sweep"))


def test_a_paused_dag_is_refused(platform, tmp_path):
    airflow, _ = platform
    airflow.call("PATCH", "chores", json={"is_paused": True})
    with pytest.raises(UsageError, match="chores is paused"):
        begin(runner_of(airflow, tmp_path), sweep(5))


def test_a_missing_run_is_made_for_its_own_day_and_real_states_are_read(
    platform, warehouse, tmp_path
):
    airflow, _ = platform
    airflow.call("PATCH", "chores", json={"is_paused": False})
    chores, work = runner_of(airflow, tmp_path, create_runs=True), sweep(10)

    assert carry_out(chores, work, **PATIENTLY).state is AttemptState.SUCCEEDED
    assert tuple(work.window) in query(warehouse, "select * from swept")

    again = begin(chores, work)
    result = outcome(chores, work, again, **PATIENTLY)
    assert result.state is AttemptState.FAILED
    assert "sweep in sentinel__" in result.detail
    assert airflow.tries("chores")["sweep", work.window.start.date().isoformat()] == 2
    # With no folder to go by, the note in Airflow tells whose try it was.
    assert runner_of(airflow, tmp_path / "elsewhere").look_up(work, again) == result


def test_apply_runs_just_the_planned_tasks_for_the_bad_day(platform, warehouse):
    airflow, server = platform
    query(warehouse, f"insert into faults values ('{BAD_DAY}')")
    airflow.call("PATCH", "shop", json={"is_paused": False})
    airflow.watch(lambda: airflow.run_states("shop") == ["success"] * 3)
    server.wait_until_idle()
    assert query(warehouse, "select amount from revenue order by day") == [
        (2000,),
        (1000,),
        (2000,),
    ]
    before = airflow.tries("shop")

    query(warehouse, "delete from faults")
    applied = server.run("backfill", "apply", "INC-1", "--yes")

    assert applied.returncode == 0, applied.stdout + applied.stderr
    assert airflow.password not in applied.stdout + applied.stderr
    planned = {("load_orders", BAD_DAY): 2, ("sum_revenue", BAD_DAY): 2}
    assert airflow.tries("shop") == dict.fromkeys(before, 1) | planned
    assert query(warehouse, "select amount from revenue") == [(2000,)] * 3

    assert server.run("backfill", "apply", "INC-1", "--yes").returncode == 0
    assert airflow.tries("shop") == before | planned
    server.wait_until_idle()
    incident = json.loads(server.run("incidents", "show", "INC-1", "--json").stdout)
    assert incident["status"] == "resolved"
