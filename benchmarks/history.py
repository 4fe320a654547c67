"""Builds a large store directly, as months of events would have left it.

    python benchmarks/history.py FOLDER [--tables 5000] [--days 90]

FOLDER becomes a project, which any command takes as `--project`. The tables form domains of 100,
each ten layers deep. Every domain reads `raw.calendar`, and some tables read the domain before
their own. Each table is written daily, with measurements and findings. The incidents:

    INC-1   a domain's source, bad on every day but the first and the last
    INC-2   `raw.calendar`, which everything is below, bad for as long
    INC-3   `raw.calendar`, bad for a tenth of that time, ending on the same day
    others  a table of another domain each, bad for one to three days; the last few are open
"""

import argparse
import random
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.engine.engine import RULES
from lineage_sentinel.model.facts import DatasetFacts, JobFacts, Output, RunAttempt, RunOutcome
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import (
    Affected,
    Breach,
    Cause,
    Incident,
    IncidentStatus,
    Milestone,
    RootFault,
)
from lineage_sentinel.model.log import Tick
from lineage_sentinel.model.measurements import EVENTS, ColumnStats, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, MINUTE, Window
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.rootcause.thresholds import ATTEMPTS_KEPT, RECENT_WRITES
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import commit, load_state

NAMESPACE = "postgres://warehouse:5432"
FIRST_DAY = datetime(2026, 1, 1, tzinfo=UTC)
DOMAIN = 100
_MODES = {WriteMode.PARTITION: 12, WriteMode.FULL: 4, WriteMode.CUMULATIVE: 2, WriteMode.MERGE: 1}
_COLUMNS = ("email", "amount", "country")
_ROWS = 10_000


class Table(NamedTuple):
    name: Name
    inputs: tuple[Name, ...]
    mode: WriteMode
    layer: int

    @property
    def job(self) -> Name:
        prefix = "rolling" if self.layer == 5 else "build"
        return Name("etl", f"{prefix}.{self.name.name}")


class Outage(NamedTuple):
    table: int
    column: str
    days: range


def build(folder: Path, tables: int = 5000, days: int = 90) -> None:
    rng = random.Random(1)
    _write_project(folder, tables)
    project, laid_out = load_project(folder), _lay_out(tables, rng)
    outages = _outages(tables, days, rng)
    with closing(Database(project.database)) as database:
        now = FIRST_DAY + (days + 0.5) * DAY
        lease, state = Lease(database, lambda: now), load_state(database)
        lease.take()
        Log(database).append([(now, Tick())])
        for number, table in enumerate(laid_out):
            own = [outage for outage in outages if outage.table == number]
            writes = [_write(state, table, day, own, rng) for day in range(days)]
            for write in writes[:-RECENT_WRITES]:
                state.writes.retire(write)
            for write in writes[-RECENT_WRITES:]:
                state.writes.add(write)
            _describe(state, table, writes)
            for outage in own:
                _record_incident(state, outages.index(outage) + 1, outage, writes)
            if number % DOMAIN == 0:
                commit(database, lease, state, 0, {})
        state.head.position, state.head.now = 1, now
        state.head.counters["incident"] = len(outages)
        state.documents.save(RULES, project.rules.document)
        commit(database, lease, state, 0, {})
        lease.release()


def _write_project(folder: Path, tables: int) -> None:
    null_rate = {"columns": dict.fromkeys(_COLUMNS, "1%")}
    consumers = [
        {"name": f"report-{n}", "tier": f"T{n % 4}", "reads": [f"d{n}.t{DOMAIN - 1}"]}
        for n in range(tables // DOMAIN)
    ]
    files = {
        "sentinel.yml": {"database": "sqlite:///sentinel.db"},
        "expectations/all.yml": {
            "datasets": [
                {"name": "*", "owner": "data", "volume": {"warn": "15%"}, "null_rate": null_rate}
            ]
        },
        "routing/routing.yml": {
            "receivers": {"console": {"type": "console"}},
            "teams": {"data": {"page": "console", "ticket": "console"}},
            "consumers": consumers,
        },
        "backfill/jobs.yml": {
            "jobs": [
                {"name": "*", "run": {"command": ["./rebuild", "{start}", "{end}"]}},
                {"name": "rolling.*", "lookback": "6d"},
            ]
        },
    }
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(yaml.safe_dump(content))


def _lay_out(count: int, rng: random.Random) -> list[Table]:
    tables = [Table(Name(NAMESPACE, "raw.calendar"), (), WriteMode.PARTITION, 0)]
    for number in range(count - 1):
        domain, place = divmod(number, DOMAIN)
        layer, mode, inputs = 1, WriteMode.PARTITION, {tables[0]}
        if place:
            layer, (mode,) = 2 + (place - 1) // 11, rng.choices(list(_MODES), list(_MODES.values()))
            above = [one for one in tables[-place:] if one.layer == layer - 1]
            inputs = set(rng.choices(above, k=rng.randint(1, 3)))
            if domain % 10 and layer > 2 and rng.random() < 0.03:
                inputs.add(tables[-place - DOMAIN + rng.randrange(12)])
        name = Name(NAMESPACE, f"d{domain}.t{place}")
        tables.append(Table(name, tuple(sorted(one.name for one in inputs)), mode, layer))
    return tables


def _outages(tables: int, days: int, rng: random.Random) -> list[Outage]:
    """Each is of its own column, so that two at one table stay apart."""
    long, short = range(1, days - 1), range(days - 1 - round((days - 2) / 10), days - 1)
    outages = [Outage(1, "email", long), Outage(0, "email", long), Outage(0, "amount", short)]
    others = range(1, tables // DOMAIN)
    for domain in others:
        first = days - 1 if domain in others[-3:] else rng.randrange(1, days - 4)
        bad = range(first, min(first + rng.randint(1, 3), days))
        outages.append(Outage(domain * DOMAIN + rng.randint(2, 40), "email", bad))
    return outages


def _write(
    state: State, table: Table, day: int, outages: list[Outage], rng: random.Random
) -> Write:
    window = Window(FIRST_DAY + day * DAY, FIRST_DAY + (day + 1) * DAY)
    started = window.end + (60 + 10 * table.layer) * MINUTE
    number, rows = state.next_id("write"), round(_ROWS * rng.uniform(0.97, 1.03))
    write = Write(number, table.name, started + 5 * MINUTE, started, table.job, f"{number:036}")
    write.reads, write.mode, write.code, write.learned = table.inputs, table.mode, "5f3a9c1e", True
    write.window, write.nominal = window, window.start
    measured = write.measurements[EVENTS] = Measurement(EVENTS, write.at, rows)
    off = rows / _ROWS - 1
    write.findings = [
        Finding("volume", Status.OK, Fault.ROWS, None, None, rows, _ROWS, 0.15, 0.35, off)
    ]
    for column in _COLUMNS:
        is_bad = any(one.column == column and day in one.days for one in outages)
        nulls, status = (rows // 3, Status.CRITICAL) if is_bad else (rows // 100, Status.OK)
        measured.columns[column] = ColumnStats(nulls)
        finding = Finding("null_rate", status, Fault.NULLS, column, None, nulls / rows, 0.01)
        finding.warn, finding.critical, finding.off = 0.05, 0.15, nulls / rows - 0.01
        write.findings.append(finding)
    for finding in write.findings:
        finding.source = EVENTS
    return write


def _describe(state: State, table: Table, writes: list[Write]) -> None:
    first, last = writes[0], writes[-1]
    facts = DatasetFacts(table.name, mode=table.mode, written_at=last.at, fresh_at=last.at)
    facts.newest_slot = last.slot
    state.datasets.save(table.name, facts)
    job = JobFacts(table.job, table.job, last.at, (table.job,))
    reads = (table.inputs, last.at)
    job.outputs = [Output(table.name, *reads, *reads, first.at, last.at)]
    job.tries = [
        RunAttempt(one.id, 0, one.started, one.at, RunOutcome.COMPLETE, one.nominal)
        for one in writes[-ATTEMPTS_KEPT:]
    ]
    state.jobs.save(table.job, job)


def _record_incident(state: State, number: int, outage: Outage, writes: list[Write]) -> None:
    first = writes[outage.days.start]
    dataset, at = first.dataset, first.at
    finding = next(one for one in first.breaches if one.column == outage.column)
    cause = Cause(dataset, finding, at, at, "Its inputs were fine.", first.id, incident=number)
    incident = Incident(number, cause, at, at, IncidentStatus.OPEN, Severity.P2, "data")
    incident.roots, incident.faults = [dataset], [finding.key]
    incident.bad_writes = [writes[day].id for day in outage.days]
    incident.affected = [Affected(dataset, finding, at, Severity.P2)]
    incident.note(at, Milestone.OPENED, f"{dataset} has too many nulls in {outage.column}")
    if outage.days.stop < len(writes):
        incident.status, incident.restored_at = IncidentStatus.RESTORED, writes[outage.days.stop].at
        incident.note(incident.restored_at, Milestone.RESTORED)
    else:
        incident.root_faults = [RootFault(dataset, finding, at, first.slot, first.id)]
        breach = Breach(dataset, finding, at, first.slot, first.id, first.window, causes=[cause])
        state.breaches.save(breach.key, breach)
    state.incidents.add(incident)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", type=int, default=5000)
    parser.add_argument("--days", type=int, default=90)
    build(**vars(parser.parse_args()))
