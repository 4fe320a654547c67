"""The routes by which the server itself is watched: health, and Prometheus metrics."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.server.health import STALLS
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.web.refusals import STORE_IS_DOWN


def operating_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["operating"])

    @routes.get("/healthz")
    async def liveness() -> dict[str, Any]:
        """503 if the engine's thread has died or hangs, which a restart mends."""
        return service.liveness()

    @routes.get("/readyz")
    def readiness() -> dict[str, Any]:
        """503 while this server cannot store events, or its pages cannot go out."""
        status = service.liveness()
        try:
            work, stalls = service.readiness()
        except UnavailableError:
            raise UnavailableError(STORE_IS_DOWN) from None
        if stalls:
            raise UnavailableError("; ".join(stalls.values()))
        return status | work

    @routes.get("/metrics")
    def prometheus_metrics() -> Response:
        exposition = generate_latest(service.metrics.registry) + generate_latest(_Gauges(service))
        return Response(exposition, media_type=CONTENT_TYPE_LATEST)

    return routes


class _Gauges(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service = self._service
        try:
            stored = self._from_store()
        except UnavailableError:
            stored = []
        yield from stored
        is_up = bool(stored) and self._takes_entries()
        yield _gauge("store_up", "1 if the store can be read and takes entries", is_up)
        yield _gauge("engine", "1 on the server that runs the engine", service.runs_engine)
        is_stale = bool(service.mistakes)
        yield _gauge("project_broken", "1 while a changed file cannot be loaded", is_stale)
        brokers = GaugeMetricFamily(
            "sentinel_broker_connected", "1 while events are read from it", labels=["broker"]
        )
        for name, is_connected in service.sources.connected().items():
            brokers.add_metric([name], is_connected)
        yield brokers

    def _takes_entries(self) -> bool:
        try:
            self._service.check_store()
        except UnavailableError:
            return False
        return True

    def _from_store(self) -> list[Metric]:
        service = self._service
        lag, outbox = service.log.lag(), Outbox(service.database)
        (pending, since), page = outbox.backlog(), outbox.oldest_page()
        owed = StoredHistory(service.database).requests_owed()

        def age(at: datetime | None) -> float:
            return max((service.clock() - at).total_seconds(), 0) if at else 0

        stalls = service.health.stalls(lag)
        stalled = GaugeMetricFamily(
            "sentinel_stalled", "1 while this keeps pages from going out", labels=["cause"]
        )
        for cause in STALLS:
            stalled.add_metric([cause], cause in stalls)
        unusable = "Events that could not be used, on all servers"
        return [
            stalled,
            CounterMetricFamily("sentinel_rejections", unusable, service.log.rejected_ever()),
            _gauge("lag_entries", "Log entries that the engine has yet to apply", lag.entries),
            _gauge("lag_seconds", "The age of the oldest entry not yet applied", age(lag.since)),
            _gauge("measurements_owed", "Measurements asked for and not yet answered", owed),
            _gauge("outbox_pending", "Deliveries not yet made", pending),
            _gauge("outbox_age_seconds", "The age of the oldest delivery not yet made", age(since)),
            _gauge("page_age_seconds", "The age of the oldest page not yet delivered", age(page)),
        ]


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sentinel_{name}", meaning, value)
