"""The rows that a write usually has: which earlier counts are like it, and what they give."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from itertools import chain, pairwise
from statistics import median, median_low

from lineage_sentinel.checks import band
from lineage_sentinel.checks.band import Sample, Scale, Usual, days_after, usual_of
from lineage_sentinel.checks.baselines import HOLIDAY, WEEKDAYS, Season, weekday_keys
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.growth import Habit
from lineage_sentinel.config.checks import Volume
from lineage_sentinel.model.measurements import (
    Baseline,
)
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.words import plural

_Sample = tuple[datetime, float]
_Slots = dict[str, list[_Sample]]

_SEEDED_BELOW = 3  # writes of one season; from then on `expected` is not used
_LOOKS_LIKE_A_FULL_BUILD = 5  # times the median increment
_LOOKS_LIKE_A_FIRST_BUILD = 1.5
_SETTLED = 14  # the age from which late rows have stopped coming


def usual_rows(settings: Volume, given: CheckInput, habit: Habit) -> tuple[Usual | None, str]:
    """Of a window that is full. Also says where that is from, if not only from like writes."""
    baseline, season = given.baseline, given.season
    counts = _counts(given, habit)
    own = [sample.value for sample in counts if sample.slot == season.key]
    # Halfway between an empty write and a full one is a level that neither is near.
    if own and not median_low(own):
        return Usual(0, own), ""
    counts = [sample for sample in counts if sample.value]
    usual = usual_of(counts, season.key, Scale.RATIO, settings.warn / 2, assumes_rhythm=True)
    like = usual.like if usual else []
    expected = (
        expected_rows(baseline, settings) if given.series == given.measurement.source else None
    )
    is_seeded = len(like) < _SEEDED_BELOW and all(own)
    if expected and is_seeded and season.weekday != HOLIDAY and _is_usual_width(season, baseline):
        seeded = replace(usual or Usual(0, []), value=median([*like, expected]), other=None)
        writes = f"the median of {plural(len(like), 'like write')} and " if like else ""
        return seeded, f"{writes}the {expected:,} that is expected"
    if given.is_total and (given.write.job is None or given.is_monitored("volume")):
        return _usual_total(usual, given), ""
    return usual, ""


def _usual_total(of_its_slot: Usual | None, given: CheckInput) -> Usual | None:
    """A table's total seldom follows the week, so any day's will do until its weekday has one."""
    known = sorted(chain.from_iterable(given.baseline.rows.values()))
    totals = [Sample((at - given.season.at) / DAY, rows, "") for at, rows in known if rows]
    totals = [total for total in totals if total.day] or totals
    if not totals or any(later.value < earlier.value for earlier, later in pairwise(totals)):
        latest = totals[-band.LEVEL_FROM :]
        return of_its_slot or usual_of(latest, "", Scale.RATIO, 0, assumes_rhythm=False)
    # One that has never shrunk is nearest to what it last was.
    usual = Usual(totals[-1].value, [totals[-1].value], writes=len(totals))
    steps = (
        Scale.RATIO.distance(b.value, a.value) for a, b in pairwise(totals[-band.LEVEL_FROM :])
    )
    usual.highest = max(steps, default=0)
    if of_its_slot and of_its_slot.value > usual.value:
        usual.other = of_its_slot.value, "what its growth gives for today"
    return usual


def _counts(given: CheckInput, habit: Habit) -> list[Sample]:
    """Of its own slot and, where that is a weekday, of the other weekdays; oldest first."""
    baseline, season = given.baseline, given.season
    keys = weekday_keys(season.span) if season.weekday in WEEKDAYS else (season.key,)
    slots = {key: baseline.rows[key] for key in keys if key in baseline.rows}
    if not given.extent.replaces_all:
        slots = _without_full_builds(slots, given)
    grows = habit.is_gradual and not given.extent.only_adds
    counts = [
        Sample(days_after(season.at, at), habit.when_full(at, rows) if grows else rows, key)
        for key, samples in slots.items()
        for at, rows in samples
    ]
    counts.sort()
    earlier = [sample for sample in counts if sample.day]
    # A rewrite is compared with its own first write only where windows do not grow.
    may_use_own = not grows and (habit.is_written_once or (given.age or _SETTLED) >= _SETTLED)
    is_rewrite = len(earlier) < len(counts)
    if is_rewrite and may_use_own and all(sample.slot != season.key for sample in earlier):
        return counts
    return earlier


def _is_usual_width(season: Season, baseline: Baseline) -> bool:
    """`expected` is of one ordinary write, and not of a run that redoes several days."""
    # By their first letters, every hour of the day is one width.
    widths = Counter(key[:3] for key, samples in baseline.rows.items() for _ in samples)
    return widths[season.span[:3]] == max(widths.values(), default=0)


def expected_rows(baseline: Baseline, settings: Volume) -> int | None:
    return settings.expected if baseline.expected is None else baseline.expected


def _without_full_builds(slots: _Slots, given: CheckInput) -> _Slots:
    """An incremental table's first build, and any that nobody announced, reports all its rows.

    A run that names its own window is believed, unless it is the first and far too large.
    """
    names_window = given.extent.own_window is not None and given.write.window is not None
    counts = sorted([rows for samples in given.baseline.rows.values() for _, rows in samples])
    if len(counts) < 2:
        return slots if names_window else {}
    if counts[-1] < _LOOKS_LIKE_A_FIRST_BUILD * counts[len(counts) // 2 - 1]:
        return slots  # none stands out
    pooled = sorted(chain.from_iterable(given.baseline.rows.values()))
    increment = median([rows for _, rows in pooled[1:]])

    def is_full_build(sample: _Sample, samples: list[_Sample]) -> bool:
        is_first = sample == pooled[0]
        if given.extent.own_window is not None and not is_first:
            return False
        is_likely = is_first and not names_window
        times = _LOOKS_LIKE_A_FIRST_BUILD if is_likely else _LOOKS_LIKE_A_FULL_BUILD
        alike = (rows for _, rows in samples if rows * _LOOKS_LIKE_A_FIRST_BUILD > sample[1])
        return sample[1] >= times * increment > 0 and len(list(alike)) == 1

    return {key: [s for s in own if not is_full_build(s, own)] for key, own in slots.items()}
