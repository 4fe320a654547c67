"""The routes for silences, quarantines and baselines."""

from fastapi import APIRouter, Request
from pydantic import Field

from lineage_sentinel.model.commands import AcceptBaseline, AddSilence, EndSilence, Release
from lineage_sentinel.queries import baselines, quarantine, silences
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.queries.times import read_window
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.view import View
from lineage_sentinel.web.api import OnDataset, Signed, Words, carry_out, dataset_of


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
    routes = APIRouter(prefix="/silences", tags=["silences"])

    @routes.get("")
    def list_silences() -> Document:
        with service.view() as view:
            return silences.list_silences(view)

    @routes.post("")
    def add_silence(request: Request, act: Silencing) -> Document:
        with service.view() as view:
            start, end = silences.period(view, act.start, act.duration, act.until)
        return carry_out(
            request,
            AddSilence(act.by, act.pattern, act.reason, end, start, act.namespace, act.downstream),
        )

    @routes.post("/{silence}/end")
    def end_silence(request: Request, silence: str, act: Signed) -> Document:
        return carry_out(request, EndSilence(act.by, silence))

    return routes


def override_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["datasets"])

    @routes.get("/quarantines")
    def list_quarantines() -> Document:
        with service.view() as view:
            return quarantine.list_quarantines(view)

    @routes.post("/quarantines/release")
    def release(request: Request, act: Releasing) -> Document:
        window = read_window(act.window, service.project.rules.zone)
        return carry_out(request, Release(act.by, dataset_of(service, act), act.reason, window))

    @routes.get("/datasets/baseline")
    def show_baseline(name: str, namespace: str | None = None) -> Document:
        view = View.load(service.project, service.database)
        return baselines.show_baseline(view, view.dataset(name, namespace))

    @routes.post("/datasets/baseline/accept")
    def accept_baseline(request: Request, act: Accepting) -> Document:
        dataset, checks = dataset_of(service, act), baselines.checks_to_accept(act.checks)
        return carry_out(request, AcceptBaseline(act.by, dataset, act.reason, checks))

    return routes
