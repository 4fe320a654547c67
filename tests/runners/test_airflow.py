import os
from datetime import timedelta

import pytest

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.runners.attempts import AttemptFolder, AttemptState, new_attempt
from tests.runners.airflow_standin import PASSWORD, AirflowStandIn
from tests.runners.tasks import HOSTILE, begin, carry_out, day, runner, task
from tests.support.waiting import wait_until


@pytest.fixture
def airflow():
    with AirflowStandIn() as stand_in:
        for number in (4, 5, 6):
            stand_in.add_run(day(number).start)
        yield stand_in


def runner_of(airflow, folder, cleanup=None, timeout=None, **settings):
    login = {"url": airflow.url, "username": "admin", "password": PASSWORD}
    return runner(folder, cleanup=cleanup, timeout=timeout, airflow=login | settings)


def redo(number, mode="partition", names=("shop", "sum")):
    return task(day(number), mode, nominals=[day(number).start], airflow=names)


def ask(runner, work, folder, attempt=None):
    """Starts the attempt, and waits until Airflow has been asked."""
    attempt = attempt or new_attempt()
    runner.start(work, attempt)
    wait_until(lambda: AttemptFolder(folder, attempt).result().state is not AttemptState.RUNNING)
    return attempt


def test_just_the_planned_task_is_cleared_once_for_just_its_day(airflow, tmp_path):
    shop, work = runner_of(airflow, tmp_path), redo(5)
    assert shop.approval(work) is None
    assert shop.describe(work) == "Airflow: clear task sum of shop for 2024-03-05T00:00:00+00:00"
    attempt = ask(shop, work, tmp_path)
    assert airflow.waiting == [("sum", "2024-03-05")]
    assert shop.look_up(work, attempt).state is AttemptState.RUNNING

    airflow.finish()
    airflow.token = "the first has expired"
    shop.start(work, attempt)
    assert shop.look_up(work, attempt).state is AttemptState.SUCCEEDED
    assert len(airflow.runs) == 3


@pytest.mark.parametrize("state", ["failed", "upstream_failed", "skipped"])
def test_the_tasks_own_state_counts_and_not_its_runs(airflow, tmp_path, state):
    shop, work = runner_of(airflow, tmp_path), redo(5)
    attempt = ask(shop, work, tmp_path)
    airflow.finish(state)
    result = shop.look_up(work, attempt)
    assert result.state is AttemptState.FAILED
    assert f"is {state}" in result.detail


def test_every_copy_of_a_mapped_task_counts(airflow, tmp_path):
    airflow.add_run(day(9).start, copies=120)
    shop, work = runner_of(airflow, tmp_path), redo(9)
    attempt = ask(shop, work, tmp_path)
    airflow.finish()
    airflow.instances[-1]["state"] = "failed"
    assert shop.look_up(work, attempt).state is AttemptState.FAILED


def test_a_day_with_no_run_gets_one_for_exactly_that_day_only_if_allowed(airflow, tmp_path):
    airflow.dag["next_dagrun_data_interval_start"] = day(20).start.isoformat()
    airflow.dag["next_dagrun_data_interval_end"] = day(20).end.isoformat()
    with pytest.raises(UsageError, match="would run every task of the DAG"):
        ask(runner_of(airflow, tmp_path), redo(2), tmp_path)
    assert not airflow.waiting
    ask(runner_of(airflow, tmp_path, create_runs=True), redo(2), tmp_path)
    made = [*airflow.runs.values()][-1]
    assert {date for _, date in airflow.waiting} == {"2024-03-02"}
    assert [made[f"data_interval_{edge}"] for edge in ("start", "end")] == [
        edge.isoformat() for edge in day(2)
    ]


def test_a_manual_run_is_found_by_the_data_that_it_read(airflow, tmp_path):
    airflow.add_run(day(11).start, data_interval_start=day(10).start.isoformat())
    with pytest.raises(UsageError, match="reads the data from 2024-03-10"):
        begin(runner_of(airflow, tmp_path), redo(11))
    ask(runner_of(airflow, tmp_path), redo(10), tmp_path)
    assert airflow.waiting == [("sum", "2024-03-11")]


def test_a_whole_dag_needs_approval(airflow, tmp_path):
    whole, undated = runner_of(airflow, tmp_path, dag="shop"), task(mode="full")
    assert "every task of the DAG shop" in whole.approval(redo(5, names=None))
    assert "every task of the DAG shop" in whole.approval(undated)
    attempt = ask(whole, undated, tmp_path)
    assert airflow.waiting == [("load", ""), ("sum", "")]
    airflow.finish()
    assert whole.look_up(undated, attempt).state is AttemptState.SUCCEEDED


@pytest.mark.parametrize(
    ("work", "advice"),
    [
        (redo(5, names=None), "declare `dag` and `task`"),
        (task(day(5), airflow=("shop", "sum")), "no logical date"),
        (task(mode="merge", airflow=("shop", "sum"), full_refresh=True), "`full_refresh`"),
    ],
)
def test_what_it_cannot_do_is_refused_without_a_call(airflow, tmp_path, work, advice):
    assert advice in runner_of(airflow, tmp_path).refusal(work)
    assert airflow.requests == []


@pytest.mark.parametrize(
    ("spoil", "settings", "error", "cause"),
    [
        (lambda airflow: airflow.dag.update(is_paused=True), {}, UsageError, "shop is paused"),
        (lambda airflow: airflow.instances[3].update(state="running"), {}, UsageError, "running"),
        (lambda airflow: airflow.fail(503), {}, UnavailableError, "HTTP 503"),
        (lambda airflow: airflow.fail(None), {}, UnavailableError, "cannot be reached"),
        (lambda airflow: airflow.fail(200, text="<html>"), {}, UsageError, "not its API"),
        (id, {"password": "wrong sesame"}, UsageError, "refused the credentials"),
        (id, {"task": "typo"}, UsageError, "has no task typo"),
        (id, {"dag": "typo"}, UsageError, "typo was not found"),
    ],
)
def test_trouble_is_found_before_the_clean_up(airflow, tmp_path, spoil, settings, error, cause):
    spoil(airflow)
    shop = runner_of(airflow, tmp_path, ["touch", "cleaned"], **settings)
    work, attempt = redo(5, "append"), new_attempt()
    with pytest.raises(error, match=cause) as caught:
        shop.start(work, attempt)
    assert "sesame" not in str(caught.value)
    assert shop.look_up(work, attempt).state is AttemptState.NOT_STARTED
    assert not (tmp_path / "cleaned").exists()


def test_nothing_is_cleared_after_a_failed_clean_up(airflow, tmp_path):
    result = carry_out(runner_of(airflow, tmp_path, ["false"]), redo(5, "append"))
    assert result.state is AttemptState.FAILED
    assert airflow.waiting == []


def test_without_its_folder_an_attempt_is_known_by_its_note_and_never_guessed(airflow, tmp_path):
    airflow.instances[3]["note"] = "Checked by finance"
    work, elsewhere = redo(5), runner_of(airflow, tmp_path / "elsewhere")
    attempt = ask(runner_of(airflow, tmp_path), work, tmp_path)
    airflow.finish()
    assert elsewhere.look_up(work, attempt).state is AttemptState.SUCCEEDED
    assert elsewhere.look_up(work, "20240307T000000-0@other").state is AttemptState.UNKNOWN
    assert airflow.instances[3]["note"].endswith("\nChecked by finance")


def test_an_airflow_that_lacks_the_newer_fields_is_asked_without_them(airflow, tmp_path):
    airflow.unknown_fields = {"note", "prevent_running_task"}
    shop, work = runner_of(airflow, tmp_path), redo(5)
    attempt = ask(shop, work, tmp_path)
    assert airflow.waiting == [("sum", "2024-03-05")]
    airflow.finish()
    assert shop.look_up(work, attempt).state is AttemptState.SUCCEEDED


def test_a_run_that_closed_on_the_cleared_task_is_queued_again(airflow, tmp_path):
    shop, work = runner_of(airflow, tmp_path), redo(5)
    attempt = ask(shop, work, tmp_path)
    run = airflow.runs["scheduled__2024-03-05T00:00:00+00:00"]
    run["state"] = "success"
    assert shop.look_up(work, attempt).state is AttemptState.RUNNING
    assert run["state"] == "queued"


def test_a_short_outage_is_waited_out_and_a_long_one_is_unknown(airflow, tmp_path):
    shop, work = runner_of(airflow, tmp_path), redo(5)
    attempt = ask(shop, work, tmp_path)
    airflow.fail(502, times=2)
    assert shop.look_up(work, attempt).state is AttemptState.RUNNING
    os.utime(AttemptFolder(tmp_path, attempt).path / "unheard", (0, 0))
    assert shop.look_up(work, attempt).state is AttemptState.UNKNOWN
    airflow.finish()
    assert shop.look_up(work, attempt).state is AttemptState.SUCCEEDED


def test_a_timeout_is_no_failure_since_airflow_may_yet_run_the_task(airflow, tmp_path):
    shop, work = runner_of(airflow, tmp_path, timeout=timedelta(hours=1)), redo(5)
    long_ago = "20240307T000000-" + new_attempt().partition("-")[2]
    result = shop.look_up(work, ask(shop, work, tmp_path, long_ago))
    assert result.state is AttemptState.UNKNOWN
    assert "not done after 1 h" in result.detail


def test_hostile_names_stay_text_and_a_token_is_never_kept(tmp_path, monkeypatch):
    name = "".join(HOSTILE)
    with AirflowStandIn(name, [name, "other"]) as airflow:
        airflow.token = "sesame"
        monkeypatch.setenv("TOKEN", "sesame\n")
        airflow.add_run(day(5).start, dag_run_id=name)
        by_token = runner(tmp_path, airflow={"url": airflow.url, "token": "${TOKEN}"})
        ask(by_token, redo(5, names=(name, name)), tmp_path)
        assert airflow.waiting == [(name, "2024-03-05")]
    assert not any("sesame" in path.read_text() for path in tmp_path.glob(".sentinel/runs/*/*"))
