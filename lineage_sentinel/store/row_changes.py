"""What a commit saves in one table and drops from it, worked out before its transaction begins."""

from dataclasses import dataclass, field
from functools import cache

import sqlalchemy as sa

from lineage_sentinel.store.bulk import execute_many
from lineage_sentinel.store.database import Database


@dataclass
class RowChanges:
    table: sa.Table
    saved: list[dict[str, object]] = field(default_factory=list)
    dropped: list[dict[str, object]] = field(default_factory=list)  # only their primary keys

    def write(self, database: Database, connection: sa.Connection) -> None:
        execute_many(connection, _dropping_from(self.table), self.dropped)
        database.upsert(connection, self.table, self.saved)


@cache
def _dropping_from(table: sa.Table) -> sa.Delete:
    return table.delete().where(*(key == sa.bindparam(key.name) for key in table.primary_key))
