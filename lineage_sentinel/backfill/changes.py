"""What changed when a fault began: the likeliest place to look for its cause."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from lineage_sentinel.backfill.bounds import Bounds
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.measurements import NUMBER_SOURCES
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import LOOK_BACK

_COLUMNS_SHOWN = 8


class Change(NamedTuple):
    at: datetime
    kind: Literal["job", "code", "inputs", "schema"]
    detail: str


def changes_at(bounds: Bounds, root: Name, history: WriteHistory) -> list[Change]:
    """From the write before the onset's range to the last one in it."""
    start, end = bounds.earliest or bounds.onset, bounds.latest or bounds.onset
    return changes_over(_around(root, start, end, history), history)


def changes_over(writes: list[Write], history: WriteHistory) -> list[Change]:
    """From each of a dataset's writes to the next, and in the tables that the last one read."""
    if len(writes) < 2:
        return []
    by_jobs = [write for write in writes if write.job]
    found = [*_of_runs(by_jobs, history), *_of_schema(history.dataset_of(writes[0]), writes)]
    for parent in history.inputs(writes[-1]):
        read = _around(parent, writes[0].started, writes[-1].started, history)
        found += _of_schema(parent, read)
    return sorted(found)


def was_recoded(bounds: Bounds, root: Name, history: WriteHistory) -> bool:
    """Whether the code of a root's job changed at the onset."""
    start, end = bounds.earliest or bounds.onset, bounds.latest or bounds.onset
    writes = [write for write in _around(root, start, end, history) if write.job]
    if not any(change.kind == "code" for change in _of_runs(writes, history)):
        return False
    earlier = [w for w in history.since(root, start - LOOK_BACK) if w.job and w.at <= writes[0].at]
    if len(earlier) == 1:
        return not is_first_increment(writes[0], history)
    # SQL that has a run's date filled in differs on every run, which says nothing.
    recent = earlier[-3:]
    return any(old.code == new.code for old, new in pairwise(recent))


def is_first_increment(first: Write, history: WriteHistory) -> bool:
    """An incremental model's first build runs other SQL than its second, from the same code."""
    return first.batch is not None and not extent_of(first, history.catalog).is_full


def recodings(suspects: set[Name], bounds: Bounds, history: WriteHistory) -> list[Change]:
    """The jobs above an unconfirmed root whose code was new in the build that showed the fault."""
    found: list[Change] = []
    for dataset in sorted(suspects):
        since = bounds.seeds[dataset].since
        own = Bounds(since, None)
        if was_recoded(own, dataset, history):
            found += (one for one in changes_at(own, dataset, history) if one.kind == "code")
    return found


def _around(dataset: Name, start: datetime, end: datetime, history: WriteHistory) -> list[Write]:
    writes = history.since(dataset, start - LOOK_BACK)
    before = [write for write in writes if write.at < start]
    inside = [write for write in writes if start <= write.at <= end]
    # A person's --onset falls between two writes.
    return before[-1:] + (inside or [w for w in writes if w.at > end and start == end][:1])


def _of_runs(writes: list[Write], history: WriteHistory) -> Iterator[Change]:
    for old, new in pairwise(writes):
        if old.job != new.job:
            yield Change(new.at, "job", f"{new.job} took over from {old.job}")
        # A full refresh runs other SQL than an increment does, from the same code.
        elif old.code and new.code and old.code != new.code and old.rebuild == new.rebuild:
            detail = f"the code of {new.job} changed, from {old.code} to {new.code}"
            yield Change(new.at, "code", detail)
        before, after = set(history.inputs(old)), set(history.inputs(new))
        parts = [f"began to read {name}" for name in sorted(after - before)]
        parts += (f"stopped reading {name}" for name in sorted(before - after))
        if parts and before and after:  # a run that names no input may just not have said
            yield Change(new.at, "inputs", f"{new.job} {' and '.join(parts)}")


def _of_schema(dataset: Name, writes: list[Write]) -> Iterator[Change]:
    """Two sources spell one type differently, so each is compared only with itself."""
    for old, new in pairwise(writes):
        pairs = ((_schema(old, source), _schema(new, source)) for source in NUMBER_SOURCES)
        before, after = next((pair for pair in pairs if all(pair)), ({}, {}))
        parts = [f"{name} is gone" for name in before if name not in after]
        for name, kind in after.items():
            if name not in before:
                parts.append(f"{name} is new")
            elif kind != before[name]:
                parts.append(f"{name} is {kind}, not {before[name]}")
        if parts:
            yield Change(new.at, "schema", f"in {dataset}, {'; '.join(parts[:_COLUMNS_SHOWN])}")


def _schema(write: Write, source: str) -> dict[str, str]:
    measured = write.measurements.get(source)
    return (measured.schema if measured else None) or {}
