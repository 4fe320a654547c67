"""Measures speed and memory against their targets, as docs/development/performance.md says."""

import argparse
import os
import sys
import time
import traceback
from functools import partial
from pathlib import Path

from benchmarks import (
    growth,
    lakes,
    latency,
    lineage,
    monitored,
    replaying,
    shapes,
    stored,
    storms,
    throughput,
    workers,
)
from benchmarks.rows import Row

MEASURES = {
    "http": throughput.measure_http,
    "rabbitmq": throughput.measure_amqp,
    "replay": replaying.measure,
    "latency": latency.measure,
    "shapes": shapes.measure,
    "storms": storms.measure,
    "tables": growth.measure_tables,
    "history": growth.measure_history,
    "lineage": lineage.measure,
    "store": monitored.measure,
    "bytes": stored.measure,
    "workers": workers.measure,
    "lakes": lakes.measure,
}
_HEADINGS = ("Measure", "Sentinel", "Beside", "Figure", "Target", "Holds", "Load")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(MEASURES)}; by default, all")
    parser.add_argument("--size", type=float, default=1, help="from 0.1 to 1, for a quick look")
    parser.add_argument("--events", type=Path, help="a JSON Lines file for the replay row")
    parser.add_argument("--project", type=Path, help="the project that goes with --events")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in MEASURES]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(MEASURES)}")
    if not 0.1 <= options.size <= 1:
        parser.error("--size must be from 0.1 to 1")
    if bool(options.events) != bool(options.project):
        parser.error("--events and --project go together")
    if options.events and not (options.events.is_file() and options.project.is_dir()):
        parser.error("--events must be a file, and --project a folder")
    return options


def _cells(row: Row, load: float) -> tuple[str, ...]:
    target = f"at {'least' if row.at_least else 'most'} {row.target:g}{row.unit}"
    figure = f"{row.figure:.{2 if row.figure < 10 else 1}f}{row.unit}"
    holds = "yes" if row.holds else "NO"
    return row.measure, row.ours, row.beside, figure, target, holds, f"{load:.1f}"


def _print_table(lines: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *lines, strict=True)]
    for line in (_HEADINGS, ["-" * width for width in widths], *lines):
        print(f"| {' | '.join(map(str.ljust, line, widths))} |")


def main() -> int:
    """1 if a target is missed, and 3 if a row could not be measured."""
    options = _options()
    measures = {name: partial(MEASURES[name], options.size) for name in options.rows or MEASURES}
    if options.events and "replay" in measures:
        measures["replay"] = partial(replaying.measure_file, options.events, options.project)
    lines, status = [], 0
    for name, measure in measures.items():
        start = time.monotonic()
        try:
            rows = measure()
        except Exception as error:  # a missing broker must not cost the other rows
            traceback.print_exc()
            lines.append((name, f"not measured: {type(error).__name__}", *[""] * 5))
            status = 3
            continue
        print(f"{name}, after {time.monotonic() - start:.0f} s:", file=sys.stderr)
        for row in rows:
            lines.append(_cells(row, os.getloadavg()[0]))
            print(f"  {'; '.join(lines[-1])}", file=sys.stderr)
        status = max(status, *(int(not row.holds) for row in rows))
    _print_table(lines)
    return status


if __name__ == "__main__":
    sys.exit(main())
