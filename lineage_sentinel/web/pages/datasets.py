"""Finding a dataset, and its page."""

from fastapi import APIRouter, Request, Response

from lineage_sentinel.queries.datasets import dataset_history, find_datasets
from lineage_sentinel.queries.lineage import lineage
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.pages.rendering import render


def dataset_pages(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/datasets")
    def find(request: Request, q: str = "") -> Response:
        with service.view() as view:
            found = find_datasets(view, q)
        return render(request, "datasets.html", found=found)

    @routes.get("/dataset")
    def dataset(request: Request, name: str, namespace: str | None = None) -> Response:
        with service.view() as view:
            found = view.dataset(name, namespace)
            near, history = lineage(view, found, depth=1), dataset_history(view, found)
        return render(request, "dataset.html", lineage=near, history=history)

    return routes
