"""The bytes of a project's files, with older versions in place of some."""

import os
from collections.abc import Mapping
from pathlib import Path

Versions = Mapping[str, bytes | None]  # by path in the project; None for a file that is left out


class ProjectFiles:
    def __init__(self, folder: Path, instead: Versions | None = None) -> None:
        self.folder = folder.resolve()
        self.instead = instead or {}
        self.used: dict[str, bytes] = {}

    def exists(self, file: str) -> bool:
        if file in self.instead:
            return self.instead[file] is not None
        return os.path.isfile(self.folder / file)  # noqa: PTH113 (Path's raises on an overlong name)

    def read(self, file: str) -> bytes:
        """Raises OSError."""
        older = self.instead.get(file)
        self.used[file] = (self.folder / file).read_bytes() if older is None else older
        return self.used[file]
