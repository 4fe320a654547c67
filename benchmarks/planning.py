"""How long a backfill plan takes over 5,000 tables and 90 days.

    python benchmarks/planning.py [FOLDER] [--rounds 3]

The store is built in FOLDER and kept, unless it is there already; see history.py. Each plan is
timed in CPU seconds, from loading the store to the finished JSON, as `backfill plan` makes it.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from history import build

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.queries.plans import plan_document, scope_called
from lineage_sentinel.runners.work import work_for
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.records import collector_paused
from lineage_sentinel.store.view import View

CASES = {
    "INC-1": "one domain's source, bad for 88 days",
    "INC-3": "the root of everything, bad for 9 days",
    "INC-2": "the root of everything, bad for 88 days",
}


class Timing(NamedTuple):
    seconds: float
    loading: float
    tainted: int
    steps: int


def timed(folder: Path, label: str) -> Timing:
    project = load_project(folder)
    with collector_paused(), closing(Database(project.database)) as database:
        began = time.process_time()
        view = View.load(project, database)
        loaded = time.process_time()
        planned = work_for(view, scope_called(view, label))
        json.dumps(plan_document(view, planned))
        ended = time.process_time()
    tainted = sum(len(tainted_ranges.all) for tainted_ranges in planned.plan.taint.ranges.values())
    return Timing(ended - began, loaded - began, tainted, len(planned.work))


def main(folder: Path, count: int) -> None:
    if not (folder / "sentinel.db").exists():
        build(folder)
    rounds = [{label: timed(folder, label) for label in CASES} for _ in range(count)]
    for label, words in CASES.items():
        seconds, loading, tainted, steps = map(
            median, zip(*(r[label] for r in rounds), strict=True)
        )
        print(
            f"{words}: {tainted:,} tainted writes, {steps:,} steps, {seconds:.1f} s "
            f"({loading:.1f} s of it loading the store)"
        )
    pairs = [(one["INC-2"], one["INC-3"]) for one in rounds]
    more = pairs[0][0].tainted / pairs[0][1].tainted
    longer = median((a.seconds - a.loading) / (b.seconds - b.loading) for a, b in pairs)
    print(f"{more:.1f} times the tainted writes take {longer:.1f} times as long, loading apart")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.folder or Path(scratch), options.rounds)
