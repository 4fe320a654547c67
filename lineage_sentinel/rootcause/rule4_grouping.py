"""Rule 4: one root, one incident.

Causes that share a group are one root: the outputs of one run or one job, and the members of a
cycle. A group's name is stored with its incident, so its spelling must not change.
"""

from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.model.incidents import Cause, Incident, RootFault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import thresholds


def groups_of_write(write: Write, graph: Graph) -> tuple[str, ...]:
    dataset, groups = graph.canonical(write.dataset), []
    if write.run_id is not None and write.job is not None:
        groups.append(f"run {write.job.namespace} {write.job.name} {write.run_id}")
    if cycle := graph.cycle(dataset):
        groups.append(f"cycle {' '.join(min(dataset, *cycle))}")
    return tuple(groups)


def groups_of_job(dataset: Name, graph: Graph) -> tuple[str, ...]:
    job = graph.producer(dataset)
    return (f"job {job.key.namespace} {job.key.name}",) if job else ()


def incident_of_fault(cause: Cause, state: State) -> Incident | None:
    """The incident that already answers for this very fault, even if it has ended."""
    incident = state.incidents.get(cause.incident) if cause.incident else None
    if incident is None and cause.write is not None:
        # One write can be bad in several ways, and each must be put right.
        for candidate in state.incidents.live.values():
            if cause.write in candidate.bad_writes and cause.finding.key in candidate.faults:
                incident = candidate
                break
    while incident is not None and incident.merged_into is not None:
        incident = state.incidents.get(incident.merged_into)
    return incident


def incident_at_root(cause: Cause, broken: list[Incident]) -> Incident | None:
    """Of the incidents whose root is broken now, the one at this dataset, or else in its group."""
    for incident in broken:
        if cause.dataset in incident.broken_roots:
            return incident
    for incident in broken:
        if incident.split_by is None and not set(cause.groups).isdisjoint(incident.groups):
            return incident
    return None


def incident_relapsing(cause: Cause, state: State) -> Incident | None:
    """One that ended only just now, at the same root and of the same kind: late, or bad."""
    since = state.now - thresholds.SAME_INCIDENT_WITHIN
    for incident in state.incidents.live.values():
        is_recent = incident.is_open or (incident.restored_at or EPOCH) > since
        is_root = cause.dataset in incident.all_roots
        is_same_kind = incident.root.is_lateness == cause.is_lateness
        if is_recent and is_root and is_same_kind and not incident.merged_into:
            return incident
    return None


def is_still_a_cause(fault: RootFault, incident: Incident, state: State) -> bool:
    """A root counts as broken only while some breach is traced to it."""
    if fault.is_residual:
        breach = state.breaches.get((fault.dataset, fault.finding.key))
        return breach is not None and incident.id in breach.incidents
    causes = state.breaches.causes_at(fault.dataset)
    return any(
        cause.incident in (None, incident.id)
        and (cause.finding.key == fault.finding.key or not (cause.write or fault.write))
        for cause in causes
    )
