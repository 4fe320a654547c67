"""What the catalogue has yet to be told. It is apart from the pages, so none waits behind it."""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.catalogue import RunReport
from lineage_sentinel.store.database import Database, encode
from lineage_sentinel.store.tables import catalogue_outbox as table

logger = logging.getLogger(__name__)
MOST_WAITING = (
    10_000  # too low loses a short outage's reports; too high fills the store in a long one
)


class Waiting(NamedTuple):
    id: int
    created: datetime
    report: RunReport


class CatalogueOutbox:
    def __init__(
        self, database: Database, on_dropped: Callable[[int], None] = lambda _: None
    ) -> None:
        self._database = database
        self._on_dropped = on_dropped
        self._is_full = False

    def enqueue(
        self, connection: sa.Connection, reports: Sequence[RunReport], now: datetime
    ) -> None:
        """The oldest make room, since a catalogue shows the latest."""
        if not reports:
            return
        connection.execute(table.insert(), [{"created": now, "body": encode(r)} for r in reports])
        newest = connection.scalars(sa.select(sa.func.max(table.c.id))).one()
        dropped = connection.execute(table.delete().where(table.c.id <= newest - MOST_WAITING))
        if dropped.rowcount and not self._is_full:
            logger.warning("%d reports wait for the catalogue, so the oldest go", MOST_WAITING)
        self._is_full = dropped.rowcount > 0
        self._on_dropped(dropped.rowcount)

    def first(self) -> Waiting | None:
        rows = self._database.rows(table.select().order_by(table.c.id).limit(1))
        if not rows:
            return None
        number, created, body = rows[0]
        return Waiting(number, created, msgspec.json.decode(body, type=RunReport))

    def remove(self, row: Waiting) -> None:
        # SQLite gives an id again once the table is empty, as it may be after a takeover.
        is_it = (table.c.id == row.id) & (table.c.created == row.created)
        with self._database.writing() as connection:
            connection.execute(table.delete().where(is_it))

    def backlog(self) -> tuple[int, datetime | None]:
        """How many reports wait, and since when."""
        count, oldest = self._database.rows(
            sa.select(sa.func.count(), sa.func.min(table.c.created))
        )[0]
        return count, oldest

    def clear(self) -> None:
        with self._database.writing() as connection:
            connection.execute(table.delete())
