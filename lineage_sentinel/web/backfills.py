"""Approving a backfill, from a page or over the API."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from msgspec.structs import replace
from pydantic import Field

from lineage_sentinel.model.backfills import Approval
from lineage_sentinel.model.commands import ApproveBackfill
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.queries.documents import OutcomeJson
from lineage_sentinel.queries.permissions import need, within
from lineage_sentinel.queries.plans import offer_called, scope_called
from lineage_sentinel.queries.repairs import repair_of
from lineage_sentinel.runners.approval import CHANGED, NOT_ALLOWED, POLICY
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import (
    UNNAMED,
    UNNAMED_ON_A_PAGE,
    DocumentRouter,
    Signed,
    Words,
    carry_out,
)

_Steps = Annotated[list[Words], Field(max_length=1000)]


class Approving(Signed):
    fingerprint: Words = Field(description="Of the plan that was read")
    approve: bool = Field(False, description="Allows full refreshes and whole-DAG reruns")
    source_corrected: bool = False
    retry: _Steps = []
    assume_done: _Steps = []


def why_not_this_asker(request: Request) -> str | None:
    policy = request.app.state.service.project.rules.web_backfill
    if policy is None:
        return NOT_ALLOWED
    if not (request.state.identity.name or policy.without_sign_in):
        return f"this server asks nobody to sign in, and `{POLICY}` lacks `without_sign_in: true`"
    return None


def approval_of(request: Request, incident: str, by: str, approval: Approval) -> ApproveBackfill:
    """Refuses what could not start. The server that applies it checks the plan once more."""
    service: Service = request.app.state.service
    operates = request.state.identity.teams_for("operate")
    with service.view() as view:
        label = scope_called(view, view.incident(incident).label).label
        repair, begun = repair_of(view, label), view.state.backfills.get(label)
        holder, asked = begun.holder if begun else None, ApproveBackfill(by, label, approval)
        within(operates, asked, view)
    if why := why_not_this_asker(request):
        raise HTTPException(403, why)
    if not request.state.identity.name and by in (UNNAMED, UNNAMED_ON_A_PAGE):
        raise UsageError("give your name: it is recorded with the approval")
    if repair and repair["state"] in ("starting", "running"):
        return asked  # the engine says who has started it
    offer = service.questions.ask(offer_called, label)
    if offer.objection or offer.fingerprint != approval.plan:
        raise HTTPException(409, offer.objection or CHANGED)
    need(operates, set(offer.teams), "this plan")
    if unknown := sorted({*approval.retry, *approval.assume_done} - dict(offer.stuck).keys()):
        raise UsageError(f"no step {unknown[0]} of this backfill waits for an answer")
    if approval.source_corrected and not offer.sources:
        raise UsageError("this plan waits for no source to be corrected")
    return ApproveBackfill(by, label, replace(approval, runs=offer.runs), replaces=holder)


def backfill_routes(service: Service) -> APIRouter:
    routes = DocumentRouter(prefix="/incidents", tags=["incidents"])

    @routes.post("/{incident}/backfill")
    def approve_backfill(request: Request, incident: str, act: Approving) -> OutcomeJson:
        """Approve a plan, and have the server apply it. The project must have `web_backfill`."""
        answers = act.approve, act.source_corrected, act.retry, act.assume_done
        command = approval_of(request, incident, act.by, Approval(act.fingerprint, *answers))
        outcome = carry_out(request, command)
        service.approved_backfills.wake()
        return outcome

    return routes
