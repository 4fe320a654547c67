"""Finds the days that a write changed, where its events give no window."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, tzinfo

import sqlalchemy as sa

from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse.adapters.base import summable_hash
from lineage_sentinel.warehouse.adapters.tables import Table
from lineage_sentinel.warehouse.partitions import Partition, first_placeholder

MOST_DAYS = 400
UNDATED = "undated"  # stands for the day of rows that have none
UNKNOWN = -1  # in place of a fingerprint that was taken in another way
_WIDEST_CHANGE = 32 * DAY
_FIRST_DAY = date(1901, 1, 1)  # an earlier one is a placeholder
_ZEROS = (date(1969, 12, 31), date(1970, 1, 1))  # what a time of zero is, in any zone
_FEWEST_LOST = 7  # days; a table that keeps only its last load loses a few each time
_LOST = 0  # in place of the fingerprint of a day that was found missing


def fingerprint_days(
    connection: sa.Connection, table: Table, partition: Partition
) -> dict[str, int]:
    """A number for each of the latest days. It changes with any cell, but not with row order."""
    own = partition.bucket().label("bucket")
    rows = sa.select(own, partition.adapter.row_hash(list(table.columns)).label("hash"))
    bucket, row_hash = rows.select_from(table).where(_searched(table, partition)).subquery().columns
    query = sa.select(partition.as_read(bucket), sa.func.count(), sa.func.sum(row_hash))
    query = query.group_by(bucket).order_by(bucket.is_(None).desc(), bucket.desc())
    counts: Counter[str] = Counter()
    totals: Counter[str] = Counter()
    horizon = first_placeholder().date()
    for value, count, total in connection.execute(query.limit(MOST_DAYS * partition.buckets_a_day)):
        day = None if value is None else partition.day_in(value)
        key = (
            day.isoformat()
            if day and _FIRST_DAY <= day < horizon and day not in _ZEROS
            else UNDATED
        )
        counts[key] += int(count)
        totals[key] += int(total)
    return {key: summable_hash(counts[key], totals[key]) for key in sorted(counts)[-MOST_DAYS:]}


def _searched(table: Table, partition: Partition) -> sa.ColumnElement[bool]:
    """Where partitions are billed, the old ones are not even read."""
    if table.stored_by is not partition.column:
        return table.all_rows
    now = datetime.now(UTC)
    start, _ = partition.bounds(Window(now - MOST_DAYS * DAY, now))
    return sa.or_(partition.column >= start, partition.column.is_(None))


def as_last_seen(earlier: dict[str, int], now: dict[str, int]) -> dict[str, int]:
    """A day that cannot be compared is taken to be as it was, so that a new day still shows."""
    return {day: now.get(day, was) if was == UNKNOWN else was for day, was in earlier.items()}


def changed_window(earlier: dict[str, int], now: dict[str, int], zone: tzinfo) -> Window | None:
    """The span of the days that differ. None if none does, or if rows with no date changed."""
    if not earlier or not now or earlier.get(UNDATED) != now.get(UNDATED):
        return None
    # Days that left at the old end were expired, not written; beyond the limit, nothing is known.
    oldest = max(min(now), min(earlier)) if len(earlier) >= MOST_DAYS else min(now)
    days = [day for day in earlier | now if day >= oldest and earlier.get(day) != now.get(day)]
    return _spanning(days, zone)


def to_monitor(
    known: dict[str, int], now: dict[str, int], zone: tzinfo
) -> tuple[Window | None, dict[str, int]]:
    """The days to judge, and the fingerprints to keep.

    A monitor compares like with like: a day with days, or a reloaded table with its total. Where
    too many days are gone to have expired, the newest stands for them, until it is back.
    """
    earlier = {day: number for day, number in known.items() if number != _LOST}
    missed = known.keys() - earlier.keys()
    kept = dict.fromkeys(sorted(missed), _LOST) | now
    gone = [day for day in earlier if day not in now]
    is_most = len(gone) >= _FEWEST_LOST and 2 * len(now) < len(earlier)
    if (is_most or not now) and (lost := _newest(gone, zone)):
        return _spanning(lost, zone), kept | dict.fromkeys(lost, _LOST)
    if back := _newest(missed & now.keys(), zone):
        # What has changed in later days is left for the next time.
        older = {day: number for day, number in kept.items() if day <= back[0] or day == UNDATED}
        return _spanning(back, zone), known | older
    if not earlier or earlier == now:
        return newest_day(now or missed, zone), kept
    changed = changed_window(earlier, now, zone)
    return changed if changed and changed.width <= _WIDEST_CHANGE else None, kept


def newest_day(days: Iterable[str], zone: tzinfo) -> Window | None:
    return _spanning(_newest(days, zone), zone)


def _newest(days: Iterable[str], zone: tzinfo) -> list[str]:
    """At most one, and none that is yet to come."""
    today = datetime.now(zone).date().isoformat()
    return sorted(day for day in days if day <= today)[-1:]


def _spanning(days: list[str], zone: tzinfo) -> Window | None:
    if not days:
        return None
    edges = date.fromisoformat(min(days)), date.fromisoformat(max(days)) + DAY
    return Window(*(datetime.combine(day, time.min, zone).astimezone(UTC) for day in edges))
