"""Reads events from a file, a folder or standard input: JSON Lines, a JSON array, or one event."""

import gzip
import io
import re
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from lineage_sentinel.events import values
from lineage_sentinel.events.limits import UnusableEvent
from lineage_sentinel.events.parse import read_event, rejection
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Rejection

Results = Iterator[Event | Rejection]

_EVENT_FILE = re.compile(r"[^.].*\.(json|jsonl|ndjson)(\.gz)?", re.IGNORECASE)
_ARRAY = re.compile(rb"\W*\[\s*\{")


def read_events(path: Path | None, keep_sql: bool = False) -> Results:
    """Each event of a file, a folder or standard input (None), or why it cannot be used."""
    if path is None:
        return _read_stream(sys.stdin.buffer, "standard input", keep_sql)
    try:
        files = _event_files(path) if path.is_dir() else [path]
        path.stat()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return (result for file in files for result in _read_file(file, keep_sql))


def _event_files(folder: Path) -> list[Path]:
    named = (file for file in folder.iterdir() if _EVENT_FILE.fullmatch(file.name))
    return sorted(file for file in named if file.is_file())


def _read_file(path: Path, keep_sql: bool) -> Results:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield from _read_stream(stream, str(path), keep_sql)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield rejection(b"", str(path), f"the rest cannot be unzipped: {error}")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _read_stream(stream: Iterable[bytes], name: str, keep_sql: bool) -> Results:
    """JSON Lines may be of any length, so they are streamed. A document is read whole."""
    lines = iter(stream)
    first = next(lines, b"")
    if _is_json_object(first):
        return _read_lines(chain([first], lines), name, keep_sql)
    return _read_document(first + b"".join(lines), name, keep_sql)


def _read_lines(lines: Iterable[bytes], name: str, keep_sql: bool) -> Results:
    for number, line in enumerate(lines, 1):
        if line.removeprefix(BOM_UTF8).strip():
            yield read_event(line, f"{name} line {number}", keep_sql)


def _read_document(data: bytes, name: str, keep_sql: bool) -> Results:
    if not data.removeprefix(BOM_UTF8).strip():
        return
    try:
        document = values.load(data)
        if isinstance(document, list):
            for index, element in enumerate(document):
                yield read_event(values.dump(element), f"{name} index {index}", keep_sql)
        else:
            yield read_event(data, f"{name} line 1", keep_sql)
    except UnusableEvent as error:
        if not _ARRAY.match(data) and any(map(_is_json_object, io.BytesIO(data))):
            yield from _read_lines(io.BytesIO(data), name, keep_sql)  # only line 1 is bad
        else:
            yield rejection(data, name, f"{error}. Give JSON Lines, one JSON array or one event")


def _is_json_object(line: bytes) -> bool:
    try:
        return line.rstrip().endswith(b"}") and isinstance(values.load(line), dict)
    except UnusableEvent:
        return False
