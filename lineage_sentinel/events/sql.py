"""What a job's SQL does, read with sqlglot. SQL that cannot be read proves nothing.

sqlglot takes a fifth of a second to import, so that waits for the first query.
"""

import hashlib
import logging
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from functools import wraps
from itertools import groupby, pairwise
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.values import facet, word
from lineage_sentinel.model.writes import WriteMode

if TYPE_CHECKING:
    from sqlglot import Dialect
    from sqlglot.tokenizer_core import Token

    from lineage_sentinel.events.sql_columns import Source

LONGEST_SQL = 200_000  # characters
MOST_TOKENS = 30_000  # of a query that is parsed, which then takes up to a second
_MOST_REMEMBERED = 4096  # queries
_MOST_SOURCES = 20_000  # kept of one query
_DATED_STRING = re.compile(r"'\d{4}-\d\d-\d\d[\d T:.+Z-]*'")
_DIALECTS = {"postgresql": "postgres", "awsathena": "athena", "mssql": "tsql", "sqlserver": "tsql"}

_DEFINING = {"create", "alter", "rename", "truncate", "drop"}
_UPKEEP = {"analyze", "vacuum", "reindex", "optimize", "grant", "revoke", "comment"}
VERBS_THAT_ADD_NO_ROWS = _DEFINING | _UPKEEP | {"delete"}
VERBS_THAT_CHANGE_SOME_ROWS = {"insert", "update", "merge"}
_SESSION = {"begin", "start", "commit", "end", "rollback", "set", "use", "lock"}
_FILLING = {"select", "clone"}
_MOVING_ROWS = {"attach", "exchange", "switch", "append", "recover", "refresh", "location"}
_OF_TABLES = {"table", "view"}
_SOME_ROWS = {"where", "partition", "partitions", "using", "join", "limit", "top"}
_BEFORE_A_NAME = {"table", "from", "if", "exists", "only"}

# Its warnings quote the SQL, which may hold secrets and row values.
logging.getLogger("sqlglot").addFilter(lambda _: False)

_Result = TypeVar("_Result")


class _Word(NamedTuple):
    text: str  # without its quotes
    keyword: str  # in lower case; empty for a string or a quoted name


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


def dialect_hint(draft: EventDraft) -> str:
    """The dialect that the event states, or else the scheme of its datasets' namespace."""
    if stated := word(facet(draft.job, "sql").get("dialect")):
        return stated[:40]
    datasets = draft.outputs or draft.inputs
    return datasets[0].ref.name.namespace.partition(":")[0].lower() if datasets else ""


def remembered(read: Callable[[str, str], _Result]) -> Callable[[str, str], _Result]:
    """Caches by a digest of the SQL, so that no query's text is kept."""
    results: OrderedDict[tuple[bytes, str], _Result] = OrderedDict()
    lock = Lock()

    @wraps(read)
    def recall(sql: str, dialect: str) -> _Result:
        key = (hashlib.blake2b(sql.encode(errors="replace"), digest_size=16).digest(), dialect)
        with lock:
            if key in results:
                results.move_to_end(key)
                return results[key]
        result = read(sql, dialect)
        with lock:
            results[key] = result
            if len(results) > _MOST_REMEMBERED:
                results.popitem(last=False)
        return result

    return recall


def dialects(hint: str) -> Iterator["Dialect"]:
    """Those to try, in order. Without a hint, the quotes of names are the usual obstacle."""
    from sqlglot import Dialect, Dialects

    name = _DIALECTS.get(hint, hint)
    known = name and name in {dialect.value for dialect in Dialects}
    for candidate in (name,) if known else ("", "spark"):
        yield Dialect.get_or_raise(candidate)


def query_of(draft: EventDraft) -> Query:
    """One query is parsed once, whatever dates each run renders into it."""
    if not draft.sql or len(draft.sql) > LONGEST_SQL:
        return Query()
    return _read_query(_DATED_STRING.sub("'2000-01-01'", draft.sql), dialect_hint(draft))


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
    words = [found for statement in _statements(sql, dialect) for found in statement]
    tables, ctes = [], []
    for place, (first, second) in enumerate(pairwise(words)):
        if first.keyword in ("from", "join") and second.keyword != "(":
            tables.append(_name(words[place + 1 : place + 8])[0])
        elif place and (first.keyword, second.keyword) == ("as", "("):
            ctes.append(words[place - 1].text.lower())
    read = tuple(dict.fromkeys(table for table in tables if table.lower() not in ctes))
    return Query(read, dict.fromkeys(ctes, read))


@remembered
def only_defines_tables(sql: str, dialect: str) -> bool:
    """Whether it creates, alters, renames, empties, drops or looks after tables, and no more."""
    statements = [found for found in _statements(sql, dialect) if not _is_about_session(found)]
    return bool(statements) and all(map(_adds_no_rows, statements))


@remembered
def effect_of(sql: str, dialect: str) -> WriteMode | None:
    """Where it only inserts, updates or merges, and so leaves the other rows as they were."""
    statements = [found for found in _statements(sql, dialect) if not _is_about_session(found)]
    outers = [_outside_brackets(statement) or [""] for statement in statements]
    verbs, words = {outer[0] for outer in outers}, {word for outer in outers for word in outer}
    if not verbs or verbs - VERBS_THAT_CHANGE_SOME_ROWS or words & {"overwrite", "replace"}:
        return None
    return WriteMode.MERGE if words & {"update", "merge", "conflict"} else WriteMode.APPEND


@remembered
def emptied_tables(sql: str, dialect: str) -> tuple[str, ...]:
    """Those that it truncates, drops or deletes from, with no partition or condition."""
    found: list[str] = []
    for verb, *rest in _statements(sql, dialect):
        keywords = [word.keyword for word in rest]
        drops_table = verb.keyword == "drop" and keywords[:1] == ["table"]
        is_limited = not _SOME_ROWS.isdisjoint(keywords)
        if (drops_table or verb.keyword in ("truncate", "delete")) and not is_limited:
            names = [word for word in rest if word.keyword not in _BEFORE_A_NAME]
            found += (_name(listed)[0] for listed in _split(names, ","))
    return tuple(found)


@remembered
def renames(sql: str, dialect: str) -> tuple[tuple[str, str], ...]:
    """The old and the new name of each table that it renames, in order. A swap gives both ways.

    Names are as the SQL spells them, less the quotes. A bare new name gets the old one's schema.
    """
    found: list[tuple[str, str]] = []
    for statement in _statements(sql, dialect):
        verb, *rest = statement
        if rest and rest[0].keyword == "materialized":
            rest = rest[1:]
        if not rest or rest[0].keyword not in _OF_TABLES:
            continue
        if verb.keyword == "alter":
            found += _altered_names(rest[1:])
        elif verb.keyword == "rename":
            for pair in _split(rest[1:], ","):
                old, after = _name(pair)
                found.append((old, _beside(old, _name(after[1:])[0])))
    return tuple((old, new) for old, new in found if old and new)


def _statements(sql: str, dialect: str) -> list[list[_Word]]:
    """Words, since the parser gives up on much of each warehouse's DDL. Empty if unreadable."""
    from sqlglot.errors import SqlglotError

    if len(sql) <= LONGEST_SQL:
        for candidate in dialects(dialect):
            try:
                words = list(_words(candidate.tokenize(sql), candidate))
            except (SqlglotError, RecursionError):
                continue
            if not any(found.keyword == "`" for found in words):
                return _split(words, ";")
    return []


def _words(tokens: "list[Token]", dialect: "Dialect") -> Iterator[_Word]:
    previous = ""
    for token in tokens:
        kind = token.token_type.name
        if kind == "STRING" and previous == "RENAME":  # the rest of a command comes as one string
            yield from _words(dialect.tokenize(token.text), dialect)
        elif kind == "IDENTIFIER" or kind.endswith("STRING"):
            yield _Word(token.text, "")
        else:
            yield from (_Word(part, part.lower()) for part in token.text.split())
        previous = kind


def _split(words: list[_Word], mark: str) -> list[list[_Word]]:
    parts = groupby(words, lambda found: found.keyword == mark)
    return [list(part) for is_mark, part in parts if not is_mark]


def _is_about_session(statement: list[_Word]) -> bool:
    verb, *rest = (found.keyword for found in statement)
    if verb == "begin":  # it may also open a block, whose first statement follows at once
        return set(rest) <= {"transaction", "tran", "work"}
    return verb in _SESSION and not {"insert", "update", "merge", "select"} & set(rest)


def _adds_no_rows(statement: list[_Word]) -> bool:
    verb = statement[0].keyword
    if verb in _UPKEEP:
        return True
    if verb == "delete":
        return not {"insert", "merge", "into"} & set(_outside_brackets(statement))
    if verb not in _DEFINING:
        return False
    outer = _outside_brackets(statement)
    pairs = set(pairwise(outer))
    # Some warehouses need no semicolon before the next statement.
    if {"insert", "merge", "exec", "execute", "call"} & set(outer):
        return False
    if verb == "create":
        if outer[-3:] == ["with", "no", "data"]:
            return True
        finds_files = bool({"location", "external"} & set(outer)) and "exists" not in outer
        return not (finds_files or {"as", "copy"} & _copying(outer) or _FILLING & set(outer))
    if verb == "alter":
        # After these words comes the name of a column, which may be any word.
        verbs = {new for old, new in pairs if old not in ("column", "add", "drop", "to", ".")}
        swaps_partition = bool({("add", "partition"), ("replace", "partition")} & pairs)
        return not (swaps_partition or verbs & (_MOVING_ROWS | _FILLING))
    return "select" not in outer


def _copying(outer: list[str]) -> set[str]:
    """Its words, less the AS of STORED AS and the COPY of COPY GRANTS."""
    triples = zip(outer, outer[1:], [*outer[2:], ""], strict=False)
    return {now for before, now, after in triples if before != "stored" and after != "grants"}


def _outside_brackets(statement: list[_Word]) -> list[str]:
    outer, depth = [], 0
    for _, keyword in statement:
        depth += keyword == "("
        if not depth:
            outer.append(keyword)
        depth -= keyword == ")"
    return outer


def _altered_names(words: list[_Word]) -> list[tuple[str, str]]:
    while words and words[0].keyword in ("if", "exists", "only"):
        words = words[1:]
    old, rest = _name(words)
    action = [found.keyword for found in rest[:2]]
    if action in (["rename", "to"], ["rename", "as"], ["swap", "with"]):
        new, left = _name(rest[2:])
    elif action[:1] == ["rename"]:
        new, left = _name(rest[1:])
    else:
        return []
    if left:
        return []  # a column or a constraint is renamed
    new = _beside(old, new)
    return [(old, new), (new, old)] if action[0] == "swap" else [(old, new)]


def _name(words: list[_Word]) -> tuple[str, list[_Word]]:
    """The dotted name that they begin with, and the words after it."""
    end = 1
    while end + 1 < len(words) and words[end].keyword in (".", "-"):
        end += 2
    return "".join(found.text for found in words[:end]), words[end:]


def _beside(old: str, new: str) -> str:
    return ".".join([*old.split(".")[:-1], new]) if new and "." not in new else new
