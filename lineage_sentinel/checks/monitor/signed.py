"""Numbers that pass through zero, such as a temperature or a delay in whole minutes.

There a zero is a reading like its neighbours, and a size near zero says nothing about units.
"""

import math

from lineage_sentinel.checks import series
from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.model.measurements import MetricHistory

_LEAST_NEGATIVE = 0.25  # of a write's rows; refunds among sales are fewer
_LEAST_ONES = 0.04  # of a write's rows
_MOST_ONES = 0.9  # more are a placeholder
_LEAST_NEARER = math.log(2)  # than its largest size
_MOST_ZEROS = 3  # times the rows at 1 and -1


def learn(given: CheckInput, column: str) -> None:
    """It is kept for good, since winter is further back than any baseline."""
    stats, history = given.measurement.columns[column], series.history_of(given)
    is_signed = stats.negatives > _LEAST_NEGATIVE * (given.measurement.rows or 0)
    if is_signed and column not in history.signed:
        history.signed = sorted([*history.signed, column])


def is_passing_zero(
    given: CheckInput, column: str, history: MetricHistory, sizes: list[float]
) -> bool:
    """`sizes` are those of its good writes, as logarithms."""
    stats, rows = given.measurement.columns[column], given.measurement.rows or 0
    if column not in history.signed or stats.size is None or not sizes:
        return False
    # One that has been this near all along has shown how many zeros it has.
    has_come_near = stats.size <= max(sizes) - _LEAST_NEARER
    least_ones = max(_LEAST_ONES * rows, (stats.zeros or 0) / _MOST_ZEROS)
    return has_come_near and least_ones <= stats.ones <= _MOST_ONES * rows
