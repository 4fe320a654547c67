"""A dataset that is one Parquet or CSV file, or a folder of them, with no log."""

import re
from datetime import UTC, datetime
from urllib.parse import unquote

from lineage_sentinel.events.partitions import split_path
from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.errors import NotFoundError, UsageError
from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.warehouse.files.folders import Folder, Listed, is_hidden, parts_below
from lineage_sentinel.warehouse.files.stored import DataFile, Stored

_PARQUET = (".parquet", ".pq")
_CSV = (".csv", ".tsv")
_OTHER_DATA = re.compile(
    r".*\.(csv|tsv|parquet|pq)\.(gz|gzip|bz2|xz|zst|zstd|lz4|snappy|deflate|zip)|.*\.(orc|avro)"
    # The parts that Hive, Hadoop and Trino write.
    r"|(\d{6}_\d+|part-([mr]-)?\d{5}|\d{8}_\d{6}_\d{5}_)[\w-]*"
    r"(\.(gz|bz2|zst|lz4|snappy|deflate))?"
)
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class PlainFiles(Stored):
    def __init__(self, folder: Folder, root: str, name: str, listed: list[Listed]) -> None:
        self.folder, self.root = folder, root
        shown = [file for file in listed if not any(map(is_hidden, parts_below(root, file.path)))]
        self._readable = [file for file in shown if file.path.lower().endswith(_PARQUET + _CSV)]
        # These come first, as an empty window takes its columns from the last file.
        unreadable = list(filter(_holds_other_data, shown))
        self._listed = unreadable + self._readable
        kinds = {file.path.lower().endswith(_CSV) for file in self._readable}
        if not kinds:
            raise NotFoundError(f"{folder.base} has no Parquet or CSV file at {name}")
        if len(kinds) > 1:
            raise UsageError(f"{name} holds both Parquet and CSV files")
        self.is_csv = kinds.pop()
        self.files = []
        for place, file in enumerate(self._listed):
            parts = parts_below(root, file.path)
            partition = split_path(f"/{'/'.join(parts)}")[1]
            path = folder.inside(file.path, name)
            values, is_readable = folder_values(parts[:-1]), place >= len(unreadable)
            self.files.append(DataFile(path, values, partition, is_readable=is_readable))

    def newest(self) -> DataFile:
        newest = max(self._readable, key=lambda file: (file.modified, file.path))
        return self.files[self._listed.index(newest)]

    def state(self) -> TableState:
        listed = self._listed
        state = TableState(fingerprint(repr([tuple(file) for file in listed])))
        state.size = sum(file.size for file in listed)
        state.counter = max(file.modified for file in listed) // 1000
        state.changed_at = datetime.fromtimestamp(state.counter / 1e6, UTC)
        if proof := self.folder.proof(listed):
            state.proof = f"{state.token} {proof}"
        return state


def _holds_other_data(file: Listed) -> bool:
    return bool(file.size and _OTHER_DATA.fullmatch(file.path.rpartition("/")[2].lower()))


def folder_values(folders: list[str]) -> dict[str, str | None]:
    """Of those that are named like `country=us`."""
    pairs = (folder.partition("=") for folder in folders)
    return {
        key: None if value == _NULL_FOLDER else unquote(value)
        for key, equals, value in pairs
        if equals
    }
