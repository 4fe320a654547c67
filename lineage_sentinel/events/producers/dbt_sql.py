"""The tables behind dbt's ephemeral models, which send no events: each is inlined as a CTE."""

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.names import table_name
from lineage_sentinel.events.sql import query_of
from lineage_sentinel.model.events import DatasetRef, Shape

_INLINED = "__dbt__cte__"
_MOST = 200  # ephemeral models, and the tables and CTEs of each: any more are ignored


def complete_lineage(draft: EventDraft) -> None:
    ephemeral = [ref for ref, _, _ in draft.inputs if ref.shape is Shape.EPHEMERAL]
    if ephemeral and len(draft.outputs) == 1:
        ctes = query_of(draft).ctes
        for model in ephemeral[:_MOST]:
            _add_tables(model, ctes)
        names = {model.name.name.rpartition(".")[2].lower() for model in ephemeral}
        names |= {cte.removeprefix(_INLINED) for cte in ctes if cte.startswith(_INLINED)}
        draft.outputs[0].ref.inlines = tuple(sorted(names)[:_MOST])


def _add_tables(model: DatasetRef, ctes: dict[str, tuple[str, ...]]) -> None:
    """Gives an ephemeral model the tables that it reads, directly or through other such models."""
    namespace, name = model.name
    reached = [_INLINED + name.rpartition(".")[2]]
    for cte in reached:
        # Its own CTEs are within its body, and other models' may have the same names.
        read = ctes.get(cte.lower(), ())[:_MOST] if cte.lower().startswith(_INLINED) else ()
        reached += [new for new in read if new not in reached][: _MOST - len(reached)]
    # dbt writes a `ref` or a `source` in full, as its events do.
    tables = (table for table in reached if table.count(".") == name.count(".") > 0)
    names = filter(None, (table_name(namespace, table) for table in tables))
    model.inputs = tuple(dict.fromkeys((*(model.inputs or ()), *names))) or None
