"""Puts the routes together and serves them."""

import logging
import signal
import socket
from collections.abc import Callable
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lineage_sentinel.model.errors import NotFoundError, UnavailableError, UsageError
from lineage_sentinel.server.service import Service
from lineage_sentinel.web import api, on_call, reports
from lineage_sentinel.web.access import Guard, SameOriginOnly, check_exposure
from lineage_sentinel.web.intake import BATCH_PATH, EVENT_PATH, Intake
from lineage_sentinel.web.limits import BoundedBodies, BoundedHeaders
from lineage_sentinel.web.operating import operating_routes
from lineage_sentinel.web.pagerduty import pagerduty_routes
from lineage_sentinel.web.pages.site import is_for_person, page_routes, refusal_page

logger = logging.getLogger(__name__)
_STATUSES = {NotFoundError: 404, UsageError: 400, ClientDisconnect: 400, UnavailableError: 503}
_GRACE_SECONDS = 5  # too low cuts off requests at a stop; too high lets a stalled client delay it


def create_app(service: Service) -> FastAPI:
    """Its caller starts and stops the service."""
    # The interactive documentation would load its scripts from elsewhere.
    app = FastAPI(
        title="Lineage Sentinel",
        version=version("lineage-sentinel"),
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    intake = Intake(service)
    app.post(EVENT_PATH, tags=["OpenLineage"])(intake.event)
    app.post(BATCH_PATH, tags=["OpenLineage"])(intake.batch)
    for routes in (
        api.incident_routes,
        api.query_routes,
        on_call.gate_routes,
        reports.report_routes,
        on_call.override_routes,
    ):
        app.include_router(routes(service), prefix="/api/v1")
    app.include_router(pagerduty_routes(service))
    app.include_router(operating_routes(service))
    app.include_router(api.document_routes(service))
    app.include_router(page_routes(service))
    for kind in (*_STATUSES, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(BoundedBodies)
    app.add_middleware(SameOriginOnly, service=service)
    app.add_middleware(Guard, service=service, refuse=_refuse)  # the last added runs first
    return app


def serve(
    service: Service,
    host: str,
    port: int,
    listening: Callable[[str], None] = lambda _: None,
    unguarded: bool = False,
) -> None:
    """Returns after SIGTERM or Ctrl-C. `listening` is told the address."""
    check_exposure(host, service.project, unguarded)
    service.guards.append(lambda changed: check_exposure(host, changed, unguarded))
    config = uvicorn.Config(
        create_app(service),
        http=BoundedHeaders,
        ws="none",
        access_log=False,
        log_config=None,
        lifespan="off",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    # Uvicorn raises the signal again once it has stopped, which by default ends the process.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, server.handle_exit)
    with _listen(host, port) as listener:
        service.start()
        try:
            address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            store = service.database.name
            logger.info("taking events: set OPENLINEAGE_URL=%s (store: %s)", address, store)
            listening(address)
            server.run([listener])
        finally:
            service.stop()
    logger.info("stopped")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # TypeError is a host name that cannot be encoded
        raise UnavailableError(f"cannot listen on {host} port {port}: {error}") from None
    # Asyncio does not set this on a socket made here, and each answer with a body would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _refuse(request: Request, error: Exception) -> Response:
    refusal = _as_http(error)
    # A producer drops an event that is refused, and carries on. So the metrics count it.
    if request.scope["path"] in (EVENT_PATH, BATCH_PATH):
        request.app.state.service.metrics.turned_away(refusal.status_code)
    if is_for_person(request):
        return refusal_page(request, refusal)
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)


def _as_http(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        # FastAPI's own answer quotes the input, and fails on any that is not valid JSON text.
        causes = (f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}" for cause in error.errors())
        return HTTPException(422, "; ".join(causes).encode(errors="replace").decode())
    status = next(code for kind, code in _STATUSES.items() if isinstance(error, kind))
    return HTTPException(status, str(error), {"Retry-After": "1"} if status == 503 else None)
