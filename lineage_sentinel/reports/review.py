"""The weekly review: each alert that fired, four questions about it, and the load on on-call."""

from datetime import datetime
from typing import TypedDict

from lineage_sentinel.checks.wording import headline, title
from lineage_sentinel.model.incidents import Incident, TimelineEntry
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.time import DAY, Window, WindowJson, show_time
from lineage_sentinel.queries.documents import OutcomeJson
from lineage_sentinel.reports.audit import AuditJson, audit
from lineage_sentinel.reports.changes import BalanceJson, Churn
from lineage_sentinel.reports.edits import edit_for
from lineage_sentinel.reports.report import (
    Block,
    Cell,
    Code,
    Facts,
    HeaderJson,
    Report,
    ReportContext,
    Table,
)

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


class WeekJson(WindowJson, LoadJson): ...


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
    reviewed_by: str | None
    edit: str | None


class ReviewJson(HeaderJson, LoadJson):
    alerts: list[ReviewedAlertJson]
    pages_per_week: float
    weeks: list[WeekJson]
    month: BalanceJson
    audit: AuditJson | None


class AnsweredJson(OutcomeJson):
    edit: str | None


def review(context: ReportContext) -> Report[ReviewJson]:
    start, end = context.period
    everything = context.history.incidents()
    incidents = [incident for incident in everything if _is_ours(incident, context)]
    fired = [
        (told, incident) for incident in incidents if (told := _told_in(incident, context.period))
    ]
    fired.sort(key=lambda pair: pair[0][0].at)
    alerts = [_alert(incident, told, context) for told, incident in fired]
    count = min(max(-(-context.period.width // WEEK), _WEEKS_SHOWN[0]), _WEEKS_SHOWN[-1])
    weeks = [Window(end - (n + 1) * WEEK, end - n * WEEK) for n in reversed(range(count))]
    sent = context.history.notifications(since=min(start, weeks[0].start))
    pages = [
        notice.at
        for notice in sent
        if notice.kind is Kind.PAGE and context.team in (None, notice.team)
    ]
    load, churn = _load(context.period, pages, incidents, context), Churn(context)
    # Weeks before the first project was loaded must not count as quiet ones.
    watched = max(end - max(start, churn.first_loaded), min(end - start, WEEK))
    document: ReviewJson = {
        **context.header(),
        "alerts": alerts,
        **load,
        "pages_per_week": round(load["pages"] / (watched / WEEK), 1),
        "weeks": [{**week.to_json(), **_load(week, pages, incidents, context)} for week in weeks],
        "month": churn.balance(end - _MONTH),
        "audit": None,
    }
    blocks = [_summary(document), *_alerts(alerts, context), _weeks(document, weeks, context)]
    blocks += _month(document["month"])
    if context.period.width > _LONGEST_MONTH:
        document["audit"], more = audit(context, everything, incidents, churn)
        blocks += more
    name = "Page audit" if document["audit"] else "Alert review"
    whose = f" for {context.team}" if context.team else ""
    when = " to ".join(show_time(edge, context.zone) for edge in context.period)
    return Report(f"{name}{whose}, {when}", document, blocks)


def _is_ours(incident: Incident, context: ReportContext) -> bool:
    if context.team is None or incident.team is not None:
        return context.team in (None, incident.team)
    return context.concerns(context.graph.canonical(incident.root.dataset))


def _told_in(incident: Incident, period: Window) -> list[TimelineEntry]:
    told = (entry for entry in incident.timeline if entry.what in ("paged", "ticketed"))
    return [entry for entry in told if period.start < entry.at <= period.end]


def _alert(
    incident: Incident, told: list[TimelineEntry], context: ReportContext
) -> ReviewedAlertJson:
    root, answered = incident.root, incident.review
    return {
        "incident": incident.label,
        "at": told[0].at.isoformat(),
        "kind": "page" if any(entry.what == "paged" for entry in told) else "ticket",
        "severity": incident.severity,
        "team": incident.team,
        "root": root.dataset.to_json(),
        "check": title(root.finding),
        "summary": f"{root.dataset} {headline(root.finding)}",
        "answers": {key: getattr(answered, key, None) for key in QUESTIONS},
        "decision": answered.decision if answered else None,
        "note": answered.note if answered else "",
        "reviewed_by": answered.by if answered else None,
        "edit": edit_for(incident, context.catalog),
    }


def _load(
    period: Window, pages: list[datetime], incidents: list[Incident], context: ReportContext
) -> LoadJson:
    within = [at for at in pages if period.start < at <= period.end]
    told = [(incident, _told_in(incident, period)) for incident in incidents]
    return {
        "pages": len(within),
        "night_pages": sum(at.astimezone(context.zone).hour not in _DAYTIME for at in within),
        "tickets": sum(entry.what == "ticketed" for _, moments in told for entry in moments),
        "false_alarms": sum(incident.was_false_alarm for incident, moments in told if moments),
    }


def _summary(document: ReviewJson) -> Block:
    alerts, month = document["alerts"], document["month"]
    answered = sum(alert["answers"]["needed_action"] is not None for alert in alerts)
    pages = f"{document['pages']:,}, of which {document['night_pages']:,} at night"
    if document["pages_per_week"] != document["pages"]:
        pages += f"; {document['pages_per_week']:g} a week"
    rows: list[tuple[str, Cell]] = [
        ("Pages", pages),
        ("Tickets", document["tickets"]),
        (
            "False alarms",
            f"{document['false_alarms']:,} ({answered:,} of {len(alerts):,} answered)",
        ),
        ("Still to decide", sum(alert["decision"] is None for alert in alerts)),
        ("Alerts in 30 days", f"{len(month['added']):,} added, {len(month['removed']):,} removed"),
    ]
    if month["more_added"]:
        rows.append(("Flag", "more alerts were added than removed"))
    if count := month["not_offset"]:
        some = f"{count:,} new alerts neither replace one nor retire two"
        rows.append(
            ("Flag", some if count > 1 else "a new alert neither replaces one nor retires two")
        )
    return Facts("", rows)


def _alerts(alerts: list[ReviewedAlertJson], context: ReportContext) -> list[Block]:
    rows: list[tuple[Cell, ...]] = [
        (
            alert["incident"],
            f"{datetime.fromisoformat(alert['at']).astimezone(context.zone):%Y-%m-%d %H:%M}",
            alert["severity"],
            *(_YES_NO[answer] for answer in alert["answers"].values()),
            alert["decision"] or "?",
            alert["summary"],
        )
        for alert in alerts
    ]
    answers = ("Action", "Severity", "Runbook", "Context")
    columns = ("Incident", "When", "Level", *answers, "Decision", "What")
    blocks: list[Block] = [Table("alerts", "Alerts that fired", columns, rows)]
    if waiting := next((alert["incident"] for alert in alerts if alert["decision"] is None), None):
        blocks.append(Facts("Ask of each", list(zip(answers, QUESTIONS.values(), strict=True))))
        command = (
            f"lineage-sentinel report review --answer {waiting} --decision keep \\\n"
            "  --needed-action --severity-right --no-runbook-useful --context-ready"
        )
        blocks.append(Code("Answer like this", command, "sh"))
    for alert in alerts:
        if alert["edit"]:
            aim = f"To {alert['decision']} {alert['incident']}"
            blocks.append(Code(f"{aim}, set these keys under expectations/", alert["edit"]))
    return blocks


def _weeks(document: ReviewJson, weeks: list[Window], context: ReportContext) -> Block:

    rows: list[tuple[Cell, ...]] = [
        (
            f"{week.end.astimezone(context.zone):%Y-%m-%d}",
            load["pages"],
            load["night_pages"],
            load["tickets"],
            load["false_alarms"],
        )
        for week, load in zip(weeks, document["weeks"], strict=True)
    ]
    columns = ("Week to", "Pages", "At night", "Tickets", "False alarms")
    return Table("weeks", "Week by week", columns, rows)


def _month(month: BalanceJson) -> list[Block]:
    rows: list[tuple[Cell, ...]] = [
        ("added", alert["dataset"]["name"], alert["check"], alert["offset"] or "nothing")
        for alert in month["added"]
    ]
    rows += (
        ("removed", alert["dataset"]["name"], alert["check"], None) for alert in month["removed"]
    )
    columns = ("Change", "Dataset", "Check", "In return")
    return [Table("month", "Alerts added and removed in the last 30 days", columns, rows)]
