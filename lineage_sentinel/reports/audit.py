"""The page audit: what a quarter says of the checks, and of what consumers were served."""

from collections.abc import Iterator
from datetime import datetime
from statistics import median

from lineage_sentinel.checks.check import percent
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.time import DAY, HOUR, Window, window_around
from lineage_sentinel.reports.audit_checks import failure_rates, stopped_failing, tallies_of
from lineage_sentinel.reports.changes import Churn
from lineage_sentinel.reports.impact import ImpactPeriods, Tracer, hours_in
from lineage_sentinel.reports.report import Block, Cell, Document, ReportContext, Table

_CORRECTNESS_OVER = 30 * DAY
_MOST_MONTHS = 24
_MET = {True: "met", False: "missed", None: None}


def audit(
    context: ReportContext, everything: list[Incident], ours: list[Incident], churn: Churn
) -> tuple[Document, list[Block]]:
    """A team's consumers suffer from other teams' incidents too, so `everything` is traced."""
    (start, end), months = context.period, _months(context)
    standing = (one for one in everything if not one.merged_into)
    lasting = [one for one in standing if (one.resolved_at or end) >= months[0].start]
    tracer = Tracer(context)
    exposures = tracer.trace_all([one for one in lasting if one.root.since <= end])
    numbers = {one.id for one in ours}
    own = [one for one in exposures if one.incident.id in numbers]
    opened = [one for one in own if start < one.incident.opened_at <= end]
    served = {
        c.name for name, some in tracer.readers.items() if context.concerns(name) for c in some
    }
    served.update(name for one in own for name in one.spells)
    consumers = [one for one in context.catalog.rules.consumers if one.name in served]
    tallies = tallies_of(context)
    # Time before anything watched is not known to have been clean.
    lately = Window(min(max(end - _CORRECTNESS_OVER, churn.first_loaded), end - HOUR), end)
    document = {
        "incidents": len(opened),
        "found_by_people": [_found(one) for one in opened if one.incident.found_by],
        "failure_rates": failure_rates(context, tallies, everything),
        "stopped_failing": stopped_failing(context, tallies, everything),
        "loosened": churn.loosened(start),
        "trend": [_trend(month, own, context) for month in months],
        "consumers": [
            _consumer(one, exposures, months, lately, context)
            for one in sorted(consumers, key=lambda one: (one.tier, one.name))
        ],
        "estimated": [one.incident.label for one in exposures if one.is_estimate],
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


def _called(month: Window, context: ReportContext) -> str:
    return f"{month.start.astimezone(context.zone):%Y-%m}"


def _hours_to_detect(exposure: ImpactPeriods) -> float:
    return round(max((exposure.incident.opened_at - exposure.bounds.onset) / HOUR, 0), 2)


def _found(exposure: ImpactPeriods) -> Document:
    incident = exposure.incident
    return {
        "incident": incident.label,
        "root": incident.root.dataset.to_json(),
        "found_by": incident.found_by,
        "hours_to_detect": _hours_to_detect(exposure),
        "reason": incident.root.finding.detail,
    }


def _trend(month: Window, exposures: list[ImpactPeriods], context: ReportContext) -> Document:
    opened = [one for one in exposures if month.start < one.incident.opened_at <= month.end]
    radii = [len(one.spells) for one in opened]
    spells: dict[str, list[Window]] = {}
    for name, some in (item for one in exposures for item in one.spells.items()):
        spells.setdefault(name, []).extend(some)
    return {
        "month": _called(month, context),
        "incidents": len(opened),
        "median_hours_to_detect": median(map(_hours_to_detect, opened)) if opened else None,
        "median_consumers": median(radii) if radii else None,
        "most_consumers": max(radii, default=None),
        "consumer_hours": round(sum(hours_in(some, month) for some in spells.values()), 2),
    }


def _consumer(
    consumer: Consumer,
    exposures: list[ImpactPeriods],
    months: list[Window],
    lately: Window,
    context: ReportContext,
) -> Document:
    name, budget, target = consumer.name, consumer.freshness_budget, consumer.correctness
    late = [spell for one in exposures for spell in one.late.get(name, ())]
    harms = [one for one in exposures if hours_in(one.wrong.get(name, ()), lately)]
    wrong = hours_in((spell for one in harms for spell in one.wrong[name]), lately)
    share = round(1 - wrong * HOUR / lately.width, 6)
    return {
        "name": name,
        "tier": consumer.tier,
        "untainted": share,
        "correctness": target,
        "met": None if target is None else share >= target,
        "estimated": any(one.is_estimate for one in harms),
        "budget_hours": budget / HOUR if budget else None,
        "freshness": [
            {
                "month": _called(month, context),
                "hours_late": round(hours_in(late, month), 2),
                "budget_spent": round(hours_in(late, month) * HOUR / budget, 4) if budget else None,
            }
            for month in months
        ],
    }


def _of_checks(document: Document, context: ReportContext) -> Iterator[Block]:
    found = document["found_by_people"]
    yield Table(
        "found_by_people",
        f"Found by people: {len(found):,} of {document['incidents']:,} incidents",
        ("Incident", "Dataset", "Found by", "Hours unseen", "What"),
        [
            (one["incident"], one["root"]["name"], *_cells(one, "found_by hours_to_detect reason"))
            for one in found
        ],
    )
    yield Table(
        "failure_rates",
        "Failure rates",
        ("Check", "Stage", "Judged", "Failed", "Rate"),
        [
            (*_cells(one, "check stage judged failed"), percent(one["rate"]))
            for one in document["failure_rates"]
        ],
    )
    yield Table(
        "stopped_failing",
        "Checks that have stopped failing: cured, or blind?",
        ("Dataset", "Check", "Failures", "Passing since"),
        [
            (
                one["dataset"]["name"],
                *_cells(one, "check failures"),
                f"{datetime.fromisoformat(one['passing_since']).astimezone(context.zone):%Y-%m-%d}",
            )
            for one in document["stopped_failing"]
        ],
    )
    yield Table(
        "loosened",
        "Checks that were loosened",
        ("Dataset", "Check", "Change"),
        [(one["dataset"]["name"], *_cells(one, "check change")) for one in document["loosened"]],
    )


def _of_consumers(document: Document) -> Iterator[Block]:
    keys = "month incidents median_hours_to_detect median_consumers most_consumers consumer_hours"
    yield Table(
        "trend",
        "Exposure and blast radius (hours unseen and consumers are medians)",
        ("Month", "Incidents", "Hours unseen", "Consumers", "At most", "Consumer-hours"),
        [_cells(one, keys) for one in document["trend"]],
    )
    yield Table(
        "consumers",
        "Share of the last 30 days on untainted data",
        ("Consumer", "Tier", "Untainted", "Target", "Verdict"),
        [
            (
                *_cells(one, "name tier"),
                "at least " * one["estimated"] + _share(one["untainted"]),
                None if one["correctness"] is None else _share(one["correctness"]),
                "unsure" if one["estimated"] and one["met"] is False else _MET[one["met"]],
            )
            for one in document["consumers"]
        ],
    )
    yield Table(
        "freshness",
        "Hours late, and the share of the month's freshness budget that they spent",
        ("Consumer", "Budget (h)", *(one["month"] for one in document["trend"])),
        [
            (*_cells(one, "name budget_hours"), *map(_spent, one["freshness"]))
            for one in document["consumers"]
        ],
    )
    if labels := document["estimated"]:
        named = ", ".join(labels[:5]) + f" and {len(labels) - 5:,} more" * (len(labels) > 5)
        yield (
            f"There were too many writes to trace for {named}. Every consumer downstream is "
            "counted for those, from the onset to the resolution."
        )


def _cells(item: Document, keys: str) -> tuple[Cell, ...]:
    return tuple(item[key] for key in keys.split())


def _share(share: float) -> str:
    return f"{round(100 * share, 2):g}%"


def _spent(month: Document) -> Cell:
    hours: float = month["hours_late"]
    return hours if month["budget_spent"] is None else f"{hours:g} ({month['budget_spent']:.0%})"
