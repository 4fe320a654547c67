"""The retro and the review, through the command line and a real server."""

import json
import shutil
import subprocess
import sys

import httpx
import pytest
import yaml
from typer.testing import CliRunner

from lineage_sentinel.cli.main import app
from tests.support.server import Server
from tests.support.waiting import TIMEOUT
from tests.support.world import at, dataset, event, project


def sentinel(folder, *arguments):
    command = [sys.executable, "-m", "lineage_sentinel", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def replayed(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("replayed")
    rules = project({"name": "t", "null_rate": {"columns": {"email": "1%"}}}, reads=["t"])
    rules["consumers"][0] |= {"correctness": "98%", "freshness_budget": "4h"}
    files = {"expectations": {"datasets": rules.pop("datasets")}, "routing": rules}
    for kind, content in files.items():
        (tmp_path / kind).mkdir()
        (tmp_path / kind / "all.yml").write_text(yaml.safe_dump(content))
    (tmp_path / "sentinel.yml").write_text("database: sqlite:///sentinel.db")
    bad = event("COMPLETE", "j", "r", at(0), [], [dataset("t", rows=10, nulls={"email": 5})])
    (tmp_path / "events.jsonl").write_text(json.dumps(bad))
    ran = sentinel(tmp_path, "replay", "events.jsonl", "--db", "sqlite:///sentinel.db")
    assert ran.returncode == 0, ran.stderr
    return tmp_path


@pytest.fixture
def folder(replayed, tmp_path):
    return shutil.copytree(replayed, tmp_path / "project")


def test_an_answer_on_the_command_line_shows_its_edit(folder):
    answer = ("report", "review", "--no-needed-action", "--decision", "downgrade", "--by", "me")

    assert "outcome: P2" in sentinel(folder, *answer, "--answer", "INC-1").stdout

    found = json.loads(sentinel(folder, "report", "review", "--since", "90d", "--json").stdout)
    assert (found["false_alarms"], found["alerts"][0]["reviewed_by"]) == (1, "me")
    assert found["audit"]["consumers"][0]["correctness"] == 0.98


def test_the_api_gives_a_retro_and_takes_answers(folder):
    with (
        Server(folder) as server,
        httpx.Client(base_url=f"{server.url}/api/v1", trust_env=False, timeout=TIMEOUT) as api,
    ):
        assert api.get("/reports/retro/INC-1").json()["caught_by"] == "alert"
        assert api.get("/reports/retro/INC-9").status_code == 404
        assert api.post("/incidents/INC-1/review", json={"decision": "no"}).status_code == 422
        assert api.post("/incidents/INC-1/review", json={}).status_code == 409

        answered = api.post("/incidents/INC-1/review", json={"decision": "delete"}).json()

        assert "null_rate: false" in answered["edit"]
        (alert,) = api.get("/reports/review", params={"since": "2026-03-01"}).json()["alerts"]
        assert (alert["decision"], alert["edit"]) == ("delete", answered["edit"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("review --decision keep", "--answer INC-7"),
        ("handoff --format markdown --table silences", "--format csv"),
        ("what-if --against routing", "has no project in it"),
    ],
)
def test_options_that_would_mislead_are_refused(replayed, monkeypatch, arguments, cause):
    monkeypatch.chdir(replayed)

    assert cause in str(CliRunner().invoke(app, ["report", *arguments.split()]).exception)
