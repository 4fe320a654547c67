"""All that needs a person now, or is being kept from one."""

from lineage_sentinel.alerting import message
from lineage_sentinel.model.incidents import Incident, IncidentStatus
from lineage_sentinel.queries.documents import Document, instant
from lineage_sentinel.queries.quarantine import list_quarantines
from lineage_sentinel.queries.silences import list_silences
from lineage_sentinel.store.view import View


def now_summary(view: View) -> Document:
    """Incidents come worst first, and those that nobody has taken before the rest."""
    live = [one for one in view.snapshot.state.incidents.live.values() if one.merged_into is None]
    live.sort(key=lambda one: (one.severity, one.acknowledged_by is not None, -one.id))
    return {
        "datasets": len(view.snapshot.graph.datasets),
        "open": [_row(view, one) for one in live if one.is_open],
        "restored": [_row(view, one) for one in live if one.status is IncidentStatus.RESTORED],
        **list_quarantines(view),
        **list_silences(view),
    }


def _row(view: View, incident: Incident) -> Document:
    return {
        "id": incident.label,
        "severity": incident.severity.value,
        "team": incident.team,
        "summary": message.summary(incident, view.snapshot.catalog),
        "customer_impacting": bool(incident.impacted),
        "opened_at": instant(incident.opened_at),
        "restored_at": instant(incident.restored_at),
        "acknowledged_by": incident.acknowledged_by,
    }
