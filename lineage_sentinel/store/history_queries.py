"""Questions about long stretches of history, answered from indexes rather than whole records."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.commands import Command, LockBackfill, Outcome
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.log import Entry, Payload
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database, digest
from lineage_sentinel.store.outbox import DeliveryState, Outbox

_TROUBLE = (Status.CRITICAL, Status.WARN, Status.ERROR)
_SIGNED = [kind for kind in get_args(Command) if "by" in kind.__struct_fields__]
ACTION_KINDS = [kind.__struct_config__.tag for kind in _SIGNED]
_decode = msgspec.json.Decoder(Command).decode
_PAGE = 500


class Tally(NamedTuple):
    """Writes of one dataset that the same checks judged."""

    checks: tuple[str, ...]  # those of its contract that gave a verdict
    writes: int
    last: datetime


def verdict_columns(write: Write) -> dict[str, object]:
    """What the `writes` table keeps beside each record, for the questions below."""
    promised = [finding for finding in write.findings if finding.in_contract]
    return {
        "troubled": bool(write.released_by) or any(one.status in _TROUBLE for one in promised),
        "checks": " ".join(sorted({one.check for one in promised if one.is_verdict})),
    }


class HistoryQueries:
    def __init__(self, database: Database) -> None:
        self._database = database

    def troubled_writes(self, period: Window) -> list[Write]:
        """Those on which a contract's check warned, breached or erred; oldest first."""
        writes = tables.writes.c
        query = sa.select(writes.body).where(writes.troubled == sa.true(), _within(period))
        with self._database.reading() as connection:
            bodies = connection.scalars(query.order_by(writes.at, writes.id)).all()
        return list(map(msgspec.json.Decoder(Write).decode, bodies))

    def tallies(self, period: Window, names: Iterable[Name]) -> dict[Name, list[Tally]]:
        """By the name that the events gave."""
        writes, named = tables.writes.c, {digest(name): name for name in names}
        query = sa.select(writes.subject, writes.checks, sa.func.count(), sa.func.max(writes.at))
        query = query.where(_within(period)).group_by(writes.subject, writes.checks)
        found: dict[Name, list[Tally]] = {}
        with self._database.reading() as connection:
            for subject, checks, count, last in connection.execute(query):
                if name := named.get(subject):
                    found.setdefault(name, []).append(Tally(tuple(checks.split()), count, last))
        return found

    def write_times(self, period: Window, names: Collection[Name]) -> dict[Name, list[datetime]]:
        writes, named = tables.writes.c, {digest(name): name for name in names}
        query = sa.select(writes.subject, writes.at).where(writes.subject.in_(named))
        found: dict[Name, list[datetime]] = {}
        with self._database.reading() as connection:
            for subject, at in connection.execute(query.where(_within(period))):
                found.setdefault(named[subject], []).append(at)
        return found

    def count_writes(self, period: Window, names: Iterable[Name], at_most: int) -> int:
        subject = tables.writes.c.subject
        some = sa.select(subject).where(subject.in_(map(digest, names)), _within(period))
        query = sa.select(sa.func.count()).select_from(some.limit(at_most).subquery())
        with self._database.reading() as connection:
            return connection.scalars(query).one()

    def deliveries(self, keys: list[str]) -> list[DeliveryState]:
        return Outbox(self._database).states(keys)

    def entries(self, *kinds: type[Payload]) -> list[Entry]:
        """Every log entry of these kinds, such as each project that was loaded; oldest first."""
        log, tags = tables.log.c, [kind.__struct_config__.tag for kind in kinds]
        query = sa.select(log.position, log.at, log.body).where(log.kind.in_(tags))
        decode = msgspec.json.Decoder(Payload).decode
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
        return [Entry(position, at, decode(body)) for position, at, body in sorted(rows)]


def _within(period: Window) -> sa.ColumnElement[bool]:
    return (tables.writes.c.at >= period.start) & (tables.writes.c.at <= period.end)


class LoggedCommand(NamedTuple):
    position: int
    at: datetime
    command: Command
    outcome: Outcome | None  # None until the engine has got to it


def actions(database: Database, before: int | None, limit: int) -> list[LoggedCommand]:
    """The newest first."""
    found: list[LoggedCommand] = []
    while len(found) < limit and (page := _page(database, before)):
        before = page[-1].position
        for action in page:
            if found and _is_same_backfill(action.command, found[-1].command):
                found.pop()
            found.append(action)
    return found[:limit]


def _is_same_backfill(one: Command, other: Command) -> bool:
    """A running backfill repeats its hold, to show that it is alive."""
    if isinstance(one, LockBackfill) and isinstance(other, LockBackfill):
        return (one.holder, one.scope) == (other.holder, other.scope)
    return False


def _page(database: Database, before: int | None) -> list[LoggedCommand]:
    log, outcomes = tables.log, tables.outcomes
    query = (
        sa.select(log.c.position, log.c.at, log.c.body, outcomes.c.body)
        .outerjoin_from(log, outcomes, log.c.position == outcomes.c.position)
        .where(
            log.c.kind.in_(ACTION_KINDS), sa.true() if before is None else log.c.position < before
        )
        .order_by(log.c.position.desc())
        .limit(_PAGE)
    )
    with database.reading() as connection:
        rows = connection.execute(query).all()
    return [
        LoggedCommand(
            position, at, _decode(body), answer and msgspec.json.decode(answer, type=Outcome)
        )
        for position, at, body, answer in rows
    ]
