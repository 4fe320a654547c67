"""The files that an import owns. They are known by their names and their first line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from lineage_sentinel.config.matching import IMPORTED
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.dbt.draft import Draft, Entry

_MARK = "# Written by `lineage-sentinel import dbt`"
_HEADER = f"""{_MARK}, which replaces this file each time.
# To change something, put an entry of that name in a file of your own: yours wins.
"""
_HOMES = {"datasets": "expectations", "consumers": "routing", "jobs": "backfill"}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # each entry can then be copied out alone


class ImportedFiles:
    def __init__(self, folder: Path, dbt_project: str) -> None:
        self._folder = folder
        self.names = {key: f"{home}/{dbt_project}{IMPORTED}" for key, home in _HOMES.items()}
        self._before = {name: self._read(name) for name in self.names.values()}

    def write(self, draft: Draft) -> dict[str, str]:
        """Returns what became of each file."""
        changes = {}
        for key, name in self.names.items():
            old, new = self._before[name], _content(key, getattr(draft, key))
            self._put(name, new)
            if old and new:
                changes[name] = "unchanged" if old == new else "updated"
            elif old or new:
                changes[name] = "removed" if old else "written"
        return changes

    def remove(self, name: str) -> None:
        self._put(name, None)

    @contextmanager
    def restored_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            for name, content in self._before.items():
                self._put(name, content)
            raise

    def _read(self, name: str) -> bytes | None:
        path = self._folder / name
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        if _MARK.encode() not in content.partition(b"\n")[0]:
            raise UsageError(f"{path} was not written by `import dbt`: give it another name")
        return content

    def _put(self, name: str, content: bytes | None) -> None:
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


def _content(key: str, entries: list[Entry]) -> bytes | None:
    if not entries:
        return None
    text = yaml.dump(
        {key: entries}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000
    )
    return (_HEADER + text).encode()
