"""The numbers of a table's good writes, by the key of the finding that judges each.

A wide table has hundreds, so each is packed as two bytes a write: three digits are enough for a
share, or for a logarithm.
"""

import math
import struct
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from lineage_sentinel.checks import band, excursions
from lineage_sentinel.checks.band import Margin, Sample, Scale, days_after
from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.growth import SAME_AGE
from lineage_sentinel.model.measurements import (
    MOST_WRITES_KEPT,
    WEEKS_KEPT,
    Excursion,
    ExcursionKind,
    MetricHistory,
)
from lineage_sentinel.model.time import DAY

FILLING = "filling"  # the slot of a window that was written before it had ended
_NEARLY_FULL = 0.9
_FEWEST_KEPT = 14  # however old, for a table that is seldom written
_LARGEST = 60_000
_UNKNOWN = struct.pack("<e", math.nan)
_SIZE = len(_UNKNOWN)


class Series:
    """A history as one write sees it: without that write itself."""

    def __init__(self, given: CheckInput) -> None:
        self.history = history = given.baseline.metrics or MetricHistory()
        self._at, self.slot = place_of(given)
        self._days = [days_after(self._at, time) for time in history.times]

    def values(self, key: str) -> list[float]:
        """In their stored form."""
        known = zip(self._days, values_of(self.history, key), strict=False)
        return [value for day, value in known if day and not math.isnan(value)]

    def samples(self, key: str, scale: Scale) -> list[Sample]:
        stored = values_of(self.history, key)
        values = map(math.exp, stored) if scale.is_ratio else stored
        samples = map(Sample, self._days, values, self.history.slots)
        if all(self._days) and not math.isnan(sum(stored)):
            return list(samples)
        return [sample for sample in samples if sample.day and not math.isnan(sample.value)]

    @cached_property
    def rows(self) -> list[Sample]:
        known = zip(self._days, self.history.rows, self.history.slots, strict=True)
        return [Sample(day, rows, slot) for day, rows, slot in known if day]

    @cached_property
    def is_other_width(self) -> bool:
        """Whether its window is not as wide as most, as that of a rerun of several days is."""
        widths = Counter(map(_width_of, self.history.slots))
        return widths[_width_of(self.slot)] < max(widths.values(), default=0)

    @cached_property
    def totals(self) -> list[Sample]:
        """`rows`, since a new pace of growth was last accepted."""
        start = self.history.grows_from
        return [s for s in self.rows if start is None or s.day >= (start - self._at) / DAY]


def place_of(given: CheckInput) -> tuple[datetime, str]:
    """The time that a write is filed under, and its slot."""
    season, age = given.season, given.age
    # A run at the very start of its window cannot be filling it: it only bears that window's name.
    if age is not None and SAME_AGE < age < _NEARLY_FULL and not given.is_total:
        return given.write.at, FILLING
    is_daily = season.weekday is not None and not season.span.startswith("hour")
    return season.at, season.weekday if season.weekday and is_daily else season.span


def _width_of(slot: str) -> str:
    if slot.startswith("hour"):
        return "hour"
    return "day" if slot in (*WEEKDAYS, HOLIDAY, FILLING) else slot


def stored_form(value: float, scale: Scale) -> float:
    return math.log(value) if scale.is_ratio else value


def values_of(history: MetricHistory, key: str) -> tuple[float, ...]:
    """In their stored form. NaN stands for a write that had none."""
    packed = history.series.get(key, b"")
    return struct.unpack(f"<{len(packed) // _SIZE}e", packed)


def history_of(given: CheckInput) -> MetricHistory:
    """To change."""
    if given.baseline.metrics is None:
        given.baseline.metrics = MetricHistory()
    return given.baseline.metrics


def record(given: CheckInput, values: Mapping[str, float]) -> None:
    """Adds values, in their stored form, to those of a write."""
    history, (at, slot) = history_of(given), place_of(given)
    place, series = bisect_left(history.times, at), history.series
    start, is_new = place * _SIZE, history.times[place : place + 1] != [at]
    if is_new:
        history.times.insert(place, at)
        history.slots.insert(place, slot)
        history.rows.insert(place, 0)
        for key, packed in series.items():
            series[key] = packed[:start] + _UNKNOWN + packed[start:]
    history.rows[place] = given.measurement.rows or 0
    for key, value in values.items():
        packed = series.get(key) or _UNKNOWN * len(history.times)
        series[key] = packed[:start] + _packed(value) + packed[start + _SIZE :]
    if is_new:
        _trim(history)


def shift(given: CheckInput, key: str, distance: float) -> None:
    """Moves a number's level, and keeps its spread."""
    history = history_of(given)
    if key in history.series:
        replace(history, key, (old + distance for old in values_of(history, key)))


def replace(history: MetricHistory, key: str, values: Iterable[float]) -> None:
    history.series[key] = b"".join(map(_packed, values))


def fill(
    given: CheckInput,
    key: str,
    past: Sequence[tuple[CheckInput, float | None]],
    scale: Scale,
    least: float,
    margin: Margin,
) -> list[float]:
    """Records a number's values in earlier windows, but for outliers. Returns those it kept."""
    known = [(earlier, value) for earlier, value in past if value is not None]
    samples = [
        Sample((earlier.season.at - given.season.at) / DAY, value, place_of(earlier)[1])
        for earlier, value in known
    ]
    outliers, kept = band.outliers(samples, scale, least, margin), []
    for place, (earlier, value) in enumerate(known):
        if place in outliers:
            excursion = Excursion(earlier.season.day, outliers[place], ExcursionKind.UNBLAMED)
            excursions.note(given.baseline, key, excursion)
        else:
            record(earlier, {key: stored_form(value, scale)})
            kept.append(value)
    return kept


def _packed(value: float) -> bytes:
    if math.isnan(value):
        return _UNKNOWN
    return struct.pack("<e", max(-_LARGEST, min(value, _LARGEST)))


def _trim(history: MetricHistory) -> None:
    times = history.times
    old = bisect_left(times, times[-1] - (7 * WEEKS_KEPT - 0.5) * DAY)
    gone = max(min(old, len(times) - _FEWEST_KEPT), len(times) - MOST_WRITES_KEPT)
    if gone > 0:
        del times[:gone], history.slots[:gone], history.rows[:gone]
        rest = ((key, packed[gone * _SIZE :]) for key, packed in history.series.items())
        history.series = {key: packed for key, packed in rest if packed != _UNKNOWN * len(times)}
