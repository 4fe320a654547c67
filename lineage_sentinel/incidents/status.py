"""Brings an incident up to date with its breaches: what it affects, and whether it is over."""

from dataclasses import dataclass

from lineage_sentinel.alerting.severity import severity_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes, GoodAgain, StillBroken
from lineage_sentinel.model.incidents import (
    SILENCED_TAG,
    Affected,
    Breach,
    BreachKey,
    Incident,
    IncidentStatus,
    Milestone,
)
from lineage_sentinel.model.severity import Severity


@dataclass
class StatusUpdater(UsesSnapshot):
    _lifecycle: Lifecycle
    _silences: Silences

    def update_status(self, changes: Changes) -> None:
        for number in sorted(changes.dirty_incidents):
            incident = self._state.incidents.get(number)
            if incident is not None and incident.merged_into is None:
                self._state.incidents.save(incident)
                self._update(incident, changes)

    def _update(self, incident: Incident, changes: Changes) -> None:
        breaches = self._state.breaches.under(incident.id)
        severities = {breach.key: severity_of(breach, self._snapshot) for breach in breaches}
        self._list_affected(incident, breaches, severities)
        incident.severity = min([incident.severity, *severities.values()])
        unsilenced = self._silences.unsilenced(breaches)
        worst = min(unsilenced, key=lambda breach: severities[breach.key], default=None)
        severity = severities[worst.key] if worst else Severity.P3
        # A merge can hand an open page to an incident that is already over.
        has_inherited = incident.notified_severity is not None and incident.restored_at is not None
        if worst and not incident.root_faults and (incident.is_new_peak(severity) or has_inherited):
            # The root is good again, but its old data has only now hurt someone who matters.
            self._lifecycle.reopen(incident)
            self._lifecycle.set_root_faults(incident, [worst.as_residual_fault()])
        failing = [breach for breach in breaches if breach.write and not breach.page_delayed_until]
        if failing and incident.resolved_at and not incident.root_faults:
            # Late news can lead a breach back to an incident that is over.
            self._lifecycle.reopen(incident)
            self._lifecycle.set_root_faults(incident, [b.as_residual_fault() for b in failing])
        if incident.root_faults:
            is_quiet = incident.is_quiet(severity, self._state.now)
            if not is_quiet and severity is not Severity.P3:
                self._lifecycle.reopen(incident)  # if a person has resolved it too early
            changes.statuses.append(StillBroken(incident, severity, unsilenced))
        elif incident.restored_at is None or has_inherited:
            incident.restored_at = self._state.now
            self._lifecycle.note(incident, Milestone.RESTORED)
            if incident.is_open:
                incident.status = IncidentStatus.RESTORED
                changes.mending.add(incident.id)
            changes.statuses.append(GoodAgain(incident))
        elif incident.remaining_taint and not breaches:
            changes.mending.add(incident.id)  # its last table has passed

    def _list_affected(
        self, incident: Incident, breaches: list[Breach], severities: dict[BreachKey, Severity]
    ) -> None:
        affected = {(entry.dataset, entry.finding.key): entry for entry in incident.affected}
        for breach in breaches:
            chain = next(cause.chain for cause in breach.causes if cause.incident == incident.id)
            severity = severities[breach.key]
            entry = Affected(breach.dataset, breach.finding, breach.since, severity, chain)
            if old := affected.get(breach.key):
                entry.since, entry.severity = old.since, min(old.severity, severity)
            else:
                self._note_breach(incident, breach)
            affected[breach.key] = entry
            if breach.is_failed_run:
                incident.missed += [gap for gap in breach.missed if gap not in incident.missed]
        for key in affected.keys() - severities.keys():
            affected[key].until = affected[key].until or self._state.now
        incident.affected = list(affected.values())

    def _note_breach(self, incident: Incident, breach: Breach) -> None:
        text = f"{breach.dataset}: {describe(breach.finding)}"
        if silence := self._silences.over(breach.dataset):
            text += f"{SILENCED_TAG}{silence.label})"
        what = Milestone.PREDICTED if breach.predicted else Milestone.BREACH
        self._lifecycle.note(incident, what, text)
