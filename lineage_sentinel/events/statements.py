"""What a run did to each output, by its SQL and its facets: its effect, or a rename."""

from lineage_sentinel.events import sql
from lineage_sentinel.events.columns import matching
from lineage_sentinel.events.datasets import Dataset, EventDraft
from lineage_sentinel.events.names import dataset_name
from lineage_sentinel.events.values import count, facet, word
from lineage_sentinel.model.events import DatasetRef
from lineage_sentinel.model.names import Name

_MOST_COMPARISONS = 100_000  # between the tables that the SQL names and the event's datasets
_MOST_LOOKED_FOR = 100  # inputs, in the text of a query


def read(draft: EventDraft) -> None:
    text = draft.sql.lower() if draft.outputs or draft.inputs else ""
    if not text:
        for dataset in draft.outputs if not draft.inputs else ():
            dataset.ref.created = _may_be_empty(dataset)
        return
    # Most queries have none of these words, and are spared a second reading.
    may_change_some_rows = any(verb in text for verb in sql.VERBS_THAT_CHANGE_SOME_ROWS)
    if may_change_some_rows and draft.event.nominal_window is None:
        _read_effect(draft)
    if not any(verb in text for verb in sql.VERBS_THAT_ADD_NO_ROWS):
        return
    dialect = sql.dialect_hint(draft)
    only_defines = sql.only_defines_tables(draft.sql, dialect) and _is_all_it_did(draft, text)
    for ref, _, _ in draft.outputs:
        # The rows that a DELETE reports are those that it took away.
        ref.untouched = ref.untouched or (only_defines and (not ref.rows or "delete" in text))
    if only_defines:
        _mark_emptied(draft, sql.emptied_tables(draft.sql, dialect))
    if "rename" in text or "swap" in text:
        _follow_renames(draft, sql.renames(draft.sql, dialect), only_defines)


def _read_effect(draft: EventDraft) -> None:
    """With no window, a write would otherwise be assumed to replace its whole table."""
    read = {ref.name for ref, _, _ in draft.inputs}  # a table that reads itself is merged into
    for ref, _, _ in draft.outputs:
        if ref.mode is None and ref.window is None and ref.name not in read:
            ref.mode = sql.effect_of(draft.sql, sql.dialect_hint(draft))


def _mark_emptied(draft: EventDraft, spelled: tuple[str, ...]) -> None:
    refs = [dataset.ref for dataset in draft.outputs]
    if refs and _can_compare(len(spelled), refs):
        emptied = {_named(table, refs) for table in spelled}
        for ref in refs:
            ref.emptied |= ref.name in emptied and ref.window is None and not ref.keys


def _can_compare(tables: int, refs: list[DatasetRef]) -> bool:
    return tables * sum(1 + len(ref.symlinks) for ref in refs) <= _MOST_COMPARISONS


def _may_be_empty(dataset: Dataset) -> bool:
    ref, facets, _ = dataset
    if word(facet(facets, "lifecycleStateChange").get("lifecycleStateChange")) != "create":
        return False
    is_new_folder = ref.window is not None and "/" in ref.name.name
    has_bytes = count(facet(facets, "outputStatistics").get("size"))
    return not (is_new_folder or has_bytes or "columnLineage" in facets)


def _is_all_it_did(draft: EventDraft, text: str) -> bool:
    """A job that reads what its SQL never mentions has moved the data some other way."""
    names = (ref.name.name for ref, _, _ in draft.inputs[:_MOST_LOOKED_FOR])
    return all(name.rpartition(".")[2].partition("{")[0].lower() in text for name in names)


def _follow_renames(
    draft: EventDraft, spelled: tuple[tuple[str, str], ...], only_defines: bool
) -> None:
    refs = [dataset.ref for dataset in draft.outputs + draft.inputs]
    if not _can_compare(len(spelled), refs):
        return
    pairs = [(_named(old, refs), _named(new, refs)) for old, new in spelled]
    origins = _origins([(old, new) for old, new in pairs if old and new])
    renamed = {name for pair in pairs for name in pair}
    outputs = {dataset.ref.name: dataset for dataset in draft.outputs}
    # It fills a table itself and then renames it: that is a plain write under the new name.
    built = set() if only_defines else outputs.keys() - origins.keys()
    draft.inputs = [dataset for dataset in draft.inputs if dataset.ref.name not in renamed]
    draft.outputs = [dataset for dataset in draft.outputs if dataset.ref.name not in renamed]
    for name, origin in origins.items():
        dataset = outputs.get(name) or Dataset(DatasetRef(name), {}, name.name)
        is_set_aside = origin in origins and origins[origin] != name
        is_swap_after_build = not only_defines and origins.get(origin) == name
        if origin not in built and not is_swap_after_build:
            dataset.ref.untouched, dataset.ref.emptied = True, False
            dataset.ref.renamed_from = None if is_set_aside else origin
        draft.outputs.append(dataset)


def _origins(renames: list[tuple[Name, Name]]) -> dict[Name, Name]:
    """For each name that ends up on another table, the name that the table had at first."""
    origins: dict[Name, Name] = {}
    while renames:
        (old, new), *renames = renames
        if renames[:1] == [(new, old)]:  # a swap
            origins[old], origins[new] = origins.get(new, new), origins.get(old, old)
            del renames[0]
        else:
            origins[new] = origins.pop(old, old)
    return {name: origin for name, origin in origins.items() if name != origin}


def _named(table: str, refs: list[DatasetRef]) -> Name | None:
    """One of the event's datasets, or else a table beside the first of them."""
    like = refs[0].name
    name = dataset_name({"namespace": like.namespace, "name": table})
    if name is None:
        return None
    if len(found := matching(name, refs)) == 1:
        return found[0]
    parts, usual = name.name.split("."), like.name.split(".")
    text = ".".join(usual[: max(len(usual) - len(parts), 0)] + parts)
    return Name(like.namespace, text.lower() if like.name.islower() else text)
