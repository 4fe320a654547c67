"""Decides which steps of a plan may run, and after which."""

from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from lineage_sentinel.model.backfills import Task, TaskAttempt, TaskState
from lineage_sentinel.model.names import Name
from lineage_sentinel.runners.executor.obstacles import advice, unsettled
from lineage_sentinel.runners.executor.work import Work, WorkPlan, approval_for, runner_of
from lineage_sentinel.runners.runner import Runner
from lineage_sentinel.store.view import View


@dataclass
class ApplyOptions:
    by: str
    concurrency: int = 2
    approved: Callable[[Name], bool] = lambda _: False  # asked with a job's key
    retry: frozenset[str] = frozenset()  # steps that a person says to run again
    assume_done: frozenset[str] = frozenset()  # steps that a person says went well


@dataclass(eq=False)
class Lane:
    """A step on its way: its tasks run one after another."""

    runner: Runner | None
    waiting: list[Task]
    after: list["Lane"] = field(default_factory=list)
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


class Lanes:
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

    def build(self) -> list[Lane]:
        tasks = [task for work in self._planned.work for task in work.tasks]
        unplanned: dict[Lane, set[Name]] = {}  # with all that each one's outputs reach

        def placed(lane: Lane, after: list[Lane]) -> Lane:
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
        lanes: dict[str, Lane] = {}
        for work in self._planned.work:
            lane = Lane(work.runner, list(work.tasks), obstacle=self._obstacle(work))
            lanes[work.step.id] = placed(lane, [lanes[other.id] for other in work.step.after])
        return [*unplanned, *lanes.values()]

    def _repeat(self, attempt: TaskAttempt) -> Lane:
        """As its job is declared now, which may be the very thing that was put right."""
        task, snapshot = attempt.task, self._view.snapshot
        mode = snapshot.catalog.job_rule(task.job).mode(task.mode) or task.mode
        task = msgspec.structs.replace(task, mode=mode)
        runner = runner_of(self._view, snapshot.state.jobs[task.job])
        refusal = runner.refusal(task) if runner else "its job no longer has a `run`"
        unapproved = self._unapproved(approval_for([task], runner), task.job)
        obstacle = self._why_not_again(attempt, task.step) or refusal or unapproved
        return Lane(runner, [task], obstacle=obstacle)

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
        is_anew = any(one.write and one.write.id not in ours for one in work.step.tainted_ranges)
        return bool(ours) and not is_anew and not work.step.after
