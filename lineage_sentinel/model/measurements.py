"""Numbers and verdicts about writes, and their baselines. Absent is unknown, never zero."""

from datetime import date, datetime
from enum import StrEnum
from typing import Literal

from msgspec.structs import replace

from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.metadata import MetadataTask, SweepTask, Swept, TableState
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Keys, Partitions
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.rosters import Roster
from lineage_sentinel.model.segments import Location, SegmentTask
from lineage_sentinel.model.time import Window

# A measurement's source. Baselines never mix two of them.
EVENTS = "events"
DBT_WRITTEN = "dbt"  # rows written, unless dbt has silently begun to give the table's total
DBT_TOTAL = "dbt catalog"
INSPECTION = "inspection"  # numbers from a job that only read the dataset
WAREHOUSE = "warehouse"
METADATA = "metadata"  # of the whole table, from the warehouse's catalogue
LATEST = "latest"
TRUSTED = "trusted view"
SEGMENTS = "segments"
SUITE = "suite"
TESTS = "tests"
NUMBER_SOURCES = (WAREHOUSE, EVENTS, DBT_WRITTEN, DBT_TOTAL, INSPECTION, METADATA)  # best first
WEEKS_KEPT = 8  # of a monitor's numbers, and read from the warehouse when a table is first seen
MOST_WRITES_KEPT = 192  # in those weeks: eight days of hourly writes
MOST_COLUMNS = 100  # that a monitor follows
PAST = "past"  # in `Measurement.problems`
ROWS_PROBLEM = "rows"  # likewise: why the catalogue gave no count
BaselineKey = tuple[Name, str]


class ColumnStats(Record):
    nulls: int | None = None
    distinct: int | None = None
    mean: float | None = None
    min: float | None = None
    max: float | None = None
    edges: tuple[float, ...] = ()  # ascending; bucket i holds edges[i - 1] <= value < edges[i]
    buckets: tuple[int, ...] = ()  # one more than there are edges; nulls are in none
    unlisted: int | None = None  # values, other than null, that are not in its enumeration
    large: int | None = None  # whole numbers beyond 2^53, either side of zero
    large_floats: int | None = None  # those of them that a float64 holds exactly
    # A monitor's. The first eight count rows.
    negatives: int = 0
    ones: int = 0  # of either sign
    blanks: int | None = None
    zeros: int | None = None
    nans: int | None = None
    repeats: int | None = None  # of a key
    epoch: int | None = None
    outside: int | None = None
    size: float | None = None  # the mean of the natural logarithms
    scatter: float | None = None  # their standard deviation
    first: float | None = None  # its times in the window, which runs from 0 to 1
    last: float | None = None
    values: dict[str, int] | None = None  # the rows of its commonest values, by their digests
    names: dict[str, str] | None = None  # those values by their digests, only with `show_values`


class Measurement(Record):
    source: str
    at: datetime
    rows: int | None = None
    columns: dict[str, ColumnStats] = {}
    schema: dict[str, str] | None = None  # every column, with its type
    duplicates: int | None = None  # rows less distinct keys, among rows with no null in the key
    orphans: dict[str, int] = {}  # by the name of the reference; a null key is no orphan
    rules: dict[str, float | None] = {}  # None: the SQL gave null
    latest: datetime | None = None  # the maximum of the freshness column, over the whole table
    # Why a part is missing, by "column NAME" (as it was asked for), "reference NAME", "rule NAME"
    # or "duplicates". A column that the table lacks needs no entry: the schema shows that.
    problems: dict[str, str] = {}
    verdicts: list[Finding] = []  # of a suite, or of the producer's tests
    error: str | None = None  # why nothing could be measured
    location: Location | None = None
    batch: str | None = None  # the dbt invocation that took it
    confirmed: dict[str, datetime] = {}  # when each verdict was last given, by its key
    window: Window | None = None  # where the request had none: the days seen to have changed
    partitions: dict[str, int] | None = None  # a fingerprint of each day, by ISO date
    is_estimate: bool = False  # of `rows`
    state: TableState | None = None  # only in an answer, as is `swept`
    swept: Swept | None = None
    # By its key, the rows on which a test still fails, where it is run on a part at a time.
    failing_parts: dict[str, list[Partitions]] = {}
    is_total: bool = False  # it is of the whole table, whatever part of that was written
    repeats: int | None = None  # rows less distinct rows
    labels: str | None = None  # names the key with which categories' values were digested
    # The windows before this one that have rows, oldest first. They go to the baseline.
    past: "list[Measurement] | None" = None
    parts: "list[Measurement]" = []  # of its task's `parts`, each with its window
    queries: int | None = None  # that a suite took, beside the profile's; only in an answer

    def confirmed_at(self, verdict: Finding) -> datetime:
        return self.confirmed.get(verdict.key, self.at)

    @property
    def last_confirmed(self) -> datetime:
        return max(self.confirmed.values(), default=self.at)


class SuiteTask(Record):
    """Run the dataset's Great Expectations suite."""

    path: str  # relative to the project folder
    parts: list[Window] = []  # as in `ProfileTask`


class ReferenceTask(Record):
    name: str
    column: str
    parent: Name
    table: str | None  # the parent's, where its name does not give it
    key: str


class RuleTask(Record):
    name: str
    expression: str | None = None
    query: str | None = None


class ProfileTask(Record):
    """Count the rows and read the schema; and measure whatever else is listed, in that one scan."""

    nulls: list[str] = []
    all_nulls: bool = False
    summaries: list[str] = []  # mean, min and max
    distinct: list[str] = []
    buckets: dict[str, tuple[float, ...]] = {}  # the edges; with none, use the column's deciles
    enumerations: dict[str, tuple[str, ...]] = {}
    large: list[str] = []
    key: tuple[str, ...] = ()
    references: list[ReferenceTask] = []
    rules: list[RuleTask] = []
    monitored: bool = False  # also the numbers that `monitor: auto` follows
    past: bool = False  # and, in a scan of its own, the same for each window of the weeks before
    parts: list[Window] = []  # held windows: its rows in each are also measured by themselves


class LatestTask(Record):
    """Read only `Measurement.latest`."""

    column: str
    format: str | None = None  # as a `partition_format`
    is_past: bool = False  # leave out the days that are yet to come


class TrustedTask(Record):
    """A step in keeping a dataset's trusted view. Only `stage` comes with other tasks."""

    # stage: copy the write's rows aside, and measure that copy rather than the table.
    # publish: serve the copy. withhold: keep serving the older data, marked stale.
    action: Literal["stage", "publish", "withhold", "discard"]
    view: str
    as_of: datetime  # when the write was made


class MeasureRequest(Record):
    """What the engine wants to know about one write. Each task gives one measurement."""

    id: int
    write: int
    dataset: Name  # its namespace selects the warehouse
    table: str | None = None  # else the name gives it
    partition_by: str | None = None
    window: Window | None = None
    timezone: str = "UTC"  # in which a DATE partition column counts its days
    # With a partition column but no window: the fingerprints last seen, to find what changed.
    partitions: dict[str, int] | None = None
    suite: SuiteTask | None = None
    profile: ProfileTask | None = None
    latest: LatestTask | None = None
    trusted: TrustedTask | None = None
    metadata: MetadataTask | None = None
    sweep: SweepTask | None = None  # comes alone, and `dataset` has only a namespace
    show_values: bool = False
    urgent: bool = False  # a page is waiting for it
    keys: Keys = ()  # only the rows with these values, where it has such columns or folders
    segments: SegmentTask | None = None  # never with another task
    partition_format: str | None = None

    def held_parts(self, source: str, measured: Window | None) -> "list[MeasureRequest]":
        """For the task that gives this source: a request for each held part of what it measured."""
        bare = replace(self, suite=None, profile=None, latest=None, trusted=None, metadata=None)
        if source == WAREHOUSE and self.profile:
            bare.profile, held = replace(self.profile, past=False, parts=[]), self.profile.parts
        elif source == SUITE and self.suite:
            bare.suite, held = SuiteTask(self.suite.path), self.suite.parts
        else:
            return []
        if measured:
            held = sorted({part.within(measured) for part in held if part.overlaps(measured)})
        return [replace(bare, window=part, partitions=None) for part in held if part != measured]


class Poll(Record):
    """What a warehouse last said of a dataset's freshness column."""

    request: int | None = None  # set while an answer is owed
    latest: datetime | None = None
    answered_at: datetime | None = None


class Histogram(Record):
    edges: tuple[float, ...]
    counts: list[int]
    since: date


class Acceptance(Record):
    at: datetime
    by: str
    reason: str
    checks: list[str]


class Growth(Record, array_like=True):
    """A window's rows after each of its writes, and its age then: see `checks/growth.py`."""

    at: datetime
    ages: list[float]
    rows: list[float]


class ExcursionKind(StrEnum):
    BREACH = "breach"
    WARNING = "warning"
    EXPECTED = "expected"  # by a person
    UNBLAMED = "unblamed"  # it was in the warehouse's past, or was the month's rhythm


class Excursion(Record, array_like=True):
    """A write that left its band: see `checks/excursions.py`."""

    day: date
    miss: float  # on the number's own scale
    kind: ExcursionKind


class MetricHistory(Record):
    """The numbers of a table's good writes: see `checks/series.py`."""

    times: list[datetime] = []
    slots: list[str] = []
    rows: list[int] = []
    series: dict[str, bytes] = {}  # by the finding's key
    labels: str | None = None
    names: dict[str, str] = {}  # as in `ColumnStats`
    signed: list[str] = []  # the columns that a good write has ever had well below zero
    grows_from: datetime | None = None  # its rows before this say nothing of how it grows now


class Baseline(Record):
    rows: dict[str, list[tuple[datetime, float]]] = {}  # by like slot, the latest last
    expected: int | None = None  # accepted in place of the contract's
    null_rates: dict[str, list[float]] = {}
    outgrown: dict[str, float] = {}  # stated null rates that an accepted one has replaced
    statistics: dict[str, list[float]] = {}  # by "statistic column"
    histograms: dict[str, Histogram] = {}
    float_shares: dict[str, float] = {}
    schema: dict[str, str] | None = None
    warned: dict[str, list[date]] = {}  # by the finding's key
    off_streaks: dict[str, int] = {}  # of what no contract watches
    accepted: list[Acceptance] = []
    growth: list[Growth] = []  # of the latest windows
    rosters: list[Roster] = []
    metrics: MetricHistory | None = None
    excursions: dict[str, list[Excursion]] = {}  # by the finding's key
    last_good: date | None = None  # the newest day of data that it has learned
    is_total: bool | None = None  # its writes were measured whole
    filled_for: dict[str, date] = {}  # by check: the day up to which the warehouse's past was read
