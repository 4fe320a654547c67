"""Rows, against the median of the last seven writes of the same season, share and age."""

from collections import Counter
from datetime import datetime
from itertools import chain
from statistics import median, median_low

from lineage_sentinel.checks import growth
from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS, Season, weekday_keys
from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds, verdict
from lineage_sentinel.checks.growth import Habit
from lineage_sentinel.config.checks import Volume
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import DBT_WRITTEN, WAREHOUSE, Baseline
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY, HOUR
from lineage_sentinel.model.writes import Arrival

_Sample = tuple[datetime, float]

WRITES_KEPT = 7
_SEEDED_BELOW = 3  # writes of one season; from then on `expected` is not used
_LOOKS_LIKE_A_TOTAL = 2.5  # times the baseline; a day loaded twice is still a breach
_LOOKS_LIKE_A_FULL_BUILD = 5  # times the median increment
_LOOKS_LIKE_A_FIRST_BUILD = 1.5
_NEARLY_FULL = 0.9  # the age up to which a window that is short may only be unfinished
_SETTLED = 14  # the age from which late rows have stopped coming
_SLOWEST_FILLING = 0.25  # of an even pace


def _usual_rows(settings: Volume, given: CheckInput, habit: Habit) -> float | None:
    """Of a window that is full."""
    baseline, season = given.baseline, given.season
    samples = baseline.rows.get(season.key, [])
    if season.weekday not in (None, HOLIDAY) and len(samples) > 1:
        samples = _every_weekday(baseline, season, settings.warn / 2) or samples
    if not given.extent.replaces_all:
        samples = _without_full_builds(samples, given)
    earlier = [sample for sample in samples if sample[0] != season.at]
    if habit.is_gradual and not given.extent.only_adds:
        counts = [habit.when_full(at, rows) for at, rows in earlier]
    else:
        # A rewrite is compared with its own first write only where windows do not grow.
        may_use_own = habit.is_written_once or (_age(given) or _SETTLED) >= _SETTLED
        counts = [rows for _, rows in earlier or (samples if may_use_own else ())]
    expected = _expected(baseline, settings) if given.series == given.measurement.source else None
    is_seeded = len(counts) < _SEEDED_BELOW and all(counts)
    if expected and is_seeded and season.weekday != HOLIDAY and _is_usual_width(season, baseline):
        counts.append(expected)
    if not counts:
        return None
    # Halfway between an empty write and a full one is a level that neither is near.
    return median(counts) if median_low(counts) else 0


def _is_usual_width(season: Season, baseline: Baseline) -> bool:
    """`expected` is of one ordinary write, and not of a run that redoes several days."""
    # By their first letters, every hour of the day is one width.
    widths = Counter(key[:3] for key, samples in baseline.rows.items() for _ in samples)
    return widths[season.span[:3]] == max(widths.values(), default=0)


def _expected(baseline: Baseline, settings: Volume) -> int | None:
    return settings.expected if baseline.expected is None else baseline.expected


def _every_weekday(baseline: Baseline, season: Season, tolerance: float) -> list[_Sample] | None:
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


def _without_full_builds(samples: list[_Sample], given: CheckInput) -> list[_Sample]:
    """An incremental table's first build, and any that nobody announced, reports all its rows.

    A run that names its own window is believed, unless it is the first and far too large.
    """
    names_window = given.extent.own_window is not None and given.write.window is not None
    pooled = sorted(chain.from_iterable(given.baseline.rows.values()))
    if len(pooled) < 2:
        return samples if names_window else []
    increment = median(rows for _, rows in pooled[1:])

    def is_full_build(sample: _Sample) -> bool:
        is_first = sample == pooled[0]
        if given.extent.own_window is not None and not is_first:
            return False
        is_likely = is_first and not names_window
        times = _LOOKS_LIKE_A_FIRST_BUILD if is_likely else _LOOKS_LIKE_A_FULL_BUILD
        alike = [rows for _, rows in samples if rows * _LOOKS_LIKE_A_FIRST_BUILD > sample[1]]
        return sample[1] >= times * increment > 0 and len(alike) == 1

    return [sample for sample in samples if not is_full_build(sample)]


def judge(settings: Volume, given: CheckInput) -> list[Finding]:
    habit = Habit(given.baseline, given.season.at)
    rows = _window_rows(given)
    if rows is None:
        return []
    finding = Finding(CHECK.name, Status.LEARNING, Fault.ROWS, value=rows, warn=settings.warn)
    finding.critical = settings.critical
    if given.is_rebuild:
        why = "a full refresh has no usual count to compare with"
        return [verdict(finding, Status.SKIPPED, why)]
    if given.lacks_shares:
        return [verdict(finding, Status.SKIPPED, "other shares of its window are still to come")]
    usual = finding.baseline = _usual_rows(settings, given, habit)
    if given.write.arrival is Arrival.MISSING and rows == 0:
        finding.off = -1
        return [verdict(finding, Status.CRITICAL, "it usually comes by now, and has not")]
    if not usual:
        if usual == rows == 0:
            return [verdict(finding, Status.LEARNING, "no rows, as is usual at this time")]
        return [finding]
    is_ambiguous = given.measurement.source == DBT_WRITTEN and not given.extent.is_known_full
    if is_ambiguous and rows >= _LOOKS_LIKE_A_TOTAL * usual:
        why = f"dbt gave {rows:,}, which looks like the table's total rather than the rows written"
        return [verdict(finding, Status.SKIPPED, why)]
    due = _due_by_now(rows, usual, given, habit, settings)
    if not due:
        return [verdict(finding, Status.LEARNING, f"{rows:,} rows so far; it is still filling")]
    finding.baseline, finding.off = due, (rows - due) / due
    if rows < due and settings.drop_critical is not None:
        finding.critical = settings.drop_critical
    finding.status = graded(abs(finding.off), finding.warn, finding.critical)
    return [finding]


def _window_rows(given: CheckInput) -> int | None:
    """Of several appends to one window it is the total that is judged, so a repeat shows."""
    rows, before = given.measurement.rows, given.write.appended_before
    if rows is None or before is None or given.measurement.source == WAREHOUSE:
        return rows
    return None if before.rows is None else before.rows + rows


def _due_by_now(
    rows: int, usual: float, given: CheckInput, habit: Habit, settings: Volume
) -> float | None:
    """The rows that a window should have at this age. None if it may only be unfinished."""
    age, write, window = _age(given), given.write, given.extent.own_window
    if age is None or window is None or write.backfill or write.arrival is Arrival.MISSING:
        return usual
    is_short = rows <= usual * (1 - settings.warn)
    if habit.is_gradual and given.extent.only_adds:
        appends = 1 + (write.appended_before.writes if write.appended_before else 0)
        least = usual * habit.least_after(appends)
        if not is_short or least >= usual:
            return usual
        return least if rows <= least * (1 - settings.critical) else None
    if habit.is_gradual:
        return min((usual * part for part in habit.filled(age)), key=lambda due: abs(due - rows))
    # A run at the very start of its window cannot be filling it: it only bears that window's name.
    has_begun = age > growth.SAME_AGE or write.at > window.start + HOUR
    is_early = has_begun and age < min(_NEARLY_FULL, (habit.last_age or 1) - growth.SAME_AGE)
    return None if is_short and is_early and rows >= _SLOWEST_FILLING * age * usual else usual


def _age(given: CheckInput) -> float | None:
    window = given.extent.own_window
    return window and (given.write.at - window.start) / window.width


def pass_late_share(findings: list[Finding]) -> None:
    """That a missing share has come is a pass, where nothing can say more of its rows."""
    for finding in findings:
        if finding.check == CHECK.name and finding.status in (Status.LEARNING, Status.SKIPPED):
            verdict(finding, Status.OK, "the share that was missing has come")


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
    if (age := _age(given)) is not None and not given.write.backfill:
        growth.note(given.baseline, season.at, age, finding.value or 0)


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
