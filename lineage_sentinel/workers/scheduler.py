"""Decides who measures each request: a worker, or the server itself. It does no I/O."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import msgspec

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.workers.pool import longest_answer

# In seconds.
REPORT_EVERY = 1.0
ROLL_CALL = 3.0  # a new leader listens this long for work that is already under way
SILENCE = 10.0  # too low takes a busy worker for dead; too high delays the rerun of its jobs
OFFER_LASTS = 15.0  # too low churns a backlog; too high delays the return of a lost message
_IN_TRANSIT = 1.0  # for the report of a worker that took an offer at its last moment

MOST_OFFERS = 64  # routine ones, for each warehouse; the rest of a backlog stays off the broker
MOST_DEATHS = 3
MOST_RETURNS = 3


class WorkerReport(msgspec.Struct, frozen=True):
    """A worker's whole state, so that the next report makes up for a lost one."""

    worker: str
    warehouses: frozenset[str] = frozenset()
    requests: frozenset[int] = frozenset()
    failing: dict[str, str] = {}  # why, by the namespace of each warehouse that keeps failing


def shared_warehouses(project: Project) -> dict[str, WarehouseSettings]:
    """A budget is counted in one place, so the server keeps a warehouse that has one."""
    warehouses = project.warehouses.items()
    return {name: settings for name, settings in warehouses if settings.daily_queries is None}


def is_shared(request: MeasureRequest, warehouses: Collection[str]) -> bool:
    """A shared request may run twice or late, which a step of a trusted view must not."""
    return request.trusted is None and request.dataset.namespace in warehouses


class _Stage(Enum):
    WAITING = auto()
    OFFERED = auto()
    TAKEN = auto()
    HERE = auto()


@dataclass(slots=True)
class _Job:
    request: MeasureRequest
    stage: _Stage = _Stage.WAITING
    until: float = 0  # when an offer or a worker's claim lapses
    worker: str | None = None  # who has it, and is taken for dead if the claim lapses
    overdue_at: float | None = None
    deaths: int = 0
    returns: int = 0
    was_passed_over: bool = False
    is_for_server: bool = False  # the workers kept it too long, or gave it back too often

    @property
    def warehouse(self) -> str:
        return self.request.dataset.namespace

    @property
    def turn(self) -> tuple[bool, bool, int]:
        """No verdict waits for the search for a segment, so it goes last."""
        return not self.request.urgent, self.request.segments is not None, self.request.id

    @property
    def is_with_workers(self) -> bool:
        return self.stage in (_Stage.OFFERED, _Stage.TAKEN)

    @property
    def is_on_last_try(self) -> bool:
        return self.deaths == MOST_DEATHS - 1


@dataclass
class Assignments:
    offer: list[MeasureRequest] = field(default_factory=list)
    measure: list[MeasureRequest] = field(default_factory=list)
    give_up: list[MeasureRequest] = field(default_factory=list)


class WorkScheduler:
    def __init__(
        self,
        warehouses: Mapping[str, WarehouseSettings],
        unanswered: Callable[[Sequence[int]], Collection[int]],
    ) -> None:
        self._warehouses = warehouses
        self._unanswered = unanswered
        self._jobs: dict[int, _Job] = {}
        self._workers: dict[str, tuple[WorkerReport, float]] = {}

    def add(self, requests: Iterable[MeasureRequest]) -> None:
        self._jobs.update((request.id, _Job(request)) for request in requests)

    def inherit(self, requests: Iterable[MeasureRequest], now: float) -> None:
        """A worker may still be measuring these for the previous leader."""
        for request in requests:
            self._jobs[request.id] = _Job(request, _Stage.TAKEN, now + ROLL_CALL)

    def measured_here(self, request: int) -> None:
        self._jobs.pop(request, None)

    def hear(self, report: WorkerReport, now: float) -> None:
        last, _ = self._workers.get(report.worker, (WorkerReport(report.worker), now))
        self._workers[report.worker] = report, now
        for job in filter(None, map(self._jobs.get, last.requests - report.requests)):
            if job.stage is _Stage.TAKEN and job.worker == report.worker:
                job.worker, job.until = None, now
                job.returns += 1
        for job in filter(None, map(self._jobs.get, report.requests)):
            if job.stage is _Stage.HERE or job.is_for_server:
                continue
            if job.overdue_at is None:
                timeout = self._warehouses[job.warehouse].timeout
                job.overdue_at = now + longest_answer(job.request, timeout)
            job.is_for_server = now > job.overdue_at
            job.stage, job.until, job.worker = _Stage.TAKEN, now + SILENCE, report.worker
            if job.is_for_server:
                job.until, job.worker = now, None

    def cut_off(self) -> None:
        """The broker is lost, so the workers' silence does not mean that they have died."""
        self._workers.clear()
        for job in self._jobs.values():
            job.worker = None
            if job.stage is _Stage.OFFERED:
                job.until = 0

    def covered(self, now: float) -> set[str]:
        """The warehouses that some living worker measures."""
        heard = self._workers.items()
        self._workers = {name: (report, at) for name, (report, at) in heard if now < at + SILENCE}
        return {name for report, _ in self._workers.values() for name in report.warehouses}

    def plan(self, now: float) -> Assignments:
        covered = self.covered(now)
        assignments = Assignments(give_up=self._take_back(now, covered))
        jobs = self._jobs.values()
        filled = Counter((job.warehouse, job.stage) for job in jobs)
        # One last try at a time, so that no request is blamed for a death that another caused.
        last_try_is_out = any(job.is_with_workers and job.is_on_last_try for job in jobs)
        waiting = (job for job in jobs if job.stage is _Stage.WAITING)
        for job in sorted(waiting, key=lambda job: job.turn):
            is_ours = job.is_for_server or job.warehouse not in covered
            is_idle = (
                filled[job.warehouse, _Stage.HERE] < self._warehouses[job.warehouse].concurrency
            )
            has_room = job.request.urgent or filled[job.warehouse, _Stage.OFFERED] < MOST_OFFERS
            if is_idle and (is_ours or job.was_passed_over):
                job.stage = _Stage.HERE
                assignments.measure.append(job.request)
            elif has_room and not is_ours and not (job.is_on_last_try and last_try_is_out):
                job.stage, job.until = _Stage.OFFERED, now + OFFER_LASTS + _IN_TRANSIT
                last_try_is_out |= job.is_on_last_try
                assignments.offer.append(job.request)
            filled[job.warehouse, job.stage] += 1
        return assignments

    def _take_back(self, now: float, covered: set[str]) -> list[MeasureRequest]:
        """Ends lapsed offers and claims. Returns the requests that have killed too many workers."""
        lapsed = [
            job
            for job in self._jobs.values()
            if (job.is_with_workers and job.until <= now)
            or (job.stage is _Stage.OFFERED and job.warehouse not in covered)
        ]
        owed = self._unanswered([job.request.id for job in lapsed]) if lapsed else ()
        given_up = []
        for job in lapsed:
            if job.worker is not None:
                job.deaths += 1
            job.was_passed_over = job.stage is _Stage.OFFERED and job.until <= now
            job.is_for_server |= job.returns >= MOST_RETURNS
            job.stage, job.worker, job.overdue_at = _Stage.WAITING, None, None
            if job.request.id not in owed:
                del self._jobs[job.request.id]
            elif job.deaths >= MOST_DEATHS:
                given_up.append(self._jobs.pop(job.request.id).request)
        return given_up
