"""Names that differ only by a date, such as `events_20260305`, are one name with `{date}` in it."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from lineage_sentinel.model.time import Grain, Window, spanning, window_around

DATE = "{date}"

_MONTH = r"0[1-9]|1[0-2]"
_DAY = r"0[1-9]|[12]\d|3[01]"
_DATE = re.compile(
    r"(?<!\d)(?:"
    rf"(?P<year>20\d\d)(?P<joint>[-_/.]?)(?P<month>{_MONTH})(?P=joint)(?P<day>{_DAY})"
    r"(?:[T_/ -]?(?P<hour>[01]\d|2[0-3])(?P<minutes>(?:[:_-]?[0-5]\d){0,2})"
    r"(?:\.\d+)?(?:Z|\+\d\d:?\d\d)?)?"
    # With no zeros in front. Joined by dots, that would be a version.
    r"|(?P<bare>20\d\d(?P<bare_joint>[-_/])(?:1[0-2]|[1-9])(?P=bare_joint)(?:[12]\d|3[01]|[1-9]))"
    rf"|(?<![A-Za-z])[yY](?P<lettered>20\d\d_?[mM](?:{_MONTH})(?:_?[dD](?:{_DAY}))?)"
    rf"|(?P<year_last>(?:{_DAY})(?P<last_joint>[-_.])(?:{_DAY})(?P=last_joint)20[23]\d)"
    # Not where those are the last digits of an id, and the first of a date.
    rf"(?![-_/.]?(?:{_MONTH})[-_/.]?(?:{_DAY})(?!\d))"
    # Six digits are as likely to be an id, so only the present decades count as a month.
    rf"|(?<=[_/$-])(?P<year_alone>20[23]\d)[-_/]?(?P<month_alone>{_MONTH})"
    r")(?![0-9A-Za-z])"
)
_NUMBER = re.compile(r"\d+")
_GRAINS: dict[int, Grain] = {2: "month", 3: "day", 4: "hour"}  # by how many numbers a date has
# How a glob spells a date, as in `events_2026*` and `events_????????`.
_DATE_IN_GLOB = re.compile(
    r"(?<=[_/-])(?:(?:2[\d/_-]*|[yY][\dmMdD_]*|\[0-9\])(?=\*)|\?{6,})|(?<=\*)[-_.]?20\d\d(?!\d)"
)
# As `_260305`. In an event, only the run's own date shows that it is no id.
SHORT_DATE = re.compile(r"(?<=[_-])(\d\d)(0[1-9]|1[0-2])([0-3]\d)(?![0-9A-Za-z])")


@lru_cache(maxsize=32768)
def undated(name: str) -> str:
    """BigQuery's wildcard table, `events_*`, is the same dataset as the days under it."""
    plain = _DATE.sub(DATE, name)
    return plain.removesuffix("*") + DATE if plain.endswith("_*") else plain


def is_dated(name: str) -> bool:
    return DATE in undated(name)


def undated_glob(glob: str) -> str:
    """Matches the one name of the datasets or jobs that the glob would pick by their dates."""
    return _DATE_IN_GLOB.sub(DATE, SHORT_DATE.sub(DATE, _DATE.sub(DATE, glob)))


@lru_cache(maxsize=32768)
def window_in(name: str) -> Window | None:
    """The hour, day or month in a name. A time to the minute is when a job ran, so gives none.

    Where one lies within another, as a day's file does in its month's folder, it is the narrower.
    """
    readings = [_readings(date) for date in _DATE.finditer(name)]
    if any(len(windows) != 1 for windows in readings):
        return None
    found = {windows[0] for windows in readings}
    return spanning(wide for wide in found if not any(map(wide.covers, found - {wide})))


@lru_cache(maxsize=32768)
def days_meant(name: str) -> tuple[Window, ...]:
    """Both days, where a date in the name may have its day or its month first."""
    readings = map(_readings, _DATE.finditer(name))
    return next((tuple(days) for days in readings if len(days) > 1), ())


def _readings(date: re.Match[str]) -> list[Window]:
    if (date["minutes"] or "").strip(":_-0"):
        return []
    if date["year_last"]:
        first, second, year = _NUMBER.findall(date["year_last"])
        orders = [[year, second, first], [year, first, second]]
    elif spelled := date["bare"] or date["lettered"]:
        orders = [_NUMBER.findall(spelled)]
    else:
        numbers = date.group("year", "year_alone", "month", "month_alone", "day", "hour")
        orders = [list(filter(None, numbers))]
    return sorted(set(filter(None, map(_window_of, orders))))


def _window_of(numbers: list[str]) -> Window | None:
    year, month, day, hour = [*map(int, numbers), *(1, 0)[len(numbers) - 2 :]]
    try:
        start = datetime(year, month, day, hour, tzinfo=UTC)
    except ValueError:
        return None
    return window_around(start, _GRAINS[len(numbers)])
