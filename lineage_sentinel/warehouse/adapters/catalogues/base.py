"""What every catalogue offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.model.time import MINUTE


class Catalogue(ABC):
    every = MINUTE  # between sweeps

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    @classmethod
    def queries(cls, schemas: int, tables: int) -> int:
        """What a sweep takes from a daily budget."""
        return schemas

    @abstractmethod
    def states(self, schema: str | None, tables: Sequence[str]) -> dict[str, TableState]:
        """Of those of the tables that it lists. No schema means the connection's own."""

    def count(self, schema: str | None, table: str) -> int:
        named = sa.table(_quoted(table), schema=_quoted(schema) if schema else None)
        return int(self.connection.scalar(sa.select(sa.func.count()).select_from(named)) or 0)

    def select(self, sql: str, tables: Sequence[str], **values: object) -> Sequence[Any]:
        """`:tables` stands for the list of names."""
        query = sa.text(sql).bindparams(sa.bindparam("tables", list(tables), expanding=True))
        return self.connection.execute(query, values).all()


def token_of(*parts: object) -> str:
    return fingerprint(" ".join(map(str, parts)))


def in_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)


def _quoted(name: str) -> str:
    return sa.quoted_name(name, quote=True)
