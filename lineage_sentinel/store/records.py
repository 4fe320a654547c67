"""Loads the engine's working set, and commits its changes with their effects."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.state import Effects, Head, State
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store import outbox, tables
from lineage_sentinel.store.checkpoints import HISTORY_TABLES, HistoryTable, keep_revisions
from lineage_sentinel.store.database import Database, digest, encode
from lineage_sentinel.store.history import StoredHistory, verdict_columns
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import keep_rejections

RECORD_VERSION = 1
_HEAD = "head"
_Rows = list[dict[str, object]]
_DROP_RECORD = tables.records.delete().where(
    tables.records.c.kind == sa.bindparam("old_kind"),
    tables.records.c.key == sa.bindparam("old_key"),
)


def load_state(database: Database) -> State:
    state = State(StoredHistory(database))
    collections = {
        kind: (collection, msgspec.json.Decoder(pair).decode)
        for kind, (collection, pair) in state.records().items()
    }
    records = tables.records.c
    with database.reading() as connection:
        rows = connection.execute(sa.select(records.kind, records.version, records.body))
        loaded: dict[str, list[Any]] = {kind: [] for kind in collections}
        for kind, version, body in rows:
            if version > RECORD_VERSION or (kind != _HEAD and kind not in collections):
                raise UsageError(f"the store {database.name} is from a newer Lineage Sentinel")
            if kind == _HEAD:
                state.head = msgspec.json.decode(body, type=Head)
            else:
                loaded[kind].append(collections[kind][1](body))
        for kind, pairs in loaded.items():
            collections[kind][0].update(sorted(pairs, key=lambda pair: repr(pair[0])))
        for history in HISTORY_TABLES:
            columns = history.table.c
            decode: Callable[[bytes], Any] = msgspec.json.Decoder(history.kind).decode
            live = sa.select(columns.body).where(columns.live == sa.true()).order_by(columns.id)
            found = map(decode, connection.scalars(live))
            history.archive(state).live = {record.id: record for record in found}
    return state


def commit(
    database: Database,
    lease: Lease,
    state: State,
    position: int,
    set_aside: dict[int, str],
    also: Callable[[sa.Connection], None] | None = None,
) -> Effects:
    """`position` is where the last commit left off. Returns the effects, now durable.

    `also` writes in the same transaction.
    """
    effects = state.effects
    # Encoded first, so that the transaction keeps its locks for as short a time as it can.
    saved, dropped = _record_rows(state)
    histories = [(history.table, *_history_rows(history, state)) for history in HISTORY_TABLES]
    with database.writing() as connection:
        lease.fence(connection, position, state.head.position)
        database.upsert(connection, tables.records, saved)
        if dropped:
            connection.execute(_DROP_RECORD, dropped)
        for table, rows, gone in histories:
            if state.head.live and (rows or gone):  # only a served store has checkpoints
                changed = [*gone, *(row["id"] for row in rows)]
                keep_revisions(connection, table, changed, state.head.position)
            for number in gone:
                connection.execute(table.delete().where(table.c.id == number))
            database.upsert(connection, table, rows)
        _save_effects(connection, effects, state.now, set_aside)
        if also:
            also(connection)
    for collection, _ in state.records().values():
        collection.changed.clear()
    for history in HISTORY_TABLES:
        history.archive(state).changed.clear()
    state.effects = Effects()
    return effects


def _record_rows(state: State) -> tuple[_Rows, _Rows]:
    """Those to save, and those to drop."""

    def row(kind: str, key: object, body: object) -> dict[str, object]:
        return {"kind": kind, "key": digest(key), "version": RECORD_VERSION, "body": encode(body)}

    saved = [row(_HEAD, "", state.head)]
    dropped: _Rows = []
    for kind, (collection, _) in state.records().items():
        for key in collection.changed:
            if key in collection:
                saved.append(row(kind, key, (key, collection[key])))
            else:
                dropped.append({"old_kind": kind, "old_key": digest(key)})
    return saved, dropped


def _history_rows(history: HistoryTable, state: State) -> tuple[_Rows, list[int]]:
    """Those to save, and the ids of those to drop."""
    archive = history.archive(state)
    rows: _Rows = []
    gone = []
    for number, record in archive.changed.items():
        if record is None:
            gone.append(number)
            continue
        subject, at = history.subject_of(record), getattr(record, history.time_field)
        live, body = number in archive.live, encode(record)
        row = {"id": number, "subject": digest(subject), "at": at, "live": live, "body": body}
        rows.append(row | verdict_columns(record) if isinstance(record, Write) else row)
    return rows, gone


def _save_effects(
    connection: sa.Connection, effects: Effects, now: datetime, set_aside: dict[int, str]
) -> None:
    failed = {position: Outcome(False, why) for position, why in set_aside.items()}
    inserts: dict[sa.Table, list[dict[str, object]]] = {
        tables.notifications: [
            {"at": notification.at, "incident": notification.incident, "body": encode(notification)}
            for notification in effects.notifications
        ],
        tables.requests: [
            {"id": request.id, "urgent": request.urgent, "body": encode(request)}
            for request in effects.requests
        ],
        tables.outcomes: [
            {"position": position, "set_aside": position in failed, "body": encode(outcome)}
            for position, outcome in (effects.outcomes | failed).items()
        ],
    }
    for table, rows in inserts.items():
        if rows:
            connection.execute(table.insert(), rows)
    outbox.enqueue(connection, effects.deliveries, now)
    if effects.answered:
        answered = tables.requests.c.id.in_(effects.answered)
        connection.execute(tables.requests.delete().where(answered))
    if effects.flagged:
        keep_rejections(connection, effects.flagged, now)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that loads a large state and keeps nearly all of it, leaving nothing to collect."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def collecting_rarely(in_flight: int) -> Iterator[None]:
    """Collects garbage only after `in_flight` new objects: finished work frees its own."""
    usual = gc.get_threshold()
    gc.set_threshold(in_flight, 2, 2)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
