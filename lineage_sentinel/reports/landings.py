"""The freshness promise that a dataset's landing times would have kept, its bad days aside."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median_low
from typing import TypeVar

from lineage_sentinel.checks.baselines import WEEKDAYS
from lineage_sentinel.model.time import DAY, HOUR, MINUTE

_Amount = TypeVar("_Amount", float, timedelta)
_LEEWAY = 2 * HOUR  # more than a clock change
_MOSTLY = 0.9
_REPEATS = 3  # fewer make a pattern by chance
_QUARTER = 15 * MINUTE


def ordinary_most(values: Sequence[_Amount], slack: _Amount) -> _Amount:
    """The largest value, outliers aside, so that a past incident does not loosen a promise."""
    ordered = sorted(values)
    low, high = ordered[(len(ordered) - 1) // 4], ordered[3 * (len(ordered) - 1) // 4]
    return max(value for value in ordered if value <= high + 3 * (high - low) + slack)


def freshness_for(
    landings: Sequence[datetime], zone: tzinfo, holidays: Collection[date]
) -> dict[str, str] | None:
    """A `freshness` entry for a contract. None if the landings follow no pattern."""
    local = [at.astimezone(zone) for at in sorted(set(landings))]
    if len(local) < 2:
        return None
    weekdays = _working_weekdays({at.date() for at in local}, holidays)
    counted = frozenset(range(7)) if weekdays is None else weekdays
    days = {} if len(counted) == 7 else {"days": _show_days(counted)}
    if weekdays is not None and (by := _deadline(local, weekdays)):
        return {"by": by} | days
    gap = _longest_gap(local, counted, holidays)
    return None if gap is None else {"max_age": max_age_for(gap)} | days


def max_age_for(gap: timedelta) -> str:
    age = max(gap, HOUR) + min(gap, _LEEWAY)
    hours, quarters = divmod(math.ceil(age / _QUARTER), 4)
    return f"{hours}h{15 * quarters}m" if quarters else f"{hours}h"


def _working_weekdays(landed: set[date], holidays: Collection[date]) -> frozenset[int] | None:
    """None unless it lands on nearly every day of some weekdays, and hardly ever on the rest."""
    span = [day for day in _dates(min(landed), max(landed)) if day not in holidays]
    chances = Counter(day.weekday() for day in span)
    taken = Counter(day.weekday() for day in span if day in landed)
    weekdays = frozenset(day for day in range(7) if 2 * taken[day] >= chances[day])
    kept = sum(taken[day] for day in weekdays)
    if kept < _MOSTLY * max(taken.total(), sum(chances[day] for day in weekdays)) or not kept:
        return None
    off = set(range(7)) - weekdays
    is_working_week = any(off <= {day, (day + 1) % 7} for day in range(7))
    is_proven = kept == taken.total() and all(taken[day] >= _REPEATS for day in weekdays)
    return weekdays if is_working_week or is_proven else None


def _deadline(local: list[datetime], weekdays: frozenset[int]) -> str | None:
    """A `by` time, for a table that lands once a day and not close to midnight."""
    by_day: dict[date, list[timedelta]] = {}
    for at in local:
        if at.weekday() in weekdays:
            by_day.setdefault(at.date(), []).append(at.hour * HOUR + at.minute * MINUTE)
    if median_low([len(clocks) for clocks in by_day.values()]) > 1:
        return None
    firsts = [clocks[0] for clocks in by_day.values()]
    # A job that is scheduled in UTC would land the day before once the clocks go back.
    offsets = {(local[0] + months * 30 * DAY).utcoffset() for months in range(12)}
    if len(offsets) > 1 and min(firsts) < HOUR:
        return None
    hour = (ordinary_most(firsts, HOUR) + _LEEWAY) // HOUR + 1
    return f"{hour:02}:00" if hour < 24 else None


def _longest_gap(
    local: list[datetime], weekdays: frozenset[int], holidays: Collection[date]
) -> timedelta | None:
    """Taken day by day, so that a pause every night is ordinary and one outage is not."""
    longest: dict[date, timedelta] = {}
    for before, after in pairwise(local):
        between = _dates(before.date(), after.date())[1:-1]
        idle = sum(day.weekday() not in weekdays or day in holidays for day in between)
        gap = timedelta(seconds=after.timestamp() - before.timestamp()) - idle * DAY
        longest[after.date()] = max(gap, longest.get(after.date(), gap))
    gaps = list(longest.values())
    usual = median_low(gaps)
    tolerance = max(usual / 4, _QUARTER)
    alike = sum(abs(gap - usual) <= tolerance for gap in gaps)
    if alike <= _REPEATS or alike < _MOSTLY * len(gaps):
        return None
    return ordinary_most(gaps, min(tolerance, HOUR))


def _dates(first: date, last: date) -> list[date]:
    return [first + offset * DAY for offset in range((last - first).days + 1)]


def _show_days(weekdays: frozenset[int]) -> str:
    names = [WEEKDAYS[day][:3].lower() for day in sorted(weekdays)]
    is_a_run = len(names) > 2 and max(weekdays) - min(weekdays) == len(names) - 1
    return f"{names[0]}-{names[-1]}" if is_a_run else ", ".join(names)
