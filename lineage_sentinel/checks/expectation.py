"""What one write's number should be, and the words that say how that came about."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lineage_sentinel.checks import excursions
from lineage_sentinel.checks.band import LATELY, Ground, Margin, Reach, Scale, Usual, reach_of
from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS
from lineage_sentinel.checks.check import BEFORE_BAND, CheckInput, number, percent
from lineage_sentinel.model.findings import Band, Fault, Finding
from lineage_sentinel.model.measurements import Excursion, ExcursionKind
from lineage_sentinel.model.words import plural

# For the checks that a contract names, where it leaves a threshold out.
WARN_MARGIN = Margin(typical=3, chance=3.5, furthest=1.01)
CRITICAL_MARGIN = Margin(typical=4.5, chance=4.5, furthest=1.25)


class Unit(NamedTuple):
    scale: Scale
    show: Callable[[float], str]  # a value
    show_distance: Callable[[float], str]


def _as_factor(distance: float) -> str:
    return f"{math.exp(min(abs(distance), 50)):,.3g}x"


def in_points(distance: float) -> str:
    return f"{100 * abs(distance):.3g} pp"


ROWS = Unit(Scale.RATIO, "{:,.0f}".format, _as_factor)
SIZE = Unit(Scale.RATIO, lambda value: number(float(f"{value:.3g}")), _as_factor)
FACTOR = Unit(Scale.RATIO, "{:.3g}x".format, _as_factor)
SHARE = Unit(Scale.PLAIN, percent, in_points)
INDEX = Unit(Scale.PLAIN, "{:.3f}".format, "{:.3f}".format)


@dataclass
class Expectation:
    """`chance` is the sampling noise, as a distance."""

    given: CheckInput
    finding: Finding  # with its value
    usual: Usual
    unit: Unit
    chance: float = 0
    default: str = "at the default"  # what an edge rests on, where nothing widens it

    def __post_init__(self) -> None:
        baseline, day, usual = self.given.baseline, self.given.season.day, self.usual
        key, scale = self.finding.key, self.unit.scale
        self.level, self._origin, self._is_carried = usual.value, "", bool(usual.trend)
        if usual.other and self._is_nearer(usual.other[0]):
            (self.level, self._origin), self._is_carried = usual.other, False
        self.miss = scale.distance(self.finding.value or 0, self.level)
        self._is_widened = False
        self._expected = excursions.expected(baseline, key, day)
        is_of_rows = self.finding.fault is Fault.ROWS
        self._monthly = excursions.monthly(baseline, key, day, trusts_rises=is_of_rows)
        if self._monthly:
            peak = scale.moved(self.level, self._monthly.miss)
            if self._monthly.is_certain or self._is_nearer(peak):
                self.level = peak
            else:
                self._monthly = None

    def reach(self, side: int, least: float, margin: Margin) -> Reach:
        reach = reach_of(self.usual, side, least, self.chance, margin, self._expected)
        self._is_widened |= reach.ground is not Ground.DEFAULT
        return reach

    def band(self, below: Reach | None, above: Reach | None, level: str = "") -> Band:
        """`level` says where the level is from, if not from `usual`."""
        moved = self.unit.scale.moved
        low = moved(self.level, -below.distance) if below else None
        high = moved(self.level, above.distance) if above else None
        lower, upper = below and self._ground(below), above and self._ground(above)
        if lower and lower == upper:
            edges = f"both edges are {lower}"
        else:
            sides = (("lower", lower), ("upper", upper))
            edges = "; ".join([f"the {side} edge is {why}" for side, why in sides if why])
        basis = f"the usual is {level or self._level_in_words()}; {edges}"
        return Band(
            low, high, basis, round(self.miss, 4), self._monthly is not None, self._is_widened
        )

    def has_lasted(self) -> bool:
        baseline, day = self.given.baseline, self.given.season.day
        return excursions.has_lasted(baseline, self.finding.key, day, self.miss)

    def _is_nearer(self, other: float) -> bool:
        value, distance = self.finding.value or 0, self.unit.scale.distance
        return abs(distance(value, other)) < abs(distance(value, self.level))

    def _level_in_words(self) -> str:
        usual, count = self.usual, len(self.usual.like)
        like = _name_of(usual.slot)
        if self.given.is_total and like in WEEKDAYS:
            like += " write"  # a whole table may be written many times in a day
        words = f"the median of the last {plural(count, like)}" if count > 1 else f"the last {like}"
        words = self._origin or words
        if self._is_carried:
            is_ratio = self.unit.scale.is_ratio
            step = percent(abs(math.expm1(usual.trend))) if is_ratio else self._far(usual.trend)
            words += f", carried {'up' if usual.trend > 0 else 'down'} by {step} a day"
        if usual.lately and self.level == usual.value:
            way = "raised" if usual.lately > 0 else "lowered"
            words += f", {way} by {self._far(usual.lately)} as the last {LATELY} writes were"
        if monthly := self._monthly:
            way = "raised" if monthly.miss > 0 else "lowered"
            words += f", {way} by {self._far(monthly.miss)} as on this day of the last"
            words += f" {monthly.months} months"
        return words

    def _ground(self, reach: Reach) -> str:
        if reach.ground is Ground.STATED:
            return "as the contract states"
        if reach.ground is Ground.DEFAULT:
            return self.default
        size, writes = self._far(reach.size), plural(self.usual.writes, "good write")
        away = f"{self._far(reach.distance)} away"
        steps = f"{away}: {reach.times:g} steps of {size}"
        return {
            Ground.TYPICAL: f"{steps}, the typical miss of its {writes}",
            Ground.CHANCE: f"{steps}, the sampling noise of so few rows",
            Ground.FURTHEST: f"{steps}, the furthest miss of its {writes}",
            Ground.EXPECTED: f"{steps}, a miss that was marked as expected",
        }[reach.ground]

    def _far(self, distance: float) -> str:
        return self.unit.show_distance(distance)


def with_band(words: str, finding: Finding, unit: Unit) -> str:
    band, show = finding.band, unit.show
    if band is None or (band.low is None and band.high is None):
        return words
    if band.low is not None and band.high is not None:
        edges = f"{show(band.low)} to {show(band.high)}"
    else:
        edges = (
            f"from {show(band.low)}" if band.low is not None else f"up to {show(band.high or 0)}"
        )
    return f"{words}{BEFORE_BAND}{edges}: {band.basis}"


def note_excursion(given: CheckInput, finding: Finding, kind: ExcursionKind) -> None:
    if finding.band is not None:
        excursion = Excursion(given.season.day, finding.band.miss, kind)
        excursions.note(given.baseline, finding.key, excursion)


@lru_cache(maxsize=1024)
def _name_of(slot: str | None) -> str:
    """From a key such as "hour 13, Monday"."""
    parts = (slot or "").split(", ")
    days = [part for part in parts if part in (*WEEKDAYS, HOLIDAY)]
    hours = [f"{part.removeprefix('hour ')}:00 write" for part in parts if part.startswith("hour")]
    return " ".join(days + hours) or "good write"
