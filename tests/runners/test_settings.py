import pytest

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.model.names import Name
from lineage_sentinel.runners.work import runner_for

JOB = [Name("etl", "job")]


def load(folder, keys):
    (folder / "backfill").mkdir(exist_ok=True)
    (folder / "backfill/jobs.yml").write_text(f"jobs: [{{name: job, {keys}}}]")
    return load_project(folder, {})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("run: {command: [go], dbt: {}}", "exactly one runner: command, dbt, airflow"),
        ("run: {command: go --now}", "no shell splits it"),
        ("run: {command: []}", "must start with the program"),
        ("run: {command: [go, '--from={begin}']}", "unknown placeholder {begin}; there are"),
        ("cleanup: {command: [go, '{day}']}", "unknown placeholder {day}"),
        ("run: {dbt: {vars: {span: {from: '{strat}'}}}}", "unknown placeholder {strat}"),
        ("run: {dbt: {}, full_refresh: [go]}", "only with command"),
        ("run: {command: [go], timeout: 0s}", "timeout"),
        ("run: {airflow: {url: 'http://a', username: me}}", "either username and password"),
        ("run: {airflow: {url: 'http://me:hunter2@a', token: t}}", "must not hold credentials"),
    ],
)
def test_a_mistake_is_found_on_loading(tmp_path, keys, message):
    with pytest.raises(ProjectError) as caught:
        load(tmp_path, keys)
    (problem,) = map(str, caught.value.problems)
    assert message in problem
    assert "hunter2" not in problem


def test_runners_and_clean_ups_stay_out_of_the_stored_rules(tmp_path):
    keys = "snapshot: true, run: {dbt: {}}, cleanup: {command: [wipe, hunter2, '${UNSET}']}"
    project = load(tmp_path, keys)
    assert project.job(JOB).cleanup.command == ("wipe", "hunter2", "${UNSET}")
    assert project.rules.job(JOB).cleanup is None
    assert project.rules.document["jobs"] == [{"name": "job", "snapshot": True}]


def test_dbt_variables_keep_their_types(tmp_path):
    project = load(tmp_path, "run: {dbt: {vars: {live: false, days: 7, code: 007, ids: [1, a]}}}")
    expected = {"live": False, "days": 7, "code": "007", "ids": [1, "a"]}
    assert project.job(JOB).run.dbt.vars == expected


def test_a_job_without_run_has_no_runner(tmp_path):
    assert runner_for(load(tmp_path, "writes: full").job(JOB), tmp_path) is None
