"""A source changes unannounced, at some time between two looks at it that disagree.

The write that this implies is dated at the cautious end, and never moved: a fault from when the
source was last known to be good, a repair from when it was first seen. What a read in between saw
is worked out here, when it is asked.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.write_history import WriteHistory, in_order
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.measurements import TESTS, WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import (
    LOOK_BACK,
    TEST_IS_OVERDUE,
    WRITES_UNTIL_CHECK_IS_GONE,
)


def contradicted_at(write: Write, verdict: Finding) -> datetime | None:
    """When a write was last seen to be otherwise than a new verdict says, if it ever was."""
    tests = write.measurements.get(TESTS)
    for known in tests.verdicts if tests else ():
        if tests and known.key == verdict.key and known.is_verdict:
            return tests.confirmed_at(known) if known.status is not verdict.status else None
    if write.job is None and verdict.status is Status.OK and _had_nulls_for(write, verdict):
        return write.measurements[WAREHOUSE].at
    return None


def is_test_gone(test: Finding, latest: Write, history: WriteHistory) -> bool:
    """Whether it has been left out for too long to be only that some builds select other tests."""
    if TESTS not in latest.measurements:
        return False
    writes = history.since(history.dataset_of(latest), latest.at - LOOK_BACK)
    runs = [write.at for write in writes if write.finding(test.key)] or [EPOCH]
    tested = (write for write in writes if write.at > runs[-1] and TESTS in write.measurements)
    usual = max((later - earlier for earlier, later in pairwise(runs[-8:])), default=DAY)
    is_overdue = latest.at - runs[-1] > TEST_IS_OVERDUE * max(usual, DAY)
    return is_overdue and len(list(tested)) >= WRITES_UNTIL_CHECK_IS_GONE


def as_observed(read: Read, symptom: Finding, history: WriteHistory) -> Read:
    """The read, with a later implied write if that is shown to be what it saw."""
    write = read.write
    if write is None:
        return read
    for later in history.recent(read.dataset):
        if in_order(later) <= in_order(write):
            continue
        if later.job is not None:
            break
        mended = mended_by(write, later, history)
        if (mended and mended <= read.at) or _shows_fault_of(later, write, symptom):
            return read._replace(write=later)
        if any(found.is_verdict and found.fault is symptom.fault for found in later.findings):
            break
    return read


def mended_by(bad: Write, good: Write, history: WriteHistory) -> datetime | None:
    """The first read that is shown to have seen a repair before a test did.

    That is one in the build whose test passed, or one that put right a table which had failed.
    """
    tests = bad.measurements.get(TESTS)
    failed = [test for test in tests.verdicts if test.is_off] if tests else []
    if good.job is not None or not tests or not failed:
        return None
    if not all(good.passes(test.key) for test in failed):
        return None
    source, last_bad = history.dataset_of(good), max(map(tests.confirmed_at, failed))
    times: list[datetime] = []
    for reader in reads.readers_that_run(source, history.catalog.graph) if good.batch else ():
        times += (w.started for w in history.since(reader, last_bad) if w.batch == good.batch)
    for incident in history.catalog.state.incidents.live.values():
        if source in incident.roots:
            proofs = good_reads(source, incident, last_bad, history)
            times += (read.at for read in proofs if _covers(read, bad, history))
    return min((at for at in times if last_bad < at < good.at), default=None)


def good_reads(
    source: Name, incident: Incident, after: datetime, history: WriteHistory
) -> Iterator[Read]:
    """The reads of a source behind each of an incident's tables, when it first passed again."""
    graph = history.catalog.graph
    for entry in incident.affected:
        dataset, key = graph.canonical(entry.dataset), entry.finding.key
        if dataset == source or entry.finding.fault in (Fault.LATE, Fault.FAILED):
            continue
        writes = history.since(dataset, max(after, entry.since) + timedelta.resolution)
        passed = next((write for write in writes if write.passes(key)), None)
        if passed is None:
            continue
        measured = passed.measurements.get(entry.finding.source)
        # A view reads its source when it is tested.
        origin = Read(dataset, passed, max(passed.at, measured.at if measured else passed.at))
        if column := entry.finding.column:
            origin = origin._replace(columns=frozenset({column.lower()}))
        # Of several ways to the source, the fault may have come by any.
        last = max(_reads_of(source, origin, history), key=lambda read: read.at, default=None)
        if last is not None and last.at > after:
            yield last


def _reads_of(source: Name, origin: Read, history: WriteHistory) -> list[Read]:
    below = history.catalog.graph.downstream(source)
    found, queue, seen = [], [origin], {origin.key}
    for read in queue:
        for above in reads.inputs_read(read, history):
            if above.dataset == source:
                found.append(above)
            elif above.dataset in below and above.key not in seen:
                seen.add(above.key)
                queue.append(above)
    return found


def _covers(read: Read, bad: Write, history: WriteHistory) -> bool:
    """That a new day was good does not show that an older one had been corrected."""
    if read.span is None:
        return True
    window = reads.own_window(bad, history.catalog)
    return read.span.covers(window) if window else read.span.start <= bad.at


def _shows_fault_of(later: Write, probed: Write, symptom: Finding) -> bool:
    """Each probe implies a write. A test that then fails on the nulls it found speaks for both."""
    return probed.job is None and any(
        test.is_off
        and test.fault is symptom.fault
        and probed.finding(test.key) is None
        and _had_nulls_for(probed, test)
        for test in later.findings
        if test.source == TESTS
    )


def _had_nulls_for(write: Write, test: Finding) -> bool:
    probe = write.measurements.get(WAREHOUSE)
    if probe is None or test.fault is not Fault.NULLS:
        return False
    column = (test.column or "").lower()
    return any(stats.nulls for name, stats in probe.columns.items() if name.lower() == column)
