"""Reads events from a file, a folder or standard input: JSON Lines, a JSON array, or one event."""

import gzip
import io
import json
import re
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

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
        with path.open("rb") as stream:
            yield from _read_stream(stream, str(path), keep_sql)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _read_stream(stream: IO[bytes], name: str, keep_sql: bool) -> Results:
    """JSON Lines may be of any length, so they are streamed. Anything else is read whole."""
    try:
        lines = _utf8_lines(stream)
        first = next(lines, b"")
        if _is_json_object(first):
            yield from _read_lines(chain([first], lines), name, keep_sql)
        else:
            yield from _read_document(first + b"".join(lines), name, keep_sql)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield rejection(b"", name, f"the rest cannot be unzipped: {error}")


def _utf8_lines(stream: Any) -> Iterator[bytes]:
    """Gzip and UTF-16, which PowerShell's `>` writes, are told by their first bytes."""
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    encoding = json.detect_encoding(stream.peek(4))
    if encoding.startswith("utf-8"):
        yield from stream
    else:
        yield from map(str.encode, io.TextIOWrapper(stream, encoding, errors="replace"))


def _read_lines(lines: Iterable[bytes], name: str, keep_sql: bool) -> Results:
    for number, line in enumerate(lines, 1):
        if not line.removeprefix(BOM_UTF8).strip():
            continue
        place = f"{name} line {number}"
        results = [read_event(line, place, keep_sql)]
        if isinstance(results[0], Rejection):
            with suppress(UnusableEvent):
                results = list(_read_values(line, place, keep_sql, alone=place))
        yield from results


def _read_document(data: bytes, name: str, keep_sql: bool) -> Results:
    try:
        yield from _read_values(data, name, keep_sql, alone=f"{name} line 1")
    except UnusableEvent as error:
        if not _ARRAY.match(data) and any(map(_is_json_object, io.BytesIO(data))):
            yield from _read_lines(io.BytesIO(data), name, keep_sql)  # only line 1 is bad
        else:
            yield rejection(data, name, f"{error}. Give JSON Lines, one JSON array or one event")


def _read_values(data: bytes, name: str, keep_sql: bool, alone: str) -> Results:
    """Events and arrays of them, as `cat` and `jq` join them. `alone` is the place of just one."""
    found = values.load_each(data)
    if len(found) == 1 and not isinstance(found[0], list):
        yield read_event(data, alone, keep_sql)
        return
    if not all(isinstance(one, dict | list) for one in found):
        raise UnusableEvent("it holds values that are no events")
    events = chain.from_iterable(one if isinstance(one, list) else [one] for one in found)
    for index, event in enumerate(events):
        yield read_event(values.dump(event), f"{name} index {index}", keep_sql)


def _is_json_object(line: bytes) -> bool:
    try:
        return line.rstrip().endswith(b"}") and isinstance(values.load(line), dict)
    except UnusableEvent:
        return False
