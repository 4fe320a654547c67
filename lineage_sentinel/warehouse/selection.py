"""The rows that a request is about: its table's, by its window and its keys."""

from dataclasses import dataclass, replace
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.partitions import values_by_name
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Sql
from lineage_sentinel.warehouse.adapters.tables import Table
from lineage_sentinel.warehouse.changed_days import (
    as_last_seen,
    changed_window,
    fingerprint_days,
    to_monitor,
)
from lineage_sentinel.warehouse.partitions import Partition, partition_of
from lineage_sentinel.warehouse.rules import RuleBounds
from lineage_sentinel.warehouse.tables import find_table


@dataclass(frozen=True)
class Selection:
    """The rows that a request is about. Each of its tasks reads these."""

    table: Table
    condition: sa.ColumnElement[bool]
    bounds: RuleBounds = None  # of the window, for rules
    changed: Window | None = None  # the days that changed, if the request had no window
    fingerprints: dict[str, int] | None = None
    window: Window | None = None  # that the rows are of
    partition: Partition | None = None
    share: Sql | None = None  # the part of `condition` that is not about the window
    # Where the rows are of many windows, each as wide as `window`: how far each row's is from it.
    period: Sql | None = None


def select_rows(connection: sa.Connection, request: MeasureRequest) -> Selection:
    rows = _select_window(connection, request)
    columns = {str(column.name).lower(): column for column in rows.table.columns}
    conditions: list[Sql] = [
        sa.func.lower(sa.cast(columns[name], sa.String)).in_(sorted(map(str.lower, values)))
        for name, values in values_by_name(request.keys).items()
        if name in columns
    ]
    stored_by = rows.table.stored_by
    if stored_by is not None and (rows.partition is None or rows.partition.column is not stored_by):
        conditions.append(rows.table.all_rows)
    if not conditions:
        return rows
    share = sa.and_(*conditions)
    return replace(rows, condition=sa.and_(rows.condition, share), share=share)


def _select_window(connection: sa.Connection, request: MeasureRequest) -> Selection:
    table = find_table(connection, request.table or request.dataset.name)
    connection.execute(sa.select(table).where(table.no_rows))  # is the role allowed to read it?
    if not request.partition_by or (request.window is None and request.partitions is None):
        bounds = request.window and adapter_for(connection.dialect).instants(request.window)
        return Selection(table, sa.true(), bounds, window=request.window)
    zone = ZoneInfo(request.timezone)
    partition = partition_of(
        connection, table, request.partition_by, zone, request.partition_format
    )
    if request.window:
        return _within(table, partition, request.window)
    fingerprints = fingerprint_days(connection, table, partition)
    earlier = as_last_seen(request.partitions or {}, fingerprints)
    if request.profile and request.profile.monitored:
        changed, fingerprints = to_monitor(earlier, fingerprints, zone)
    else:
        changed = changed_window(earlier, fingerprints, zone)
    rows = _within(table, partition, changed) if changed else Selection(table, sa.true())
    return replace(rows, changed=changed, fingerprints=fingerprints)


def _within(table: Table, partition: Partition, window: Window) -> Selection:
    condition, bounds = partition.within(window), partition.rule_bounds(window)
    return Selection(table, condition, bounds, window=window, partition=partition)
