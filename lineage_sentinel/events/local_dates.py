"""Dates in names that only the run's own date can settle, as `260305` and `05-03-2026`."""

from datetime import UTC, datetime
from functools import lru_cache

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.model.dated_names import DATE, SHORT_DATE, days_meant
from lineage_sentinel.model.events import DatasetRef
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, Window, window_around
from lineage_sentinel.model.writes import WriteMode

# Too short, and a monthly reader loses its inputs; too long, and ids pass for dates.
_OLDEST_SHORT_DATE = 35 * DAY
_NEWEST_SHORT_DATE = 2 * DAY
_NEAR = 13 * DAY  # under half the least distance between a date and its day and month swapped
_find_short_date = lru_cache(maxsize=32768)(SHORT_DATE.search)


def settle(draft: EventDraft) -> None:
    own = draft.event.nominal_start or draft.event.time
    for ref, _, spelling in draft.inputs + draft.outputs:
        if short := _with_short_date(ref.name, own):
            ref.dated_name = ref.name.name
            ref.name, day = short
            _confine(ref, day)
        elif ref.window is None and spelling != ref.name.name and (days := days_meant(spelling)):
            _confine(ref, next((day for day in days if abs(day.start - own) <= _NEAR), None))
        if ref.renamed_from and (short := _with_short_date(ref.renamed_from, own)):
            ref.renamed_from = short[0]


def _with_short_date(name: Name, own: datetime) -> tuple[Name, Window] | None:
    short = _find_short_date(name.name)
    if short is None or DATE in name.name:
        return None
    try:
        day = datetime(2000 + int(short[1]), int(short[2]), int(short[3]), tzinfo=UTC)
    except ValueError:
        return None
    if not -_NEWEST_SHORT_DATE <= own - day <= _OLDEST_SHORT_DATE:
        return None
    general = name.name[: short.start(1)] + DATE + name.name[short.end() :]
    return Name(name.namespace, general), window_around(day, "day")


def _confine(ref: DatasetRef, day: Window | None) -> None:
    """What was done to one day must not pass for all of them, even if the day is unknown."""
    ref.window = ref.window or day
    ref.deleted_from |= ref.emptied
    ref.dropped = ref.emptied = False
    if ref.window is None and ref.mode is not WriteMode.APPEND:
        ref.mode = WriteMode.PARTITION
