"""Follows a fault downstream through what each run really read. Derived when asked, never kept."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import cache
from itertools import islice

import networkx as nx
from msgspec.structs import replace

from lineage_sentinel.backfill.limits import cut_up
from lineage_sentinel.backfill.taint_index import TaintedRange, TaintIndex
from lineage_sentinel.backfill.taint_writes import enter_writes
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.columns import Columns, columns_reached
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.events import Shape
from lineage_sentinel.model.incidents import RemainingTaint
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH, Window, moved
from lineage_sentinel.model.writes import Write

_TABLES_A_QUERY = 16  # more rows at once would not fit in the processor's cache


@dataclass
class Seed:
    """What is wrong at a root."""

    since: datetime
    writes: set[int] = field(default_factory=set)
    ranges: list[TaintedRange] = field(default_factory=list)  # with no write to blame
    columns: Columns = None
    is_stated: bool = False  # only `ranges` count: the writes that tests imply end none
    mended: dict[int, datetime] = field(default_factory=dict)  # when each repair was first read

    def state_until(self, end: datetime | None) -> None:
        """For a source, whose correction no run reports."""
        self.ranges = [replace(tainted, until=end) for tainted in self.ranges]
        self.is_stated = True

    def add_unrecorded(
        self, span: Window, like: Window, zone: tzinfo, is_bad: Callable[[Window], bool]
    ) -> None:
        """The bad windows of a span for which no write is recorded."""
        pieces = cut_up(span, like, zone)
        for window in [span] if pieces is None else filter(is_bad, pieces):
            tainted = TaintedRange(window, window.start, skips_readers=True)
            tainted.is_uncut = pieces is None
            self.ranges.append(tainted)
            self.since = min(self.since, window.start)

    def joined(self, other: "Seed") -> "Seed":
        """Two faults at one root may spoil any column."""
        since, ranges = min(self.since, other.since), self.ranges + other.ranges
        is_stated = self.is_stated and (other.is_stated or not other.writes)
        return Seed(
            since, self.writes | other.writes, ranges, None, is_stated, self.mended | other.mended
        )


class Taint:
    def __init__(
        self,
        seeds: dict[Name, Seed],
        history: WriteHistory,
        only: dict[Name, list[Write]] | None = None,
    ) -> None:
        """With `only`, no other writes are followed. Each dataset's are oldest first."""
        self._reads_history = only is None
        self._seeds = seeds
        self._catalog = history.catalog
        self._graph = history.catalog.graph
        self._history = history
        self.ranges: dict[Name, TaintIndex] = {}  # of tables that were ever tainted, upstream first
        self.snapshots: list[Name] = []  # reached, but cannot be run again
        self.region: nx.DiGraph[Name] = nx.DiGraph()
        self.order: list[list[Name]] = []  # of the region
        self._seen_through: dict[Name, list[TaintIndex]] = {}  # what a reader of each name meets
        self._columns: dict[Name, Columns] = {}
        self._since = min((seed.since for seed in seeds.values()), default=EPOCH)
        self._writes: dict[Name, list[Write]] = only or {}
        self._wanted: dict[Name, None] = {}  # readers of tainted data, whose writes come next

    @property
    def spared(self) -> list[Name]:
        """Those that read tainted tables, but none of their bad columns."""
        return [name for name, columns in self._columns.items() if columns == frozenset()]

    @property
    def assumed_rewrites(self) -> list[Name]:
        """Jobs whose ordinary run ended some taint only as it is assumed to rewrite everything."""
        jobs = set()
        for dataset, index in self.ranges.items():
            ends = {part.until for part in index.all if part.until and not part.missing}
            for write in self._writes.get(dataset, ()) if ends else ():
                # Most writes state their mode, which is quicker to see than their extent.
                is_assumed = write.mode is None and not write.backfill
                if is_assumed and write.job and write.at in ends:
                    extent = extent_of(write, self._catalog)
                    if extent.is_full and not extent.is_known_to_replace_all:
                        jobs.add(self._catalog.state.jobs[write.job].name)
        return sorted(jobs)

    def trace(self) -> "Taint":
        for _ in self.spread():
            pass
        return self

    def first_remaining(self) -> RemainingTaint | None:
        """Stops at the first dataset that is still tainted."""
        for dataset in filter(self.ranges.__contains__, self.spread()):
            for tainted in self.ranges[dataset].standing:
                return RemainingTaint(dataset, tainted.window, tainted.missing)
        return None

    def exposed(self, dataset: Name) -> list[TaintedRange]:
        """All the taint that a reader of the dataset could ever have met."""
        return [tainted for ranges in self._seen_through.get(dataset, ()) for tainted in ranges.all]

    def passes_on(self, dataset: Name) -> bool:
        return bool(self._seen_through.get(dataset))

    def spread(self, toward: Collection[Name] | None = None) -> Iterator[Name]:
        """Gives each dataset below the roots as soon as its taint is known, upstream first.

        With `toward`, it leaves out the branches that lead to none of those.
        """
        self._map_region(toward)
        self.order = in_dependency_order(self.region)
        for members in self.order:
            before = None
            # A cycle is followed round until it adds nothing.
            while len(members) > 1 and before != (reached := self._reach_into(members)):
                before = reached
                for dataset in members:
                    self._visit(dataset)
            if len(members) == 1:
                self._visit(members[0])
            yield from members

    def _reach_into(self, cycle: list[Name]) -> list[tuple[int, Columns]]:
        return [(len(self.exposed(name)), self._columns.get(name)) for name in cycle]

    def _map_region(self, toward: Collection[Name] | None) -> None:
        feeding = None if toward is None else self._graph.with_upstream_ever(toward)

        @cache
        def children(dataset: Name) -> list[Name]:
            found = self._graph.children_ever(dataset, self._since)
            return found if feeding is None else [name for name in found if name in feeding]

        names = reachable(self._seeds, children)
        self.region.add_nodes_from(names)
        self.region.add_edges_from((name, child) for name in names for child in children(name))

    def _visit(self, dataset: Name) -> None:
        seed = self._seeds.get(dataset)
        inputs = self._tainted_inputs(dataset, seed)
        if seed is None and not inputs:
            return
        through: list[TaintIndex] = []
        if self._graph.facts(dataset).is_view:
            through, inputs = [index for name in inputs for index in self._seen_through[name]], []
        if (seed or inputs) and (ranges := self._follow(dataset, seed, inputs)).all:
            if not self._is_snapshot(dataset):
                self.ranges[dataset] = ranges
            elif dataset not in self.snapshots:
                self.snapshots.append(dataset)
            if seed or dataset in self.ranges:
                through.insert(0, ranges)
        if through:
            self._seen_through[dataset] = list(dict.fromkeys(through))
            unread = (name for name in self.region.succ[dataset] if name not in self._writes)
            self._wanted.update(dict.fromkeys(unread))

    def _is_snapshot(self, dataset: Name) -> bool:
        job = self._graph.producer(dataset)
        declared = job is not None and self._catalog.job_rule(job.key).snapshot
        return declared or self._graph.facts(dataset).shape is Shape.SNAPSHOT

    def _tainted_inputs(self, dataset: Name, seed: Seed | None) -> list[Name]:
        """Also works out which of the dataset's own columns they reach."""
        reached = {
            name: columns_reached(dataset, name, self._columns[name], self._graph)
            for name in sorted(self.region.pred[dataset])
            if name in self._seen_through
        }
        is_narrowed = any(columns is not None for columns in reached.values())
        if is_narrowed and len({w.code for w in self._writes_of(dataset) if w.code}) > 1:
            reached = dict.fromkeys(reached)  # only the latest SQL's columns are known
        parts = [*reached.values(), *([seed.columns] if seed else [])]
        known = [columns for columns in parts if columns is not None]
        if parts:
            self._columns[dataset] = frozenset().union(*known) if known == parts else None
        return [name for name, columns in reached.items() if columns != frozenset()]

    def _writes_of(self, dataset: Name) -> list[Write]:
        if self._reads_history and dataset not in self._writes:
            self._wanted.pop(dataset, None)
            names = [dataset, *islice(self._wanted, _TABLES_A_QUERY)]
            self._writes |= self._history.outlines(names, self._since)
            for name in names:
                self._wanted.pop(name, None)
        return self._writes.get(dataset, [])

    def _follow(self, dataset: Name, seed: Seed | None, inputs: list[Name]) -> TaintIndex:
        ranges, history = TaintIndex(dataset), self._history
        met = [(name, index) for name in inputs for index in self._seen_through[name]]
        seed = seed or Seed(self._since)
        for given in seed.ranges:
            ranges.add(replace(given))
        until = self._graph.read_until
        gaps = [(name, gap) for name, index in met for gap in index.skipping]
        if gaps := [(name, gap) for name, gap in gaps if gap.since <= until(name, dataset)]:
            for assumed in unrecorded_reads(dataset, gaps, history):
                ranges.add(assumed)
        writes = [] if seed.is_stated else self._writes_of(dataset)
        if mended := seed.mended:
            writes = [replace(w, at=mended[w.id]) if w.id in mended else w for w in writes]
        enter_writes(ranges, writes, seed.writes, met, history)
        ranges.close()
        return ranges


def in_dependency_order(graph: "nx.DiGraph[Name]") -> list[list[Name]]:
    """Upstream first, the members of a cycle together, and always the same for one graph."""
    with suppress(nx.NetworkXUnfeasible):  # most have no cycle, and then this is twice as quick
        return [[name] for name in nx.lexicographical_topological_sort(graph)]
    condensed = nx.condensation(graph)
    members = {node: sorted(condensed.nodes[node]["members"]) for node in condensed}
    order = nx.lexicographical_topological_sort(condensed, key=lambda node: members[node][0])
    return [members[node] for node in order]


def unrecorded_reads(
    dataset: Name, gaps: list[tuple[Name, TaintedRange]], history: WriteHistory
) -> Iterator[TaintedRange]:
    """What a table would have taken in from each input's gaps. Its recorded runs overrule it."""
    catalog = history.catalog
    recent = [write for write in history.recent(dataset) if write.job]
    if not recent:
        return
    like = next((write for write in reversed(recent) if not write.rebuild), recent[-1])
    extent = extent_of(like, catalog)
    own = extent.bad_window
    newest = max(filter(None, map(catalog.window, recent)), default=None)
    seen: set[tuple[Window, bool]] = set()
    seen_whole: set[tuple[Name, datetime, bool]] = set()  # a cycle brings each gap round again
    for source, gap in sorted(gaps, key=lambda pair: pair[1].since):
        if own is None or (extent.merges and gap.missing):
            if (source, gap.since, gap.missing) not in seen_whole:
                seen_whole.add((source, gap.since, gap.missing))
                yield TaintedRange(None, gap.since, None, None, source, gap.missing, True)
        elif gap.window is not None and newest is not None:
            windows, is_uncut = _windows_reading(
                gap.window, gap.missing, like, own, newest, catalog
            )
            for window in windows:
                if (window, gap.missing) not in seen:
                    seen.add((window, gap.missing))
                    tainted = TaintedRange(window, gap.since, None, None, source, gap.missing, True)
                    tainted.is_uncut = is_uncut
                    yield tainted


def _windows_reading(
    gap: Window, is_missing: bool, like: Write, own: Window, newest: Window, catalog: Catalog
) -> tuple[list[Window], bool]:
    """And whether there are too many, so that one window stands for them all."""
    if is_missing and 0.8 < own.width / gap.width < 1.25:
        return [gap], False  # its run was waiting for this one, however the two count their days
    end = gap.end
    if not is_missing:
        is_cumulative = extent_of(like, catalog).accumulates
        lookback = catalog.job_rule(like.job).lookback
        end = newest.end if is_cumulative else moved(end, lookback, catalog.rules.zone)
    # A window that is not due yet will be built from whatever is there by then.
    span = Window(gap.start, min(end, newest.end))
    windows = cut_up(span, own, catalog.rules.zone)
    return ([span], True) if windows is None else (windows, False)
