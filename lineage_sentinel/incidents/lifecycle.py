"""Opens, re-roots, merges and resolves incidents, and keeps the ways in which a root is broken."""

from collections.abc import Iterable
from typing import TypeVar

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
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.rootcause.rule4_grouping import is_of_a_run

_Item = TypeVar("_Item")
_KEEP_RESOLVED = DAY  # in the working set
_UNREPAIRED_REMEMBERED = 10  # of each root; each is traced when a mark below it is asked for
_RUNS_REMEMBERED = 100  # of an incident, besides one for each of its roots


class Lifecycle:
    def __init__(self, state: State, breaches: Breaches, pager: Pager) -> None:
        self._state = state
        self._breaches = breaches
        self._pager = pager

    def changed(self, incident: Incident) -> None:
        """Saves it, and has its status and its pages brought up to date with all its breaches."""
        self._state.incidents.save(incident)
        self._state.changes.dirty_incidents[incident.id].is_whole = True

    def changed_at(self, incident: Incident, root: Name) -> None:
        """As `changed`, where only one root is concerned."""
        self._state.incidents.save(incident)
        self._state.changes.dirty_incidents[incident.id].roots.add(root)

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
            self.changed(self._state.incidents.add(incident))

    def explain_readers_again(self, incident: Incident) -> None:
        """After a person's word for its bad writes has been given, or has lapsed."""
        watching = (b for root in incident.roots for b in self._state.breaches.watching(root))
        roots = set(incident.roots)
        for breach in (*watching, *self._state.breaches.under(incident.id)):
            if breach.write is not None and breach.dataset not in roots:
                self._breaches.explain_again([breach])

    def set_root_faults(self, incident: Incident, faults: list[RootFault]) -> None:
        """With none left, the incident is restored."""
        incident.root_faults = faults
        self._state.incidents.link(incident, (fault.dataset for fault in faults))
        self.changed(incident)

    def drop_root_faults(self, incident: Incident, gone: list[RootFault]) -> None:
        for fault in gone:
            incident.drop_fault(fault)
            self.changed_at(incident, fault.dataset)

    def add_root_fault(self, incident: Incident, fault: RootFault, cause: Cause) -> None:
        faults, old = incident.root_faults, _same_fault_in(incident, fault)
        if old is None:
            is_at_root = incident.is_broken_at(fault.dataset)
            if is_at_root and all(f.finding.fault is not fault.finding.fault for f in faults):
                news = f"{fault.dataset} also {headline(fault.finding)}"
                self._state.changes.news[incident.id] = news
            faults.append(fault)
        elif fault.write is not None and fault.since >= old.since:
            if fault.finding.is_lasting and not any(other.finding.is_lasting for other in faults):
                news = f"The change in {fault.dataset} has lasted, so its writes are no longer held"
                self._state.changes.news[incident.id] = news
            if old.is_residual != fault.is_residual:
                old.is_residual, incident.root_faults = fault.is_residual, list(faults)  # reindexes
            old.finding, old.since, old.write = fault.finding, fault.since, fault.write
            old.slot = max(fault.slot or EPOCH, old.slot or EPOCH)
        if not cause.is_lateness:
            self._state.changes.spreading.add(incident.id)
        if not incident.has_had_root(cause.dataset):
            incident.roots.append(cause.dataset)
        if not incident.has_had_fault(cause.finding.key):
            incident.faults.append(cause.finding.key)
        self._join_groups(incident, cause.groups)
        incident.common = incident.common or cause.common
        self._state.incidents.link(incident, (fault.dataset, cause.dataset))
        self.changed_at(incident, fault.dataset)

    def add_bad_write(self, incident: Incident, write: int) -> None:
        if all(other is not incident for other in self._state.incidents.blaming(write)):
            incident.bad_writes.append(write)
            self._state.incidents.link(incident, writes=[write])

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
            incident.common = common.key
            self._join_groups(incident, [common.key])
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
        self._join_groups(heir, incident.groups)
        self._state.incidents.link_like(heir, incident)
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
        self._state.incidents.save(incident)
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
        incident.review = review.changed(by, now, needed_action=False)
        self.resolve(incident, by, f"This was expected, says {by}: {reason}")
        self.changed(incident)

    def retire_old(self) -> None:
        """Only resolved incidents: one that is not repaired stays in view, however old."""
        for incident in list(self._state.incidents.live.values()):
            ended = incident.resolved_at
            is_old = ended is not None and ended < self._state.now - _KEEP_RESOLVED
            is_empty = not (incident.root_faults or self._state.breaches.keys_under(incident.id))
            if is_old and is_empty:
                self._state.incidents.retire(incident)
                if incident.was_resolved_by_hand:
                    self._remember_at_roots(incident)

    def _remember_at_roots(self, incident: Incident) -> None:
        """Its taint may stand for good, and a table's mark must go on saying so."""
        for facts in filter(None, map(self._state.datasets.get, incident.all_roots)):
            facts.unrepaired = (*facts.unrepaired, incident.id)[-_UNREPAIRED_REMEMBERED:]
            self._state.datasets.save(facts.name, facts)

    def _join_groups(self, incident: Incident, groups: Iterable[str]) -> None:
        """Oldest first. Each bad run is a group, and only the latest have outputs still to come."""
        if new := [group for group in dict.fromkeys(groups) if group not in incident.groups]:
            incident.groups = (*incident.groups, *new)
            self._state.incidents.link(incident, groups=new)
            most = _RUNS_REMEMBERED + len(incident.roots)
            if len(incident.groups) > 2 * most:
                old = set([group for group in incident.groups if is_of_a_run(group)][:-most])
                incident.groups = tuple(group for group in incident.groups if group not in old)


def _same_fault_in(incident: Incident, fault: RootFault) -> RootFault | None:
    """Being late and having failed are one fault: the data is not there."""
    same = incident.faults_of(fault.dataset, fault.finding.key)
    if _is_absence(fault):
        same += filter(_is_absence, incident.faults_at(fault.dataset))
    return same[0] if same else None


def _is_absence(fault: RootFault) -> bool:
    return fault.write is None and fault.finding.check != REPORTED


def _united(ours: list[_Item], theirs: list[_Item]) -> list[_Item]:
    return ours + [item for item in theirs if item not in ours]
