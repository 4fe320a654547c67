"""The project's own SQL. It is sent as written, but for `:start` and `:end`, which are bound."""

import math
import re
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql

Bounds = tuple[Sql, Sql]
RuleBounds = Bounds | str | None  # or why a rule cannot have them; None: the window is unknown

_PLAIN_STRING = r"\b[eE]'(?:\\.|[^'\\])*'|'[^']*'"
_ESCAPED_STRING = r"'(?:\\.|[^'\\])*'"
_TOKENS = (
    r'|"[^"]*"|`[^`]*`|(?P<tag>\$\w*\$).*?(?P=tag)|--[^\n]*|/\*.*?\*/|::'
    r"|(?<![\w\]]):(?P<edge>start|end)\b|(?P<stop>;(?P<last>(?:[\s;]|--[^\n]*+)*+\Z)?)"
)


class OwnSql(sa.ColumnElement[Any]):
    """A rule's SQL. `sa.text` would take any `:word` for a parameter, even in a string."""

    inherit_cache = False

    def __init__(self, adapter: Adapter, sql: str, bounds: RuleBounds) -> None:
        strings = _ESCAPED_STRING if adapter.has_backslash_escapes else _PLAIN_STRING
        self.pieces: list[str | Sql] = []
        done = 0
        for token in re.finditer(strings + _TOKENS, sql, re.DOTALL):
            if token["stop"] and token["last"] is None:
                raise UsageError("it must be one statement")
            if token["stop"] or token["edge"]:
                self.pieces.append(sql[done : token.start()])
                done = token.end()
            if token["edge"]:
                if not isinstance(bounds, tuple):
                    why = bounds or "this write's window is unknown"
                    raise UsageError(f"it uses {token[0]}, but {why}")
                self.pieces.append(bounds[0] if token["edge"] == "start" else bounds[1])
        self.pieces.append(sql[done:])


class _Statement(sa.Executable, sa.ClauseElement):
    inherit_cache = False

    def __init__(self, sql: OwnSql) -> None:
        self.sql = sql


@compiles(OwnSql)
def _compile_sql(sql: OwnSql, compiler: SQLCompiler, **options: Any) -> str:
    bound = {"literal_binds": options.get("literal_binds", False)}
    text = "".join(
        compiler.post_process_text(piece)  # type: ignore[no-untyped-call]
        if isinstance(piece, str)
        else compiler.process(piece, **bound)
        for piece in sql.pieces
    )
    return f"({text}\n)"  # the line break ends a comment


@compiles(_Statement)
def _compile_statement(statement: _Statement, compiler: SQLCompiler, **options: Any) -> str:
    return f"SELECT * FROM {compiler.process(statement.sql, **options)} AS sentinel_rule LIMIT 2"


def run_query(session: sa.Connection, sql: str, bounds: RuleBounds) -> float | None:
    rows = session.execute(_Statement(OwnSql(adapter_for(session.dialect), sql, bounds))).all()
    if len(rows) != 1 or len(rows[0]) != 1:
        gave = {0: "no row", 1: "several columns"}.get(len(rows), "several rows")
        raise UsageError(f"it must give one number, but gave {gave}")
    return number_from(rows[0][0])


def number_from(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float | Decimal):
        raise UsageError(f"it must give a number, but gave a {type(value).__name__} value")
    if not math.isfinite(value):
        raise UsageError("it gave NaN or infinity")
    return float(value)
