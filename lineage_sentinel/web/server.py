"""Puts the routes together and serves them."""

import logging
import signal
from collections.abc import Callable
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from lineage_sentinel.config.access import is_loopback
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.server.intake_link import Setup
from lineage_sentinel.server.intake_process import IntakeProcess
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.sessions import Sessions
from lineage_sentinel.web import api, backfills, front, on_call, reports
from lineage_sentinel.web.access import Guard, NeverCached, SameOriginOnly, check_exposure
from lineage_sentinel.web.forwarding import ENGINE_HOST
from lineage_sentinel.web.intake import Intake
from lineage_sentinel.web.limits import BoundedBodies
from lineage_sentinel.web.listening import listen, prepare_process, server_for
from lineage_sentinel.web.operating import operating_routes
from lineage_sentinel.web.pagerduty import pagerduty_routes
from lineage_sentinel.web.pages.site import is_for_person, page_routes, refusal_page
from lineage_sentinel.web.paths import BATCH_PATH, EVENT_PATH
from lineage_sentinel.web.refusals import REFUSED, as_http, as_json
from lineage_sentinel.web.slack import slack_routes

logger = logging.getLogger(__name__)


def create_app(service: Service, is_local: bool = False) -> FastAPI:
    """The whole API, the intake process's routes too. See `Guard` for `is_local`."""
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
        backfills.backfill_routes,
        api.query_routes,
        on_call.gate_routes,
        reports.report_routes,
        on_call.override_routes,
    ):
        app.include_router(routes(service), prefix="/api/v1")
    app.include_router(pagerduty_routes(service))
    app.include_router(slack_routes(service))
    app.include_router(operating_routes(service))
    app.include_router(api.document_routes(service))
    app.include_router(page_routes(service))
    for kind in (*REFUSED, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(BoundedBodies)
    app.add_middleware(SameOriginOnly, service=service)
    # The last added runs first.
    sessions = Sessions(service.database)
    app.add_middleware(Guard, service=service, refuse=_refuse, is_local=is_local, sessions=sessions)
    app.add_middleware(NeverCached)
    return app


def serve(
    service: Service,
    host: str,
    port: int,
    start_logging: Callable[[], None],
    listening: Callable[[str], None] = lambda _: None,
    unguarded: bool = False,
) -> None:
    """Returns after SIGTERM or Ctrl-C. `listening` is told the address.

    This process serves only what the intake process, which calls `start_logging`, forwards to it.
    """
    check_exposure(host, service.project, unguarded)
    service.guards.append(lambda changed: check_exposure(host, changed, unguarded))
    is_local = is_loopback(host) and not unguarded
    server = server_for(create_app(service, is_local), forwarded_by=ENGINE_HOST)
    prepare_process()
    with listen(host, port) as public, listen(ENGINE_HOST, 0) as inner:
        address = f"http://{f'[{host}]' if ':' in host else host}:{public.getsockname()[1]}"
        sockets, backlog = (public.fileno(), inner.getsockname()[1]), service.backlog.name

        def setup(project: Project) -> Setup:
            return Setup(*sockets, project, service.database, backlog, is_local, start_logging)

        service.sources = intake = IntakeProcess(service, front.__name__, public, setup)

        def begin_stopping() -> None:
            service.is_stopping = True
            intake.begin_stopping()

        # Uvicorn raises the signal again once it has stopped, which by default ends the process.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        server.on_stopping = begin_stopping
        try:
            service.start()
        except UnavailableError:
            if not server.should_exit:  # a supervisor may have signalled the intake process too
                raise
        try:
            if not server.should_exit:
                store = service.database.name
                logger.info("taking events: set OPENLINEAGE_URL=%s (store: %s)", address, store)
                listening(address)
                server.run([inner])
        finally:
            service.stop()
    logger.info("stopped")


async def _refuse(request: Request, error: Exception) -> Response:
    refusal = _invalid(error) if isinstance(error, RequestValidationError) else as_http(error)
    # A producer drops an event that is refused, and carries on. So the metrics count it.
    if request.scope["path"] in (EVENT_PATH, BATCH_PATH):
        request.app.state.service.metrics.turned_away(refusal.status_code)
    return refusal_page(request, refusal) if is_for_person(request) else as_json(refusal)


def _invalid(error: RequestValidationError) -> HTTPException:
    """FastAPI's own answer quotes the input, and fails on any that is not valid JSON text."""
    causes = (f"{'.'.join(map(str, cause['loc']))}: {cause['msg']}" for cause in error.errors())
    return HTTPException(422, "; ".join(causes).encode(errors="replace").decode())
