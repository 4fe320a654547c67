"""Rule 4: one root, one incident.

Causes that share a group are one root: the outputs of one run or one job, and the members of a
cycle. A group's name is stored with its incident, so its spelling must not change.
"""

from lineage_sentinel.lineage.graph import Graph
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Breach, Cause, Incident, RootFault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import thresholds

_RUN = "run "


def groups_of_write(write: Write, graph: Graph) -> tuple[str, ...]:
    dataset, groups = graph.canonical(write.dataset), []
    if write.run_id is not None and write.job is not None:
        groups.append(f"{_RUN}{write.job.namespace} {write.job.name} {write.run_id}")
    if cycle := graph.cycle(dataset):
        groups.append(f"cycle {' '.join(min(dataset, *cycle))}")
    return tuple(groups)


def is_of_a_run(group: str) -> bool:
    return group.startswith(_RUN)


def groups_of_job(dataset: Name, graph: Graph) -> tuple[str, ...]:
    job = graph.producer(dataset)
    return (f"job {job.key.namespace} {job.key.name}",) if job else ()


def groups_of_error(erring: Breach, snapshot: Snapshot) -> tuple[str, ...]:
    """A warehouse that cannot be reached fails the checks of all its tables in the same words."""
    dataset, error = erring.dataset, erring.finding.detail.partition(": ")[2]
    return (f"error {dataset.namespace} {snapshot.catalog.owner(dataset)} {error}",)


def inlined_by_failures_alone(failed: Name, snapshot: Snapshot) -> list[str]:
    """The ephemeral models in a failed one that no model of its build has run well on.

    An error in one fails every model that it is compiled into.
    """
    graph = snapshot.graph
    job, inlined = graph.producer(failed), set(graph.facts(failed).inlines)
    run = snapshot.state.runs.get(job.tries[-1].run) if inlined and job and job.tries else None
    if run is None:
        return []
    for dataset in graph.datasets:
        last = snapshot.write_history.latest(dataset)
        if last is not None and last.batch == run.events[-1].parent_id:
            inlined.difference_update(graph.facts(dataset).inlines)
    return sorted(inlined)


def groups_of_inlined(models: list[str], failed: Name, snapshot: Snapshot) -> tuple[str, ...]:
    """Another error, or another team's model, may be a fault of its own, and keeps its page."""
    job, owner = snapshot.graph.producer(failed), snapshot.catalog.owner(failed)
    error = job.tries[-1].error if job else None
    return tuple(f"inlined {failed.namespace} {name} {owner} {error}" for name in models)


def incident_of_fault(cause: Cause, state: State) -> Incident | None:
    """The incident that already answers for this very fault, even if it has ended."""
    incident = state.incidents.get(cause.incident) if cause.incident else None
    if incident is None and cause.write is not None:
        # One write can be bad in several ways, and each must be put right.
        candidates = state.incidents.blaming(cause.write)
        incident = next((one for one in candidates if one.has_had_fault(cause.finding.key)), None)
    while incident is not None and incident.merged_into is not None:
        incident = state.incidents.get(incident.merged_into)
    return incident


def incident_at_root(cause: Cause, state: State) -> Incident | None:
    """Of the incidents whose root is broken now, the one at this dataset, or else in its group."""
    for incident in state.incidents.broken_at(cause.dataset):
        if incident.has_broken_root(cause.dataset):
            return incident
    grouped = (incident for group in cause.groups for incident in state.incidents.in_group(group))
    broken = (incident for incident in grouped if incident.root_faults and not incident.split_by)
    return min(broken, key=lambda incident: incident.id, default=None)


def incident_relapsing(cause: Cause, state: State) -> Incident | None:
    """One at the same root that has not ended, or ended only just now with the same fault."""
    since = state.now - thresholds.SAME_INCIDENT_WITHIN
    for incident in state.incidents.rooted_at(cause.dataset):
        is_closed = incident.merged_into or incident.expected_by
        if is_closed or incident.root.is_lateness != cause.is_lateness:
            continue
        has_just_ended = (incident.restored_at or EPOCH) > since
        if incident.is_open or (has_just_ended and is_same_fault(cause, incident)):
            return incident
    return None


def is_same_fault(cause: Cause, incident: Incident) -> bool:
    """Of a cause at its root. Being late and having failed are one fault."""
    ours, theirs = incident.root.finding, cause.finding
    is_same_column = (ours.column or "").lower() == (theirs.column or "").lower()
    # Two checks may see one fault, but two tests of no known kind have nothing in common.
    is_alike = incident.has_had_fault(theirs.key) or (
        is_same_column and ours.fault is not Fault.UNKNOWN
    )
    return cause.is_lateness or (ours.fault is theirs.fault and is_alike)


def group_below(vouched: Write) -> str:
    """Tables that still fail below a write that a person has vouched for are one root."""
    return f"below write {vouched.id}"


def is_still_a_cause(fault: RootFault, incident: Incident, state: State) -> bool:
    """A root counts as broken only while some breach is traced to it."""
    if fault.is_residual:
        breach = state.breaches.get((fault.dataset, fault.finding.key))
        return breach is not None and incident.id in breach.incidents
    return state.breaches.any_caused_by(fault, incident.id)
