"""Tests of one cell, in SQL: a list of values, and a pattern."""

import re
import warnings

from lineage_sentinel.onboarding.odcs.contract import Column
from lineage_sentinel.onboarding.odcs.draft import Entry, TableDraft
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError

_NUMERIC = ("integer", "number", "decimal", "float")
_LOOKAROUND = re.compile(r"\(\?<?[=!]|\\[1-9]")
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def kind_of(column: Column) -> str:
    """How its values compare: as `number`, `boolean` or `text`."""
    kinds = {column.family, column.logical_type}
    if column.family == "text":
        return "text"
    return "boolean" if "boolean" in kinds else "text" if kinds.isdisjoint(_NUMERIC) else "number"


def listed_texts(values: Node) -> list[str]:
    """All but its null."""
    if not values.items():
        raise values.mistake("a list that is not empty")
    if not all(isinstance(item.value, str | None) for item in values.items()):
        raise values.mistake("a list of single values")
    return [str(item.value) for item in values.items() if item]


def is_listed(draft: TableDraft, column: Column, values: Node) -> str:
    """Null for a null."""
    dialect, cell, kind = draft.dialect, draft.column_sql(column), kind_of(column)
    literals = list(map(dialect.string, listed_texts(values)))
    given = list(filter(None, values.items()))
    try:
        if kind == "number":
            literals = [f"{item.number():f}" for item in given]
        elif kind == "boolean":
            literals = [str(item.flag()).lower() for item in given]
    except UnusableError:
        kind = "text"  # such as "N/A" among numbers
    if kind == "text":
        cell = dialect.exact_text.format(dialect.text.format(cell))
    return f"{cell} in ({', '.join(literals)})" if literals else f"{cell} <> {cell}"


def matches(draft: TableDraft, column: Column, pattern: Node) -> str:
    dialect = draft.dialect
    text = dialect.text.format(draft.column_sql(column))
    return f"({dialect.matches.format(text=text, pattern=dialect.string(_regex(draft, pattern)))})"


def match_expectation(draft: TableDraft, column: Column, pattern: Node) -> Entry | None:
    if not suite_reads_text(draft, column):
        return None
    kwargs = {"regex": _regex(draft, pattern)}
    return {"type": "expect_column_values_to_match_regex", "kwargs": kwargs}


def suite_reads_text(draft: TableDraft, column: Column) -> bool:
    """It casts nothing, so a column of UUIDs or numbers needs a rule."""
    dialect = draft.site.dialect
    is_text = column.family == "text" if column.physical_type else column.logical_type == "string"
    return dialect is None or (dialect.suite_has_text and is_text)


def _regex(draft: TableDraft, pattern: Node) -> str:
    """ECMA-262 is near enough to what warehouses read, but for these."""
    if not (isinstance(pattern.value, str) and pattern.value):
        raise pattern.mistake("one piece of text")
    regex = re.sub(r"\(\?<\w+>", "(", pattern.value)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(re.sub(r"\\[pP]\{[\w=]+\}", "a", regex))
    except (re.error, RecursionError, OverflowError):
        raise UnusableError("its pattern is not a regular expression") from None
    if (dialect := draft.site.dialect) is None:
        return regex
    if not dialect.has_lookaround and _LOOKAROUND.search(regex.replace("\\\\", "")):
        raise UnusableError("this warehouse's patterns cannot look ahead, behind or back")
    edges = {r"\b": dialect.word_edge, r"\B": dialect.word_edge.upper()}
    return _ESCAPE.sub(lambda escape: edges.get(escape[0], escape[0]), regex)
