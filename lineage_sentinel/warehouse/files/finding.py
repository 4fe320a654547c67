"""Finds what a dataset's name leads to. Where a table has a log, its files alone would mislead:
they hold rows that were since deleted or replaced."""

import re
from contextlib import suppress
from typing import NamedTuple

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.warehouse.files.extras import require_extra
from lineage_sentinel.warehouse.files.folders import Folder, Listed, is_within, parts_below
from lineage_sentinel.warehouse.files.plain import PlainFiles, folder_values
from lineage_sentinel.warehouse.files.stored import LakeTable, Stored, reading_log

# The folder of each format's log, and what its files' names hold. One table may have two logs.
_LOGS = {
    "Delta": ("_delta_log", ""),
    "Iceberg": ("metadata", ".metadata.json"),
    "Hudi": (".hoodie", ""),
}
# As PyIceberg, Spark and Flink name their files, and as Trino does.
_ICEBERG_FILE = re.compile(
    r"(\d{5}-\d+|\d{8}_\d{6}_\d{5}_\w{5})-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*\.parquet"
)


class _Log(NamedTuple):
    kind: str
    root: str
    files: list[Listed]

    def __str__(self) -> str:
        return f"the {self.kind} table {self.root}"


def find_stored(folder: Folder, settings: WarehouseSettings, name: str) -> Stored:
    root = folder.locate(name)
    for place in (root, *folder.above(root)):
        if log := _log_at(folder, place):
            return _open_table(folder, settings, log, parts_below(place, root))
    listed = folder.walk(root)
    if log := _log_among(listed, root):
        _require_reader(log)
        raise UsageError(f"{name} holds {log}: name that table by itself")
    if any(_is_of_iceberg(folder, file) for file in listed):
        raise UsageError(
            f"{name} holds the data files of an Iceberg table whose metadata is elsewhere, and"
            " they may hold deleted rows: watch it through a warehouse such as Trino"
        )
    plain = PlainFiles(folder, root, name, listed)
    linked = (file.path for file in plain.files if not is_within(file.path, root))
    for place in sorted({place for path in linked for place in folder.above(path)}):
        if log := _log_at(folder, place):
            raise UsageError(f"{name} holds a link into {log}: name that table by itself")
    return plain


def _is_of_iceberg(folder: Folder, file: Listed) -> bool:
    *folders, name = parts_below(folder.base, file.path) or [""]
    return "data" in folders and _ICEBERG_FILE.fullmatch(name) is not None


def _log_at(folder: Folder, root: str) -> _Log | None:
    for kind, (name, mark) in _LOGS.items():
        # Above its base, the role may well be allowed to see nothing.
        unseen = () if is_within(root, folder.base) else (OSError, UnavailableError)
        with suppress(*unseen):
            files = folder.children(f"{root.rstrip('/')}/{name}")
            if any(mark in file.path.rpartition("/")[2] for file in files):
                return _Log(kind, root, files)
    return None


def _log_among(listed: list[Listed], root: str) -> _Log | None:
    for file in listed:
        *folders, name = parts_below(root, file.path) or [""]
        for kind, (log, mark) in _LOGS.items():
            if folders[-1:] == [log] and mark in name:
                return _Log(kind, file.path.rsplit("/", 2)[0], [])
    return None


def _require_reader(log: _Log) -> None:
    if log.kind == "Hudi":
        raise UsageError(f"{log} cannot be read: watch it through a warehouse such as Trino")
    require_extra(log.kind.lower(), str(log))


def _open_table(folder: Folder, settings: WarehouseSettings, log: _Log, below: list[str]) -> Stored:
    _require_reader(log)
    folder.inside(log.root, str(log))
    for file in log.files:
        folder.inside(file.path)
    if log.kind == "Iceberg" and below[:1] == ["data"]:
        below = below[1:]
    values = folder_values(below)
    if len(values) < len(below):
        raise UsageError(f"{'/'.join(below)} is a part of {log}: name the table or a partition")
    table: LakeTable
    with reading_log(log.root):
        if log.kind == "Delta":
            from lineage_sentinel.warehouse.files.delta import Delta

            table = Delta(folder, log.root, log.files)
        else:
            from lineage_sentinel.warehouse.files.iceberg import Iceberg

            table = Iceberg(folder, log.root, log.files, settings.iceberg_catalog)
    table.narrow_to(values)
    return table
