"""The JSON API: the same documents that the command line prints with `--json`."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from msgspec import structs
from pydantic import BaseModel, ConfigDict, Field

from lineage_sentinel.model.commands import (
    Acknowledge,
    Command,
    Expected,
    Merge,
    Open,
    Resolve,
    Split,
)
from lineage_sentinel.model.incidents import IncidentStatus
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.queries import datasets, evidence, incidents, lineage, on_call, plans
from lineage_sentinel.queries.documents import OutcomeJson, outcome_document
from lineage_sentinel.queries.permissions import within
from lineage_sentinel.queries.times import read_since
from lineage_sentinel.queries.trust import TrustJson
from lineage_sentinel.server.answers import as_json
from lineage_sentinel.server.asker import ASKERS_TEAMS
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.identity import Identity
from lineage_sentinel.web.trust import trust_of

UNNAMED, UNNAMED_ON_A_PAGE = "api", "web"
Words = Annotated[str, Field(max_length=2000, pattern=r"\S")]


class DocumentRouter(APIRouter):
    """Its routes send documents as they are built.

    Left alone, FastAPI would validate, filter and reorder each by the route's return type.
    """

    def add_api_route(self, *args: Any, **options: Any) -> None:
        options["response_model"] = dict[str, Any]
        super().add_api_route(*args, **options)


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    by: str = Field(
        UNNAMED, min_length=1, max_length=200, description="Who asks; with tokens, on whose behalf"
    )


class Resolving(Signed):
    reason: str = Field("", max_length=2000)


class Expecting(Signed):
    reason: Words


class OnDataset(Signed):
    name: Words
    namespace: Words | None = None


class Opening(OnDataset):
    reason: Words
    found_by: Words = "person"
    since: Words | None = None
    severity: Severity = Severity.P2


class Merging(Resolving):
    into: Words


def carry_out(request: Request, command: Command) -> OutcomeJson:
    """Records the token's or the session's name as who acted, whatever name the request gives."""
    service: Service = request.app.state.service
    identity: Identity = request.state.identity
    if (teams := identity.teams_for("operate")).is_limited:
        with service.view() as view:
            command = within(teams, command, view)
    if operator := identity.name:
        given = getattr(command, "by", operator)
        is_own = given in (operator, UNNAMED, UNNAMED_ON_A_PAGE)
        command = structs.replace(command, by=operator if is_own else f"{operator} (for {given})")
    outcome = service.carry_out(command)
    if not outcome.done:
        raise HTTPException(409, outcome.message)
    return outcome_document(outcome)


def worked_out(service: Service, question: Callable[..., object], *args: object) -> Response:
    """A report or a plan, from the process that keeps such work away from the engine."""
    return Response(service.questions.ask(as_json, question, *args), media_type="application/json")


def label_of(service: Service, incident: str) -> str:
    with service.view() as view:
        return view.incident(incident).label


def dataset_of(service: Service, act: OnDataset) -> Name:
    with service.view() as view:
        return view.dataset(act.name, act.namespace)


def incident_routes(service: Service) -> APIRouter:
    routes = DocumentRouter(prefix="/incidents", tags=["incidents"])

    @routes.get("")
    def list_incidents(status: IncidentStatus | None = None) -> incidents.IncidentsJson:
        with service.view() as view:
            return incidents.list_incidents(view, status)

    @routes.get("/{incident}")
    def show_incident(incident: str) -> incidents.IncidentJson:
        with service.view() as view:
            return incidents.show_incident(view, incident)

    @routes.get("/{incident}/plan")
    def backfill_plan(incident: str) -> Response:
        return worked_out(service, plans.backfill_plan, incident)

    @routes.get("/{incident}/backfill")
    def backfill_status(incident: str) -> Response:
        return worked_out(service, plans.status_called, incident)

    @routes.post("/{incident}/ack")
    def acknowledge(request: Request, incident: str, act: Signed) -> OutcomeJson:
        return carry_out(request, Acknowledge(act.by, label_of(service, incident)))

    @routes.post("/{incident}/resolve")
    def resolve(request: Request, incident: str, act: Resolving) -> OutcomeJson:
        return carry_out(request, Resolve(act.by, label_of(service, incident), act.reason))

    @routes.post("/{incident}/expected")
    def expected(request: Request, incident: str, act: Expecting) -> OutcomeJson:
        return carry_out(request, Expected(act.by, label_of(service, incident), act.reason))

    @routes.post("")
    def open_incident(request: Request, act: Opening) -> OutcomeJson:
        zone = service.project.rules.zone
        since = read_since(act.since, zone, service.clock()) if act.since else None
        dataset = dataset_of(service, act)
        command = Open(act.by, dataset, act.reason, act.found_by, act.severity, since)
        return carry_out(request, command)

    @routes.post("/{incident}/split")
    def split(request: Request, incident: str, act: OnDataset) -> OutcomeJson:
        label = label_of(service, incident)
        return carry_out(request, Split(act.by, label, dataset_of(service, act)))

    @routes.post("/{incident}/merge")
    def merge(request: Request, incident: str, act: Merging) -> OutcomeJson:
        label = label_of(service, incident)
        return carry_out(request, Merge(act.by, label, label_of(service, act.into), act.reason))

    return routes


def query_routes(service: Service) -> APIRouter:
    routes = DocumentRouter()

    @routes.get("/datasets/lineage", tags=["datasets"])
    def dataset_lineage(
        name: str, namespace: str | None = None, depth: Annotated[int | None, Query(ge=1)] = None
    ) -> lineage.LineageJson:
        with service.view() as view:
            return lineage.lineage(view, view.dataset(name, namespace), depth)

    @routes.get("/reports/digest", tags=["datasets"])
    def digest_report(team: str | None = None) -> Response:
        return worked_out(service, on_call.preview_digests, team)

    @routes.get("/actions", tags=["incidents"])
    def list_actions(
        before: Annotated[int | None, Query(ge=1, le=2**53, description="An action's id")] = None,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> on_call.ActionsJson:
        """What operators have asked for, the newest first, and who asked."""
        if ASKERS_TEAMS.get().is_limited:
            return service.questions.ask(on_call.list_own_actions, before, limit)
        return on_call.list_actions(service.database, before, limit)

    return routes


def document_routes(service: Service) -> APIRouter:
    """The documents that pages show and no command prints."""
    routes = DocumentRouter(prefix="/api/v1")

    @routes.get("/now", tags=["incidents"])
    def now_summary() -> on_call.NowJson:
        with service.view() as view:
            return on_call.now_summary(view, service.mistakes)

    @routes.get("/incidents/{incident}/evidence", tags=["incidents"])
    def incident_evidence(incident: str) -> evidence.EvidenceJson:
        with service.view() as view:
            return evidence.incident_evidence(view, incident)

    @routes.get("/datasets", tags=["datasets"])
    def find_datasets(q: str = "", page: int = 1) -> datasets.FoundJson:
        with service.view() as view:
            return datasets.find_datasets(view, q, page)

    @routes.get("/datasets/trust", tags=["datasets"])
    def dataset_trust(name: str, namespace: str | None = None) -> TrustJson:
        """Whether it is held, in breach, built from bad data, late, unchecked or good, and why."""
        with service.view() as view:
            dataset = view.dataset(name, namespace, or_input=True)
        return trust_of(service, [dataset.to_json()])[0]

    @routes.get("/datasets/history", tags=["datasets"])
    def dataset_history(name: str, namespace: str | None = None) -> datasets.HistoryJson:
        with service.view() as view:
            return datasets.dataset_history(view, view.dataset(name, namespace))

    return routes
