"""What is known of a source between its writes. `engine/sources.py` keeps it."""

from datetime import datetime

from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.record import Record


class Look(Record):
    """A request to measure a source, whose answer is owed."""

    request: int
    asked_at: datetime
    since: datetime  # a change that it finds is dated from then
    read_at: datetime | None = None  # of the last read that it is for
    is_probe: bool = False  # something below has broken
    is_for_a_read: bool = False


class Change(Record):
    """One that metadata has shown, and that no look has measured yet."""

    after: datetime  # the source was as before until then
    first_seen: datetime
    last_seen: datetime  # when it last moved


class SourceWatch(Record):
    since: datetime | None = None
    look: Look | None = None
    looked_at: datetime | None = None  # when the last look that was answered was asked for
    batch: str | None = None  # the build that the last look was for
    last_listed: TableState | None = None  # while it is missing: it may come back with no load
    read_at: datetime | None = None  # when the last run that read it began
    owed_since: datetime | None = None  # the first read for which a look is still to be asked
    paced_until: datetime | None = None  # when its looks so far would end, at the steady pace
    write: int | None = None  # holds the last look's numbers
    measured: TableState | None = None  # as of the last look
    state: TableState | None = None  # as of the last look or sweep
    change: Change | None = None
    builds: list[tuple[str, datetime | None]] = []  # its last readers, and its last load by then


class Sweep(Record):
    """The last reading of one warehouse's catalogue."""

    request: int | None = None  # set while an answer is owed
    asked_at: datetime | None = None
    seen_at: datetime | None = None  # when the last one that succeeded was asked for
    every: float | None = None  # in seconds
    has_failed: bool = False
