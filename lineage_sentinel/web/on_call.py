"""The routes for silences, quarantines, baselines and the gate."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from lineage_sentinel.config.values import parse_duration
from lineage_sentinel.model.commands import (
    AcceptBaseline,
    AddSilence,
    EndSilence,
    Release,
    TurnedAway,
)
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.queries import baselines, quarantine, silences
from lineage_sentinel.queries.documents import OutcomeJson
from lineage_sentinel.queries.quarantine import GateJson, GateRequest, QuarantinesJson, Question
from lineage_sentinel.queries.times import read_window
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import DocumentRouter, OnDataset, Signed, Words, carry_out, dataset_of


class Silencing(Signed):
    pattern: Words
    reason: Words
    duration: Words | None = Field(None, alias="for")
    until: Words | None = None
    start: Words | None = Field(None, alias="from")
    namespace: Words | None = None
    downstream: bool = False


class Releasing(OnDataset):
    reason: Words
    window: Words | None = None


class Accepting(OnDataset):
    reason: Words
    checks: list[Words] = []


def silence_routes(service: Service) -> APIRouter:
    routes = DocumentRouter(prefix="/silences", tags=["silences"])

    @routes.get("")
    def list_silences() -> silences.SilencesJson:
        with service.view() as view:
            return silences.list_silences(view)

    @routes.post("")
    def add_silence(request: Request, act: Silencing) -> OutcomeJson:
        with service.view() as view:
            start, end = silences.period(view, act.start, act.duration, act.until)
        return carry_out(
            request,
            AddSilence(act.by, act.pattern, act.reason, end, start, act.namespace, act.downstream),
        )

    @routes.post("/{silence}/end")
    def end_silence(request: Request, silence: str, act: Signed) -> OutcomeJson:
        return carry_out(request, EndSilence(act.by, silence))

    return routes


def override_routes(service: Service) -> APIRouter:
    routes = DocumentRouter(tags=["datasets"])

    @routes.get("/quarantines")
    def list_quarantines() -> QuarantinesJson:
        with service.view() as view:
            return quarantine.list_quarantines(view)

    @routes.post("/quarantines/release")
    def release(request: Request, act: Releasing) -> OutcomeJson:
        window = read_window(act.window, service.project.rules.zone)
        return carry_out(request, Release(act.by, dataset_of(service, act), act.reason, window))

    @routes.get("/datasets/baseline")
    def show_baseline(name: str, namespace: str | None = None) -> baselines.BaselinesJson:
        return baselines.show_baseline(service.project, service.database, name, namespace)

    @routes.post("/datasets/baseline/accept")
    def accept_baseline(request: Request, act: Accepting) -> OutcomeJson:
        dataset, checks = dataset_of(service, act), baselines.checks_to_accept(act.checks)
        return carry_out(request, AcceptBaseline(act.by, dataset, act.reason, checks))

    return routes


def gate_routes(service: Service) -> APIRouter:
    """A reader that waits ties up no thread."""
    routes = DocumentRouter(tags=["datasets"])

    def record(refusal: TurnedAway) -> None:
        # A closed gate must not become a 503. If this is lost, the next refusal records it.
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
    ) -> GateJson:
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
