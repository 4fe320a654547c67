"""Runs a request's profile, suite and freshness column on one table, each in its own session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from lineage_sentinel.config.project import Project
from lineage_sentinel.model import measurements as sources
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.failures import attempt, failure, reason_for
from lineage_sentinel.warehouse.labels import Labels
from lineage_sentinel.warehouse.latest import read_latest
from lineage_sentinel.warehouse.profile import profile
from lineage_sentinel.warehouse.screening import Screen
from lineage_sentinel.warehouse.selection import Selection, select_rows
from lineage_sentinel.warehouse.verdicts import Results, Suite, findings_of

Task = Callable[[Selection], Measurement]
Validate = Callable[[Selection, Suite], Results]


def run_tasks(
    project: Project, warehouse: Warehouse, request: MeasureRequest, validate: Validate
) -> list[Measurement]:
    """Each has its own session and timeout, so that the others survive its failure."""
    tasks: dict[str, Task] = {}
    settings = project.warehouses[request.dataset.namespace]
    screen = _screen_for(project, request) if settings.screen_suites else None
    if task := request.profile:
        labels = Labels(settings, request)
        tasks[sources.WAREHOUSE] = partial(profile, warehouse, request, task, labels, screen)
    if request.suite:
        tasks[sources.SUITE] = partial(_run_suite, project, warehouse, request, validate, screen)
    measurements = _on_same_rows(warehouse, request, tasks) if tasks else []
    if request.latest:
        read = partial(read_latest, warehouse, request, request.latest)
        measurements.append(attempt(sources.LATEST, request, read))
    return measurements


def _screen_for(project: Project, request: MeasureRequest) -> Screen | None:
    if request.suite is None:
        return None
    try:
        return Screen(project.suite(request.suite.path), request.show_values)
    except UsageError:
        return None  # the suite's own task reports it


def _run_suite(
    project: Project,
    warehouse: Warehouse,
    request: MeasureRequest,
    validate: Validate,
    screen: Screen | None,
    rows: Selection,
) -> Measurement:
    assert request.suite
    suite = project.suite(request.suite.path)
    if not (entries := suite.get("expectations")):
        raise UsageError(
            f"the suite {request.suite.path} has no expectations, so it checks nothing"
        )
    if screen and not request.profile:
        screen.scan_alone(warehouse, rows)
    count, outcomes = (screen.rows, dict(screen.passes)) if screen else (0, {})
    sent: list[object] = []
    if rest := {place: entry for place, entry in enumerate(entries) if place not in outcomes}:
        with _noting_queries(warehouse, sent):
            count, found = validate(rows, suite | {"expectations": list(rest.values())})
        outcomes.update(zip(rest, found, strict=True))
    in_order = [outcomes[place] for place in range(len(entries))]
    verdicts = findings_of(entries, in_order, count, request.show_values)
    queries = len(sent) + (screen.queries if screen else 0)
    return Measurement(sources.SUITE, datetime.now(UTC), count, verdicts=verdicts, queries=queries)


@contextmanager
def _noting_queries(warehouse: Warehouse, sent: list[object]) -> Iterator[None]:
    def note(_: sa.Connection, query: object, *__: object) -> None:
        sent.append(query)

    sa.event.listen(warehouse.engine, "before_execute", note)
    try:
        yield
    finally:
        sa.event.remove(warehouse.engine, "before_execute", note)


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
    measurements = [attempt(name, request, partial(task, rows)) for name, task in tasks.items()]
    for measurement in measurements:
        if not measurement.error:
            measurement.window, measurement.partitions = rows.changed, rows.fingerprints
    return measurements


def _has_no_changed_day(warehouse: Warehouse, request: MeasureRequest, rows: Selection) -> bool:
    """Of a source, since the last look at it."""
    adapter = warehouse.adapter
    if not (request.metadata and rows.fingerprints and adapter.hashes_rows):
        return False
    schema = adapter.schema_of(rows.table)
    return (schema, rows.fingerprints) == (request.metadata.schema, request.partitions)
