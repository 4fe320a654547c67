"""Checks a second with four workers beside one, on a PostgreSQL warehouse that is slow to answer.

A real server takes one event for each table, and real workers profile them. The time runs from
sending the events until the engine has judged every answer. It makes and removes a database on
TEST_POSTGRES_URL and a queue on TEST_AMQP_URL.
"""

import json
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import kombu
import sqlalchemy as sa

from benchmarks.processes import PATIENCE, QuietServer
from benchmarks.rows import Row
from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.workers.broker import queue_name
from tests.conftest import POSTGRES
from tests.support.broker import AMQP
from tests.support.waiting import wait_until

NAMESPACE = "postgres://slow:5432"
ANSWER_SECONDS = 1
# Tables for each worker, which measures two at a time. With more, offers would lapse in the queue,
# and the server would measure those itself.
WARM_UP, TIMED = 4, 10
MANY = 4
TARGET = 3.5


@contextmanager
def slow_warehouse(tables: list[str]) -> Iterator[str]:
    server = sa.create_engine(POSTGRES, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"sentinel_benchmark_{uuid.uuid4().hex[:12]}"
    url = server.url.set(database=name)
    with server.connect() as admin:
        admin.exec_driver_sql(f"create database {name}")
        try:
            with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
                for table in tables:
                    connection.exec_driver_sql(
                        f"create view {table} as select id from generate_series(1, 1000) id"
                        f" where (select pg_sleep({ANSWER_SECONDS})::text) is not null"
                    )
            yield url.render_as_string(hide_password=False)
        finally:
            admin.exec_driver_sql(f"drop database {name} with (force)")


@contextmanager
def project(warehouse: str) -> Iterator[Path]:
    broker = {"url": AMQP, "queue": f"sentinel-benchmark-{uuid.uuid4().hex[:12]}"}
    contract = {"name": "slow.public.*", "duplicates": {"key": ["id"]}}
    with TemporaryDirectory() as name, kombu.Connection(AMQP) as connection:
        folder = Path(name)
        settings = {"broker": broker, "warehouses": {NAMESPACE: warehouse}}
        (folder / "sentinel.yml").write_text(json.dumps(settings))
        (folder / "expectations").mkdir()
        (folder / "expectations" / "slow.yml").write_text(json.dumps({"datasets": [contract]}))
        try:
            yield folder
        finally:
            measuring = queue_name(BrokerSettings(**broker), NAMESPACE)
            for queue in (measuring, broker["queue"], f"{broker['queue']}.dead"):
                connection.default_channel.queue_delete(queue)


def start_worker(folder: Path, stack: ExitStack) -> subprocess.Popen[bytes]:
    health = folder / uuid.uuid4().hex
    command = [sys.executable, "-m", "lineage_sentinel", "worker", "--json", "--health-file"]
    worker = subprocess.Popen(
        [*command, health], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    stack.enter_context(worker)
    stack.callback(worker.kill)
    wait_until(lambda: health.exists() or worker.poll() is not None, "a worker to start")
    assert worker.poll() is None, "a worker ended as it started"
    return worker


def seconds_to_check(server: QuietServer, tables: list[str]) -> float:
    events = [
        {
            "eventType": "COMPLETE",
            "eventTime": datetime.now(UTC).isoformat(),
            "run": {"runId": str(uuid.uuid4())},
            "job": {"namespace": "benchmark", "name": table},
            "outputs": [{"namespace": NAMESPACE, "name": f"slow.public.{table}"}],
        }
        for table in tables
    ]
    with httpx.Client(base_url=server.url, trust_env=False) as client:
        start = time.perf_counter()
        client.post("/api/v1/lineage/batch", json=events).raise_for_status()
        server.wait_until_idle()
        return time.perf_counter() - start


def passes(folder: Path, tables: list[str]) -> int:
    database = Database(f"sqlite:///{folder / 'sentinel.db'}")
    names = [Name(NAMESPACE, f"slow.public.{table}") for table in tables]
    writes = StoredHistory(database).writes(names, EPOCH)
    database.close()
    findings = (finding for write in writes for finding in write.findings)
    return sum(one.check == "duplicates" and one.status == "ok" for one in findings)


def measure(size: float) -> list[Row]:
    each = round(TIMED * size)
    tables = [f"t{number}" for number in range((1 + MANY) * (WARM_UP + each))]
    unwritten, rates = iter(tables), {}
    with (
        slow_warehouse(tables) as warehouse,
        project(warehouse) as folder,
        QuietServer(folder) as server,
        ExitStack() as stack,
    ):
        workers = []
        for count in (1, MANY):
            workers += [start_worker(folder, stack) for _ in range(count - len(workers))]
            # Until the server has heard from a worker, it measures by itself.
            wait_until(
                lambda: "workers are measuring" in server.output,
                "a worker to report",
                seconds=PATIENCE,
                every=0.01,
            )
            seconds_to_check(server, list(islice(unwritten, count * WARM_UP)))
            timed = list(islice(unwritten, count * each))
            rates[count] = len(timed) / seconds_to_check(server, timed)
        for worker in workers:
            worker.terminate()
        by_workers = sum(json.loads(worker.communicate()[0])["measured"] for worker in workers)
        assert by_workers == len(tables), f"workers measured {by_workers} of {len(tables)} tables"
        assert passes(folder, tables) == len(tables), "not every check passed"
    ours, beside = f"{rates[MANY]:.1f} a second", f"{rates[1]:.1f} a second with 1 worker"
    ratio = rates[MANY] / rates[1]
    return [Row(f"checks with {MANY} workers", ours, beside, ratio, TARGET, at_least=True)]
