"""An incident whose last taint was ended by a write that is then withdrawn is not resolved."""

from lineage_sentinel.incidents.lifecycle import Lifecycle
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import IncidentStatus, Milestone
from lineage_sentinel.model.writes import Write


def doubt_all_clears(write: Write, snapshot: Snapshot, lifecycle: Lifecycle) -> None:
    """Their taint is traced again. A fault in the write's own dataset comes back as a breach."""
    dataset = snapshot.write_history.dataset_of(write)
    above = snapshot.graph.upstream(dataset)
    for incident in snapshot.state.incidents.live.values():
        if incident.merged_into or incident.resolved_by or above.isdisjoint(incident.all_roots):
            continue
        if incident.resolved_at is not None and incident.resolved_at >= write.at:
            incident.status, incident.resolved_at = IncidentStatus.RESTORED, None
            text = f"a write of {dataset} that it counted on did not happen"
            lifecycle.note(incident, Milestone.REOPENED, text)
        if incident.status is IncidentStatus.RESTORED:
            snapshot.state.changes.mending.add(incident.id)
