"""How each backfill is going, from its record alone. Nothing is planned, so a page may poll it."""

from typing import TypedDict

from lineage_sentinel.engine.backfills import INTERRUPTED
from lineage_sentinel.model.backfills import Backfill, Task, TaskAttempt, TaskState
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.time import DAY, WindowJson
from lineage_sentinel.queries.documents import instant
from lineage_sentinel.runners.steps import advice, is_being_applied
from lineage_sentinel.store.clock import clock_for
from lineage_sentinel.store.view import View

_LISTED_FOR = 7 * DAY  # a halted backfill with no incident, which nothing else would close


class TaskJson(TypedDict):
    step: str
    job: NameJson
    window: WindowJson | None
    state: str
    started_at: str | None
    ended_at: str | None
    detail: str


class RepairJson(TypedDict):
    id: str
    state: str  # starting, running, halted or ended
    reason: str | None
    by: str
    runs_done: int
    runs: int | None  # known only if it was approved on a page
    ended_at: str | None


def repair_of(view: View, label: str) -> RepairJson | None:
    """None if nobody has started one. `label` is a scope's."""
    backfill = view.state.backfills.get(label)
    return _repair(view, backfill) if backfill else None


def runs_started(view: View, label: str) -> list[TaskJson]:
    """The latest first."""
    backfill = view.state.backfills.get(label)
    if backfill is None:
        raise NotFoundError(f"no backfill of {label} has been started")
    attempts = sorted(backfill.attempts.values(), key=lambda attempt: attempt.started)
    runs = list(map(attempt_document, reversed(attempts)))
    for run in () if is_running(view, backfill) else runs:
        if run["state"] == TaskState.RUNNING:
            run["state"] = TaskState.UNKNOWN.value
            run["detail"] = "nobody is watching it; going on finds out how it ended"
    return runs


def unfinished_repairs(view: View) -> list[RepairJson]:
    """Those that are halted come first."""
    current = (begun for begun in view.state.backfills.values() if _is_current(view, begun))
    repairs = (_repair(view, backfill) for backfill in current)
    unfinished = (repair for repair in repairs if repair["state"] != "ended")
    return sorted(unfinished, key=lambda repair: (repair["state"] != "halted", repair["id"]))


def is_running(view: View, backfill: Backfill) -> bool:
    """A replayed store's clock stands still, but that of whoever applies it does not."""
    now = view.now if view.state.head.live else clock_for(view.database)()
    return is_being_applied(backfill, now)


def activity(view: View, backfill: Backfill) -> str | None:
    """None if nobody is applying it, or is about to."""
    if is_running(view, backfill):
        return "running"
    return "starting" if backfill.approval else None


def attempt_document(attempt: TaskAttempt) -> TaskJson:
    task = task_document(attempt.task, attempt.state.value, advice(attempt))
    task["started_at"], task["ended_at"] = instant(attempt.started), instant(attempt.ended)
    return task


def task_document(task: Task, state: str, detail: str) -> TaskJson:
    return {
        "step": task.step,
        "job": task.name.to_json(),
        "window": task.window.to_json() if task.window else None,
        "state": state,
        "started_at": None,
        "ended_at": None,
        "detail": detail,
    }


def _is_current(view: View, backfill: Backfill) -> bool:
    scope = backfill.scope
    if scope.dataset is not None:
        is_recent = (backfill.ended or view.now) > view.now - _LISTED_FOR
        return is_recent and view.depends_on(view.graph.canonical(scope.dataset))
    incident = view.state.incidents.live.get(scope.incident or 0)
    return incident is not None and view.sees(incident)


def _repair(view: View, backfill: Backfill) -> RepairJson:
    number, reason = backfill.scope.incident, None
    if active := activity(view, backfill):
        state = active
    elif _needs_no_repair(view.state.incidents.get(number) if number else None):
        state = "ended"
    else:
        reason = _why_halted(backfill)
        state = "halted" if reason else "ended"
    done = backfill.runs_done
    runs = done + backfill.approval.runs if backfill.approval else backfill.runs
    return {
        "id": backfill.scope.label,
        "state": state,
        "reason": reason,
        "by": backfill.by,
        "runs_done": done,
        "runs": runs and max(runs, done),
        "ended_at": instant(backfill.ended),
    }


def _needs_no_repair(incident: Incident | None) -> bool:
    """A merged incident's heir answers for what is left."""
    return bool(incident and incident.resolved_at and not incident.was_resolved_by_hand)


def _why_halted(backfill: Backfill) -> str | None:
    if backfill.holder:
        return INTERRUPTED
    undone = (run for run in backfill.attempts.values() if run.state is not TaskState.DONE)
    return backfill.halt or next((f"{run.task.name}: {run.state}" for run in undone), None)
