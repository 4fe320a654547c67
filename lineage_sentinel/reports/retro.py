"""One incident in hindsight: what caught it, how late, whom it reached, and what to add."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import groupby
from typing import TypedDict

from msgspec.structs import replace

from lineage_sentinel.checks.registry import REPORTED
from lineage_sentinel.checks.wording import describe, headline
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Incident, Milestone, TimelineEntry, incident_label
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, show_duration, show_json_time, show_time
from lineage_sentinel.queries.documents import TimelineJson, timeline_documents
from lineage_sentinel.reports.edits import entries_as_yaml
from lineage_sentinel.reports.file_edits import FileEditJson, add_edits, file_edits
from lineage_sentinel.reports.formats import first_few
from lineage_sentinel.reports.impact import ImpactPeriods, Periods, Tracer, hours_in
from lineage_sentinel.reports.report import Report, ReportContext, pages_and_tickets, report_context
from lineage_sentinel.reports.retro_alert import IN_WORDS, AlertVerdictJson, alert_name, verdict_on
from lineage_sentinel.reports.retro_story import Story, has_fired, story_of
from lineage_sentinel.reports.retro_trial import Catch, earliest_catch
from lineage_sentinel.store.view import View

_LONGEST_DELAY = 2 * MINUTE  # a page is delayed this long for its root, whichever check breaches
_ESTIMATED = (
    "at most {}: too many writes to trace, so every consumer downstream is counted, from the onset "
    "to the resolution"
)
_MOST_ALARMS = 5
_LONGEST_RUN, _SHOWN = 4, 2  # a longer run of breaches in a timeline shows only its first few


_Waits = dict[str, timedelta | None]  # to detect, to acknowledge and to restore
ReachedJson = TypedDict("ReachedJson", {"name": str, "tier": str, "hours": float, "served": str})
FiredJson = TypedDict("FiredJson", {"incident": str, "dataset": NameJson, "check": str, "at": str})


class CatchJson(TypedDict):
    dataset: NameJson
    check: str
    column: str | None
    at: str
    hours_earlier: float
    finding: str
    good_writes: int
    yaml: str
    edits: list[FileEditJson]


class RetroJson(TypedDict):
    incident: str
    summary: str
    root: NameJson
    team: str | None
    severity: str
    status: str
    merged_into: str | None
    parts: list[str]
    caught_by: str
    found_by: str | None
    alert: AlertVerdictJson
    fired: list[FiredJson]
    customer_impacting: bool
    onset: str
    onset_on_record: str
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
    """A merged incident has the figures of the whole that it is part of."""
    context, asked = report_context(view, DAY), view.incident(label)
    tracer = Tracer(context)
    story = story_of(asked, tracer, context)
    incident, first = story.incident, story.first
    impacts = tracer.trace_all([incident, *story.earlier])
    bounds, root = impacts[0].bounds, incident.root
    on_record = min(bounds.onset, first.opened_at)
    onsets = {name: seed.since for one in impacts for name, seed in one.bounds.seeds.items()}
    if not story.earlier:
        onsets.setdefault(context.graph.canonical(root.dataset), on_record)
    traced = impacts[1] if story.earlier else impacts[0]
    began = min(traced.bounds.onset, traced.incident.opened_at)
    catch = earliest_catch(traced.incident, began, onsets, context.snapshot)
    story.take_in_dismissed(catch, context.graph)
    verdict = verdict_on(story, onsets, catch, context)
    if catch and not _adds_anything(catch, story, verdict, context):
        catch = None
    # No check can catch a fault before it begins, so an earlier catch dates it.
    shown_at = [alarm.opened_at for alarm in story.earlier] + ([catch.at] if catch else [])
    onset = min(on_record, began, *shown_at)
    consumers = _consumers(impacts, context)
    waits = _waits(story, onset, bounds.restoration)
    is_exact = traced.bounds.is_exact and onset == began
    beginning = TimelineEntry(onset, "began", "" if is_exact else "estimated")
    timeline = sorted([beginning, *_timeline(story)], key=lambda moment: moment.at)
    document: RetroJson = {
        "incident": asked.label,
        "summary": f"{root.dataset} {headline(root.finding)}",
        "root": root.dataset.to_json(),
        "team": incident.team,
        "severity": incident.severity,
        "status": incident.status,
        "merged_into": incident_label(asked.merged_into) if asked.merged_into else None,
        "parts": [part.label for part in story.parts],
        "caught_by": "person" if first.found_by else "alert",
        "found_by": first.found_by,
        "alert": verdict,
        "fired": [_fired(alarm) for alarm in story.alarms],
        "customer_impacting": bool(incident.impacted)
        or any(consumer["tier"] is Tier.T0 for consumer in consumers),
        "onset": onset.isoformat(),
        "onset_on_record": on_record.isoformat(),
        "detected_at": first.opened_at.isoformat(),
        "hours_to_detect": _hours(waits["detect"]),
        "hours_to_acknowledge": _hours(waits["acknowledge"]),
        "hours_to_restore": _hours(waits["restore"]),
        "consumers": consumers,
        "consumer_hours": round(sum(map(hours_in, _periods(impacts).values())), 2),
        "estimated": any(impact.is_estimate for impact in impacts),
        "doubts": bounds.doubts,
        "earliest_check": catch and _catch(catch, first, context),
        "timeline": timeline_documents(timeline),
    }
    summary = context.names.in_sentence(document["summary"], root.dataset)
    whole = "" if asked is incident else f", part of {incident.label}"
    report = Report(f"Retro of {asked.label}{whole}: {summary}", document, names=context.names)
    _add_facts(report, story, waits, context.zone)
    report.blocks += (f"As `backfill plan` says: {doubt}" for doubt in document["doubts"])
    _add_verdict(report, story, context.zone)
    _add_remedy(report, catch, story, context.zone)
    table = report.table("timeline", "Timeline", ("When", "What", "Detail"))
    for entry in folded(document["timeline"]):
        table.add(show_json_time(entry["at"], context.zone), entry["what"], entry["text"])
    table = report.table("consumers", "Consumers reached", ("Consumer", "Tier", "Hours", "Served"))
    for consumer in consumers:
        table.add(consumer["name"], consumer["tier"], consumer["hours"], consumer["served"])
    return report


def _adds_anything(
    catch: Catch, story: Story, verdict: AlertVerdictJson, context: ReportContext
) -> bool:
    """Not if it is a check that fired, unless that one was missing or too slow at first."""
    if not story.alarms:
        return True
    is_sooner = catch.at + _LONGEST_DELAY < story.alarms[0].opened_at
    if has_fired(catch, story.alarms, context.graph):
        return is_sooner and (catch.finding.fault is Fault.LATE or _was_slow(verdict))
    return is_sooner or not verdict["fired"]


def _was_slow(verdict: AlertVerdictJson) -> bool:
    reasons = {miss["reason"] for miss in verdict["why_not"]}
    return bool(reasons & {"no_contract", "learning", "too_loose"})


def _timeline(story: Story) -> Iterator[TimelineEntry]:
    """The entries of another incident carry its label."""
    yield from story.incident.timeline
    for other in (*story.earlier, *story.parts):
        if other is not story.incident:
            for entry in other.timeline:
                if entry.what != Milestone.MERGED:
                    yield replace(entry, text=": ".join(filter(None, (other.label, entry.text))))


def _fired(alarm: Incident) -> FiredJson:
    """Its first breach, which may be below its root."""
    first = next((one for one in alarm.affected if one.finding.check != REPORTED), alarm.root)
    return {
        "incident": alarm.label,
        "dataset": first.dataset.to_json(),
        "check": alert_name(first.finding),
        "at": alarm.opened_at.isoformat(),
    }


def _periods(impacts: list[ImpactPeriods]) -> Periods:
    found: Periods = {}
    for impact in impacts:
        for name, periods in impact.periods.items():
            found.setdefault(name, []).extend(periods)
    return found


def _consumers(impacts: list[ImpactPeriods], context: ReportContext) -> list[ReachedJson]:
    tiers = {consumer.name: consumer.tier for consumer in context.catalog.rules.consumers}
    wronged = {name for impact in impacts for name in impact.wrong}
    found: list[ReachedJson] = [
        {
            "name": name,
            "tier": tiers[name],
            "hours": round(hours_in(periods), 2),
            "served": "wrong data" if name in wronged else "late or missing data",
        }
        for name, periods in _periods(impacts).items()
    ]
    return sorted(found, key=lambda consumer: (consumer["tier"], -consumer["hours"]))


def _waits(story: Story, onset: datetime, restoration: datetime | None) -> _Waits:
    """Read from the timelines, since an incident forgets its acknowledgement if it pages again."""
    entries = (entry for part in story.parts for entry in part.timeline)
    answers = (entry.at for entry in entries if entry.what == Milestone.ACKNOWLEDGED)
    answered, detected = min(answers, default=None), story.first.opened_at
    told = (entry.at for part in story.parts for entry in pages_and_tickets(part))
    asked = min((at for at in told if answered and at <= answered), default=detected)
    restored = story.incident.restored_at or restoration
    return {
        "detect": detected - onset,
        "acknowledge": answered - asked if answered else None,
        "restore": max(restored - detected, timedelta(0)) if restored else None,
    }


def _hours(span: timedelta | None) -> float | None:
    return None if span is None else round(span / HOUR, 2)


def _catch(catch: Catch, incident: Incident, view: View) -> CatchJson:
    return {
        "dataset": catch.dataset.to_json(),
        "check": catch.finding.check,
        "column": catch.finding.column,
        "at": catch.at.isoformat(),
        "hours_earlier": round(max((incident.opened_at - catch.at) / HOUR, 0.0), 2),
        "finding": describe(catch.finding),
        "good_writes": catch.good_writes,
        "yaml": entries_as_yaml({catch.dataset: catch.settings}),
        "edits": file_edits({catch.dataset: catch.settings}, view),
    }


def _add_facts(report: Report[RetroJson], story: Story, waits: _Waits, zone: tzinfo) -> None:
    document, facts, incident = report.document, report.facts(), story.incident
    count = len(document["consumers"])
    consumers = "1 consumer" if count == 1 else f"{count:,} consumers"
    radius = f"{consumers}, {document['consumer_hours']:,.1f} consumer-hours"
    if incident.resolved_at is None and count:
        radius += " so far"
    standing = incident.severity, incident.standing, incident.team
    facts.add("Incident", ", ".join(filter(None, standing)))
    if story.parts[1:]:
        facts.add("Merged", f"these figures are of {first_few(document['parts'], 5)} together")
    if document["found_by"]:
        facts.add("Caught by", f"a person ({document['found_by']})")
    else:
        facts.add("Caught by", f"an alert: {_alert(report, _fired(story.first))}")
    unreached = "unknown: its root is unconfirmed" if incident.root.unconfirmed else "contained"
    facts.add("Impact", "customer-impacting" if document["customer_impacting"] else unreached)
    facts.add("Onset", show_json_time(document["onset"], zone))
    if document["onset"] != document["onset_on_record"]:
        why = (
            "by its usual landings it was overdue"
            if incident.root.is_lateness
            else "the measurements show it"
        )
        dated = show_json_time(document["onset_on_record"], zone)
        facts.add("Onset on record", f"{dated}, as in the plan; {why} earlier")
    facts.add("Onset to detection", _lasted(waits["detect"]))
    facts.add("Time to acknowledge", _lasted(waits["acknowledge"]) or "not acknowledged")
    facts.add("Time to restore", _lasted(waits["restore"]) or "not restored")
    facts.add("Blast radius", _ESTIMATED.format(radius) if document["estimated"] else radius)


def _lasted(wait: timedelta | None) -> str:
    if wait is None:
        return ""
    return show_duration(wait) + (f" ({wait / HOUR:,.0f} hours)" if wait >= 48 * HOUR else "")


def _add_verdict(report: Report[RetroJson], story: Story, zone: tzinfo) -> None:
    verdict, facts = report.document["alert"], report.facts("Was there an alert?")
    misses = {miss["reason"]: miss["detail"] for miss in verdict["why_not"]}
    if verdict["fired"]:
        fired = "yes, but not at first" if _was_slow(verdict) else "yes"
    elif story.alarms:
        fired = "not at the root, only further down"
    else:
        fired = "only as a warning" if "warned" in misses else "no"
    facts.add("Configured", "yes" if verdict["configured"] else "no")
    facts.add("Fired", fired)
    if story.is_reported:
        for alarm in report.document["fired"][:_MOST_ALARMS]:
            facts.add(
                alarm["incident"], f"{_alert(report, alarm)}, {show_json_time(alarm['at'], zone)}"
            )
    facts.rows += ((IN_WORDS[reason], detail) for reason, detail in misses.items())


def _alert(report: Report[RetroJson], alarm: FiredJson) -> str:
    return f"{alarm['check']} at {report.names.shown(alarm['dataset'])}"


def _add_remedy(report: Report[RetroJson], catch: Catch | None, story: Story, zone: tzinfo) -> None:
    facts = report.facts("The check that would have caught it earliest")
    found = report.document["earliest_check"]
    if catch and found:
        lead = story.first.opened_at - catch.at
        sooner = f"{show_duration(lead)} sooner" if lead > timedelta(0) else "no sooner"
        facts.add("At", report.names.shown(catch.dataset))
        facts.add("When", f"{show_time(catch.at, zone)}, {sooner}")
        facts.add("Finding", found["finding"])
        facts.add("False alarms", f"none in the {catch.good_writes:,} writes that it judged before")
        is_older = catch.at < datetime.fromisoformat(report.document["onset_on_record"])
        if is_older and catch.finding.fault is not Fault.LATE:
            facts.add("Note", "this is before the onset on record, so the fault may be older")
        if not found["edits"]:
            facts.add("To add", "nothing: the project has it now")
        add_edits(report, found["edits"])
    elif story.is_reported and story.alarms:
        facts.add("None", "the check is there, and it fired: mend what stood in its way")
    elif story.is_reported:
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
