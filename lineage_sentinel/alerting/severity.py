"""How urgent a breach is."""

from lineage_sentinel.checks.registry import alert_class
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.reads import readers_through_views
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import AlertClass, Severity, Tier
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause.thresholds import BLOCKED_AFTER

_P1, _P2, _P3 = Severity
_BY_TIER = {
    AlertClass.FRESHNESS: (_P1, _P1, _P2, _P3),
    AlertClass.OUTCOME: (_P1, _P1, _P2, _P3),
    AlertClass.VOLUME: (_P1, _P2, _P2, _P3),
    AlertClass.CONTRACT: (_P1, _P2, _P2, _P3),
    AlertClass.MECHANICS: (_P2, _P2, _P2, _P3),
}
_COLUMN = {tier: index for index, tier in enumerate(Tier)}


def severity_of(breach: Breach, snapshot: Snapshot) -> Severity:
    if breach.severity is not None:
        return breach.severity
    stated = snapshot.catalog.contract(breach.dataset).severity
    column = _COLUMN[_tier(breach, snapshot)]
    kind = alert_class(breach.finding)
    if kind not in stated and _blocks_a_customer(breach, snapshot):
        kind = AlertClass.OUTCOME
    if kind in stated:
        return stated[kind]
    own = _BY_TIER[kind][column]
    if breach.finding.is_only_unusual:
        own = max(own, _P2)
    if_late = stated.get(AlertClass.FRESHNESS) or _BY_TIER[AlertClass.FRESHNESS][column]
    return if_late if if_late < own and _makes_readers_late(breach, snapshot) else own


def _tier(breach: Breach, snapshot: Snapshot) -> Tier:
    """A table that nobody reads may be the only one with a test. The fault is then as urgent as
    the root that several such tables point to, and worth a ticket if it may reach a customer."""
    catalog = snapshot.catalog
    tiers = [catalog.tier(breach.dataset)]
    for cause in breach.causes:
        incident = snapshot.state.incidents.get(cause.incident) if cause.incident else None
        if cause.suspects and incident and incident.root.inferred:
            tiers.append(catalog.tier(incident.root.dataset))
        if any(catalog.tier(suspect.dataset) is Tier.T0 for suspect in cause.suspects):
            tiers.append(Tier.T2)
    return min(tiers)


def is_awaited_by_a_customer(table: Name, snapshot: Snapshot, *, in_part: bool = False) -> bool:
    """A T0 consumer reads it, perhaps through views, and no deadline would say that it is late.

    None would where only a part is awaited, as any other share meets the deadline.
    """
    catalog, graph = snapshot.catalog, snapshot.graph

    def unwatched(names: list[Name]) -> list[Name]:
        return [name for name in names if in_part or not catalog.contract(name).freshness]

    def views_of(name: Name) -> list[Name]:
        return unwatched([child for child in graph.children(name) if graph.facts(child).is_view])

    read = reachable(unwatched([table]), views_of)
    return any(consumer.tier is Tier.T0 for name in read for consumer in catalog.readers(name))


def _blocks_a_customer(breach: Breach, snapshot: Snapshot) -> bool:
    since = breach.unbuilt_since
    is_long = since is not None and since + BLOCKED_AFTER <= snapshot.state.now
    return is_long and (
        is_awaited_by_a_customer(breach.dataset, snapshot, in_part=bool(breach.shares))
        or _was_read_empty(breach.dataset, snapshot)
    )


def _was_read_empty(table: Name, snapshot: Snapshot) -> bool:
    """Its load failed after it was emptied, and a table on the way to a customer was built anyway.

    That one then meets its deadline, with nothing in it.
    """
    graph = snapshot.graph
    emptied = graph.facts(table).empty_since
    return emptied is not None and any(
        snapshot.catalog.tier(reader) is Tier.T0 and last.job and last.started > emptied
        for reader in readers_through_views(table, graph)
        if (last := snapshot.write_history.latest(reader))
    )


def _makes_readers_late(breach: Breach, snapshot: Snapshot) -> bool:
    """A quarantine does once it has turned one away, or a trusted view serves old data."""
    quarantine = Quarantine(snapshot)
    if breach.write is None or not quarantine.on(breach.dataset):
        return False
    has_view = snapshot.catalog.contract(breach.dataset).trusted is not None
    return has_view or quarantine.has_turned_away(breach.dataset)
