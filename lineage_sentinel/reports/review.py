"""The weekly review: each alert that fired, four questions about it, and the load on on-call."""

from datetime import datetime, tzinfo
from functools import partial
from typing import TypedDict

from lineage_sentinel.checks.wording import headline, title
from lineage_sentinel.model.incidents import Incident, Milestone, TimelineEntry
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.time import DAY, Window, WindowJson, show_time
from lineage_sentinel.queries.documents import OutcomeJson
from lineage_sentinel.reports.audit import AuditJson, audit, lay_out_audit
from lineage_sentinel.reports.changes import BalanceJson, Churn
from lineage_sentinel.reports.edits import Decisions
from lineage_sentinel.reports.file_edits import FileEditJson, add_edits, file_edits
from lineage_sentinel.reports.report import (
    HeaderJson,
    Report,
    ReportContext,
    pages_and_tickets,
    report_context,
)
from lineage_sentinel.store.view import View

WEEK = 7 * DAY
QUESTIONS = {
    "needed_action": "Did it need action?",
    "severity_right": "Was the severity right?",
    "runbook_useful": "Was the runbook useful?",
    "context_ready": "Was the context there within five minutes?",
}
_MONTH, _LONGEST_MONTH = 30 * DAY, 31 * DAY
_DAYTIME = range(7, 22)  # local hours
_WEEKS_SHOWN = range(4, 54)
_YES_NO = {True: "yes", False: "no", None: "?"}


LoadJson = TypedDict(
    "LoadJson", {"pages": int, "night_pages": int, "tickets": int, "false_alarms": int}
)


class WeekJson(WindowJson, LoadJson):
    watched: bool


class ReviewedAlertJson(TypedDict):
    incident: str
    at: str
    kind: str
    severity: str
    team: str | None
    root: NameJson
    check: str
    summary: str
    answers: dict[str, bool | None]
    decision: str | None
    note: str
    reviewed_by: str | None  # the last to change an answer
    reviewers: list[str]
    edit: str | None


class ReviewJson(HeaderJson, LoadJson):
    alerts: list[ReviewedAlertJson]
    edits: list[FileEditJson]
    pages_per_week: float
    weeks: list[WeekJson]
    month: BalanceJson
    audit: AuditJson | None


class EditsJson(TypedDict):
    edit: str | None
    edits: list[FileEditJson]


class AnsweredJson(OutcomeJson, EditsJson): ...


def review_report(
    view: View, since: str | None = None, until: str | None = None, team: str | None = None
) -> Report[ReviewJson]:
    context = report_context(view, WEEK, since, until, team)
    start, end = context.period
    everything = context.history.incidents()
    incidents = [incident for incident in everything if context.concerns_incident(incident)]
    fired = [incident for incident in incidents if _told_in(incident, context.period)]
    fired.sort(key=lambda incident: _told_in(incident, context.period)[0].at)
    count = min(max(-(-context.period.width // WEEK), _WEEKS_SHOWN[0]), _WEEKS_SHOWN[-1])
    weeks = [Window(end - (n + 1) * WEEK, end - n * WEEK) for n in reversed(range(count))]
    sent = context.history.notifications(since=min(start, weeks[0].start))
    ours = (notice for notice in sent if context.is_for(notice.team))
    pages = [notice.at for notice in ours if notice.kind is Kind.PAGE]
    load_in = partial(_load, pages, incidents, context.zone)
    load, churn = load_in(context.period), Churn(context)
    # Weeks before the store was watching must not count as quiet ones.
    watched = max(end - max(start, context.watched_since), min(end - start, WEEK))
    is_long = context.period.width > _LONGEST_MONTH
    decisions = Decisions(fired, context.catalog)
    document: ReviewJson = {
        **context.header(),
        "alerts": [_alert(incident, decisions, context) for incident in fired],
        "edits": file_edits(decisions.keys, context),
        **load,
        "pages_per_week": round(load["pages"] / (watched / WEEK), 1),
        "weeks": [
            {**week.to_json(), **load_in(week), "watched": week.end > context.watched_since}
            for week in weeks
        ],
        "month": churn.balance(end - _MONTH),
        "audit": audit(context, everything, incidents, churn) if is_long else None,
    }
    whose = f" for {context.team}" if context.team else ""
    when = " to ".join(show_time(edge, context.zone) for edge in context.period)
    report = Report(
        f"{'Page audit' if is_long else 'Alert review'}{whose}, {when}",
        document,
        names=context.names,
    )
    _add_summary(report)
    _add_alerts(report, context.zone)
    _add_trends(report, context.zone)
    if document["audit"]:
        lay_out_audit(report, document["audit"], context.zone)
    return report


def edits_after_answer(view: View, label: str) -> EditsJson:
    """With what else its team has decided this week, so that one edit does not undo another."""
    incident = view.incident(label)
    lately = (
        other
        for other in view.history.incidents()
        if other.review and other.review.at > view.now - WEEK and other.team == incident.team
    )
    others = (other for other in lately if other.id != incident.id)
    decisions = Decisions([*others, incident], view.catalog)
    edit = decisions.as_yaml(incident.label)
    return {"edit": edit, "edits": file_edits(decisions.keys, view) if edit else []}


def _told_in(incident: Incident, period: Window) -> list[TimelineEntry]:
    return [entry for entry in pages_and_tickets(incident) if period.start < entry.at <= period.end]


def _alert(incident: Incident, decisions: Decisions, context: ReportContext) -> ReviewedAlertJson:
    root, answered, told = incident.root, incident.review, _told_in(incident, context.period)
    return {
        "incident": incident.label,
        "at": told[0].at.isoformat(),
        "kind": "page" if any(entry.what == Milestone.PAGED for entry in told) else "ticket",
        "severity": incident.severity,
        "team": incident.team,
        "root": root.dataset.to_json(),
        "check": title(root.finding),
        "summary": f"{root.dataset} {headline(root.finding)}",
        "answers": {key: getattr(answered, key, None) for key in QUESTIONS},
        "decision": answered.decision if answered else None,
        "note": answered.note if answered else "",
        "reviewed_by": answered.by if answered else None,
        "reviewers": list(answered.reviewers) if answered else [],
        "edit": decisions.as_yaml(incident.label),
    }


def _load(pages: list[datetime], ours: list[Incident], zone: tzinfo, period: Window) -> LoadJson:
    within = [at for at in pages if period.start < at <= period.end]
    told = [(incident, _told_in(incident, period)) for incident in ours]
    return {
        "pages": len(within),
        "night_pages": sum(at.astimezone(zone).hour not in _DAYTIME for at in within),
        "tickets": sum(entry.what == Milestone.TICKETED for _, sent in told for entry in sent),
        "false_alarms": sum(incident.was_false_alarm for incident, sent in told if sent),
    }


def _add_summary(report: Report[ReviewJson]) -> None:
    document, facts = report.document, report.facts()
    alerts, month = document["alerts"], document["month"]
    pages = f"{document['pages']:,}, of which {document['night_pages']:,} at night"
    if document["pages_per_week"] != document["pages"]:
        pages += f"; {document['pages_per_week']:g} a week"
    facts.add("Pages", pages)
    facts.add("Tickets", document["tickets"])
    answered = sum(alert["answers"]["needed_action"] is not None for alert in alerts)
    out_of = f"{answered:,} of {len(alerts):,} answered"
    facts.add("False alarms", f"{document['false_alarms']:,} ({out_of})")
    facts.add("Still to decide", sum(alert["decision"] is None for alert in alerts))
    added, removed = len(month["added"]), len(month["removed"])
    facts.add("Alerts in 30 days", f"{added:,} added, {removed:,} removed")
    if month["more_added"]:
        facts.add("Flag", "more alerts were added than removed")
    if month["not_offset"] == 1:
        facts.add("Flag", "a new alert neither replaces one nor retires two")
    elif month["not_offset"]:
        facts.add("Flag", f"{month['not_offset']:,} new alerts neither replace one nor retire two")


def _add_alerts(report: Report[ReviewJson], zone: tzinfo) -> None:
    alerts, topics = report.document["alerts"], ("Action", "Severity", "Runbook", "Context")
    columns = ("Incident", "When", "Level", *topics, "Decision", "What")
    table = report.table("alerts", "Alerts that fired", columns)
    for alert in alerts:
        when = f"{datetime.fromisoformat(alert['at']).astimezone(zone):%Y-%m-%d %H:%M}"
        answers = *(_YES_NO[said] for said in alert["answers"].values()), alert["decision"] or "?"
        summary = report.names.in_sentence(alert["summary"], alert["root"])
        table.add(alert["incident"], when, alert["severity"], *answers, summary)
    if waiting := next((alert["incident"] for alert in alerts if alert["decision"] is None), None):
        report.facts("Ask of each").rows += zip(topics, QUESTIONS.values(), strict=True)
        command = (
            f"lineage-sentinel report review --answer {waiting} --decision keep \\\n"
            "  --needed-action --severity-right --no-runbook-useful --context-ready"
        )
        report.code("Answer like this", command, "sh")
    add_edits(report, report.document["edits"])


def _add_trends(report: Report[ReviewJson], zone: tzinfo) -> None:
    columns = ("Week to", "Pages", "At night", "Tickets", "False alarms")
    table = report.table("weeks", "Week by week", columns)
    for week in (week for week in report.document["weeks"] if week["watched"]):
        end = f"{datetime.fromisoformat(week['end']).astimezone(zone):%Y-%m-%d}"
        table.add(end, week["pages"], week["night_pages"], week["tickets"], week["false_alarms"])

    title = "Alerts added and removed in the last 30 days"
    table = report.table("month", title, ("Change", "Dataset", "Check", "In return"))
    for added in report.document["month"]["added"]:
        table.add(
            "added",
            report.names.shown(added["dataset"]),
            added["check"],
            added["offset"] or "nothing",
        )
    for removed in report.document["month"]["removed"]:
        table.add("removed", report.names.shown(removed["dataset"]), removed["check"], None)
