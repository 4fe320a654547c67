"""What a kept store holds, and the shape of everything that this version stores."""

import json
from collections import Counter
from pathlib import Path

import msgspec.inspect as types

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Payload, Rejection
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.notifications import Delivery, Notification
from lineage_sentinel.model.state import Head, State
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.queries.incidents import list_incidents
from lineage_sentinel.queries.plans import backfill_plan
from lineage_sentinel.queries.quarantine import list_quarantines
from lineage_sentinel.queries.silences import list_silences
from lineage_sentinel.store import job_sql, tables
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.good_files import good_files
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.incident_parts import ITEMS
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.sessions import Session, Sessions
from lineage_sentinel.store.view import View
from tests.support.world import project

STORES = Path(__file__).parent / "stores"
_CHECKED = {"null_rate": {"columns": {"id": "1%"}}, "volume": {"expected": 1000}}
COOKIE = "of the one who is signed in"
FIRST_RULES = project(
    *({"name": table, **_CHECKED} for table in ("payments", "ledger")),
    {"name": "survey", "volume": {"expected": 40}},
    reads=["payouts", "ledger"],
    warehouses=["postgres://measured:5432"],
)


def rules_of(release):
    """Those that its store was written under. The first release kept no file of them."""
    file = release / "rules.json"
    return json.loads(file.read_text("utf-8")) if file.exists() else FIRST_RULES


def contents(database, rules):
    """Facts, and no wording, read the way the product reads them."""
    view = View.load(Project(STORES, Rules.from_document(rules)), database)
    state, history, log = view.snapshot.state, StoredHistory(database), Log(database)
    view.now = state.now
    writes = history.writes(sorted(state.datasets), EPOCH)
    return {
        "now": state.now.isoformat(),
        "log": Counter(one.payload.__struct_config__.tag for one in log.read(0, 10_000)),
        "records": {kind: len(kept) for kind, (kept, _) in state.records().items() if kept},
        "incidents": [
            f"{one['id']} {one['status']} {one['severity']} {one['root']['name']}"
            for one in list_incidents(view)["incidents"]
        ],
        "writes": sorted(
            f"{one.dataset.name} {one.at.isoformat()} {[m.rows for m in one.measurements.values()]}"
            for one in writes
        ),
        "notifications": [f"{one.kind} {one.incident}" for one in history.notifications()],
        "undelivered": [row.delivery.key for row in Outbox(database).pending_except([])],
        "owed": [one.dataset.name for one in history.requests()],
        "rejected": [one.text for _, one in log.rejections(10)],
        "checkpoints": [one.position for one in Checkpoints(database).heads()],
        "quarantined": len(list_quarantines(view)["quarantines"]),
        "silences": [one["id"] for one in list_silences(view)["silences"]],
        "plan": [
            [step["job"]["name"], *(window["start"] for window in step["windows"])]
            for step in backfill_plan(view, "INC-1")["steps"]
        ],
    } | {kind: facts for kind, facts in _later_kinds(database, state, writes).items() if facts}


def _later_kinds(database, state, writes):
    """What a store of the first release has none of."""
    incidents = StoredHistory(database).incidents()
    session = Sessions(database).find(COOKIE, state.now)
    codes = sorted({one.code for one in writes if one.code})
    return {
        "signed in": session and [session.name, session.groups],
        "good files": {file: text.decode() for file, text in (good_files(database) or {}).items()},
        "sql": [sql for code in codes if (sql := job_sql.read(database, code))],
        "for the catalogue": len(database.rows(tables.catalogue_outbox.select())),
        "long timelines": [len(one.timeline) for one in incidents if len(one.timeline) > ITEMS],
        "merged": [[one.id, one.merged_into] for one in incidents if one.merged_into],
        "expected": [one.id for one in incidents if one.expected_by],
        "segments": [
            f"{one.label} {segment.column}={segment.value}"
            for one in incidents
            for search in one.searches
            for segment in (search.location.segments if search.location else ())
        ],
        "narrow silences": [
            [one.id, one.teams, one.incident]
            for one in state.silences.values()
            if one.teams or one.incident
        ],
        "approved": [label for label, one in state.backfills.items() if one.approval],
    }


def stored_fields():
    """Every path into the stored JSON, with what may be there. `?` marks a field with a default."""
    roots = {f"record {kind}": pair for kind, (_, pair) in State(_NoHistory).records().items()} | {
        "head": Head,
        "log": Payload,
        "run": Run,
        "write": Write,
        "incident": Incident,
        "notification": Notification,
        "delivery": Delivery,
        "request": MeasureRequest,
        "outcome": Outcome,
        "rejection": Rejection,
        "session": Session,
    }
    return {line for path, root in roots.items() for line in _paths(path, types.type_info(root))}


class _NoHistory:
    run = write = incident = None


def _paths(path, kind, within=()):
    """A record that holds its own kind is not entered again."""
    match kind:
        case types.UnionType():
            for one in kind.types:
                yield from _paths(path, one, within)
        case types.StructType():
            path += f"<{kind.tag}>" if kind.tag else ""
            yield f"{path}: object"
            for field in () if kind.cls in within else kind.fields:
                optional = "" if field.required else "?"
                yield from _paths(
                    f"{path}.{field.encode_name}{optional}", field.type, (*within, kind.cls)
                )
        case types.NamedTupleType():
            yield f"{path}: ({', '.join(_kinds(field.type) for field in kind.fields)})"
        case types.TupleType():
            for number, one in enumerate(kind.item_types):
                yield from _paths(f"{path}[{number}]", one)
        case types.CollectionType():
            yield from _paths(f"{path}[]", kind.item_type, within)
        case types.DictType():
            yield from _paths(f"{path}{{}}", kind.value_type, within)
        case types.EnumType():
            yield from (f"{path}: {member.value!r}" for member in kind.cls)
        case types.LiteralType():
            yield from (f"{path}: {value!r}" for value in kind.values)
        case _:
            yield f"{path}: {type(kind).__name__.removesuffix('Type').lower()}"


def _kinds(kind):
    return "|".join(line.removeprefix(": ") for line in _paths("", kind))
