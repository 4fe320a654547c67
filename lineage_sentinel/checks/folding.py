"""A healthy write stores one finding for each kind of number, and not one for each column."""

from lineage_sentinel.checks.builtin import null_rate
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Status
from lineage_sentinel.rootcause.thresholds import NEARLY_OFF

_MOST_UNFOLDED = 8  # of a stated check's columns


def folded(findings: list[Finding]) -> list[Finding]:
    """As a write stores them: the columns that are quiet in the same way share one finding."""
    if len(findings) <= _MOST_UNFOLDED and all(finding.check != MONITOR for finding in findings):
        return findings
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for place, finding in enumerate(findings):
        kind = finding.check, finding.name, finding.status, finding.source, finding.in_contract
        groups.setdefault(kind if _is_quiet(finding) else (place,), []).append(finding)
    stored: list[Finding] = []
    for first, *others in groups.values():
        if (first.check != MONITOR and len(others) < _MOST_UNFOLDED) or not _is_quiet(first):
            stored += first, *others
            continue
        one = Finding(first.check, first.status, first.fault, first.column, first.name)
        one.source, one.in_contract, one.share = first.source, first.in_contract, first.share
        one.also = tuple(other.column or "" for other in others)
        if first.status is Status.LEARNING:
            one.detail = first.detail.rpartition("; ")[2] or "learning"
            one.value = 0 if first.fault is Fault.NULLS else None
        else:
            one.detail, one.off = "within its band", 0
        stored.append(one)
    return stored


def _is_quiet(finding: Finding) -> bool:
    """Whether its numbers can never be evidence for a fault below it."""
    if finding.check not in (MONITOR, null_rate.CHECK.name) or finding.column is None:
        return False
    if finding.status is Status.LEARNING:
        return finding.fault is not Fault.NULLS or not finding.value
    is_near = finding.warn and abs(finding.off or 0) >= NEARLY_OFF * finding.warn
    is_monthly = finding.band and finding.band.is_monthly
    return finding.status is Status.OK and not (is_near or is_monthly or finding.has_first_nulls)
