"""The routes for silences, quarantines, baselines and the gate."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from lineage_sentinel.config.values import parse_duration
from lineage_sentinel.model import commands
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.queries import baselines, quarantine, silences
from lineage_sentinel.queries.documents import OutcomeJson
from lineage_sentinel.queries.quarantine import GateJson, GateRequest, QuarantinesJson, Question
from lineage_sentinel.queries.times import read_window
from lineage_sentinel.server.engine_loop import EngineLoop
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import DocumentRouter, OnDataset, Signed, Words, carry_out, dataset_of

_LOOKS, _LOOK_EVERY = 100, 0.005  # seconds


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


def override_routes(service: Service) -> APIRouter:
    routes = DocumentRouter()

    @routes.get("/silences", tags=["silences"])
    def list_silences() -> silences.SilencesJson:
        with service.view() as view:
            return silences.list_silences(view)

    @routes.post("/silences", tags=["silences"])
    def add_silence(request: Request, act: Silencing) -> OutcomeJson:
        with service.view() as view:
            start, end = silences.period(view, act.start, act.duration, act.until)
        covers = act.namespace, act.downstream
        command = commands.AddSilence(act.by, act.pattern, act.reason, end, start, *covers)
        return carry_out(request, command)

    @routes.post("/silences/{silence}/end", tags=["silences"])
    def end_silence(request: Request, silence: str, act: Signed) -> OutcomeJson:
        return carry_out(request, commands.EndSilence(act.by, silence))

    @routes.get("/quarantines", tags=["datasets"])
    def list_quarantines() -> QuarantinesJson:
        with service.view() as view:
            return quarantine.list_quarantines(view)

    @routes.post("/quarantines/release", tags=["datasets"])
    def release(request: Request, act: Releasing) -> OutcomeJson:
        window = read_window(act.window, service.project.rules.zone)
        dataset = dataset_of(service, act)
        return carry_out(request, commands.Release(act.by, dataset, act.reason, window))

    @routes.get("/datasets/baseline", tags=["datasets"])
    def show_baseline(name: str, namespace: str | None = None) -> baselines.BaselinesJson:
        return service.questions.ask(baselines.show_on_a_copy, name, namespace)

    @routes.post("/datasets/baseline/accept", tags=["datasets"])
    def accept_baseline(request: Request, act: Accepting) -> OutcomeJson:
        dataset, checks = dataset_of(service, act), baselines.checks_to_accept(act.checks)
        return carry_out(request, commands.AcceptBaseline(act.by, dataset, act.reason, checks))

    return routes


async def _engine_reaches(loop: EngineLoop, position: int) -> None:
    """For a moment only. It waits without the engine's lock, which would slow the engine."""
    for look in range(_LOOKS):
        if (applied := loop.applied) is None or applied >= position:
            return
        if look == 0:
            loop.wake()  # it may not have been handed the newest entries yet
        await asyncio.sleep(_LOOK_EVERY)


def gate_routes(service: Service) -> APIRouter:
    """A reader that waits ties up no thread."""
    routes = DocumentRouter(tags=["datasets"])

    def record(refusal: commands.TurnedAway) -> None:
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
        asking = await run_in_threadpool(GateRequest, question, service.log, service.view, record)
        await _engine_reaches(service.loop, asking.head)
        while (document := await run_in_threadpool(asking.poll)) is None:
            await asyncio.sleep(asking.pause)
            if await request.is_disconnected():
                raise ClientDisconnect
            if service.is_stopping:
                raise UnavailableError("the server is stopping")
        return document

    return routes
