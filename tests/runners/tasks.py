"""Builds runners from settings as a project file gives them, and tasks for them to do."""

from datetime import UTC, datetime, timedelta

from lineage_sentinel.config.jobs import JobRule
from lineage_sentinel.model.backfills import Task
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import WriteMode
from lineage_sentinel.runners.attempts import AttemptState, new_attempt
from lineage_sentinel.runners.work import runner_for
from tests.support.waiting import wait_until

HOSTILE = ['"; drop table x', "$(id)", "`id`", "<!channel>", "=1+1", "a b/../c?d#e"]


def day(number, days=1):
    """Of March 2024."""
    start = datetime(2024, 3, number, tzinfo=UTC)
    return Window(start, start + timedelta(days=days))


def task(window=None, mode="partition", **more):
    job = Name("etl", "job")
    return Task("step", job, job, [], WriteMode(mode), window, **more)


def runner(folder, zone=UTC, cleanup=None, **run):
    rule = JobRule.model_validate({"run": run, "cleanup": cleanup and {"command": cleanup}})
    return runner_for(rule, folder, zone)


def begin(runner, task):
    attempt = new_attempt()
    runner.start(task, attempt)
    return attempt


def outcome(runner, task, attempt, **waiting):
    wait_until(lambda: runner.look_up(task, attempt).state is not AttemptState.RUNNING, **waiting)
    return runner.look_up(task, attempt)


def carry_out(runner, task, **waiting):
    return outcome(runner, task, begin(runner, task), **waiting)
