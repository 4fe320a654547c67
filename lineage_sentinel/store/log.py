"""The log of events, commands and measurements, from which all other state follows."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, cast

import msgspec
import sqlalchemy as sa

from lineage_sentinel.events.duplicates import first_identity, identity
from lineage_sentinel.model.catalogue import is_own
from lineage_sentinel.model.commands import Asked
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Downtime, Entry, Measured, Payload, Rejection, Served
from lineage_sentinel.model.time import EPOCH, MINUTE
from lineage_sentinel.store import bulk, job_sql, tables
from lineage_sentinel.store.database import Database, chunks, digest, encode
from lineage_sentinel.store.retention import forgotten

_decode = msgspec.json.Decoder(Payload).decode
DOWNTIME_AFTER = 5 * MINUTE  # a running server appends a tick every minute
_REJECTIONS_KEPT = 10_000
# Built once: they run for every few events, and building a statement costs more than running it.
_HEAD = sa.select(tables.log_head.c.position, tables.log_head.c.at, tables.log_head.c.served)
_LOCK_HEAD, _MOVE_HEAD = _HEAD.with_for_update(), tables.log_head.update()
_NEWEST_REJECTION = sa.select(sa.func.max(tables.rejections.c.id))
_INSERT = tables.log.insert()
_BODY = cast(tables.Body, tables.log.c.body.type)
_READ = (
    sa.select(tables.log.c.position, tables.log.c.at, tables.log.c.body)
    .where(tables.log.c.position > sa.bindparam("after"))
    .order_by(tables.log.c.position)
    .limit(sa.bindparam("limit"))
)


class LogHead(NamedTuple):
    position: int
    at: datetime
    served: bool


class Lag(NamedTuple):
    applied: int  # the engine's position
    entries: int  # that it has yet to commit
    since: datetime | None  # when the first of those arrived


class Log:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._appended_at = EPOCH

    def head(self) -> LogHead:
        return LogHead(*self._database.rows(_HEAD)[0])

    def lag(self) -> Lag:
        head, done = sa.select(tables.log_head.c.position), sa.select(tables.progress.c.position)
        with self._database.reading() as connection:
            applied = connection.scalars(done).one()
            first = sa.select(tables.log.c.at).where(tables.log.c.position == applied + 1)
            return Lag(applied, connection.scalars(head).one() - applied, connection.scalar(first))

    def append_live(self, payloads: Sequence[Payload], now: datetime) -> list[Entry | None]:
        """As `append`, on the real clock: a long gap in a served log is marked as downtime."""
        items = [(now, payload) for payload in payloads]
        if now - self._appended_at > DOWNTIME_AFTER:
            head = self.head()
            if head.served and now - head.at > DOWNTIME_AFTER:
                items.insert(0, (now, Downtime()))
        entries = self.append(items)
        if any(entries):
            self._appended_at = now
        return entries[len(items) - len(payloads) :]

    def append(self, items: Sequence[tuple[datetime, Payload]]) -> list[Entry | None]:
        """Durable on return. None stands for what was there already, or is an event of our own."""
        events = (payload for _, payload in items if isinstance(payload, Event))
        versions = {event.code: event.sql for event in events if event.code and event.sql}
        items = [(time, _without_sql(payload)) for time, payload in items]
        bodies = [_BODY.packed(encode(payload)) for _, payload in items]
        digests = [_digest_of(payload) for _, payload in items]
        former = [_former_digest_of(payload) for _, payload in items]
        entries: list[Entry | None] = []
        rows = []
        with self._database.writing() as connection:
            position, at, served = bulk.select_one(connection, _LOCK_HEAD)
            seen: set[bytes] = set()
            for chunk in chunks(sorted({key for key in (*digests, *former) if key})):
                seen.update(bulk.those_stored(connection, tables.log.c.digest, chunk))
            seen.update(
                key for key, old in zip(digests, former, strict=True) if key and old in seen
            )
            too_old = forgotten(connection, items)
            for (time, payload), body, key in zip(items, bodies, digests, strict=True):
                if key in seen or is_own(payload):
                    entries.append(None)
                    continue
                if too_old and isinstance(payload, Event) and payload.time in too_old:
                    keep_rejections(connection, [_too_old(payload)], time)
                    entries.append(None)
                    continue
                if key:
                    seen.add(key)
                position, at = position + 1, max(at, time)
                served = served or isinstance(payload, Served)
                kind = payload.__struct_config__.tag
                rows.append(
                    {"position": position, "at": at, "kind": kind, "digest": key, "body": body}
                )
                entries.append(Entry(position, at, payload))
            if rows:
                head = {"position": position, "at": at, "served": served}
                bulk.execute_many(connection, _INSERT, rows)
                bulk.execute_many(connection, _MOVE_HEAD, [head])
                job_sql.keep(connection, versions, at)
        return entries

    def read(self, after: int, limit: int) -> list[Entry]:
        rows = self._database.rows(_READ, after=after, limit=limit)
        return [Entry(position, at, _decode(body)) for position, at, body in rows]

    def position_of(self, once: str) -> int | None:
        """Of the command that was logged with this `once`."""
        query = sa.select(tables.log.c.position).where(tables.log.c.digest == _once_key(once))
        position: int | None = self._database.scalar(query)
        return position

    def reject(self, rejections: Sequence[Rejection], at: datetime) -> None:
        if rejections:
            with self._database.writing() as connection:
                keep_rejections(connection, rejections, at)

    def rejected_ever(self) -> int:
        return self._database.scalar(_NEWEST_REJECTION) or 0

    def rejections(self, limit: int) -> list[tuple[datetime, Rejection]]:
        """The newest first."""
        table = tables.rejections.c
        query = sa.select(table.at, table.body).order_by(table.id.desc()).limit(limit)
        rows = self._database.rows(query)
        return [(at, msgspec.json.decode(body, type=Rejection)) for at, body in rows]


def keep_rejections(
    connection: sa.Connection, rejections: Sequence[Rejection], at: datetime
) -> None:
    table = tables.rejections
    connection.execute(table.insert(), [{"at": at, "body": encode(item)} for item in rejections])
    newest = connection.scalar(_NEWEST_REJECTION) or 0
    connection.execute(table.delete().where(table.c.id <= newest - _REJECTIONS_KEPT))


def answer_key(request: int) -> bytes:
    """The digest under which the log keeps a request's answer, so that it takes only one."""
    return digest(("measured", request))


def _once_key(once: str) -> bytes:
    return digest(("once", once))


def _without_sql(payload: Payload) -> Payload:
    has_sql = isinstance(payload, Event) and payload.sql is not None
    return msgspec.structs.replace(payload, sql=None) if has_sql else payload


def _too_old(event: Event) -> Rejection:
    reason = f"it dates from {event.time:%Y-%m-%d}, which is pruned, so it may be a duplicate"
    return Rejection(f"job {event.job}" if event.job else "a dataset event", reason, "")


def _digest_of(payload: Payload) -> bytes | None:
    if isinstance(payload, Event):
        return digest(identity(payload))
    if isinstance(payload, Asked) and payload.once:
        return _once_key(payload.once)
    return answer_key(payload.request) if isinstance(payload, Measured) else None


def _former_digest_of(payload: Payload) -> bytes | None:
    return digest(first_identity(payload)) if isinstance(payload, Event) else None
