"""Finding a dataset, and its history: each check's verdicts and thresholds, and the runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from lineage_sentinel.checks.freshness import calendar_of
from lineage_sentinel.checks.wording import title
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage import reads
from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.incidents import incident_label
from lineage_sentinel.model.measurements import SUITE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.writes import Write
from lineage_sentinel.queries.documents import Document, finding_document, instant
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.verdicts import ROW_FAULTS

MOST_FOUND = 100
MOST_WRITES = 90
_REACHES = (DAY, 7 * DAY, 30 * DAY, 90 * DAY)
_SHARES = ("null_rate", "duplicates", "references", "precision")
_Sides = tuple[float | None, float | None]
_NONE: _Sides = (None, None)


def find_datasets(view: View, words: str = "") -> Document:
    """Each word is part of the name, or the namespace. An exact name, then breaches, first."""
    graph, catalog, wanted = view.graph, view.catalog, words.lower().split()
    broken = _incidents_by_dataset(view)
    found = [
        name
        for name in graph.datasets
        if all(word in name.name.lower() or word == name.namespace.lower() for word in wanted)
    ]
    found.sort(key=lambda name: ([name.name.lower()] != wanted, name not in broken, name.name))
    return {
        "total": len(found),
        "datasets": [
            name.to_json()
            | {
                "tier": catalog.tier(name).value,
                "owner": catalog.owner(name),
                "written_at": instant(graph.facts(name).written_at),
                "incidents": broken.get(name, []),
            }
            for name in found[:MOST_FOUND]
        ],
    }


def dataset_history(view: View, dataset: Name) -> Document:
    writes = writes_leading_to(view, dataset, view.now, MOST_WRITES)[-MOST_WRITES:]
    return {
        "dataset": dataset.to_json(),
        "runbook": view.catalog.contract(dataset).runbook,
        "incidents": _incidents_by_dataset(view).get(dataset, []),
        "freshness": _freshness(view, dataset),
        "checks": check_histories(view, dataset, writes),
        "runs": latest_runs(view, dataset),
    }


def writes_leading_to(view: View, dataset: Name, end: datetime, wanted: int) -> list[Write]:
    """Oldest first, and on to the present. Looks back only as far as it takes to find enough."""
    for reach in _REACHES:
        writes = view.snapshot.write_history.since(dataset, end - reach)
        if sum(write.at <= end for write in writes) >= wanted:
            break
    return writes


def check_histories(
    view: View, dataset: Name, writes: Sequence[Write], only: str | None = None
) -> list[Document]:
    """`only` is a finding's key. Checks that are off now come first, then those promised."""
    contract = view.catalog.contract(dataset)
    series: dict[str, list[tuple[Write, Finding]]] = {}
    for write in writes:
        for finding in write.findings:
            if only in (None, finding.key):
                series.setdefault(finding.key, []).append((write, finding))

    def rank(points: list[tuple[Write, Finding]]) -> tuple[bool, ...]:
        latest = points[-1][1]
        return not latest.in_contract, not latest.is_off, latest.value is None

    return [
        {
            "title": title(points[-1][1]),
            "promised": points[-1][1].in_contract,
            "unit": "share" if is_share(points[-1][1]) else "number",
            "points": [
                {"at": instant(write.at), **finding_document(one), **limits(view, contract, one)}
                for write, one in points
            ],
        }
        for points in sorted(series.values(), key=rank)
    ]


def latest_runs(view: View, dataset: Name) -> list[Document]:
    """The few tries that the engine keeps of each job that writes it, newest first."""
    tries = [(one, job) for job, _ in view.graph.writers(dataset) for one in job.tries]
    return [
        {
            "job": job.name.to_json(),
            "started_at": instant(one.started),
            "seconds": round(one.duration.total_seconds()) if one.ended else None,
            "state": one.outcome.value if one.outcome else "running",
            "error": one.error,
        }
        for one, job in sorted(tries, key=lambda pair: pair[0].started, reverse=True)
    ]


def _freshness(view: View, dataset: Name) -> Document | None:
    """Its verdict now, and each time that it was late, newest first."""
    graph = view.graph
    calendar = calendar_of(dataset, view.catalog)
    if calendar is None:
        return None
    names = set(graph.spellings(dataset))
    spells = {
        one.since: {
            "incident": incident_label(incident.merged_into or incident.id),
            "since": instant(one.since),
            "until": instant(one.until or incident.resolved_at),
        }
        for incident in view.history.incidents(view.now - _REACHES[-1])
        for one in incident.affected
        if one.dataset in names and one.finding.fault is Fault.LATE and not one.finding.forecast
    }
    finding = calendar.judge(view.now, reads.fresh_at(dataset, graph))
    late = [spells[since] for since in sorted(spells, reverse=True)]
    return {"status": finding.status.value, "detail": finding.detail, "late": late}


def _incidents_by_dataset(view: View) -> dict[Name, list[str]]:
    found: dict[Name, set[int]] = {}
    for breach in view.state.breaches.values():
        for cause in breach.causes:
            for name in (breach.dataset, cause.dataset) if cause.incident else ():
                found.setdefault(name, set()).add(cause.incident or 0)
    return {name: list(map(incident_label, sorted(ids))) for name, ids in found.items()}


def is_share(finding: Finding) -> bool:
    if finding.check != SUITE:
        return finding.check in _SHARES
    kind = (finding.name or "").partition("#")[0]
    return kind.endswith(tuple(ROW_FAULTS)) and "_distinct_values_" not in kind


def limits(view: View, contract: Contract, finding: Finding) -> Document:
    """Each as [low, high]. None is no limit, or none known."""
    rules = {one.name: one for one in contract.rules or ()}
    if finding.check == SUITE:
        warns, breaches = _of_expectation(view, contract, finding)
    elif finding.check == "rules" and (rule := rules.get(finding.name or "")):
        warns, breaches = (rule.warn_min, rule.warn_max), (rule.min, rule.max)
    else:
        warns, breaches = _around_baseline(contract, finding)
    return {"warn_at": list(warns), "critical_at": list(breaches)}


def _of_expectation(view: View, contract: Contract, finding: Finding) -> tuple[_Sides, _Sides]:
    """By the suite as it is today: a finding keeps its limits only as words."""
    for entry in view.project.suites.get(contract.suite or "", {}).get("expectations", ()):
        arguments: dict[str, Any] = entry.get("kwargs") or {}
        if (entry.get("type"), arguments.get("column")) != (finding.name, finding.column):
            continue
        sides = _number(arguments.get("min_value")), _number(arguments.get("max_value"))
        if is_share(finding):
            mostly = _number(arguments.get("mostly", 1))
            sides = None, None if mostly is None else round(1 - mostly, 9)
        severity = str(entry.get("severity") or arguments.get("severity")).lower()
        return (sides, _NONE) if severity in ("warning", "info") else (_NONE, sides)
    return _NONE, _NONE


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


def _around_baseline(contract: Contract, finding: Finding) -> tuple[_Sides, _Sides]:
    usual, warn, critical = finding.baseline, finding.warn, finding.critical
    step = 1.0
    warns: _Sides = (None, warn)
    breaches: _Sides = (None, critical)
    if finding.check == "volume" and usual:
        step, warns, breaches = usual, (warn, warn), (critical, critical)
        settings = contract.volume
        if settings and settings.drop_critical is not None:  # a finding has only the side it fell
            fell = (finding.off or 0) < 0
            breaches = (critical, settings.critical) if fell else (settings.drop_critical, critical)
    elif finding.check == "drift" and finding.off and usual is not None:
        step = abs(((finding.value or 0) - usual) / finding.off)
        warns, breaches = (warn, warn), (critical, critical)
    elif finding.off is None or finding.check == "drift":
        return _NONE, _NONE

    def edges(below: float | None, above: float | None) -> _Sides:
        return (
            None if below is None else (usual or 0) - step * below,
            None if above is None else (usual or 0) + step * above,
        )

    return edges(*warns), edges(*breaches)
