"""Each column's share of nulls, against its usual one."""

from collections.abc import Iterator
from statistics import median

from lineage_sentinel.checks import series
from lineage_sentinel.checks.band import Ground, Margin, Reach, Scale, Usual, share_noise, usual_of
from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds
from lineage_sentinel.checks.expectation import (
    SHARE,
    Expectation,
    in_points,
    with_band,
)
from lineage_sentinel.checks.series import Series
from lineage_sentinel.config.checks import NullRate
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import Measurement, ProfileTask
from lineage_sentinel.model.severity import AlertClass

RATES_KEPT = 7
# Nulls come in bursts: the next may well be three times the worst so far.
_WARN = Margin(typical=4, chance=3.5, furthest=1.5)
_CRITICAL = Margin(typical=6, chance=4.5, furthest=3)


def judge(settings: NullRate, given: CheckInput) -> Iterator[Finding]:
    """Columns that the contract leaves out are judged too, as evidence."""
    named = {column.lower() for column in settings.columns}
    others = [name for name in given.measurement.columns if name.lower() not in named]
    contract = given.contract
    if contract.monitor == "auto" and (named or not contract.null_rate):
        others = []  # the monitor judges those
    past = Series(given) if contract.null_rate else None
    for column in (*settings.columns, *others):
        finding = Finding(CHECK.name, Status.LEARNING, Fault.NULLS, column)
        finding.in_contract = not named or column in settings.columns
        stats, rows = given.column(column), given.measurement.rows
        if stats is not None and stats.nulls is not None and rows:
            yield _judged(finding, min(stats.nulls / rows, 1), settings, given, past)
        elif column in settings.columns or (stats is not None and stats.nulls is not None):
            yield from given.unmeasured(finding)


def _judged(
    finding: Finding, rate: float, settings: NullRate, given: CheckInput, past: Series | None
) -> Finding:
    finding.value = rate
    column = finding.column or ""
    stated = _stated(column, settings, given)
    level = finding.baseline = _learned(column, given) if stated is None else stated
    if level is None:
        return finding
    points, multiplied = settings.critical, _multiplied(level, settings)
    finding.warn = settings.warn
    if past is not None and finding.in_contract:
        usual = _usual(finding, level, settings, given, past, is_stated=stated is not None)
        chance = share_noise(usual.value, given.measurement.rows or 1)
        expected = Expectation(given, finding, usual, SHARE, chance)
        level, keys_set = expected.level, settings.model_fields_set
        finding.baseline = level

        def reach(least: float, margin: Margin, *keys: str) -> Reach:
            is_stated = not keys_set.isdisjoint(keys)
            return Reach(least, 1, Ground.STATED) if is_stated else expected.reach(1, least, margin)

        by_points = reach(settings.critical, _CRITICAL, "critical")
        least = _multiplied(level, settings) - level
        by_times = reach(least, _CRITICAL, "critical_times", "critical_above")
        points, multiplied = by_points.distance, level + by_times.distance
        finding.warn = reach(settings.warn, _WARN, "warn").distance
        nearer = by_times if by_times.distance < points else by_points
        origin = "" if stated is None else "as the contract states"
        finding.band = expected.band(None, nearer, origin)
        finding.is_lasting = nearer.ground is not Ground.STATED and expected.has_lasted()
    finding.off, finding.critical = rate - level, min(points, multiplied - level)
    finding.status = graded(finding.off, finding.warn, points)
    if rate > multiplied:
        finding.status = Status.CRITICAL
    return finding


def _multiplied(usual: float, settings: NullRate) -> float:
    return max(settings.critical_times * usual, settings.critical_above)


def _usual(
    finding: Finding,
    level: float,
    settings: NullRate,
    given: CheckInput,
    past: Series,
    *,
    is_stated: bool,
) -> Usual:
    samples, column = past.samples(finding.key, Scale.PLAIN), finding.column or ""
    usual = usual_of(samples, past.slot, Scale.PLAIN, settings.warn / 2, assumes_rhythm=False)
    if usual is None or is_stated or not (usual.slot or usual.trend):
        like = given.baseline.null_rates.get(column, [])
        usual = usual or Usual(0, [])
        usual.value, usual.like, usual.slot, usual.trend, usual.other = level, like, None, 0, None
    usual.value = min(max(usual.value, 0), 1)
    return usual


def _stated(column: str, settings: NullRate, given: CheckInput) -> float | None:
    """The rate that the contract gives, unless an accepted one has replaced it."""
    rate = settings.columns.get(column)
    return rate if isinstance(rate, float) and given.baseline.outgrown.get(column) != rate else None


def _learned(column: str, given: CheckInput) -> float | None:
    learned = given.baseline.null_rates.get(column)
    return median(learned) if learned else None


def explain(finding: Finding) -> str:
    if finding.baseline is None:
        return f"{percent(finding.value)} null; no usual rate to compare with until the next write"
    levels = thresholds(finding, lambda points: f"+{in_points(points)}")
    words = f"{percent(finding.value)} null, against the usual {percent(finding.baseline)}"
    return with_band(f"{words} ({levels})", finding, SHARE)


def ask(settings: NullRate, task: ProfileTask, *_: object) -> None:
    task.nulls += settings.columns
    task.all_nulls = not settings.columns


def learn(_: NullRate, given: CheckInput, finding: Finding) -> None:
    column = finding.column or ""
    if (rate := _rate(given, column)) is not None:
        rates = given.baseline.null_rates.setdefault(column, [])
        rates[:] = [*rates[1 - RATES_KEPT :], round(rate, 6)]
        if finding.in_contract:
            series.record(given, {finding.key: rate})


def fill(settings: NullRate, given: CheckInput, past: list[CheckInput]) -> None:
    for column in settings.columns or given.measurement.columns:
        key = Finding(CHECK.name, Status.OK, column=column).key
        rates = [(earlier, _rate(earlier, column)) for earlier in past]
        kept = series.fill(given, key, rates, Scale.PLAIN, settings.warn, _CRITICAL)
        if kept:
            given.baseline.null_rates.setdefault(column, [round(r, 6) for r in kept[-RATES_KEPT:]])


def _rate(given: CheckInput, column: str) -> float | None:
    stats, rows = given.column(column), given.measurement.rows
    return min(stats.nulls / rows, 1) if stats and stats.nulls is not None and rows else None


def accept(settings: NullRate, given: CheckInput, finding: Finding) -> None:
    column = finding.column or ""
    given.baseline.null_rates[column] = [finding.value or 0]
    series.shift(given, finding.key, finding.off or 0)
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
    fill=fill,
    is_met_by=is_met_by,
    unpromised=NullRate(),
    repeats=True,
)
