"""Measures a profile in one scan. A part that fails is noted as a problem, and the rest is kept."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec import structs

from lineage_sentinel.model import measurements
from lineage_sentinel.model.errors import NotFoundError, UnavailableError, UsageError
from lineage_sentinel.model.measurements import Measurement, MeasureRequest, ProfileTask
from lineage_sentinel.warehouse import aggregates
from lineage_sentinel.warehouse.adapters import adapter_for
from lineage_sentinel.warehouse.adapters.base import Sql
from lineage_sentinel.warehouse.aggregates import Aggregate
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.failures import brief, cause_of, reason_for, without_values
from lineage_sentinel.warehouse.labels import Labels
from lineage_sentinel.warehouse.monitored import MonitoredColumns
from lineage_sentinel.warehouse.past import dated, weeks_before
from lineage_sentinel.warehouse.rules import OwnSql, number_from, run_query
from lineage_sentinel.warehouse.screening import Screen
from lineage_sentinel.warehouse.selection import Selection
from lineage_sentinel.warehouse.tables import find_column, find_table


class _Part(NamedTuple):
    name: str  # as `Measurement.problems` has it
    aggregate: Aggregate
    keep: Callable[[Measurement, Any], None]


def profile(
    warehouse: Warehouse,
    request: MeasureRequest,
    task: ProfileTask,
    labels: Labels,
    screen: Screen | None,
    rows: Selection,
) -> Measurement:
    past: list[Measurement] | None = None
    problems = {}
    if task.past and (earlier := weeks_before(rows)):
        try:
            past = _profile_past(warehouse, request, task, labels, earlier)
        except (UsageError, UnavailableError, sa.exc.DBAPIError) as error:
            past, problems[measurements.PAST] = [], brief(reason_for(error, request))
    if past:  # the write's own deciles would hide a fault in it
        edges = {name: stats.edges for name, stats in past[-1].columns.items()}
        buckets = {name: known or edges.get(name, ()) for name, known in task.buckets.items()}
        task = structs.replace(task, buckets=buckets)
    profiler = _scan(warehouse, request, task, labels, screen, rows)
    profiler.result.past = past
    profiler.result.problems |= problems
    for rule in task.rules:
        if rule.query:  # in a session of its own, so that a slow one loses nothing else
            name = f"rule {rule.name}"
            try:
                with warehouse.session() as session, profiler.attempt(name, session):
                    profiler.result.rules[rule.name] = run_query(session, rule.query, rows.bounds)
            except UnavailableError as error:
                profiler.result.problems[name] = brief(str(error))
    return profiler.result


def _scan(
    warehouse: Warehouse,
    request: MeasureRequest,
    task: ProfileTask,
    labels: Labels,
    screen: Screen | None,
    rows: Selection,
) -> "_Profiler":
    """What screening adds may be what fails or takes too long, so it is then left out."""
    is_screening = False
    try:
        with warehouse.session() as session:
            is_screening = screen is not None  # a fault in planning it is its own too
            screening = screen.aggregate(session, rows) if screen else None
            is_screening = screening is not None
            profiler = _Profiler(warehouse, session, rows, request, task)
            profiler.scan(labels, screening)
    except Exception:
        if not (screen and is_screening):
            raise
        screen.queries += 1 + sum(not edges for edges in task.buckets.values())
        return _scan(warehouse, request, task, labels, None, rows)
    return profiler


def _profile_past(
    warehouse: Warehouse,
    request: MeasureRequest,
    task: ProfileTask,
    labels: Labels,
    rows: Selection,
) -> list[Measurement]:
    """In a session of its own, so that a long past costs the write nothing."""
    assert rows.window is not None
    with warehouse.session() as session:
        profiler = _Profiler(warehouse, session, rows, request, _only_learned(task))
        profiler.scan(labels)
    return dated(profiler.periods, rows.window)


def _only_learned(task: ProfileTask) -> ProfileTask:
    return structs.replace(task, key=(), references=[], rules=[], enumerations={})


class _Profiler:
    def __init__(
        self,
        warehouse: Warehouse,
        session: sa.Connection,
        rows: Selection,
        request: MeasureRequest,
        task: ProfileTask,
    ) -> None:
        self._warehouse = warehouse
        self._session = session
        self._adapter = adapter_for(session.dialect)
        self._rows = rows
        self._request = request
        self._task = task
        self._parts: list[_Part] = []
        schema = self._adapter.schema_of(rows.table)
        self.result = Measurement(measurements.WAREHOUSE, datetime.now(UTC), schema=schema)
        self.result.is_total = rows.window is None
        self.periods = {0: self.result} if rows.period is None else {}

    def scan(self, labels: Labels, screening: Aggregate | None = None) -> None:
        monitored = self._plan_monitor() if self._task.monitored else None
        self._plan_columns()
        self._plan_keys()
        self._plan_rules()
        count = _Part("rows", aggregates.row_count(), _setting("rows"))
        extra = [_Part("screening", screening, lambda *_: None)] if screening else []
        try:
            self._run([count, *self._parts, *extra])
        except sa.exc.DBAPIError:
            if screening:
                raise
            self._session.rollback()
            self._run([count])
            self._run_in_halves([part for part in self._parts if self._is_accepted(part)])
        if monitored:
            with self.attempt("values", self._session):
                monitored.count_hidden_values(self.periods)
            for measurement in self.periods.values():
                labels.put_on(measurement)

    @contextmanager
    def attempt(self, name: str, session: sa.Connection, reads: bool = True) -> Iterator[None]:
        """Notes a failure as the problem of that part."""
        try:
            yield
        except UsageError as error:
            self.result.problems.setdefault(name, brief(str(error)))
        except sa.exc.DBAPIError as error:
            session.rollback()
            cause = cause_of(error)
            if reads and not self._request.show_values:
                cause = without_values(cause, known=error.statement or "")
            self.result.problems.setdefault(name, brief(f"the warehouse refused it: {cause}"))

    def _run(self, parts: list[_Part]) -> None:
        query = aggregates.scan(self._rows, [part.aggregate for part in parts])
        result = self._session.execute(query)
        for row in [result.one()] if self._rows.period is None else result.all():
            values, measurement = iter(row), self._measurement_of(row)
            for part in parts:
                own = list(islice(values, len(part.aggregate.selects)))
                with self.attempt(part.name, self._session):
                    part.keep(measurement, part.aggregate.read(*own))

    def _measurement_of(self, row: sa.Row[Any]) -> Measurement:
        period = 0 if self._rows.period is None else int(row[-1])
        return self.periods.setdefault(period, Measurement(self.result.source, self.result.at))

    def _run_in_halves(self, parts: list[_Part]) -> None:
        """Splits the query until each part that fails on a cell runs alone."""
        if len(parts) == 1:
            with self.attempt(parts[0].name, self._session):
                self._run(parts)
        elif parts:
            try:
                self._run(parts)
            except sa.exc.DBAPIError:
                self._session.rollback()
                self._run_in_halves(parts[: len(parts) // 2])
                self._run_in_halves(parts[len(parts) // 2 :])

    def _is_accepted(self, part: _Part) -> bool:
        """Tries it on no rows, which costs no scan."""
        table = self._rows.table
        query = aggregates.scan(Selection(table, table.no_rows), [part.aggregate])
        with self.attempt(part.name, self._session, reads=False):
            if self._session.execute(query).first() is None:
                raise UsageError("it must be an aggregate, such as avg(amount)")
            return True
        return False

    def _plan_monitor(self) -> MonitoredColumns:
        monitored = MonitoredColumns(self._warehouse, self._session, self._rows)
        for name, aggregate in monitored.aggregates():
            self._parts.append(_Part(f"column {name}", aggregate, _adding_to(name)))
        if repeats := monitored.repeated_rows():
            self._parts.append(_Part("repeats", repeats, _setting("repeats")))
        return monitored

    def _plan_columns(self) -> None:
        task, adapter = self._task, self._adapter
        every = [str(column.name) for column in self._rows.table.columns] if task.all_nulls else []
        for name in dict.fromkeys([*task.nulls, *every]):
            self._plan_column(name, partial(aggregates.nulls, adapter))
        for name in task.summaries:
            self._plan_column(name, partial(aggregates.summary, adapter))
        for name in task.distinct:
            self._plan_column(name, partial(aggregates.distinct, adapter))
        for name, edges in task.buckets.items():
            self._plan_column(name, partial(self._buckets, edges))
        for name, values in task.enumerations.items():
            self._plan_column(name, partial(aggregates.unlisted, adapter, values=values))
        for name in task.large:
            self._plan_column(name, partial(aggregates.large, adapter))

    def _plan_column(self, name: str, build: Callable[[Sql], Aggregate]) -> None:
        try:
            column = find_column(self._rows.table, name)
        except NotFoundError:
            return  # the schema shows it
        with self.attempt(f"column {name}", self._session):
            self._parts.append(_Part(f"column {name}", build(column), _adding_to(name)))

    def _buckets(self, edges: tuple[float, ...], column: Sql) -> Aggregate:
        if not edges:
            tenths = self._session.execute(aggregates.tenths(self._adapter, self._rows, column))
            edges = aggregates.deciles(tenths.all())
        return aggregates.buckets(self._adapter, column, edges)

    def _plan_keys(self) -> None:
        if self._task.key:
            with self.attempt("duplicates", self._session):
                key = [find_column(self._rows.table, name) for name in self._task.key]
                duplicates = aggregates.duplicates(self._adapter, key)
                self._parts.append(_Part("duplicates", duplicates, _setting("duplicates")))
        for place, reference in enumerate(self._task.references):
            name = f"reference {reference.name}"
            with self.attempt(name, self._session, reads=False):
                column = find_column(self._rows.table, reference.column)
                orphans = aggregates.orphans(
                    self._adapter, column, self._parent_key(reference), place
                )
                self._parts.append(_Part(name, orphans, _filing("orphans", reference.name)))

    def _parent_key(self, reference: measurements.ReferenceTask) -> Sql:
        if reference.parent.namespace != self._request.dataset.namespace:
            raise UsageError(f"{reference.parent} is in another warehouse, so it cannot be joined")
        parent = find_table(self._session, reference.table or reference.parent.name)
        return find_column(parent, reference.key)

    def _plan_rules(self) -> None:
        for rule in self._task.rules:
            if rule.expression:
                name = f"rule {rule.name}"
                with self.attempt(name, self._session):
                    sql = OwnSql(self._adapter, rule.expression, self._rows.bounds)
                    part = _Part(name, Aggregate([sql], number_from), _filing("rules", rule.name))
                    # Beside aggregates, some databases answer a bare column with any one cell.
                    if self._is_accepted(part):
                        self._parts.append(part)


def _setting(field: str) -> Callable[[Measurement, Any], None]:
    return lambda measurement, value: setattr(measurement, field, value)


def _filing(field: str, name: str) -> Callable[[Measurement, Any], None]:
    return lambda measurement, value: getattr(measurement, field).update({name: value})


def _adding_to(column: str) -> Callable[[Measurement, Any], None]:
    def keep(measurement: Measurement, numbers: dict[str, Any]) -> None:
        stats = measurement.columns.get(column, measurements.ColumnStats())
        measurement.columns[column] = structs.replace(stats, **numbers)

    return keep
