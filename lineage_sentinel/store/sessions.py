"""Who has signed in. It is in the store so that signing out on one server holds on all."""

from datetime import datetime
from hashlib import sha256

import msgspec
import sqlalchemy as sa

from lineage_sentinel.model.record import Record
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database

_KEPT = tables.sessions.c


class Session(Record):
    """It holds no rights: those are looked up in the project at each request."""

    name: str
    proof: str  # made from the token or the provider that vouched for it, and void without that
    groups: list[str] | None = None  # None for a token's


class Sessions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, cookie: str, session: Session, now: datetime, lapses: datetime) -> None:
        row = {"digest": _digest(cookie), "lapses": lapses, "body": msgspec.json.encode(session)}
        with self._database.writing() as connection:
            connection.execute(tables.sessions.delete().where(_KEPT.lapses <= now))
            connection.execute(tables.sessions.insert(), row)

    def find(self, cookie: str, now: datetime) -> Session | None:
        query = sa.select(_KEPT.body).where(_KEPT.digest == _digest(cookie), _KEPT.lapses > now)
        return next(iter(self._database.records(Session, query)), None)

    def end(self, cookie: str) -> None:
        with self._database.writing() as connection:
            connection.execute(tables.sessions.delete().where(_KEPT.digest == _digest(cookie)))


def _digest(cookie: str) -> bytes:
    """So that a copy of the store signs nobody in."""
    return sha256(cookie.encode()).digest()
