"""The rhythm of a dataset that lands every so often, perhaps with rests at night or weekends."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from itertools import pairwise
from statistics import median_low

from lineage_sentinel.checks.landings.daily import SATURDAY
from lineage_sentinel.model.landings import Landings, Rhythm
from lineage_sentinel.model.time import DAY, HOUR
from lineage_sentinel.rootcause import thresholds

_DAY, _HOUR = int(DAY.total_seconds()), int(HOUR.total_seconds())
_HOURS_KEPT = 5 * 7 * 24
_ALL_DAY = 2**24 - 1
_LOOSE, _TIGHT = 0.4, 0.15  # how far a regular gap is from the usual one: under a day, and over
_LONG_GAPS_TO_LEARN = 5
_OWN_WEEKS = 3  # from then on a weekday's rests are its own, and not those of Monday to Friday
_NO_GOOD_GAP = 3  # times the usual one: an outage from before there was a deadline


def note_hour(landings: Landings, at: datetime, zone: tzinfo) -> None:
    local = at.astimezone(zone)
    hour = local.toordinal() * 24 + local.hour
    first = landings.first_hour or hour
    bits = int(landings.hours, 16) | 1 << max(hour - first, 0)
    dropped = max(hour - first - _HOURS_KEPT, 0)
    landings.first_hour, landings.hours = first + dropped, f"{bits >> dropped:x}"


def fit(landings: Landings, zone: tzinfo, holidays: frozenset[date]) -> Rhythm | None:
    times = landings.times
    pairs = [(before, at) for before, at in pairwise(times) if at not in landings.late]
    if len(pairs) < _LONG_GAPS_TO_LEARN:
        return None
    # A little under the middle, as every other gap may be a night.
    rough = sorted(at - before for before, at in pairs)[int(0.4 * len(pairs))]
    is_long = rough > _DAY
    if not is_long and len(pairs) < thresholds.GAPS_TO_LEARN:
        return None
    rests = () if is_long else _rests(landings, rough, holidays)
    clock = WorkingClock(rests, zone, holidays)
    gaps = [at - before for before, at in pairs if not clock.rests_between(before, at)]
    if len(gaps) < (_LONG_GAPS_TO_LEARN if is_long else thresholds.GAPS_TO_LEARN):
        return None
    every = _usual_gap(gaps, _TIGHT if is_long else _LOOSE)
    if every is None or (_DAY * 0.75 < every < _DAY * 1.5):
        return None  # once a day, it has to keep to a time of day
    worst = max(gap for gap in gaps if gap <= _NO_GOOD_GAP * every)
    slack = thresholds.GAP_SLACK.total_seconds()
    leeway = min(every / 2, 3 * _DAY)  # a month is not always as long
    due = max(every + leeway + slack, thresholds.GAP_WORST * worst)
    warn = max(every + (leeway + slack) / 2, worst)
    rhythm = Rhythm(len(gaps) + 1, times[-1] - times[0], worst, int(warn), int(due))
    rhythm.every, rhythm.rests = every, rests
    return rhythm


def fit_streak(landings: Landings, watched_since: datetime | None) -> Rhythm | None:
    """Of a source that has not stopped changing. After a quiet time, it may be one long load."""
    streak = landings.streak
    if watched_since is None or streak < thresholds.STREAK_TO_LEARN.total_seconds():
        return None
    if landings.last - timedelta(seconds=streak) > watched_since + HOUR:
        return None
    pause, due = int(thresholds.STREAK_PAUSE.total_seconds()), min(streak // 3, _HOUR)
    return Rhythm(0, streak, pause, due, due, every=pause)


def _usual_gap(gaps: list[int], tolerance: float) -> int | None:
    usual, enough = median_low(gaps), thresholds.REGULAR_SHARE * len(gaps)
    if sum(abs(gap - usual) <= tolerance * usual for gap in gaps) >= enough:
        return usual
    # However unevenly, it lands within the hour.
    is_busy = sum(gap <= 1.2 * _HOUR for gap in gaps) >= (len(gaps) + enough) / 2
    return _HOUR if is_busy and len(gaps) >= 2 * thresholds.GAPS_TO_LEARN else None


def _rests(landings: Landings, every: int, holidays: frozenset[date]) -> tuple[int, ...]:
    """The hours that lay in a pause on most days like theirs. A pause takes in the hour after it,
    so that a slow start or a change of the clocks is no fault."""
    changed = f"{int(landings.hours, 16):b}"[::-1]
    paused: set[int] = set()
    for pause in re.finditer(f"0{{{int(1.5 * every / _HOUR) + 2},}}", changed):
        paused.update(range(pause.start(), pause.end() + 1))
    votes: list[list[list[bool]]] = [[[] for _ in range(24)] for _ in range(7)]
    for index in range(len(changed)):
        ordinal, hour = divmod(landings.first_hour + index, 24)
        if (day := date.fromordinal(ordinal)) not in holidays:
            votes[day.weekday()][hour].append(index in paused)
    return tuple(_rests_of(weekday, votes) for weekday in range(7))


def _rests_of(weekday: int, votes: list[list[list[bool]]]) -> int:
    is_weekend = weekday >= SATURDAY
    if is_weekend and not any(votes[weekday]):
        return _ALL_DAY  # until one has been seen
    bits = 0
    for hour, seen in enumerate(votes[weekday]):
        if len(seen) < (1 if is_weekend else _OWN_WEEKS):
            seen = [vote for day in votes[:SATURDAY] for vote in day[hour]]
        if 2 * sum(seen) > len(seen):
            bits |= 1 << hour
    return bits


class WorkingClock:
    """It stands still during a dataset's rests, and on holidays."""

    def __init__(self, rests: tuple[int, ...], zone: tzinfo, holidays: frozenset[date]) -> None:
        self._rests, self._zone, self._holidays = rests or (0,) * 7, zone, holidays

    def after(self, since: datetime, seconds: int) -> datetime | None:
        """None if it all but never runs."""
        left = timedelta(seconds=seconds)
        for start, end, is_rest in self._hours(since, since + left + 60 * DAY):
            if not is_rest:
                if start + left <= end:
                    return start + left
                left -= end - start
        return None

    def rests_between(self, start: int, end: int) -> bool:
        if not (any(self._rests) or self._holidays):
            return False
        edges = datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC)
        return any(is_rest for _, _, is_rest in self._hours(*edges))

    def _hours(self, start: datetime, until: datetime) -> Iterator[tuple[datetime, datetime, bool]]:
        start = start.astimezone(UTC)
        while start < until:
            local = start.astimezone(self._zone)
            end = start + HOUR - (local - local.replace(minute=0, second=0, microsecond=0))
            is_rest = self._rests[local.weekday()] >> local.hour & 1
            yield start, end, bool(is_rest) or local.date() in self._holidays
            start = end
