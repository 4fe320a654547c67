"""Rows, against the median of the last seven writes of the same season."""

from datetime import datetime
from itertools import chain
from statistics import median, median_low

from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS, Season, weekday_keys
from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds, verdict
from lineage_sentinel.config.checks import Volume
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import DBT_WRITTEN, Baseline
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY

WRITES_KEPT = 7
_SEEDED_BELOW = 3  # writes of one season; from then on `expected` is not used
_LOOKS_LIKE_A_TOTAL = 2.5  # times the baseline; a day loaded twice is still a breach


def usual_rows(baseline: Baseline, season: Season, settings: Volume) -> float | None:
    samples = baseline.rows.get(season.key, [])
    if season.weekday not in (None, HOLIDAY) and len(samples) > 1:
        samples = _every_weekday(baseline, season, settings.warn / 2) or samples
    counts = [rows for at, rows in samples if at != season.at] or [rows for _, rows in samples]
    expected = _expected(baseline, settings)
    kind = season.span[:3]  # so that every hour of the day is one kind
    is_new_kind = baseline.rows and not any(key.startswith(kind) for key in baseline.rows)
    is_seeded = len(counts) < _SEEDED_BELOW and all(counts)
    if expected and is_seeded and season.weekday != HOLIDAY and not is_new_kind:
        counts.append(expected)
    if not counts:
        return None
    # Halfway between an empty write and a full one is a level that neither is near.
    return median(counts) if median_low(counts) else 0


def _expected(baseline: Baseline, settings: Volume) -> int | None:
    return settings.expected if baseline.expected is None else baseline.expected


def _every_weekday(
    baseline: Baseline, season: Season, tolerance: float
) -> list[tuple[datetime, float]] | None:
    """The latest writes of any weekday, once two weeks have shown that weekdays do not differ."""
    days = list(filter(None, map(baseline.rows.get, weekday_keys(season.span))))
    if min(map(len, days)) < 2:
        return None
    levels = [median([rows for _, rows in samples]) for samples in days]
    middle = median(levels)
    if max(levels) - middle > tolerance * middle or middle - min(levels) > tolerance * middle:
        return None
    pooled = sorted(chain.from_iterable(days))
    if pooled[-1][0] - pooled[0][0] < 11 * DAY:
        return None
    return [sample for sample in pooled if sample[0] < season.at][-WRITES_KEPT:]


def judge(settings: Volume, given: CheckInput) -> list[Finding]:
    rows = given.measurement.rows
    if rows is None:
        return []
    finding = Finding(CHECK.name, Status.LEARNING, Fault.ROWS, value=rows, warn=settings.warn)
    finding.critical = settings.critical
    if given.is_rebuild:
        why = "a full refresh has no usual count to compare with"
        return [verdict(finding, Status.SKIPPED, why)]
    usual = finding.baseline = usual_rows(given.baseline, given.season, settings)
    if not usual:
        if usual == rows == 0:
            return [verdict(finding, Status.LEARNING, "no rows, as is usual at this time")]
        return [finding]
    is_ambiguous = given.measurement.source == DBT_WRITTEN and not given.is_whole
    if is_ambiguous and rows >= _LOOKS_LIKE_A_TOTAL * usual:
        why = f"dbt gave {rows:,}, which looks like the table's total rather than the rows written"
        return [verdict(finding, Status.SKIPPED, why)]
    finding.off = (rows - usual) / usual
    if rows < usual and settings.drop_critical is not None:
        finding.critical = settings.drop_critical
    finding.status = graded(abs(finding.off), finding.warn, finding.critical)
    return [finding]


def explain(finding: Finding) -> str:
    rows = f"{finding.value or 0:,.0f} rows"
    if finding.off is None:
        return f"{rows}; no earlier write of that weekday or period to compare with yet"
    change = f"{percent(abs(finding.off))} {'below' if finding.off < 0 else 'above'}"
    return f"{rows}, {change} the usual {finding.baseline:,.0f} ({thresholds(finding)})"


def learn(_: Volume, given: CheckInput, finding: Finding) -> None:
    season, rows = given.season, given.baseline.rows
    others = [sample for sample in rows.get(season.key, ()) if sample[0] != season.at]
    rows[season.key] = sorted([*others, (season.at, finding.value or 0)])[-WRITES_KEPT:]


def accept(settings: Volume, given: CheckInput, finding: Finding) -> None:
    """Every season moves by the same factor, so that the weekly rhythm is kept."""
    baseline, season = given.baseline, given.season
    factor = (finding.value or 0) / (finding.baseline or 1)
    may_differ = season.weekday in WEEKDAYS[5:] or season.span.startswith("hour")
    if may_differ and season.key not in baseline.rows:
        baseline.expected = 0  # the table has a rhythm, so no one number fits every season
    elif not factor or season.weekday == HOLIDAY:
        baseline.rows.pop(season.key, None)  # it says nothing of the other seasons
    else:
        for key, samples in baseline.rows.items():
            baseline.rows[key] = [(at, rows * factor) for at, rows in samples]
        if expected := _expected(baseline, settings):
            baseline.expected = round(expected * factor)
    learn(settings, given, finding)


CHECK: Check[Volume] = Check(
    "volume",
    AlertClass.VOLUME,
    judge,
    ask=lambda *_: None,  # every profile counts the rows
    explain=explain,
    learn=learn,
    accept=accept,
    is_met_by=lambda _, measurement: measurement.rows is not None,
    unpromised=Volume(),
    repeats=True,
)
