"""A bad day is lost in the numbers of a week, or of a full refresh, and would seem repaired.
So each held window within a write is also measured and judged as a write of its own."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from lineage_sentinel.checks.check import RANK
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import QuarantinedWrite


class JudgedPart(NamedTuple):
    window: Window
    is_empty: bool
    findings: list[Finding]  # of one measurement


def holds_on(dataset: Name, catalog: Catalog) -> list[QuarantinedWrite]:
    """Under all of its names, oldest first."""
    names = catalog.graph.spellings(dataset)
    return [hold for name in names for hold in catalog.state.holds.get(name, ())]


def is_fault(finding: Finding, contract: Contract) -> bool:
    """Whether it is bad enough to hold a write."""
    return finding.is_breach or (
        contract.hold_on == "warn" and finding.in_contract and finding.is_off
    )


def windows_held_by(checks: Collection[str], dataset: Name, catalog: Catalog) -> list[Window]:
    holds = holds_on(dataset, catalog)
    held = (hold for hold in holds if any(finding.check in checks for finding in hold.findings))
    return sorted({window for hold in held for window in hold.windows})


def with_held_parts(
    findings: list[Finding], parts: list[JudgedPart], dataset: Name, catalog: Catalog
) -> list[Finding]:
    """A write is as bad as the worst of the held windows that it covers."""
    holds, contract = holds_on(dataset, catalog), catalog.contract(dataset)
    of_parts: dict[str, list[Finding]] = {}
    for part in parts:
        for finding in (*_verdicts(part), *_left_unknown(part, holds)):
            finding = replace(finding, parts=(part.window,), is_lasting=False)
            of_parts.setdefault(finding.key, []).append(finding)
    chosen = {finding.key: finding for finding in findings}
    errors = []
    for key, found in of_parts.items():
        whole = chosen.get(key)
        if whole is None or whole.status is not Status.ERROR:
            chosen[key] = _combined(whole, found, contract)
        elif any(is_fault(finding, contract) for finding in found):
            chosen[key] = _combined(None, found, contract)
            errors.append(whole)  # the rest of the write is still unchecked
    return [*chosen.values(), *errors]


def _verdicts(part: JudgedPart) -> Iterator[Finding]:
    """Of a day that has been deleted, only the lack of rows can be judged."""
    for finding in part.findings:
        can_be_judged = finding.fault is Fault.ROWS or not part.is_empty
        if finding.in_contract and finding.is_verdict and can_be_judged:
            yield finding


def _left_unknown(part: JudgedPart, holds: list[QuarantinedWrite]) -> Iterator[Finding]:
    """For each check that holds the window and could not be run on it, the reason."""
    if part.is_empty:
        return
    reasons = {f.key: f for f in part.findings if f.status in (Status.ERROR, Status.SKIPPED)}
    for hold in holds:
        if not any(window.overlaps(part.window) for window in hold.windows):
            continue
        for fault in hold.findings:
            of_whole_check = Finding(fault.check, Status.ERROR).key
            if reason := reasons.get(fault.key) or reasons.get(of_whole_check):
                yield replace(reason, fault=fault.fault, name=fault.name, column=fault.column)


def _combined(whole: Finding | None, of_parts: list[Finding], contract: Contract) -> Finding:
    """One check's finding. With `parts`, only those windows are held; without, the whole write."""
    worst = min(of_parts, key=lambda finding: RANK[finding.status])
    unknown = [finding for finding in of_parts if not finding.is_verdict]
    is_worse = whole is None or RANK[worst.status] < RANK[whole.status]
    if whole and is_fault(whole, contract):
        return replace(worst, parts=()) if is_worse else whole
    if faults := [finding for finding in of_parts if is_fault(finding, contract)]:
        return replace(worst, parts=tuple(sorted({f.parts[0] for f in (*faults, *unknown)})))
    if unknown:
        return min(unknown, key=lambda finding: RANK[finding.status])
    return whole if whole and not is_worse else worst
