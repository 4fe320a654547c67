"""The documents that only pages show, in the JSON API."""

from fastapi import APIRouter

from lineage_sentinel.queries import datasets, evidence, now
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.server.service import Service


def document_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/api/v1")

    @routes.get("/now", tags=["incidents"])
    def now_summary() -> Document:
        with service.view() as view:
            return now.now_summary(view)

    @routes.get("/incidents/{incident}/evidence", tags=["incidents"])
    def incident_evidence(incident: str) -> Document:
        with service.view() as view:
            return evidence.incident_evidence(view, incident)

    @routes.get("/datasets", tags=["datasets"])
    def find_datasets(q: str = "") -> Document:
        with service.view() as view:
            return datasets.find_datasets(view, q)

    @routes.get("/datasets/history", tags=["datasets"])
    def dataset_history(name: str, namespace: str | None = None) -> Document:
        with service.view() as view:
            return datasets.dataset_history(view, view.dataset(name, namespace))

    return routes
