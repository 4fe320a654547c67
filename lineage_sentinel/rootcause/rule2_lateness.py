"""Finds the root of lateness: the job that everything else is waiting for."""

from collections import deque

import msgspec

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.classes import ERRORING, REPORTED, RUN
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.rootcause.explanation import Explanation, own_cause
from lineage_sentinel.rootcause.job_progress import JobPhase, JobProgress, JobStatus

Paths = dict[Name, Name | None]  # each dataset that is waited for, and one that waits for it


class Lateness:
    def __init__(self, catalog: Catalog, write_history: WriteHistory, pace: JobProgress) -> None:
        self._graph = catalog.graph
        self._state = catalog.state
        self._write_history = write_history
        self._pace = pace
        self.split: dict[Name, str] = {}  # datasets that a person has declared roots, and who
        self._awaited: dict[Name, list[Name]] = {}
        self._standings: dict[Name, JobStatus | None] = {}

    def forget(self) -> None:
        """Breaches that are explained together share their look at each job."""
        self._awaited.clear()
        self._standings.clear()

    def explain(self, breach: Breach, known_roots: set[Name]) -> Explanation:
        if breach.finding.check == ERRORING:
            return Explanation([own_cause(breach, "The fault is in its own checks.")])
        if breach.finding.check == REPORTED:
            return Explanation(breach.causes or [own_cause(breach, "A person reported it here.")])
        is_failure = breach.finding.check == RUN
        found = self._explain_failure(breach) if is_failure else self._explain(breach, known_roots)
        poll = self._state.polls.get(breach.dataset)
        # Models that fail in one dbt build are reported one by one, and may share a cause.
        failed = (one.dataset for one in found.causes if one.finding.fault is Fault.FAILED)
        jobs = filter(None, map(self._graph.producer, failed))
        found.outstanding = bool(poll and poll.request) or any(map(self._pace.is_in_a_build, jobs))
        return found

    def _explain(self, breach: Breach, known_roots: set[Name]) -> Explanation:
        paths, ends = self._walk(breach.dataset)
        roots = [end for end in ends if end in known_roots or self._is_stuck(end, breach)]
        # A job that has failed or hangs needs a person, even if it is also short of an input.
        started = (name for name in paths if self._progress(name) not in (None, JobPhase.IDLE))
        roots = roots or [name for name in started if self._is_stuck(name, breach)][-1:]
        causes = [cause for root in roots for cause in self._causes(root, paths, breach)]
        if not causes:
            causes = breach.causes or self._catching_up(breach)
        if not causes:
            slowest = max(ends, key=self._pace.least_left)
            causes = self._causes(slowest, paths, breach)
        return Explanation(causes, visited=set(paths))

    def _walk(self, late: Name) -> tuple[Paths, list[Name]]:
        paths: Paths = {late: None}
        ends = []
        queue = deque(paths)
        while queue:
            dataset = queue.popleft()
            if dataset not in self._awaited:
                self._awaited[dataset] = (
                    [] if dataset in self.split else self._pace.awaited(dataset)
                )
            if not self._awaited[dataset]:
                ends.append(dataset)
            for name in self._awaited[dataset]:
                if name not in paths:
                    paths[name] = dataset
                    queue.append(name)
        # Jobs in a cycle all wait for each other. The one whose turn it is wrote longest ago.
        turn = [min(paths, key=lambda name: (self._graph.facts(name).fresh_at or EPOCH, name))]
        failing = [name for name in paths if self._progress(name) is JobPhase.FAILED]
        return paths, ends or failing[:1] or turn

    def _standing(self, dataset: Name) -> JobStatus | None:
        if dataset not in self._standings:
            job = self._graph.producer(dataset)
            self._standings[dataset] = self._pace.standing(job) if job else None
        return self._standings[dataset]

    def _progress(self, dataset: Name) -> JobPhase | None:
        standing = self._standing(dataset)
        return standing and standing.progress

    def _is_stuck(self, dataset: Name, breach: Breach) -> bool:
        standing, now = self._standing(dataset), self._state.now
        if standing is None:
            return True
        if standing.stalled_from is not None and standing.stalled_from <= now:
            return True
        return not breach.predicted and standing.moving_until <= now

    def _causes(self, root: Name, paths: Paths, breach: Breach) -> list[Cause]:
        job = self._graph.producer(root)
        words = f"its job {job.name} {self._pace.describe(job)}" if job else "no job writes it"
        chain = [Evidence(root, words), *_waiting(root, paths)]
        if root != breach.dataset:
            chain[-1].note += f"; {describe(breach.finding)}"
        if stoppers := self._stoppers(root, self._progress(root)):
            return [msgspec.structs.replace(one, chain=one.chain + chain) for one in stoppers]
        fault = Fault.FAILED if self._progress(root) is JobPhase.FAILED else Fault.LATE
        finding = Finding(freshness.CHECK, Status.CRITICAL, fault, detail=words)
        reason = "It is waiting for no input, and everything that is late is waiting for it."
        cause = Cause(root, finding, self._state.now, self._state.now, reason, chain=chain)
        if job is not None:
            cause.groups = (f"job {job.key.namespace} {job.key.name}",)
        return [cause]

    def _stoppers(self, stopped: Name, progress: JobPhase | None) -> list[Cause]:
        """The faults in its inputs that keep a dataset's job from completing."""
        if progress is None or stopped in self.split:
            return []
        parents = reads.inputs_through_views(stopped, self._graph)
        return [
            cause
            for breach in self._state.breaches.values()
            if breach.dataset in parents and breach.write and self._stops(breach, stopped, progress)
            for cause in breach.causes
        ]

    def _stops(self, breach: Breach, stopped: Name, progress: JobPhase) -> bool:
        """Our own checks stop a job only through the gate. A producer's test can by itself."""
        names = self._graph.spellings(breach.dataset)
        if any(hold.holds_back for name in names for hold in self._state.holds.get(name, ())):
            return True
        finding = breach.finding
        if self._has_run_on(breach, stopped):
            return False
        if progress is JobPhase.FAILED:
            return finding.fault is Fault.SCHEMA and not finding.harmless
        is_skipped = progress is JobPhase.IDLE and finding.source == TESTS
        return is_skipped and not self._was_read_anyway(breach)

    def _has_run_on(self, breach: Breach, reader: Name) -> bool:
        """Whether the reader's last run completed on a write that already had this fault."""
        last = self._write_history.latest(reader)
        if last is None or last.job is None:
            return False
        read = [
            write
            for write in self._write_history.recent(breach.dataset)
            if write.at <= last.started
        ]
        if not read or all(one.key != breach.finding.key for one in read[-1].breaches):
            return False
        measured = read[-1].measurements.get(breach.finding.source)
        return measured is None or measured.at <= last.started

    def _was_read_anyway(self, breach: Breach) -> bool:
        """If other jobs ran on the bad write, it may well not be what stopped this one."""
        write = self._state.writes.get(breach.write or 0)
        measured = write and write.measurements.get(breach.finding.source)
        since = measured.at if measured else breach.since
        readers = map(self._write_history.latest, self._graph.children(breach.dataset))
        return any(one is not None and one.job and one.started > since for one in readers)

    def _catching_up(self, breach: Breach) -> list[Cause]:
        """A root that was fixed too late still explains the deadlines that pass meanwhile."""
        began = breach.window.start if breach.window else breach.since
        above = self._graph.upstream(breach.dataset)
        return [
            msgspec.structs.replace(incident.root, incident=incident.id)
            for incident in self._state.incidents.live.values()
            if not above.isdisjoint((incident.root.dataset, *incident.roots))
            and incident.root.is_lateness
            and (incident.restored_at or EPOCH) >= began
            and incident.merged_into is None
        ]

    def _explain_failure(self, breach: Breach) -> Explanation:
        """A job may fail for want of an input that is itself late, held back or of a new schema."""
        dataset = breach.dataset
        awaited = set(self._pace.awaited(dataset))
        own = Evidence(dataset, breach.finding.detail)
        absent = (
            cause
            for other in self._state.breaches.values()
            if other.dataset in awaited and other.is_absence and dataset not in self.split
            for cause in other.causes
        )
        causes = [
            msgspec.structs.replace(cause, chain=[*cause.chain, own])
            for cause in (*absent, *self._stoppers(dataset, JobPhase.FAILED))
            if cause.dataset != dataset
        ]
        if not causes:
            causes = [own_cause(breach, "Its own job failed, and nothing upstream explains that.")]
            if job := self._graph.producer(dataset):
                causes[0].groups = (f"job {job.key.namespace} {job.key.name}",)
        return Explanation(causes, visited={dataset})


def _waiting(root: Name, paths: Paths) -> list[Evidence]:
    chain = []
    while (waiter := paths[root]) is not None:
        chain.append(Evidence(waiter, f"waiting for {root}"))
        root = waiter
    return chain
