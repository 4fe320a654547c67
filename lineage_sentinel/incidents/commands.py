"""Carries out what people ask about incidents."""

from lineage_sentinel.checks.registry import REPORTED
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.incidents.reviews import record_answers
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model import commands
from lineage_sentinel.model.commands import Outcome, RefusedError
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import (
    Breach,
    Incident,
    IncidentStatus,
    Milestone,
    incident_label,
    incident_number,
)
from lineage_sentinel.model.notifications import Action
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.explanation import own_cause


class IncidentCommands(UsesSnapshot):
    def __init__(self, snapshot: Snapshot, manager: IncidentManager) -> None:
        super().__init__(snapshot)
        self._manager = manager
        self._lifecycle = manager.lifecycle

    def acknowledge(self, command: commands.Acknowledge) -> Outcome:
        incident = self.heir_of(command.incident)
        label = incident.label
        if not incident.is_open:
            return Outcome(True, f"{label} is already {incident.standing}", label)
        if incident.acknowledged_by:
            return Outcome(True, f"{incident.acknowledged_by} has acknowledged {label}", label)
        incident.acknowledged_by = command.by
        self._lifecycle.note(incident, Milestone.ACKNOWLEDGED, command.by)
        self._manager.pager.update(incident, f"Acknowledged by {command.by}", Action.ACKNOWLEDGE)
        return Outcome(True, f"{label} acknowledged", label)

    def resolve(self, command: commands.Resolve) -> Outcome:
        incident = self.heir_of(command.incident)
        label = incident.label
        if incident.status is IncidentStatus.RESOLVED:
            return Outcome(True, f"{label} is already resolved", label)
        text = f"Resolved by {command.by}" + (f": {command.reason}" if command.reason else "")
        self._lifecycle.end_reports(incident)
        if incident.root_faults:
            text += " (its root is still broken)"
        self._lifecycle.resolve(incident, command.by, text)
        self._lifecycle.explain_readers_again(incident)
        held_below = self._manager.breaches.revive_below(incident)
        breaches = self._state.breaches.under(incident.id)
        failing = {b.dataset for b in breaches if b.write and not incident.has_had_root(b.dataset)}
        below = sorted(dataset.name for dataset in failing | held_below)
        warnings = []
        if incident.root_faults:
            minutes = thresholds.SAME_INCIDENT_WITHIN // MINUTE
            warnings.append(
                f"its root is still broken, and it opens again if it still is in {minutes} minutes"
            )
        if below:
            warnings.append(f"what still fails below it has an open incident: {', '.join(below)}")
        but = f", but {'; '.join(warnings)}" if warnings else ""
        return Outcome(True, f"{label} resolved{but}", label)

    def open(self, command: commands.Open) -> Outcome:
        dataset, now = self._graph.canonical(command.dataset), self._state.now
        if dataset not in self._graph.datasets:
            raise RefusedError(f"there is no dataset {dataset}")
        if not command.reason.strip():
            raise RefusedError("say what is wrong with it")
        if command.since is not None and command.since > now:
            raise RefusedError("a fault cannot have begun in the future")
        finding = Finding(REPORTED, Status.CRITICAL, detail=command.reason, reported_at=now)
        if known := self._state.breaches.get((dataset, finding.key)):
            labels = ", ".join(map(incident_label, sorted(known.incidents)))
            raise RefusedError(f"{dataset} has been reported already, in {labels}")
        breach = Breach(dataset, finding, command.since or now, severity=command.severity)
        cause = own_cause(breach, f"{command.by} reported it here; found by {command.found_by}.")
        incident = self._lifecycle.open(cause)
        incident.found_by, cause.incident = command.found_by, incident.id
        self._manager.breaches.refile(breach, [cause])
        self._manager.assigner.add_root(incident, cause, breach)
        return Outcome(True, f"Opened {incident.label}", incident.label)

    def split(self, command: commands.Split) -> Outcome:
        old, dataset = self._open_incident(command.incident), self._graph.canonical(command.dataset)
        own = [breach for breach in self._state.breaches.under(old.id) if breach.dataset == dataset]
        if not own:
            raise RefusedError(f"{old.label} has no breach at {dataset} now")
        if all(fault.dataset == dataset for fault in old.root_faults):
            raise RefusedError(f"{dataset} is the root of {old.label} already")
        cause = own_cause(own[0], f"{command.by} made it a root of its own.")
        new = self._lifecycle.open(cause)
        new.split_by = command.by
        self._manager.assigner.add_root(new, cause, own[0])
        self._manager.splitter.give_up(old, new)
        return Outcome(True, f"{dataset} is now the root of {new.label}", new.label)

    def merge(self, command: commands.Merge) -> Outcome:
        incident, heir = self._open_incident(command.incident), self._open_incident(command.into)
        if incident is heir:
            raise RefusedError(f"{command.incident} and {command.into} are one incident already")
        text = f"by {command.by}" + (f": {command.reason}" if command.reason else "")
        self._lifecycle.note(heir, Milestone.MERGED, text)
        self._lifecycle.note(incident, Milestone.MERGED, text)
        self._lifecycle.absorb(incident, heir)
        answer = f"{incident.label} is now part of {heir.label}"
        if incident.severity >= heir.severity and self._manager.pager.is_silenced(heir):
            answer += ", which is silenced: nobody hears of either until that silence ends"
        return Outcome(True, answer, heir.label)

    def answer_review(self, command: commands.AnswerReview) -> Outcome:
        """A merged incident keeps answers of its own: they are about the page that it sent."""
        incident = self._incident(command.incident)
        outcome = record_answers(incident, command, self._state.now)
        self._state.incidents.save(incident)
        return outcome

    def _open_incident(self, label: str) -> Incident:
        incident = self.heir_of(label)
        if not incident.is_open:
            raise RefusedError(f"{incident.label} is {incident.standing}, not open")
        return incident

    def heir_of(self, label: str) -> Incident:
        incident = self._incident(label)
        return self.heir_of(str(incident.merged_into)) if incident.merged_into else incident

    def _incident(self, label: str) -> Incident:
        incident = self._state.incidents.get(incident_number(label) or 0)
        if incident is None:
            raise RefusedError(f"there is no incident {label}")
        return incident
