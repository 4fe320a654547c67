"""Reads tables' rows, schemas and last changes from the catalogue, in place of a scan."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from msgspec.structs import replace

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.errors import NotFoundError, UnavailableError, UsageError
from lineage_sentinel.model.measurements import METADATA, ROWS_PROBLEM, Measurement, MeasureRequest
from lineage_sentinel.model.metadata import MetadataTask, SweepTask, Swept, TableState
from lineage_sentinel.model.time import DAY, MINUTE
from lineage_sentinel.warehouse.adapters import adapter_for, parse_url
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue
from lineage_sentinel.warehouse.adapters.tables import Place
from lineage_sentinel.warehouse.connections import Warehouse
from lineage_sentinel.warehouse.databases import Databases
from lineage_sentinel.warehouse.failures import brief, failure, reason_for
from lineage_sentinel.warehouse.tables import find_table, spellings

_FILES_EVERY = 5 * MINUTE
_SHARE_OF_BUDGET = 0.1  # that sweeps may take


def read_metadata(warehouse: Warehouse, request: MeasureRequest, task: MetadataTask) -> Measurement:
    name, adapter = request.table or request.dataset.name, warehouse.adapter
    taken = Measurement(METADATA, datetime.now(UTC))
    state = taken.state = TableState()
    try:
        if task.rows:
            with warehouse.session() as session:
                state = taken.state = states_of(session, [name])[name]
    except (UsageError, sa.exc.DBAPIError) as error:
        taken.problems[ROWS_PROBLEM] = brief(reason_for(error, request))  # the schema is still read
    if state.is_locked and task.is_look:
        return taken
    with warehouse.session() as session:
        try:
            table = find_table(session, name)
        except NotFoundError as error:  # the blank state says that the warehouse does not list it
            return replace(failure(METADATA, str(error)), state=TableState())
        taken.schema = adapter.schema_of(table)
        taken.rows, taken.is_estimate = state.rows, state.is_estimate and state.rows is not None
        if task.count and (state.is_estimate or state.is_locked):
            taken.rows = session.scalar(
                sa.select(sa.func.count()).select_from(table).where(table.all_rows)
            )
            taken.is_estimate = False
    return taken


def needs_no_scan(request: MeasureRequest, taken: Measurement) -> bool:
    """Of a look at a source. Its proof is made to hold only for these columns and these tasks."""
    task, state = request.metadata, taken.state
    if task is None or not task.is_look or state is None:
        return False
    if state.proof:
        asked = request.profile, request.suite, request.partition_by, request.partition_format
        state.proof = fingerprint(repr((state.proof, taken.schema, asked)))
    return state.is_locked or bool(state.proof and state.proof == task.proof)


def states_of(session: sa.Connection, names: Collection[str]) -> dict[str, TableState]:
    """With one query for each schema, and another where a name has to be tried in lower case."""
    catalogue = adapter_for(session.dialect).open_catalogue(session)
    places: dict[str, list[Place]] = {}
    checked: set[str] = set()
    for name in names:
        with suppress(UsageError):  # a look at that table reports it
            places[name] = spellings(session, name, _place(name) in checked)
            checked.add(_place(name))
    found: dict[str, TableState] = {}
    while places := {name: left for name, left in places.items() if left and name not in found}:
        by_schema: dict[tuple[str | None, str | None], list[tuple[str, str]]] = {}
        for name, left in places.items():
            catalog, schema, table = left.pop(0)
            by_schema.setdefault((catalog, schema), []).append((name, table))
        for (catalog, schema), asked in by_schema.items():
            states = catalogue.states(catalog, schema, sorted({table for _, table in asked}))
            found |= {name: states[table] for name, table in asked if table in states}
    return {name: found.get(name) or TableState() for name in names}


def sweep(databases: Databases, settings: WarehouseSettings, task: SweepTask) -> Measurement:
    """A database that is out of reach hides nothing of the others. A read of its tables says so."""
    states: dict[str, TableState] = {}
    failures = []
    for names in databases.by_database(task.tokens):
        try:
            with databases.holding(names[0]).session() as session:
                states |= states_of(session, names)
        except UnavailableError as error:
            failures.append(error)
    if failures and not states:
        raise failures[0]
    return swept(states, settings, task)


def swept(
    states: dict[str, TableState], settings: WarehouseSettings, task: SweepTask
) -> Measurement:
    changed = {name: state for name, state in states.items() if state.token != task.tokens[name]}
    found = Swept(changed, _sweep_every(settings, task).total_seconds())
    return Measurement(METADATA, datetime.now(UTC), swept=found)


def queries_for(request: MeasureRequest, settings: WarehouseSettings) -> int:
    """What its metadata takes from a daily budget."""
    if request.sweep:
        return _queries(settings, request.sweep.tokens)
    if request.metadata:
        return _queries(settings, [request.dataset.name]) + request.metadata.count
    return 0


def _queries(settings: WarehouseSettings, names: Collection[str]) -> int:
    catalogue = _catalogue_of(settings)
    return catalogue.queries(len(set(map(_place, names))), len(names)) if catalogue else 0


def _sweep_every(settings: WarehouseSettings, task: SweepTask) -> timedelta:
    catalogue = _catalogue_of(settings)
    every = catalogue.every if catalogue else _FILES_EVERY
    if settings.daily_queries is None:
        return every
    allowed = _SHARE_OF_BUDGET * settings.daily_queries
    return max(every, DAY * _queries(settings, task.tokens) / allowed)


def _catalogue_of(settings: WarehouseSettings) -> type[Catalogue] | None:
    if settings.is_folder:
        return None
    try:
        return parse_url(settings.url.get_secret_value(), "warehouse")[1].catalogue
    except UsageError:  # measuring reports it
        return None


def _place(name: str) -> str:
    return name.rpartition(".")[0]
