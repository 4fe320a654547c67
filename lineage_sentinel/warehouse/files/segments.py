"""Segments in Parquet and CSV files. Files have no SQL, so the query that is shown is DuckDB's."""

from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from lineage_sentinel.model.segments import Parent
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.adapters.base import Sql, has_type
from lineage_sentinel.warehouse.files.copies import CSV, FileTable
from lineage_sentinel.warehouse.segments import in_table
from lineage_sentinel.warehouse.segments.conditions import Periods
from lineage_sentinel.warehouse.segments.shown import ShownQuery
from lineage_sentinel.warehouse.selection import Selection, find_column, find_table, quoted

_MOST_FILES_NAMED = 3


def in_files(
    files: FileTable, session: sa.Connection, rows: Selection, references: list[Window]
) -> tuple[Periods, ShownQuery]:
    periods, _ = in_table(session, rows, references)
    # Numbers have no type in the scratch table.
    typed = (sa.column(column.name, _type_of(column)) for column in rows.table.columns)
    shown = Periods(sa.table(rows.table.name, *typed), sa.true(), [], rows.window)
    if files.contents.is_windowed:
        now, *before = files.append(references)
        periods = periods._replace(now=now, before=before)
    elif rows.partition and rows.window:
        now, *before = map(rows.partition.between, (rows.window, *references))
        shown = shown._replace(now=now, before=before)

    def parent_key(parent: Parent) -> Sql:
        key = find_column(find_table(session, parent.table or ""), parent.key)
        reader = _reader(files.parent_files[parent.table or ""]).table_valued(
            sa.column(quoted(key.name), _type_of(key)), name="parent"
        )
        return reader.columns[0]

    dialect = postgresql.base.PGDialect()  # type: ignore[no-untyped-call]
    dialect._backslash_escapes = False
    return periods, ShownQuery(dialect, shown, parent_key, _reader(files.contents.files))


def _type_of(column: Sql) -> sa.types.TypeEngine[object]:
    return sa.String() if has_type(column, sa.String) else sa.Double()  # type: ignore[return-value]


def _reader(files: list[Path]) -> sa.Function[object]:
    paths = files
    if len(paths) > _MOST_FILES_NAMED:
        paths = sorted({file.parent / f"[!_.]*{file.suffix}" for file in files})
    name = "read_csv" if files[0].suffix.lower() in CSV else "read_parquet"
    listed = sa.func.list_value(*map(str, paths))
    return sa.Function(name, listed, sa.literal_column("union_by_name = true"))
