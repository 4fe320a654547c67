"""Each column's share of nulls, against its usual one."""

from collections.abc import Iterator
from statistics import median

from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds
from lineage_sentinel.config.checks import NullRate
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import Measurement, ProfileTask
from lineage_sentinel.model.severity import AlertClass

RATES_KEPT = 7


def judge(settings: NullRate, case: CheckInput) -> Iterator[Finding]:
    """Columns that the contract leaves out are judged too, as evidence."""
    named = {column.lower() for column in settings.columns}
    others = (name for name in case.measurement.columns if name.lower() not in named)
    for column in (*settings.columns, *others):
        finding = Finding(CHECK.name, Status.LEARNING, Fault.NULLS, column)
        finding.in_contract = not named or column in settings.columns
        stats, rows = case.column(column), case.measurement.rows
        if stats is not None and stats.nulls is not None and rows:
            yield _judged(finding, min(stats.nulls / rows, 1), settings, case)
        elif column in settings.columns or (stats is not None and stats.nulls is not None):
            yield from case.unmeasured(finding)


def _judged(finding: Finding, rate: float, settings: NullRate, case: CheckInput) -> Finding:
    finding.value = rate
    usual = finding.baseline = _usual(finding.column or "", settings, case)
    if usual is None:
        return finding
    finding.off, finding.warn = rate - usual, settings.warn
    multiplied = max(settings.critical_times * usual, settings.critical_above)
    finding.critical = min(settings.critical, multiplied - usual)
    finding.status = graded(finding.off, settings.warn, settings.critical)
    if rate > multiplied:
        finding.status = Status.CRITICAL
    return finding


def _usual(column: str, settings: NullRate, case: CheckInput) -> float | None:
    stated = settings.columns.get(column)
    if isinstance(stated, float) and case.baseline.outgrown.get(column) != stated:
        return stated
    learned = case.baseline.null_rates.get(column)
    return median(learned) if learned else None


def explain(finding: Finding) -> str:
    if finding.baseline is None:
        return f"{percent(finding.value)} null; no usual rate to compare with yet"
    levels = thresholds(finding, lambda points: f"+{100 * points:.3g} pp")
    return (
        f"{percent(finding.value)} null, against the usual {percent(finding.baseline)} ({levels})"
    )


def ask(settings: NullRate, task: ProfileTask, *_: object) -> None:
    task.nulls += settings.columns
    task.all_nulls = not settings.columns


def learn(_: NullRate, case: CheckInput, finding: Finding) -> None:
    rates = case.baseline.null_rates.setdefault(finding.column or "", [])
    rates[:] = [*rates[1 - RATES_KEPT :], round(finding.value or 0, 6)]


def accept(settings: NullRate, case: CheckInput, finding: Finding) -> None:
    column = finding.column or ""
    case.baseline.null_rates[column] = [finding.value or 0]
    if isinstance(stated := settings.columns.get(column), float):
        case.baseline.outgrown[column] = stated


def is_met_by(settings: NullRate, measurement: Measurement) -> bool:
    counted = {name.lower() for name, one in measurement.columns.items() if one.nulls is not None}
    wanted = {name.lower() for name in settings.columns}
    return measurement.rows is not None and bool(counted) and wanted <= counted


CHECK: Check[NullRate] = Check(
    "null_rate",
    AlertClass.OUTCOME,
    judge,
    ask,
    explain=explain,
    learn=learn,
    accept=accept,
    is_met_by=is_met_by,
    unpromised=NullRate(),
    repeats=True,
)
