"""Which team answers for an incident, and through which receivers."""

from datetime import timedelta
from typing import NamedTuple

from lineage_sentinel.config.routing import ReceiverKind, Team
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.changes import Touched
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity

CONSOLE = "console"


class Rung(NamedTuple):
    role: str
    after: timedelta  # the page
    receivers: tuple[str, ...]

    def __str__(self) -> str:
        return f"to the {self.role} ({', '.join(self.receivers)})"


def team_of(dataset: Name, catalog: Catalog) -> str | None:
    rules, owner = catalog.rules, catalog.owner(dataset)
    if owner in rules.teams:
        return owner
    sole = next(iter(rules.teams)) if len(rules.teams) == 1 else None
    return rules.fallback_team or sole or owner


def team_for(incident: Incident, catalog: Catalog) -> str | None:
    """The root's owner; failing that, whoever can be reached, so that the page is not lost."""
    teams, root = catalog.rules.teams, incident.root.dataset
    if catalog.owner(root) not in teams and incident.notified_severity and incident.team in teams:
        return incident.team  # a root with no owner is no reason to wake a second team
    if (own := team_of(root, catalog)) in teams:
        return own
    if not teams:
        return catalog.owner(root)
    worst_first = sorted(incident.affected, key=lambda entry: entry.severity)
    found = (team_of(entry.dataset, catalog) for entry in worst_first)
    return next((team for team in found if team in teams), catalog.owner(root))


def team_in_charge(incident: Incident, catalog: Catalog) -> str | None:
    return incident.team or team_of(catalog.graph.canonical(incident.root.dataset), catalog)


def routes(team: str | None, rules: Rules) -> Team:
    return rules.teams.get(team or "") or Team()


def receivers_for(team: str | None, severity: Severity, rules: Rules) -> tuple[str, ...]:
    own = routes(team, rules)
    if severity is Severity.P1:
        return own.page or own.ticket or (CONSOLE,)
    return own.ticket or (CONSOLE,)


def fallbacks_for(team: str | None, rules: Rules) -> tuple[str, ...]:
    """Where else a page can go when its own receivers cannot be reached."""
    own, first = routes(team, rules), receivers_for(team, Severity.P1, rules)
    return tuple(dict.fromkeys(name for name in (*own.secondary, *own.ticket) if name not in first))


def informed_of(incident: Incident, catalog: Catalog, touched: Touched) -> set[str]:
    """The teams that asked to know, and the owners of its other roots."""
    if touched.is_whole:
        roots, affected = incident.roots, [entry.dataset for entry in incident.affected]
    else:
        roots = [root for root in touched.roots if incident.has_broken_root(root)]
        affected = [key[0] for key in touched.breaches if incident.entry(key)]
    datasets = {incident.root.dataset, *roots, *affected}
    teams = {team for name in datasets for team in catalog.contract(name).inform or ()}
    teams.update(filter(None, map(catalog.owner, roots)))
    return teams.intersection(catalog.rules.teams) - {incident.team}


def ladder(team: str | None, rules: Rules) -> list[Rung]:
    """Empty where PagerDuty has the page and cannot tell us that it was acknowledged."""
    own = routes(team, rules)
    if is_left_to_pagerduty(team, rules):
        return []
    rungs = (
        Rung("secondary", own.escalate_after, own.secondary),
        Rung("manager", 2 * own.escalate_after, own.manager),
    )
    return [rung for rung in rungs if rung.receivers]


def rungs_left(incident: Incident, rules: Rules) -> list[Rung]:
    return ladder(incident.team, rules)[incident.escalations :]


def is_left_to_pagerduty(team: str | None, rules: Rules) -> bool:
    kinds = kinds_of(routes(team, rules).page, rules)
    return any(kind.escalates_unheard for kind in kinds.values())


def self_escalating(team: str | None, rules: Rules) -> list[str]:
    kinds = kinds_of(routes(team, rules).page, rules)
    return [name for name, kind in kinds.items() if kind.may_escalate]


def kinds_of(receivers: tuple[str, ...], rules: Rules) -> dict[str, ReceiverKind]:
    return {name: rules.receivers[name] for name in receivers if name in rules.receivers}


def emergency_receivers(rules: Rules) -> list[str]:
    """Who hears of a fault in the sentinel itself."""
    teams = [rules.teams[rules.fallback_team]] if rules.fallback_team else rules.teams.values()
    return sorted({name for team in teams for name in team.ticket}) or [CONSOLE]
