"""The manual's reference pages say what the code offers."""

import inspect
import re

import pytest

import lineage_sentinel
from tests.release import reference, surface


@pytest.mark.parametrize("page", reference.pages(), ids=lambda page: page.name)
def test_the_generated_tables_are_current(page):
    assert "<!-- generated:" in page.read_text("utf-8")
    is_current = page.read_text("utf-8") == reference.rewritten(page)
    assert is_current, f"{page.name} is stale: run `{reference.REWRITE}`"


def test_a_route_gives_the_document_of_its_command():
    shapes = surface.snapshot("documents")
    for route, command in reference.TWINS.items():
        assert shapes[route.replace(" ", " /api/v1", 1)].keys() == shapes[command].keys(), route


def test_the_python_page_has_exactly_the_public_names_with_all_their_parts():
    page = (reference.DOCS / "python-api.md").read_text("utf-8")
    sections = dict(re.findall(r"^## `(\w+)`\n(.*?)(?=^## |\Z)", page, re.MULTILINE | re.DOTALL))
    assert sorted(sections) == sorted(lineage_sentinel.__all__)

    transport = lineage_sentinel.AmqpTransport
    methods = [name for name, member in vars(transport).items() if inspect.isfunction(member)]
    parts = {
        "gate": inspect.signature(lineage_sentinel.gate).parameters,
        "GateAnswer": lineage_sentinel.GateAnswer._fields,
        "AmqpTransport": [
            *(name for name in methods if not name.startswith("_")),
            *type(transport.config_class(url="amqp://127.0.0.1").settings).model_fields,
        ],
    }
    for name, its_parts in parts.items():
        missing = [part for part in its_parts if not re.search(rf"`{part}\b", sections[name])]
        assert missing == [], name
