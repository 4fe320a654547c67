"""Measures datasets that are files or lake tables, through DuckDB."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.warehouse.files.finding import find_stored
from lineage_sentinel.warehouse.files.folders import open_folder
from lineage_sentinel.warehouse.files.metadata import file_states, read_file_metadata
from lineage_sentinel.warehouse.files.nanoseconds import (
    correct_repeats,
    cut_in_repeated_keys,
    only_keys,
)
from lineage_sentinel.warehouse.files.scratch import scratch_for
from lineage_sentinel.warehouse.files.segments import in_files
from lineage_sentinel.warehouse.files.stored import Stored
from lineage_sentinel.warehouse.files.suites import run_suite
from lineage_sentinel.warehouse.files.table import FileTable
from lineage_sentinel.warehouse.metadata import swept
from lineage_sentinel.warehouse.segments import find_segments
from lineage_sentinel.warehouse.tasks import run_tasks


def reach(settings: WarehouseSettings) -> None:
    """Raises if the folder cannot be read."""
    folder = open_folder(settings)
    folder.children(folder.base)


def read_metadata(settings: WarehouseSettings, request: MeasureRequest) -> Measurement:
    if request.sweep:
        return swept(file_states(settings, list(request.sweep.tokens)), settings, request.sweep)
    return read_file_metadata(
        settings, _stored(settings, request), request.metadata or MetadataTask()
    )


def measure(
    project: Project, settings: WarehouseSettings, request: MeasureRequest
) -> list[Measurement]:
    stored, measurements = _stored(settings, request), []
    if request.profile or request.suite or request.segments:
        measurements += _measure(project, settings, stored, replace(request, latest=None))
    if request.latest:  # it is of every file, where the rest is of the window's
        whole = replace(request, profile=None, suite=None, window=None, partitions=None, keys=())
        measurements += _measure(project, settings, stored, whole)
    return measurements


def _stored(settings: WarehouseSettings, request: MeasureRequest) -> Stored:
    return find_stored(open_folder(settings), settings, request.table or request.dataset.name)


def _measure(
    project: Project,
    settings: WarehouseSettings,
    stored: Stored,
    request: MeasureRequest,
    exact_times: Collection[str] = (),
) -> list[Measurement]:
    with scratch_for(stored.folder, settings, request.suite is not None) as scratch:
        table = FileTable(scratch, settings, stored, request, exact_times)
        if table.choice.is_unchanged:
            return []
        table.open()
        if task := table.request.segments:
            return [find_segments(scratch.warehouse, table.request, task, partial(in_files, table))]
        validate = partial(run_suite, table)
        measurements = run_tasks(project, scratch.warehouse, table.request, validate)
    for measurement in measurements:
        table.complete(measurement)
        if not exact_times and (times := cut_in_repeated_keys(measurement, request, table)):
            with suppress(Exception):  # no fault in making a copy may cost the breach
                [exact] = _measure(
                    project, settings, stored, only_keys(request, measurement), times
                )
                correct_repeats(measurement, exact)
    return measurements
