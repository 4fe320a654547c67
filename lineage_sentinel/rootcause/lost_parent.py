"""A key with no parent is the fault of the table that holds it, unless the parent lost rows."""

from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause.explanation import Explanation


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


def _missing_rows(table: Name, end: Read, snapshot: Snapshot) -> tuple[Read, Finding] | None:
    for breach in snapshot.state.breaches.on(table):
        write = snapshot.state.writes.get(breach.write or 0)
        if write and breach.finding.fault is Fault.ROWS and (breach.finding.off or 0) <= 0:
            window = reads.own_window(write, snapshot.catalog)
            return Read(
                table, write, max(end.at, write.at), window, batch=write.batch
            ), breach.finding
    return None
