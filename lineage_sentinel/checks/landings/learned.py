"""A rhythm as deadlines, and in words."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from lineage_sentinel.checks.baselines import WEEKDAYS, holidays_of
from lineage_sentinel.checks.freshness import CHECK, KEY, Calendar, Deadline, calendar_of
from lineage_sentinel.checks.landings.daily import SATURDAY
from lineage_sentinel.checks.landings.intervals import WorkingClock
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.landings import Landings, Rhythm
from lineage_sentinel.model.measurements import METADATA, WAREHOUSE
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, SECOND, show_duration, show_time
from lineage_sentinel.model.words import plural
from lineage_sentinel.rootcause import thresholds

_LOADS_SEEN = 15
_WEEK_SEEN = 8 * DAY
_EVERY_WEEKDAY_SEEN = 5.5 * DAY


class LearnedCalendar(NamedTuple):
    """Answers what a `Calendar` does. Nothing falls due after a landing that has been missed."""

    rhythm: Rhythm
    zone: tzinfo
    holidays: frozenset[date]
    is_trickle: bool = False

    def next_deadline(self, after: datetime, fresh_at: datetime | None) -> Deadline | None:
        """The one that the last landing has yet to meet, even if that has passed."""
        return self.unmet(after, fresh_at)

    def unmet(self, now: datetime, fresh_at: datetime | None) -> Deadline | None:
        rhythm, last = self.rhythm, fresh_at or now
        if rhythm.every is None:
            usual = self._usual_after(last)
            start, due, warn = (
                usual + n * SECOND for n in (-rhythm.early, rhythm.due, rhythm.warn)
            )
            return Deadline(start, due, warn)
        clock = WorkingClock(rhythm.rests, self.zone, self.holidays)
        latest = clock.after(last, rhythm.due)
        warns = clock.after(last, rhythm.warn)
        return Deadline(last + timedelta.resolution, latest, warns) if latest else None

    def judge(self, now: datetime, fresh_at: datetime | None) -> Finding:
        deadline, status = self.unmet(now, fresh_at), Status.OK
        if deadline is not None and (deadline.warn or deadline.due) <= now:
            status = Status.CRITICAL if deadline.due <= now else Status.WARN
        return self.finding(status, fresh_at)

    def is_past_its_time(self, now: datetime, last: datetime) -> bool:
        """Whether it has usually landed again by now."""
        if self.rhythm.every is None:
            return self._usual_after(last) <= now
        clock = WorkingClock(self.rhythm.rests, self.zone, self.holidays)
        usual = clock.after(last, self.rhythm.every)
        return usual is not None and usual <= now

    def finding(self, status: Status, fresh_at: datetime | None) -> Finding:
        finding = Finding(CHECK, status, Fault.LATE, detail=self.terms)
        if fresh_at and (deadline := self.unmet(fresh_at, fresh_at)):
            last, due = show_time(fresh_at, self.zone), show_time(deadline.due, self.zone)
            finding.detail = f"last written {last}; expected by {due}: {self.terms}"
            is_unsure = self.is_trickle or self._is_young(deadline.due)
            is_missed = status is Status.CRITICAL
            finding.is_only_unusual = (is_missed and is_unsure) or status is Status.WARN
            if is_missed and self.is_trickle:
                finding.detail += "; it gains only a few rows at a time, and may have had none"
        return finding

    @property
    def terms(self) -> str:
        rhythm = self.rhythm
        worst, due = show_duration(rhythm.worst * SECOND), show_duration(rhythm.due * SECOND)
        if rhythm.every is None:
            usual = f"{_days_in_words(rhythm.days)} at about {self._clock:%H:%M} {self.zone}"
            seen = f"the latest of {rhythm.seen} good landings was {worst} after that"
            return f"it lands {usual}, {seen}, and it is given {due}"
        if not rhythm.seen:
            seen = f"it changed at least every {worst} for {show_duration(rhythm.history * SECOND)}"
            return f"{seen}, and is given {due}"
        seen = f"the longest of {rhythm.seen - 1} good gaps was {worst}"
        usual = f"it lands about every {show_duration(rhythm.every * SECOND)}"
        return f"{usual}, {seen}, and it is given {due}{_rests_in_words(rhythm.rests)}"

    @property
    def _clock(self) -> time:
        return time(*divmod((self.rhythm.clock or 0) // 60, 60))

    def _usual_after(self, last: datetime) -> datetime:
        """The first usual time that a landing then does not count for."""
        day = last.astimezone(self.zone).date()
        while True:
            usual = datetime.combine(day, self._clock, self.zone).astimezone(UTC)
            counts = day.weekday() in self.rhythm.days and day not in self.holidays
            if counts and usual - self.rhythm.early * SECOND > last:
                return usual
            day += DAY

    def _is_young(self, due: datetime) -> bool:
        """It may yet turn out to rest at this hour, or on this weekday."""
        history = self.rhythm.history * SECOND
        if self.rhythm.every is None:
            return history < _EVERY_WEEKDAY_SEEN
        is_weekend = due.astimezone(self.zone).weekday() >= SATURDAY
        enough = _WEEK_SEEN if is_weekend else thresholds.RHYTHM_IS_YOUNG
        return history < enough


def learns_landings(dataset: Name, catalog: Catalog) -> bool:
    """A view has none of its own."""
    is_monitored = catalog.contract(dataset).monitors(CHECK)
    return is_monitored and not catalog.graph.facts(dataset).is_view


def deadlines_of(dataset: Name, catalog: Catalog) -> Calendar | LearnedCalendar | None:
    """The stated ones, or else the learned ones."""
    landings = catalog.state.landings.get(dataset)
    if landings is None or landings.rhythm is None or not learns_landings(dataset, catalog):
        return calendar_of(dataset, catalog)
    if catalog.graph.facts(dataset).is_dropped:
        return None
    zone, holidays = catalog.rules.zone, holidays_of(dataset, catalog)
    return LearnedCalendar(landings.rhythm, zone, holidays, _is_trickle(dataset, catalog))


def _is_trickle(dataset: Name, catalog: Catalog) -> bool:
    """A loader that finds nothing new leaves no trace, so it looks like one that has stalled."""
    if catalog.graph.writers(dataset):
        return False
    for source in (WAREHOUSE, METADATA):
        baseline = catalog.state.baselines.get((dataset, source))
        if baseline and baseline.metrics and (source == METADATA or baseline.is_total):
            totals = baseline.metrics.rows[-_LOADS_SEEN:]
            loads = [new - old for old, new in pairwise(totals) if new != old]
            is_few = len(set(loads)) > 1 and median(map(abs, loads)) < thresholds.TRICKLE
            return is_few and 2 * len(loads) > len(totals)
    return False


def landing_finding(dataset: Name, catalog: Catalog, now: datetime) -> Finding | None:
    """How a dataset whose landing times are learned stands, or why it has no deadline."""
    if not learns_landings(dataset, catalog):
        return None
    if breach := catalog.state.breaches.get((dataset, KEY)):
        return breach.finding
    if calendar := deadlines_of(dataset, catalog):
        return calendar.judge(now, catalog.graph.facts(dataset).fresh_at)
    landings = catalog.state.landings.get(dataset)
    count = len(landings.times) if landings else 0
    seen = f"{plural(count, 'landing')} seen"
    until = _learned_by(landings, now)
    if until <= now:
        why = f"no deadline: {seen}, with no rhythm so far; state `freshness` to give it one"
        return Finding(CHECK, Status.SKIPPED, Fault.LATE, detail=why)
    day = until.astimezone(catalog.rules.zone).date()
    why = f"learning when it lands, until about {day} if it keeps a rhythm; {seen}"
    return Finding(CHECK, Status.LEARNING, Fault.LATE, detail=why)


def _learned_by(landings: Landings | None, now: datetime) -> datetime:
    week = (thresholds.DAYS_TO_LEARN + 2) * DAY
    if landings is None or not landings.times:
        return now + week
    times = landings.times
    first, gap = (
        datetime.fromtimestamp(times[0], UTC),
        (times[-1] - times[0]) / len(times[1:] or [0]),
    )
    needed = (thresholds.DAYS_TO_LEARN + 1) * gap * SECOND
    return first + max(week, needed)


def _days_in_words(days: tuple[int, ...]) -> str:
    if len(days) == len(WEEKDAYS):
        return "daily"
    if days == tuple(range(SATURDAY)):
        return "from Monday to Friday"
    return "on " + ", ".join(f"{WEEKDAYS[day]}s" for day in days)


def _rests_in_words(rests: tuple[int, ...]) -> str:
    alike: dict[str, list[str]] = {}
    for weekday, bits in zip(WEEKDAYS, rests, strict=False):
        hours = [hour for hour in range(24) if bits >> hour & 1]
        starts = [hour for hour in hours if hour - 1 not in hours]
        ends = [hour + 1 for hour in hours if hour + 1 not in hours]
        spans = " and ".join(f"{a:02}:00-{b:02}:00" for a, b in zip(starts, ends, strict=True))
        if spans:
            alike.setdefault(spans, []).append(weekday[:3])
    listed = "; ".join(f"{'/'.join(days)} {spans}" for spans, days in alike.items())
    return f", not counting its usual rests ({listed})" if listed else ""
