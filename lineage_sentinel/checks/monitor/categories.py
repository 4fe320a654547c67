"""The values of a column that has few: new ones, and ones that always come and did not."""

import math
from collections import Counter
from itertools import chain
from statistics import median
from typing import NamedTuple

from lineage_sentinel.checks import series
from lineage_sentinel.checks.band import Sample, Scale
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.monitor.metrics import Reading
from lineage_sentinel.checks.series import Series
from lineage_sentinel.model.findings import Metric
from lineage_sentinel.model.measurements import ColumnStats, MetricHistory

_PREFIX = "value\t"  # of the key of a value's series, before its column and its label
_MOST_KNOWN = 40  # values of one column
_LEAST_SHARE = 0.03  # of a value that is missed
_NEVER_BY_CHANCE = 9  # rows; where so many are usual, none comes once in 8,000 writes
_STEADY = 0.25  # of its usual share, on its leanest days
_LEAN_DAYS_PASSED_OVER = 0.03
_FEWEST_IN_A_SLOT = 3
_RARE = 0.25  # of the windows, or of a window's rows


class Values(NamedTuple):
    """One column of one write, beside its history. A label is the digest of a value."""

    column: str
    counts: dict[str, int]
    rows: int  # that are not null
    known: dict[str, list[float]]  # each label's share of those, in the earlier writes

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
        shares = chain.from_iterable(self.known.values())
        return len(self.known) > 1 and all(share in (0, 1) for share in shares)

    def vanished(self, past: Series) -> dict[str, float]:
        """With their usual shares."""
        uncounted = (self.rows - sum(self.counts.values())) / self.rows
        least = max(_LEAST_SHARE, _NEVER_BY_CHANCE / self.rows, uncounted / _STEADY)
        absent = (label for label in self.known if label not in self.counts)
        usual = {
            label: _steady_share(past.samples(_key(self.column, label), Scale.PLAIN), past.slot)
            for label in absent
            if max(self.known[label]) >= least
        }
        return {label: share for label, share in usual.items() if share >= least}


def values_of(given: CheckInput, column: str, past: Series) -> Values | None:
    measurement = given.measurement
    stats = measurement.columns.get(column) or ColumnStats()
    rows = (measurement.rows or 0) - (stats.nulls or 0)
    if stats.values is None or rows <= 0:
        return None
    keys = _keys(past.history, column) if past.history.labels == measurement.labels else {}
    known = {label: shares for label, key in keys.items() if any(shares := past.values(key))}
    return Values(column, stats.values, rows, known)


def learn(given: CheckInput, values: Values) -> None:
    history, column = series.history_of(given), values.column
    if history.labels != given.measurement.labels:  # the old labels would never match again
        history.series = {k: v for k, v in history.series.items() if not k.startswith(_PREFIX)}
        history.labels = given.measurement.labels
    keys = _keys(history, column)
    new = values.counts.keys() - keys.keys()
    if keys and new:
        # They were absent from every write that knew the others.
        template = series.values_of(history, next(iter(keys.values())))
        for label in sorted(new):
            zeros = (value if math.isnan(value) else 0 for value in template)
            series.replace(history, _key(column, label), zeros)
    shares = {label: values.counts.get(label, 0) / values.rows for label in sorted({*keys, *new})}
    series.record(given, {_key(column, label): share for label, share in shares.items()})
    absent = [label for label in keys if label not in values.counts]
    absent.sort(key=lambda label: (-sum(values.known.get(label, ())), label))
    for rank, label in enumerate(absent, len(values.counts)):
        if rank >= _MOST_KNOWN or label not in values.known:
            history.series.pop(keys[label], None)
            history.names.pop(label, None)
    if names := given.measurement.columns[column].names:
        history.names |= names
    elif values.counts:
        history.names = {}  # they may no longer be shown


def respelled(windows: list[Values | None]) -> set[int]:
    """The places of the windows in which rare values have taken the place of a common one."""
    seen = Counter(label for values in windows if values for label in values.counts)
    count = sum(values is not None for values in windows)
    common = {label for label in seen if seen[label] >= (1 - _RARE) * count}

    def is_respelled(values: Values) -> bool:
        rare = sum(rows for label, rows in values.counts.items() if seen[label] <= _RARE * count)
        return rare >= _RARE * values.rows and not common <= values.counts.keys()

    return {place for place, values in enumerate(windows) if values and is_respelled(values)}


def accept(given: CheckInput, values: Values) -> None:
    """As if every earlier write had had just these values."""
    learn(given, values)
    history = series.history_of(given)
    for label, key in _keys(history, values.column).items():
        share = values.counts.get(label, 0) / values.rows
        series.replace(history, key, [share] * len(history.times))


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
