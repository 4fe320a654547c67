"""DuckDB misreads a decimal of over 38 digits, and drops the nanoseconds of a time that has a zone.
So Arrow copies such files with a narrower decimal, or with the time in UTC and no zone."""

from collections.abc import Collection
from typing import Any
from uuid import uuid4

import pyarrow as pa
from pyarrow import parquet

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.files.folders import Folder
from lineage_sentinel.warehouse.files.scratch import Scratch

_MOST_DIGITS = 38
_MOST_DECIMALS = 18  # more would leave too few digits before the point
_ROWS_AT_ONCE = 20_000


def readable_paths(
    scratch: Scratch, folder: Folder, paths: list[str], fields: Any, exact_times: Collection[str]
) -> list[str]:
    """Of files that have these columns: themselves if DuckDB reads them right, or else copies."""
    retyped = pa.schema(
        field.with_type(pa.timestamp("ns"))
        if field.name in exact_times
        else _narrowed(paths[0], field)
        for field in fields
    )
    if retyped == fields:
        return paths
    return [_copy(scratch, folder, path, retyped) for path in paths]


def _is_wide(kind: Any) -> bool:
    if pa.types.is_decimal(kind):
        return bool(kind.precision > _MOST_DIGITS)
    return any(_is_wide(kind.field(place).type) for place in range(kind.num_fields))


def _copy(scratch: Scratch, folder: Folder, path: str, fields: Any) -> str:
    copy = str(scratch.place / f"{uuid4().hex}.parquet")
    with folder.open(path) as opened, parquet.ParquetWriter(copy, fields) as writer:
        for batch in parquet.ParquetFile(opened).iter_batches(_ROWS_AT_ONCE):
            columns = [_cast(path, batch[field.name], field) for field in fields]
            writer.write_batch(pa.record_batch(columns, schema=fields))
    return copy


def _narrowed(path: str, field: Any) -> Any:
    kind = field.type
    if not _is_wide(kind):
        return field
    if not pa.types.is_decimal(kind):
        raise _too_wide(path, field)
    is_exact = kind.scale <= _MOST_DECIMALS
    return field.with_type(pa.decimal128(_MOST_DIGITS, kind.scale) if is_exact else pa.float64())


def _cast(path: str, cells: Any, field: Any) -> Any:
    if not _is_wide(cells.type):
        return cells.cast(field.type)
    try:
        # Cast directly, 0.1 may come out as the float next to it.
        return (cells.cast(pa.string()) if field.type == pa.float64() else cells).cast(field.type)
    except pa.ArrowInvalid:
        raise _too_wide(path, field) from None


def _too_wide(path: str, field: Any) -> UsageError:
    return UsageError(
        f"column {field.name} of {path} has decimals of over {_MOST_DIGITS} digits, which cannot"
        " be read: write it with fewer, or as text"
    )
