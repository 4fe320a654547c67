"""What dbt's column lineage leaves out, read from the compiled SQL: it follows only the columns
that are selected, so it names no join key, nor a table that an ephemeral model only joins."""

import re
from itertools import pairwise

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.names import dataset_name
from lineage_sentinel.model.events import DatasetRef, Shape
from lineage_sentinel.model.names import Column

_INLINED = "__dbt__cte__"
_PART = r"""(?:\w+|"[^"\n]{1,255}"|`[^`\n]{1,255}`)"""
_TOKEN = re.compile(
    rf"--[^\n]*|/\*.*?(?:\*/|\Z)|(')[^']*'?|({_PART}(?:\.{_PART}){{0,3}}|[()=,])", re.DOTALL
)
_CLAUSES = {"on", "using", "select", "where", "group", "order", "having", "qualify", "join"}
_MOST = 100  # ephemeral models, their tables, and keys: any more are ignored


def complete_lineage(draft: EventDraft) -> None:
    if len(draft.outputs) != 1:
        return
    output, words = draft.outputs[0].ref, _words(draft.sql)
    reads = {name: _reads(body) for name, body in _inlined(words).items()}
    ephemeral = [ref for ref, _, _ in draft.inputs if ref.shape is Shape.EPHEMERAL]
    for model in ephemeral[:_MOST]:
        _add_tables(model, reads)
    # Which table a key is from is not worked out, so it counts for each that feeds a column.
    sources = (column.dataset for fed in (output.lineage or {}).values() for column in fed)
    feeding, keys = list(dict.fromkeys(sources))[:_MOST], _join_keys(words)
    output.shaped_by = output.shaped_by or tuple(Column(t, key) for t in feeding for key in keys)


def _words(sql: str) -> list[str]:
    """Names without their quotes, and brackets. A string is one `'`, and a comment nothing."""
    found = (string or word for string, word in _TOKEN.findall(sql))
    return [word.replace('"', "").replace("`", "") for word in found if word]


def _inlined(words: list[str]) -> dict[str, list[str]]:
    """The body of each `__dbt__cte__NAME as (…)`. dbt never puts one inside another."""
    bodies: dict[str, list[str]] = {}
    body: list[str] = []
    depth = 0
    for name, keyword, word in zip(words, words[1:], words[2:], strict=False):
        if depth:
            depth += {"(": 1, ")": -1}.get(word, 0)
            body.append(word)
        elif word == "(" and keyword.lower() == "as" and name.lower().startswith(_INLINED):
            body = bodies[name.lower()] = []
            depth = 1
    return bodies


def _reads(body: list[str]) -> list[str]:
    """The tables and the inlined models that it names."""
    found = []
    for place, (word, following) in enumerate(pairwise(body)):
        if following.lower().startswith(_INLINED):
            found.append(following.lower().partition(".")[0])
        elif word.lower() in ("from", "join") and "." in following:
            before = [earlier.lower() for earlier in body[max(0, place - 3) : place]]
            is_operand = before[:1] == ["extract"] or before[-1:] == ["distinct"]
            if not is_operand:
                found.append(following)
    return list(dict.fromkeys(found))[:_MOST]


def _add_tables(model: DatasetRef, reads: dict[str, list[str]]) -> None:
    """Gives an ephemeral model the tables that it reads, directly or through other such models."""
    namespace, name = model.name
    reached = [_INLINED + name.rpartition(".")[2].lower()]
    for cte in reached:
        reached += [new for new in reads.get(cte, ()) if new not in reached][: _MOST - len(reached)]
    # dbt writes a `ref` or a `source` in full, as its events do.
    tables = (table for table in reached if table.count(".") == name.count(".") > 0)
    references = ({"namespace": namespace, "name": table} for table in tables)
    names = filter(None, map(dataset_name, references))
    model.inputs = tuple(dict.fromkeys((*(model.inputs or ()), *names))) or None


def _join_keys(words: list[str]) -> list[str]:
    """The columns in a join's USING, and those that its ON compares with `=`."""
    keys: dict[str, None] = {}
    clause, lowered = "", [word.lower() for word in words]
    for before, word, after in zip(lowered, lowered[1:], [*lowered[2:], ""], strict=False):
        is_key = clause == "using" or (clause == "on" and "=" in (before, after))
        if word in _CLAUSES:
            clause = word
        elif word == ")" and clause == "using":
            clause = ""
        elif is_key and (column := word.rpartition(".")[2]).isidentifier():
            keys[column] = None
    return list(keys)[:_MOST]
