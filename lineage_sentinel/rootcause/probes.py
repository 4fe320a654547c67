"""Which of a breach's unmeasured ancestors to measure in the warehouse, to confirm its root."""

from datetime import datetime, timedelta
from typing import NamedTuple

from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.measurements import TESTS, WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.explanation import Explanation


class Probe(NamedTuple):
    dataset: Name
    # The write to measure. For a source that may have changed unannounced, since when it may have.
    subject: Write | datetime


def probes_wanted(breach: Breach, explanation: Explanation, snapshot: Snapshot) -> list[Probe]:
    """Only rows and nulls mean the same in a table that no contract describes."""
    is_waiting = snapshot.state.head.live and breach.page_delayed_until is not None
    if not is_waiting or breach.finding.fault not in (Fault.ROWS, Fault.NULLS):
        return []
    stored = [read for read in explanation.unmeasured if stored_as(read.dataset, snapshot.catalog)]
    furthest_first = list({read.dataset: read for read in reversed(stored)}.values())
    nearest = furthest_first[-thresholds.MOST_PROBES :]
    subjects = ((read, _subject(read, breach.finding.fault, snapshot)) for read in nearest)
    return [Probe(read.dataset, subject) for read, subject in subjects if subject]


def _subject(read: Read, fault: Fault, snapshot: Snapshot) -> Write | datetime | None:
    """None if what was read has been measured, or cannot be any more."""
    write = read.write
    if write is not None and write.copy is not None:
        return None  # a pass on the table itself must not vouch for its trusted copy
    if not snapshot.graph.writers(read.dataset):
        return _subject_at_source(read, fault, snapshot)
    if write is None or write.awaiting or write.superseded or WAREHOUSE in write.measurements:
        return None
    return None if reads.is_replaced(write, snapshot.write_history) else write


def _subject_at_source(read: Read, fault: Fault, snapshot: Snapshot) -> Write | datetime | None:
    latest = snapshot.write_history.latest(read.dataset)
    if latest and (latest.awaiting or latest.at > read.at):
        return None
    measurements = latest.measurements if latest else {}
    confirmed = max((taken.last_confirmed for taken in measurements.values()), default=EPOCH)
    watch = snapshot.state.sources.get(read.dataset)
    if latest and watch and watch.write == latest.id and read.at <= (watch.read_at or EPOCH):
        # Its look stands for this read, but its own checks may not have counted these nulls.
        return latest if fault is Fault.NULLS and _lacks_nulls(latest) else None
    if latest and confirmed >= read.at:
        return None if WAREHOUSE in measurements else latest
    # What the warehouse shows now says nothing of what the source held when it was last measured.
    unknown_since = confirmed + timedelta.resolution
    if TESTS in measurements:
        return unknown_since
    return max(unknown_since, _first_read_today(read, snapshot))


def _lacks_nulls(write: Write) -> bool:
    taken = write.measurements.get(WAREHOUSE)
    counted = (
        [stats for stats in taken.columns.values() if stats.nulls is not None] if taken else []
    )
    return not write.was_probed and (taken is None or len(counted) < len(taken.schema or ()))


def _first_read_today(read: Read, snapshot: Snapshot) -> datetime:
    readers = reads.readers_through_views(read.dataset, snapshot.graph)
    writes = filter(None, map(snapshot.write_history.latest, readers))
    return min([read.at, *(write.started for write in writes if write.started > read.at - DAY)])
