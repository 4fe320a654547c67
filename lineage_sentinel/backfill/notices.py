"""What each affected customer may be told. Nothing here names a table, a host or an error."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from lineage_sentinel.backfill.exposure import served
from lineage_sentinel.backfill.plan import Plan
from lineage_sentinel.backfill.proof import unproven
from lineage_sentinel.backfill.taint_index import TaintedRange
from lineage_sentinel.config.routing import Consumer
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import joined, show_time, show_window

_LATE = "the data was not updated on time"
_IN_PLAIN_WORDS = {
    Fault.ROWS: "the number of records was wrong, so totals may have been off",
    Fault.NULLS: "some values were missing, so totals and details may have been incomplete",
    Fault.DUPLICATES: "some records were counted more than once",
    Fault.REFERENCES: "some records were not matched to their details",
    Fault.PRECISION: "some identifiers were recorded imprecisely",
    Fault.LATE: _LATE,
    Fault.FAILED: _LATE,
}


@dataclass
class Exposure:
    """What one consumer was given."""

    consumer: Consumer
    datasets: list[Name]
    period: str
    fault: str
    corrected_at: datetime | None
    promised_by: datetime | None


def exposures(plan: Plan, catalog: Catalog) -> list[Exposure]:
    found: dict[Consumer, dict[Name, list[TaintedRange]]] = {}
    for dataset, ranges in sorted(_ranges_given(plan, catalog).items()):
        for consumer in catalog.readers(dataset):
            found.setdefault(consumer, {})[dataset] = ranges
    consumers = sorted(found, key=lambda consumer: consumer.name)
    return [_exposure(consumer, found[consumer], plan, catalog) for consumer in consumers]


def is_customer_facing(exposure: Exposure) -> bool:
    return exposure.consumer.tier is Tier.T0


def period_of(ranges: list[TaintedRange], zone: tzinfo, verb: str = "shown") -> str:
    windows = [tainted.window for tainted in ranges if tainted.window]
    if len(windows) == len(ranges):
        return "data for " + ", ".join(show_window(window, zone) for window in joined(windows))
    start = show_time(min(tainted.since for tainted in ranges), zone)
    ends = [tainted.until for tainted in ranges if tainted.until]
    if len(ends) < len(ranges):
        return f"data {verb} since {start}"
    return f"data {verb} from {start} to {show_time(max(ends), zone)}"


def _ranges_given(plan: Plan, catalog: Catalog) -> dict[Name, list[TaintedRange]]:
    taint = plan.taint
    read = filter(catalog.readers, taint.region)
    given = {name: ranges for name in read if (ranges := served(taint, name, catalog))}
    incident = plan.incident
    if incident is None:
        return given
    # A table that only waited for the root holds nothing wrong, but its readers were kept waiting.
    for entry in incident.affected:
        dataset = catalog.graph.canonical(entry.dataset)
        if entry.was_late and dataset not in given:
            is_late = (dataset, entry.finding.key) in catalog.state.breaches
            until = None if is_late else incident.restored_at
            given[dataset] = [TaintedRange(None, entry.since, until, missing=True)]
    return given


def _exposure(
    consumer: Consumer, given: dict[Name, list[TaintedRange]], plan: Plan, catalog: Catalog
) -> Exposure:
    ranges = [tainted for some in given.values() for tainted in some]
    kind = plan.incident.root.finding.fault if plan.incident else Fault.UNKNOWN
    fault = _IN_PLAIN_WORDS.get(kind, "some values were incorrect")
    ends = [tainted.until for tainted in ranges if tainted.until]
    found_at = plan.incident.opened_at if plan.incident else None
    within = consumer.correct_within
    is_corrected = len(ends) == len(ranges) and not _is_in_doubt(list(given), plan, catalog)
    return Exposure(
        consumer,
        list(given),
        period_of(ranges, catalog.rules.zone),
        _LATE if all(tainted.missing for tainted in ranges) else fault,
        max(ends) if is_corrected else None,
        found_at + within if found_at and within else None,
    )


def _is_in_doubt(datasets: list[Name], plan: Plan, catalog: Catalog) -> bool:
    """Whether one of them, or a table that it is built from, has not passed since it failed."""
    parts = unproven(plan.incident, catalog) if plan.incident else []
    doubted = plan.untested | {part.dataset for part in parts}
    return bool(doubted) and any(
        doubted & {name, *catalog.graph.upstream(name)} for name in datasets
    )
