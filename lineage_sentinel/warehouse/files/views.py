"""What a reader of files gives: a query for their rows, and their columns."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from lineage_sentinel.model.errors import UsageError

FILE = "sentinel_file"  # in a reader's query: the place of the row's file among those it was given


class FileRows(NamedTuple):
    query: str
    schema: dict[str, str]
    fields: Any = None  # an Arrow schema; CSV has none
    unclear: Collection[str] = ()  # columns of text in which 1.234 could mean 1234


def require_distinct(names: Iterable[str], where: str) -> None:
    """SQL does not tell `id` from `ID`."""
    seen: set[str] = set()
    for name in map(str.lower, names):
        if name in seen:
            raise UsageError(f"{where} has two columns called {name}")
        seen.add(name)
