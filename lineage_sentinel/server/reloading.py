"""Loads the project, notices that its files have changed, and loads them again."""

import logging
import os
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from pydantic import SecretStr

from lineage_sentinel.background import Repeater
from lineage_sentinel.config.access import SignIn, Token, Tokens
from lineage_sentinel.config.files import ProjectFiles
from lineage_sentinel.config.last_good import (
    Loaded,
    load_around_mistakes,
    load_whole,
    may_be_stored,
)
from lineage_sentinel.config.loader import load_access, load_project, load_store_url
from lineage_sentinel.config.problems import Problem, ProjectError
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.store.database import Database, sqlite_file
from lineage_sentinel.store.good_files import good_files

logger = logging.getLogger(__name__)
LOOK_EVERY = 2.0  # seconds; a change counts once two looks agree, so no half-saved file is read
_SETTINGS = ("sentinel.yml", "sentinel.yaml")
_FOLDERS = ("expectations", "routing", "backfill")
_NOT_LOADED = "the changed project is not loaded; the old one stays: %s"
_HELD_BACK = "of each file with a mistake, the old one stays: %s"

Stamps = dict[Path, tuple[int, int, int]]  # each file's inode, size and time of change
Follow = Callable[[Project], None]
Keep = Callable[[Mapping[str, bytes]], None]


class ProjectWatch:
    def __init__(self, folder: Path, uses: Collection[str], db: str | None = None) -> None:
        """Raises ProjectError. `uses` names the connections it needs; `db` overrides the store."""
        self._folder = folder.absolute()  # not resolved: a release may be swapped in by a link
        self._uses = uses if db else ("database", *uses)
        self._named: Collection[str] = ()  # the contracts and suites that any attempt has read
        self._loaded = self._seen = self._stamps()  # before loading, so that no edit is missed
        self.mistakes: list[Problem] = []  # for which something older is in force
        self._take(first := self._load_first(db))
        self.first = self._in_force = first.project
        self.store = db or self.first.database
        self._keep: Keep = lambda _: None
        self._is_kept = False
        self._thread: Repeater | None = None

    def start(self, follow: Follow, keep: Keep = lambda _: None) -> None:
        """`follow` gets each changed project that loads. It may refuse one with a UsageError.

        `keep` gets the files that are in force.
        """
        self._keep = keep
        self._keep_files()
        self._thread = Repeater("reload", lambda: self.look(follow), LOOK_EVERY)
        self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._thread.stop()

    def look(self, follow: Follow) -> None:
        before, self._seen = self._seen, self._stamps()
        if self._seen == before and self._seen != self._loaded:
            self._loaded = self._seen
            self._reload(follow)
        self._keep_files()

    def _reload(self, follow: Follow) -> None:
        try:
            loaded = self._load_again()
            if self._stamps() != self._loaded:
                self._loaded = {}  # it was read in the middle of another change
                return
            project = loaded.project
            if any(mistake.file.lower() in _SETTINGS for mistake in loaded.mistakes):
                project = self._with_stated_access(project)
            is_same = loaded.files == self._files and _access(project) == _access(self._in_force)
            if not (loaded.mistakes and is_same):
                self._follow(follow, project, "the changed project")
            self._take(loaded)
        except Exception as error:
            whole = [Problem("the project", None, str(error))]
            self.mistakes = error.problems if isinstance(error, ProjectError) else whole
            logger.error(_NOT_LOADED, error, exc_info=not isinstance(error, UsageError))
            project = self._with_stated_access(self._in_force)
            if _access(project) != _access(self._in_force):
                self._follow(
                    follow, project, "the changed `tokens` and `sign_in`, and nothing else"
                )

    def _follow(self, follow: Follow, project: Project, what: str) -> None:
        follow(project)
        self._in_force = project
        logger.info("loaded %s", what)

    def _with_stated_access(self, project: Project) -> Project:
        """A leaked token must not outlive its removal. An entry with a mistake stays as it was."""
        if "tokens" not in self._uses:
            return project
        (stated, sign_in), old = load_access(self._folder), self._in_force.tokens
        usable = {name: token or old.get(name) for name, token in stated.items()}
        tokens = {name: token for name, token in usable.items() if token}
        if stated and old and not tokens:  # having none would open the server to everyone
            tokens = {"nobody": Token(token=SecretStr(secrets.token_hex()), may="send")}
        return replace(project, tokens=tokens or old, sign_in=sign_in or self._in_force.sign_in)

    def _load_first(self, db: str | None) -> Loaded:
        """After a restart, the store has the last good contracts and suites."""
        try:
            return load_whole(self._folder, self._load)
        except ProjectError:
            good = None
            with suppress(UsageError, UnavailableError):
                good = _kept_in(db or load_store_url(self._folder))
            if good is None:
                raise
        return load_around_mistakes(self._folder, self._load, good, may_be_stored)

    def _load_again(self) -> Loaded:
        if not self._seen:  # a mount that has gone would otherwise load as the defaults
            raise UsageError(f"{self._folder} has no project files any more")
        loaded = load_around_mistakes(self._folder, self._load, self._files)
        if "database" in self._uses and loaded.project.database != self.store:
            raise UsageError("`database` has changed, which takes a restart")
        return loaded

    def _load(self, files: ProjectFiles) -> Project:
        try:
            return load_project(self._folder, uses=self._uses, files=files)
        finally:
            # Some suites lie outside the usual folders, and mending one must be noticed too.
            self._named = {*self._named, *filter(may_be_stored, files.used)}
            self._loaded = _stamps_of(self._folder / path for path in self._named) | self._loaded

    def _take(self, loaded: Loaded) -> None:
        self._files, self.mistakes, self._is_kept = loaded.files, loaded.mistakes, False
        for warning in loaded.project.warnings:
            logger.warning("%s", warning)
        if loaded.mistakes:
            logger.error(_HELD_BACK, "\n".join(map(str, loaded.mistakes)))

    def _keep_files(self) -> None:
        if not self._is_kept:
            with suppress(UnavailableError):  # it is tried again at the next look
                self._keep(self._files)
                self._is_kept = True

    def _stamps(self) -> Stamps:
        files = [self._folder / path for path in self._named]
        with suppress(OSError):
            files += (path for path in self._folder.iterdir() if path.name.lower() in _SETTINGS)
        for top in _FOLDERS:
            for root, folders, names in os.walk(self._folder / top):
                folders[:] = [name for name in folders if not name.startswith(".")]
                files += (Path(root, name) for name in names if not name.startswith("."))
        return _stamps_of(files)


def _stamps_of(files: Iterable[Path]) -> Stamps:
    stamps = {}
    for path in files:
        with suppress(OSError):
            found = path.stat()
            stamps[path] = found.st_ino, found.st_size, found.st_ctime_ns
    return stamps


def _access(project: Project) -> tuple[Tokens, SignIn | None]:
    return project.tokens, project.sign_in


def _kept_in(url: str) -> dict[str, bytes] | None:
    """Makes no store, and migrates none, for a project that may not be able to start."""
    path = sqlite_file(url)
    if path and not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an overlong name)
        return None
    with closing(Database(url, as_found=True)) as database:
        return good_files(database)
