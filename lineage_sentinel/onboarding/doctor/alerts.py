"""Checks that cannot run, and faults that would page nobody."""

from collections.abc import Iterable, Iterator

from lineage_sentinel.alerting.routing import receivers_for, team_of
from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import MONITOR
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.severity import Severity, Tier
from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health, Paste, such_as
from lineage_sentinel.reports.coverage import USUAL_PERIOD
from lineage_sentinel.reports.dead_alerts import Dead, dead_alerts
from lineage_sentinel.reports.partition_columns import partitions_to_add
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.reports.watching import Watching
from lineage_sentinel.store.view import View


def idle_checks(view: View, seen: list[Name]) -> Iterator[Diagnosis]:
    stored = [name for name in seen if not view.graph.facts(name).is_ephemeral]
    lacking = {name: checks for name in stored if (checks := _need_a_warehouse(name, view))}
    namespaces = view.graph.namespaces()
    unused = sorted(view.catalog.rules.warehouses - namespaces)
    if lacking:
        yield _no_warehouse(lacking, unused)
    elif unused and seen:
        summary = f"warehouses whose namespace no event uses: {len(unused):,}"
        details = [f"{namespace}{did_you_mean(namespace, namespaces)}" for namespace in unused]
        fix = "Write each namespace under `warehouses` as the events do."
        yield Diagnosis("checks", Health.DOUBTFUL, summary, details, fix)
    if dead := _dead(view, [name for name in stored if name not in lacking]):
        summary = f"alerts that cannot fire as things stand: {len(dead):,}"
        names = Namesakes(view.graph.datasets)
        details = [f"{alert.shown(names)} ({alert.check}): {alert.detail}" for alert in dead]
        fix = "Mend each or remove it. `lineage-sentinel check DATASET` tries a dataset's checks."
        yield Diagnosis("dead", Health.DOUBTFUL, summary, details, fix)


def _need_a_warehouse(dataset: Name, view: View) -> list[str]:
    """The dataset's checks that cannot run, since it has no warehouse."""
    if stored_as(dataset, view.catalog):
        return []
    watching, writes = Watching(view.snapshot, dataset), view.snapshot.write_history.recent(dataset)
    contract = watching.contract
    lacking = ["suite"] if contract.suite else []
    if contract.freshness and contract.freshness.column:
        lacking.append("freshness")
    for check, _ in promised_checks(contract):
        if check.name == MONITOR or contract.monitors(check.name):
            continue
        if not (watching.events_give(check.name) if writes else check.is_met_by):
            lacking.append(check.name)
    return [*lacking, "monitor: auto"] if contract.monitor == "auto" else lacking


def monitors(view: View, seen: list[Name]) -> Iterator[Diagnosis]:
    snapshot, catalog = view.snapshot, view.catalog
    existing = [
        name for name in sorted(seen, key=catalog.tier) if not view.graph.facts(name).is_dropped
    ]
    blind = [name for name in existing if _lacks_rows(name, snapshot)]
    if blind:
        summary = f"tables under `light` whose rows nothing counts: {len(blind):,}"
        fix = "Their events give no count. Give their namespace a warehouse: only metadata is read."
        paste = Paste("sentinel.yml", "warehouses", _urls_for(blind))
        yield Diagnosis("monitors", Health.DOUBTFUL, summary, list(map(str, blind)), fix, paste)
    if columns := partitions_to_add(existing, snapshot):
        summary = f"tables that `auto` scans whole at each write: {len(columns):,}"
        details = [f"{name}: {column} may date its rows" for name, column in columns.items()]
        fix = "With `partition_by`, only the days written are scanned, and its past is learned."
        entries = [{"name": name.name, "partition_by": column} for name, column in columns.items()]
        paste = Paste("expectations/", "datasets", entries)
        yield Diagnosis("partitions", Health.DOUBTFUL, summary, details, fix, paste)


def _lacks_rows(dataset: Name, snapshot: Snapshot) -> bool:
    watching = Watching(snapshot, dataset)
    if watching.contract.monitor != "light" or not watching.contract.monitors("volume"):
        return False
    if watching.is_stored or snapshot.graph.facts(dataset).is_view:
        return False
    is_yet_to_land = snapshot.graph.writers(dataset) and not snapshot.write_history.recent(dataset)
    return not is_yet_to_land and not watching.can_run("volume")


def _urls_for(datasets: Iterable[Name]) -> dict[str, str]:
    urls = {}
    for number, namespace in enumerate(sorted({name.namespace for name in datasets}), start=1):
        urls[namespace] = "${WAREHOUSE_URL}" if number == 1 else f"${{WAREHOUSE_URL_{number}}}"
    return urls


def _no_warehouse(lacking: dict[Name, list[str]], unused: list[str]) -> Diagnosis:
    fix = "Give their namespace a read-only SQLAlchemy URL."
    if unused:
        fix += f" No event uses {such_as(unused)} under `warehouses`: is it the same one?"
    summary = f"datasets with checks that need a warehouse, and have none: {len(lacking):,}"
    details = [f"{name} in {name.namespace}: {', '.join(lacking[name])}" for name in lacking]
    paste = Paste("sentinel.yml", "warehouses", _urls_for(lacking))
    return Diagnosis("checks", Health.BROKEN, summary, details, fix, paste)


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
    names = {dataset.name for dataset in asked}  # entries that match nothing have their own finding
    dead = dead_alerts(context, (Watching(snapshot, dataset) for dataset in asked))
    return [alert for alert in dead if alert.name in names or alert.why == "silenced"]


def paging(snapshot: Snapshot, seen: list[Name]) -> Iterator[Diagnosis]:
    catalog, rules = snapshot.catalog, snapshot.catalog.rules
    if snapshot.state.head.shadow:
        fix = "Remove `shadow` from sentinel.yml once you trust its pages."
        yield Diagnosis("routing", Health.DOUBTFUL, "shadow mode is on: nobody is paged", fix=fix)
    if seen and not _can_page(rules):
        graph = snapshot.graph.datasets
        last = max(seen, key=lambda name: (not graph.succ[name], len(graph.pred[name])))
        summary = "no consumer is T0 or T1, so no fault will page anyone"
        fix = "Declare what your customers read, such as this."
        app = {"name": "app", "tier": "T0", "reads": [last.name]}
        paste = Paste("routing/", "consumers", [app])
        yield Diagnosis("routing", Health.DOUBTFUL, summary, fix=fix, paste=paste)
    stored = (name for name in seen if not snapshot.graph.facts(name).is_ephemeral)
    vital = [name for name in stored if catalog.tier(name) is Tier.T0]
    yield from _unowned(catalog, vital)
    yield from _console_only(rules, {team_of(name, catalog) or "" for name in vital})
    bare = [dataset.name for dataset in vital if not catalog.contract(dataset).runbook]
    if bare and not rules.runbooks:
        summary = f"datasets on a T0 path with no runbook: {len(bare):,}"
        fix = "Give each a `runbook`, or give all of them one address."
        paste = Paste("sentinel.yml", "runbooks", {"default": "https://wiki.example.com/{class}"})
        yield Diagnosis("runbooks", Health.DOUBTFUL, summary, bare, fix, paste)


def _can_page(rules: Rules) -> bool:
    tiers = (rules.default_tier, *(consumer.tier for consumer in rules.consumers))
    return min(tiers) <= Tier.T1 or any(Severity.P1 in e.severity.values() for e in rules.datasets)


def _unowned(catalog: Catalog, vital: list[Name]) -> Iterator[Diagnosis]:
    teams, fallback = catalog.rules.teams, catalog.rules.fallback_team
    unowned = {name: owner for name in vital if (owner := catalog.owner(name)) not in teams}
    if not unowned or len(teams) == 1:  # a sole team answers for everything
        return
    health = Health.BROKEN if teams and not fallback else Health.DOUBTFUL
    summary = f"datasets on a T0 path that no team owns: {len(unowned):,}"
    details = [f"{n}: its owner {who} is no team" if who else n.name for n, who in unowned.items()]
    otherwise = "Or set `fallback_team`, or its page may reach nobody."
    if fallback:
        otherwise = f"Until then {fallback} is paged."
    fix = f"Give each its owner: a team under routing/. {otherwise}"
    team = fallback or next(iter(teams), "data")
    paste = Paste("expectations/", "datasets", [{"name": n.name, "owner": team} for n in unowned])
    yield Diagnosis("owners", health, summary, details, fix, paste)


def _console_only(rules: Rules, teams: set[str]) -> Iterator[Diagnosis]:
    paged = {team: receivers_for(team, Severity.P1, rules) for team in teams & rules.teams.keys()}
    if unheard := [team for team in sorted(paged) if not rules.reach_someone(paged[team])]:
        summary = f"teams on a T0 path whose pages go only to the console: {len(unheard):,}"
        fix = "Add a receiver that wakes someone, and name it as the team's `page`."
        pagerduty = {"type": "pagerduty", "routing_key": "${PD_KEY}"}
        paste = Paste("routing/", "receivers", {"pagerduty": pagerduty})
        yield Diagnosis("routing", Health.DOUBTFUL, summary, unheard, fix, paste)
