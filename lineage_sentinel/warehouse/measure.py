"""Answers measure requests, in this process."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from functools import partial
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model import measurements as sources
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.warehouse.adapters.base import DATE_LENGTH
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.failures import failed, failure, reason_for, unlisted
from lineage_sentinel.warehouse.labels import Labels
from lineage_sentinel.warehouse.metadata import needs_no_scan, read_metadata, sweep, swept
from lineage_sentinel.warehouse.profile import profile
from lineage_sentinel.warehouse.segments import find_segments
from lineage_sentinel.warehouse.selection import Selection, find_column, find_table, select_rows
from lineage_sentinel.warehouse.trusted import TrustedCopies
from lineage_sentinel.warehouse.verdicts import Results, Suite, findings_of

if TYPE_CHECKING:
    from lineage_sentinel.warehouse.gx import SuiteRunner

Task = Callable[[Selection], Measurement]
Validate = Callable[[Selection, Suite], Results]


class Measurer:
    """Takes one request at a time, and keeps its connections until it is closed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._warehouses: dict[str, Warehouse] = {}
        self._runners: dict[Warehouse, SuiteRunner] = {}
        self._copies = TrustedCopies(project)

    def measure(self, request: MeasureRequest) -> list[Measurement]:
        """One measurement for each task. Never raises: a failure is a measurement's `error`."""
        settings = self._project.warehouses.get(request.dataset.namespace)
        if settings is None:
            return failed(request, unlisted(request))
        if request.trusted and request.trusted.action != "stage":
            return [_attempt(sources.TRUSTED, request, partial(self._copies.settle, request))]
        staging = []
        if request.metadata or request.sweep:
            read = partial(self._metadata, settings, request)
            staging.append(_attempt(sources.METADATA, request, read))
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
        measure = self._in_files if settings.is_folder else self._in_table
        try:
            return staging + measure(settings, request)
        except Exception as error:
            return staging + failed(replace(request, metadata=None), reason_for(error, request))

    def close(self) -> None:
        for warehouse in self._warehouses.values():
            warehouse.close()
        self._warehouses.clear()
        self._runners.clear()
        self._copies.close()

    def _metadata(self, settings: WarehouseSettings, request: MeasureRequest) -> Measurement:
        task = request.metadata or MetadataTask()
        if not settings.is_folder:
            warehouse = self._warehouse(settings, request.dataset.namespace)
            if request.sweep:
                return sweep(warehouse, settings, request.sweep)
            return read_metadata(warehouse, request, task)
        from lineage_sentinel.warehouse.file_metadata import file_states, read_file_metadata

        url = settings.url.get_secret_value()
        if request.sweep:
            return swept(file_states(url, list(request.sweep.tokens)), settings, request.sweep)
        return read_file_metadata(url, request, task)

    def _warehouse(self, settings: WarehouseSettings, namespace: str) -> Warehouse:
        if namespace not in self._warehouses:
            url, args = settings.url.get_secret_value(), settings.connect_args.get_secret_value()
            self._warehouses[namespace] = Warehouse(url, settings.timeout, args)
        return self._warehouses[namespace]

    def _in_table(self, settings: WarehouseSettings, request: MeasureRequest) -> list[Measurement]:
        warehouse = self._warehouse(settings, request.dataset.namespace)
        if request.segments:
            return [find_segments(warehouse, request, request.segments)]

        def validate(rows: Selection, suite: Suite) -> Results:
            # Before the session begins, so that the import does not count against its timeout.
            from lineage_sentinel.warehouse.gx import SuiteRunner

            if warehouse not in self._runners:
                self._runners[warehouse] = SuiteRunner(warehouse.engine)
            with warehouse.session() as session:
                return self._runners[warehouse].run(session, rows, suite, request.show_values)

        return self._run_tasks(warehouse, request, validate)

    def _in_files(self, settings: WarehouseSettings, request: MeasureRequest) -> list[Measurement]:
        from lineage_sentinel.warehouse.files import file_table
        from lineage_sentinel.warehouse.segments.in_files import in_files

        def validate(rows: Selection, suite: Suite) -> Results:
            from lineage_sentinel.warehouse.gx import run_on_frame

            return run_on_frame(table.frame_of(rows), suite, request.show_values)

        with file_table(settings.url.get_secret_value(), request, settings.timeout) as table:
            if task := table.request.segments:
                find = partial(in_files, table)
                return [find_segments(table.warehouse, table.request, task, find)]
            measurements = self._run_tasks(table.warehouse, table.request, validate)
        for measurement in measurements:
            measurement.schema = measurement.schema and table.contents.schema
        return measurements

    def _run_tasks(
        self, warehouse: Warehouse, request: MeasureRequest, validate: Validate
    ) -> list[Measurement]:
        """Each has its own session and timeout, so that the others survive its failure."""
        tasks: dict[str, Task] = {}
        if request.profile:
            settings = self._project.warehouses[request.dataset.namespace]
            labels = Labels(settings, request)
            tasks[sources.WAREHOUSE] = partial(profile, warehouse, request, request.profile, labels)
        if request.suite:
            tasks[sources.SUITE] = partial(self._run_suite, validate, request, request.suite.path)
        measurements = _on_same_rows(warehouse, request, tasks) if tasks else []
        if request.latest:
            read = partial(_read_latest, warehouse, request, request.latest.column)
            measurements.append(_attempt(sources.LATEST, request, read))
        return measurements

    def _run_suite(
        self, validate: Validate, request: MeasureRequest, path: str, rows: Selection
    ) -> Measurement:
        suite = self._project.suite(path)
        if not suite.get("expectations"):
            raise UsageError(f"the suite {path} has no expectations, so it checks nothing")
        count, outcomes = validate(rows, suite)
        verdicts = findings_of(suite["expectations"], outcomes, count, request.show_values)
        return Measurement(sources.SUITE, datetime.now(UTC), rows=count, verdicts=verdicts)


def _on_same_rows(
    warehouse: Warehouse, request: MeasureRequest, tasks: dict[str, Task]
) -> list[Measurement]:
    try:
        with warehouse.session() as session:
            rows = select_rows(session, request)
    except Exception as error:
        return [failure(source, reason_for(error, request)) for source in tasks]
    if _has_no_changed_day(warehouse, request, rows):
        return []
    measurements = [_attempt(name, request, partial(task, rows)) for name, task in tasks.items()]
    for measurement in measurements:
        if not measurement.error:
            measurement.window, measurement.partitions = rows.changed, rows.fingerprints
    return measurements


def _has_no_changed_day(warehouse: Warehouse, request: MeasureRequest, rows: Selection) -> bool:
    """Of a source, since the last look at it."""
    adapter = warehouse.adapter
    if not (request.metadata and rows.fingerprints and adapter.hashes_rows):
        return False
    schema = {str(column.name): adapter.type_name(column) for column in rows.table.c}
    return (schema, rows.fingerprints) == (request.metadata.schema, request.partitions)


def _read_latest(warehouse: Warehouse, request: MeasureRequest, column: str) -> Measurement:
    """When a table last got data, by its own column. An empty table has no such time."""
    with warehouse.session() as session:
        table = find_table(session, request.table or request.dataset.name)
        value = session.scalar(warehouse.adapter.latest(find_column(table, column)))
    try:
        latest = None if value is None else _instant_of(value, ZoneInfo(request.timezone))
    except (ValueError, OverflowError):
        raise UsageError(f"column {column} holds neither dates nor timestamps") from None
    return Measurement(source=sources.LATEST, at=datetime.now(UTC), latest=latest)


def _instant_of(value: object, zone: ZoneInfo) -> datetime:
    """A date stands for its first moment in the project's zone."""
    if isinstance(value, str):
        value = (datetime if len(value) > DATE_LENGTH else date).fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)
    if isinstance(value, date):
        return datetime.combine(value, time.min, zone).astimezone(UTC)
    raise ValueError("not a time")


def _attempt(source: str, request: MeasureRequest, task: Callable[[], Measurement]) -> Measurement:
    try:
        return task()
    except Exception as error:
        return failure(source, reason_for(error, request))
