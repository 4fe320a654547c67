"""Each dataset's writes, from the working set or the store."""

from bisect import insort
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain, groupby
from operator import attrgetter

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import MOST_SHARES, RECENT_WRITES

in_order: Callable[[Write], tuple[datetime, int]] = attrgetter("at", "id")


def _latest(writes: list[Write]) -> list[Write]:
    """A dataset that is written in shares needs more, for each to be compared with its own."""
    if len(writes) <= RECENT_WRITES:
        return writes
    shares = len({(write.job, write.keys) for write in writes if write.job}) or 1
    return writes[-min(RECENT_WRITES * shares, MOST_SHARES) :]


class _Merged:
    """The live writes under all the names of one dataset."""

    def __init__(self, names: list[Name], writes: Iterable[Write]) -> None:
        self.names = names
        self._writes = sorted(writes, key=in_order)
        self.recent = _latest(self._writes)

    def replace(self, name: Name, writes: list[Write]) -> None:
        self._writes = [write for write in self._writes if write.dataset != name]
        for write in writes:
            insort(self._writes, write, key=in_order)
        self.recent = _latest(self._writes)


class WriteHistory:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._state = catalog.state
        self._live: dict[
            Name, list[Write]
        ] = {}  # by the event's name, so that an alias can be undone
        self._merged: dict[Name, _Merged] = {}  # of the datasets that have several names
        for write in sorted(self._state.writes.live.values(), key=in_order):
            self._live.setdefault(write.dataset, []).append(write)

    def recent(self, dataset: Name) -> list[Write]:
        """Oldest first."""
        names = self.catalog.graph.spellings(dataset)
        if len(names) == 1:
            return self._live.get(dataset, [])
        merged = self._merged.get(dataset)
        if merged is None or merged.names is not names:
            merged = self._merged[dataset] = _Merged(names, self._live_under(names))
        return merged.recent

    def latest(self, dataset: Name) -> Write | None:
        recent = self.recent(dataset)
        return recent[-1] if recent else None

    def since(self, dataset: Name, start: datetime = EPOCH) -> list[Write]:
        """Oldest first. Reads the history only if the recent writes do not reach back so far."""
        recent = self.recent(dataset)
        if recent and recent[0].at < start:
            return [write for write in recent if write.at >= start]
        return self._recalled(self.catalog.graph.spellings(dataset), start)

    def outlines(self, datasets: list[Name], start: datetime) -> dict[Name, list[Write]]:
        """As `since`, for many in one query. The writes may lack measurements and findings."""
        found: dict[Name, list[Write]] = {}
        stored: dict[Name, list[Write]] = {}
        for dataset in datasets:
            if (recent := self.recent(dataset)) and recent[0].at < start:
                found[dataset] = [write for write in recent if write.at >= start]
            else:
                stored |= {name: [] for name in self.catalog.graph.spellings(dataset)}
        if not stored:
            return found
        outlines = self._state.history.outlines(list(stored), start)
        for name, some in groupby(outlines, attrgetter("dataset")):
            stored[name] += some
        for dataset in set(datasets) - found.keys():
            names = self.catalog.graph.spellings(dataset)
            writes = chain.from_iterable(stored[name] for name in names)
            found[dataset] = self._up_to_date(writes, names, start)
        return found

    def add(self, write: Write) -> None:
        """Enter a write, or file it again after its time has changed."""
        live = [known for known in self._live.get(write.dataset, ()) if known.id != write.id]
        insort(live, self._state.writes.add(write), key=in_order)
        self._keep(write.dataset, kept := _latest(live))
        for old in live[: len(live) - len(kept)]:
            if self.is_learned(old) and old.drop_learned_numbers():
                self._state.writes.save(old)
            self._state.writes.retire_unchanged(old)

    def is_learned(self, write: Write) -> bool:
        """Whether the baselines have had their look at it."""
        return not self.unlearned([write])

    def unlearned(self, writes: Iterable[Write]) -> list[Write]:
        known = self._state.datasets
        return [
            write
            for write in writes
            if not write.learned
            if write.dataset not in known or write.id > known[write.dataset].learned_through
        ]

    def note_learned(self, write: Write) -> None:
        """In its dataset's facts, which a landing saves anyway, unless an earlier write waits."""
        facts = self._state.datasets.get(write.dataset)
        earlier = [other for other in self._live[write.dataset] if other.id < write.id]
        if facts is not None and not self.unlearned(earlier):
            self._state.datasets.save(write.dataset, facts).learned_through = write.id
        else:
            write.learned = True
            self._state.writes.save(write)

    def withdraw(self, write: Write) -> None:
        self._state.writes.withdraw(write)
        before = self._live.get(write.dataset, [])
        live = [known for known in before if known.id != write.id]
        if len(live) < len(before) >= RECENT_WRITES:
            # An older write moves up, or one that arrives late would seem to follow on from these.
            latest = self._recalled([write.dataset], EPOCH)[-len(before) :]
            live = list(map(self._state.writes.add, latest))
        self._keep(write.dataset, live)

    def forget(self, name: Name) -> None:
        """Its writes leave the working set for the history."""
        self._merged.pop(name, None)
        for write in self._live.pop(name, ()):
            self._state.writes.retire(write)

    def dataset_of(self, write: Write) -> Name:
        return self.catalog.graph.canonical(write.dataset)

    def previous(self, write: Write) -> Write | None:
        """The one before it of the same share."""
        recent = self.recent(self.dataset_of(write))
        share = share_of(write, self.catalog)
        for other in reversed(recent):
            if in_order(other) < in_order(write):
                theirs = share_of(other, self.catalog)
                if theirs.covers(share) or share.covers(theirs):
                    return other
        return None

    def inputs(self, write: Write) -> list[Name]:
        graph = self.catalog.graph
        dataset = graph.canonical(write.dataset)
        if write.job is None and not write.reads:
            return graph.parents(dataset)
        read = (*write.reads, *graph.declared_inputs(dataset))
        return sorted(set(map(graph.canonical, read)) - {dataset})

    def _keep(self, name: Name, writes: list[Write]) -> None:
        if merged := self._merged and self._merged.get(self.catalog.graph.canonical(name)):
            merged.replace(name, writes)
        self._live[name] = writes

    def _live_under(self, names: list[Name]) -> Iterator[Write]:
        return (write for name in names for write in self._live.get(name, ()))

    def _recalled(self, names: list[Name], start: datetime) -> list[Write]:
        return self._up_to_date(self._state.history.writes(names, start), names, start)

    def _up_to_date(
        self, stored: Iterable[Write], names: list[Name], start: datetime
    ) -> list[Write]:
        newer = {w.id: w for w in self._live_under(names)} | self._state.writes.uncommitted(names)
        writes = [write for write in stored if write.id not in newer]
        writes += (write for write in newer.values() if write and write.at >= start)
        return sorted(writes, key=in_order)
