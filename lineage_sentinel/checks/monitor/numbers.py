"""Gives each of a column's numbers its band, and judges it by that."""

import math
from functools import cached_property
from statistics import fmean, median

from lineage_sentinel.checks import excursions
from lineage_sentinel.checks.band import Margin, Sample, Scale, Usual, share_noise, usual_of
from lineage_sentinel.checks.check import CheckInput, graded, percent, verdict
from lineage_sentinel.checks.expectation import SHARE, Expectation, in_points, with_band
from lineage_sentinel.checks.monitor import change, signed
from lineage_sentinel.checks.monitor.metrics import (
    COUNTED,
    OF_THE_WINDOW,
    RULES,
    Reading,
    Rule,
)
from lineage_sentinel.checks.series import Series, stored_form
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric, Status
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause.thresholds import NEARLY_OFF, WRITES_TO_JUDGE

BUDGET = 0.001  # of a table's good writes may breach by chance, however many numbers it has
_SELDOM = 8  # times the most that a good write had is a breach, even if that is only a few rows
_WHILE_YOUNG = 1.5  # times the least, while a number's own spread is not known
_LEAST_BEYOND = 1.5  # times the furthest miss of its good writes
_LEAST_COVERED = 0.3  # of its window
TAILS = 1.3  # real numbers stray further than normal ones
WARNS_FROM = 0.6  # of the way to a breach
_FEWEST_ROWS = 2.5  # fewer are strays
_PLAIN_SHARE = 0.05  # of a write, from which two rows are no strays
_UNHEARD_OF = 20  # times the most that a good write had
_HUNDREDFOLD = math.log(30)  # less, since some rows may be right
_LOADED_TWICE = 0.3  # a rise in the share of rows that repeat
_MOST_DILUTED = 0.02  # the least part of its default that a distance shrinks to
_STAMPED_FROM = 0.95  # of the window; times that always begin so late say when it was loaded
_FURTHER_AT_MOST = math.log(4)  # than the furthest good write, for a size


def margin_for(numbers: int) -> Margin:
    sigmas = round(math.sqrt(2 * math.log(max(numbers, 1) / BUDGET)), 1)
    return Margin(typical=round(TAILS * sigmas, 1), chance=sigmas, furthest=2)


def finding_for(metric: Metric, column: str | None) -> Finding:
    fault = RULES[metric].fault if metric in RULES else Fault.VALUES
    return Finding(MONITOR, Status.LEARNING, fault, column, metric.value)


class Numbers:
    def __init__(self, given: CheckInput, past: Series) -> None:
        self._given = given
        self._past = past
        # A whole table is mostly the rows of its last reading, so one of those is enough.
        self.needed = 1 if given.is_total else WRITES_TO_JUDGE

    def judged(self, reading: Reading, margin: Margin) -> Finding:
        finding, rule = finding_for(reading.metric, reading.column), RULES[reading.metric]
        finding.value, known = reading.value, self._past.values(finding.key)
        if len(known) < self.needed:
            words = rule.words.format(rule.unit.show(reading.value))
            return verdict(finding, Status.LEARNING, f"{words}; {self.learning(len(known))}")
        if reading.metric in OF_THE_WINDOW and self._is_stamped_on_load(reading.column):
            return verdict(finding, Status.OK, "its times say when a window was loaded")
        least, why = self._least(reading, rule, known)
        if self._given.is_brief and self._is_plainly_quiet(finding, rule, known, least):
            return verdict(finding, Status.OK, "")
        samples = self._past.samples(finding.key, rule.unit.scale)
        usual = self._usual(finding, samples, rule)
        chance = self._chance(reading, usual, known) * math.sqrt(self._dilution)
        expected = Expectation(self._given, finding, usual, rule.unit, chance)
        if why:
            expected.default = f"{rule.unit.show_distance(least)} away: {why}"
        margin = margin._replace(furthest=_beyond(rule, usual, chance))
        _grade(finding, expected, rule, least, margin)
        if reading.metric is Metric.REPEATS and _is_loaded_twice(reading, known):
            finding.status = Status.CRITICAL
            finding.detail += ". Half, as in a load that came twice, is a breach in any band"
        if finding.is_off:
            finding.is_only_unusual = not _is_unheard_of(reading, finding, max(known))
            finding.is_lasting = finding.is_only_unusual and expected.has_lasted()
            if finding.is_only_unusual and self._is_passing_zero(reading):
                # Not learned either: it would widen the band of every other day.
                why = "its values are passing through zero, and have been below it before"
                verdict(finding, Status.SKIPPED, why)
        return finding

    def _is_stamped_on_load(self, column: str | None) -> bool:
        starts = self._past.values(finding_for(Metric.LATE_START, column).key)
        return bool(starts) and median(starts) >= _STAMPED_FROM

    def _is_passing_zero(self, reading: Reading) -> bool:
        if reading.metric not in (Metric.ZEROS, Metric.SIZE) or reading.column is None:
            return False
        sizes = self._past.values(finding_for(Metric.SIZE, reading.column).key)
        return signed.is_passing_zero(self._given, reading.column, self._past.history, sizes)

    def _is_plainly_quiet(
        self, finding: Finding, rule: Rule, known: list[float], least: float
    ) -> bool:
        """Most numbers are so near to all their earlier values that no band need be worked out."""
        value, lowest = stored_form(finding.value or 0, rule.unit.scale), min(known)
        furthest = max(value - lowest, max(known) - value)
        is_plain = finding.key not in self._given.baseline.excursions and (lowest or not value)
        return bool(is_plain) and furthest < NEARLY_OFF * WARNS_FROM * least

    def _usual(self, finding: Finding, samples: list[Sample], rule: Rule) -> Usual:
        scale = rule.unit.scale
        usual = usual_of(samples, self._past.slot, scale, rule.least / 8, assumes_rhythm=False)
        assert usual is not None
        if scale is Scale.PLAIN:
            usual.value = min(max(usual.value, 0), 1)
        warned = excursions.passed_off(self._given.baseline, finding.key, self._given.season.day)
        usual.lowest, usual.highest = min([usual.lowest, *warned]), max([usual.highest, *warned])
        return usual

    def _chance(self, reading: Reading, usual: Usual, known: list[float]) -> float:
        if reading.metric is Metric.SCATTER:
            return math.log(max(usual.value, 1)) / math.sqrt(reading.rows)
        if reading.metric is Metric.SIZE:  # a few values may all be alike by chance
            scatters = self._past.values(finding_for(Metric.SCATTER, reading.column).key)
            return max(reading.chance or 0, median(scatters or [0]) / math.sqrt(reading.rows))
        if reading.chance is not None:
            return reading.chance
        # A share that has always been zero may yet be one row in as many as have been seen.
        share = max(usual.value, min(max(fmean(known), 1 / self._rows_seen), 0.5))
        return share_noise(share, reading.rows)

    def _least(self, reading: Reading, rule: Rule, known: list[float]) -> tuple[float, str]:
        """The least distance that is a breach, and why that is not just the rule's."""
        least, why = rule.least * self._dilution, ""
        if self._dilution < 1:
            why = f"the default times the {percent(self._dilution)} of its rows that a load brings"
        elif len(known) < WRITES_TO_JUDGE:
            least, why = least * _WHILE_YOUNG, f"{_WHILE_YOUNG} times the default, while it is new"
        if reading.other_gap is not None:
            covered = max(1 - median(known) - reading.other_gap, _LEAST_COVERED)
            return least * covered, f"{percent(least)} of the {percent(covered)} that it covers"
        if rule.if_never and (seldom := rule.if_never + _SELDOM * max(known)) < least:
            least, why = seldom, ""
            if any(known):
                most = f"{_SELDOM} times the most that a good write had, {percent(max(known))}"
                why = f"{in_points(rule.if_never)} and {most}"
        fewest = _FEWEST_ROWS
        if rule.if_never and not any(known):  # in a small write, two are a large share
            fewest = min(fewest, max(fewest - 1, _PLAIN_SHARE * reading.rows))
        if reading.chance is None and fewest / reading.rows > least:
            return fewest / reading.rows, f"{fewest:g} of its {reading.rows:,} rows"
        return least, why

    @cached_property
    def _rows_seen(self) -> float:
        counts = [sample.value for sample in self._past.rows]
        return (max(counts) if self._given.is_total else sum(counts)) or 1

    @cached_property
    def _dilution(self) -> float:
        """The share of the measured rows that one load brings."""
        growth = change.growth_of(self._past) if self._given.is_total else None
        if growth is None:
            return 1
        load = median(sample.value for sample in growth.changes)
        return min(max(load / (self._past.rows[-1].value or 1), _MOST_DILUTED), 1)

    def learning(self, writes: int) -> str:
        given, left = self._given, self.needed - writes
        if given.is_total:
            return "learning until the next write"
        window = given.extent.own_window
        until = given.season.day + left * (window.width if window else DAY)
        return f"learning for {plural(left, 'more write')}, until about {until}"


def _beyond(rule: Rule, usual: Usual, chance: float) -> float:
    """A miss that few rows made by chance is no sign of a longer tail, as one in many rows is."""
    furthest = max(usual.highest, -usual.lowest)
    if rule.unit is not SHARE and furthest:
        return round(min(rule.beyond, 1 + _FURTHER_AT_MOST / furthest), 1)
    if not usual.highest:
        return rule.beyond
    by_chance = min(3 * chance / usual.highest, 1)
    return round(rule.beyond - (rule.beyond - _LEAST_BEYOND) * by_chance, 1)


def _is_loaded_twice(reading: Reading, known: list[float]) -> bool:
    return reading.value >= 0.5 > 1.15 * fmean(sorted(known)[-3:]) and reading.rows > 5


def _grade(
    finding: Finding, expected: Expectation, rule: Rule, least: float, margin: Margin
) -> None:
    show, value = rule.unit.show, finding.value or 0
    above = expected.reach(1, least, margin)
    below = expected.reach(-1, least, margin) if rule.falls_too else None
    finding.baseline, finding.off = expected.level, rule.unit.scale.distance(value, expected.level)
    side, reach = (1, above) if finding.off >= 0 else (-1, below)
    if reach is not None:
        nearer = Margin(*(max(WARNS_FROM * times, 1.01) for times in margin))
        finding.warn = expected.reach(side, WARNS_FROM * least, nearer).distance
        finding.critical = reach.distance
    finding.band = expected.band(below, above)
    words = f"{rule.words.format(show(value))}, against the usual {show(expected.level)}"
    status = graded(abs(finding.off), finding.warn, finding.critical)
    verdict(finding, status, with_band(words, finding, rule.unit))


def _is_unheard_of(reading: Reading, finding: Finding, most: float) -> bool:
    """Whether it is something that healthy data never does. `most` is the most that it has."""
    if reading.metric is Metric.SIZE:
        return abs(finding.off or 0) >= _HUNDREDFOLD
    if reading.metric is Metric.REPEATS and (finding.off or 0) >= _LOADED_TWICE:
        return True
    is_fault = reading.metric in COUNTED and reading.metric is not Metric.ZEROS
    is_all = reading.value == 1 > 2 * most
    return is_fault and (is_all or reading.value >= _UNHEARD_OF * most)
