"""A route's return type is for mypy alone."""

from fastapi import FastAPI
from fastapi.testclient import TestClient

from lineage_sentinel.queries.documents import OutcomeJson
from lineage_sentinel.web.api import DocumentRouter


def test_a_document_is_sent_as_it_was_built():
    routes, app = DocumentRouter(), FastAPI()

    @routes.get("/outcome")
    def outcome() -> OutcomeJson:
        return {"message": "done", "more": None, "id": 7}

    app.include_router(routes)

    assert TestClient(app).get("/outcome").text == '{"message":"done","more":null,"id":7}'
    assert "OutcomeJson" not in str(app.openapi())
