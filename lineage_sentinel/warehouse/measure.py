"""Answers measure requests, in this process."""

from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model import measurements as sources
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.model.names import BUCKETS
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.databases import Databases
from lineage_sentinel.warehouse.failures import attempt, failed, failure, reason_for, unlisted
from lineage_sentinel.warehouse.metadata import needs_no_scan, read_metadata, sweep
from lineage_sentinel.warehouse.segments import find_segments
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tasks import run_tasks
from lineage_sentinel.warehouse.trusted import TrustedCopies
from lineage_sentinel.warehouse.verdicts import Results, Suite

if TYPE_CHECKING:
    from lineage_sentinel.warehouse.gx import SuiteRunner


class Measurer:
    """Takes one request at a time, and keeps its connections until it is closed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._namespaces: dict[str, Databases] = {}
        self._runners: dict[Warehouse, SuiteRunner] = {}
        self._copies = TrustedCopies(project)

    def measure(self, request: MeasureRequest) -> list[Measurement]:
        """One measurement for each task. Never raises: a failure is a measurement's `error`."""
        settings = self._project.warehouses.get(request.dataset.namespace)
        if settings is None:
            return failed(request, unlisted(request))
        if request.trusted and request.trusted.action != "stage":
            return [attempt(sources.TRUSTED, request, partial(self._copies.settle, request))]
        staging = []
        if request.metadata or request.sweep:
            read = partial(self._metadata, settings, request)
            staging.append(attempt(sources.METADATA, request, read))
            has_more = request.profile or request.suite or request.trusted
            if needs_no_scan(request, staging[0]) or not has_more:
                return staging
        if request.trusted:
            try:
                request = self._copies.stage(request)
                staging.append(Measurement(sources.TRUSTED, datetime.now(UTC)))
            except Exception as error:
                staging.append(failure(sources.TRUSTED, reason_for(error, request)))
            request = replace(request, trusted=None)
        measurements = self._scan(settings, request)
        for whole in measurements:
            if not whole.error:
                whole.parts = self._held_parts(settings, request, whole)
        return staging + measurements

    def close(self) -> None:
        for databases in self._namespaces.values():
            databases.close()
        self._namespaces.clear()
        self._runners.clear()
        self._copies.close()

    def _scan(self, settings: WarehouseSettings, request: MeasureRequest) -> list[Measurement]:
        measure = self._in_files if settings.is_folder else self._in_table
        try:
            return measure(settings, request)
        except Exception as error:
            return failed(replace(request, metadata=None), reason_for(error, request))

    def _held_parts(
        self, settings: WarehouseSettings, request: MeasureRequest, whole: Measurement
    ) -> list[Measurement]:
        parts = []
        for part in request.held_parts(whole.source, request.window or whole.window):
            [measurement] = self._scan(settings, part)
            if measurement.rows == whole.rows and not request.partition_by:
                return []  # no dated folder tells one window's rows from another's
            parts.append(replace(measurement, window=part.window, schema=None))
        return parts

    def _metadata(self, settings: WarehouseSettings, request: MeasureRequest) -> Measurement:
        if settings.is_folder:
            from lineage_sentinel.warehouse import files

            return files.read_metadata(settings, request)
        databases = self._databases(settings, request.dataset.namespace)
        if request.sweep:
            return sweep(databases, settings, request.sweep)
        warehouse = databases.holding(request.table or request.dataset.name)
        return read_metadata(warehouse, request, request.metadata or MetadataTask())

    def _databases(self, settings: WarehouseSettings, namespace: str) -> Databases:
        if namespace not in self._namespaces:
            self._namespaces[namespace] = Databases(settings)
        return self._namespaces[namespace]

    def _in_table(self, settings: WarehouseSettings, request: MeasureRequest) -> list[Measurement]:
        if not request.partition_by and request.dataset.namespace.startswith(BUCKETS):
            request = replace(request, window=None)  # through SQL, no folder picks its rows
        databases = self._databases(settings, request.dataset.namespace)
        warehouse = databases.holding(request.table or request.dataset.name)
        if request.segments:
            return [find_segments(warehouse, request, request.segments)]

        def validate(rows: Selection, suite: Suite) -> Results:
            # Before the session begins, so that the import does not count against its timeout.
            from lineage_sentinel.warehouse.gx import SuiteRunner

            if warehouse not in self._runners:
                self._runners[warehouse] = SuiteRunner(warehouse.engine)
            with warehouse.session() as session:
                return self._runners[warehouse].run(session, rows, suite, request.show_values)

        return run_tasks(self._project, warehouse, request, validate)

    def _in_files(self, settings: WarehouseSettings, request: MeasureRequest) -> list[Measurement]:
        from lineage_sentinel.warehouse import files

        return files.measure(self._project, settings, request)
