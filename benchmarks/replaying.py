"""The `replay` command, beside `json.loads` and one bulk insert of the same lines."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import bare
from benchmarks.nightly import NIGHT, Nightly, project_files, write_events
from benchmarks.processes import output_of, project
from benchmarks.rows import Row

TABLES, NIGHTS = 1_200, 56
TARGET = 12
_LAST_NIGHT = datetime(2026, 3, 1, 1, tzinfo=UTC)


def measure(size: float) -> list[Row]:
    with project(project_files(freshness={"by": "07:00"})) as folder:
        nightly, events = Nightly(round(TABLES * size)), folder / "events.jsonl"
        write_events(events, nightly.history(NIGHTS, _LAST_NIGHT + NIGHT, NIGHTS // 2))
        return measure_file(events, folder)


def measure_file(events: Path, folder: Path) -> list[Row]:
    before = [_load_and_insert(events) for _ in range(2)]
    start = _children_seconds()
    result = json.loads(
        output_of("lineage_sentinel", "replay", events, "--project", folder, "--json")
    )
    seconds = _children_seconds() - start
    floor = median(before + [_load_and_insert(events) for _ in range(2)])
    assert not result["events"]["rejected"], result["rejections"][0]
    pages = sum(one["kind"] == "page" for one in result["notifications"])
    ours = f"{seconds:.1f} s of CPU: {sum(result['events'].values()):,} events, {pages} pages"
    return [Row("replay", ours, f"load and insert: {floor:.2f} s", seconds / floor, TARGET)]


def _load_and_insert(events: Path) -> float:
    def loaded() -> Iterator[bytes]:
        with events.open("rb") as lines:
            for line in lines:
                json.loads(line)
                yield line

    with TemporaryDirectory() as folder:
        start = time.process_time()
        with closing(bare.Store(Path(folder) / "bare.db")) as store:
            store.add(loaded())
        return time.process_time() - start


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system
