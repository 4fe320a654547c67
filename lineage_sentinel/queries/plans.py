"""Plans and their progress as JSON documents."""

from datetime import datetime, timedelta

from lineage_sentinel.backfill.plan import Plan, reason_for
from lineage_sentinel.backfill.scope import scope_of
from lineage_sentinel.model.backfills import Scope, TaskAttempt, TaskState
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.time import show_time
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.documents import Document, instant
from lineage_sentinel.queries.drafts import drafts_for
from lineage_sentinel.runners.steps import advice, is_being_applied, unsettled
from lineage_sentinel.runners.work import Work, WorkPlan, work_for
from lineage_sentinel.store.retention import PruneMarks
from lineage_sentinel.store.view import View


def scope_called(
    view: View, label: str, onset: datetime | None = None, restoration: datetime | None = None
) -> Scope:
    """An incident's, or that of a backfill of a named window that has been begun."""
    state = view.state
    if label.upper().startswith("BF-"):
        if label.upper() not in state.backfills:
            raise NotFoundError(f"there is no backfill {label}")
        return state.backfills[label.upper()].scope
    incident = view.incident(label)
    while incident.merged_into is not None:
        incident = view.incident(str(incident.merged_into))
    return scope_of(incident, state, onset, restoration)


def backfill_plan(view: View, label: str) -> Document:
    return plan_document(view, work_for(view, scope_called(view, label)))


def plan_document(view: View, planned: WorkPlan) -> Document:
    plan = planned.plan
    return {
        "id": plan.scope.label,
        "incident": plan.incident.label if plan.incident else None,
        "root": plan.root.to_json(),
        "onset": instant(plan.bounds.onset),
        "onset_exact": plan.bounds.is_exact,
        "onset_range": None
        if plan.bounds.is_exact
        else {"start": instant(plan.bounds.earliest), "end": instant(plan.bounds.latest)},
        "changes": [one._asdict() | {"at": instant(one.at)} for one in plan.changes],
        "restoration": instant(plan.bounds.restoration),
        "contained": plan.is_contained,
        "estimated_seconds": _seconds(planned.estimate),
        "assumptions": [*plan.assumptions, *_pruning_caveats(view, plan)],
        "prerequisites": plan.prerequisites,
        "steps": [_step(view, work) for work in planned.work],
        **drafts_for(view, planned),
    }


def backfill_status(view: View, scope: Scope) -> Document:
    """What has been run, and what the taint still calls for."""
    backfill = view.state.backfills.get(scope.label)
    planned = work_for(view, scope)
    stuck = unsettled(view, planned)
    attempts = backfill.attempts.values() if backfill else ()
    tried = [one for one in attempts if one.state is TaskState.DONE] + stuck
    tasks = [_attempt(one) for one in sorted(tried, key=lambda one: one.started)]
    for work in planned.work:
        why = work.refusal or (work.approval and f"{work.approval}, which needs --approve")
        left = {"started_at": None, "state": "refused" if work.refusal else "waiting"}
        tasks += (
            _attempt(TaskAttempt(task, "", view.now)) | left | {"detail": why or ""}
            for task in work.tasks
            if not any(task.collides(one.task) for one in stuck)
        )
    sources = planned.plan.uncorrected_sources(view.catalog)
    state = "halted" if backfill else "not started"
    reason = f"{sources[0]} is yet to be corrected at its source" if sources else None
    if backfill is not None and is_being_applied(backfill):
        state = "running"
    elif not (stuck or planned.work or sources):
        state, reason = "done", _still_held(view, tried)
    elif backfill and (backfill.holder or any(one.state is TaskState.RUNNING for one in stuck)):
        reason = "its apply was interrupted; apply again to go on"
    incident = planned.plan.incident
    return {
        "id": scope.label,
        "state": state,
        "reason": reason,
        "by": backfill.by if backfill else None,
        "incident_status": incident.status.value if incident else None,
        "tasks": tasks,
    }


def _still_held(view: View, attempts: list[TaskAttempt]) -> str | None:
    outputs = {name for one in attempts for name in one.task.outputs}
    if held := sorted(str(name) for name in outputs if Quarantine(view.snapshot).on(name)):
        return f"in quarantine until checked again, or released: {', '.join(held)}"
    return None


def _step(view: View, work: Work) -> Document:
    step, runner = work.step, work.runner
    return {
        "id": step.id,
        "wave": step.wave,
        "job": step.job.name.to_json(),
        "outputs": [name.to_json() for name in step.outputs],
        "writes": step.mode.value,
        "windows": [window.to_json() for window in step.windows],
        "full_refresh": step.is_full_refresh,
        "after": [other.id for other in step.after],
        "reason": reason_for(step, view.project.rules.zone),
        "commands": list(map(runner.describe, work.tasks)) if runner and not work.refusal else [],
        "estimated_seconds": _seconds(work.estimate),
        "refused": work.refusal,
        "needs_approval": work.approval,
    }


def _attempt(attempt: TaskAttempt) -> Document:
    task = attempt.task
    return {
        "step": task.step,
        "job": task.name.to_json(),
        "window": task.window.to_json() if task.window else None,
        "state": attempt.state.value,
        "started_at": instant(attempt.started),
        "ended_at": instant(attempt.ended),
        "detail": advice(attempt),
    }


def _seconds(span: timedelta | None) -> int | None:
    return None if span is None else max(round(span.total_seconds()), 1)


def _pruning_caveats(view: View, plan: Plan) -> list[str]:
    """Bounds that a person gives can lie further back than anything was kept for."""
    starts = [plan.bounds.onset, *(seed.since for seed in plan.bounds.seeds.values())]
    starts += [plan.scope.window.start] if plan.scope.window else []
    datasets = {*plan.bounds.seeds, *plan.taint.region}
    names = (name for dataset in datasets for name in view.graph.spellings(dataset))
    horizon = PruneMarks(view.database).latest(names)
    if horizon is None or horizon < min(starts):
        return []
    return [
        f"Writes up to {show_time(horizon, view.project.rules.zone)} have been pruned, so what ran "
        "before then is assumed or unknown, and the plan may leave out work."
    ]
