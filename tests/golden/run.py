"""Writes down all that the engine decides and stores, so that two versions can be compared.

`python -m tests.golden.run LOGS OUT [GLOB]` gives one file for each log that `record` kept, one for
each released store, and one for each file of events in LOGS. Compare two runs with `diff -r`.
"""

import gzip
import hashlib
import sqlite3
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

import msgspec
import sqlalchemy as sa

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Payload, Tick
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.queries.datasets import dataset_history
from lineage_sentinel.queries.evidence import incident_evidence
from lineage_sentinel.queries.incidents import show_incident
from lineage_sentinel.queries.plans import backfill_plan
from lineage_sentinel.queries.quarantine import list_quarantines
from lineage_sentinel.reports.retro import retro_report
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View
from tests.release.kept import STORES

RESTART_EVERY = 23  # batches; what is not saved shows only after a restart
MOST_DATASETS, MOST_INCIDENTS = 8, 12  # that questions are asked about
_FAR_AHEAD = datetime.fromisoformat("2100-01-01T00:00Z")


class WatchedDatabase(Database):
    """Notes each row whose stored bytes change."""

    def __init__(self, url, lines):
        super().__init__(url)
        self._lines, self._bodies = lines, {}

    def upsert(self, connection, table, rows):
        changed = []
        for row in rows:
            key, body = (table.name, row.get("id"), row.get("kind"), row.get("key")), row["body"]
            if self._bodies.get(key) != (body, row.get("live")):
                self._bodies[key] = body, row.get("live")
                is_bulk = table.name == "runs" or row.get("kind") in ("job", "dataset", "baseline")
                text = hashlib.sha256(body).hexdigest()[:12] if is_bulk else body.decode()
                changed.append(f"saved {row.get('kind', table.name)} {row.get('live', '')} {text}")
        self._lines += sorted(changed)
        super().upsert(connection, table, rows)


def line(label, value):
    return f"{label} {msgspec.json.encode(value, enc_hook=str).decode()}"


def decisions(database, batches):
    log, lease = Log(database), Lease(database, lambda: _FAR_AHEAD)
    lease.take()
    for number, batch in enumerate(batches):
        if number % RESTART_EVERY == 0:
            driver = Driver(database, lease)
        effects = driver.apply([one for one in log.append(batch) if one])
        for field in ("notifications", "deliveries", "requests", "flagged"):
            yield from (line(field, one) for one in getattr(effects, field))
        yield from (line("outcome", one) for one in effects.outcomes.items())


def stored(database):
    with database.reading() as connection:
        history = tables.runs, tables.writes, tables.incidents, tables.incident_parts
        for table in (tables.records, tables.tries, *history):
            bodies = sorted(connection.scalars(sa.select(table.c.body)))
            yield f"stored {table.name} {hashlib.sha256(b''.join(bodies)).hexdigest()}"


def answers(database):
    rules = View.load(Project(STORES, Rules()), database).snapshot.state.documents.get("rules", {})
    view = View.load(Project(STORES, Rules.from_document(rules)), database)
    view.now = view.snapshot.state.now
    opened = view.snapshot.state.head.counters.get("incident", 0)
    for number in range(1, opened + 1):
        label = f"INC-{number}"
        yield line("incident", show_incident(view, label))
        try:
            yield line("plan", backfill_plan(view, label))
        except UsageError as refusal:
            yield line("plan", str(refusal))
        if number <= MOST_INCIDENTS:
            yield line("evidence", incident_evidence(view, label))
            yield line("retro", retro_report(view, label).document)
    yield line("quarantines", list_quarantines(view))
    for dataset in sorted(view.snapshot.graph.datasets)[:MOST_DATASETS]:
        yield line("dataset", dataset_history(view, dataset))
        last = view.snapshot.write_history.latest(dataset)
        for window in {None: None, last and last.window: None}:
            answer = Gate(view.snapshot).ask(dataset, window, None, view.now)
            good = answer.last_good and answer.last_good.id
            yield line("gate", (dataset, answer.is_open, answer.pending, answer.reason, good))


def run(source, out):
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        if source.is_dir():
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript((source / "sqlite.sql").read_text("utf-8"))
        with closing(WatchedDatabase(f"sqlite:///{path}", lines)) as database:
            for part in (decisions(database, batches_of(source, database)), stored(database)):
                lines.extend(part)
            lines.extend(answers(database))
    (out / f"{source.name}.txt").write_text("\n".join(lines) + "\n", "utf-8")


def batches_of(source, database):
    if source.is_dir():
        return [[(Log(database).head().at + hours * HOUR, Tick())] for hours in range(1, 49)]
    if source.suffix == ".jsonl":
        events = [one for one in read_events(source) if isinstance(one, Event)]
        ticks = [[(max(one.time for one in events) + HOUR, Tick())]] if events else []
        return [[(one.time, one)] for one in events] + ticks
    kind = list[list[tuple[datetime, Payload]]]
    return msgspec.json.decode(gzip.decompress(source.read_bytes()), type=kind)


if __name__ == "__main__":
    logs, out = map(Path, sys.argv[1:3])
    out.mkdir(parents=True, exist_ok=True)
    sources = [*logs.glob(sys.argv[3] if sys.argv[3:] else "*"), *STORES.iterdir()]
    sources.sort(key=lambda source: -source.stat().st_size)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(run, out=out), sources))
