"""`import dagster`, with a stand-in for its interpreter. The live tests run the real one."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.names import Name


def asset(name, *inputs, **more):
    usual = {"owners": [], "is_built": True, "partitions": "daily", "looks_back": 0}
    return {"name": name, "inputs": inputs} | usual | more


@pytest.fixture
def imported(cli, tmp_path):
    def run(*assets):
        python = tmp_path / "python"
        python.write_text(f'#!/bin/sh\nprintf %s {shlex.quote(json.dumps(assets))} > "$4"\n')
        python.chmod(0o755)
        return cli("import", "dagster", "shop.defs", "--python", str(python), "--json").json

    return run


def test_it_writes_edges_owners_and_runners_and_replaces_them(imported):
    imported(asset("gone", "raw"))
    owned = asset("mart/daily", "raw", owners=["ann@example.com", "team:finance"], looks_back=6)
    result = imported(asset("raw", is_built=False), owned)
    project = load_project(Path.cwd(), uses=())
    monitors, entry = project.rules.datasets
    assert (monitors.name, monitors.monitor_paths["T0"]) == ("*", "light")
    job = project.job([Name("default", "mart/daily")])
    assert result["imported"] == {"edges": 1, "owners": 1, "runners": 1}
    assert (entry.name, entry.inputs[0].name, entry.owner) == ("mart/daily", "raw", "finance")
    assert job.lookback.days == 6
    assert job.run.command[-4:] == ("--select", "mart/daily", "--partition", "{first_day}")


def test_a_monthly_asset_is_given_the_window_that_its_events_lack(imported):
    imported(asset("summary", "raw", partitions="monthly"))
    job = load_project(Path.cwd(), uses=()).job([Name("default", "summary")])
    assert (job.window.grain, job.run.command[-1]) == ("month", "{first_day}")


@pytest.mark.parametrize("key", ["a*", "${HOME}", "a,b", "--help", "{start}"])
def test_a_key_that_would_mean_something_else_is_left_out(imported, key):
    result = imported(asset(key), asset("fine", "raw"))
    assert [one["nodes"] for one in result["skipped"]] == [[key]]
    assert result["imported"]["runners"] == 1


@pytest.mark.parametrize(
    ("python", "said"), [(sys.executable, "No module named 'dagster'"), ("nowhere", "no nowhere")]
)
def test_the_wrong_python_is_a_plain_error(cli, python, said):
    ended = cli("import", "dagster", "shop", "--python", python)
    assert ended.status == 2
    words = " ".join(ended.err.split())
    assert said in words
    assert "--python" in words
