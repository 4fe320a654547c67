"""Decides which steps of a plan may run, given what earlier attempts left, and in what order."""

import os
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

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
    """One step of a plan as it is being run. Its tasks run one after another."""

    runner: Runner | None
    waiting: list[Task]
    after: list["StepRun"] = field(default_factory=list)
    obstacle: str | None = None
    task: Task | None = None
    attempt: str = ""
    halted: bool = False
    invocation: str | None = None  # the same for steps that may be started together

    @property
    def is_done(self) -> bool:
        return not self.halted and self.task is None and not self.waiting

    @property
    def is_idle(self) -> bool:
        return self.task is None and bool(self.waiting) and not self.halted

    @property
    def is_ready(self) -> bool:
        return self.is_idle and all(other.is_done for other in self.after)


def starting_with(first: StepRun, steps: list[StepRun]) -> list[StepRun]:
    """It, and the steps of its invocation that wait for nothing but each other, in order.

    None while a run is under way that makes one of the same views again.
    """
    together = {first: None}
    for step in steps if first.invocation else ():
        is_free = step.invocation == first.invocation and step.is_idle
        if is_free and all(other.is_done or other in together for other in step.after):
            together[step] = None
    views = {view for step in together for view in step.waiting[0].views}
    if views and any(step.task and not views.isdisjoint(step.task.views) for step in steps):
        return []
    return list(together)


class StepScheduler:
    """`started` has the ids of the attempts that this apply has made."""

    def __init__(
        self, view: View, planned: WorkPlan, options: ApplyOptions, started: set[str]
    ) -> None:
        self._view = view
        self._planned = planned
        self._options = options
        self._started = started
        self._unsettled = unsettled(view, planned)
        self._attempts = view.state.backfills[planned.plan.scope.label].attempts

    def build(self) -> list[StepRun]:
        tasks = [task for work in self._planned.work for task in work.tasks]
        unplanned: dict[StepRun, set[Name]] = {}  # with all that each one's outputs reach

        def placed(run: StepRun, after: list[StepRun]) -> StepRun:
            outputs = run.waiting[0].outputs
            above = (other for other, reach in unplanned.items() if not reach.isdisjoint(outputs))
            run.after = [*after, *above]
            run.halted = bool(run.obstacle) or any(other.halted for other in run.after)
            return run

        for attempt in self._unsettled:
            if not any(map(attempt.task.collides, tasks)):
                outputs, below = attempt.task.outputs, self._view.graph.downstream
                run = placed(self._repeat(attempt), [])
                unplanned[run] = {*outputs, *(name for table in outputs for name in below(table))}
        runs: dict[str, StepRun] = {}
        for work in self._planned.work:
            run = StepRun(work.runner, list(work.tasks), obstacle=self._obstacle(work))
            run.invocation = work.first.id
            runs[work.step.id] = placed(run, [runs[other.id] for other in work.step.after])
        return [*unplanned, *runs.values()]

    def _repeat(self, attempt: TaskAttempt) -> StepRun:
        """Uses the job's present declaration, since correcting it may have been the fix."""
        task, snapshot = attempt.task, self._view.snapshot
        mode = snapshot.catalog.job_rule(task.job).mode(task.mode) or task.mode
        task = msgspec.structs.replace(task, mode=mode)
        runner = runner_of(self._view, snapshot.state.jobs[task.job])
        refusal = runner.refusal(task) if runner else "its job no longer has a `run`"
        waits = self._unapproved(approval_for([task], runner), task.job)
        obstacle = self._why_not_again(attempt, task.step) or refusal or waits
        return StepRun(runner, [task], obstacle=obstacle)

    def _obstacle(self, work: Work) -> str | None:
        earlier = (past for past in self._unsettled if any(map(past.task.collides, work.tasks)))
        reasons = (
            work.refusal,
            *(self._why_not_again(attempt, work.step.id) for attempt in earlier),
            self._unapproved(work.approval, work.step.job.key),
            "it ran, and is still tainted" if self._ran_in_vain(work) else None,
        )
        return next(filter(None, reasons), None)

    def _unapproved(self, approval: str | None, job: Name) -> str | None:
        return unapproved(approval, self._options.approved(job))

    def _why_not_again(self, attempt: TaskAttempt, step: str) -> str | None:
        """Without --retry, only a run that is known to have failed is repeated, and only once."""
        is_asked = not self._options.retry.isdisjoint((attempt.task.step, step))
        if (is_asked or attempt.state is TaskState.FAILED) and attempt.id not in self._started:
            return None
        return advice(attempt) or attempt.state

    def _ran_in_vain(self, work: Work) -> bool:
        """Whether this apply has run it, and nothing has been or will be written since."""
        attempts = filter(None, (self._attempts.get(task.key) for task in work.tasks))
        ours = {write for made in attempts if made.id in self._started for write in made.writes}
        writes = filter(None, (tainted.write for tainted in work.step.ranges))
        return bool(ours) and all(write.id in ours for write in writes) and not work.step.after


def unsettled(view: View, planned: WorkPlan) -> list[TaskAttempt]:
    """The earlier attempts that did not end well, oldest first.

    The plan alone would miss some: a run on clean inputs is not tainted, even if its output is bad.
    """
    backfill = view.state.backfills.get(planned.plan.scope.label)
    attempts = backfill.attempts.values() if backfill else ()
    found = (attempt for attempt in attempts if _is_unsettled(attempt, view, planned))
    return sorted(found, key=lambda attempt: attempt.started)


def unapproved(approval: str | None, is_given: bool) -> str | None:
    return f"{approval}, which needs --approve" if approval and not is_given else None


def advice(attempt: TaskAttempt) -> str:
    """What became of the attempt, and what to do next."""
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


def is_being_applied(backfill: Backfill, now: datetime) -> bool:
    """A process on this host is known to be dead at once; any other, once it has gone quiet."""
    if backfill.holder is None or not backfill.heard or backfill.heard + LOCK_TIME <= now:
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
