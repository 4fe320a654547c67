"""Runs one of the example's jobs again: what the commands in `backfill/jobs.yml` call."""

import os
import sqlite3
import sys
from argparse import ArgumentParser, ArgumentTypeError
from datetime import date, datetime, time
from pathlib import Path

from lineage_sentinel.demo import gateway
from lineage_sentinel.demo.pipeline import JOBS, Pipeline, client_for


def day(text: str) -> date:
    edge = datetime.fromisoformat(text)
    if edge.time() != time.min or edge.utcoffset():
        raise ArgumentTypeError(f"{text} is not midnight in UTC: the jobs write whole days")
    return edge.date()


def main() -> None:
    jobs = {job.name: job for job in JOBS}
    parser = ArgumentParser(prog="python -m lineage_sentinel.demo")
    parser.add_argument("job", choices=jobs)
    parser.add_argument("start", type=day, help="the first day")
    parser.add_argument("end", type=day, help="the day after the last")
    given = parser.parse_args()
    if given.end <= given.start:
        parser.error("the end must come after the start")
    if not Path(gateway.FILE).is_file():
        parser.error("run this in a folder made by `lineage-sentinel demo --keep DIR`")
    url = os.environ.get("OPENLINEAGE_URL")
    job = jobs[given.job]
    try:
        rows = Pipeline(Path(), client_for(url) if url else None).run(job, given.start, given.end)
    except (OSError, sqlite3.Error) as error:
        sys.exit(f"{job.name} failed: {error}")
    print(f"rows written to {job.table}: {rows}")


if __name__ == "__main__":
    main()
