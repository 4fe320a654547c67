"""Writes that left their band. They are in no baseline, but they can show a pattern.

One that a person expected widens the band. One that comes at the same point of each month is the
month's rhythm. One that stays is a lasting shift.
"""

import calendar
from datetime import date
from statistics import median
from typing import NamedTuple

from lineage_sentinel.model.measurements import WEEKS_KEPT, Baseline, Excursion, ExcursionKind
from lineage_sentinel.model.time import DAY
from lineage_sentinel.rootcause.thresholds import (
    DAYS_UNTIL_LASTING,
    EXCURSIONS_KEPT_FOR,
    MONTHS_TO_A_PATTERN,
)

_MOST_KEPT = 40
_SPELL = 2 * DAY  # a warning that has not come back within this was a good day
_ALIKE = 2  # misses are alike if none is this many times another


class Monthly(NamedTuple):
    miss: float
    months: int
    is_certain: bool  # False: the last months fit another day of this one too


def note(baseline: Baseline, key: str, excursion: Excursion) -> None:
    def stands(other: Excursion) -> bool:
        led_to_it = other.kind is ExcursionKind.WARNING and excursion.kind is ExcursionKind.BREACH
        if led_to_it:
            return excursion.day - other.day > _SPELL
        return other.day != excursion.day or other.kind is ExcursionKind.EXPECTED

    others = filter(stands, baseline.excursions.get(key, ()))
    known = sorted([*others, excursion], key=lambda other: other.day)
    kept = [other for other in known if known[-1].day - other.day <= EXCURSIONS_KEPT_FOR]
    baseline.excursions[key] = kept[-_MOST_KEPT:]


def forget(baseline: Baseline, key: str, day: date) -> None:
    """That day has been written again, and is as usual. So what it had been was a fault."""
    if known := baseline.excursions.get(key):
        known[:] = [e for e in known if e.day != day or e.kind is ExcursionKind.EXPECTED]
        if not known:
            del baseline.excursions[key]


def expected(baseline: Baseline, key: str, day: date) -> list[float]:
    return [
        excursion.miss
        for excursion in baseline.excursions.get(key, ())
        if excursion.kind is ExcursionKind.EXPECTED and day - excursion.day <= EXCURSIONS_KEPT_FOR
    ]


def passed_off(baseline: Baseline, key: str, day: date) -> list[float]:
    """The misses that warned, and that nothing came of."""
    return [
        excursion.miss
        for excursion in baseline.excursions.get(key, ())
        if excursion.kind is ExcursionKind.WARNING
        and _SPELL < day - excursion.day <= 7 * WEEKS_KEPT * DAY
    ]


def monthly(baseline: Baseline, key: str, day: date, *, trusts_rises: bool) -> Monthly | None:
    """What this day of the month did in the months before, if it did the same in each.

    Breaches that nobody has answered count only as rises in rows, and take a month longer: a
    fault can come every month too.
    """
    known = baseline.excursions.get(key)
    if not known:
        return None
    unblamed = [other for other in known if other.kind is not ExcursionKind.BREACH]
    rises = [other for other in known if other.miss > 0 and trusts_rises]
    return _pattern(unblamed, day, MONTHS_TO_A_PATTERN - 1) or _pattern(
        rises, day, MONTHS_TO_A_PATTERN
    )


def has_lasted(baseline: Baseline, key: str, day: date, miss: float) -> bool:
    """Whether the days before this one all missed alike, with no good write since."""
    known = [e for e in baseline.excursions.get(key, ()) if e.kind is ExcursionKind.BREACH]
    last_good = baseline.last_good or date.min
    since = [other.miss for other in known if last_good <= other.day < day][-DAYS_UNTIL_LASTING:]
    return len(since) == DAYS_UNTIL_LASTING and _are_alike([*since, miss])


def _pattern(known: list[Excursion], day: date, months: int) -> Monthly | None:
    by_month = [
        [other for other in known if _month(day) - _month(other.day) == back]
        for back in range(1, months + 1)
    ]
    # A shift that lasts passes every day of the month.
    if not all(0 < len(month) <= DAYS_UNTIL_LASTING for month in by_month):
        return None
    each = [set().union(*(_places(other.day) for other in month)) for month in by_month]
    fitting, own = set.intersection(*each), _places(day)
    misses = [e.miss for month in by_month for e in month if _places(e.day) & fitting & own]
    if not misses or not _are_alike(misses):
        return None
    return Monthly(median(misses), months, fitting <= own)


def _places(day: date) -> set[str]:
    """Every way to name it within its month."""
    left = calendar.monthrange(day.year, day.month)[1] - day.day
    places = {f"{left} from the end" if left < 3 else f"day {day.day}"}
    if day.weekday() < calendar.SATURDAY:
        if (day + (3 if day.weekday() == calendar.FRIDAY else 1) * DAY).month != day.month:
            places.add("last weekday")
        if (day - (3 if day.weekday() == calendar.MONDAY else 1) * DAY).month != day.month:
            places.add("first weekday")
    return places


def _month(day: date) -> int:
    return 12 * day.year + day.month


def _are_alike(misses: list[float]) -> bool:
    least, most = min(misses), max(misses)
    return least * most > 0 and 1 / _ALIKE <= least / most <= _ALIKE
