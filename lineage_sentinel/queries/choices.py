"""What the forms of a page offer to choose from."""

from typing import NamedTuple

from lineage_sentinel.checks.registry import CHECKS
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.quarantine.holds import holds_of
from lineage_sentinel.queries.quarantine import HeldTable, held_tables
from lineage_sentinel.store.view import View


class IncidentChoices(NamedTuple):
    held: list[HeldTable]
    acceptable: list[str]  # the checks at its root that can take a new level
    merge_into: list[
        tuple[str, NameJson]
    ]  # each other open incident, with its root; the newest first
    split_at: list[NameJson]


def incident_choices(view: View, label: str) -> IncidentChoices:
    incident = view.incident(label)
    if incident.merged_into:
        return IncidentChoices([], [], [], [])
    canonical, holds = view.graph.canonical, holds_of(incident, view.catalog)
    root = canonical(incident.root.dataset)
    others = sorted(view.state.incidents.live.items(), reverse=True) if incident.is_open else []
    return IncidentChoices(
        held_tables(view, (hold for hold in holds if view.owns(canonical(hold.dataset)))),
        acceptable_checks(view, root) if incident.is_broken_at(root) and view.owns(root) else [],
        [
            (other.label, other.root.dataset.to_json())
            for _, other in others
            if other.is_open and other is not incident and view.sees(other)
        ],
        [dataset.to_json() for dataset in splittable(view, incident)],
    )


def splittable(view: View, incident: Incident) -> list[Name]:
    """The tables that breach under it now, but for its only root."""
    if not incident.is_open:
        return []
    roots = {fault.dataset for fault in incident.root_faults}
    breached = {dataset for dataset, _ in view.state.breaches.keys_under(incident.id)}
    return sorted(dataset for dataset in breached if roots - {dataset} and view.owns(dataset))


def acceptable_checks(view: View, dataset: Name) -> list[str]:
    """Those that have a baseline, and were off in the last write of any of its shares."""
    measured = (
        write for write in view.snapshot.write_history.recent(dataset) if write.measurements
    )
    last = {share_of(write, view.catalog): write for write in measured}.values()
    findings = (finding for write in last for finding in write.findings)
    off = {finding.check for finding in findings if finding.is_off and finding.in_contract}
    return [name for name, check in CHECKS.items() if check.accept and name in off]
