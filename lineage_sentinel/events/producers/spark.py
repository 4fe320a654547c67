"""Spark, through OpenLineage's listener."""

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.values import facet


def _refine(draft: EventDraft) -> None:
    message = facet(draft.run, "spark.exception").get("message")
    if not draft.error and isinstance(message, str):
        draft.error = message


# A micro-batch sends RUNNING when it starts, and COMPLETE even after a FAIL.
PRODUCER = Producer(ProducerTraits(streams_in_runs=True), refine=_refine)
