"""What a person is asked before a plan is started from a page, and whether their answer stands."""

from typing import NamedTuple

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.model.backfills import TaskState
from lineage_sentinel.runners.approval import PlanRuns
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
    plan, runs = planned.plan, PlanRuns(view, planned)
    if plan.incident is None:
        return Offer("only an incident's backfill can be started here")
    if objection := runs.objection():
        return Offer(objection)
    sources = tuple(source.name for source in plan.uncorrected_sources(view.catalog))
    if not (runs.steps or runs.attempts or sources):
        return Offer("the plan has nothing that the server can run")
    approvals = (
        f"{step[0].task.name}: {why}"
        for step in runs.steps
        if (why := approval_for([run.task for run in step], step[0].runner))
    )
    stuck = {
        attempt.task.step: Stuck(attempt.task.name.name, attempt.state.value)
        for attempt in runs.attempts
        if attempt.state in _LEFT_TO_A_PERSON
    }
    return Offer(
        None,
        runs.fingerprint(),
        runs.count,
        tuple(dict.fromkeys(approvals)),
        sources,
        tuple(stuck.items()),
        tuple(runner.describe(task) for task, runner in runs.unlisted),
        frozenset(team_of(name, view.catalog) for name in runs.tables),
    )
