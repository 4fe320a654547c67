"""An Iceberg table, as its current snapshot describes it. Importing this module needs the
`iceberg` extra."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

import pyarrow.compute as pc
from pyarrow import parquet
from pydantic import SecretStr
from pyiceberg import manifest, transforms, types
from pyiceberg.io import FileIO, InputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFileContent, FileFormat, ManifestEntryStatus
from pyiceberg.table import DataScan
from pyiceberg.table.snapshots import Operation, Snapshot, ancestors_of

from lineage_sentinel.events.partitions import sql_partition
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import DAY, EPOCH, HOUR
from lineage_sentinel.warehouse.files import iceberg_metadata
from lineage_sentinel.warehouse.files.folders import Folder, Listed
from lineage_sentinel.warehouse.files.parquet import field_id, spelled_as_in_files
from lineage_sentinel.warehouse.files.stored import Commit, DataFile, LakeTable, Span, reading_log

_WIDTHS = {transforms.DayTransform: DAY, transforms.HourTransform: HOUR}


class Iceberg(LakeTable):
    def __init__(
        self, folder: Folder, root: str, log: list[Listed], catalog: Mapping[str, SecretStr]
    ) -> None:
        self.folder, self.root, self._io = folder, root, _FolderIO(folder)
        if catalog:
            self._current = iceberg_metadata.current_in_catalog(folder, root, catalog)
        else:
            self._current = iceberg_metadata.current_in_folder(folder, self._io, root, log)
        self._metadata = iceberg_metadata.read_metadata_file(self._io, self._current)
        self.table_id, self._schema = str(self._metadata.table_uuid), self._metadata.schema()
        self._specs = self._metadata.specs()
        self.fields = schema_to_pyarrow(self._schema)
        self.schema = spelled_as_in_files(self.fields)
        self._old_names = dict(_names_by_id(self._metadata.name_mapping() or ()))
        self.files = []
        delete_files: list[DataFile] = []
        snapshot = self._metadata.current_snapshot()
        for listing in snapshot.manifests(self._io) if snapshot else ():
            for entry in listing.fetch_manifest_entry(self._io):
                self._refuse_unreadable(entry.data_file)
                file = self._file(entry.data_file)
                file.path = folder.inside(file.path)
                is_data = entry.data_file.content == DataFileContent.DATA
                (self.files if is_data else delete_files).append(file)
        self.delete_files = delete_files

    def _read_commits(self) -> Iterator[Commit]:
        return map(self._commit, ancestors_of(self._metadata.current_snapshot(), self._metadata))

    def place_of(self, wanted: Any, stored: Sequence[Any]) -> int | None:
        number = int(field_id(wanted) or 0)
        if any(map(field_id, stored)):
            matches = [field_id(field) == str(number) for field in stored]
        elif self._old_names:  # a file that was added as it stood
            matches = [field.name in self._old_names.get(number, ()) for field in stored]
        else:
            raise UsageError(f"{self.root} has a file with no field ids, and no name mapping")
        if any(matches):
            return matches.index(True)
        if self._schema.find_field(number).initial_default is not None:
            self._refuse(f"an initial default for its column {wanted.name}")
        return None

    def deleted_rows(self, files: Sequence[DataFile]) -> Iterator[tuple[str, Any]]:
        if not self.delete_files:
            return
        wanted = {file.path for file in files}
        targets: dict[str, dict[str, str]] = {}  # by delete file: paths, as logged and as they are
        with reading_log(self.root):
            for task in DataScan(self._metadata, self._io).plan_files():
                if (path := self.folder.inside(task.file.file_path)) in wanted:
                    for deletes in task.delete_files:
                        targets.setdefault(deletes.file_path, {})[task.file.file_path] = path
            for location, paths in targets.items():
                with self.folder.open(location) as opened:
                    for batch in parquet.ParquetFile(opened).iter_batches():
                        for logged in paths.keys() & batch["file_path"].unique().to_pylist():
                            is_its = pc.equal(batch["file_path"], logged)
                            yield paths[logged], batch["pos"].filter(is_its)

    def reader(self) -> tuple[str, str]:
        return "iceberg_scan", self._current

    def _refuse_unreadable(self, file: manifest.DataFile) -> None:
        if file.content == DataFileContent.EQUALITY_DELETES:
            self._refuse("equality deletes")
        if file.file_format == FileFormat.PUFFIN:
            self._refuse("deletion vectors")
        if file.file_format != FileFormat.PARQUET:
            self._refuse(f"{FileFormat(file.file_format).name} files")

    def _refuse(self, feature: str) -> NoReturn:
        raise UsageError(
            f"the Iceberg table {self.root} has {feature}, which cannot be read here:"
            " rewrite its files, or watch it through a warehouse such as Trino"
        )

    def _file(self, logged: manifest.DataFile) -> DataFile:
        file = DataFile(logged.file_path, rows=logged.record_count, size=logged.file_size_in_bytes)
        folders = {}
        for place, field in enumerate(self._specs[logged.spec_id].fields):
            with suppress(ValueError):  # its column has been dropped
                source, value = self._schema.find_field(field.source_id), logged.partition[place]
                name = self._schema.find_column_name(field.source_id) or ""
                text = field.transform.to_human_string(source.field_type, value)
                folders[field.name] = "" if value is None else text
                is_as_text = not isinstance(value, bytes | float)  # their text is not exact
                if isinstance(field.transform, transforms.IdentityTransform) and is_as_text:
                    known = file.values[name] = None if value is None else text
                    file.spans[name] = known, known
                elif width := _WIDTHS.get(type(field.transform)):
                    file.spans.setdefault(name, _span(value, width, source.field_type))
        file.partition = sql_partition(folders)
        return file

    def _commit(self, snapshot: Snapshot) -> Commit:
        changed: dict[int, list[DataFile]] = {status: [] for status in ManifestEntryStatus}
        for listing in snapshot.manifests(self._io):
            if listing.added_snapshot_id in (snapshot.snapshot_id, None):
                for entry in listing.fetch_manifest_entry(self._io, discard_deleted=False):
                    if entry.snapshot_id == snapshot.snapshot_id:
                        changed[entry.status].append(self._file(entry.data_file))
        is_upkeep = snapshot.summary is not None and snapshot.summary.operation == Operation.REPLACE
        at = datetime.fromtimestamp(snapshot.timestamp_ms / 1e3, UTC)
        added, removed = changed[ManifestEntryStatus.ADDED], changed[ManifestEntryStatus.DELETED]
        return Commit(
            snapshot.sequence_number or snapshot.timestamp_ms, at, is_upkeep, added, removed
        )


def _span(number: int | None, width: timedelta, kind: types.IcebergType) -> Span:
    """Of the day or the hour that is so many after 1970 began."""
    if number is None:
        return None, None
    start = EPOCH + number * width
    if isinstance(kind, types.DateType):
        return str(start.date()), str(start.date())
    return str(start), str(start + (width - timedelta.resolution))


def _names_by_id(mapping: Any) -> Iterator[tuple[int, list[str]]]:
    for field in mapping:
        yield field.field_id, field.names
        yield from _names_by_id(field.fields)


class _FolderIO(FileIO):
    """PyIceberg's own would open any path, on any storage, that a table's metadata names."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder

    def new_input(self, location: str) -> InputFile:
        return _FolderFile(self._folder, location)

    def new_output(self, location: str) -> NoReturn:
        raise PermissionError("a table is only read")

    def delete(self, location: object) -> NoReturn:
        raise PermissionError("a table is only read")


class _FolderFile(InputFile):
    def __init__(self, folder: Folder, location: str) -> None:
        super().__init__(folder.inside(location))
        self._folder = folder

    def __len__(self) -> int:
        return sum(file.size for file in self._folder.walk(self.location))

    def exists(self) -> bool:
        return bool(self._folder.walk(self.location))

    def open(self, seekable: bool = True) -> Any:
        return self._folder.open(self.location)
