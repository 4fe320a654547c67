"""Starting points from which the log can be run again, once its beginning is gone.

A checkpoint copies only the working set. The history of that moment is rebuilt from today's:
later rows are left out, and each row that has changed since is taken from `revisions`.
"""

import zlib
from collections.abc import Callable, Collection, Iterator
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple, cast

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.state import Head, State
from lineage_sentinel.model.tracking import Archive
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database, chunks
from lineage_sentinel.store.incident_parts import join_live_parts

_ROWS_PER_PART = 500
_ROWS_PER_COPY = 5_000
_Part = tuple[str, list[dict[str, Any]]]  # a table's name, and rows of it
_COPIED_WHOLE = {
    table.name: table for table in (tables.records, tables.tries, tables.incident_parts)
}
_SAVED = tables.checkpoints.c


class HistoryTable(NamedTuple):
    """A table whose rows outlive the working set."""

    table: sa.Table
    kind: type
    counter: str  # the one in `Head.counters` that numbers its rows
    subject_of: Callable[[Any], object]
    time_field: str  # the record's field that goes in the column `at`

    def archive(self, state: State) -> Archive[Any]:
        """The state's collection has the table's name."""
        return cast(Archive[Any], getattr(state, self.table.name))


HISTORY_TABLES = (
    HistoryTable(tables.runs, Run, "run", attrgetter("job", "run_id"), "touched"),
    HistoryTable(tables.writes, Write, "write", attrgetter("dataset"), "at"),
    HistoryTable(tables.incidents, Incident, "incident", attrgetter("root.dataset"), "opened_at"),
)
_BY_NAME = {history.table.name: history for history in HISTORY_TABLES}


def keep_revisions(
    connection: sa.Connection, table: sa.Table, changed: Collection[object], position: int
) -> None:
    """Copies these rows before a commit changes them. Those in the working set need no copy."""
    for numbers in chunks(list(changed), _ROWS_PER_COPY):
        connection.execute(_copying(table), {"commit": position, "numbers": numbers})


@cache  # nearly every commit runs it
def _copying(table: sa.Table) -> sa.Insert:
    position = sa.bindparam("commit", type_=tables.Id)
    old = sa.select(position, sa.literal(table.name), table.c.id, table.c.body).where(
        table.c.id.in_(sa.bindparam("numbers", expanding=True)),
        table.c.live != sa.true(),  # `= false` would lead SQLite to the index of all retired rows
    )
    return tables.revisions.insert().from_select(list(tables.revisions.c), old)


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def heads(self) -> list[Head]:
        """The head of each checkpoint that was written completely, oldest first."""
        query = sa.select(_SAVED.body).where(_SAVED.part == 0).order_by(_SAVED.position)
        return self._database.records(Head, query)

    def take(self, pause: Callable[[], None]) -> None:
        """Reads the last commit in one go, which blocks nobody, and writes it in small parts."""
        records = tables.records.c
        with self._database.reading() as connection:
            head = connection.scalars(sa.select(records.body).where(records.kind == "head")).one()
            parts = list(map(zlib.compress, map(msgspec.msgpack.encode, _working_set(connection))))
        position = msgspec.json.decode(head, type=Head).position
        for part, body in [*enumerate(parts, 1), (0, head)]:
            row = {"position": position, "part": part, "body": body}
            with self._database.writing() as connection:
                self._database.upsert(connection, tables.checkpoints, [row])
            pause()

    def drop_before(self, position: int, pause: Callable[[], None]) -> None:
        """Also drops the parts that an interrupted `take` left behind."""
        query = sa.select(_SAVED.position, _SAVED.part).where(_SAVED.position < position)
        for old, part in sorted(self._database.rows(query)):
            delete = tables.checkpoints.delete().where(_SAVED.position == old, _SAVED.part == part)
            with self._database.writing() as connection:
                connection.execute(delete)
            pause()

    def unpack(self, head: Head, scratch: Database, load: Callable[[Database], State]) -> State:
        """Fills an empty store. The returned state has uncommitted corrections to its history."""
        for history in HISTORY_TABLES:
            self._copy_history(history.table, head.counters.get(history.counter, 0), scratch)
        live: list[tuple[str, bytes]] = []
        for name, rows in self._parts(head.position):
            if name in _COPIED_WHOLE:
                with scratch.writing() as connection:
                    connection.execute(_COPIED_WHOLE[name].insert(), rows)
            else:
                live += ((name, row["body"]) for row in rows)
        state = load(scratch)
        # The revisions are read after the copy, so they cover what a server changed during it.
        for name, body in self._originals(head):
            history = _BY_NAME[name]
            history.archive(state).retire(msgspec.json.decode(body, type=history.kind))
        for name, body in live:
            history = _BY_NAME[name]
            history.archive(state).add(msgspec.json.decode(body, type=history.kind))
        with scratch.reading() as connection:
            join_live_parts(connection, state.incidents)
        return state

    def answers_after(self, position: int) -> Iterator[Measured]:
        log = tables.log.c
        query = sa.select(log.position, log.body).where(log.kind == Measured.__struct_config__.tag)
        query = query.order_by(log.position).limit(_ROWS_PER_COPY)
        while rows := self._database.rows(query.where(log.position > position)):
            yield from (msgspec.json.decode(row.body, type=Measured) for row in rows)
            position = rows[-1].position

    def _parts(self, position: int) -> Iterator[_Part]:
        query = sa.select(_SAVED.body).where(_SAVED.position == position, _SAVED.part > 0)
        for (body,) in self._database.rows(query.order_by(_SAVED.part)):
            yield msgspec.msgpack.decode(zlib.decompress(body), type=_Part)

    def _copy_history(self, table: sa.Table, last: int, scratch: Database) -> None:
        query, done = table.select().order_by(table.c.id).limit(_ROWS_PER_COPY), 0
        while rows := self._database.rows(query.where(table.c.id > done, table.c.id <= last)):
            retired = [row._asdict() | {"live": False} for row in rows]
            with scratch.writing() as connection:
                connection.execute(table.insert(), retired)
            done = rows[-1].id

    def _originals(self, head: Head) -> Iterator[tuple[str, bytes]]:
        revisions = tables.revisions.c
        last = {name: head.counters.get(history.counter, 0) for name, history in _BY_NAME.items()}
        query = sa.select(revisions.shelf, revisions.id, revisions.body)
        query = query.where(revisions.position > head.position).order_by(revisions.position.desc())
        rows = self._database.rows(query)
        earliest = {(row.shelf, row.id): row.body for row in rows if row.id <= last[row.shelf]}
        return ((name, body) for (name, _), body in earliest.items())


def _working_set(connection: sa.Connection) -> Iterator[_Part]:
    queries = {
        table: table.select().order_by(*table.primary_key) for table in _COPIED_WHOLE.values()
    }
    for table in (history.table for history in HISTORY_TABLES):
        live = sa.select(table.c.body).where(table.c.live == sa.true())
        queries[table] = live.order_by(table.c.id)
    for table, query in queries.items():
        streamed = connection.execute(query, execution_options={"yield_per": _ROWS_PER_PART})
        columns = list(map(str, streamed.keys()))
        for rows in streamed.partitions():
            yield str(table.name), [dict(zip(columns, row, strict=True)) for row in rows]
