"""The writes in quarantine, by the name that their events gave."""

from datetime import datetime
from typing import NamedTuple

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import END_OF_TIME, EPOCH, Window
from lineage_sentinel.model.tracking import Tracked
from lineage_sentinel.model.writes import QuarantinedWrite


class _Reach(NamedTuple):
    """How far the first so many of a list of holds go. Their windows can only shrink."""

    holds: list[QuarantinedWrite]
    counted: int = 0
    end: datetime = EPOCH
    write: int = 0


class HoldTable(Tracked[Name, list[QuarantinedWrite]]):
    def __init__(self) -> None:
        super().__init__()
        self._reaches: dict[Name, _Reach] = {}

    def append(self, hold: QuarantinedWrite) -> None:
        self.save(hold.dataset, self.get(hold.dataset, [])).append(hold)

    def drop(self, key: Name) -> None:
        super().drop(key)
        self._reaches.pop(key, None)

    def near(self, name: Name, write: int, window: Window | None) -> list[QuarantinedWrite]:
        """That write's own, and those that touch its window.

        A table that is bad every minute has thousands, and its newest write is past them all.
        """
        holds, reach = self[name], self._reaches.get(name)
        if reach is None or reach.holds is not holds:
            reach = _Reach(holds)
        for hold in holds[reach.counted :]:
            end = max((held.end for held in hold.windows), default=END_OF_TIME)
            reach = _Reach(holds, len(holds), max(reach.end, end), max(reach.write, hold.write))
        self._reaches[name] = reach
        if window is not None and window.start >= reach.end and write > reach.write:
            return []
        return [hold for hold in holds if hold.write == write or hold.touches(window)]
