"""Reads what the engine has committed: single records, and long stretches from the indexes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, get_args

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.commands import Command, LockBackfill, Outcome
from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Entry, Payload
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.time import END_OF_TIME, EPOCH, Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store import job_sql, tables
from lineage_sentinel.store.database import Database, chunks, digest
from lineage_sentinel.store.incident_parts import read_incidents
from lineage_sentinel.store.log import answer_key
from lineage_sentinel.store.outbox import DeliveryState, Outbox
from lineage_sentinel.store.outlines import decode_outlines

T = TypeVar("T")

# Built once: a report asks hundreds of these, and to build one costs more than to run it.
_w = tables.writes.c
_OF_SUBJECTS = _w.subject.in_(sa.bindparam("subjects", expanding=True))
_IN_PERIOD = _w.at.between(sa.bindparam("since"), sa.bindparam("until"))
_WRITE = sa.select(_w.body).where(_w.id == sa.bindparam("number"))
_WRITES = sa.select(_w.body).where(_OF_SUBJECTS, _w.at >= sa.bindparam("since"))
_TROUBLED = sa.select(_w.body).where(_w.troubled == sa.true(), _IN_PERIOD).order_by(_w.at, _w.id)
_TIMES = sa.select(_w.subject, _w.at).where(_OF_SUBJECTS, _IN_PERIOD)
_OUTLINES = _TIMES.with_only_columns(sa.type_coerce(_w.body, sa.LargeBinary)).order_by(
    _w.subject, _w.at
)
_TALLIES = _TIMES.with_only_columns(_w.subject, _w.checks, sa.func.count()).group_by(
    _w.subject, _w.checks
)
_COUNT = sa.select(sa.func.count()).select_from(_TIMES.limit(sa.bindparam("at_most")).subquery())
_TROUBLE = (Status.CRITICAL, Status.WARN, Status.ERROR)
# The commands that name who gave them.
_ACTIONS = [kind for kind in get_args(Command) if "by" in kind.__struct_fields__]
_decode: Callable[[bytes], Any] = msgspec.json.Decoder(Payload).decode
_decode_outcome = msgspec.json.Decoder(Outcome).decode
_PAGE = 500


class StoredHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def write(self, number: int) -> Write | None:
        return next(iter(self._database.records(Write, _WRITE, number=number)), None)

    def writes(self, datasets: Sequence[Name], since: datetime) -> list[Write]:
        subjects = list(map(digest, datasets))
        return self._database.records(Write, _WRITES, subjects=subjects, since=since)

    def outlines(
        self, datasets: Sequence[Name], since: datetime, until: datetime | None = None
    ) -> list[Write]:
        subjects, until = list(map(digest, datasets)), until or END_OF_TIME
        rows = self._database.rows(_OUTLINES, subjects=subjects, since=since, until=until)
        return decode_outlines(map(itemgetter(0), rows))

    def run(self, number: int) -> Run | None:
        return self._newest(Run, tables.runs.c.id, number)

    def run_called(self, job: Name, run_id: str) -> Run | None:
        """A backlog of old events asks for each one's run, and nearly all are new."""
        column, key = tables.runs.c.subject, digest((job, run_id))
        return self._newest(Run, column, key) if self._database.has(column, key) else None

    def incident(self, number: int) -> Incident | None:
        table = tables.incidents.c
        query = sa.select(table.body).where(table.id == number)
        return next(iter(read_incidents(self._database, query)), None)

    def sql(self, code: str) -> str | None:
        return job_sql.read(self._database, code)

    def incidents(self, since: datetime = EPOCH) -> list[Incident]:
        """Those opened since then, oldest first."""
        table = tables.incidents.c
        query = sa.select(table.body).where(table.at >= since).order_by(table.id)
        return read_incidents(self._database, query)

    def notifications(
        self, incident: str | None = None, since: datetime = EPOCH
    ) -> list[Notification]:
        table = tables.notifications.c
        query = sa.select(table.body).where(table.at >= since).order_by(table.id)
        if incident:
            query = query.where(table.incident == incident)
        return self._database.records(Notification, query)

    def outcome(self, position: int) -> Outcome | None:
        return self._newest(Outcome, tables.outcomes.c.position, position)

    def requests(self, after: int = 0) -> list[MeasureRequest]:
        """The measurements that are still owed, oldest first."""
        table = tables.requests.c
        query = sa.select(table.body).where(table.id > after).order_by(table.id)
        return self._database.records(MeasureRequest, query)

    def request(self, number: int) -> MeasureRequest | None:
        return self._newest(MeasureRequest, tables.requests.c.id, number)

    def unanswered(self, requests: Sequence[int]) -> set[int]:
        """Those that are owed, and whose answer is not in the log waiting for the engine."""
        number, key = tables.requests.c.id, tables.log.c.digest
        found: set[int] = set()
        with self._database.reading() as connection:
            for chunk in chunks(requests):
                owed = connection.scalars(sa.select(number).where(number.in_(chunk)))
                by_key = {answer_key(request): request for request in owed}
                logged = set(connection.scalars(sa.select(key).where(key.in_(by_key))))
                found.update(by_key[missing] for missing in by_key.keys() - logged)
        return found

    def requests_owed(self) -> int:
        return int(self._database.scalar(sa.select(sa.func.count(tables.requests.c.id))))

    def _newest(self, kind: type[T], column: sa.Column[Any], value: object) -> T | None:
        found = self._database.records(kind, _newest_with(column), value=value)
        return found[0] if found else None


@cache
def _newest_with(column: sa.Column[Any]) -> sa.Select[Any]:
    query = sa.select(column.table.c.body).where(column == sa.bindparam("value"))
    return query.order_by(*map(sa.desc, column.table.primary_key)).limit(1)


class Tally(NamedTuple):
    """Writes of one dataset that the same checks judged."""

    checks: list[str]  # those of its contract that gave a verdict
    writes: int


def verdict_columns(write: Write) -> dict[str, object]:
    """What the `writes` table keeps beside each record, for the questions below."""
    findings = [finding for finding in write.findings if finding.in_contract]
    return {
        "troubled": bool(write.released_by)
        or any(finding.status in _TROUBLE for finding in findings),
        "checks": " ".join(sorted({finding.check for finding in findings if finding.is_verdict})),
    }


class HistoryQueries:
    """Questions about long stretches of history, which avoid decoding every record."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def troubled_writes(self, period: Window) -> list[Write]:
        """Those on which a contract's check warned, breached or erred; oldest first."""
        return self._database.records(Write, _TROUBLED, since=period.start, until=period.end)

    def tallies(self, period: Window, names: Iterable[Name]) -> dict[Name, list[Tally]]:
        """Keyed by each dataset's name as the events spelled it."""
        named = {digest(name): name for name in names}
        found: dict[Name, list[Tally]] = {}
        for subjects in chunks(list(named)):
            for subject, checks, count in self._rows(_TALLIES, subjects, period):
                found.setdefault(named[subject], []).append(Tally(checks.split(), count))
        return found

    def write_times(self, period: Window, names: Collection[Name]) -> dict[Name, list[datetime]]:
        named = {digest(name): name for name in names}
        found: dict[Name, list[datetime]] = {}
        for subject, at in self._rows(_TIMES, list(named), period):
            found.setdefault(named[subject], []).append(at)
        return found

    def count_writes(self, period: Window, names: Iterable[Name], at_most: int) -> int:
        [(count,)] = self._rows(_COUNT, list(map(digest, names)), period, at_most=at_most)
        return int(count)

    def deliveries(self, keys: list[str]) -> list[DeliveryState]:
        return Outbox(self._database).states(keys)

    def entries(self, *kinds: type[Payload]) -> list[Entry]:
        """Every log entry of these kinds, such as each project that was loaded; oldest first."""
        log = tables.log.c
        query = sa.select(log.position, log.at, log.body).where(_is_one_of(kinds))
        rows = sorted(self._database.rows(query))
        return [Entry(position, at, _decode(body)) for position, at, body in rows]

    def _rows(
        self, query: sa.Executable, subjects: Sequence[bytes], period: Window, **more: object
    ) -> Sequence[Any]:
        since, until = period
        return self._database.rows(query, subjects=subjects, since=since, until=until, **more)


def _is_one_of(kinds: Iterable[type[Payload]]) -> sa.ColumnElement[bool]:
    return tables.log.c.kind.in_([kind.__struct_config__.tag for kind in kinds])


class LoggedCommand(NamedTuple):
    position: int
    at: datetime
    command: Command
    outcome: Outcome | None  # None until the engine has got to it


def actions(database: Database, before: int | None, limit: int) -> list[LoggedCommand]:
    """Operators' commands, each with the engine's answer; the newest first."""
    found: list[LoggedCommand] = []
    while len(found) < limit and (page := _page(database, before)):
        before = page[-1].position
        for action in page:
            if found and _is_same_backfill(action.command, found[-1].command):
                found.pop()
            found.append(action)
    return found[:limit]


def _is_same_backfill(first: Command, second: Command) -> bool:
    """A running backfill renews its lock again and again, and is listed only once."""
    if isinstance(first, LockBackfill) and isinstance(second, LockBackfill):
        return (first.holder, first.scope) == (second.holder, second.scope)
    return False


def _page(database: Database, before: int | None) -> list[LoggedCommand]:
    log, outcomes = tables.log, tables.outcomes
    query = sa.select(log.c.position, log.c.at, log.c.body, outcomes.c.body)
    query = query.outerjoin_from(log, outcomes, log.c.position == outcomes.c.position)
    query = query.where(_is_one_of(_ACTIONS)).order_by(log.c.position.desc()).limit(_PAGE)
    if before is not None:
        query = query.where(log.c.position < before)
    return [
        LoggedCommand(position, at, _decode(body), answer and _decode_outcome(answer))
        for position, at, body, answer in database.rows(query)
    ]
