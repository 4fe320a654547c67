"""What a dataset's writes do to its taint: take some in, build on some, and end some."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import groupby

from lineage_sentinel.backfill.taint_index import TaintedRange, TaintIndex
from lineage_sentinel.lineage.reads import (
    extent_of,
    keys_read,
    reads_own_window,
    span_read_for,
    span_read_of,
)
from lineage_sentinel.lineage.shares import repairs, share_of
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Partitions, Share
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Arrival, Write

Met = list[tuple[Name, TaintIndex]]  # each tainted input, with what a reader of it meets


def enter_writes(
    index: TaintIndex, writes: Iterable[Write], bad: set[int], met: Met, history: WriteHistory
) -> None:
    """`writes` are the dataset's, oldest first. `bad` are the ids of those at fault themselves."""
    for alike in _in_series(writes):
        _Series(index, alike[0], met, history).enter(alike, bad)


def _in_series(writes: Iterable[Write]) -> Iterator[list[Write]]:
    def habits(write: Write) -> tuple[object, ...]:
        return (
            write.dataset,
            write.job,
            write.reads,
            write.keys_read,
            write.mode,
            write.rebuild,
            write.cleaned,
            write.keys,
            write.gaps,
            write.arrival,
            write.window is None,
        )

    return (list(alike) for _, alike in groupby(writes, habits))


class _Series:
    """Writes in a row that differ only in their times and windows, as nearly all of a table's do.

    A large plan has half a million writes, so what they share is worked out once, from the first.
    """

    def __init__(self, index: TaintIndex, first: Write, met: Met, history: WriteHistory) -> None:
        catalog = self._catalog = history.catalog
        self._index, self._first = index, first
        extent = self._extent = extent_of(first, catalog)
        self._replaces_all, self._merges = extent.replaces_all, extent.merges
        self._accumulates, self._only_adds = extent.accumulates, extent.only_adds
        self._reads_more = not reads_own_window(first, catalog)
        read = history.inputs(first)
        self._sources = [
            (name, source, keys_read(first, source.dataset, catalog.graph))
            for name, source in met
            if name in read
        ]
        index.is_one_piece = not extent.mode.has_windows

    def enter(self, writes: list[Write], bad: set[int]) -> None:
        catalog, index, first = self._catalog, self._index, self._first
        is_full, is_dated_by_events = self._extent.is_full, self._extent.window is first.window
        has_rivals = len(catalog.graph.writers_ever(index.dataset)) > 1
        share, is_missing = share_of(first, catalog), first.arrival is Arrival.MISSING
        keeps_to_its_window = not (self._replaces_all or self._merges or is_missing)
        for write in writes:
            own = write.window if is_dated_by_events else catalog.window(write)
            window = None if is_full else own
            if write.id in bad:
                tainted: TaintedRange | None = TaintedRange(window, write.at, None, write)
            else:
                tainted = self._taken_in(write, own, window)
            if has_rivals:
                share = share_of(write, catalog)
            may_inherit = self._accumulates and (tainted is None or tainted.missing)
            if keeps_to_its_window and window and not may_inherit and index.ends_before(window):
                index.note_write(write.at, window)
            elif not is_missing:
                tainted = self._overwrite(write, window, share, tainted)
            if tainted:
                tainted.share = share
                if window and write.gaps:
                    index.add_in_pieces(tainted, Partitions(window, gaps=write.gaps).windows)
                else:
                    index.add(tainted)

    def _taken_in(
        self, write: Write, own: Window | None, window: Window | None
    ) -> TaintedRange | None:
        """From its inputs, wrong before missing. `own` is its run's window."""
        tainted = None
        for name, source, keys in self._sources:
            if not (keys or write.windows_read) and source.was_wrong(write.started, own):
                return TaintedRange(window, write.at, None, write, name)
            if taken := source.met_by(write.started, self._span_read(write, own, name), keys):
                tainted = TaintedRange(window, write.at, None, write, name, taken.missing)
                if not taken.missing:
                    break
        return tainted

    def _span_read(self, write: Write, own: Window | None, source: Name) -> Window | None:
        span = None if self._replaces_all else own
        if span and self._reads_more:
            span = span_read_for(write, span, self._catalog)
        return span_read_of(source, write, span, self._catalog) if write.windows_read else span

    def _overwrite(
        self, write: Write, window: Window | None, share: Share, tainted: TaintedRange | None
    ) -> TaintedRange | None:
        """A write ends the taint that it replaces, and carries on the taint that it builds on."""
        catalog, index, at, merges = self._catalog, self._index, write.at, self._merges

        def is_ours(part: TaintedRange) -> bool:
            return part.share is None or part.share == share or repairs(write, part.share, catalog)

        def is_replaced(part: TaintedRange) -> bool:
            return is_ours(part) and (not self._only_adds or self._has_no_rows(part))

        index.fill(at, is_ours)
        if self._replaces_all:
            index.rewrite(None, at, is_ours)
        elif merges and window and index.lie_within(window, is_ours):
            index.rewrite(None, at, lambda part: is_ours(part) and _may_undo(write, part))
        elif window and (merges or self._accumulates) and (not tainted or tainted.missing):
            before = None if merges else Window(window.start - timedelta.resolution, window.start)
            if kept := index.carried(before, at, is_ours):
                tainted = TaintedRange(window, at, None, write, index.dataset, kept.missing)
        if window and not merges:
            for piece in Partitions(window, gaps=write.gaps).windows if write.gaps else [window]:
                index.rewrite(piece, at, is_replaced)
            index.note_write(at, window)
        return tainted

    def _has_no_rows(self, part: TaintedRange) -> bool:
        if part.write is None:
            return part.missing
        return (self._catalog.state.writes.get(part.write.id) or part.write).is_empty


def _may_undo(merge: Write, part: TaintedRange) -> bool:
    """Another job's UPDATE, which reads no input, cannot undo what came from one."""
    reads_input = any(name != merge.dataset for name in merge.reads)
    return reads_input or part.source is None or part.job in (None, merge.job)
