"""Windows of data time. Every datetime in the product is aware, and stored in UTC."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Literal, NamedTuple, TypedDict, get_args

SECOND = timedelta(seconds=1)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
END_OF_TIME = EPOCH.replace(year=9999)
NEAR_YEARS = range(1900, 2200)
Grain = Literal["hour", "day", "week", "month", "year"]


WindowJson = TypedDict("WindowJson", {"start": str, "end": str})


class Window(NamedTuple):
    """Half-open: the start is inside, the end is not."""

    start: datetime
    end: datetime

    @property
    def width(self) -> timedelta:
        return self.end - self.start

    @property
    def is_far(self) -> bool:
        """It ends so far off that it is open-ended or mistyped, and no pattern for others."""
        return self.end.year >= NEAR_YEARS.stop

    def overlaps(self, other: Window) -> bool:
        return self.start < other.end and other.start < self.end

    def covers(self, other: Window) -> bool:
        return self.start <= other.start and other.end <= self.end

    def within(self, other: Window) -> Window:
        """Of two that overlap."""
        return Window(max(self.start, other.start), min(self.end, other.end))

    def without(self, other: Window) -> list[Window]:
        if not self.overlaps(other):
            return [self]
        sides = (Window(self.start, other.start), Window(other.end, self.end))
        return [side for side in sides if side.start < side.end]

    def to_json(self) -> WindowJson:
        return {"start": self.start.isoformat(), "end": self.end.isoformat()}


def window_around(instant: datetime, grain: Grain, zone: tzinfo = UTC) -> Window:
    """The local hour, day, week (from Monday), month or year that holds the instant."""
    hour = instant.astimezone(zone).replace(minute=0, second=0, microsecond=0)
    if grain == "hour":
        return Window(hour.astimezone(UTC), hour.astimezone(UTC) + HOUR)
    start = hour.replace(hour=0, fold=0)
    if grain == "day":
        end = start + DAY
    elif grain == "week":
        start -= start.weekday() * DAY
        end = start + 7 * DAY
    elif grain == "month":
        start = start.replace(day=1)
        end = (start + 32 * DAY).replace(day=1)
    else:
        start = start.replace(month=1, day=1)
        end = start.replace(year=start.year + 1)
    return Window(start.astimezone(UTC), end.astimezone(UTC))


def joined(windows: Iterable[Window]) -> list[Window]:
    """The same time in as few windows as possible, ascending."""
    ordered = sorted(windows)
    if not ordered:
        return []
    result: list[Window] = []
    first, last = ordered[0]
    for start, end in ordered[1:]:
        if start > last:
            result.append(Window(first, last))
            first, last = start, end
        elif end > last:
            last = end
    return [*result, Window(first, last)]


def spanning(windows: Iterable[Window | None]) -> Window | None:
    """The smallest window that covers them all; unknown if any of them is."""
    known = []
    for window in windows:
        if window is None:
            return None
        known.append(window)
    return Window(min(w.start for w in known), max(w.end for w in known)) if known else None


def moved(edge: datetime, by: timedelta, zone: tzinfo) -> datetime:
    """Whole days are the calendar's, of 23 to 25 hours, unless the edge is one of a UTC day."""
    local = edge.astimezone(zone)
    is_of_utc_day = edge.astimezone(UTC).time() == time.min and local.time() != time.min
    return edge + by if by % DAY or is_of_utc_day else (local + by).astimezone(UTC)


def show_time(instant: datetime, zone: tzinfo) -> str:
    return f"{instant.astimezone(zone):%Y-%m-%d %H:%M %Z}"


def show_duration(span: timedelta) -> str:
    seconds = round(span.total_seconds())
    if seconds < 60:
        return f"{seconds} s"
    hours, minutes = divmod(seconds // 60, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (0 if days else minutes, "min")]
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)


def show_window(window: Window | None, zone: tzinfo) -> str:
    """Whole days are shown as dates, with the last day included."""
    if window is None:
        return "unknown window"
    for candidate in (zone, UTC):
        start, end = (edge.astimezone(candidate) for edge in window)
        if start.time() == end.time() == datetime.min.time():
            first, last = start.date(), end.date() - DAY
            days = f"{first}" if first == last else f"{first} to {last}"
            return days if candidate is zone else f"{days} UTC"
    return f"{show_time(window.start, zone)} to {show_time(window.end, zone)}"


def show_json_time(instant: str | None, zone: tzinfo) -> str:
    return show_time(datetime.fromisoformat(instant), zone) if instant else "-"


def show_json_window(window: WindowJson, zone: tzinfo) -> str:
    start, end = datetime.fromisoformat(window["start"]), datetime.fromisoformat(window["end"])
    return show_window(Window(start, end), zone)


Cut = Callable[[datetime], Window]  # gives the window that holds an instant


def cut_like(window: Window, zone: tzinfo) -> Cut:
    """By the calendar if the window is one of its units: months and local days vary in width."""
    for candidate in (zone, UTC):
        for grain in get_args(Grain):
            if window_around(window.start, grain, candidate) == window:
                return partial(window_around, grain=grain, zone=candidate)

    def evenly(instant: datetime) -> Window:
        start = instant - (instant - window.start) % window.width
        return Window(start, start + window.width)

    return evenly


def windows_over(span: Window, cut: Cut) -> Iterator[Window]:
    instant = span.start
    while instant < span.end:
        window = cut(instant)
        yield window
        instant = window.end
