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
    asks_for_each_table = False  # rather than once for a schema

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection

    @classmethod
    def queries(cls, schemas: int, tables: int) -> int:
        """What a sweep takes from a daily budget."""
        return tables if cls.asks_for_each_table else schemas

    @abstractmethod
    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        """Of those of the tables that it lists. A part that is None is the connection's own."""

    def name(self, *parts: str | None) -> str:
        """Quoted, for a query's text: there a colon would begin a parameter, and a percent sign
        is doubled later."""
        preparer = self.connection.dialect.identifier_preparer
        name = ".".join(preparer.quote_identifier(part) for part in parts if part)
        is_doubled = "%%" in preparer.quote_identifier("%")
        return (name.replace("%%", "%") if is_doubled else name).replace(":", r"\:")

    def count(self, *parts: str | None) -> int:
        query = sa.text(f"select count(*) from {self.name(*parts)}")
        return int(self.connection.scalar(query) or 0)

    def select(self, sql: str, tables: Sequence[str], **values: object) -> Sequence[Any]:
        """`:tables` stands for the list of names."""
        query = sa.text(sql).bindparams(sa.bindparam("tables", list(tables), expanding=True))
        return self.connection.execute(query, values).all()


def token_of(*parts: object) -> str:
    return fingerprint(" ".join(map(str, parts)))


def in_utc(time: datetime) -> datetime:
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
