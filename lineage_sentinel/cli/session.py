"""Opens the project and the store for a command."""

import getpass
import os
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path

from lineage_sentinel.cli.output import Document, Renderer, show, warn, working
from lineage_sentinel.config.loader import CONNECTIONS, load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import Command
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.queries.documents import outcome_document
from lineage_sentinel.store.database import Database, sqlite_file, throwaway_store
from lineage_sentinel.store.view import View


def open_project(folder: Path, uses: Collection[str] = CONNECTIONS) -> Project:
    project = load_project(folder, uses=uses)
    for problem in project.warnings:
        warn(str(problem))
    return project


def project_and_store(folder: Path, db: str | None, *uses: str) -> tuple[Project, str]:
    """`uses` names the connections, other than the store, whose variables must be set."""
    project = open_project(folder, uses if db else ("database", *uses))
    return project, db or project.database


@contextmanager
def open_or_empty(folder: Path, db: str | None, *uses: str) -> Iterator[tuple[Project, Database]]:
    """Asking creates nothing: where there is no store yet, the answer comes from an empty one."""
    project, url = project_and_store(folder, db, *uses)
    missing = _missing_file(url)
    if missing:
        warn(f"there is no store at {missing} yet; `serve` or `replay --db` makes one")
    with throwaway_store() if missing else closing(Database(url)) as database:
        yield project, database


@contextmanager
def open_view(folder: Path, db: str | None, *uses: str, scratch: bool = False) -> Iterator[View]:
    with open_or_empty(folder, db, *uses) as (project, database):
        yield View.load(project, database, scratch=scratch)


@contextmanager
def open_store(folder: Path, db: str | None) -> Iterator[tuple[Project, Database]]:
    """For commands to which an empty store would give a misleading answer."""
    project, url = project_and_store(folder, db)
    if missing := _missing_file(url):
        raise UnavailableError(f"there is no store at {missing}")
    # With no server up, a console receiver prints from this process.
    with closing(Database(url)) as database, redirect_stdout(sys.stderr):
        yield project, database


def ask(
    folder: Path,
    db: str | None,
    question: Callable[[View], Document],
    render: Renderer,
    *,
    as_json: bool,
) -> Document:
    """Prints what the store answers."""
    with working("Reading the store"), open_view(folder, db) as view:
        document = question(view)
    show(document, render, view.project.rules.zone, as_json=as_json)
    return document


def operate(
    folder: Path, db: str | None, command: Command | Callable[[View], Command], *, as_json: bool
) -> None:
    """A command that names a dataset or a time is given as a function of the store."""
    with open_store(folder, db) as (project, database):
        if callable(command):
            command = command(View.load(project, database))
        outcome = carried_out(project, database, command)
    show(outcome, lambda *_: [outcome["message"]], as_json=as_json)


def carried_out(project: Project, database: Database, command: Command) -> Document:
    from lineage_sentinel.server.operator import carry_out

    outcome = carry_out(project, database, command, warn)
    if not outcome.done:
        raise UsageError(outcome.message)
    return outcome_document(outcome)


def operator(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (OSError, KeyError):
        raise UsageError("say who you are, with --by") from None


def _missing_file(url: str) -> Path | None:
    path = sqlite_file(url)
    if path is None or os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return None
    return path if os.path.isdir(path.parent) else None  # noqa: PTH112
