"""A Delta table, as its log describes it. Importing this module needs the `delta` extra."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from lineage_sentinel.events.partitions import sql_partition
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.base import ANY_TYPE
from lineage_sentinel.warehouse.files.folders import Folder, Listed
from lineage_sentinel.warehouse.files.parquet import field_id, spelled_as_in_files
from lineage_sentinel.warehouse.files.stored import Commit, DataFile, LakeTable, reading_log

_KNOWN_FEATURES = {
    *("columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"),
    *("typeWidening", "typeWidening-preview", "variantType", "variantType-preview"),
}
_COMMIT = re.compile(r"/(\d{20})\.json$")
_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:/")
_ID_LENGTH = 20  # of a deletion vector's file, after the folder that it is in


class Delta(LakeTable):
    def __init__(self, folder: Folder, root: str, log: list[Listed]) -> None:
        self.folder, self.root, self._log = folder, root, log
        if unquote(root) != root:  # deltalake would decode it, and read another folder's log
            raise UsageError(f"{root} cannot be read as a Delta table: its path has a % escape")
        # No later version than was listed, so that each commit that counts can be looked at.
        version = max(
            (int(found[1]) for f in log if (found := _COMMIT.search(f.path))), default=None
        )
        self._table = DeltaTable(root, version, storage_options=folder.delta_options())
        if unknown := set(self._table.protocol().reader_features or ()) - _KNOWN_FEATURES:
            raise UsageError(f"{root} cannot be read: it uses Delta's feature {min(unknown)}")
        metadata = self._table.metadata()
        self.table_id = str(metadata.id)
        self._mapping = metadata.configuration.get("delta.columnMapping.mode", "none").lower()
        self.fields = pa.schema(self._table.schema().to_arrow())
        self._partition_fields = [self.fields.field(name) for name in metadata.partition_columns]
        # Baselines from a reading of the bare folders have these as text, whatever their type.
        typed = [field.name for field in self._partition_fields if field.type != pa.string()]
        self.schema = spelled_as_in_files(self.fields) | dict.fromkeys(typed, ANY_TYPE)
        self._vectors: list[dict[str, Any]] = []
        self.files = list(self._live_files())

    def _read_commits(self) -> Iterator[Commit]:
        for file in reversed(self._log):
            if found := _COMMIT.search(file.path):
                yield self._commit(int(found[1]), file)

    def place_of(self, wanted: Any, stored: Sequence[Any]) -> int | None:
        notes = wanted.metadata or {}
        if self._mapping == "id":
            held, sought = list(map(field_id, stored)), notes[b"delta.columnMapping.id"].decode()
            if None in held:
                raise UsageError(f"{self.root} maps its columns by id, but a file has no ids")
        else:
            held, sought = [f.name.lower() for f in stored], self._stored_name(wanted).lower()
        return held.index(sought) if sought in held else None

    def deleted_rows(self, files: Sequence[DataFile]) -> Iterator[tuple[str, Any]]:
        unseen = {file.path for file in files if file.deleted}
        if not unseen:
            return
        self._check_vectors()
        with reading_log(self.root):
            for batch in pa.RecordBatchReader.from_stream(self._table.deletion_vectors()):
                for url, kept in zip(batch["filepath"], batch["selection_vector"], strict=True):
                    if (path := self._path(url.as_py())) in unseen:
                        unseen.remove(path)
                        yield path, pc.indices_nonzero(pc.invert(kept.values))
        if unseen:
            raise UsageError(f"the deletion vector of {min(unseen)} cannot be found")

    def reader(self) -> tuple[str, str]:
        return "delta_scan", self.root

    def _live_files(self) -> Iterator[DataFile]:
        actions = pa.table(self._table.get_add_actions())
        used = {"path", "size_bytes", "num_records", "partition", "deletion_vector"}
        for action in actions.select(sorted(used.intersection(actions.column_names))).to_pylist():
            vector = action.get("deletion_vector") or {}
            file = self._file(action["path"], action.get("partition") or {}, vector)
            file.path, file.size = self._path(file.path), action["size_bytes"]
            if action.get("num_records") is not None:
                file.rows = action["num_records"] - file.deleted
            if vector:
                self._vectors.append(vector)
            yield file

    def _file(self, path: str, partition: dict[str, Any], vector: dict[str, Any]) -> DataFile:
        file = DataFile(path, deleted=vector.get("cardinality", 0))
        for field in self._partition_fields:
            value = partition.get(field.name, partition.get(self._stored_name(field)))
            text = str(value).lower() if isinstance(value, bool) else str(value)
            value = file.values[field.name] = None if value in (None, "") else text
            file.spans[field.name] = value, value
        file.partition = sql_partition({name: value or "" for name, value in file.values.items()})
        return file

    def _commit(self, version: int, file: Listed) -> Commit:
        """deltalake does not tell which files a commit added and removed."""
        with self.folder.open(file.path) as opened:
            actions = [json.loads(line) for line in opened.read().splitlines() if line.strip()]
        added, removed, notes = (
            [action[kind] for action in actions if action.get(kind)]
            for kind in ("add", "remove", "commitInfo")
        )
        milliseconds = notes[0].get("inCommitTimestamp") if notes else None
        at = datetime.fromtimestamp(
            milliseconds / 1e3 if milliseconds else file.modified / 1e9, UTC
        )
        is_upkeep = not any(action.get("dataChange", True) for action in (*added, *removed))
        return Commit(version, at, is_upkeep, self._files_in(added), self._files_in(removed))

    def _files_in(self, actions: list[dict[str, Any]]) -> list[DataFile]:
        return [
            self._file(
                unquote(action["path"]),
                action.get("partitionValues") or {},
                action.get("deletionVector") or {},
            )
            for action in actions
        ]

    def _check_vectors(self) -> None:
        """deltalake opens them wherever the log says that they are."""
        for vector in self._vectors:
            place = vector["pathOrInlineDv"]
            if vector["storageType"] == "p":
                self._path(place)
            elif vector["storageType"] == "u":
                self._path(place[:-_ID_LENGTH])

    def _path(self, url: str) -> str:
        is_whole = url.startswith("/") or _HAS_SCHEME.match(url)
        return self.folder.inside(unquote(url) if is_whole else f"{self.root}/{unquote(url)}")

    def _stored_name(self, field: Any) -> str:
        if self._mapping == "none":
            return str(field.name)
        return str(field.metadata[b"delta.columnMapping.physicalName"].decode())
