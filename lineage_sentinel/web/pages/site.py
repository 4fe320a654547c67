"""Adds the pages to the server."""

import json
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from lineage_sentinel.server.service import Service
from lineage_sentinel.web.access import SameOriginOnly
from lineage_sentinel.web.api import document_routes
from lineage_sentinel.web.pages.forms import sign_in_pages, to_sign_in
from lineage_sentinel.web.pages.incidents import incident_forms, incident_pages
from lineage_sentinel.web.pages.rendering import STYLESHEET, render
from lineage_sentinel.web.pages.reports import dataset_pages, fever_pages, report_pages

Refusal = Callable[[Request, Exception], Awaitable[Response]]
_FOR_MACHINES = ("/api/", "/healthz", "/readyz", "/metrics", "/openapi.json")
_ICON = files(__package__).joinpath("icon.svg").read_bytes()


def mount_pages(app: FastAPI, service: Service) -> None:
    """Call it once the app has its exception handlers: pages show the same refusals as HTML."""
    app.state.service = service
    app.include_router(document_routes(service))
    for routes in (
        incident_pages,
        incident_forms,
        dataset_pages,
        report_pages,
        _assets,
        fever_pages,
        sign_in_pages,
    ):
        app.include_router(routes(service), include_in_schema=False)
    app.add_middleware(SameOriginOnly, service=service)
    handlers: dict[Any, Any] = app.exception_handlers
    handlers.update({kind: _as_page(refuse) for kind, refuse in handlers.items()})


def turn_away(request: Request, error: HTTPException) -> Response:
    """The answer to a request that lacks the right token."""
    if not _is_for_person(request):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if error.status_code == HTTPStatus.UNAUTHORIZED:
        return to_sign_in(request)
    return _error_page(request, error.status_code, error.detail)


def _assets(_: Service) -> APIRouter:
    routes = APIRouter()
    kept = {"Cache-Control": "max-age=86400"}  # the stylesheet's address changes with its text

    @routes.get("/style.css")
    async def stylesheet() -> Response:
        return Response(STYLESHEET, media_type="text/css", headers=kept)

    @routes.get("/icon.svg")
    async def icon() -> Response:
        return Response(_ICON, media_type="image/svg+xml", headers=kept)

    return routes


def _as_page(refuse: Refusal) -> Refusal:
    async def show(request: Request, error: Exception) -> Response:
        refusal = await refuse(request, error)
        if not _is_for_person(request):
            return refusal
        page = _error_page(request, refusal.status_code, json.loads(bytes(refusal.body))["error"])
        if "retry-after" in refusal.headers:
            page.headers["Retry-After"] = refusal.headers["retry-after"]
        return page

    return show


def _is_for_person(request: Request) -> bool:
    if request.scope["path"].startswith(_FOR_MACHINES):
        return False
    return "endpoint" in request.scope or "html" in request.headers.get("accept", "")


def _error_page(request: Request, status: int, cause: str) -> Response:
    return render(request, "error.html", status, title=HTTPStatus(status).phrase, cause=cause)
