"""What the next person on call inherits."""

from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from functools import partial
from typing import TypedDict

from lineage_sentinel.alerting import message
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.model.backfills import TaskState
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.namesakes import in_namespace
from lineage_sentinel.model.notifications import Silence
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import DAY, WindowJson, show_json_time, show_json_window, show_time
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.repairs import activity
from lineage_sentinel.reports.changes import SettingChangeJson, setting_changes
from lineage_sentinel.reports.formats import flow_yaml
from lineage_sentinel.reports.report import Cell, HeaderJson, Report, ReportContext, report_context
from lineage_sentinel.store.view import View

RunCountJson = TypedDict("RunCountJson", {"state": str, "count": int})
HeldJson = TypedDict(
    "HeldJson", {"dataset": NameJson, "windows": list[WindowJson], "since": str, "why": str}
)


class UnfinishedJson(TypedDict):
    backfill: str
    state: str
    by: str
    since: str
    runs: list[RunCountJson]


class UnresolvedJson(TypedDict):
    incident: str
    severity: str
    status: str
    standing: str
    opened_at: str
    team: str | None
    acknowledged_by: str | None
    root: NameJson
    summary: str


class StandingSilenceJson(TypedDict):
    silence: str
    pattern: str
    scope: str
    namespace: str | None
    downstream: bool
    start: str
    end: str
    by: str
    reason: str


class HandoffJson(HeaderJson):
    at: str
    incidents: list[UnresolvedJson]
    quarantines: list[HeldJson]
    backfills: list[UnfinishedJson]
    silences: list[StandingSilenceJson]
    maintenance: list[StandingSilenceJson]
    changes: list[SettingChangeJson]


def handoff_report(
    view: View, since: str | None = None, team: str | None = None
) -> Report[HandoffJson]:
    context = report_context(view, 7 * DAY, since, team=team)
    silences = _standing_silences(context)
    document: HandoffJson = {
        **context.header(),
        "at": context.now.isoformat(),
        "incidents": list(_incidents(context)),
        "quarantines": list(_quarantines(context)),
        "backfills": list(_backfills(context)),
        "silences": [_silence(silence) for silence in silences if silence.start <= context.now],
        "maintenance": [_silence(silence) for silence in silences if silence.start > context.now],
        "changes": list(setting_changes(context)),
    }
    report = Report(
        f"Handoff, {show_time(context.now, context.zone)}", document, names=context.names
    )
    _lay_out(report, context.zone)
    return report


def _incidents(context: ReportContext) -> Iterator[UnresolvedJson]:
    live = context.state.incidents.live.values()
    for incident in sorted(live, key=lambda other: (not other.is_open, other.severity, other.id)):
        # As on Now, another team's that can reach the asker's tables is listed too.
        is_ours = context.concerns_incident(incident) if context.team else context.sees(incident)
        is_unfinished = incident.resolved_at is None or incident.was_resolved_by_hand
        if is_ours and is_unfinished and incident.severity is not Severity.P3:
            yield {
                "incident": incident.label,
                "severity": incident.severity.value,
                "status": incident.status.value,
                "standing": incident.standing,
                "opened_at": incident.opened_at.isoformat(),
                "team": incident.team,
                "acknowledged_by": incident.acknowledged_by,
                "root": incident.root.dataset.to_json(),
                "summary": message.summary(incident, context.catalog),
            }


def _quarantines(context: ReportContext) -> Iterator[HeldJson]:
    for hold in Quarantine(context.snapshot).all():
        dataset = context.graph.canonical(hold.dataset)
        if context.concerns(dataset):
            yield {
                "dataset": dataset.to_json(),
                "windows": [window.to_json() for window in hold.windows],
                "since": hold.since.isoformat(),
                "why": describe(hold.findings[0]),
            }


def _backfills(context: ReportContext) -> Iterator[UnfinishedJson]:
    for label, backfill in sorted(context.state.backfills.items()):
        attempts = backfill.attempts.values()
        states = Counter(attempt.state for attempt in attempts)
        number = backfill.scope.incident
        incident = context.state.incidents.get(number) if number else None
        is_over = incident.resolved_at if incident else states.keys() <= {TaskState.DONE}
        outputs = [name for attempt in attempts for name in attempt.task.outputs]
        is_ours = not outputs or any(map(context.concerns, outputs))
        if (backfill.holder or not is_over) and is_ours:
            yield {
                "backfill": label,
                "state": "running" if activity(context, backfill) else "halted",
                "by": backfill.by,
                "since": backfill.begun.isoformat(),
                "runs": [{"state": state.value, "count": n} for state, n in sorted(states.items())],
            }


def _standing_silences(context: ReportContext) -> list[Silence]:
    silences = [silence for silence in context.state.silences.values() if silence.end > context.now]
    if not context.is_whole:
        covered_by = context.silences.covered_by
        silences = [kept for kept in silences if any(map(context.concerns, covered_by(kept)))]
    return sorted(silences, key=lambda silence: (silence.end, silence.id))


def _silence(silence: Silence) -> StandingSilenceJson:
    return {
        "silence": silence.label,
        "pattern": silence.pattern,
        "scope": silence.scope,
        "namespace": silence.namespace,
        "downstream": silence.downstream,
        "start": silence.start.isoformat(),
        "end": silence.end.isoformat(),
        "by": silence.by,
        "reason": silence.reason,
    }


def _lay_out(report: Report[HandoffJson], zone: tzinfo) -> None:
    document, when = report.document, partial(show_json_time, zone=zone)
    columns: tuple[str, ...]
    columns = ("Incident", "Severity", "Status", "Opened", "Team", "Acknowledged by", "Summary")
    table = report.table("incidents", "P1s and P2s that are not resolved", columns)
    for row in document["incidents"]:
        state = row["incident"], row["severity"], row["standing"], when(row["opened_at"])
        summary = report.names.in_sentence(row["summary"], row["root"])
        table.add(*state, row["team"], row["acknowledged_by"], summary)

    table = report.table("quarantines", "Quarantines", ("Dataset", "Windows", "Since", "Why"))
    for hold in document["quarantines"]:
        windows = ", ".join(show_json_window(window, zone) for window in hold["windows"])
        table.add(
            report.names.shown(hold["dataset"]), windows or "all", when(hold["since"]), hold["why"]
        )

    columns = ("Backfill", "State", "By", "Since", "Runs")
    table = report.table("backfills", "Backfills that are running or have halted", columns)
    for begun in document["backfills"]:
        runs = ", ".join(f"{tally['count']} {tally['state']}" for tally in begun["runs"])
        table.add(begun["backfill"], begun["state"], begun["by"], when(begun["since"]), runs)

    columns = ("Silence", "Pattern", "Start", "End", "By", "Reason")
    for table, silences in (
        (report.table("silences", "Silences", columns), document["silences"]),
        (report.table("maintenance", "Planned maintenance", columns), document["maintenance"]),
    ):
        for silence in silences:
            period = when(silence["start"]), when(silence["end"])
            table.add(
                silence["silence"], silence["scope"], *period, silence["by"], silence["reason"]
            )

    columns = ("At", "Entry", "Key", "Before", "After")
    table = report.table("changes", "Changes to contracts and runbooks", columns)
    for change in document["changes"]:
        values = _setting(change["before"]), _setting(change["after"])
        entry = in_namespace(change["entry"], change["namespace"])
        table.add(when(change["at"]), entry, change["key"], *values)


def _setting(value: object) -> Cell:
    """A check that is stated as `true` is stored with no settings."""
    if value == {}:
        return "on, with its defaults"
    if isinstance(value, bool):
        return "on" if value else "off"
    return value if value is None or isinstance(value, str) else flow_yaml(value)
