"""Loads the engine's working set, and commits its changes with their effects."""

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple, cast

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.model.commands import Outcome
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.state import Effects, Head, State
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store import commits, outbox, tables
from lineage_sentinel.store.checkpoints import HISTORY_TABLES, HistoryTable, keep_revisions
from lineage_sentinel.store.database import Database, chunks, digest, encode
from lineage_sentinel.store.history import StoredHistory, verdict_columns
from lineage_sentinel.store.incident_parts import (
    changed_parts,
    join_live_parts,
    note_parts_as_stored,
    without_parts,
)
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import keep_rejections
from lineage_sentinel.store.row_changes import RowChanges
from lineage_sentinel.store.tries import changed_tries, join_tries, note_as_stored

RECORD_VERSION = 1
_HEAD, _JOB = "head", "job"
_Rows = list[dict[str, object]]
_RECORDS = tables.records.c
_pack = cast(tables.Body, _RECORDS.body.type).packed
_RECORDS_BY_KEY = sa.select(_RECORDS.body).where(
    _RECORDS.kind == sa.bindparam("kind"), _RECORDS.key.in_(sa.bindparam("keys", expanding=True))
)


def load_state(database: Database) -> State:
    with database.reading() as connection:
        return read_state(database, connection)


def read_state(database: Database, connection: sa.Connection) -> State:
    state = State(StoredHistory(database))
    collections = state.records()
    bodies: dict[str, list[bytes]] = {kind: [] for kind in (_HEAD, *collections)}
    everything = sa.select(_RECORDS.kind, _RECORDS.version, _RECORDS.body)
    for kind, version, body in connection.execute(everything).all():
        if version > RECORD_VERSION or kind not in bodies:
            raise UsageError(f"the store {database.name} is from a newer Lineage Sentinel")
        bodies[kind].append(body)
    state.head = read_head(connection)
    for kind, (collection, pair) in collections.items():
        collection.update(in_stored_order(_decode_all(bodies[kind], pair)))
    joined = join_tries(connection, state.jobs.values(), of_all=True)
    note_as_stored(state.jobs, [job.key for job in joined])
    state.timers.as_stored = dict(state.timers)
    for history in HISTORY_TABLES:
        history.archive(state).live = read_live(connection, history)
    join_live_parts(connection, state.incidents)
    return state


def read_head(connection: sa.Connection) -> Head:
    body = connection.scalar(_RECORDS_BY_KEY, {"kind": _HEAD, "keys": [digest("")]})
    return msgspec.json.decode(body, type=Head) if body else Head()


def read_records(
    connection: sa.Connection, kind: str, pair: Any, keys: Sequence[object]
) -> Iterator[tuple[Any, Any]]:
    """Those of these keys that are stored, each with its value as `read_state` gives it."""
    for chunk in chunks(keys):
        values = {"kind": kind, "keys": list(map(digest, chunk))}
        pairs = _decode_all(connection.scalars(_RECORDS_BY_KEY, values).all(), pair)
        if kind == _JOB:
            join_tries(connection, (job for _, job in pairs), of_all=False)
        yield from pairs


def read_live(
    connection: sa.Connection, history: HistoryTable, numbers: Sequence[int] | None = None
) -> dict[int, Any]:
    """The rows that are in the working set: all of them, or those of these numbers."""
    columns = history.table.c
    if numbers is None:
        queries = [sa.select(columns.body).where(columns.live == sa.true()).order_by(columns.id)]
    else:
        # `= true` would lead SQLite to the index of all live rows.
        live = sa.select(columns.body).where(columns.live != sa.false())
        queries = [live.where(columns.id.in_(chunk)) for chunk in chunks(numbers)]
    bodies = [body for query in queries for body in connection.scalars(query).all()]
    return {record.id: record for record in _decode_all(bodies, history.kind)}


def in_stored_order(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """The order in which a collection is loaded, which is the same on every database."""
    return sorted(pairs, key=lambda pair: repr(pair[0]))


def _decode_all(bodies: Iterable[bytes], kind: Any) -> list[Any]:
    return list(map(_decoder(kind), bodies))


@cache
def _decoder(kind: Any) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(kind).decode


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
    working_set = _record_rows(state), changed_tries(state.jobs), changed_parts(state.incidents)
    histories = [_history_rows(history, state) for history in HISTORY_TABLES]
    description = commits.describe(state.head.position, _changed_keys(state))
    with database.writing() as connection:
        lease.fence(connection, position, state.head.position)
        commits.note(connection, description)
        for changes in working_set:
            changes.write(database, connection)
        for table, rows, retired, gone in histories:
            if state.head.live:  # only a served store has checkpoints
                changed = [*gone, *(row["id"] for row in rows)]
                keep_revisions(connection, table, changed, state.head.position)
            for number in gone:
                connection.execute(table.delete().where(table.c.id == number))
            database.upsert(connection, table, rows)
            for numbers in chunks(retired):
                connection.execute(_retiring(table), {"numbers": numbers})
        _save_effects(connection, effects, state.now, set_aside)
        if also:
            also(connection)
    _note_what_is_stored(state)
    forget_changes(state)
    state.effects = Effects()
    return effects


def forget_changes(state: State) -> None:
    for keys in _changed_keys(state).values():
        keys.clear()
    for history in HISTORY_TABLES:
        history.archive(state).only_retired.clear()


def _note_what_is_stored(state: State) -> None:
    note_as_stored(state.jobs, state.jobs.changed)
    note_parts_as_stored(state.incidents, state.incidents.changed)
    timers = state.timers
    for timer in timers.changed:
        if timer in timers:
            timers.as_stored[timer] = timers[timer]
        else:
            timers.as_stored.pop(timer, None)


def _changed_keys(state: State) -> dict[str, set[Any] | dict[int, Any]]:
    """By the stored name of each collection."""
    records = {kind: collection.changed for kind, (collection, _) in state.records().items()}
    archives = {str(one.table.name): one.archive(state).changed for one in HISTORY_TABLES}
    return {**records, **archives}


def _record_rows(state: State) -> RowChanges:
    def row(kind: str, key: object, body: object) -> dict[str, object]:
        packed = _pack(encode(body))
        return {"kind": kind, "key": digest(key), "version": RECORD_VERSION, "body": packed}

    saved = [row(_HEAD, "", state.head)]
    dropped: _Rows = []
    for kind, (collection, _) in state.records().items():
        for key in collection.changed:
            value = collection.get(key)
            if collection is state.timers and value == collection.as_stored.get(key):
                continue  # most that a run sets are gone again when it has ended
            if value is None:
                dropped.append({"kind": kind, "key": digest(key)})
            else:
                saved.append(
                    row(kind, key, (key, replace(value, tries=[]) if kind == _JOB else value))
                )
    return RowChanges(tables.records, saved, dropped)


class _HistoryRows(NamedTuple):
    table: sa.Table
    saved: _Rows
    retired: list[int]
    gone: list[int]


def _history_rows(history: HistoryTable, state: State) -> _HistoryRows:
    archive = history.archive(state)
    rows = _HistoryRows(history.table, [], sorted(archive.only_retired), [])
    pack = cast(tables.Body, history.table.c.body.type).packed
    for number, record in archive.changed.items():
        if record is None:
            rows.gone.append(number)
        elif number not in archive.only_retired:
            subject, at = history.subject_of(record), getattr(record, history.time_field)
            live = number in archive.live
            stored = without_parts(record) if live and isinstance(record, Incident) else record
            body = pack(encode(stored))
            row = {"id": number, "subject": digest(subject), "at": at, "live": live, "body": body}
            rows.saved.append(row | verdict_columns(record) if isinstance(record, Write) else row)
    return rows


@cache
def _retiring(table: sa.Table) -> sa.Update:
    chosen = table.c.id.in_(sa.bindparam("numbers", expanding=True))
    return table.update().where(chosen).values(live=False)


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
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def collecting_rarely(in_flight: int = 30_000) -> Iterator[None]:
    """Collects garbage only after `in_flight` new objects: finished work frees its own."""
    usual = gc.get_threshold()
    gc.set_threshold(in_flight, 2, 2)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
