"""A check's thresholds in the unit of its value, so that a chart can draw them."""

from typing import Any

from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import SUITE
from lineage_sentinel.queries.documents import Document
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.verdicts import ROW_FAULTS

_SHARES = ("null_rate", "duplicates", "references", "precision")
_Sides = tuple[float | None, float | None]
_NONE: _Sides = (None, None)


def is_share(finding: Finding) -> bool:
    if finding.check != SUITE:
        return finding.check in _SHARES
    kind = (finding.name or "").partition("#")[0]
    return kind.endswith(tuple(ROW_FAULTS)) and "_distinct_values_" not in kind


def limits(view: View, contract: Contract, finding: Finding) -> Document:
    """Each as [low, high]. None is no limit, or none known."""
    rules = {one.name: one for one in contract.rules or ()}
    if finding.check == SUITE:
        warns, breaches = _of_expectation(view, contract, finding)
    elif finding.check == "rules" and (rule := rules.get(finding.name or "")):
        warns, breaches = (rule.warn_min, rule.warn_max), (rule.min, rule.max)
    else:
        warns, breaches = _around_baseline(contract, finding)
    return {"warn_at": list(warns), "critical_at": list(breaches)}


def _of_expectation(view: View, contract: Contract, finding: Finding) -> tuple[_Sides, _Sides]:
    """By the suite as it is today: a finding keeps its limits only as words."""
    for entry in view.project.suites.get(contract.suite or "", {}).get("expectations", ()):
        arguments: dict[str, Any] = entry.get("kwargs") or {}
        if (entry.get("type"), arguments.get("column")) != (finding.name, finding.column):
            continue
        sides = _number(arguments.get("min_value")), _number(arguments.get("max_value"))
        if is_share(finding):
            mostly = _number(arguments.get("mostly", 1))
            sides = None, None if mostly is None else round(1 - mostly, 9)
        severity = str(entry.get("severity") or arguments.get("severity")).lower()
        return (sides, _NONE) if severity in ("warning", "info") else (_NONE, sides)
    return _NONE, _NONE


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


def _around_baseline(contract: Contract, finding: Finding) -> tuple[_Sides, _Sides]:
    usual, warn, critical = finding.baseline, finding.warn, finding.critical
    step = 1.0
    warns: _Sides = (None, warn)
    breaches: _Sides = (None, critical)
    if finding.check == "volume" and usual:
        step, warns, breaches = usual, (warn, warn), (critical, critical)
        settings = contract.volume
        if settings and settings.drop_critical is not None:  # a finding has only the side it fell
            fell = (finding.off or 0) < 0
            breaches = (critical, settings.critical) if fell else (settings.drop_critical, critical)
    elif finding.check == "drift" and finding.off and usual is not None:
        step = abs(((finding.value or 0) - usual) / finding.off)
        warns, breaches = (warn, warn), (critical, critical)
    elif finding.off is None or finding.check == "drift":
        return _NONE, _NONE

    def edges(below: float | None, above: float | None) -> _Sides:
        return (
            None if below is None else (usual or 0) - step * below,
            None if above is None else (usual or 0) + step * above,
        )

    return edges(*warns), edges(*breaches)
