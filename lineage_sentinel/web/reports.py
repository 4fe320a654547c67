"""The coverage and handoff reports in the JSON API."""

from fastapi import APIRouter

from lineage_sentinel.model.time import DAY
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.reports.context import report_context
from lineage_sentinel.reports.coverage_inputs import coverage_report
from lineage_sentinel.reports.fever import USUAL_PERIOD, fever
from lineage_sentinel.reports.handoff import handoff
from lineage_sentinel.server.service import Service


def report_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/reports", tags=["reports"])

    @routes.get("/coverage")
    def get_coverage(
        since: str | None = None, team: str | None = None, at: str | None = None
    ) -> Document:
        with service.view() as view:
            return coverage_report(view, since, team, at).document

    @routes.get("/handoff")
    def get_handoff(since: str | None = None, team: str | None = None) -> Document:
        with service.view() as view:
            return handoff(report_context(view, 7 * DAY, since, team=team)).document

    @routes.get("/fever")
    def get_fever(
        since: str | None = None, until: str | None = None, team: str | None = None, page: int = 1
    ) -> Document:
        with service.view() as view:
            return fever(report_context(view, USUAL_PERIOD, since, until, team), page)

    return routes
