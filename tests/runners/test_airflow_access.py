"""Airflow 2, and a hosted Airflow whose token comes from a command."""

import sys

import pytest

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.runners.attempts import AttemptFolder, AttemptState
from tests.runners.airflow_standin import PASSWORD, Airflow2StandIn, AirflowStandIn
from tests.runners.tasks import begin, day, runner, task
from tests.support.waiting import wait_until

REDO = task(day(5), nominals=[day(5).start], airflow=("shop", "sum"))
PRINT_TOKEN = [sys.executable, "-c", "print(open('token').read())"]


def ask(shop, folder):
    attempt = begin(shop, REDO)
    wait_until(lambda: AttemptFolder(folder, attempt).result().state is not AttemptState.RUNNING)
    return attempt


def test_airflow_2_clears_just_the_planned_task_and_keeps_the_run_s_note(tmp_path):
    with Airflow2StandIn() as airflow:
        airflow.add_run(day(4).start)
        run = airflow.add_run(day(5).start, note="Checked with finance")
        login = {"url": airflow.url, "username": "admin", "password": PASSWORD}
        shop = runner(tmp_path, airflow=login)
        attempt = ask(shop, tmp_path)
        assert airflow.waiting == [("sum", "2024-03-05")]
        assert attempt in run["note"]
        assert run["note"].endswith("\nChecked with finance")

        airflow.instances[2]["state"] = "failed"  # another task of that run
        airflow.finish()
        assert shop.look_up(REDO, attempt).state is AttemptState.SUCCEEDED


def test_airflow_2_s_refusal_of_a_password_names_the_setting_that_it_needs(tmp_path):
    with Airflow2StandIn() as airflow, pytest.raises(UsageError, match="basic_auth"):
        login = {"url": airflow.url, "username": "admin", "password": "wrong"}
        begin(runner(tmp_path, airflow=login), REDO)


@pytest.mark.parametrize(
    ("stand_in", "settings"), [(AirflowStandIn, {}), (Airflow2StandIn, {"token_cookie": "session"})]
)
def test_a_token_s_command_is_run_again_when_it_expires(tmp_path, stand_in, settings):
    with stand_in() as airflow:
        airflow.add_run(day(5).start)
        (tmp_path / "token").write_text(airflow.token)
        access = {"url": airflow.url, "token_command": PRINT_TOKEN} | settings
        shop = runner(tmp_path, airflow=access)
        attempt = ask(shop, tmp_path)

        airflow.finish()
        airflow.token = "second"
        (tmp_path / "token").write_text("second")
        assert shop.look_up(REDO, attempt).state is AttemptState.SUCCEEDED


@pytest.mark.parametrize(
    ("program", "error", "words"),
    [
        ("print('hidden'); exit('not signed in')", UnavailableError, "exit 1.*not signed in"),
        ("print('Your token is hidden')", UsageError, "the token, and nothing else"),
        ("pass", UsageError, "must print the token"),
    ],
)
def test_a_command_that_gives_no_token_says_why_and_shows_none(tmp_path, program, error, words):
    with AirflowStandIn() as airflow, pytest.raises(error, match=words) as refusal:
        access = {"url": airflow.url, "token_command": [sys.executable, "-c", program]}
        begin(runner(tmp_path, airflow=access), REDO)
    assert "hidden" not in str(refusal.value)
