"""Carries out what on-call asks about incidents."""

from lineage_sentinel.checks.classes import REPORTED
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.model.commands import (
    Acknowledge,
    Merge,
    Open,
    Outcome,
    RefusedError,
    Resolve,
    Split,
)
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import (
    Breach,
    Incident,
    IncidentStatus,
    incident_label,
    incident_number,
)
from lineage_sentinel.rootcause.explanation import own_cause


class OnCall:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._lifecycle = parts.board.lifecycle

    def acknowledge(self, command: Acknowledge) -> Outcome:
        incident = self._incident(command.incident)
        label = incident.label
        if not incident.is_open:
            return Outcome(True, f"{label} is already {incident.status}", label)
        if incident.acknowledged_by:
            return Outcome(True, f"{incident.acknowledged_by} has acknowledged {label}", label)
        incident.acknowledged_by = command.by
        incident.note(self._state.now, "acknowledged", command.by)
        self._lifecycle.pager.acknowledged(incident)
        self._state.incidents.save(incident)
        return Outcome(True, f"{label} acknowledged", label)

    def resolve(self, command: Resolve) -> Outcome:
        incident = self._incident(command.incident)
        label = incident.label
        if incident.status is IncidentStatus.RESOLVED:
            return Outcome(True, f"{label} is already resolved", label)
        text = f"Resolved by {command.by}" + (f": {command.reason}" if command.reason else "")
        breaches = self._parts.board.breaches
        for breach in breaches.under(incident.id):
            if breach.finding.check == REPORTED:  # only a person can say that this is over
                breaches.clear(breach)
        incident.root_faults = [
            root_fault
            for root_fault in incident.root_faults
            if root_fault.finding.check != REPORTED
        ]
        self._lifecycle.resolve(incident, command.by, text)
        if incident.root_faults:
            warning = "its root is still broken, and it opens again if that holds in 30 minutes"
            return Outcome(True, f"{label} resolved, but {warning}", label)
        return Outcome(True, f"{label} resolved", label)

    def open(self, command: Open) -> Outcome:
        board, now = self._parts.board, self._state.now
        dataset = self._parts.graph.canonical(command.dataset)
        if dataset not in self._parts.graph.datasets:
            raise RefusedError(f"there is no dataset {dataset}")
        if not command.reason.strip():
            raise RefusedError("say what is wrong with it")
        if command.since is not None and command.since > now:
            raise RefusedError("a fault cannot have begun in the future")
        finding = Finding(REPORTED, Status.CRITICAL, detail=command.reason)
        if known := self._state.breaches.get((dataset, finding.key)):
            labels = ", ".join(map(incident_label, sorted(known.incidents)))
            raise RefusedError(f"{dataset} has been reported already, in {labels}")
        breach = Breach(dataset, finding, command.since or now, severity=command.severity)
        cause = own_cause(breach, f"{command.by} reported it here; found by {command.found_by}.")
        incident = self._lifecycle.open(cause)
        incident.found_by, cause.incident, breach.causes = command.found_by, incident.id, [cause]
        board.breaches.save(breach)
        board.filing.add_root_fault(incident, cause, breach)
        board.breaches.dirty_incidents.add(incident.id)
        return Outcome(True, f"Opened {incident.label}", incident.label)

    def split(self, command: Split) -> Outcome:
        board, old = self._parts.board, self._open_incident(command.incident)
        dataset = self._parts.graph.canonical(command.dataset)
        under = board.breaches.under(old.id)
        own = [breach for breach in under if breach.dataset == dataset]
        if not own:
            raise RefusedError(f"{old.label} has no breach at {dataset} now")
        if all(root_fault.dataset == dataset for root_fault in old.root_faults):
            raise RefusedError(f"{dataset} is the root of {old.label} already")
        breach = own[0]
        cause = own_cause(breach, f"{command.by} made it a root of its own.")
        new = self._lifecycle.open(cause)
        new.split_by = command.by
        board.filing.add_root_fault(new, cause, breach)
        self._lifecycle.give_up(old, new)
        for other in under:
            # Left pinned to the old incident, a cause would be filed there again.
            other.causes = [one for one in other.causes if one.dataset != dataset]
            board.breaches.unexplained.add(other.key)
        board.breaches.dirty_incidents |= {old.id, new.id}
        return Outcome(True, f"{dataset} is now the root of {new.label}", new.label)

    def merge(self, command: Merge) -> Outcome:
        incident, heir = self._open_incident(command.incident), self._open_incident(command.into)
        if incident is heir:
            raise RefusedError(f"{command.incident} and {command.into} are one incident already")
        heir.note(self._state.now, "merged", f"by {command.by}")
        self._lifecycle.absorb(incident, heir)
        return Outcome(True, f"{incident.label} is now part of {heir.label}", heir.label)

    def _open_incident(self, label: str) -> Incident:
        incident = self._incident(label)
        if not incident.is_open:
            raise RefusedError(f"{incident.label} is {incident.status}, not open")
        return incident

    def _incident(self, label: str) -> Incident:
        incident = self._state.incidents.get(incident_number(label) or 0)
        if incident is None:
            raise RefusedError(f"there is no incident {label}")
        if incident.merged_into is not None:
            return self._incident(str(incident.merged_into))
        return incident
