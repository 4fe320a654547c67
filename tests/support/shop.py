"""A small real pipeline to repair: SQLite tables, jobs that are processes, and a replayed past.

raw ─> orders ─> daily ─> report
             └─> side
"""

import io
import json
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from lineage_sentinel.cli.main import main
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.queries.plans import scope_called
from lineage_sentinel.runners.applying import Applier, ApplyContext
from lineage_sentinel.runners.steps import ApplyOptions
from lineage_sentinel.server.operator import Operator
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View
from tests.support.world import NAMESPACE, at, dataset, day, event

PARENTS = {"orders": "raw", "daily": "orders", "side": "orders", "report": "daily"}
ROWS = 200
JOB = [sys.executable, "-I", "-S", str(Path(__file__).with_name("shop_job.py"))]


class Killed(BaseException):
    """Stands for kill -9: nothing that the apply sends afterwards arrives."""


class Shop:
    def __init__(self, folder):
        self.folder = folder
        self.database = Database(f"sqlite:///{folder / 'sentinel.db'}")
        self.jobs = {
            table: {"writes": "partition", "run": {"command": [*JOB, table, parent, "{start}"]}}
            for table, parent in PARENTS.items()
        }
        self.settings = {"warehouses": {NAMESPACE: "sqlite:///warehouse.db"}}
        checks = {"partition_by": "day", "null_rate": {"columns": {"email": "0%"}}}
        self.datasets = {"*": {"owner": "data"}} | {table: dict(checks) for table in PARENTS}
        self.write(
            "routing/routing.yml",
            receivers={"pager": {"type": "console"}},
            teams={"data": {"page": "pager", "ticket": "pager"}},
            consumers=[{"name": "dashboard", "tier": "T0", "reads": ["report", "side"]}],
        )

    def write(self, name, **document):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(yaml.safe_dump(json.loads(json.dumps(document))))

    def save(self):
        self.write("sentinel.yml", **self.settings)
        jobs = [{"name": f"build.{table}", **job} for table, job in self.jobs.items()]
        self.write("backfill/jobs.yml", jobs=jobs)
        datasets = [{"name": name, **entry} for name, entry in self.datasets.items()]
        self.write("expectations/all.yml", datasets=datasets)

    # The past

    def past(self, bad=(1,), days=3, source=False, loaded=False):
        """On the bad days `orders` lost its emails; with `source`, it was `raw` that had.

        With `loaded`, a known job writes `raw`.
        """
        events = [event("COMPLETE", "load", str(uuid.uuid4()), at(0), [], ["raw"])] * loaded
        for table in ("raw", *PARENTS):
            self.sql(f"create table {table} (day text, id integer, email text)")
        for number in range(days):
            for table in ("raw", *PARENTS):
                self.fill(table, number, is_bad=number in bad and (source or table != "raw"))
            if source:
                events.append(self.tested("raw", at(number + 1, "01:00"), number not in bad))
            for hour, table in enumerate(PARENTS, 2):
                nulls = ROWS * (number in bad)
                events += self.run_of(table, number, at(number + 1, f"{hour}:00"), nulls)
        self.replay(events)

    def replay(self, events):
        self.save()
        path = self.folder / "events.jsonl"
        path.write_text("\n".join(map(json.dumps, events)))
        assert self.cli("replay", path, "--db", f"sqlite:///{self.folder}/sentinel.db")[0] == 0

    def fill(self, table, number, is_bad=False):
        date, email = at(number).date(), "null" if is_bad else "'a@example.com'"
        rows = ", ".join(f"('{date}', {n}, {email})" for n in range(ROWS))
        self.sql(f"delete from {table} where day = '{date}'")
        self.sql(f"insert into {table} values {rows}")

    def run_of(self, table, number, time, nulls=0):
        """With no `number`, its event does not say which day it was for."""
        written = dataset(table, rows=ROWS, nulls={"email": nulls})
        run, reads = str(uuid.uuid4()), [PARENTS[table]]
        window = None if number is None else day(number)
        return [event("COMPLETE", f"build.{table}", run, time, reads, [written], window=window)]

    def tested(self, table, time, passed):
        verdict = {"assertion": "not_null", "column": "email", "success": passed}
        subject = dataset(table, dataQualityAssertions={"assertions": [verdict]})
        return event("COMPLETE", f"test.{table}", str(uuid.uuid4()), time, [subject])

    def counted(self, table, time, passed):
        subject = dataset(table, nulls={"email": 0 if passed else ROWS})
        subject["facets"]["dataQualityMetrics"]["rowCount"] = ROWS
        return event("COMPLETE", f"count.{table}", str(uuid.uuid4()), time, [subject])

    # The present

    @property
    def now(self):
        return Log(self.database).head().at

    @property
    def view(self):
        return View.load(load_project(self.folder), self.database)

    def arrive(self, *events):
        parsed = [parse_event(json.dumps(one).encode()) for one in events]
        Log(self.database).append([(one.time, one) for one in parsed])

    def flag(self, table, what, on=True):
        """See shop_job.py for what a job can be made to do."""
        path = self.folder / f"{table}.{what}"
        path.touch() if on else path.unlink()

    def cli(self, *arguments):
        out, err = io.StringIO(), io.StringIO()
        argv = ["lineage-sentinel", *map(str, arguments), "--project", str(self.folder)]
        with (
            patch.object(sys, "argv", argv),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        self.said = err.getvalue()
        return ended.value.code, out.getvalue()

    def ask(self, *arguments):
        return json.loads(self.cli(*arguments, "--json")[1])

    def apply(self, *options, subject=("INC-1",)):
        status, out = self.cli("backfill", "apply", *subject, "--yes", "--json", *options)
        document = json.loads(out)
        assert status == (document.get("state") != "done"), document
        return document

    def spawn(self, *options, subject=("INC-1",)):
        command = ["-m", "lineage_sentinel", "backfill", "apply", *subject, "--yes", *options]
        return subprocess.Popen([sys.executable, *command], cwd=self.folder, start_new_session=True)

    def drive(self, watch=lambda *_: None, *, around=None, **orders):
        """`watch` hears each (what, table). `around` is given each command and a way to send it."""
        project = load_project(self.folder)
        send = Operator(project, self.database).carry_out
        desk = ApplyContext(
            lambda: nullcontext(View.load(project, self.database)),
            (lambda command: around(command, send)) if around else send,
            lambda what, task, _: watch(what, task.outputs[0].name),
            lambda _, extends: watch("extended", None) if extends else None,
        )
        scope = scope_called(View.load(project, self.database), "INC-1")
        Applier(scope, desk, ApplyOptions("tester", **orders)).apply()

    def kill_at(self, count, *, arrives):
        """Dies as it sends its `count`th command. Returns whether it got that far."""
        sent = []

        def around(command, send):
            sent.append(command)
            outcome = send(command) if len(sent) < count + arrives else None
            if len(sent) >= count:
                raise Killed
            return outcome

        try:
            self.drive(around=around)
        except Killed:
            return True
        return False

    # What came of it

    def sql(self, statement):
        with closing(sqlite3.connect(self.folder / "warehouse.db")) as connection, connection:
            connection.execute("pragma synchronous = off")
            return connection.execute(statement).fetchall()

    @property
    def journal(self):
        path = self.folder / "journal"
        return (
            [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []
        )

    @property
    def ran(self):
        return [table for what, table, _ in self.journal if what == "start"]

    @property
    def bad_tables(self):
        return {one for one in PARENTS if self.sql(f"select 1 from {one} where email is null")}

    @property
    def statuses(self):
        return {
            one["root"]["name"]: one["status"] for one in self.ask("incidents", "list")["incidents"]
        }

    @property
    def paged(self):
        with self.database.reading() as connection:
            rows = connection.exec_driver_sql("select body from notifications order by id")
            told = [json.loads(bytes(body)) for (body,) in rows]
        return [one["root"][1] for one in told if one["kind"] == "page"]


def states(status):
    return {task["job"]["name"].removeprefix("build."): task["state"] for task in status["tasks"]}


def step_of(status, table):
    return next(one["step"] for one in status["tasks"] if one["job"]["name"] == f"build.{table}")
