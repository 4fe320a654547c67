"""What the engine tells incidents: of writes, of names, and of what tracing has found."""

from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.incidents.assigner import IncidentAssigner
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.incidents.pager import Pager
from lineage_sentinel.incidents.splitter import IncidentSplitter
from lineage_sentinel.incidents.status import StatusUpdater
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.findings import Fault, Finding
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


class IncidentManager(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, progress: JobProgress, silences: Silences) -> None:
        super().__init__(snapshot)
        self.breaches = Breaches(snapshot, progress)
        self.pager = Pager(snapshot, silences)
        self.lifecycle = Lifecycle(snapshot.state, self.breaches, self.pager)
        self.assigner = IncidentAssigner(snapshot, self.breaches, self.lifecycle)
        self.splitter = IncidentSplitter(snapshot, progress, self.breaches, self.lifecycle)
        self.status = StatusUpdater(snapshot, self.lifecycle, silences)
        self.blamed = self._state.blamed_datasets()  # as of the last settling

    def judged(self, write: Write, before: list[Finding]) -> None:
        """`before` are the findings that it had until now."""
        self.breaches.judged(write, before)
        for incident, fault in self._faults_at(self._history.dataset_of(write)):
            if fault.write is not None and reads.ends_fault(write, fault, self._history):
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
        for incident in self._state.incidents.live.values():
            if old.id in incident.bad_writes:
                incident.bad_writes[incident.bad_writes.index(old.id)] = write.id
                under = self._state.breaches.under(incident.id)
                for blamed in (*incident.blames, *(c for breach in under for c in breach.causes)):
                    if blamed.write == old.id:
                        blamed.write, blamed.since = write.id, write.at
                for breach in under:
                    self._state.breaches.save(breach.key, breach)
                self._state.incidents.save(incident)

    def follow_names(self) -> None:
        """After a change of aliases, links or contracts."""
        self.breaches.follow_names()
        for incident in self._state.incidents.live.values():
            for blamed in incident.blames:
                blamed.dataset = self._graph.canonical(blamed.dataset)
            self._state.incidents.save(incident)
            if incident.remaining_taint and incident.remaining_taint.is_unproven:
                self._state.changes.mending.add(incident.id)  # the check may be gone
        self.blamed = self._state.blamed_datasets()

    def note_blamed(self, changes: Changes) -> None:
        if changes.dirty_incidents:
            self.blamed = self._state.blamed_datasets()

    def follow_lineage(self) -> None:
        """A broken table may only now have turned out to feed a consumer that matters."""
        if self.blamed:
            for incident in self._state.broken_incidents():
                if incident.severity is not Severity.P1:
                    self.lifecycle.changed(incident)

    def quiet_time_ended(self, number: int) -> None:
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
        if dataset not in self.blamed:
            return []
        broken = self._state.broken_incidents()
        return [(incident, fault) for incident in broken for fault in incident.faults_at(dataset)]
