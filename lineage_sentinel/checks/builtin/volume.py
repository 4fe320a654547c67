"""Rows, against the band of earlier writes of the same season, share and age."""

import math
from functools import lru_cache
from statistics import median

from lineage_sentinel.checks import band, excursions, expectation, growth
from lineage_sentinel.checks.band import Ground, Margin, Reach, Sample, Scale, Usual
from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS
from lineage_sentinel.checks.check import Check, CheckInput, graded, percent, thresholds, verdict
from lineage_sentinel.checks.expectation import CRITICAL_MARGIN, ROWS, WARN_MARGIN, Expectation
from lineage_sentinel.checks.growth import Habit
from lineage_sentinel.checks.usual_rows import expected_rows, usual_rows
from lineage_sentinel.config.checks import Volume
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import (
    DBT_WRITTEN,
    WAREHOUSE,
    WEEKS_KEPT,
    Excursion,
    ExcursionKind,
)
from lineage_sentinel.model.severity import AlertClass
from lineage_sentinel.model.time import DAY, HOUR
from lineage_sentinel.model.writes import Arrival

NAME = "volume"
WRITES_KEPT = band.LEVEL_FROM
_ANY_DAY = 0.45, 0.8  # the least drop and rise that are a breach, against a total of another day
_NEVER_EMPTY = 7  # rows; a window that usually has fewer may have none by chance
_OFTEN_EMPTY = 3  # of a slot's last seven
_HUNDREDFOLD = 50
_SHOWS_A_FIXED_COUNT = 21  # writes
_RISE_MARGIN = CRITICAL_MARGIN._replace(typical=6)  # a busy day goes further than a quiet one
_LOOKS_LIKE_A_TOTAL = 2.5  # times the baseline; a day loaded twice is still a breach
_NEARLY_FULL = 0.9  # the age up to which a window that is short may only be unfinished
_SLOWEST_FILLING = 0.25  # of an even pace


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
    usual, origin = usual_rows(settings, given, habit)
    finding.baseline = usual.value if usual else None
    if given.write.arrival is Arrival.MISSING and rows == 0:
        finding.off = -1
        return [verdict(finding, Status.CRITICAL, "it usually comes by now, and has not")]
    if usual is None or not usual.value:
        if usual and rows == 0:
            return [verdict(finding, Status.LEARNING, "no rows, as is usual at this time")]
        if usual is None and given.season.weekday in WEEKDAYS:
            finding.detail = _why_learning(rows, given)
        return [finding]
    expected = Expectation(given, finding, usual, ROWS)
    is_ambiguous = given.measurement.source == DBT_WRITTEN and not given.extent.is_known_full
    if is_ambiguous and rows >= _LOOKS_LIKE_A_TOTAL * expected.level:
        why = f"dbt gave {rows:,}, which looks like the table's total rather than the rows written"
        return [verdict(finding, Status.SKIPPED, why)]
    due = _due_by_now(rows, expected.level, given, habit, settings)
    if not due:
        return [verdict(finding, Status.LEARNING, f"{rows:,} rows so far; it is still filling")]
    if due != expected.level:
        origin = f"what a window of {expected.level:,.0f} rows has by this age"
        expected.level = due
    _grade(finding, expected, settings, origin)
    return [finding]


def _why_learning(rows: int, given: CheckInput) -> str:
    season = given.season
    first = min(
        (samples[0][0] for samples in given.baseline.rows.values() if samples), default=None
    )
    start = season.at if first is None or season.at - first >= 7 * DAY else first
    until = season.day + (7 - (season.at - start).days) * DAY
    return f"{rows:,} rows; no earlier {season.weekday} to compare with yet. Learning until {until}"


def _grade(finding: Finding, expected: Expectation, settings: Volume, origin: str) -> None:
    given, rows, due = expected.given, finding.value or 0, expected.level
    finding.baseline, finding.off = due, (rows - due) / due
    empties = [count for _, count in given.baseline.rows.get(given.season.key, ()) if not count]
    is_fixed = not empties and _is_fixed(expected.usual)
    # A table's total is mostly the same rows as the last time, so chance moves it less.
    chance = (0.5 if given.is_total else 1) / math.sqrt(due)
    expected.chance = min(chance, 1 / due) if is_fixed else chance
    side = -1 if rows < due else 1
    below, above = _critical_reach(-1, expected, settings), _critical_reach(1, expected, settings)
    reach = below if side < 0 else above
    warn = _reach(side, "warn", WARN_MARGIN, expected, settings)
    if side > 0 and len(expected.usual.like) == 1 and not origin and _is_learned(warn):
        warn = reach  # its growth is not known yet, and a warning would keep it unknown
    finding.warn, finding.critical = _as_share(side, warn), _as_share(side, reach)
    finding.status = graded(abs(finding.off), finding.warn, finding.critical)
    is_learned = _is_learned(reach)
    if rows == 0 and is_learned:
        may_be_empty = (due < _NEVER_EMPTY and not is_fixed) or len(empties) >= _OFTEN_EMPTY
        finding.status = Status.OK if may_be_empty and not given.is_total else Status.CRITICAL
    if given.contract.volume is None:
        return  # it is only evidence
    finding.band = expected.band(below, above, origin)
    is_doubled = abs(rows / due - 2) < 0.05
    is_absurd = rows == 0 or max(rows / due, due / rows) >= _HUNDREDFOLD
    finding.is_only_unusual = given.is_monitored(NAME) and not (is_absurd or is_doubled)
    finding.is_lasting = is_learned and not is_absurd and expected.has_lasted()


def _is_learned(reach: Reach | None) -> bool:
    return reach is not None and reach.ground is not Ground.STATED


def _is_fixed(usual: Usual) -> bool:
    """Whether its count varies far less than chance would make it, as with a row for each hour."""
    if usual.writes < _SHOWS_A_FIXED_COUNT or len(usual.like) < band.LEVEL_FROM:
        return False
    return max(usual.like) - min(usual.like) < math.sqrt(usual.value) / 2


def _critical_reach(side: int, expected: Expectation, settings: Volume) -> Reach | None:
    key = "drop_critical" if side < 0 and settings.drop_critical is not None else "critical"
    reach = _reach(side, key, CRITICAL_MARGIN if side < 0 else _RISE_MARGIN, expected, settings)
    is_of_any_day = expected.given.season.key not in expected.given.baseline.rows
    if is_of_any_day and reach and reach.ground is not Ground.STATED and expected.usual.like:
        wider = Reach(_as_distance(side, _ANY_DAY[side > 0]), 1, Ground.DEFAULT)
        return max(reach, wider, key=lambda either: either.distance)
    return reach


def _reach(
    side: int, key: str, margin: Margin, expected: Expectation, settings: Volume
) -> Reach | None:
    if settings.direction == ("rises" if side < 0 else "drops"):
        return None
    least = _as_distance(side, getattr(settings, key))
    if key in settings.model_fields_set:
        return Reach(least, 1, Ground.STATED)
    return expected.reach(side, least, margin)


@lru_cache(maxsize=256)
def _as_distance(side: int, share: float) -> float:
    return math.inf if side * share < -1 else abs(math.log(max(1 + side * share, 1e-15)))


def _as_share(side: int, reach: Reach | None) -> float | None:
    if reach is None or reach.distance == math.inf:
        return None
    return round(abs(math.expm1(side * min(reach.distance, 50))), 9)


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
    age, write, window = given.age, given.write, given.extent.own_window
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
    if not is_short:
        return usual
    # A run at the very start of its window cannot be filling it: it only bears that window's name.
    has_begun = age > growth.SAME_AGE or write.at > window.start + HOUR
    is_early = has_begun and age < min(_NEARLY_FULL, (habit.last_age or 1) - growth.SAME_AGE)
    return None if is_early and rows >= _SLOWEST_FILLING * age * usual else usual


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
    levels = thresholds(finding) or "that way is not watched"
    words = f"{rows}, {change} the usual {finding.baseline:,.0f} ({levels})"
    return expectation.with_band(words, finding, ROWS)


def learn(_: Volume, given: CheckInput, finding: Finding) -> None:
    season, rows = given.season, given.baseline.rows
    newest = given.baseline.last_good or season.day
    if season.weekday in WEEKDAYS and newest - season.day > 7 * WEEKS_KEPT * DAY:
        return  # a backfill of so old a day says nothing of the table today
    others = [sample for sample in rows.get(season.key, ()) if sample[0] != season.at]
    rows[season.key] = sorted([*others, (season.at, finding.value or 0)])[-WRITES_KEPT:]
    if (age := given.age) is not None and not given.write.backfill:
        growth.note(given.baseline, season.at, age, finding.value or 0)


def fill(settings: Volume, given: CheckInput, past: list[CheckInput]) -> None:
    """A window with no rows is usual only in a slot that mostly has none."""
    baseline, key = given.baseline, Finding(NAME, Status.OK).key
    known = {at for samples in baseline.rows.values() for at, _ in samples}
    by_span: dict[tuple[str, bool], list[CheckInput]] = {}
    for earlier in past:
        season = earlier.season
        if season.at not in known and earlier.measurement.rows:
            by_span.setdefault((season.span, season.weekday == HOLIDAY), []).append(earlier)
    left_out = set()
    for windows in by_span.values():
        counts = [
            Sample((e.season.at - given.season.at) / DAY, e.measurement.rows or 0, e.season.key)
            for e in windows
        ]
        chance = CRITICAL_MARGIN.chance / math.sqrt(median(count.value for count in counts))
        least = max(chance, math.log1p(Volume().critical))
        for place, miss in band.outliers(counts, Scale.RATIO, least, CRITICAL_MARGIN).items():
            season = windows[place].season
            left_out.add(season.at)
            excursions.note(baseline, key, Excursion(season.day, miss, ExcursionKind.UNBLAMED))
    for earlier in past:
        season, rows = earlier.season, earlier.measurement.rows or 0
        if season.at not in known | left_out:
            samples = [*baseline.rows.get(season.key, ()), (season.at, rows)]
            baseline.rows[season.key] = sorted(samples)[-WRITES_KEPT:]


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
        if expected := expected_rows(baseline, settings):
            baseline.expected = round(expected * factor)
    learn(settings, given, finding)


CHECK: Check[Volume] = Check(
    NAME,
    AlertClass.VOLUME,
    judge,
    ask=lambda *_: None,  # every profile counts the rows
    explain=explain,
    learn=learn,
    accept=accept,
    fill=fill,
    is_met_by=lambda _, measurement: measurement.rows is not None,
    unpromised=Volume(),
    repeats=True,
)
