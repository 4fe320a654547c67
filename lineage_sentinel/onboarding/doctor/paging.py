"""Whether a fault on the way to a customer would reach a person who knows what to do."""

from collections.abc import Iterator

from lineage_sentinel.alerting.routing import receivers_for, team_of
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity, Tier
from lineage_sentinel.onboarding.doctor.findings import Finding, Paste, Verdict


def paging(snapshot: Snapshot, seen: list[Name]) -> Iterator[Finding]:
    catalog, rules = snapshot.catalog, snapshot.catalog.rules
    if snapshot.state.head.shadow:
        fix = "Remove `shadow` from sentinel.yml once you trust its pages."
        yield Finding("routing", Verdict.DOUBTFUL, "shadow mode is on: nobody is paged", fix=fix)
    if seen and not _can_page(rules):
        yield _no_consumer(snapshot, seen)
    stored = (one for one in seen if not snapshot.graph.facts(one).is_ephemeral)
    vital = [one for one in stored if catalog.tier(one) is Tier.T0]
    yield from _unowned(snapshot, vital)
    yield from _console_only(rules, {team_of(one, catalog) or "" for one in vital})
    if not rules.runbooks and (bare := [one for one in vital if not catalog.contract(one).runbook]):
        yield Finding(
            "runbooks",
            Verdict.DOUBTFUL,
            f"datasets on a T0 path with no runbook: {len(bare):,}",
            [one.name for one in bare],
            "Give each a `runbook`, or give all of them one address.",
            Paste("sentinel.yml", "runbooks", {"default": "https://wiki.example.com/{class}"}),
        )


def _can_page(rules: Rules) -> bool:
    tiers = (rules.default_tier, *(one.tier for one in rules.consumers))
    return min(tiers) <= Tier.T1 or any(Severity.P1 in e.severity.values() for e in rules.datasets)


def _no_consumer(snapshot: Snapshot, seen: list[Name]) -> Finding:
    graph = snapshot.graph.datasets
    last = max(seen, key=lambda one: (not graph.succ[one], len(graph.pred[one])))
    return Finding(
        "routing",
        Verdict.DOUBTFUL,
        "no consumer is T0 or T1, so no fault will page anyone",
        fix="Declare what your customers read, such as this.",
        paste=Paste("routing/", "consumers", [{"name": "app", "tier": "T0", "reads": [last.name]}]),
    )


def _unowned(snapshot: Snapshot, vital: list[Name]) -> Iterator[Finding]:
    catalog, rules = snapshot.catalog, snapshot.catalog.rules
    unowned = [one for one in vital if catalog.owner(one) not in rules.teams]
    if not unowned or len(rules.teams) == 1:  # a sole team answers for everything
        return
    is_lost = rules.teams and not rules.fallback_team
    team = rules.fallback_team or next(iter(rules.teams), "data")
    fix = "Give each its owner: a team under routing/."
    yield Finding(
        "owners",
        Verdict.BROKEN if is_lost else Verdict.DOUBTFUL,
        f"datasets on a T0 path that no team owns: {len(unowned):,}",
        [_with_owner(one, catalog.owner(one)) for one in unowned],
        f"{fix} Until then {rules.fallback_team} is paged."
        if rules.fallback_team
        else f"{fix} Or set `fallback_team`, or its page may reach nobody.",
        Paste("expectations/", "datasets", [{"name": one.name, "owner": team} for one in unowned]),
    )


def _with_owner(dataset: Name, owner: str | None) -> str:
    return f"{dataset}: its owner {owner} is no team" if owner else dataset.name


def _console_only(rules: Rules, teams: set[str]) -> Iterator[Finding]:
    def is_heard(team: str) -> bool:
        kinds = map(rules.receivers.get, receivers_for(team, Severity.P1, rules))
        return any(kind and kind.type != "console" for kind in kinds)

    if unheard := [team for team in sorted(teams & rules.teams.keys()) if not is_heard(team)]:
        yield Finding(
            "routing",
            Verdict.DOUBTFUL,
            f"teams on a T0 path whose pages go only to the console: {len(unheard):,}",
            unheard,
            "Add a receiver that wakes someone, and name it as the team's `page`.",
            Paste(
                "routing/",
                "receivers",
                {"pagerduty": {"type": "pagerduty", "routing_key": "${PD_KEY}"}},
            ),
        )
