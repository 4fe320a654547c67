"""Seven weeks of a small platform, eventful enough to fill every list of every document."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.demo.history import past_of
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model import commands
from lineage_sentinel.model.log import RulesLoaded
from lineage_sentinel.model.severity import Severity
from tests.onboarding.test_init_history import shop
from tests.operating.site import broke, write
from tests.support.standins_api import TOKEN
from tests.support.world import NAMESPACE, at, dataset, day, event, name

ALIAS = "postgres://localhost:5432"
LAST_DAY = 46
_ROWS = 320
_COLUMNS = {"day": "date", "id": "bigint", "email": "text", "amount": "double", "shop": "text"}
_TABLE = {"datasetType": "TABLE"}
_PARENTS = {"raw": None, "orders": "raw", "mart": "orders", "feed": "raw"}


def contracts(*, is_revised):
    raw = {
        "name": "raw",
        "vendor": "the gateway",
        "runbook": "https://wiki.example.com/raw",
        "partition_by": "day",
        "volume": {"expected": _ROWS, "critical": "50%" if is_revised else "35%"},
        "null_rate": {"columns": {"email": "1%"}},
        "distribution": "amount",
        "drift": {"columns": ["amount"]},
        "precision": "id",
        "duplicates": "id",
        "schema": True,
        "show_values": True,
        "monitor": "auto",
        "freshness": False,
        "rules": [{"name": "enough", "expression": "count(*)", "min": 100}],
    }
    mart = {
        "name": "mart",
        "freshness": {"max_age": "26h"},
        "null_rate": {"columns": {"email": "1%"}},
    }
    orders = {"name": "orders"} | (
        {"volume": {"expected": _ROWS}} if is_revised else {"precision": "id"}
    )
    gone = {"name": "retired", "volume": True}
    every = {"name": "*", "owner": "data"}
    dated = {"name": "[rom]*", "partition_by": "day"}
    return {"datasets": [every, dated, raw, orders, mart, gone]}


def furnish(folder, hook_url):
    settings = {
        "timezone": "Asia/Kolkata",
        "url": "https://sentinel.example.com",
        "warehouses": {NAMESPACE: "sqlite:///warehouse.db"},
        "aliases": {ALIAS: NAMESPACE},
        "keep_sql": True,
        "web_backfill": {"tiers": ["T0", "T1", "T2", "T3"], "without_sign_in": True},
    }
    portal = {
        "name": "portal",
        "tier": "T0",
        "reads": ["mart"],
        "product": "your statements",
        "contact": "customers@example.com",
        "correct_within": "1h",
        "correctness": "98%",
        "freshness_budget": "4h",
    }
    routing = {
        "receivers": {
            "hook": {"type": "webhook", "url": hook_url, "secret": TOKEN},
            "log": {"type": "console"},
        },
        "teams": {"data": {"page": "hook", "ticket": "hook", "digest": "log"}},
        "consumers": [portal, {"name": "partners", "tier": "T1", "reads": ["feed"]}],
    }
    jobs = [
        {"name": "build.[rom]*", "writes": "partition", "run": {"command": ["false", "{start}"]}},
    ]
    tests = [
        {
            "name": "nulls page",
            "faults": [{"dataset": "raw", "fault": "nulls", "column": "email", "share": "30%"}],
            "expect": "no page",
        }
    ]
    write(folder, "sentinel.yml", settings)
    write(folder, "expectations/all.yml", contracts(is_revised=False))
    write(folder, "routing/routing.yml", routing)
    write(folder, "backfill/jobs.yml", {"jobs": jobs})
    write(folder, "alert-tests/all.yml", {"tests": tests})


def live_through(folder):
    """Returns the time at its end, and its events."""
    with (
        closing(sqlite3.connect(folder / "warehouse.db", isolation_level=None)) as warehouse,
        past_of(folder, at(0)) as past,
    ):
        nights = _Nights(past, warehouse)
        nights.run(0)
        nights.run(1, rows=250)  # a warning
        for number in (2, 3):  # a check that used to fail
            nights.run(number, repeats=True)
            nights.run(number)
        past.enter(
            commands.AnswerReview("on-call", "INC-1", True, True, True, True, "keep", "real")
        )
        nights.run(LAST_DAY - 3)  # after a long silence, which is lateness
        write(folder, "expectations/all.yml", contracts(is_revised=True))
        past.enter(RulesLoaded(load_project(folder).rules.document))
        nights.run(LAST_DAY - 2, missing=0.4)
        past.enter(commands.Acknowledge("on-call", "INC-4"))
        past.enter(
            commands.AnswerReview("on-call", "INC-4", False, False, True, True, "downgrade", "")
        )
        nights.run(LAST_DAY - 1, missing=0.4, spared=("raw", "feed"))
        nights.run(LAST_DAY, rows=40)
        past.enter(
            commands.Open(
                "on-call", name("feed"), "no fees", "audit", Severity.P2, at(LAST_DAY - 1)
            ),
            commands.AddSilence("on-call", "feed", "moving", at(99), None, NAMESPACE, True),
            commands.AddSilence("on-call", "raw", "upgrade", at(60), at(59), None, False),
        )
        past.wait(timedelta(minutes=5))
        return past.now, nights.events


class _Nights:
    def __init__(self, past, warehouse):
        self._past, self._warehouse = past, warehouse
        self.events = []
        warehouse.execute("pragma synchronous = off")
        for table in _PARENTS:
            columns = ", ".join(map(" ".join, _COLUMNS.items()))
            warehouse.execute(f"create table {table} ({columns})")

    def run(self, number, rows=_ROWS, missing=0.0, repeats=False, spared=()):
        self._past.wait_until(at(number + 1, "02:00"))
        chance, date = random.Random(number), at(number).date().isoformat()
        made = [
            (
                date,
                2**60 + (n // 2 if repeats else n),
                None if n < rows * missing else "a",
                chance.random(),
                "north" if n < rows * 0.4 else "south",
            )
            for n in range(rows)
        ]
        for table, parent in _PARENTS.items():
            self._warehouse.execute(f"delete from {table} where day = ?", [date])
            self._warehouse.executemany(f"insert into {table} values (?, ?, ?, ?, ?)", made)
            if table in spared:
                self._warehouse.execute(f"update {table} set email = 'a' where day = ?", [date])
            lineage = parent and {"email": [f"{parent}:email"]}
            written = dataset(table, schema=_COLUMNS, lineage=lineage, datasetType=_TABLE)
            written["namespace"] = ALIAS if table == "orders" else NAMESPACE
            is_recoded = parent or number == LAST_DAY
            code = {"sql": {"query": f"select {number if is_recoded else 0}"}}
            run = f"{table}-{len(self.events)}"
            for kind in ("START", "COMPLETE"):
                reads = [parent] if parent else []
                self._send(
                    event(
                        kind,
                        f"build.{table}",
                        run,
                        self._past.now,
                        reads,
                        [written],
                        window=day(number),
                        job_facets=code,
                    )
                )
        # No check watches this table, so its retro has one to propose.
        leads = dataset("leads", rows=_ROWS, nulls={"email": 200 if number == LAST_DAY else 3})
        run = f"leads-{len(self.events)}"
        self._send(event("COMPLETE", "build.leads", run, self._past.now, [], [leads]))
        self._past.wait(timedelta(minutes=5))

    def _send(self, one):
        self.events.append(one)
        self._past.enter(parse_event(json.dumps(one).encode(), keep_sql=True))
        self._past.wait(timedelta(seconds=20))


def add_inputs(folder, events):
    """What commands are pointed at: a file of events, and other projects in subfolders."""
    far_ahead = event("COMPLETE", "build.raw", "ahead", at(99_999), [], ["raw"])
    lines = [*events[:8], *broke("raw", at(1, "03:00")), {"eventTime": "soon"}, far_ahead]
    (folder / "events.jsonl").write_text("\n".join(map(json.dumps, lines)))
    shutil.copytree(Path(__file__).parents[1] / "onboarding/dbt_shop", folder / "dbt_shop")
    write(folder, "expectations/later.yml", {"datasets": [{"name": "feed", "monitor": "auto"}]})
    planned = {"name": "planned", "tier": "T3", "reads": "unbuilt"}
    write(folder, "routing/later.yml", {"consumers": [planned]})
    write(folder, "seasoned/events.jsonl", "\n".join(map(json.dumps, shop())))
    app = {"name": "app", "tier": "T0", "reads": "revenue"}
    write(folder, "seasoned/routing/all.yml", {"consumers": [app]})
    write(folder, "mistaken/sentinel.yml", {"timezone": "Mars/Base"})
    write(folder, "doubtful/expectations/all.yml", {"datasets": [{"name": "*", "owner": "who"}]})
    write(folder, "doubtful/routing/all.yml", {"teams": {"data": {}}})
    write(folder, "working/sentinel.yml", {"broker": "amqp://127.0.0.1:9"})
    for part in ("sentinel.yml", "routing/routing.yml", "backfill/jobs.yml"):
        write(folder, f"other/{part}", (folder / part).read_text())
    other = [
        {"name": "*", "owner": "data", "partition_by": "day"},
        {"name": "mart", "freshness": {"max_age": "28h"}, "duplicates": "email"},
        {"name": "raw", "volume": {"expected": _ROWS, "critical": "20%"}},
    ]
    write(folder, "other/expectations/all.yml", {"datasets": other})
