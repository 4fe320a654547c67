"""Overviews for on-call: what needs a person now, the next digests, and who did what."""

import msgspec

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.digest import digests
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.incidents import Incident, IncidentStatus
from lineage_sentinel.queries.documents import Document, instant, notification_document
from lineage_sentinel.queries.quarantine import list_quarantines
from lineage_sentinel.queries.silences import list_silences
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history_queries import LoggedCommand, actions
from lineage_sentinel.store.view import View


def now_summary(view: View) -> Document:
    """Incidents come worst first, and those that nobody has taken before the rest."""
    live = [one for one in view.state.incidents.live.values() if one.merged_into is None]
    live.sort(key=lambda one: (one.severity, one.acknowledged_by is not None, -one.id))
    return {
        "datasets": len(view.graph.datasets),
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
        "summary": message.summary(incident, view.catalog),
        "customer_impacting": bool(incident.impacted),
        "opened_at": instant(incident.opened_at),
        "restored_at": instant(incident.restored_at),
        "acknowledged_by": incident.acknowledged_by,
    }


def preview_digests(view: View, team: str | None) -> Document:
    catalog = view.catalog
    found = digests(catalog, view.now)
    teams = {*catalog.rules.teams, *(one.team for one in found if one.team)}
    if team is not None and team not in teams:
        known = f"; there are {', '.join(sorted(teams))}" if teams else ""
        raise NotFoundError(f"there is no team {team}{known}")
    return {"digests": [notification_document(one) for one in found if team in (None, one.team)]}


def list_actions(database: Database, before: int | None, limit: int) -> Document:
    return {"actions": [_action(one) for one in actions(database, before, limit)]}


def _action(action: LoggedCommand) -> Document:
    given = msgspec.to_builtins(action.command)
    dataset = getattr(action.command, "dataset", None)
    return {
        "id": action.position,
        "at": instant(action.at),
        "by": given["by"],
        "action": given["entry"],
        "incident": given.get("incident"),
        "dataset": dataset and dataset.to_json(),
        "reason": given.get("reason"),
        "done": action.outcome and action.outcome.done,
        "message": action.outcome and action.outcome.message,
    }
