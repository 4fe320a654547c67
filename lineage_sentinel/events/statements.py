"""What a run did to each output, by its SQL and its facets: its effect, or a rename."""

from lineage_sentinel.events.columns import matching
from lineage_sentinel.events.datasets import Dataset, EventDraft
from lineage_sentinel.events.names import table_name
from lineage_sentinel.events.partitions import sql_partition
from lineage_sentinel.events.sql_script import (
    NO_ROWS,
    REMOVING,
    Action,
    Change,
    Script,
    may_change_tables,
    script_of,
)
from lineage_sentinel.events.sql_words import dialect_hint
from lineage_sentinel.events.values import count, facet, word
from lineage_sentinel.model.events import DatasetRef
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import together
from lineage_sentinel.model.writes import WriteMode

_MOST_COMPARISONS = 100_000  # between the tables that the SQL names and the event's datasets
_MOST_LOOKED_FOR = 100  # inputs, in the text of a query
_FROM_NOTHING = {Action.CREATES, Action.EMPTIES, Action.REBUILDS}
_REPLACING_A_PART = {Action.CLEARS_PART, Action.REPLACES_PART}
_CHANGING_ANY_ROW = {Action.UPDATES, Action.MERGES, Action.DELETES_MATCHES}


def read(draft: EventDraft) -> None:
    text = draft.sql.lower() if draft.outputs or draft.inputs else ""
    if not text:
        for dataset in draft.outputs if not draft.inputs else ():
            dataset.ref.created = _may_be_empty(dataset)
        return
    if not may_change_tables(text):
        return
    script = script_of(draft.sql, dialect_hint(draft))
    changes = _by_output(script, draft)
    elsewhere = changes.get(None, [])
    # Where every row that it adds is accounted for, a table that it only clears got none.
    is_accounted_for = not script.renames and not _filling(elsewhere)
    is_all = any(c.action in NO_ROWS for c in script.changes) and _is_all_it_did(draft, text)
    only_defines = is_all and script.adds_no_rows
    removes = any(change.action in REMOVING for change in script.changes)
    unnamed = _under_other_names(elsewhere) if elsewhere and not script.renames else []
    renamed_to = _outputs_named({new for _, new in script.renames}, draft).values()
    read = {ref.name for ref, _, _ in draft.inputs}
    for dataset in draft.outputs:
        ref, own = dataset.ref, changes.get(dataset.ref.name, [])
        if only_defines or (is_all and is_accounted_for and own and not _filling(own)):
            _mark_untouched(dataset, own, removes)
        elif ref.name not in renamed_to:
            _mark_written(dataset, own or unnamed, ref.name in read)
    if script.renames:
        _follow_renames(draft, script.renames, only_defines)


def _outputs_named(tables: set[str], draft: EventDraft) -> dict[str, Name]:
    """For each of the SQL's tables that is one of the event's outputs."""
    refs = [dataset.ref for dataset in draft.outputs] if tables else []
    if not refs or not _can_compare(len(tables), refs):
        return {}
    outputs = {ref.name for ref in refs}
    return {table: name for table in tables if (name := _named(table, refs)) in outputs}


def _by_output(script: Script, draft: EventDraft) -> dict[Name | None, list[Change]]:
    """Under None are the changes of tables that are none of the event's outputs."""
    if len(script.changes) * len(draft.outputs) > _MOST_COMPARISONS:
        actions = dict.fromkeys(change.action for change in script.changes)
        return {None: [Change(action) for action in actions]}
    names = _outputs_named({change.table for change in script.changes if change.table}, draft)
    found: dict[Name | None, list[Change]] = {}
    for change in script.changes:
        found.setdefault(names.get(change.table), []).append(change)
    return found


def _under_other_names(changes: list[Change]) -> list[Change]:
    """For an output that the SQL does not name, as when the event gives a table's path."""
    others = [change for change in changes if change.action is not Action.UNKNOWN]
    filled = {change.table for change in _filling(others)}
    if len(filled) == 1:
        return list(dict.fromkeys(change for change in others if change.table in filled))
    # It may be any of them, so only what is true of them all counts.
    actions = {change.action for change in _filling(others)}
    is_partial = actions <= {Action.ADDS, *_CHANGING_ANY_ROW}
    return [Change(action) for action in actions] if is_partial else []


def _filling(changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.action not in NO_ROWS]


def _mark_untouched(dataset: Dataset, changes: list[Change], run_removes: bool) -> None:
    ref, removals = dataset.ref, [change for change in changes if change.action in REMOVING]
    actions = {change.action for change in removals}
    if run_removes:
        _set_count_aside(dataset)
    elif ref.rows:
        return  # the rows came some other way
    _infer(ref, "untouched", True)
    if Action.EMPTIES in actions and ref.window is None and not ref.keys:
        ref.emptied = True
    elif removals:
        _narrow(ref, removals)
        ref.emptied, ref.deleted_from = False, Action.CLEARS_PART in actions


def _mark_written(dataset: Dataset, changes: list[Change], reads_itself: bool) -> None:
    ref, filling = dataset.ref, _filling(changes)
    _narrow(ref, filling)
    ref.emptied |= ref.window is None and any(one.action in _FROM_NOTHING for one in changes)
    if filling and all(change.action is Action.UPDATES for change in filling):
        _set_count_aside(dataset)
    if ref.mode is None and not ref.untouched and (mode := _mode(changes, ref)):
        # Rows that are made from the table's own carry its faults on, as a merge does.
        _infer(ref, "mode", WriteMode.MERGE if reads_itself else mode)


def _mode(changes: list[Change], ref: DatasetRef) -> WriteMode | None:
    """None where it may have replaced all of its window, or of its table if it has none."""
    fills = [place for place, change in enumerate(changes) if change.action not in NO_ROWS]
    # With no statement that fills it, its rows came some other way, after all of these.
    last = fills[-1] + 1 if fills else len(changes)
    actions = {change.action for change in changes[:last]}
    afterwards = {change.action for change in changes[last:]}
    if actions & {*_FROM_NOTHING, Action.REPLACES}:
        is_one_partition = ref.window and any(change.partition for change in changes)
        return WriteMode.PARTITION if is_one_partition else None
    if Action.UNKNOWN in actions:
        return None
    if actions & _REPLACING_A_PART:
        return WriteMode.PARTITION
    if actions & _CHANGING_ANY_ROW or afterwards & {Action.CLEARS_PART, Action.DELETES_MATCHES}:
        return WriteMode.MERGE
    return WriteMode.APPEND if Action.ADDS in actions else None


def _narrow(ref: DatasetRef, changes: list[Change]) -> None:
    """To the partitions that the statements name, unless the event itself has named some."""
    if ref.keys or not any(change.partition for change in changes):
        return
    named = together(sql_partition(dict(change.partition)) for change in changes)
    ref.keys = named.keys
    if named.window and ref.window is None:
        _infer(ref, "window", named.window)
        ref.gaps = named.gaps


def _set_count_aside(dataset: Dataset) -> None:
    """An UPDATE, a DELETE or a TRUNCATE counts what it touched, and not what is there now."""
    ref, facets, _ = dataset
    if ref.rows is not None and not ("dataQualityMetrics" in facets or "dataQuality" in facets):
        ref.rows, ref.rows_touched = None, ref.rows


def _infer(ref: DatasetRef, field: str, value: object) -> None:
    if getattr(ref, field) != value:
        setattr(ref, field, value)
        ref.inferred = (*ref.inferred, field)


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
    name = table_name(like.namespace, table)
    if name is None:
        return None
    if len(found := matching(name, refs)) == 1:
        return found[0]
    parts, usual = name.name.split("."), like.name.split(".")
    text = ".".join(usual[: max(len(usual) - len(parts), 0)] + parts)
    return Name(like.namespace, text.lower() if like.name.islower() else text)
