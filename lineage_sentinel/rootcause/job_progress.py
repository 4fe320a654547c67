"""Whether a job has failed, hangs or is overdue, what it waits for, and how soon it could land."""

from collections import deque
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.schedule import (
    JobSchedule,
    current_attempt,
    durations,
    feeds_every_run,
    gave_up_at,
    schedule_of,
)
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.events import Role
from lineage_sentinel.model.facts import JobFacts, RunAttempt, RunOutcome
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, END_OF_TIME, EPOCH, show_duration, show_time
from lineage_sentinel.rootcause import thresholds


class JobPhase(Enum):
    FAILED = auto()
    RUNNING = auto()
    IDLE = auto()


class JobStatus(NamedTuple):
    phase: JobPhase
    stalled_from: datetime | None  # when it has failed for good, hangs or is overdue, if known
    moving_until: datetime  # up to then, even a job with no schedule may just be busy

    def is_stalled(self, now: datetime) -> bool:
        return self.stalled_from is not None and self.stalled_from <= now


class Stall(NamedTuple):
    """A job that has failed, hangs or is long overdue. Its next usual run may yet put it right."""

    tried: datetime | None  # when the attempt began that came to nothing
    next_run: datetime | None  # None where it has no known schedule
    missed_by: datetime | None  # when that run would be overdue too


_NO_TIME, _NO_STALLS = timedelta(0), frozenset[Stall]()


class Outlook(NamedTuple):
    """What stands between now and a dataset's landing."""

    least: timedelta  # if every job on the way ran at its best from now
    stalls: frozenset[Stall]

    def will_miss(self, deadline: freshness.Deadline, now: datetime) -> bool:
        is_too_late = now + self.least > deadline.due
        return is_too_late or any(self._is_fatal(stall, deadline) for stall in self.stalls)

    def _is_fatal(self, stall: Stall, deadline: freshness.Deadline) -> bool:
        """A stall from before the deadline's day matters only if no run is left to mend it."""
        if stall.tried is not None and stall.tried >= deadline.start:
            return True
        if stall.next_run is not None:
            return stall.next_run + self.least > deadline.due
        return stall.tried is not None and stall.tried >= deadline.start - thresholds.DEADLINE_EVE


class JobProgress(UsesSnapshot):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._schedules: dict[Name, JobSchedule] = {}
        # By reader and supplier, with the supplier's attempts. A reader's go with its schedule.
        self._fed_by: dict[Name, dict[Name, tuple[list[RunAttempt], bool]]] = {}

    def status(self, job: JobFacts) -> JobStatus:
        schedule = self._schedule(job)
        last = schedule.current
        if last is not None and last.outcome is RunOutcome.FAILED:
            stalled = gave_up_at(job, last, _retry_wait(job, schedule))
            return JobStatus(JobPhase.FAILED, stalled, stalled)
        if last is not None and _is_running(job, last):
            limit = last.started + thresholds.HANG_RUNS * schedule.longest + thresholds.HANG_SLACK
            return JobStatus(JobPhase.RUNNING, limit if schedule.is_learned else None, limit)
        if began := self._runs.build_under_way(job):
            return JobStatus(JobPhase.RUNNING, None, began + thresholds.HANG_SLACK)
        catching_up_until, expected = self._catching_up_until(job), self.next_start(job)
        overdue = max(expected[0] + expected[1], catching_up_until) if expected else None
        return JobStatus(JobPhase.IDLE, overdue, catching_up_until)

    def stalled_from(self, job: JobFacts) -> datetime | None:
        """As in its `status`."""
        return None if self.may_stall_from(job) == END_OF_TIME else self.status(job).stalled_from

    def may_stall_from(self, job: JobFacts) -> datetime:
        """By its own attempts alone. Its inputs and its holidays can only put that off."""
        schedule = self._schedule(job)
        last, expected = schedule.current, schedule.next_start
        if last is not None and last.outcome is RunOutcome.FAILED:
            return EPOCH
        overdue = expected[0] + expected[1] if expected else END_OF_TIME
        if last is not None and last.outcome is None:
            return min(overdue, last.started + thresholds.HANG_SLACK)
        return overdue

    def best_time(self, job: JobFacts) -> timedelta:
        """The least that a whole run could take. No time at all, until that is known."""
        schedule = self._schedule(job)
        return schedule.best if schedule.is_learned else _NO_TIME

    def status_at(self, dataset: Name) -> JobStatus | None:
        job = self._graph.producer(dataset)
        return self.status(job) if job else None

    def describe(self, job: JobFacts) -> str:
        """Completes "Its job …"."""
        zone, last = self._catalog.rules.zone, current_attempt(job)
        if last is not None and last.outcome is RunOutcome.FAILED:
            words = f"failed at {show_time(last.ended or last.started, zone)}"
            return f"{words}: {last.error}" if last.error else words
        if last is not None and _is_running(job, last):
            words = f"has been running since {show_time(last.started, zone)}"
            if took := durations(job):
                words += f"; it usually takes {show_duration(took[len(took) // 2])}"
            return words
        if began := self._runs.build_under_way(job):
            return (
                f"has not reported: the {job.producer} build that began at {show_time(began, zone)}"
                f" is still running, and {job.producer} reports only when it ends"
            )
        if last is not None and last.outcome is RunOutcome.SKIPPED:
            return (
                f"was skipped, or wrote nothing, at {show_time(last.ended or last.started, zone)}"
            )
        if expected := self.next_start(job):
            return f"has not started; it was expected at about {show_time(expected[0], zone)}"
        return f"has not run since {show_time(job.seen, zone)}"

    def next_start(self, job: JobFacts) -> tuple[datetime, timedelta] | None:
        """As its schedule has it, with its margin. No daily job is expected on a holiday."""
        schedule, outputs = self._schedule(job), self._graph.outputs(job)
        if schedule.next_start is None or schedule.cadence != DAY or not outputs:
            return schedule.next_start
        (due, margin), holidays = schedule.next_start, holidays_of(outputs[0], self._catalog)
        while holidays and due.astimezone(self._catalog.rules.zone).date() in holidays:
            due += DAY
        return due, margin

    def awaited(self, dataset: Name) -> list[Name]:
        """The inputs that normally land between two runs of this dataset's job, and have not."""
        graph, job = self._graph, self._graph.producer(dataset)
        if job is None:
            return graph.parents(dataset) if graph.facts(dataset).is_view else []
        successes = self._schedule(job).successes
        last_start = successes[-1].started if successes else EPOCH

        def is_awaited(name: Name) -> bool:
            supplier = graph.producer(name)
            if supplier is None:
                return self._is_overdue(name)
            is_owed = (graph.facts(name).fresh_at or EPOCH) <= last_start or self._is_overdue(name)
            return is_owed and self._feeds_every_run(supplier, job)

        def has_awaited_job(view: Name) -> bool:
            return graph.producer(view) is not None and is_awaited(view)

        inputs = graph.parents(dataset)
        if any(graph.facts(name).is_view for name in inputs):
            inputs = reads.inputs_through_views(dataset, graph, stop_at=has_awaited_job)
        return [name for name in inputs if is_awaited(name) and graph.producer(name) is not job]

    def waiting_for(self, dataset: Name) -> set[Name]:
        """Everything downstream that cannot land until this dataset has."""
        found = {dataset}
        queue = deque(found)
        while queue:
            for child in self._graph.children(queue.popleft()):
                if child not in found and not found.isdisjoint(self.awaited(child)):
                    found.add(child)
                    queue.append(child)
        return found

    def outlook(self, dataset: Name, known: dict[Name, Outlook]) -> Outlook:
        """Along its critical path. `known` is shared between calls at one moment."""
        if dataset in known:
            return known[dataset]
        stack = [(dataset, self.awaited(dataset))]
        entered = {dataset}
        while stack:
            name, inputs = stack[-1]
            unknown = next((n for n in inputs if n not in known and n not in entered), None)
            if unknown is not None:
                entered.add(unknown)
                stack.append((unknown, self.awaited(unknown)))
                continue
            stack.pop()
            least, stalls = _NO_TIME, _NO_STALLS
            for outlook in filter(None, map(known.get, inputs)):
                least, stalls = max(least, outlook.least), stalls | outlook.stalls
            stall = self._stall_at(name)
            # A job that has not started is not to blame while it waits for an input.
            if stall and (stall.tried or not inputs):
                stalls |= {stall}
            known[name] = Outlook(least + self.least_left(name), stalls)
        return known[dataset]

    def least_left(self, dataset: Name) -> timedelta:
        """Optimistic on purpose: a page must mean that the deadline cannot be met."""
        job, now = self._graph.producer(dataset), self._state.now
        if job is None or not (best := self.best_time(job)) or self._runs.build_under_way(job):
            return _NO_TIME
        last, spent = self._schedule(job).current, _NO_TIME
        if last is not None and last.outcome is None and not self.status(job).is_stalled(now):
            spent = now - last.started
        return max(best - spent, _NO_TIME)

    def _schedule(self, job: JobFacts) -> JobSchedule:
        """Worked out again only after a new attempt, which replaces the job's list of them."""
        schedule = self._schedules.get(job.key)
        if schedule is None or schedule.tries is not job.tries:
            schedule = self._schedules[job.key] = schedule_of(job)
            self._fed_by.pop(job.key, None)
        return schedule

    def _feeds_every_run(self, supplier: JobFacts, reader: JobFacts) -> bool:
        self._schedule(reader)
        answers = self._fed_by.setdefault(reader.key, {})
        known = answers.get(supplier.key)
        if known is None or known[0] is not supplier.tries:
            known = answers[supplier.key] = supplier.tries, feeds_every_run(supplier, reader)
        return known[1]

    def _stall_at(self, dataset: Name) -> Stall | None:
        job, now = self._graph.producer(dataset), self._state.now
        if job is None or self.may_stall_from(job) > now:
            return None
        if not (status := self.status(job)).is_stalled(now):
            return None
        last = current_attempt(job)
        tried = last.started if last and status.phase is not JobPhase.IDLE else None
        expected, period = self.next_start(job), self._schedule(job).cadence
        if expected is None or period is None:
            return Stall(tried, None, None)
        due, margin = expected
        missed_until = max(now - margin, (tried or EPOCH) + margin)
        due += max((missed_until - due) // period + 1, 0) * period
        return Stall(tried, due, due + margin)

    def _is_overdue(self, dataset: Name) -> bool:
        breach = self._state.breaches.get((dataset, freshness.KEY))
        return breach is not None and not breach.predicted

    def _catching_up_until(self, job: JobFacts) -> datetime:
        """A job whose input has just landed gets time to run, since its START may be lost."""
        last = self._schedule(job).current
        last_start = last.started if last else EPOCH
        inputs = self._graph.parents_of_all(self._graph.outputs(job))
        landings = [
            at
            for name in inputs
            if (at := self._graph.facts(name).fresh_at) and at > last_start
            if not self._lands_all_day(name, job)
        ]
        if not landings:
            return EPOCH
        return max(landings) + self._schedule(job).longest + thresholds.CATCH_UP_SLACK

    def _lands_all_day(self, dataset: Name, reader: JobFacts) -> bool:
        supplier = self._graph.producer(dataset)
        theirs = self._schedule(supplier).cadence if supplier else None
        ours = self._schedule(reader).cadence
        return theirs is not None and ours is not None and theirs < thresholds.LANDS_ALL_DAY * ours


def _is_running(job: JobFacts, last: RunAttempt) -> bool:
    return last.outcome is None and job.role is not Role.STREAM


def _retry_wait(job: JobFacts, schedule: JobSchedule) -> timedelta:
    """A retry whose START was lost shows itself only when it ends."""
    if not job.successes:
        return thresholds.LONGEST_RETRY_WAIT
    one_run = thresholds.UNSEEN_RETRY_RUNS * schedule.longest + thresholds.UNSEEN_RETRY_SLACK
    return min(max(thresholds.RETRY_WAIT, one_run), thresholds.LONGEST_RETRY_WAIT)
