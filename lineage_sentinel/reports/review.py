"""The weekly review: each alert that fired, four questions about it, and the load on on-call."""

from datetime import datetime

from lineage_sentinel.checks.wording import headline, title
from lineage_sentinel.model.incidents import Incident, TimelineEntry
from lineage_sentinel.model.notifications import Kind
from lineage_sentinel.model.time import DAY, Window, show_time
from lineage_sentinel.reports.audit import audit
from lineage_sentinel.reports.changes import Churn
from lineage_sentinel.reports.edits import edit_for
from lineage_sentinel.reports.report import (
    Block,
    Cell,
    Code,
    Document,
    Facts,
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


def review(context: ReportContext) -> Report:
    start, end = context.period
    everything = context.history.incidents()
    incidents = [one for one in everything if _is_ours(one, context)]
    fired = [(told, one) for one in incidents if (told := _told_in(one, context.period))]
    fired.sort(key=lambda pair: pair[0][0].at)
    alerts = [_alert(one, told, context) for told, one in fired]
    count = min(max(-(-context.period.width // WEEK), _WEEKS_SHOWN[0]), _WEEKS_SHOWN[-1])
    weeks = [Window(end - (n + 1) * WEEK, end - n * WEEK) for n in reversed(range(count))]
    sent = context.history.notifications(since=min(start, weeks[0].start))
    pages = [one.at for one in sent if one.kind is Kind.PAGE and context.team in (None, one.team)]
    load, churn = _load(context.period, pages, incidents, context), Churn(context)
    # Weeks before the store began were not quiet ones.
    watched = max(end - max(start, churn.first_loaded), min(end - start, WEEK))
    document: Document = context.header() | {
        "alerts": alerts,
        **load,
        "pages_per_week": round(load["pages"] / (watched / WEEK), 1),
        "weeks": [week.to_json() | _load(week, pages, incidents, context) for week in weeks],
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
    told = (one for one in incident.timeline if one.what in ("paged", "ticketed"))
    return [one for one in told if period.start < one.at <= period.end]


def _alert(incident: Incident, told: list[TimelineEntry], context: ReportContext) -> Document:
    root, answered = incident.root, incident.review
    return {
        "incident": incident.label,
        "at": told[0].at.isoformat(),
        "kind": "page" if any(one.what == "paged" for one in told) else "ticket",
        "severity": incident.severity,
        "team": incident.team,
        "root": root.dataset.to_json(),
        "check": title(root.finding),
        "summary": f"{root.dataset} {headline(root.finding)}",
        "answers": {key: getattr(answered, key, None) for key in QUESTIONS},
        "decision": answered and answered.decision,
        "note": answered.note if answered else "",
        "reviewed_by": answered and answered.by,
        "edit": edit_for(incident, context.catalog),
    }


def _load(
    period: Window, pages: list[datetime], incidents: list[Incident], context: ReportContext
) -> dict[str, int]:
    within = [at for at in pages if period.start < at <= period.end]
    told = [(one, _told_in(one, period)) for one in incidents]
    return {
        "pages": len(within),
        "night_pages": sum(at.astimezone(context.zone).hour not in _DAYTIME for at in within),
        "tickets": sum(one.what == "ticketed" for _, moments in told for one in moments),
        "false_alarms": sum(one.was_false_alarm for one, moments in told if moments),
    }


def _summary(document: Document) -> Block:
    alerts, month = document["alerts"], document["month"]
    answered = sum(one["answers"]["needed_action"] is not None for one in alerts)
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
        ("Still to decide", sum(one["decision"] is None for one in alerts)),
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


def _alerts(alerts: list[Document], context: ReportContext) -> list[Block]:
    rows: list[tuple[Cell, ...]] = [
        (
            one["incident"],
            f"{datetime.fromisoformat(one['at']).astimezone(context.zone):%Y-%m-%d %H:%M}",
            one["severity"],
            *(_YES_NO[answer] for answer in one["answers"].values()),
            one["decision"] or "?",
            one["summary"],
        )
        for one in alerts
    ]
    answers = ("Action", "Severity", "Runbook", "Context")
    columns = ("Incident", "When", "Level", *answers, "Decision", "What")
    blocks: list[Block] = [Table("alerts", "Alerts that fired", columns, rows)]
    if waiting := next((one["incident"] for one in alerts if one["decision"] is None), None):
        blocks.append(Facts("Ask of each", list(zip(answers, QUESTIONS.values(), strict=True))))
        command = (
            f"lineage-sentinel report review --answer {waiting} --decision keep \\\n"
            "  --needed-action --severity-right --no-runbook-useful --context-ready"
        )
        blocks.append(Code("Answer like this", command, "sh"))
    return blocks + [_edit(one) for one in alerts if one["edit"]]


def _edit(alert: Document) -> Code:
    heading = f"To {alert['decision']} {alert['incident']}, set these keys under expectations/"
    return Code(heading, alert["edit"])


def _weeks(document: Document, weeks: list[Window], context: ReportContext) -> Block:
    keys = ("pages", "night_pages", "tickets", "false_alarms")
    rows: list[tuple[Cell, ...]] = [
        (f"{week.end.astimezone(context.zone):%Y-%m-%d}", *(load[key] for key in keys))
        for week, load in zip(weeks, document["weeks"], strict=True)
    ]
    columns = ("Week to", "Pages", "At night", "Tickets", "False alarms")
    return Table("weeks", "Week by week", columns, rows)


def _month(month: Document) -> list[Block]:
    rows: list[tuple[Cell, ...]] = [
        ("added", one["dataset"]["name"], one["check"], one["offset"] or "nothing")
        for one in month["added"]
    ]
    rows += (("removed", one["dataset"]["name"], one["check"], None) for one in month["removed"])
    columns = ("Change", "Dataset", "Check", "In return")
    return [Table("month", "Alerts added and removed in the last 30 days", columns, rows)]
