"""Each dataset's writes, and which write read which."""

from bisect import bisect_right, insort
from collections.abc import Iterator
from datetime import datetime

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.model.writes import Write, WriteMode

RECENT_WRITES = 4  # in the working set, under each name: a merge of two names can be undone


def in_order(write: Write) -> tuple[datetime, int]:
    return write.at, write.id


class WriteHistory:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._live: dict[Name, list[Write]] = {}  # by the name that the event gave, oldest first
        for write in sorted(self._state.writes.live.values(), key=in_order):
            self._live.setdefault(write.dataset, []).append(write)

    def recent(self, dataset: Name) -> list[Write]:
        """Oldest first."""
        names = self._catalog.graph.spellings(dataset)
        if len(names) == 1:
            return self._live.get(dataset, [])
        return sorted(self._live_under(names), key=in_order)[-RECENT_WRITES:]

    def latest(self, dataset: Name) -> Write | None:
        recent = self.recent(dataset)
        return recent[-1] if recent else None

    def since(self, dataset: Name, start: datetime = EPOCH) -> list[Write]:
        """Oldest first. Reads the history only if the recent writes do not reach back so far."""
        recent = self.recent(dataset)
        if recent and recent[0].at < start:
            return [write for write in recent if write.at >= start]
        return self._recalled(self._catalog.graph.spellings(dataset), start)

    def outlines(self, datasets: list[Name], start: datetime) -> dict[Name, list[Write]]:
        """As `since`, for many in one query. The writes may lack measurements and findings."""
        found: dict[Name, list[Write]] = {}
        stored: dict[Name, list[Write]] = {}
        for dataset in datasets:
            if (recent := self.recent(dataset)) and recent[0].at < start:
                found[dataset] = [write for write in recent if write.at >= start]
            else:
                stored |= {name: [] for name in self._catalog.graph.spellings(dataset)}
        for write in self._state.history.outlines(list(stored), start) if stored else ():
            stored[write.dataset].append(write)
        for dataset in set(datasets) - found.keys():
            names = self._catalog.graph.spellings(dataset)
            writes = [write for name in names for write in stored[name]]
            found[dataset] = self._up_to_date(writes, names, start)
        return found

    def add(self, write: Write) -> None:
        """Enter a write, or file it again after its time has changed."""
        live = [known for known in self._live.get(write.dataset, ()) if known.id != write.id]
        insort(live, self._state.writes.add(write), key=in_order)
        while len(live) > RECENT_WRITES:
            self._state.writes.retire(live.pop(0))
        self._live[write.dataset] = live

    def withdraw(self, write: Write) -> None:
        self._state.writes.withdraw(write)
        before = self._live.get(write.dataset, [])
        live = [known for known in before if known.id != write.id]
        if len(live) < len(before) == RECENT_WRITES:
            # An older write moves up, or one that arrives late would seem to follow on from these.
            latest = self._recalled([write.dataset], EPOCH)[-RECENT_WRITES:]
            live = list(map(self._state.writes.add, latest))
        self._live[write.dataset] = live

    def dataset_of(self, write: Write) -> Name:
        return self._catalog.graph.canonical(write.dataset)

    def previous(self, write: Write) -> Write | None:
        recent = self.recent(self.dataset_of(write))
        return next((one for one in reversed(recent) if in_order(one) < in_order(write)), None)

    def inputs(self, write: Write) -> list[Name]:
        graph = self._catalog.graph
        dataset = graph.canonical(write.dataset)
        if write.job is None and not write.reads:
            return graph.parents(dataset)
        return sorted(set(map(graph.canonical, write.reads)) - {dataset})

    def span(self, write: Write) -> Window | None:
        """The data time that a write read from each input. None is all of it."""
        window = self._catalog.window(write)
        if window is None or write.rebuild or self._catalog.mode(write).mode is WriteMode.FULL:
            return None
        return Window(window.start - self._catalog.job_rule(write.job).lookback, window.end)

    def builds_on_itself(self, write: Write) -> bool:
        mode = self._catalog.mode(write).mode
        return mode in (WriteMode.MERGE, WriteMode.CUMULATIVE) and not write.rebuild

    def standing(self, writes: list[Write], at: datetime, span: Window | None) -> Iterator[Write]:
        """Those of one dataset's writes that a read of `span` at that time saw, newest first.

        A write of an unknown window may have touched any part, and is known to replace none.
        """
        catalog = self._catalog
        unseen = [span or _ALL_TIME]
        newest = None
        saw_any = False
        for index in range(bisect_right(writes, at, key=_time) - 1, -1, -1):
            write = writes[index]
            newest = newest or write
            mode = catalog.mode(write).mode
            window = catalog.window(write) if mode.has_windows else None
            if window is None or any(window.overlaps(part) for part in unseen):
                saw_any = True
                yield write
            if window is not None and mode is not WriteMode.APPEND:
                unseen = [rest for part in unseen for rest in part.without(window)]
            if not unseen or not mode.has_windows or write.rebuild:
                return
        if newest and not saw_any:
            # The two jobs count their windows differently, as a daily reader of weekly rates does.
            yield newest

    def is_replaced(self, write: Write) -> bool:
        """Whether later writes have rewritten all of it."""
        recent = self.recent(self.dataset_of(write))
        if not recent or recent[-1].id == write.id:
            return False
        writes = self.since(self.dataset_of(write), write.at)
        standing = self.standing(writes, recent[-1].at, self._catalog.own_window(write))
        return all(one.id != write.id for one in standing)

    def _live_under(self, names: list[Name]) -> Iterator[Write]:
        return (write for name in names for write in self._live.get(name, ()))

    def _recalled(self, names: list[Name], start: datetime) -> list[Write]:
        return self._up_to_date(self._state.history.writes(names, start), names, start)

    def _up_to_date(self, stored: list[Write], names: list[Name], start: datetime) -> list[Write]:
        found: dict[int, Write | None] = {w.id: w for w in (*stored, *self._live_under(names))}
        for number, write in self._state.writes.changed.items():
            if write is None or write.dataset in names:
                found[number] = write
        return sorted((w for w in found.values() if w and w.at >= start), key=in_order)


_ALL_TIME = Window(EPOCH, EPOCH.replace(year=9999))


def _time(write: Write) -> datetime:
    return write.at
