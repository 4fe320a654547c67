"""Finds the root of bad data by walking up along evidence. `docs/roots.md` gives the rules."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.columns import shaping_columns
from lineage_sentinel.lineage.reads import Read, extent_of, own_window
from lineage_sentinel.lineage.runs import Runs
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Cause, Evidence, Suspect
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.evidence import look, other_fault, strength
from lineage_sentinel.rootcause.explanation import Explanation
from lineage_sentinel.rootcause.inputs import Reading

ALIKE_WITHIN = HOUR
_MOST_SUSPECTS = 50


@dataclass(eq=False)
class _Stop:
    """A write that the walk reached and could not clear."""

    read: Read
    evidence: Finding | None
    below: "_Stop | None" = None  # the shortest way down to the breach
    readers: list["_Stop"] = field(default_factory=list)
    inputs: list["_Stop"] = field(default_factory=list)
    has_inputs: bool = False
    has_fine_input: bool = False
    inherited: list[Cause] = field(default_factory=list)

    def chain(self) -> list[Evidence]:
        links = []
        stop: _Stop | None = self
        while stop is not None:
            note = describe(stop.evidence) if stop.evidence else "not measured in this way"
            links.append(Evidence(stop.read.dataset, note))
            stop = stop.below
        return links


class BadData:
    def __init__(self, catalog: Catalog, write_history: WriteHistory, runs: Runs) -> None:
        self._catalog = catalog
        self._state = catalog.state
        self._write_history = write_history
        self._runs = runs
        self._reading = Reading(catalog, write_history, runs)
        self.split: dict[Name, str] = {}  # datasets that a person has declared roots, and who

    def explain(self, write: Write, symptom: Finding) -> Explanation:
        measurement = write.measurements.get(symptom.source)
        result = Explanation()
        result.outstanding = self._runs.is_open(measurement.batch if measurement else None)
        at = measurement.at if measurement else write.at
        origin = Read(
            self._write_history.dataset_of(write), write, max(at, write.at), batch=write.batch
        )
        origin = origin._replace(span=own_window(write, self._catalog))
        result.outstanding |= write.job is None and self._reading.is_being_written(origin)
        # The warehouse may yet refute a number from an event, or find a fault that explains it.
        result.outstanding |= bool(write.awaiting)
        result.causes = self._causes(origin, symptom, result, frozenset())
        return result

    def _causes(
        self, origin: Read, symptom: Finding, result: Explanation, tried: frozenset[object]
    ) -> list[Cause]:
        tried |= {(origin.key[:2], symptom.key)}
        columns = frozenset({symptom.column.lower()}) if symptom.column else None
        starts = [origin._replace(columns=columns), *self._also_tested(origin, symptom)]
        stops = self._walk(starts, symptom, result)
        causes = [cause for stop in stops for cause in stop.inherited]
        for stop in _roots(stops, len(starts), symptom):
            causes += self._beyond(stop, symptom, result, tried) or [self._cause(stop, result)]
        return list({(cause.dataset, cause.write): cause for cause in causes}.values())

    def _also_tested(self, origin: Read, symptom: Finding) -> Iterator[Read]:
        """The other datasets that one test read."""
        for breach in self._state.breaches.values() if symptom.shared else ():
            if breach.finding.key == symptom.key and breach.dataset != origin.dataset:
                write = self._state.writes.get(breach.write or 0)
                yield Read(breach.dataset, write, origin.at)

    def _walk(self, starts: list[Read], symptom: Finding, result: Explanation) -> list[_Stop]:
        reading = self._reading
        under_test = reading.under_test()
        back_to, was_fine = self._past(starts[0], symptom)
        stops = {read.key: _Stop(read, symptom) for read in starts}
        result.visited.update(read.dataset for read in starts)
        queue = deque(stops.values())
        while queue:
            stop = queue.popleft()
            if stop.evidence and stop.read.dataset in self.split:
                continue
            for read in (
                *reads.inputs_read(stop.read, self._write_history, back_to),
                *self._own_past(stop, symptom),
            ):
                stop.has_inputs = True
                result.visited.add(read.dataset)
                result.outstanding |= reading.is_being_written(read)
                seen = look(reading.findings(read), symptom, read.columns)
                if seen.fine:
                    stop.has_fine_input = True
                    continue
                evidence = seen.evidence
                if evidence and was_fine and self._did_no_harm(read, evidence, was_fine):
                    evidence = None
                if evidence is None:
                    read = read._replace(columns=seen.unmeasured or read.columns)
                    result.unmeasured.append(read)
                if evidence is None or not evidence.is_verdict:
                    result.outstanding |= reading.is_being_measured(read, under_test)
                if read.key not in stops:
                    stops[read.key] = _Stop(read, evidence, below=stop)
                    queue.append(stops[read.key])
                stops[read.key].readers.append(stop)
                stop.inputs.append(stops[read.key])
        return list(stops.values())

    def _past(self, origin: Read, symptom: Finding) -> tuple[datetime | None, Write | None]:
        """How far back an unbroken breach reaches, and the write before if that one passed."""
        breach = self._state.breaches.get((origin.dataset, symptom.key))
        back_to = min((cause.since for cause in breach.causes), default=None) if breach else None
        previous = origin.write and self._write_history.previous(origin.write)
        passed = previous is not None and any(
            one.key == symptom.key and one.status is Status.OK for one in previous.findings
        )
        return (None, previous) if passed else (back_to, None)

    def _did_no_harm(self, read: Read, evidence: Finding, was_fine: Write) -> bool:
        """Whether the breached dataset has already read this very fault, and passed."""
        if read.write is None:
            return False
        if read.write.at <= was_fine.started and read.write.job is not None:
            span, window = (
                reads.span_read(was_fine, self._catalog),
                own_window(read.write, self._catalog),
            )
            inputs = self._write_history.inputs(was_fine)
            was_upstream = any(
                read.dataset in (n, *self._catalog.graph.upstream(n)) for n in inputs
            )
            return was_upstream and (span is None or window is None or span.overlaps(window))
        # A test that always warns, by as much as ever, is no news.
        before = self._write_history.previous(read.write)
        return evidence.off is None and any(
            one.key == evidence.key
            and one.status is evidence.status is Status.WARN
            and (evidence.value or 0) <= 1.25 * (one.value or 0)
            for one in (before.findings if before else ())
        )

    def _own_past(self, stop: _Stop, symptom: Finding) -> list[Read]:
        """A merged or cumulative table keeps a fault that it has once taken in."""
        read = stop.read
        if read.write is None or not extent_of(read.write, self._catalog).builds_on_itself:
            return []
        previous = self._write_history.previous(read.write)
        evidence = previous and look(previous.findings, symptom, read.columns).evidence
        if previous is None or not evidence:
            return []
        breach = self._state.breaches.get((read.dataset, evidence.key))
        known = breach.causes if breach else []
        stop.inherited = [cause for cause in known if cause.since <= previous.at]
        return [] if stop.inherited else [read._replace(write=previous, at=read.write.started)]

    def _beyond(
        self, stop: _Stop, symptom: Finding, result: Explanation, tried: frozenset[object]
    ) -> list[Cause]:
        """Where the same fault leads no further, another kind of fault may."""
        evidence = stop.evidence or symptom
        if stop.read.dataset in self.split:
            return []
        leads: list[tuple[Read, Finding]] = []
        if symptom.fault is Fault.UNKNOWN:
            own = look(stop.read.write.findings if stop.read.write else [], symptom, None).evidence
            if own and own.fault is not Fault.UNKNOWN:
                leads.append((stop.read, own))
        causes = []
        keys = frozenset(c.name for c in shaping_columns(stop.read.dataset, self._catalog.graph))
        for read in (
            ()
            if leads
            else reads.reads_through_views(stop.read._replace(columns=None), self._write_history)
        ):
            result.visited.add(read.dataset)
            if other := other_fault(self._reading.findings(read), evidence, keys):
                leads.append((read, other))
            elif evidence.fault is Fault.ROWS:
                causes += self._never_came(read)
        for read, finding in leads:
            if (read.key[:2], finding.key) not in tried:
                causes += self._causes(read, finding, result, tried)
        tail = stop.chain()
        return [msgspec.structs.replace(one, chain=_linked(one.chain, tail)) for one in causes]

    def _never_came(self, read: Read) -> list[Cause]:
        """An input that is late, or whose job failed, leaves its reader short of rows."""
        return [
            cause
            for breach in self._state.breaches.values()
            if breach.dataset == read.dataset and breach.is_absence
            for cause in breach.causes
        ]

    def _cause(self, stop: _Stop, result: Explanation) -> Cause:
        read, write = stop.read, stop.read.write
        assert write is not None and stop.evidence is not None
        measured = stop.has_fine_input or any(one.evidence for one in stop.inputs)
        seen = write.seen(stop.evidence)
        cause = Cause(read.dataset, stop.evidence, write.at, seen, "", write.id, stop.chain())
        if by := self.split.get(read.dataset):
            cause.reason = f"{by} made it a root of its own."
            return cause
        if not stop.evidence.is_verdict:
            cause.reason = "Unconfirmed: it shows the same fault, but has no history to judge by."
            cause.unconfirmed = True
        elif not stop.has_inputs:
            cause.reason = "It is a source: nothing known lies upstream of it."
        elif measured:
            cause.reason = "What it read was measured in the same way, and is fine."
        else:
            cause.reason = "Unconfirmed: it is the furthest evidence, as no input was measured."
            cause.unconfirmed = True
            cause.suspects = _suspects(stop)
            result.outstanding |= self._has_silent_sibling(cause)
        if write.run_id is not None and write.job is not None:
            cause.groups = (f"run {write.job.namespace} {write.job.name} {write.run_id}",)
        if cycle := self._catalog.graph.cycle(read.dataset):
            cause.groups += (f"cycle {' '.join(min(read.dataset, *cycle))}",)
        return cause

    def _has_silent_sibling(self, cause: Cause) -> bool:
        """Another reader of the same unmeasured write may be about to fail alike."""
        if self._is_new(cause.dataset):
            return True  # on a first night, the other readers have yet to show themselves
        lately = self._state.now - ALIKE_WITHIN
        unmeasured = {suspect.dataset for suspect in cause.suspects} | {cause.dataset}
        for suspect in cause.suspects:
            for sibling in set(self._catalog.graph.children(suspect.dataset)) - unmeasured:
                writes = self._write_history.recent(sibling)
                times = [one.at for write in writes for one in write.measurements.values()]
                if max(times) <= lately if times else self._is_new(sibling):
                    return True
        return False

    def _is_new(self, dataset: Name) -> bool:
        return len(self._write_history.recent(dataset)) < 2


def _roots(stops: list[_Stop], starts: int, symptom: Finding) -> list[_Stop]:
    """The last evidence on each branch, less the branches that are far weaker than the rest."""
    explained: set[_Stop] = {stop for stop in stops if stop.inherited}
    queue = deque(stop for stop in stops if stop.evidence or stop.inherited)
    while queue:
        for reader in queue.popleft().readers:
            if reader not in explained:
                explained.add(reader)
                queue.append(reader)
    roots = [stop for stop in stops if stop.evidence and stop not in explained]
    # What has no history is weighed only against its like.
    roots = [stop for stop in roots if stop.evidence and stop.evidence.is_verdict] or roots
    if starts > 1:
        # One test over several datasets has one root: a fault in any of them, else the first.
        faulty = [stop for stop in roots if stop not in stops[:starts] or _has_known_breach(stop)]
        if faulty or roots:
            return faulty or [min(roots, key=lambda stop: stop.read.dataset)]
    if not roots and not any(stop.inherited for stop in stops):
        return [min((s for s in stops if s.evidence), key=lambda stop: stop.read.dataset)]
    strengths = {stop: strength(stop.evidence or symptom) for stop in roots}
    strongest = max((value or 0 for value in strengths.values()), default=0)
    return [stop for stop, value in strengths.items() if value is None or value >= strongest / 2]


def _has_known_breach(stop: _Stop) -> bool:
    breaches = stop.read.write.breaches if stop.read.write else []
    return any(finding.fault is not Fault.UNKNOWN for finding in breaches)


def _suspects(root: _Stop) -> list[Suspect]:
    found: dict[_Stop, None] = {}
    queue = deque(root.inputs)
    while queue and len(found) < _MOST_SUSPECTS:
        stop = queue.popleft()
        if stop not in found:
            found[stop] = None
            queue.extend(stop.inputs)
    return [Suspect(*stop.read.key[:2], tuple(sorted(stop.read.columns or ()))) for stop in found]


def _linked(above: list[Evidence], below: list[Evidence]) -> list[Evidence]:
    return above + below[1:] if above and above[-1] == below[0] else above + below
