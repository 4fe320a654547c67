"""What the ledger says that the taint cannot: which earlier runs still stand in a plan's way."""

import os
import socket

from lineage_sentinel.clock import utc_now
from lineage_sentinel.engine.backfills import LOCK_TIME
from lineage_sentinel.model.backfills import Backfill, TaskAttempt, TaskState
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.runners.executor.work import WorkPlan
from lineage_sentinel.store.view import View


def unsettled(view: View, planned: WorkPlan) -> list[TaskAttempt]:
    """Oldest first. A run on clean inputs leaves the taint even if its output is bad."""
    backfill = view.snapshot.state.backfills.get(planned.plan.scope.label)
    attempts = backfill.attempts.values() if backfill else ()
    found = (one for one in attempts if _is_unsettled(one, view, planned))
    return sorted(found, key=lambda one: one.started)


def advice(attempt: TaskAttempt) -> str:
    """What became of it, and the way on."""
    step, detail = attempt.task.step, attempt.detail
    return {
        TaskState.REJECTED: f"its output failed a check ({detail}); once that is fixed: "
        f"--retry {step}",
        TaskState.UNCHECKED: f"its output could not be checked ({detail}); apply again, or go on "
        f"unchecked: --assume-done {step}",
        TaskState.UNKNOWN: f"nobody knows how it ended ({detail}); make sure that it has, then: "
        f"--retry {step} or --assume-done {step}",
    }.get(attempt.state, detail)


def this_process() -> str:
    return f"{socket.gethostname()} {os.getpid()}"


def is_being_applied(backfill: Backfill) -> bool:
    """A process on this host is known to be dead at once; any other, once it has gone quiet."""
    if backfill.holder is None or not backfill.heard or backfill.heard + LOCK_TIME <= utc_now():
        return False
    host, _, pid = backfill.holder.rpartition(" ")
    try:
        if host == socket.gethostname():
            os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def _is_unsettled(attempt: TaskAttempt, view: View, planned: WorkPlan) -> bool:
    task = attempt.task
    if attempt.state is TaskState.REJECTED:
        # Until its rows are rewritten well, or a person releases them.
        return any(
            not (hold.windows and task.window) or any(map(task.window.overlaps, hold.windows))
            for name in task.outputs
            for hold in Quarantine(view.snapshot).on(name)
            if hold.write in attempt.writes or hold.since >= attempt.started
        )
    if attempt.state is TaskState.FAILED and not attempt.writes:
        return any(task.collides(other) for work in planned.work for other in work.tasks)
    return attempt.state is not TaskState.DONE
