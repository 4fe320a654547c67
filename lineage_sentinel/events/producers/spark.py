"""Spark, through OpenLineage's listener."""

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer
from lineage_sentinel.events.values import facet, word
from lineage_sentinel.model.events import EventType


def _refine(draft: EventDraft) -> None:
    message = facet(draft.run, "spark.exception").get("message")
    if not draft.error and isinstance(message, str):
        draft.error = message
    # CREATE TABLE AS SELECT is two runs. The one that reads nothing only makes the table.
    # Earlier events of a run may leave its inputs out, so only the last is judged.
    if draft.event.type is EventType.COMPLETE and not draft.inputs:
        for ref, facets, _ in draft.outputs:
            change = facet(facets, "lifecycleStateChange").get("lifecycleStateChange")
            if word(change) == "create" and not ref.rows and "columnLineage" not in facets:
                ref.untouched = True


PRODUCER = Producer(refine=_refine)
