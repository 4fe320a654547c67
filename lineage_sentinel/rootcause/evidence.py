"""Whether a write upstream is off in the same way as a breach below it."""

from typing import NamedTuple

from lineage_sentinel.lineage.columns import Columns
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import WAREHOUSE


class Look(NamedTuple):
    evidence: Finding | None = None
    fine: bool = False  # measured in this way, and not off
    unmeasured: Columns = None  # the columns still to follow, where only some are fine


def look(findings: list[Finding], symptom: Finding, columns: Columns) -> Look:
    if symptom.fault is Fault.UNKNOWN:
        return _look_for_anything(findings, symptom)
    alike = [
        finding
        for finding in findings
        if finding.fault is symptom.fault and finding.is_verdict and _is_on(finding, columns)
    ]
    off = [finding for finding in alike if _is_evidence(finding, symptom)]
    if off:
        return Look(max(off, key=lambda one: (one.status is Status.CRITICAL, strength(one) or 0)))
    if not alike:
        return _look_without_history(findings, symptom, columns)
    passed = {finding.column.lower() for finding in alike if finding.column}
    if not passed or symptom.column is None:
        return Look(fine=True)
    if columns is not None:
        return Look(fine=columns <= passed, unmeasured=columns - passed)
    # Without lineage, a test that passed on some other column vouches for nothing.
    profiled = any(finding.off is not None for finding in alike)
    return Look(fine=profiled or symptom.column.lower() in passed)


def other_fault(findings: list[Finding], symptom: Finding, keys: Columns = None) -> Finding | None:
    """Missing rows, duplicates, a broken schema and nulls in one of the reader's join `keys` can
    show downstream as anything."""
    for finding in findings:
        if finding.status is not Status.CRITICAL:
            continue
        if finding.fault is Fault.NULLS and (finding.column or "").lower() in (keys or ()):
            return finding
        if finding.fault is symptom.fault:
            continue
        if finding.fault in (Fault.DUPLICATES, Fault.SCHEMA):
            return finding
        if finding.fault is Fault.ROWS and (finding.off or 0) <= 0:
            return finding
    return None


def strength(finding: Finding) -> float | None:
    return None if finding.off is None else abs(finding.off)


def _is_on(finding: Finding, columns: Columns) -> bool:
    return columns is None or finding.column is None or finding.column.lower() in columns


def _is_evidence(finding: Finding, symptom: Finding) -> bool:
    if finding.off is None or symptom.off is None or finding.check != symptom.check:
        return finding.is_off
    if finding.off * symptom.off <= 0:
        return False
    # A child just past a threshold is explained by a parent just short of it.
    nearly = finding.warn is not None and abs(finding.off) >= finding.warn / 2
    return finding.is_off or (nearly and abs(finding.off) >= abs(symptom.off) / 2)


def _look_without_history(findings: list[Finding], symptom: Finding, columns: Columns) -> Look:
    """A table that the warehouse was asked about for the first time has no usual level. It is
    held against the breached column's, and being empty needs none."""
    wanted = columns or {(symptom.column or "").lower()}
    first_seen = [
        one
        for one in findings
        if one.fault is symptom.fault and one.status is Status.LEARNING and one.source == WAREHOUSE
    ]
    if symptom.fault is Fault.ROWS and (symptom.off or 0) <= 0:
        return Look(next((one for one in first_seen if one.value == 0), None))
    rates = [one for one in first_seen if (one.column or "").lower() in wanted]
    if symptom.fault is not Fault.NULLS or not rates:
        return Look(unmeasured=columns)
    worst = max(rates, key=lambda one: one.value or 0)
    usual = symptom.baseline or 0
    if (worst.value or 0) > usual + (symptom.warn or 0 if symptom.off is not None else 0):
        return Look(worst)
    return Look(fine=len(rates) == len(wanted) and (worst.value or 0) <= usual, unmeasured=columns)


def _look_for_anything(findings: list[Finding], symptom: Finding) -> Look:
    breaches = [one for one in findings if one.is_breach and not _same_test(one, symptom)]
    if breaches:
        return Look(min(breaches, key=lambda finding: finding.fault is Fault.UNKNOWN))
    return Look(fine=any(finding.status is Status.OK for finding in findings))


def _same_test(finding: Finding, symptom: Finding) -> bool:
    return symptom.shared and finding.key == symptom.key
