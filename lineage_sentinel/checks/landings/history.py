"""Enters each landing, and learns the rhythm anew."""

from datetime import datetime

from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.checks.landings import daily, intervals
from lineage_sentinel.checks.landings.learned import deadlines_of, learns_landings
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.landings import Landings, Rhythm
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import HOUR, SECOND
from lineage_sentinel.rootcause import thresholds

_KEPT = 100
_HOUR = int(HOUR.total_seconds())
_WEEK = 7 * 24 * _HOUR


def note_landing(dataset: Name, catalog: Catalog) -> None:
    """Of its newest data, if that is news."""
    at, known = catalog.graph.facts(dataset).fresh_at, catalog.state.landings.get(dataset)
    if at is None or (known and at <= known.last) or not learns_landings(dataset, catalog):
        return
    calendar = deadlines_of(dataset, catalog)
    deadline = calendar.unmet(at, known.last) if calendar and known else None
    is_late = deadline is not None and deadline.due < at
    landings = catalog.state.landings.save(dataset, known or Landings(at))
    is_another = _enter(landings, at, is_late)
    intervals.note_hour(landings, at, catalog.rules.zone)
    if is_another:
        # One odd landing does not undo a rhythm that it has kept to.
        landings.rhythm = _fit(dataset, landings, catalog) or (None if is_late else landings.rhythm)
    if not (landings.rhythm and landings.rhythm.seen):
        watch = catalog.state.sources.get(dataset)
        landings.rhythm = intervals.fit_streak(landings, watch.since if watch else None)


def _enter(landings: Landings, at: datetime, is_late: bool) -> bool:
    """Returns whether it is a landing of its own, and not a further step of the last."""
    gap, second = at - landings.last, int(at.timestamp())
    if gap > thresholds.STREAK_PAUSE:
        landings.streak = 0
    else:
        landings.streak += second - int(landings.last.timestamp())
    landings.last = at
    is_step = gap < thresholds.ONE_LANDING and bool(landings.times) and not is_late
    if is_step and (second - landings.times[-1]) * SECOND < HOUR:
        return False
    landings.times = [*landings.times, second][-_KEPT:]
    landings.late = [late for late in landings.late if late >= landings.times[0]]
    week_ago = [late for late in landings.late if abs(second - late - _WEEK) < _HOUR]
    if is_late and week_ago and week_ago[0] < landings.times[-2]:
        landings.late.remove(week_ago[0])  # it is late at this time every week
    elif is_late:
        landings.late.append(second)
    latest = landings.times[-thresholds.LATE_TO_RELEARN :]
    if latest == landings.late[-thresholds.LATE_TO_RELEARN :]:
        landings.times, landings.late = latest, []  # its schedule has changed
        landings.first_hour, landings.hours = 0, "0"
    return True


def _fit(dataset: Name, landings: Landings, catalog: Catalog) -> Rhythm | None:
    zone, holidays = catalog.rules.zone, holidays_of(dataset, catalog)
    by_day = daily.fit(landings, zone, holidays)
    if by_day and daily.is_one_load_a_day(by_day, landings, zone):
        return by_day
    by_gap = intervals.fit(landings, zone, holidays)
    if by_gap is None:
        return by_day
    by_gap.history = max(by_gap.history, (int(landings.hours, 16).bit_length() - 1) * _HOUR)
    is_a_burst = by_gap.history * SECOND < thresholds.BURST_OF_BUILDS
    return None if is_a_burst and catalog.graph.writers(dataset) else by_gap
