"""Says why a write that nothing upstream explains is a root, and no more than is known."""

from collections.abc import Iterable

from lineage_sentinel.checks.wording import headline
from lineage_sentinel.lineage.graph import Graph, reachable
from lineage_sentinel.lineage.reads import Read, tables_read
from lineage_sentinel.model.incidents import Cause
from lineage_sentinel.model.measurements import WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.explanation import RootSearch
from lineage_sentinel.rootcause.rule1_same_fault import Visit

_MOST_NAMED = 3


def for_root(end: Visit, search: RootSearch) -> tuple[str, bool]:
    """The reason, and whether the root is confirmed."""
    if not end.fault.is_verdict:
        return "Unconfirmed: it shows the same fault, but has no history to judge by.", False
    if not end.has_inputs:
        return "It is a source: nothing known lies upstream of it.", True
    if vouched := vouched_above(end, search):
        person, dataset = search.vouched_by(vouched[0]), vouched[0].dataset
        return f"Unconfirmed: it still fails after {person} vouched for {dataset}.", False
    if doubted := [*(above.read for above in end.inputs if not above.evidence), *end.unproven]:
        return _unconfirmed(end, doubted), False
    if end.inputs:
        return "It is in a cycle of tables that all show this fault.", True
    for read in end.fine:
        if read.write is not None and read.write.breaches:
            other = f"{read.dataset} {headline(read.write.breaches[0])}"
            return f"What it read passed the same check. As a fault of its own, {other}.", True
    return "What it read was measured in the same way, and is fine.", True


def for_failure(dataset: Name, graph: Graph) -> str:
    reason = "Its own job failed, and no breach upstream explains that."
    if sources := [name for name in tables_read(dataset, graph) if not graph.writers(name)]:
        reason += f" If its code is as it was, look for a change in {_names(sources)}."
    return reason


def for_inlined(models: list[str]) -> str:
    return (
        "Unconfirmed: its job failed, but the fault may be in what is compiled into it. "
        f"No model of its build has run well on {_names(models)}."
    )


def with_uncounted_parent(cause: Cause, parent: Name) -> str:
    doubt = f"{parent}, which it refers to, may have lost rows: nothing has counted them."
    return f"{cause.reason} Or {doubt}" if cause.unconfirmed else f"Unconfirmed: {doubt}"


def vouched_above(end: Visit, search: RootSearch) -> list[Write]:
    """The writes above it that failed, and that a person has vouched for."""
    above = (visit.read.write for visit in reachable(end.inputs, lambda visit: visit.inputs))
    return [write for write in above if write is not None and search.vouched_by(write)]


def _unconfirmed(end: Visit, doubted: list[Read]) -> str:
    names = _names(read.dataset for read in doubted)
    reason = f"Unconfirmed: no check that would show this fault has passed on {names}."
    visits = reachable([end], lambda visit: visit.inputs)
    above = [read for v in visits for read in (*v.unproven, *(i.read for i in v.inputs))]
    if probed := [read.dataset for read in above if _is_first_reading(read)]:
        reason += f" Measured, but with no earlier reading to compare with: {_names(probed)}."
    return reason


def _is_first_reading(read: Read) -> bool:
    findings = read.write.findings if read.write else []
    measured = [finding for finding in findings if finding.source == WAREHOUSE]
    is_readable = bool(read.write and measured and not read.write.measurements[WAREHOUSE].error)
    return is_readable and not any(finding.is_verdict for finding in measured)


def _names(datasets: Iterable[Name | str]) -> str:
    names = list(dict.fromkeys(map(str, datasets)))
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
