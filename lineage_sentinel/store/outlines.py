"""Decodes writes without their bulky fields, for a plan that follows half a million of them.

What write after write has in common is decoded once and shared, which saves a third of such a
plan's memory. So never change or save an outline.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import msgspec
from msgspec import Raw, field

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.store.packing import is_packed, unpack


class _Outline(Write):
    # Left as JSON by the decoder, and then replaced with their values.
    dataset: Raw  # type: ignore[assignment]
    job: Raw = Raw(b"null")  # type: ignore[assignment]
    reads: Raw = Raw(b"[]")  # type: ignore[assignment]
    window: Raw = Raw(b"null")  # type: ignore[assignment]
    awaiting: Any = ()  # a list of its own would make each a tenth larger
    # Names that no record has make the decoder skip these.
    run_id: None = field(default=None, name="-run_id")
    batch: None = field(default=None, name="-batch")
    measurements: Any = field(default=MappingProxyType({}), name="-measurements")
    findings: Any = field(default=(), name="-findings")


_decode = msgspec.json.Decoder(_Outline).decode
_decode_names = msgspec.json.Decoder(tuple[Name, Name | None, tuple[Name, ...]]).decode
_decode_window = lru_cache(maxsize=4096)(msgspec.json.Decoder(Window | None).decode)


def decode_outlines(bodies: Iterable[bytes]) -> list[Write]:
    """`bodies` are as stored, so some may be packed."""
    outlines: list[Any] = [_decode(unpack(body) if is_packed(body) else body) for body in bodies]
    for spelled, alike in groupby(outlines, attrgetter("dataset", "job", "reads")):
        dataset, job, reads = _decode_names(b"[%b,%b,%b]" % spelled)
        for write in alike:
            write.dataset, write.job, write.reads = dataset, job, reads
            write.window = _decode_window(bytes(write.window))
    return outlines
