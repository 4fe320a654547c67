"""The writes that are held, as JSON documents."""

from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.writes import QuarantinedWrite
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.documents import Document, finding_document, instant
from lineage_sentinel.store.view import View


def list_quarantines(view: View) -> Document:
    """Oldest first."""
    return {"quarantines": [_document(view, hold) for hold in Quarantine(view.snapshot).all()]}


def incident_of(view: View, hold: QuarantinedWrite) -> str | None:
    """A hold can outlast its breach, so this asks the incidents what they have explained."""
    canonical = view.snapshot.graph.canonical
    faults = {(canonical(hold.dataset), finding.key) for finding in hold.findings}

    def explains(incident: Incident) -> bool:
        return any(
            (canonical(one.dataset), one.finding.key) in faults
            and (incident.restored_at is None or hold.since <= incident.restored_at)
            for one in incident.affected
        )

    incidents = view.snapshot.state.incidents.live
    known = [one for _, one in sorted(incidents.items()) if one.merged_into is None]
    found = [one for one in known if hold.write in one.bad_writes] or list(filter(explains, known))
    return found[0].label if found else None


def _document(view: View, hold: QuarantinedWrite) -> Document:
    return {
        "dataset": view.snapshot.graph.canonical(hold.dataset).to_json(),
        "windows": [window.to_json() for window in hold.windows],
        "since": instant(hold.since),
        "age_seconds": max(round((view.now - hold.since).total_seconds()), 0),
        "incident": incident_of(view, hold),
        "holds_back": hold.holds_back,
        "findings": list(map(finding_document, hold.findings)),
    }
