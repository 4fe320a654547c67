"""Checks that are declared and cannot run."""

from collections.abc import Iterator

from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.measurements import NUMBER_SOURCES
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH, Window
from lineage_sentinel.onboarding.doctor.findings import Finding, Paste, Verdict, such_as
from lineage_sentinel.reports.coverage import USUAL_PERIOD
from lineage_sentinel.reports.dead_alerts import Dead, dead_alerts
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.store.view import View


def idle_checks(view: View, seen: list[Name]) -> Iterator[Finding]:
    snapshot = view.snapshot
    stored = [one for one in seen if not snapshot.graph.facts(one).is_ephemeral]
    lacking = {one: checks for one in stored if (checks := _lacking_a_warehouse(one, snapshot))}
    unused = sorted(snapshot.catalog.rules.warehouses - snapshot.graph.namespaces())
    if lacking:
        yield _no_warehouse(lacking, unused)
    elif unused and seen:
        yield Finding(
            "checks",
            Verdict.DOUBTFUL,
            f"warehouses whose namespace no event uses: {len(unused):,}",
            [f"{one}{did_you_mean(one, snapshot.graph.namespaces())}" for one in unused],
            "Write each namespace under `warehouses` as the events do.",
        )
    if dead := _dead(view, [one for one in stored if one not in lacking]):
        yield Finding(
            "dead",
            Verdict.DOUBTFUL,
            f"alerts that cannot fire as things stand: {len(dead):,}",
            [f"{one.dataset} ({one.check}): {one.detail}" for one in dead],
            "Mend each or remove it. `lineage-sentinel check DATASET` tries a dataset's checks.",
        )


def _lacking_a_warehouse(dataset: Name, snapshot: Snapshot) -> list[str]:
    if stored_as(dataset, snapshot.catalog):
        return []
    contract, writes = snapshot.catalog.contract(dataset), snapshot.write_history.recent(dataset)
    given = [w.measurements[one] for w in writes for one in NUMBER_SOURCES if one in w.measurements]
    judged = {one.check for write in writes for one in write.findings if one.is_verdict}
    lacking = ["suite"] if contract.suite else []
    if contract.freshness and contract.freshness.column:
        lacking.append("freshness")
    for check, settings in promised_checks(contract):
        meets = check.is_met_by
        events_may_do = meets and (not writes or any(meets(settings, one) for one in given))
        if not events_may_do and check.name not in judged:
            lacking.append(check.name)
    return lacking


def _no_warehouse(lacking: dict[Name, list[str]], unused: list[str]) -> Finding:
    namespaces = sorted({one.namespace for one in lacking})
    urls = {
        namespace: f"${{WAREHOUSE_URL{f'_{number}' if number > 1 else ''}}}"
        for number, namespace in enumerate(namespaces, start=1)
    }
    fix = "Give their namespace a read-only SQLAlchemy URL."
    if unused:
        fix += f" No event uses {such_as(unused)} under `warehouses`: is it the same one?"
    return Finding(
        "checks",
        Verdict.BROKEN,
        f"datasets with checks that need a warehouse, and have none: {len(lacking):,}",
        [f"{one.name} in {one.namespace}: {', '.join(checks)}" for one, checks in lacking.items()],
        fix,
        Paste("sentinel.yml", "warehouses", urls),
    )


def _dead(view: View, datasets: list[Name]) -> list[Dead]:
    snapshot = view.snapshot
    # A replay asks no warehouse, and a job that has started has a write still to come.
    asked = [
        one
        for one in datasets
        if snapshot.state.head.live or not stored_as(one, snapshot.catalog)
        if snapshot.write_history.recent(one) or not snapshot.graph.writers(one)
    ]
    period = Window(max(view.now - USUAL_PERIOD, EPOCH), view.now)
    context = ReportContext(view.project, view.database, snapshot, view.now, period)
    names = {one.name for one in asked}  # entries that match nothing have their own finding
    return [
        one for one in dead_alerts(context, asked) if one.dataset in names or one.why == "silenced"
    ]
