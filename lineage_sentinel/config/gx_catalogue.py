"""Which expectations Great Expectations has, and what each takes. Importing it would take seconds.

This reads the schemas among its files. tests/warehouse/test_gx_version.py holds them to its code.
"""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple


class Signature(NamedTuple):
    arguments: frozenset[str]
    required: frozenset[str]
    whole_numbers: frozenset[str]  # the arguments whose fractions GX cuts off


def known_types() -> frozenset[str]:
    """Each expectation has a module of its own name."""
    return frozenset(_files("*expect*.py"))


@cache
def signature_of(kind: str) -> Signature | None:
    path = _files("schemas/*.json").get(kind.replace("_", ""))
    if path is None:
        return None
    schema = json.loads(path.read_bytes())
    arguments = {name: shape for name, shape in schema["properties"].items() if name != "metadata"}
    whole = (name for name, shape in arguments.items() if {"type": "integer"} in _forms(shape))
    return Signature(frozenset(arguments), frozenset(schema.get("required", ())), frozenset(whole))


def _forms(shape: dict[str, list[object]]) -> list[object]:
    return shape.get("anyOf", [])


@cache
def _files(pattern: str) -> dict[str, Path]:
    package = find_spec("great_expectations")
    folders = (package and package.submodule_search_locations) or []
    paths = (path for top in folders for path in Path(top, "expectations/core").glob(pattern))
    return {path.stem.lower(): path for path in paths}
