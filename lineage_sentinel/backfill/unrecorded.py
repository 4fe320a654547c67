"""Taint in runs that left no trace: those behind a failed run, and those from before the record."""

from collections.abc import Iterator

from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window, cut_like, windows_over
from lineage_sentinel.model.writes import Write


def unrecorded_reads(
    dataset: Name, gaps: list[tuple[Name, TaintedRange]], catalog: Catalog, history: WriteHistory
) -> Iterator[TaintedRange]:
    """What a table would have taken in from each input's gaps. Its recorded runs overrule it."""
    recent = [write for write in history.recent(dataset) if write.job]
    if not recent:
        return
    like = next((write for write in reversed(recent) if not write.rebuild), recent[-1])
    extent = extent_of(like, catalog)
    own = extent.bad_window
    newest = max(filter(None, map(catalog.window, recent)), default=None)
    seen: set[tuple[Window | None, bool]] = set()
    for source, gap in sorted(gaps, key=lambda pair: pair[1].since):
        windows: list[Window | None] = []
        if own is None or (extent.merges and gap.missing):
            yield TaintedRange(None, gap.since, None, None, source, gap.missing, True)
        elif gap.window is not None and newest is not None:
            windows += _windows_reading(gap.window, gap.missing, like, own, newest, catalog)
        for window in windows:
            if (window, gap.missing) not in seen:
                seen.add((window, gap.missing))
                yield TaintedRange(window, gap.since, None, None, source, gap.missing, True)


def _windows_reading(
    gap: Window, is_missing: bool, like: Write, own: Window, newest: Window, catalog: Catalog
) -> list[Window]:
    if is_missing and 0.8 < own.width / gap.width < 1.25:
        return [gap]  # its run was waiting for this one, however the two count their days
    end = gap.end
    if not is_missing:
        is_cumulative = extent_of(like, catalog).accumulates
        end = newest.end if is_cumulative else end + catalog.job_rule(like.job).lookback
    # A window that is not due yet will be built from whatever is there by then.
    span = Window(gap.start, min(end, newest.end))
    return list(windows_over(span, cut_like(own, catalog.rules.zone)))
