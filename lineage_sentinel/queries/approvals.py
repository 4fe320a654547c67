"""What a person is asked before a plan is started from a page, and whether their answer stands."""

from typing import NamedTuple

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.model.backfills import TaskState
from lineage_sentinel.runners.approval import (
    fingerprint,
    objection_to_approval,
    outside_the_plan,
    runs_of,
)
from lineage_sentinel.runners.policy import tables_written
from lineage_sentinel.runners.steps import unsettled
from lineage_sentinel.runners.work import WorkPlan, approval_for
from lineage_sentinel.store.view import View

_LEFT_TO_A_PERSON = (TaskState.REJECTED, TaskState.UNCHECKED, TaskState.UNKNOWN)


class Stuck(NamedTuple):
    job: str
    state: str


class Offer(NamedTuple):
    objection: str | None  # why it cannot be started from a page; if so, the rest is empty
    fingerprint: str | None = None
    runs: int = 0
    needs_approval: tuple[str, ...] = ()  # each job, and why
    sources: tuple[str, ...] = ()  # that are yet to be corrected
    stuck: tuple[tuple[str, Stuck], ...] = ()  # by step
    repeats: tuple[str, ...] = ()  # the commands of earlier runs that the plan does not list
    teams: frozenset[str | None] = frozenset()  # whose tables it rewrites


def offer_for(view: View, planned: WorkPlan) -> Offer:
    plan = planned.plan
    if plan.incident is None:
        return Offer("only an incident's backfill can be started here")
    if objection := objection_to_approval(view, planned):
        return Offer(objection)
    steps, attempts = list(runs_of(view, planned)), unsettled(view, planned)
    sources = tuple(source.name for source in plan.uncorrected_sources(view.catalog))
    if not (steps or attempts or sources):
        return Offer("the plan has nothing that the server can run")
    approvals = (
        f"{step[0].task.name}: {why}"
        for step in steps
        if (why := approval_for([run.task for run in step], step[0].runner))
    )
    stuck = {
        attempt.task.step: Stuck(attempt.task.name.name, attempt.state.value)
        for attempt in attempts
        if attempt.state in _LEFT_TO_A_PERSON
    }
    unlisted = {attempt.task.key for attempt in outside_the_plan(view, planned)}
    written = (name for step in steps for name in tables_written(view, *step[0]))
    return Offer(
        None,
        fingerprint(view, planned),
        sum(map(len, steps)),
        tuple(dict.fromkeys(approvals)),
        sources,
        tuple(stuck.items()),
        tuple(runner.describe(task) for (task, runner), *_ in steps if task.key in unlisted),
        frozenset(team_of(name, view.catalog) for name in (plan.root, *written)),
    )
