"""One incident in hindsight: what caught it, how late, whom it reached, and what to add."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import groupby
from typing import TypedDict

from lineage_sentinel.checks.wording import describe, headline, title
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Incident, TimelineEntry, incident_label
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import HOUR, MINUTE, show_duration, show_json_time, show_time
from lineage_sentinel.queries.documents import TimelineJson, timeline_documents
from lineage_sentinel.reports.edits import entries_as_yaml
from lineage_sentinel.reports.impact import ImpactPeriods, Tracer, hours_in
from lineage_sentinel.reports.report import Block, Cell, Code, Facts, Report, ReportContext, Table
from lineage_sentinel.reports.retro_alert import IN_WORDS, AlertVerdict, verdict_on
from lineage_sentinel.reports.retro_trial import Catch, earliest_catch

_LONGEST_DELAY = 2 * MINUTE  # a page is delayed this long for its root, whichever check breaches
_ESTIMATED = (
    "too many writes to trace, so every consumer downstream is counted, from the onset to the "
    "resolution"
)
_LONGEST_RUN, _SHOWN = 4, 2  # a longer run of breaches in a timeline shows only its first few


MissJson = TypedDict("MissJson", {"reason": str, "detail": str})
AlertVerdictJson = TypedDict(
    "AlertVerdictJson", {"configured": bool, "fired": bool, "why_not": list[MissJson]}
)
ReachedJson = TypedDict("ReachedJson", {"name": str, "tier": str, "hours": float, "served": str})


class CatchJson(TypedDict):
    dataset: NameJson
    check: str
    column: str | None
    at: str
    hours_earlier: float
    finding: str
    good_writes: int
    yaml: str


class RetroJson(TypedDict):
    incident: str
    summary: str
    root: NameJson
    team: str | None
    severity: str
    status: str
    merged_into: str | None
    caught_by: str
    found_by: str | None
    alert: AlertVerdictJson
    customer_impacting: bool
    onset: str
    detected_at: str
    hours_to_detect: float | None
    hours_to_acknowledge: float | None
    hours_to_restore: float | None
    consumers: list[ReachedJson]
    consumer_hours: float
    estimated: bool
    doubts: list[str]
    earliest_check: CatchJson | None
    timeline: list[TimelineJson]


def retro(context: ReportContext, incident: Incident) -> Report[RetroJson]:
    (exposure,) = Tracer(context).trace_all([incident])
    bounds, root = exposure.bounds, incident.root
    onset = min(bounds.onset, incident.opened_at)
    catch = earliest_catch(incident, onset, context.snapshot)
    verdict = verdict_on(incident, onset, catch, context)
    if catch and verdict.fired and catch.at + _LONGEST_DELAY >= incident.opened_at:
        catch = None
    consumers = _consumers(exposure, context)
    waits = _waits(incident, onset, bounds.restoration)
    timeline = sorted(
        [TimelineEntry(onset, "began", "" if bounds.is_exact else "estimated"), *incident.timeline],
        key=lambda moment: moment.at,
    )
    document: RetroJson = {
        "incident": incident.label,
        "summary": f"{root.dataset} {headline(root.finding)}",
        "root": root.dataset.to_json(),
        "team": incident.team,
        "severity": incident.severity,
        "status": incident.status,
        "merged_into": incident_label(incident.merged_into) if incident.merged_into else None,
        "caught_by": "person" if incident.found_by else "alert",
        "found_by": incident.found_by,
        "alert": {
            "configured": verdict.configured,
            "fired": verdict.fired,
            "why_not": [{"reason": reason, "detail": detail} for reason, detail in verdict.misses],
        },
        "customer_impacting": bool(incident.impacted)
        or any(consumer["tier"] is Tier.T0 for consumer in consumers),
        "onset": onset.isoformat(),
        "detected_at": incident.opened_at.isoformat(),
        "hours_to_detect": _hours(waits["detect"]),
        "hours_to_acknowledge": _hours(waits["acknowledge"]),
        "hours_to_restore": _hours(waits["restore"]),
        "consumers": consumers,
        "consumer_hours": round(sum(map(hours_in, exposure.spells.values())), 2),
        "estimated": exposure.is_estimate,
        "doubts": bounds.doubts,
        "earliest_check": catch and _catch(catch, incident),
        "timeline": timeline_documents(timeline),
    }
    blocks: list[Block] = [
        Facts("", _facts(document, incident, waits, onset, context)),
        *(f"As `backfill plan` says: {doubt}" for doubt in bounds.doubts),
        Facts("Was there an alert?", _alert(verdict, incident)),
        *_remedy(catch, document, onset, context),
        Table(
            "timeline",
            "Timeline",
            ("When", "What", "Detail"),
            [
                (show_json_time(entry["at"], context.zone), entry["what"], entry["text"])
                for entry in folded(document["timeline"])
            ],
        ),
        Table(
            "consumers",
            "Consumers reached",
            ("Consumer", "Tier", "Hours", "Served"),
            [
                (consumer["name"], consumer["tier"], consumer["hours"], consumer["served"])
                for consumer in consumers
            ],
        ),
    ]
    return Report(f"Retro of {incident.label}: {document['summary']}", document, blocks)


def _consumers(exposure: ImpactPeriods, context: ReportContext) -> list[ReachedJson]:
    tiers = {consumer.name: consumer.tier for consumer in context.catalog.rules.consumers}
    found: list[ReachedJson] = [
        {
            "name": name,
            "tier": tiers[name],
            "hours": round(hours_in(spells), 2),
            "served": "wrong data" if name in exposure.wrong else "late or missing data",
        }
        for name, spells in exposure.spells.items()
    ]
    return sorted(found, key=lambda consumer: (consumer["tier"], -consumer["hours"]))


def _waits(
    incident: Incident, onset: datetime, restoration: datetime | None
) -> dict[str, timedelta | None]:
    """Read from the timeline, since an incident forgets its acknowledgement if it pages again."""
    answered = next((entry.at for entry in incident.timeline if entry.what == "acknowledged"), None)
    told = (entry.at for entry in incident.timeline if entry.what in ("paged", "ticketed"))
    asked = next((at for at in told if answered and at <= answered), incident.opened_at)
    restored = incident.restored_at or restoration
    return {
        "detect": incident.opened_at - onset,
        "acknowledge": answered - asked if answered else None,
        "restore": max(restored - incident.opened_at, timedelta(0)) if restored else None,
    }


def _hours(span: timedelta | None) -> float | None:
    return None if span is None else round(span / HOUR, 2)


def _catch(catch: Catch, incident: Incident) -> CatchJson:
    return {
        "dataset": catch.dataset.to_json(),
        "check": catch.finding.check,
        "column": catch.finding.column,
        "at": catch.at.isoformat(),
        "hours_earlier": round(max((incident.opened_at - catch.at) / HOUR, 0.0), 2),
        "finding": describe(catch.finding),
        "good_writes": catch.good_writes,
        "yaml": entries_as_yaml({catch.dataset: catch.settings}),
    }


def _facts(
    document: RetroJson,
    incident: Incident,
    waits: dict[str, timedelta | None],
    onset: datetime,
    context: ReportContext,
) -> list[tuple[str, Cell]]:
    def lasted(step: str, otherwise: str) -> str:
        wait = waits[step]
        if wait is None:
            return otherwise
        hours = f" ({wait / HOUR:,.0f} hours)" if wait >= 48 * HOUR else ""
        return show_duration(wait) + hours

    breaches = (f"{title(breach.finding)} at {breach.dataset}" for breach in incident.affected)
    alert = f"an alert: {next(breaches, title(incident.root.finding))}"
    count = len(document["consumers"])
    consumers = "1 consumer" if count == 1 else f"{count:,} consumers"
    radius = f"{consumers}, {document['consumer_hours']:,.1f} consumer-hours"
    if incident.resolved_at is None and count:
        radius += " so far"
    status = f"part of {document['merged_into']}" if incident.merged_into else incident.status
    return [
        ("Incident", ", ".join(filter(None, (incident.severity, status, incident.team)))),
        ("Caught by", f"a person ({incident.found_by})" if incident.found_by else alert),
        ("Impact", "customer-impacting" if document["customer_impacting"] else "contained"),
        ("Onset", show_time(onset, context.zone)),
        ("Onset to detection", lasted("detect", "")),
        ("Time to acknowledge", lasted("acknowledge", "not acknowledged")),
        ("Time to restore", lasted("restore", "not restored")),
        ("Blast radius", f"at most {radius}: {_ESTIMATED}" if document["estimated"] else radius),
    ]


def _alert(verdict: AlertVerdict, incident: Incident) -> list[tuple[str, Cell]]:
    elsewhere = "no" if incident.found_by else "not at the root, only further down"
    was_late = any(
        miss.reason in ("no_contract", "learning", "too_loose") for miss in verdict.misses
    )
    return [
        ("Configured", "yes" if verdict.configured else "no"),
        ("Fired", ("yes, but not at first" if was_late else "yes") if verdict.fired else elsewhere),
        *((IN_WORDS[miss.reason], miss.detail) for miss in verdict.misses),
    ]


def _remedy(
    catch: Catch | None, document: RetroJson, onset: datetime, context: ReportContext
) -> list[Block]:
    heading = "The check that would have caught it earliest"
    found = document["earliest_check"]
    if catch is None or found is None:
        why = "no check would have breached sooner on what was recorded"
        if document["caught_by"] == "person" and not document["alert"]["fired"]:
            why = "nothing that was recorded shows this fault; it needs a rule or a suite"
        return [Facts(heading, [("None", why)])]
    sooner = show_duration(found["hours_earlier"] * HOUR)
    rows: list[tuple[str, Cell]] = [
        ("At", catch.dataset.name),
        ("When", f"{show_time(catch.at, context.zone)}, {sooner} sooner"),
        ("Finding", found["finding"]),
        ("False alarms", f"none in the {catch.good_writes:,} writes that it judged before"),
    ]
    if catch.at < onset and catch.finding.fault is not Fault.LATE:
        rows.append(("Note", "this is before the onset on record, so the fault may be older"))
    return [Facts(heading, rows), Code("", found["yaml"])]


def folded(timeline: Iterable[TimelineJson]) -> list[TimelineJson]:
    """The end of each long run of breaches becomes one line, dated by the last of them."""
    lines: list[TimelineJson] = []
    for what, group in groupby(timeline, lambda moment: moment["what"]):
        run = list(group)
        if what in ("breach", "predicted") and len(run) > _LONGEST_RUN:
            run[_SHOWN:] = [run[-1] | {"text": f"{len(run) - _SHOWN:,} more of these"}]
        lines += run
    return lines
