"""Loads some columns into pandas, with the types that pandas' own readers would give them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import Sql, has_type, is_numeric
from lineage_sentinel.warehouse.files.table import FileTable
from lineage_sentinel.warehouse.selection import Selection

# Bytes, with the copies and masks that Great Expectations makes.
_PER_NUMBER, _PER_OBJECT, _PER_CHARACTER = 48, 240, 3


def load_frame(
    table: FileTable, rows: Selection, columns: Sequence[Sql], may_be_cut: bool
) -> pd.DataFrame:
    """Raises if they would not fit in memory, unless the first rows will do."""
    allowed = table.scratch.spare_memory // 3
    query = sa.select(*columns).where(rows.condition)
    with table.scratch.warehouse.session() as session:
        sizes = sa.select(sa.func.count(), *map(_size, columns)).select_from(rows.table)
        count, *each = session.execute(sizes.where(rows.condition)).one()
        if (size := int(sum(each))) > allowed:
            if not may_be_cut:
                raise UsageError(
                    f"it needs pandas, where its {count:,} rows would take {size / 1e6:,.0f} MB of"
                    f" the {allowed / 1e6:,.0f} MB that there is room for: raise the warehouse's"
                    " `memory`, or write it as a rule"
                )
            query = query.where(columns[0].is_not(None)).limit(count * allowed // size)
        result = session.execute(query)
        if table.rows.fields is None:
            return _from_csv(result.all(), columns)
        return _from_arrow(result.cursor.to_arrow_table(), table.rows.fields)


def _size(column: Sql) -> Sql:
    if is_numeric(column) and not getattr(column.type, "scale", None):
        return sa.cast(sa.func.count(), sa.BigInteger) * _PER_NUMBER
    length = sa.func.coalesce(sa.func.sum(sa.func.strlen(sa.cast(column, sa.String))), 0)
    return sa.cast(sa.func.count(), sa.BigInteger) * _PER_OBJECT + length * _PER_CHARACTER


def _from_csv(rows: Sequence[Any], columns: Sequence[Sql]) -> pd.DataFrame:
    def series(place: int, column: Sql) -> pd.Series:
        kind = "Int64" if has_type(column, sa.Integer) else float if is_numeric(column) else object
        return pd.Series([row[place] for row in rows], dtype=kind)

    return pd.DataFrame({str(c.name): series(place, c) for place, c in enumerate(columns)})


def _from_arrow(loaded: Any, fields: Any) -> pd.DataFrame:
    import pyarrow as pa

    def nullable(kind: Any) -> Any:
        """By default, one null would turn a column of ids into floats."""
        name = str(kind).replace("uint", "UInt").replace("int", "Int")
        return pd.api.types.pandas_dtype(name) if pa.types.is_integer(kind) else None

    def as_stored(name: str) -> Any:
        kind = fields.field(name).type
        try:
            return loaded[name].cast(kind)
        except pa.ArrowException:
            return loaded[name]

    stored = pa.table({name: as_stored(name) for name in loaded.column_names})
    return stored.to_pandas(types_mapper=nullable)
