"""The part of a dataset that an event names: its data time, and its other partition keys."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window, joined, spanning

# Sorted, as in ("country=de", "country=us", "tier=gold"). A name may come with several values.
Keys = tuple[str, ...]
# Keys that are no column of the data: a file in a partition's folder, a mapped task's copy, and
# the input of a job that is run once for each.
_NO_COLUMNS = FILE_KEY, COPY_KEY, INPUT_KEY = "_file", "map_index", "_input"
# Where a run's partitions are not every combination of its keys and its windows, each is also
# listed, as one value of this key. One that it did not write throughout has a note of when it did.
_LISTED, _JOINT, _NOTE = "_listed=", "\x1f", "@="
EMPTY = f"{_NOTE}empty"  # in place of a time: it got no rows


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
        return ", ".join([*plain(self.keys), *writer])

    def covers(self, other: "Share") -> bool:
        """Whether a write of this share replaces, in the same window, the rows of the other."""
        if self.writer and other.writer and self.writer != other.writer:
            return False
        if not self.keys or self.keys == other.keys:
            return True
        theirs = values_by_name(other.keys)
        ours = values_by_name(self.keys).items()
        if not all(name in theirs and theirs[name] <= values for name, values in ours):
            return False
        listed = _listed(self.keys)
        return not listed or all(
            part in listed or any(own <= part for own in listed) for part in _each(other.keys)
        )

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
        single = (key for key in plain(self.keys) if len(values[key.partition("=")[0]]) == 1)
        return Share(tuple(single), self.writer)

    def parts(self) -> Iterator["Share"]:
        """One for each partition that it has written throughout."""
        common = self.steady.keys
        whole = (part for part in _each(self.keys) if not _is_noted(part))
        return (Share(tuple(sorted(part.union(common))), self.writer) for part in whole)

    @property
    def column_keys(self) -> Keys:
        """Those by which a query can pick its rows."""
        return tuple(key for key in self.keys if key.partition("=")[0] not in _NO_COLUMNS)


WHOLE = Share()


def plain(keys: Keys) -> Keys:
    """Without the list of partitions."""
    return tuple(key for key in keys if not key.startswith(_LISTED))


def values_by_name(keys: Keys) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    for key in plain(keys):
        name, _, value = key.partition("=")
        values.setdefault(name, set()).add(value)
    return values


def together(parts: Iterable[Partitions]) -> Partitions:
    """The window is unknown if that of any is, and a key that any lacks narrows no read."""
    parts = list(dict.fromkeys(parts))
    if not parts:
        return Partitions()
    names = set.intersection(*(set(values_by_name(part.keys)) for part in parts))
    keys = tuple({key for part in parts for key in part.keys if key.partition("=")[0] in names})
    window = spanning(part.window for part in parts)
    written = joined(piece for part in parts for piece in part.windows) if window else []
    gaps = tuple(Window(before.end, after.start) for before, after in pairwise(written))
    return Partitions(window, tuple(sorted((*keys, *_listing(parts, keys, written)))), gaps)


def _listing(parts: list[Partitions], keys: Keys, written: list[Window]) -> set[str]:
    """Nothing where every combination of the keys was written in every window."""
    times: dict[frozenset[str], list[Window]] = {}
    for part in parts:
        for partition in _each(part.keys):
            # A run's later event knows better whether a partition stayed empty.
            times.pop(partition ^ {EMPTY}, None)
            times.setdefault(partition, []).extend(part.windows if written else ())
    throughout = {partition for partition, own in times.items() if joined(own) == written}
    combinations = prod(map(len, values_by_name(keys).values()))
    if sum(map(frozenset(keys).issuperset, throughout)) == combinations:
        return set()
    listed = {
        partition if partition in throughout or _is_noted(partition) else partition | {_note(own)}
        for partition, own in times.items()
    }
    return {_LISTED + _JOINT.join(sorted(partition)) for partition in listed}


def _note(windows: list[Window]) -> str:
    return _NOTE + ",".join(f"{edge:%Y%m%dT%H%M}" for window in joined(windows) for edge in window)


def _is_noted(partition: frozenset[str]) -> bool:
    return any(key.startswith(_NOTE) for key in partition)


@lru_cache(maxsize=256)
def _listed(keys: Keys) -> frozenset[frozenset[str]]:
    entries = (key.removeprefix(_LISTED) for key in keys if key.startswith(_LISTED))
    return frozenset(frozenset(filter(None, entry.split(_JOINT))) for entry in entries)


def _each(keys: Keys) -> Iterator[frozenset[str]]:
    """The keys of each partition, always in the same order."""
    if listed := _listed(keys):
        return iter(sorted(listed, key=sorted))
    named = values_by_name(keys).items()
    choices = ([f"{name}={value}" for value in sorted(values)] for name, values in named)
    return map(frozenset, product(*choices))
