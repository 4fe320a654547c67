"""Writes a code location's assets as JSON: python -c THIS MODULE_OR_FILE OUTPUT.

It runs in Dagster's environment, so it imports nothing of this package.
"""

import importlib
import json
import sys
from pathlib import Path
from typing import Any


def assets_of(target: str) -> list[dict[str, Any]]:
    dagster = importlib.import_module("dagster")
    if target.endswith(".py"):
        sys.path.insert(0, str(Path(target).resolve().parent))
        target = Path(target).stem
    module = importlib.import_module(target)
    found = [value for value in vars(module).values() if isinstance(value, dagster.Definitions)]
    if not found and callable(lazy := getattr(module, "defs", None)):
        found = [lazy()]  # made by @definitions
    if not found:
        found = [dagster.Definitions(assets=dagster.load_assets_from_modules([module]))]
    graph = found[0].resolve_asset_graph()
    return [_asset(graph.get(key)) for key in sorted(graph.get_all_asset_keys())]


def _asset(node: Any) -> dict[str, Any]:
    partitions = node.partitions_def
    period = getattr(getattr(partitions, "schedule_type", None), "value", "other").lower()
    is_keyed_by_date = getattr(partitions, "fmt", "%Y-%m-%d") == "%Y-%m-%d"
    if period == "monthly" and partitions.day_offset != 1:
        period = "other"
    mappings = [node.partition_mappings.get(key) for key in node.parent_keys if key != node.key]
    return {
        "name": "/".join(node.key.path),
        "inputs": sorted("/".join(key.path) for key in node.parent_keys),
        "owners": list(node.owners),
        "is_built": node.is_materializable,
        "partitions": None if partitions is None else period if is_keyed_by_date else "other",
        "looks_back": -min((getattr(one, "start_offset", 0) for one in mappings), default=0),
    }


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(assets_of(sys.argv[1])), "utf-8")
