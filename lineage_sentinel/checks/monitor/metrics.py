"""Each number that a monitor follows in a column: how it is read, and how far it must move."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from lineage_sentinel.checks.check import CheckInput
from lineage_sentinel.checks.expectation import FACTOR, SHARE, SIZE, Unit
from lineage_sentinel.model.findings import Fault, Metric
from lineage_sentinel.model.measurements import ColumnStats


class Rule(NamedTuple):
    """`least` and `if_never` are distances from the usual level, in the unit's scale."""

    fault: Fault
    unit: Unit
    words: str  # with {} for the value
    least: float  # that is a breach, however steady the number has been
    if_never: float | None = None  # likewise, in a column whose good writes never had such a row
    beyond: float = 3  # times the furthest miss of its good writes
    falls_too: bool = False


# fmt: off
RULES = {
    Metric.REPEATS: Rule(Fault.DUPLICATES, SHARE, "{} of rows repeat another", 0.15, 0.02),
    Metric.NULLS: Rule(Fault.NULLS, SHARE, "{} null", 0.20, 0.001),
    Metric.BLANKS: Rule(Fault.NULLS, SHARE, "{} blank", 0.20, 0.01),
    Metric.ZEROS: Rule(Fault.VALUES, SHARE, "{} zero", 0.15, 0.05),
    Metric.NANS: Rule(Fault.NULLS, SHARE, "{} NaN or infinite", 0.20, 0.001),
    Metric.EPOCH: Rule(Fault.VALUES, SHARE, "{} in 1970, or before 1901", 0.10, 0.001),
    Metric.OUTSIDE: Rule(Fault.VALUES, SHARE, "{} outside the window", 0.30, 0.10),
    Metric.NEW_VALUES: Rule(Fault.VALUES, SHARE, "{} in values not seen before", 0.30),
    Metric.SIZE:
        Rule(Fault.VALUES, SIZE, "its typical size is {}", math.log(2.5), falls_too=True),
    Metric.SCATTER: Rule(Fault.VALUES, FACTOR, "its sizes typically differ by {}", math.log(1.8)),
    # The least of these two is a share of the time that the column usually covers.
    Metric.LATE_START:
        Rule(Fault.ROWS, SHARE, "its times begin {} into the window", 0.30, beyond=1.5),
    Metric.GAP: Rule(Fault.ROWS, SHARE, "its times end {} of the window early", 0.27, beyond=1.5),
}
# fmt: on
COUNTED = {
    Metric.REPEATS: "repeats",
    Metric.NULLS: "nulls",
    Metric.BLANKS: "blanks",
    Metric.ZEROS: "zeros",
    Metric.NANS: "nans",
    Metric.EPOCH: "epoch",
    Metric.OUTSIDE: "outside",
}
OF_THE_WINDOW = (Metric.OUTSIDE, Metric.LATE_START, Metric.GAP)


class Reading(NamedTuple):
    metric: Metric
    column: str | None
    value: float
    rows: int  # that it is of
    chance: float | None = None  # its sampling noise, unless it is a share of the rows
    other_gap: float | None = None  # for a gap at one end of the window, that at the other


def readings(given: CheckInput) -> Iterator[Reading]:
    """All but those of categories, which take a history to read."""
    for column in (None, *given.measurement.columns):
        yield from readings_of(given, column)


def readings_of(given: CheckInput, column: str | None) -> Iterator[Reading]:
    measurement, rows = given.measurement, given.measurement.rows
    stats = measurement.columns[column] if column else ColumnStats(repeats=measurement.repeats)
    if not rows:
        return
    for metric, field in COUNTED.items():
        if (count := getattr(stats, field)) is not None:
            yield Reading(metric, column, min(count / rows, 1), rows)
    sized = rows - sum(count or 0 for count in (stats.nulls, stats.zeros, stats.nans))
    if stats.size is not None and stats.scatter is not None and sized > 0:
        chance = stats.scatter / math.sqrt(sized)
        yield Reading(Metric.SIZE, column, math.exp(stats.size), sized, chance)
        yield Reading(Metric.SCATTER, column, math.exp(min(stats.scatter, 50)), sized, chance)
    if stats.first is not None and stats.last is not None:
        timed = rows - sum(count or 0 for count in (stats.nulls, stats.outside))
        chance, age = 2 / max(timed, 1), given.age or 1
        end = age if stats.last <= age < 1 else 1  # nothing later than the write was due
        before, after = max(stats.first, 0), max(end - stats.last, 0)
        yield Reading(Metric.LATE_START, column, before, timed, chance, after)
        yield Reading(Metric.GAP, column, after, timed, chance, before)
