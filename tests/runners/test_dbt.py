"""How dbt is asked. test_real_dbt.py shows that dbt then does as asked."""

import json
import shlex

import pytest

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.attempts import AttemptState
from tests.runners.tasks import HOSTILE, begin, carry_out, day, runner, task

NODE = "model.shop.orders"
WINDOWED = {"vars": {"since": "{start}", "region": "eu"}}


def arguments(folder, work, **dbt):
    return shlex.split(runner(folder, dbt=dbt).describe(work))


def test_a_one_day_window_gives_event_times_one_day_apart_with_no_offset(tmp_path):
    assert runner(tmp_path, dbt={"target": "prod"}).describe(task(day(5), node=NODE)) == (
        "dbt run --project-dir . --select package:shop,file:orders --target prod"
        " --event-time-start 2024-03-05T00:00:00 --event-time-end 2024-03-06T00:00:00"
    )


def test_a_merge_takes_its_start_only_through_variables(tmp_path):
    told, untold = runner(tmp_path, dbt=WINDOWED), runner(tmp_path, dbt={})
    work = task(day(5, 9), "merge", node=NODE)
    assert told.takes_start(WriteMode.MERGE)
    assert not untold.takes_start(WriteMode.MERGE)
    assert "declare `vars`" in untold.refusal(work)
    given = json.loads(arguments(tmp_path, work, **WINDOWED)[-1])
    assert given == {"since": "2024-03-05T00:00:00+00:00", "region": "eu"}


def test_only_a_microbatch_model_takes_a_range_of_windows(tmp_path):
    assert runner(tmp_path, dbt={}).takes_ranges(WriteMode.PARTITION)
    assert not runner(tmp_path, dbt={}).takes_ranges(WriteMode.CUMULATIVE)
    assert not runner(tmp_path, dbt=WINDOWED).takes_ranges(WriteMode.PARTITION)


def test_a_full_refresh_is_not_narrowed_by_a_window(tmp_path):
    work = task(mode="merge", node=NODE, full_refresh=True)
    expected = ["--full-refresh", "--vars", '{"region": "eu"}']
    assert arguments(tmp_path, work, **WINDOWED)[-3:] == expected


def test_a_job_that_is_no_model_needs_a_selection(tmp_path):
    assert "declare `select`" in runner(tmp_path, dbt={}).refusal(task(mode="full"))
    assert runner(tmp_path, dbt={"select": "tag:daily"}).refusal(task(mode="full")) is None


def test_a_folder_that_is_no_dbt_project_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"no dbt_project\.yml in models"):
        begin(runner(tmp_path, dbt={"project": "models"}), task(mode="full", node=NODE))


def test_hostile_names_and_secrets_stay_text_and_no_results_is_no_success(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", 'se"same\\')
    (tmp_path / "dbt_project.yml").touch()
    record = ["sh", "-c", 'printf "%s\\n" "$@" > calls', "sh"]
    dbt = runner(tmp_path, dbt={"executable": record, "vars": {"key": "${KEY}", "all": HOSTILE}})
    work = task(mode="full", node="model.shop.$(id)")

    assert carry_out(dbt, work).state is AttemptState.UNKNOWN
    given = (tmp_path / "calls").read_text().splitlines()
    assert "package:shop,file:$(id)" in given
    assert json.loads(given[given.index("--vars") + 1]) == {"key": 'se"same\\', "all": HOSTILE}
    assert "same" not in dbt.describe(work)
