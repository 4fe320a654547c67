"""The log's entries in order, for the engine. Those that were handed over are not read back."""

import math
import time
from collections import deque
from collections.abc import Iterable, Iterator

from lineage_sentinel.model.log import Entry
from lineage_sentinel.store.log import Log

LOOK_EVERY = 0.25  # seconds, for what other servers, workers and commands have appended
MOST_AT_HAND = 2_000  # a longer backlog waits in the log
_READ_AT_ONCE = 200


class Feed:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._handed: deque[Entry] = deque(maxlen=MOST_AT_HAND)
        self._ready: dict[int, Entry] = {}
        self._newest = 0  # the last position that is known to be in the log
        self._looked_at = -math.inf

    def hand(self, entries: Iterable[Entry]) -> None:
        """Safe from any thread. They are durable already, and may come in any order."""
        self._handed.extend(entries)

    def look_again(self) -> None:
        self._looked_at = -math.inf

    def forget(self) -> None:
        """A standby has no use for them."""
        self._handed.clear()
        self._ready = {}

    def after(self, position: int) -> Iterator[Entry]:
        """Each is given once. To be given again, it is read from the log."""
        while entry := self._ready.pop(position + 1, None) or self._fetch(position):
            position = entry.position
            yield entry

    def _fetch(self, position: int) -> Entry | None:
        at_hand = [
            *self._ready.values(),
            *(self._handed.popleft() for _ in range(len(self._handed))),
        ]
        self._newest = max([self._newest, *(entry.position for entry in at_hand)])
        last = position + MOST_AT_HAND
        self._ready = {one.position: one for one in at_hand if position < one.position <= last}
        is_due = self._newest > position or time.monotonic() - self._looked_at >= LOOK_EVERY
        if position + 1 not in self._ready and is_due:
            self._looked_at = time.monotonic()
            gap = min(self._ready, default=last) - position - 1
            if read := self._log.read(position, min(gap, _READ_AT_ONCE)):
                self._ready |= {entry.position: entry for entry in read}
                self._newest = max(self._newest, read[-1].position)
                if len(read) == _READ_AT_ONCE:
                    self.look_again()
        return self._ready.pop(position + 1, None)
