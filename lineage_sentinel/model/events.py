"""An OpenLineage event, cut down to what the product uses. This is what the log keeps."""

from datetime import datetime
from enum import StrEnum

from lineage_sentinel.model.column_use import ColumnUse
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import EVENTS, ColumnStats
from lineage_sentinel.model.names import Column, Name
from lineage_sentinel.model.partitions import Keys, Partitions
from lineage_sentinel.model.record import Logged, Record
from lineage_sentinel.model.time import Grain, Window
from lineage_sentinel.model.writes import WriteMode


class EventType(StrEnum):
    OTHER = "OTHER"
    START = "START"
    RUNNING = "RUNNING"
    COMPLETE = "COMPLETE"
    ABORT = "ABORT"
    FAIL = "FAIL"


class Role(StrEnum):
    """What kind of job an event is about."""

    TASK = "task"
    TEST = "test"  # only judges its inputs
    STREAM = "stream"  # may never end; each report of progress is a write
    BATCH = "batch"  # a dbt invocation, the parent of its models and tests
    WORKFLOW = "workflow"  # an Airflow DAG, a Dagster job or a Prefect flow
    DETAIL = "detail"  # says nothing of datasets, such as one SQL statement of a dbt model


class Shape(StrEnum):
    TABLE = "table"
    VIEW = "view"
    EPHEMERAL = "ephemeral"  # a view that does not exist in the warehouse
    SNAPSHOT = "snapshot"  # records its source as it is now, so it cannot be run again


class DatasetRef(Record):
    """What one event says about one dataset. None or empty means that it did not say."""

    name: Name
    window: Window | None = None  # from a partition in its path, or a subset facet
    symlinks: tuple[Name, ...] = ()
    renamed_from: Name | None = None
    untouched: bool = False  # an output that got no data: DROP, ALTER, TRUNCATE, a bare CREATE
    dropped: bool = False
    shape: Shape | None = None
    mode: WriteMode | None = None  # from dbt's materialization, or OVERWRITE
    time_column: str | None = None  # dbt's event_time
    grain: Grain | None = None  # dbt's batch_size
    owner: str | None = None
    exposures: tuple[str, ...] = ()
    schema: dict[str, str] | None = None  # column -> type, "" where no type was given
    schema_is_partial: bool = False  # only the columns that someone declared
    lineage: dict[str, tuple[Column, ...]] | None = None  # column -> the columns that feed it
    shaped_by: tuple[Column, ...] = ()  # join, filter and grouping columns: they affect every row
    uses: ColumnUse | None = None
    inputs: tuple[Name, ...] | None = None  # its own parents, where not all the run's inputs
    source: str = EVENTS  # of `rows` and `columns`
    rows: int | None = None
    columns: dict[str, ColumnStats] = {}
    verdicts: tuple[Finding, ...] = ()
    keys: Keys = ()  # the rest of its partition, as in "country=us"
    gaps: tuple[Window, ...] = ()  # between the partitions of its window that it names
    dated_name: str | None = None  # such as `events_20260305`, where `name` is `events_{date}`
    created: bool = False  # it may be empty: the rest of its run has yet to show any data
    emptied: bool = False  # all its rows were taken away, or the table with them
    deleted_from: bool = False  # those of a partition or a range were, as before a second load
    rows_touched: int | None = None  # the count of an UPDATE or a DELETE, which measures nothing
    inferred: tuple[str, ...] = ()  # which of the fields above came from the SQL, not from a facet
    inlines: tuple[str, ...] = ()  # the ephemeral models in its SQL, however deep, by their names

    @property
    def partitions(self) -> Partitions:
        return Partitions(self.window, self.keys, self.gaps)


class Event(Logged, tag="event"):
    """A run event; a job event has no `run_id`; a dataset event has only one output."""

    time: datetime
    type: EventType = EventType.OTHER
    job: Name | None = None
    run_id: str | None = None
    role: Role = Role.TASK
    producer: str = ""  # such as "dbt"; "" if it gave no name. Ask `traits_of` what it means
    node: str | None = (
        None  # a name of the job that stays the same when `job` varies: dbt's unique_id
    )
    site: str | None = None  # where that node builds (database.schema): tells dev from prod
    parent_id: str | None = None
    root_id: str | None = None
    nominal_start: datetime | None = None
    nominal_end: datetime | None = None  # None where it equals the start
    inputs: tuple[DatasetRef, ...] = ()
    outputs: tuple[DatasetRef, ...] = ()
    owner: str | None = None
    code: str | None = None  # a fingerprint of the job's SQL, or its code version
    error: str | None = None
    last_try: bool = False  # a FAIL that nothing will retry
    rebuild: bool = False  # a full refresh: the run did not read its own output
    task: tuple[str, str] | None = None  # Airflow's DAG id and task id
    copy: int | None = None  # which of a mapped task's copies, that run side by side
    skipped: tuple[Name, ...] = ()  # the jobs that a workflow's end says were skipped
    checkpoints: int | None = None  # how many a stream has completed
    step: str | None = None  # shared by a run that was announced ahead, and the run that does it
    sql: str | None = None  # only under `keep_sql`, and only on its way to the store

    @property
    def nominal_window(self) -> Window | None:
        start, end = self.nominal_start, self.nominal_end
        return Window(start, end) if start and end and end > start else None

    @property
    def job_key(self) -> Name | None:
        if self.job is None or self.node is None:
            return self.job
        return Name(self.job.namespace, f"{self.node}@{self.site}")
