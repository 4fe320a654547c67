"""Decodes an event's JSON, and reads its values. A value of the wrong type counts as absent."""

import hashlib
import json
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from lineage_sentinel.events import limits
from lineage_sentinel.events.limits import UnusableEvent
from lineage_sentinel.events.secrets import scrub_name

Json = dict[str, Any]
Facets = Json

_decode_strictly = msgspec.json.Decoder().decode  # three times as fast
# Python producers write NaN, which counts as null. Some leave raw line breaks inside strings.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))

LONGEST_LABEL = 1000
_FACET_PLACES = ("facets", "inputFacets", "outputFacets")  # producers disagree on which is where
_LONGEST_TIME = 200
YEARS = range(1970, 9001)
_PLAIN = re.compile(r"[\w.]{1,1000}").fullmatch
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")
_TIME_OR_ID = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::?\d\d){0,2}(?:\.\d+)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
    r"|20\d\d[01]\d[0-3]\d(?:T?\d{6})?"
    r"|\d\d:\d\d:\d\d(?:\.\d+)?"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)


def load(data: bytes) -> Any:
    """Any JSON value, with no limit on its size. Raises `UnusableEvent`."""
    try:
        return _decode_strictly(data)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return _load_leniently(data)


def _load_leniently(data: bytes) -> Any:
    text = data.decode("utf-8-sig", errors="replace")  # one bad byte must not cost an event
    try:
        return _DECODER.decode(text)
    except ValueError as error:
        hint = ". It may be compressed, or not in UTF-8" if "\ufffd" in text else ""
        raise UnusableEvent(f"not JSON: {error}{hint}") from None
    except RecursionError:
        raise UnusableEvent(limits.TOO_DEEP) from None


def dump(value: Any) -> bytes:
    """What `load` gave, as JSON again. UTF-8 has no lone surrogates, so those are escaped."""
    try:
        return _ENCODER.encode(value).encode(errors="backslashreplace")
    except RecursionError:
        raise UnusableEvent(limits.TOO_DEEP) from None


def facets_of(part: Any) -> Facets:
    """Those of a run, a job or a dataset."""
    facets: Facets = {}
    for place in _FACET_PLACES if type(part) is dict else ():
        if type(found := part.get(place)) is dict:
            facets |= found
    return facets


def facet(facets: Facets, name: str) -> Json:
    """Empty where the facet is absent, deleted or malformed."""
    value = facets.get(name)
    return value if type(value) is dict and value.get("_deleted") is not True else {}


def at(value: Any, *path: str) -> Any:
    for key in path:
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value


def mapping(value: Any) -> Json:
    return value if type(value) is dict else {}


def objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def word(value: Any) -> str:
    """A keyword in lower case, to compare and never to store."""
    return value[:LONGEST_LABEL].strip().lower() if type(value) is str else ""


def storable(text: str) -> str:
    """PostgreSQL stores no NUL, and UTF-8 has no lone surrogates."""
    return _UNSTORABLE.sub("\ufffd", text)


def label(value: Any) -> str | None:
    """Text that is safe to store: of bounded length, and with no secret."""
    if type(value) is not str or not value:
        return None
    if len(value) <= LONGEST_LABEL:
        return _short_label(value)
    value = storable(value)
    # Scrubbed first, so that the hash says nothing of a secret either.
    head = scrub_name(value[: 4 * LONGEST_LABEL])
    return f"{head[: LONGEST_LABEL - 13]}~{fingerprint(head + value[4 * LONGEST_LABEL :])}"


@lru_cache(maxsize=32768)
def _short_label(text: str) -> str:
    return text if _PLAIN(text) else scrub_name(storable(text))


def fingerprint(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def fingerprint_sql(sql: str) -> str:
    """The same for each run of one query, whatever dates and run ids were rendered into it."""
    return fingerprint(" ".join(without_times(sql).split()))


def without_times(sql: str) -> str:
    return _TIME_OR_ID.sub("?", sql)


def number(value: Any) -> float | None:
    if type(value) not in (int, float, str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if abs(result) < 1e100 else None  # false for NaN too


def count(value: Any) -> int | None:
    if type(value) is not int:
        real = number(value)
        if real is None or not real.is_integer():
            return None
        value = int(real)
    return value if 0 <= value < 2**63 else None


def instant(value: Any) -> datetime | None:
    """An ISO 8601 time, in UTC unless it gives an offset or, as Java does, a [zone]."""
    if type(value) is not str or len(value) > _LONGEST_TIME:
        return None
    return _instant(value)


@lru_cache(maxsize=256)  # every run of a night names the same window
def _instant(text: str) -> datetime | None:
    stamp, _, zone = text.strip().partition("[")
    try:
        time = datetime.fromisoformat(stamp.upper())
        if time.tzinfo is None:
            time = time.replace(tzinfo=ZoneInfo(zone.rstrip("]")) if zone else UTC)
        time = time.astimezone(UTC)
    except (ValueError, OverflowError, KeyError, OSError):
        return None
    return time if time.year in YEARS else None
