"""Overviews for on-call: what needs a person now, digests, who did what, and rejected events."""

from collections.abc import Iterable
from typing import TypedDict

import msgspec

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.digest import digests
from lineage_sentinel.config.last_good import may_be_stored
from lineage_sentinel.config.problems import Problem
from lineage_sentinel.model.errors import NotFoundError
from lineage_sentinel.model.incidents import Incident, IncidentStatus
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.queries.documents import NotificationJson, instant, notification_document
from lineage_sentinel.queries.incidents import IncidentRowJson
from lineage_sentinel.queries.permissions import is_about_own
from lineage_sentinel.queries.quarantine import QuarantinesJson, list_quarantines
from lineage_sentinel.queries.repairs import RepairJson, unfinished_repairs
from lineage_sentinel.queries.silences import SilencesJson, list_silences, silencer
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import LoggedCommand, actions
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View

_ACTIONS_AT_ONCE = 1_000
RejectionJson = TypedDict("RejectionJson", {"at": str, "origin": str, "reason": str, "text": str})
RejectionsJson = TypedDict("RejectionsJson", {"rejections": list[RejectionJson]})
DigestsJson = TypedDict("DigestsJson", {"digests": list[NotificationJson]})


class MistakeJson(TypedDict):
    file: str
    line: int | None
    message: str
    stops_a_restart: bool


class NowJson(QuarantinesJson, SilencesJson):
    mistakes: list[MistakeJson]  # in the project's files
    datasets: int
    open: list[IncidentRowJson]
    restored: list[IncidentRowJson]
    resolved_by_hand: list[IncidentRowJson]  # for a day, and for as long as the root is broken
    repairs: list[RepairJson]


class ActionJson(TypedDict):
    id: int
    at: str
    by: str
    action: str
    incident: str | None
    dataset: NameJson | None
    reason: str | None
    done: bool | None
    message: str | None


ActionsJson = TypedDict("ActionsJson", {"actions": list[ActionJson]})


def now_summary(view: View, mistakes: Iterable[Problem] = ()) -> NowJson:
    """Incidents come worst first, and those that nobody has taken before the rest."""
    live = [found for found in view.state.incidents.live.values() if found.merged_into is None]
    live = list(filter(view.sees, live))
    live.sort(key=lambda found: (found.severity, found.acknowledged_by is not None, -found.id))
    restored = (incident for incident in live if incident.status is IncidentStatus.RESTORED)
    return {
        "datasets": len(view.own_datasets),
        "open": [_row(view, incident) for incident in live if incident.is_open],
        "restored": [_row(view, incident) for incident in restored],
        "resolved_by_hand": [_row(view, found) for found in live if found.was_resolved_by_hand],
        "repairs": unfinished_repairs(view),
        "mistakes": [
            {"file": file, "line": line, "message": why, "stops_a_restart": not may_be_stored(file)}
            for file, line, why in view.problems_shown(mistakes)
        ],
        **list_quarantines(view),
        **list_silences(view),
    }


def _row(view: View, incident: Incident) -> IncidentRowJson:
    return {
        "id": incident.label,
        "standing": incident.standing,
        "severity": incident.severity.value,
        "team": incident.team,
        "root": view.graph.canonical(incident.root.dataset).to_json(),
        "summary": message.summary(incident, view.catalog),
        "customer_impacting": bool(incident.impacted),
        "opened_at": incident.opened_at.isoformat(),
        "restored_at": instant(incident.restored_at),
        "acknowledged_by": incident.acknowledged_by,
        "silenced": silencer(view, incident) is not None,
    }


def preview_digests(view: View, team: str | None) -> DigestsJson:
    """The digests as they would read if they went out now."""
    catalog = view.catalog
    found = digests(catalog, view.now)
    teams = {*catalog.rules.teams, *(digest.team for digest in found if digest.team)}
    view.need_team(team)
    if team is not None and team not in teams:
        known = f"; there are {', '.join(sorted(teams))}" if teams else ""
        raise NotFoundError(f"there is no team {team}{known}")
    seen = (digest for digest in found if digest.team in view.teams)
    wanted = (digest for digest in seen if team in (None, digest.team))
    return {"digests": list(map(notification_document, wanted))}


def list_actions(database: Database, before: int | None, limit: int) -> ActionsJson:
    return {"actions": [_action(action) for action in actions(database, before, limit)]}


def list_own_actions(view: View, before: int | None, limit: int) -> ActionsJson:
    """For someone who is limited to some teams. It may have to read far back."""
    found: list[ActionJson] = []
    while len(found) < limit and (page := actions(view.database, before, _ACTIONS_AT_ONCE)):
        before = page[-1].position
        found += (_action(action) for action in page if is_about_own(action.command, view))
    return {"actions": found[:limit]}


def _action(action: LoggedCommand) -> ActionJson:
    given = msgspec.to_builtins(action.command)
    dataset = getattr(action.command, "dataset", None)
    return {
        "id": action.position,
        "at": action.at.isoformat(),
        "by": given["by"],
        "action": given["entry"],
        "incident": given.get("incident"),
        "dataset": dataset and dataset.to_json(),
        "reason": given.get("reason"),
        "done": action.outcome.done if action.outcome else None,
        "message": action.outcome.message if action.outcome else None,
    }


def list_rejections(database: Database, limit: int) -> RejectionsJson:
    rejections: list[RejectionJson] = [
        {"at": at.isoformat(), "origin": event.origin, "reason": event.reason, "text": event.text}
        for at, event in Log(database).rejections(limit)
    ]
    return {"rejections": rejections}
