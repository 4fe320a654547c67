"""Plans and their progress as JSON documents."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, TypedDict

from lineage_sentinel.alerting.routing import team_of
from lineage_sentinel.backfill.plan import Plan, reason_for
from lineage_sentinel.backfill.scope import scope_of
from lineage_sentinel.engine.backfills import INTERRUPTED
from lineage_sentinel.model.backfills import Scope, Task, TaskAttempt, TaskState
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.time import WindowJson, show_time
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.approvals import Offer, offer_for
from lineage_sentinel.queries.documents import instant
from lineage_sentinel.queries.drafts import DraftsJson, drafts_for
from lineage_sentinel.queries.repairs import TaskJson, activity, attempt_document, task_document
from lineage_sentinel.runners.retesting import datasets_of
from lineage_sentinel.runners.steps import unapproved, unsettled
from lineage_sentinel.runners.work import Work, WorkPlan, work_for
from lineage_sentinel.store.retention import PruneMarks
from lineage_sentinel.store.view import View

_COMMANDS_SHOWN = 2
RangeJson = TypedDict("RangeJson", {"start": str | None, "end": str | None})
OnsetChangeJson = TypedDict("OnsetChangeJson", {"at": str, "kind": str, "detail": str})


class StepJson(TypedDict):
    id: str
    wave: int
    job: NameJson
    outputs: list[NameJson]
    writes: str
    windows: list[WindowJson]
    full_refresh: bool
    after: list[str]
    reason: str
    commands: list[str]
    runs_with: str | None  # the id of an earlier step, whose invocation `apply` adds this one to
    estimated_seconds: int | None
    refused: str | None
    needs_approval: str | None


class PlanJson(DraftsJson):
    id: str
    incident: str | None
    root: NameJson
    onset: str
    onset_exact: bool
    onset_range: RangeJson | None
    changes: list[OnsetChangeJson]
    restoration: str | None
    contained: bool
    estimated_seconds: int | None
    assumptions: list[str]
    prerequisites: list[str]
    steps: list[StepJson]
    fingerprint: str | None  # by which it is approved over the API; None if it cannot be


class BackfillStatusJson(TypedDict):
    id: str
    state: str
    reason: str | None
    by: str | None
    incident_status: str | None
    incident_standing: str | None
    tasks: list[TaskJson]


class PlanAtAGlance(NamedTuple):
    """What a page shows, which stays small however many runs the plan has."""

    plan: PlanJson  # with the first commands of each step
    more_commands: dict[str, int]  # by step
    progress: BackfillStatusJson  # with the tasks that have been started
    runs: int  # started or not
    offer: Offer


def scope_called(
    view: View, label: str, onset: datetime | None = None, restoration: datetime | None = None
) -> Scope:
    """The scope of an incident (INC-7), or of a backfill begun without one (BF-3F9A1C)."""
    state = view.state
    if label.upper().startswith("BF-"):
        if label.upper() not in state.backfills:
            raise NotFoundError(f"there is no backfill {label}")
        scope = state.backfills[label.upper()].scope
        if scope.dataset and not view.depends_on(view.graph.canonical(scope.dataset)):
            raise view.forbidden(label, team_of(scope.dataset, view.catalog))
        return scope
    return scope_of(view.heir(view.incident(label)), state, onset, restoration)


def backfill_plan(view: View, label: str) -> PlanJson:
    return plan_document(view, work_for(view, scope_called(view, label)))


def plan_document(view: View, planned: WorkPlan) -> PlanJson:
    return _plan(view, planned, offer_for(view, planned), None)


def _plan(view: View, planned: WorkPlan, offer: Offer, most_commands: int | None) -> PlanJson:
    plan = planned.plan
    return {
        "id": plan.scope.label,
        "incident": plan.incident.label if plan.incident else None,
        "root": plan.root.to_json(),
        "onset": plan.bounds.onset.isoformat(),
        "onset_exact": plan.bounds.is_exact,
        "onset_range": None
        if plan.bounds.is_exact
        else {"start": instant(plan.bounds.earliest), "end": instant(plan.bounds.latest)},
        "changes": [
            {"at": change.at.isoformat(), "kind": change.kind, "detail": change.detail}
            for change in plan.changes
        ],
        "restoration": instant(plan.bounds.restoration),
        "contained": plan.is_contained,
        "estimated_seconds": _seconds(planned.estimate),
        "assumptions": [*plan.assumptions, *_pruning_caveats(view, plan)],
        "prerequisites": plan.prerequisites,
        "steps": [_step(view, plan, work, most_commands) for work in planned.work],
        "fingerprint": offer.fingerprint,
        **drafts_for(view, planned),
    }


def plan_at_a_glance(view: View, label: str) -> PlanAtAGlance:
    scope = scope_called(view, label)
    planned = work_for(view, scope)
    offer, stuck = offer_for(view, planned), unsettled(view, planned)
    plan = _plan(view, planned, offer, _COMMANDS_SHOWN)
    progress = _progress(view, planned, stuck)
    more = {
        work.step.id: len(work.tasks) - _COMMANDS_SHOWN
        for work in planned.work
        if work.runner and not work.refusal and len(work.tasks) > _COMMANDS_SHOWN
    }
    runs = len(progress["tasks"]) + sum(len(_unstarted(work, stuck)) for work in planned.work)
    return PlanAtAGlance(plan, more, progress, runs, offer)


def offer_called(view: View, label: str) -> Offer:
    return offer_for(view, work_for(view, scope_called(view, label)))


def status_called(view: View, label: str) -> BackfillStatusJson:
    return backfill_status(view, scope_called(view, label))


def backfill_status(
    view: View, scope: Scope, approved: Callable[[Name], bool] = lambda _: False
) -> BackfillStatusJson:
    """What has been run, and what the taint still calls for. `approved` is asked of a job."""
    planned = work_for(view, scope)
    stuck = unsettled(view, planned)
    status = _progress(view, planned, stuck)
    for work in planned.work:
        why = work.refusal or unapproved(work.approval, approved(work.step.job.key))
        waits = "refused" if work.refusal else "waiting"
        status["tasks"] += (
            task_document(task, waits, why or "") for task in _unstarted(work, stuck)
        )
    return status


def _unstarted(work: Work, stuck: list[TaskAttempt]) -> Sequence[Task]:
    if not stuck:
        return work.tasks
    return [task for task in work.tasks if not any(task.collides(run.task) for run in stuck)]


def _progress(view: View, planned: WorkPlan, stuck: list[TaskAttempt]) -> BackfillStatusJson:
    """The status, with only the tasks that have been started."""
    scope = planned.plan.scope
    backfill = view.state.backfills.get(scope.label)
    attempts = backfill.attempts.values() if backfill else ()
    tried = [attempt for attempt in attempts if attempt.state is TaskState.DONE] + stuck
    tasks = list(map(attempt_document, sorted(tried, key=lambda attempt: attempt.started)))
    sources = planned.plan.uncorrected_sources(view.catalog)
    state = "halted" if backfill else "not started"
    reason = f"{sources[0]} is yet to be corrected at its source" if sources else None
    if backfill and (active := activity(view, backfill)):
        state = active
    elif not (stuck or planned.work or sources):
        state, reason = "done", _still_held(view, tried, planned.plan)
    elif backfill and (backfill.holder or TaskState.RUNNING in (run.state for run in stuck)):
        reason = INTERRUPTED
    elif backfill and not stuck:
        reason = backfill.halt or reason
    incident = planned.plan.incident
    return {
        "id": scope.label,
        "state": state,
        "reason": reason,
        "by": backfill.by if backfill else None,
        "incident_status": incident.status.value if incident else None,
        "incident_standing": incident.standing if incident else None,
        "tasks": tasks,
    }


def _still_held(view: View, attempts: list[TaskAttempt], plan: Plan) -> str | None:
    outputs = {name for attempt in attempts for name in attempt.task.outputs}
    outputs |= datasets_of(plan.incident, view)
    if held := sorted(str(name) for name in outputs if Quarantine(view.snapshot).on(name)):
        return f"in quarantine until checked again, or released: {', '.join(held)}"
    return None


def _step(view: View, plan: Plan, work: Work, most_commands: int | None) -> StepJson:
    step, runner, tasks = work.step, work.runner, work.tasks[:most_commands]
    return {
        "id": step.id,
        "wave": step.wave,
        "job": step.job.name.to_json(),
        "outputs": [name.to_json() for name in step.outputs],
        "writes": step.mode.value,
        "windows": [window.to_json() for window in step.windows],
        "full_refresh": step.is_full_refresh,
        "after": [other.id for other in step.after],
        "reason": reason_for(step, plan, view.project.rules.zone),
        "commands": list(map(runner.describe, tasks)) if runner and not work.refusal else [],
        "runs_with": None if work.first is step else work.first.id,
        "estimated_seconds": _seconds(work.estimate),
        "refused": work.refusal,
        "needs_approval": work.approval,
    }


def _seconds(span: timedelta | None) -> int | None:
    return None if span is None else max(round(span.total_seconds()), 1)


def _pruning_caveats(view: View, plan: Plan) -> list[str]:
    """A person can give an onset or a window that is older than the kept history."""
    starts = [plan.bounds.onset, *(seed.since for seed in plan.bounds.seeds.values())]
    if plan.scope.window:
        starts.append(plan.scope.window.start)
    datasets = {*plan.bounds.seeds, *plan.taint.region}
    names = (name for dataset in datasets for name in view.graph.spellings(dataset))
    pruned_to = PruneMarks(view.database).latest(names)
    if pruned_to is None or pruned_to < min(starts):
        return []
    until = show_time(pruned_to, view.project.rules.zone)
    return [
        f"Writes up to {until} have been pruned, so what ran "
        "before then is assumed or unknown, and the plan may leave out work."
    ]
