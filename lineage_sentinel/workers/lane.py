"""The queue and the processes of one warehouse."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from datetime import timedelta

from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.warehouse.failures import cause_of, failed, timed_out, unlisted
from lineage_sentinel.workers.budget import Budget
from lineage_sentinel.workers.child import START_SECONDS, Child

log = logging.getLogger(__name__)

Done = Callable[[MeasureRequest, list[Measurement]], None]
Job = tuple[MeasureRequest, Done]

# Lets the database's own timeout strike first, which saves starting another child.
MARGIN = timedelta(seconds=5)
TRIES = 2
CLOSE_SECONDS = 2


class Lane:
    """Each child has a thread that feeds it. Both start only once there is work for them."""

    def __init__(self, project: Project, budget: Budget) -> None:
        """The project lists this warehouse alone. With none, every request is refused."""
        self._project = project
        self._settings = next(iter(project.warehouses.values()), None)
        self._budget = budget
        self._changed = threading.Condition()
        self._urgent: deque[Job] = deque()
        self._to_settle: deque[Job] = deque()
        self._routine: deque[Job] = deque()
        self._settling: set[Name] = set()
        self._threads: list[threading.Thread] = []
        self._children: dict[int, Child] = {}  # by their thread's place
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
            (self._to_settle if _settles(request) else queue).append((request, done))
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
        place = len(self._threads)
        if (
            place < min(wanted, self._settings.concurrency if self._settings else 1)
            and not self._closed
        ):
            thread = threading.Thread(
                target=self._work, args=[place], name=f"measure-{place}", daemon=True
            )
            thread.start()
            self._threads.append(thread)

    def _work(self, place: int) -> None:
        while True:
            if self._is_warm and place == 0:
                try:
                    self._child(place).prepare(self._project, needs_gx=True)
                except (OSError, EOFError):  # the next request tries again, and reports it
                    self._discard(place)
            if not (job := self._next()):
                break
            request, done = job
            measurements = self._measure(place, request)
            with self._changed:
                self._unanswered -= 1
                if self._closed:
                    break
            try:
                done(request, measurements)
            except Exception:
                log.exception("could not hand over the measurements of %s", request.dataset)
            if _settles(request):
                with self._changed:
                    self._settling.remove(request.dataset)
                    self._changed.notify()
        self._discard(place)

    def _next(self) -> Job | None:
        """Urgent requests first; then trusted views, each dataset's steps one by one, in order."""
        with self._changed:
            while not self._closed:
                if self._urgent:
                    return self._urgent.popleft()
                for job in self._to_settle:
                    if job[0].dataset not in self._settling:
                        self._settling.add(job[0].dataset)
                        self._to_settle.remove(job)
                        return job
                if self._routine:
                    return self._routine.popleft()
                self._changed.wait()
        return None

    def _measure(self, place: int, request: MeasureRequest) -> list[Measurement]:
        if self._settings is None:
            return failed(request, unlisted(request))
        try:
            self._budget.charge(request)
        except UsageError as error:
            return failed(request, str(error))
        timeout = self._settings.timeout
        seconds = _seconds_for(request, timeout)
        for _ in range(TRIES):
            try:
                return self._child(place).measure(self._project, request, seconds)
            except TimeoutError:
                self._discard(place)
                return failed(request, timed_out(timeout))
            except (EOFError, ConnectionError):
                reason = "the measuring process died twice; it may have run out of memory"
            except Exception as error:
                reason = f"the measuring process failed: {cause_of(error)}"
            self._discard(place)
        return failed(request, reason)

    def _child(self, place: int) -> Child:
        if place in self._children and not self._children[place].is_alive:
            self._discard(place)
        if place not in self._children and not self._closed:
            child = Child()  # outside the lock, which `submit` must never wait for
            with self._changed:
                self._children[place] = child
        if self._closed:
            raise ChildProcessError("the pool is closed")
        return self._children[place]

    def _discard(self, place: int) -> None:
        with self._changed:
            child = self._children.pop(place, None)
        if child:
            child.close()


def longest(request: MeasureRequest, timeout: timedelta) -> float:
    """The seconds within which a lane answers a request that it has begun."""
    return TRIES * (START_SECONDS + _seconds_for(request, timeout))


def _seconds_for(request: MeasureRequest, timeout: timedelta) -> float:
    return (timeout * _sessions(request) + MARGIN).total_seconds()


def _settles(request: MeasureRequest) -> bool:
    return request.trusted is not None and request.trusted.action != "stage"


def _sessions(request: MeasureRequest) -> int:
    """How many times the request may use up the timeout."""
    selects = request.profile or request.suite
    tasks = selects, request.profile, request.suite, request.latest, request.trusted
    rules = request.profile.rules if request.profile else []
    return sum(task is not None for task in tasks) + sum(rule.query is not None for rule in rules)
