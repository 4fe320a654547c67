"""Decodes an event's JSON into its parts. A part may be of any type until it is checked."""

import json
from typing import Any

import msgspec

from lineage_sentinel.events import limits
from lineage_sentinel.events.errors import UnusableEvent
from lineage_sentinel.events.values import Json

Facets = Json

# Python producers write NaN, which counts as null. Some leave raw line breaks inside strings.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


class Part(msgspec.Struct, gc=False):
    """A run, a job or a dataset."""

    namespace: Any
    name: Any
    run_id: Any
    facets: Facets


class Envelope(msgspec.Struct, gc=False):
    """The top level of an event. A run, job or dataset is a `Part` if it was a JSON object."""

    event_time: Any
    event_type: Any
    producer: Any
    run: Any
    job: Any
    dataset: Any
    inputs: Any
    outputs: Any


def load(data: bytes) -> Any:
    """Any JSON value, with no limit on its size. Raises `UnusableEvent`."""
    try:
        return _DECODER.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UnusableEvent(
            f"not JSON: byte {error.start + 1} is not UTF-8. "
            "It may be compressed, or in another encoding"
        ) from None
    except ValueError as error:
        raise UnusableEvent(f"not JSON: {error}") from None
    except RecursionError:
        raise UnusableEvent(limits.TOO_DEEP) from None


def dump(value: Any) -> bytes:
    """What `load` gave, as JSON again. UTF-8 has no lone surrogates, so those are escaped."""
    try:
        return _ENCODER.encode(value).encode(errors="backslashreplace")
    except RecursionError:
        raise UnusableEvent(limits.TOO_DEEP) from None


def envelope_of(event: Any) -> Envelope:
    if type(event) is not dict:
        raise UnusableEvent("not an OpenLineage event: it is not a JSON object")
    return Envelope(
        event_time=event.get("eventTime"),
        event_type=event.get("eventType"),
        producer=event.get("producer"),
        run=_part(event.get("run")),
        job=_part(event.get("job")),
        dataset=_part(event.get("dataset")),
        inputs=_datasets(event.get("inputs")),
        outputs=_datasets(event.get("outputs")),
    )


def facets_of(part: object) -> Facets:
    return part.facets if type(part) is Part else {}


def facet(facets: Facets, name: str) -> Json:
    """Empty where the facet is absent, deleted or malformed."""
    value = facets.get(name)
    return value if type(value) is dict and value.get("_deleted") is not True else {}


def _datasets(listed: Any) -> list[Any]:
    if type(listed) is not list:
        return []
    limits.check_count(len(listed), limits.MOST_DATASETS, "datasets")
    return [_part(dataset) for dataset in listed]


def _part(value: Any) -> Any:
    if type(value) is not dict:
        return value
    facets: Facets = {}
    for place in ("facets", "inputFacets", "outputFacets"):  # producers disagree on which is where
        if type(found := value.get(place)) is dict:
            facets |= found
    return Part(value.get("namespace"), value.get("name"), value.get("runId"), facets)
