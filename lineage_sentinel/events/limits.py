"""How large an event may be, wherever it comes from. docs/reference/limits.md lists these."""

import gzip
import io
import zlib
from itertools import accumulate

MOST_BYTES = 64 * 2**20  # before and after gzip; Spark sends plans of 25 MB
MOST_VALUES = 2_000_000
MOST_DEPTH = 256
MOST_IN_BATCH = 10_000
MOST_DATASETS = 10_000
MOST_OUTPUTS = 2_000  # with the partitions of a dataset counted as one
MOST_SYMLINKS = 100  # of one dataset
MOST_PAIRS = 250_000  # inputs times outputs
MOST_COLUMNS = 20_000  # of one dataset; BigQuery allows 10,000
MOST_DETAILS = 200_000  # columns, column links and other names, over all of an event's datasets
MOST_RESULTS = 2_000  # of tests; one that is about several datasets counts for each
MOST_COMPARISONS = 2_000_000  # to match the names in column lineage to the event's datasets

TOO_DEEP = f"its JSON is nested too deeply: more than {MOST_DEPTH} levels"

_MOST_READS = 20_000  # 64 MiB of ordinary gzip takes about 8,000
_PIECE = 2**14
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes, one level in or out


class UnusableEvent(Exception):
    """The bytes cannot be read as an event. The message says why."""


class OverLimit(UnusableEvent):
    """The event is too large, or has too many of something."""


def check_count(count: int, most: int, things: str) -> None:
    if count > most:
        raise OverLimit(f"it has more than {most:,} {things}")


def check_size(size: int, most: int = MOST_BYTES, state: str = "") -> None:
    if size > most:
        raise OverLimit(f"it is over {most / 2**20:g} MiB{state}")


def check_shape(data: bytes, *, nesting: bool = True) -> None:
    """Checks size, number of values and depth before decoding, which would use up the memory.

    It keeps only the quotes, brackets and commas, and counts those that are outside strings.
    """
    check_size(len(data))
    if len(data) <= MOST_VALUES and not nesting:
        return
    marks = data.translate(None, _NOT_STRUCTURE)
    if len(marks) <= MOST_VALUES and marks.count(b"{") + marks.count(b"[") <= MOST_DEPTH:
        return
    if b"\\" in data:
        marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    marks = marks.replace(b'""', b"")
    in_string = values = depth = 0
    for start in range(0, len(marks), _PIECE):
        parts = marks[start : start + _PIECE].split(b'"')
        outside = b"".join(parts[in_string::2])
        in_string = (in_string + len(parts) - 1) % 2
        steps = outside.translate(_STEPS, b",")
        closed = steps.count(b"\xff")
        values += len(outside) - closed  # each value follows a comma or an opening bracket
        check_count(values, MOST_VALUES, "JSON values")
        if nesting and max(accumulate(memoryview(steps).cast("b"), initial=depth)) > MOST_DEPTH:
            raise UnusableEvent(TOO_DEEP)
        depth += len(steps) - 2 * closed


def has_allowed_shape(data: bytes) -> bool:
    try:
        check_shape(data)
    except UnusableEvent:
        return False
    return True


class _CountedReads(io.BytesIO):
    """Millions of empty members, or of padding bytes, unpack to nothing and take a minute."""

    reads = 0

    def read(self, size: int | None = -1) -> bytes:
        self.reads += 1
        if self.reads > _MOST_READS:
            raise OverLimit("it has too many gzip members, or too much padding")
        return super().read(size)


def gunzipped(data: bytes, most: int = MOST_BYTES) -> bytes:
    """Raises `UnusableEvent`, and never unpacks more than the limit."""
    check_size(len(data))
    try:
        with gzip.GzipFile(fileobj=_CountedReads(data)) as packed:
            plain = packed.read(most + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnusableEvent(f"it is not valid gzip: {error}") from None
    check_size(len(plain), most, " unpacked")
    return plain
