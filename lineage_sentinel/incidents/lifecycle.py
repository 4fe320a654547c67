"""Opens, re-roots, merges and resolves incidents, and keeps the ways in which a root is broken."""

from typing import TypeVar

from msgspec.structs import replace

from lineage_sentinel.alerting import message
from lineage_sentinel.checks.registry import REPORTED
from lineage_sentinel.checks.wording import headline
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.pager import Pager
from lineage_sentinel.model.incidents import (
    Cause,
    CommonCause,
    Incident,
    IncidentStatus,
    Milestone,
    Review,
    RootFault,
)
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, EPOCH

_Item = TypeVar("_Item")
_KEEP_RESOLVED = DAY  # in the working set


class Lifecycle:
    def __init__(self, state: State, breaches: Breaches, pager: Pager) -> None:
        self._state = state
        self._breaches = breaches
        self._pager = pager

    def changed(self, incident: Incident) -> None:
        """Saves it, and has its status and its pages brought up to date."""
        self._state.incidents.save(incident)
        self._state.changes.dirty_incidents.add(incident.id)

    def note(self, incident: Incident, what: Milestone, text: str = "") -> None:
        incident.note(self._state.now, what, text)
        self._state.incidents.save(incident)

    def open(self, cause: Cause) -> Incident:
        now, number = self._state.now, self._state.next_id("incident")
        incident = Incident(number, cause, now, now, IncidentStatus.OPEN, Severity.P3)
        incident.note(now, Milestone.OPENED, f"{cause.dataset} {headline(cause.finding)}")
        return self._state.incidents.add(incident)

    def reopen(self, incident: Incident) -> None:
        if not incident.is_open:
            if incident.resolved_by:
                self.explain_readers_again(incident)
            incident.status = IncidentStatus.OPEN
            incident.restored_at = incident.resolved_at = incident.resolved_by = None
            incident.remaining_taint = incident.acknowledged_by = incident.expected_by = None
            incident.note(self._state.now, Milestone.REOPENED)
            self._state.incidents.add(incident)

    def explain_readers_again(self, incident: Incident) -> None:
        """After a person's word for its bad writes has been given, or has lapsed."""
        watching = (b for root in incident.roots for b in self._state.breaches.watching(root))
        for breach in (*watching, *self._state.breaches.under(incident.id)):
            if breach.write is not None and breach.dataset not in incident.roots:
                self._breaches.explain_again([breach])

    def set_root_faults(self, incident: Incident, faults: list[RootFault]) -> None:
        """With none left, the incident is restored."""
        incident.root_faults = faults
        self.changed(incident)

    def drop_root_faults(self, incident: Incident, gone: list[RootFault]) -> None:
        if gone:
            self.set_root_faults(incident, [f for f in incident.root_faults if f not in gone])

    def add_root_fault(self, incident: Incident, fault: RootFault, cause: Cause) -> None:
        faults = list(incident.root_faults)
        old = next((other for other in faults if _is_same_fault(other, fault)), None)
        if old is None:
            is_at_root = any(other.dataset == fault.dataset for other in faults)
            if is_at_root and all(f.finding.fault is not fault.finding.fault for f in faults):
                news = f"{fault.dataset} also {headline(fault.finding)}"
                self._state.changes.news[incident.id] = news
            faults.append(fault)
        elif fault.write is not None and fault.since >= old.since:
            fault.slot = max(fault.slot or EPOCH, old.slot or EPOCH)
            if fault.finding.is_lasting and not any(other.finding.is_lasting for other in faults):
                news = f"The change in {fault.dataset} has lasted, so its writes are no longer held"
                self._state.changes.news[incident.id] = news
            faults[faults.index(old)] = fault
        if not cause.is_lateness:
            self._state.changes.spreading.add(incident.id)
        if cause.dataset not in incident.roots:
            incident.roots.append(cause.dataset)
        if cause.finding.key not in incident.faults:
            incident.faults.append(cause.finding.key)
        incident.groups = tuple(sorted({*incident.groups, *cause.groups}))
        incident.common = incident.common or cause.common
        self.set_root_faults(incident, faults)

    def end_reports(self, incident: Incident) -> None:
        """No check can pass for a fault that a person reported. A person or a backfill ends it."""
        for breach in self._state.breaches.under(incident.id):
            if breach.finding.check == REPORTED:
                self._breaches.clear(breach)
        reported = [fault for fault in incident.root_faults if fault.finding.check == REPORTED]
        self.drop_root_faults(incident, reported)

    def reroot(self, incident: Incident, root: Cause) -> None:
        before, incident.root = incident.root.dataset, root
        if not incident.root_faults:
            incident.roots, incident.faults, incident.missed = [], [], []
        if root.dataset != before:
            news = f"The root is {root.dataset}, not {before}"
            self.note(incident, Milestone.REROOTED, news)
            self._state.changes.news[incident.id] = news
        self.changed(incident)

    def share_cause(self, incident: Incident, common: CommonCause) -> None:
        if incident.common is None:
            incident.common, incident.groups = common.key, (*incident.groups, common.key)
            self.note(incident, Milestone.COMMON, message.common_cause(common))
            self._state.changes.news[incident.id] = "It has a common cause"
            self.changed(incident)

    def absorb(self, incident: Incident, heir: Incident) -> None:
        """The heir takes on the other's roots, and is restored only when they all are."""
        heir.root_faults = _united(heir.root_faults, incident.root_faults)
        heir.roots = _united(heir.roots, incident.roots)
        heir.faults = _united(heir.faults, incident.faults)
        heir.bad_writes = _united(heir.bad_writes, incident.bad_writes)
        heir.missed = _united(heir.missed, incident.missed)
        heir.partition_probes = _united(heir.partition_probes, incident.partition_probes)
        heir.searches = _united(heir.searches, incident.searches)
        heir.groups = tuple(sorted({*heir.groups, *incident.groups}))
        for breach in self._state.breaches.under(incident.id):
            for cause in breach.causes:
                if cause.incident == incident.id:
                    cause.incident = heir.id
            self._breaches.refile(breach, breach.causes)
        self.merge(incident, heir)

    def merge(self, incident: Incident, heir: Incident) -> None:
        """Ends an incident for which the heir answers now."""
        self.note(heir, Milestone.MERGED, f"{incident.label} is part of this incident")
        self.note(incident, Milestone.MERGED, f"into {heir.label}")
        incident.merged_into, incident.root_faults = heir.id, []
        incident.status, incident.resolved_at = IncidentStatus.RESOLVED, self._state.now
        self._pager.hand_over(incident, heir)
        self.changed(heir)

    def resolve(self, incident: Incident, by: str | None, text: str) -> None:
        """`by` is None where the last taint has gone."""
        incident.status, incident.resolved_at = IncidentStatus.RESOLVED, self._state.now
        incident.resolved_by, incident.remaining_taint = by, None
        self.note(incident, Milestone.RESOLVED, text)
        self._pager.end_episode(incident, text)

    def end_as_expected(self, incident: Incident, by: str, reason: str) -> None:
        """None of its data was bad, so it reached nobody and its alert was needless."""
        now = self._state.now
        incident.expected_by, incident.impacted, incident.root_faults = by, [], []
        incident.restored_at = incident.restored_at or now
        review = incident.review or Review(by, now, note=reason)
        incident.review = replace(review, by=by, at=now, needed_action=False)
        self.resolve(incident, by, f"This was expected, says {by}: {reason}")
        self.changed(incident)

    def retire_old(self) -> None:
        """Only resolved incidents: one that is not repaired stays in view, however old."""
        for incident in list(self._state.incidents.live.values()):
            ended = incident.resolved_at
            is_old = ended is not None and ended < self._state.now - _KEEP_RESOLVED
            if is_old and not incident.root_faults and not self._state.breaches.under(incident.id):
                self._state.incidents.retire(incident)


def _is_same_fault(ours: RootFault, theirs: RootFault) -> bool:
    """Being late and having failed are one fault: the data is not there."""
    both_absent = all(f.write is None and f.finding.check != REPORTED for f in (ours, theirs))
    is_same_check = ours.finding.key == theirs.finding.key
    return ours.dataset == theirs.dataset and (both_absent or is_same_check)


def _united(ours: list[_Item], theirs: list[_Item]) -> list[_Item]:
    return ours + [item for item in theirs if item not in ours]
