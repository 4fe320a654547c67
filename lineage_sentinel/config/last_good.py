"""Loads a project in which each file with a mistake keeps its last good version."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lineage_sentinel.config.files import ProjectFiles
from lineage_sentinel.config.problems import Problem, ProjectError, in_order
from lineage_sentinel.config.project import Project

Load = Callable[[ProjectFiles], Project]
_WITH_SECRETS = ("sentinel.", "routing/", "backfill/")


class Loaded(NamedTuple):
    project: Project
    files: dict[str, bytes]  # the versions that it was loaded from
    mistakes: list[Problem]  # each at a file whose change was held back


def may_be_stored(file: str) -> bool:
    """Contracts and suites. The other files can hold secrets, and commands that a server runs."""
    return not file.lower().startswith(_WITH_SECRETS)


def load_whole(folder: Path, load: Load) -> Loaded:
    files = ProjectFiles(folder)
    return Loaded(load(files), files.used, [])


def load_around_mistakes(
    folder: Path,
    load: Load,
    good: Mapping[str, bytes],
    may_hold: Callable[[str], bool] = lambda _: True,
) -> Loaded:
    """`good` has files that loaded together. Raises ProjectError if they are no help."""
    files = ProjectFiles(folder)
    try:
        return Loaded(load(files), files.used, [])
    except ProjectError as error:
        named = {*good, *files.used, *(problem.file for problem in error.problems)}
        now = {file: _on_disk(folder, file) for file in filter(may_hold, named)}
        changed = sorted(file for file in now if file not in good or now[file] != good[file])
        gone = [file for file in changed if file in good and now[file] is None]
        with suppress(ProjectError):
            return _Search(folder, load, good, changed, gone).run(error.problems)
        raise


def _on_disk(folder: Path, file: str) -> bytes | None:
    with suppress(OSError):
        return (folder / file).read_bytes()
    return None


class _Search:
    """Finds the changes that cannot be loaded."""

    def __init__(
        self,
        folder: Path,
        load: Load,
        good: Mapping[str, bytes],
        changed: list[str],
        gone: list[str],
    ) -> None:
        self._folder, self._load, self._good = folder, load, good
        self._changed, self._gone = changed, gone
        self._held: dict[str, list[Problem]] = {}

    def run(self, problems: list[Problem]) -> Loaded:
        while blamed := self._newly_blamed(problems):
            self._held |= blamed
            self._hold_renamed()
            try:
                return self._attempt(self._held)
            except ProjectError as error:
                problems = error.problems
        return self._one_by_one()

    def _newly_blamed(self, problems: list[Problem]) -> dict[str, list[Problem]]:
        blamed: dict[str, list[Problem]] = {}
        for problem in problems:
            if problem.file in self._changed and problem.file not in self._held:
                blamed.setdefault(problem.file, []).append(problem)
        return blamed

    def _hold_renamed(self) -> None:
        """A file that was renamed and mistyped at once must not take its checks with it."""
        for new in [file for file in self._held if file not in self._good]:
            for file in self._gone:
                if file.partition("/")[0] == new.partition("/")[0]:
                    why = f"is gone, and stays in force until {new} can be loaded"
                    self._held.setdefault(file, [Problem(file, None, why)])

    def _one_by_one(self) -> Loaded:
        """The mistake shows in a file that has not changed, as when a receiver is removed."""
        renamed = self._held.keys() & self._gone
        waiting = [file for file in self._changed if file not in renamed]
        held = {file: self._held.get(file, []) for file in self._changed}
        loaded, has_moved = self._attempt(held), True
        while has_moved:  # one change may need another
            has_moved = False
            for file in [file for file in waiting if file in held]:
                try:
                    loaded = self._attempt({other: held[other] for other in held if other != file})
                except ProjectError as error:
                    held[file] = [_caused_by(file, problem) for problem in error.problems]
                else:
                    del held[file]
                    has_moved = True
        return loaded._replace(mistakes=_all_of(held.values()))

    def _attempt(self, held: Mapping[str, list[Problem]]) -> Loaded:
        files = ProjectFiles(self._folder, {file: self._good.get(file) for file in held})
        return Loaded(self._load(files), files.used, _all_of(held.values()))


def _caused_by(file: str, problem: Problem) -> Problem:
    return problem if problem.file == file else Problem(file, None, f"would break {problem}")


def _all_of(lists: Iterable[list[Problem]]) -> list[Problem]:
    return in_order(problem for problems in lists for problem in problems)
