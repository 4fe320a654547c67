"""Two servers and two workers on one store, with the pager that they call."""

import json
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import kombu

from lineage_sentinel.store.database import Database
from lineage_sentinel.store.outbox import Outbox
from tests.chaos.load import Load
from tests.chaos.services import PATIENCE, Process, free_port
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until

ROOT = Path(__file__).resolve().parents[2]
_STORE_OUT_OF_REACH = 3


class SlowPager(PagerDutyStandIn):
    """It acts on a call and answers later, so that a caller can die in between."""

    answering = 0.0  # when it last began to

    def answer(self, *request):
        answer = super().answer(*request)
        self.answering = time.monotonic()
        time.sleep(0.2)
        return answer


class Site(ExitStack):
    def __init__(self, folder, pipelines, store_url, broker, workers):
        super().__init__()
        self.folder, self.store_url, self._pipelines = folder, store_url, pipelines
        self._broker = {"url": broker.url, "queue": folder.name}
        self._ports = [free_port(), free_port()]
        self.servers = [self._process("serve", "--port", port) for port in self._ports]
        self.workers = [
            self._process("worker", "--json", "--health-file", f"alive-{n}") for n in range(workers)
        ]
        self.exits = Counter()  # by status, of processes that nobody killed
        self._urls = [f"http://127.0.0.1:{port}" for port in self._ports]

    def open(self):
        self.folder.mkdir()
        self.pager = self.enter_context(SlowPager())
        self._http = self.enter_context(httpx.Client(trust_env=False, timeout=10))
        self.database = self.enter_context(closing(Database(self.store_url)))
        settings = {"database": self.store_url, "broker": self._broker}
        self._pipelines.write_project(self.folder, self.pager.url, **settings)
        for one in (*self.servers, *self.workers):
            self.enter_context(one)
        self.supervise_until(
            lambda: self.server("engine") and self.server("standby"), "the servers"
        )
        self.supervise_until(lambda: all(map(self.is_working, self.workers)), "the workers")
        self.load = self.enter_context(Load(self._urls, self._broker))

    def declare(self, events):
        self._http.post(f"{self._urls[0]}/api/v1/lineage/batch", json=events).raise_for_status()

    def supervise_until(self, condition, what, seconds=PATIENCE, every=0.1):
        """Waits, and meanwhile restarts whatever ends, as Compose would."""

        def supervised():
            for one in (*self.servers, *self.workers):
                if (status := one.process.poll()) is not None:
                    self.exits[status] += 1
                    one.start()
            return condition()

        return wait_until(supervised, what, seconds=seconds, every=every)

    @property
    def crashes(self):
        """Starting while the store is down is the one reason to end that is allowed."""
        return {status: n for status, n in self.exits.items() if status != _STORE_OUT_OF_REACH}

    def server(self, role):
        found = zip(self.servers, self._urls, strict=True)
        return next((one for one, url in found if self._ask(url).get("role") == role), None)

    def is_working(self, worker):
        alive = self.folder / worker.command[-1]
        return alive.exists() and alive.stat().st_mtime > worker.started

    def is_idle(self):
        """Whether the broker, the log, the measuring and the outbox have nothing left to do."""
        with kombu.Connection(self._broker["url"]) as connection:
            queue = connection.channel().queue_declare(self._broker["queue"], passive=True)
        return (
            not queue.message_count
            and all(self._ask(url, "readyz").get("idle") for url in self._urls)
            and not Outbox(self.database).backlog()[0]
        )

    def stop(self):
        """Returns how many measurements the workers had made since they last started."""
        self.supervise_until(lambda: all(map(self.is_working, self.workers)), "the workers")
        for one in (*self.servers, *self.workers):
            one.send(signal.SIGTERM)
        for one in (*self.servers, *self.workers):
            if status := one.process.wait(60):
                self.exits[status] += 1
        lines = (line for one in self.workers for line in one.output.splitlines())
        return sum(json.loads(line)["measured"] for line in lines if line.startswith('{"measured'))

    def _ask(self, url, route="healthz"):
        with suppress(httpx.TransportError):
            return self._http.get(f"{url}/{route}").json()
        return {}

    def _process(self, *arguments):
        command = [sys.executable, "-m", "lineage_sentinel", *arguments]
        log = self.folder / f"{arguments[0]}-{arguments[-1]}.log"
        return Process(command, log, cwd=self.folder, env={"PYTHONPATH": str(ROOT)})
