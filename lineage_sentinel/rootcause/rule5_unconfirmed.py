"""Roots that could not be confirmed are one incident if they fail alike, on one unmeasured write.

In doubt they stay apart: a wrong merge loses a page.
"""

import msgspec

from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Cause, Evidence, Incident, Suspect
from lineage_sentinel.rootcause.rule1_same_fault import ALIKE_WITHIN


def shared_root(incident: Incident, cause: Cause) -> Cause | None:
    """The root that an incident would have with this cause in it, if they belong together."""
    root = incident.root
    if not root.unconfirmed or not _fail_alike(root, cause):
        return None
    same_column = (root.finding.column or "").lower() == (cause.finding.column or "").lower()
    common = [
        shared
        for ours in root.suspects
        for theirs in cause.suspects
        if (shared := _in_common(ours, theirs, same_column))
    ]
    if not common:
        return None
    nearest = common[0]
    note = "not measured, and read by every table that fails in this way"
    return msgspec.structs.replace(
        root,
        dataset=nearest.dataset,
        write=nearest.write,
        suspects=common,
        inferred=True,
        incident=None,
        chain=[Evidence(nearest.dataset, note)],
        reason="Unconfirmed: nothing measures it, but several tables that read it fail alike.",
    )


def _fail_alike(root: Cause, cause: Cause) -> bool:
    ours, theirs = root.finding, cause.finding
    if ours.fault is not theirs.fault or abs(root.seen - cause.seen) > ALIKE_WITHIN:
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
