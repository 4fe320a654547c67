"""All the pages' routes, and the page that shows a refusal."""

from http import HTTPStatus
from importlib.resources import files

from fastapi import APIRouter, Depends, Request, Response
from starlette.exceptions import HTTPException

from lineage_sentinel.server.service import Service
from lineage_sentinel.web.pages.backfills import backfill_pages
from lineage_sentinel.web.pages.incidents import incident_forms, incident_pages
from lineage_sentinel.web.pages.overrides import override_forms
from lineage_sentinel.web.pages.rendering import STYLESHEET, render
from lineage_sentinel.web.pages.reports import dataset_pages, report_pages
from lineage_sentinel.web.pages.signing_in import sign_in_pages, to_sign_in

_FOR_MACHINES = ("/api/", "/healthz", "/readyz", "/metrics", "/openapi.json")
_WORTH_ANOTHER_TRY = (HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT, HTTPStatus.SERVICE_UNAVAILABLE)
_ICON = files(__package__).joinpath("icon.svg").read_bytes()


def page_routes(service: Service) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    async def expect_reports(request: Request) -> None:
        """A person who opens one page may want a report next. A probe or a script will not."""
        if _is_from_browser(request):
            service.questions.prepare()

    for pages in (incident_pages, dataset_pages):
        routes.include_router(pages(service), dependencies=[Depends(expect_reports)])
    for pages in (incident_forms, backfill_pages, report_pages, sign_in_pages):
        routes.include_router(pages(service))
    routes.include_router(override_forms())
    kept = {"Cache-Control": "max-age=86400"}  # the stylesheet's address changes with its text

    @routes.get("/style.css")
    async def stylesheet() -> Response:
        return Response(STYLESHEET, media_type="text/css", headers=kept)

    @routes.get("/icon.svg")
    async def icon() -> Response:
        return Response(_ICON, media_type="image/svg+xml", headers=kept)

    return routes


def is_for_person(request: Request) -> bool:
    if request.scope["path"].startswith(_FOR_MACHINES):
        return False
    return "endpoint" in request.scope or _is_from_browser(request)


def _is_from_browser(request: Request) -> bool:
    return "html" in request.headers.get("accept", "")


def refusal_page(request: Request, refusal: HTTPException) -> Response:
    status = HTTPStatus(refusal.status_code)
    if status is HTTPStatus.UNAUTHORIZED:
        return to_sign_in(request)
    form, title = getattr(request.state, "form", None), status.phrase
    if request.method == "POST":
        is_unsure = status is HTTPStatus.SERVICE_UNAVAILABLE
        title = "That may not have been done" if is_unsure else "That was not done"
    template = "refused.html" if form and status in _WORTH_ANOTHER_TRY else "error.html"
    page = render(
        request, template, status.value, title=title, cause=refusal.detail, form=form, code=status
    )
    if refusal.headers and "Retry-After" in refusal.headers:
        page.headers["Retry-After"] = refusal.headers["Retry-After"]
    return page
