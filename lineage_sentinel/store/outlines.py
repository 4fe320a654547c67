"""Decodes writes without their bulky fields, for a plan that follows half a million of them.

What write after write has in common is decoded once and shared, which saves a third of such a
plan's memory. So never change or save an outline.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, field

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.model.writes import Write


class _Outline(Write):
    # Left as JSON by the decoder, and then replaced with their values.
    dataset: Raw  # type: ignore[assignment]
    job: Raw = Raw(b"null")  # type: ignore[assignment]
    reads: Raw = Raw(b"[]")  # type: ignore[assignment]
    window: Raw = Raw(b"null")  # type: ignore[assignment]
    # Names that no record has make the decoder skip these.
    run_id: None = field(default=None, name="-run_id")
    batch: None = field(default=None, name="-batch")
    measurements: dict[str, Any] = field(default_factory=dict, name="-measurements")
    findings: list[Any] = field(default_factory=list, name="-findings")


_decode = msgspec.json.Decoder(_Outline).decode
_decode_names = msgspec.json.Decoder(tuple[Name, Name | None, tuple[Name, ...]]).decode
_decode_window = lru_cache(maxsize=4096)(msgspec.json.Decoder(Window | None).decode)


def decode_outlines(bodies: Iterable[bytes]) -> list[Write]:
    outlines: list[Any] = list(map(_decode, bodies))
    last_spelled = None
    for write in outlines:
        spelled = write.dataset, write.job, write.reads
        if spelled != last_spelled:
            last_spelled, names = spelled, _decode_names(b"[%b,%b,%b]" % spelled)
            skipped = write.measurements, write.findings
        write.dataset, write.job, write.reads = names
        write.measurements, write.findings = skipped
        write.window = _decode_window(bytes(write.window))
    return outlines
