"""Statements that run for every event. On SQLite, SQLAlchemy's part costs more than the store's."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from lineage_sentinel.store.sqlite import driver_of
from lineage_sentinel.store.tables import Body, Instant

_DIALECT = sqlite.dialect()
_Convert = Callable[[Any], Any] | None


def execute_many(
    connection: sa.Connection,
    statement: sa.Insert | sa.Update | sa.Delete,
    rows: Sequence[Mapping[str, Any]],
) -> int:
    """Build the statement once, with no value of its own. Every row must have the same keys.

    Returns how many rows an update or a delete changed.
    """
    if not rows:
        return 0
    if connection.dialect.name != "sqlite":
        return connection.execute(statement, rows).rowcount
    sql, parameters = _compiled(statement, tuple(rows[0]))
    columns = []
    for name, convert in parameters:
        values = [row[name] for row in rows]
        columns.append(map(convert, values) if convert else values)
    return driver_of(connection).executemany(sql, zip(*columns, strict=True)).rowcount


def select_one(connection: sa.Connection, query: sa.Select[Any]) -> Sequence[Any]:
    """The only row of a query that takes no values, and selects no `Body`. Build it once."""
    if connection.dialect.name != "sqlite":
        return connection.execute(query).one()
    sql, readers = _compiled_query(query)
    (row,) = driver_of(connection).execute(sql).fetchall()
    return [read(value) if read else value for read, value in zip(readers, row, strict=True)]


def those_stored(
    connection: sa.Connection, column: sa.Column[bytes], keys: Sequence[bytes]
) -> list[bytes]:
    """Those of the keys that the column has. Give no more than one statement may take."""
    if connection.dialect.name != "sqlite":
        return list(connection.scalars(_among_keys(column), {"keys": keys}))
    marks = ",".join("?" * len(keys))
    sql = f"SELECT {column.name} FROM {column.table.name} WHERE {column.name} IN ({marks})"
    return [key for (key,) in driver_of(connection).execute(sql, keys)]


@cache
def _among_keys(column: sa.Column[bytes]) -> sa.Select[Any]:
    return sa.select(column).where(column.in_(sa.bindparam("keys", expanding=True)))


@cache
def _compiled_query(query: sa.Select[Any]) -> tuple[str, list[_Convert]]:
    kinds = (column.type.dialect_impl(_DIALECT) for column in query.selected_columns)
    readers = [kind.result_processor(_DIALECT, None) for kind in kinds]
    return str(query.compile(dialect=_DIALECT)), list(readers)


@cache
def _compiled(
    statement: sa.Insert | sa.Update | sa.Delete, keys: tuple[str, ...]
) -> tuple[str, list[tuple[str, _Convert]]]:
    compiled = statement.compile(dialect=_DIALECT, column_keys=list(keys))
    names = compiled.positiontup or ()
    return str(compiled), [(name, _converter(compiled.binds[name].type)) for name in names]


def _converter(kind: sa.types.TypeEngine[Any]) -> _Convert:
    if isinstance(kind, Instant):
        return _as_text
    if isinstance(kind, Body):
        return kind.packed
    if isinstance(kind, sa.LargeBinary | sa.Boolean):
        return None  # the driver takes them as they are
    return kind.dialect_impl(_DIALECT).bind_processor(_DIALECT)


def _as_text(time: datetime | None) -> str | None:
    """As SQLAlchemy writes it, since SQLite compares times as text."""
    if time is None:
        return None
    return time.astimezone(UTC).isoformat(" ", "microseconds").removesuffix("+00:00")
