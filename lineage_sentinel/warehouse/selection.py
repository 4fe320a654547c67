"""Finds the table that a request names, and by its partition column the rows that were written."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, tzinfo
from enum import Enum, auto
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.partitions import values_by_name
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import (
    Adapter,
    Sql,
    day_of,
    has_type,
    plain_utc,
    summable_hash,
)
from lineage_sentinel.warehouse.rules import Bounds

MOST_DAYS = 400
_WIDEST_CHANGE = 32 * DAY
_FEWEST_LOST = 7  # days; a table that keeps only its last load loses a few each time
_LOST = 0  # in place of the fingerprint of a day that was found missing
UNDATED = "undated"  # stands for the day of rows that have none


class TimeKind(Enum):
    DATE = auto()  # a day in the project's zone
    DATE_AS_TEXT = auto()
    UTC_TIME = auto()  # a timestamp without a zone
    ZONED_TIME = auto()


@dataclass(frozen=True)
class Partition:
    adapter: Adapter
    column: Sql
    zone: ZoneInfo
    kind: TimeKind

    def within(self, window: Window) -> Sql:
        """Compares the bare column, so that indexes and partition pruning apply."""
        if not self.adapter.has_time_types:
            return self.adapter.text_within(self.column, window, days_of(window, self.zone))
        return self.between(window)

    def between(self, window: Window) -> Sql:
        start, end = self.bounds(window)
        return sa.and_(self.column >= start, self.column < end)

    def bounds(self, window: Window) -> Bounds:
        """The window's edges, as values that compare correctly with the column."""
        if self.kind is TimeKind.ZONED_TIME:
            return self.adapter.instants(window)
        if self.kind is TimeKind.UTC_TIME:
            return sa.literal(plain_utc(window.start)), sa.literal(plain_utc(window.end))
        first, after = days_of(window, self.zone)
        if self.kind is TimeKind.DATE_AS_TEXT:
            return sa.literal(str(first)), sa.literal(str(after))
        return sa.literal(first), sa.literal(after)

    def day(self) -> Sql:
        """The row's day, as a date or as ISO text."""
        if self.adapter.has_time_types and self.kind in (TimeKind.DATE, TimeKind.DATE_AS_TEXT):
            return self.column
        has_zone = self.kind is TimeKind.ZONED_TIME
        return self.adapter.local_day(self.column, self.zone.key, has_zone=has_zone)


def partition_of(connection: sa.Connection, column: Sql, zone: ZoneInfo) -> Partition:
    adapter = adapter_for(connection.dialect)
    return Partition(adapter, column, zone, _kind_of(connection, adapter, column, zone.key))


def _kind_of(connection: sa.Connection, adapter: Adapter, column: Sql, zone: str) -> TimeKind:
    """A column of anything else is refused: each of its windows would look empty."""
    if adapter.has_time_types:
        if has_type(column, sa.DateTime) or adapter.type_name(column).startswith("TIMESTAMP"):
            return TimeKind.ZONED_TIME if adapter.has_zone(column) else TimeKind.UTC_TIME
        if has_type(column, sa.Date):
            return TimeKind.DATE
    if has_type(column, sa.String) or not adapter.has_time_types:
        text = sa.cast(column, sa.String)
        sample = connection.scalar(sa.select(text).where(text != "").limit(1))
        if sample is None or day_of(sample, zone) == sample:
            return TimeKind.DATE_AS_TEXT
        if day_of(sample, zone) and not adapter.has_time_types:
            return TimeKind.ZONED_TIME
    raise UsageError(
        f"partition_by needs a column of dates or timestamps, and {column.name} holds neither"
    )


def days_of(window: Window, zone: ZoneInfo) -> tuple[date, date]:
    """The days that the window touches, half-open.

    Schedulers give "the 5th" as midnight to midnight in UTC wherever the team is.
    """
    start, end = (edge.astimezone(UTC) for edge in window)
    if not start.time() == end.time() == time.min:
        start, end = start.astimezone(zone), end.astimezone(zone)
    return start.date(), end.date() if end.time() == time.min else end.date() + DAY


@dataclass(frozen=True)
class Selection:
    """The rows that a request is about. Each of its tasks reads these."""

    table: sa.TableClause
    condition: sa.ColumnElement[bool]
    bounds: Bounds | None = None  # of the window, for rules
    changed: Window | None = None  # the days that changed, if the request had no window
    fingerprints: dict[str, int] | None = None
    window: Window | None = None  # that the rows are of
    partition: Partition | None = None
    share: Sql | None = None  # the part of `condition` that picks keys
    # Where the rows are of many windows, each as wide as `window`: how far each row's is from it.
    period: Sql | None = None


def select_rows(connection: sa.Connection, request: MeasureRequest) -> Selection:
    rows = _select_window(connection, request)
    columns = {str(column.name).lower(): column for column in rows.table.columns}
    conditions = [
        sa.func.lower(sa.cast(columns[name], sa.String)).in_(sorted(map(str.lower, values)))
        for name, values in values_by_name(request.keys).items()
        if name in columns
    ]
    if not conditions:
        return rows
    share = sa.and_(*conditions)
    return replace(rows, condition=sa.and_(rows.condition, share), share=share)


def _select_window(connection: sa.Connection, request: MeasureRequest) -> Selection:
    table = find_table(connection, request.table or request.dataset.name)
    connection.execute(sa.select(table).where(sa.false()))  # is the role allowed to read it?
    if not request.partition_by or (request.window is None and request.partitions is None):
        bounds = request.window and adapter_for(connection.dialect).instants(request.window)
        return Selection(table, sa.true(), bounds, window=request.window)
    zone = ZoneInfo(request.timezone)
    partition = partition_of(connection, find_column(table, request.partition_by), zone)
    if request.window:
        return _within(table, partition, request.window)
    fingerprints = fingerprint_days(connection, table, partition)
    if request.profile and request.profile.monitored:
        changed, fingerprints = _to_monitor(request.partitions or {}, fingerprints, zone)
    else:
        changed = changed_window(request.partitions or {}, fingerprints, zone)
    rows = _within(table, partition, changed) if changed else Selection(table, sa.true())
    return replace(rows, changed=changed, fingerprints=fingerprints)


def _within(table: sa.TableClause, partition: Partition, window: Window) -> Selection:
    condition, bounds = partition.within(window), partition.bounds(window)
    return Selection(table, condition, bounds, window=window, partition=partition)


def find_table(connection: sa.Connection, name: str) -> sa.TableClause:
    """The table or view called `[[database.]schema.]table`, with its columns as they are now.

    Names come from events, so they are only ever used as quoted identifiers.
    """
    inspector = sa.inspect(connection)
    for schema, table in spellings(connection, name):
        try:
            columns = inspector.get_columns(table, schema)
        except sa.exc.NoSuchTableError:
            continue
        if not columns:  # how some dialects say that there is no such table
            continue
        typed = (sa.column(_stored(connection, found["name"]), found["type"]) for found in columns)
        return sa.table(quoted(table), *typed, schema=quoted(schema) if schema else None)
    raise NotFoundError(
        f"the warehouse has no table {name}; if it goes by another name, set `table` for it"
    )


def find_column(table: sa.TableClause, name: str) -> sa.ColumnClause[Any]:
    exact = [column for column in table.columns if column.name == name]
    alike = [column for column in table.columns if str(column.name).casefold() == name.casefold()]
    if not alike:
        raise NotFoundError(f"table {table.name} has no column {name}")
    return (exact or alike)[0]


def spellings(
    connection: sa.Connection, name: str, is_in_reach: bool = False
) -> list[tuple[str | None, str]]:
    """Schemas and tables that the name may mean, the likeliest first."""
    adapter = adapter_for(connection.dialect)
    could_end_quotes = not adapter.escapes_any_name and ("`" in name or "\\" in name)
    if not name or not name.isprintable() or could_end_quotes:
        raise UsageError(f"{name!r} cannot be the name of a table")
    *qualifiers, table = next(csv.reader([name], delimiter="."))  # a "quoted.part" stays whole
    if not adapter.has_schemas:
        return [(None, name), (None, table)]
    if adapter.sees_every_database:
        *places, table = (_stored(connection, part) for part in (*qualifiers[-2:], table))
        return [(quoted(".".join(places)) if places else None, table)]
    # A namespace spans a server, but this connection sees one database of it.
    if (
        len(qualifiers) > 1
        and not is_in_reach
        and adapter.is_another_database(connection, qualifiers[-2])
    ):
        raise UsageError(
            f"the dataset is in database {qualifiers[-2]}, but the warehouse's URL leads to"
            " another; to measure a table there instead, set `table` to its schema.table"
        )
    schema = qualifiers[-1] if qualifiers else None
    return [(schema, table), (schema and schema.lower(), table.lower())]


def _stored(connection: sa.Connection, name: str) -> str:
    """SQLAlchemy gives in lower case the names that Snowflake keeps in upper case."""
    dialect = connection.dialect
    return quoted(dialect.denormalize_name(name) if dialect.requires_name_normalize else name)


def quoted(name: str) -> str:
    return sa.quoted_name(name, quote=True)


def fingerprint_days(
    connection: sa.Connection, table: sa.TableClause, partition: Partition
) -> dict[str, int]:
    """A number for each of the latest days. It changes with any cell, but not with row order."""
    cells = list(table.columns)
    rows = sa.select(partition.day().label("day"), partition.adapter.row_hash(cells).label("hash"))
    day, row_hash = rows.select_from(table).subquery().columns
    query = sa.select(sa.cast(day, sa.String), sa.func.count(), sa.func.sum(row_hash))
    query = query.group_by(day).order_by(day.is_(None).desc(), day.desc()).limit(MOST_DAYS)
    prints: dict[str, int] = {}
    for text, count, total in connection.execute(query):
        key = text if _is_day(text) else UNDATED
        prints[key] = prints.get(key, 0) ^ summable_hash(count, int(total))
    return dict(sorted(prints.items()))


def changed_window(earlier: dict[str, int], now: dict[str, int], zone: tzinfo) -> Window | None:
    """The span of the days that differ. None if none does, or if rows with no date changed."""
    if not earlier or not now or earlier.get(UNDATED) != now.get(UNDATED):
        return None
    # Days that left at the old end were expired, not written; beyond the limit, nothing is known.
    oldest = max(min(now), min(earlier)) if len(earlier) >= MOST_DAYS else min(now)
    days = [day for day in earlier | now if day >= oldest and earlier.get(day) != now.get(day)]
    return _spanning(days, zone)


def _to_monitor(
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
        return _spanning(_newest(now or missed, zone), zone), kept
    changed = changed_window(earlier, now, zone)
    return changed if changed and changed.width <= _WIDEST_CHANGE else None, kept


def _newest(days: Iterable[str], zone: tzinfo) -> list[str]:
    """At most one, and none that is yet to come."""
    today = datetime.now(zone).date().isoformat()
    return sorted(day for day in days if day <= today)[-1:]


def _spanning(days: list[str], zone: tzinfo) -> Window | None:
    if not days:
        return None
    edges = date.fromisoformat(min(days)), date.fromisoformat(max(days)) + DAY
    return Window(*(datetime.combine(day, time.min, zone).astimezone(UTC) for day in edges))


def _is_day(text: str | None) -> bool:
    """Placeholders such as `infinity` and 9999-12-31 are not days: no window can contain them."""
    try:
        return text is not None and date.min.year < date.fromisoformat(text).year < date.max.year
    except ValueError:
        return False
