"""A column's mean, minimum, maximum or share of distinct values, against the last 30 writes."""

from collections.abc import Iterator
from statistics import fmean, stdev

from lineage_sentinel.checks.check import (
    BEFORE_BAND,
    Check,
    CheckInput,
    graded,
    number,
    thresholds,
    verdict,
)
from lineage_sentinel.config.checks import Drift
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import Measurement, ProfileTask
from lineage_sentinel.model.severity import AlertClass

WRITES_KEPT = 30
FEWEST_WRITES = 5
_FURTHEST = 99.0  # standard deviations; any change in what has never changed is this far


def judge(settings: Drift, given: CheckInput) -> Iterator[Finding]:
    for column in settings.columns:
        for statistic in settings.of:
            finding = Finding(CHECK.name, Status.LEARNING, Fault.VALUES, column, statistic)
            finding.warn, finding.critical = settings.warn, settings.critical
            if (value := _value(given, finding)) is None:
                yield from given.unmeasured(finding)
            else:
                yield _judged(finding, value, given)


def _judged(finding: Finding, value: float, given: CheckInput) -> Finding:
    past = given.baseline.statistics.get(_key(finding), [])
    if len(past) < FEWEST_WRITES:
        return verdict(finding, Status.LEARNING, f"{len(past)} of {FEWEST_WRITES} writes learned")
    usual, spread = fmean(past), stdev(past)
    # Sums in floating point differ in their last digits from one run to the next.
    distance = (value - usual) / max(spread, abs(usual) * 1e-9, 1e-300)
    finding.off = max(-_FURTHEST, min(distance, _FURTHEST))
    side = f"{abs(finding.off):.1f} sigma {'below' if finding.off < 0 else 'above'}"
    detail = f"{side} the last {len(past)} writes"
    # A minimum or maximum is some row's value.
    if finding.name in ("mean", "distinct") or given.contract.show_values:
        finding.value, finding.baseline = value, usual
        detail = f"{number(value)}, {side} the usual {number(usual)}"
    detail += f" ({thresholds(finding, '{:g} sigma'.format)})"
    if finding.value is not None:
        reach = (finding.critical or finding.warn or 0) * spread
        detail += f"{BEFORE_BAND}{number(usual - reach)} to {number(usual + reach)}: the usual is"
        detail += f" the mean of the last {len(past)} good writes, whose sigma is {number(spread)}"
    return verdict(finding, graded(abs(finding.off), finding.warn, finding.critical), detail)


def ask(settings: Drift, task: ProfileTask, *_: object) -> None:
    if "distinct" in settings.of:
        task.distinct += settings.columns
    if set(settings.of) - {"distinct"}:
        task.summaries += settings.columns


def learn(_: Drift, given: CheckInput, finding: Finding) -> None:
    past = given.baseline.statistics.setdefault(_key(finding), [])
    past[:] = [*past[1 - WRITES_KEPT :], _value(given, finding) or 0]


def accept(_: Drift, given: CheckInput, finding: Finding) -> None:
    """The spread is kept, around the new level."""
    past = given.baseline.statistics[_key(finding)]
    shift = (_value(given, finding) or 0) - fmean(past)
    past[:] = [value + shift for value in past]


def is_met_by(settings: Drift, measurement: Measurement) -> bool:
    stats = (measurement.columns.get(column) for column in settings.columns)
    return all(getattr(stat, name, None) is not None for stat in stats for name in settings.of)


def _value(given: CheckInput, finding: Finding) -> float | None:
    value: float | None = getattr(given.column(finding.column or ""), finding.name or "", None)
    if finding.name != "distinct" or value is None:
        return value
    return value / given.measurement.rows if given.measurement.rows else None


def _key(finding: Finding) -> str:
    return f"{finding.name} {finding.column}"


# Two sigma is passed by one healthy write in twenty. Leaving those out would narrow the band.
CHECK: Check[Drift] = Check(
    "drift",
    AlertClass.OUTCOME,
    judge,
    ask,
    learn=learn,
    accept=accept,
    is_met_by=is_met_by,
    learns_warnings=True,
)
