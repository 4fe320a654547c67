"""The last good contracts and suites, so that a server can start although one has a mistake."""

import os
from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from lineage_sentinel.config.last_good import may_be_stored
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database


def keep_good_files(database: Database, files: Mapping[str, bytes]) -> None:
    kept = [(os.fsencode(file), text) for file, text in files.items() if may_be_stored(file)]
    with database.writing() as connection:
        database.upsert(
            connection, tables.good_files, [{"id": 1, "body": msgspec.json.encode(kept)}]
        )


def good_files(database: Database) -> dict[str, bytes] | None:
    """None if no server has kept any."""
    with database.reading() as connection:
        if not sa.inspect(connection).has_table(tables.good_files.name):
            return None
    rows = database.records(list[tuple[bytes, bytes]], sa.select(tables.good_files.c.body))
    return {os.fsdecode(file): text for file, text in rows[0]} if rows else None
