"""How urgent a breach is."""

from lineage_sentinel.checks.classes import alert_class
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.severity import AlertClass, Severity, Tier

_P1, _P2, _P3 = Severity
_BY_TIER = {
    AlertClass.FRESHNESS: (_P1, _P1, _P2, _P3),
    AlertClass.OUTCOME: (_P1, _P1, _P2, _P3),
    AlertClass.VOLUME: (_P1, _P2, _P2, _P3),
    AlertClass.CONTRACT: (_P1, _P2, _P2, _P3),
    AlertClass.MECHANICS: (_P2, _P2, _P2, _P3),
}
_COLUMN = {tier: index for index, tier in enumerate(Tier)}


def severity_of(breach: Breach, catalog: Catalog) -> Severity:
    if breach.severity is not None:
        return breach.severity
    stated = catalog.contract(breach.dataset).severity
    column = _COLUMN[catalog.tier(breach.dataset)]
    kind = alert_class(breach.finding)
    if kind in stated:
        return stated[kind]
    own = _BY_TIER[kind][column]
    if_late = stated.get(AlertClass.FRESHNESS) or _BY_TIER[AlertClass.FRESHNESS][column]
    return if_late if if_late < own and _holds_back(breach, catalog) else own


def _holds_back(breach: Breach, catalog: Catalog) -> bool:
    """A quarantine makes readers late once it has turned one away, or a view serves old data."""
    if breach.write is None:
        return False
    names = catalog.graph.spellings(breach.dataset)
    holds = [hold for name in names for hold in catalog.state.holds.get(name, ())]
    is_served_stale = bool(holds) and catalog.contract(breach.dataset).trusted is not None
    return is_served_stale or any(hold.holds_back for hold in holds)
