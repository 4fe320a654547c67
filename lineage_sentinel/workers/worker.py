"""A worker: it takes requests' ids from the broker, measures, and logs the answers."""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import replace

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.log import Log
from lineage_sentinel.workers import scheduler
from lineage_sentinel.workers.broker import Queues, open_queues
from lineage_sentinel.workers.pool import Pool

logger = logging.getLogger(__name__)

# In seconds.
DRAIN = 5.0  # with the wait for the last report, within the ten that Docker allows for a stop
_LAST_REPORT = 2.0
_RETRY = 1.0
_BUSY_POLL, _IDLE_POLL = 0.02, 0.2


class Worker:
    def __init__(
        self,
        project: Project,
        database: Database,
        on_healthy: Callable[[], None] = lambda: None,
        clock: Clock = utc_now,
    ) -> None:
        """`on_healthy` is called every second or so while both the broker and the store answer."""
        broker_of(project)
        self._project = project
        self._database = database
        self._on_healthy = on_healthy
        self._clock = clock
        self._is_stopping = False
        self.measured = 0

    def run(self) -> None:
        """Works until `stop` is called."""
        while not self._is_stopping:
            project = self._project
            session = WorkerSession(project, self._database, self._on_healthy, self._clock)
            try:
                while self._project is project and not self._is_stopping:
                    time.sleep(_IDLE_POLL)
            finally:
                session.end()
                self.measured += session.answered

    def stop(self) -> None:
        """Takes no lock, so a signal handler may call it."""
        self._is_stopping = True

    def follow(self, project: Project) -> None:
        """Contracts come with each request, so only connections and suites interrupt the work."""
        old, new = self._project, (broker_of(project), project.warehouses, project.suites)
        if new != (old.broker, old.warehouses, old.suites):
            self._project = project


def broker_of(project: Project) -> BrokerSettings:
    if project.broker is None:
        raise UsageError("a worker needs `broker` in sentinel.yml; without it, `serve` measures")
    return project.broker


class WorkerSession:
    """The work done with one set of connections."""

    def __init__(
        self, project: Project, database: Database, on_healthy: Callable[[], None], clock: Clock
    ) -> None:
        self._name = f"{socket.gethostname()} {os.getpid()} {uuid.uuid4().hex[:8]}"
        self._broker = broker_of(project)
        self._warehouses = scheduler.shared_warehouses(project)
        self._suites = project.suites
        self._history = StoredHistory(database)
        self._log = Log(database)
        self._on_healthy = on_healthy
        self._clock = clock
        self._pool = Pool(replace(project, warehouses=self._warehouses), clock)
        self._changed = threading.Condition()
        self._running: dict[int, str] = {}  # each request's warehouse
        self._unstored: set[int] = set()
        self._can_read = True
        self._is_draining = False
        self._reported: scheduler.WorkerReport | None = None
        self.answered = 0
        if not self._warehouses:
            logger.warning("nothing to measure: every warehouse, if any, has `daily_queries`")
        if any(entry.suite for entry in project.rules.datasets):
            self._pool.warm()
        self._thread = Repeater(
            "worker",
            self._work,
            retry_after=_RETRY,
            on_error=lambda error: logger.warning("waiting for work: %s", error),
            report_once=True,
        )
        self._thread.start()

    def end(self) -> None:
        with self._changed:
            self._is_draining = True
            if not self._changed.wait_for(lambda: not self._running, DRAIN):
                logger.info("handing back %d unfinished", len(self._running))
        self._thread.stop(wait=0)
        self._pool.close()
        self._thread.stop(wait=_LAST_REPORT)

    def _work(self) -> None:
        with open_queues(self._broker, self._warehouses) as queues:
            logger.info("measuring %s", ", ".join(self._warehouses) or "nothing")
            self._thread.recovered()
            self._take_offers(queues)

    def _take_offers(self, queues: Queues) -> None:
        due = 0.0
        while not self._thread.is_stopping():
            for warehouse, number in queues.take(self._has_room):
                self._begin(queues, warehouse, number)
            if time.monotonic() >= due:
                self._look_at_store()
                self._report(queues, again=True)
                if self._has_store:
                    self._on_healthy()
                due = time.monotonic() + scheduler.REPORT_EVERY
            is_busy = bool(self._running)
            self._report(queues)
            queues.wait(_BUSY_POLL if is_busy else _IDLE_POLL)
        queues.report(scheduler.WorkerReport(self._name))

    @property
    def _has_store(self) -> bool:
        return self._can_read and not self._unstored

    def _has_room(self, warehouse: str) -> bool:
        with self._changed:
            busy = list(self._running.values()).count(warehouse)
        is_taking = self._has_store and not self._is_draining
        return is_taking and busy < self._warehouses[warehouse].concurrency

    def _report(self, queues: Queues, again: bool = False) -> None:
        """Without a store it claims nothing, so that the work goes to a worker that has one."""
        report = scheduler.WorkerReport(self._name)
        if self._has_store:
            with self._changed:
                warehouses = frozenset(() if self._is_draining else self._warehouses)
                running, failing = frozenset(self._running), self._pool.failing.reasons()
                report = scheduler.WorkerReport(self._name, warehouses, running, failing)
        if again or report != self._reported:
            queues.report(report)
            self._reported = report

    def _begin(self, queues: Queues, warehouse: str, number: int) -> None:
        with self._changed:
            if number in self._running:
                return
            self._running[number] = warehouse
        request = None
        try:
            self._report(queues)  # first, so that a request that kills this worker gets the blame
            request = self._owed(warehouse, number)
        finally:
            if request:
                self._pool.submit(request, self._measured)
            else:
                self._finish(number)

    def _owed(self, warehouse: str, number: int) -> MeasureRequest | None:
        try:
            request = self._history.request(number) if self._history.unanswered([number]) else None
        except UnavailableError as error:
            self._lose_store(error)
            return None
        if request and request.suite and request.suite.path not in self._suites:
            return None  # the server has loaded a changed project before us
        return request if request and scheduler.is_shared(request, [warehouse]) else None

    def _look_at_store(self) -> None:
        try:
            self._log.head()
        except UnavailableError as error:
            self._lose_store(error)
        else:
            if not self._can_read:
                logger.info("the store is back")
            self._can_read = True

    def _lose_store(self, error: UnavailableError) -> None:
        if self._can_read:
            logger.warning("taking no work: %s", error)
        self._can_read = False

    def _measured(self, request: MeasureRequest, measurements: list[Measurement]) -> None:
        answer = Measured(request.id, request.write, measurements, request.dataset)
        try:
            while not self._store(answer) and self._thread.sleep(_RETRY):
                self._unstored.add(request.id)
        finally:
            self._unstored.discard(request.id)
            self._finish(request.id)

    def _store(self, answer: Measured) -> bool:
        try:
            self._log.append_live([answer], self._clock())
        except UnavailableError as error:
            if answer.request not in self._unstored:
                logger.warning("a measurement waits to be stored: %s", error)
            return False
        with self._changed:
            self.answered += 1
        return True

    def _finish(self, number: int) -> None:
        with self._changed:
            del self._running[number]
            self._changed.notify_all()
