"""Trino, through its OpenLineage event listener. Each query is a run."""

import re

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.sql_script import first_verb
from lineage_sentinel.model.names import Name

_QUERY_ID = re.compile(r"(?:\{date\}(?:_\d{6})?|\d{8}_\d{6})_\d{5}_[0-9a-z]{5}")


def _refine(draft: EventDraft) -> None:
    event, verb = draft.event, first_verb(draft.sql) or "query"
    for ref, _, _ in draft.outputs:
        ref.schema_is_partial = verb != "create"  # it lists the columns that the statement sets
    if event.job is not None and _QUERY_ID.search(event.job.name):
        # Named by its query's id, a job would run once: it would have no rhythm and no retry.
        stable = f"{verb}.{draft.outputs[0].ref.name}" if draft.outputs else "query"
        name = _QUERY_ID.sub(lambda _: stable, event.job.name, count=1)
        event.job = Name(event.job.namespace, name)


PRODUCER = Producer(
    ProducerTraits(names_job_late=True), "trino_metadata", "/trino-openlineage", _refine
)
