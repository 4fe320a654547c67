"""Rows, against the median of the last seven like slots."""

from datetime import datetime
from itertools import chain
from statistics import median, median_low

from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS, Season, weekday_keys
from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds, verdict
from lineage_sentinel.config.checks import Volume
from lineage_sentinel.model.baselines import Baseline
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import DBT_WRITTEN
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY

SLOTS_KEPT = 7
_SEEDED_BELOW = 3  # like slots; from then on `expected` has no say
_LOOKS_LIKE_A_TOTAL = 2.5  # times the baseline; a day loaded twice is still a breach


def usual_rows(baseline: Baseline, slot: Season, settings: Volume) -> float | None:
    samples = baseline.rows.get(slot.key, [])
    if slot.weekday not in (None, HOLIDAY) and len(samples) > 1:
        samples = _every_weekday(baseline, slot, settings.warn / 2) or samples
    counts = [rows for at, rows in samples if at != slot.at] or [rows for _, rows in samples]
    expected = _expected(baseline, settings)
    is_new_kind = baseline.rows and all(not key.startswith(slot.span[:3]) for key in baseline.rows)
    is_seeded = len(counts) < _SEEDED_BELOW and all(counts)
    if expected and is_seeded and slot.weekday != HOLIDAY and not is_new_kind:
        counts.append(expected)
    if not counts:
        return None
    # Halfway between an empty write and a full one is a level that neither is near.
    return median(counts) if median_low(counts) else 0


def _expected(baseline: Baseline, settings: Volume) -> int | None:
    return settings.expected if baseline.expected is None else baseline.expected


def _every_weekday(
    baseline: Baseline, slot: Season, tolerance: float
) -> list[tuple[datetime, float]] | None:
    """The latest slots of any weekday, once two weeks have shown that weekdays do not differ."""
    days = list(filter(None, map(baseline.rows.get, weekday_keys(slot.span))))
    if min(map(len, days)) < 2:
        return None
    levels = [median([rows for _, rows in samples]) for samples in days]
    middle = median(levels)
    if max(levels) - middle > tolerance * middle or middle - min(levels) > tolerance * middle:
        return None
    pooled = sorted(chain.from_iterable(days))
    if pooled[-1][0] - pooled[0][0] < 11 * DAY:
        return None
    return [sample for sample in pooled if sample[0] < slot.at][-SLOTS_KEPT:]


def judge(settings: Volume, case: CheckInput) -> list[Finding]:
    rows = case.measurement.rows
    if rows is None:
        return []
    finding = Finding(CHECK.name, Status.LEARNING, Fault.ROWS, value=rows, warn=settings.warn)
    finding.critical = settings.critical
    if case.is_rebuild:
        return [verdict(finding, Status.SKIPPED, "a full refresh is like no ordinary write")]
    usual = finding.baseline = usual_rows(case.baseline, case.slot, settings)
    if not usual:
        if usual == rows == 0:
            return [verdict(finding, Status.LEARNING, "no rows, as usual for this slot")]
        return [finding]
    is_ambiguous = case.measurement.source == DBT_WRITTEN and not case.is_whole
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
        return f"{rows}; no like write to compare with yet"
    change = f"{percent(abs(finding.off))} {'below' if finding.off < 0 else 'above'}"
    return f"{rows}, {change} the usual {finding.baseline:,.0f} ({thresholds(finding)})"


def learn(_: Volume, case: CheckInput, finding: Finding) -> None:
    slot, rows = case.slot, case.baseline.rows
    others = [sample for sample in rows.get(slot.key, ()) if sample[0] != slot.at]
    rows[slot.key] = sorted([*others, (slot.at, finding.value or 0)])[-SLOTS_KEPT:]


def accept(settings: Volume, case: CheckInput, finding: Finding) -> None:
    """Every slot moves by the same factor, so that the weekly rhythm is kept."""
    baseline, slot = case.baseline, case.slot
    factor = (finding.value or 0) / (finding.baseline or 1)
    may_differ = slot.weekday in WEEKDAYS[5:] or slot.span.startswith("hour")
    if may_differ and slot.key not in baseline.rows:
        baseline.expected = 0  # the table has a rhythm, so no one number fits every slot
    elif not factor or slot.weekday == HOLIDAY:
        baseline.rows.pop(slot.key, None)  # it says nothing of the other slots
    else:
        for key, samples in baseline.rows.items():
            baseline.rows[key] = [(at, rows * factor) for at, rows in samples]
        if expected := _expected(baseline, settings):
            baseline.expected = round(expected * factor)
    learn(settings, case, finding)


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
