"""Whether a job is on its way, and what it is waiting for."""

from collections import deque
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.seasons import holidays_of
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage import schedule as rhythm
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.model.events import Role
from lineage_sentinel.model.facts import JobFacts, RunAttempt, RunOutcome
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH, HOUR, MINUTE, show_duration, show_time

RETRY_WAIT = 10 * MINUTE  # too low tickets slow retries; too high delays every failure's ticket
FAILING_FOR_GOOD = HOUR  # a job that retries for this long has used up its retries all the same
PATIENCE = 30 * MINUTE  # on top of a job's longest run; too low pages on a slow night


class JobPhase(Enum):
    FAILED = auto()
    RUNNING = auto()
    IDLE = auto()


class JobStatus(NamedTuple):
    progress: JobPhase
    stalled_from: datetime | None  # None where there is too little history to say
    moving_until: datetime  # up to then it may simply be catching up


class Stall(NamedTuple):
    """A job that has failed, hangs or is long overdue. Its next usual run may yet put it right."""

    tried: datetime | None  # when the try began that came to nothing
    next_run: datetime | None  # None where it has no known rhythm
    missed_by: datetime | None  # when that run would be overdue too


class Outlook(NamedTuple):
    least: timedelta  # if every job on the way ran at its best from now
    stalls: frozenset[Stall]


class JobProgress:
    def __init__(self, catalog: Catalog, runs: Runs) -> None:
        self._catalog = catalog
        self._graph = catalog.graph
        self._state = catalog.state
        self._runs = runs
        self._schedules: dict[Name, rhythm.JobSchedule] = {}

    def standing(self, job: JobFacts) -> JobStatus:
        schedule, last = self._schedule(job), rhythm.current_try(job)
        longest = schedule.longest
        if last is not None and last.outcome is RunOutcome.FAILED:
            # A retry whose START was lost shows itself only when it ends.
            retry = max(RETRY_WAIT, 1.25 * longest + 5 * MINUTE) if job.successes else PATIENCE
            stalled = gave_up_at(job, last, min(retry, PATIENCE))
            return JobStatus(JobPhase.FAILED, stalled, stalled)
        if last is not None and last.outcome is None and job.role is not Role.STREAM:
            limit = last.started + 2 * longest + PATIENCE
            return JobStatus(JobPhase.RUNNING, limit if schedule.is_learned else None, limit)
        if began := self._runs.build_under_way(job):
            return JobStatus(JobPhase.RUNNING, None, began + PATIENCE)
        return self._idle(job, longest)

    def describe(self, job: JobFacts) -> str:
        """Completes "Its job …"."""
        zone, last = self._catalog.rules.zone, rhythm.current_try(job)
        if last is not None and last.outcome is RunOutcome.FAILED:
            words = f"failed at {show_time(last.ended or last.started, zone)}"
            return f"{words}: {last.error}" if last.error else words
        if last is not None and last.outcome is None and job.role is not Role.STREAM:
            words, took = (
                f"has been running since {show_time(last.started, zone)}",
                rhythm.durations(job),
            )
            return (
                f"{words}; it usually takes {show_duration(took[len(took) // 2])}"
                if took
                else words
            )
        if began := self._runs.build_under_way(job):
            return (
                f"has not reported: the dbt build that began at {show_time(began, zone)} is still "
                "running, and dbt reports only when it ends"
            )
        if expected := self.next_start(job):
            return f"has not started; it was expected at about {show_time(expected[0], zone)}"
        return f"has not run since {show_time(job.seen, zone)}"

    def next_start(self, job: JobFacts) -> tuple[datetime, timedelta] | None:
        """As its rhythm has it, but no daily job is expected on a holiday."""
        expected, outputs = self._schedule(job).next_start, self._graph.outputs(job)
        holidays = expected and outputs and holidays_of(outputs[0], self._catalog)
        if not expected or not holidays or self._schedule(job).cadence != DAY:
            return expected
        due, margin = expected
        while due.astimezone(self._catalog.rules.zone).date() in holidays:
            due += DAY
        return due, margin

    def awaited(self, dataset: Name) -> list[Name]:
        """The inputs that normally land between two runs of this dataset's job, and have not."""
        job = self._graph.producer(dataset)
        if job is None:
            return self._graph.parents(dataset) if self._graph.facts(dataset).is_view else []
        successes = job.successes
        last_start = successes[-1].started if successes else EPOCH
        return self._suppliers(dataset, job, last_start)

    def waiting_for(self, dataset: Name) -> set[Name]:
        """Everything downstream that cannot land until this dataset has."""
        found = {dataset}
        queue = deque(found)
        while queue:
            parent = queue.popleft()
            for child in self._graph.children(parent):
                if child not in found and self._awaits(child, found):
                    found.add(child)
                    queue.append(child)
        return found

    def critical_path(self, dataset: Name, known: dict[Name, Outlook]) -> Outlook:
        """What stands between now and a dataset's landing. `known` is shared between calls."""
        stack = [(dataset, self.awaited(dataset))]
        entered = {dataset}
        while stack and dataset not in known:
            name, inputs = stack[-1]
            unknown = next((one for one in inputs if one not in known and one not in entered), None)
            if unknown is not None:
                entered.add(unknown)
                stack.append((unknown, self.awaited(unknown)))
                continue
            stack.pop()
            above = [known[one] for one in inputs if one in known]
            least = max((one.least for one in above), default=timedelta(0)) + self.least_left(name)
            stalls = frozenset[Stall]().union(*(one.stalls for one in above))
            job = self._graph.producer(name)
            stall = job and self._stall(job)
            # A job that has not started is not to blame while it waits for an input.
            is_own = stall and (stall.tried or not inputs)
            known[name] = Outlook(least, stalls | {stall} if stall and is_own else stalls)
        return known[dataset]

    def is_in_a_build(self, job: JobFacts) -> bool:
        return self._runs.build_under_way(job) is not None

    def is_stalled(self, job: JobFacts) -> bool:
        since = self.standing(job).stalled_from
        return since is not None and since <= self._state.now

    def least_left(self, dataset: Name) -> timedelta:
        """Optimistic on purpose: a page must mean that the deadline cannot be met."""
        job = self._graph.producer(dataset)
        if job is None or not self._schedule(job).is_learned or self._runs.build_under_way(job):
            return timedelta(0)
        last, spent = rhythm.current_try(job), timedelta(0)
        if last is not None and last.outcome is None and not self.is_stalled(job):
            spent = self._state.now - last.started
        return max(0.9 * self._schedule(job).shortest - spent, timedelta(0))

    def _schedule(self, job: JobFacts) -> rhythm.JobSchedule:
        """Worked out again only once the job has tried again, which replaces its list of tries."""
        schedule = self._schedules.get(job.key)
        if schedule is None or schedule.tries is not job.tries:
            schedule = self._schedules[job.key] = rhythm.schedule_of(job)
        return schedule

    def _stall(self, job: JobFacts) -> Stall | None:
        standing, last = self.standing(job), rhythm.current_try(job)
        if standing.stalled_from is None or standing.stalled_from > self._state.now:
            return None
        tried = last.started if last and standing.progress is not JobPhase.IDLE else None
        expected, period = self.next_start(job), self._schedule(job).cadence
        if expected is None or period is None:
            return Stall(tried, None, None)
        due, margin = expected
        gone = max(self._state.now - margin, (tried or EPOCH) + margin)
        due += max((gone - due) // period + 1, 0) * period
        return Stall(tried, due, due + margin)

    def _awaits(self, child: Name, late: set[Name]) -> bool:
        return self._is_hollow(child) or not late.isdisjoint(self.awaited(child))

    def _is_hollow(self, dataset: Name) -> bool:
        return self._graph.facts(dataset).is_view and not self._graph.writers(dataset)

    def _suppliers(self, dataset: Name, job: JobFacts, since: datetime) -> list[Name]:
        def is_awaited(name: Name) -> bool:
            supplier = self._graph.producer(name)
            if supplier is None:
                return self._is_overdue(name)
            return self._is_owed(name, since) and rhythm.feeds_every_run(supplier, job)

        def is_run_awaited(view: Name) -> bool:
            return self._graph.producer(view) is not None and is_awaited(view)

        inputs = reads.inputs_through_views(dataset, self._graph, stop_at=is_run_awaited)
        return [n for n in inputs if is_awaited(n) and self._graph.producer(n) is not job]

    def _is_owed(self, name: Name, since: datetime) -> bool:
        return (self._graph.facts(name).fresh_at or EPOCH) <= since or self._is_overdue(name)

    def _is_overdue(self, name: Name) -> bool:
        breach = self._state.breaches.get((name, freshness.KEY))
        return breach is not None and not breach.predicted

    def _idle(self, job: JobFacts, longest: timedelta) -> JobStatus:
        """A job whose input has only just landed gets time to start, and for a lost START."""
        expected, last = self.next_start(job), rhythm.current_try(job)
        last_start = last.started if last else EPOCH
        inputs = (name for out in self._graph.outputs(job) for name in self._graph.parents(out))
        landings = [
            at
            for name in inputs
            if (at := self._graph.facts(name).fresh_at) and at > last_start
            if not self._lands_all_day(name, job)
        ]
        fed_until = max(landings) + longest + PATIENCE if landings else EPOCH
        stalled = expected and max(expected[0] + expected[1], fed_until)
        return JobStatus(JobPhase.IDLE, stalled, fed_until)

    def _lands_all_day(self, name: Name, reader: JobFacts) -> bool:
        supplier = self._graph.producer(name)
        theirs = self._schedule(supplier).cadence if supplier else None
        ours = self._schedule(reader).cadence
        return theirs is not None and ours is not None and theirs < ours / 2


def gave_up_at(job: JobFacts, failed: RunAttempt, wait: timedelta = RETRY_WAIT) -> datetime:
    """When the retries of a job whose latest try failed count as used up."""
    ended = failed.ended or failed.started
    failing_since, retried_at = ended, failed.started
    for one in reversed([one for one in job.tries if one.started < failed.started]):
        end = one.ended or one.started
        if one.outcome is not RunOutcome.FAILED or retried_at - end > FAILING_FOR_GOOD:
            break
        if is_retry(failed, one):
            failing_since, retried_at = end, one.started
    return ended if failed.last or ended - failing_since > FAILING_FOR_GOOD else ended + wait


def is_retry(later: RunAttempt, failed: RunAttempt) -> bool:
    """Runs for several dates may go side by side: only a try for the same one is a retry."""
    return later.nominal == failed.nominal or later.nominal is None or failed.nominal is None
