"""Names that differ only by a date, such as `events_20260305`, are one name with `{date}` in it."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from lineage_sentinel.model.time import Grain, Window, spanning, window_around

DATE = "{date}"

_MONTH = r"0[1-9]|1[0-2]"
_DATE = re.compile(
    r"(?<!\d)(?:"
    rf"(?P<year>20\d\d)(?P<joint>[-_/.]?)(?P<month>{_MONTH})(?P=joint)(?P<day>0[1-9]|[12]\d|3[01])"
    r"(?:[T_/ -]?(?P<hour>[01]\d|2[0-3])(?P<minutes>(?:[:_-]?[0-5]\d){0,2})"
    r"(?:\.\d+)?(?:Z|\+\d\d:?\d\d)?)?"
    # Six digits are as likely to be an id, so only the present decades count as a month.
    rf"|(?<=[_/$-])(?P<year_alone>20[23]\d)[-_/]?(?P<month_alone>{_MONTH})"
    r")(?![0-9A-Za-z])"
)
# How a glob spells a date, as in `events_2026*` and `events_????????`.
_DATE_IN_GLOB = re.compile(r"(?<=[_/-])(?:(?:2|20|20\d\d[\d/_-]*|\[0-9\])(?=\*)|\?{6,})")


@lru_cache(maxsize=32768)
def undated(name: str) -> str:
    """BigQuery's wildcard table, `events_*`, is the same dataset as the days under it."""
    plain = _DATE.sub(DATE, name)
    return plain.removesuffix("*") + DATE if plain.endswith("_*") else plain


def is_dated(name: str) -> bool:
    return DATE in undated(name)


def undated_glob(glob: str) -> str:
    """Matches the one name of the datasets or jobs that the glob would pick by their dates."""
    return _DATE_IN_GLOB.sub(DATE, _DATE.sub(DATE, glob))


@lru_cache(maxsize=32768)
def window_in(name: str) -> Window | None:
    """The hour, day or month in a name. A time to the minute is when a job ran, so gives none."""
    return spanning(map(_window_of, _DATE.finditer(name)))


def _window_of(date: re.Match[str]) -> Window | None:
    if (date["minutes"] or "").strip(":_-0"):
        return None
    grain: Grain = "hour" if date["hour"] else "day" if date["day"] else "month"
    year, month = date["year"] or date["year_alone"], date["month"] or date["month_alone"]
    day, hour = date["day"] or 1, date["hour"] or 0
    try:
        return window_around(
            datetime(int(year), int(month), int(day), int(hour), tzinfo=UTC), grain
        )
    except ValueError:
        return None
