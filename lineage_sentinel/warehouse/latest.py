"""When a table last got data, by a column of its own."""

from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import LATEST, LatestTask, Measurement, MeasureRequest
from lineage_sentinel.model.time import DAY, EPOCH, Window
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import DATE_LENGTH, has_type
from lineage_sentinel.warehouse.adapters.tables import Table
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.partitions import Partition, first_placeholder, partition_of
from lineage_sentinel.warehouse.partitions.formatted import Formatted
from lineage_sentinel.warehouse.partitions.typed import TimeColumn, TimeKind, kind_by_type
from lineage_sentinel.warehouse.tables import find_column, find_table

_RECENT = 7 * DAY
_DATE_FIRST = "____-__-__%"  # a pattern for LIKE


def read_latest(warehouse: Warehouse, request: MeasureRequest, task: LatestTask) -> Measurement:
    """A placeholder is not the latest time, and an empty table has none."""
    now, zone = datetime.now(UTC), ZoneInfo(request.timezone)
    tomorrow = datetime.combine(now.astimezone(zone).date() + DAY, time.min, zone)
    end = tomorrow if task.is_past else first_placeholder()
    with warehouse.session() as session:
        table = find_table(session, request.table or request.dataset.name)
        times, latest = _times_in(session, table, task, zone), None
        if table.stored_by is times.column:  # so that the old partitions are seldom billed
            latest = _latest(session, table, times, times.within(Window(now - _RECENT, end)))
        if latest is None:
            latest = _latest(session, table, times, _before(times, end) & table.all_rows)
        if latest is None and _is_text(times):
            _refuse_other_text(session, table, times)
    return Measurement(source=LATEST, at=datetime.now(UTC), latest=latest)


def _times_in(session: sa.Connection, table: Table, task: LatestTask, zone: ZoneInfo) -> Partition:
    if task.format:
        return partition_of(session, table, task.column, zone, task.format)
    adapter, column = adapter_for(session.dialect), find_column(table, task.column)
    kind = kind_by_type(adapter, column)
    if kind is None and adapter.has_time_types and not has_type(column, sa.String):
        raise _holds_no_times(task.column)
    return TimeColumn(adapter, column, zone, kind or TimeKind.DATE_AS_TEXT)


def _before(times: Partition, end: datetime) -> sa.ColumnElement[bool]:
    ever = Window(EPOCH, end)
    if isinstance(times, Formatted):
        return times.within(ever)
    is_before = times.column < times.bounds(ever)[1]
    if _is_text(times):
        is_before &= sa.cast(times.column, sa.String).like(_DATE_FIRST)
    return is_before


def _latest(
    session: sa.Connection, table: Table, times: Partition, condition: sa.ColumnElement[bool]
) -> datetime | None:
    if isinstance(times, Formatted):
        query = sa.select(sa.func.max(times.seconds(), type_=sa.types.NullType()))
        seconds = session.scalar(query.select_from(table).where(condition))
        return None if seconds is None else times.instant(float(seconds))
    value = session.scalar(times.adapter.latest(times.column).select_from(table).where(condition))
    try:
        return None if value is None else _instant_of(value, times.zone)
    except (ValueError, OverflowError):
        raise _holds_no_times(times.column.name) from None


def _is_text(times: Partition) -> bool:
    return isinstance(times, TimeColumn) and times.kind is TimeKind.DATE_AS_TEXT


def _refuse_other_text(session: sa.Connection, table: Table, times: Partition) -> None:
    """Among dates, other text is a placeholder. With no date beside it, it is a mistake."""
    is_other = sa.cast(times.column, sa.String).not_like(_DATE_FIRST)
    other = (
        sa.select(sa.literal_column("1", sa.Integer))
        .select_from(table)
        .where(is_other, table.all_rows)
    )
    if session.scalar(other.limit(1)):
        raise _holds_no_times(times.column.name)


def _holds_no_times(column: str) -> UsageError:
    return UsageError(f"column {column} holds neither dates nor timestamps")


def _instant_of(value: object, zone: ZoneInfo) -> datetime:
    """A date stands for its first moment in the project's zone."""
    if isinstance(value, str):
        value = (datetime if len(value) > DATE_LENGTH else date).fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)
    if isinstance(value, date):
        return datetime.combine(value, time.min, zone).astimezone(UTC)
    raise ValueError("not a time")
