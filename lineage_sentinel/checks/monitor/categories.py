"""The values of a column that has few: new ones, and ones that always come and did not."""

import math
from statistics import median
from typing import NamedTuple

from lineage_sentinel.checks import series
from lineage_sentinel.checks.band import Sample, Scale
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.monitor.metrics import Reading
from lineage_sentinel.checks.series import Series
from lineage_sentinel.model.findings import Metric
from lineage_sentinel.model.measurements import MetricHistory

_PREFIX = "value\t"  # of the key of a value's series, before its column and its label
_MOST_KNOWN = 40  # values of one column
_LEAST_SHARE = 0.03  # of a value that is missed
_NEVER_BY_CHANCE = 9  # rows; where so many are usual, none comes once in 8,000 writes
_STEADY = 0.25  # of its usual share, on its leanest days
_LEAN_DAYS_PASSED_OVER = 0.03
_FEWEST_IN_A_SLOT = 3


class Values(NamedTuple):
    """One column of one write, beside its history. A label is a value, or a digest of one."""

    column: str
    counts: dict[str, int]
    rows: int  # that are not null
    known: dict[str, list[Sample]]  # each label's share of those, in the earlier writes

    @property
    def new(self) -> list[str]:
        return [label for label in self.counts if label not in self.known]

    def share_of_new(self, all_rows: int) -> Reading:
        """With the values that are too rare to have been counted. In a first write, only those."""
        known = self.known or self.counts
        familiar = sum(rows for label, rows in self.counts.items() if label in known)
        return Reading(Metric.NEW_VALUES, self.column, (self.rows - familiar) / all_rows, all_rows)

    def take_turns(self) -> bool:
        """Whether each write has one value, but not always the same, as a month's name does."""
        shares = (sample.value for samples in self.known.values() for sample in samples)
        return len(self.known) > 1 and all(share in (0, 1) for share in shares)

    def vanished(self, slot: str) -> dict[str, float]:
        """With their usual shares."""
        uncounted = (self.rows - sum(self.counts.values())) / self.rows
        absent = (label for label in self.known if label not in self.counts)
        usual = {label: _steady_share(self.known[label], slot) for label in absent}
        least = max(_LEAST_SHARE, _NEVER_BY_CHANCE / self.rows, uncounted / _STEADY)
        return {label: share for label, share in usual.items() if share >= least}


def values_of(given: CheckInput, column: str, past: Series) -> Values | None:
    measurement = given.measurement
    stats = measurement.columns[column]
    rows = (measurement.rows or 0) - (stats.nulls or 0)
    if stats.values is None or rows <= 0:
        return None
    keys = _keys(past.history, column) if past.history.labels == measurement.labels else {}
    each = ((label, past.samples(key, Scale.PLAIN)) for label, key in keys.items())
    known = {label: samples for label, samples in each if any(s.value for s in samples)}
    return Values(column, stats.values, rows, known)


def learn(given: CheckInput, values: Values) -> None:
    history, column = series.history_of(given), values.column
    if history.labels != given.measurement.labels:  # the old labels would never match again
        history.series = {k: v for k, v in history.series.items() if not k.startswith(_PREFIX)}
        history.labels = given.measurement.labels
    keys = _keys(history, column)
    if keys:
        # It was absent from every write that knew the others.
        template = series.values_of(history, next(iter(keys.values())))
        for label in values.counts.keys() - keys.keys():
            zeros = (value if math.isnan(value) else 0 for value in template)
            series.replace(history, _key(column, label), zeros)
    labels = sorted({*keys, *values.counts})
    shares = {_key(column, label): values.counts.get(label, 0) / values.rows for label in labels}
    series.record(given, shares)
    totals = {key: sum(v for v in series.values_of(history, key) if v > 0) for key in shares}
    for rank, key in enumerate(sorted(totals, key=totals.__getitem__, reverse=True)):
        if rank >= _MOST_KNOWN or not totals[key]:
            history.series.pop(key, None)


def forget(given: CheckInput, column: str) -> None:
    history = series.history_of(given)
    for key in _keys(history, column).values():
        del history.series[key]


def _steady_share(samples: list[Sample], slot: str) -> float:
    """Zero unless it comes every time, or every time but in slots that never have it."""
    has_it = {sample.slot for sample in samples if sample.value}
    own = sum(sample.slot == slot for sample in samples)
    if slot not in has_it and own:
        return 0
    if own >= _FEWEST_IN_A_SLOT:
        samples = [sample for sample in samples if sample.slot in has_it]
    shares = sorted(sample.value for sample in samples)
    usual, leanest = median(shares), shares[int(_LEAN_DAYS_PASSED_OVER * len(shares))]
    return usual if leanest >= _STEADY * usual else 0


def _key(column: str, label: str) -> str:
    return f"{_PREFIX}{column}\t{label}"


def _keys(history: MetricHistory, column: str) -> dict[str, str]:
    """By label."""
    prefix = _key(column, "")
    return {key.removeprefix(prefix): key for key in history.series if key.startswith(prefix)}
