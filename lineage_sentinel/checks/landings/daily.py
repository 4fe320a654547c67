"""The rhythm of a dataset that lands at one time of day: daily, on some weekdays, or weekly."""

from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from statistics import median, median_low
from typing import NamedTuple

from lineage_sentinel.model.landings import Landings, Rhythm
from lineage_sentinel.model.time import DAY, HOUR
from lineage_sentinel.rootcause import thresholds

SATURDAY = 5
_DAY, _HOUR = int(DAY.total_seconds()), int(HOUR.total_seconds())
_NEAR = 3 * _HOUR  # of its time, for a landing to be on time
_NEAR_AMONG_MANY = 2 * _HOUR // 3  # where landings at other times could be near by chance
_FURTHEST = 6 * _HOUR  # a landing further off than this is no late or early one, but another
_LONG_LOAD_STEP = _HOUR + 600
_LONGEST_WAIT = 12 * _HOUR
_LONG_OUTAGE = 4 * _DAY
_DAYS_USED = 28
_WEEKS_USED = 4  # for whether a weekday counts
_ODD_WEEKS = 3  # before a week other than Monday to Friday is believed


class _Landing(NamedTuple):
    day: date  # whose usual time it is nearest to
    offset: int  # from that time
    is_late: bool


def fit(landings: Landings, zone: tzinfo, holidays: frozenset[date]) -> Rhythm | None:
    times = landings.times
    if len(times) < thresholds.WEEKS_TO_LEARN or times[-1] - times[0] < 3.5 * _DAY:
        return None
    local = {at: datetime.fromtimestamp(at, zone).replace(tzinfo=None) for at in times}
    clock = _usual_clock([local[at] for at in times if at not in landings.late])
    placed = {at: _placed(local[at], clock, at in landings.late) for at in times}
    nearest = {one.day: one for one in sorted(placed.values(), key=lambda one: -abs(one.offset))}
    near = _NEAR_AMONG_MANY if _has_others(times, len(nearest)) else _NEAR
    on_time = {day for day, one in nearest.items() if abs(one.offset) <= near and not one.is_late}
    missed, outages = _missed_days(landings, placed)
    span = _days_from(min(nearest), max(nearest) + DAY)
    ordinary = [day for day in span if day not in holidays and day not in outages]
    days = _weekdays(ordinary, on_time | {one.day for one in placed.values() if one.is_late})
    due = [
        day for day in ordinary if day.weekday() in days and (day in on_time or day not in missed)
    ]
    due = due[-_DAYS_USED:]
    kept = [day for day in due if day in on_time]
    enough = thresholds.WEEKS_TO_LEARN if len(days) == 1 else thresholds.DAYS_TO_LEARN
    is_loose = any(abs(nearest[day].offset) > 1.5 * _HOUR for day in kept)
    enough *= 2 if near != _NEAR or is_loose else 1
    if len(kept) < enough or len(kept) < thresholds.REGULAR_SHARE * len(due):
        return None
    if len(on_time) > len(span) / 7 * (len(days) + 1) or len(nearest) > 2 * len(on_time | missed):
        return None  # most of its landings are not on those days, or not at that time
    good = (nearest[day] for day in due if day in nearest and not nearest[day].is_late)
    offsets = [one.offset for one in good if abs(one.offset) <= _FURTHEST]
    return _with_margins(offsets, clock, days, times[-1] - times[0])


def is_one_load_a_day(rhythm: Rhythm, landings: Landings, zone: tzinfo) -> bool:
    """However many steps that load takes."""
    local = (datetime.fromtimestamp(at, zone).replace(tzinfo=None) for at in landings.times)
    near = [abs(_placed(at, rhythm.clock or 0, False).offset) <= _NEAR for at in local]
    return sum(near) >= thresholds.REGULAR_SHARE * len(near)


def _has_others(times: list[int], days: int) -> bool:
    """Beside one a day. The steps of a long load are an hour apart, and count as one."""
    loads = 1 + sum(at - before > _LONG_LOAD_STEP for before, at in pairwise(times))
    return loads > days + max(1, days / 4)


def _with_margins(offsets: list[int], clock: int, days: tuple[int, ...], history: int) -> Rhythm:
    """The least margin also covers a loader whose clock changes when the project's does not."""
    worst, spread = max(0, *offsets), median(map(abs, offsets))
    least = thresholds.LANDING_MARGIN.total_seconds()
    due = max(2 * least, thresholds.LANDING_WORST * worst, thresholds.START_MARGIN_SPREADS * spread)
    rhythm = Rhythm(
        len(offsets), history, worst, int(max(least, worst)), int(min(due, _LONGEST_WAIT))
    )
    rhythm.clock, rhythm.days = clock, days
    rhythm.early = min(max(_FURTHEST, rhythm.due, _HOUR - min(offsets)), _DAY - rhythm.due)
    return rhythm


def _usual_clock(times: list[datetime]) -> int:
    """The middle of the landings around the hour that the most days have one near."""
    seconds = [(at.date(), _seconds(at)) for at in times] or [(date.min, 0)]

    def days_near(hour: int) -> tuple[int, int]:
        offsets = [(day, abs(_apart(at, hour * _HOUR))) for day, at in seconds]
        near = [(day, offset) for day, offset in offsets if offset <= _HOUR]
        return len({day for day, _ in near}), -sum(offset for _, offset in near)

    busiest = max(sorted({round(at / _HOUR) for _, at in seconds}), key=days_near) * _HOUR
    offsets = [_apart(at, busiest) for _, at in seconds]
    middle = median_low(offset for offset in offsets if abs(offset) <= 2 * _HOUR)
    return (busiest + middle) % _DAY // 60 * 60


def _seconds(at: datetime) -> int:
    return int((at - datetime.combine(at, time.min)).total_seconds())


def _apart(seconds: int, clock: int) -> int:
    return (seconds - clock + _DAY // 2) % _DAY - _DAY // 2


def _placed(at: datetime, clock: int, is_late: bool) -> _Landing:
    offset = _apart(_seconds(at), clock)
    return _Landing((at - timedelta(seconds=offset)).date(), offset, is_late)


def _missed_days(landings: Landings, placed: dict[int, _Landing]) -> tuple[set[date], set[date]]:
    """The days of the faults that it has had, and those of the long ones."""
    missed, outages = set(), set()
    for before, at in pairwise(landings.times):
        if placed[at].is_late:
            days = _days_from(placed[before].day + DAY, placed[at].day + DAY)
            missed.update(days)
            if at - before > _LONG_OUTAGE:
                outages.update(days)
    return missed, outages


def _weekdays(span: list[date], landed: set[date]) -> tuple[int, ...]:
    """A weekend that has not been seen yet does not count."""
    seen = {
        weekday: [day in landed for day in span if day.weekday() == weekday][-_WEEKS_USED:]
        for weekday in range(7)
    }
    days = [day for day, hits in seen.items() if any(hits[-2:]) and 2 * sum(hits) >= len(hits)]
    if all(day in days or not seen[day] for day in range(SATURDAY)):
        return tuple(sorted({*days, *range(SATURDAY)}))
    return tuple(day for day in days if sum(seen[day]) >= _ODD_WEEKS)


def _days_from(first: date, end: date) -> list[date]:
    return [first + number * DAY for number in range((end - first).days)]
