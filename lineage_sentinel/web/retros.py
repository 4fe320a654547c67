"""The retro and the review in the JSON API."""

from contextlib import nullcontext
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import Field

from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.reports.context import report_context
from lineage_sentinel.reports.retro import retro
from lineage_sentinel.reports.review import WEEK, review
from lineage_sentinel.reports.review_edits import edit_for
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import Signed, carry_out
from lineage_sentinel.web.pages.slow import copied_view


class Answers(Signed):
    needed_action: bool | None = None
    severity_right: bool | None = None
    runbook_useful: bool | None = None
    context_ready: bool | None = None
    decision: Literal["keep", "downgrade", "delete"] | None = None
    note: str | None = Field(None, max_length=2000)


def retro_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["reports"])

    @routes.get("/reports/retro/{incident}")
    def get_retro(incident: str) -> Document:
        with service.view() as view:
            return retro(report_context(view, WEEK), view.incident(incident)).document

    @routes.get("/reports/review")
    def get_review(
        since: str | None = None, until: str | None = None, team: str | None = None
    ) -> Document:
        # A long period brings the page audit.
        with nullcontext(copied_view(service)) if since else service.view() as view:
            return review(report_context(view, WEEK, since, until, team)).document

    @routes.post("/incidents/{incident}/review")
    def answer_review(request: Request, incident: str, answers: Answers) -> Document:
        with service.view() as view:
            label = view.incident(incident).label
        outcome = carry_out(request, AnswerReview(incident=label, **answers.model_dump()))
        with service.view() as view:
            return outcome | {"edit": edit_for(view.incident(label), view.snapshot.catalog)}

    return routes
