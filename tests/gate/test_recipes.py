"""Runs the recipes in docs/guides/gate.md as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.live.conftest import dbt_bin, pagerduty, pipeline, project, server  # noqa: F401
from tests.support.world import day

pytestmark = pytest.mark.live
ROOT = Path(__file__).parents[2]


def recipe(heading):
    section = (ROOT / "docs/guides/gate.md").read_text("utf-8").partition(f"\n## {heading}\n")[2]
    return re.search(r"```\w+\n(.*?)```", section, re.DOTALL)[1]


def test_dbt_builds_nothing_on_a_held_table(pipeline, server, project, pagerduty):  # noqa: F811
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENLINEAGE", "DBT"))}
    env |= pipeline.env | {"OPENLINEAGE_URL": server.url, "SENTINEL_PROJECT": str(project)}
    env["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"

    def night():
        script = ["sh", "-c", recipe("dbt")]
        ended = subprocess.run(script, cwd=pipeline.folder, env=env, capture_output=True, text=True)
        with pipeline.engine.connect() as connection:
            revenue = connection.execute(sa.text("select * from analytics.daily_revenue")).all()
        return ended, sorted(revenue)

    healthy, revenue = night()
    assert healthy.returncode == 0, healthy.stdout + healthy.stderr
    pipeline.apply("null_spike")
    stopped, kept = night()
    assert (stopped.returncode, kept) == (1, revenue)
    assert "is in quarantine" in stopped.stdout


def test_the_airflow_sensor_passes_only_a_good_day(sentinel, land, tmp_path):
    python = Path(os.environ.get("AIRFLOW_BIN", ROOT / ".venv-airflow/bin")) / "python"
    if not python.exists():
        pytest.skip("set AIRFLOW_BIN to the bin folder of an environment with Airflow 3")
    land("shop.public.payments", 1000, window=day(0))
    land("shop.public.payments", 10, window=day(1))
    poke = """
import pendulum
for date in (2, 3):
    sensor = daily_revenue().get_task("payments_are_good")  # each keeps its first arguments
    start = pendulum.datetime(2026, 3, date)
    context = {"data_interval_start": start, "data_interval_end": start.add(days=1)}
    print("poked", bool(sensor.poke(context)), sensor.downstream_task_ids)
"""
    (tmp_path / "revenue.py").write_text(recipe("Airflow") + poke)
    env = {"AIRFLOW_HOME": str(tmp_path), "PYTHONPATH": str(ROOT), "OPENLINEAGE_URL": sentinel.url}
    ended = subprocess.run(
        [python, tmp_path / "revenue.py"], env=os.environ | env, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stderr
    assert re.findall(r"poked (\w+) {'build_revenue'}", ended.stdout) == ["True", "False"]
