"""The partitions that a path or a subset facet points to."""

import re
from datetime import UTC, datetime
from typing import Any

from lineage_sentinel.events.values import YEARS, Json, at, instant, label, mapping, objects, word
from lineage_sentinel.model.dated_names import DATE, days_meant, undated, window_in
from lineage_sentinel.model.partitions import FILE_KEY, Keys, Partitions, plain, together
from lineage_sentinel.model.time import DAY, SECOND, Grain, Window, window_around

MOST_KEYS = 1000  # values in one write. One with more stands for its whole window

# From the first key=value folder to the end, which may be the name of a file.
_FOLDERS = re.compile(r"(?:^|/)((?:\w+=[^/]*(?:/|$))+)([^/=]*)$")
_PART_FILE = re.compile(r"/(?:part-[^/]*)?$")
# One of the pieces that an engine cuts its output into, a marker beside them, or a glob of them.
_CHUNK = re.compile(
    r"part-|(?:part|data|chunk)[-_.]?\d|\d+_(?:part_|\d)|(?:\{date\}_)?\d{5}[-_.]|[_.]|.*\*"
)
# A long word with a digit among its letters, or a number that could be a time or a serial.
_SERIAL = re.compile(r"(?<![^\W_])(?=[^\W_]*\d[^\W\d_])[^\W_]{4,}|\d{4,}")
_OWN_WORD = re.compile(r"(?:^|\})[^{]*[^\W_]")  # outside {id} and {date}
_DECORATOR = re.compile(r"\$(\d{4,10})$")  # BigQuery's name for one partition of a table
_DATE_KEY = re.compile(r"(?:.*_)?(?:day|dt|ds|month|hour)|.*date")
_DATE = re.compile(r"(\d{4})-?(\d\d)(?:-?(\d\d)(?:[T _-]?(\d\d)(?:\D.*)?)?)?")
_GRAINS: tuple[Grain, ...] = ("year", "month", "day", "hour")


def split_path(path: str) -> tuple[str, Partitions]:
    """`/t/day=2026-01-05/country=us` is a partition of `/t`. A path with no date stays whole.

    A date with no key, as in `/t/2026/01/05`, gives the window too, and stays in the name.
    """
    if "$" in path and (match := _DECORATOR.search(path)):
        decorated = _partition({"date" if len(match[1]) > 4 else "year": match[1]})
        if decorated.window:
            return path[: match.start()], decorated
    if "=" in path and (match := _FOLDERS.search(path)):
        above = path[: match.start()] or "/"
        dimensions = dict(folder.split("=", 1) for folder in match[1].split("/") if folder)
        if lasting := _lasting_name(match[2]):
            dimensions[FILE_KEY] = lasting
        partition = _partition(dimensions)
        if window := partition.window or window_in(above):
            own = window_in(match[2])
            return above, partition._replace(window=own if own and window.covers(own) else window)
        if days_meant(above):
            return above, partition
    if (window := window_in(path)) or days_meant(path):
        return _PART_FILE.sub("", path), Partitions(window)
    return path, Partitions()


def _lasting_name(file: str) -> str:
    """What tells a file or a folder from its neighbours, and is the same at the next run."""
    if not file or _CHUNK.match(undated(file)):
        return ""
    lasting = _SERIAL.sub("{id}", undated(file))
    return lasting if _OWN_WORD.search(lasting.partition(".")[0]) else ""


def sql_partition(values: Json) -> Partitions:
    """Of a PARTITION clause. Whatever its key is called, a date there is the window."""
    found = _partition(values)
    dates = [key for key, value in values.items() if undated(value) == DATE and window_in(value)]
    if found.window or len(dates) != 1:
        return found
    others = {key: value for key, value in values.items() if key not in dates}
    return _partition(others | {"date": values[dates[0]]})


def subset_partitions(subset: Json) -> Partitions:
    found = _selected_by(mapping(subset.get("outputCondition") or subset.get("inputCondition")))
    return found if len(plain(found.keys)) <= MOST_KEYS else found._replace(keys=())


def _selected_by(condition: Json) -> Partitions:
    if partitions := objects(condition.get("partitions")):
        return together(_partition(mapping(part.get("dimensions"))) for part in partitions)
    if isinstance(locations := condition.get("locations"), list):
        return together(split_path(str(path)[-1000:])[1] for path in locations)
    if word(condition.get("operator")) == "or":
        return together(map(_selected_by, _operands(condition, "or")))
    equal: Json = {}
    ranges: dict[str, Json] = {}
    for part in _operands(condition, "and"):
        field, value = label(at(part, "left", "field")), at(part, "right", "value")
        if field and word(part.get("comparison")) == "equal":
            equal[field] = value
        elif field:
            ranges.setdefault(field, {})[word(part.get("comparison"))] = value
    partition = _partition(equal)
    windows = filter(None, (partition.window, *map(_between, ranges.values())))
    return partition._replace(window=next(windows, None))


def _operands(condition: Json, operator: str) -> list[Json]:
    if word(condition.get("operator")) != operator:
        return [condition]
    sides = mapping(condition.get("left")), mapping(condition.get("right"))
    return [operand for side in sides for operand in _operands(side, operator)]


def _between(bounds: Json) -> Window | None:
    start = instant(bounds.get("greater_equal_than")) or _after(bounds.get("greater_than"))
    end = instant(bounds.get("less_than")) or _after(bounds.get("less_equal_than"))
    return Window(start, end) if start and end and start < end else None


def _after(value: Any) -> datetime | None:
    """Where the data after a date, or after a last moment such as 23:59:59, begins."""
    if (time := instant(value)) is None:
        return None
    if ":" not in value:
        return time + DAY
    return time.replace(microsecond=0) + SECOND if time.second == 59 else time


def _partition(dimensions: Json) -> Partitions:
    values = {key.lower(): str(value) for key, value in dimensions.items()}
    dates = {key: _DATE.fullmatch(values[key]) for key in filter(_DATE_KEY.fullmatch, values)}
    date = next(filter(None, dates.values()), None)
    parts = [part for part in date.groups() if part] if date else []
    for grain in _GRAINS[len(parts) :]:
        if grain not in values:
            break
        parts.append(values[grain])
    window = _window_of(parts)
    in_window = {*filter(dates.get, dates), *_GRAINS[: len(parts)]} if window else set()
    keys: Keys = tuple(
        sorted(f"{label(key)}={label(values[key]) or ''}" for key in values.keys() - in_window)
    )
    return Partitions(window, keys)


def _window_of(parts: list[str]) -> Window | None:
    """Of a year, and any month, day and hour."""
    if not parts:
        return None
    try:
        defaults = (1, 1, 0)[len(parts) - 1 :]  # for the month, day and hour that are not given
        year, month, day, hour = [*map(int, parts), *defaults]
        start = datetime(year, month, day, hour, tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
    return window_around(start, _GRAINS[len(parts) - 1]) if year in YEARS else None
