"""The JSON API: the same documents that the command line prints with `--json`."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request
from msgspec.structs import replace
from pydantic import BaseModel, ConfigDict, Field

from lineage_sentinel.model.commands import Acknowledge, Command, Merge, Open, Resolve, Split
from lineage_sentinel.model.incidents import IncidentStatus
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.queries import actions, digest, incidents, lineage, plans
from lineage_sentinel.queries.documents import Document, outcome_document
from lineage_sentinel.queries.times import read_since
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.pages.slow import copied_view

UNNAMED, UNNAMED_ON_A_PAGE = "api", "web"
Words = Annotated[str, Field(max_length=2000, pattern=r"\S")]


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: str = Field(
        UNNAMED, min_length=1, max_length=200, description="Who asks; with tokens, on whose behalf"
    )


class Resolving(Signed):
    reason: str = Field("", max_length=2000)


class OnDataset(Signed):
    name: Words
    namespace: Words | None = None


class Opening(OnDataset):
    reason: Words
    found_by: Words = "person"
    since: Words | None = None
    severity: Severity = Severity.P2


class Merging(Signed):
    into: Words


def carry_out(request: Request, command: Command) -> Document:
    """In the name of the request's token, whatever the request says of itself."""
    if operator := request.state.operator:
        given = getattr(command, "by", operator)
        is_own = given in (operator, UNNAMED, UNNAMED_ON_A_PAGE)
        command = replace(command, by=operator if is_own else f"{operator} (for {given})")
    service: Service = request.app.state.service
    outcome = service.carry_out(command)
    if not outcome.done:
        raise HTTPException(409, outcome.message)
    return outcome_document(outcome)


def dataset_of(service: Service, act: OnDataset) -> Name:
    with service.view() as view:
        return view.dataset(act.name, act.namespace)


def incident_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/incidents", tags=["incidents"])

    def label_of(incident: str) -> str:
        with service.view() as view:
            return view.incident(incident).label

    @routes.get("")
    def list_incidents(status: IncidentStatus | None = None) -> Document:
        with service.view() as view:
            return incidents.list_incidents(view, status)

    @routes.get("/{incident}")
    def show_incident(incident: str) -> Document:
        with service.view() as view:
            return incidents.show_incident(view, incident)

    @routes.get("/{incident}/plan")
    def backfill_plan(incident: str) -> Document:
        return plans.backfill_plan(copied_view(service), incident)

    @routes.get("/{incident}/backfill")
    def backfill_status(incident: str) -> Document:
        view = copied_view(service)
        return plans.backfill_status(view, plans.scope_called(view, incident))

    @routes.post("/{incident}/ack")
    def acknowledge(request: Request, incident: str, act: Signed) -> Document:
        return carry_out(request, Acknowledge(act.by, label_of(incident)))

    @routes.post("/{incident}/resolve")
    def resolve(request: Request, incident: str, act: Resolving) -> Document:
        return carry_out(request, Resolve(act.by, label_of(incident), act.reason))

    @routes.post("")
    def open_incident(request: Request, act: Opening) -> Document:
        zone = service.project.rules.zone
        since = read_since(act.since, zone, service.clock()) if act.since else None
        dataset = dataset_of(service, act)
        return carry_out(
            request, Open(act.by, dataset, act.reason, act.found_by, act.severity, since)
        )

    @routes.post("/{incident}/split")
    def split(request: Request, incident: str, act: OnDataset) -> Document:
        return carry_out(request, Split(act.by, label_of(incident), dataset_of(service, act)))

    @routes.post("/{incident}/merge")
    def merge(request: Request, incident: str, act: Merging) -> Document:
        return carry_out(request, Merge(act.by, label_of(incident), label_of(act.into)))

    return routes


def action_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["incidents"])

    @routes.get("/actions")
    def list_actions(
        before: Annotated[int | None, Query(ge=1, le=2**53, description="An action's id")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Document:
        """What operators have asked for, the newest first, and who asked."""
        return actions.list_actions(service.database, before, limit)

    return routes


def dataset_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["datasets"])

    @routes.get("/datasets/lineage")
    def dataset_lineage(
        name: str, namespace: str | None = None, depth: Annotated[int | None, Query(ge=1)] = None
    ) -> Document:
        with service.view() as view:
            return lineage.lineage(view, view.dataset(name, namespace), depth)

    @routes.get("/reports/digest")
    def digest_report(team: str | None = None) -> Document:
        with service.view() as view:
            return digest.preview_digests(view, team)

    return routes
