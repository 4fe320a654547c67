"""An incident's life: open, restored, resolved; and the episodes in which it pages."""

from lineage_sentinel.alerting.severity import severity_of
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.checks.classes import REPORTED
from lineage_sentinel.checks.wording import describe, headline
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.pager import Pager
from lineage_sentinel.lineage.backfill_writes import is_a_backfills_own
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import (
    Affected,
    Breach,
    BreachKey,
    Cause,
    Incident,
    IncidentStatus,
    MissedWrite,
    RootFault,
)
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import DAY, EPOCH, MINUTE
from lineage_sentinel.model.tracking import Timer

QUIET = "quiet"
SAME_INCIDENT_WITHIN = 30 * MINUTE  # too low pages on every flap; too high sits on a relapse
_KEEP_RESOLVED = DAY  # in the working set
_KEEP_RESTORED = 45 * DAY


class Lifecycle:
    def __init__(self, catalog: Catalog, breaches: Breaches) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._breaches = breaches
        self.pager = Pager(catalog)
        self.silences = Silences(catalog)
        self.restored: list[Incident] = []  # for the engine to see whether any taint is left
        self.spreading: list[Incident] = []  # and whether bad data has reached a customer
        self._news: dict[int, str] = {}

    def open(self, cause: Cause) -> Incident:
        now = self._state.now
        number = self._state.next_id("incident")
        incident = Incident(number, cause, now, now, IncidentStatus.OPEN, Severity.P3)
        incident.note(now, "opened", f"{cause.dataset} {headline(cause.finding)}")
        return self._state.incidents.add(incident)

    def reopen(self, incident: Incident) -> None:
        if not incident.is_open:
            incident.status = IncidentStatus.OPEN
            incident.restored_at = incident.resolved_at = incident.resolved_by = None
            incident.remaining_taint = incident.acknowledged_by = None
            incident.note(self._state.now, "reopened")
            self._state.incidents.add(incident)

    def add_root_fault(self, incident: Incident, root_fault: RootFault, cause: Cause) -> None:
        def same(other: RootFault) -> bool:
            both_late = all(
                s.write is None and s.finding.check != REPORTED for s in (other, root_fault)
            )
            return other.dataset == root_fault.dataset and (
                both_late or other.finding.key == root_fault.finding.key
            )

        old = next(filter(same, incident.root_faults), None)
        if old is None:
            at_root = any(other.dataset == root_fault.dataset for other in incident.root_faults)
            if at_root and all(
                s.finding.fault is not root_fault.finding.fault for s in incident.root_faults
            ):
                self._news[incident.id] = (
                    f"{root_fault.dataset} also {headline(root_fault.finding)}"
                )
            incident.root_faults.append(root_fault)
        elif root_fault.write is not None and root_fault.since >= old.since:
            root_fault.slot = max(root_fault.slot or EPOCH, old.slot or EPOCH)
            incident.root_faults[incident.root_faults.index(old)] = root_fault
        if not cause.is_lateness:
            self.spreading.append(incident)
        if cause.dataset not in incident.roots:
            incident.roots.append(cause.dataset)
        if cause.finding.key not in incident.faults:
            incident.faults.append(cause.finding.key)
        incident.groups = tuple(sorted({*incident.groups, *cause.groups}))
        incident.common = incident.common or cause.common

    def leftover_root_fault(self, breach: Breach) -> RootFault:
        return RootFault(
            breach.dataset, breach.finding, breach.since, breach.slot, breach.write, True
        )

    def reroot(self, incident: Incident, root: Cause) -> None:
        before, incident.root = incident.root.dataset, root
        if not incident.root_faults:
            incident.roots, incident.faults, incident.missed = [], [], []
        if root.dataset != before:
            news = f"The root is {root.dataset}, not {before}"
            incident.note(self._state.now, "rerooted", news)
            self._news[incident.id] = news

    def share_cause(self, incident: Incident, words: str) -> None:
        if incident.common is None:
            incident.common, incident.groups = words, (*incident.groups, words)
            incident.note(self._state.now, "common", words)
            self._news[incident.id] = "It has a common cause"
            self._breaches.dirty_incidents.add(incident.id)

    def absorb(self, incident: Incident, heir: Incident) -> None:
        """The heir takes on the other's roots, and is restored only when they all are."""
        for field in ("root_faults", "roots", "faults", "bad_writes", "missed", "partition_probes"):
            ours = getattr(heir, field)
            ours += [one for one in getattr(incident, field) if one not in ours]
        heir.groups = tuple(sorted({*heir.groups, *incident.groups}))
        for breach in self._breaches.under(incident.id):
            for cause in breach.causes:
                cause.incident = heir.id if cause.incident == incident.id else cause.incident
            self._breaches.save(breach)
        self.merge(incident, heir)

    def merge(self, incident: Incident, heir: Incident) -> None:
        """The heir answers for it now. Nobody is paged twice, and nobody is let go early."""
        now = self._state.now
        heir.note(now, "merged", f"{incident.label} is part of this incident")
        incident.note(now, "merged", f"into {heir.label}")
        incident.merged_into = heir.id
        incident.status, incident.resolved_at = IncidentStatus.RESOLVED, now
        incident.root_faults = []
        self.pager.hand_over(incident, heir)
        self._breaches.dirty_incidents.add(heir.id)
        self._state.incidents.save(incident)

    def give_up(self, old: Incident, new: Incident) -> None:
        """An incident no longer answers for the dataset that was split off it."""
        dataset = new.root.dataset
        old.root_faults = [
            root_fault for root_fault in old.root_faults if root_fault.dataset != dataset
        ]
        old.roots = [root for root in old.roots if root != dataset]
        old.affected = [
            one
            for one in old.affected
            if dataset not in (one.dataset, *(link.dataset for link in one.chain))
        ]
        new.missed = [gap for gap in old.missed if gap.dataset == dataset]
        old.missed = [gap for gap in old.missed if gap.dataset != dataset]
        # A bad write left with an incident that was merged in would lead back to the old one.
        merged = [one for one in self._state.incidents.live.values() if one.merged_into]
        for one in (old, *merged):
            writes = filter(None, map(self._state.writes.get, one.bad_writes))
            canonical = self._catalog.graph.canonical
            one.bad_writes = [write.id for write in writes if canonical(write.dataset) != dataset]
            self._state.incidents.save(one)
        old.note(self._state.now, "split", f"{dataset} is now {new.label}, by {new.split_by}")
        if old.root.dataset == dataset:
            causes = (one for breach in self._breaches.under(old.id) for one in breach.causes)
            self.reroot(old, next((one for one in causes if one.dataset in old.roots), old.root))

    def review(self, incident: Incident) -> None:
        """Bring an incident up to date with its breaches, and tell on-call what is new."""
        if incident.merged_into is not None:
            return
        breaches = self._breaches.under(incident.id)
        severities = {breach.key: severity_of(breach, self._catalog) for breach in breaches}
        affected = {(one.dataset, one.finding.key): one for one in incident.affected}
        for breach, severity in zip(breaches, severities.values(), strict=True):
            self._record(incident, breach, severity, affected)
        for key in affected.keys() - severities.keys():
            affected[key].until = affected[key].until or self._state.now
        incident.affected = list(affected.values())
        audible = self.audible(breaches)
        loudest = min(audible, key=lambda breach: severities[breach.key], default=None)
        worst = severities[loudest.key] if loudest else Severity.P3
        # A merge can hand an open page to an incident that is already over.
        has_inherited = incident.notified_severity is not None and incident.restored_at is not None
        is_louder = worst < (incident.peak_severity or Severity.P3)
        if loudest and not incident.root_faults and (is_louder or has_inherited):
            # The root is good again, but its old data has only now hurt someone who matters.
            self.reopen(incident)
            incident.root_faults = [self.leftover_root_fault(loudest)]
        incident.severity = min([incident.severity, *severities.values()])
        if incident.root_faults:
            self._announce(incident, worst, audible)
        elif incident.restored_at is None or has_inherited:
            self._restore(incident)
        self._news.pop(incident.id, None)
        self._state.incidents.save(incident)

    def audible(self, breaches: list[Breach]) -> list[Breach]:
        """A silence on the root does not hide an unsilenced breach below it."""
        if not self._state.silences and not self._state.backfills:
            return list(breaches)
        unsilenced = (one for one in breaches if self.silences.over(one.dataset) is None)
        return [breach for breach in unsilenced if not is_a_backfills_own(breach, self._state)]

    def escalate(self, number: int) -> None:
        if incident := self._state.incidents.get(number):
            breaches = self._breaches.under(number)
            audible = self.audible(breaches)
            is_urgent = any(severity_of(one, self._catalog) is Severity.P1 for one in audible)
            silenced = len(audible) < len(breaches) and not is_urgent
            self.pager.escalate(incident, audible, silenced=silenced)

    def resolve(self, incident: Incident, by: str | None, text: str) -> None:
        """`by` is None where the last taint has gone."""
        now = self._state.now
        incident.status = IncidentStatus.RESOLVED
        incident.resolved_at, incident.resolved_by, incident.remaining_taint = now, by, None
        incident.note(now, "resolved", text)
        self._end_episode(incident, text)
        self._state.incidents.save(incident)

    def retire_old(self) -> None:
        now = self._state.now
        for incident in list(self._state.incidents.live.values()):
            keep = _KEEP_RESTORED if incident.resolved_at is None else _KEEP_RESOLVED
            ended = incident.resolved_at or incident.restored_at
            is_past = ended is not None and ended < now - keep and not incident.root_faults
            if is_past and not self._breaches.under(incident.id):
                self._state.incidents.retire(incident)

    def _record(
        self,
        incident: Incident,
        breach: Breach,
        severity: Severity,
        affected: dict[BreachKey, Affected],
    ) -> None:
        cause = next(one for one in breach.causes if one.incident == incident.id)
        entry = Affected(breach.dataset, breach.finding, breach.since, severity, cause.chain)
        if old := affected.get(key := breach.key):
            entry.since, entry.severity = old.since, min(old.severity, severity)
        else:
            text = f"{breach.dataset}: {describe(breach.finding)}"
            if silence := self.silences.over(breach.dataset):
                text += f" (silenced by {silence.label})"
            incident.note(self._state.now, "predicted" if breach.predicted else "breach", text)
        affected[key] = entry
        if breach.write is None and breach.slot is not None:
            missed = MissedWrite(breach.dataset, breach.window, breach.since)
            if missed not in incident.missed:
                incident.missed.append(missed)

    def _announce(self, incident: Incident, severity: Severity, breaches: list[Breach]) -> None:
        is_quiet = incident.notified_severity is None and self._state.now < (
            incident.quiet_until or EPOCH
        )
        if is_quiet and severity >= (incident.peak_severity or Severity.P3):
            self._state.timers.set(Timer(QUIET, incident.id), incident.quiet_until)
            return
        if incident.is_open or severity is not Severity.P3:
            self.reopen(incident)
        self.pager.announce(incident, severity, breaches, self._news.get(incident.id))

    def _restore(self, incident: Incident) -> None:
        incident.restored_at = self._state.now
        incident.note(self._state.now, "restored")
        if incident.is_open:
            incident.status = IncidentStatus.RESTORED
            self.restored.append(incident)
        self._end_episode(incident, f"{incident.root.dataset} is good again")

    def _end_episode(self, incident: Incident, text: str) -> None:
        if incident.notified_severity is not None:
            incident.quiet_until = self._state.now + SAME_INCIDENT_WITHIN
        self.pager.resolve(incident, text)
        if incident.root_faults:
            incident.quiet_until = self._state.now + SAME_INCIDENT_WITHIN
            self._state.timers.set(Timer(QUIET, incident.id), incident.quiet_until)
