"""Decides which incident answers for each cause: one for each root."""

from dataclasses import dataclass, field

from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.incidents.lifecycle import SAME_INCIDENT_WITHIN, Lifecycle
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.incidents import Breach, BreachKey, Cause, Incident, RootFault
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.rootcause.rule5_unconfirmed import shared_root


@dataclass
class Round:
    """What has happened among breaches that are explained together."""

    opened: set[int] = field(default_factory=set)
    # Breaches that late news has explained anew, by the incident that they were under.
    reconsidered: dict[int, list[BreachKey]] = field(default_factory=dict)


class IncidentAssigner:
    def __init__(
        self,
        catalog: Catalog,
        write_history: WriteHistory,
        breaches: Breaches,
        lifecycle: Lifecycle,
    ) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._write_history = write_history
        self._breaches = breaches
        self._lifecycle = lifecycle

    def file(self, breach: Breach, round_: Round) -> None:
        for cause in breach.causes:
            incident = self._known(cause)
            if incident is None:
                incident = self._current(cause) or self._abandoned(breach, cause, round_)
                if incident is None:
                    incident = self._lately_ended(cause) or self._lifecycle.open(cause)
                    round_.opened.add(incident.id)
                self.add_root_fault(incident, cause, breach)
            cause.incident = incident.id
            self._breaches.dirty_incidents.add(incident.id)

    def belongs_to(self, causes: list[Cause], incidents: set[int]) -> bool:
        found = (self._known(cause) or self._current(cause) for cause in causes)
        return all(incident is not None and incident.id in incidents for incident in found)

    def add_root_fault(self, incident: Incident, cause: Cause, breach: Breach) -> None:
        root_fault = RootFault(cause.dataset, cause.finding, cause.since, write=cause.write)
        write = self._state.writes.get(cause.write) if cause.write else None
        if write is not None:
            root_fault.slot = write.known_slot
            if write.id not in incident.bad_writes:
                incident.bad_writes.append(write.id)
            if breach.dataset != cause.dataset and self._has_recovered(root_fault):
                root_fault = self._lifecycle.leftover_root_fault(breach)
        self._lifecycle.add_root_fault(incident, root_fault, cause)

    def is_supported(self, incident: Incident, root_fault: RootFault) -> bool:
        """A root counts as broken only while some breach is traced to it."""
        if root_fault.is_residual:
            breach = self._state.breaches.get((root_fault.dataset, root_fault.finding.key))
            return breach is not None and incident.id in breach.incidents
        return any(
            cause.dataset == root_fault.dataset
            and cause.incident in (None, incident.id)
            and (
                cause.finding.key == root_fault.finding.key or not (cause.write or root_fault.write)
            )
            for breach in self._state.breaches.values()
            for cause in breach.causes
        )

    def _known(self, cause: Cause) -> Incident | None:
        """The incident that already answers for this very fault, even if that is past."""
        incident = self._state.incidents.get(cause.incident) if cause.incident else None
        if incident is None and cause.write is not None:
            # One write can be bad in several ways, and each must be made good.
            incident = next(
                (
                    one
                    for one in self._state.incidents.live.values()
                    if cause.write in one.bad_writes and cause.finding.key in one.faults
                ),
                None,
            )
        while incident is not None and incident.merged_into is not None:
            incident = self._state.incidents.get(incident.merged_into)
        return incident

    def _current(self, cause: Cause) -> Incident | None:
        broken = [one for _, one in sorted(self._state.incidents.live.items()) if one.root_faults]
        for incident in broken:
            if any(
                root_fault.dataset == cause.dataset and not root_fault.is_residual
                for root_fault in incident.root_faults
            ):
                return incident
        open_to_more = [incident for incident in broken if incident.split_by is None]
        for incident in open_to_more:
            if not set(cause.groups).isdisjoint(incident.groups):
                return incident
        for incident in open_to_more if cause.unconfirmed else ():
            if root := shared_root(incident, cause):
                self._lifecycle.reroot(incident, root)
                return incident
        return None

    def _abandoned(self, breach: Breach, cause: Cause, round_: Round) -> Incident | None:
        """An incident whose root has just turned out to be a symptom of this cause."""
        for number, keys in round_.reconsidered.items():
            incident = self._state.incidents.live.get(number)
            if incident is None or not incident.root_faults or breach.key not in keys:
                continue
            if not any(
                self.is_supported(incident, root_fault) for root_fault in incident.root_faults
            ):
                incident.root_faults, incident.bad_writes, incident.groups = [], [], ()
                self._lifecycle.reroot(incident, cause)
                return incident
        return None

    def _lately_ended(self, cause: Cause) -> Incident | None:
        since = self._state.now - SAME_INCIDENT_WITHIN
        for incident in self._state.incidents.live.values():
            is_recent = incident.is_open or (incident.restored_at or EPOCH) > since
            is_root = cause.dataset in (incident.root.dataset, *incident.roots)
            is_relapse = is_root and incident.root.is_lateness == cause.is_lateness
            if is_recent and is_relapse and not incident.merged_into:
                if not incident.root_faults:
                    incident.root, incident.common = cause, None
                self._lifecycle.reopen(incident)
                return incident
        return None

    def _has_recovered(self, root_fault: RootFault) -> bool:
        return any(
            finding.key == root_fault.finding.key and finding.status is Status.OK
            for write in self._write_history.recent(root_fault.dataset)
            if write.id != root_fault.write
            and reads.is_as_recent(write, root_fault.since, root_fault.slot, self._catalog)
            for finding in write.findings
        )
