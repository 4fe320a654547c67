"""What more tables cost, and what a longer history costs."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.nightly import Nightly, project_files, write_events
from benchmarks.processes import (
    PATIENCE,
    QuietServer,
    cpu_seconds,
    output_of,
    project,
    resident_bytes,
)
from benchmarks.rows import Row
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.server.replay import replay
from lineage_sentinel.store.database import Database

SIZES, NIGHTS_AT_EACH = (500, 5_000, 50_000), 2
TABLES_WITH_HISTORY, NIGHTS = 250, (20, 200)
STARTS = 3


class Replayed(NamedTuple):
    folder: Path
    seconds: float  # of CPU, for each event


class Start(NamedTuple):
    seconds: float  # of CPU
    memory: float


def measure_tables(size: float) -> list[Row]:
    few, *more = sizes = [round(tables * size) for tables in SIZES]
    seconds, memory, smallest = {}, {}, []
    with project(project_files()) as empty:
        idle = median(_started(empty).memory for _ in range(STARTS))
    # The smallest is over in a moment, so it is measured between the others.
    for tables in (few, few, more[0], few, more[1], few, few):
        with _replayed(tables, NIGHTS_AT_EACH) as (folder, seconds[tables]):
            if tables not in memory:
                memory[tables] = (_started(folder).memory - idle) / tables
        smallest += [seconds[few]] * (tables == few)
    seconds[few] = median(smallest)

    def row(measure: str, figures: dict[int, float], factor: float, unit: str) -> Row:
        said = [f"{figures[tables] * factor:.3g} {unit} at {tables:,}" for tables in sizes]
        ratio = max(figures[tables] for tables in more) / figures[few]
        return Row(measure, ", ".join(said[1:]), f"{said[0]} tables", ratio, 1.5)

    return [row("time per event", seconds, 1e6, "µs"), row("memory per table", memory, 1e-3, "kB")]


def measure_history(size: float) -> list[Row]:
    with ExitStack() as stack:
        tables = round(TABLES_WITH_HISTORY * size)
        folders = [stack.enter_context(_replayed(tables, nights)).folder for nights in NIGHTS]
        turns = [list(map(_started, folders)) for _ in range(STARTS)]
    before, after = (
        Start(*map(median, zip(*one, strict=True))) for one in zip(*turns, strict=True)
    )

    def row(measure: str, old: float, new: float, unit: str) -> Row:
        ours, beside = (
            f"{figure:.3g} {unit} after {nights} days"
            for figure, nights in ((new, NIGHTS[1]), (old, NIGHTS[0]))
        )
        return Row(f"{measure}, ten times the history", ours, beside, new / old, 1.2)

    return [
        row("memory", before.memory / 1e6, after.memory / 1e6, "MB"),
        row("start-up", before.seconds, after.seconds, "s of CPU"),
    ]


@contextmanager
def _replayed(tables: int, nights: int) -> Iterator[Replayed]:
    """The history ends now, so that a server finds nothing overdue."""
    with project(project_files()) as folder:
        write_events(folder / "events.jsonl", Nightly(tables).history(nights, datetime.now(UTC)))
        yield Replayed(folder, float(output_of("benchmarks.growth", folder)))


def _started(folder: Path) -> Start:
    """Until the engine has loaded its working set and caught up."""
    with QuietServer(folder) as server:
        server.wait_until_idle(PATIENCE)
        return Start(cpu_seconds(server.process), resident_bytes(server.process))


def _seconds_per_event(folder: Path) -> float:
    """Less the start of Python, which would weigh on the smallest size and flatter the others."""
    loaded = load_project(folder)
    with closing(Database(loaded.database)) as database:
        start = time.process_time()
        result = replay(database, loaded.rules, read_events(folder / "events.jsonl"))
        return (time.process_time() - start) / result.accepted


if __name__ == "__main__":
    print(_seconds_per_event(Path(sys.argv[1])))
