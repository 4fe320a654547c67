"""What the engine tells incidents: of writes, of names, and of what tracing has found."""

from collections.abc import Collection
from dataclasses import dataclass

from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.incidents.assigner import IncidentAssigner
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.incidents.pager import Pager
from lineage_sentinel.incidents.splitter import IncidentSplitter
from lineage_sentinel.incidents.status import StatusUpdater
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incident_table import IncidentTable
from lineage_sentinel.model.incidents import (
    Incident,
    Milestone,
    Onset,
    OnsetChange,
    PartitionProbe,
    RemainingTaint,
    RootFault,
    SegmentSearch,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.job_progress import JobProgress


@dataclass
class _Blamed:
    """The datasets that have a root fault now."""

    _incidents: IncidentTable

    def __contains__(self, dataset: Name) -> bool:
        return bool(self._incidents.broken_at(dataset))


class IncidentManager(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, progress: JobProgress, silences: Silences) -> None:
        super().__init__(snapshot)
        self.breaches = Breaches(snapshot, progress)
        self.pager = Pager(snapshot, silences)
        self.lifecycle = Lifecycle(snapshot.state, self.breaches, self.pager)
        self.assigner = IncidentAssigner(snapshot, self.breaches, self.lifecycle)
        self.splitter = IncidentSplitter(snapshot, progress, self.breaches, self.lifecycle)
        self.status = StatusUpdater(snapshot, self.lifecycle, silences)
        self.blamed = _Blamed(snapshot.state.incidents)

    def judged(self, write: Write, before: list[Finding]) -> None:
        """`before` are the findings that it had until now."""
        self.breaches.judged(write, before)
        faults = self._faults_at(self._history.dataset_of(write))
        passed = {f.key for f in write.each_finding if f.status is Status.OK} if faults else set()
        for incident, fault in faults:
            may_end = fault.write is not None and fault.finding.key in passed
            if may_end and reads.ends_fault(write, fault, self._history):
                self.lifecycle.drop_root_faults(incident, [fault])

    def freshened(self, dataset: Name) -> None:
        """New data ends lateness and failure at its dataset."""
        for incident, fault in self._faults_at(dataset):
            was_absent = fault.finding.fault in (Fault.LATE, Fault.FAILED) and not fault.is_residual
            if was_absent and not any(b.is_absence for b in self._state.breaches.on(dataset)):
                self.lifecycle.drop_root_faults(incident, [fault])
                self.splitter.catch_up_later()

    def vouched(self, incident: Incident, writes: set[int]) -> None:
        """A person says that what these writes got wrong has been corrected."""
        vouched_for = [fault for fault in incident.root_faults if fault.write in writes]
        self.lifecycle.drop_root_faults(incident, vouched_for)
        self._state.changes.mending.add(incident.id)

    def overruled(self, incident: Incident) -> None:
        """A person says that some of its writes were never bad. It stays open for as long as
        a table below still fails."""
        self.lifecycle.explain_readers_again(incident)
        self.lifecycle.changed(incident)
        self._state.changes.mending.add(incident.id)

    def moved(self, old: Write, write: Write) -> None:
        """Test results that came ahead of their write now belong to it."""
        self.breaches.move(old, write)
        for incident in self._state.incidents.blaming(old.id):
            incident.bad_writes = [write.id if n == old.id else n for n in incident.bad_writes]
            under = self._state.breaches.under(incident.id)
            for blamed in (*incident.blames, *(c for breach in under for c in breach.causes)):
                if blamed.write == old.id:
                    blamed.write, blamed.since = write.id, write.at
            for breach in under:
                self._state.breaches.save(breach.key, breach)
            self._state.incidents.link(incident, writes=[write.id])
            self._state.incidents.save(incident)

    def follow_names(self, names: Collection[Name] | None) -> None:
        """After a change of aliases, links or contracts. None: it may concern any name."""
        self.breaches.follow_names(names)
        table = self._state.incidents
        ways = table.rooted_at, table.broken_at, table.tainted_at
        named = {one.id: one for name in names or () for find in ways for one in find(name)}
        for incident in (table.live if names is None else named).values():
            for blamed in incident.blames:
                blamed.dataset = self._graph.canonical(blamed.dataset)
            incident.root_faults = list(incident.root_faults)  # to be indexed anew
            table.link_like(incident, incident)
            table.save(incident)
            if incident.remaining_taint and incident.remaining_taint.is_unproven:
                self._state.changes.mending.add(incident.id)  # the check may be gone

    def follow_lineage(self, rewired: Collection[Name], cut_off: Collection[Name]) -> None:
        """A broken table may only now have turned out to feed a consumer that matters."""
        breaches, incidents = self._state.breaches, self._state.incidents
        if breaches and any(silence.downstream for silence in self._state.silences.values()):
            for dataset in self._graph.with_downstream(cut_off):  # a silence may have lost it
                self.breaches.reconsider(breaches.on(dataset))
        if not incidents.any_below_p1():
            return
        for dataset in reachable(rewired, self._graph.parents):
            for breach in (*breaches.on(dataset), *breaches.suspecting(dataset)):
                if any(map(_may_get_worse, map(incidents.live.get, breach.incidents))):
                    self.breaches.reconsider([breach])
            for incident in filter(_may_get_worse, incidents.rooted_at(dataset)):
                self.lifecycle.changed_at(incident, dataset)

    def look_again(self, number: int) -> None:
        if incident := self._state.incidents.get(number):
            self.lifecycle.changed(incident)

    def announce_the_unsent(self) -> None:
        """After a replay or shadow mode, on-call has heard nothing of what is still open."""
        for incident in self._state.incidents.live.values():
            self.pager.forget_unsent(incident)
            if incident.is_open:
                self.lifecycle.changed(incident)

    def record_impact(self, incident: Incident, consumers: list[str]) -> None:
        incident.impacted = consumers
        text = f"customer-impacting: bad data has reached {', '.join(consumers)}"
        self.lifecycle.note(incident, Milestone.IMPACT, text)

    def record_taint(
        self, incident: Incident, remaining: RemainingTaint | None, proviso: str | None
    ) -> None:
        """A restored incident with none left is resolved, once its onset is known."""
        incident.remaining_taint = remaining
        self._state.incidents.save(incident)
        if remaining is None and not incident.is_being_dated:
            text = "No tainted data is left"
            self.lifecycle.resolve(incident, None, f"{text}. {proviso}" if proviso else text)

    def record_probes(self, incident: Incident, probes: list[PartitionProbe]) -> None:
        incident.partition_probes = probes
        self._state.incidents.save(incident)

    def record_onset(self, incident: Incident, write: Write, changes: list[OnsetChange]) -> None:
        incident.onset = Onset(write.id, changes)
        self._state.incidents.save(incident)

    def record_search(self, incident: Incident, search: SegmentSearch) -> None:
        others = (other for other in incident.searches if other.dataset != search.dataset)
        incident.searches = [*others, search]
        self._state.incidents.save(incident)

    def _faults_at(self, dataset: Name) -> list[tuple[Incident, RootFault]]:
        broken = self._state.incidents.broken_at(dataset)
        return [(incident, fault) for incident in broken for fault in incident.faults_at(dataset)]


def _may_get_worse(incident: Incident | None) -> bool:
    return incident is not None and bool(incident.root_faults) and incident.severity > Severity.P1
