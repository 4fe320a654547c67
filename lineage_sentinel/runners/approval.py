"""Which plans a person may start from a page, and what keeps an apply to the plan that they saw."""

import hashlib
from collections import defaultdict
from functools import cached_property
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


class PlanRuns:
    """All that an apply of a plan could start. That includes earlier runs that went wrong."""

    def __init__(self, view: View, planned: WorkPlan) -> None:
        self._view, self._planned = view, planned

    @cached_property
    def attempts(self) -> list[TaskAttempt]:
        return unsettled(self._view, self._planned)

    @cached_property
    def unlisted(self) -> list[Run]:
        """Earlier runs that the plan does not list, and that would be repeated."""
        view, runs = self._view, []
        for task in (attempt.task for attempt in self.attempts):
            if not any(task.collides(one) for work in self._planned.work for one in work.tasks):
                runner = runner_of(view, view.state.jobs[task.job])
                if runner and not runner.refusal(task):
                    runs.append(Run(task, runner))
        return runs

    @cached_property
    def steps(self) -> list[list[Run]]:
        listed = [
            [Run(task, work.runner) for task in work.tasks]
            for work in self._planned.work
            if work.runner and not work.refusal
        ]
        return listed + [[run] for run in self.unlisted]

    @property
    def count(self) -> int:
        return sum(map(len, self.steps))

    @cached_property
    def tables(self) -> list[Name]:
        """The root, and all that the runs write."""
        written = (name for step in self.steps for name in tables_written(self._view, *step[0]))
        return [self._planned.plan.root, *written]

    def objection(self) -> str | None:
        """Why the project does not let this plan be started from a page; None if it does."""
        policy = self._view.project.rules.web_backfill
        if policy is None:
            return NOT_ALLOWED
        if self.count > policy.max_runs:
            return f"it takes {self.count:,} runs, and `{POLICY}` allows {policy.max_runs:,}"
        for dataset in self.tables:
            if (tier := self._view.catalog.tier(dataset)) not in policy.tiers:
                return f"{dataset.name} is {tier}, which `{POLICY}` does not cover"
        return None

    def fingerprint(self) -> str:
        """Changes with any command, window or question that the plan puts to a person."""
        plan = self._planned.plan
        runs = [
            (
                task.key,
                task.outputs,
                task.full_refresh,
                runner.describe(task),
                runner.approval(task),
            )
            for step in self.steps
            for task, runner in step
        ]
        stuck = [(attempt.id, attempt.state) for attempt in self.attempts]
        sources = plan.uncorrected_sources(self._view.catalog)
        subject = repr((plan.scope.label, runs, stuck, sources))
        return hashlib.blake2b(subject.encode(), digest_size=12).hexdigest()


class ApprovedRuns:
    """An apply plans again before each round. It may then run less than this, but never more."""

    def __init__(self, runs: PlanRuns) -> None:
        self._commands: dict[Name, list[tuple[Task, str]]] = defaultdict(list)
        for step in runs.steps:
            for task, runner in step:
                self._commands[task.job].append((task, runner.describe(task)))

    def objection(self, view: View, planned: WorkPlan) -> str | None:
        runs = PlanRuns(view, planned)
        for step in runs.steps:
            if not all(map(self._covers, step)):
                job = step[0].task.name
                return f"the plan now has a run of {job} that was not approved: approve it again"
        return runs.objection()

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
    return approved.window.covers(task.window)
