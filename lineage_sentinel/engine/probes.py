"""Ask, don't wait: on a breach, has its unmeasured ancestors measured in the warehouse."""

from datetime import datetime, timedelta

from lineage_sentinel.checks.requests import locate, profile_for, stored_as
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.measurements import TESTS, WAREHOUSE
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.writes import Write

MOST_PROBES = 20  # at a time for one breach, nearest first: each scans a table
_MOMENT = timedelta.resolution


class Probes:
    def __init__(self, parts: Parts, judging: Judging) -> None:
        self._parts = parts
        self._catalog = parts.catalog
        self._judging = judging

    def ask(self, breach: Breach, unmeasured: list[Read]) -> bool:
        """Only rows and nulls mean the same in a table that no contract describes."""
        if not self._parts.state.head.live or breach.finding.fault not in (Fault.ROWS, Fault.NULLS):
            return False
        stored = [read for read in unmeasured if stored_as(read.dataset, self._catalog)]
        nearest = list({read.dataset: read for read in reversed(stored)}.values())[-MOST_PROBES:]
        asked = False
        for read in nearest:
            if write := self._subject(read):
                request = locate(read.dataset, write, self._catalog)
                request.profile = profile_for(read.dataset, request.dataset, self._catalog)
                request.profile.all_nulls = request.urgent = asked = True
                request.partitions = None
                self._judging.ask(write, request)
        return asked

    def _subject(self, read: Read) -> Write | None:
        """The write to measure; None if that has been done, or cannot be any more."""
        write_history, graph = self._parts.write_history, self._parts.graph
        write, latest = read.write, write_history.latest(read.dataset)
        if write is not None and write.copy is not None:
            return None  # a pass on the table itself must not vouch for its trusted copy
        if graph.writers(read.dataset):
            is_known = write is None or write.awaiting or write.superseded
            if write is None or is_known or WAREHOUSE in write.measurements:
                return None
            return None if reads.is_replaced(write, write_history) else write
        measurements = list(latest.measurements.values()) if latest else []
        if latest and (latest.awaiting or latest.at > read.at):
            return None
        if latest and any(one.last_confirmed >= read.at for one in measurements):
            return None if WAREHOUSE in latest.measurements else latest
        # What the warehouse shows now is no news of what the source held when it was last measured.
        confirmed = max((one.last_confirmed for one in measurements), default=EPOCH)
        was_tested = latest is not None and TESTS in latest.measurements
        since = confirmed if was_tested else max(confirmed, self._first_read(read) - _MOMENT)
        return self._judging.imply(read.dataset, since + _MOMENT, None)

    def _first_read(self, read: Read) -> datetime:
        """When the earliest of the source's readers last began."""
        readers = reads.readers_through_views(read.dataset, self._parts.graph)
        writes = filter(None, map(self._parts.write_history.latest, readers))
        recent = (one.started for one in writes if one.started > read.at - DAY)
        return min([read.at, *recent])
