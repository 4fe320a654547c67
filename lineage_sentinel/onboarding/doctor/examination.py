"""The whole examination: the files, then each connection, then the store against the files."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lineage_sentinel.config.loader import CONNECTIONS, SERVING, load_project
from lineage_sentinel.config.problems import ProjectError, did_you_mean
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import NotFoundError, UnavailableError
from lineage_sentinel.onboarding.doctor import activity, catalogue, connections, edges, sign_in
from lineage_sentinel.onboarding.doctor.alerts import idle_checks, monitors, paging
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.onboarding.doctor.measuring import measuring_tests
from lineage_sentinel.onboarding.doctor.names import named_by_events, split_tables, unmatched_names
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.store.view import View
from lineage_sentinel.warehouse.refusals import refusals


def examine(folder: Path, db: str | None = None, to_page: Collection[str] = ()) -> list[Diagnosis]:
    """`to_page` names the receivers that get a test page."""
    project, url, findings = load(folder, db)
    if project is None:
        return findings
    for name in to_page:
        if name not in (known := project.rules.receivers):
            raise NotFoundError(f"there is no receiver {name!r}{did_you_mean(name, known)}")
    tests = [*connections.warehouse_tests(project), *connections.receiver_tests(project, to_page)]
    tests += sign_in.provider_tests(project)
    if project.broker or project.kafka:
        from lineage_sentinel.onboarding.doctor.brokers import broker_tests  # kombu is slow to load

        tests = [*broker_tests(project), *tests]
    if project.catalogue:
        findings += catalogue.reach(project.catalogue)
    if url is None:
        findings += connections.side_by_side(tests)
        return findings + _measured(project, None, findings)
    store, view = connections.Store(url), None
    try:
        findings += connections.side_by_side([store.test, *tests])
        try:
            if store.readable:
                view = View.load(project, store.readable)
                findings += mismatches(view)
        except UnavailableError as error:
            view = None
            findings.append(store.test.failed(Health.UNREACHABLE, str(error)))
        return findings + _measured(project, view, findings)
    finally:
        store.close()


def _measured(project: Project, view: View | None, findings: list[Diagnosis]) -> list[Diagnosis]:
    """In each warehouse that answered. With no store, the contracts name the datasets."""
    sound = [found.summary for found in findings if found.health is Health.SOUND]
    answered = [n for n in project.warehouses if any(s.startswith(f"{n}: ") for s in sound)]
    if not answered:
        return []
    if view is None:
        with throwaway_store() as empty:
            return _measured(project, View.load(project, empty), findings)
    return connections.side_by_side(list(measuring_tests(view, answered)))


def mismatches(view: View) -> Iterator[Diagnosis]:
    snapshot = view.snapshot
    seen = named_by_events(snapshot)
    yield from activity.server(view)
    yield from activity.deliveries(view)
    yield from catalogue.backlog(view)
    yield from activity.rejections(view)
    if not seen and not snapshot.state.jobs:
        yield activity.no_events(view)
        return
    counts = f"datasets: {len(seen):,}, jobs: {len(snapshot.state.jobs):,}"
    yield Diagnosis("events", Health.SOUND, f"compared the project with the events ({counts})")
    yield from activity.quiet_producers(view)
    yield from split_tables(snapshot, seen)
    yield from edges.quoted_twins(seen)
    yield from edges.missing_edges(snapshot, seen)
    yield from edges.misdeclared(snapshot)
    yield from unmatched_names(view, seen)
    yield from idle_checks(view, seen)
    yield from monitors(view, seen)
    yield from paging(snapshot, seen)
    yield from activity.assumed_jobs(snapshot, seen)


class Loaded(NamedTuple):
    project: Project | None
    store: str | None  # its URL, unless that is unknown
    findings: list[Diagnosis]


def load(folder: Path, db: str | None) -> Loaded:
    try:
        project = load_project(folder, uses=SERVING if db else CONNECTIONS)
    except ProjectError as error:
        return _salvage(folder, db, [str(problem) for problem in error.problems])
    return Loaded(project, db or project.database, _warnings(project))


def _salvage(folder: Path, db: str | None, problems: list[str]) -> Loaded:
    """Leaves out each connection that lacks a variable. An empty one is as good as unset."""
    environ = {name: value for name, value in os.environ.items() if value.strip()}
    try:
        project = load_project(folder, environ, uses=())
    except ProjectError:
        summary = "the project does not load, so nothing else was tried"
        finding = Diagnosis("project", Health.MISCONFIGURED, summary, problems, "Correct each.")
        return Loaded(None, None, [finding])
    store = db
    with suppress(ProjectError):  # left out, `database` would give way to the default store
        store = db or load_project(folder, environ, uses=("database",)).database
    summary = "connections that lack a variable were not tried"
    fix = "Export each variable here, as it is where `serve` runs."
    finding = Diagnosis("project", Health.MISCONFIGURED, summary, problems, fix)
    return Loaded(project, store, [finding, *_warnings(project)])


def _warnings(project: Project) -> list[Diagnosis]:
    findings = []
    if refused := list(map(str, refusals(project))):
        summary = "the project asks what its warehouses cannot do"
        findings.append(Diagnosis("project", Health.MISCONFIGURED, summary, refused))
    if details := list(map(str, project.warnings)):
        summary = "the project loads, with warnings"
        findings.append(Diagnosis("project", Health.DOUBTFUL, summary, details))
    return findings
