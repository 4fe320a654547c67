"""The record of which parts of one dataset were tainted, and from when to when."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from lineage_sentinel.lineage.reads import reads_newest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Keys, Share
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write


class TaintedRange(Struct, eq=False, gc=False):
    window: Window | None  # None: the whole dataset, or an unknown part of it
    since: datetime
    until: datetime | None = None  # None while it stands
    write: Write | None = None  # in outline: without its measurements and findings
    source: Name | None = None  # the input that it came from; None at a root
    missing: bool = False  # the data was absent or stale, rather than wrong
    skips_readers: bool = False  # the runs that read it never happened, or were never recorded
    share: Share | None = None  # None: unknown, so that any write of its window ends it
    is_uncut: bool = False  # it stands for more windows than a plan will list

    @property
    def job(self) -> Name | None:
        """The one that wrote it, or that should have, where that is known."""
        return self.write.job if self.write else self.share and self.share.writer

    def stood_at(self, at: datetime) -> bool:
        return self.since <= at and (self.until is None or at < self.until)


Picks = Callable[[TaintedRange], bool]


class TaintIndex:
    """Filled in the order of the dataset's writes, then closed, and only then read."""

    def __init__(self, dataset: Name) -> None:
        self.dataset = dataset
        self.all: list[TaintedRange] = []  # once closed, oldest first
        self.skipping: list[TaintedRange] = []
        self.is_one_piece = False  # readers read all of it, whatever their window
        self._unended: dict[TaintedRange, None] = {}
        self._whole: dict[TaintedRange, None] = {}  # those of them that have no window
        self._dated: list[TaintedRange] = []  # by the start of their window
        self._starts: list[datetime] = []
        self._widest = timedelta(0)
        self._last_end = datetime.min.replace(tzinfo=UTC)
        self._times: list[datetime] = []
        self._newest: list[Window] = []
        self._everywhere: _Spells | None = None

    @property
    def standing(self) -> list[TaintedRange]:
        return [tainted for tainted in self.all if tainted.until is None]

    def add(self, tainted: TaintedRange) -> None:
        self.all.append(tainted)
        self._unended[tainted] = None
        if tainted.window is None:
            self._whole[tainted] = None
            return
        start, end = tainted.window
        if start >= self._last_end:
            self._dated.append(tainted)
            self._starts.append(start)
            self._last_end = end
        else:
            index = bisect_right(self._starts, start)
            self._dated.insert(index, tainted)
            self._starts.insert(index, start)
            self._last_end = max(end, self._last_end)
        if end - start > self._widest:
            self._widest = end - start

    def add_in_pieces(self, tainted: TaintedRange, pieces: list[Window]) -> None:
        for piece in pieces:
            self.add(replace(tainted, window=piece))

    def ends_before(self, window: Window) -> bool:
        """Whether a write of that window would find none of the taint there to replace."""
        return not self._whole and self._last_end <= window.start

    def note_write(self, at: datetime, window: Window) -> None:
        self._times.append(at)
        self._newest.append(window)

    def rewrite(self, window: Window | None, at: datetime, is_replaced: Picks) -> None:
        """Ends the taint that it picks inside a window. None is the whole dataset."""
        for tainted in list(self._unended) if window is None else self._overlapping(window):
            if tainted.stood_at(at) and is_replaced(tainted):
                until = tainted.until
                self._end(tainted, at)
                if tainted.window and window:
                    for rest in tainted.window.without(window):
                        self.add(replace(tainted, window=rest, since=at, until=until))

    def fill(self, at: datetime, is_ours: Picks) -> None:
        """A missing write of no known window is made up for by any later write."""
        for tainted in list(self._whole):
            if tainted.missing and tainted.stood_at(at) and is_ours(tainted):
                self._end(tainted, at)

    def lie_within(self, window: Window, is_ours: Picks) -> bool:
        ours = filter(is_ours, reversed(self._unended))
        return all(part.window and window.covers(part.window) for part in ours)

    def carried(self, window: Window | None, at: datetime, is_ours: Picks) -> TaintedRange | None:
        """Taint that a run takes in from that window of its own table. None is all of it."""
        if window is None:
            return _worst(filter(is_ours, reversed(self._unended)), at)
        return _worst(filter(is_ours, (*self._whole, *self._overlapping(window))), at)

    def close(self) -> None:
        self.all.sort(key=attrgetter("since"))
        self.skipping = [tainted for tainted in self.all if tainted.skips_readers]
        if len(self._dated) < len(self.all) and not self.is_one_piece:
            self._everywhere = _Spells(tainted for tainted in self.all if tainted.window is None)

    def was_wrong(self, at: datetime, window: Window | None) -> bool:
        """Whether a read then, of that window or more, surely met wrong data.

        It is quick, and true of nearly every read of a tainted table. If not, ask `met_by`.
        """
        if window is None or self.is_one_piece:
            found = self._anywhere.at(at)
            return found is not None and not found.missing
        start = window.start
        if place := bisect_right(self._starts, start):
            found = self._dated[place - 1]
            if found.window and start < found.window.end:
                return not found.missing and found.stood_at(at)
        return False

    def met_by(self, at: datetime, span: Window | None, keys: Keys = ()) -> TaintedRange | None:
        """Taint that a read of `span` and `keys` at that time took in, wrong before missing."""
        if keys:
            return self._met_in(keys, at, None if self.is_one_piece else span)
        if span is None or self.is_one_piece:
            return self._anywhere.at(at)
        candidates = self._overlapping(span)
        if self._everywhere and (whole := self._everywhere.at(at)):
            candidates.append(whole)
        if met := _worst(candidates, at):
            return met
        newest = self._read_instead(span, at)
        return _worst(self._overlapping(newest), at) if newest else None

    @cached_property
    def _reach(self) -> list[datetime]:
        """After each write, the end of the furthest window so far."""
        return list(accumulate((window.end for window in self._newest), max))

    @cached_property
    def _anywhere(self) -> "_Spells":
        return _Spells(self.all)

    def _met_in(self, keys: Keys, at: datetime, span: Window | None) -> TaintedRange | None:
        span = span and (self._read_instead(span, at) or span)
        within = (t for t in self.all if not (span and t.window) or span.overlaps(t.window))
        return _worst((t for t in within if t.share is None or t.share.meets(keys)), at)

    def _read_instead(self, span: Window, at: datetime) -> Window | None:
        """The window last written, for a reader that is ahead of them all."""
        index = bisect_right(self._times, at) - 1
        return (
            self._newest[index] if index >= 0 and reads_newest(span, self._reach[index]) else None
        )

    def _end(self, tainted: TaintedRange, at: datetime) -> None:
        tainted.until = at
        self._unended.pop(tainted, None)
        self._whole.pop(tainted, None)

    def _first_reaching(self, instant: datetime) -> int:
        """No dated range before this one can last until then."""
        try:
            return bisect_right(self._starts, instant - self._widest)
        except OverflowError:  # one is thousands of years wide
            return 0

    def _overlapping(self, window: Window) -> list[TaintedRange]:
        start, end = window
        if start >= self._last_end:
            return []
        first = self._first_reaching(start)
        nearby = self._dated[first : bisect_left(self._starts, end, first)]
        return [tainted for tainted in nearby if tainted.window and tainted.window.end > start]


class _Spells:
    """Says whether any of some ranges was tainted at a time, without looking at them all."""

    def __init__(self, oldest_first: Iterable[TaintedRange]) -> None:
        # Of wrong data, then of missing: each range that outlasts all that began before it.
        self._kinds: tuple[tuple[list[datetime], list[TaintedRange]], ...] = (([], []), ([], []))
        for tainted in oldest_first:
            times, ranges = self._kinds[tainted.missing]
            end = ranges[-1].until if ranges else tainted.since
            if end is not None and (tainted.until is None or tainted.until > end):
                times.append(tainted.since)
                ranges.append(tainted)

    def at(self, at: datetime) -> TaintedRange | None:
        for times, ranges in self._kinds:
            index = bisect_right(times, at)
            if index and ranges[index - 1].stood_at(at):
                return ranges[index - 1]
        return None


def _worst(ranges: Iterable[TaintedRange], at: datetime) -> TaintedRange | None:
    met = None
    for tainted in ranges:
        if tainted.stood_at(at):
            if not tainted.missing:
                return tainted
            met = tainted
    return met
