"""Code asks for a producer's traits or an adapter's capabilities, and never tests a name."""

import ast
from pathlib import Path

import pytest

import lineage_sentinel
from lineage_sentinel.events.producers import PRODUCERS
from lineage_sentinel.warehouse.adapters import ADAPTERS

SOURCE = Path(lineage_sentinel.__file__).parent


def compared_strings(code):
    for node in ast.walk(ast.parse(code)):
        is_prefix = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "startswith"
        if is_prefix or isinstance(node, ast.Compare | ast.MatchValue):
            yield from (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))


@pytest.mark.parametrize(
    "code",
    ['a == "dbt"', 'a in ("dbt", b)', 'a.startswith("dbt")', 'match a:\n case "dbt": pass'],
)
def test_each_kind_of_comparison_is_seen(code):
    assert list(compared_strings(code)) == ["dbt"]


def test_only_producers_and_adapters_compare_against_their_names():
    # The store has a database of its own, which is no warehouse.
    exempt = [SOURCE / folder for folder in ("events/producers", "warehouse/adapters", "store")]
    found = [
        f"{file.relative_to(SOURCE)}: {text}"
        for file in SOURCE.rglob("*.py")
        if not any(map(file.is_relative_to, exempt))
        for text in compared_strings(file.read_text("utf-8"))
        if text in PRODUCERS or text in ADAPTERS
    ]
    assert found == []
