"""Trino, through its OpenLineage event listener. Each query is a run."""

import re

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import WriteMode

_QUERY_ID = re.compile(r"(?:\{date\}(?:_\d{6})?|\d{8}_\d{6})_\d{5}_[0-9a-z]{5}")
_VERB = re.compile(r"(?:\s|--.*+|/\*(?s:.*?)\*/)*+([A-Za-z]{1,20})")
_MODES = {"insert": WriteMode.APPEND} | dict.fromkeys(("update", "merge"), WriteMode.MERGE)


def _refine(draft: EventDraft) -> None:
    event, statement = draft.event, _VERB.match(draft.sql)
    verb = statement[1].lower() if statement else "query"
    for ref, _, _ in draft.outputs:
        ref.schema_is_partial = verb != "create"  # it lists the columns that the statement sets
        if ref.mode is None and not ref.untouched:
            ref.mode = _MODES.get(verb)
    if event.job is not None and _QUERY_ID.search(event.job.name):
        # Named by its query's id, a job would run once: it would have no rhythm and no retry.
        stable = f"{verb}.{draft.outputs[0].ref.name}" if draft.outputs else "query"
        name = _QUERY_ID.sub(lambda _: stable, event.job.name, count=1)
        event.job = Name(event.job.namespace, name)


PRODUCER = Producer(
    ProducerTraits(names_job_late=True), "trino_metadata", "/trino-openlineage", _refine
)
