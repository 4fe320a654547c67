"""A check's verdict on a write."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import Window


class Status(StrEnum):
    """Only OK is a pass, and only CRITICAL is a breach."""

    OK = "ok"
    WARN = "warn"
    CRITICAL = "critical"
    LEARNING = "learning"
    SKIPPED = "skipped"
    ERROR = "error"


# Python 3.11 is slow to look up a member, and these are asked of every finding many times.
_CRITICAL = Status.CRITICAL
_OFF = frozenset({Status.CRITICAL, Status.WARN})
_VERDICTS = _OFF | {Status.OK}


class Fault(StrEnum):
    """The way in which data is off. Evidence is followed upstream only along the same fault."""

    ROWS = "rows"
    NULLS = "nulls"
    DUPLICATES = "duplicates"
    REFERENCES = "references"
    VALUES = "values"  # out of range, not in a set, or shifted
    PRECISION = "precision"
    SCHEMA = "schema"
    LATE = "late"
    FAILED = "failed"
    UNKNOWN = "unknown"


MONITOR = "monitor"  # the check whose findings are each named for a `Metric`


class Metric(StrEnum):
    """A number that a monitor follows. All but the first two are of one column."""

    CHANGE = "change"  # in the rows of a table that is measured whole
    REPEATS = "repeats"  # rows that repeat another; with a column, keys that do
    NULLS = "nulls"
    BLANKS = "blanks"
    ZEROS = "zeros"
    NANS = "nans"
    SIZE = "size"  # the geometric mean of its numbers, without their signs and without zeros
    SCATTER = "scatter"  # the factor by which a number typically differs from that
    NEW_VALUES = "new values"
    VANISHED = "vanished values"
    EPOCH = "1970"  # times at or before the start of Unix time
    OUTSIDE = "outside"  # times outside the window
    LATE_START = "late start"  # the part of the window that lies before its first time
    GAP = "early end"  # the part that lies after its last


class Bucket(NamedTuple):
    """One of a distribution's ranges, with its share of the values."""

    below: float | None  # None for the last
    usual: float
    seen: float


class Band(Record, array_like=True):
    """The values that are no breach, and how they came about. None: that side is not watched."""

    low: float | None
    high: float | None
    basis: str
    miss: float = 0  # from the ordinary level, on the number's own scale
    is_monthly: bool = False  # it is the band of this day of the month
    is_widened: bool = False  # its thresholds come from the table's own spread


class Finding(Record, rename={"in_contract": "promised"}):
    check: str  # a built-in check's name, "suite" or "test" (the producer's own)
    status: Status
    fault: Fault = Fault.UNKNOWN
    column: str | None = None
    name: str | None = None  # of the test, expectation or rule
    value: float | None = None
    baseline: float | None = None
    warn: float | None = None
    critical: float | None = None
    off: float | None = None  # signed distance from the baseline, in the thresholds' unit
    detail: str = ""
    source: str = ""  # of the measurement that was judged
    in_contract: bool = True  # False: no contract asks for it, so it is only ever evidence
    repeated: bool = False  # a warning that became critical by coming back
    forecast: bool = False  # of a deadline that has not passed yet
    shared: bool = False  # one test that read several datasets
    harmless: bool = False  # a change of schema in columns that nothing is known to read
    buckets: tuple[Bucket, ...] = ()
    refers_to: Name | None = None  # of a test of a key: the dataset that should have each one
    share: str = ""  # the part of the window that was judged, in words
    is_only_unusual: bool = False  # a monitor's, of something that healthy data may do
    categories: tuple[str, ...] = ()  # that are new or have vanished; only with `show_values`
    band: Band | None = None
    is_lasting: bool = False  # a shift that has lasted: still a breach, but no longer held
    parts: tuple[Window, ...] = ()  # of a wider write: the held windows that it is of
    also: tuple[str, ...] = ()  # on a stored write: other columns with this same quiet verdict
    reported_at: datetime | None = None  # of a person's report, whichever incident it joins

    @property
    def key(self) -> str:
        """The same for every verdict of one check on one dataset."""
        return f"{self.check}:{self.name or ''}:{self.column or ''}"

    @property
    def kind(self) -> str:
        """Its key, less the column."""
        return f"{self.check}:{self.name or ''}:"

    @property
    def lacks_rows(self) -> bool:
        is_gap = self.check == MONITOR and self.name in (Metric.LATE_START, Metric.GAP)
        return self.fault is Fault.ROWS and (is_gap or (self.off or 0) <= 0)

    @property
    def has_first_nulls(self) -> bool:
        """A monitor has found some in a column that usually has none."""
        is_of_nulls = self.check == MONITOR and self.name == Metric.NULLS
        return is_of_nulls and self.baseline == 0 and bool(self.value)

    def unfolded(self) -> list["Finding"]:
        """One for each column that it stands for."""
        if not self.also:
            return [self]
        return [replace(self, column=column, also=()) for column in (self.column, *self.also)]

    @property
    def is_breach(self) -> bool:
        return self.status is _CRITICAL and self.in_contract

    @property
    def is_off(self) -> bool:
        return self.status in _OFF

    @property
    def is_verdict(self) -> bool:
        return self.status in _VERDICTS
