"""A base folder on S3. Importing this module needs the `s3` extra."""

import posixpath
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs

from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.warehouse.files.folders import Folder, Listed, is_within

_SCHEME = re.compile(r"s3[an]?://")  # Hadoop's names for the same storage
_CLOCK_STEP = 2  # seconds; an object's time is a whole number of them
_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 60


class Bucket(Folder):
    def __init__(self, url: str, arguments: Mapping[str, Any]) -> None:
        self.base = url.rstrip("/")
        self._bucket = _key(url).partition("/")[0]
        if not re.fullmatch(r"[\w.-]+", self._bucket):
            raise UsageError("a bucket's url is like s3://bucket/prefix; keys go in connect_args")
        self._arguments = {name: str(value) for name, value in arguments.items()}
        self._s3 = fs.S3FileSystem(
            endpoint_override=self._arguments.get("endpoint"),
            region=self._arguments.get("region"),
            access_key=self._arguments.get("access_key_id"),
            secret_key=self._arguments.get("secret_access_key"),
            session_token=self._arguments.get("session_token"),
            connect_timeout=_CONNECT_SECONDS,
            request_timeout=_ANSWER_SECONDS,
        )
        with self._asking():  # or a mistyped bucket would look like a dataset that is gone
            if self._s3.get_file_info(_key(self.base)).type != fs.FileType.Directory:
                raise UsageError(f"there is no bucket or folder at {self.base}")

    def _in_full(self, name: str) -> str:
        if _SCHEME.match(name):
            return name
        as_key = f"s3://{self._bucket}/{name.lstrip('/')}"
        return as_key if is_within(as_key, self.base) else f"{self.base}/{name}"

    def _real(self, location: str) -> str | None:
        return f"s3://{posixpath.normpath(_key(location))}" if _SCHEME.match(location) else None

    def above(self, path: str) -> list[str]:
        parts = _key(path).split("/")
        return [f"s3://{'/'.join(parts[:end])}" for end in range(len(parts) - 1, 0, -1)]

    def children(self, path: str) -> list[Listed]:
        return self._list(fs.FileSelector(_key(path), allow_not_found=True))

    def walk(self, path: str) -> list[Listed]:
        below = fs.FileSelector(_key(path), allow_not_found=True, recursive=True)
        return self._list(below) or self._list([_key(path)])

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self._s3.open_input_file(_key(self.inside(path))))

    def proof(self, files: Sequence[Listed]) -> str:
        is_fresh = any(time.time() - file.modified / 1e9 < _CLOCK_STEP for file in files)
        return "" if is_fresh else fingerprint(repr(files))

    def filesystem(self) -> Any:
        return _ForDuckDb(self._s3, skip_instance_cache=True)

    def delta_options(self) -> dict[str, str]:
        options = {f"aws_{name}": value for name, value in self._arguments.items()}
        if endpoint := options.get("aws_endpoint"):
            options["aws_endpoint"] = endpoint if "://" in endpoint else f"https://{endpoint}"
            options["aws_allow_http"] = str(endpoint.startswith("http://")).lower()
        return options

    def _list(self, wanted: Any) -> list[Listed]:
        with self._asking():
            files = [entry for entry in self._s3.get_file_info(wanted) if entry.is_file]
        return sorted(Listed(f"s3://{file.path}", file.size, file.mtime_ns) for file in files)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"cannot read {self.base}: {error}") from None


class _ForDuckDb(ArrowFSWrapper):  # type: ignore[misc]
    """DuckDB's own reader of S3 is an extension, which would have to be downloaded."""

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return _key(path)  # a key may hold ? and #

    def glob(self, path: str, **_: Any) -> list[str]:
        return [_key(path)]  # it is given only files that were just listed


def _key(url: str) -> str:
    """With its bucket in front."""
    return url.partition("://")[2] if _SCHEME.match(url) else url
