"""One statement for many rows. On SQLite, what SQLAlchemy does for each costs more than the row."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from lineage_sentinel.store.tables import Body, Instant

_DIALECT = sqlite.dialect()
_Convert = Callable[[Any], Any] | None


def execute_many(
    connection: sa.Connection,
    statement: sa.Insert | sa.Update | sa.Delete,
    rows: Sequence[Mapping[str, Any]],
) -> None:
    """Build the statement once, with no value of its own. Every row must have the same keys."""
    if not rows:
        return
    if connection.dialect.name != "sqlite":
        connection.execute(statement, rows)
        return
    sql, parameters = _compiled(statement, tuple(rows[0]))
    columns = []
    for name, convert in parameters:
        values = [row[name] for row in rows]
        columns.append(map(convert, values) if convert else values)
    connection.exec_driver_sql(sql, list(zip(*columns, strict=True)))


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
