"""A data platform on a virtual clock. Tests tell it what arrives when, and ask what was sent.

Events go in as OpenLineage JSON, through the real parser, log, engine and store.
"""

import json
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from lineage_sentinel.config.jobs import JobEntry
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.log import Measured, RulesLoaded, Served, Tick
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.queries import incidents, lineage
from lineage_sentinel.queries.plans import backfill_plan
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View

NAMESPACE = "postgres://db:5432"
MONDAY = datetime(2026, 3, 2, tzinfo=UTC)


def at(day, clock="00:00"):
    """Day 0 is a Monday."""
    hours, minutes, *seconds = map(int, clock.split(":"))
    return MONDAY + timedelta(days=day, hours=hours, minutes=minutes, seconds=sum(seconds))


def day(number, days=1):
    """A window of data time."""
    return at(number), at(number + days)


def name(table):
    return table if isinstance(table, Name) else Name(NAMESPACE, table)


def dataset(table, *, rows=None, nulls=None, lineage=None, schema=None, **facets):
    """`nulls` is {column: count}, `lineage` {column: ["table:column"]}, `schema` {column: type}."""
    if isinstance(table, dict):
        return table
    described = name(table).to_json() | {"facets": facets}
    if rows is not None:
        described["outputFacets"] = {"outputStatistics": {"rowCount": rows}}
    if nulls:
        columns = {column: {"nullCount": count} for column, count in nulls.items()}
        facets["dataQualityMetrics"] = {"rowCount": rows, "columnMetrics": columns}
    if schema:
        facets["schema"] = {"fields": [{"name": n, "type": t} for n, t in schema.items()]}
    if lineage:
        fields = {
            column: {"inputFields": [_field(*source.split(":")) for source in sources]}
            for column, sources in lineage.items()
        }
        facets["columnLineage"] = {"fields": fields}
    return described


def checked(table, passes):
    """With the result of its own run's not_null test."""
    result = {"assertion": "not_null", "column": "id", "success": passes}
    return dataset(table, dataQualityAssertions={"assertions": [result]})


def _field(table, column):
    return name(table).to_json() | {"field": column}


def event(kind, job, run, time, reads=(), writes=(), *, window=None, job_facets=None, **facets):
    if window:
        start, end = (edge.isoformat() for edge in window)
        facets["nominalTime"] = {"nominalStartTime": start, "nominalEndTime": end}
    return {
        "eventType": kind,
        "eventTime": time.isoformat(),
        "producer": "https://example.com/tests",
        "run": {"runId": run, "facets": facets},
        "job": {"namespace": "etl", "name": job, "facets": job_facets or {}},
        "inputs": [dataset(one) for one in reads],
        "outputs": [dataset(one) for one in writes],
    }


def project(*datasets, reads=(), tier="T0", **more):
    """Rules with the teams `data` and `other`; `data` owns whatever no entry gives away."""
    return {
        "datasets": [{"name": "*", "owner": "data"}, *datasets],
        "receivers": {one: {"type": "console"} for one in ("pager", "tickets", "other-pager")},
        "teams": {
            "data": {"page": "pager", "ticket": "tickets"},
            "other": {"page": "other-pager", "ticket": "tickets"},
        },
        "consumers": [{"name": "dashboard", "tier": tier, "reads": list(reads)}] if reads else [],
    } | more


@cache
def _empty_store():
    with TemporaryDirectory() as folder:
        Database(f"sqlite:///{folder}/empty.db").close()
        return Path(folder, "empty.db").read_bytes()


def _new_store(folder):
    """A copy, as running the migrations takes longer than most tests do."""
    file = folder / f"{uuid.uuid4().hex}.db"
    file.write_bytes(_empty_store())
    return f"sqlite:///{file}"


class World:
    def __init__(self, folder, rules=None, *, url=None, live=False, start=MONDAY):
        self.folder = folder
        self.database = Database(url or _new_store(folder))
        self.log = Log(self.database)
        self.now = start
        self.notifications, self.deliveries, self.requests, self.flagged = [], [], [], []
        self.searches = []  # requests for a segment, which no verdict waits for
        # A restored store's lease was last held before `start`, so it has lapsed, whoever held it.
        self.lease = Lease(self.database, lambda: start)
        assert self.lease.take(), "another process holds the store's lease"
        self._runs = 0
        self.restart()
        self.load(rules or {})
        if live:
            self.enter(Served())

    # What happens

    def load(self, document):
        jobs = tuple(JobEntry.model_validate(job) for job in document.get("jobs", ()))
        self.project = Project(self.folder, Rules.from_document(document), jobs=jobs)
        self.enter(RulesLoaded(self.project.rules.document))

    def restart(self):
        self.driver = Driver(self.database, self.lease)

    def enter(self, *payloads):
        entries = [one for one in self.log.append([(self.now, p) for p in payloads]) if one]
        effects = self.driver.apply(entries)
        bugs = [one.summary for one in effects.notifications if "hit a bug" in one.summary]
        assert not bugs, bugs
        self.notifications += effects.notifications
        self.deliveries += effects.deliveries
        self.requests += (one for one in effects.requests if not one.segments)
        self.searches += (one for one in effects.requests if one.segments)
        self.flagged += effects.flagged
        return effects

    def send(self, *events):
        """They arrive in this order, each no earlier than its own time."""
        for one in events:
            parsed = parse_event(json.dumps(one).encode(), self.project.rules.keep_sql)
            if parsed.time < self.now + timedelta(days=200):
                self.now = max(self.now, parsed.time)
            self.enter(parsed)

    def until(self, time):
        self.now = max(self.now, time)
        self.enter(Tick())

    def wait(self, **duration):
        self.until(self.now + timedelta(**duration))

    def new_run(self):
        self._runs += 1
        return str(uuid.UUID(int=self._runs))

    def run(self, table, reads=(), *, start=None, minutes=5, end="COMPLETE", job=None, **more):
        """One run of `build.TABLE`; `end=None` leaves it running. Returns its events."""
        start, run = start or self.now + timedelta(minutes=1), self.new_run()
        job = job or f"build.{name(table).name}"
        facets = {"window": more.pop("window", None)}
        if sql := more.pop("sql", None):
            facets["job_facets"] = {"sql": {"query": sql}}
        events = [event("START", job, run, start, reads, [table], **facets)]
        if error := more.pop("error", None):
            facets["errorMessage"] = {"message": error}
        if end:
            finish = start + timedelta(minutes=minutes)
            events.append(event(end, job, run, finish, reads, [dataset(table, **more)], **facets))
        self.send(*events)
        return events

    def test(self, table, *, time=None, window=None, **verdicts):
        """The producer's tests: `email=False` is a failed not_null; also `rows` and `unique`."""
        kinds = {"rows": ("row_count", None), "unique": ("unique", "id")}
        assertions = [
            dict(zip(("assertion", "column"), kinds.get(key, ("not_null", key)), strict=True))
            | {"success": passed}
            for key, passed in verdicts.items()
        ]
        tested = dataset(table, dataQualityAssertions={"assertions": assertions})
        kind = "COMPLETE" if all(verdicts.values()) else "FAIL"
        time = time or self.now + timedelta(seconds=5)
        job = f"test.{name(table).name}"
        self.send(event(kind, job, self.new_run(), time, [tested], window=window))

    def answer(self, request, *measurements):
        (self.searches if request.segments else self.requests).remove(request)
        self.enter(Measured(request.id, request.write, list(measurements), request.dataset))

    def command(self, command):
        (outcome,) = self.enter(command).outcomes.values()
        return outcome

    # What came of it

    @property
    def snapshot(self):
        return self.driver.engine.snapshot

    @property
    def view(self):
        """Read afresh from the store, as the command line would."""
        view = View.load(self.project, self.database)
        view.now = self.now
        return view

    def told(self, *kinds):
        """Each notification as (kind, root); digests only when asked for."""
        kinds = kinds or ("page", "escalation", "ticket", "update", "resolve")
        chosen = (one for one in self.notifications if one.kind in kinds)
        return [(str(one.kind), one.root and one.root.name) for one in chosen]

    @property
    def pages(self):
        return [one for one in self.notifications if one.kind == "page"]

    @property
    def paged(self):
        return [one.root.name for one in self.pages]

    @property
    def incidents(self):
        return incidents.list_incidents(self.view)["incidents"]

    def incident(self, label="INC-1"):
        return incidents.show_incident(self.view, label)

    def lineage(self, table):
        view = self.view
        return lineage.lineage(view, view.dataset(name(table).name, name(table).namespace))

    def plan(self, label="INC-1"):
        return backfill_plan(self.view, label)

    def is_open(self, table, number=None):
        """The gate's answer, for that day or for all of the table."""
        window = None if number is None else Window(*day(number))
        return Gate(self.snapshot).ask(name(table), window, None).is_open

    def writes(self, table):
        return self.snapshot.write_history.since(self.snapshot.graph.canonical(name(table)))
