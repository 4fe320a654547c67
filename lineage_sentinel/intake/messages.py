"""Reads the event in a broker's message, in the forms that docs/guides/brokers.md lists.

kombu's own decoders are not used: they would unpickle, and decompress without a limit.
"""

import base64
import bz2
import json
import lzma
import zlib
from collections.abc import Callable
from typing import Any

from kombu.utils.json import loads as kombu_loads

from lineage_sentinel.events import limits
from lineage_sentinel.events.parse import read_event, rejection
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Rejection

_MOST_WRAPPED_BYTES = 8 * 2**20
_LZMA_MEMORY = 2**27
# By kombu's `compression` header. What it calls gzip is zlib.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "application/x-gzip": zlib.decompressobj,
    "application/x-bz2": bz2.BZ2Decompressor,
    "application/x-lzma": lambda: lzma.LZMADecompressor(memlimit=_LZMA_MEMORY),
}
_OTHER_SERIALIZERS = {
    "application/x-python-serialize": "pickle",
    "application/x-yaml": "YAML",
    "application/x-msgpack": "msgpack",
}


def read_message(
    body: bytes,
    origin: str,
    content_type: str | None = None,
    headers: object = None,
    keep_sql: bool = False,
) -> Event | Rejection:
    """The content type only helps to say why a message cannot be read."""
    try:
        body = _decompressed(body, headers)
        result = read_event(body, origin, keep_sql)
        if isinstance(result, Rejection) and (inner := _unwrapped(body)) is not body:
            result = read_event(inner, origin, keep_sql)
    except limits.UnusableEvent as error:
        return rejection(b"", origin, str(error))
    if isinstance(result, Rejection) and (serializer := _OTHER_SERIALIZERS.get(content_type or "")):
        return rejection(b"", origin, f"it is serialized as {serializer}, and only JSON is read")
    return result


def _decompressed(body: bytes, headers: object) -> bytes:
    if body.startswith(b"\x1f\x8b"):  # the manual asks for no header with plain gzip
        return limits.gunzipped(body)
    compression = headers.get("compression") if isinstance(headers, dict) else None
    if not isinstance(compression, str) or compression not in _DECOMPRESSORS:
        return body
    decompressor = _DECOMPRESSORS[compression]()
    try:
        plain: bytes = decompressor.decompress(body, limits.MOST_BYTES + 1)
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise limits.UnusableEvent(f"it cannot be decompressed: {error}") from None
    limits.check_size(len(plain), state=" unpacked")
    if not decompressor.eof:
        raise limits.UnusableEvent("it cannot be decompressed: it is cut short")
    return plain


def _unwrapped(body: bytes) -> bytes:
    """Undoes kombu's envelope, and then its `json` serializer. Any other body is given back."""
    try:
        value = _kombu_json(body)
        match value:
            case {"body": str(text), "properties": dict(properties)}:
                is_base64 = properties.get("body_encoding") == "base64"
                packed = base64.b64decode(text, validate=True) if is_base64 else text.encode()
                body = _decompressed(packed, value.get("headers"))
                value = _kombu_json(body)
        match value:
            case str(text):
                return text.encode()
            case bytes(data):
                return data
            case dict() if b'"__type__"' in body:  # how kombu writes a datetime or a UUID
                return json.dumps(value, default=str).encode()
    except ValueError:
        pass
    return body


def _kombu_json(body: bytes) -> Any:
    """None if it is not JSON as kombu writes it, or is too large to try."""
    if len(body) > _MOST_WRAPPED_BYTES or not limits.has_allowed_shape(body):
        return None
    try:
        return kombu_loads(body)
    except Exception:  # each type that kombu decodes has errors of its own
        return None
