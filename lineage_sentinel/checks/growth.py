"""How a window's rows usually grow, where a window is written more than once.

An age is the time since a window began, in widths of the window: it is still filling below 1.
"""

from bisect import bisect_left
from datetime import datetime
from itertools import accumulate, pairwise
from operator import attrgetter
from statistics import median

from lineage_sentinel.model.measurements import Baseline, Growth

_WINDOWS_KEPT = 10
_WRITES_KEPT = 100  # of one window
SAME_AGE = 1 / 24  # an hour in a day
_JITTER = 1 / 96  # a run ends some minutes after it read, and not always as many


class Habit:
    """What the latest windows did, but for the one that is being judged."""

    def __init__(self, baseline: Baseline, judged: datetime) -> None:
        self._windows = [growth for growth in baseline.growth if growth.at != judged]
        self._grown = [g for g in self._windows if len(g.rows) > 1 and g.rows[-1]]
        is_known = len(self._windows) > 1
        # Most windows are written more than once. One repair makes no habit.
        self.is_gradual = is_known and 2 * len(self._grown) > len(self._windows)
        self.is_written_once = is_known and not self._grown

    @property
    def last_age(self) -> float | None:
        """At which a window is usually written for the last time."""
        return median(g.ages[-1] for g in self._windows) if self._windows else None

    def when_full(self, at: datetime, rows: float) -> float:
        """What a window that has these rows now will have in the end."""
        growth = next((known for known in self._windows if known.at == at), None)
        return rows / (self.filled(growth.ages[-1])[0] or 1) if growth else rows

    def filled(self, age: float) -> list[float]:
        """The parts of its final rows that a window may have at that age, the likeliest first."""
        # The newest windows are not full yet, and one may have been written again much later.
        full_at = sorted(growth.ages[-1] for growth in self._grown)[-2]
        full = [g for g in self._grown if g.ages[-1] >= full_at - SAME_AGE]
        followed = [g for g in full if g.ages[0] <= age + SAME_AGE] or full
        finals = [(g, _rows_at(g, full_at) or g.rows[-1]) for g in followed]
        ages = (age, age - _JITTER, age + _JITTER)
        usual = [median(_rows_at(growth, at) / final for growth, final in finals) for at in ages]
        latest, final = finals[-1]
        return [*usual, *(rows / final for rows in _rows_near(latest, age))]

    def least_after(self, appends: int) -> float:
        """The least part of its final rows that so many appends give, in whatever order."""
        parts = []
        for growth in self._grown:
            sizes = sorted(after - before for before, after in pairwise([0, *growth.rows]))
            is_thinned = len(sizes) >= _WRITES_KEPT
            totals = [] if is_thinned else list(accumulate(sizes))
            parts.append(totals[:appends][-1] / growth.rows[-1] if totals else 0)
        return min(parts)


def note(baseline: Baseline, at: datetime, age: float, rows: float) -> None:
    place = bisect_left(baseline.growth, at, key=attrgetter("at"))
    if place == len(baseline.growth) or baseline.growth[place].at != at:
        baseline.growth.insert(place, Growth(at, [round(age, 5)], [rows]))
        del baseline.growth[:-_WINDOWS_KEPT]
        return
    growth = baseline.growth[place]
    points = sorted([*zip(growth.ages, growth.rows, strict=True), (round(age, 5), rows)])
    if len(points) > _WRITES_KEPT:
        del points[
            min(range(1, len(points) - 1), key=lambda n: points[n + 1][0] - points[n - 1][0])
        ]
    growth.ages, growth.rows = [age for age, _ in points], [rows for _, rows in points]


def _rows_at(growth: Growth, age: float) -> float:
    """On a line between its writes. Beyond them it grows only while the window is open."""
    ages, rows = growth.ages, growth.rows
    age = min(max(age, min(ages[0], 0 if ages[0] < 1 else ages[0])), max(ages[-1], 1))
    after = min(max(bisect_left(ages, age), 1), len(ages) - 1)
    first, last = (after - 1, after) if age <= ages[-1] else (0, -1)
    if ages[last] == ages[first]:
        return rows[last]
    slope = (rows[last] - rows[first]) / (ages[last] - ages[first])
    nearest = 0 if age < ages[0] else last
    return max(0, rows[nearest] + slope * (age - ages[nearest]))


def _rows_near(growth: Growth, age: float) -> list[float]:
    """Once a window has closed, a run that is early or late finds what it would have on time."""
    closed = [(at, rows) for at, rows in zip(growth.ages, growth.rows, strict=True) if at >= 1]
    if age < 1 or not closed:
        return []
    nearest = min(abs(at - age) for at, _ in closed)
    return [rows for at, rows in closed if abs(at - age) <= nearest + SAME_AGE]
