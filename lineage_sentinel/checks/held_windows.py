"""A bad day is lost in the numbers of a week, or of a full refresh, and would seem repaired.
So each held window within a write is also measured and judged as a write of its own."""

from collections.abc import Collection

from msgspec.structs import replace

from lineage_sentinel.checks.check import RANK
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window


def held_findings(dataset: Name, catalog: Catalog) -> dict[Window, list[Finding]]:
    held: dict[Window, list[Finding]] = {}
    for name in catalog.graph.spellings(dataset):
        for hold in catalog.state.holds.get(name, ()):
            for window in hold.windows:
                held.setdefault(window, []).extend(hold.findings)
    return held


def windows_held_by(checks: Collection[str], dataset: Name, catalog: Catalog) -> list[Window]:
    held = held_findings(dataset, catalog)
    return sorted(window for window in held if any(f.check in checks for f in held[window]))


def with_held_parts(
    findings: list[Finding],
    parts: list[tuple[Window, list[Finding]]],
    held: dict[Window, list[Finding]],
) -> list[Finding]:
    """A write is as bad as the worst of the held windows that it covers."""
    chosen = {finding.key: finding for finding in findings}
    for window, found in parts:
        for finding in found:
            if not (finding.in_contract and finding.is_verdict):
                continue
            known = chosen.get(finding.key)
            if finding.is_breach and known and known.is_breach:
                known.parts += (window,) if known.parts else ()
            elif known is None or _outweighs(finding, known):
                chosen[finding.key] = replace(finding, parts=(window,), is_lasting=False)
    for window, found in parts:
        for fault in held.get(window, ()):
            known, error = chosen.get(fault.key), _error_in_place_of(fault, found)
            if known and error and not known.is_breach:
                chosen[fault.key] = replace(error, parts=(window,))
    return list(chosen.values())


def _outweighs(finding: Finding, known: Finding) -> bool:
    """An error stands: one day's verdict says nothing of the days that could not be checked."""
    return known.status is not Status.ERROR and RANK[finding.status] < RANK[known.status]


def _error_in_place_of(fault: Finding, found: list[Finding]) -> Finding | None:
    """Why the check that held a window could not be run on it again, if it could not."""
    keys = fault.key, Finding(fault.check, Status.ERROR).key  # the second is of the whole check
    for finding in found:
        if finding.status is Status.ERROR and finding.key in keys:
            return replace(finding, fault=fault.fault, name=fault.name, column=fault.column)
    return None
