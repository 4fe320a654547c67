"""Segments in files. The query that is shown is DuckDB's, and names the files or the table."""

from collections.abc import Sequence

import sqlalchemy as sa

from lineage_sentinel.model.segments import Parent
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.adapters.base import Sql
from lineage_sentinel.warehouse.adapters.tables import quoted
from lineage_sentinel.warehouse.files.plain import PlainFiles
from lineage_sentinel.warehouse.files.stored import DataFile, LakeTable, Stored
from lineage_sentinel.warehouse.files.table import WINDOW, FileTable
from lineage_sentinel.warehouse.segments import in_table
from lineage_sentinel.warehouse.segments.conditions import Periods
from lineage_sentinel.warehouse.segments.shown import ShownQuery
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tables import find_column, find_table

_MOST_FILES_NAMED = 3


def in_files(
    files: FileTable, session: sa.Connection, rows: Selection, references: list[Window]
) -> tuple[Periods, ShownQuery]:
    periods, in_view = in_table(session, rows, references)
    shown, own = in_view.rows, files.choice.files
    if (earlier := files.choice.earlier) is not None:
        number = find_column(rows.table, WINDOW)
        now, *before = (sa.and_(rows.condition, number == n) for n in range(1 + len(earlier)))
        periods = periods._replace(now=now, before=before)
        columns = (sa.column(c.name, c.type) for c in rows.table.columns if c is not number)
        shown = shown._replace(table=sa.table(rows.table.name, *columns))
        if isinstance(files.stored, LakeTable):
            now, *before = (sa.and_(rows.condition, _rows_in(part)) for part in (own, *earlier))
            shown = shown._replace(now=now, before=before)
        elif not own:
            shown = shown._replace(now=sa.false())

    def parent_key(parent: Parent) -> Sql:
        key = find_column(find_table(session, parent.table or ""), parent.key)
        stored = files.parents[parent.table or ""]
        column = sa.column(quoted(key.name), key.type)
        return _reader(stored, stored.files).table_valued(column, name="parent").columns[0]

    source = _reader(files.stored, own or files.stored.files[-1:])
    return periods, ShownQuery(session.dialect, shown, parent_key, source)


def _rows_in(files: Sequence[DataFile]) -> Sql:
    """By the columns that the table is partitioned by."""
    partitions = {tuple(file.spans.items()): None for file in files}
    each = (sa.and_(sa.true(), *(_within(n, *span) for n, span in spans)) for spans in partitions)
    return sa.or_(sa.false(), *each)


def _within(name: str, least: str | None, greatest: str | None) -> Sql:
    column = sa.column(quoted(name), sa.String)
    return column == least if least == greatest else column.between(least, greatest)


def _reader(stored: Stored, files: Sequence[DataFile]) -> sa.Function[object]:
    if isinstance(stored, LakeTable):
        return sa.Function(*stored.reader())
    assert isinstance(stored, PlainFiles)
    paths = [stored.folder.pattern(file.path) for file in files]
    if len(paths) > _MOST_FILES_NAMED:
        paths = sorted({f"{p.rpartition('/')[0]}/[!_.]*.{p.rpartition('.')[2]}" for p in paths})
    name = "read_csv" if stored.is_csv else "read_parquet"
    return sa.Function(name, sa.func.list_value(*paths), sa.literal_column("union_by_name = true"))
