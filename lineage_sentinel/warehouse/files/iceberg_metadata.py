"""Which of an Iceberg table's metadata files is the current one. A writer makes its file first and
commits it afterwards, so the folder may hold files that never became the table."""

import re
from collections.abc import Mapping

from pydantic import SecretStr
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.io import FileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.warehouse.failures import cause_of
from lineage_sentinel.warehouse.files.folders import Folder, Listed

# v3.metadata.json is committed by its being there; 00003-{uuid}.metadata.json, by a catalog.
_NAME = re.compile(r"/(?:v(?P<renamed>\d+)|(?P<number>\d+)-[^/]*?)(?:\.gz)?\.metadata\.json$")
_ASK_THE_CATALOG = "set the warehouse's iceberg_catalog, which knows"


def read_metadata_file(io: FileIO, path: str) -> TableMetadata:
    return FromInputFile.table_metadata(io.new_input(path))


def current_in_folder(folder: Folder, io: FileIO, root: str, log: list[Listed]) -> str:
    found = {file: match for file in log if (match := _NAME.search(file.path))}
    numbers = {file: int(match["renamed"] or match["number"]) for file, match in found.items()}
    if hint := _hint(folder, log):
        named = [
            file
            for file in log
            if file.path.rpartition("/")[2] in (hint, f"{hint}.metadata.json")
            or (hint.isdecimal() and numbers.get(file) == int(hint))
        ]
        if len(named) != 1:
            raise UsageError(f"the version-hint.text of {root} names no single metadata file")
        if named[0] not in found or not found[named[0]]["renamed"]:
            return named[0].path
        # The hint is written after the commit, and may lag behind it.
        numbers = {file: number for file, number in numbers.items() if found[file]["renamed"]}
    if not numbers:
        raise UsageError(f"the metadata files of {root} are not numbered: {_ASK_THE_CATALOG}")
    highest = max(numbers.values())
    last, *rivals = (file for file in numbers if numbers[file] == highest)
    if rivals:
        raise UsageError(
            f"{root} has {1 + len(rivals)} metadata files of version {highest}, and only one can"
            f" have been committed: {_ASK_THE_CATALOG}"
        )
    newest = max(numbers, key=lambda file: (file.modified, numbers[file]))
    if newest != last:
        ours, theirs = (read_metadata_file(io, file.path) for file in (last, newest))
        if theirs.last_updated_ms > ours.last_updated_ms:
            raise UsageError(
                f"{root} was made anew or set back, and has metadata files from before that:"
                f" {_ASK_THE_CATALOG}"
            )
    return last.path


def current_in_catalog(folder: Folder, root: str, settings: Mapping[str, SecretStr]) -> str:
    """Catalogs keep a table at `namespace/table` or `namespace.db/table`, some with an id added."""
    namespace, name = root.split("/")[-2:]
    identifier = namespace.removesuffix(".db"), re.sub(r"-[0-9a-f]{32}$", "", name)
    properties = {key: value.get_secret_value() for key, value in settings.items()}
    try:
        with load_catalog(properties.pop("name", "default"), **properties) as catalog:
            location = catalog.load_table(identifier).metadata_location
    except (NoSuchTableError, NoSuchNamespaceError):
        raise UsageError(f"the iceberg_catalog has no table {'.'.join(identifier)}") from None
    except Exception as error:
        raise UnavailableError(f"the iceberg_catalog cannot be read: {cause_of(error)}") from error
    path = folder.inside(location)
    if path.rsplit("/", 2)[0] != root:
        raise UsageError(f"the iceberg_catalog's {'.'.join(identifier)} is not the table at {root}")
    return path


def _hint(folder: Folder, log: list[Listed]) -> str:
    for file in log:
        if file.path.endswith("/version-hint.text"):
            with folder.open(file.path) as opened:
                return opened.read().decode().strip().rpartition("/")[2]
    return ""
