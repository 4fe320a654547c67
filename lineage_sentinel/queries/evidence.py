"""What an incident rests on: the graph below its root, and the measurement that failed."""

from collections import deque
from itertools import pairwise

from lineage_sentinel.checks.wording import headline
from lineage_sentinel.model.incidents import Affected, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.queries.datasets import check_histories, latest_runs, writes_leading_to
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.store.view import View

_WRITES_BEFORE, _WRITES_AFTER = 30, 15


def incident_evidence(view: View, label: str) -> Document:
    """`datasets` is a tree: each names the place in the list of the one that it is reached from."""
    incident, canonical = view.incident(label), view.graph.canonical
    root = canonical(incident.root.dataset)
    worst_first = sorted(incident.affected, key=lambda one: (one.severity, -len(one.chain)))
    faults = {canonical(one.dataset): one for one in reversed(worst_first)}
    chains = [[canonical(link.dataset) for link in one.chain] for one in worst_first]
    notes = {link.dataset: link.note for one in reversed(worst_first) for link in one.chain}
    roots = list(dict.fromkeys(map(canonical, (root, *incident.roots))))
    parents, evident = _tree(view, roots, chains, list(faults))
    places = {name: place for place, name in enumerate(parents)}
    broken = {one.dataset for one in view.state.breaches.under(incident.id)}

    def node(name: Name, parent: Name | None) -> Document:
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
            "consumers": [
                {"name": one.name, "tier": one.tier.value} for one in view.catalog.readers(name)
            ],
        }

    return {
        "datasets": [node(name, parent) for name, parent in parents.items()],
        "measurement": _measurement(view, incident, worst_first[:1]),
        "runs": latest_runs(view, root) if incident.root.is_lateness else [],
    }


def _tree(
    view: View, roots: list[Name], chains: list[list[Name]], breached: list[Name]
) -> tuple[dict[Name, Name | None], set[Name]]:
    """Each dataset's parent, along evidence where there is any. The worst path comes first."""
    parents: dict[Name, Name | None] = dict.fromkeys(roots)
    for chain in chains:
        for parent, child in pairwise(chain):
            parents.setdefault(parent, None)
            parents.setdefault(child, parent)
    evident, below = set(parents), view.graph.datasets.succ
    waiting = deque(parents)
    while waiting:
        parent = waiting.popleft()
        for child in sorted(one for one in below.get(parent, ()) if one not in parents):
            parents[child] = parent
            waiting.append(child)
    return parents | {name: None for name in breached if name not in parents}, evident


def _measurement(view: View, incident: Incident, worst: list[Affected]) -> Document | None:
    """The root's failing check around the time that it showed; failing that, the worst breach's."""
    root = incident.root
    suspects = [] if root.inferred else [(root.dataset, root.finding, root.seen)]
    suspects += [(one.dataset, one.finding, one.since) for one in worst]
    for name, finding, seen in [] if root.is_lateness else suspects:
        dataset = view.graph.canonical(name)
        writes = writes_leading_to(view, dataset, seen, _WRITES_BEFORE)
        shown = sum(write.at <= seen for write in writes)
        around = writes[max(shown - _WRITES_BEFORE, 0) : shown + _WRITES_AFTER]
        if found := check_histories(view, dataset, around, finding.key):
            return {"dataset": dataset.to_json(), **found[0]}
    return None
