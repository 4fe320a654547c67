"""Operators' commands in the log, each with the engine's answer."""

from datetime import datetime
from typing import NamedTuple, get_args

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.commands import Command, LockBackfill, Outcome
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database

_SIGNED = [kind for kind in get_args(Command) if "by" in kind.__struct_fields__]
ACTION_KINDS = [kind.__struct_config__.tag for kind in _SIGNED]
_decode = msgspec.json.Decoder(Command).decode
_PAGE = 500


class Action(NamedTuple):
    position: int
    at: datetime
    command: Command
    outcome: Outcome | None  # None until the engine has got to it


def actions(database: Database, before: int | None, limit: int) -> list[Action]:
    """The newest first."""
    found: list[Action] = []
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


def _page(database: Database, before: int | None) -> list[Action]:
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
        Action(position, at, _decode(body), answer and msgspec.json.decode(answer, type=Outcome))
        for position, at, body, answer in rows
    ]
