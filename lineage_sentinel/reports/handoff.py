"""What the next person on call inherits."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import partial
from typing import TypedDict

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.model.backfills import TaskState
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import WindowJson, show_json_time, show_json_window, show_time
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.reports.changes import changes_in
from lineage_sentinel.reports.report import Block, Cell, HeaderJson, Report, ReportContext, Table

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


SettingChangeJson = TypedDict(
    "SettingChangeJson", {"at": str, "entry": str, "key": str, "before": object, "after": object}
)


class UnresolvedJson(TypedDict):
    incident: str
    severity: str
    status: str
    opened_at: str
    team: str | None
    acknowledged_by: str | None
    summary: str


class StandingSilenceJson(TypedDict):
    silence: str
    pattern: str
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


def handoff(context: ReportContext) -> Report[HandoffJson]:
    silences = list(_silences(context))
    planned = [
        silence for silence in silences if datetime.fromisoformat(silence["start"]) > context.now
    ]
    document: HandoffJson = {
        **context.header(),
        "at": context.now.isoformat(),
        "incidents": list(_incidents(context)),
        "quarantines": list(_quarantines(context)),
        "backfills": list(_backfills(context)),
        "silences": [silence for silence in silences if silence not in planned],
        "maintenance": planned,
        "changes": list(_changes(context)),
    }
    title = f"Handoff, {show_time(context.now, context.zone)}"
    return Report(title, document, list(_tables(document, context.zone)))


def _incidents(context: ReportContext) -> Iterator[UnresolvedJson]:
    live = context.state.incidents.live.values()
    for incident in sorted(
        live, key=lambda incident: (not incident.is_open, incident.severity, incident.id)
    ):
        is_ours = context.team in (None, incident.team)
        if is_ours and incident.resolved_at is None and incident.severity is not Severity.P3:
            yield {
                "incident": incident.label,
                "severity": incident.severity.value,
                "status": incident.status.value,
                "opened_at": incident.opened_at.isoformat(),
                "team": incident.team,
                "acknowledged_by": incident.acknowledged_by,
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
                "state": "running" if backfill.holder else "halted",
                "by": backfill.by,
                "since": backfill.begun.isoformat(),
                "runs": [{"state": state.value, "count": n} for state, n in sorted(states.items())],
            }


def _silences(context: ReportContext) -> Iterator[StandingSilenceJson]:
    silences = Silences(context.catalog)
    for silence in sorted(
        context.state.silences.values(), key=lambda silence: (silence.end, silence.id)
    ):
        is_ours = context.team is None or any(map(context.concerns, silences.covered_by(silence)))
        if silence.end > context.now and is_ours:
            yield {
                "silence": silence.label,
                "pattern": silence.pattern,
                "downstream": silence.downstream,
                "start": silence.start.isoformat(),
                "end": silence.end.isoformat(),
                "by": silence.by,
                "reason": silence.reason,
            }


def _changes(context: ReportContext) -> Iterator[SettingChangeJson]:
    for at, entry, key, before, after in changes_in(context.history_queries, context.period):
        owner = context.catalog.rules.contract([Name("", entry)]).owner
        if context.team is None or owner in (None, context.team):
            yield {
                "at": at.isoformat(),
                "entry": entry,
                "key": key,
                "before": before,
                "after": after,
            }


def _tables(document: HandoffJson, zone: tzinfo) -> Iterator[Block]:
    when = partial(show_json_time, zone=zone)

    def incident(row: UnresolvedJson) -> tuple[Cell, ...]:
        state = row["incident"], row["severity"], row["status"], when(row["opened_at"])
        return *state, row["team"], row["acknowledged_by"], row["summary"]

    def held(row: HeldJson) -> tuple[Cell, ...]:
        windows = ", ".join(show_json_window(window, zone) for window in row["windows"]) or "all"
        return row["dataset"]["name"], windows, when(row["since"]), row["why"]

    def backfill(row: UnfinishedJson) -> tuple[Cell, ...]:
        runs = ", ".join(f"{tally['count']} {tally['state']}" for tally in row["runs"])
        return row["backfill"], row["state"], row["by"], when(row["since"]), runs

    def silence(row: StandingSilenceJson) -> tuple[Cell, ...]:
        pattern = row["pattern"] + (" and downstream" if row["downstream"] else "")
        period = when(row["start"]), when(row["end"])
        return row["silence"], pattern, *period, row["by"], row["reason"]

    def change(row: SettingChangeJson) -> tuple[Cell, ...]:
        values = _setting(row["before"]), _setting(row["after"])
        return when(row["at"]), row["entry"], row["key"], *values

    columns: tuple[str, ...]
    columns = ("Incident", "Severity", "Status", "Opened", "Team", "Acknowledged by", "Summary")
    title = "P1s and P2s that are not resolved"
    yield Table("incidents", title, columns, list(map(incident, document["incidents"])))
    columns = ("Dataset", "Windows", "Since", "Why")
    yield Table("quarantines", "Quarantines", columns, list(map(held, document["quarantines"])))
    columns = ("Backfill", "State", "By", "Since", "Runs")
    title = "Backfills that are running or have halted"
    yield Table("backfills", title, columns, list(map(backfill, document["backfills"])))
    columns = ("Silence", "Pattern", "Start", "End", "By", "Reason")
    yield Table("silences", "Silences", columns, list(map(silence, document["silences"])))
    title = "Planned maintenance"
    yield Table("maintenance", title, columns, list(map(silence, document["maintenance"])))
    columns = ("At", "Entry", "Key", "Before", "After")
    title = "Changes to contracts and runbooks"
    yield Table("changes", title, columns, list(map(change, document["changes"])))


def _setting(value: object) -> Cell:
    return value if value is None or isinstance(value, str) else json.dumps(value)
