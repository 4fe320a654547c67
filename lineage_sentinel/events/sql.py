"""Which tables and columns a job's query reads. SQL that cannot be read proves nothing."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.sql_words import (
    DATED_STRING,
    LONGEST_SQL,
    dialect_hint,
    dialects,
    leading_name,
    remembered,
    words_of,
)

if TYPE_CHECKING:
    from sqlglot import Dialect

    from lineage_sentinel.events.sql_columns import Source

MOST_TOKENS = 30_000  # of a query that is parsed, which then takes up to a second
_MOST_SOURCES = 20_000  # kept of one query


class Query(NamedTuple):
    """What some SQL reads. Tables are as it spells them; columns and CTEs are in lower case."""

    tables: tuple[str, ...] = ()
    ctes: dict[str, tuple[str, ...]] = {}  # the tables and other CTEs that each one reads
    join_keys: tuple["Source", ...] = ()
    is_parsed: bool = False
    is_complete: bool = False  # only then are the fields below filled
    feeds: dict[str, tuple["Source", ...]] = {}  # by the column of its result
    copied: tuple[str, ...] = ()
    shaping: tuple["Source", ...] = ()
    unused: tuple["Source", ...] = ()


def query_of(draft: EventDraft) -> Query:
    """One query is parsed once, whatever dates each run renders into it."""
    if not draft.sql or len(draft.sql) > LONGEST_SQL:
        return Query()
    return _read_query(DATED_STRING.sub("'2000-01-01'", draft.sql), dialect_hint(draft))


@remembered
def _read_query(sql: str, dialect: str) -> Query:
    for candidate in dialects(dialect):
        try:
            return _parsed(sql, candidate)
        except Exception:  # on odd SQL, sqlglot raises more than its own errors
            continue
    return _skimmed(sql, dialect)


def _parsed(sql: str, dialect: "Dialect") -> Query:
    from sqlglot import exp

    from lineage_sentinel.events.sql_columns import ColumnTracer, TooManyLinksError, tables_read

    tokens = dialect.tokenize(sql)
    if len(tokens) > MOST_TOKENS:
        raise TooManyLinksError
    # The parser backtracks, and on some nested brackets it would never end.
    budget = min(1000 + 10 * len(tokens), 2 * MOST_TOKENS)
    parsed = dialect.parser(max_nodes=budget).parse(tokens, sql)
    statements = [found for found in parsed if found and not isinstance(found, exp.Semicolon)]
    bodies = [cte for statement in statements for cte in statement.find_all(exp.CTE)]
    ctes = {cte.alias.lower(): tuple(tables_read(cte.this, ())) for cte in bodies}
    tracer = ColumnTracer()
    tracer.trace(statements)
    named = (table for statement in statements for table in tables_read(statement, ctes))
    tables = tuple(dict.fromkeys((*named, *sorted(tracer.tables))))
    query = Query(tables, ctes, tuple(sorted(tracer.join_keys)[:_MOST_SOURCES]), is_parsed=True)
    feeds: dict[str, set[Source]] = {}
    for name, sources in tracer.result.columns:
        # A column with no name of its own is given one by the warehouse.
        (feeds.setdefault(name, set()) if name else tracer.shaping).update(sources)
    size = sum(map(len, feeds.values())) + len(tracer.mentioned)
    if not tracer.is_complete or size > _MOST_SOURCES:
        return query
    return query._replace(
        is_complete=True,
        feeds={name: tuple(sorted(sources)) for name, sources in feeds.items()},
        copied=tuple(sorted(tracer.result.copied)),
        shaping=tuple(sorted(tracer.shaping)),
        unused=tuple(sorted(tracer.mentioned.difference(tracer.shaping, *feeds.values()))),
    )


def _skimmed(sql: str, dialect: str) -> Query:
    """Of SQL that does not parse: the names after FROM and JOIN, and those before `AS (`."""
    words = words_of(sql, dialect)
    tables, ctes = [], []
    for place, (first, second) in enumerate(pairwise(words)):
        if first.keyword in ("from", "join") and second.keyword != "(":
            tables.append(leading_name(words[place + 1 : place + 8])[0])
        elif place and (first.keyword, second.keyword) == ("as", "("):
            ctes.append(words[place - 1].text.lower())
    read = tuple(dict.fromkeys(table for table in tables if table.lower() not in ctes))
    return Query(read, dict.fromkeys(ctes, read))
