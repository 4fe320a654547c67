"""What passes between the intake process and the engine's, and the intake's end of their pipe.

They take turns: the intake sends a `Report`, and gets a `Reply`. Nothing depends on either for
its safety, since an event is in the log before it is acknowledged or reported.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

import msgspec

from lineage_sentinel.background import Repeater
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.log import Entry, Payload
from lineage_sentinel.server.appender import Appender, count_events
from lineage_sentinel.server.consumers import BrokerConsumers
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.feed import MOST_AT_HAND

# Seconds between reports. Too low wakes the engine for every event; too high delays every page.
_IN_A_BURST, _REPORT_EVERY, _WHEN_IDLE = 0.01, 0.05, 0.2
_MOST_BYTES = 8 * 2**20  # of entries in a report; the engine reads any more from the log
decode_entries = msgspec.json.Decoder(list[Entry]).decode


class Setup(NamedTuple):
    listener: int  # the public socket's file descriptor
    engine_port: int  # on loopback, for every request that brings no events
    project: Project
    database: Database
    backlog_name: str
    is_local: bool  # it listens on loopback, and `--no-tokens` was not given
    start_logging: Callable[[], None]


class Report(NamedTuple):
    entries: bytes  # those appended since the last report, as JSON
    counts: Counter[str]  # accepted and duplicate events
    refusals: Counter[int]  # requests, by status
    brokers: dict[str, bool]
    behind_by: float
    is_failing: bool  # the store refused its last commit, or hangs on one


class Pace(NamedTuple):
    """How far behind the engine of this server is. By default there is none to wait for."""

    newest: int = 0
    applied: float = math.inf
    seconds_each: float = 0

    @property
    def seconds(self) -> float:
        """Of the work that waits behind the entry in hand."""
        return max(self.newest - self.applied - 1, 0) * self.seconds_each


class Reply(NamedTuple):
    applied: int | None  # the engine's position; None on a standby
    entry_seconds: float
    project: Project | None  # only when it has changed


class Reporter(Repeater):
    """It has a thread of its own, so that an engine that hangs holds up no event."""

    def __init__(
        self,
        pipe: Connection,
        appender: Appender,
        consumers: BrokerConsumers,
        follow: Callable[[Project], None],
    ) -> None:
        super().__init__("reports", self._report, start_after=0, retry_after=_WHEN_IDLE)
        self._pipe = pipe
        self._appender = appender
        self._follow = follow
        self._consumers = consumers
        self.begun = self.answered = 0  # reports
        self._newest = 0
        self._is_idle = True
        self._reply = Reply(None, 0, None)
        self._lock = threading.Lock()
        self._entries: deque[Entry] = deque(maxlen=MOST_AT_HAND)
        self._counts: Counter[str] = Counter()
        self._refusals: Counter[int] = Counter()

    def pace(self) -> Pace:
        applied, seconds, _ = self._reply
        return Pace() if applied is None else Pace(self._newest, applied, seconds)

    def appended(self, payloads: Sequence[Payload], entries: Sequence[Entry | None]) -> None:
        with self._lock:
            self._entries.extend(filter(None, entries))
            self._newest = self._entries[-1].position if self._entries else self._newest
            self._counts.update(count_events(payloads, entries))
            if self._is_idle or self._is_burst():
                self._is_idle = False
                self.wake()

    def turned_away(self, status: int) -> None:
        with self._lock:
            self._refusals[status] += 1

    def _is_burst(self) -> bool:
        """Then the engine could be at work on them, or requests may be waiting for its reply."""
        newest, applied, seconds_each = self.pace()
        return max(newest - applied, 0) * seconds_each > 2 * _IN_A_BURST

    def _report(self) -> float:
        self.begun += 1
        with self._lock:
            entries, counts, refusals = list(self._entries), self._counts, self._refusals
            self._entries.clear()
            self._counts, self._refusals = Counter(), Counter()
        if len(encoded := msgspec.json.encode(entries)) > _MOST_BYTES:
            encoded = b"[]"
        brokers, is_failing = self._consumers.connected(), self._appender.is_in_trouble
        behind_by = self._consumers.behind_by()
        try:
            self._pipe.send(Report(encoded, counts, refusals, brokers, behind_by, is_failing))
            self._reply = self._pipe.recv()
        except (EOFError, OSError):
            return _WHEN_IDLE  # the engine's process has died, and this one is about to
        if self._reply.project is not None:
            self._follow(self._reply.project)
        self.answered = self.begun
        with self._lock:
            self._is_idle = not entries and not self._entries
        if self._is_burst():
            self.sleep(_IN_A_BURST)
            return 0
        return _WHEN_IDLE if self._is_idle else _REPORT_EVERY
