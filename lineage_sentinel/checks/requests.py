"""What must be asked of the warehouse to check a write. The engine numbers the requests."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from lineage_sentinel.checks.baselines import (
    baseline_of,
    measured_share,
    partition_column,
    season_of,
    series_of,
)
from lineage_sentinel.checks.builtin.distribution import usual_edges
from lineage_sentinel.checks.check import Check
from lineage_sentinel.checks.held_windows import windows_held_by
from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.model import measurements
from lineage_sentinel.model.dated_names import DATE
from lineage_sentinel.model.findings import MONITOR, Fault
from lineage_sentinel.model.measurements import (
    METADATA,
    NUMBER_SOURCES,
    WAREHOUSE,
    Baseline,
    MeasureRequest,
)
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.model.names import BUCKETS, Name
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import WRITES_TO_JUDGE

_REPORTED = [source for source in NUMBER_SOURCES if source not in (WAREHOUSE, METADATA)]
_OF_FILES = ("file", *BUCKETS)  # namespaces, in which folders may be named by their dates


def request_for(dataset: Name, write: Write, catalog: Catalog) -> MeasureRequest | None:
    """None where the contract needs nothing from a warehouse."""
    suite = catalog.contract(dataset).suite
    profiled = needs_profile(dataset, write, catalog)
    metadata = None if profiled else _metadata_for(dataset, write, catalog)
    if not (suite or profiled or metadata) or catalog.graph.facts(dataset).is_ephemeral:
        return None
    request = locate(dataset, write, catalog)
    if DATE in request.dataset.name and not request.table:
        return None  # one run wrote several days' tables, and a request is of one table
    request.suite = measurements.SuiteTask(suite) if suite else None
    request.profile = profile_for(dataset, request.dataset, catalog, write) if profiled else None
    if request.profile and request.partition_by and (request.window or request.partitions == {}):
        baseline = baseline_of(dataset, series_of(dataset, write, WAREHOUSE, catalog), catalog)
        day = season_of(dataset, write, catalog).day
        request.profile.past = any(checks_to_fill(dataset, baseline, day, catalog))
    if request.profile and _has_windows(request):
        promised = {check.name for check, _ in promised_checks(catalog.contract(dataset))}
        request.profile.parts = windows_held_by(promised, dataset, catalog)
    if request.suite and _has_windows(request):
        request.suite.parts = windows_held_by([measurements.SUITE], dataset, catalog)
    request.metadata = metadata
    return request


def look_for(dataset: Name, catalog: Catalog) -> MeasureRequest:
    """For a source that may have changed. Its answer belongs to no write yet."""
    blank = Write(0, dataset, catalog.state.now, catalog.state.now)
    request = request_for(dataset, blank, catalog) or locate(dataset, blank, catalog)
    request.metadata = request.metadata or MetadataTask(is_judged=False)
    request.metadata.is_look = True
    return request


def _metadata_for(dataset: Name, write: Write, catalog: Catalog) -> MetadataTask | None:
    """What a light monitor lacks."""
    unmet = _unmet_checks(dataset, write, catalog)
    rows = "volume" in unmet and not catalog.graph.facts(dataset).is_view
    if not rows and "schema" not in unmet:
        return None
    return MetadataTask(rows)


def _count_for(dataset: Name, write: Write, catalog: Catalog) -> MeasureRequest | None:
    """An estimate neither breaches nor ends a breach. The whole table's count takes its place."""
    estimate = write.measurements.get(METADATA)
    if estimate is None or not estimate.is_estimate:
        return None
    findings = [*write.findings, *(breach.finding for breach in catalog.state.breaches.on(dataset))]
    if not any(f.is_off and f.fault is Fault.ROWS and f.source == METADATA for f in findings):
        return None
    request = locate(dataset, write, catalog)
    request.metadata, request.urgent = MetadataTask(count=True), True
    return request


def _has_windows(request: MeasureRequest) -> bool:
    """Whether a window may choose some of its rows."""
    return bool(request.partition_by) or request.dataset.namespace.startswith(_OF_FILES)


def checks_to_fill(
    dataset: Name, baseline: Baseline, day: date, catalog: Catalog
) -> Iterator[tuple[Check[Any], Any]]:
    """Those that have yet to learn from the warehouse's past, with their settings."""
    history = baseline.metrics
    monitored = len(history.times) if history and history.labels else 0
    for check, settings in promised_checks(catalog.contract(dataset)):
        writes = monitored if check.name == MONITOR else sum(map(len, baseline.rows.values()))
        # The first write may have been a backfill of a day that has little before it.
        is_read = day - baseline.filled_for.get(check.name, date.min) <= 7 * DAY
        if check.fill and writes < WRITES_TO_JUDGE and not is_read:
            yield check, settings


def confirmation_for(dataset: Name, write: Write, catalog: Catalog) -> MeasureRequest | None:
    """A producer's count can be wrong. Before it pages anyone, the warehouse counts too."""
    if write.awaiting or write.superseded or WAREHOUSE in write.measurements:
        return None
    if not any(breach.source in _REPORTED for breach in write.breaches):
        return _count_for(dataset, write, catalog)
    if stored_as(dataset, catalog) is None or not is_comparable(dataset, write, catalog):
        return None
    request = locate(dataset, write, catalog)
    request.profile, request.urgent = profile_for(dataset, request.dataset, catalog, write), True
    return request


def locate(dataset: Name, write: Write, catalog: Catalog) -> MeasureRequest:
    """A request with no task yet, for the rows of a write."""
    contract, facts = catalog.contract(dataset), catalog.graph.facts(dataset)
    stored = stored_as(dataset, catalog) or dataset
    if DATE in stored.name:
        stored = Name(stored.namespace, write.dated_name or write.dataset.name)
    request = MeasureRequest(0, write.id, stored, contract.table)
    request.keys = measured_share(dataset, write, WAREHOUSE, catalog).keys
    request.timezone, request.show_values = catalog.rules.timezone, contract.show_values
    request.partition_by = partition_column(dataset, catalog)
    request.partition_format = contract.partition_format
    if not extent_of(write, catalog).is_known_to_replace_all:
        window = catalog.window(write)
        if _has_windows(request):
            request.window = window
        if request.partition_by and window is None:
            request.partitions = facts.partitions
    return request


def profile_for(
    dataset: Name, stored: Name, catalog: Catalog, write: Write | None = None
) -> measurements.ProfileTask:
    """With a write, its buckets are those of the baseline of that write's share."""
    task = measurements.ProfileTask()
    for check, settings in promised_checks(catalog.contract(dataset)):
        check.ask(settings, task, stored, catalog)
    task.nulls = list(dict.fromkeys(task.nulls))
    if task.buckets:
        series = series_of(dataset, write, WAREHOUSE, catalog) if write else WAREHOUSE
        baseline = baseline_of(dataset, series, catalog)
        task.buckets = {column: usual_edges(column, baseline) for column in task.buckets}
    return task


def stored_as(dataset: Name, catalog: Catalog) -> Name | None:
    """The name by which one of the project's warehouses knows a dataset."""
    known = catalog.rules.warehouses
    if not known or catalog.graph.facts(dataset).is_ephemeral:
        return None
    names = catalog.graph.spellings(dataset)
    return next((name for name in names if name.namespace in known), None)


def needs_profile(dataset: Name, write: Write, catalog: Catalog) -> bool:
    """Whether some check lacks numbers that only a scan could give. A light monitor never asks."""
    contract = catalog.contract(dataset)
    unmet = _unmet_checks(dataset, write, catalog)
    if contract.monitor == "light":
        return any(check != MONITOR and not contract.monitors(check) for check in unmet)
    return bool(unmet)


def _unmet_checks(dataset: Name, write: Write, catalog: Catalog) -> list[str]:
    """Those whose numbers the events lack, where there is a warehouse to ask."""
    if stored_as(dataset, catalog) is None:
        return []
    reported = [write.measurements[source] for source in _REPORTED if source in write.measurements]
    return [
        check.name
        for check, settings in promised_checks(catalog.contract(dataset))
        if not any(check.is_met_by and check.is_met_by(settings, numbers) for numbers in reported)
    ]


def is_comparable(dataset: Name, write: Write, catalog: Catalog) -> bool:
    """Whether the warehouse can count exactly the rows that a run reported."""
    extent = extent_of(write, catalog)
    if measured_share(dataset, write, WAREHOUSE, catalog) != share_of(write, catalog):
        return False
    if DATE in write.dataset.name:
        return write.dated_name is not None
    if extent.is_full:
        return extent.is_known_full or locate(dataset, write, catalog).partitions is None
    return extent.mode.has_windows and locate(dataset, write, catalog).window is not None
