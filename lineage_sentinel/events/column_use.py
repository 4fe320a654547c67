"""Works out, from a job's SQL or its indirect lineage, whether all that it reads is known."""

from collections.abc import Iterable
from functools import lru_cache

from lineage_sentinel.events.columns import matching
from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.names import table_name
from lineage_sentinel.events.sql import Query, query_of
from lineage_sentinel.events.values import label
from lineage_sentinel.model.column_use import ColumnUse
from lineage_sentinel.model.events import DatasetRef
from lineage_sentinel.model.names import Column, Name

_NO_QUERY = Query()
_MOST_COMPARISONS = 100_000  # between the tables of a query and the datasets of its event


def describe(draft: EventDraft) -> None:
    outputs = [dataset.ref for dataset in draft.outputs]
    query = query_of(draft) if draft.sql and outputs and draft.inputs else _NO_QUERY
    for output in outputs:
        if output.lineage or draft.sql:
            is_stated = bool(output.shaped_by) and (query.is_parsed or not draft.sql)
            output.uses = ColumnUse(_in_lineage(output) if is_stated else ())
    if query.is_parsed and len({ref.name for ref in outputs}) == 1:
        names = _datasets_named(query, draft)
        for output in outputs:
            output.shaped_by = output.shaped_by or _columns(query.join_keys, names)
            # A name that is no dataset may be a temporary view of any input.
            if query.is_complete and names and len(names) == len(query.tables):
                output.uses = _use(query, names)


def _in_lineage(output: DatasetRef) -> tuple[Name, ...]:
    return tuple(sorted({dataset for fed in (output.lineage or {}).values() for dataset, _ in fed}))


def _datasets_named(query: Query, draft: EventDraft) -> dict[str, Name]:
    """For each of the query's tables that can mean only one of the event's datasets."""
    refs = [dataset.ref for dataset in draft.inputs + draft.outputs]
    refs += [DatasetRef(name) for ref in refs for name in ref.inputs or ()]  # behind an ephemeral
    namespaces = {name.namespace for ref in refs for name in (ref.name, *ref.symlinks)}
    size = sum(1 + len(ref.symlinks) for ref in refs)
    if len(query.tables) * len(namespaces) * size > _MOST_COMPARISONS:
        return {}
    names = {}
    for table in query.tables:
        spellings = (table_name(space, table) for space in namespaces)
        found = {match for name in filter(None, spellings) for match in matching(name, refs)}
        if len(found) == 1:
            names[table] = found.pop()
    return names


def _use(query: Query, names: dict[str, Name]) -> ColumnUse:
    return ColumnUse(
        inputs=tuple(sorted(set(names.values()))),
        is_from_sql=True,
        feeds={label(name) or "": _columns(fed, names) for name, fed in query.feeds.items()},
        copied=tuple(sorted({names[table] for table in query.copied})),
        shaping=_columns(query.shaping, names),
        unused=_columns(query.unused, names),
    )


def _columns(sources: Iterable[tuple[str, str]], names: dict[str, Name]) -> tuple[Column, ...]:
    known = [_column(names[table], name) for table, name in sources if table in names]
    return tuple(dict.fromkeys(known))


@lru_cache(maxsize=32768)
def _column(dataset: Name, spelled: str) -> Column:
    return Column(dataset, label(spelled) or "")
