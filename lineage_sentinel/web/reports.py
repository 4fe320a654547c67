"""The reports in the JSON API."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field

from lineage_sentinel.model.commands import AnswerReview
from lineage_sentinel.reports.coverage import coverage_report
from lineage_sentinel.reports.fever import fever_chart
from lineage_sentinel.reports.handoff import handoff_report
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.reports.review import AnsweredJson, edits_after_answer, review_report
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import DocumentRouter, Signed, carry_out, label_of, worked_out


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
    ) -> Response:
        return worked_out(service, coverage_report, since, team, at)

    @routes.get("/reports/handoff")
    def get_handoff(since: str | None = None, team: str | None = None) -> Response:
        return worked_out(service, handoff_report, since, team)

    @routes.get("/reports/fever")
    def get_fever(
        since: str | None = None,
        until: str | None = None,
        team: str | None = None,
        page: int = 1,
        q: str = "",
    ) -> Response:
        return worked_out(service, fever_chart, since, until, team, page, q)

    @routes.get("/reports/retro/{incident}")
    def get_retro(incident: str) -> Response:
        return worked_out(service, retro_report, incident)

    @routes.get("/reports/review")
    def get_review(
        since: str | None = None, until: str | None = None, team: str | None = None
    ) -> Response:
        return worked_out(service, review_report, since, until, team)

    @routes.post("/incidents/{incident}/review")
    def answer_review(request: Request, incident: str, answers: Answers) -> AnsweredJson:
        label = label_of(service, incident)
        outcome = carry_out(request, AnswerReview(incident=label, **answers.model_dump()))
        return {**outcome, **service.questions.ask(edits_after_answer, label)}

    return routes
