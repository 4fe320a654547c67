"""What each statement of some SQL does to which table.

It goes by words, since sqlglot's parser gives up on much of each warehouse's DDL.
"""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from itertools import count, pairwise
from typing import NamedTuple

from lineage_sentinel.events.sql_renames import renames_in
from lineage_sentinel.events.sql_words import (
    DATED_STRING,
    Word,
    in_brackets,
    keywords_of,
    outer_keywords,
    outside_brackets,
    past,
    remembered,
    split,
    table_in,
    words_of,
)


class Action(IntEnum):
    KEEPS = auto()  # a grant, an index, a new column
    CREATES = auto()  # a table with no rows, where there was none
    EMPTIES = auto()
    CLEARS_PART = auto()  # a partition, or the rows that meet a plain condition
    DELETES_MATCHES = auto()  # rows picked in some other way, as by another table's keys
    PURGES = auto()  # all that is older than some time
    ADDS = auto()
    UPDATES = auto()
    MERGES = auto()
    REPLACES_PART = auto()
    REPLACES = auto()  # or only some partitions, as Spark's INSERT OVERWRITE may
    REBUILDS = auto()  # CREATE TABLE AS
    UNKNOWN = auto()  # a query or a procedure: it may fill any table


REMOVING = {Action.EMPTIES, Action.CLEARS_PART, Action.DELETES_MATCHES, Action.PURGES}
NO_ROWS = REMOVING | {Action.KEEPS, Action.CREATES}


class Change(NamedTuple):
    action: Action
    table: str = ""  # as the SQL spells it, less the quotes
    partition: tuple[tuple[str, str], ...] = ()  # the keys that its PARTITION clause gives values


class Script(NamedTuple):
    changes: tuple[Change, ...] = ()  # in order, without those of temporary tables
    renames: tuple[tuple[str, str], ...] = ()  # old and new names, in order; a swap gives both ways

    @property
    def adds_no_rows(self) -> bool:
        return bool(self.changes) and all(change.action in NO_ROWS for change in self.changes)


_UPKEEP = {"analyze", "vacuum", "reindex", "optimize", "grant", "revoke", "comment"}
_SESSION = {"begin", "start", "commit", "end", "rollback", "set", "use", "lock", "declare"}
# These lead up to a verb: `WITH … INSERT`, Hive's `FROM … INSERT`, `IF … CREATE`.
_PREAMBLES = {"with", "from", "if", "else", "elsif", "elseif", "begin", "do"}
_BEFORE_A_NAME = {"with", "recursive", ",", "from", "."}  # a CTE may be called `rename`
_CALLS = {"exec", "execute", "call", "perform"}
# Some warehouses need no semicolon. These words begin a statement wherever they stand.
_OPENINGS = {
    *(("insert", "into"), ("insert", "overwrite"), ("merge", "into"), ("delete", "from")),
    *((verb, "table") for verb in ("create", "alter", "truncate", "drop")),
}
_INSERT_OPTIONS = {"or", "replace", "ignore", "overwrite", "all", "first", "low_priority"}
_TEMPORARY = {"temp", "temporary", "volatile"}
_FILLING = {"select", "clone"}
_MOVING_ROWS = {"attach", "exchange", "switch", "append", "recover", "refresh", "location"}
_NEVER = (["false"], ["1", "=", "0"], ["0", "=", "1"], ["1", "=", "2"], ["1", "<>", "1"])
_VERB = re.compile(r"(?:\s|--.*+|/\*(?s:.*?)\*/)*+([A-Za-z]{1,20})(\s+overwrite)?", re.IGNORECASE)
_BY_VERB_ALONE = {"insert": Action.ADDS, "update": Action.UPDATES, "merge": Action.MERGES}
_MORE_THAN_A_QUERY = (";", "into", "insert", "table")
_DATE_MARK = "\0"


def may_change_tables(lower_sql: str) -> bool:
    """A lone query, and SQL with none of the telling words, are spared a reading."""
    if lower_sql.startswith("select") and not any(sign in lower_sql for sign in _MORE_THAN_A_QUERY):
        return False
    return any(verb in lower_sql for verb in _TELLING_WORDS)


def first_verb(sql: str) -> str | None:
    return match[1].lower() if (match := _VERB.match(sql)) else None


def script_of(sql: str, dialect: str) -> Script:
    """One text is read once, whatever dates each run renders into it."""
    numbers = count()
    script = _read(DATED_STRING.sub(lambda _: f"'{_DATE_MARK}{next(numbers)}'", sql), dialect)
    if not any(change.partition for change in script.changes):
        return script
    dates = {f"{_DATE_MARK}{n}": date for n, date in enumerate(DATED_STRING.findall(sql))}
    changes = (
        Change(action, table, tuple((key, dates.get(value, value)) for key, value in partition))
        for action, table, partition in script.changes
    )
    return Script(tuple(changes), script.renames)


@remembered
def _read(sql: str, dialect: str) -> Script:
    words = words_of(sql, dialect)
    if not words:
        # Too long, or badly quoted. Its first word may still show that it rewrites no table.
        verb = _VERB.match(sql)
        action = _BY_VERB_ALONE.get(verb[1].lower()) if verb and not verb[2] else None
        return Script((Change(action or Action.UNKNOWN),))
    changes: list[Change] = []
    renames: list[tuple[str, str]] = []
    temporary: set[str] = set()
    conditions: set[str] = set()  # the words of each IF so far
    for part in split(words, ";"):
        for statement in _statements(part, conditions):
            renames += renames_in(statement)
            reader = _READERS.get(statement[0].keyword, _other)
            for change in reader(statement):
                if _is_temporary(statement, change.table):
                    temporary.add(change.table.lower())
                if change.table.lower() not in temporary or change.action is Action.UNKNOWN:
                    changes.append(_if_run(change, conditions))
    return Script(tuple(changes), tuple((old, new) for old, new in renames if old and new))


def _statements(words: list[Word], conditions: set[str]) -> Iterator[list[Word]]:
    """Those between two semicolons, each from its verb. Notes the IFs that they are under."""
    starts = [
        place
        for (place, first), (_, second) in pairwise(outside_brackets(words))
        if (first, second) in _OPENINGS and words[0].keyword not in _UPKEEP
    ]
    for start, end in pairwise(sorted({0, *starts, len(words)})):
        statement = words[start:end]
        if statement[0].keyword in _PREAMBLES:
            verbs = (
                place
                for (_, before), (place, keyword) in pairwise(outside_brackets(statement))
                if keyword in _VERBS and before not in _BEFORE_A_NAME
            )
            verb = next(verbs, len(statement))
            preamble, statement = statement[:verb], statement[verb:]
            keywords = keywords_of(preamble)
            if "if" in keywords:
                conditions.update(keywords)
            yield from _in_ctes(preamble)
            if not statement and end == len(words) and not _SESSION.intersection(keywords[:1]):
                statement = preamble  # it led up to nothing that is known
        if statement:
            yield statement


def _in_ctes(words: list[Word]) -> Iterator[list[Word]]:
    """As in `WITH moved AS (DELETE FROM … RETURNING *)`."""
    for place, _ in outside_brackets(words):
        opening = keywords_of(words[place : place + 3])
        if opening[0] in ("as", "materialized") and opening[1:2] == ["("]:
            body = in_brackets(words, place + 1)
            if body and body[0].keyword in (*_BY_VERB_ALONE, "delete"):
                yield body


def _if_run(change: Change, conditions: set[str]) -> Change:
    """What an IF may have passed over does not prove that a table began from nothing."""
    if conditions and change.action is Action.CREATES:
        return change._replace(action=Action.KEEPS)
    asks_if_it_exists = not conditions.isdisjoint(("object_id", "to_regclass", "exists"))
    if conditions and change.action is Action.EMPTIES and not asks_if_it_exists:
        return change._replace(action=Action.DELETES_MATCHES)
    return change


def _is_temporary(statement: list[Word], table: str) -> bool:
    is_declared = statement[0].keyword == "create" and _TEMPORARY & set(keywords_of(statement[:5]))
    return bool(table) and (bool(is_declared) or table.startswith("#"))


# One reader for each verb


def _insert(statement: list[Word]) -> Iterator[Change]:
    """Also REPLACE INTO and UPSERT INTO."""
    rest = past(statement[1:], _INSERT_OPTIONS)
    head = keywords_of(statement[: len(statement) - len(rest)])
    table, rest = table_in(rest)
    partition, is_dynamic = _partition(rest)
    pairs = set(pairwise(outer_keywords(rest)))
    if "overwrite" in head:
        action = Action.REPLACES_PART if is_dynamic else Action.REPLACES
    elif ("replace", "where") in pairs:
        action = Action.REPLACES_PART
    elif {"replace", "upsert"} & set(head) or {("do", "update"), ("key", "update")} & pairs:
        action = Action.MERGES
    else:
        action = Action.ADDS
    yield Change(action, table, partition)
    if {"all", "first"} & set(head):
        for other in split(rest, "into")[1:]:
            yield Change(action, table_in(other)[0])


def _merge(statement: list[Word]) -> Iterator[Change]:
    verbs = {second for first, second in pairwise(outer_keywords(statement)) if first == "then"}
    only_adds = "insert" in verbs and verbs.isdisjoint(("update", "delete"))
    yield Change(Action.ADDS if only_adds else Action.MERGES, table_in(statement[1:])[0])


def _update(statement: list[Word]) -> Iterator[Change]:
    yield Change(Action.UPDATES, table_in(statement[1:])[0])


def _copy(statement: list[Word]) -> Iterator[Change]:
    table, rest = table_in(statement[1:])
    is_load = "from" in outer_keywords(rest) and "to" not in outer_keywords(rest)
    is_to_files = table.startswith("@") or "/" in table
    yield Change(Action.ADDS, table) if is_load and not is_to_files else Change(Action.UNKNOWN)


def _load(statement: list[Word]) -> Iterator[Change]:
    keywords = keywords_of(statement)
    marks = [place for place, keyword in enumerate(keywords) if keyword in ("into", "overwrite")]
    if not marks:
        yield Change(Action.UNKNOWN)
        return
    table, rest = table_in(statement[marks[:2][-1] + 1 :])
    action = Action.MERGES if "replace" in keywords else Action.ADDS
    if "overwrite" in keywords:
        action = Action.REPLACES_PART if "partitions" in keywords else Action.REPLACES
    yield Change(action, table, _partition(rest)[0])


def _delete(statement: list[Word]) -> Iterator[Change]:
    table, rest = table_in(statement[1:])
    yield Change(_deletion(rest), table)
    if {"insert", "merge", "into"} & set(outer_keywords(rest)):
        yield Change(Action.UNKNOWN)


def _deletion(rest: list[Word]) -> Action:
    keywords = keywords_of(rest)
    found = set(keywords)
    if found & {"using", "join", "select", "limit", "top"}:
        return Action.DELETES_MATCHES
    if "where" not in found:
        if "partition" in found:
            return Action.CLEARS_PART
        return Action.DELETES_MATCHES if "from" in found else Action.EMPTIES
    if keywords[keywords.index("where") + 1 :] in (["true"], ["1", "=", "1"]):
        return Action.EMPTIES
    bounds = [keyword for keyword in keywords if keyword in ("<", "<=", ">", ">=", "between", "or")]
    if bounds in (["<"], ["<="]):
        left = rest[keywords.index(bounds[0]) - 1].text.lower()
        is_lower_bound = left.startswith((_DATE_MARK, "current_")) or left.isdigit()
        return Action.CLEARS_PART if is_lower_bound else Action.PURGES
    is_of_values = bounds or found & {"=", "in", "like"}
    return Action.CLEARS_PART if is_of_values else Action.DELETES_MATCHES


def _truncate(statement: list[Word]) -> Iterator[Change]:
    """Also DROP."""
    verb, *keywords = keywords_of(statement)
    if verb == "drop" and keywords[:1] != ["table"]:
        yield Change(Action.KEEPS)
    elif {"partition", "partitions"} & set(keywords):
        table, rest = table_in(statement[1:])
        yield Change(Action.CLEARS_PART, table, _partition(rest)[0])
    else:
        yield from (Change(Action.EMPTIES, table_in(name)[0]) for name in split(statement[1:], ","))
    if _runs_on(statement) or "select" in keywords:
        yield Change(Action.UNKNOWN)


def _create(statement: list[Word]) -> Iterator[Change]:
    outer, head = outer_keywords(statement), keywords_of(statement[:7])
    kind = next((place for place, found in enumerate(head) if found in ("table", "view")), None)
    table = "" if kind is None else table_in(statement[kind + 1 :])[0]
    may_exist = ("not", "exists") in pairwise(outer[:10])
    finds_files = bool({"location", "external"} & set(outer)) and not may_exist
    is_filled = finds_files or {"as", "copy"} & _copying(outer) or _FILLING & set(outer)
    if _runs_on(statement) or (is_filled and kind is None):
        action = Action.UNKNOWN
    elif is_filled and ("view" in head or not _selects_nothing(statement)):
        action = Action.ADDS if may_exist else Action.REBUILDS
    elif kind is None or may_exist:
        action = Action.KEEPS
    else:
        action = Action.EMPTIES if "replace" in head[:kind] else Action.CREATES
    yield Change(action, table)


def _copying(outer: list[str]) -> set[str]:
    """Its words, less the AS of STORED AS and the COPY of COPY GRANTS."""
    triples = zip(outer, outer[1:], [*outer[2:], ""], strict=False)
    return {now for before, now, after in triples if before != "stored" and after != "grants"}


def _selects_nothing(statement: list[Word]) -> bool:
    """Whether a query only lends its columns, by `WHERE 1 = 0`, `LIMIT 0` or `WITH NO DATA`."""
    outer = outer_keywords(statement)
    if outer[-1:] == ["as"]:  # the whole query is in brackets
        *_, (place, _) = outside_brackets(statement)
        outer = outer_keywords(in_brackets(statement, place + 1)) if statement[place + 1 :] else []
    if outer[-3:] == ["with", "no", "data"] or outer[-2:] == ["limit", "0"]:
        return True
    if {"union", "except", "intersect"} & set(outer):
        return False
    is_never = "where" in outer and outer[outer.index("where") + 1 :] in _NEVER
    return is_never or ("top", "0") in pairwise(outer)


def _alter(statement: list[Word]) -> Iterator[Change]:
    table, rest = table_in(statement[2:])
    outer = outer_keywords(rest)
    # After these words comes the name of a column, which may be any word.
    pairs = set(pairwise(["", *outer]))
    verbs = {new for old, new in pairs if old not in ("column", "add", "drop", "to", ".")}
    before_partition = {old for old, new in pairs if new == "partition"}
    if before_partition & {"add", "replace", "attach", "exchange"}:
        yield Change(Action.REPLACES_PART, table, _partition(rest)[0])
    elif _runs_on(statement) or verbs & (_MOVING_ROWS | _FILLING):
        yield Change(Action.UNKNOWN)
    elif before_partition and outer[0] in ("drop", "truncate", "detach"):
        is_purge = not {"<", "<="}.isdisjoint(keywords_of(rest))
        yield Change(Action.PURGES if is_purge else Action.CLEARS_PART, table, _partition(rest)[0])
    elif outer[:1] == ["delete"]:  # ClickHouse's way, as is the next
        yield Change(_deletion(rest), table)
    else:
        yield Change(Action.UPDATES if outer[:1] == ["update"] else Action.KEEPS, table)


def _other(statement: list[Word]) -> Iterator[Change]:
    verb, *rest = keywords_of(statement)
    if verb in _UPKEEP or verb in ("rename", "exchange"):
        yield Change(Action.KEEPS)
    elif verb == "select" and "into" in outer_keywords(statement):
        action = Action.CREATES if _selects_nothing(statement) else Action.REBUILDS
        yield Change(action, table_in(statement[rest.index("into") + 1 :])[0])
    elif verb not in _SESSION or {"select", *_BY_VERB_ALONE, *_CALLS} & set(rest):
        yield Change(Action.UNKNOWN)


_READERS: dict[str, Callable[[list[Word]], Iterator[Change]]] = {
    **dict.fromkeys(("insert", "replace", "upsert"), _insert),
    **dict.fromkeys(("truncate", "drop"), _truncate),
    "merge": _merge,
    "update": _update,
    "copy": _copy,
    "load": _load,
    "delete": _delete,
    "create": _create,
    "alter": _alter,
}
_VERBS = {*_READERS, *_UPKEEP, *_CALLS, "select", "rename"}
# REPLACE and LOAD are common in queries too, and as verbs they come with INTO or OVERWRITE.
_TELLING_WORDS = {*_READERS, *_UPKEEP, "rename", "exchange", "into", "overwrite"}
_TELLING_WORDS -= {"replace", "upsert", "load"}


# Parts of a statement


def _partition(words: list[Word]) -> tuple[tuple[tuple[str, str], ...], bool]:
    """The values in its one PARTITION clause, and whether it leaves any to the data."""
    places = [
        place + 1
        for place, keyword in outside_brackets(words)
        if keyword == "partition" and keywords_of(words[place + 1 : place + 2]) == ["("]
    ]
    if len(places) != 1:
        return (), bool(places)
    items, given = split(in_brackets(words, places[0]), ","), []
    for key, *rest in items:
        is_literal = keywords_of(rest[:-1]) in (["="], ["=", "date"], ["=", "timestamp"])
        # A name there is a variable, and braces are a template that was not rendered.
        if is_literal and not rest[-1].keyword.strip("0123456789") and "{" not in rest[-1].text:
            given.append((key.text, rest[-1].text))
    return tuple(given), len(given) < len(items)


def _runs_on(statement: list[Word]) -> bool:
    """Whether another statement may follow it, with no semicolon."""
    return not {"insert", "merge", *_CALLS}.isdisjoint(outer_keywords(statement))
