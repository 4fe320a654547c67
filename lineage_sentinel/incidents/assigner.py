"""Files each cause under the one incident for its root. The choice is `rootcause`'s."""

from dataclasses import dataclass

from lineage_sentinel.checks.wording import headline
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.incidents import Breach, Cause, Incident, Milestone, RootFault
from lineage_sentinel.rootcause import rule4_grouping, rule5_unconfirmed, thresholds


@dataclass
class IncidentAssigner(UsesSnapshot):
    _breaches: Breaches
    _lifecycle: Lifecycle

    def file(self, changes: Changes) -> None:
        # A root that has just been split off leaves its other breaches under no incident.
        due = {b.key: b for b in (*changes.explained, *self._state.breaches.unfiled())}
        opened: set[int] = set()
        for breach in due.values():
            opened |= self._file(breach, changes)
        # A page that goes out now should list the delayed breaches that it explains.
        for breach, causes in changes.delayed.values() if opened else ():
            found = (self._incident_for(cause) for cause in causes)
            if all(incident and incident.id in opened for incident in found):
                self._breaches.conclude(breach, causes)
                opened |= self._file(breach, changes)

    def drop_former_roots(self, changes: Changes) -> None:
        """An incident whose breaches have all moved to another becomes part of that one."""
        for incident in map(self._state.incidents.get, sorted(changes.dirty_incidents)):
            if incident is None or not incident.root_faults:
                continue
            self._lifecycle.drop_root_faults(incident, self._former_faults(incident, changes))
            moved = (self._state.breaches[key] for key in changes.reconsidered.get(incident.id, ()))
            heirs = {number for breach in moved for number in breach.incidents} - {incident.id}
            heir = self._state.incidents.get(min(heirs)) if heirs else None
            if heir is not None and not (incident.root_faults or incident.resolved_by):
                self._lifecycle.merge(incident, heir)

    def add_root(self, incident: Incident, cause: Cause, breach: Breach) -> None:
        fault = RootFault(cause.dataset, cause.finding, cause.since, write=cause.write)
        if write := self._state.writes.get(cause.write) if cause.write else None:
            fault.slot = write.known_slot
            self._lifecycle.add_bad_write(incident, write.id)
            if breach.dataset != cause.dataset and self._has_recovered(fault):
                fault = breach.as_residual_fault()
        self._lifecycle.add_root_fault(incident, fault, cause)

    def _file(self, breach: Breach, changes: Changes) -> set[int]:
        """Returns the incidents that it has opened, or opened again."""
        opened = set()
        for cause in breach.causes:
            incident = rule4_grouping.incident_of_fault(cause, self._state)
            if incident is None:
                incident = self._join_broken(cause) or self._take_over(breach, cause, changes)
                if incident is None:
                    incident = self._reopen_for(cause) or self._open_for(breach, cause, changes)
                    opened.add(incident.id)
                self.add_root(incident, cause, breach)
            if cause.incident != incident.id:
                cause.incident = incident.id
                self._breaches.refile(breach, breach.causes)
        return opened

    def _incident_for(self, cause: Cause) -> Incident | None:
        return rule4_grouping.incident_of_fault(cause, self._state) or self._join_broken(cause)

    def _join_broken(self, cause: Cause) -> Incident | None:
        """An incident that is open for this root. Under rule 5, that moves the incident's root."""
        incidents = self._state.incidents
        if incident := rule4_grouping.incident_at_root(cause, self._state):
            return incident
        alike = {one.id: one for suspect in cause.suspects for one in incidents.suspecting(suspect)}
        for _, incident in sorted(alike.items()):
            if root := rule5_unconfirmed.shared_root(incident, cause):
                self._lifecycle.reroot(incident, root)
                return incident
        return None

    def _take_over(self, breach: Breach, cause: Cause, changes: Changes) -> Incident | None:
        """Re-roots an incident whose root has just turned out to be a symptom of this cause."""
        for number, keys in changes.reconsidered.items():
            incident = self._state.incidents.live.get(number) if breach.key in keys else None
            if incident is None or not incident.root_faults:
                continue
            standing = (self._is_standing(fault, incident) for fault in incident.root_faults)
            if not (incident.resolved_by or any(standing)):
                incident.bad_writes, incident.groups = [], ()
                self._lifecycle.set_root_faults(incident, [])
                self._lifecycle.reroot(incident, cause)
                return incident
        return None

    def _open_for(self, breach: Breach, cause: Cause, changes: Changes) -> Incident:
        """What a person's resolve has left failing is announced no sooner than a relapse is."""
        incident = self._lifecycle.open(cause)
        for number, keys in changes.reconsidered.items():
            former = self._state.incidents.live.get(number)
            if former is not None and former.resolved_by and breach.key in keys:
                incident.peak_severity = former.peak_severity
                # A root that is still broken opens again first, and takes this incident back.
                wait = thresholds.SAME_INCIDENT_WITHIN + thresholds.LONGEST_PAGE_DELAY
                incident.quiet_until = self._state.now + wait
                text = f"{cause.dataset} still fails, and is now {incident.label}"
                self._lifecycle.note(former, Milestone.SPLIT, text)
        return incident

    def _reopen_for(self, cause: Cause) -> Incident | None:
        incident = rule4_grouping.incident_relapsing(cause, self._state)
        if incident is not None:
            if not incident.root_faults and rule4_grouping.is_same_fault(cause, incident):
                incident.root, incident.common = cause, None
            elif not incident.root_faults:
                news = f"{cause.dataset} now {headline(cause.finding)}"
                self._state.changes.news[incident.id] = news
            self._lifecycle.reopen(incident)
            self._lifecycle.changed(incident)
        return incident

    def _former_faults(self, incident: Incident, changes: Changes) -> list[RootFault]:
        touched, faults = changes.dirty_incidents[incident.id], incident.root_faults
        if not touched.is_whole and len(faults) > thresholds.CROWD:
            faults = [fault for root in sorted(touched.roots) for fault in incident.faults_at(root)]
        return [fault for fault in faults if not self._is_standing(fault, incident)]

    def _is_standing(self, fault: RootFault, incident: Incident) -> bool:
        return rule4_grouping.is_still_a_cause(fault, incident, self._state)

    def _has_recovered(self, fault: RootFault) -> bool:
        writes = self._history.recent(fault.dataset)
        return any(reads.ends_fault(write, fault, self._history) for write in writes)
