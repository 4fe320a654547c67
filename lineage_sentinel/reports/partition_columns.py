"""Which column to propose as `partition_by`, for a table that `auto` would otherwise scan whole."""

import re
from collections.abc import Iterable
from typing import TypedDict

from lineage_sentinel.checks.check import family
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name, NameJson

PartitioningJson = TypedDict("PartitioningJson", {"dataset": NameJson, "partition_by": str})

# A row must stay in its day. The likeliest names come first.
_LIKELY = (
    re.compile(r"^(d[st]|day|date|partition.*)$|^(event|date)_(date|day)$"),
    re.compile(r"event|creat|insert|occur|order|^(at|ts|time|timestamp)$"),
    re.compile(r"load|ingest"),
)
_UNFIT = re.compile(
    r"updat|modif|chang|delet|sync|birth|^dob$|expir|due|valid_|(^|_)(last|latest|first|ended|end)(_|$)"
)


def best_column(schema: dict[str, str]) -> str | None:
    """Of its dates and times, the one that is named for when a row came about, or the only one."""
    times = [name for name, kind in schema.items() if family(kind) in ("date", "timestamp")]
    fit = [name for name in times if not _UNFIT.search(name.lower())]
    likely = (name for form in _LIKELY for name in fit if form.search(name.lower()))
    return next(likely, fit[0] if len(fit) == 1 else None)


def partition_column(dataset: Name, snapshot: Snapshot, declared: str | None = None) -> str | None:
    """None if it has one, or is rebuilt whole. `declared` is what its own tool dates it by."""
    contract, facts = snapshot.catalog.contract(dataset), snapshot.graph.facts(dataset)
    if "partition_by" in contract.model_fields_set or facts.time_column:
        return None
    writes = snapshot.write_history.recent(dataset)[::-1]
    if writes and writes[0].job and extent_of(writes[0], snapshot.catalog).is_known_full:
        return None
    measured = (taken.schema for write in writes for taken in write.measurements.values())
    found = (best_column(schema) for schema in (*measured, facts.schema) if schema)
    return declared or next(filter(None, found), None)


def partitions_to_add(datasets: Iterable[Name], snapshot: Snapshot) -> dict[Name, str]:
    scanned = (name for name in datasets if snapshot.catalog.contract(name).monitor == "auto")
    return {name: column for name in scanned if (column := partition_column(name, snapshot))}
