"""Rule 1: bad data comes from a write that was read, and that is off in the same way.

The walk goes up from the breach, to the writes that its run read and the columns that feed its own.
It passes through whatever nothing measured, such as a view, and stops at a write that was measured
and is fine. `evidence` says what "off in the same way" is.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage import observations, reads
from lineage_sentinel.lineage.columns import Columns
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import outstanding, thresholds
from lineage_sentinel.rootcause.evidence import Comparison, compare, strength
from lineage_sentinel.rootcause.explanation import Explanation, RootSearch


@dataclass(eq=False)
class Visit:
    """A write that the walk reached and could not clear."""

    read: Read
    evidence: Finding | None  # None: it was not measured in this way
    below: "Visit | None" = None  # the shortest way down to the breach
    readers: list["Visit"] = field(default_factory=list)
    inputs: list["Visit"] = field(default_factory=list)  # those that could not be cleared
    has_inputs: bool = False
    fine: list[Read] = field(default_factory=list)  # inputs on which this fault would have shown
    unproven: list[Read] = field(default_factory=list)  # those that only look fine
    inherited: list[Cause] = field(default_factory=list)  # of a fault that its table has kept
    taken_over: list[Cause] = field(default_factory=list)  # from its own breach, in place of a walk

    @property
    def fault(self) -> Finding:
        assert self.evidence is not None  # a branch always ends at evidence
        return self.evidence

    def chain(self) -> list[Evidence]:
        links = []
        visit: Visit | None = self
        while visit is not None:
            note = describe(visit.evidence) if visit.evidence else "not measured in this way"
            links.append(Evidence(visit.read.dataset, note))
            visit = visit.below
        return links


def follow(
    origin: Read, symptom: Finding, search: RootSearch, result: Explanation
) -> tuple[list[Cause], list[Visit]]:
    """Returns the causes that tables on the way have kept, and where each branch ends."""
    own = origin._replace(columns=_columns_of(symptom))
    starts = [own, *_also_tested(origin, symptom, search.snapshot)]
    visits = _walk(starts, symptom, search, result)
    inherited = [cause for visit in visits for cause in visit.inherited]
    ends = _branch_ends(visits, visits[: len(starts)])
    taken_over = _taken_over(visits)
    # Branches that are far weaker than the rest are dropped, unless one test read them all.
    alike = [cause.finding for cause in taken_over if cause.finding.fault is symptom.fault]
    sizes = (strength(finding) or 0 for finding in (*alike, *(end.fault for end in ends)))
    least = 0 if len(starts) > 1 else thresholds.WEAKEST_BRANCH * max(sizes, default=0)

    def is_strong(finding: Finding) -> bool:
        return (size := strength(finding)) is None or size >= least

    inherited += (c for c in taken_over if c.finding not in alike or is_strong(c.finding))
    return inherited, [end for end in ends if is_strong(end.fault)]


def _taken_over(visits: list[Visit]) -> list[Cause]:
    """Each by the nearest way to it."""
    causes: dict[tuple[Name, int | None], Cause] = {}
    for visit in visits:
        for cause in visit.taken_over:
            if (cause.dataset, cause.write) not in causes:
                taken = replace(cause, chain=joined(cause.chain, visit.chain()))
                taken.incident = None if cause.write else cause.incident  # a write finds its own
                causes[cause.dataset, cause.write] = taken
    return list(causes.values())


def joined(above: list[Evidence], below: list[Evidence]) -> list[Evidence]:
    return above + below[1:] if above and above[-1] == below[0] else above + below


def _also_tested(origin: Read, symptom: Finding, snapshot: Snapshot) -> Iterator[Read]:
    """The other datasets that the same failed test read."""
    if not symptom.shared:
        return
    for breach in snapshot.state.breaches.of_test(symptom.key):
        if breach.dataset != origin.dataset:
            yield Read(breach.dataset, snapshot.state.writes.get(breach.write or 0), origin.at)


def _walk(
    starts: list[Read], symptom: Finding, search: RootSearch, result: Explanation
) -> list[Visit]:
    snapshot = search.snapshot
    under_test = outstanding.datasets_under_test(snapshot)
    last_pass = _last_pass(starts[0], symptom, search)
    back_to = None if last_pass else _breached_since(starts[0], symptom, snapshot)
    visits = {read.key: Visit(read, symptom) for read in starts}
    result.visited.update(read.dataset for read in starts)
    joins = symptom.fault is Fault.DUPLICATES
    queue = deque(visits.values())
    while queue:
        visit = queue.popleft()
        if visit.evidence and visit.read.dataset in search.split_by:
            continue
        if visit.below and (breach := _explained_already(visit, starts[0], symptom, search)):
            visit.taken_over = breach.causes
            result.followed.add((breach.write or 0, breach.finding.key))
            continue
        visit.inherited, own_past = _kept_from_before(visit.read, symptom, search)
        inputs = _inputs_read(visit.read, back_to, joins, search)
        for read in (*inputs, *own_past):
            visit.has_inputs = True
            result.visited.add(read.dataset)
            result.outstanding |= outstanding.is_being_written(read, snapshot)
            read, found = _examine(read, symptom, search)
            if search.vouched_by(read.write):
                found = Comparison()
            elif found.is_fine or found.looks_fine:
                (visit.fine if found.is_fine else visit.unproven).append(read)
                continue
            evidence = found.evidence
            if evidence and last_pass and _did_no_harm(read, evidence, last_pass, snapshot):
                evidence = None
            if evidence is None:
                read = read._replace(columns=found.unmeasured or read.columns)
                result.unmeasured.append(read)
            if evidence is None or not evidence.is_verdict:
                result.outstanding |= outstanding.is_being_measured(read, under_test, snapshot)
            if read.key not in visits:
                visits[read.key] = Visit(read, evidence, below=visit)
                queue.append(visits[read.key])
            visits[read.key].readers.append(visit)
            visit.inputs.append(visits[read.key])
    return list(visits.values())


def _inputs_read(
    read: Read, back_to: datetime | None, joins: bool, search: RootSearch
) -> Iterator[Read]:
    """On the columns that feed its own."""
    feeding = reads.inputs_feeding(read, search.snapshot.write_history, joins=joins)
    for dataset, columns in feeding.items():
        for seen in search.once_for(read, _input_as_read, dataset, back_to):
            yield seen._replace(columns=columns)


def _input_as_read(
    read: Read, snapshot: Snapshot, dataset: Name, back_to: datetime | None
) -> list[Read]:
    return reads.input_as_read(read, dataset, snapshot.write_history, back_to)


def _explained_already(
    visit: Visit, origin: Read, symptom: Finding, search: RootSearch
) -> Breach | None:
    """The breach of this very write and fault, if it took a long walk to explain.

    Else each table of a deep pipeline would walk all the way up again.
    """
    state, read, evidence = search.snapshot.state, visit.read, visit.evidence
    breach = evidence and state.breaches.get((read.dataset, evidence.key))
    if not breach or not (breach.follows or len(breach.watching) >= thresholds.LONG_WALK):
        return None
    is_same = breach.write == read.write_id and breach.finding.fault is symptom.fault
    is_same &= read.columns == _columns_of(breach.finding) and not symptom.shared
    is_final = breach.causes and not breach.page_delayed_until
    blamed = (state.writes.get(cause.write) for cause in breach.causes if cause.write)
    is_above = origin.dataset not in breach.watching  # as against in a cycle with it
    if is_same and is_final and is_above and not any(map(search.vouched_by, blamed)):
        return breach
    return None


def _columns_of(finding: Finding) -> Columns:
    return frozenset({finding.column.lower()}) if finding.column else None


def _examine(read: Read, symptom: Finding, search: RootSearch) -> tuple[Read, Comparison]:
    """Also returns the read, with the write that tests have since shown it to have seen."""
    snapshot = search.snapshot
    read = observations.as_observed(read, symptom, snapshot.write_history)
    found = compare(search.findings(read).bearing_on(symptom, read.columns), symptom, read.columns)
    if symptom.fault is Fault.UNKNOWN and found.evidence is None and read.write is not None:
        # A write may be a known root with no breach of its own, as after a probe.
        causes = snapshot.state.breaches.causes_at(read.dataset)
        known = (cause.finding for cause in causes if cause.write == read.write.id)
        if evidence := next((fault for fault in known if fault.key != symptom.key), None):
            found = Comparison(evidence)
    return read, found


def _last_pass(origin: Read, symptom: Finding, search: RootSearch) -> Write | None:
    """The write before the breached one, if it passed this check."""
    previous, passed = search.once_for(origin, _previous_passes)
    return previous if symptom.key in passed else None


def _previous_passes(read: Read, snapshot: Snapshot) -> tuple[Write | None, set[str]]:
    previous = read.write and snapshot.write_history.previous(read.write)
    findings = previous.each_finding if previous else []
    return previous, {finding.key for finding in findings if finding.status is Status.OK}


def _breached_since(origin: Read, symptom: Finding, snapshot: Snapshot) -> datetime | None:
    """When its known causes began. Writes that old are read from the store: one may be bad."""
    breach = snapshot.state.breaches.get((origin.dataset, symptom.key))
    return min((cause.since for cause in breach.causes), default=None) if breach else None


def _did_no_harm(read: Read, evidence: Finding, last_pass: Write, snapshot: Snapshot) -> bool:
    """Whether the breached dataset has read this very fault before, and passed."""
    history, catalog = snapshot.write_history, snapshot.catalog
    if read.write is None:
        return False
    if read.write.at <= last_pass.started and read.write.job is not None:
        usual = reads.span_read(last_pass, catalog)
        span = reads.span_read_of(read.dataset, last_pass, usual, catalog)
        window = reads.own_window(read.write, catalog)
        was_upstream = read.dataset in reachable(history.inputs(last_pass), snapshot.graph.parents)
        return was_upstream and (span is None or window is None or span.overlaps(window))
    previous = history.previous(read.write)
    if previous is None or evidence.off is not None or evidence.status is not Status.WARN:
        return False
    # A test that always warns, by about as much as ever, is no news.
    return any(
        before.key == evidence.key
        and before.status is Status.WARN
        and (evidence.value or 0) <= thresholds.USUAL_WARNING * (before.value or 0)
        for before in previous.findings
    )


def _kept_from_before(
    read: Read, symptom: Finding, search: RootSearch
) -> tuple[list[Cause], list[Read]]:
    """A table that builds on its own rows keeps a fault that it once took in.

    Returns that fault's causes if they are known, or else its earlier write, to be followed.
    """
    snapshot = search.snapshot
    previous = search.once_for(read, _built_on)
    evidence = previous and compare(previous.findings, symptom, read.columns).evidence
    if read.write is None or previous is None or not evidence:
        return [], []
    breach = snapshot.state.breaches.get((read.dataset, evidence.key))
    known = [cause for cause in breach.causes if cause.since <= previous.at] if breach else []
    blamed = (snapshot.state.writes.get(cause.write or 0) for cause in known)
    if known and not any(map(search.vouched_by, blamed)):
        return known, []
    return [], [read._replace(write=previous, at=read.write.started)]


def _built_on(read: Read, snapshot: Snapshot) -> Write | None:
    """The write before, where the table builds on its own rows."""
    if read.write is None or not reads.extent_of(read.write, snapshot.catalog).builds_on_itself:
        return None
    return snapshot.write_history.previous(read.write)


def _branch_ends(visits: list[Visit], starts: list[Visit]) -> list[Visit]:
    """The last evidence on each branch."""
    readers = (r for visit in visits if visit.evidence or visit.inherited for r in visit.readers)
    explained = set(reachable(readers, lambda visit: visit.readers))
    explained.update(visit for visit in visits if visit.inherited or visit.taken_over)
    ends = [visit for visit in visits if visit.evidence and visit not in explained]
    # A table with no history is blamed only if nothing that has one is off.
    judged = [end for end in ends if end.fault.is_verdict]
    ends = judged if judged or any(visit.taken_over for visit in visits) else ends
    if len(starts) > 1 and ends:
        # One test over several datasets has one root: a fault in any of them, else the first.
        faulty = [end for end in ends if end not in starts or _has_breach_of_known_kind(end)]
        return faulty or [min(ends, key=lambda end: end.read.dataset)]
    if not ends and not any(visit.inherited or visit.taken_over for visit in visits):
        # In a cycle, each explains the next.
        in_cycle = (visit for visit in visits if visit.evidence)
        return [min(in_cycle, key=lambda visit: visit.read.dataset)]
    return ends


def _has_breach_of_known_kind(visit: Visit) -> bool:
    breaches = visit.read.write.breaches if visit.read.write else []
    return any(finding.fault is not Fault.UNKNOWN for finding in breaches)
