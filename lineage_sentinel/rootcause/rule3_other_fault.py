"""Rule 3: where rules 1 and 2 find nothing further, these other faults upstream count.

Upstream                                                   Explains
a. missing rows, duplicates or a broken schema, once read  any other bad data
b. nulls in a column that the reader joins on              any bad data
   ... or filters or groups on                             wrong counts or values
c. a late input, or one whose job failed                   missing rows; a failed job; as (g)
d. a producer's failed test, on a write that nobody read   a job that never started
e. a quarantine at which the gate turned a reader away     a job that does not complete
f. a broken schema that the job has not run on before      a failed job
g. any breach                                              a failed test of no known kind
"""

from lineage_sentinel.lineage import observations, reads
from lineage_sentinel.lineage.columns import filtering_columns, shaping_columns
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause.evidence import compare, findings_that_count
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch
from lineage_sentinel.rootcause.job_progress import JobPhase


def explaining_bad_data(
    end: Read, evidence: Finding, symptom: Finding, search: RootSearch, result: Explanation
) -> tuple[list[Cause], list[tuple[Read, Finding]]]:
    """Rule 1 has followed `symptom` up to `evidence` at `end`.

    Returns the causes of inputs that never came, and other faults for rule 1 to follow further.
    """
    snapshot = search.snapshot
    if end.dataset in search.split_by:
        return [], []
    if symptom.fault is Fault.UNKNOWN and end.write:
        own = compare(end.write.findings, symptom, None).evidence
        if own and own.fault is not Fault.UNKNOWN:
            return [], [(end, own)]  # (g)
    # A filter that drops rows changes counts and totals, but makes no nulls or duplicates.
    changes_totals = evidence.fault in (Fault.ROWS, Fault.VALUES, Fault.UNKNOWN)
    deciding = filtering_columns if changes_totals else shaping_columns
    keys = {column.name for column in deciding(end.dataset, snapshot.graph)}
    causes, leads = [], []
    for read in reads.reads_through_views(end._replace(columns=None), snapshot.write_history):
        result.visited.add(read.dataset)
        read = observations.as_observed(read, evidence, snapshot.write_history)
        findings = [] if search.vouched_by(read.write) else findings_that_count(read, snapshot)
        if spoilers := [found for found in findings if _spoils(found, evidence, keys)]:
            leads.append((read, spoilers[0]))
        elif evidence.fault in (Fault.ROWS, Fault.UNKNOWN):
            causes += _causes_of_absence(read.dataset, snapshot)  # (c)
    return causes, leads


def explaining_failure(dataset: Name, search: RootSearch) -> list[Cause]:
    if dataset in search.split_by:
        return []
    snapshot, awaited = search.snapshot, search.awaited(dataset)
    absent = [cause for name in awaited for cause in _causes_of_absence(name, snapshot)]  # (c)
    return absent + stopping_job(dataset, JobPhase.FAILED, search)


def stopping_job(dataset: Name, phase: JobPhase, search: RootSearch) -> list[Cause]:
    """The causes of the bad data in its inputs that keeps a dataset's job from completing."""
    snapshot = search.snapshot
    if dataset in search.split_by:
        return []
    return [
        cause
        for name in reads.inputs_through_views(dataset, snapshot.graph)
        for breach in snapshot.state.breaches.on(name)
        if breach.write and _stops(breach, dataset, phase, snapshot)
        for cause in breach.causes
    ]


def _spoils(upstream: Finding, symptom: Finding, keys: set[str]) -> bool:
    if upstream.status is not Status.CRITICAL:
        return False
    if upstream.fault is Fault.NULLS and (upstream.column or "").lower() in keys:
        return True  # (b)
    if upstream.fault is symptom.fault:
        return False  # rule 1 has looked at that
    lacks_rows = upstream.fault is Fault.ROWS and (upstream.off or 0) <= 0
    return lacks_rows or upstream.fault in (Fault.DUPLICATES, Fault.SCHEMA)  # (a)


def _causes_of_absence(dataset: Name, snapshot: Snapshot) -> list[Cause]:
    breaches = snapshot.state.breaches.on(dataset)
    return [cause for breach in breaches if breach.is_absence for cause in breach.causes]


def _stops(breach: Breach, reader: Name, phase: JobPhase, snapshot: Snapshot) -> bool:
    """Our own checks stop a job only through the gate. A producer's test can by itself."""
    if Quarantine(snapshot).has_turned_away(breach.dataset):
        return True  # (e)
    if _has_run_on(breach, reader, snapshot):
        return False
    if phase is JobPhase.FAILED:
        return breach.finding.fault is Fault.SCHEMA and not breach.finding.harmless  # (f)
    was_skipped = phase is JobPhase.IDLE and breach.finding.source == TESTS
    return was_skipped and not _was_read_anyway(breach, snapshot)  # (d)


def _has_run_on(breach: Breach, reader: Name, snapshot: Snapshot) -> bool:
    """Whether the reader's last run completed on a write that already had this fault."""
    history = snapshot.write_history
    last = history.latest(reader)
    if last is None or last.job is None:
        return False
    earlier = [write for write in history.recent(breach.dataset) if write.at <= last.started]
    if not earlier or all(found.key != breach.finding.key for found in earlier[-1].breaches):
        return False
    measured = earlier[-1].measurements.get(breach.finding.source)
    return measured is None or measured.at <= last.started


def _was_read_anyway(breach: Breach, snapshot: Snapshot) -> bool:
    """If other jobs ran on the bad write, it may well not be what stopped this one."""
    write = snapshot.state.writes.get(breach.write or 0)
    measured = write and write.measurements.get(breach.finding.source)
    since = measured.at if measured else breach.since
    readers = map(snapshot.write_history.latest, snapshot.graph.children(breach.dataset))
    return any(last is not None and last.job and last.started > since for last in readers)
