"""Decides which steps of a plan may run, given what earlier attempts left, and in what order."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from lineage_sentinel.clock import utc_now
from lineage_sentinel.engine.backfills import LOCK_TIME
from lineage_sentinel.model.backfills import Backfill, Task, TaskAttempt, TaskState
from lineage_sentinel.model.names import Name
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.runners.runner import Runner
from lineage_sentinel.runners.work import Work, WorkPlan, approval_for, runner_of
from lineage_sentinel.store.view import View


@dataclass
class ApplyOptions:
    by: str
    concurrency: int = 2
    approved: Callable[[Name], bool] = lambda _: False  # asked with a job's key
    retry: frozenset[str] = frozenset()  # steps that a person says to run again
    assume_done: frozenset[str] = frozenset()  # steps that a person says went well


@dataclass(eq=False)
class StepRun:
    """A step on its way: its tasks run one after another."""

    runner: Runner | None
    waiting: list[Task]
    after: list["StepRun"] = field(default_factory=list)
    obstacle: str | None = None
    task: Task | None = None
    attempt: str = ""
    halted: bool = False

    @property
    def is_done(self) -> bool:
        return not self.halted and self.task is None and not self.waiting

    @property
    def is_ready(self) -> bool:
        is_idle = self.task is None and bool(self.waiting) and not self.halted
        return is_idle and all(other.is_done for other in self.after)


class StepScheduler:
    """`started` holds the ids of the attempts that this apply has made."""

    def __init__(
        self, view: View, planned: WorkPlan, orders: ApplyOptions, started: set[str]
    ) -> None:
        self._view = view
        self._planned = planned
        self._orders = orders
        self._started = started
        self._unsettled = unsettled(view, planned)
        self._attempts = view.snapshot.state.backfills[planned.plan.scope.label].attempts

    def build(self) -> list[StepRun]:
        tasks = [task for work in self._planned.work for task in work.tasks]
        unplanned: dict[StepRun, set[Name]] = {}  # with all that each one's outputs reach

        def placed(lane: StepRun, after: list[StepRun]) -> StepRun:
            outputs = lane.waiting[0].outputs
            above = (one for one, reach in unplanned.items() if not reach.isdisjoint(outputs))
            lane.after = [*after, *above]
            lane.halted = bool(lane.obstacle) or any(other.halted for other in lane.after)
            return lane

        for attempt in self._unsettled:
            if not any(map(attempt.task.collides, tasks)):
                outputs, below = attempt.task.outputs, self._view.snapshot.graph.downstream
                lane = placed(self._repeat(attempt), [])
                unplanned[lane] = {*outputs, *(name for one in outputs for name in below(one))}
        lanes: dict[str, StepRun] = {}
        for work in self._planned.work:
            lane = StepRun(work.runner, list(work.tasks), obstacle=self._obstacle(work))
            lanes[work.step.id] = placed(lane, [lanes[other.id] for other in work.step.after])
        return [*unplanned, *lanes.values()]

    def _repeat(self, attempt: TaskAttempt) -> StepRun:
        """As its job is declared now, which may be the very thing that was put right."""
        task, snapshot = attempt.task, self._view.snapshot
        mode = snapshot.catalog.job_rule(task.job).mode(task.mode) or task.mode
        task = msgspec.structs.replace(task, mode=mode)
        runner = runner_of(self._view, snapshot.state.jobs[task.job])
        refusal = runner.refusal(task) if runner else "its job no longer has a `run`"
        unapproved = self._unapproved(approval_for([task], runner), task.job)
        obstacle = self._why_not_again(attempt, task.step) or refusal or unapproved
        return StepRun(runner, [task], obstacle=obstacle)

    def _obstacle(self, work: Work) -> str | None:
        earlier = (one for one in self._unsettled if any(map(one.task.collides, work.tasks)))
        reasons = (
            work.refusal,
            *(self._why_not_again(one, work.step.id) for one in earlier),
            self._unapproved(work.approval, work.step.job.key),
            "it ran, and is still tainted" if self._was_in_vain(work) else None,
        )
        return next(filter(None, reasons), None)

    def _unapproved(self, approval: str | None, job: Name) -> str | None:
        is_allowed = approval is None or self._orders.approved(job)
        return None if is_allowed else f"{approval}, which needs --approve"

    def _why_not_again(self, attempt: TaskAttempt, step: str) -> str | None:
        """Only a run that is known to have failed is repeated unasked, once in each apply."""
        is_asked = not self._orders.retry.isdisjoint((attempt.task.step, step))
        if (is_asked or attempt.state is TaskState.FAILED) and attempt.id not in self._started:
            return None
        return advice(attempt) or attempt.state

    def _was_in_vain(self, work: Work) -> bool:
        """Whether this apply has run it, and nothing has been or will be written since."""
        made = filter(None, (self._attempts.get(task.key) for task in work.tasks))
        ours = {write for one in made if one.id in self._started for write in one.writes}
        is_anew = any(one.write and one.write.id not in ours for one in work.step.ranges)
        return bool(ours) and not is_anew and not work.step.after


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
