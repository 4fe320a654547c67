"""Loads as much of the project as its variables allow."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lineage_sentinel.config.loader import CONNECTIONS, SERVING, load_project
from lineage_sentinel.config.problems import ProjectError
from lineage_sentinel.config.project import Project
from lineage_sentinel.onboarding.doctor.findings import Finding, Verdict


class Loaded(NamedTuple):
    project: Project | None
    store: str | None  # its URL, unless that is unknown
    findings: list[Finding]


def load(folder: Path, db: str | None) -> Loaded:
    try:
        project = load_project(folder, uses=SERVING if db else CONNECTIONS)
    except ProjectError as error:
        return _salvage(folder, db, [str(one) for one in error.problems])
    return Loaded(project, db or project.database, _warnings(project))


def _salvage(folder: Path, db: str | None, problems: list[str]) -> Loaded:
    """Leaves out each connection that lacks a variable. An empty one is as good as unset."""
    environ = {name: value for name, value in os.environ.items() if value.strip()}
    try:
        project = load_project(folder, environ, uses=())
    except ProjectError:
        summary = "the project does not load, so nothing else was tried"
        finding = Finding("project", Verdict.MISCONFIGURED, summary, problems, "Correct each.")
        return Loaded(None, None, [finding])
    store = db
    with suppress(ProjectError):  # left out, `database` would give way to the default store
        store = db or load_project(folder, environ, uses=("database",)).database
    summary = "connections that lack a variable were not tried"
    fix = "Export each variable here, as it is where `serve` runs."
    finding = Finding("project", Verdict.MISCONFIGURED, summary, problems, fix)
    return Loaded(project, store, [finding, *_warnings(project)])


def _warnings(project: Project) -> list[Finding]:
    details = [str(one) for one in project.warnings]
    summary = "the project loads, with warnings"
    return [Finding("project", Verdict.DOUBTFUL, summary, details)] if details else []
