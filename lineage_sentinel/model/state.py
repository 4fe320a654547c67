"""The engine's working set, and its one window on older history."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Protocol

from lineage_sentinel.model.backfills import Backfill
from lineage_sentinel.model.baselines import Baseline, BaselineKey
from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.facts import DatasetFacts, JobFacts, Run
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.incidents import Breach, BreachKey, DigestItem, Incident, Storm
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.measurements import MeasureRequest, Poll
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Delivery, Notification
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.silences import Silence, Trial
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.tracking import Archive, Guarded, Timer, Timers, Tracked
from lineage_sentinel.model.writes import QuarantinedWrite, Write


class History(Protocol):
    """Read-only, and as of the last commit."""

    def write(self, number: int) -> Write | None: ...

    def writes(self, datasets: Sequence[Name], since: datetime) -> list[Write]: ...

    def outlines(self, datasets: Sequence[Name], since: datetime) -> list[Write]:
        """As `writes`, but they may lack measurements and findings. Never save one."""

    def run(self, number: int) -> Run | None: ...

    def run_called(self, job: Name, run_id: str) -> Run | None: ...

    def incident(self, number: int) -> Incident | None: ...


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
    faults: int = 0  # entries and timers that were set aside; likewise

    def count(self, check: str, status: Status) -> None:
        self.evaluated[check, status] = self.evaluated.get((check, status), 0) + 1


class BreachTable(Tracked[BreachKey, Breach]):
    def on(self, dataset: Name) -> list[Breach]:
        return [self[key] for key in sorted(self) if key[0] == dataset]

    def under(self, incident: int) -> list[Breach]:
        found = (breach for breach in self.values() if incident in breach.incidents)
        return sorted(found, key=lambda breach: (breach.since, breach.key))


class State:
    def __init__(self, history: History) -> None:
        self.history = history
        self.head = Head()
        self.effects = Effects()
        self.runs: Archive[Run] = Archive(history.run)
        self.writes: Archive[Write] = Archive(history.write)
        self.incidents: Archive[Incident] = Archive(history.incident)
        self.documents: Tracked[str, dict[str, Any]] = Tracked()
        self.datasets: Tracked[Name, DatasetFacts] = Tracked()
        self.jobs: Tracked[Name, JobFacts] = Tracked()
        self.breaches = BreachTable()
        self.baselines: Tracked[BaselineKey, Baseline] = Tracked()
        self.holds: Tracked[Name, list[QuarantinedWrite]] = Tracked()
        self.digest_items: Tracked[BreachKey, DigestItem] = Tracked()
        self.polls: Tracked[Name, Poll] = Tracked()
        self.silences: Tracked[int, Silence] = Tracked()
        self.storms: Tracked[str, Storm] = Tracked()
        self.trials: Tracked[BreachKey, Trial] = Tracked()
        self.backfills: Tracked[str, Backfill] = Tracked()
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
            "silence": (self.silences, tuple[int, Silence]),
            "storm": (self.storms, tuple[str, Storm]),
            "trial": (self.trials, tuple[BreachKey, Trial]),
            "backfill": (self.backfills, tuple[str, Backfill]),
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
        """Those at which some incident's root is broken now."""
        incidents = self.incidents.live.values()
        return {fault.dataset for incident in incidents for fault in incident.root_faults}

    @property
    def now(self) -> datetime:
        return self.head.now

    def next_id(self, series: str) -> int:
        counters = self.head.counters
        counters[series] = counters.get(series, 0) + 1
        return counters[series]
