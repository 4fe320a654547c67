"""Rule 5: roots with no measured input are one incident, at an unmeasured write that they all
read, if they fail alike. They part again if that write is measured and is fine.

In doubt they stay apart: a wrong merge loses a page.
"""

from itertools import islice, product

from msgspec.structs import replace

from lineage_sentinel.lineage.columns import Columns
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Cause, Evidence, Incident, Suspect
from lineage_sentinel.model.names import Name
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.explanation import RootSearch
from lineage_sentinel.rootcause.rule1_same_fault import Visit


def suspects_above(root: Visit) -> list[Suspect]:
    """The unmeasured writes that it was built from, nearest first."""
    inputs = root.inputs
    if (root.fine or root.unproven) and root.fault.fault is not Fault.DUPLICATES:
        # The fault's column may well be from that input, unless lineage says otherwise.
        inputs = [visit for visit in inputs if visit.read.columns]
    found: dict[tuple[Name, int | None], Columns] = {}
    for visit in reachable(inputs, lambda visit: visit.inputs):
        name, write, columns = visit.read.key
        known = found.get((name, write), columns)
        found[name, write] = known | columns if known and columns else None
    nearest = islice(found.items(), thresholds.MOST_SUSPECTS)
    return [Suspect(*key, tuple(sorted(columns or ()))) for key, columns in nearest]


def may_get_a_sibling(cause: Cause, search: RootSearch) -> bool:
    """Whether another reader of the same unmeasured writes has yet to be measured."""
    snapshot = search.snapshot
    if _has_no_past(cause.dataset, snapshot):
        return True  # on a first night, the other readers have yet to show themselves
    suspects = {suspect.dataset for suspect in cause.suspects}
    due = (name for suspect in suspects for name in search.once(_readers_due, suspect))
    return any(name not in suspects and name != cause.dataset for name in due)


def _readers_due(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """Enough of them that one is neither a suspect nor the breach, if any is."""
    lately = snapshot.state.now - thresholds.FAIL_ALIKE_WITHIN

    def is_due(reader: Name) -> bool:
        writes = snapshot.write_history.recent(reader)
        measured = [taken.at for write in writes for taken in write.measurements.values()]
        return max(measured) <= lately if measured else _has_no_past(reader, snapshot)

    # Those that were last to be seen are the likeliest to be built last.
    readers = reversed(list(snapshot.graph.datasets.succ.get(dataset, ())))
    return list(islice(filter(is_due, readers), 2 * thresholds.MOST_SUSPECTS + 2))


def _has_no_past(dataset: Name, snapshot: Snapshot) -> bool:
    return len(snapshot.write_history.recent(dataset)) < 2


def shared_root(incident: Incident, cause: Cause) -> Cause | None:
    """The root that an incident would have with this cause in it, if they belong together."""
    root = incident.root
    are_unconfirmed = root.unconfirmed and cause.unconfirmed
    if incident.split_by or not are_unconfirmed or not _fail_alike(root, cause):
        return None
    same_column = (root.finding.column or "").lower() == (cause.finding.column or "").lower()
    parent = root.finding.refers_to
    is_same_key = same_column or (parent is not None and parent == cause.finding.refers_to)
    pairs = product(root.suspects, cause.suspects)
    common = [shared for ours, theirs in pairs if (shared := _in_common(ours, theirs, is_same_key))]
    if not common:
        return None
    nearest = common[0]
    note = "not cleared by any check, and read by every table that fails in this way"
    reason = "Unconfirmed: no check clears it, and several tables that read it fail alike."
    if nearest.dataset == parent:
        note = "its rows are not counted, and every table that fails refers to it"
        reason = "Unconfirmed: several tables refer to rows that it lacks. It may have lost them."
    return replace(
        root,
        dataset=nearest.dataset,
        write=nearest.write,
        suspects=common,
        inferred=True,
        incident=None,
        chain=[Evidence(nearest.dataset, note)],
        reason=reason,
    )


def readers_on_their_own(incident: Incident, causes: list[Cause]) -> dict[Name, Cause]:
    """The readers of an inferred root whose new causes no longer suspect it."""
    inferred = incident.root.dataset
    return {
        cause.dataset: cause
        for cause in causes
        if cause.dataset != inferred
        and incident.has_broken_root(cause.dataset)
        and incident.has_had_fault(cause.finding.key)
        and all(suspect.dataset != inferred for suspect in cause.suspects)
    }


def _fail_alike(root: Cause, cause: Cause) -> bool:
    ours, theirs = root.finding, cause.finding
    is_soon = abs(root.seen - cause.seen) <= thresholds.FAIL_ALIKE_WITHIN
    if ours.fault is not theirs.fault or not is_soon:
        return False
    if ours.fault is Fault.UNKNOWN:
        return ours.name == theirs.name
    return (ours.off or 0) * (theirs.off or 0) >= 0


def _in_common(ours: Suspect, theirs: Suspect, same_column: bool) -> Suspect | None:
    if (ours.dataset, ours.write) != (theirs.dataset, theirs.write):
        return None
    if not ours.columns or not theirs.columns:
        return ours if same_column else None
    columns = tuple(column for column in ours.columns if column in theirs.columns)
    return Suspect(ours.dataset, ours.write, columns) if columns else None
