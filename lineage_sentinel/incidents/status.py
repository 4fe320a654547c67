"""Brings an incident up to date with its breaches: what it affects, and whether it is over."""

from dataclasses import dataclass

from lineage_sentinel.alerting.severity import severity_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.changes import Changes, GoodAgain, StillBroken, Touched
from lineage_sentinel.model.incidents import (
    SILENCED_TAG,
    Breach,
    BreachKey,
    Incident,
    IncidentStatus,
    Milestone,
)
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import thresholds

RECOUNT = "recount"


@dataclass
class StatusUpdater(UsesSnapshot):
    _lifecycle: Lifecycle
    _silences: Silences

    def update_status(self, changes: Changes) -> None:
        for number, touched in sorted(changes.dirty_incidents.items()):
            incident = self._state.incidents.get(number)
            if incident is not None and incident.merged_into is None:
                self._update(incident, touched, changes)
                self._state.incidents.save(incident)

    def _update(self, incident: Incident, touched: Touched, changes: Changes) -> None:
        breaches = self._to_look_at(incident, touched)
        severities = {breach.key: severity_of(breach, self._snapshot) for breach in breaches}
        self._list_affected(incident, breaches, severities, touched)
        incident.severity = min([incident.severity, *severities.values()])
        unsilenced = self._silences.unsilenced(breaches, incident)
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
            changes.statuses.append(StillBroken(incident, severity, touched))
        elif incident.restored_at is None or has_inherited:
            incident.restored_at = self._state.now
            self._lifecycle.note(incident, Milestone.RESTORED)
            if incident.is_open:
                incident.status = IncidentStatus.RESTORED
                changes.mending.add(incident.id)
            changes.statuses.append(GoodAgain(incident))
        elif incident.remaining_taint and not self._state.breaches.keys_under(incident.id):
            changes.mending.add(incident.id)  # its last table has passed

    def _to_look_at(self, incident: Incident, touched: Touched) -> list[Breach]:
        """Of a crowd, only those that have changed: on-call has had all that the rest call for."""
        table, timer = self._state.breaches, Timer(RECOUNT, incident.id)
        is_restored = incident.status is IncidentStatus.RESTORED and not incident.notified_severity
        is_steady = bool(incident.root_faults) or is_restored
        if not is_steady or len(table.keys_under(incident.id)) <= thresholds.CROWD:
            touched.is_whole = True
        if touched.is_whole:
            self._state.timers.drop(timer)
            return table.under(incident.id)
        told = incident.notified_severity if incident.root_faults else incident.peak_severity
        if told is not Severity.P1:
            # Should one of the rest have become urgent unnoticed, its page is late but not lost.
            self._state.timers.set_once(timer, self._state.now + thresholds.RECOUNT_AFTER)
        return table.under(incident.id, touched.breaches)

    def _list_affected(
        self,
        incident: Incident,
        breaches: list[Breach],
        severities: dict[BreachKey, Severity],
        touched: Touched,
    ) -> None:
        for breach in breaches:
            if incident.note_affected(breach, severities[breach.key]):
                self._note_breach(incident, breach)
            if breach.is_failed_run:
                incident.note_missed(breach.missed)
        looked_at = incident.affected if touched.is_whole else map(incident.entry, touched.breaches)
        for entry in looked_at:
            if entry and entry.until is None and entry.key not in severities:
                entry.until = self._state.now

    def _note_breach(self, incident: Incident, breach: Breach) -> None:
        text = f"{breach.dataset}: {describe(breach.finding)}"
        if silence := self._silences.over(breach.dataset, incident):
            text += f"{SILENCED_TAG}{silence.label})"
        what = Milestone.PREDICTED if breach.predicted else Milestone.BREACH
        self._lifecycle.note(incident, what, text)
