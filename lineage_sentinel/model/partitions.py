"""The part of a dataset that an event names: its data time, and its other partition keys."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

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
