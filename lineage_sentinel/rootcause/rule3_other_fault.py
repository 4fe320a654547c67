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
h. any breach, however far up, that began since it passed  what a monitor finds in the data
"""

from datetime import datetime

from lineage_sentinel.lineage import observations, reads
from lineage_sentinel.lineage.columns import filtering_columns, shaping_columns
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import END_OF_TIME, EPOCH
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause.evidence import compare
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch
from lineage_sentinel.rootcause.job_progress import JobPhase
from lineage_sentinel.rootcause.outstanding import is_being_measured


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
    for read in search.once_for(end, _all_read):
        result.visited.add(read.dataset)
        read = observations.as_observed(read, evidence, snapshot.write_history)
        found_there = search.findings(read)
        findings = found_there.all if keys else found_there.first_breaches
        findings = [] if search.vouched_by(read.write) else findings
        if spoilers := [found for found in findings if _spoils(found, evidence, keys)]:
            leads.append((read, spoilers[0]))
        elif evidence.fault in (Fault.ROWS, Fault.UNKNOWN):
            causes += _causes_of_absence(read.dataset, snapshot)  # (c)
    if not leads and _is_monitors(evidence, end.dataset, snapshot):
        leads = _new_breaches_above(end, evidence, search, result)  # (h)
    return causes, leads


def _all_read(end: Read, snapshot: Snapshot) -> list[Read]:
    return reads.reads_through_views(end, snapshot.write_history)


def _is_monitors(finding: Finding, dataset: Name, snapshot: Snapshot) -> bool:
    is_of_rows = finding.fault is Fault.ROWS
    return finding.check == MONITOR or (
        is_of_rows and snapshot.catalog.contract(dataset).monitors(finding.check)
    )


def _new_breaches_above(
    end: Read, evidence: Finding, search: RootSearch, result: Explanation
) -> list[tuple[Read, Finding]]:
    """A changed value becomes a null in a join and a zero in a pivot, and doubled rows a doubled
    sum. A monitor sees them all, so any fault that has just come may be behind its own."""
    snapshot, history = search.snapshot, search.snapshot.write_history
    passes = (write.at for write in history.recent(end.dataset) if write.passes(evidence.key))
    passed_at, leads = max(passes, default=EPOCH), []
    queue, seen = [end._replace(columns=None)], {end.dataset}
    for below in queue:
        for read in reads.inputs_read(below, history):
            if read.dataset in seen or search.vouched_by(read.write):
                continue
            seen.add(read.dataset)
            result.visited.add(read.dataset)
            result.outstanding |= is_being_measured(read, set(), snapshot)
            read = observations.as_observed(read, evidence, history)
            breaches = [f for f in (read.write.breaches if read.write else ()) if not f.harmless]
            if new := [f for f in breaches if _began(read.dataset, f, snapshot) > passed_at]:
                leads.append((read, new[0]))
            elif read.dataset not in search.split_by:
                queue.append(read)
    return leads


def _began(dataset: Name, finding: Finding, snapshot: Snapshot) -> datetime:
    breach = snapshot.state.breaches.get((dataset, finding.key))
    incidents = filter(None, map(snapshot.state.incidents.get, breach.incidents if breach else ()))
    return min((incident.episode_at for incident in incidents), default=END_OF_TIME)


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
    return upstream.lacks_rows or upstream.fault in (Fault.DUPLICATES, Fault.SCHEMA)  # (a)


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
