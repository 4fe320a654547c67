"""Takes back the good news of a write that is withdrawn."""

from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import Breach, IncidentStatus, Milestone
from lineage_sentinel.model.writes import Write


def break_again(breach: Breach, snapshot: Snapshot, incidents: IncidentManager) -> None:
    """The write had seemed to clear it, and so to restore the incidents whose root it is at."""
    for cause in breach.causes:
        incident = snapshot.state.incidents.get(cause.incident) if cause.incident else None
        if incident is None or incident.merged_into or incident.resolved_by:
            cause.incident = None
        elif cause.dataset == breach.dataset:
            incidents.lifecycle.reopen(incident)
            incidents.assigner.add_root(incident, cause, breach)
    incidents.breaches.refile(breach, breach.causes)


def doubt_all_clears(write: Write, snapshot: Snapshot, incidents: IncidentManager) -> None:
    """It may have seemed to end the last of an incident's taint, which is traced again."""
    dataset = snapshot.write_history.dataset_of(write)
    reached_from = snapshot.graph.upstream(dataset) | {dataset}
    for incident in snapshot.state.incidents.live.values():
        is_closed = incident.merged_into or incident.resolved_by
        if is_closed or reached_from.isdisjoint(incident.all_roots):
            continue
        if incident.resolved_at is not None and incident.resolved_at >= write.at:
            incident.status, incident.resolved_at = IncidentStatus.RESTORED, None
            text = f"a write of {dataset} that it counted on did not happen"
            incidents.lifecycle.note(incident, Milestone.REOPENED, text)
        if incident.status is IncidentStatus.RESTORED:
            snapshot.state.changes.mending.add(incident.id)
