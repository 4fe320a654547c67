"""The page audit: what a quarter says of the checks, and of what consumers were served."""

from collections.abc import Iterator
from datetime import datetime
from statistics import median
from typing import TypedDict

from lineage_sentinel.checks.check import percent
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.time import DAY, HOUR, Window, window_around
from lineage_sentinel.queries.documents import ConsumerJson
from lineage_sentinel.reports.audit_checks import (
    FailureRateJson,
    StoppedJson,
    failure_rates,
    stopped_failing,
    tallies_of,
)
from lineage_sentinel.reports.changes import Churn, LoosenedJson
from lineage_sentinel.reports.formats import first_few
from lineage_sentinel.reports.impact import ImpactPeriods, Tracer, hours_in
from lineage_sentinel.reports.report import Block, Cell, ReportContext, Table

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


class AuditJson(TypedDict):
    incidents: int
    found_by_people: list[FoundByPersonJson]
    failure_rates: list[FailureRateJson]
    stopped_failing: list[StoppedJson]
    loosened: list[LoosenedJson]
    trend: list[TrendJson]
    consumers: list[ServedJson]
    estimated: list[str]


def audit(
    context: ReportContext, everything: list[Incident], ours: list[Incident], churn: Churn
) -> tuple[AuditJson, list[Block]]:
    """A team's consumers suffer from other teams' incidents too, so `everything` is traced."""
    (start, end), months = context.period, _months(context)
    standing = (incident for incident in everything if not incident.merged_into)
    lasting = [
        incident for incident in standing if (incident.resolved_at or end) >= months[0].start
    ]
    tracer = Tracer(context)
    exposures = tracer.trace_all([incident for incident in lasting if incident.root.since <= end])
    numbers = {incident.id for incident in ours}
    own = [impact for impact in exposures if impact.incident.id in numbers]
    opened = [impact for impact in own if start < impact.incident.opened_at <= end]
    served = {
        reader.name
        for name, readers in tracer.readers.items()
        if context.concerns(name)
        for reader in readers
    }
    served.update(name for impact in own for name in impact.spells)
    consumers = [
        consumer for consumer in context.catalog.rules.consumers if consumer.name in served
    ]
    tallies = tallies_of(context)
    # Nothing is known about the time before the first project was loaded.
    lately = Window(min(max(end - _CORRECTNESS_OVER, churn.first_loaded), end - HOUR), end)
    document: AuditJson = {
        "incidents": len(opened),
        "found_by_people": [_found(impact) for impact in opened if impact.incident.found_by],
        "failure_rates": failure_rates(context, tallies, everything),
        "stopped_failing": stopped_failing(context, tallies, everything),
        "loosened": churn.loosened(start),
        "trend": [_trend(month, own, context) for month in months],
        "consumers": [
            _consumer(consumer, exposures, months, lately, context)
            for consumer in sorted(consumers, key=lambda consumer: (consumer.tier, consumer.name))
        ],
        "estimated": [impact.incident.label for impact in exposures if impact.is_estimate],
    }
    return document, [*_of_checks(document, context), *_of_consumers(document)]


def _months(context: ReportContext) -> list[Window]:
    """Whole calendar months, since a budget is for one; the last ends with the period."""
    start, end = context.period
    months: list[Window] = []
    while end > start and len(months) < _MOST_MONTHS:
        first = window_around(end - datetime.resolution, "month", context.zone).start
        months.insert(0, Window(first, end))
        end = first
    return months


def _month_name(month: Window, context: ReportContext) -> str:
    return f"{month.start.astimezone(context.zone):%Y-%m}"


def _hours_to_detect(exposure: ImpactPeriods) -> float:
    return round(max((exposure.incident.opened_at - exposure.bounds.onset) / HOUR, 0), 2)


def _found(exposure: ImpactPeriods) -> FoundByPersonJson:
    incident = exposure.incident
    return {
        "incident": incident.label,
        "root": incident.root.dataset.to_json(),
        "found_by": incident.found_by,
        "hours_to_detect": _hours_to_detect(exposure),
        "reason": incident.root.finding.detail,
    }


def _trend(month: Window, exposures: list[ImpactPeriods], context: ReportContext) -> TrendJson:
    opened = [
        impact for impact in exposures if month.start < impact.incident.opened_at <= month.end
    ]
    radii = [len(impact.spells) for impact in opened]
    spells: dict[str, list[Window]] = {}
    for name, periods in (item for impact in exposures for item in impact.spells.items()):
        spells.setdefault(name, []).extend(periods)
    return {
        "month": _month_name(month, context),
        "incidents": len(opened),
        "median_hours_to_detect": median(map(_hours_to_detect, opened)) if opened else None,
        "median_consumers": median(radii) if radii else None,
        "most_consumers": max(radii, default=None),
        "consumer_hours": round(sum(hours_in(periods, month) for periods in spells.values()), 2),
    }


def _consumer(
    consumer: Consumer,
    exposures: list[ImpactPeriods],
    months: list[Window],
    lately: Window,
    context: ReportContext,
) -> ServedJson:
    name, budget, target = consumer.name, consumer.freshness_budget, consumer.correctness
    late = [spell for impact in exposures for spell in impact.late.get(name, ())]
    harms = [impact for impact in exposures if hours_in(impact.wrong.get(name, ()), lately)]
    wrong = hours_in((spell for impact in harms for spell in impact.wrong[name]), lately)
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
                "month": _month_name(month, context),
                "hours_late": round(hours_in(late, month), 2),
                "budget_spent": round(hours_in(late, month) * HOUR / budget, 4) if budget else None,
            }
            for month in months
        ],
    }


def _of_checks(document: AuditJson, context: ReportContext) -> Iterator[Block]:
    found = document["found_by_people"]
    yield Table(
        "found_by_people",
        f"Found by people: {len(found):,} of {document['incidents']:,} incidents",
        ("Incident", "Dataset", "Found by", "Hours unseen", "What"),
        [
            (
                row["incident"],
                row["root"]["name"],
                row["found_by"],
                row["hours_to_detect"],
                row["reason"],
            )
            for row in found
        ],
    )
    yield Table(
        "failure_rates",
        "Failure rates",
        ("Check", "Stage", "Judged", "Failed", "Rate"),
        [
            (row["check"], row["stage"], row["judged"], row["failed"], percent(row["rate"]))
            for row in document["failure_rates"]
        ],
    )
    yield Table(
        "stopped_failing",
        "Checks that have stopped failing: cured, or blind?",
        ("Dataset", "Check", "Failures", "Passing since"),
        [
            (
                row["dataset"]["name"],
                row["check"],
                row["failures"],
                f"{datetime.fromisoformat(row['passing_since']).astimezone(context.zone):%Y-%m-%d}",
            )
            for row in document["stopped_failing"]
        ],
    )
    yield Table(
        "loosened",
        "Checks that were loosened",
        ("Dataset", "Check", "Change"),
        [(row["dataset"]["name"], row["check"], row["change"]) for row in document["loosened"]],
    )


def _of_consumers(document: AuditJson) -> Iterator[Block]:

    yield Table(
        "trend",
        "Exposure and blast radius (hours unseen and consumers are medians)",
        ("Month", "Incidents", "Hours unseen", "Consumers", "At most", "Consumer-hours"),
        [
            (
                row["month"],
                row["incidents"],
                row["median_hours_to_detect"],
                row["median_consumers"],
                row["most_consumers"],
                row["consumer_hours"],
            )
            for row in document["trend"]
        ],
    )
    yield Table(
        "consumers",
        "Share of the last 30 days on untainted data",
        ("Consumer", "Tier", "Untainted", "Target", "Verdict"),
        [
            (
                row["name"],
                row["tier"],
                ("at least " if row["estimated"] else "") + _share(row["untainted"]),
                None if row["correctness"] is None else _share(row["correctness"]),
                "unsure" if row["estimated"] and row["met"] is False else _MET[row["met"]],
            )
            for row in document["consumers"]
        ],
    )
    yield Table(
        "freshness",
        "Hours late, and the share of the month's freshness budget that they spent",
        ("Consumer", "Budget (h)", *(row["month"] for row in document["trend"])),
        [
            (row["name"], row["budget_hours"], *map(_spent, row["freshness"]))
            for row in document["consumers"]
        ],
    )
    if labels := document["estimated"]:
        named = first_few(labels, 5)
        yield (
            f"There were too many writes to trace for {named}. Every consumer downstream is "
            "counted for those, from the onset to the resolution."
        )


def _share(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def _spent(month: LateMonthJson) -> Cell:
    hours = month["hours_late"]
    return hours if month["budget_spent"] is None else f"{hours:g} ({month['budget_spent']:.0%})"
