"""The files that an import owns, and replaces each time."""

import json
import os
import re
from collections.abc import Iterator, Mapping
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


def is_text(value: object) -> bool:
    """Whether a project file gives it back as it is. Those files have no escape for `${`."""
    text = value if isinstance(value, str) else ""
    return text.strip() != "" and text.isprintable() and "${" not in text


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # each entry can then be copied out alone


class ImportedFiles:
    def __init__(self, folder: Path, project: str, tool: str = "dbt") -> None:
        self._folder, self._project, self._tool = folder, project, tool
        self.names = {key: f"{home}/{project}{IMPORTED}" for key, home in _HOMES.items()}
        self._before = {name: self._read(name) for name in self.names.values()}
        for path in sorted((folder / "expectations" / project).glob(f"*{IMPORTED}")):
            name = path.relative_to(folder).as_posix()
            self._before[name] = self._read(name)

    def remove(self, names: set[str]) -> None:
        """Those that are its own. A suite's mistakes are told at its entry, so both go."""
        if self.names["datasets"] in names:
            names = names | (self._before.keys() - self.names.values())
        for name in names & self._before.keys():
            self.put(name, None)

    def suite_path(self, suite: str) -> str:
        """From the file of `datasets`."""
        return f"{self._project}/{suite}{IMPORTED}"

    def default_monitors(self) -> list[dict[str, Any]]:
        """The entry that turns them on. Importing again, as CI does, never turns them on."""
        earlier = list(filter(None, self._before.values()))
        was_off = earlier and not any(b"monitor_paths:" in content for content in earlier)
        return [] if was_off else [{"name": "*", "monitor_paths": "light"}]

    def write(
        self, draft: object, suites: Mapping[str, list[dict[str, Any]]] | None = None
    ) -> dict[str, str]:
        """The draft's `datasets`, `consumers` and `jobs`. Returns what became of each file."""
        texts: dict[str, str] = {}
        for suite, expectations in (suites or {}).items():
            texts[f"expectations/{self.suite_path(suite)}"] = _suite_text(suite, expectations)
        for key, name in self.names.items():
            if entries := getattr(draft, key, None):
                texts[name] = yaml.dump({key: entries}, Dumper=_Dumper, **_LAYOUT)
        for name in texts.keys() - self._before.keys():
            self._before[name] = self._read(name)
        changes = {}
        new_suites = [name for name in texts if name not in self.names.values()]
        # For a server that is reading them: a suite comes before its entry, and goes after it.
        for name in dict.fromkeys([*new_suites, *self._before]):
            old, text = self._before[name], texts.get(name)
            new = (_HEADER.format(tool=self._tool) + text).encode() if text else None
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


def _suite_text(name: str, expectations: list[dict[str, Any]]) -> str:
    """JSON is YAML in which all text has quotes, so that `1e3` in a value set stays text."""
    text = json.dumps({"name": name, "expectations": expectations}, indent=2, ensure_ascii=False)
    # YAML takes none of these as it is, and no pair of escapes for a character beyond them.
    return re.sub("[\x7f-\xa0\u2028\u2029\ufeff-\uffff]", _escaped, text) + "\n"


def _escaped(character: re.Match[str]) -> str:
    return f"\\u{ord(character[0]):04x}"


def rules_before(folder: Path, *imports: ImportedFiles) -> Rules:
    """A mistake in a file that is about to be replaced, as after a merge, stops nothing."""
    try:
        return load_project(folder, uses=()).rules
    except ProjectError as error:
        broken = {problem.file for problem in error.problems}
        for files in imports:
            files.remove(broken)
    return load_project(folder, uses=()).rules
