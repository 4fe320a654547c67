"""The reports in the JSON API."""

from contextlib import nullcontext
from typing import Literal

from fastapi import APIRouter, Request
from pydantic import Field

from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.reports.coverage import CoverageJson, coverage_report
from lineage_sentinel.reports.edits import edit_for
from lineage_sentinel.reports.fever import USUAL_PERIOD, FeverJson, fever
from lineage_sentinel.reports.handoff import HandoffJson, handoff_report
from lineage_sentinel.reports.report import report_context
from lineage_sentinel.reports.retro import RetroJson, retro_report
from lineage_sentinel.reports.review import AnsweredJson, ReviewJson, review_report
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import DocumentRouter, Signed, carry_out, copied_view, label_of


class Answers(Signed):
    needed_action: bool | None = None
    severity_right: bool | None = None
    runbook_useful: bool | None = None
    context_ready: bool | None = None
    decision: Literal["keep", "downgrade", "delete"] | None = None
    note: str | None = Field(None, max_length=2000)


def report_routes(service: Service) -> APIRouter:
    routes = DocumentRouter(tags=["reports"])

    @routes.get("/reports/coverage")
    def get_coverage(
        since: str | None = None, team: str | None = None, at: str | None = None
    ) -> CoverageJson:
        with service.view() as view:
            return coverage_report(view, since, team, at).document

    @routes.get("/reports/handoff")
    def get_handoff(since: str | None = None, team: str | None = None) -> HandoffJson:
        with service.view() as view:
            return handoff_report(view, since, team).document

    @routes.get("/reports/fever")
    def get_fever(
        since: str | None = None, until: str | None = None, team: str | None = None, page: int = 1
    ) -> FeverJson:
        with service.view() as view:
            return fever(report_context(view, USUAL_PERIOD, since, until, team), page)

    @routes.get("/reports/retro/{incident}")
    def get_retro(incident: str) -> RetroJson:
        with service.view() as view:
            return retro_report(view, incident).document

    @routes.get("/reports/review")
    def get_review(
        since: str | None = None, until: str | None = None, team: str | None = None
    ) -> ReviewJson:
        # A long period adds the page audit, which is slow.
        with nullcontext(copied_view(service)) if since else service.view() as view:
            return review_report(view, since, until, team).document

    @routes.post("/incidents/{incident}/review")
    def answer_review(request: Request, incident: str, answers: Answers) -> AnsweredJson:
        label = label_of(service, incident)
        outcome = carry_out(request, AnswerReview(incident=label, **answers.model_dump()))
        with service.view() as view:
            return {**outcome, "edit": edit_for(view.incident(label), view.catalog)}

    return routes
