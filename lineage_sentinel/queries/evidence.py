"""What an incident rests on: the graph below its root, and the measurement that failed."""

from collections import deque
from itertools import pairwise
from typing import TypedDict

from lineage_sentinel.alerting.message import chain_of
from lineage_sentinel.checks.wording import headline
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.model.incidents import Affected, Incident
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.queries import datasets
from lineage_sentinel.queries.documents import ConsumerJson, consumer_document
from lineage_sentinel.store.view import View

_WRITES_BEFORE, _WRITES_AFTER = 30, 15


NodeJson = TypedDict(
    "NodeJson",
    {
        "dataset": NameJson,
        "from": int | None,
        "state": str,
        "on_evidence": bool,
        "severity": str | None,
        "note": str | None,
        "consumers": list[ConsumerJson],
    },
)


class MeasurementJson(datasets.SeriesJson):
    dataset: NameJson


class EvidenceJson(TypedDict):
    datasets: list[NodeJson]
    measurement: MeasurementJson | None
    runs: list[datasets.RunJson]


def incident_evidence(view: View, label: str) -> EvidenceJson:
    """`datasets` is a tree: each one's `from` is the index of its parent in the list."""
    incident, canonical = view.incident(label), view.graph.canonical
    root = canonical(incident.root.dataset)
    worst_first = sorted(incident.affected, key=lambda fault: (fault.severity, -fault.depth))
    faults = {canonical(breach.dataset): breach for breach in reversed(worst_first)}
    evidence = [chain_of(breach, incident, view.catalog) for breach in worst_first]
    steps = [
        (canonical(parent.dataset), canonical(child.dataset))
        for chain in evidence
        for parent, child in pairwise(chain)
        if not child.skipped
    ]
    notes = {link.dataset: link.note for chain in reversed(evidence) for link in chain}
    roots = list(dict.fromkeys(map(canonical, (root, *incident.roots))))
    parents, evident = _tree(view, roots, steps, list(faults))
    places = {name: place for place, name in enumerate(parents)}
    # A breach that a merge, a split or a person's resolve gave to another incident is not cleared.
    broken = {breach.dataset for breach in view.state.breaches.under(incident.id)}
    keys = ((canonical(entry.dataset), entry.finding.key) for entry in incident.affected)
    broken.update(key[0] for key in keys if view.state.breaches.get(key))

    def node(name: Name, parent: Name | None) -> NodeJson:
        fault = faults.get(name)
        state = "evidence" if name in evident else "downstream"
        if fault is not None:
            state = "breached" if name in broken else "cleared"
        return {
            "dataset": name.to_json(),
            "from": None if parent is None else places[parent],
            "state": "root" if name in roots else state,
            "on_evidence": name in evident,
            "severity": fault.severity.value if fault else None,
            "note": headline(fault.finding) if fault else notes.get(name),
            "consumers": list(map(consumer_document, view.catalog.readers(name))),
        }

    return {
        "datasets": [node(name, parent) for name, parent in parents.items()],
        "measurement": _measurement(view, incident, worst_first[:1]),
        "runs": datasets.latest_runs(view, root) if incident.root.is_lateness else [],
    }


def _tree(
    view: View, roots: list[Name], steps: list[tuple[Name, Name]], breached: list[Name]
) -> tuple[dict[Name, Name | None], set[Name]]:
    """Each dataset's parent, along evidence where there is any. The worst path comes first."""
    parents: dict[Name, Name | None] = dict.fromkeys(roots)
    above = dict(reversed([(child, parent) for parent, child in steps]))
    for parent, child in steps:
        # Where a long chain leaves links out, a shorter one has them.
        path = reachable([parent], lambda name: [] if name in parents else _listed(above.get(name)))
        parents.setdefault(path[-1], None)
        for upper, lower in pairwise([*reversed(path), child]):
            parents.setdefault(lower, upper)
    evident, below = set(parents), view.graph.datasets.succ
    waiting = deque(parents)
    while waiting:
        parent = waiting.popleft()
        for child in sorted(name for name in below.get(parent, ()) if name not in parents):
            parents[child] = parent
            waiting.append(child)
    return parents | {name: None for name in breached if name not in parents}, evident


def _listed(name: Name | None) -> list[Name]:
    return [name] if name else []


def _measurement(view: View, incident: Incident, worst: list[Affected]) -> MeasurementJson | None:
    """The history of the root's failing check around the breach, or else of the worst breach's."""
    root = incident.root
    if root.is_lateness:
        return None
    suspects = [] if root.inferred else [(root.dataset, root.finding, root.seen)]
    suspects += [(breach.dataset, breach.finding, breach.since) for breach in worst]
    for name, finding, seen in suspects:
        dataset = view.graph.canonical(name)
        writes = datasets.writes_leading_to(view, dataset, seen, _WRITES_BEFORE)
        shown = sum(write.at <= seen for write in writes)
        around = writes[max(shown - _WRITES_BEFORE, 0) : shown + _WRITES_AFTER]
        if found := datasets.check_histories(view, dataset, around, finding.key):
            return {"dataset": dataset.to_json(), **found[0]}
    return None
