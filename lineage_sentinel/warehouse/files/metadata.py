"""What files tell without being read through: sizes, times, footers, and a table's log."""

from datetime import UTC, datetime

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import METADATA, Measurement
from lineage_sentinel.model.metadata import MetadataTask, TableState
from lineage_sentinel.warehouse.adapters.base import ANY_TYPE
from lineage_sentinel.warehouse.files.csv_files import read_names
from lineage_sentinel.warehouse.files.extras import require_extra
from lineage_sentinel.warehouse.files.finding import find_stored
from lineage_sentinel.warehouse.files.folders import open_folder
from lineage_sentinel.warehouse.files.plain import PlainFiles
from lineage_sentinel.warehouse.files.scratch import scratch_for
from lineage_sentinel.warehouse.files.stored import LakeTable, Stored


def file_states(settings: WarehouseSettings, names: list[str]) -> dict[str, TableState]:
    folder, states = open_folder(settings), {}
    for name in names:
        try:
            states[name] = find_stored(folder, settings, name).state()
        except (UsageError, OSError):  # a look at that dataset reports it
            states[name] = TableState()
    return states


def read_file_metadata(
    settings: WarehouseSettings, stored: Stored, task: MetadataTask
) -> Measurement:
    """CSV has no count of its rows."""
    taken = Measurement(METADATA, datetime.now(UTC), state=stored.state())
    if isinstance(stored, LakeTable):
        taken.schema = stored.schema
        taken.rows = _rows_of(settings, stored) if task.rows else None
        return taken
    assert isinstance(stored, PlainFiles)
    if stored.is_csv:
        taken.schema = dict.fromkeys(read_names(stored.folder, stored.newest().path), ANY_TYPE)
        return taken
    require_extra("parquet", "Parquet")
    from lineage_sentinel.warehouse.files.parquet import read_footers, spelled

    [newest] = read_footers(stored.folder, [stored.newest()])
    taken.schema = spelled(newest.fields)
    if task.rows:
        taken.rows = sum(footer.rows for footer in read_footers(stored.folder, stored.files))
    return taken


def _rows_of(settings: WarehouseSettings, table: LakeTable) -> int:
    """Where the log lacks a count, the footers and the delete files give it."""
    from lineage_sentinel.warehouse.files.parquet import read_table

    if (rows := table.rows()) is not None:
        return rows
    with scratch_for(table.folder, settings) as scratch:
        query = read_table(scratch, table, table.files, "rows").query
        return int(scratch.run(f"select count(*) from ({query})")[0][0])
