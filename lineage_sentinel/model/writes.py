"""One successful run's change to one dataset."""

from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lineage_sentinel.model.findings import MONITOR, Finding, Status
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Keys
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import Window

CopyState = Literal["staged", "withheld", "published", "discarded"]


class WriteMode(StrEnum):
    PARTITION = "partition"
    CUMULATIVE = "cumulative"
    APPEND = "append"
    FULL = "full"
    MERGE = "merge"

    @property
    def has_windows(self) -> bool:
        return self not in _WITHOUT_WINDOWS


_WITHOUT_WINDOWS = frozenset({WriteMode.FULL, WriteMode.MERGE})


class Appended(NamedTuple):
    """What a writer had already added to a window."""

    writes: int
    rows: int | None  # by their events


class Arrival(StrEnum):
    """How a write stands to the shares that its window usually comes in."""

    EARLY = "early"  # others were still to come
    MISSING = "missing"  # it stands for a share that did not come, and holds no rows
    LATE = "late"  # it is a share that had been missing


class Write(Record):
    """A write with no job is implied: only a test or a measurement shows that data changed."""

    id: int
    dataset: Name  # as the event spelled it
    at: datetime
    started: datetime  # when its run read its inputs
    job: Name | None = None
    run_id: str | None = None
    batch: str | None = None  # the dbt invocation
    reads: tuple[Name, ...] = ()
    window: Window | None = None
    nominal: datetime | None = None  # the scheduled time that the run stood for
    mode: WriteMode | None = None  # as the facets gave it
    rebuild: bool = False  # it did not build on the dataset's earlier state
    backfill: str | None = None  # the label of the backfill that made it
    cleaned: bool = False  # an append whose window was emptied first
    code: str | None = None
    measurements: dict[str, Measurement] = {}  # by source
    findings: list[Finding] = []
    awaiting: list[int] = []  # measure requests that have not been answered
    learned: bool = False  # or never to be. Ask `WriteHistory.is_learned`, which knows of more
    released_by: str | None = None  # a person has vouched for it, whatever its checks say
    copy: CopyState | None = None  # for its dataset's trusted view
    superseded: bool = False  # a newer write of the same rows came before it could be measured
    was_published: bool | None = None  # before its copy was withheld. 0.1.0 did not record it
    keys: Keys = ()  # the part of its window that it is for, as in "country=us"; sorted
    gaps: tuple[Window, ...] = ()  # the parts of its window that it did not write
    dated_name: str | None = None  # the table that holds it, where the dataset has one a day
    keys_read: tuple[tuple[Name, Keys], ...] = ()  # of the inputs that it read only a part of
    appended_before: Appended | None = None
    arrival: Arrival | None = None
    windows_read: tuple[tuple[Name, Window], ...] = ()  # of the inputs whose partitions it named
    from_nothing: bool = False  # its own SQL emptied the table first, or made it anew
    during_breach: bool = False  # it was measured while something below failed, so is not learned
    was_probed: bool = False  # every column's nulls have been asked for

    @property
    def slot(self) -> datetime:
        """Orders writes by the data that they hold, not by when they ran."""
        return self.nominal or (self.window.start if self.window else self.started)

    @property
    def known_slot(self) -> datetime | None:
        """None where no event placed it: when a table was looked at says nothing of its data."""
        return self.slot if self.job or self.nominal or self.window else None

    @property
    def is_empty(self) -> bool:
        """It put no rows in its window, so that an append is enough to repair it."""
        counts = [taken.rows for taken in self.measurements.values() if taken.rows is not None]
        return self.arrival is Arrival.MISSING or (bool(counts) and not any(counts))

    def seen(self, finding: Finding) -> datetime:
        """When a finding showed. An implied write is dated from before that."""
        measured = self.measurements.get(finding.source)
        return max(self.at, measured.at) if measured and self.job is None else self.at

    @property
    def breaches(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_breach]

    @property
    def errors(self) -> list[Finding]:
        """Of the checks in its contract that could not be run."""
        return [f for f in self.findings if f.in_contract and f.status is Status.ERROR]

    def finding(self, key: str) -> Finding | None:
        return next(self._findings_for(key), None)

    def findings_by_key(self) -> dict[str, Finding]:
        """As `finding`, for whoever has many keys to look up."""
        return {finding.key: finding for finding in reversed(self.each_finding)}

    def passes(self, key: str) -> bool:
        return any(finding.status is Status.OK for finding in self._findings_for(key))

    @property
    def each_finding(self) -> list[Finding]:
        """`findings` has one for all the columns that passed alike. Here each has its own."""
        each: list[Finding] = []
        for finding in self.findings:
            each += finding.unfolded() if finding.also else (finding,)
        return each

    def drop_learned_numbers(self) -> bool:
        """Once learned, a monitor's numbers of a healthy write are in the baseline. Verdicts stay.

        Returns whether there were any to drop.
        """
        measured = self.measurements.get(WAREHOUSE)
        if measured is None or measured.labels is None:
            return False
        if any(finding.is_off for finding in self.findings):
            return False
        kept = {finding.column for finding in self.each_finding if finding.check != MONITOR}
        measured.columns = {name: s for name, s in measured.columns.items() if name in kept}
        return True

    def _findings_for(self, key: str) -> Iterator[Finding]:
        for finding in self.findings:
            if key.startswith(kind := finding.kind):
                column = key[len(kind) :]
                if column == (finding.column or ""):
                    yield replace(finding, also=()) if finding.also else finding
                if column in finding.also:
                    yield replace(finding, column=column, also=())


class QuarantinedWrite(Record, rename={"has_turned_away": "holds_back"}):
    """A write in quarantine."""

    write: int
    dataset: Name
    since: datetime
    findings: list[Finding]
    windows: list[Window] = []  # the part not yet rewritten; none is the whole dataset
    has_turned_away: bool = False  # the gate has refused a reader because of it

    def touches(self, window: Window | None) -> bool:
        return window is None or not self.windows or any(map(window.overlaps, self.windows))
