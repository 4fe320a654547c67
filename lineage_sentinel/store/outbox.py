"""Deliveries that the engine has decided on, and what became of each."""

from collections.abc import Collection, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.notifications import Action, Delivery, Kind
from lineage_sentinel.model.record import Record
from lineage_sentinel.store.database import Database, chunks, digest, encode
from lineage_sentinel.store.tables import outbox


class OutboxState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    SKIPPED = "skipped"  # the receiver had no use for it
    REFUSED = "refused"
    EXPIRED = "expired"


class DeliveryState(Record):
    receiver: str
    key: str
    action: Action
    state: OutboxState
    attempts: int
    error: str | None
    finished: datetime | None


class Memo(Record):
    """What a receiver must remember while a key is open. It may contain secrets."""

    settings: dict[str, str] = {}  # if given, the key's later deliveries use these
    notes: dict[str, str] = {}


class Row(NamedTuple):
    id: int
    delivery: Delivery
    state: OutboxState
    attempts: int
    created: datetime
    due: datetime


class KeptMemo(NamedTuple):
    row: int
    memo: Memo
    resolved: datetime | None


def enqueue(connection: sa.Connection, deliveries: Sequence[Delivery], now: datetime) -> None:
    if deliveries:
        connection.execute(outbox.insert(), [_columns(delivery, now) for delivery in deliveries])


def _columns(delivery: Delivery, now: datetime) -> dict[str, object]:
    return {
        "receiver": delivery.receiver,
        "key": _indexable(delivery.key),
        "action": delivery.action.value,
        "body": encode(delivery),
        "created": now,
        "due": now,
    }


_IS_PENDING = outbox.c.state == OutboxState.PENDING.value
_ROWS = sa.select(*outbox.c["id", "body", "state", "attempts", "created", "due"]).order_by(
    outbox.c.id
)
_PAGES = _ROWS.where(
    outbox.c.key == sa.bindparam("key"),
    (outbox.c.action == Action.TRIGGER.value) | (outbox.c.action == Action.RESOLVE.value),
)
_decode = msgspec.json.Decoder(Delivery).decode
_decode_memo = msgspec.json.Decoder(Memo).decode


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, deliveries: Sequence[Delivery], now: datetime) -> None:
        with self._database.writing() as connection:
            enqueue(connection, deliveries, now)

    def states(self, keys: Sequence[str]) -> list[DeliveryState]:
        """Every delivery of these keys, oldest first."""
        given = {_indexable(key): key for key in keys}
        columns = [outbox.c[name] for name in DeliveryState.__struct_fields__]
        query = sa.select(*columns).where(outbox.c.key.in_(given)).order_by(outbox.c.id)
        return [
            DeliveryState(receiver, given[key], Action(action), OutboxState(state), *rest)
            for receiver, key, action, state, *rest in self._database.rows(query)
        ]

    def backlog(self) -> tuple[int, datetime | None]:
        """How many deliveries are pending, and when the oldest was decided."""
        query = sa.select(sa.func.count(), sa.func.min(outbox.c.created)).where(_IS_PENDING)
        count, oldest = self._database.rows(query)[0]
        return count, oldest

    def has_untried(self) -> bool:
        query = sa.select(outbox.c.id).where(_IS_PENDING & (outbox.c.attempts == 0)).limit(1)
        return self._database.scalar(query) is not None

    def oldest_page(self) -> datetime | None:
        """When the oldest page that has yet to be delivered was decided."""
        triggers = self._rows(_IS_PENDING & (outbox.c.action == Action.TRIGGER.value))
        wakes = (Kind.PAGE, Kind.ESCALATION)
        pages = (row for row in triggers if row.delivery.notification.kind in wakes)
        return next((row.created for row in pages), None)

    def pending_for(self, receiver: str) -> list[Row]:
        return self._rows(_IS_PENDING & (outbox.c.receiver == receiver))

    def pending_except(self, receivers: Collection[str]) -> list[Row]:
        return self._rows(_IS_PENDING & outbox.c.receiver.not_in(list(receivers)))

    def pages(self, key: str) -> list[Row]:
        """The key's triggers and resolves, without the updates of which a storm has thousands."""
        return self._read(_PAGES, key=_indexable(key))

    def since(self, row: Row) -> list[Row]:
        """The later rows of its key, for other receivers."""
        is_later = (outbox.c.id > row.id) & (outbox.c.receiver != row.delivery.receiver)
        return self._rows((outbox.c.key == _indexable(row.delivery.key)) & is_later)

    def memo(self, delivery: Delivery) -> Memo | None:
        body = self._database.scalar(sa.select(outbox.c.memo).where(_has_memo(delivery)))
        return None if body is None else _decode_memo(body)

    def memos(self, receiver: str) -> list[KeptMemo]:
        ended = [state.value for state in OutboxState if state is not OutboxState.PENDING]
        is_its_own = outbox.c.state.in_(ended) & (outbox.c.receiver == receiver)  # by the index
        query = sa.select(*outbox.c["id", "memo", "action", "finished"]).order_by(outbox.c.id)
        rows = self._database.rows(query.where(is_its_own, outbox.c.memo.is_not(None)))
        return [
            KeptMemo(row, _decode_memo(body), finished if action == Action.RESOLVE else None)
            for row, body, action, finished in rows
        ]

    def forget(self, rows: Sequence[int]) -> None:
        """Erases these rows' memos."""
        for some in chunks(rows):
            with self._database.writing() as connection:
                connection.execute(outbox.update().where(outbox.c.id.in_(some)).values(memo=None))

    def was_triggered(self, receiver: str, key: str) -> bool:
        """A pending trigger counts: it may have arrived before its answer did."""
        states = (OutboxState.PENDING, OutboxState.SENT)
        ours = (row for row in self.pages(key) if row.delivery.receiver == receiver)
        return any(row.delivery.action is Action.TRIGGER and row.state in states for row in ours)

    def thread(self, delivery: Delivery) -> Memo | None:
        """The receiver's memo for the whole incident, which outlives each of its keys."""
        keeper = _thread_row(delivery)
        return self.memo(keeper) if keeper else None

    def finish(
        self,
        row: Row,
        state: OutboxState,
        now: datetime,
        *,
        error: str | None = None,
        memo: Memo | None = None,
        threads: bool = False,
        resends: bool = False,
    ) -> None:
        """A new memo replaces the key's last one. A resolve erases it, even if it was not sent.

        With `resends`, a resolve's own memo is kept until `forget`.
        """
        with self._database.writing() as connection:
            if not _lock_if_pending(connection, row):
                return
            if threads and memo is not None:
                _keep_thread(connection, row.delivery, memo, now)
            is_resolve = row.delivery.action is Action.RESOLVE
            if memo is not None or is_resolve:
                erase = outbox.update().where(_has_memo(row.delivery)).values(memo=None)
                connection.execute(erase)
            kept = None if memo is None or (is_resolve and not resends) else encode(memo)
            result = {"state": state.value, "finished": now, "error": error, "memo": kept}
            connection.execute(_attempted(row).values(result))

    def retry(self, row: Row, due: datetime, error: str, *, whole_receiver: bool) -> None:
        with self._database.writing() as connection:
            if not _lock_if_pending(connection, row):
                return
            connection.execute(_attempted(row).values(due=due, error=error))
            if whole_receiver:
                sooner = (outbox.c.receiver == row.delivery.receiver) & (outbox.c.due < due)
                connection.execute(outbox.update().where(_IS_PENDING & sooner).values(due=due))

    def _rows(self, condition: sa.ColumnElement[bool]) -> list[Row]:
        return self._read(_ROWS.where(condition))

    def _read(self, query: sa.Executable, **values: object) -> list[Row]:
        return [
            Row(row_id, _decode(body), OutboxState(state), *rest)
            for row_id, body, state, *rest in self._database.rows(query, **values)
        ]


def _thread_row(delivery: Delivery) -> Delivery | None:
    """The made-up delivery on whose row the memo of an incident's thread is kept."""
    if not delivery.notification.incident:
        return None
    key = f"thread of {delivery.notification.incident}"
    return Delivery(delivery.receiver, key, Action.INFORM, delivery.notification)


def _keep_thread(connection: sa.Connection, delivery: Delivery, memo: Memo, now: datetime) -> None:
    keeper = _thread_row(delivery)
    # A follow-up may be in another incident's thread: storms share keys, and merges move them.
    if keeper is None or delivery.action not in (Action.TRIGGER, Action.INFORM):
        return
    connection.execute(outbox.delete().where(_has_memo(keeper)))
    sent = {"state": OutboxState.SENT.value, "finished": now, "memo": encode(memo)}
    connection.execute(outbox.insert().values(_columns(keeper, now) | sent))


def _lock_if_pending(connection: sa.Connection, row: Row) -> bool:
    """A leader that was frozen in a call must not overwrite what the next one has recorded."""
    query = sa.select(outbox.c.id).where((outbox.c.id == row.id) & _IS_PENDING)
    return connection.scalar(query.with_for_update()) is not None


def _attempted(row: Row) -> sa.Update:
    return outbox.update().where(outbox.c.id == row.id).values(attempts=row.attempts + 1)


def _has_memo(delivery: Delivery) -> sa.ColumnElement[bool]:
    return sa.and_(
        outbox.c.key == _indexable(delivery.key),
        outbox.c.receiver == delivery.receiver,
        outbox.c.memo.is_not(None),
    )


def _indexable(key: str) -> str:
    """A key may contain names from events, but PostgreSQL takes no NUL and indexes no long text."""
    return key if len(key) <= 255 and "\0" not in key else digest(key).hex()
