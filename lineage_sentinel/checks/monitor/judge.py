"""Judges all the numbers that a monitor follows in one write."""

from collections.abc import Iterator
from functools import cached_property

from lineage_sentinel.checks import excursions
from lineage_sentinel.checks.band import Margin, Usual
from lineage_sentinel.checks.baselines import HOLIDAY
from lineage_sentinel.checks.check import CheckInput, percent, verdict
from lineage_sentinel.checks.expectation import SHARE, Expectation
from lineage_sentinel.checks.monitor import categories, change
from lineage_sentinel.checks.monitor.metrics import (
    readings,
)
from lineage_sentinel.checks.monitor.numbers import Numbers, finding_for, margin_for
from lineage_sentinel.checks.series import FILLING, Series
from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.model.findings import Finding, Metric, Status
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause.thresholds import WRITES_TO_JUDGE

_MOSTLY_KNOWN = 0.25  # of a category's rows may usually be in values that are new
_MOST_NAMED = 5
_FROM_THE_PAST_ALONE = (
    ". Those are older windows as they stand now: if rows are completed after they land, "
    "accept the baseline"
)
_NOT_A_CATEGORY = "its values are not a fixed few"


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
        self._numbers = Numbers(given, self._past)

    def of_total(self) -> Iterator[Finding]:
        given = self._given
        if is_stated(given.contract, Metric.CHANGE, None):
            return
        if given.is_total and not given.is_rebuild and given.measurement.rows is not None:
            yield self._tempered(change.judge(given, self._past, margin_for(1)))

    def of_columns(self) -> Iterator[Finding]:
        given = self._given
        contract = given.contract
        found = [r for r in readings(given) if not is_stated(contract, r.metric, r.column)]
        each = (categories.values_of(given, c, self._past) for c in given.measurement.columns)
        columns = [values for values in each if values is not None]
        margin = margin_for(len(found) + len(columns))
        for reading in found:
            yield self._tempered(self._numbers.judged(reading, margin))
        for values in columns:
            yield from map(self._tempered, self._of_category(values, margin))

    def _of_category(self, values: categories.Values, margin: Margin) -> Iterator[Finding]:
        given = self._given
        writes = max(map(len, values.known.values()), default=0)
        new = self._numbers.judged(values.share_of_new(given.measurement.rows or 1), margin)
        gone = finding_for(Metric.VANISHED, values.column)
        if writes < self._numbers.needed or values.take_turns():
            is_category = values.counts and not values.take_turns()
            status = Status.LEARNING if is_category else Status.OK
            why = self._numbers.learning(writes) if is_category else _NOT_A_CATEGORY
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
        if not (finding.is_off and given.contract.show_values):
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
