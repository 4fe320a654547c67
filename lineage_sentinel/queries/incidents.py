"""Incidents as JSON documents."""

from typing import TypedDict

from lineage_sentinel.alerting import message
from lineage_sentinel.model.incidents import (
    Affected,
    Breach,
    Incident,
    IncidentStatus,
    incident_label,
)
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.queries import documents
from lineage_sentinel.queries.next_up import sections_now
from lineage_sentinel.queries.silences import SilenceJson, silence_document, silence_over, silencer
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.view import View


class IncidentRowJson(TypedDict):
    id: str
    standing: str  # its status as people are shown it
    severity: str
    team: str | None
    root: NameJson
    summary: str
    customer_impacting: bool
    opened_at: str
    restored_at: str | None
    acknowledged_by: str | None
    silenced: bool


class IncidentBriefJson(IncidentRowJson):
    status: str
    unconfirmed: bool
    affected: list[NameJson]
    impacted: list[str]
    found_by: str | None
    common_cause: str | None
    predicted: bool
    resolved_at: str | None
    merged_into: str | None
    warning: str | None  # if it was resolved by hand


IncidentsJson = TypedDict("IncidentsJson", {"incidents": list[IncidentBriefJson]})
LinkJson = TypedDict("LinkJson", {"dataset": NameJson, "note": str})


class DeliveryJson(TypedDict):
    receiver: str
    action: str
    state: str
    attempts: int
    error: str | None


class BreachJson(documents.FindingJson):
    dataset: NameJson
    severity: str
    since: str
    active: bool
    silenced_by: str | None
    predicted: bool
    fix_by: str | None
    evidence: list[LinkJson]


class IncidentJson(IncidentBriefJson, documents.WhereJson):
    reason: str
    changes: list[documents.ChangeJson]
    expected_by: str | None
    silence: SilenceJson | None
    sections: list[documents.SectionJson]
    runbook: str | None
    consumers: list[documents.ConsumerJson]
    breaches: list[BreachJson]
    timeline: list[documents.TimelineJson]
    notifications: list[documents.NotificationJson]
    deliveries: list[DeliveryJson]


def list_incidents(view: View, status: IncidentStatus | None = None) -> IncidentsJson:
    """An incident that was merged into another is listed only as part of that one."""
    incidents = (incident for incident in view.history.incidents() if incident.merged_into is None)
    incidents = (incident for incident in incidents if view.sees(incident))
    chosen = (incident for incident in incidents if status in (None, incident.status))
    return {"incidents": [brief_document(view, incident) for incident in chosen]}


def show_incident(view: View, label: str) -> IncidentJson:
    incident, catalog = view.incident(label), view.catalog
    consumers = catalog.consumers(incident.root.dataset)
    sent = view.history.notifications(incident.label)
    active = {breach.key: breach for breach in view.state.breaches.under(incident.id)}
    silence = silencer(view, incident)
    return {
        **_brief(view, incident, silence),
        "reason": incident.root.reason,
        **documents.where_document(next((found for _, found in incident.locations), None)),
        "changes": documents.change_documents(incident.onset_changes, catalog.rules),
        "expected_by": incident.expected_by,
        "sections": documents.section_documents(sections_now(view, incident, silence)),
        "silence": silence_document(view, silence) if silence else None,
        "runbook": message.runbook(incident, catalog),
        "consumers": list(map(documents.consumer_document, consumers)),
        "breaches": [
            _breach(view, incident, breach, active.get(breach.key))
            for breach in sorted(incident.affected, key=lambda breach: breach.depth)
        ],
        "timeline": documents.timeline_documents(incident.timeline),
        "notifications": list(map(documents.notification_document, sent)),
        "deliveries": [
            {
                "receiver": delivery.receiver,
                "action": str(delivery.action),
                "state": str(delivery.state),
                "attempts": delivery.attempts,
                "error": delivery.error,
            }
            for delivery in Outbox(view.database).states(incident.keys)
        ],
    }


def _breach(view: View, incident: Incident, breach: Affected, active: Breach | None) -> BreachJson:
    silence = active and silence_over(view, active, incident)
    return {
        "dataset": breach.dataset.to_json(),
        **documents.finding_document(breach.finding),
        "severity": breach.severity.value,
        "since": breach.since.isoformat(),
        "active": active is not None,
        "silenced_by": silence.label if silence else None,
        "predicted": active is not None and active.predicted,
        "fix_by": documents.instant(active.fix_by) if active and active.predicted else None,
        "evidence": [
            {"dataset": link.dataset.to_json(), "note": link.told}
            for link in message.chain_of(breach, incident, view.catalog)
        ],
    }


def brief_document(view: View, incident: Incident) -> IncidentBriefJson:
    return _brief(view, incident, silencer(view, incident))


def _brief(view: View, incident: Incident, silence: Silence | None) -> IncidentBriefJson:
    canonical = view.graph.canonical
    affected = dict.fromkeys(canonical(breach.dataset) for breach in incident.affected)
    active = view.state.breaches.under(incident.id)
    return {
        "id": incident.label,
        "status": incident.status.value,
        "standing": incident.standing,
        "warning": _warning(incident),
        "severity": incident.severity.value,
        "team": incident.team,
        "root": canonical(incident.root.dataset).to_json(),
        "unconfirmed": incident.root.unconfirmed,
        "summary": message.summary(incident, view.catalog),
        "affected": [dataset.to_json() for dataset in sorted(affected)],
        "customer_impacting": bool(incident.impacted),
        "impacted": list(incident.impacted),
        "found_by": incident.found_by,
        "common_cause": message.common_cause(common) if (common := incident.common_cause) else None,
        "silenced": silence is not None,
        "predicted": bool(active) and all(breach.predicted for breach in active),
        "opened_at": incident.opened_at.isoformat(),
        "restored_at": documents.instant(incident.restored_at),
        "resolved_at": documents.instant(incident.resolved_at),
        "acknowledged_by": incident.acknowledged_by,
        "merged_into": incident_label(incident.merged_into) if incident.merged_into else None,
    }


def _warning(incident: Incident) -> str | None:
    if not incident.was_resolved_by_hand:
        return None
    if incident.root_faults:
        return f"{incident.resolved_by} resolved it, but its root is still broken."
    return f"{incident.resolved_by} resolved it before anything showed that its data was repaired."
