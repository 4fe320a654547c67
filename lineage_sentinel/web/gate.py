"""The gate's route. A reader that waits holds no thread."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from lineage_sentinel.config.values import parse_duration
from lineage_sentinel.model.commands import TurnedAway
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.queries.gate import GateRequest, Question
from lineage_sentinel.server.service import Service


def gate_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["datasets"])

    def record(refusal: TurnedAway) -> None:
        # A no must not become a 503. If this is lost, the next refusal says it again.
        with suppress(UnavailableError):
            service.appender.append([refusal]).result()

    @routes.get("/gate")
    async def gate(
        request: Request,
        name: Annotated[str, Query(pattern=r"\S")],
        namespace: str | None = None,
        window: Annotated[str | None, Query(description="START/END; END is exclusive")] = None,
        run: Annotated[str | None, Query(min_length=1)] = None,
        wait: Annotated[str, Query(description="Such as 30s or 10m")] = "0s",
    ) -> Document:
        """Answers 200 whether the gate is open or closed: read `open`."""
        question = Question(name, namespace, window, run, parse_duration(wait))
        gate_request = await run_in_threadpool(
            GateRequest, question, service.log, service.view, record
        )
        while (document := await run_in_threadpool(gate_request.poll)) is None:
            await asyncio.sleep(gate_request.pause)
            if await request.is_disconnected():
                raise ClientDisconnect
        return document

    return routes
