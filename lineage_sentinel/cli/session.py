"""What most commands share: the project, the store, and the terminal to print on."""

import gc
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stdout
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import msgspec

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder
from lineage_sentinel.cli.output import Lines, Verbatim, text
from lineage_sentinel.model.commands import Command, Outcome
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.namesakes import Namesakes

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.tree import Tree

    from lineage_sentinel.config.project import Project
    from lineage_sentinel.queries.documents import OutcomeJson
    from lineage_sentinel.store.database import Database
    from lineage_sentinel.store.view import View

_Json = TypeVar("_Json", bound=Mapping[str, object])


class Session(NamedTuple):
    """What `--project`, `--db` and `--json` say."""

    folder: ProjectFolder = HERE
    db: Db = None
    as_json: Json = False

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

    @contextmanager
    def last_view(self, *, scratch: bool = False) -> Iterator["View"]:
        """For a command that ends with it, and so need never collect garbage. Import within it."""
        with kept_until_exit(), self.view(scratch=scratch) as view:
            yield view

    def show(self, document: Mapping[str, object], lines: Iterable["RenderableType"]) -> None:
        if self.as_json:
            emit(_indented(json.dumps(document)))
        else:
            say(*lines)

    def ask(
        self, query: Callable[["View"], _Json], render: Callable[[_Json, tzinfo], Lines]
    ) -> _Json:
        """Prints what the store answers."""
        document, view = self._answer(query)
        self.show(document, render(document, view.zone))
        return document

    def ask_naming(
        self,
        query: Callable[["View"], _Json],
        render: Callable[[_Json, tzinfo, Namesakes], Lines],
    ) -> None:
        """As `ask`, for an answer in which two datasets of one name must be told apart."""
        document, view = self._answer(query)
        self.show(document, render(document, view.zone, Namesakes(view.graph.datasets)))

    def _answer(self, query: Callable[["View"], _Json]) -> tuple[_Json, "View"]:
        with working("Reading the store"), self.view() as view:
            return query(view), view

    def operate(self, command: Command | Callable[["View"], Command]) -> None:
        """A command that names a dataset or a time is given as a function of the view."""
        from lineage_sentinel.store.view import View

        with self.store() as (project, database):
            if callable(command):
                command = command(View.load(project, database))
            outcome = carried_out(project, database, command)
        self.show(outcome, [outcome["message"]])


def _indented(document: str) -> str:
    """`json` itself takes five times as long when it indents."""
    try:
        return msgspec.json.format(document, indent=2)
    except msgspec.DecodeError:  # it holds NaN, or half of a surrogate pair
        return json.dumps(json.loads(document), indent=2)


def console(*, stderr: bool = False) -> "Console":
    """A pipe gets whole lines, however long."""
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 1000
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def say(*parts: "RenderableType") -> None:
    from rich.tree import Tree

    screen = console()
    width = screen.width
    with screen.capture() as captured:
        for part in parts:
            # Rich drops the branches of a tree that are indented past the edge.
            screen.width = max(width, _tree_width(part)) if isinstance(part, Tree) else width
            shown = text(part) if isinstance(part, str) else part
            screen.print(shown, soft_wrap=isinstance(part, Verbatim))
    emit("\n".join(line.rstrip() for line in captured.get().splitlines()))


def emit(output: str) -> None:
    """A reader that has had enough, such as `head`, does not change the exit status."""
    try:
        print(output, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tree_width(tree: "Tree") -> int:
    level, width = [tree], 40
    while level := [child for branch in level for child in branch.children]:
        width += 4
    return width


def warn(message: str) -> None:
    screen = console(stderr=True)
    with screen.capture() as captured:
        screen.print(text(f"warning: {message}", "yellow"), soft_wrap=True)
    sys.stderr.write(captured.get())  # written this way, it goes above a spinner and not through it


@contextmanager
def working(words: str) -> Iterator[Callable[[str], None]]:
    """A spinner on standard error, if that is a terminal. Yields a way to change its words.

    Print the result after it: meanwhile, standard output goes to the spinner's screen.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with console(stderr=True).status(text(words)) as status:
        yield lambda news: status.update(text(news))


@contextmanager
def kept_until_exit() -> Iterator[None]:
    """What is made within it is never collected, which would take a third of an import's time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def open_project(folder: Path, uses: Collection[str]) -> "Project":
    """`uses` names the connections whose variables must be set."""
    from lineage_sentinel.config.loader import load_project

    project = load_project(folder, uses=uses)
    for problem in project.warnings:
        warn(str(problem))
    return project


def carry_out(project: "Project", database: "Database", command: Command) -> Outcome:
    from lineage_sentinel.server.operator import Operator

    with redirect_stdout(sys.stderr):  # with no server up, a console receiver prints from here
        return Operator(project, database, warn).carry_out(command)


def carried_out(project: "Project", database: "Database", command: Command) -> "OutcomeJson":
    """Raises UsageError if the engine refuses."""
    from lineage_sentinel.queries.documents import outcome_document

    if not (outcome := carry_out(project, database, command)).done:
        raise UsageError(outcome.message)
    return outcome_document(outcome)


def operator(by: str | None) -> str:
    import getpass

    try:
        return by or getpass.getuser()
    except (OSError, KeyError):
        raise UsageError("say who you are, with --by") from None
