"""What files tell without being read through: sizes, times, and Parquet's footers."""

from datetime import UTC, datetime
from pathlib import Path

from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import METADATA, Measurement, MeasureRequest
from lineage_sentinel.model.metadata import MetadataTask, TableState
from lineage_sentinel.warehouse.adapters.base import ANY_TYPE
from lineage_sentinel.warehouse.adapters.catalogues.sqlite import proof_of_files
from lineage_sentinel.warehouse.files.copies import CSV, Folder, parquet_schema
from lineage_sentinel.warehouse.files.csv_files import read_header


def file_states(url: str, names: list[str]) -> dict[str, TableState]:
    folder, states = Folder(url), {}
    for name in names:
        try:
            states[name] = _state_of(folder.files(name))
        except (UsageError, OSError):  # a look at that dataset reports it
            states[name] = TableState()
    return states


def read_file_metadata(url: str, request: MeasureRequest, task: MetadataTask) -> Measurement:
    """CSV has no count of its rows."""
    files = Folder(url).files(request.table or request.dataset.name)
    taken = Measurement(METADATA, datetime.now(UTC), state=_state_of(files))
    newest = max(files, key=lambda file: (file.stat().st_mtime_ns, file))
    if newest.suffix.lower() in CSV:
        taken.schema = dict.fromkeys(read_header(newest), ANY_TYPE)
        return taken
    rows, taken.schema = _footers(files, newest)
    taken.rows = rows if task.rows else None
    return taken


def _state_of(files: list[Path]) -> TableState:
    stats = [file.stat() for file in files]
    listed = [(str(f), s.st_size, s.st_mtime_ns) for f, s in zip(files, stats, strict=True)]
    state = TableState(fingerprint(repr(listed)), size=sum(stat.st_size for stat in stats))
    state.counter = max(stat.st_mtime_ns for stat in stats) // 1000
    state.changed_at = datetime.fromtimestamp(max(stat.st_mtime for stat in stats), UTC)
    if proof := proof_of_files(stats):
        state.proof = f"{state.token} {proof}"
    return state


def _footers(files: list[Path], newest: Path) -> tuple[int, dict[str, str]]:
    try:
        from pyarrow import parquet
    except ImportError:
        raise UsageError("to read Parquet, install lineage-sentinel[parquet]") from None
    rows = sum(parquet.read_metadata(file).num_rows for file in files)
    return rows, parquet_schema(parquet.read_schema(newest))
