"""Gets the measurements that the engine asks for, and has their answers logged."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.workers.pool import Pool

if TYPE_CHECKING:
    from lineage_sentinel.workers.coordinator import WorkerCoordinator

logger = logging.getLogger(__name__)
_RETRY_SECONDS = 1
SWEEP_SECONDS = 10


class Measuring:
    """Starts with every request that is still owed."""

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
            from lineage_sentinel.workers import coordinator  # kombu is slow to import

            self._coordinator = coordinator.WorkerCoordinator(
                project, project.broker, self._history, self._pool, self._measured
            )
        self._hand_out(owed, inherited=True)
        self._sweeper.start(after=SWEEP_SECONDS)

    def ask(self, requests: Sequence[MeasureRequest]) -> None:
        """Does not wait for their answers: the engine's thread calls it."""
        if [one.id - self._newest for one in requests] == list(range(1, len(requests) + 1)):
            self._hand_out(requests)
        else:
            self._catch_up()

    def end(self) -> None:
        self._sweeper.stop(wait=0)
        if self._coordinator:
            self._coordinator.end()
        self._pool.close()

    def _catch_up(self) -> None:
        """A commit can succeed though the engine saw it fail, and then nobody asks."""
        with suppress(UnavailableError):  # the engine reports it, and the next sweep tries again
            self._hand_out(self._history.requests(after=self._newest))

    def _hand_out(self, requests: Sequence[MeasureRequest], inherited: bool = False) -> None:
        """Each once, in the order of their ids."""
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
            (self._coordinator.inherit if inherited else self._coordinator.add)(shared)

    def _measured(self, request: MeasureRequest, measurements: list[Measurement]) -> None:
        while not self._sweeper.is_stopping():
            try:
                self._record(Measured(request.id, request.write, measurements, request.dataset))
                return
            except UnavailableError as error:
                logger.warning("a measurement waits to be stored: %s", error)
                self._sweeper.sleep(_RETRY_SECONDS)
