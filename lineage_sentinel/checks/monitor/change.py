"""How much a table that is measured whole has grown. A bad load is lost in its total."""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from lineage_sentinel.checks.band import Margin, Sample, Scale, usual_of
from lineage_sentinel.checks.check import CheckInput, graded, verdict
from lineage_sentinel.checks.expectation import ROWS, Expectation, with_band
from lineage_sentinel.checks.series import Series
from lineage_sentinel.model.findings import MONITOR, Fault, Finding, Metric, Status
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.time import DAY
from lineage_sentinel.rootcause.thresholds import WRITES_TO_JUDGE

_LEAST = math.log(1.7)  # a load that comes twice or by half
_GROWING = 0.8  # of its writes add rows, in a table that is loaded bit by bit
_EARLY = 0.75  # of the usual time between writes; a write so soon may bring only a part of a load


class Growth(NamedTuple):
    changes: list[Sample]  # those that added rows
    every: float  # days
    has_paused: bool  # a good write has added none, or taken some away


def growth_of(past: Series) -> Growth | None:
    """None unless its history shows a table that grows with nearly every write."""
    pairs = list(pairwise(past.totals))
    changes = [Sample(new.day, new.value - old.value, new.slot) for old, new in pairs]
    rises = [change for change in changes if change.value > 0]
    if len(changes) < WRITES_TO_JUDGE - 1 or len(rises) < _GROWING * len(changes):
        return None
    return Growth(rises, median(new.day - old.day for old, new in pairs), rises != changes)


def judge(given: CheckInput, past: Series, margin: Margin) -> Finding:
    finding = Finding(MONITOR, Status.LEARNING, Fault.ROWS, name=Metric.CHANGE.value)
    rows, growth = given.measurement.rows, growth_of(past)
    usual = growth and usual_of(growth.changes, past.slot, Scale.RATIO, 0.1, assumes_rhythm=False)
    if growth is None or usual is None or rows is None or past.rows[-1].day > 0:
        if len(past.totals) < WRITES_TO_JUDGE:
            return verdict(finding, Status.LEARNING, "its growth is judged from its eighth write")
        return verdict(finding, Status.OK, "it does not grow steadily, so only its total is judged")
    last, write = past.rows[-1], given.write
    # A source's write is dated from when it may have changed, but its count is of now.
    days = -last.day + (0 if write.job else (given.measurement.at - write.at) / DAY)
    added, loads = rows - last.value, max(1, round(days / growth.every))
    breach = given.catalog.state.breaches.get((given.dataset, finding.key))
    # Several loads may have come since its last good write. Until a fault is put right, all did.
    others: float = loads - 1
    if breach is None or _was_a_pause(breach):
        others = min(others, max(0, added / usual.value - 1))
    finding.value = added - others * usual.value
    expected = Expectation(given, finding, usual, ROWS, 1 / math.sqrt(usual.value))
    if breach is None:
        # One that has stood still before, and grown again, may do so every night.
        has_paused = growth.has_paused or _has_stood_still(given, finding)
        may_be_short = days < _EARLY * growth.every or (added == 0 and has_paused)
    else:
        may_be_short = added == 0 and loads == 1 and (breach.finding.off or 0) > 0  # it was undone
    below = None if may_be_short and added >= 0 else expected.reach(-1, _LEAST, margin)
    above = expected.reach(1, _LEAST, margin)
    finding.baseline, finding.off = expected.level, finding.value / expected.level - 1
    finding.band, finding.is_only_unusual = expected.band(below, above), True
    finding.is_lasting = expected.has_lasted()
    miss = Scale.RATIO.distance(finding.value, expected.level)
    reach = above if miss > 0 else below
    words = f"{added:+,.0f} rows since its last good write"
    if others:
        words += f", or {finding.value:+,.0f} after {others:.3g} usual loads"
    words = with_band(f"{words}, against the usual {expected.level:+,.0f}", finding, ROWS)
    return verdict(finding, graded(abs(miss), None, reach.distance if reach else None), words)


def _was_a_pause(breach: Breach) -> bool:
    """The loads that a table has missed may never come."""
    return breach.finding.value == 0 or any(cause.is_lateness for cause in breach.causes)


def _has_stood_still(given: CheckInput, finding: Finding) -> bool:
    none = Scale.RATIO.distance(0, 1)
    known = given.baseline.excursions.get(finding.key, ())
    return any(math.isclose(excursion.miss, none, abs_tol=0.01) for excursion in known)
