"""Times each page and report on a large store, beside the same on one a tenth the size.

Run from the checkout, on Linux: python -m benchmarks.pages --help
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks import history
from benchmarks.processes import PATIENCE, cpu_seconds
from lineage_sentinel.clock import utc_now
from lineage_sentinel.model.time import DAY, window_around
from tests.support.server import Server
from tests.support.waiting import wait_until

TABLES, DAYS = 5000, 90
PAGE_TARGET, REPORT_TARGET = 0.3, 3.0  # seconds
FIRST_REPORT = "/api/v1/reports/digest"  # it starts the process that reads, and loads the state
PAGES = (
    "/",
    "/incidents/INC-4",
    "/incidents/INC-2",
    "/incidents/INC-2/tables",
    "/datasets",
    "/dataset?name=d1.t50",
    "/dataset?name=raw.calendar",
    "/api/v1/gate?name=d1.t50",
    "/api/v1/datasets/lineage?name=d1.t50",
    "/api/v1/datasets/lineage?name=raw.calendar",
    "/fever",
    "/fever?since=90d&team=data",
    "/coverage",
    "/review",
    f"/review?since={DAYS}d",
    "/handoff",
    "/incidents/INC-4/retro",
    "/incidents/INC-1/retro",
    "/incidents/INC-4/plan",
    "/incidents/INC-1/plan",
)
REPORTS = (
    "coverage",
    "review",
    f"review --since {DAYS}d",
    "handoff",
    "retro INC-4",
    "retro INC-1",
    "retro INC-2",
)


class Timing(NamedTuple):
    """In seconds. The first run shows what a cache would hide."""

    first_cpu: float
    cpu: float
    wall: float


def timed(work: Callable[[], object], cpu_clock: Callable[[], float], runs: int) -> Timing:
    cpus, walls = [], []
    for _ in range(runs):
        cpu, wall = cpu_clock(), time.perf_counter()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_clock() - cpu)
        if cpus[-1] > REPORT_TARGET:
            break  # a miss either way, and slow to repeat
    return Timing(cpus[0], min(cpus), min(walls))


def time_pages(folder: Path, runs: int) -> dict[str, Timing]:
    def fetch(path: str) -> None:
        def is_ready() -> bool:  # a page that is slow to work out answers 202 until then
            return client.get(path).raise_for_status().status_code != httpx.codes.ACCEPTED

        wait_until(is_ready, path, seconds=PATIENCE, every=0.05)

    with (
        Server(folder) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=600) as client,
    ):
        server.wait_until_idle()
        clock = partial(cpu_seconds, server.process)
        return {path: timed(partial(fetch, path), clock, runs) for path in (FIRST_REPORT, *PAGES)}


def time_reports(folder: Path, runs: int) -> dict[str, Timing]:
    """The whole command: starting Python, loading the state, and printing."""

    def run(report: str) -> None:
        command = [sys.executable, "-m", "lineage_sentinel", "report", *report.split(), "--json"]
        subprocess.run([*command, "--project", folder], check=True, capture_output=True)

    return {one: timed(partial(run, one), lambda: sum(os.times()[2:4]), runs) for one in REPORTS}


def show(large: dict[str, Timing], small: dict[str, Timing], target: float) -> bool:
    """Returns whether every first run's CPU time was within the target."""
    print(f"{'ms':<44}{'first CPU':>10}{'best CPU':>10}{'best wall':>10}", end="")
    print(f"{'a tenth: first':>16}{'best':>7}{'ratio':>7}")
    missed = [name for name, one in large.items() if one.first_cpu > target]
    for name, timing in large.items():
        tenth = small[name]
        print(
            f"{name:<44}" + "".join(f"{1000 * seconds:>10.0f}" for seconds in timing),
            f"{1000 * tenth.first_cpu:>15.0f}{1000 * tenth.cpu:>7.0f}"
            f"{timing.cpu / max(tenth.cpu, 0.01):>7.1f}",
            "misses" * (name in missed),
            flush=True,
        )
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the stores, and reuse them")
    options = parser.parse_args()
    # A server is on the real clock, so the history must end about now.
    history.FIRST_DAY = window_around(utc_now() - (DAYS + 0.5) * DAY, "day").start
    with tempfile.TemporaryDirectory() as scratch:
        folders = []
        for tables in (TABLES, TABLES // 10):
            folders.append(folder := (options.keep or Path(scratch)).resolve() / str(tables))
            if not folder.exists():
                history.build(folder, tables, DAYS)
        met = [
            show(measure(folders[0], options.runs), measure(folders[1], options.runs), target)
            for measure, target in ((time_pages, PAGE_TARGET), (time_reports, REPORT_TARGET))
        ]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
