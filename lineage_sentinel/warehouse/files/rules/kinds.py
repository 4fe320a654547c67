"""SQLite turns numbers, text and truth into each other wherever it must; DuckDB has to be told.
So each part of a rule is noted with the kind of value that it gives."""

import re
from collections.abc import Callable
from enum import Enum, auto

from sqlglot import exp

from lineage_sentinel.warehouse.files.csv_numbers import BOTH_WAYS

# Not 1,234, which could have a decimal comma.
_GROUPED = r"[+-]?[1-9]\d{0,2},\d{3}((,\d{3})+(\.\d+)?|\.\d+)"
# SQLite would read `n/a` and `$80` as 0, and a rule would pass on them.
MACROS = (
    "sqlite_try_number(cell) as case when isfinite(try_cast(cell as double))"
    f" then try_cast(cell as double) when regexp_full_match(cell, '{_GROUPED}')"
    " then try_cast(replace(cell, ',', '') as double) end",
    "sqlite_number(cell, fault) as case when cell is null then null"
    " else coalesce(sqlite_try_number(cell), error(fault)) end",
    "sqlite_without_point(cell, fault) as"
    r" case when regexp_full_match(cell, '\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*') then error(fault)"
    " else cell end",
    "sqlite_text_of_time(cell) as"
    " replace(regexp_replace(cell::varchar, '[+]00$', '+00:00'), ' ', 'T')",
    "sqlite_typeof(cell) as case when cell is null then 'null'"
    " when typeof(cell) like '%INT%' then 'integer' when typeof(cell) = 'DOUBLE' then 'real'"
    " when typeof(cell) = 'BLOB' then 'blob' else 'text' end",
)


class Kind(Enum):
    NUMBER = auto()
    TRUTH = auto()  # of a condition; as text it is 1 or 0
    FLAG = auto()  # a column of booleans; as text it is true or false
    TEXT = auto()
    DIGITS = auto()  # text that is known to be a whole number
    MIXED = auto()  # text that holds numbers, and perhaps words among them
    TIME = auto()  # ISO text, from a column of timestamps
    EDGE = auto()  # :start or :end
    UNKNOWN = auto()


NUMERIC = (Kind.NUMBER, Kind.TRUTH)
TEXTUAL = (Kind.TEXT, Kind.DIGITS, Kind.MIXED, Kind.TIME)
_WRAPPERS = (exp.Paren, exp.Alias, exp.Filter, exp.Window, exp.Collate, exp.Escape, exp.Subquery)


def kind_of(node: exp.Expr) -> Kind:
    if isinstance(kind := node.meta.get("kind"), Kind):
        return kind
    if isinstance(node, _WRAPPERS):
        return kind_of(node.this)
    if isinstance(node, exp.Query) and node.selects:
        return kind_of(node.selects[0])
    if isinstance(node, exp.Literal):
        return Kind.TEXT if node.is_string else Kind.NUMBER
    if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Boolean):
        return Kind.TRUTH
    return Kind.UNKNOWN


def noted(node: exp.Expr, kind: Kind) -> exp.Expr:
    node.meta["kind"] = kind
    return node


def like(node: exp.Expr, source: exp.Expr) -> exp.Expr:
    """Of a column that a subquery gives."""
    node.meta["column"], node.meta["is_unclear"] = _column_in(source), _is_unclear(source)
    return noted(node, kind_of(source))


def convert(node: exp.Expr, change: Callable[[exp.Expr], exp.Expr]) -> exp.Expr:
    """Puts what `change` makes of it in its place."""
    hole = node.replace(exp.Null())
    changed = change(node)
    hole.replace(changed)
    return changed


def call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def cast(node: exp.Expr, kind: str) -> exp.Expr:
    return exp.Cast(this=node, to=exp.DataType.build(kind, "duckdb"))


def from_file(column: exp.Expr, name: str, type_name: str, text: Kind) -> exp.Expr:
    """As SQLite would hold it: a whole number of 64 bits, a float, or text of that kind."""
    column.meta["column"] = name
    if re.fullmatch(r"U?(BIG|HUGE)INT|DECIMAL\(\d+,0\)", type_name):
        return noted(cast(column, "hugeint"), Kind.NUMBER)
    if re.fullmatch("U?(TINYINT|SMALLINT|INTEGER)", type_name):
        return noted(cast(column, "bigint"), Kind.NUMBER)
    if re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\([\d,]+\)", type_name):
        return noted(cast(column, "double"), Kind.NUMBER)
    if type_name == "BOOLEAN":
        return noted(column, Kind.FLAG)
    if re.fullmatch(r"TIMESTAMP[\w ]*", type_name):
        return noted(call("sqlite_text_of_time", column), Kind.TIME)
    if type_name in ("DATE", "TIME", "UUID"):
        return noted(cast(column, "varchar"), Kind.TEXT)
    return noted(column, text) if type_name == "VARCHAR" else column


def as_number(node: exp.Expr) -> exp.Expr:
    kind = kind_of(node)
    if kind in (Kind.TRUTH, Kind.FLAG):
        node = cast(node, "bigint")
    elif kind in TEXTUAL and isinstance(node, exp.Max | exp.Min):  # as text, 95 is more than 9000
        convert(node.this, as_number)
    elif kind is Kind.DIGITS:
        node = cast(node, "hugeint")
    elif kind in TEXTUAL:
        column = _column_in(node)
        holder = f"column {column} holds".replace("'", "") if column else "the rule has"
        if _is_unclear(node):
            fault = exp.Literal.string(f"{holder} a point that {BOTH_WAYS}")
            node = call("sqlite_without_point", node, fault)
        fault = exp.Literal.string(f"{holder} text where a number is needed")
        node = call("sqlite_number", node, fault)
    elif kind is not Kind.NUMBER:
        return node
    return noted(node, Kind.NUMBER)


def as_text(node: exp.Expr) -> exp.Expr:
    kind = kind_of(node)
    if kind in TEXTUAL:
        return node
    return noted(cast(as_number(node) if kind is Kind.TRUTH else node, "varchar"), Kind.TEXT)


def _is_unclear(node: exp.Expr) -> bool:
    return any(part.meta.get("is_unclear") for part in node.walk())


def _column_in(node: exp.Expr) -> str | None:
    """The first column of text that it reads, or else any."""
    named = [part for part in node.walk(bfs=False) if part.meta.get("column")]
    named.sort(key=lambda part: (kind_of(part) is not Kind.MIXED, kind_of(part) not in TEXTUAL))
    return str(named[0].meta["column"]) if named else None
