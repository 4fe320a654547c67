"""The record of a plan that is being carried out."""

import hashlib
from datetime import datetime
from enum import StrEnum

from lineage_sentinel.model.incidents import incident_label
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import WriteMode


class Scope(Record):
    """What a plan is for: an incident, or a window of a dataset that a person names."""

    incident: int | None = None
    dataset: Name | None = None
    window: Window | None = None
    as_of: datetime | None = None  # the dataset's writes from then on are good
    onset: datetime | None = None  # as a person gave them
    restoration: datetime | None = None

    @property
    def label(self) -> str:
        if self.incident is not None:
            return incident_label(self.incident)
        subject = repr((self.dataset, self.window and self.window.to_json()))
        return f"BF-{hashlib.blake2b(subject.encode(), digest_size=3).hexdigest().upper()}"


class Task(Record):
    """One run of one job, as a runner is asked for it."""

    step: str
    job: Name  # its key
    name: Name  # as its events spell it
    outputs: list[Name]
    mode: WriteMode
    window: Window | None = None  # None: the whole table, or just an ordinary run
    # The scheduled time of each run that this one redoes, such as Airflow's logical date.
    nominals: list[datetime] = []
    slot: datetime | None = None  # of the latest write that it redoes
    full_refresh: bool = False
    node: str | None = None  # dbt's unique id
    airflow: tuple[str, str] | None = None  # the DAG id and the task id
    views: list[str] = []  # dbt's ids of the views that replacing its table may drop

    @property
    def key(self) -> str:
        edges = "/".join(edge.isoformat() for edge in self.window or ())
        return f"{self.job.namespace} {self.job.name} {edges}"

    def collides(self, other: "Task") -> bool:
        """Whether both write some of the same rows."""
        if set(self.outputs).isdisjoint(other.outputs):
            return False
        return self.window is None or other.window is None or self.window.overlaps(other.window)


class TaskState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"  # the run did; the next apply tries it again
    UNCHECKED = "unchecked"  # it ran, but its checks could not; the next apply only checks it
    REJECTED = "rejected"  # its output failed a check, which is never a reason to retry
    UNKNOWN = "unknown"  # left to a person


class TaskAttempt(Record):
    task: Task
    id: str  # by which its runner can look it up
    started: datetime
    state: TaskState = TaskState.RUNNING
    ended: datetime | None = None
    detail: str = ""
    writes: list[int] = []
    deferred: bool = False  # its checks read the whole table, so they wait for its job's last task


class Approval(Record):
    """A person's yes to one plan, with their answers to what it leaves to a person."""

    plan: str  # its fingerprint
    full_refreshes: bool = False  # and whatever else `--approve` allows
    source_corrected: bool = False
    retry: list[str] = []  # the ids of steps
    assume_done: list[str] = []
    runs: int = 0  # that the plan had left
    id: int = 0  # given by the engine


class Backfill(Record):
    scope: Scope
    by: str
    begun: datetime
    holder: str | None = None  # the process that is applying it now
    last_holder: str | None = None
    heard: datetime | None = None  # from that process, by its own clock
    ended: datetime | None = None
    attempts: dict[str, TaskAttempt] = {}  # the latest of each task, by its key
    approval: Approval | None = None  # until an apply takes it up
    runs: int | None = None  # done and to do, when the present apply was approved
    halt: str | None = None  # why the last apply left work undone

    @property
    def runs_done(self) -> int:
        return sum(attempt.state is TaskState.DONE for attempt in self.attempts.values())
