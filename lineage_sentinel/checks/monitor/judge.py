"""Judges all the numbers that a monitor follows in one write."""

import math
from collections.abc import Iterator
from functools import cached_property
from statistics import fmean, median

from lineage_sentinel.checks import excursions
from lineage_sentinel.checks.band import Margin, Sample, Scale, Usual, share_noise, usual_of
from lineage_sentinel.checks.baselines import HOLIDAY
from lineage_sentinel.checks.check import CheckInput, graded, percent, verdict
from lineage_sentinel.checks.expectation import SHARE, Expectation, with_band
from lineage_sentinel.checks.monitor import categories, change
from lineage_sentinel.checks.monitor.metrics import (
    COUNTED,
    OF_THE_WINDOW,
    RULES,
    Reading,
    Rule,
    readings,
)
from lineage_sentinel.checks.series import FILLING, Series, stored_form
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric, Status
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause.thresholds import NEARLY_OFF, WRITES_TO_JUDGE

BUDGET = 0.001  # of a table's good writes may breach by chance, however many numbers it has
_SELDOM = 8  # times the most that a good write had is a breach, even if that is only a few rows
_WHILE_YOUNG = 1.5  # times the least, while a number's own spread is not known
_LEAST_BEYOND = 1.5  # times the furthest miss of its good writes
_MOSTLY_KNOWN = 0.25  # of a category's rows may usually be in values that are new
_LEAST_COVERED = 0.3  # of its window
TAILS = 1.3  # real numbers stray further than normal ones
WARNS_FROM = 0.6  # of the way to a breach
_FEWEST_ROWS = 2.5  # fewer are strays
_PLAIN_SHARE = 0.05
_UNHEARD_OF = 20  # times the most that a good write had
_HUNDREDFOLD = math.log(30)
_LOADED_TWICE = 0.3
_MOST_DILUTED = 0.02
_MOST_NAMED = 5
_FROM_THE_PAST_ALONE = (
    ". Those are older windows as they stand now: if rows are completed after they land, "
    "accept the baseline"
)
_STAMPED_FROM = 0.95  # of the window; times that always begin so late say when it was loaded
_FURTHER_AT_MOST = math.log(4)  # than the furthest good write, for a size
_NOT_A_CATEGORY = "its values are not a fixed few"


def margin_for(numbers: int) -> Margin:
    sigmas = round(math.sqrt(2 * math.log(max(numbers, 1) / BUDGET)), 1)
    return Margin(typical=round(TAILS * sigmas, 1), chance=sigmas, furthest=2)


def finding_for(metric: Metric, column: str | None) -> Finding:
    fault = RULES[metric].fault if metric in RULES else Fault.VALUES
    return Finding(MONITOR, Status.LEARNING, fault, column, metric.value)


def is_stated(contract: Contract, metric: str | None, column: str | None) -> bool:
    """A check that the contract states, or removes, has the last word on its own ground."""
    if metric == Metric.NULLS and not contract.monitors("null_rate"):
        named = contract.null_rate.columns if contract.null_rate else ()
        return not named or (column or "").lower() in map(str.lower, named)
    if metric == Metric.CHANGE:
        return not contract.monitors("volume")
    return metric == Metric.REPEATS and not contract.monitors("duplicates")


class Monitor:
    def __init__(self, given: CheckInput) -> None:
        self._given = given
        self._past = Series(given)
        # A whole table is mostly the rows of its last reading, so one of those is enough.
        self._needed = 1 if given.is_total else WRITES_TO_JUDGE

    def of_total(self) -> Iterator[Finding]:
        given = self._given
        if is_stated(given.catalog.contract(given.dataset), Metric.CHANGE, None):
            return
        if given.is_total and not given.is_rebuild and given.measurement.rows is not None:
            yield self._tempered(change.judge(given, self._past, margin_for(1)))

    def of_columns(self) -> Iterator[Finding]:
        given = self._given
        contract = given.catalog.contract(given.dataset)
        found = [r for r in readings(given) if not is_stated(contract, r.metric, r.column)]
        each = (categories.values_of(given, c, self._past) for c in given.measurement.columns)
        columns = [values for values in each if values is not None]
        margin = margin_for(len(found) + len(columns))
        for reading in found:
            yield self._tempered(self._judged(reading, margin))
        for values in columns:
            yield from map(self._tempered, self._of_category(values, margin))

    def _judged(self, reading: Reading, margin: Margin) -> Finding:
        finding, rule = finding_for(reading.metric, reading.column), RULES[reading.metric]
        finding.value, known = reading.value, self._past.values(finding.key)
        if len(known) < self._needed:
            words = rule.words.format(rule.unit.show(reading.value))
            return verdict(finding, Status.LEARNING, f"{words}; {self._learning(len(known))}")
        if reading.metric in OF_THE_WINDOW and self._is_stamped_on_load(reading.column):
            return verdict(finding, Status.OK, "its times say when a window was loaded")
        least = self._least(reading, rule, known)
        if self._given.is_brief and self._is_plainly_quiet(finding, rule, known, least):
            return verdict(finding, Status.OK, "")
        samples = self._past.samples(finding.key, rule.unit.scale)
        usual = self._usual(finding, samples, rule)
        chance = self._chance(reading, usual, known) * math.sqrt(self._dilution)
        expected = Expectation(self._given, finding, usual, rule.unit, chance)
        margin = margin._replace(furthest=_beyond(rule, usual, chance))
        _grade(finding, expected, rule, least, margin)
        if reading.metric is Metric.REPEATS and _is_loaded_twice(reading, known):
            finding.status = Status.CRITICAL
            finding.detail += ". Half, which no good write came near, is a breach in any band"
        if finding.is_off:
            finding.is_only_unusual = not _is_unheard_of(reading, finding, max(known))
            finding.is_lasting = finding.is_only_unusual and expected.has_lasted()
        return finding

    def _is_stamped_on_load(self, column: str | None) -> bool:
        starts = self._past.values(finding_for(Metric.LATE_START, column).key)
        return bool(starts) and median(starts) >= _STAMPED_FROM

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

    def _least(self, reading: Reading, rule: Rule, known: list[float]) -> float:
        """The least distance that is a breach."""
        least = rule.least * self._dilution
        if len(known) < WRITES_TO_JUDGE:
            least *= _WHILE_YOUNG
        if reading.other_gap is not None:
            return least * max(1 - median(known) - reading.other_gap, _LEAST_COVERED)
        if rule.if_never:
            least = min(least, rule.if_never + _SELDOM * max(known))
        if reading.chance is not None:
            return least
        fewest = _FEWEST_ROWS
        if rule.if_never and not any(known):  # in a small write, two are a large share
            fewest = min(fewest, max(fewest - 1, _PLAIN_SHARE * reading.rows))
        return max(least, fewest / reading.rows)

    def _of_category(self, values: categories.Values, margin: Margin) -> Iterator[Finding]:
        given = self._given
        writes = max(map(len, values.known.values()), default=0)
        new = self._judged(values.share_of_new(given.measurement.rows or 1), margin)
        gone = finding_for(Metric.VANISHED, values.column)
        if writes < self._needed or values.take_turns():
            is_category = values.counts and not values.take_turns()
            status = Status.LEARNING if is_category else Status.OK
            why = self._learning(writes) if is_category else _NOT_A_CATEGORY
            yield verdict(finding_for(Metric.NEW_VALUES, values.column), status, why)
            yield verdict(gone, status, why)
            return
        self._name(new, values.new)
        if (new.baseline or 0) > _MOSTLY_KNOWN:
            verdict(new, Status.OK, _NOT_A_CATEGORY)
        yield new
        vanished = values.vanished(self._past)
        gone.value, gone.baseline = 0, sum(vanished.values())
        if not vanished or self._was_expected(gone):
            yield verdict(gone, Status.OK, "every value that always comes is there")
            return
        gone.off, gone.is_only_unusual = -gone.baseline, True
        expected = Expectation(given, gone, Usual(gone.baseline, []), SHARE)
        gone.band, gone.is_lasting = expected.band(None, None), expected.has_lasted()
        count, share = plural(len(vanished), "value"), percent(gone.baseline)
        seen = plural(writes, "good write")
        words = f"no row has {count} that made up {share} of the rows, steadily, in {seen}"
        self._name(verdict(gone, Status.CRITICAL, words), sorted(vanished))
        yield gone

    def _was_expected(self, finding: Finding) -> bool:
        misses = excursions.expected(self._given.baseline, finding.key, self._given.season.day)
        return any(-1.25 * miss >= (finding.baseline or 0) for miss in misses)

    def _name(self, finding: Finding, labels: list[str]) -> None:
        given = self._given
        if not (finding.is_off and given.catalog.contract(given.dataset).show_values):
            return
        own = given.measurement.columns[finding.column or ""].names or {}
        known = self._past.history.names | own
        if names := sorted(known[label] for label in labels if label in known):
            finding.categories = tuple(names[:_MOST_NAMED])
            finding.detail = f"{', '.join(map(repr, finding.categories))}: {finding.detail}"

    def _tempered(self, finding: Finding) -> Finding:
        """A write that is unlike all that the bands know cannot be blamed for being unusual."""
        given, past = self._given, self._past
        if not finding.is_off:
            return finding
        left = WRITES_TO_JUDGE - past.history.slots.count(FILLING)
        if finding.is_only_unusual and past.slot == FILLING and left > 0:
            why = f"learning what an unfinished window holds, for {plural(left, 'more write')}"
            return verdict(finding, Status.LEARNING, f"{finding.detail}; {why}")
        if finding.name == Metric.REPEATS and finding.column and self._is_of_many_windows:
            return verdict(finding, Status.SKIPPED, "a key may come once in each of its windows")
        if finding.status is not Status.CRITICAL:
            return finding
        if finding.is_only_unusual and self._is_unlike:
            finding.status = Status.WARN
            finding.detail += f". Only a warning, since {self._is_unlike}"
        elif given.baseline.last_good is None and given.baseline.filled_for:
            finding.detail += _FROM_THE_PAST_ALONE
        return finding

    @property
    def _is_of_many_windows(self) -> bool:
        given = self._given
        return given.is_rebuild or (not given.is_total and self._past.is_other_width)

    @cached_property
    def _is_unlike(self) -> str:
        given = self._given
        if given.season.weekday == HOLIDAY:
            return "it is a holiday"
        if self._is_of_many_windows or given.lacks_shares:
            return "it is not of one whole window"
        return ""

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

    def _learning(self, writes: int) -> str:
        given, left = self._given, self._needed - writes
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
    return is_fault and reading.value >= _UNHEARD_OF * most
