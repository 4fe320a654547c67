"""The shares in which a dataset's windows usually arrive, and which of them the newest has had."""

from datetime import datetime

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Keys
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.time import Window


class UsualShare(Record):
    keys: Keys
    job: Name | None
    number: int  # of appends that its job makes before it
    write: int = 0  # its latest
    # Seconds after its window's first write, in each of the latest windows in a row that had it.
    lags: list[float] = []
    has_come: bool = False
    missing: int | None = None  # the write that stands for it, since it last came
    is_reported: bool = False  # as missing from the newest window


class Roster(Record):
    span: str  # a `Season`'s: each hour of the day has shares of its own
    window: Window
    first_at: datetime
    windows_before: int = 0
    shares: list[UsualShare] = []
