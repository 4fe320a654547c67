"""Finding incidents among all that the store has kept."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypedDict

from lineage_sentinel.alerting import message
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.incidents import Incident, IncidentStatus, incident_number
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.queries.incidents import IncidentBriefJson, brief_document
from lineage_sentinel.queries.paging import page_of
from lineage_sentinel.queries.times import read_since
from lineage_sentinel.store.view import View

PAGE_SIZE = 25
STATUSES: dict[str, Callable[[Incident], bool]] = {
    "open": lambda incident: incident.is_open,
    "restored": lambda incident: incident.status is IncidentStatus.RESTORED,
    "resolved": lambda incident: bool(incident.resolved_at) and not incident.merged_into,
    "resolved by hand": lambda incident: incident.was_resolved_by_hand,
    "merged": lambda incident: incident.merged_into is not None,
}


class Search(NamedTuple):
    """What is left empty narrows nothing."""

    q: str = ""
    status: str = ""
    severity: str = ""
    team: str = ""
    since: str = ""
    reached_customers: bool = False
    page: int = 1


class FoundIncidentsJson(TypedDict):
    total: int
    page: int
    incidents: list[IncidentBriefJson]


def find_incidents(view: View, search: Search) -> FoundIncidentsJson:
    """The newest first. Each word must be in its id, summary or timeline, or in a name in it."""
    for name, known in (("status", list(STATUSES)), ("severity", list(Severity))):
        if (given := getattr(search, name)) and given not in known:
            raise UsageError(f"{given!r} is not a {name}: try {', '.join(known)}")
    since = read_since(search.since, view.zone, view.now) if search.since else EPOCH
    kept = filter(view.sees, reversed(view.history.incidents(since)))
    found = [incident for incident in kept if _matches(view, incident, search)]
    if number := incident_number(search.q):
        found.sort(key=lambda incident: incident.id != number)
    page, shown = page_of(found, search.page, PAGE_SIZE)
    incidents = [brief_document(view, incident) for incident in shown]
    return {"total": len(found), "page": page, "incidents": incidents}


def _matches(view: View, incident: Incident, search: Search) -> bool:
    if search.status and not STATUSES[search.status](incident):
        return False
    if search.severity not in ("", incident.severity) or search.team not in ("", incident.team):
        return False
    if search.reached_customers and not incident.impacted:
        return False
    words = search.q.casefold().split()
    text = "\n".join(_texts(view, incident)).casefold() if words else ""
    return all(word in text for word in words)


def _texts(view: View, incident: Incident) -> Iterator[str]:
    yield from (incident.label, incident.team or "", message.summary(incident, view.catalog))
    yield from (view.graph.canonical(entry.dataset).name for entry in incident.affected)
    yield from (consumer.name for consumer in view.catalog.consumers(*incident.all_roots))
    yield from (entry.text for entry in incident.timeline)
