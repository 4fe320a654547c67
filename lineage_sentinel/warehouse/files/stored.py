"""A dataset as it is stored: what plain files, Delta tables and Iceberg tables have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.partitions import Partitions
from lineage_sentinel.warehouse.failures import cause_of
from lineage_sentinel.warehouse.files.folders import Folder

_MOST_COMMITS = 200  # that are looked back through
Span = tuple[str | None, str | None]  # the least and the greatest value, as text


@dataclass(slots=True)
class DataFile:
    path: str
    # The columns whose one value its folders or its partition give, as text.
    values: dict[str, str | None] = field(default_factory=dict)
    partition: Partitions = field(default_factory=Partitions)
    is_readable: bool = True  # if not, it spoils only the windows that it is in
    # The rest is known only from a table's log.
    spans: dict[str, Span] = field(default_factory=dict)  # of the columns it is partitioned by
    rows: int | None = None  # less those that are deleted
    size: int = 0
    deleted: int = 0  # rows

    @property
    def identity(self) -> str:
        """Differs if its rows do, as a table never writes a file twice."""
        return f"{self.path.rpartition('/')[2]} {self.deleted}"


def require_readable(files: Sequence[DataFile]) -> None:
    """Or a check would pass on a part of the rows."""
    for file in files:
        if not file.is_readable:
            raise UsageError(
                f"{file.path} holds data, but only .parquet and plain .csv files are read:"
                " convert it, or begin its name with _ to skip it"
            )


class Commit(NamedTuple):
    number: int  # rises from one to the next
    at: datetime
    is_upkeep: bool  # it moved rows between files, and changed none
    added: list[DataFile]
    removed: list[DataFile]


class Stored(ABC):
    folder: Folder
    root: str
    files: list[DataFile]

    @abstractmethod
    def state(self) -> TableState: ...


class LakeTable(Stored):
    """Its log says which files hold its rows, and what its columns are."""

    fields: Any  # an Arrow schema
    schema: dict[str, str]
    table_id: str
    delete_files: Sequence[DataFile] = ()
    _partition: dict[str, str | None] = {}  # that the dataset is, if it is not the whole table

    @abstractmethod
    def _read_commits(self) -> Iterator[Commit]:
        """The newest first, for as far back as the log goes."""

    @abstractmethod
    def place_of(self, wanted: Any, stored: Sequence[Any]) -> int | None:
        """Which of a file's Arrow fields holds a field of the table, if any does."""

    @abstractmethod
    def deleted_rows(self, files: Sequence[DataFile]) -> Iterator[tuple[str, Any]]:
        """A file's path, and an Arrow array of places in it. A file may come more than once."""

    @abstractmethod
    def reader(self) -> tuple[str, str]:
        """The function and its argument with which a person reads it in DuckDB."""

    def narrow_to(self, values: dict[str, str | None]) -> None:
        """To one partition, for a dataset that is named by a folder within the table."""
        for name in values:
            if not all(name in file.values for file in self.files):
                raise UsageError(f"{self.root} is not partitioned by {name}: name the whole table")
        self._partition = values
        self.files, self.delete_files = self._own(self.files), self._own(self.delete_files)

    def commits(self) -> Iterator[Commit]:
        """The latest ones, the newest first."""
        with reading_log(self.root):
            for commit in islice(self._read_commits(), _MOST_COMMITS):
                added, removed = self._own(commit.added), self._own(commit.removed)
                yield commit._replace(added=added, removed=removed)

    def _own(self, files: Sequence[DataFile]) -> list[DataFile]:
        """With any whose partition is not known."""
        wanted = self._partition.items()
        return [f for f in files if all(f.values.get(key, value) == value for key, value in wanted)]

    def rows(self) -> int | None:
        counts = [file.rows for file in self.files if file.rows is not None]
        return sum(counts) if len(counts) == len(self.files) and not self.delete_files else None

    def state(self) -> TableState:
        state = TableState(rows=self.rows(), size=sum(file.size for file in self.files))
        state.storage, last_change = self.table_id, None
        for commit in self.commits():
            if not commit.is_upkeep and (commit.added or commit.removed):
                last_change = last_change or (commit.number, commit.at)
                if commit.added:
                    state.counter, state.changed_at = commit.number + 1, commit.at
                    break
        contents = last_change or sorted(f.identity for f in (*self.files, *self.delete_files))
        state.token = state.proof = fingerprint(repr((self.table_id, contents, self.schema)))
        return state


@contextmanager
def reading_log(table: str) -> Iterator[None]:
    """The libraries raise errors of many kinds for a log that is damaged."""
    try:
        yield
    except (UsageError, UnavailableError):
        raise
    except Exception as error:
        raise UsageError(f"the log of {table} cannot be read: {cause_of(error)}") from error
