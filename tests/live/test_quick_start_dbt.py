"""docs/start/quick-start-dbt.md, followed word for word with real dbt on PostgreSQL."""

import json
import os
import re
import sys
from pathlib import Path

import httpx
import pytest

from tests.live.pipeline import Pipeline
from tests.support.quick_start import Terminal, assert_shown, lines_by_hand, read_steps
from tests.support.server import free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live


def is_idle(port):
    try:
        response = httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False)
    except httpx.TransportError:
        return False
    return response.is_success and response.json()["idle"]


@pytest.fixture
def pipeline(dbt_bin, postgres_url, tmp_path):
    pipeline = Pipeline(postgres_url, tmp_path / "analytics", dbt_bin)
    pipeline.apply("seed")
    pipeline.drop_source_tests()
    return pipeline


@pytest.fixture
def terminal(pipeline, tmp_path):
    """As after the page's first step: the programs are installed, and psql can log in."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENLINEAGE", "DBT"))}
    env |= pipeline.env
    env |= {f"PG{key}": env[f"WAREHOUSE_{key}"] for key in ("HOST", "PORT", "USER", "PASSWORD")}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"
    with Terminal(tmp_path, env, tmp_path) as terminal:
        yield terminal


def test_the_quick_start_ends_in_one_right_page_and_a_plan(pipeline, terminal):
    port, url = free_port(), pipeline.engine.url
    ours = {"localhost:5432": f"{url.host}:{url.port or 5432}", "localhost": url.host}
    steps = read_steps("quick-start-dbt.md", {"5000": str(port), "shop": url.database} | ours)
    assert len(lines_by_hand(steps)) == 8

    terminal.follow(steps["Import"])
    terminal.follow(steps["Declare a consumer"])
    terminal.follow(steps["Watch its path"])
    [serve] = steps["Serve"]
    log = terminal.start(serve.text)
    wait_until(lambda: is_idle(port), every=0.2, log=log.read_text)
    assert pipeline.dataset("raw.payments") in terminal.follow(steps["Build once"])
    wait_until(lambda: is_idle(port), every=0.2, log=log.read_text)
    assert "INC-" not in log.read_text()

    terminal.follow(steps["Break a source"])
    wait_until(lambda: "INC-1" in log.read_text() and is_idle(port), every=0.2, log=log.read_text)
    planned = terminal.follow(steps["Get the plan"])
    assert "warning:" not in planned
    assert len(re.findall(r"^P\d (?:PAGE|TICKET) · INC-", log.read_text(), re.MULTILINE)) == 1

    def ask(command):
        asked = f"lineage-sentinel {command} --project ../sentinel --json 2>/dev/null"
        return json.loads(terminal.run(asked))

    [incident] = ask("incidents list")["incidents"]
    assert incident["root"]["name"] == pipeline.dataset("raw.payments")
    assert incident["severity"] == "P1"
    plan = ask("backfill plan INC-1")
    rebuilt = [out["name"].rpartition(".")[2] for step in plan["steps"] for out in step["outputs"]]
    assert rebuilt.index("fct_payments") < rebuilt.index("daily_revenue")
    assert "dim_customers" not in rebuilt
    assert_shown(steps["Break a source"], log.read_text())
    assert_shown(steps["Get the plan"], planned)

    pipeline.apply("repair")
    status = ask("backfill apply INC-1 --yes --approve")
    assert (status["state"], status["reason"]) == ("done", None)
    wait_until(lambda: ask("incidents list")["incidents"][0]["status"] == "resolved", every=0.5)
    assert not ask("quarantine list")["quarantines"]
    outputs = (pipeline.folder.parent / "sentinel/.sentinel/runs").glob("*/output.log")
    assert len(list(outputs)) < len(status["tasks"]) + 2  # two of them only ran tests
