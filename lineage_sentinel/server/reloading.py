"""Loads the project, notices that its files have changed, and loads them again."""

import logging
import os
import secrets
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import SecretStr

from lineage_sentinel.background import Repeater
from lineage_sentinel.config.access import Token
from lineage_sentinel.config.loader import load_project, load_tokens
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError

logger = logging.getLogger(__name__)
LOOK_EVERY = 2.0  # seconds; a change counts once two looks agree, so no half-saved file is read
_SETTINGS = ("sentinel.yml", "sentinel.yaml")
_FOLDERS = ("expectations", "routing", "backfill")
_NOT_LOADED = "the changed project is not loaded; the old one stays: %s"

Stamps = dict[Path, tuple[int, int, int]]  # each file's inode, size and time of change
Follow = Callable[[Project], None]


class ProjectWatch:
    def __init__(self, folder: Path, uses: Collection[str], db: str | None = None) -> None:
        """Raises ProjectError. `uses` names the connections it needs; `db` overrides the store."""
        self._folder = folder.absolute()  # not resolved: a release may be swapped in by a link
        self._uses = uses if db else ("database", *uses)
        self._suites: Collection[str] = ()
        self._loaded = self._seen = self._stamps()  # before loading, so that no edit is missed
        self.first = self._in_force = self._load()
        self.store = db or self.first.database
        self._thread: Repeater | None = None
        self.is_broken = False  # the files could not be loaded, so an older project is in use

    def start(self, follow: Follow) -> None:
        """`follow` gets each changed project that loads. It may refuse one with a UsageError."""
        self._thread = Repeater("reload", lambda: self.look(follow), LOOK_EVERY)
        self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._thread.stop()

    def look(self, follow: Follow) -> None:
        before, self._seen = self._seen, self._stamps()
        if self._seen != before or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            project = self._load_again()
            if self._stamps() != self._loaded:
                self._loaded = {}  # it was read in the middle of another change
                return
            follow(project)
        except Exception as error:
            self.is_broken = True
            logger.error(_NOT_LOADED, error, exc_info=not isinstance(error, UsageError))
            if "tokens" in self._uses:
                self._follow_tokens(follow)
        else:
            self.is_broken, self._in_force = False, project
            logger.info("loaded the changed project")

    def _follow_tokens(self, follow: Follow) -> None:
        """A leaked token must not outlive its removal. An entry with a mistake stays as it was."""
        stated, old = load_tokens(self._folder), self._in_force.tokens
        usable = {name: token or old.get(name) for name, token in stated.items()}
        tokens = {name: token for name, token in usable.items() if token}
        if stated and old and not tokens:  # having none would open the server to everyone
            tokens = {"nobody": Token(token=SecretStr(secrets.token_hex()), may="send")}
        if tokens and tokens != old:
            self._in_force = replace(self._in_force, tokens=tokens)
            follow(self._in_force)
            logger.info("loaded the changed tokens, and nothing else")

    def _load_again(self) -> Project:
        if not self._seen:  # a mount that has gone would otherwise load as the defaults
            raise UsageError(f"{self._folder} has no project files any more")
        project = self._load()
        if "database" in self._uses and project.database != self.store:
            raise UsageError("`database` has changed, which takes a restart")
        return project

    def _load(self) -> Project:
        project = load_project(self._folder, uses=self._uses)
        for warning in project.warnings:
            logger.warning("%s", warning)
        self._suites = project.suites.keys()  # some may lie outside the usual folders
        suites = _stamps_of(self._folder / path for path in self._suites)
        self._loaded = suites | self._loaded
        return project

    def _stamps(self) -> Stamps:
        files = [self._folder / path for path in self._suites]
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
