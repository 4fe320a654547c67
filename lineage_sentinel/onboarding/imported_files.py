"""The files that an import owns, and replaces each time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.config.matching import IMPORTED
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError

_MARK = "# Written by `lineage-sentinel import {tool}`"
_HEADER = f"""{_MARK}, which replaces this file each time.
# To change something, put an entry of that name in a file of your own: yours wins.
"""
_LAYOUT: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1000}
_HOMES = {"datasets": "expectations", "consumers": "routing", "jobs": "backfill"}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # each entry can then be copied out alone


class ImportedFiles:
    def __init__(self, folder: Path, project: str, tool: str = "dbt") -> None:
        self._folder, self._tool = folder, tool
        self.names = {key: f"{home}/{project}{IMPORTED}" for key, home in _HOMES.items()}
        self._before = {name: self._read(name) for name in self.names.values()}

    def default_monitors(self) -> list[dict[str, Any]]:
        """The entry that turns them on. Importing again, as CI does, never turns them on."""
        earlier = list(filter(None, self._before.values()))
        was_off = earlier and not any(b"monitor_paths:" in content for content in earlier)
        return [] if was_off else [{"name": "*", "monitor_paths": "light"}]

    def write(self, draft: object) -> dict[str, str]:
        """The draft's `datasets`, `consumers` and `jobs`. Returns what became of each file."""
        changes = {}
        for key, name in self.names.items():
            old, new = self._before[name], None
            if entries := getattr(draft, key):
                text = yaml.dump({key: entries}, Dumper=_Dumper, **_LAYOUT)
                new = (_HEADER.format(tool=self._tool) + text).encode()
            self.put(name, new)
            if old and new:
                changes[name] = "unchanged" if old == new else "updated"
            elif old or new:
                changes[name] = "removed" if old else "written"
        return changes

    @contextmanager
    def restored_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            for name, content in self._before.items():
                self.put(name, content)
            raise

    def _read(self, name: str) -> bytes | None:
        path = self._folder / name
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if _MARK.format(tool=self._tool).encode() not in content.partition(b"\n")[0]:
            why = f"was not written by `import {self._tool}`"
            raise UsageError(f"{path} {why}: give it another name")
        return content

    def put(self, name: str, content: bytes | None) -> None:
        """None removes the file."""
        path = self._folder / name
        if content == self._read(name):
            return
        try:
            if content is None:
                path.unlink()
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            # A running server reads the folder at any moment, though never a hidden file.
            partial = path.with_name(f".{path.name}.{os.getpid()}")
            partial.write_bytes(content)
            partial.replace(path)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None


def rules_before(folder: Path, files: ImportedFiles) -> Rules:
    """A mistake in a file that is about to be replaced, as after a merge, stops nothing."""
    try:
        return load_project(folder, uses=()).rules
    except ProjectError as error:
        for name in {problem.file for problem in error.problems} & set(files.names.values()):
            files.put(name, None)
    return load_project(folder, uses=()).rules
