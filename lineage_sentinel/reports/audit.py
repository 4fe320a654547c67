"""The page audit: what a quarter says of the checks, and of what consumers were served."""

from datetime import datetime, tzinfo
from statistics import median
from typing import Any, TypedDict

from lineage_sentinel.checks.check import percent
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.time import (
    DAY,
    HOUR,
    SECOND,
    Window,
    WindowJson,
    show_json_time,
    window_around,
)
from lineage_sentinel.queries.documents import ConsumerJson
from lineage_sentinel.reports.audit_checks import ChecksJson, audit_checks
from lineage_sentinel.reports.changes import Churn, LoosenedJson
from lineage_sentinel.reports.formats import first_few
from lineage_sentinel.reports.impact import ImpactPeriods, Tracer, hours_in
from lineage_sentinel.reports.report import Cell, Report, ReportContext

_CORRECTNESS_OVER = 30 * DAY
_MOST_MONTHS = 24
_MET = {True: "met", False: "missed", None: None}


class FoundByPersonJson(TypedDict):
    incident: str
    root: NameJson
    found_by: str | None
    hours_to_detect: float
    reason: str


class TrendJson(TypedDict):
    month: str
    incidents: int
    median_hours_to_detect: float | None
    median_consumers: float | None
    most_consumers: int | None
    consumer_hours: float


LateMonthJson = TypedDict(
    "LateMonthJson", {"month": str, "hours_late": float, "budget_spent": float | None}
)


class ServedJson(ConsumerJson):
    untainted: float
    correctness: float | None
    met: bool | None
    estimated: bool
    budget_hours: float | None
    freshness: list[LateMonthJson]


class AuditJson(ChecksJson):
    incidents: int
    found_by_people: list[FoundByPersonJson]
    loosened: list[LoosenedJson]
    trend: list[TrendJson]
    consumers: list[ServedJson]
    served_in: WindowJson  # the time that their shares are of
    estimated: list[str]


def audit(
    context: ReportContext, everything: list[Incident], ours: list[Incident], churn: Churn
) -> AuditJson:
    """A team's consumers suffer from other teams' incidents too, so `everything` is traced."""
    (start, end), months = context.period, _months(context)
    first = min(months.values()).start
    standing = (other for other in everything if not other.merged_into and other.root.since <= end)
    tracer = Tracer(context)
    impacts = tracer.trace_all([other for other in standing if (other.resolved_at or end) >= first])
    numbers = {incident.id for incident in ours}
    own = [impact for impact in impacts if impact.incident.id in numbers]
    opened = _opened_in(context.period, own)
    served = {name for impact in own for name in impact.periods}
    for dataset in filter(context.concerns, tracer.readers):
        served.update(reader.name for reader in tracer.readers[dataset])
    consumers = [reader for reader in context.catalog.rules.consumers if reader.name in served]
    consumers.sort(key=lambda consumer: (consumer.tier, consumer.name))
    lately = Window(min(max(end - _CORRECTNESS_OVER, context.watched_since), end - SECOND), end)
    return {
        "incidents": len(opened),
        "found_by_people": [_found(impact) for impact in opened if impact.incident.found_by],
        **audit_checks(context, everything),
        "loosened": churn.loosened(start),
        "trend": [_trend(name, month, own) for name, month in months.items()],
        "consumers": [_consumer(consumer, impacts, months, lately) for consumer in consumers],
        "served_in": lately.to_json(),
        "estimated": [impact.incident.label for impact in impacts if impact.is_estimate],
    }


def _months(context: ReportContext) -> dict[str, Window]:
    """Whole calendar months, since a budget is for one; the last ends with the period.

    None is from before the store was watching.
    """
    start, end = context.period
    start = max(start, min(context.watched_since, end - SECOND))
    months: dict[str, Window] = {}
    while end > start and len(months) < _MOST_MONTHS:
        first = window_around(end - datetime.resolution, "month", context.zone).start
        months[f"{first.astimezone(context.zone):%Y-%m}"] = Window(first, end)
        end = first
    return dict(reversed(months.items()))


def _opened_in(period: Window, impacts: list[ImpactPeriods]) -> list[ImpactPeriods]:
    return [impact for impact in impacts if period.start < impact.incident.opened_at <= period.end]


def _hours_to_detect(impact: ImpactPeriods) -> float:
    return round(max((impact.incident.opened_at - impact.bounds.onset) / HOUR, 0), 2)


def _found(impact: ImpactPeriods) -> FoundByPersonJson:
    incident = impact.incident
    return {
        "incident": incident.label,
        "root": incident.root.dataset.to_json(),
        "found_by": incident.found_by,
        "hours_to_detect": _hours_to_detect(impact),
        "reason": incident.root.finding.detail,
    }


def _trend(name: str, month: Window, impacts: list[ImpactPeriods]) -> TrendJson:
    opened = _opened_in(month, impacts)
    radii = [len(impact.periods) for impact in opened]
    harmed: dict[str, list[Window]] = {}
    for consumer, periods in (item for impact in impacts for item in impact.periods.items()):
        harmed.setdefault(consumer, []).extend(periods)
    return {
        "month": name,
        "incidents": len(opened),
        "median_hours_to_detect": median(map(_hours_to_detect, opened)) if opened else None,
        "median_consumers": median(radii) if radii else None,
        "most_consumers": max(radii, default=None),
        "consumer_hours": round(sum(hours_in(periods, month) for periods in harmed.values()), 2),
    }


def _consumer(
    consumer: Consumer, impacts: list[ImpactPeriods], months: dict[str, Window], lately: Window
) -> ServedJson:
    name, budget, target = consumer.name, consumer.freshness_budget, consumer.correctness
    late = [period for impact in impacts for period in impact.late.get(name, ())]
    harms = [impact for impact in impacts if hours_in(impact.wrong.get(name, ()), lately)]
    wrong = hours_in((period for impact in harms for period in impact.wrong[name]), lately)
    share = round(1 - wrong * HOUR / lately.width, 6)
    return {
        "name": name,
        "tier": consumer.tier,
        "untainted": share,
        "correctness": target,
        "met": None if target is None else share >= target,
        "estimated": any(impact.is_estimate for impact in harms),
        "budget_hours": budget / HOUR if budget else None,
        "freshness": [
            {
                "month": label,
                "hours_late": round(hours_in(late, month), 2),
                "budget_spent": round(hours_in(late, month) * HOUR / budget, 4) if budget else None,
            }
            for label, month in months.items()
        ],
    }


def lay_out_audit(report: Report[Any], audit: AuditJson, zone: tzinfo) -> None:
    _lay_out_checks(report, audit, zone)
    _lay_out_consumers(report, audit, zone)
    if audit["estimated"]:
        report.blocks.append(
            f"There were too many writes to trace for {first_few(audit['estimated'], 5)}. Every "
            "consumer downstream is counted for those, from the onset to the resolution."
        )


def _lay_out_checks(report: Report[Any], audit: AuditJson, zone: tzinfo) -> None:
    title = (
        f"Found by people: {len(audit['found_by_people']):,} of {audit['incidents']:,} incidents"
    )
    columns = ("Incident", "Dataset", "Found by", "Hours unseen", "What")
    table = report.table("found_by_people", title, columns)
    for found in audit["found_by_people"]:
        root, hours = report.names.shown(found["root"]), found["hours_to_detect"]
        table.add(found["incident"], root, found["found_by"], hours, found["reason"])

    columns = ("Check", "Stage", "Judged", "Failed", "Rate")
    table = report.table("failure_rates", "Failure rates", columns)
    for row in audit["failure_rates"]:
        table.add(row["check"], row["stage"], row["judged"], row["failed"], percent(row["rate"]))

    title = "Checks that have stopped failing: cured, or blind?"
    table = report.table(
        "stopped_failing", title, ("Dataset", "Check", "Failures", "Passing since")
    )
    for quiet in audit["stopped_failing"]:
        since = datetime.fromisoformat(quiet["passing_since"]).astimezone(zone)
        table.add(
            report.names.shown(quiet["dataset"]),
            quiet["check"],
            quiet["failures"],
            f"{since:%Y-%m-%d}",
        )

    table = report.table("loosened", "Checks that were loosened", ("Dataset", "Check", "Change"))
    for loosened in audit["loosened"]:
        table.add(report.names.shown(loosened["dataset"]), loosened["check"], loosened["change"])


def _lay_out_consumers(report: Report[Any], audit: AuditJson, zone: tzinfo) -> None:
    title = "Exposure and blast radius (hours unseen and consumers are medians)"
    columns = ("Month", "Incidents", "Hours unseen", "Consumers", "At most", "Consumer-hours")
    table = report.table("trend", title, columns)
    for month in audit["trend"]:
        radius = month["median_consumers"], month["most_consumers"], month["consumer_hours"]
        table.add(month["month"], month["incidents"], month["median_hours_to_detect"], *radius)

    start, end = audit["served_in"]["start"], audit["served_in"]["end"]
    title = "Share of the last 30 days on untainted data"
    if datetime.fromisoformat(end) - datetime.fromisoformat(start) < _CORRECTNESS_OVER:
        began = show_json_time(start, zone)
        title = f"Share of the time on untainted data, since watching began at {began}"
    table = report.table("consumers", title, ("Consumer", "Tier", "Untainted", "Target", "Verdict"))
    for row in audit["consumers"]:
        untainted = ("at least " if row["estimated"] else "") + _share(row["untainted"])
        target = None if row["correctness"] is None else _share(row["correctness"])
        verdict = "unsure" if row["estimated"] and row["met"] is False else _MET[row["met"]]
        table.add(row["name"], row["tier"], untainted, target, verdict)

    title = "Hours late, and the share of the month's freshness budget that they spent"
    months = [month["month"] for month in audit["trend"]]
    table = report.table("freshness", title, ("Consumer", "Budget (h)", *months))
    for row in audit["consumers"]:
        table.add(row["name"], row["budget_hours"], *map(_spent, row["freshness"]))


def _share(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def _spent(month: LateMonthJson) -> Cell:
    hours = month["hours_late"]
    return hours if month["budget_spent"] is None else f"{hours:g} ({month['budget_spent']:.0%})"
