import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import MeasureRequest, ProfileTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database, encode
from lineage_sentinel.store.log import Log
from lineage_sentinel.workers.broker import queue_name
from lineage_sentinel.workers.measuring import Measuring
from lineage_sentinel.workers.worker import Worker
from tests.support.broker import broker as broker
from tests.support.waiting import TIMEOUT, wait_until


class Site:
    """A store, a broker, and PostgreSQL warehouses whose `gated` view answers when it is let."""

    def __init__(self, folder, broker, warehouse_url, stack, caplog):
        self.caplog = caplog
        self.folder, self.broker, self.stack = folder, broker, stack
        self.warehouse_url = warehouse_url
        engine = sa.create_engine(
            warehouse_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
        )
        self.sql = stack.enter_context(engine.connect()).exec_driver_sql
        self.sql("create table plain as select generate_series(1, 6) as id")
        self.sql(
            "create view gated as select * from plain"
            " where (select pg_advisory_xact_lock_shared(1)::text) is not null"
        )
        self.sql("select pg_advisory_lock(1)")
        self.configure()
        self.database = stack.enter_context(closing(Database(self.project.database)))
        self.log = Log(self.database)
        self.by_server = []
        self.asked = 0

    def configure(self, names=("slow", "quick"), **more):
        warehouse = {"url": self.warehouse_url, "concurrency": 1}
        settings = {
            "broker": {"url": self.broker.url, "queue": self.broker.queue},
            "warehouses": dict.fromkeys(names, warehouse),
        }
        (self.folder / "sentinel.yml").write_text(json.dumps(settings | more))
        self.project = load_project(self.folder)
        self.broker.register(*map(self.queue, self.project.warehouses))

    def queue(self, warehouse):
        return queue_name(BrokerSettings(url=self.broker.url, queue=self.broker.queue), warehouse)

    def through(self, relay):
        self.project = replace(
            self.project, broker=BrokerSettings(url=relay.url, queue=self.broker.queue)
        )

    def serve(self):
        def record(answer):
            self.by_server.append(answer.request)
            self.log.append_live([answer], utc_now())

        self.measuring = Measuring(self.project, self.database, utc_now, record)
        self.stack.callback(self.measuring.end)

    def worker(self, database=None):
        well = threading.Event()
        worker = Worker(self.project, database or self.database, well.set)
        worker.well = well
        worker.thread = threading.Thread(target=worker.run)
        worker.thread.start()
        self.stack.callback(worker.thread.join)
        self.stack.callback(worker.stop)
        assert well.wait(TIMEOUT)
        return worker

    def process(self, *options):
        health = self.folder / f"alive-{time.monotonic_ns()}"
        command = [sys.executable, "-m", "lineage_sentinel", "worker", "--health-file", health]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen([*command, *options], cwd=self.folder, text=True, **pipes)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        wait_until(lambda: health.exists() or process.poll() is not None)
        return process

    def owe(self, table="plain", warehouse="slow", **fields):
        self.asked += 1
        fields = {"profile": ProfileTask()} | fields
        request = MeasureRequest(self.asked, 1, Name(warehouse, table), **fields)
        row = {"id": request.id, "urgent": request.urgent, "body": encode(request)}
        with self.database.writing() as connection:
            connection.execute(tables.requests.insert(), row)
        return request

    def ask(self, *arguments, **fields):
        request = self.owe(*arguments, **fields)
        self.measuring.ask([request])
        return request.id

    def answers(self):
        payloads = (entry.payload for entry in self.log.read(0, 1000))
        return {one.request: one.measurements[0] for one in payloads if isinstance(one, Measured)}

    def answer(self, request):
        wait_until(lambda: request in self.answers())
        return self.answers()[request]

    def until_gated(self, queries=1):
        waiting = (
            "select count(*) from pg_stat_activity"
            " where datname = current_database() and wait_event = 'advisory'"
        )
        wait_until(lambda: self.sql(waiting).scalar() >= queries)

    def open_gate(self):
        self.sql("select pg_advisory_unlock(1)")

    def has_said(self, words, times=1):
        return self.caplog.text.count(words) >= times

    def said(self, words, times=1):
        wait_until(lambda: self.has_said(words, times))


@pytest.fixture
def site(tmp_path, broker, postgres_url, caplog):
    caplog.set_level("INFO", "lineage_sentinel")
    with ExitStack() as stack:
        yield Site(tmp_path, broker, postgres_url, stack, caplog)
