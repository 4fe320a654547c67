"""Names of datasets, jobs and owners, without what changes from run to run, and the window of
data time that a partitioned path or a subset facet points to."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from lineage_sentinel.events.secrets import MASK
from lineage_sentinel.events.values import YEARS, Json, at, instant, label, mapping, objects, word
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Grain, Window, window_around

_ID = re.compile(
    r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}"
    r"|[0-9a-f]{32,}"
    r"|(?<![0-9a-z])(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{16,}(?![0-9a-z])",
    re.IGNORECASE,
)
_LOGIN = re.compile(rf"(?<=://)[^/]*{re.escape(MASK)}@")
# From the first key=value folder to the end, which may be the name of a file.
_PARTITIONS = re.compile(r"(?:^|/)((?:\w+=[^/]*(?:/|$))+)[^/=]*$")
_DATE_KEY = re.compile(r"(?:.*_)?(?:day|date|dt|ds|month|hour)")
_DATE = re.compile(r"(\d{4})-?(\d\d)(?:-?(\d\d)(?:[T _-]?(\d\d)(?:\D.*)?)?)?")
_GRAINS: tuple[Grain, ...] = ("year", "month", "day", "hour")


def job_name(namespace: Any, name: Any) -> Name | None:
    if type(namespace) is not str or not (name := label(name)):
        return None
    return _stable(label(namespace) or "", name)


def locate(namespace: Any, name: Any) -> tuple[Name, Window | None] | None:
    """The dataset, and the window of it that the name points to."""
    if type(namespace) is not str or not (name := label(name)):
        return None
    path, window = split_path(name)
    return _stable(label(namespace) or "", path), window


def dataset_name(reference: Json) -> Name | None:
    located = locate(reference.get("namespace"), reference.get("name"))
    return located[0] if located else None


def owner_name(value: Any) -> str | None:
    name = (label(value) or "").removeprefix("team:").strip()
    return name if name and name != MASK else None


def owners(ownership: Json) -> list[str]:
    names = (owner_name(owner.get("name")) for owner in objects(ownership.get("owners")))
    return [name for name in names if name]


@lru_cache(maxsize=32768)
def _stable(namespace: str, name: str) -> Name:
    return Name(_LOGIN.sub("", namespace), _ID.sub("{id}", name))


def split_path(path: str) -> tuple[str, Window | None]:
    """`/t/day=2026-01-05` is that day of `/t`. A path with no date stays whole."""
    if "=" in path and (match := _PARTITIONS.search(path)):
        pairs = (folder.partition("=") for folder in match[1].split("/"))
        if window := _window_of({key: value for key, _, value in pairs}):
            return path[: match.start()] or "/", window
    return path, None


def subset_window(subset: Json) -> Window | None:
    condition = mapping(subset.get("outputCondition") or subset.get("inputCondition"))
    if partitions := objects(condition.get("partitions")):
        return spanning(_window_of(mapping(part.get("dimensions"))) for part in partitions)
    if isinstance(locations := condition.get("locations"), list):
        return spanning(split_path(str(path)[-1000:])[1] for path in locations)
    if word(condition.get("operator")) == "and":
        return _between(mapping(condition.get("left")), mapping(condition.get("right")))
    if word(condition.get("comparison")) == "equal":
        return _window_of({word(at(condition, "left", "field")): at(condition, "right", "value")})
    return None


def spanning(windows: Iterable[Window | None]) -> Window | None:
    """The smallest window that covers them all; unknown if any of them is."""
    known = []
    for window in windows:
        if window is None:
            return None
        known.append(window)
    return Window(min(w.start for w in known), max(w.end for w in known)) if known else None


def _between(*sides: Json) -> Window | None:
    if at(sides[0], "left", "field") != at(sides[1], "left", "field"):
        return None
    edges = {word(side.get("comparison")): instant(at(side, "right", "value")) for side in sides}
    start, end = edges.get("greater_equal_than"), edges.get("less_than")
    return Window(start, end) if start and end and start < end else None


def _window_of(dimensions: dict[str, Any]) -> Window | None:
    values = {key.lower(): str(value) for key, value in dimensions.items()}
    dates = (_DATE.fullmatch(value) for key, value in values.items() if _DATE_KEY.fullmatch(key))
    date = next(filter(None, dates), None)
    parts = [part for part in date.groups() if part] if date else []
    for grain in _GRAINS[len(parts) :]:
        if grain not in values:
            break
        parts.append(values[grain])
    if not parts:
        return None
    try:
        defaults = (1, 1, 0)[len(parts) - 1 :]  # for the month, day and hour that are not given
        year, month, day, hour = [*map(int, parts), *defaults]
        start = datetime(year, month, day, hour, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return window_around(start, _GRAINS[len(parts) - 1]) if year in YEARS else None
