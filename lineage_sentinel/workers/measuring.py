"""Gets the measurements that the engine asks for, here or from workers, and logs the answers."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.warehouse.failures import failed
from lineage_sentinel.workers.pool import Done, Pool
from lineage_sentinel.workers.scheduler import (
    MOST_DEATHS,
    ROLL_CALL,
    WorkerReport,
    WorkScheduler,
    is_shared,
    shared_warehouses,
)

logger = logging.getLogger(__name__)
SWEEP_SECONDS = 10
T = TypeVar("T")

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_KILLS_WORKERS = f"{MOST_DEATHS} workers died while measuring it; it may use up their memory"


class Measuring:
    """Starts with the requests that the store says are still unanswered."""

    def __init__(
        self, project: Project, database: Database, clock: Clock, record: Callable[[Measured], None]
    ) -> None:
        self._history = StoredHistory(database)
        owed = self._history.requests()
        self._record = record
        self._sweeper = Repeater("owed", self._catch_up, SWEEP_SECONDS)
        self._lock = threading.Lock()
        self._newest = 0
        self._pool = Pool(project, clock)
        if any(entry.suite for entry in project.rules.datasets):
            self._pool.warm()
        self._coordinator: WorkerCoordinator | None = None
        if project.broker and project.warehouses:
            self._coordinator = WorkerCoordinator(
                project, project.broker, self._history, self._pool, self._measured
            )
        self._hand_out(owed, inherited=True)
        self._sweeper.start()

    def ask(self, requests: Sequence[MeasureRequest]) -> None:
        """Does not wait for their answers: the engine's thread calls it."""
        # A gap in the ids means that some request was committed but never asked for.
        if [request.id - self._newest for request in requests] == list(range(1, len(requests) + 1)):
            self._hand_out(requests)
        else:
            self._catch_up()

    def end(self) -> None:
        self._sweeper.stop(wait=0)
        if self._coordinator:
            self._coordinator.end()
        self._pool.close()

    def _catch_up(self) -> None:
        """Finds the requests of a commit that succeeded although the engine saw it fail."""
        with suppress(UnavailableError):  # the engine reports it, and the next sweep tries again
            self._hand_out(self._history.requests(after=self._newest))

    def _hand_out(self, requests: Sequence[MeasureRequest], inherited: bool = False) -> None:
        """Hands out each request once, in the order of their ids."""
        shared = []
        with self._lock:
            for request in requests:
                if request.id <= self._newest:
                    continue
                self._newest = request.id
                if self._coordinator and self._coordinator.takes(request):
                    shared.append(request)
                else:
                    self._pool.submit(request, self._measured)
        if self._coordinator and shared:
            self._coordinator.add(shared, inherited)

    def _measured(self, request: MeasureRequest, measurements: list[Measurement]) -> None:
        while not self._sweeper.is_stopping():
            try:
                self._record(Measured(request.id, request.write, measurements, request.dataset))
                return
            except UnavailableError as error:
                logger.warning("a measurement waits to be stored: %s", error)
                self._sweeper.sleep(_RETRY_SECONDS)


class WorkerCoordinator:
    """Offers requests to the workers, and has the server measure those that no worker takes.

    The broker has a thread to itself, so that a broker that hangs delays no decision.
    """

    def __init__(
        self,
        project: Project,
        broker: BrokerSettings,
        history: StoredHistory,
        pool: Pool,
        done: Done,
    ) -> None:
        self._broker = broker
        self._warehouses = shared_warehouses(project)
        self._pool = pool
        self._done = done
        self._scheduler = WorkScheduler(self._warehouses, history.unanswered)
        # Only the scheduling thread touches the scheduler. Other threads queue their calls here.
        self._updates: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._offers: queue.SimpleQueue[MeasureRequest] = queue.SimpleQueue()
        self._has_workers: dict[str, bool] = {}  # as last logged
        self._failing: dict[str, dict[str, str]] = {}  # likewise, by worker
        self._roll_call_ends = time.monotonic() + ROLL_CALL
        self._scheduling = Repeater(
            "scheduler", self._assign, _POLL_SECONDS, on_error=_report, retry_after=_RETRY_SECONDS
        )
        self._offering = Repeater(
            "offers",
            self._send_offers,
            retry_after=_RETRY_SECONDS,
            on_error=lambda error: logger.warning("workers are out of reach: %s", error),
            report_once=True,
        )
        self._scheduling.start()
        self._offering.start()

    def takes(self, request: MeasureRequest) -> bool:
        return is_shared(request, self._warehouses)

    def add(self, requests: Sequence[MeasureRequest], inherited: bool) -> None:
        if inherited:
            self._updates.put(partial(self._scheduler.inherit, requests, time.monotonic()))
        else:
            self._updates.put(partial(self._scheduler.add, requests))

    def end(self) -> None:
        """Workers finish what they have begun, and report it to the next leader."""
        self._scheduling.stop(wait=0)
        self._offering.stop(wait=0)

    def _assign(self) -> None:
        for update in _drain(self._updates):
            update()
        now = time.monotonic()
        self._log_who_measures(now)
        assignments = self._scheduler.plan(now)
        for request in assignments.offer:
            self._offers.put(request)
        for request in assignments.measure:
            self._pool.submit(request, self._measured_here)
        for request in assignments.give_up:
            logger.error("gave up measuring %s: %s", request.dataset, _KILLS_WORKERS)
            self._done(request, failed(request, _KILLS_WORKERS))

    def _measured_here(self, request: MeasureRequest, measurements: list[Measurement]) -> None:
        try:
            self._done(request, measurements)
        finally:
            self._updates.put(partial(self._scheduler.measured_here, request.id))

    def _log_who_measures(self, now: float) -> None:
        covered = self._scheduler.covered(now)
        for name in self._warehouses:
            if self._has_workers.get(name) == (name in covered):
                continue
            if name in covered:
                logger.info("workers are measuring %s", name)
                self._has_workers[name] = True
            elif now >= self._roll_call_ends:
                logger.warning("no worker answers for %s, so this server measures it", name)
                self._has_workers[name] = False

    def _send_offers(self) -> None:
        from lineage_sentinel.workers.broker import open_queues  # kombu is slow to import

        try:
            with open_queues(self._broker, self._warehouses) as queues:
                list(_drain(self._offers))  # the scheduler has withdrawn these
                queues.take_charge(self._hear)
                self._offering.recovered()
                while not self._offering.is_stopping():
                    queues.offer(list(_drain(self._offers)))
                    queues.wait(_POLL_SECONDS)
        except UnavailableError:
            self._updates.put(self._scheduler.cut_off)
            raise

    def _hear(self, report: WorkerReport) -> None:
        logged = self._failing.pop(report.worker, {})
        for namespace, why in sorted(report.failing.items() - logged.items()):
            logger.error("%s keeps failing on the worker %s: %s", namespace, report.worker, why)
        if report.failing:
            self._failing[report.worker] = report.failing
        self._updates.put(partial(self._scheduler.hear, report, time.monotonic()))


def _report(error: Exception) -> None:
    if isinstance(error, UnavailableError):
        logger.warning("measurements wait to be shared out: %s", error)
    else:
        logger.exception("could not share out the measurements")


def _drain(waiting: queue.SimpleQueue[T]) -> Iterator[T]:
    with suppress(queue.Empty):
        while True:
            yield waiting.get_nowait()
