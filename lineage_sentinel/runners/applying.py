"""Carries a plan out. Whatever is done has left the taint, so planning again is resuming."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from typing import NamedTuple

import msgspec

from lineage_sentinel.clock import utc_now
from lineage_sentinel.engine.backfills import LOCK_TIME
from lineage_sentinel.model.backfills import Scope, Task, TaskState
from lineage_sentinel.model.commands import (
    ClaimTask,
    Command,
    EndBackfill,
    FinishTask,
    LockBackfill,
    Outcome,
)
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.runners.attempts import AttemptState, AttemptStatus, new_attempt
from lineage_sentinel.runners.steps import (
    ApplyOptions,
    StepRun,
    StepScheduler,
    is_being_applied,
    this_process,
    unsettled,
)
from lineage_sentinel.runners.verifying import relapse, requests_after, why_not_corrected
from lineage_sentinel.runners.work import WorkPlan, just_after, runner_of, work_for
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.measure import Measurer

_MOST_EXTENSIONS = 5  # a plan that grows faster than it is run needs its root fixed first
_POLL_SECONDS = 0.005
_SLOWEST_POLL_SECONDS = 3
_NO_RUNNER = AttemptStatus(AttemptState.UNKNOWN, "its job no longer has a `run`")


class HaltedError(Exception):
    """Nothing more may be run."""


class ApplyContext(NamedTuple):
    """The way to the engine, and to whoever is watching."""

    view: Callable[[], AbstractContextManager[View]]
    send: Callable[[Command], Outcome]
    tell: Callable[[str, Task, str], None]  # what happened, to which task, and why
    planned: Callable[[int, bool], None]  # how many tasks, and whether new taint called for them
    is_stopping: Callable[[], bool] = lambda: False


class Applier:
    """It reads the state only between rounds, since that can mean loading all of it."""

    def __init__(self, scope: Scope, desk: ApplyContext, orders: ApplyOptions) -> None:
        self._scope = scope
        self._desk = desk
        self._orders = orders
        self._holder = this_process()
        self._renew_at = 0.0
        self._started: set[str] = set()  # the ids of attempts
        self._told: set[str] = set()  # the keys of tasks whose fate has been reported
        self._held_up: set[str] = set()  # the keys of tasks that the last round did not reach
        self._to_come: dict[Name, list[Task]] = {}  # by job
        self._checks: dict[str, dict[Name, MeasureRequest]] = {}  # by task, then by output
        with desk.view() as view:
            self._measurer = Measurer(view.project)

    def apply(self) -> None:
        """Returns when nothing more can be run; the backfill's status says how far that is."""
        with closing(self._measurer):
            self._begin()
            try:
                self._take_up()
                for round_ in range(_MOST_EXTENSIONS + 2):
                    if self._desk.is_stopping() or not (lanes := self._plan(round_)):
                        break
                    self._run(lanes)
            finally:
                with suppress(UnavailableError):
                    self._desk.send(EndBackfill(self._scope.label, self._holder))

    def _begin(self) -> None:
        """Running the same input again repairs nothing, so its sources are checked first."""
        with self._desk.view() as view:
            plan = work_for(view, self._scope).plan
            for source in plan.uncorrected_sources(view.snapshot.catalog):
                if plan.incident is None:
                    break
                if why := why_not_corrected(view, source, plan.incident, self._measurer):
                    raise HaltedError(why)
                self._scope = msgspec.structs.replace(self._scope, restoration=just_after(view))
            if why := relapse(view, self._scope):
                raise HaltedError(why)
            begun = view.snapshot.state.backfills.get(self._scope.label)
            dead = begun.holder if begun and not is_being_applied(begun) else None
        self._hold(replaces=None if dead == self._holder else dead)

    def _hold(self, replaces: str | None) -> None:
        hold = LockBackfill(self._orders.by, self._scope, self._holder, utc_now(), replaces)
        self._renew_at = time.monotonic() + LOCK_TIME.total_seconds() / 4
        if not (outcome := self._desk.send(hold)).done:
            raise HaltedError(outcome.message)

    def _renew(self) -> None:
        """Comes before all that it does: a process that stalled may have been taken over."""
        if time.monotonic() >= self._renew_at:
            self._hold(replaces=self._holder)

    def _take_up(self) -> None:
        """What an earlier apply left running, unknown or unchecked is looked up, not repeated."""
        lanes, unchecked = [], []
        with self._desk.view() as view:
            self._scope = view.snapshot.state.backfills[self._scope.label].scope
            planned = work_for(view, self._scope)
            attempts = unsettled(view, planned)
            for attempt in attempts:
                if attempt.state is TaskState.UNCHECKED:
                    unchecked.append(attempt.task)
                elif attempt.state in (TaskState.RUNNING, TaskState.UNKNOWN):
                    runner = runner_of(view, view.snapshot.state.jobs[attempt.task.job])
                    lanes.append(StepRun(runner, [], task=attempt.task, attempt=attempt.id))
            self._prepare(view, planned, [attempt.task for attempt in attempts])
        if lanes or unchecked:
            self._desk.planned(len(lanes) + len(unchecked), False)
        for task in unchecked:
            self._finish(task, True, is_waived=task.step in self._orders.assume_done)
        self._run(lanes)

    def _plan(self, round_: int) -> list[StepRun]:
        with self._desk.view() as view:
            if why := relapse(view, self._scope):
                raise HaltedError(why)
            planned = work_for(view, self._scope)
            lanes = StepScheduler(view, planned, self._orders, self._started).build()
            free = [lane for lane in lanes if not lane.halted]
            tasks = [task for lane in free for task in lane.waiting]
            self._prepare(view, planned, tasks)
        for lane in lanes:
            if lane.obstacle and self._told.isdisjoint(task.key for task in lane.waiting):
                self._tell("halted", lane.waiting[0], lane.obstacle)
        # A task that the ledger turned away is still planned, and is no news.
        if round_ and all(task.key in self._held_up for task in tasks):
            return []
        if round_ > _MOST_EXTENSIONS:
            raise HaltedError("new runs keep tainting more: stop their schedule, and apply again")
        if tasks:
            self._desk.planned(len(tasks), round_ > 0)
        return free

    def _prepare(self, view: View, planned: WorkPlan, tasks: list[Task]) -> None:
        self._checks = {task.key: requests_after(view, task) for task in tasks}
        self._to_come = {}
        for work in planned.work:
            self._to_come.setdefault(work.step.job.key, []).extend(work.tasks)

    def _run(self, lanes: list[StepRun]) -> None:
        pause = _POLL_SECONDS
        while not self._desk.is_stopping():
            self._renew()
            moved = [self._advance(lane) for lane in lanes if lane.task is not None]
            room = self._orders.concurrency - sum(lane.task is not None for lane in lanes)
            for lane in [lane for lane in lanes if lane.is_ready][: max(room, 0)]:
                self._start(lane)
                moved.append(True)
            if not moved:
                break
            pause = _POLL_SECONDS if any(moved) else min(pause * 1.2, _SLOWEST_POLL_SECONDS)
            time.sleep(0 if any(moved) else pause)
        self._held_up = {task.key for lane in lanes for task in lane.waiting}

    def _start(self, lane: StepRun) -> None:
        assert lane.runner is not None
        self._renew()
        task, attempt = lane.waiting[0], new_attempt()
        claim = self._desk.send(ClaimTask(self._scope.label, self._holder, task, attempt))
        if not claim.done:
            lane.halted = True
            self._tell("halted", task, claim.message)
            return
        self._started.add(attempt)
        lane.task, lane.attempt = lane.waiting.pop(0), attempt
        self._tell("started", task, "")
        self._renew()
        try:
            lane.runner.start(task, attempt)
        except (UsageError, UnavailableError) as error:
            lane.task, lane.halted = None, True
            self._finish(task, False, str(error))

    def _advance(self, lane: StepRun) -> bool:
        """Returns whether its task has ended."""
        task = lane.task
        assert task is not None
        result = lane.runner.look_up(task, lane.attempt) if lane.runner else _NO_RUNNER
        if result.state is AttemptState.RUNNING:
            return False
        is_vouched = task.step in self._orders.assume_done and lane.attempt not in self._started
        endings = {AttemptState.SUCCEEDED: True, AttemptState.UNKNOWN: is_vouched or None}
        detail = (
            "it was never started" if result.state is AttemptState.NOT_STARTED else result.detail
        )
        lane.task = None
        lane.halted = not self._finish(task, endings.get(result.state, False), detail)
        return True

    def _finish(
        self, task: Task, succeeded: bool | None, detail: str = "", *, is_waived: bool = False
    ) -> bool:
        """Its outputs are checked before anything that depends on them starts."""
        command = FinishTask(self._scope.label, task.key, succeeded, "" if succeeded else detail)
        if succeeded:
            requests = self._checks[task.key]
            rest = [one for one in self._to_come.get(task.job, ()) if not one.collides(task)]
            self._to_come[task.job] = rest
            is_due = not rest or all(one.window for one in requests.values())
            command.judge = is_due and not is_waived
            for name, request in requests.items() if command.judge else ():
                self._renew()
                command.measurements.append((name, self._measurer.measure(request)))
        self._renew()
        outcome = self._desk.send(command)
        if not outcome.done:
            raise HaltedError(outcome.message)
        self._tell(outcome.subject or "", task, outcome.message)
        return outcome.subject == TaskState.DONE

    def _tell(self, what: str, task: Task, detail: str) -> None:
        if what not in ("started", TaskState.DONE):
            self._told.add(task.key)
        self._desk.tell(what, task, detail)
