"""Whether a table can be trusted today, and if not, for which days and by which incident."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from enum import StrEnum
from functools import cache
from itertools import chain
from typing import NamedTuple, TypedDict

from lineage_sentinel.backfill.scope import bounds_for, scope_of
from lineage_sentinel.backfill.taint import Taint
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.landings.learned import deadlines_of
from lineage_sentinel.checks.wording import describe, headline
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window, WindowJson, joined, show_time
from lineage_sentinel.quarantine.gate import Gate
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.quarantine import incident_of
from lineage_sentinel.store.view import View

TRACE_SECONDS = 1.0  # too low leaves tables at "may be"; too high makes their page slow
_HOLDS_LOOKED_UP = 30  # of one table, the newest; finding the incident of each is slow


class Mark(StrEnum):
    """The worst first."""

    HELD = "held"
    IN_BREACH = "in breach"
    BUILT_FROM_BAD = "built from bad data"
    LATE = "late"
    MAYBE_BAD = "may be built from bad data"
    UNCHECKED = "unchecked"
    GOOD = "good"


class ReasonJson(TypedDict):
    mark: str
    detail: str
    windows: list[WindowJson]  # none: the whole table, or an unknown part of it
    incident: str | None


class TrustJson(TypedDict):
    mark: str
    reasons: list[ReasonJson]  # the worst first


class _Reason(NamedTuple):
    mark: Mark
    detail: str
    incident: str | None = None
    windows: Collection[Window | None] = ()


def trust_in(view: View, datasets: list[Name], seconds: float = 0) -> dict[Name, TrustJson]:
    """Taint is traced for that long. What an incident might reach besides is `MAYBE_BAD`."""
    reasons = {dataset: list(_of_its_own(view, dataset)) for dataset in datasets}
    for dataset, reason in _from_above(view, set(datasets), time.monotonic() + seconds):
        known = reasons[dataset]
        # A root's bad days are its held ones, unless the trace has found more.
        if reason.mark is not Mark.IN_BREACH or not _is_said(reason, known):
            known.append(reason)
    return {
        dataset: _document(found or [_of_its_last_write(view, dataset)])
        for dataset, found in reasons.items()
    }


def needs_tracing(trust: TrustJson) -> bool:
    return any(reason["mark"] == Mark.MAYBE_BAD for reason in trust["reasons"])


def _of_its_own(view: View, dataset: Name) -> Iterator[_Reason]:
    holds = Quarantine(view.snapshot).on(dataset)
    days: dict[tuple[str, str | None], list[Window | None]] = defaultdict(list)
    for age, hold in enumerate(reversed(holds)):
        incident = incident_of(view, hold) if age < _HOLDS_LOOKED_UP else None
        days[f"it {headline(hold.findings[0])}", incident] += hold.windows or [None]
    yield from (_Reason(Mark.HELD, *why, windows) for why, windows in days.items())
    held = {hold.write for hold in holds}
    for breach in view.state.breaches.on(dataset):
        if breach.write not in held and not breach.predicted:
            mark = Mark.LATE if breach.is_absence else Mark.IN_BREACH
            incident = next(map(incident_label, sorted(breach.incidents)), None)
            yield _Reason(mark, describe(breach.finding), incident, [breach.window])


def _from_above(view: View, wanted: set[Name], deadline: float) -> Iterator[tuple[Name, _Reason]]:
    graph = view.graph
    unfiled = [hit.dataset for hit in view.state.breaches.values() if not hit.incidents]
    above = graph.with_upstream_ever(wanted)
    incidents = _may_have_taint(view, above)
    children = cache(lambda dataset: above.intersection(graph.children_ever(dataset)))
    for root in sorted(above.intersection(unfiled)):
        for dataset in wanted & graph.downstream(root):
            yield dataset, _Reason(Mark.MAYBE_BAD, f"{root}, above it, has just breached")
    for incident in sorted(incidents, key=lambda incident: (incident.severity, incident.id)):
        roots = above.intersection(map(graph.canonical, incident.all_roots))
        below = wanted.intersection(reachable(roots, children))
        traced = _traced(view, incident, below, deadline) if below else {}
        for dataset in below:
            root = _root_above(view, dataset, incident, roots)
            if traced.get(dataset):
                found = _reasons_for(traced[dataset], dataset in roots, root, incident.label)
                yield from ((dataset, reason) for reason in found)
            elif dataset not in traced:
                detail = f"how far the fault in {root} has spread is not worked out"
                yield dataset, _Reason(Mark.MAYBE_BAD, detail, incident.label)
            elif _waits_for(view, dataset, root) and not _has_deadline(view, dataset):
                detail = f"{root}, above it, is late, and nothing checks that it is on time"
                yield dataset, _Reason(Mark.UNCHECKED, detail, incident.label)


def _root_above(view: View, dataset: Name, incident: Incident, roots: set[Name]) -> Name:
    """An incident with several roots may reach it from one that it is not named for."""
    first = view.graph.canonical(incident.root.dataset)
    own = roots & view.graph.with_upstream_ever([dataset]) if roots - {first} else roots
    return first if first in own else min(own, default=first)


def _waits_for(view: View, dataset: Name, root: Name) -> bool:
    is_late = any(hit.is_absence and not hit.predicted for hit in view.state.breaches.on(root))
    return is_late and root in view.graph.upstream(dataset)


def _has_deadline(view: View, dataset: Name) -> bool:
    return bool(freshness.calendar_of(dataset, view.catalog) or deadlines_of(dataset, view.catalog))


def _may_have_taint(view: View, datasets: set[Name]) -> list[Incident]:
    """Those in the working set, and retired ones with a root among these datasets."""
    state = view.state
    spellings = chain.from_iterable(map(view.graph.spellings, datasets))
    known = filter(None, map(state.datasets.get, spellings))
    numbers = {number for facts in known for number in facts.unrepaired}.union(state.incidents.live)
    incidents = filter(None, map(state.incidents.get, numbers))
    unfinished = (one for one in incidents if one.resolved_at is None or one.was_resolved_by_hand)
    # Only a person's word spoke against a reported table, and a review can take that back.
    return [one for one in unfinished if one.is_open or not (one.found_by and one.was_false_alarm)]


def _traced(
    view: View, incident: Incident, wanted: set[Name], deadline: float
) -> dict[Name, list[TaintedRange]]:
    """The taint that still stands, of those that the trace gets to in time."""
    if time.monotonic() >= deadline:
        return {}
    history, found = view.snapshot.write_history, {}
    try:
        taint = Taint(bounds_for(scope_of(incident, view.state), history).seeds, history)
        for dataset in taint.spread(toward=wanted):
            if dataset in wanted:
                found[dataset] = [part for part in taint.exposed(dataset) if part.until is None]
            if len(found) == len(wanted) or time.monotonic() >= deadline:
                return found
    except UsageError:  # its plan's page gives the cause
        return found
    return {dataset: found.get(dataset, []) for dataset in wanted}


def _reasons_for(
    taint: list[TaintedRange], is_root: bool, root: Name, incident: str
) -> Iterator[_Reason]:
    kinds: dict[tuple[Mark, str], list[Window | None]] = defaultdict(list)
    for part in taint:
        if part.missing:
            whose = "it" if is_root else f"{root}, above it,"
            kind = Mark.LATE, f"it lacks data that {whose} did not get in time"
        elif is_root:
            kind = Mark.IN_BREACH, "its bad data has not been replaced"
        else:
            kind = Mark.BUILT_FROM_BAD, f"the fault is in {root}"
        kinds[kind].append(part.window)
    return (_Reason(mark, detail, incident, windows) for (mark, detail), windows in kinds.items())


def _is_said(reason: _Reason, known: list[_Reason]) -> bool:
    said = [window for other in known if other.mark is not Mark.LATE for window in other.windows]
    spans = joined(filter(None, said))
    rest = (part for part in reason.windows if not (part and any(w.covers(part) for w in spans)))
    return None in said or not list(rest)


def _of_its_last_write(view: View, dataset: Name) -> _Reason:
    """With nothing against it, it is still good only on a check's word, or a person's."""
    write = view.snapshot.write_history.latest(dataset)
    if view.graph.facts(dataset).is_dropped:
        return _Reason(Mark.UNCHECKED, "it has been dropped")
    if write is None:
        return _Reason(Mark.UNCHECKED, "no write of it has been seen")
    if not (gate := Gate(view.snapshot).ask(dataset, None, None, view.now)).is_open:
        return _Reason(Mark.UNCHECKED, gate.reason)
    which = f"its last write, at {show_time(write.at, view.zone)}"
    findings = [finding for finding in write.findings if finding.in_contract]
    if write.released_by:
        return _Reason(Mark.GOOD, f"{write.released_by} has vouched for {which}")
    if doubts := write.errors or write.breaches:
        return _Reason(Mark.UNCHECKED, f"{which}: {describe(doubts[0])}")
    if not (passed := sorted({finding.check for finding in findings if finding.is_verdict})):
        is_learning = any(finding.status is Status.LEARNING for finding in findings)
        why = ": its checks are still learning" if is_learning else ""
        return _Reason(Mark.UNCHECKED, f"no check has judged {which}{why}")
    said = [f"{which}, passed {', '.join(passed)}"]
    said += [f"it warned: {describe(found)}" for found in findings if found.is_off][:1]
    if unjudged := sorted({finding.check for finding in findings}.difference(passed)):
        said.append(f"not judged by {', '.join(unjudged)}")
    if not _has_deadline(view, dataset):
        said.append("nothing checks that it is on time")
    return _Reason(Mark.GOOD, "; ".join(said))


def _document(reasons: Iterable[_Reason]) -> TrustJson:
    order = list(Mark)
    listed: list[ReasonJson] = [
        {
            "mark": mark.value,
            "detail": detail,
            "windows": []
            if None in windows
            else [w.to_json() for w in joined(filter(None, windows))],
            "incident": incident,
        }
        for mark, detail, incident, windows in sorted(reasons, key=lambda r: order.index(r.mark))
    ]
    return {"mark": listed[0]["mark"], "reasons": listed}
