"""Appends to the log for many callers at once: whatever has queued up shares one commit."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import NamedTuple

from lineage_sentinel.clock import Clock
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Entry, Payload, Rejection, Tick
from lineage_sentinel.store.log import Log

STALLED_AFTER = 5.0  # seconds, as long as OpenLineage's client waits for an answer
_MOST_WAITING = 2_000
_MOST_PER_COMMIT = 1_000


def count_events(payloads: Sequence[Payload], entries: Sequence[Entry | None]) -> dict[str, int]:
    pairs = zip(payloads, entries, strict=True)
    events = [entry for payload, entry in pairs if isinstance(payload, Event)]
    duplicates = events.count(None)
    return {"accepted": len(events) - duplicates, "duplicate": duplicates}


class _Waiting(NamedTuple):
    payloads: Sequence[Payload]
    answer: Future[list[Entry | None]]


class Appender:
    def __init__(
        self,
        log: Log,
        clock: Clock,
        appended: Callable[[Sequence[Payload], Sequence[Entry | None]], None],
        backlogs: Callable[[], Sequence[Payload]] = tuple,
    ) -> None:
        """`backlogs` gives the entries that go first when the store works again after an outage."""
        self._backlogs = backlogs
        self._log = log
        self._clock = clock
        self._appended = appended
        self._queue: queue.SimpleQueue[_Waiting | None] = queue.SimpleQueue()
        self.is_failing = False  # the store refused the last commit
        self._commit_began: float | None = None
        self._stopped = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="appender", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._queue.put(None)
        self._thread.join()

    @property
    def is_stalled(self) -> bool:
        began = self._commit_began
        return began is not None and time.monotonic() - began > STALLED_AFTER

    @property
    def is_in_trouble(self) -> bool:
        return self.is_failing or self.is_stalled

    def check_store(self) -> None:
        """Raises UnavailableError if the store hangs, or refused the last entry and still does."""
        if self.is_in_trouble:
            self.take([Tick()])

    def take(self, items: Sequence[Payload | Rejection]) -> None:
        """Returns once they are durable."""
        if payloads := [item for item in items if not isinstance(item, Rejection)]:
            self.append(payloads).result()
        self._log.reject([item for item in items if isinstance(item, Rejection)], self._clock())

    def append(self, payloads: Sequence[Payload]) -> Future[list[Entry | None]]:
        """The future is done once they are durable. None in its result marks a duplicate."""
        if self.is_stalled:
            raise UnavailableError("the store is not answering")
        if self._queue.qsize() > _MOST_WAITING:
            raise UnavailableError("more events are arriving than the store can take")
        waiting = _Waiting(payloads, Future())
        waiting.answer.set_running_or_notify_cancel()
        with self._lock:
            if self._stopped:
                raise UnavailableError("the service is shutting down")
            self._queue.put(waiting)
        return waiting.answer

    def _run(self) -> None:
        while (first := self._queue.get()) is not None:
            group, size = [first], len(first.payloads)
            while size < _MOST_PER_COMMIT and not self._queue.empty():
                waiting = self._queue.get()
                if waiting is None:
                    self._queue.put(None)
                    break
                group.append(waiting)
                size += len(waiting.payloads)
            self._commit_began = time.monotonic()
            self._commit(group)
            self._commit_began = None

    def _commit(self, group: list[_Waiting]) -> None:
        backlogs = self._backlogs() if self.is_failing else ()
        together = [*backlogs, *(payload for waiting in group for payload in waiting.payloads)]
        try:
            entries = self._log.append_live(together, self._clock())
        except Exception as error:
            self.is_failing = isinstance(error, UnavailableError)
            for waiting in group:
                if len(group) == 1 or isinstance(error, UnavailableError):
                    waiting.answer.set_exception(error)
                else:
                    self._commit([waiting])  # one caller's bad entry must not fail the others
            return
        self.is_failing, self._commit_began = False, None  # before any caller gets its answer
        self._appended(together, entries)
        start = len(backlogs)
        for payloads, answer in group:
            answer.set_result(entries[start : start + len(payloads)])
            start += len(payloads)
