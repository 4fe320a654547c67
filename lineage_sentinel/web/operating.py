"""The routes by which the server itself is watched."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.server.service import Service
from lineage_sentinel.web import metrics


def operating_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["operating"])

    @routes.get("/healthz")
    async def liveness() -> Document:
        """503 if the engine's thread has died or hangs, which a restart mends."""
        return service.liveness()

    @routes.get("/readyz")
    def readiness() -> Document:
        """503 while this server cannot store events."""
        service.liveness()
        try:
            return service.readiness()
        except UnavailableError:  # it names the store's host and user, and anyone may ask here
            raise UnavailableError("the store cannot be used; the server's log says why") from None

    @routes.get("/metrics")
    def prometheus_metrics() -> Response:
        return Response(metrics.exposition(service), media_type=CONTENT_TYPE_LATEST)

    return routes
