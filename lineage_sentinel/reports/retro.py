"""One incident in hindsight: what caught it, how late, whom it reached, and what to add."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from itertools import groupby
from typing import TypedDict

from lineage_sentinel.checks.wording import describe, headline, title
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Incident, Milestone, TimelineEntry, incident_label
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, show_duration, show_json_time, show_time
from lineage_sentinel.queries.documents import TimelineJson, timeline_documents
from lineage_sentinel.reports.edits import entries_as_yaml
from lineage_sentinel.reports.impact import ImpactPeriods, Tracer, hours_in
from lineage_sentinel.reports.report import Report, ReportContext, pages_and_tickets, report_context
from lineage_sentinel.reports.retro_alert import IN_WORDS, AlertVerdictJson, verdict_on
from lineage_sentinel.reports.retro_trial import Catch, earliest_catch
from lineage_sentinel.store.view import View

_LONGEST_DELAY = 2 * MINUTE  # a page is delayed this long for its root, whichever check breaches
_ESTIMATED = (
    "at most {}: too many writes to trace, so every consumer downstream is counted, from the onset "
    "to the resolution"
)
_LONGEST_RUN, _SHOWN = 4, 2  # a longer run of breaches in a timeline shows only its first few


_Waits = dict[str, timedelta | None]  # to detect, to acknowledge and to restore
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


def retro_report(view: View, label: str) -> Report[RetroJson]:
    context, incident = report_context(view, DAY), view.incident(label)
    (impact,) = Tracer(context).trace_all([incident])
    bounds, root = impact.bounds, incident.root
    onset = min(bounds.onset, incident.opened_at)
    catch = earliest_catch(incident, onset, context.snapshot)
    verdict = verdict_on(incident, onset, catch, context)
    if catch and verdict["fired"] and catch.at + _LONGEST_DELAY >= incident.opened_at:
        catch = None
    consumers = _consumers(impact, context)
    waits = _waits(incident, onset, bounds.restoration)
    began = TimelineEntry(onset, "began", "" if bounds.is_exact else "estimated")
    timeline = sorted([began, *incident.timeline], key=lambda moment: moment.at)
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
        "alert": verdict,
        "customer_impacting": bool(incident.impacted)
        or any(consumer["tier"] is Tier.T0 for consumer in consumers),
        "onset": onset.isoformat(),
        "detected_at": incident.opened_at.isoformat(),
        "hours_to_detect": _hours(waits["detect"]),
        "hours_to_acknowledge": _hours(waits["acknowledge"]),
        "hours_to_restore": _hours(waits["restore"]),
        "consumers": consumers,
        "consumer_hours": round(sum(map(hours_in, impact.periods.values())), 2),
        "estimated": impact.is_estimate,
        "doubts": bounds.doubts,
        "earliest_check": catch and _catch(catch, incident),
        "timeline": timeline_documents(timeline),
    }
    report = Report(f"Retro of {incident.label}: {document['summary']}", document)
    _add_facts(report, incident, waits, context.zone)
    report.blocks += (f"As `backfill plan` says: {doubt}" for doubt in bounds.doubts)
    _add_verdict(report)
    _add_remedy(report, catch, onset, context.zone)
    table = report.table("timeline", "Timeline", ("When", "What", "Detail"))
    for entry in folded(document["timeline"]):
        table.add(show_json_time(entry["at"], context.zone), entry["what"], entry["text"])
    table = report.table("consumers", "Consumers reached", ("Consumer", "Tier", "Hours", "Served"))
    for consumer in consumers:
        table.add(consumer["name"], consumer["tier"], consumer["hours"], consumer["served"])
    return report


def _consumers(impact: ImpactPeriods, context: ReportContext) -> list[ReachedJson]:
    tiers = {consumer.name: consumer.tier for consumer in context.catalog.rules.consumers}
    found: list[ReachedJson] = [
        {
            "name": name,
            "tier": tiers[name],
            "hours": round(hours_in(periods), 2),
            "served": "wrong data" if name in impact.wrong else "late or missing data",
        }
        for name, periods in impact.periods.items()
    ]
    return sorted(found, key=lambda consumer: (consumer["tier"], -consumer["hours"]))


def _waits(incident: Incident, onset: datetime, restoration: datetime | None) -> _Waits:
    """Read from the timeline, since an incident forgets its acknowledgement if it pages again."""
    answers = (entry.at for entry in incident.timeline if entry.what == Milestone.ACKNOWLEDGED)
    answered = next(answers, None)
    told = (entry.at for entry in pages_and_tickets(incident))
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


def _add_facts(report: Report[RetroJson], incident: Incident, waits: _Waits, zone: tzinfo) -> None:
    document, facts = report.document, report.facts()
    breaches = (f"{title(breach.finding)} at {breach.dataset}" for breach in incident.affected)
    alert = f"an alert: {next(breaches, title(incident.root.finding))}"
    count = len(document["consumers"])
    consumers = "1 consumer" if count == 1 else f"{count:,} consumers"
    radius = f"{consumers}, {document['consumer_hours']:,.1f} consumer-hours"
    if incident.resolved_at is None and count:
        radius += " so far"
    status = f"part of {document['merged_into']}" if incident.merged_into else incident.status
    facts.add("Incident", ", ".join(filter(None, (incident.severity, status, incident.team))))
    facts.add("Caught by", f"a person ({incident.found_by})" if incident.found_by else alert)
    unreached = "unknown: its root is unconfirmed" if incident.root.unconfirmed else "contained"
    facts.add("Impact", "customer-impacting" if document["customer_impacting"] else unreached)
    facts.add("Onset", show_json_time(document["onset"], zone))
    facts.add("Onset to detection", _lasted(waits["detect"]))
    facts.add("Time to acknowledge", _lasted(waits["acknowledge"]) or "not acknowledged")
    facts.add("Time to restore", _lasted(waits["restore"]) or "not restored")
    facts.add("Blast radius", _ESTIMATED.format(radius) if document["estimated"] else radius)


def _lasted(wait: timedelta | None) -> str:
    if wait is None:
        return ""
    return show_duration(wait) + (f" ({wait / HOUR:,.0f} hours)" if wait >= 48 * HOUR else "")


def _add_verdict(report: Report[RetroJson]) -> None:
    verdict, facts = report.document["alert"], report.facts("Was there an alert?")
    misses = {miss["reason"]: miss["detail"] for miss in verdict["why_not"]}
    was_late = misses.keys() & {"no_contract", "learning", "too_loose"}
    yes = "yes, but not at first" if was_late else "yes"
    no = "no" if report.document["found_by"] else "not at the root, only further down"
    facts.add("Configured", "yes" if verdict["configured"] else "no")
    facts.add("Fired", yes if verdict["fired"] else no)
    facts.rows += ((IN_WORDS[reason], detail) for reason, detail in misses.items())


def _add_remedy(
    report: Report[RetroJson], catch: Catch | None, onset: datetime, zone: tzinfo
) -> None:
    facts = report.facts("The check that would have caught it earliest")
    found = report.document["earliest_check"]
    if catch and found:
        sooner = show_duration(found["hours_earlier"] * HOUR)
        facts.add("At", catch.dataset.name)
        facts.add("When", f"{show_time(catch.at, zone)}, {sooner} sooner")
        facts.add("Finding", found["finding"])
        facts.add("False alarms", f"none in the {catch.good_writes:,} writes that it judged before")
        if catch.at < onset and catch.finding.fault is not Fault.LATE:
            facts.add("Note", "this is before the onset on record, so the fault may be older")
        report.code("", found["yaml"])
    elif report.document["found_by"] and not report.document["alert"]["fired"]:
        facts.add("None", "nothing that was recorded shows this fault; it needs a rule or a suite")
    else:
        facts.add("None", "no check would have breached sooner on what was recorded")


def folded(timeline: Iterable[TimelineJson]) -> list[TimelineJson]:
    """The end of each long run of breaches becomes one line, dated by the last of them."""
    lines: list[TimelineJson] = []
    for what, group in groupby(timeline, lambda moment: moment["what"]):
        run = list(group)
        if what in (Milestone.BREACH, Milestone.PREDICTED) and len(run) > _LONGEST_RUN:
            run[_SHOWN:] = [run[-1] | {"text": f"{len(run) - _SHOWN:,} more of these"}]
        lines += run
    return lines
