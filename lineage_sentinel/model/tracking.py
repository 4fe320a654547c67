"""Collections that remember what changed, so that a commit writes only that."""

import heapq
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from lineage_sentinel.model.names import Name

K = TypeVar("K")
V = TypeVar("V")


class Guarded:
    is_read_only = False

    def _check_writable(self) -> None:
        if self.is_read_only:
            raise RuntimeError("a query tried to change the engine's state")


class Tracked(Guarded, dict[K, V]):
    """Read it as a dict; change it through `save` and `drop`."""

    def __init__(self) -> None:
        super().__init__()
        self.changed: set[K] = set()
        self.as_stored: dict[K, Any] = {}  # the store's own notes, by which it writes less

    def save(self, key: K, value: V) -> V:
        self._check_writable()
        self[key] = value
        self.changed.add(key)
        return value

    def drop(self, key: K) -> None:
        self._check_writable()
        if self.pop(key, None) is not None:
            self.changed.add(key)


class Numbered(Protocol):
    id: int


N = TypeVar("N", bound=Numbered)


class Archive(Guarded, Generic[N]):
    """Records that leave the working set for the history, rather than being deleted."""

    def __init__(self, fetch: Callable[[int], N | None]) -> None:
        self.live: dict[int, N] = {}
        self.changed: dict[int, N | None] = {}  # None: withdrawn
        self.only_retired: set[int] = set()  # of those, the ones whose stored body still holds
        self._fetch = fetch

    def add(self, record: N) -> N:
        self.save(record)
        self.live[record.id] = record
        return record

    def save(self, record: N) -> None:
        self._check_writable()
        self.changed[record.id] = record
        self.only_retired.discard(record.id)

    def retire(self, record: N) -> None:
        self.save(record)
        self.live.pop(record.id, None)

    def retire_unchanged(self, record: N) -> None:
        """For one that has been saved since it was last changed."""
        is_stored = record.id not in self.changed
        self.retire(record)
        if is_stored:
            self.only_retired.add(record.id)

    def withdraw(self, record: N) -> None:
        self.retire(record)
        self.changed[record.id] = None

    def get(self, number: int) -> N | None:
        if number in self.live:
            return self.live[number]
        return self.changed[number] if number in self.changed else self._fetch(number)


class Timer(NamedTuple):
    kind: str
    subject: Name | int | str | None = None


_name_of = lru_cache(maxsize=65536)(repr)  # the same timers are set again by every run


class Timers(Tracked[Timer, datetime]):
    """Stored deadlines. Setting one again moves it."""

    def __init__(self) -> None:
        super().__init__()
        self._queue: list[tuple[datetime, str, Timer]] | None = None

    def set(self, timer: Timer, due: datetime | None) -> None:
        if due is None:
            self.drop(timer)
        elif self.get(timer) != due:
            self.save(timer, due)
            if self._queue is not None:
                heapq.heappush(self._queue, (due, _name_of(timer), timer))

    def set_once(self, timer: Timer, due: datetime) -> None:
        if timer not in self:
            self.set(timer, due)

    def first(self) -> tuple[datetime, Timer] | None:
        """The next to fire. Ties are broken by name, so that a restart changes nothing."""
        if self._queue is None or len(self._queue) > 4 * len(self) + 1000:
            self._queue = sorted((due, _name_of(timer), timer) for timer, due in self.items())
        while self._queue:
            due, _, timer = self._queue[0]
            if self.get(timer) == due:
                return due, timer
            heapq.heappop(self._queue)
        return None
