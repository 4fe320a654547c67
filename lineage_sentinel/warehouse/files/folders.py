"""A warehouse's base folder. Names come from events and paths from logs, so each is checked to
lie within it, even through a link."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.warehouse.adapters.catalogues.sqlite import proof_of_files
from lineage_sentinel.warehouse.files.extras import require_extra


class Listed(NamedTuple):
    path: str
    size: int
    modified: int  # in nanoseconds since 1970


class Folder(ABC):
    """Paths are whole, and spelled as DuckDB opens them: `/data/t` or `s3://bucket/t`."""

    base: str

    def locate(self, name: str) -> str:
        """A name is a full path within the base, or else is relative to the base."""
        if not name.isprintable():
            raise UsageError(f"{name!r} cannot be the name of a file")
        return self.inside(self._in_full(name), name)

    def inside(self, location: str, name: str | None = None) -> str:
        """The real path of a path or a URL. Raises unless that is within the base."""
        path = self._real(location)
        if path is None or not is_within(path, self.base):
            raise UsageError(f"{name or location} leads outside {self.base}, so it is not read")
        return path

    @abstractmethod
    def _in_full(self, name: str) -> str: ...

    @abstractmethod
    def _real(self, location: str) -> str | None:
        """None if it is in another kind of storage."""

    @abstractmethod
    def above(self, path: str) -> list[str]:
        """The folders that hold it, the nearest first."""

    @abstractmethod
    def children(self, path: str) -> list[Listed]:
        """The files that are directly in a folder. None if there is no such folder."""

    @abstractmethod
    def walk(self, path: str) -> list[Listed]:
        """The file at that path, or every file below it, in order."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def proof(self, files: Sequence[Listed]) -> str:
        """See `TableState.proof`."""

    def pattern(self, path: str) -> str:
        """What DuckDB must be given, to read that one file."""
        return path

    def filesystem(self) -> Any:
        """For DuckDB, if it has none of its own."""
        return None

    def delta_options(self) -> dict[str, str]:
        return {}


class DiskFolder(Folder):
    def __init__(self, url: str) -> None:
        path = unquote(url.removeprefix("file://"))
        if not path.startswith("/") or not Path(path).is_dir():
            raise UsageError(f"{url} is not a folder: write its full path, as in file:///data")
        self._as_given, self.base = path, str(Path(path).resolve())

    def _in_full(self, name: str) -> str:
        is_full = any(Path(name).is_relative_to(base) for base in (self._as_given, self.base))
        return name if is_full else f"{self.base}/{name}"

    def _real(self, location: str) -> str | None:
        path = location.removeprefix("file:")
        return os.path.realpath(path) if path.startswith("/") else None

    def above(self, path: str) -> list[str]:
        return [str(parent) for parent in Path(path).parents]

    def children(self, path: str) -> list[Listed]:
        return sorted(_files_among(Path(path).iterdir())) if Path(path).is_dir() else []

    def walk(self, path: str) -> list[Listed]:
        if not Path(path).is_dir():
            return list(_files_among(iter([Path(path)])))
        return sorted(self._below(path, [os.path.realpath(path)]))

    def _below(self, path: str, walked: list[str]) -> Iterator[Listed]:
        """`walked` gathers the real folders, so that no link leads to the same rows twice."""
        links: list[Path] = []
        for folder, folders, names in os.walk(path, onerror=_refuse_unlisted):
            yield from _files_among(Path(folder, name) for name in names)
            paths = (Path(folder, name) for name in (*folders, *names))
            links += (link for link in paths if link.is_symlink() and not link.is_file())
        for link in sorted(links, key=lambda link: (not _is_partition(link), link)):
            if any(map(is_hidden, parts_below(path, str(link)))):
                continue
            if not (link.is_dir() or _is_partition(link)):
                continue
            target = self.inside(str(link))
            if link.is_dir() and not any(_overlap(target, other) for other in walked):
                walked.append(target)
                yield from self._below(str(link), walked)
            elif _is_partition(link) or not any(_shows(other, target) for other in walked):
                raise UsageError(f"{link} is a link to nothing, or to rows that are read already")

    def open(self, path: str) -> BinaryIO:
        return Path(self.inside(path)).open("rb")

    def proof(self, files: Sequence[Listed]) -> str:
        return proof_of_files([Path(file.path).stat() for file in files])

    def pattern(self, path: str) -> str:
        return "".join(f"[{letter}]" if letter in "*?[" else letter for letter in path)


def open_folder(settings: WarehouseSettings) -> Folder:
    url = settings.url.get_secret_value()
    if url.startswith("file://"):
        return DiskFolder(url)
    require_extra("s3", "S3")
    from lineage_sentinel.warehouse.files.bucket import Bucket

    return Bucket(url, settings.connect_args.get_secret_value())


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def parts_below(folder: str, path: str) -> list[str]:
    return [part for part in path.removeprefix(folder).split("/") if part]


def is_hidden(name: str) -> bool:
    return name.startswith(("_", "."))


def _refuse_unlisted(error: OSError) -> None:
    """Or its rows would silently be left out."""
    name = Path(error.filename).name
    if not (isinstance(error, FileNotFoundError) or is_hidden(name) or name == "lost+found"):
        raise error


def _is_partition(link: Path) -> bool:
    """As opposed to a second name for one, such as `latest`."""
    return "=" in link.name or link.name[0].isdigit()


def _shows(folder: str, path: str) -> bool:
    return is_within(path, folder) and not any(map(is_hidden, parts_below(folder, path)))


def _overlap(one: str, other: str) -> bool:
    return _shows(one, other) or _shows(other, one)


def _files_among(paths: Iterator[Path]) -> Iterator[Listed]:
    for path in paths:
        if path.is_file():
            stat = path.stat()
            yield Listed(str(path), stat.st_size, stat.st_mtime_ns)
