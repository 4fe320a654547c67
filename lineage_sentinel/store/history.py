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

_WRITE = sa.select(tables.writes.c.body).where(tables.writes.c.id == sa.bindparam("number"))
_WRITES = sa.select(tables.writes.c.body).where(
    tables.writes.c.subject.in_(sa.bindparam("subjects", expanding=True)),
    tables.writes.c.at >= sa.bindparam("since"),
)
_WRITES_UNTIL = _WRITES.where(tables.writes.c.at <= sa.bindparam("until"))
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
        rows = self._database.rows(_WRITES_UNTIL, subjects=subjects, since=since, until=until)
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

    checks: tuple[str, ...]  # those of its contract that gave a verdict
    writes: int
    last: datetime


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
        writes = tables.writes.c
        query = sa.select(writes.body).where(writes.troubled == sa.true(), _within(period))
        return self._database.records(Write, query.order_by(writes.at, writes.id))

    def tallies(self, period: Window, names: Iterable[Name]) -> dict[Name, list[Tally]]:
        """Keyed by each dataset's name as the events spelled it."""
        writes, named = tables.writes.c, {digest(name): name for name in names}
        query = sa.select(writes.subject, writes.checks, sa.func.count(), sa.func.max(writes.at))
        query = query.where(_within(period)).group_by(writes.subject, writes.checks)
        found: dict[Name, list[Tally]] = {}
        for subject, checks, count, last in self._database.rows(query):
            if name := named.get(subject):
                found.setdefault(name, []).append(Tally(tuple(checks.split()), count, last))
        return found

    def write_times(self, period: Window, names: Collection[Name]) -> dict[Name, list[datetime]]:
        writes, named = tables.writes.c, {digest(name): name for name in names}
        query = sa.select(writes.subject, writes.at).where(writes.subject.in_(named))
        found: dict[Name, list[datetime]] = {}
        for subject, at in self._database.rows(query.where(_within(period))):
            found.setdefault(named[subject], []).append(at)
        return found

    def count_writes(self, period: Window, names: Iterable[Name], at_most: int) -> int:
        subject = tables.writes.c.subject
        limited = sa.select(subject).where(subject.in_(map(digest, names)), _within(period))
        query = sa.select(sa.func.count()).select_from(limited.limit(at_most).subquery())
        return int(self._database.scalar(query))

    def deliveries(self, keys: list[str]) -> list[DeliveryState]:
        return Outbox(self._database).states(keys)

    def entries(self, *kinds: type[Payload]) -> list[Entry]:
        """Every log entry of these kinds, such as each project that was loaded; oldest first."""
        log = tables.log.c
        query = sa.select(log.position, log.at, log.body).where(_is_one_of(kinds))
        rows = sorted(self._database.rows(query))
        return [Entry(position, at, _decode(body)) for position, at, body in rows]


def _is_one_of(kinds: Iterable[type[Payload]]) -> sa.ColumnElement[bool]:
    return tables.log.c.kind.in_([kind.__struct_config__.tag for kind in kinds])


def _within(period: Window) -> sa.ColumnElement[bool]:
    return (tables.writes.c.at >= period.start) & (tables.writes.c.at <= period.end)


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
