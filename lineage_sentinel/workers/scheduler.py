"""Decides who measures each request: a worker, or the server itself. It does no I/O."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

import msgspec

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.warehouses import WarehouseSettings
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.workers.pool import longest

# In seconds.
REPORT_EVERY = 1.0
ROLL_CALL = 3.0  # a new holder listens this long for work that is already under way
SILENCE = 10.0  # too low takes a busy worker for dead; too high delays the rerun of its jobs
OFFER_LASTS = 15.0  # too low churns a backlog; too high delays the return of a lost message
_IN_TRANSIT = 1.0  # for the report of a worker that took an offer at its last moment

MOST_OFFERS = 64  # routine ones, for each warehouse; the rest of a backlog stays off the broker
MOST_DEATHS = 3
MOST_RETURNS = 3


class WorkerReport(msgspec.Struct, frozen=True):
    """A worker's whole state, so that a lost report is made good by the next."""

    worker: str
    warehouses: frozenset[str] = frozenset()
    requests: frozenset[int] = frozenset()


def shared_warehouses(project: Project) -> dict[str, WarehouseSettings]:
    """A budget is counted in one place, so the server keeps a warehouse that has one."""
    return {name: one for name, one in project.warehouses.items() if one.daily_queries is None}


def is_shared(request: MeasureRequest, warehouses: Collection[str]) -> bool:
    """A shared request may run twice or late, which a step of a trusted view must not."""
    return request.trusted is None and request.dataset.namespace in warehouses


class _Place(Enum):
    WAITING = auto()
    OFFERED = auto()
    TAKEN = auto()
    HERE = auto()


@dataclass(slots=True)
class _Job:
    request: MeasureRequest
    place: _Place = _Place.WAITING
    until: float = 0  # when an offer or a worker's claim lapses
    worker: str | None = None  # who has died, if the claim lapses
    overdue_at: float | None = None
    deaths: int = 0
    returns: int = 0
    was_passed_over: bool = False
    is_kept: bool = False  # from the workers, who have had their chance

    @property
    def warehouse(self) -> str:
        return self.request.dataset.namespace

    @property
    def is_out(self) -> bool:
        return self.place in (_Place.OFFERED, _Place.TAKEN)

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
        """A worker may still be measuring these for the last holder."""
        self._jobs.update((one.id, _Job(one, _Place.TAKEN, now + ROLL_CALL)) for one in requests)

    def measured_here(self, request: int) -> None:
        self._jobs.pop(request, None)

    def hear(self, report: WorkerReport, now: float) -> None:
        last, _ = self._workers.get(report.worker, (WorkerReport(report.worker), now))
        self._workers[report.worker] = report, now
        for job in filter(None, map(self._jobs.get, last.requests - report.requests)):
            if job.place is _Place.TAKEN and job.worker == report.worker:
                job.worker, job.until = None, now
                job.returns += 1
        for job in filter(None, map(self._jobs.get, report.requests)):
            if job.place is _Place.HERE or job.is_kept:
                continue
            if job.overdue_at is None:
                timeout = self._warehouses[job.warehouse].timeout
                job.overdue_at = now + longest(job.request, timeout)
            job.is_kept = now > job.overdue_at
            job.place, job.until = _Place.TAKEN, now if job.is_kept else now + SILENCE
            job.worker = None if job.is_kept else report.worker

    def cut_off(self) -> None:
        """The broker is lost, so the silence that follows is no worker's death."""
        self._workers.clear()
        for job in self._jobs.values():
            job.worker = None
            if job.place is _Place.OFFERED:
                job.until = 0

    def manned(self, now: float) -> set[str]:
        """The warehouses that some living worker measures."""
        self._workers = {
            name: (report, at) for name, (report, at) in self._workers.items() if now < at + SILENCE
        }
        return {name for report, _ in self._workers.values() for name in report.warehouses}

    def plan(self, now: float) -> Assignments:
        manned = self.manned(now)
        orders = Assignments(give_up=self._take_back(now, manned))
        jobs = self._jobs.values()
        filled = Counter((job.warehouse, job.place) for job in jobs)
        # Last tries take turns, so that a request is not condemned with a deadly neighbour.
        is_last_try_out = any(job.is_out and job.is_on_last_try for job in jobs)
        waiting = (job for job in jobs if job.place is _Place.WAITING)
        for job in sorted(waiting, key=lambda job: (not job.request.urgent, job.request.id)):
            is_ours = job.is_kept or job.warehouse not in manned
            is_idle = (
                filled[job.warehouse, _Place.HERE] < self._warehouses[job.warehouse].concurrency
            )
            has_room = job.request.urgent or filled[job.warehouse, _Place.OFFERED] < MOST_OFFERS
            if is_idle and (is_ours or job.was_passed_over):
                job.place = _Place.HERE
                orders.measure.append(job.request)
            elif has_room and not is_ours and not (job.is_on_last_try and is_last_try_out):
                job.place, job.until = _Place.OFFERED, now + OFFER_LASTS + _IN_TRANSIT
                is_last_try_out |= job.is_on_last_try
                orders.offer.append(job.request)
            filled[job.warehouse, job.place] += 1
        return orders

    def _take_back(self, now: float, manned: set[str]) -> list[MeasureRequest]:
        """Only the store says what is answered. Returns the requests that are given up."""
        lapsed = [
            job
            for job in self._jobs.values()
            if (job.is_out and job.until <= now)
            or (job.place is _Place.OFFERED and job.warehouse not in manned)
        ]
        owed = self._unanswered([job.request.id for job in lapsed]) if lapsed else ()
        deadly = []
        for job in lapsed:
            job.deaths += job.worker is not None
            job.was_passed_over = job.place is _Place.OFFERED and job.until <= now
            job.is_kept |= job.returns >= MOST_RETURNS
            job.place, job.worker, job.overdue_at = _Place.WAITING, None, None
            if job.request.id not in owed:
                del self._jobs[job.request.id]
            elif job.deaths >= MOST_DEATHS:
                deadly.append(self._jobs.pop(job.request.id).request)
        return deadly
