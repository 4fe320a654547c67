"""The forms in which a column of numbers or text may keep times: a `partition_format`."""

import re
from typing import NamedTuple

ISO = "iso"
PER_SECOND = {"epoch_seconds": 1, "epoch_millis": 1000}
_FIELDS = "YmdHMS"  # the largest first


class Span(NamedTuple):
    start: int
    length: int


def spans_in(pattern: str) -> dict[str, Span]:
    """Where a pattern such as %d/%m/%Y puts each field, the largest first. Raises ValueError."""
    spans, place = {}, 0
    pieces = re.findall(r"%.?|[^%]", pattern, re.DOTALL)
    fields = [piece[1:] for piece in pieces if piece.startswith("%")]
    if len(fields) < 2 or sorted(fields) != sorted(_FIELDS[: len(fields)]):
        raise ValueError(
            f"expected {ISO}, {', '.join(PER_SECOND)}, or a pattern such as %Y%m%d, which has"
            " %Y and %m, and may go on to %d, %H, %M and %S"
        )
    for piece in pieces:
        length = 4 if piece == "%Y" else len(piece)
        if piece.startswith("%"):
            spans[piece[1]] = Span(place, length)
        place += length
    return {field: spans[field] for field in _FIELDS if field in spans}


def checked_format(form: str) -> str:
    if form.lower() in (ISO, *PER_SECOND):
        return form.lower()
    spans_in(form)
    return form
