"""What a write changed, which writes a run read, and what lies behind a view.

Root causes, taint, quarantine and the gate all ask here, so that they cannot disagree.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from datetime import datetime
from operator import attrgetter
from typing import NamedTuple

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.columns import Columns, feeding_inputs, joined_inputs
from lineage_sentinel.lineage.graph import Graph, reachable
from lineage_sentinel.lineage.shares import repairs, share_of
from lineage_sentinel.lineage.write_history import WriteHistory, in_order
from lineage_sentinel.model.dated_names import is_dated
from lineage_sentinel.model.incidents import RootFault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import WHOLE, Keys, Partitions, Share
from lineage_sentinel.model.time import DAY, END_OF_TIME, EPOCH, Window, moved, spanning
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.rootcause.thresholds import LOOK_BACK, WINDOWS_UNTIL_KEYS_ARE_GONE

_ALL_TIME = Window(EPOCH, END_OF_TIME)


# What a write changed


class Extent(NamedTuple):
    """The rows that a write stands for, and what it did to those that were there."""

    mode: WriteMode
    window: Window | None  # the data time that its run was for, if known
    is_assumed: bool  # neither the project nor an event gave the mode
    rebuild: bool
    cleaned: bool
    gaps: tuple[Window, ...] = ()

    @property
    def own_window(self) -> Window | None:
        """The only part of the dataset that it can have changed. A merge may change any row."""
        return self.window if self.mode.has_windows else None

    @property
    def pieces(self) -> list[Window]:
        """Its window, without the partitions that it passed over."""
        return Partitions(self.window, gaps=self.gaps).windows

    @property
    def bad_window(self) -> Window | None:
        """What has to be written again if this write is bad. None is the whole dataset."""
        return None if self.is_full else self.window

    @property
    def is_full(self) -> bool:
        return self.mode is WriteMode.FULL

    @property
    def is_known_full(self) -> bool:
        return self.is_full and not self.is_assumed

    @property
    def replaces_all(self) -> bool:
        return self.is_full or self.rebuild

    @property
    def is_known_to_replace_all(self) -> bool:
        return self.is_known_full or self.rebuild

    @property
    def only_adds(self) -> bool:
        """The rows that were in its window are still there."""
        return self.mode is WriteMode.APPEND and not (self.cleaned or self.rebuild)

    @property
    def merges(self) -> bool:
        return self.mode is WriteMode.MERGE

    @property
    def accumulates(self) -> bool:
        """Each window is built on the one before it."""
        return self.mode is WriteMode.CUMULATIVE

    @property
    def builds_on_itself(self) -> bool:
        return (self.merges or self.accumulates) and not self.rebuild


def extent_of(write: Write, catalog: Catalog) -> Extent:
    window = catalog.window(write)
    stated = catalog.job_rule(write.job).mode(write.mode)
    if window and is_dated(write.dataset.name) and stated is not WriteMode.APPEND:
        # Whatever it does to one day's table, it leaves the other days' alone.
        return Extent(WriteMode.PARTITION, window, False, False, False, write.gaps)
    mode = stated or (WriteMode.PARTITION if window else WriteMode.FULL)
    return Extent(mode, window, stated is None, write.rebuild, write.cleaned, write.gaps)


def own_window(write: Write, catalog: Catalog) -> Window | None:
    return extent_of(write, catalog).own_window


# Whether later writes have replaced it


def is_replaced(write: Write, history: WriteHistory) -> bool:
    """Whether no reader can see any of its rows now."""
    dataset, catalog = history.dataset_of(write), history.catalog
    latest = history.latest(dataset)
    if latest is None or latest.id == write.id:
        return False
    since_then = history.since(dataset, write.at)
    seen = visible(since_then, latest.at, own_window(write, catalog), catalog, write.keys)
    return all(other.id != write.id for other in seen)


def is_overtaken(write: Write, history: WriteHistory) -> bool:
    """Whether later runs may have changed every part of it, so that it cannot be measured now.

    Unlike `is_replaced`, this counts appends and writes of an unknown window.
    """
    catalog = history.catalog
    extent, share = extent_of(write, catalog), share_of(write, catalog)
    untouched = extent.pieces if extent.own_window else []
    for later in history.recent(history.dataset_of(write)):
        if later.job is not None and later.at > write.at and repairs(later, share, catalog):
            theirs = extent_of(later, catalog)
            untouched = _without(untouched, theirs.pieces) if theirs.own_window else []
            if not untouched:
                return True
    return False


def not_rewritten(
    windows: list[Window], bad: Write | None, later: Write, catalog: Catalog
) -> list[Window] | None:
    """What a checked write leaves of bad `windows` (none: the whole dataset). None if nothing.

    The checks of a write with no window read the whole dataset, so it answers for all of it.
    """
    if bad is not None and not repairs(later, share_of(bad, catalog), catalog):
        return windows
    extent = extent_of(later, catalog)
    if extent.only_adds and extent.window and not (bad and bad.is_empty):
        return windows
    if extent.replaces_all or extent.window is None:
        return None
    if not windows:
        return windows
    return _without(windows, extent.pieces) or None


def still_failing(key: str, write: Write, bad: Write | None, history: WriteHistory) -> Write | None:
    """A write of another share that fails a check which this one passes, and is that share's last.

    `bad` is known to have failed it, and may be older than the recent writes.
    """
    catalog, recent = history.catalog, history.recent(history.dataset_of(write))
    if share_of(write, catalog) == WHOLE:
        return None
    writes = recent if bad is None or bad in recent else [bad, *recent]
    for failed in reversed(writes):
        if failed.id != write.id and any(finding.key == key for finding in failed.breaches):
            share, window = share_of(failed, catalog), catalog.window(failed)
            later = [other for other in (*writes, write) if in_order(other) > in_order(failed)]
            ours = (other for other in later if repairs(other, share, catalog))
            is_over = any(
                (found := other.finding(key))
                and found.is_verdict
                and is_as_recent(other, failed.at, failed.known_slot, catalog)
                for other in ours
            )
            # Keys such as a batch's number never come again.
            newer = {w for other in later if window and (w := catalog.window(other)) and w > window}
            if not is_over and (share.writer or len(newer) < WINDOWS_UNTIL_KEYS_ARE_GONE):
                return failed
    return None


def is_as_recent(write: Write, since: datetime, slot: datetime | None, catalog: Catalog) -> bool:
    """Whether a write can end a fault of that time and data. Redoing older data cannot."""
    if write.at < since:
        return False
    extent = extent_of(write, catalog)
    is_whole = extent.rebuild or not (extent.is_assumed or extent.mode.has_windows)
    if is_whole or slot is None or write.slot >= slot:
        return True
    return extent.window is not None and extent.window.end > slot and write.nominal is None


def ends_fault(write: Write, fault: RootFault, history: WriteHistory) -> bool:
    """Whether another write, of data at least as recent, passes the check that the root failed."""
    catalog, key = history.catalog, fault.finding.key
    is_other = write.id != fault.write and write.passes(key)
    if not is_other or not is_as_recent(write, fault.since, fault.slot, catalog):
        return False
    return not still_failing(key, write, catalog.state.writes.get(fault.write or 0), history)


def _without(windows: list[Window], others: list[Window]) -> list[Window]:
    for other in others:
        windows = [rest for window in windows for rest in window.without(other)]
    return windows


# Which writes a run read


class Read(NamedTuple):
    """A dataset as one run saw it. `write` is None where nothing is known to have written it."""

    dataset: Name
    write: Write | None
    at: datetime
    span: Window | None = None
    columns: Columns = None
    batch: str | None = None  # of the reader
    keys: Keys = ()

    @property
    def write_id(self) -> int | None:
        return self.write.id if self.write else None

    @property
    def key(self) -> tuple[Name, int | None, Columns]:
        return self.dataset, self.write_id, self.columns


def span_read(write: Write, catalog: Catalog) -> Window | None:
    """The data time that a write read from each input. None is all of it."""
    extent = extent_of(write, catalog)
    if extent.window is None or extent.replaces_all:
        return None
    return span_read_for(write, extent.window, catalog)


def reads_own_window(write: Write, catalog: Catalog) -> bool:
    """Whether `span_read_for` adds nothing to any window that its job writes in its dataset."""
    return not is_dated(write.dataset.name) and not catalog.job_rule(write.job).lookback


def span_read_for(write: Write, window: Window, catalog: Catalog) -> Window:
    """What a write read in order to build its window."""
    # An export may be named for the day that it ran on, and hold the day before.
    is_named = write.nominal is not None and is_dated(write.dataset.name)
    start = min(window.start, write.slot) if is_named else window.start
    if lookback := catalog.job_rule(write.job).lookback:
        start = moved(start, -lookback, catalog.rules.zone)
    return Window(start, window.end)


def span_read_of(
    dataset: Name, write: Write, span: Window | None, catalog: Catalog
) -> Window | None:
    """The partitions of one input that its run named, or else `span`, which is its `span_read`."""
    canonical = catalog.graph.canonical
    named = [window for name, window in write.windows_read if canonical(name) == dataset]
    if not named:
        return span
    if catalog.job_rule(write.job).lookback:
        return spanning([*named, span])
    return spanning(named)


def visible(
    writes: list[Write], at: datetime, span: Window | None, catalog: Catalog, keys: Keys = ()
) -> Iterator[Write]:
    """Those of one dataset's writes that a read of `span` and `keys` then saw, newest first.

    A write of an unknown window may have touched any part, and is known to replace none.
    """
    wanted = [span or _ALL_TIME]
    unseen: dict[Share, list[Window]] = {}  # what the later writes of each share have left of it
    saw_any, newest_end, last = False, EPOCH, None
    for index in reversed(range(bisect_right(writes, at, key=attrgetter("at")))):
        write = writes[index]
        extent, share = extent_of(write, catalog), share_of(write, catalog)
        if not share.meets(keys):
            continue
        window, last = extent.own_window, last or write
        left = _left_of(share, unseen, wanted)
        if left and (window is None or any(p.overlaps(w) for p in extent.pieces for w in left)):
            saw_any = True
            yield write
        newest_end = max(newest_end, window.end) if window else newest_end
        if not extent.mode.has_windows or extent.rebuild:
            unseen[share] = []
        elif window is not None and not extent.only_adds:
            unseen[share] = _without(left, extent.pieces)
        if unseen.get(WHOLE) == []:
            return
    if last and not saw_any and span and reads_newest(span, newest_end):
        if share_of(last, catalog) == WHOLE:
            yield last
        else:
            yield from visible(writes, at, own_window(last, catalog), catalog, keys)


def _left_of(share: Share, unseen: dict[Share, list[Window]], wanted: list[Window]) -> list[Window]:
    left = unseen.get(share, wanted)
    for other, theirs in unseen.items():
        if left and other != share and other.covers(share):
            left = _without(left, _without(wanted, theirs))
    return left


def reads_newest(span: Window, newest_end: datetime) -> bool:
    """A reader ahead of every window reads the last write, as a daily one of weekly rates does."""
    return newest_end <= span.start


def visible_now(dataset: Name, span: Window | None, history: WriteHistory) -> list[Write]:
    """What a reader would see of the writes so far, newest first."""
    writes = (span and history.since(dataset, span.start - DAY)) or history.recent(dataset)
    return list(visible(writes, writes[-1].at, span, history.catalog)) if writes else []


def inputs_read(read: Read, history: WriteHistory) -> Iterator[Read]:
    """What the write in `read` read in turn, on the columns that feed the ones asked for."""
    for dataset, columns in inputs_feeding(read, history, joins=False).items():
        for seen in input_as_read(read, dataset, history, None):
            yield seen._replace(columns=columns)


def inputs_feeding(read: Read, history: WriteHistory, *, joins: bool) -> dict[Name, Columns]:
    """With `joins`, its other inputs too: a row that is doubled in any of them doubles its own."""
    graph = history.catalog.graph
    names = history.inputs(read.write) if read.write else graph.parents(read.dataset)
    feeding = dict(feeding_inputs(read.dataset, read.columns, names, graph))
    if joins:
        feeding |= joined_inputs(read.dataset, [n for n in names if n not in feeding], graph)
    return feeding


def input_as_read(
    read: Read, dataset: Name, history: WriteHistory, back_to: datetime | None
) -> list[Read]:
    """One input as the write in `read` saw it, whatever the columns.

    Writes older than the working set are fetched only for an old read, or as far as `back_to`.
    """
    write, catalog = read.write, history.catalog
    at, batch, span = read.at, read.batch, read.span
    # A view is read when its reader is.
    if write is not None and not catalog.graph.facts(read.dataset).is_view:
        at, batch = write.started, write.batch
        span = span_read_of(dataset, write, span_read(write, catalog), catalog)
    unwritten = Read(dataset, None, at, span, None, batch, keys_read(write, dataset, catalog.graph))
    seen = _writes_read(unwritten, history, back_to)
    return [unwritten._replace(write=source) for source in seen] or [unwritten]


def keys_read(write: Write | None, dataset: Name, graph: Graph) -> Keys:
    """The only partitions of an input that a run named. None: it may have read any."""
    named = write.keys_read if write else ()
    return next((keys for name, keys in named if graph.canonical(name) == dataset), ())


def _writes_read(read: Read, history: WriteHistory, back_to: datetime | None) -> list[Write]:
    dataset, at, span = read.dataset, read.at, read.span
    writes, catalog = history.recent(dataset), history.catalog
    if not writes:
        return []
    starts = [] if back_to is None else [back_to]
    if writes[0].at > at:
        starts.append(at - LOOK_BACK)
    oldest = own_window(writes[0], catalog)
    if span and oldest and span.start < oldest.start:
        starts.append(span.start - DAY)
    if starts and min(starts) <= writes[0].at:
        writes = history.since(dataset, min(starts))
    seen = list(visible(writes, at, span, catalog, read.keys))
    if not seen and writes and writes[0].job is None:
        return writes[:1]  # a source held something before it was first measured
    # Of writes with no known window, only each share's last is likely to be what it was for.
    last = {share_of(write, catalog): write.id for write in reversed(seen)}.values()
    return [write for write in seen if write.id in last or own_window(write, catalog)]


# What lies behind a view


def inputs_through_views(
    dataset: Name, graph: Graph, stop_at: Callable[[Name], bool] = lambda _: False
) -> list[Name]:
    """Its inputs, and those of each that is a view, nearest first."""
    return _walk(
        dataset, graph.parents, lambda name: graph.facts(name).is_view and not stop_at(name)
    )


def tables_read(dataset: Name, graph: Graph) -> list[Name]:
    """Those of `inputs_through_views` that hold data."""
    return [name for name in inputs_through_views(dataset, graph) if not graph.facts(name).is_view]


def behind(dataset: Name, graph: Graph) -> list[Name]:
    """The dataset and, if it is a view, all that a query of it reads."""
    if graph.facts(dataset).is_view:
        return [dataset, *inputs_through_views(dataset, graph)]
    return [dataset]


def readers_through_views(dataset: Name, graph: Graph) -> list[Name]:
    return _walk(dataset, graph.children, lambda name: graph.facts(name).is_view)


def readers_that_run(dataset: Name, graph: Graph) -> list[Name]:
    """A view's job runs, to define it. An ephemeral model runs in the models that inline it."""
    return _walk(dataset, graph.children, lambda name: graph.facts(name).is_ephemeral)


def reads_through_views(start: Read, history: WriteHistory) -> list[Read]:
    """As `inputs_through_views`, with the writes that were seen."""
    reads, entered = list(inputs_read(start, history)), {start.dataset}
    for read in reads:
        if read.dataset not in entered and history.catalog.graph.facts(read.dataset).is_view:
            entered.add(read.dataset)
            reads += inputs_read(read, history)
    return reads


def fresh_at(dataset: Name, graph: Graph) -> datetime | None:
    """When it last got new data. A view is as fresh as the freshest table under it."""
    times = (graph.facts(name).fresh_at for name in behind(dataset, graph))
    return max(filter(None, times), default=None)


def is_read_by_a_consumer(dataset: Name, catalog: Catalog) -> bool:
    """Itself or through views, as against only by the jobs that build other tables."""
    graph = catalog.graph
    views = (name for name in readers_through_views(dataset, graph) if graph.facts(name).is_view)
    return any(map(catalog.readers, (dataset, *views)))


def _walk(
    start: Name, step: Callable[[Name], list[Name]], passes: Callable[[Name], bool]
) -> list[Name]:
    return reachable([start], lambda name: step(name) if name == start or passes(name) else [])[1:]
