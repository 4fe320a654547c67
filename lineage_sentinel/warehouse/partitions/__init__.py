"""A table's partition column, in whichever form it keeps its times."""

import re
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from lineage_sentinel.model import time_patterns
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Adapter, Sql, day_of, has_type, is_numeric
from lineage_sentinel.warehouse.adapters.tables import Table
from lineage_sentinel.warehouse.partitions.base import Partition, days_of, first_placeholder
from lineage_sentinel.warehouse.partitions.formatted import Epoch, Formatted, IsoTimes, Patterned
from lineage_sentinel.warehouse.partitions.typed import TimeColumn, TimeKind, kind_by_type
from lineage_sentinel.warehouse.tables import find_column

__all__ = ["Partition", "days_of", "first_placeholder", "partition_of"]

_SHORT_OFFSET = re.compile(r":[\d.]+[-+]\d\d(\d\d)?$")  # SQLite reads +05:30, but not +05 or +0530
_YEAR_9999 = ("9999%", "%9999", "253402%")  # which says nothing of the other cells
_SAMPLED = 1000  # cells, so that some placeholders among the first do not decide


def partition_of(
    connection: sa.Connection, table: Table, name: str, zone: ZoneInfo, form: str | None = None
) -> Partition:
    """A column that is not what it is taken for is refused: each window would look empty."""
    adapter, column = adapter_for(connection.dialect), find_column(table, name)
    if kind := kind_by_type(adapter, column):
        return TimeColumn(adapter, column, zone, kind)
    is_text = has_type(column, sa.String) or not adapter.has_time_types
    cells = _first_cells(connection, table, column) if is_text or is_numeric(column) else None
    if is_text and cells is not None and form in (None, time_patterns.ISO):
        dated = [cell for cell in cells if day_of(cell, zone.key)]
        are_dates = all(day_of(cell, zone.key) == cell for cell in dated)
        if are_dates and (dated or not cells):
            return TimeColumn(adapter, column, zone, TimeKind.DATE_AS_TEXT)
        if dated and not adapter.has_time_types:
            if form is None and not any(map(_SHORT_OFFSET.search, dated)):
                return TimeColumn(adapter, column, zone, TimeKind.ZONED_TIME)
            form = time_patterns.ISO
    if form is None or cells is None:
        raise UsageError(
            f"partition_by needs a column of dates or timestamps, and {column.name} holds neither;"
            " for numbers or text, give a partition_format"
        )
    partition = _in_format(adapter, column, zone, form)
    if cells and not partition.fits(cells):
        raise UsageError(f"column {column.name} does not hold times in the partition_format {form}")
    return partition


def _in_format(adapter: Adapter, column: Sql, zone: ZoneInfo, form: str) -> Formatted:
    if form in time_patterns.PER_SECOND:
        return Epoch(adapter, column, zone, time_patterns.PER_SECOND[form])
    if form == time_patterns.ISO:
        return IsoTimes(adapter, column, zone)
    return Patterned(adapter, column, zone, form)


def _first_cells(connection: sa.Connection, table: Table, column: Sql) -> list[str]:
    """Where the look is billed as a scan, the connection remembers them."""
    key = table.place, column.name, repr(column.type)
    remembered = {} if table.stored_by is None else connection.info.setdefault(__name__, {})
    if not remembered.get(key):
        text = sa.cast(column, sa.String)
        is_filled = column > 0 if is_numeric(column) else text != ""
        query = sa.select(text).select_from(table).where(is_filled, table.all_rows)
        query = query.where(*(text.not_like(placeholder) for placeholder in _YEAR_9999))
        remembered[key] = list(dict.fromkeys(connection.scalars(query.limit(_SAMPLED))))
    return list(remembered[key])
