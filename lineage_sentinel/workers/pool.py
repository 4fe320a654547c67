"""Measures in child processes, within each warehouse's concurrency, timeout and daily budget.

The server itself then never loads Great Expectations, and never hangs with a query.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import SUITE, WAREHOUSE, Measurement, MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.warehouse.failures import cause_of, failed, timed_out, unlisted
from lineage_sentinel.workers.budget import Budget
from lineage_sentinel.workers.child import START_SECONDS, Child, preloads_gx
from lineage_sentinel.workers.failing import FailingWarehouses

logger = logging.getLogger(__name__)
Done = Callable[[MeasureRequest, list[Measurement]], None]
Job = tuple[MeasureRequest, Done]

# Lets the database's own timeout strike first, which saves starting another child.
MARGIN = timedelta(seconds=5)
TRIES = 2
CLOSE_SECONDS = 2


class WarehouseLane:
    """One warehouse's queue and child processes. A child and its thread start when needed."""

    def __init__(self, project: Project, budget: Budget) -> None:
        """`project` lists only this warehouse. If it lists none, every request fails."""
        self._project = project
        self._settings = next(iter(project.warehouses.values()), None)
        self._budget = budget
        self._changed = threading.Condition()
        self._urgent: deque[Job] = deque()
        self._view_steps: deque[Job] = deque()
        self._routine: deque[Job] = deque()
        self._searches: deque[Job] = deque()  # for segments, which no verdict waits for
        self._views_changing: set[Name] = set()
        self._threads: list[threading.Thread] = []
        self._children: dict[int, Child] = {}  # by their thread's slot
        self._unanswered = 0
        self._is_warm = False
        self._closed = False

    def warm(self) -> None:
        with self._changed:
            self._is_warm = True
            self._grow_to(1)

    def submit(self, request: MeasureRequest, done: Done) -> None:
        with self._changed:
            queue = self._urgent if request.urgent else self._routine
            if _changes_view(request):
                queue = self._view_steps
            elif request.segments:
                queue = self._searches
            queue.append((request, done))
            self._unanswered += 1
            self._grow_to(self._unanswered)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            for child in self._children.values():
                child.kill()
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(CLOSE_SECONDS)

    def _grow_to(self, wanted: int) -> None:
        slot, most = len(self._threads), self._settings.concurrency if self._settings else 1
        if slot < min(wanted, most) and not self._closed:
            name = f"measure-{slot}"
            thread = threading.Thread(target=self._work, args=[slot], name=name, daemon=True)
            thread.start()
            self._threads.append(thread)

    def _work(self, slot: int) -> None:
        while True:
            if self._is_warm and slot == 0:
                try:
                    self._child(slot).prepare(self._project, preloads_gx(self._project))
                except (OSError, EOFError):  # the next request tries again, and reports it
                    self._discard(slot)
            if not (job := self._next()):
                break
            request, done = job
            measurements = self._measure(slot, request)
            with self._changed:
                self._unanswered -= 1
                if self._closed:
                    break
            try:
                done(request, measurements)
            except Exception:
                logger.exception("could not hand over the measurements of %s", request.dataset)
            if _changes_view(request):
                with self._changed:
                    self._views_changing.remove(request.dataset)
                    self._changed.notify()
        self._discard(slot)

    def _next(self) -> Job | None:
        """Urgent requests first. Then changes to trusted views, one at a time for each dataset."""
        with self._changed:
            while not self._closed:
                if self._urgent:
                    return self._urgent.popleft()
                for job in self._view_steps:
                    if job[0].dataset not in self._views_changing:
                        self._views_changing.add(job[0].dataset)
                        self._view_steps.remove(job)
                        return job
                if queue := self._routine or self._searches:
                    return queue.popleft()
                self._changed.wait()
        return None

    def _measure(self, slot: int, request: MeasureRequest) -> list[Measurement]:
        if self._settings is None:
            return failed(request, unlisted(request))
        try:
            day = self._budget.charge(request)
        except UsageError as error:
            return failed(request, str(error))
        timeout = self._settings.timeout
        seconds = _seconds_for(request, timeout)
        for _ in range(TRIES):
            try:
                answer = self._child(slot).measure(self._project, request, seconds)
                self._budget.settle(request, day, answer)
                return answer
            except TimeoutError:
                self._discard(slot)
                return failed(request, timed_out(timeout))
            except (EOFError, ConnectionError):
                reason = "the measuring process died twice; it may have run out of memory"
            except Exception as error:
                reason = f"the measuring process failed: {cause_of(error)}"
            self._discard(slot)
        return failed(request, reason)

    def _child(self, slot: int) -> Child:
        if slot in self._children and not self._children[slot].is_alive:
            self._discard(slot)
        if slot not in self._children and not self._closed:
            child = Child()  # outside the lock, which `submit` must never wait for
            with self._changed:
                self._children[slot] = child
        if self._closed:
            raise ChildProcessError("the pool is closed")
        return self._children[slot]

    def _discard(self, slot: int) -> None:
        with self._changed:
            child = self._children.pop(slot, None)
        if child:
            child.close()


class Pool:
    """Each warehouse has a lane of its own, so a slow one delays no other."""

    def __init__(self, project: Project, clock: Clock = utc_now) -> None:
        budget = Budget(project, clock)
        bare = Project(project.folder, suites=project.suites)
        self._lanes = {
            namespace: WarehouseLane(replace(bare, warehouses={namespace: settings}), budget)
            for namespace, settings in project.warehouses.items()
        }
        self._unlisted = WarehouseLane(bare, budget)
        self.failing = FailingWarehouses(clock)

    def warm(self) -> None:
        """Load GX in the background, so that no warehouse's first suite need wait for it."""
        for lane in self._lanes.values():
            lane.warm()

    def submit(self, request: MeasureRequest, done: Done) -> None:
        """Returns at once. `done` is called once, from another thread, unless the pool closes."""

        def answered(request: MeasureRequest, measurements: list[Measurement]) -> None:
            self.failing.note(request, measurements)
            done(request, measurements)

        self._lanes.get(request.dataset.namespace, self._unlisted).submit(request, answered)

    def close(self) -> None:
        """Unfinished requests are dropped with no answer."""
        for lane in (*self._lanes.values(), self._unlisted):
            lane.close()


def longest_answer(request: MeasureRequest, timeout: timedelta) -> float:
    """The seconds within which a lane answers a request that it has begun."""
    return TRIES * (START_SECONDS + _seconds_for(request, timeout))


def _seconds_for(request: MeasureRequest, timeout: timedelta) -> float:
    return (timeout * _timeouts(request) + MARGIN).total_seconds()


def _changes_view(request: MeasureRequest) -> bool:
    return request.trusted is not None and request.trusted.action != "stage"


def _timeouts(request: MeasureRequest) -> int:
    """How many times the request may use up the timeout."""
    selects = request.profile or request.suite or request.segments
    metadata = request.metadata or request.sweep
    tasks = metadata, selects, request.profile, request.suite, request.latest, request.trusted
    rules = request.profile.rules if request.profile else []
    own = sum(task is not None for task in tasks) + sum(rule.query is not None for rule in rules)
    parts = (
        *request.held_parts(WAREHOUSE, request.window),
        *request.held_parts(SUITE, request.window),
    )
    return own + sum(map(_timeouts, parts))
