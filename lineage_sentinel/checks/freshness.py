"""Freshness: when a dataset is next due."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim

from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.config.checks import Freshness
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, MINUTE, show_duration, show_time

CHECK = "freshness"
KEY = Finding(CHECK, Status.OK).key
DEFAULT_GRACE = 15 * MINUTE
_FAR_BACK = 400 * DAY  # a dataset that was never written has missed whatever fell due since


class Deadline(NamedTuple):
    """New data must land from `start` to `due`."""

    start: datetime
    due: datetime
    warn: datetime | None = None

    def is_met(self, fresh_at: datetime | None) -> bool:
        return fresh_at is not None and fresh_at >= self.start


class Calendar(NamedTuple):
    promise: Freshness
    zone: tzinfo
    holidays: frozenset[date] = frozenset()

    def next_deadline(self, after: datetime, fresh_at: datetime | None) -> Deadline | None:
        """The first that falls due later than `after`. `max_age` counts from `fresh_at`."""
        promise = self.promise
        if not promise.days:
            return None
        if promise.by is not None:
            return self._daily(after, promise.by)
        if promise.schedule is not None:
            return self._scheduled(after, promise.schedule)
        start = (fresh_at or after) + timedelta.resolution
        return Deadline(start, self._aged(fresh_at or after, promise.max_age or DAY))

    def finding(self, status: Status, fresh_at: datetime | None) -> Finding:
        last = f"last written {show_time(fresh_at, self.zone)}" if fresh_at else "never written"
        return Finding(CHECK, status, Fault.LATE, detail=f"{last}; {self.terms}")

    def finding_of_empty(self, since: datetime) -> Finding:
        detail = f"emptied {show_time(since, self.zone)}, and not loaded since; {self.terms}"
        return Finding(CHECK, Status.CRITICAL, Fault.LATE, detail=detail)

    def unmet(self, now: datetime, fresh_at: datetime | None) -> Deadline | None:
        """The first deadline that the last write does not meet. It may lie ahead."""
        if self.promise.max_age is not None:
            return self.next_deadline(now if fresh_at else now - _FAR_BACK, fresh_at)
        deadline = self.next_deadline(fresh_at or now - _FAR_BACK, fresh_at)
        while deadline is not None and deadline.is_met(fresh_at):
            deadline = self.next_deadline(deadline.due, fresh_at)
        return deadline

    def judge(self, now: datetime, fresh_at: datetime | None) -> Finding:
        deadline = self.unmet(now, fresh_at)
        status = Status.OK
        if deadline is not None and (deadline.warn or deadline.due) <= now:
            status = Status.CRITICAL if deadline.due <= now else Status.WARN
        return self.finding(status, fresh_at)

    @property
    def terms(self) -> str:
        promise = self.promise
        if promise.by is not None:
            return f"due by {promise.by:%H:%M} {self.zone}"
        if promise.max_age is not None:
            return f"may be {show_duration(promise.max_age)} old"
        return f"due {show_duration(self._grace)} after each tick of `{promise.schedule}`"

    @property
    def _grace(self) -> timedelta:
        return DEFAULT_GRACE if self.promise.grace is None else self.promise.grace

    def counts(self, day: date) -> bool:
        return day.weekday() in self.promise.days and day not in self.holidays

    def _at(self, day: date, clock: time = time.min) -> datetime:
        return _in_utc(day, clock, self.zone)

    def _daily(self, after: datetime, by: time) -> Deadline:
        day = after.astimezone(self.zone).date()
        # "By 00:00" means the end of a day: nothing can land in no time at all.
        closing = DAY if by == time.min else timedelta(0)
        while not self.counts(day) or self._at(day + closing, by) <= after:
            day += DAY
        warn_by = self.promise.warn_by
        warn = None if warn_by is None else self._at(day, warn_by)
        return Deadline(self._at(day), self._at(day + closing, by), warn)

    def _scheduled(self, after: datetime, schedule: str) -> Deadline | None:
        start = (after - self._grace).astimezone(self.zone)
        for tick in CronSim(schedule, start):
            if self.counts(tick.date()):
                return Deadline(tick.astimezone(UTC), tick.astimezone(UTC) + self._grace)
            if tick.year > start.year + 5:
                break
        return None

    def _aged(self, since: datetime, age: timedelta) -> datetime:
        """Data ages only on the days that count."""
        while True:
            day = since.astimezone(self.zone).date()
            midnight = self._at(day + DAY)
            if self.counts(day):
                if since + age <= midnight:
                    return since + age
                age -= midnight - since
            since = midnight


@lru_cache(maxsize=1024)
def _in_utc(day: date, clock: time, zone: tzinfo) -> datetime:
    """A time that a clock change skips falls an hour later; one that it repeats, first."""
    return datetime.combine(day, clock, zone).astimezone(UTC)


def calendar_of(dataset: Name, catalog: Catalog) -> Calendar | None:
    promise = catalog.contract(dataset).freshness
    if promise is None:
        return None
    return Calendar(promise, catalog.rules.zone, holidays_of(dataset, catalog))


def as_reported(dataset: Name, calendar: Calendar, now: datetime, catalog: Catalog) -> Finding:
    """How fresh it is by its events."""
    emptied = catalog.graph.facts(dataset).empty_since
    if emptied and (dataset, KEY) in catalog.state.breaches:
        return calendar.finding_of_empty(emptied)
    return calendar.judge(now, reads.fresh_at(dataset, catalog.graph))


def why_unusable(asked: Measurement, now: datetime) -> str | None:
    """Why the maximum of the freshness column tells nothing."""
    if not asked.error and asked.latest is not None and asked.latest > now + DAY:
        return "its latest row is dated over a day ahead, which hides when data last landed"
    return asked.error
