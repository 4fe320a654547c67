"""When a monitored dataset has got new data, and the rhythm that this shows."""

from datetime import datetime

from lineage_sentinel.model.record import Record


class Rhythm(Record):
    """Spans are in seconds. It has either a `clock` and `days`, or an `every`."""

    seen: int  # how many landings it was learned from
    history: int  # the span of all that are known
    worst: int  # the longest good gap, or the furthest that a good landing was after its time
    warn: int  # counted from its time, or from the last landing
    due: int
    clock: int | None = None  # after local midnight
    days: tuple[int, ...] = ()
    early: int = 0  # a landing this far ahead of its time is that day's
    every: int | None = None
    rests: tuple[int, ...] = ()  # for each weekday, a bit for each hour that does not count


class Landings(Record):
    """Times are in Unix seconds, and oldest first. Changes in quick succession are one landing."""

    last: datetime  # the latest change
    times: list[int] = []
    late: list[int] = []  # those of them that came after a missed deadline
    first_hour: int = 0  # in local hours since the calendar began
    hours: str = "0"  # in hex: a bit for each hour since then in which it changed
    streak: int = 0  # for how long it has been changing without a pause
    rhythm: Rhythm | None = None
