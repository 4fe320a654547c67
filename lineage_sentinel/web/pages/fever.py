"""The fever chart's page."""

from datetime import date
from itertools import groupby

from fastapi import APIRouter, Request, Response

from lineage_sentinel.reports.context import report_context
from lineage_sentinel.reports.fever import USUAL_PERIOD, fever
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.pages.rendering import render


def fever_routes(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/fever")
    def fever_page(
        request: Request, since: str = "", until: str = "", team: str = "", page: int = 1
    ) -> Response:
        with service.view() as view:
            chart = fever(
                report_context(view, USUAL_PERIOD, since, until or None, team or None), page
            )
        dates = [date.fromisoformat(one["day"]) for one in chart["days"]]
        weeks = [list(days) for _, days in groupby(dates, lambda day: day.isocalendar().week)]
        asked = {"since": since, "until": until, "team": team}
        return render(
            request,
            "fever.html",
            chart=chart,
            dates=dates,
            weeks=weeks,
            asked={key: value for key, value in asked.items() if value},
        )

    return routes
