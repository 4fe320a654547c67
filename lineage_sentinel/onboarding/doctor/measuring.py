"""Measures one dataset in each warehouse. A driver that connects may yet fail on a real query."""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial

from lineage_sentinel.checks.requests import locate, profile_for, request_for
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, window_around
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.onboarding.doctor.connections import ANSWER_SECONDS, ConnectionTest
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.onboarding.doctor.names import named_by_events
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.failures import LIBRARY_FAILED, timed_out
from lineage_sentinel.warehouse.measure import Measurer

_CHECK = "measuring"
_TIMEOUT = timedelta(seconds=ANSWER_SECONDS)
_ROUNDS = 3  # finding the table and its window takes sessions of their own


def measuring_tests(view: View, namespaces: Collection[str]) -> Iterator[ConnectionTest]:
    written = set(named_by_events(view.snapshot))
    best: dict[str, tuple[tuple[bool, ...], Name, MeasureRequest]] = {}
    for dataset in _datasets(view) if namespaces else ():
        if (request := _request_for(dataset, view)) is not None:
            # One that exists, and of which a day will do, is the most telling for the least cost.
            merit = dataset in written, request.window is not None, request.profile is not None
            namespace = request.dataset.namespace
            if namespace not in best or merit > best[namespace][0]:
                best[namespace] = merit, dataset, request
    for namespace in namespaces:
        attempt = partial(_nothing_to_measure, namespace)
        if namespace in best:
            _, dataset, request = best[namespace]
            attempt = partial(_measure, view.project, request, dataset in written)
        fix = "Run `lineage-sentinel check` on one of its datasets."
        yield ConnectionTest(_CHECK, namespace, attempt, fix, rounds=_ROUNDS)


def _datasets(view: View) -> list[Name]:
    """An entry with no namespace can only be in the warehouse, if there is just one."""
    rules, datasets = view.project.rules, set(view.graph.datasets)
    if len(rules.warehouses) == 1:
        [namespace], known = rules.warehouses, {dataset.name for dataset in datasets}
        exact = (entry for entry in rules.datasets if not entry.is_glob and not entry.namespace)
        datasets |= {Name(namespace, entry.name) for entry in exact if entry.name not in known}
    return sorted(datasets)


def _request_for(dataset: Name, view: View) -> MeasureRequest | None:
    """For yesterday's rows, as a write of them would be measured, but with no suite."""
    yesterday = window_around(view.now - DAY, "day", view.zone)
    write = Write(0, dataset, view.now, view.now, window=yesterday, mode=WriteMode.PARTITION)
    asked = request_for(dataset, write, view.catalog)
    if asked is None:
        return None
    request = locate(dataset, write, view.catalog)
    request.partitions = None
    if asked.profile or asked.suite:
        request.profile = profile_for(dataset, request.dataset, view.catalog)
    else:
        request.metadata = asked.metadata
    return request


def _nothing_to_measure(namespace: str) -> list[Diagnosis]:
    summary = f"{namespace}: no check needs it for any known dataset, so nothing was measured"
    return [Diagnosis(_CHECK, Health.UNTRIED, summary)]


def _measure(project: Project, request: MeasureRequest, is_written: bool) -> list[Diagnosis]:
    namespace, name = request.dataset
    settings = project.warehouses[namespace].model_copy(update={"timeout": _TIMEOUT})
    with closing(Measurer(replace(project, warehouses={namespace: settings}))) as measurer:
        taken = measurer.measure(request)[0]
    fix = f"`lineage-sentinel check {name}` runs all of its checks, within the usual timeout."
    if taken.error == timed_out(_TIMEOUT):
        summary = f"{namespace}: {name} took over {ANSWER_SECONDS:g} s, so it was not measured"
        return [Diagnosis(_CHECK, Health.UNTRIED, summary, fix=fix)]
    if taken.error:
        # A table that no job has written may not exist yet.
        is_broken = is_written or taken.error.startswith(LIBRARY_FAILED)
        summary = f"{namespace}: {name} could not be measured: {taken.error}"
        return [Diagnosis(_CHECK, Health.BROKEN if is_broken else Health.DOUBTFUL, summary)]
    if taken.problems:
        details = [f"{part}: {problem}" for part, problem in taken.problems.items()]
        summary = f"{namespace}: {name} was measured only in part"
        return [Diagnosis(_CHECK, Health.DOUBTFUL, summary, details, fix)]
    found = f"{len(taken.schema or ())} columns"
    if taken.rows is not None:
        found += f", and {taken.rows:,} rows" + (" for yesterday" if request.window else "")
    return [Diagnosis(_CHECK, Health.SOUND, f"{namespace}: {name} was measured, and has {found}")]
