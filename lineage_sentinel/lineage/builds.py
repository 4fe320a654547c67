"""What a failed build left out. A skipped job sends nothing, so earlier builds have to tell."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.runs import AttemptReport, attempts
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.builds import Lineup
from lineage_sentinel.model.events import Event, Role
from lineage_sentinel.model.facts import JobFacts, Run, RunOutcome
from lineage_sentinel.model.findings import Fault, Status
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.rootcause.thresholds import LINEUPS_KEPT


class Omission(NamedTuple):
    """A table whose job the build may have been meant to run, and did not."""

    dataset: Name
    job: JobFacts
    is_usual: bool  # every build like this one has run it
    is_stated: bool  # the build says that it skipped the job, or its tests


def note_lineup(build: Run, snapshot: Snapshot) -> None:
    """Of a build that has ended well."""
    state, started = snapshot.state, attempts(build)[-1].started
    children = [
        child
        for child in snapshot.runs.children(build)
        if (job := state.jobs.get(child.job)) and (job.outputs or job.role is Role.TEST)
    ]
    if not children:
        return
    jobs = tuple(sorted({child.job for child in children}))
    startup = max(min(child.events[0].time for child in children) - started, timedelta(0))
    others = [lineup for lineup in state.lineups.get(build.job, ()) if lineup.jobs != jobs]
    lineups = sorted([*others, Lineup(jobs, started, startup)], key=lambda one: one.started)
    if len(lineups) > LINEUPS_KEPT:
        # The widest stays, so that a day of ad hoc selections cannot push out the nightly build.
        widest = max(reversed(lineups), key=lambda one: len(one.jobs))
        lineups.remove(next(one for one in lineups if one is not widest))
    state.lineups.save(build.job, lineups)


def startup_times(state: State) -> dict[Name, timedelta]:
    """By job: how long the latest build that ran it took to begin its first job."""
    lineups = (lineup for known in state.lineups.values() for lineup in known)
    oldest_first = sorted(lineups, key=lambda lineup: lineup.started)
    return {job: lineup.startup for lineup in oldest_first for job in lineup.jobs}


class FailedBuild(UsesSnapshot):
    """`placed` gives an event with its test results on the datasets that they judge."""

    def __init__(self, run: Run, snapshot: Snapshot, placed: Callable[[Event], Event]) -> None:
        super().__init__(snapshot)
        self.key, self.report = run.job, attempts(run)[-1]
        self.lineups = self._state.lineups.get(run.job, [])
        self._ran: dict[Name, AttemptReport] = {}  # each job's last attempt
        self._aborted: set[Name] = set()
        reports = ((child.job, attempts(child)[-1]) for child in self._runs.children(run))
        self._reports = [(job, last._replace(said=placed(last.said))) for job, last in reports]
        for job, report in sorted(self._reports, key=lambda pair: pair[1].started):
            if report.outcome is RunOutcome.ABORTED:
                self._aborted.add(job)
            else:
                self._ran[job] = report

    @property
    def is_workflow(self) -> bool:
        """Its jobs may wait for each other with no table between them."""
        return self.report.said.role is Role.WORKFLOW

    @cached_property
    def failed_jobs(self) -> list[JobFacts]:
        by_start = sorted(self._reports, key=lambda pair: pair[1].started)
        outcomes = {(job, report.said.copy): report.outcome for job, report in by_start}
        failed = {job for (job, _), outcome in outcomes.items() if outcome is RunOutcome.FAILED}
        return [self._state.jobs[key] for key in sorted(failed)]

    @cached_property
    def failed_tests(self) -> list[tuple[Name, str]]:
        """Each with its dataset. A test that was skipped has not failed."""
        return sorted(
            {
                (self._graph.canonical(ref.name), verdict.key)
                for report in self._ran.values()
                for ref in (*report.said.inputs, *report.said.outputs)
                for verdict in ref.verdicts
                if verdict.status is Status.CRITICAL
            }
        )

    @cached_property
    def stoppers(self) -> set[Name]:
        """The datasets below which the build had reason to stop."""
        unbuilt = {name for job in self.failed_jobs for name in self._graph.outputs(job)}
        return unbuilt | {dataset for dataset, _ in self.failed_tests}

    @cached_property
    def stopped(self) -> set[Name]:
        """All that lies below those, and that the build did not go on to."""

        def unreached(dataset: Name) -> Iterable[Name]:
            return (child for child in self._graph.children(dataset) if not self._has_run(child))

        return {child for name in reachable(self.stoppers, unreached) for child in unreached(name)}

    @cached_property
    def is_whole(self) -> bool:
        """Whether it set out to run all that builds like it do, and not just a selection."""
        if self.is_workflow:
            return True
        usual = [job for job in map(self._state.jobs.__getitem__, self._usual) if job.outputs]
        absent = [job for job in usual if job.key not in self._ran]
        if self.stoppers:
            return not any(self.stopped.isdisjoint(self._graph.outputs(job)) for job in absent)
        return 2 * len(absent) <= len(usual)

    def omissions(self) -> list[Omission]:
        if traits_of(self.report.said.producer).announces_ahead:
            return []  # each job that it meant to run has a run of its own
        known = {key for lineup in self.lineups for key in lineup.jobs}
        if self._only_tested(known):
            return []
        stated = self._aborted | self._with_skipped_tests()
        usual = self._usual if self._alike else self._namesakes()
        found = []
        for key in sorted((known | stated | usual) - {*self._ran, *self.report.said.skipped}):
            job = self._state.jobs[key]
            for dataset in self._graph.outputs(job):
                if self._graph.producer(dataset) is job and not self._is_built(dataset):
                    found.append(Omission(dataset, job, key in usual, key in stated))
        return found

    def waited_for(self, dataset: Name) -> list[Name]:
        """What lies above a table, as far as the first that the build did run."""
        graph = self._graph
        return reachable([dataset], lambda n: [] if self._has_run(n) else graph.parents(n))[1:]

    def last_began(self, job: JobFacts) -> datetime | None:
        """When the last good build that ran a job began."""
        return max((one.started for one in self.lineups if job.key in one.jobs), default=None)

    @cached_property
    def _alike(self) -> list[Lineup]:
        """The good builds that ran all that this one did, leaving aside jobs that are new."""
        known = self._ran.keys() & {key for lineup in self.lineups for key in lineup.jobs}
        if self._ran and not known:
            return []
        return [lineup for lineup in self.lineups if known.issubset(lineup.jobs)]

    @cached_property
    def _usual(self) -> set[Name]:
        """The jobs that each of those ran, of the builds since the job first wrote."""
        lineups = [(lineup.started, set(lineup.jobs)) for lineup in self._alike]
        usual = set()
        for key in set().union(*(jobs for _, jobs in lineups)):
            outputs = self._state.jobs[key].outputs
            first = min((output.first_write or EPOCH for output in outputs), default=EPOCH)
            if all(key in jobs or started < first for started, jobs in lineups):
                usual.add(key)
        return usual

    def _namesakes(self) -> set[Name]:
        """With no good build to go by: the same tool's jobs below a failure, if it built any."""
        if not any(self._state.jobs[key].outputs for key in self._ran):
            return set()
        jobs = filter(None, map(self._graph.producer, self.stopped))
        producer, namespace = self.report.said.producer, self.key.namespace
        workflows = {_workflow(self._state.jobs[key]) for key in self._ran}
        return {
            job.key
            for job in jobs
            if (job.producer, job.key.namespace) == (producer, namespace)
            and _workflow(job) in workflows
        }

    def _only_tested(self, known: set[Name]) -> bool:
        """As `dbt test` does: it built nothing, and tested tables that a build makes first."""
        if self.is_workflow or any(self._state.jobs[key].outputs for key in self._ran):
            return False
        makers = (
            self._graph.maker(self._graph.canonical(ref.name))
            for report in self._ran.values()
            for ref in report.said.inputs
            if any(verdict.is_verdict for verdict in ref.verdicts)
        )
        return not known.isdisjoint(makers)

    def _with_skipped_tests(self) -> set[Name]:
        """A test of two tables is skipped with either, so it says nothing of one."""
        tested = (
            self._graph.producer(self._graph.canonical(ref.name))
            for _, report in self._reports
            for ref in report.said.inputs
            for verdict in ref.verdicts
            if verdict.status is Status.SKIPPED
            and not (verdict.shared or verdict.fault is Fault.REFERENCES)
        )
        return {job.key for job in tested if job}

    def _has_run(self, dataset: Name) -> bool:
        return any(job.key in self._ran for job, _ in self._graph.writers(dataset))

    def _is_built(self, dataset: Name) -> bool:
        """By another of its writers, or by another build meanwhile."""
        written = self._history.recent(dataset)
        since = self.report.started
        return self._has_run(dataset) or any(w.job and w.at >= since for w in written)


def _workflow(job: JobFacts) -> str | None:
    return job.task[0] if job.task else None
