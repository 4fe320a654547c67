"""The engine's working set, and its one window on older history."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Protocol

from lineage_sentinel.model.backfills import Backfill
from lineage_sentinel.model.breach_table import BreachTable
from lineage_sentinel.model.builds import Lineup
from lineage_sentinel.model.changes import Changes
from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.facts import DatasetFacts, JobFacts, Run
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.hold_table import HoldTable
from lineage_sentinel.model.incident_table import IncidentTable
from lineage_sentinel.model.incidents import Breach, BreachKey, DigestItem, Incident, Storm
from lineage_sentinel.model.landings import Landings
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.measurements import Baseline, BaselineKey, MeasureRequest, Poll
from lineage_sentinel.model.name_tables import DatasetTable, JobTable, WriteTable
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Delivery, Notification, Silence, Trial
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.sources import SourceWatch, Sweep
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.tracking import Archive, Guarded, Timer, Timers, Tracked
from lineage_sentinel.model.writes import QuarantinedWrite, Write


def _copies_key(dataset: Name) -> str:
    """It is stored, and never shown."""
    return f"unsettled copies of {dataset.namespace} {dataset.name}"


class History(Protocol):
    """Read-only, and as of the last commit."""

    def write(self, number: int) -> Write | None: ...

    def writes(self, datasets: Sequence[Name], since: datetime) -> list[Write]: ...

    def outlines(self, datasets: Sequence[Name], since: datetime) -> list[Write]:
        """As `writes`, but they may lack measurements and findings. Never save one."""

    def run(self, number: int) -> Run | None: ...

    def run_called(self, job: Name, run_id: str) -> Run | None: ...

    def incident(self, number: int) -> Incident | None: ...

    def sql(self, code: str) -> str | None:
        """The text that has this fingerprint, if it was kept."""


class Head(Record):
    """Where the engine stands."""

    position: int = 0
    now: datetime = EPOCH
    live: bool = False  # False in a replay: nothing is delivered and no warehouse is asked
    shadow: bool = False
    counters: dict[str, int] = {}


class Effects(Record):
    """What the entries since the last commit ask of the outside. It commits with the state."""

    notifications: list[Notification] = []
    deliveries: list[Delivery] = []
    requests: list[MeasureRequest] = []
    answered: list[int] = []
    flagged: list[Rejection] = []
    outcomes: dict[int, Outcome] = {}  # by the position of the command
    evaluated: dict[tuple[str, Status], int] = {}  # by check; only counted, never stored
    judged: list[Write] = []  # likewise: what-if looks at them
    faults: int = 0  # entries and timers that were set aside; likewise

    def count(self, check: str, status: Status) -> None:
        self.evaluated[check, status] = self.evaluated.get((check, status), 0) + 1


class State:
    def __init__(self, history: History) -> None:
        self.history = history
        self.head = Head()
        self.effects = Effects()
        self.changes = Changes()
        self.runs: Archive[Run] = Archive(history.run)
        self.writes = WriteTable(history.write)
        self.incidents = IncidentTable(history.incident)
        self.documents: Tracked[str, dict[str, Any]] = Tracked()
        self.datasets = DatasetTable()
        self.jobs = JobTable()
        self.breaches = BreachTable()
        self.baselines: Tracked[BaselineKey, Baseline] = Tracked()
        self.holds = HoldTable()
        self.digest_items: Tracked[BreachKey, DigestItem] = Tracked()
        self.polls: Tracked[Name, Poll] = Tracked()
        self.sources: Tracked[Name, SourceWatch] = Tracked()
        self.sweeps: Tracked[str, Sweep] = Tracked()  # by namespace
        self.landings: Tracked[Name, Landings] = Tracked()
        self.silences: Tracked[int, Silence] = Tracked()
        self.storms: Tracked[str, Storm] = Tracked()
        self.trials: Tracked[BreachKey, Trial] = Tracked()
        self.backfills: Tracked[str, Backfill] = Tracked()
        self.lineups: Tracked[Name, list[Lineup]] = Tracked()  # by the job of their build
        self.timers = Timers()

    def records(self) -> dict[str, tuple[Tracked[Any, Any], Any]]:
        """Each collection by its stored name, with the type of its (key, value) pairs."""
        return {
            "document": (self.documents, tuple[str, dict[str, Any]]),
            "dataset": (self.datasets, tuple[Name, DatasetFacts]),
            "job": (self.jobs, tuple[Name, JobFacts]),
            "breach": (self.breaches, tuple[BreachKey, Breach]),
            "baseline": (self.baselines, tuple[BaselineKey, Baseline]),
            "hold": (self.holds, tuple[Name, list[QuarantinedWrite]]),
            "remark": (self.digest_items, tuple[BreachKey, DigestItem]),
            "poll": (self.polls, tuple[Name, Poll]),
            "source": (self.sources, tuple[Name, SourceWatch]),
            "sweep": (self.sweeps, tuple[str, Sweep]),
            "landings": (self.landings, tuple[Name, Landings]),
            "silence": (self.silences, tuple[int, Silence]),
            "storm": (self.storms, tuple[str, Storm]),
            "trial": (self.trials, tuple[BreachKey, Trial]),
            "backfill": (self.backfills, tuple[str, Backfill]),
            "lineup": (self.lineups, tuple[Name, list[Lineup]]),
            "timer": (self.timers, tuple[Timer, datetime]),
        }

    @contextmanager
    def read_only(self) -> Iterator[None]:
        """Meanwhile, saving or dropping any record raises."""
        self.set_read_only(True)
        try:
            yield
        finally:
            self.set_read_only(False)

    def set_read_only(self, is_read_only: bool) -> None:
        for collection in vars(self).values():
            if isinstance(collection, Guarded):
                collection.is_read_only = is_read_only

    def blamed_datasets(self) -> set[Name]:
        return {
            f.dataset for incident in self.incidents.live.values() for f in incident.root_faults
        }

    def ask(self, request: MeasureRequest, write: Write | None = None) -> int:
        """Queues a request for the warehouse, and returns its id. A write awaits its answer."""
        request.id = self.next_id("request")
        self.effects.requests.append(request)
        if write is not None:
            if request.trusted is None or request.trusted.action == "stage":
                write.awaiting.append(request.id)
            self.writes.save(write)
        return request.id

    def add_to_digest(self, dataset: Name, finding: Finding, at: datetime, key: str = "") -> None:
        self.digest_items.save((dataset, key or finding.key), DigestItem(dataset, finding, at))

    def unsettled_copies(self, dataset: Name) -> dict[int, str]:
        """The writes whose copy awaits a decision, each with its trusted view."""
        stored = self.documents.get(_copies_key(dataset))
        return {int(write): view for write, view in stored.items()} if stored else {}

    def set_unsettled_copy(self, write: Write, view: str | None) -> None:
        views = self.unsettled_copies(write.dataset) | {write.id: view}
        key = _copies_key(write.dataset)
        if stored := {str(number): name for number, name in views.items() if name}:
            self.documents.save(key, stored)
        else:
            self.documents.drop(key)

    @property
    def now(self) -> datetime:
        return self.head.now

    def next_id(self, series: str) -> int:
        counters = self.head.counters
        counters[series] = counters.get(series, 0) + 1
        return counters[series]
