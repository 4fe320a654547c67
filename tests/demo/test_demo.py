import json
import os
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from lineage_sentinel.cli.demo import demo
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.demo.server import serving
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.names import Name
from tests.support.standins import StandIn

DEMO = [sys.executable, "-m", "lineage_sentinel", "demo"]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """The one whole run that these tests share: its folder and its summary."""
    tmp_path = tmp_path_factory.mktemp("demo")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        unhelpful = {"http_proxy": proxy, "no_proxy": "", "OPENLINEAGE_DISABLED": "true"}
        done = subprocess.run(
            [*DEMO, "--json", "--keep", "kept here"],
            cwd=tmp_path,
            env=os.environ | unhelpful,
            capture_output=True,
            text=True,
        )
    assert (done.returncode, done.stderr) == (0, "")
    return tmp_path / "kept here", json.loads(done.stdout)


def test_one_fault_gives_one_page_and_a_plan(kept):
    _, summary = kept
    assert summary.keys() >= {"events", "incident", "plan", "project"}
    incident, plan = summary["incident"], summary["plan"]
    assert (incident["root"]["name"], incident["status"]) == ("raw_payments", "restored")
    assert [one["name"] for one in incident["affected"]] == [
        "ledger_entries",
        "merchant_payouts",
        "raw_payments",
        "stg_payments",
    ]
    sent = [one for one in incident["notifications"] if one["kind"] != "update"]  # of the segment
    assert [(one["kind"], one["severity"], one["team"]) for one in sent] == [
        ("page", "P1", "ingestion"),
        ("resolve", "P1", "ingestion"),
    ]
    assert incident["breaches"][0]["check"] == "monitor"
    assert incident["where"] == [{"column": "merchant_id", "value": "mer_07"}]
    assert [notice["consumer"] for notice in plan["notices"]] == ["merchant-portal"]
    assert plan["steps"][0]["job"]["name"] == "stage_payments"
    assert len(plan["steps"]) == 5


def test_the_plan_repairs_it(kept, run_job, monkeypatch):
    folder, plan = kept[0], kept[1]["plan"]
    project = load_project(folder)
    with serving(folder) as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url)
        for step in plan["steps"]:
            command = project.job([Name(**step["job"])]).run.command
            for window in step["windows"]:
                assert command[0] == sys.executable
                run_job(folder, [argument.format(**window) for argument in command])
        server.wait_until_idle()
        assert [one["status"] for one in server.get("incidents")["incidents"]] == ["resolved"]


@pytest.fixture
def demo_here():
    """The command in this process, which gets its SIGTERM handler back afterwards."""
    handler = signal.getsignal(signal.SIGTERM)
    yield demo
    signal.signal(signal.SIGTERM, handler)


def test_a_port_in_use_is_refused_before_any_work(tmp_path, demo_here):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(UnavailableError, match="cannot listen on port"),
    ):
        demo_here(tmp_path, serve=True, port=taken.getsockname()[1])
    assert list(tmp_path.iterdir()) == []


def test_a_folder_in_use_is_left_alone(tmp_path, demo_here):
    (tmp_path / "sentinel.yml").write_text("name: mine")
    with pytest.raises(UsageError, match="not empty"):
        demo_here(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["name: mine"]


def test_a_server_that_fails_is_reported_with_its_log(tmp_path):
    (tmp_path / "sentinel.yml").write_text("timezone: Nowhere/Land")
    with pytest.raises(UnavailableError, match=r"(?s)status 2.*Nowhere/Land"), serving(tmp_path):
        pass


def test_a_port_that_another_server_took_meanwhile_is_not_taken_for_its_own(tmp_path):
    refused = pytest.raises(UnavailableError, match="cannot listen")
    with StandIn() as other, refused, serving(tmp_path, urlsplit(other.url).port):
        pass
    assert not other.requests
