"""Has DuckDB read Parquet files where they lie. Importing this module needs Arrow."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import parquet

from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.files.folders import Folder
from lineage_sentinel.warehouse.files.retyped_copies import readable_paths
from lineage_sentinel.warehouse.files.scratch import Scratch, identifier, list_of
from lineage_sentinel.warehouse.files.stored import DataFile, LakeTable, require_readable
from lineage_sentinel.warehouse.files.views import (
    FILE,
    FileRows,
    require_distinct,
)

_FOOTERS_AT_ONCE = 8


class Footer(NamedTuple):
    fields: Any
    rows: int


class _Group(NamedTuple):
    """Files whose columns are the same, so that one call reads them all."""

    fields: Any
    files: list[DataFile]
    places: list[int]  # among all the files
    paths: list[str]  # that DuckDB opens


def read_footers(folder: Folder, files: Sequence[DataFile]) -> Iterator[Footer]:
    require_readable(files)
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        for start in range(0, len(files), 100):  # a few at a time, as each schema takes memory
            yield from pool.map(partial(_footer, folder), files[start : start + 100])


def spelled(fields: Any, prefix: str = "") -> dict[str, str]:
    """Arrow's names for the types, which is how baselines have them."""
    schema = {}
    for field in fields:
        schema[prefix + field.name] = str(field.type).removeprefix("large_")
        inner = field.type
        while pa.types.is_list(inner) or pa.types.is_large_list(inner):
            inner = inner.value_type
        if pa.types.is_struct(inner):
            schema |= spelled(inner, f"{prefix}{field.name}.")
    return schema


def spelled_as_in_files(fields: Any) -> dict[str, str]:
    """A log's library has its own names for the parts of lists and maps."""
    written = pa.BufferOutputStream()
    parquet.ParquetWriter(written, fields, store_schema=False).close()
    return spelled(parquet.read_schema(pa.BufferReader(written.getvalue())))


def field_id(field: Any) -> str | None:
    number = (field.metadata or {}).get(b"PARQUET:field_id")
    return number.decode() if number else None


def read_plain(
    scratch: Scratch, folder: Folder, files: Sequence[DataFile], exact_times: Collection[str]
) -> FileRows:
    """Columns go by their names, and are null in a file that lacks them."""
    selects, schemas = [], []
    for group in _groups(folder, files):
        fields = group.fields
        group.paths[:] = readable_paths(scratch, folder, group.paths, fields, exact_times)
        cells = {field.name: f"c{place}" for place, field in enumerate(fields)}
        for name in group.files[0].values:
            if name.lower() not in map(str.lower, cells):
                cells[name] = _by_file(group, name, "varchar")
                fields = fields.append(pa.field(name, pa.string()))
        selects.append(_select(scratch, group, fields, cells))
        schemas.append(fields)
    try:
        fields = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise UsageError(f"the files disagree on the type of a column: {error}") from None
    require_distinct(fields.names, "the dataset")
    query = " union all by name ".join(selects)
    return FileRows(query, spelled(fields), fields)


def read_table(
    scratch: Scratch, table: LakeTable, files: Sequence[DataFile], name: str
) -> FileRows:
    """Columns are the table's of today, whatever they were called when a file was written."""
    require_distinct(table.fields.names, table.root)
    types = types_in_duckdb(scratch, table.fields)
    deleted = f"sentinel_deleted_{name}"
    thinned = _load_deleted(scratch, table, files, deleted)
    selects = []
    for group in _groups(table.folder, files):
        cells = {}
        for field in table.fields:
            if field.name in group.files[0].values:
                cell = _by_file(group, field.name, types[field.name])
            elif (place := table.place_of(field, list(group.fields))) is not None:
                cell = _as_today(table, f"c{place}", group.fields.field(place).type, field.type)
            else:
                cell = "null"
            cells[field.name] = f"cast({cell} as {types[field.name]})"
        select = _select(scratch, group, table.fields, cells)
        if thinned.intersection(group.places):
            is_listed = f"{deleted}.file = {_place(group)} and {deleted}.place = file_row_number"
            select += f" anti join {deleted} on {is_listed}"
        selects.append(select)
    nulls = ", ".join(f"null::{kind} as {identifier(column)}" for column, kind in types.items())
    query = " union all ".join(selects) or f"select {nulls}, 0 as {FILE} where false"
    return FileRows(query, table.schema, table.fields)


def _footer(folder: Folder, file: DataFile) -> Footer:
    try:
        with folder.open(file.path) as opened:
            footer = parquet.ParquetFile(opened)
            return Footer(footer.schema_arrow.remove_metadata(), footer.metadata.num_rows)
    except (pa.ArrowException, OSError) as error:
        raise UsageError(f"{file.path} cannot be read as Parquet: {error}") from None


def _groups(folder: Folder, files: Sequence[DataFile]) -> list[_Group]:
    groups: dict[object, _Group] = {}
    for place, (file, footer) in enumerate(zip(files, read_footers(folder, files), strict=True)):
        key = footer.fields.serialize().to_pybytes(), tuple(file.values)
        if key not in groups:
            require_distinct(footer.fields.names, file.path)
            groups[key] = _Group(footer.fields, [], [], [])
        groups[key].files.append(file)
        groups[key].places.append(place)
        groups[key].paths.append(file.path)
    return list(groups.values())


def _select(scratch: Scratch, group: _Group, fields: Any, cells: dict[str, str]) -> str:
    """The files' columns are numbered, so that none can hide one of DuckDB's own."""
    columns = [f"{_without_nan(cells[f.name], f.type)} as {identifier(f.name)}" for f in fields]
    paths = scratch.allow(group.paths)
    numbered = ", ".join(f"c{place}" for place in range(len(group.fields)))
    return (
        f"select {', '.join(columns)}, {_place(group)} as {FILE}"
        f" from read_parquet({paths}, hive_partitioning = false, can_have_nan = true)"
        f" as files({numbered})"
    )


def _without_nan(cell: str, kind: Any) -> str:
    """pandas writes it for a missing number, and it would spoil each sum."""
    return f"if(isnan({cell}), null, {cell})" if pa.types.is_floating(kind) else cell


def _place(group: _Group) -> str:
    return f"{group.places}[files.file_index::bigint + 1]"


def _by_file(group: _Group, name: str, kind: str) -> str:
    values = [file.values[name] for file in group.files]
    return f"cast({list_of(values)} as {kind}[])[files.file_index::bigint + 1]"


def _as_today(table: LakeTable, cell: str, stored: Any, wanted: Any, depth: int = 0) -> str:
    """A cast alone would match the fields of a struct by their names."""
    item = f"item{depth}"

    def inner(cell: str, stored: Any, wanted: Any) -> str:
        return _as_today(table, cell, stored, wanted, depth + 1)

    if pa.types.is_struct(wanted):
        parts = []
        for field in wanted:
            part = "null"
            if (place := table.place_of(field, list(stored))) is not None:
                part = f"struct_extract_at({cell}, {place + 1})"
                part = inner(part, stored[place].type, field.type)
            parts.append(f"{identifier(field.name)} := {part}")
        return f"case when {cell} is not null then struct_pack({', '.join(parts)}) end"
    if pa.types.is_map(wanted):
        key = inner(f"{item}.key", stored.key_type, wanted.key_type)
        value = inner(f"{item}.value", stored.item_type, wanted.item_type)
        entries = f"list_transform(map_entries({cell}), lambda {item}: row({key}, {value}))"
        return f"map_from_entries({entries})"
    if pa.types.is_nested(wanted):
        each = inner(item, stored.value_type, wanted.value_type)
        return cell if each == item else f"list_transform({cell}, lambda {item}: {each})"
    return cell


def types_in_duckdb(scratch: Scratch, fields: Any) -> dict[str, str]:
    empty = scratch.driver.from_arrow(pa.RecordBatchReader.from_batches(fields, []))
    return dict(zip(fields.names, map(str, empty.types), strict=True))


def _load_deleted(
    scratch: Scratch, table: LakeTable, files: Sequence[DataFile], name: str
) -> set[int]:
    """Into a table of that name. Returns the places of the files that have lost rows."""
    places = {file.path: place for place, file in enumerate(files)}
    thinned: set[int] = set()
    scratch.run(f"create table {name} (file integer, place bigint)")
    for path, rows in table.deleted_rows(files):
        thinned.add(places[path])
        listed = scratch.driver.from_arrow(pa.table({"place": rows}))
        listed.project(f"{places[path]}, place").insert_into(name)
    return thinned
