"""Each version of a job's SQL, stored once under its fingerprint. The log never holds the text."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime

import sqlalchemy as sa

from lineage_sentinel.model.time import DAY
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database, chunks

_KEPT = tables.job_sql.c
_DELETED_AT_ONCE = 200


def keep(connection: sa.Connection, versions: Mapping[str, str], now: datetime) -> None:
    """Call it under the log's lock. A version that is known only has its date moved, once a day."""
    for codes in chunks(sorted(versions)):
        found = connection.execute(sa.select(_KEPT.code, _KEPT.at).where(_KEPT.code.in_(codes)))
        known = {row.code: row.at for row in found}
        if new := [code for code in codes if code not in known]:
            rows = [{"code": code, "at": now, "body": versions[code].encode()} for code in new]
            connection.execute(tables.job_sql.insert(), rows)
        if stale := [code for code, at in known.items() if now - at >= DAY]:
            connection.execute(tables.job_sql.update().where(_KEPT.code.in_(stale)).values(at=now))


def read(database: Database, code: str) -> str | None:
    rows = database.rows(sa.select(_KEPT.body).where(_KEPT.code == code))
    return bytes(rows[0].body).decode() if rows else None


def prune(
    database: Database, before: datetime, spared: Collection[str | None], pause: Callable[[], None]
) -> None:
    """Deletes the versions that no event has had since then."""
    is_old = _KEPT.at < before
    old = (row.code for row in database.rows(sa.select(_KEPT.code).where(is_old)))
    for codes in chunks([code for code in old if code not in spared], _DELETED_AT_ONCE):
        with database.writing() as connection:
            connection.execute(tables.job_sql.delete().where(_KEPT.code.in_(codes), is_old))
        pause()
