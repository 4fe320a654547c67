"""Carries out a plan. Finished work is no longer tainted, so to resume is to plan again."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from itertools import islice
from typing import NamedTuple

import msgspec

from lineage_sentinel.engine.backfills import INTERRUPTED, LOCK_TIME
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
from lineage_sentinel.runners.retesting import Retest, datasets_of, retests_on, wait_for_the_engine
from lineage_sentinel.runners.steps import (
    ApplyOptions,
    StepRun,
    StepScheduler,
    is_being_applied,
    starting_with,
    this_process,
    unsettled,
)
from lineage_sentinel.runners.verifying import relapse, requests_after, why_not_corrected
from lineage_sentinel.runners.work import WorkPlan, just_after, runner_of, work_for
from lineage_sentinel.store.clock import clock_for
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.measure import Measurer

_MOST_EXTENSIONS = 5  # a plan that grows faster than it is run needs its root fixed first
_POLL_SECONDS = 0.005
_SLOWEST_POLL_SECONDS = 3
_TEST_POLL_SECONDS = 0.05
_NO_RUNNER = AttemptStatus(AttemptState.UNKNOWN, "its job no longer has a `run`")


class HaltedError(Exception):
    """Nothing more may be run."""


class ApplyContext(NamedTuple):
    """How an apply reaches the engine, and reports its progress."""

    view: Callable[[], AbstractContextManager[View]]
    send: Callable[[Command], Outcome]
    tell: Callable[[str, Task, str], None]  # what happened, to which task, and why
    planned: Callable[[int, bool], None]  # how many tasks, and whether new taint called for them
    is_stopping: Callable[[], bool] = lambda: False
    testing: Callable[[list[str]], None] = lambda _: None  # these failed tests are being run again
    objection: Callable[[View, WorkPlan], str | None] = lambda *_: None  # to any round's plan


class Applier:
    """Reads the state only between rounds, since that can mean loading all of it."""

    def __init__(self, scope: Scope, context: ApplyContext, options: ApplyOptions) -> None:
        self._scope = scope
        self._context = context
        self._options = options
        self._holder = this_process()
        self._renew_at = 0.0
        self._started: set[str] = set()  # the ids of attempts
        self._reported: set[str] = set()  # the keys of tasks whose fate has been reported
        self._first_trouble: str | None = None
        self._not_reached: set[str] = set()  # the keys of tasks that the last round did not reach
        self._to_come: dict[Name, list[Task]] = {}  # by job
        self._checks: dict[str, dict[Name, MeasureRequest]] = {}  # by task, then by output
        with context.view() as view:
            self._measurer = Measurer(view.project)
            self._clock = clock_for(view.database)

    def apply(self) -> None:
        """Returns when nothing more can be run; the backfill's status says how far that is."""
        with closing(self._measurer):
            self._retest_sources()
            self._begin()
            halt: str | None = INTERRUPTED
            try:
                self._resume()
                for round_ in range(_MOST_EXTENSIONS + 2):
                    if self._context.is_stopping() or not (steps := self._plan(round_)):
                        break
                    self._run(steps)
                self._retest_the_rest()
                halt = INTERRUPTED if self._context.is_stopping() else self._first_trouble
            except HaltedError as error:
                halt = str(error)
                raise
            finally:
                with suppress(UnavailableError):
                    self._context.send(EndBackfill(self._scope.label, self._holder, halt))

    def _retest_sources(self) -> None:
        """Only its own tests can show that a source which failed them is corrected."""
        with self._context.view() as view:
            sources = work_for(view, self._scope).plan.uncorrected_sources(view.catalog)
            retests = retests_on(view, sources if self._scope.incident else ())
        self._retest(retests, "the source is not corrected")

    def _retest_the_rest(self) -> None:
        """Once every step is done, whatever still fails has not been tested since."""
        with self._context.view() as view:
            planned = work_for(view, self._scope)
            if planned.work or unsettled(view, planned) or self._context.is_stopping():
                return
            retests = retests_on(view, datasets_of(planned.plan.incident, view))
        self._retest(retests, "every step has run, but the data is not right")

    def _retest(self, retests: list[Retest], meaning: str) -> None:
        for runner, tests in retests:
            attempt = new_attempt()
            self._context.testing(tests)
            try:
                runner.start_tests(tests, attempt)
            except (UsageError, UnavailableError) as error:
                raise HaltedError(f"the failed tests could not be run again: {error}") from None
            while (result := runner.look_up_tests(attempt)).state is AttemptState.RUNNING:
                if self._context.is_stopping():
                    raise HaltedError("it was stopped while tests were running")
                if self._renew_at:  # before the first step, there is no lock to keep
                    self._renew()
                time.sleep(_TEST_POLL_SECONDS)
            if result.state is not AttemptState.SUCCEEDED:
                raise HaltedError(f"{meaning}, or its tests could not run: {result.detail}")
        if retests:
            wait_for_the_engine(self._context.view)

    def _begin(self) -> None:
        """Checks that the sources are corrected, since rerunning on bad input is no use."""
        with self._context.view() as view:
            plan = work_for(view, self._scope).plan
            for source in plan.uncorrected_sources(view.catalog):
                if plan.incident is None:
                    break
                if why := why_not_corrected(view, source, plan.incident, self._measurer):
                    raise HaltedError(why)
                self._scope = msgspec.structs.replace(self._scope, restoration=just_after(view))
            if why := relapse(view, self._scope):
                raise HaltedError(why)
            begun = view.state.backfills.get(self._scope.label)
            dead = begun.holder if begun and not is_being_applied(begun, self._clock()) else None
        self._lock(replaces=None if dead == self._holder else dead)

    def _lock(self, replaces: str | None) -> None:
        lock = LockBackfill(self._options.by, self._scope, self._holder, self._clock(), replaces)
        self._renew_at = time.monotonic() + LOCK_TIME.total_seconds() / 4
        if not (outcome := self._context.send(lock)).done:
            raise HaltedError(outcome.message)

    def _renew(self) -> None:
        """Called before each action: if this process stalled, another may have the lock now."""
        if time.monotonic() >= self._renew_at:
            self._lock(replaces=self._holder)

    def _resume(self) -> None:
        """What an earlier apply left running, unknown or unchecked is looked up, not repeated."""
        steps, unchecked = [], []
        with self._context.view() as view:
            self._scope = view.state.backfills[self._scope.label].scope
            planned = work_for(view, self._scope)
            attempts = unsettled(view, planned)
            for attempt in attempts:
                if attempt.state is TaskState.UNCHECKED:
                    unchecked.append(attempt.task)
                elif attempt.state in (TaskState.RUNNING, TaskState.UNKNOWN):
                    runner = runner_of(view, view.state.jobs[attempt.task.job])
                    steps.append(StepRun(runner, [], task=attempt.task, attempt=attempt.id))
            self._prepare(view, planned, [attempt.task for attempt in attempts])
        if steps or unchecked:
            self._context.planned(len(steps) + len(unchecked), False)
        for task in unchecked:
            self._finish(task, True, is_waived=task.step in self._options.assume_done)
        self._run(steps)
        self._first_trouble = None  # the plan says whether these still stand in its way

    def _plan(self, round_: int) -> list[StepRun]:
        with self._context.view() as view:
            if why := relapse(view, self._scope):
                raise HaltedError(why)
            planned = work_for(view, self._scope)
            if why := self._context.objection(view, planned):
                raise HaltedError(why)
            steps = StepScheduler(view, planned, self._options, self._started).build()
            free = [step for step in steps if not step.halted]
            tasks = [task for step in free for task in step.waiting]
            self._prepare(view, planned, tasks)
        if stuck := next((step for step in steps if step.obstacle), None):
            self._first_trouble = f"{stuck.waiting[0].name}: {stuck.obstacle}".partition("\n")[0]
        for step in steps:
            if step.obstacle and self._reported.isdisjoint(task.key for task in step.waiting):
                self._tell("halted", step.waiting[0], step.obstacle)
        # A task that the engine refused is planned again, but that is no reason for a new round.
        if round_ and all(task.key in self._not_reached for task in tasks):
            return []
        if round_ > _MOST_EXTENSIONS:
            raise HaltedError("new runs keep tainting more: stop their schedule, and apply again")
        if tasks:
            self._context.planned(len(tasks), round_ > 0)
        return free

    def _prepare(self, view: View, planned: WorkPlan, tasks: list[Task]) -> None:
        self._checks = {task.key: requests_after(view, task) for task in tasks}
        self._to_come = {}
        for work in planned.work:
            self._to_come.setdefault(work.step.job.key, []).extend(work.tasks)

    def _run(self, steps: list[StepRun]) -> None:
        pause = _POLL_SECONDS
        while not self._context.is_stopping():
            self._renew()
            moved, running = [], set[str]()
            for step in (step for step in steps if step.task is not None):
                # An attempt may end between two looks. Its steps must still be recorded in order.
                moved.append(step.attempt not in running and self._advance(step))
                if step.task is not None:
                    running.add(step.attempt)
            ready = filter(None, (starting_with(step, steps) for step in steps if step.is_ready))
            for together in islice(ready, max(self._options.concurrency - len(running), 0)):
                self._start(together)
                moved.append(True)
            if not moved:
                break
            if any(moved):
                pause = _POLL_SECONDS
            else:
                pause = min(pause * 1.2, _SLOWEST_POLL_SECONDS)
                time.sleep(pause)
        self._not_reached = {task.key for step in steps for task in step.waiting}

    def _start(self, steps: list[StepRun]) -> None:
        """They share one attempt."""
        runner, attempt = steps[0].runner, new_attempt()
        assert runner is not None
        claimed: dict[StepRun, Task] = {}
        for step in steps:
            is_free = all(other.is_done or other in claimed for other in step.after)
            if is_free and (task := self._claim(step, attempt)):
                claimed[step] = task
        if not claimed:
            return
        self._renew()
        try:
            runner.start_together(list(claimed.values()), attempt)
        except (UsageError, UnavailableError) as error:
            for step, task in claimed.items():
                step.task, step.halted = None, True
                self._finish(task, False, str(error))

    def _claim(self, step: StepRun, attempt: str) -> Task | None:
        self._renew()
        task = step.waiting[0]
        claim = self._context.send(ClaimTask(self._scope.label, self._holder, task, attempt))
        if not claim.done:
            step.halted = True
            self._tell("halted", task, claim.message)
            return None
        self._started.add(attempt)
        step.task, step.attempt = step.waiting.pop(0), attempt
        self._tell("started", task, "")
        return task

    def _advance(self, step: StepRun) -> bool:
        """Returns whether its task has ended."""
        task = step.task
        assert task is not None
        result = step.runner.look_up(task, step.attempt) if step.runner else _NO_RUNNER
        if result.state is AttemptState.RUNNING:
            return False
        succeeded: bool | None = result.state is AttemptState.SUCCEEDED
        detail = result.detail
        if result.state is AttemptState.UNKNOWN:
            # --assume-done speaks only of an attempt that an earlier apply made.
            is_earlier = step.attempt not in self._started
            succeeded = True if is_earlier and task.step in self._options.assume_done else None
        elif result.state is AttemptState.NOT_STARTED:
            detail = "it was never started"
        step.task = None
        # One that ran together with a step that has halted must not let its own readers go on.
        is_done = self._finish(task, succeeded, detail)
        step.halted = not is_done or any(other.halted for other in step.after)
        return True

    def _finish(
        self, task: Task, succeeded: bool | None, detail: str = "", *, is_waived: bool = False
    ) -> bool:
        """Its outputs are checked before anything that depends on them starts."""
        command = FinishTask(self._scope.label, task.key, succeeded, "" if succeeded else detail)
        if succeeded:
            requests = self._checks[task.key]
            rest = [other for other in self._to_come.get(task.job, ()) if not other.collides(task)]
            self._to_come[task.job] = rest
            # A check of the whole table waits for the job's last task.
            is_due = not rest or all(request.window for request in requests.values())
            command.judge = is_due and not is_waived
            if command.judge:
                for name, request in requests.items():
                    self._renew()
                    command.measurements.append((name, self._measurer.measure(request)))
        self._renew()
        outcome = self._context.send(command)
        if not outcome.done:
            raise HaltedError(outcome.message)
        self._tell(outcome.subject or "", task, outcome.message)
        return outcome.subject == TaskState.DONE

    def _tell(self, what: str, task: Task, detail: str) -> None:
        if what not in ("started", TaskState.DONE):
            self._reported.add(task.key)
            why = detail.partition("\n")[0] or what
            self._first_trouble = self._first_trouble or f"{task.name}: {why}"
        self._context.tell(what, task, detail)
