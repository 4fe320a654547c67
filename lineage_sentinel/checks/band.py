"""The one model of a learned number: its usual level, and how far good data strays from that.

Distances are on the number's scale. On `Scale.RATIO` they are logarithms, so that half as much is
as far as twice as much.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import msgspec

from lineage_sentinel.model.time import DAY

LEVEL_FROM = 7  # writes; more would lag behind the table, and fewer would follow its noise
LATELY = 3  # writes
_FEWEST_MISSES = 4  # to say what is typical
_FEWEST_SLOPES = 4
_LEAST_GAP = 0.5  # days between two writes that give a slope
_AGREEING_SLOPES = 0.8  # of them, for a trend
_FEWEST_IN_A_SLOT = 3  # for a rhythm that is not taken for granted
_RHYTHM_SHOWS_IN = 11  # days
_BEYOND_EXPECTED = 1.25  # times a miss that a person has vouched for
_CORE = 0.75  # of a history that nobody has judged; the rest must show that it is good
_LEAST_RATIO = 1e-9  # stands for zero, which has no logarithm
_QUARTILE = 1.15  # three in four normal misses are within this many standard deviations


class Scale(Enum):
    PLAIN = "plain"
    RATIO = "ratio"

    def __init__(self, name: str) -> None:
        self.is_ratio = name == "ratio"

    def distance(self, value: float, usual: float) -> float:
        return (
            math.log(max(value, usual * _LEAST_RATIO) / usual) if self.is_ratio else value - usual
        )

    def distances(self, ascending: list[float], usual: float) -> list[float]:
        if not self.is_ratio:
            return [value - usual for value in ascending]
        if ascending[0] < usual * _LEAST_RATIO:
            return [self.distance(value, usual) for value in ascending]
        return [math.log(value / usual) for value in ascending]

    def moved(self, value: float, distance: float) -> float:
        return value * math.exp(min(distance, 50)) if self.is_ratio else value + distance


class Sample(msgspec.Struct, frozen=True, order=True, gc=False):
    """Not a named tuple, which takes five times as long to make: each band needs dozens."""

    day: float  # before the write that is judged, so negative for an earlier one
    value: float
    slot: str  # such as its weekday, or its hour


@dataclass(slots=True)
class Usual:
    value: float
    like: list[float]  # the values that it is the median of, carried along the trend
    slot: str | None = None  # None: they are the latest of any slot
    trend: float = 0  # a day
    lately: float = 0  # how far the latest writes have all run from their own slots' levels
    # While the history is too short to tell, another level that may be right, and what it is.
    other: tuple[float, str] | None = None
    writes: int = 0  # that the next three come from
    typical: float = 0  # miss: a robust standard deviation
    lowest: float = 0
    highest: float = 0


class Margin(NamedTuple):
    """How many times each measure of spread an edge lies from the usual level."""

    typical: float
    chance: float
    furthest: float


class Ground(Enum):
    """What an edge rests on."""

    STATED = auto()
    DEFAULT = auto()
    TYPICAL = auto()
    CHANCE = auto()
    FURTHEST = auto()
    EXPECTED = auto()


class Reach(msgspec.Struct, frozen=True, gc=False):
    """How far one edge is from the usual level: `times` its ground's `size`."""

    size: float
    times: float
    ground: Ground

    @property
    def distance(self) -> float:
        return self.size * self.times


def usual_of(
    samples: Sequence[Sample], slot: str, scale: Scale, alike: float, *, assumes_rhythm: bool
) -> Usual | None:
    """`samples` are oldest first. Slots whose levels are within `alike` count as one.

    Row counts so often follow the week that a rhythm is assumed until the history shows none.
    """
    if samples and not assumes_rhythm and (flat := _usual_if_flat(samples, scale, alike)):
        return flat
    slots = _by_slot(samples)
    if not slots or (assumes_rhythm and slot not in slots):
        return None
    trend, is_proven = _trend(samples, slots, scale)
    if _is_slight(trend, samples, alike):
        trend = 0
    # A backfill may be far older than all that is known. The trend need not have held so long.
    before = max(samples[0].day, 0)
    if trend:
        slots = _by_slot(carried := _carried(samples, trend, scale, before))
    values = {name: [sample.value for sample in own] for name, own in slots.items()}
    if assumes_rhythm:
        has_rhythm = not _shows_no_rhythm(samples, values, scale, alike)
    else:
        has_rhythm = _shows_rhythm(values, slot, scale, alike)
    if has_rhythm:
        like, groups = values[slot][-LEVEL_FROM:], list(values.values())
    else:
        pooled = carried if trend else samples
        like, groups = _latest_values(pooled), [[sample.value for sample in pooled]]
    usual = Usual(median(like), like, slot if has_rhythm else None, trend, writes=len(samples))
    if has_rhythm and (lately := _lately(slots, scale)) and abs(lately) > alike / 2:
        usual.value, usual.lately = scale.moved(usual.value, lately), lately
    if trend and before:
        usual.other = (
            scale.moved(usual.value, -trend * before),
            "what the trend gives for so old a day",
        )
    elif trend and not is_proven:
        plain = [sample.value for sample in samples if sample.slot == slot or not has_rhythm]
        usual.other = median(plain[-LEVEL_FROM:]), ""
    elif has_rhythm and len(like) == 1 and len(slots) > _FEWEST_MISSES:
        # Nothing judged the slot's only write, which may have been a fault.
        usual.other = median(map(median, values.values())), "the median of all weekdays"
    _note_spread(usual, samples, groups, scale)
    return usual


def reach_of(
    usual: Usual, side: int, least: float, chance: float, margin: Margin, expected: list[float]
) -> Reach:
    """The widest that any ground gives. `side` is 1 above the level and -1 below it.

    `chance` is the sampling noise, and `expected` the misses that a person has vouched for.
    """
    furthest = usual.highest if side > 0 else -usual.lowest
    vouched = max(side * miss for miss in expected) if expected else 0
    size, times, ground = least, 1.0, Ground.DEFAULT
    if usual.typical * margin.typical > size * times:
        size, times, ground = usual.typical, margin.typical, Ground.TYPICAL
    if chance * margin.chance > size * times:
        size, times, ground = chance, margin.chance, Ground.CHANCE
    if furthest * margin.furthest > size * times:
        size, times, ground = furthest, margin.furthest, Ground.FURTHEST
    if vouched * _BEYOND_EXPECTED > size * times:
        size, times, ground = vouched, _BEYOND_EXPECTED, Ground.EXPECTED
    return Reach(size, times, ground)


@lru_cache(maxsize=4096)  # dividing times is slow, and most tables are written for the same days
def days_after(start: datetime, time: datetime) -> float:
    return (time - start) / DAY


def share_noise(share: float, rows: float) -> float:
    """The standard error of a share of so many rows."""
    return math.sqrt(max(share * (1 - share), 0) / rows)


def outliers(
    samples: Sequence[Sample], scale: Scale, least: float, margin: Margin
) -> dict[int, float]:
    """The misses of the samples that do not belong with the rest, by their place.

    The most ordinary are taken first, and then each that would have passed by those taken so far.
    A long tail gets in step by step. A fault, even one of two weeks, is cut off by the gap to it.
    """
    slots = _by_slot(samples)
    trend, is_proven = _trend(samples, slots, scale)
    carried = _carried(samples, trend, scale) if is_proven else samples
    levels = {
        name: median(sample.value for sample in own)
        for name, own in _by_slot(carried).items()
        if len(own) >= _FEWEST_IN_A_SLOT
    }
    middle = median(sample.value for sample in carried) if carried else 0
    misses = [scale.distance(sample.value, levels.get(sample.slot, middle)) for sample in carried]
    ranked = sorted(range(len(misses)), key=lambda place: abs(misses[place]))
    core = math.ceil(_CORE * len(ranked))
    furthest = abs(misses[ranked[core - 1]]) if ranked else 0
    floor = max(least, margin.typical * furthest / _QUARTILE)
    for taken, place in enumerate(ranked[core:], core):
        if abs(misses[place]) > max(floor, margin.furthest * furthest):
            return {place: misses[place] for place in ranked[taken:]}
        furthest = abs(misses[place])
    return {}


def _usual_if_flat(samples: Sequence[Sample], scale: Scale, alike: float) -> Usual | None:
    """Many shares hardly move. No trend or rhythm can then show, so none is looked for."""
    values = [sample.value for sample in samples]
    steepest = scale.distance(max(values), min(values)) / _LEAST_GAP
    if not _is_slight(steepest, samples, alike):
        return None
    like = _latest_values(samples)
    usual = Usual(median(like), like, writes=len(samples))
    _note_spread(usual, samples, [values], scale)
    return usual


def _is_slight(trend: float, samples: Sequence[Sample], alike: float) -> bool:
    """Too slight to be worth a word."""
    return abs(trend * (samples[-1].day - samples[0].day + 1)) < alike / 2


def _latest_values(samples: Sequence[Sample]) -> list[float]:
    """Of those before the write that is judged, if there are any."""
    ordered = sorted(samples)
    if ordered[0].day < 0 <= ordered[-1].day:
        ordered = [sample for sample in ordered if sample.day < 0]
    return [sample.value for sample in ordered[-LEVEL_FROM:]]


def _by_slot(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    slots: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        slots[sample.slot].append(sample)
    return dict(slots)


def _carried(samples: Sequence[Sample], trend: float, scale: Scale, to: float = 0) -> list[Sample]:
    return [Sample(s.day, scale.moved(s.value, trend * (to - s.day)), s.slot) for s in samples]


def _trend(
    samples: Sequence[Sample], slots: dict[str, list[Sample]], scale: Scale
) -> tuple[float, bool]:
    """The change in a day, and whether it is proven.

    Each slot's older half is paired with its newer half. Until slots have come round, only one
    write can be compared with the next, and a week that tails off looks like a trend.
    """
    pairs = [
        pair
        for own in slots.values()
        for pair in zip(own, own[(len(own) + 1) // 2 :], strict=False)
        if pair[1].day - pair[0].day > _LEAST_GAP
    ]
    is_proven = len(pairs) >= _FEWEST_SLOPES
    if not is_proven:
        pairs = [pair for pair in pairwise(samples) if pair[1].day - pair[0].day > _LEAST_GAP]
    rises = [new.value > old.value for old, new in pairs if new.value != old.value]
    agree = max(rises.count(True), rises.count(False)) >= _AGREEING_SLOPES * len(pairs)
    if len(pairs) < _FEWEST_SLOPES or not agree:
        return 0, False
    slopes = [scale.distance(new.value, old.value) / (new.day - old.day) for old, new in pairs]
    return median(slopes), is_proven


def _lately(slots: dict[str, list[Sample]], scale: Scale) -> float:
    """A slot's median is weeks old. This is the least that the last writes were all off theirs."""
    latest = sorted([own[-1] for own in slots.values() if len(own) > 1])[-LATELY:]
    misses = [
        scale.distance(last.value, median([s.value for s in slots[last.slot][-LEVEL_FROM:]]))
        for last in latest
    ]
    agree = len(misses) == LATELY and min(misses) * max(misses) > 0 and latest[-1].day < 0
    return min(misses, key=abs) if agree else 0


def _shows_no_rhythm(
    samples: Sequence[Sample], values: dict[str, list[float]], scale: Scale, alike: float
) -> bool:
    is_long_enough = samples[-1].day - samples[0].day >= _RHYTHM_SHOWS_IN
    if len(values) < 2 or min(map(len, values.values())) < 2 or not is_long_enough:
        return False
    levels = sorted(map(median, values.values()))
    return max(map(abs, scale.distances([levels[0], levels[-1]], median(levels)))) <= alike


def _shows_rhythm(values: dict[str, list[float]], slot: str, scale: Scale, alike: float) -> bool:
    """Whether some slot stands apart from the middle one, by more than its writes differ."""
    if len(values) < 2 or len(values.get(slot, ())) < _FEWEST_IN_A_SLOT:
        return False
    middle = median(map(median, values.values()))
    return any(
        scale.distance(min(own), middle) > alike or scale.distance(max(own), middle) < -alike
        for own in values.values()
        if len(own) >= _FEWEST_IN_A_SLOT
    )


def _misses(values: list[float], scale: Scale) -> list[float]:
    """How far each is from the median of the others."""
    if len(values) < 2:
        return []
    ordered, half = sorted(values), len(values) // 2
    if len(ordered) % 2:
        above = (ordered[half] + ordered[half + 1]) / 2
        below = (ordered[half - 1] + ordered[half]) / 2
    else:
        above, below = ordered[half], ordered[half - 1]
    return scale.distances(ordered[:half], above) + scale.distances(ordered[half:], below)


def _note_spread(
    usual: Usual, samples: Sequence[Sample], groups: list[list[float]], scale: Scale
) -> None:
    """Each value is compared with the others of its group."""
    misses: list[float] = []
    for group in groups:
        misses += _misses(group, scale)
    if len(misses) >= _FEWEST_MISSES:
        sizes = sorted(map(abs, misses))
        usual.typical = sizes[math.ceil(_CORE * len(sizes)) - 1] / _QUARTILE
        usual.lowest, usual.highest = min(0, min(misses)), max(0, max(misses))
    elif len(samples) > _FEWEST_MISSES:
        # No slot has come round yet. A weekend is two steps of six, which a median passes over.
        steps = (
            scale.distance(b.value, a.value) - usual.trend * (b.day - a.day)
            for a, b in pairwise(samples)
        )
        usual.typical = 1.5 * median(map(abs, steps))
