"""OpenLineage JSON to an `Event`. Only what is read here is ever stored."""

import re
from datetime import datetime
from typing import Any

import msgspec

from lineage_sentinel.events import (
    assertions,
    column_use,
    columns,
    kept_sql,
    limits,
    local_dates,
    statements,
    values,
)
from lineage_sentinel.events.datasets import EventDraft, merged, read_datasets
from lineage_sentinel.events.limits import UnusableEvent
from lineage_sentinel.events.names import job_name, owners
from lineage_sentinel.events.producers import identify, producer_called
from lineage_sentinel.events.producers.base import Producer
from lineage_sentinel.events.secrets import scrub, summarize_error
from lineage_sentinel.events.values import Json, at, facet, facets_of, instant, label, word
from lineage_sentinel.model.catalogue import PRODUCER
from lineage_sentinel.model.events import DatasetRef, Event, EventType, Role
from lineage_sentinel.model.log import Rejection

__all__ = ["UnusableEvent", "parse_event", "read_batch", "read_event", "rejection"]

LONGEST_REJECTION = 64_000  # bytes
# Masking secrets is slow, so once a batch's rejections have kept this much, the rest keep no text.
REJECTED_TEXT_IN_BATCH = 2 * LONGEST_REJECTION
_LONGEST_TEXT = 2**20  # characters of a query or an error that are looked at

_TYPES = {kind.lower(): kind for kind in EventType}
_UUID = re.compile(r"[0-9a-fA-F-]{36}").fullmatch


def parse_event(data: bytes, keep_sql: bool = False) -> Event:
    """Raises `UnusableEvent`, and nothing else. A bad facet or dataset is only left out."""
    limits.check_shape(data)
    return _parse(values.load(data), keep_sql)


def _parse(body: Any, keep_sql: bool) -> Event:
    if type(body) is not dict:
        raise UnusableEvent("not an OpenLineage event: it is not a JSON object")
    lengths = _length(body.get("inputs")), _length(body.get("outputs"))
    limits.check_count(max(lengths), limits.MOST_DATASETS, "datasets")
    event = Event(_event_time(body.get("eventTime")), _event_type(body.get("eventType")))
    if body.get("producer") == PRODUCER:  # our own verdicts are no new evidence
        return Event(event.time, event.type, role=Role.DETAIL, producer=PRODUCER)
    is_dataset_event = body.get("job") is None and body.get("dataset") is not None
    draft = (
        _dataset_draft(event, body) if is_dataset_event else _job_draft(event, body, sum(lengths))
    )
    producer = producer_called(event.producer)
    if producer.refine:
        producer.refine(draft)
    statements.read(draft)
    local_dates.settle(draft)
    columns.link(draft)
    if producer.complete_lineage:
        producer.complete_lineage(draft)
    column_use.describe(draft)
    _attach_verdicts(draft, producer)
    event.inputs = merged(draft.inputs) if event.job else ()
    event.outputs = merged(draft.outputs)
    _check_breadth(event)
    for ref in event.inputs + event.outputs:
        if ref.verdicts:
            ref.verdicts = assertions.worst_of_each(ref.verdicts)
    if draft.sql:
        event.code = values.fingerprint_sql(values.storable(draft.sql))
        if keep_sql and event.role in (Role.TASK, Role.STREAM):
            event.sql = kept_sql.as_kept(draft.sql)
    if draft.error and event.role is not Role.TEST:  # a test's error quotes what it found
        event.error = summarize_error(values.storable(draft.error[:_LONGEST_TEXT]))
    return event


def read_event(data: bytes, origin: str, keep_sql: bool = False) -> Event | Rejection:
    try:
        return parse_event(data, keep_sql)
    except UnusableEvent as error:
        return rejection(data, origin, str(error))


def read_batch(data: bytes, keep_sql: bool = False) -> list[Event | Rejection]:
    """Raises `UnusableEvent` if it is no JSON array, or is past a limit as a whole."""
    limits.check_shape(data, nesting=False)  # an event that is too deep is refused alone
    may_be_too_deep = not limits.has_allowed_shape(data)
    elements = values.load(data)
    if type(elements) is not list:
        raise UnusableEvent("not a JSON array")
    limits.check_count(len(elements), limits.MOST_IN_BATCH, "events")
    results: list[Event | Rejection] = []
    size, text_left = 0, REJECTED_TEXT_IN_BATCH
    for index, element in enumerate(elements):
        try:
            if may_be_too_deep:
                limits.check_shape(values.dump(element))
            results.append(_parse(element, keep_sql))
        except UnusableEvent as error:
            sent = values.dump(element) if text_left > 0 else b""
            results.append(rejection(sent, f"batch index {index}", str(error)))
            text_left -= min(len(sent), LONGEST_REJECTION)
        size += len(msgspec.json.encode(results[-1]))
        limits.check_size(size, state=" as it would be stored")
    return results


def rejection(data: bytes, origin: str, reason: str) -> Rejection:
    # A secret that the first cut splits may go unrecognised, so the end is cut once more.
    margin = 1000
    text = scrub(data[: LONGEST_REJECTION + margin].decode(errors="replace"))
    if len(data) > LONGEST_REJECTION + margin:
        text = text[:-margin]
    kept = text.replace("\0", "\ufffd").strip().encode()[:LONGEST_REJECTION]
    return Rejection(origin.encode(errors="replace").decode(), reason, kept.decode(errors="ignore"))


def _check_breadth(event: Event) -> None:
    """Bounds what the engine has to do for one event."""
    limits.check_count(len(event.outputs), limits.MOST_OUTPUTS, "outputs")
    pairs = len(event.inputs) * len(event.outputs)
    limits.check_count(pairs, limits.MOST_PAIRS, "pairs of an input and an output")
    details = 0
    for ref in event.inputs + event.outputs:
        if not (ref.schema or ref.columns or ref.lineage or _other_names(ref)):
            continue
        columns = max(len(ref.schema or ()), len(ref.columns), len(ref.lineage or ()))
        limits.check_count(columns, limits.MOST_COLUMNS, "columns in one dataset")
        limits.check_count(len(ref.symlinks), limits.MOST_SYMLINKS, "symlinks to one dataset")
        details += columns + _other_names(ref)
        if ref.lineage:
            details += sum(map(len, ref.lineage.values()))
    limits.check_count(details, limits.MOST_DETAILS, "columns, column links and other names")


def _other_names(ref: DatasetRef) -> int:
    return len(ref.symlinks) + len(ref.exposures) + len(ref.shaped_by)


def _event_time(value: Any) -> datetime:
    if value is None:
        raise UnusableEvent("it has no eventTime")
    if time := instant(value):
        return time
    years = f"between {values.YEARS[0]} and {values.YEARS[-1]}"
    raise UnusableEvent(f"eventTime {_quoted(value)} is not an ISO 8601 time {years}")


def _event_type(value: Any) -> EventType:
    if value is None or value == "":
        return EventType.OTHER
    if kind := _TYPES.get(word(value)):
        return kind
    raise UnusableEvent(f"eventType {_quoted(value)} is not one of {', '.join(EventType)}")


def _quoted(value: Any) -> str:
    return scrub(repr(value[:1000] if type(value) is str else value)[:1000])[:60]


def _dataset_draft(event: Event, body: Json) -> EventDraft:
    event.type = EventType.OTHER
    outputs = read_datasets([body["dataset"]], written=True)
    if not outputs:
        raise UnusableEvent("its dataset lacks a namespace or a name")
    return EventDraft(event, {}, {}, [], outputs)


def _job_draft(event: Event, body: Json, datasets: int) -> EventDraft:
    job, run = body.get("job"), body.get("run")
    if job is None:
        raise UnusableEvent("it has neither a job nor a dataset")
    event.job = job_name(at(job, "namespace"), at(job, "name"))
    if event.job is None:
        raise UnusableEvent("its job lacks a namespace or a name")
    event.run_id = _run_id(at(run, "runId"))
    if run is not None and event.run_id is None:
        raise UnusableEvent("its run has no runId")
    limits.check_count(datasets, limits.MOST_DATASETS, "datasets")
    inputs = read_datasets(body.get("inputs"), written=False)
    outputs = read_datasets(body.get("outputs"), written=True)
    url = word(body.get("producer"))
    draft = EventDraft(event, facets_of(run), facets_of(job), inputs, outputs, url)
    _read_run(draft)
    integration = _read_job(draft) if draft.job else ""
    event.producer = identify(integration, draft.producer_url, draft.run)
    return draft


def _length(side: Any) -> int:
    return len(side) if type(side) is list else 0


def _run_id(value: Any) -> str | None:
    if type(value) is str and _UUID(value):
        return value.lower()
    return label(str(value) if type(value) is int else value)


def _read_run(draft: EventDraft) -> None:
    event = draft.event
    nominal = facet(draft.run, "nominalTime")
    if parent := facet(draft.run, "parent") or facet(draft.run, "parentRun"):
        event.parent_id = _run_id(at(parent, "run", "runId"))
        event.root_id = _run_id(at(parent, "root", "run", "runId"))
        nominal = nominal or values.mapping(at(parent, "run", "facets", "nominalTime"))
    if start := instant(nominal.get("nominalStartTime")):
        end = instant(nominal.get("nominalEndTime"))
        event.nominal_start, event.nominal_end = start, end if end and end > start else None
    if isinstance(message := facet(draft.run, "errorMessage").get("message"), str):
        draft.error = message


def _read_job(draft: EventDraft) -> str:
    """Returns the integration that the job names."""
    event = draft.event
    kind = facet(draft.job, "jobType")
    draft.job_type = word(kind.get("jobType"))
    if word(kind.get("processingType")) in ("streaming", "service"):
        event.role = Role.STREAM
    event.owner = next(iter(owners(facet(draft.job, "ownership"))), None)
    event.code = label(facet(draft.job, "sourceCodeLocation").get("version"))
    if isinstance(query := facet(draft.job, "sql").get("query"), str):
        draft.sql = query[:_LONGEST_TEXT]
    return word(kind.get("integration"))


def _attach_verdicts(draft: EventDraft, producer: Producer) -> None:
    """Puts the event's test results on the datasets that they judge."""
    event, traits = draft.event, producer.traits
    results = [
        (dataset.ref, found)
        for dataset in draft.inputs + draft.outputs
        if dataset.facets and (found := assertions.on_dataset(dataset.facets))
    ]
    # The run's `test` facet names no dataset, and may only repeat what the datasets say.
    on_run = [] if results else assertions.on_run(draft.run)
    if on_run:
        results = [(dataset.ref, on_run) for dataset in draft.outputs or draft.inputs]
    if not results:
        return
    if not draft.outputs and event.role is Role.TASK:
        event.role = Role.TEST
    if event.type is EventType.START:
        return
    limits.check_count(sum(len(found) for _, found in results), limits.MOST_RESULTS, "test results")
    is_one_test = traits.test_judges_inputs_together and event.role is Role.TEST
    shared = len(results) > 1 and (bool(on_run) or is_one_test)
    for ref, found in results:
        if producer.correct_results:
            found = producer.correct_results(draft, found, bool(on_run))
        ref.verdicts = tuple(
            assertions.verdict(test, counts_failures=traits.tests_count_failing_rows, shared=shared)
            for test in found
        )
