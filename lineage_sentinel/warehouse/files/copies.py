"""Reads a dataset of Parquet or CSV files, and copies it into a scratch SQLite database, so that
the same SQL can measure it. Importing this module loads pandas."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import unquote
from zoneinfo import ZoneInfo

import pandas as pd
import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.events.partitions import split_path
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.measurements import MeasureRequest, ReferenceTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Keys, Share
from lineage_sentinel.model.segments import Symptom
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.warehouse.adapters.base import ANY_TYPE, Sql
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.files.csv_files import read_csv
from lineage_sentinel.warehouse.selection import Selection, days_of

TABLE = "dataset"
PARQUET = (".parquet", ".pq")
CSV = (".csv", ".tsv")


class Contents(NamedTuple):
    frame: pd.DataFrame
    schema: dict[str, str]
    is_windowed: bool  # only the folders of the window were read
    files: list[Path]


class Folder:
    """Names come from events, so nothing outside the base is ever read, even through a link."""

    def __init__(self, url: str) -> None:
        path = unquote(url.removeprefix("file://"))
        if not path.startswith("/") or not Path(path).is_dir():
            raise UsageError(f"{url} is not a folder: write its full path, as in file:///data")
        self._as_given, self._base = Path(path), Path(path).resolve()

    def read(self, name: str, window: Window | None, zone: ZoneInfo, keys: Keys = ()) -> Contents:
        root = self._locate(name)
        files = self._files(root, name)
        held = {file: split_path(f"/{file.relative_to(root)}")[1] for file in files}
        chosen = [file for file in files if Share(held[file].keys).meets(keys)]
        is_windowed = window is not None and any(part.window for part in held.values())
        if window and is_windowed:
            chosen = [file for file in chosen if _overlaps(held[file].window, window, zone)]
        # A window with no file is empty, but still has columns.
        keyed = {file: _keys(file.relative_to(root)) for file in chosen or files[-1:]}
        if files[0].suffix.lower() in CSV:
            frame = read_csv(keyed)
            schema = dict.fromkeys(frame.columns, ANY_TYPE)  # a guessed type would come and go
        else:
            frame, schema = _read_parquet(keyed)
        return Contents(frame if chosen else frame[:0], schema, is_windowed, list(keyed))

    def files(self, name: str) -> list[Path]:
        return self._files(self._locate(name), name)

    def _locate(self, name: str) -> Path:
        """A name is a full path within the base, or else is relative to the base."""
        if not name.isprintable():
            raise UsageError(f"{name!r} cannot be the name of a file")
        is_full = any(Path(name).is_relative_to(base) for base in (self._as_given, self._base))
        return self._inside(Path(name) if is_full else self._base / name.lstrip("/"), name)

    def _inside(self, path: Path, name: str) -> Path:
        if not path.resolve().is_relative_to(self._base):
            raise UsageError(f"{name} leads outside {self._as_given}, so it is not read")
        return path.resolve()

    def _files(self, root: Path, name: str) -> list[Path]:
        files = [
            file
            for file in (sorted(root.rglob("*")) if root.is_dir() else [root])
            if file.suffix.lower() in PARQUET + CSV and file.is_file()
            if not any(part.startswith(("_", ".")) for part in file.relative_to(root).parts)
        ]
        if not files:
            raise NotFoundError(f"{self._as_given} has no Parquet or CSV file at {name}")
        if len({file.suffix.lower() in CSV for file in files}) > 1:
            raise UsageError(f"{name} holds both Parquet and CSV files")
        for file in files:
            self._inside(file, name)
        return files


def _overlaps(span: Window | None, window: Window, zone: ZoneInfo) -> bool:
    """A folder of whole days is compared with the window's days, as a column of dates is."""
    if span and span.width >= DAY:
        window = Window(*(datetime.combine(day, time.min, UTC) for day in days_of(window, zone)))
    return span is not None and span.overlaps(window)


def _keys(path: Path) -> dict[str, str]:
    pairs = (part.partition("=") for part in path.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if equals}


def _read_parquet(files: dict[Path, dict[str, str]]) -> tuple[pd.DataFrame, dict[str, str]]:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise UsageError("to read Parquet, install lineage-sentinel[parquet]") from None
    tables = []
    for file, keys in files.items():
        try:
            with parquet.ParquetFile(file) as opened:
                table = opened.read()
        except (pa.ArrowException, OSError) as error:
            raise UsageError(f"{file} cannot be read as Parquet: {error}") from None
        for key in keys:
            if key not in table.column_names:
                table = table.append_column(key, pa.repeat(keys[key], len(table)))
        tables.append(table)
    try:
        whole = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        raise UsageError("the files disagree on the type of a column") from None

    def nullable(kind: Any) -> Any:
        """By default, one null would turn a column of ids into floats."""
        name = str(kind).replace("uint", "UInt").replace("int", "Int")
        return pd.api.types.pandas_dtype(name) if pa.types.is_integer(kind) else None

    frame = whole.to_pandas(types_mapper=nullable, ignore_metadata=True)
    return frame, parquet_schema(whole.schema)


def parquet_schema(fields: Any) -> dict[str, str]:
    return {field.name: str(field.type).removeprefix("large_") for field in fields}


class FileTable:
    """The copy of a dataset in `warehouse`, and the `request` that measures it there."""

    def __init__(
        self, folder: Folder, request: MeasureRequest, scratch: Path, timeout: timedelta
    ) -> None:
        self._folder, self._scratch, self._zone = folder, scratch, ZoneInfo(request.timezone)
        window, keys = (None, ()) if request.latest else (request.window, request.keys)
        self._name, self._keys = request.table or request.dataset.name, keys
        self.contents = folder.read(self._name, window, self._zone, keys)
        self.parent_files: dict[str, list[Path]] = {}  # by the table that they are copied to
        self.request = replace(request, table=TABLE, keys=())
        if self.contents.is_windowed:
            self.request.partition_by = None
        needs_rows = (
            request.profile or request.latest or request.segments or self.request.partition_by
        )
        self._copy(TABLE, self.contents.frame if needs_rows else self.contents.frame[:0])
        if request.profile:
            references = enumerate(request.profile.references)
            parents = [self._parent(place, reference) for place, reference in references]
            self.request.profile = replace(request.profile, references=parents)
        if request.segments:
            symptoms = [
                self._with_parent(*placed) for placed in enumerate(request.segments.symptoms)
            ]
            self.request.segments = replace(request.segments, symptoms=symptoms)
        self.warehouse = Warehouse(f"sqlite:///{scratch}", timeout)

    def frame_of(self, rows: Selection) -> pd.DataFrame:
        if not self.request.partition_by:
            return self.contents.frame
        places = sa.select(sa.literal_column("_rowid_ - 1", sa.Integer)).select_from(rows.table)
        with self.warehouse.session() as session:
            return self.contents.frame.iloc[list(session.scalars(places.where(rows.condition)))]

    def append(self, windows: list[Window]) -> list[Sql]:
        """Adds the rows of other windows' folders. Returns what picks its own, and then theirs."""
        own, ends = self.contents.frame, [0, len(self.contents.frame)]
        for window in windows:
            frame = own[:0]
            with suppress(UsageError):  # a window that cannot be read is no reference
                frame = self._folder.read(self._name, window, self._zone, self._keys).frame
            self._insert(TABLE, frame.reindex(columns=own.columns))
            ends.append(ends[-1] + len(frame))
        place = sa.literal_column(f"{TABLE}._rowid_", sa.Integer)
        return [sa.and_(place > start, place <= end) for start, end in pairwise(ends)]

    def _parent(self, place: int, reference: ReferenceTask) -> ReferenceTask:
        return replace(reference, table=self._copy_parent(place, reference.parent, reference.table))

    def _with_parent(self, place: int, symptom: Symptom) -> Symptom:
        if (parent := symptom.parent) is None:
            return symptom
        table = self._copy_parent(place, parent.dataset, parent.table)
        return replace(symptom, parent=replace(parent, table=table))

    def _copy_parent(self, place: int, parent: Name, table: str | None) -> str | None:
        if parent.namespace == self.request.dataset.namespace:
            with suppress(UsageError):  # the query then finds no such table, and says so
                contents = self._folder.read(table or parent.name, None, self._zone)
                table = f"parent_{place}"
                self._copy(table, contents.frame)
                self.parent_files[table] = contents.files
        return table

    def _copy(self, table: str, frame: pd.DataFrame) -> None:
        columns = ", ".join(
            '"{}" {}'.format(name.replace('"', '""'), _declared(frame[name])) for name in frame
        )
        with closing(sqlite3.connect(self._scratch)) as database, database:
            database.execute(f"create table {table} ({columns})")
        self._insert(table, frame)

    def _insert(self, table: str, frame: pd.DataFrame) -> None:
        marks = ", ".join("?" * len(frame.columns))
        cells = frame.astype(object).where(frame.notna(), None)
        rows = (tuple(map(_cell, row)) for row in cells.itertuples(index=False, name=None))
        with closing(sqlite3.connect(self._scratch)) as database, database:
            database.executemany(f"insert into {table} values ({marks})", rows)


@contextmanager
def file_table(url: str, request: MeasureRequest, timeout: timedelta) -> Iterator[FileTable]:
    with TemporaryDirectory(prefix="sentinel-") as scratch:
        table = FileTable(Folder(url), request, Path(scratch) / "files.db", timeout)
        with closing(table.warehouse):
            yield table


def _declared(column: pd.Series) -> str:
    """Numbers get no type, as SQLite would round the long ones that are stored as text."""
    kind = pd.api.types.infer_dtype(column)
    return "" if kind in ("integer", "floating", "decimal", "empty") else "TEXT"


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        value = int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else str(value)
    if isinstance(value, date):
        return value.isoformat()
    return value if value is None or isinstance(value, float | str | bytes) else str(value)
