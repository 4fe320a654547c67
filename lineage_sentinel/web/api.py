"""The JSON API: the same documents that the command line prints with `--json`."""

from dataclasses import replace
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from lineage_sentinel.model.commands import Acknowledge, Command, Merge, Open, Resolve, Split
from lineage_sentinel.model.incidents import IncidentStatus
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.queries import datasets, evidence, incidents, lineage, on_call, plans
from lineage_sentinel.queries.documents import Document, outcome_document
from lineage_sentinel.queries.times import read_since
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.records import collector_paused
from lineage_sentinel.store.view import View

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
        command = msgspec.structs.replace(
            command, by=operator if is_own else f"{operator} (for {given})"
        )
    service: Service = request.app.state.service
    outcome = service.carry_out(command)
    if not outcome.done:
        raise HTTPException(409, outcome.message)
    return outcome_document(outcome)


def copied_view(service: Service) -> View:
    """For work that grows with the history, which the engine must not wait for."""
    with collector_paused():
        return replace(View.load(service.project, service.database), now=service.clock())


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
        return on_call.list_actions(service.database, before, limit)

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
            return on_call.preview_digests(view, team)

    return routes


def document_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/api/v1")

    @routes.get("/now", tags=["incidents"])
    def now_summary() -> Document:
        with service.view() as view:
            return on_call.now_summary(view)

    @routes.get("/incidents/{incident}/evidence", tags=["incidents"])
    def incident_evidence(incident: str) -> Document:
        with service.view() as view:
            return evidence.incident_evidence(view, incident)

    @routes.get("/datasets", tags=["datasets"])
    def find_datasets(q: str = "") -> Document:
        with service.view() as view:
            return datasets.find_datasets(view, q)

    @routes.get("/datasets/history", tags=["datasets"])
    def dataset_history(name: str, namespace: str | None = None) -> Document:
        with service.view() as view:
            return datasets.dataset_history(view, view.dataset(name, namespace))

    return routes
