"""What events have said so far about datasets, jobs and runs, under the names they gave."""

from datetime import datetime, timedelta
from enum import StrEnum
from operator import attrgetter

from lineage_sentinel.model.column_use import ColumnUse
from lineage_sentinel.model.events import Event, Role, Shape
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Column, Name
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import EPOCH, Grain, Window
from lineage_sentinel.model.writes import QuarantinedWrite, WriteMode

_VIEWS = frozenset({Shape.VIEW, Shape.EPHEMERAL})


class DatasetFacts(Record):
    name: Name
    shape: Shape | None = None
    mode: WriteMode | None = None
    time_column: str | None = None
    grain: Grain | None = None
    owner: str | None = None
    exposures: tuple[str, ...] = ()
    schema: dict[str, str] | None = None
    lineage: dict[str, tuple[Column, ...]] | None = None
    shaped_by: tuple[Column, ...] = ()
    uses: ColumnUse | None = None
    inputs: tuple[Name, ...] | None = None  # parents that need no job, such as a view's
    inlines: tuple[str, ...] = ()
    # When each field above was last stated: the latest statement wins, whenever it arrives.
    stated: dict[str, datetime] = {}
    symlinks: tuple[Name, ...] = ()
    renames: tuple[tuple[Name, datetime], ...] = ()  # each earlier name, and its first rename
    staged_as: tuple[Name, ...] = ()  # the tables that are renamed into its place
    dropped_at: datetime | None = None
    emptied_at: datetime | None = None  # when a run last took all its rows away
    cleared: tuple[tuple[datetime, Window | None], ...] = ()  # or a window's, in the last day
    written_at: datetime | None = None
    fresh_at: datetime | None = None  # the last write that was not a redo of older data
    newest_slot: datetime | None = None
    learned_through: int = 0  # no write up to this id is learned again, nor one that left unlearned
    partitions: dict[str, int] = {}  # the fingerprints that the warehouse last gave
    one_off_since: datetime | None = None  # its first event, until one comes a good while later
    unrepaired: tuple[int, ...] = ()  # its incidents that were resolved by hand and then retired

    @property
    def is_view(self) -> bool:
        return self.shape in _VIEWS

    @property
    def is_ephemeral(self) -> bool:
        return self.shape is Shape.EPHEMERAL

    @property
    def is_dropped(self) -> bool:
        return self.dropped_at is not None and self.dropped_at > (self.written_at or EPOCH)

    @property
    def empty_since(self) -> datetime | None:
        """Only where its loads are reported, as nothing else would show that it is full again."""
        if self.emptied_at is None or self.written_at is None or self.is_view:
            return None
        is_refilled = max(self.written_at, self.fresh_at or EPOCH) >= self.emptied_at
        return None if is_refilled else self.emptied_at


class RunOutcome(StrEnum):
    COMPLETE = "complete"
    FAILED = "failed"
    ABORTED = "aborted"
    SKIPPED = "skipped"  # it ended well, and wrote nothing


class RunAttempt(Record, array_like=True, rename={"outcome": "ending"}):
    """One attempt at running a job."""

    run: int
    attempt: int
    started: datetime
    ended: datetime | None = None
    outcome: RunOutcome | None = None
    nominal: datetime | None = None
    last: bool = False  # a failure that nothing will retry
    reported: bool = False  # a failure that has been made a breach
    error: str | None = None
    copy: int | None = None  # of a mapped task
    part: str | None = None  # a digest of the partitions that its outputs name

    @property
    def duration(self) -> timedelta:
        return (self.ended or self.started) - self.started


BY_START = attrgetter("started", "run", "attempt")  # the order of a job's tries


class Output(Record):
    """A dataset that a job writes, and what it reads to do so."""

    dataset: Name
    inputs: tuple[Name, ...] = ()  # of the latest run that completed and named any
    inputs_at: datetime = EPOCH
    announced: tuple[Name, ...] = ()  # of the latest run that named any, completed or not
    announced_at: datetime = EPOCH
    first_write: datetime | None = None
    last_write: datetime | None = None
    mapped_in: str | None = None  # the workflow run whose copies of a task the inputs add up over
    has_joined: bool = False  # its first write added to data that another job had just written
    former_inputs: tuple[tuple[Name, datetime], ...] = ()  # each with when it was dropped

    @property
    def edges(self) -> object:
        """All that the graph takes from it, to tell whether that has changed."""
        return self.dataset, self.inputs, self.announced, self.former_inputs


class JobFacts(Record):
    key: Name
    name: Name  # as its latest event spelled it
    seen: datetime
    names: tuple[Name, ...] = ()
    role: Role = Role.TASK
    producer: str = ""
    node: str | None = None
    task: tuple[str, str] | None = None
    owner: str | None = None
    outputs: list[Output] = []
    tries: list[RunAttempt] = []  # the latest few, by start

    @property
    def successes(self) -> list[RunAttempt]:
        complete = RunOutcome.COMPLETE  # looking up a member costs more than the rest of the loop
        return [attempt for attempt in self.tries if attempt.outcome is complete]


class Standing(Record):
    """What was wrong with a dataset when a write landed. It is again if the write is withdrawn."""

    breaches: list[Breach] = []
    holds: list[QuarantinedWrite] = []


class Run(Record):
    """The events that share a job and a run id, in order of time."""

    id: int
    job: Name
    run_id: str
    touched: datetime
    events: list[Event] = []
    writes: list[tuple[int, Name, int]] = []  # attempt, dataset, write id
    skipped: tuple[int, ...] = ()  # the attempts that its workflow says did nothing
    may_be_skipped: bool = False  # so its writes end no lateness or failure until its workflow ends
    stood: dict[int, Standing] = {}  # by write id
