"""Finding a dataset, and its history: each check's verdicts and thresholds, and the runs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypedDict

from lineage_sentinel.checks.expectation import SHARE
from lineage_sentinel.checks.freshness import as_reported, calendar_of
from lineage_sentinel.checks.landings.learned import landing_finding
from lineage_sentinel.checks.monitor.metrics import RULES
from lineage_sentinel.checks.wording import title
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric
from lineage_sentinel.model.incidents import incident_label
from lineage_sentinel.model.measurements import SUITE
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.writes import Write
from lineage_sentinel.queries.documents import FindingJson, finding_document, instant
from lineage_sentinel.queries.paging import page_of
from lineage_sentinel.queries.watched import first_seen, watched_since
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.verdicts import ROW_FAULTS

MOST_FOUND = 100
MOST_WRITES = 90
_LOOK_BACKS = (DAY, 7 * DAY, 30 * DAY, 90 * DAY)
_SHARES = ("null_rate", "duplicates", "references", "precision")
_MONITORED_SHARES = {Metric.VANISHED, *(name for name in RULES if RULES[name].unit is SHARE)}
_Sides = tuple[float | None, float | None]
_NONE: _Sides = (None, None)


class FoundDatasetJson(NameJson):
    tier: str
    owner: str | None
    written_at: str | None
    incidents: list[str]


LimitsJson = TypedDict(
    "LimitsJson", {"warn_at": list[float | None], "critical_at": list[float | None]}
)
FoundJson = TypedDict("FoundJson", {"total": int, "page": int, "datasets": list[FoundDatasetJson]})
LateJson = TypedDict("LateJson", {"incident": str, "since": str, "until": str | None})


class FreshnessJson(TypedDict):
    status: str
    detail: str
    late: list[LateJson]
    since: str | None  # from when it was watched, if that is less than 90 days ago


class PointJson(FindingJson, LimitsJson):
    at: str


SeriesJson = TypedDict(
    "SeriesJson", {"title": str, "promised": bool, "unit": str, "points": list[PointJson]}
)


class RunJson(TypedDict):
    job: NameJson
    started_at: str
    seconds: int | None
    state: str
    error: str | None


class HistoryJson(TypedDict):
    dataset: NameJson
    runbook: str | None
    incidents: list[str]
    freshness: FreshnessJson | None
    checks: list[SeriesJson]
    runs: list[RunJson]


def find_datasets(view: View, words: str = "", page: int = 1) -> FoundJson:
    """Each word must be in the name, or be the namespace. Exact and breached names come first."""
    graph, catalog, wanted = view.graph, view.catalog, words.lower().split()
    broken = _incidents_by_dataset(view)
    found = [
        name
        for name in view.own_datasets
        if all(word in name.name.lower() or word == name.namespace.lower() for word in wanted)
    ]
    found.sort(
        key=lambda name: ([name.name.lower()] != wanted, name not in broken, name.name, name)
    )
    page, shown = page_of(found, page, MOST_FOUND)
    return {
        "total": len(found),
        "page": page,
        "datasets": [
            {
                **name.to_json(),
                "tier": catalog.tier(name).value,
                "owner": catalog.owner(name),
                "written_at": instant(graph.facts(name).written_at),
                "incidents": broken.get(name, []),
            }
            for name in shown
        ],
    }


def dataset_history(view: View, dataset: Name) -> HistoryJson:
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
    """At least `wanted` writes before `end`, if there are so many, and all since. Oldest first."""
    for look_back in _LOOK_BACKS:
        writes = view.snapshot.write_history.since(dataset, end - look_back)
        if sum(write.at <= end for write in writes) >= wanted:
            break
    return writes


def check_histories(
    view: View, dataset: Name, writes: Sequence[Write], only: str | None = None
) -> list[SeriesJson]:
    """`only` is a finding's key. Checks that are off now come first, then those promised."""
    contract = view.catalog.contract(dataset)
    series: dict[str, list[tuple[datetime, Finding]]] = {}
    for write in writes:
        for finding in write.findings:
            if only in (None, finding.key):
                series.setdefault(finding.key, []).append((write.at, finding))
    for key, points in series.items():
        if any(found.check == MONITOR and found.is_off and is_share(found) for _, found in points):
            # While it was quiet, its verdict was stored with another column's, and with no number.
            series[key] = [(write.at, found) for write in writes if (found := write.finding(key))]

    def rank(points: list[tuple[datetime, Finding]]) -> tuple[bool, ...]:
        latest = points[-1][1]
        is_off_now = latest.is_off and points[-1][0] == writes[-1].at
        return not latest.in_contract, not is_off_now, latest.value is None

    return [
        {
            "title": title(points[-1][1]),
            "promised": points[-1][1].in_contract,
            "unit": "share" if is_share(points[-1][1]) else "number",
            "points": [
                {"at": at.isoformat(), **finding_document(point), **limits(view, contract, point)}
                for at, point in points
            ],
        }
        for points in sorted(series.values(), key=rank)
    ]


def latest_runs(view: View, dataset: Name) -> list[RunJson]:
    """The few tries that the engine keeps of each job that writes it, newest first."""
    tries = [(attempt, job) for job, _ in view.graph.writers(dataset) for attempt in job.tries]
    return [
        {
            "job": job.name.to_json(),
            "started_at": attempt.started.isoformat(),
            "seconds": round(attempt.duration.total_seconds()) if attempt.ended else None,
            "state": attempt.outcome.value if attempt.outcome else "running",
            "error": attempt.error,
        }
        for attempt, job in sorted(tries, key=lambda pair: pair[0].started, reverse=True)
    ]


def _freshness(view: View, dataset: Name) -> FreshnessJson | None:
    """Its verdict now, and each time that it was late, newest first."""
    graph = view.graph
    calendar = calendar_of(dataset, view.catalog)
    finding = landing_finding(dataset, view.catalog, view.now)
    if calendar is not None:
        finding = as_reported(dataset, calendar, view.now, view.catalog)
    if finding is None:
        return None
    names = set(graph.spellings(dataset))
    by_start: dict[datetime, LateJson] = {
        breach.since: {
            "incident": incident_label(incident.merged_into or incident.id),
            "since": breach.since.isoformat(),
            "until": instant(breach.until or incident.resolved_at),
        }
        for incident in view.history.incidents(view.now - _LOOK_BACKS[-1])
        for breach in incident.affected
        if breach.dataset in names
        and breach.finding.fault is Fault.LATE
        and not breach.finding.forecast
    }
    late = [by_start[since] for since in sorted(by_start, reverse=True)]
    watched = max(filter(None, (watched_since(view), first_seen(view, dataset))))
    since = min([watched, *by_start])
    return {
        "status": finding.status.value,
        "detail": finding.detail,
        "late": late,
        "since": instant(since if since > view.now - _LOOK_BACKS[-1] else None),
    }


def _incidents_by_dataset(view: View) -> dict[Name, list[str]]:
    found: dict[Name, set[int]] = {}
    for breach in view.state.breaches.values():
        for cause in breach.causes:
            if cause.incident:
                for name in (breach.dataset, cause.dataset):
                    found.setdefault(name, set()).add(cause.incident)
    return {name: list(map(incident_label, sorted(ids))) for name, ids in found.items()}


def is_share(finding: Finding) -> bool:
    if finding.check == MONITOR:
        return finding.name in _MONITORED_SHARES
    if finding.check != SUITE:
        return finding.check in _SHARES
    kind = (finding.name or "").partition("#")[0]
    return kind.endswith(tuple(ROW_FAULTS)) and "_distinct_values_" not in kind


def limits(view: View, contract: Contract, finding: Finding) -> LimitsJson:
    """A check's thresholds in the unit of its value, for a chart: [low, high], or None for none."""
    rules = {rule.name: rule for rule in contract.rules or ()}
    if finding.check == SUITE:
        warns, breaches = _of_expectation(view, contract, finding)
    elif finding.check == "rules" and (rule := rules.get(finding.name or "")):
        warns, breaches = (rule.warn_min, rule.warn_max), (rule.min, rule.max)
    else:
        warns, breaches = _around_baseline(contract, finding)
    return {"warn_at": list(warns), "critical_at": list(breaches)}


def _of_expectation(view: View, contract: Contract, finding: Finding) -> tuple[_Sides, _Sides]:
    """Read from today's suite, since a finding stores its limits only as text."""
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
        if settings and settings.drop_critical is not None:  # a finding has only one side's limit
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
