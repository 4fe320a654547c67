"""What most commands share: the project, the store, and whether to print JSON."""

import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout
from datetime import tzinfo
from functools import update_wrapper
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder
from lineage_sentinel.cli.output import Lines, emit, say, warn, working
from lineage_sentinel.model.errors import UnavailableError, UsageError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from lineage_sentinel.config.project import Project
    from lineage_sentinel.model.commands import Command
    from lineage_sentinel.queries.documents import OutcomeJson
    from lineage_sentinel.store.database import Database
    from lineage_sentinel.store.view import View

_Json = TypeVar("_Json", bound=Mapping[str, object])


class Session(NamedTuple):
    """What `--project`, `--db` and `--json` say. `with_session` builds it for each command."""

    folder: Path
    db: str | None
    as_json: bool

    @contextmanager
    def store(self, *uses: str, or_empty: bool = False) -> Iterator[tuple["Project", "Database"]]:
        """Creates nothing. A missing store is an error, or with `or_empty` an empty one."""
        from lineage_sentinel.store.database import Database, sqlite_file, throwaway_store

        project = open_project(self.folder, uses if self.db else ("database", *uses))
        url = self.db or project.database
        path = sqlite_file(url)
        # Path's own methods raise on an overlong name.
        missing = path and not os.path.exists(path) and os.path.isdir(path.parent)  # noqa: PTH110, PTH112
        if missing and not or_empty:
            raise UnavailableError(f"there is no store at {path}")
        if missing:
            warn(f"there is no store at {path} yet; `serve` or `replay --db` makes one")
        with throwaway_store() if missing else closing(Database(url)) as database:
            yield project, database

    @contextmanager
    def view(self, *uses: str, scratch: bool = False) -> Iterator["View"]:
        from lineage_sentinel.store.view import View

        with self.store(*uses, or_empty=True) as (project, database):
            yield View.load(project, database, scratch=scratch)

    def show(self, document: Mapping[str, object], lines: Iterable["RenderableType"]) -> None:
        if self.as_json:
            emit(json.dumps(document, indent=2))
        else:
            say(*lines)

    def ask(
        self, query: Callable[["View"], _Json], render: Callable[[_Json, tzinfo], Lines]
    ) -> _Json:
        """Prints what the store answers."""
        with working("Reading the store"), self.view() as view:
            document = query(view)
        self.show(document, render(document, view.zone))
        return document

    def operate(self, command: "Command | Callable[[View], Command]") -> None:
        """A command that names a dataset or a time is given as a function of the view."""
        from lineage_sentinel.store.view import View

        with self.store() as (project, database):
            if callable(command):
                command = command(View.load(project, database))
            outcome = carried_out(project, database, command)
        self.show(outcome, [outcome["message"]])


def with_session(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the three options that make a `Session`, in place of its first argument."""

    def run(
        *, project: ProjectFolder = HERE, db: Db = None, as_json: Json = False, **own: object
    ) -> None:
        command(Session(project, db, as_json), **own)

    first, *own = signature(command).parameters.values()
    if first.annotation is not Session:
        return command
    *shared, _ = signature(run).parameters.values()
    update_wrapper(run, command)
    run.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
    return run


def open_project(folder: Path, uses: Collection[str]) -> "Project":
    """`uses` names the connections whose variables must be set."""
    from lineage_sentinel.config.loader import load_project

    project = load_project(folder, uses=uses)
    for problem in project.warnings:
        warn(str(problem))
    return project


def carried_out(project: "Project", database: "Database", command: "Command") -> "OutcomeJson":
    from lineage_sentinel.queries.documents import outcome_document
    from lineage_sentinel.server.operator import Operator

    with redirect_stdout(sys.stderr):  # with no server up, a console receiver prints from here
        outcome = Operator(project, database, warn).carry_out(command)
    if not outcome.done:
        raise UsageError(outcome.message)
    return outcome_document(outcome)


def operator(by: str | None) -> str:
    import getpass

    try:
        return by or getpass.getuser()
    except (OSError, KeyError):
        raise UsageError("say who you are, with --by") from None
