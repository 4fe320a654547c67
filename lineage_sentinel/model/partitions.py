"""The part of a dataset that an event names: its data time, and its other partition keys."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window, joined, spanning

# Sorted, as in ("country=de", "country=us", "tier=gold"). A name may come with several values.
Keys = tuple[str, ...]
# Keys that are no column of the data: a file in a partition's folder, and a mapped task's copy.
FILE_KEY, COPY_KEY = "_file", "map_index"


class Partitions(NamedTuple):
    """One partition, or several that one run wrote."""

    window: Window | None = None
    keys: Keys = ()
    gaps: tuple[Window, ...] = ()  # within the window, between those that were written

    @property
    def windows(self) -> list[Window]:
        windows = [self.window] if self.window else []
        for gap in self.gaps:
            windows = [rest for window in windows for rest in window.without(gap)]
        return windows


class Share(NamedTuple):
    """The rows of a window that a write is for."""

    keys: Keys = ()
    writer: Name | None = None  # its job, where other jobs write the same table beside it

    def __str__(self) -> str:
        writer = [f"written by {self.writer}"] if self.writer else []
        return ", ".join([*self.keys, *writer])

    def covers(self, other: "Share") -> bool:
        """Whether a write of this share replaces, in the same window, the rows of the other."""
        if self.writer and other.writer and self.writer != other.writer:
            return False
        if not self.keys or self.keys == other.keys:
            return True
        theirs = values_by_name(other.keys)
        ours = values_by_name(self.keys).items()
        return all(name in theirs and theirs[name] <= values for name, values in ours)

    def meets(self, keys: Keys) -> bool:
        """Whether a read of those keys may see some of its rows."""
        if not (keys and self.keys):
            return True
        ours, theirs = values_by_name(self.keys), values_by_name(keys)
        return all(ours[name] & theirs[name] for name in ours.keys() & theirs.keys())

    @property
    def steady(self) -> "Share":
        """Without the keys of which it has several values, as those vary from write to write."""
        values = values_by_name(self.keys)
        single = (key for key in self.keys if len(values[key.partition("=")[0]]) == 1)
        return Share(tuple(single), self.writer)

    def parts(self) -> Iterator["Share"]:
        """One for each partition in it."""
        named = values_by_name(self.keys).items()
        choices = ([f"{name}={value}" for value in sorted(values)] for name, values in named)
        return (Share(keys, self.writer) for keys in product(*choices))

    @property
    def column_keys(self) -> Keys:
        """Those by which a query can pick its rows."""
        return tuple(key for key in self.keys if key.partition("=")[0] not in (FILE_KEY, COPY_KEY))


WHOLE = Share()


def values_by_name(keys: Keys) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for key in keys:
        name, _, value = key.partition("=")
        values.setdefault(name, set()).add(value)
    return values


def together(parts: Iterable[Partitions]) -> Partitions:
    """The window is unknown if that of any is, and a key that any lacks narrows nothing."""
    parts = list(parts)
    if not parts:
        return Partitions()
    names = set.intersection(*(set(values_by_name(part.keys)) for part in parts))
    keys = {key for part in parts for key in part.keys if key.partition("=")[0] in names}
    window = spanning(part.window for part in parts)
    written = joined(piece for part in parts for piece in part.windows) if window else []
    gaps = tuple(Window(before.end, after.start) for before, after in pairwise(written))
    return Partitions(window, tuple(sorted(keys)), gaps)
