"""A write's share of its window: its other partition keys, and which of several writers it is."""

from itertools import chain

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.facts import Output
from lineage_sentinel.model.measurements import DBT_WRITTEN, EVENTS, TESTS
from lineage_sentinel.model.partitions import WHOLE, Share
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.writes import Arrival, Write, WriteMode
from lineage_sentinel.rootcause.thresholds import SIDE_BY_SIDE


def share_of(write: Write, catalog: Catalog) -> Share:
    if _is_one_of_several_writers(write, catalog):
        return Share(write.keys, write.job)
    return Share(write.keys) if write.keys else WHOLE


def repairs(later: Write, share: Share, catalog: Catalog) -> bool:
    """Whether a write stands for all of that share. Its window and its mode are not looked at."""
    own = share_of(later, catalog)
    if later.backfill and (not share.keys or share.steady != share):
        # A backfill redoes the whole run, even if that now reports its partitions one by one.
        own = Share((), own.writer)
    return own.covers(share)


def share_at_fault(write: Write, catalog: Catalog) -> Share:
    """Where a breached write's bad rows lie. A check of the window cannot tell whose they are."""
    share = share_of(write, catalog)
    sources = {found.source for found in write.findings if found.is_off}
    tests = write.measurements.get(TESTS)
    if tests is not None and tests.at == write.at:
        sources.discard(TESTS)  # its own run made them
    is_own_report = sources <= {EVENTS, DBT_WRITTEN}
    if is_own_report or write.arrival is Arrival.MISSING:
        return share
    return Share(share.column_keys)


def writes_of_share(writes: list[Write], share: Share, catalog: Catalog) -> list[Write]:
    """Those that put rows in it."""
    if share == WHOLE:
        return writes
    shares = ((write, share_of(write, catalog)) for write in writes)
    ours = ((write, own) for write, own in shares if own.meets(share.keys))
    return [write for write, own in ours if Share((), own.writer).covers(Share((), share.writer))]


def _is_one_of_several_writers(write: Write, catalog: Catalog) -> bool:
    graph = catalog.graph
    writers = graph.several_writers(graph.canonical(write.dataset))
    if writers is None or writers.are_one_job or write.job is None or write.rebuild:
        return False
    mode = catalog.job_rule(write.job).mode(write.mode)
    own = next((output for _, output in writers.of_job(write.job)), None)
    if mode is WriteMode.FULL or own is None or not (own.first_write and own.last_write):
        return False
    is_a_part = write.window is not None or mode is WriteMode.APPEND
    if not (is_a_part or writers.has_joiner or own.last_write - own.first_write > SIDE_BY_SIDE):
        return False  # as each of a thousand one-off jobs would find, one by one
    # Once the others have retired, it has the table to itself.
    others = chain(writers.since(write.at - DAY), writers.current())
    return any(
        job.key != write.job and _side_by_side(own, output, is_a_part) for job, output in others
    )


def _side_by_side(one: Output, other: Output, is_a_part: bool) -> bool:
    """As against a successor, or a job that was run once to repair the table."""
    if not (one.first_write and one.last_write and other.first_write and other.last_write):
        return False
    together = min(one.last_write, other.last_write) - max(one.first_write, other.first_write)
    began_together = abs(one.first_write - other.first_write) < SIDE_BY_SIDE
    newer = max(one, other, key=lambda output: output.first_write or EPOCH)
    return together > SIDE_BY_SIDE or (began_together and is_a_part) or newer.has_joined
