"""Measures datasets that are files."""

from functools import partial

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.warehouse.files.copies import Folder, file_table
from lineage_sentinel.warehouse.files.metadata import file_states, read_file_metadata
from lineage_sentinel.warehouse.files.segments import in_files
from lineage_sentinel.warehouse.metadata import swept
from lineage_sentinel.warehouse.segments import find_segments
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tasks import run_tasks
from lineage_sentinel.warehouse.verdicts import Results, Suite


def reach(settings: WarehouseSettings) -> None:
    """Raises if the folder cannot be read."""
    Folder(settings.url.get_secret_value())


def read_metadata(settings: WarehouseSettings, request: MeasureRequest) -> Measurement:
    url = settings.url.get_secret_value()
    if request.sweep:
        return swept(file_states(url, list(request.sweep.tokens)), settings, request.sweep)
    return read_file_metadata(url, request, request.metadata or MetadataTask())


def measure(
    project: Project, settings: WarehouseSettings, request: MeasureRequest
) -> list[Measurement]:
    def validate(rows: Selection, suite: Suite) -> Results:
        from lineage_sentinel.warehouse.gx import run_on_frame

        return run_on_frame(table.frame_of(rows), suite, request.show_values)

    with file_table(settings.url.get_secret_value(), request, settings.timeout) as table:
        if task := table.request.segments:
            return [find_segments(table.warehouse, table.request, task, partial(in_files, table))]
        measurements = run_tasks(project, table.warehouse, table.request, validate)
    for measurement in measurements:
        measurement.schema = measurement.schema and table.contents.schema
    return measurements
