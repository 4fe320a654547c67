"""A key with no parent is the fault of the table that holds it, unless the parent lost rows."""

from functools import cache

from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Suspect
from lineage_sentinel.model.measurements import NUMBER_SOURCES
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause.explanation import Explanation
from lineage_sentinel.rootcause.thresholds import MOST_SUSPECTS


def leads(
    end: Read, evidence: Finding, snapshot: Snapshot, result: Explanation
) -> list[tuple[Read, Finding]]:
    """The parent's missing rows, for rule 1 to follow further."""
    if evidence.refers_to is None:
        return []
    graph = snapshot.graph
    tables = reads.behind(graph.canonical(evidence.refers_to), graph)
    result.visited.update(tables)
    writes = filter(None, map(snapshot.write_history.latest, tables))
    result.outstanding |= any(write.awaiting for write in writes)
    found = (lead for table in tables if (lead := _missing_rows(table, end, snapshot)))
    return list(found)[:1]


def suspects(evidence: Finding, snapshot: Snapshot) -> list[Suspect]:
    """The parent and what it is made from, nearest first, unless they are seen to have kept
    their rows."""
    if evidence.refers_to is None:
        return []
    graph, history = snapshot.graph, snapshot.write_history

    @cache
    def may_have_lost_rows(table: Name) -> bool:
        stored = (name for name in reads.behind(table, graph) if not graph.facts(name).is_view)
        return not all(_has_kept_rows(name, history) for name in list(stored) or [table])

    def above(table: Name) -> list[Name]:
        return list(filter(may_have_lost_rows, graph.parents(table)))

    parent = graph.canonical(evidence.refers_to)
    tables = reachable([parent], above)[:MOST_SUSPECTS] if may_have_lost_rows(parent) else []
    last = {table: history.latest(table) for table in tables}
    return [Suspect(table, write.id if write else None) for table, write in last.items()]


def row_counts(table: Name, history: WriteHistory) -> tuple[int, int] | None:
    """Before and after its last write. Only a write of the whole table counts all its rows."""
    writes = history.recent(table)[-2:]
    extents = (reads.extent_of(write, history.catalog) for write in writes)
    if len(writes) < 2 or not all(extent.is_known_to_replace_all for extent in extents):
        return None
    for source in NUMBER_SOURCES:
        taken = (write.measurements.get(source) for write in writes)
        before, after = (measured.rows if measured else None for measured in taken)
        if before is not None and after is not None:
            return before, after
    return None


def _has_kept_rows(table: Name, history: WriteHistory) -> bool:
    if counts := row_counts(table, history):
        return counts[1] >= counts[0]
    findings = last.findings if (last := history.latest(table)) else []
    return any(found.fault is Fault.ROWS and found.status is Status.OK for found in findings)


def _missing_rows(table: Name, end: Read, snapshot: Snapshot) -> tuple[Read, Finding] | None:
    for breach in snapshot.state.breaches.on(table):
        write = snapshot.state.writes.get(breach.write or 0)
        if write and breach.finding.lacks_rows:
            window = reads.own_window(write, snapshot.catalog)
            return Read(
                table, write, max(end.at, write.at), window, batch=write.batch
            ), breach.finding
    return None
