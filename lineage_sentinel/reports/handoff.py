"""What the next person on call inherits."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from lineage_sentinel.alerting import message
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.model.backfills import TaskState
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import Window, show_time, show_window
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.reports.changes import changes_in
from lineage_sentinel.reports.report import Block, Cell, Document, Report, ReportContext, Table

_TIMES = ("opened_at", "since", "start", "end", "at")
_COLUMNS = {
    "incidents": "incident severity status opened_at team acknowledged_by summary",
    "quarantines": "dataset windows since why",
    "backfills": "backfill state by since runs",
    "silences": "silence pattern start end by reason",
    "maintenance": "silence pattern start end by reason",
    "changes": "at entry key before after",
}


def handoff(context: ReportContext) -> Report:
    now = context.now.isoformat()
    silences = list(_silences(context))
    planned = [one for one in silences if datetime.fromisoformat(one["start"]) > context.now]
    sections = {
        "incidents": ("P1s and P2s that are not resolved", list(_incidents(context))),
        "quarantines": ("Quarantines", list(_quarantines(context))),
        "backfills": ("Backfills that are running or have halted", list(_backfills(context))),
        "silences": ("Silences", [one for one in silences if one not in planned]),
        "maintenance": ("Planned maintenance", planned),
        "changes": ("Changes to contracts and runbooks", list(_changes(context))),
    }
    document = context.header() | {"at": now} | {key: rows for key, (_, rows) in sections.items()}
    blocks: list[Block] = [_table(context, key, *section) for key, section in sections.items()]
    return Report(f"Handoff, {show_time(context.now, context.zone)}", document, blocks)


def _incidents(context: ReportContext) -> Iterator[Document]:
    live = context.state.incidents.live.values()
    for one in sorted(live, key=lambda one: (not one.is_open, one.severity, one.id)):
        is_ours = context.team in (None, one.team)
        if is_ours and one.resolved_at is None and one.severity is not Severity.P3:
            yield {
                "incident": one.label,
                "severity": one.severity.value,
                "status": one.status.value,
                "opened_at": one.opened_at.isoformat(),
                "team": one.team,
                "acknowledged_by": one.acknowledged_by,
                "summary": message.summary(one, context.catalog),
            }


def _quarantines(context: ReportContext) -> Iterator[Document]:
    for hold in Quarantine(context.snapshot).all():
        dataset = context.graph.canonical(hold.dataset)
        if context.concerns(dataset):
            yield {
                "dataset": dataset.to_json(),
                "windows": [one.to_json() for one in hold.windows],
                "since": hold.since.isoformat(),
                "why": describe(hold.findings[0]),
            }


def _backfills(context: ReportContext) -> Iterator[Document]:
    for label, backfill in sorted(context.state.backfills.items()):
        attempts = backfill.attempts.values()
        states = Counter(one.state for one in attempts)
        number = backfill.scope.incident
        incident = context.state.incidents.get(number) if number else None
        is_over = incident.resolved_at if incident else states.keys() <= {TaskState.DONE}
        outputs = [name for one in attempts for name in one.task.outputs]
        is_ours = not outputs or any(map(context.concerns, outputs))
        if (backfill.holder or not is_over) and is_ours:
            yield {
                "backfill": label,
                "state": "running" if backfill.holder else "halted",
                "by": backfill.by,
                "since": backfill.begun.isoformat(),
                "runs": [{"state": state.value, "count": n} for state, n in sorted(states.items())],
            }


def _silences(context: ReportContext) -> Iterator[Document]:
    silences = Silences(context.catalog)
    for one in sorted(context.state.silences.values(), key=lambda one: (one.end, one.id)):
        is_ours = context.team is None or any(map(context.concerns, silences.covered_by(one)))
        if one.end > context.now and is_ours:
            yield {
                "silence": one.label,
                "pattern": one.pattern,
                "downstream": one.downstream,
                "start": one.start.isoformat(),
                "end": one.end.isoformat(),
                "by": one.by,
                "reason": one.reason,
            }


def _changes(context: ReportContext) -> Iterator[Document]:
    for change in changes_in(context.history_queries, context.period):
        owner = context.catalog.rules.contract([Name("", change.entry)]).owner
        if context.team is None or owner in (None, context.team):
            yield change._asdict() | {"at": change.at.isoformat()}


def _table(context: ReportContext, name: str, title: str, rows: list[Document]) -> Table:
    def cell(key: str, row: Document) -> Cell:
        value = row[key]
        if key in _TIMES:
            return show_time(datetime.fromisoformat(value), context.zone)
        if key == "dataset":
            return str(value["name"])
        if key == "windows":
            spans = (Window(*map(datetime.fromisoformat, one.values())) for one in value)
            return ", ".join(show_window(one, context.zone) for one in spans) or "all"
        if key == "pattern":
            return str(value + " and downstream" * row["downstream"])
        if key == "runs":
            return ", ".join(f"{one['count']} {one['state']}" for one in value)
        return value if value is None or isinstance(value, str) else json.dumps(value)

    keys = _COLUMNS[name].split()
    columns = tuple(key.removesuffix("_at").replace("_", " ").capitalize() for key in keys)
    return Table(name, title, columns, [tuple(cell(key, one) for key in keys) for one in rows])
