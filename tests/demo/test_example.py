import shutil
import sqlite3
import tomllib
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lineage_sentinel.cli.main import app
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.scenarios import FOLDER
from lineage_sentinel.demo import gateway, pipeline
from lineage_sentinel.demo.pipeline import JOBS
from lineage_sentinel.demo.story import PARTS, copy_example, example_folder
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.names import Name

DAY = date(2030, 3, 4)
NEXT = DAY + timedelta(days=1)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENLINEAGE_URL", raising=False)
    copy_example(tmp_path)
    return tmp_path


def contents(folder):
    with closing(sqlite3.connect(folder / pipeline.FILE)) as warehouse:
        return {
            job.table: warehouse.execute(f"select * from {job.table} order by 1, 2").fetchall()
            for job in JOBS
        }


def build(folder, faulty):
    gateway.export(folder, DAY, gateway.Flaw.NO_CURRENCY if faulty else None)
    gateway.export(folder, NEXT)
    for job in JOBS:
        pipeline.Pipeline(folder, None).run(job, DAY, NEXT + timedelta(days=1))
    return contents(folder)


def test_the_copy_holds_the_project_and_nothing_else(folder):
    assert sorted(path.name for path in folder.iterdir()) == sorted(PARTS)


def test_the_wheel_carries_every_part():
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    carried = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert carried == {part: f"lineage_sentinel/demo/project/{part}" for part in PARTS}


def test_the_declared_commands_repair_a_bad_day(folder, run_job):
    healthy = build(folder, faulty=False)
    spoiled = build(folder, faulty=True)
    assert [table for table in healthy if healthy[table] == spoiled[table]] == ["raw_fx_rates"]

    gateway.export(folder, DAY)
    project = load_project(folder, {})
    for job in JOBS:
        end = NEXT + timedelta(days=job.name == "roll_revenue")
        window = {"start": f"{DAY}T00:00:00Z", "end": f"{end}T00:00:00Z"}
        command = project.job([Name("nightly", job.name)]).run.command
        run_job(folder, [argument.format(**window) for argument in command])

    assert contents(folder) == healthy


@pytest.mark.parametrize(
    ("start", "end", "complaint"),
    [
        ("2030-03-04T06:00:00Z", "2030-03-05", "whole days"),
        ("2030-03-05", "2030-03-04", "after the start"),
        ("2030-03-04", "2030-03-05", "demo --keep"),
    ],
)
def test_a_job_says_why_it_cannot_run(folder, run_job, capsys, start, end, complaint):
    with pytest.raises(SystemExit, match="2"):
        run_job(folder, ["python", "-m", "lineage_sentinel.demo", "load_payments", start, end])
    assert complaint in capsys.readouterr().err


@pytest.fixture
def tested(folder):
    shutil.copytree(example_folder() / FOLDER, folder / FOLDER, dirs_exist_ok=True)
    return folder


def test_its_alert_tests_pass_with_no_store_and_make_none(tested):
    done = CliRunner().invoke(app, ["test", "--project", str(tested)])
    assert done.exit_code == 0, done.output
    assert not list(tested.glob("*.db"))


def test_its_events_are_those_of_its_jobs(tested):
    outputs = [event.outputs[0] for event in read_events(tested / FOLDER / "events.jsonl")]
    assert [(one.name.name, list(one.schema)) for one in outputs] == [
        (job.table, list(job.columns)) for job in JOBS
    ]
