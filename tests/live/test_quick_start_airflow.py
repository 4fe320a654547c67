"""The Airflow quick start, as written, gives one right page and a plan."""

import json
import os
import sys
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from tests.support.quick_start import Terminal, assert_shown, read_steps
from tests.support.server import free_port
from tests.support.waiting import wait_until

pytestmark = pytest.mark.live

BAD_DAY = {"start": "2026-01-06T00:00:00+00:00", "end": "2026-01-07T00:00:00+00:00"}


@pytest.fixture
def terminal(postgres_url, tmp_path):
    """As after the step that installs, which `make test-live` has done from the same files."""
    root = Path(__file__).parents[2]
    airflow = Path(os.environ.get("AIRFLOW_BIN", root / ".venv-airflow/bin")).absolute()
    if not (airflow / "airflow").exists():
        pytest.fail(f"there is no airflow in {airflow}: `make test-live` installs it", False)
    address = sa.make_url(postgres_url)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "OPENLINEAGE"))} | {
        "PATH": os.pathsep.join(
            [str(Path(sys.executable).parent), str(airflow), os.environ["PATH"]]
        ),
        "PGUSER": address.username or "",
        "PGPASSWORD": address.password or "",
        "DO_NOT_TRACK": "1",
        "SCARF_ANALYTICS": "false",
        "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",  # a busy machine would lose events
    }
    with Terminal(tmp_path, env, tmp_path) as opened:
        yield opened


def is_ready(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_the_airflow_quick_start_gives_one_page_and_a_plan(terminal, postgres_url):
    address, port = sa.make_url(postgres_url), free_port()
    host, database = f"{address.host}:{address.port or 5432}", address.database
    swaps = {
        "127.0.0.1:5432": host,
        "PGHOST=127.0.0.1 PGPORT=5432": f"PGHOST={address.host} PGPORT={address.port or 5432}",
        "createdb\n": "",  # the fixture makes it, and drops it
        "trial_shop": database,
        "--port 5000": f"--port {port}",
        "127.0.0.1:5000": f"127.0.0.1:{port}",
    }
    steps = read_steps("quick-start-airflow.md", swaps)

    terminal.follow(steps["Make a pipeline"])
    printed = terminal.follow(steps["Say what matters"])
    setting = steps["Run a good day"][0].text.splitlines()[0]
    assert setting.replace(f":{port}", ":5000") in printed
    log = terminal.start(steps["Start the server"][0].text)
    wait_until(lambda: is_ready(port), seconds=180, every=0.5, log=log.read_text)

    assert_shown(steps["Run a good day"], terminal.follow(steps["Run a good day"]))
    assert json.loads(terminal.run("lineage-sentinel incidents list --json")) == {"incidents": []}

    terminal.follow(steps["Run a bad day"])
    wait_until(lambda: "P1 PAGE" in log.read_text(), seconds=180, every=0.5, log=log.read_text)
    assert_shown(steps["Plan the backfill"], terminal.follow(steps["Plan the backfill"]))
    assert_shown(steps["Run a bad day"], log.read_text())
    assert log.read_text().count("P1 PAGE") == 1

    (incident,) = json.loads(terminal.run("lineage-sentinel incidents list --json"))["incidents"]
    assert incident["severity"] == "P1"
    assert "affects 1 more table" in incident["summary"]
    assert incident["root"]["name"] == f"{database}.public.vendor_orders"
    plan = json.loads(terminal.run("lineage-sentinel backfill plan INC-1 --json"))
    assert [(step["job"]["name"], step["windows"]) for step in plan["steps"]] == [
        ("shop.load_orders", [BAD_DAY]),
        ("shop.sum_revenue", [BAD_DAY]),
    ]
