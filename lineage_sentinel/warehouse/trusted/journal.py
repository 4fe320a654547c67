"""What became of each write of a trusted view. It lives beside the view, and commits with it."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import TypeVar, cast

import sqlalchemy as sa

from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.adapters.writer import Writer

T = TypeVar("T")


class Fate(StrEnum):
    STAGED = "staged"
    WITHHELD = "withheld"
    PUBLISHED = "published"
    DISCARDED = "discarded"


@dataclass
class JournalEntry:
    write_id: int
    request_id: int  # the last one that was carried out
    as_of: datetime
    window_start: datetime | None  # None: the whole table
    window_end: datetime | None
    partition_by: str | None
    timezone: str
    fate: str = Fate.STAGED
    has_staging: bool = False  # its staging table is complete
    is_served: bool = False  # rows of it went into the copy, whatever was decided since
    partition_format: str | None = None

    @property
    def window(self) -> Window | None:
        start, end = self.window_start, self.window_end
        return Window(start, end) if start and end else None

    def is_newer_than(self, other: "JournalEntry") -> bool:
        return (self.as_of, self.write_id) > (other.as_of, other.write_id)


class Journal:
    def __init__(self, writer: Writer, name: sa.TableClause) -> None:
        self._connection = writer.connection
        self._table = writer.define(
            name,
            sa.Column("write_id", sa.BigInteger, primary_key=True, autoincrement=False),
            sa.Column("request_id", sa.BigInteger),
            *(sa.Column(at, writer.time_type) for at in ("as_of", "window_start", "window_end")),
            *(sa.Column(text, sa.Text) for text in ("partition_by", "timezone", "fate")),
            *(sa.Column(flag, sa.Boolean) for flag in ("has_staging", "is_served")),
            sa.Column("partition_format", sa.Text),
        )
        columns = set(map(str.lower, writer.columns(name)))
        if not columns:
            self._table.create(self._connection)
        elif "partition_format" not in columns:  # release 0.1.0 made it
            writer.run(f"alter table {writer.name(name)} add partition_format text")
        rows = self._connection.execute(self._table.select())
        self.entries = {row.write_id: JournalEntry(*map(_in_utc, row)) for row in rows}

    def save(self, entry: JournalEntry) -> None:
        self.forget(entry)
        values = {name: _in_utc(value) for name, value in asdict(entry).items()}
        self._connection.execute(self._table.insert().values(values | {"fate": str(entry.fate)}))
        self.entries[entry.write_id] = entry

    def forget(self, entry: JournalEntry) -> None:
        is_its_row = self._table.c.write_id == entry.write_id
        self._connection.execute(self._table.delete().where(is_its_row))
        self.entries.pop(entry.write_id, None)

    def served_over(self, entry: JournalEntry) -> list[JournalEntry]:
        """The newer writes in the copy that share rows with this one."""
        return [
            other
            for other in self.entries.values()
            if other.is_served and other.is_newer_than(entry)
            if not (other.window and entry.window) or other.window.overlaps(entry.window)
        ]

    def is_outdated(self, entry: JournalEntry) -> bool:
        """Whether newer writes in the copy have replaced all of it."""
        left = [entry.window] if entry.window else None
        for other in self.served_over(entry):
            if other.window is None:
                return True
            left = left and [rest for part in left for rest in part.without(other.window)]
        return left == []

    @property
    def is_stale(self) -> bool:
        refused = (Fate.WITHHELD, Fate.DISCARDED)
        bad = (entry for entry in self.entries.values() if entry.fate in refused)
        return not all(map(self.is_outdated, bad))

    @property
    def as_of(self) -> datetime | None:
        served = (entry for entry in self.entries.values() if entry.is_served)
        return max((_in_utc(entry.as_of) for entry in served), default=None)


def _in_utc(value: T) -> T:
    """A time that was stored without a zone is in UTC."""
    if isinstance(value, datetime):
        return cast(T, value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
    return value
