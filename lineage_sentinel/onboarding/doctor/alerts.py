"""Checks that cannot run, and faults that would page nobody."""

from collections.abc import Iterator

from lineage_sentinel.alerting.routing import receivers_for, team_of
from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.measurements import NUMBER_SOURCES
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity, Tier
from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health, Paste, such_as
from lineage_sentinel.reports.coverage import USUAL_PERIOD
from lineage_sentinel.reports.dead_alerts import Dead, dead_alerts
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.store.view import View


def idle_checks(view: View, seen: list[Name]) -> Iterator[Diagnosis]:
    snapshot = view.snapshot
    stored = [one for one in seen if not snapshot.graph.facts(one).is_ephemeral]
    lacking = {one: checks for one in stored if (checks := _lacking_a_warehouse(one, snapshot))}
    unused = sorted(snapshot.catalog.rules.warehouses - snapshot.graph.namespaces())
    if lacking:
        yield _no_warehouse(lacking, unused)
    elif unused and seen:
        yield Diagnosis(
            "checks",
            Health.DOUBTFUL,
            f"warehouses whose namespace no event uses: {len(unused):,}",
            [f"{one}{did_you_mean(one, snapshot.graph.namespaces())}" for one in unused],
            "Write each namespace under `warehouses` as the events do.",
        )
    if dead := _dead(view, [one for one in stored if one not in lacking]):
        yield Diagnosis(
            "dead",
            Health.DOUBTFUL,
            f"alerts that cannot fire as things stand: {len(dead):,}",
            [f"{one.dataset} ({one.check}): {one.detail}" for one in dead],
            "Mend each or remove it. `lineage-sentinel check DATASET` tries a dataset's checks.",
        )


def _lacking_a_warehouse(dataset: Name, snapshot: Snapshot) -> list[str]:
    if stored_as(dataset, snapshot.catalog):
        return []
    contract, writes = snapshot.catalog.contract(dataset), snapshot.write_history.recent(dataset)
    given = [w.measurements[one] for w in writes for one in NUMBER_SOURCES if one in w.measurements]
    judged = {finding.check for write in writes for finding in write.findings if finding.is_verdict}
    lacking = ["suite"] if contract.suite else []
    if contract.freshness and contract.freshness.column:
        lacking.append("freshness")
    for check, settings in promised_checks(contract):
        meets = check.is_met_by
        events_may_do = meets and (not writes or any(meets(settings, one) for one in given))
        if not events_may_do and check.name not in judged:
            lacking.append(check.name)
    return lacking


def _no_warehouse(lacking: dict[Name, list[str]], unused: list[str]) -> Diagnosis:
    namespaces = sorted({one.namespace for one in lacking})
    urls = {
        namespace: f"${{WAREHOUSE_URL{f'_{number}' if number > 1 else ''}}}"
        for number, namespace in enumerate(namespaces, start=1)
    }
    fix = "Give their namespace a read-only SQLAlchemy URL."
    if unused:
        fix += f" No event uses {such_as(unused)} under `warehouses`: is it the same one?"
    return Diagnosis(
        "checks",
        Health.BROKEN,
        f"datasets with checks that need a warehouse, and have none: {len(lacking):,}",
        [f"{one.name} in {one.namespace}: {', '.join(checks)}" for one, checks in lacking.items()],
        fix,
        Paste("sentinel.yml", "warehouses", urls),
    )


def _dead(view: View, datasets: list[Name]) -> list[Dead]:
    snapshot = view.snapshot
    # A replay asks no warehouse, and a job that has started has a write still to come.
    asked = [
        dataset
        for dataset in datasets
        if snapshot.state.head.live or not stored_as(dataset, snapshot.catalog)
        if snapshot.write_history.recent(dataset) or not snapshot.graph.writers(dataset)
    ]
    period = Window(max(view.now - USUAL_PERIOD, EPOCH), view.now)
    context = ReportContext(view.project, view.database, snapshot, view.now, period)
    names = {one.name for one in asked}  # entries that match nothing have their own finding
    return [
        one for one in dead_alerts(context, asked) if one.dataset in names or one.why == "silenced"
    ]


def paging(snapshot: Snapshot, seen: list[Name]) -> Iterator[Diagnosis]:
    catalog, rules = snapshot.catalog, snapshot.catalog.rules
    if snapshot.state.head.shadow:
        fix = "Remove `shadow` from sentinel.yml once you trust its pages."
        yield Diagnosis("routing", Health.DOUBTFUL, "shadow mode is on: nobody is paged", fix=fix)
    if seen and not _can_page(rules):
        yield _no_consumer(snapshot, seen)
    stored = (one for one in seen if not snapshot.graph.facts(one).is_ephemeral)
    vital = [one for one in stored if catalog.tier(one) is Tier.T0]
    yield from _unowned(snapshot, vital)
    yield from _console_only(rules, {team_of(one, catalog) or "" for one in vital})
    if not rules.runbooks and (bare := [one for one in vital if not catalog.contract(one).runbook]):
        yield Diagnosis(
            "runbooks",
            Health.DOUBTFUL,
            f"datasets on a T0 path with no runbook: {len(bare):,}",
            [one.name for one in bare],
            "Give each a `runbook`, or give all of them one address.",
            Paste("sentinel.yml", "runbooks", {"default": "https://wiki.example.com/{class}"}),
        )


def _can_page(rules: Rules) -> bool:
    tiers = (rules.default_tier, *(consumer.tier for consumer in rules.consumers))
    return min(tiers) <= Tier.T1 or any(Severity.P1 in e.severity.values() for e in rules.datasets)


def _no_consumer(snapshot: Snapshot, seen: list[Name]) -> Diagnosis:
    graph = snapshot.graph.datasets
    last = max(seen, key=lambda one: (not graph.succ[one], len(graph.pred[one])))
    return Diagnosis(
        "routing",
        Health.DOUBTFUL,
        "no consumer is T0 or T1, so no fault will page anyone",
        fix="Declare what your customers read, such as this.",
        paste=Paste("routing/", "consumers", [{"name": "app", "tier": "T0", "reads": [last.name]}]),
    )


def _unowned(snapshot: Snapshot, vital: list[Name]) -> Iterator[Diagnosis]:
    catalog, rules = snapshot.catalog, snapshot.catalog.rules
    unowned = [one for one in vital if catalog.owner(one) not in rules.teams]
    if not unowned or len(rules.teams) == 1:  # a sole team answers for everything
        return
    is_lost = rules.teams and not rules.fallback_team
    team = rules.fallback_team or next(iter(rules.teams), "data")
    fix = "Give each its owner: a team under routing/."
    yield Diagnosis(
        "owners",
        Health.BROKEN if is_lost else Health.DOUBTFUL,
        f"datasets on a T0 path that no team owns: {len(unowned):,}",
        [_with_owner(one, catalog.owner(one)) for one in unowned],
        f"{fix} Until then {rules.fallback_team} is paged."
        if rules.fallback_team
        else f"{fix} Or set `fallback_team`, or its page may reach nobody.",
        Paste("expectations/", "datasets", [{"name": one.name, "owner": team} for one in unowned]),
    )


def _with_owner(dataset: Name, owner: str | None) -> str:
    return f"{dataset}: its owner {owner} is no team" if owner else dataset.name


def _console_only(rules: Rules, teams: set[str]) -> Iterator[Diagnosis]:
    paged = {team: receivers_for(team, Severity.P1, rules) for team in teams & rules.teams.keys()}
    if unheard := [team for team in sorted(paged) if not rules.reach_someone(paged[team])]:
        yield Diagnosis(
            "routing",
            Health.DOUBTFUL,
            f"teams on a T0 path whose pages go only to the console: {len(unheard):,}",
            unheard,
            "Add a receiver that wakes someone, and name it as the team's `page`.",
            Paste(
                "routing/",
                "receivers",
                {"pagerduty": {"type": "pagerduty", "routing_key": "${PD_KEY}"}},
            ),
        )
