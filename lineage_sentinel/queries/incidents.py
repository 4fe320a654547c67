"""Incidents as JSON documents."""

from lineage_sentinel.alerting import message
from lineage_sentinel.model.incidents import (
    Affected,
    Breach,
    Incident,
    IncidentStatus,
    incident_label,
)
from lineage_sentinel.queries.documents import (
    Document,
    finding_document,
    instant,
    notification_document,
)
from lineage_sentinel.queries.silences import silence_over
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.view import View


def list_incidents(view: View, status: IncidentStatus | None = None) -> Document:
    """An incident that was merged into another is listed only as part of that one."""
    incidents = (one for one in view.history.incidents() if one.merged_into is None)
    chosen = (one for one in incidents if status in (None, one.status))
    return {"incidents": [_brief(view, incident) for incident in chosen]}


def show_incident(view: View, label: str) -> Document:
    incident, catalog = view.incident(label), view.catalog
    active = {breach.key: breach for breach in view.state.breaches.under(incident.id)}
    return _brief(view, incident) | {
        "reason": incident.root.reason,
        "sections": [
            {"label": section.label, "lines": section.lines}
            for section in message.sections(incident, catalog)
        ],
        "runbook": message.runbook(incident, catalog),
        "consumers": [
            {"name": consumer.name, "tier": consumer.tier.value}
            for consumer in catalog.consumers(incident.root.dataset)
        ],
        "breaches": [
            _breach(view, one, active.get((one.dataset, one.finding.key)))
            for one in sorted(incident.affected, key=lambda one: len(one.chain))
        ],
        "timeline": [
            {"at": instant(moment.at), "what": moment.what, "text": moment.text}
            for moment in incident.timeline
        ],
        "notifications": list(
            map(notification_document, view.history.notifications(incident.label))
        ),
        "deliveries": [
            {
                "receiver": one.receiver,
                "action": str(one.action),
                "state": str(one.state),
                "attempts": one.attempts,
                "error": one.error,
            }
            for one in Outbox(view.database).states(incident.keys)
        ],
    }


def _breach(view: View, affected: Affected, active: Breach | None) -> Document:
    return {
        "dataset": affected.dataset.to_json(),
        **finding_document(affected.finding),
        "severity": affected.severity.value,
        "since": instant(affected.since),
        "active": active is not None,
        "silenced_by": silence_over(view, active.dataset) if active else None,
        "predicted": active is not None and active.predicted,
        "fix_by": instant(active.fix_by) if active and active.predicted else None,
        "evidence": [
            {"dataset": link.dataset.to_json(), "note": link.note} for link in affected.chain
        ],
    }


def _brief(view: View, incident: Incident) -> Document:
    canonical = view.graph.canonical
    affected = dict.fromkeys(canonical(one.dataset) for one in incident.affected)
    active = view.state.breaches.under(incident.id)
    return {
        "id": incident.label,
        "status": incident.status.value,
        "severity": incident.severity.value,
        "team": incident.team,
        "root": canonical(incident.root.dataset).to_json(),
        "unconfirmed": incident.root.unconfirmed,
        "summary": message.summary(incident, view.catalog),
        "affected": [dataset.to_json() for dataset in sorted(affected)],
        "customer_impacting": bool(incident.impacted),
        "impacted": list(incident.impacted),
        "found_by": incident.found_by,
        "common_cause": incident.common,
        "silenced": bool(active) and all(silence_over(view, one.dataset) for one in active),
        "predicted": bool(active) and all(one.predicted for one in active),
        "opened_at": instant(incident.opened_at),
        "restored_at": instant(incident.restored_at),
        "resolved_at": instant(incident.resolved_at),
        "acknowledged_by": incident.acknowledged_by,
        "merged_into": incident_label(incident.merged_into) if incident.merged_into else None,
    }
