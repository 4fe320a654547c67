"""What a catalogue, such as Marquez, is told. `notify/` turns it into OpenLineage events."""

from datetime import datetime

from lineage_sentinel.model.events import Event, EventType, Role
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.measurements import ColumnStats
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import Window

PRODUCER = "urn:lineage-sentinel:catalogue"  # never changes: old events may come back at any time


def is_own(payload: object) -> bool:
    """Whether it is an event that a sentinel sent, and that has come back."""
    if not isinstance(payload, Event):
        return False
    return payload.producer == PRODUCER and payload.role is Role.DETAIL


class RunKey(Record):
    """All that a run's id is made from, so that every event and every retry has the same."""

    job: Name
    began: datetime
    seed: str


class Verdict(Record):
    check: str
    column: str | None
    status: Status
    words: str | None = None  # what was seen; only with `show_values`


class Checked(Record):
    """How one dataset stands, with the numbers of the write that was judged."""

    dataset: Name
    verdicts: list[Verdict]
    rows: int | None = None
    columns: dict[str, ColumnStats] = {}


class Rewritten(Record):
    dataset: Name
    schema: dict[str, str] | None = None


class RunReport(Record):
    """One run of ours, which has reached each of `states`."""

    run: RunKey
    at: datetime
    states: tuple[EventType, ...] = (EventType.START,)
    parent: RunKey | None = None
    window: Window | None = None
    inputs: list[Name] = []
    outputs: list[Rewritten] = []
    checked: Checked | None = None
    failure: str | None = None  # in our own words: a job's output may quote rows and secrets
