"""Which plans a person may start from a page, and what keeps an apply to the plan that they saw."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from lineage_sentinel.model.backfills import Task, TaskAttempt
from lineage_sentinel.model.names import Name
from lineage_sentinel.runners.policy import tables_written
from lineage_sentinel.runners.runner import Runner
from lineage_sentinel.runners.steps import unsettled
from lineage_sentinel.runners.work import WorkPlan, runner_of
from lineage_sentinel.store.view import View

POLICY = "web_backfill"
NOT_ALLOWED = f"the project lets no backfill be started here: sentinel.yml has no `{POLICY}`"
CHANGED = "the plan has changed since it was shown: read it again, and approve that"


class Run(NamedTuple):
    task: Task
    runner: Runner


def runs_of(view: View, planned: WorkPlan) -> Iterator[list[Run]]:
    """All that an apply could start, step by step. That includes earlier runs that went wrong."""
    for work in planned.work:
        if work.runner and not work.refusal:
            yield [Run(task, work.runner) for task in work.tasks]
    for attempt in outside_the_plan(view, planned):
        runner = runner_of(view, view.state.jobs[attempt.task.job])
        if runner and not runner.refusal(attempt.task):
            yield [Run(attempt.task, runner)]


def outside_the_plan(view: View, planned: WorkPlan) -> Iterator[TaskAttempt]:
    for attempt in unsettled(view, planned):
        if not any(attempt.task.collides(task) for work in planned.work for task in work.tasks):
            yield attempt


def objection_to_approval(view: View, planned: WorkPlan) -> str | None:
    """Why the project does not let this plan be started from a page; None if it does."""
    policy = view.project.rules.web_backfill
    if policy is None:
        return NOT_ALLOWED
    steps = list(runs_of(view, planned))
    if (runs := sum(map(len, steps))) > policy.max_runs:
        return f"it takes {runs:,} runs, and `{POLICY}` allows {policy.max_runs:,}"
    written = (name for step in steps for name in tables_written(view, *step[0]))
    for dataset in (planned.plan.root, *written):
        if (tier := view.catalog.tier(dataset)) not in policy.tiers:
            return f"{dataset.name} is {tier}, which `{POLICY}` does not cover"
    return None


def fingerprint(view: View, planned: WorkPlan) -> str:
    """Changes with any command, window or question that the plan puts to a person."""
    runs = [
        (task.key, task.outputs, task.full_refresh, runner.describe(task), runner.approval(task))
        for step in runs_of(view, planned)
        for task, runner in step
    ]
    stuck = [(attempt.id, attempt.state) for attempt in unsettled(view, planned)]
    sources = planned.plan.uncorrected_sources(view.catalog)
    subject = repr((planned.plan.scope.label, runs, stuck, sources))
    return hashlib.blake2b(subject.encode(), digest_size=12).hexdigest()


class ApprovedRuns:
    """An apply plans again before each round. It may then run less than this, but never more."""

    def __init__(self, view: View, planned: WorkPlan) -> None:
        self._commands: dict[Name, list[tuple[Task, str]]] = defaultdict(list)
        for step in runs_of(view, planned):
            for task, runner in step:
                self._commands[task.job].append((task, runner.describe(task)))

    def objection(self, view: View, planned: WorkPlan) -> str | None:
        for step in runs_of(view, planned):
            if not all(map(self._covers, step)):
                job = step[0].task.name
                return f"the plan now has a run of {job} that was not approved: approve it again"
        return objection_to_approval(view, planned)

    def _covers(self, run: Run) -> bool:
        """The project may have been changed meanwhile, so the command is compared too."""
        return any(
            _is_within(run.task, approved) and run.runner.describe(approved) == command
            for approved, command in self._commands[run.task.job]
        )


def _is_within(task: Task, approved: Task) -> bool:
    if (task.full_refresh, task.mode) != (approved.full_refresh, approved.mode):
        return False
    if task.window is None or approved.window is None:
        return task.window == approved.window
    return approved.window.start <= task.window.start and task.window.end <= approved.window.end
