"""Each key's description and default, as its model gives them."""

import ast
import inspect
import sys
from datetime import time, timedelta
from functools import cache
from itertools import pairwise
from typing import Annotated, Any

from pydantic import Field, SecretStr, TypeAdapter

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.contracts import DatasetEntry
from lineage_sentinel.config.jobs import JobEntry
from lineage_sentinel.config.receivers import ReceiverSettings
from lineage_sentinel.config.routing import Consumer, Team
from lineage_sentinel.config.scenarios import Scenario
from lineage_sentinel.config.sentinel_file import SentinelFile
from lineage_sentinel.config.values import Settings


class Sentinel(SentinelFile):
    warehouses: dict[str, WarehouseSettings] = Field(default_factory=dict)
    """For each OpenLineage namespace, a SQLAlchemy URL or [more settings](warehouses.md)."""


class AnyFile(Sentinel):
    """With the sections that the loader reads entry by entry."""

    datasets: tuple[DatasetEntry, ...] = ()
    """Under `expectations/`: what each dataset promises."""
    receivers: dict[str, ReceiverSettings] = Field(default_factory=dict)
    """Under `routing/`: where notifications can go, by name."""
    teams: dict[str, Team] = Field(default_factory=dict)
    """Under `routing/`: each team's receivers."""
    consumers: tuple[Consumer, ...] = ()
    """Under `routing/`: the dashboards, models and feeds that depend on the data."""
    jobs: tuple[JobEntry, ...] = ()
    """Under `backfill/`: how each job writes, and how to run it again."""
    tests: tuple[Scenario, ...] = ()
    """Under `alert-tests/`: made-up faults, and who should be woken."""


@cache
def _texts(module: str) -> dict[tuple[str, str], str]:
    """pydantic can read these itself, but would then parse the source at every start."""
    return {
        (kind.name, field.target.id): " ".join(text.value.value.split())
        for kind in ast.parse(inspect.getsource(sys.modules[module])).body
        if isinstance(kind, ast.ClassDef)
        for field, text in pairwise(kind.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def description(model: type[Settings], key: str) -> str:
    for kind in model.__mro__:
        if issubclass(kind, Settings) and (
            text := _texts(kind.__module__).get((kind.__name__, key))
        ):
            return text
    raise LookupError(f"{model.__name__}.{key} needs a description under it")


def default(model: type[Settings], key: str) -> str | None:
    """As a user would write it, unless it is nothing or a section of its own."""
    field = model.model_fields[key]
    value: Any = field.default
    if isinstance(value, SecretStr):
        return value.get_secret_value()
    if isinstance(value, timedelta):
        units = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
        seconds = int(value.total_seconds())
        return next(f"{seconds // size}{unit}" for unit, size in units if not seconds % size)
    if isinstance(value, time):
        return f"{value:%H:%M}"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(TypeAdapter(Annotated[float, *field.metadata]).dump_python(value))
    if isinstance(value, tuple):
        return ", ".join(value) or None
    return str(value) if isinstance(value, str | int) else None
