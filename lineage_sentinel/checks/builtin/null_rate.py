"""Each column's share of nulls, against its usual one."""

from collections.abc import Iterator
from statistics import median

from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds
from lineage_sentinel.config.checks import NullRate
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import Measurement, ProfileTask
from lineage_sentinel.model.severity import AlertClass

RATES_KEPT = 7


def judge(settings: NullRate, given: CheckInput) -> Iterator[Finding]:
    """Columns that the contract leaves out are judged too, as evidence."""
    named = {column.lower() for column in settings.columns}
    others = (name for name in given.measurement.columns if name.lower() not in named)
    for column in (*settings.columns, *others):
        finding = Finding(CHECK.name, Status.LEARNING, Fault.NULLS, column)
        finding.in_contract = not named or column in settings.columns
        stats, rows = given.column(column), given.measurement.rows
        if stats is not None and stats.nulls is not None and rows:
            yield _judged(finding, min(stats.nulls / rows, 1), settings, given)
        elif column in settings.columns or (stats is not None and stats.nulls is not None):
            yield from given.unmeasured(finding)


def _judged(finding: Finding, rate: float, settings: NullRate, given: CheckInput) -> Finding:
    finding.value = rate
    usual = finding.baseline = _usual(finding.column or "", settings, given)
    if usual is None:
        return finding
    finding.off, finding.warn = rate - usual, settings.warn
    multiplied = max(settings.critical_times * usual, settings.critical_above)
    finding.critical = min(settings.critical, multiplied - usual)
    finding.status = graded(finding.off, settings.warn, settings.critical)
    if rate > multiplied:
        finding.status = Status.CRITICAL
    return finding


def _usual(column: str, settings: NullRate, given: CheckInput) -> float | None:
    stated = settings.columns.get(column)
    if isinstance(stated, float) and given.baseline.outgrown.get(column) != stated:
        return stated
    learned = given.baseline.null_rates.get(column)
    return median(learned) if learned else None


def explain(finding: Finding) -> str:
    if finding.baseline is None:
        return f"{percent(finding.value)} null; no usual rate to compare with yet"
    levels = thresholds(finding, lambda points: f"+{100 * points:.3g} pp")
    usual = percent(finding.baseline)
    return f"{percent(finding.value)} null, against the usual {usual} ({levels})"


def ask(settings: NullRate, task: ProfileTask, *_: object) -> None:
    task.nulls += settings.columns
    task.all_nulls = not settings.columns


def learn(_: NullRate, given: CheckInput, finding: Finding) -> None:
    rates = given.baseline.null_rates.setdefault(finding.column or "", [])
    rates[:] = [*rates[1 - RATES_KEPT :], round(finding.value or 0, 6)]


def accept(settings: NullRate, given: CheckInput, finding: Finding) -> None:
    column = finding.column or ""
    given.baseline.null_rates[column] = [finding.value or 0]
    if isinstance(stated := settings.columns.get(column), float):
        given.baseline.outgrown[column] = stated


def is_met_by(settings: NullRate, measurement: Measurement) -> bool:
    columns = measurement.columns
    counted = {name.lower() for name in columns if columns[name].nulls is not None}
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
