"""Baselines, and the seasons that they are kept by: the width of data, the hour and the weekday."""

from datetime import date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import pairwise

import msgspec

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.schedule import cadence
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.model.measurements import METADATA, WAREHOUSE, Baseline
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import WHOLE, Share
from lineage_sentinel.model.rosters import Roster
from lineage_sentinel.model.time import DAY, HOUR, Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import RUNS_TO_LEARN, WARNINGS_ARE_RARE

HOLIDAY = "holiday"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SHARE_MARK = ": "  # in the name of a series, between its source and its share
_ROSTERS = "shares"
_DAILY = "day"
_SHORTEST_DAY, _LONGEST_DAY = 0.6 * DAY, 1.5 * DAY
_WARNED_DAYS_KEPT = 16
_WARNINGS_COUNT_FOR = 28 * DAY


class Season(msgspec.Struct, frozen=True, gc=False):
    at: datetime
    day: date  # of its data, in the project's zone
    span: str  # "day", "hour 13", "month" or "3 days"
    weekday: str | None  # or HOLIDAY; None where the span is too wide to have one
    key: str  # of the last two


@cache
def weekday_keys(span: str) -> tuple[str, ...]:
    return tuple(_key(span, weekday) for weekday in WEEKDAYS)


def _key(span: str, weekday: str | None) -> str:
    return f"{span}, {weekday}" if weekday else span


def holidays_of(dataset: Name, catalog: Catalog) -> frozenset[date]:
    own = catalog.contract(dataset).holidays
    return catalog.rules.holidays if own is None else own


def season_of(dataset: Name, write: Write, catalog: Catalog) -> Season:
    window, zone, holidays = (
        catalog.window(write),
        catalog.rules.zone,
        holidays_of(dataset, catalog),
    )
    if window is not None:
        return _season_of_window(window, zone, holidays)
    job = catalog.state.jobs[write.job] if write.job else None
    period = cadence(job) if job and len(job.tries) >= RUNS_TO_LEARN else None
    spread = job is not None and period and job.tries[-1].started - job.tries[0].started > HOUR
    return _season(write.slot, min(period, DAY) if period and spread else DAY, zone, holidays)


@lru_cache(maxsize=1024)  # most tables are written for the same windows
def _season_of_window(window: Window, zone: tzinfo, holidays: frozenset[date]) -> Season:
    # The middle keeps a day's weekday when the producer counts days in another zone.
    return _season(window.start + window.width / 2, window.width, zone, holidays)


def _season(at: datetime, width: timedelta, zone: tzinfo, holidays: frozenset[date]) -> Season:
    local = at.astimezone(zone)
    day = local.date()
    if width > _LONGEST_DAY:
        days = round(width / DAY)
        span, weekday = "month" if 28 <= days <= 31 else f"{days} days", None
    else:
        span = _DAILY if width > _SHORTEST_DAY else f"hour {local.hour:02}"
        weekday = HOLIDAY if day in holidays else WEEKDAYS[day.weekday()]
    return Season(at, day, span, weekday, _key(span, weekday))


def measured_share(dataset: Name, write: Write, source: str, catalog: Catalog) -> Share:
    """The rows that a source's numbers are of. A query cannot tell one writer's from another's."""
    share = WHOLE if source == METADATA else share_of(write, catalog)
    if source != WAREHOUSE or share == WHOLE:
        return share
    return WHOLE if catalog.contract(dataset).trusted else Share(share.column_keys)


def series_of(dataset: Name, write: Write, source: str, catalog: Catalog) -> str:
    """Names the baseline of a write's numbers: each source has one for each share."""
    share = measured_share(dataset, write, source, catalog)
    if share == WHOLE or (share := share.steady) == WHOLE:
        return source + _other_extent(dataset, write, source, catalog)
    rosters = rosters_of(dataset, catalog)
    is_only_share = all(roster.windows_before and len(roster.shares) == 1 for roster in rosters)
    return source if rosters and is_only_share else f"{source}{SHARE_MARK}{share}"


def _other_extent(dataset: Name, write: Write, source: str, catalog: Catalog) -> str:
    """A monitored table that is measured now whole and now by window has a baseline for each."""
    if source != WAREHOUSE or write.rebuild or not catalog.contract(dataset).monitor:
        return ""
    measured = write.measurements.get(source)
    is_total = measured.is_total if measured else not partition_column(dataset, catalog)
    if baseline_of(dataset, source, catalog).is_total in (None, is_total):
        return ""
    return SHARE_MARK + ("whole table" if is_total else "by window")


def partition_column(dataset: Name, catalog: Catalog) -> str | None:
    return catalog.contract(dataset).partition_by or catalog.graph.facts(dataset).time_column


def baseline_of(dataset: Name, series: str, catalog: Catalog) -> Baseline:
    stored, names = catalog.state.baselines, catalog.graph.spellings(dataset)
    if len(names) == 1:
        return stored.get((names[0], series)) or Baseline()
    known = filter(None, (stored.get((name, series)) for name in names))
    return max(known, key=lambda kept: sum(map(len, kept.rows.values())), default=Baseline())


def save_baseline(dataset: Name, series: str, baseline: Baseline, catalog: Catalog) -> None:
    stored = catalog.state.baselines
    names = catalog.graph.spellings(dataset)
    name = next((name for name in names if stored.get((name, series)) is baseline), dataset)
    stored.save((name, series), baseline)


def rosters_of(dataset: Name, catalog: Catalog) -> list[Roster]:
    known = catalog.state.baselines.get((dataset, _ROSTERS))
    return known.rosters if known else []


def save_rosters(dataset: Name, rosters: list[Roster], catalog: Catalog) -> None:
    catalog.state.baselines.save((dataset, _ROSTERS), Baseline(rosters=rosters))


def note_warning(baseline: Baseline, key: str, day: date) -> None:
    baseline.warned[key] = sorted({*baseline.warned.get(key, ()), day})[-_WARNED_DAYS_KEPT:]


def has_warned_lately(baseline: Baseline, key: str, day: date, *, on_both: bool = False) -> bool:
    """On one of the two days before, or on both; and only where warnings are rare."""
    warned = baseline.warned.get(key, ())
    if sum(day - days * DAY in warned for days in (1, 2)) < (2 if on_both else 1):
        return False
    recent = [other for other in warned if day - _WARNINGS_COUNT_FOR <= other < day]
    other_spells = sum(later - earlier > 2 * DAY for earlier, later in pairwise(recent))
    return other_spells < WARNINGS_ARE_RARE
