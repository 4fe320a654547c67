"""Deletes old rows in small batches, and marks how far that has got.

Each table is walked once along an index, and only as far as its rows are old. Rows are chosen
outside the write lock, which is then taken just to delete them by key. A mark is moved before
the rows that it covers are deleted, or in the same transaction.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.events import Event
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Measured, Payload, Tick
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Action, Delivery
from lineage_sentinel.model.state import Head
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store import tables
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import Database, chunks, digest, encode
from lineage_sentinel.store.incident_parts import read_incidents
from lineage_sentinel.store.outbox import OutboxState

LOG = "log"  # the checkpoint after which the log is whole
SWEPT = "swept"  # the checkpoint up to which the log's pruning is finished
HISTORY = "history"  # reports are whole from here on
DIGESTS = "digests"  # an event from up to then cannot be told from a duplicate
Subject = str | Name  # a dataset's mark is the last of its writes that was pruned
_MARKS = tables.horizons
_SURELY_KNOWN = 100 * DAY  # no retention keeps digests for less
BATCH = 200  # rows; too low is slow to catch up, too high keeps intake waiting
_EVENT = Event.__struct_config__.tag
_SHORT_LIVED = (Tick.__struct_config__.tag, Measured.__struct_config__.tag)
# What is left of a pruned event: a tick with the event's digest, so that a duplicate is known.
_PRUNED = {"kind": "pruned", "body": encode(Tick())}
Rows = Sequence[sa.Row[Any]]


class PruneMark(NamedTuple):
    at: datetime = EPOCH
    position: int = 0


class PruneMarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, subject: Subject) -> PruneMark:
        with self._database.reading() as connection:
            return _read_mark(connection, subject)

    def latest(self, datasets: Iterable[Name]) -> datetime | None:
        """The time of the last write that was pruned from any of these."""
        found: list[datetime] = []
        for keys in chunks(list(map(digest, datasets))):
            query = sa.select(_MARKS.c.at).where(_MARKS.c.subject.in_(keys))
            found += (row.at for row in self._database.rows(query))
        return max(found, default=None)

    def advance(self, connection: sa.Connection, subject: Subject, mark: PruneMark) -> None:
        """A mark never moves back, since a longer retention brings no rows back."""
        if mark > _read_mark(connection, subject):
            row = {"subject": digest(subject), **mark._asdict()}
            self._database.upsert(connection, _MARKS, [row])


def forgotten(
    connection: sa.Connection, arrivals: Iterable[tuple[datetime, Payload]]
) -> set[datetime]:
    """The times of the events that are too old to be checked for duplicates."""
    events = ((at, payload) for at, payload in arrivals if type(payload) is Event)
    old = {event.time for at, event in events if at - event.time > _SURELY_KNOWN}
    mark = _read_mark(connection, DIGESTS) if old else PruneMark()
    return {time for time in old if mark.position and time <= mark.at}


def _read_mark(connection: sa.Connection, subject: Subject) -> PruneMark:
    query = sa.select(_MARKS.c.at, _MARKS.c.position).where(_MARKS.c.subject == digest(subject))
    row = connection.execute(query).first()
    return PruneMark(*row) if row else PruneMark()


class _Sweep:
    def __init__(self, database: Database, pause: Callable[[], None]) -> None:
        self._database = database
        self._marks = PruneMarks(database)
        self._pause = pause

    def _walk(
        self,
        key: sa.Column[int],
        columns: Sequence[sa.Column[Any]],
        is_old: Callable[[sa.Row[Any]], bool],
        after: int = 0,
    ) -> Iterator[Rows]:
        """Batches of rows in the key's order, up to the first that is not old."""
        query = sa.select(key, *columns).order_by(key).limit(BATCH)
        while rows := list(takewhile(is_old, self._database.rows(query.where(key > after)))):
            yield rows
            after = rows[-1][0]
            self._pause()

    def _delete(self, key: sa.Column[int], numbers: Sequence[int], *conditions: Any) -> None:
        if numbers:
            with self._database.writing() as connection:
                self._move_mark(connection)
                connection.execute(key.table.delete().where(key.in_(numbers), *conditions))

    def _move_mark(self, connection: sa.Connection) -> None:
        """Runs in each transaction that deletes."""


class EventSweep(_Sweep):
    """Prunes events up to a checkpoint. Commands, projects and downtime are never pruned."""

    def run(self, start: Head, runs: Collection[int], named: Collection[tuple[Name, str]]) -> None:
        """Spares the runs with these numbers, or with these jobs and ids."""
        if start.position <= self._marks.of(SWEPT).position:
            return
        self._mark(LOG, start)
        self._log(start.position)
        self._runs(start, runs, set(map(digest, named)))
        rejections = tables.rejections.c
        newest = self._database.scalar(sa.select(sa.func.max(rejections.id)))
        for rows in self._walk(rejections.id, [rejections.at], lambda row: row.at < start.now):
            # The newest stays, because its id is the count of all rejections.
            self._delete(rejections.id, [row.id for row in rows], rejections.id < newest)
        revised = tables.revisions.c.position
        for rows in self._walk(revised, [], lambda row: row.position <= start.position):
            self._delete(revised, [row.position for row in rows])
        Checkpoints(self._database).drop_before(start.position, self._pause)
        self._mark(SWEPT, start)

    def _mark(self, subject: str, start: Head) -> None:
        with self._database.writing() as connection:
            self._marks.advance(connection, subject, PruneMark(start.now, start.position))

    def _log(self, last: int) -> None:
        log, outcomes, done = tables.log, tables.outcomes, self._marks.of(SWEPT).position
        batches = self._walk(log.c.position, [log.c.kind], lambda row: row.position <= last, done)
        for rows in batches:
            events = [row.position for row in rows if row.kind == _EVENT]
            short_lived = [row.position for row in rows if row.kind in _SHORT_LIVED]
            if not events and not short_lived:
                continue
            with self._database.writing() as connection:
                connection.execute(log.update().where(log.c.position.in_(events)).values(_PRUNED))
                connection.execute(log.delete().where(log.c.position.in_(short_lived)))
                set_aside = outcomes.c.position.in_(events + short_lived)
                connection.execute(outcomes.delete().where(set_aside))

    def _runs(self, start: Head, numbers: Collection[int], named: Collection[bytes]) -> None:
        runs, last = tables.runs.c, start.counters.get("run", 0)
        for rows in self._walk(runs.id, [runs.subject], lambda row: row.id <= last):
            unused = [run.id for run in rows if run.id not in numbers and run.subject not in named]
            self._delete(runs.id, unused, runs.live != sa.true(), runs.at < start.now)


class HistorySweep(_Sweep):
    """Deletes what is older than `before`, and marks reports as complete from `whole_from` on."""

    def __init__(
        self, database: Database, pause: Callable[[], None], before: datetime, whole_from: datetime
    ) -> None:
        super().__init__(database, pause)
        self._before = before
        self._whole_from = PruneMark(whole_from)

    def has_work(self) -> bool:
        """The log's first entry is a project, which is never pruned, and nothing is older."""
        first = sa.select(tables.log.c.at).order_by(tables.log.c.position).limit(1)
        return any(map(self._is_old, self._database.rows(first)))

    def every_incident(self) -> Iterator[Incident]:
        incidents = tables.incidents.c
        for rows in self._walk(incidents.id, [], lambda _: True):
            query = sa.select(incidents.body).where(incidents.id.between(rows[0].id, rows[-1].id))
            yield from read_incidents(self._database, query.order_by(incidents.id))

    def write_before(self, names: Collection[Name], at: datetime, count: int) -> datetime | None:
        """When the `count`th write before that time was, if there are so many."""
        writes = tables.writes.c
        query = sa.select(writes.at).where(writes.subject.in_(map(digest, names)), writes.at < at)
        rows = self._database.rows(query.order_by(writes.at.desc()).offset(count - 1).limit(1))
        return rows[0].at if rows else None

    def incidents(self, numbers: Sequence[int]) -> None:
        incidents = tables.incidents.c
        for chunk in chunks(numbers, BATCH):
            self._delete(incidents.id, chunk, incidents.live != sa.true())
            self._pause()

    def datasets_besides(self, known: Iterable[Name]) -> Iterator[Name]:
        """Those that have writes but have left the working set, as one-off datasets do."""
        writes, digests = tables.writes.c, set(map(digest, known))
        query = sa.select(writes.subject).distinct().order_by(writes.subject).limit(BATCH)
        after = b""
        while subjects := self._database.rows(query.where(writes.subject > after)):
            after = subjects[-1].subject
            for (subject,) in subjects:
                if subject not in digests:
                    one = sa.select(writes.body).where(writes.subject == subject).limit(1)
                    yield from (write.dataset for write in self._database.records(Write, one))
            self._pause()

    def writes(self, dataset: Name, needed_from: datetime | None) -> None:
        """Oldest first, so that what is left of a dataset never has a gap."""
        writes, before = tables.writes.c, min(needed_from or self._before, self._before)
        retired = writes.live != sa.true()
        query = sa.select(writes.id, writes.at).where(writes.subject == digest(dataset), retired)
        query = query.where(writes.at < before).order_by(writes.at).limit(BATCH)
        while rows := self._database.rows(query):
            chosen = writes.id.in_([row.id for row in rows])
            with self._database.writing() as connection:
                self._move_mark(connection)
                self._marks.advance(connection, dataset, PruneMark(rows[-1].at))
                connection.execute(tables.writes.delete().where(chosen, retired))
            self._pause()
        self._pause()

    def notifications(self, labels: Collection[str]) -> None:
        """Spares those of these incidents."""
        sent = tables.notifications.c
        for rows in self._walk(sent.id, [sent.at, sent.incident], self._is_old):
            self._delete(sent.id, [row.id for row in rows if row.incident not in labels])

    def outbox(self, labels: Collection[str], keys: Collection[str]) -> None:
        """A key's rows stay while one is recent or pending, or has a memo for its resolve."""
        outbox, decode = tables.outbox.c, msgspec.json.Decoder(Delivery).decode
        remembers = outbox.memo.is_not(None) & (outbox.action != Action.INFORM.value)
        in_use = (
            remembers
            | (outbox.state == OutboxState.PENDING.value)
            | (outbox.created >= self._before)
        )
        columns = [outbox.created, outbox.key, outbox.body]
        for rows in self._walk(outbox.id, columns, lambda row: row.created < self._before):
            busy = sa.select(outbox.key).where(outbox.key.in_({row.key for row in rows}), in_use)
            spared = {row.key for row in self._database.rows(busy)}
            idle = ((row.id, decode(row.body)) for row in rows if row.key not in spared)
            done = [
                number
                for number, delivery in idle
                if delivery.key not in keys and delivery.notification.incident not in labels
            ]
            self._delete(outbox.id, done)

    def digests(self) -> None:
        log = tables.log.c
        for rows in self._walk(log.position, [log.at, log.kind], self._is_old):
            if pruned := [row for row in rows if row.kind == _PRUNED["kind"]]:
                with self._database.writing() as connection:
                    last = PruneMark(pruned[-1].at, pruned[-1].position)
                    self._marks.advance(connection, DIGESTS, last)
                    chosen = log.position.in_([row.position for row in pruned])
                    connection.execute(tables.log.delete().where(chosen))

    def _is_old(self, row: sa.Row[Any]) -> bool:
        return bool(row.at < self._before)

    def _move_mark(self, connection: sa.Connection) -> None:
        self._marks.advance(connection, HISTORY, self._whole_from)
