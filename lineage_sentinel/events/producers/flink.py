"""Flink, through OpenLineage's listener.

It sends RUNNING while a job restarts or fails, and for checkpoints that failed.
"""

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.values import count, facet


def _refine(draft: EventDraft) -> None:
    draft.event.checkpoints = count(facet(draft.run, "checkpoints").get("completed"))


PRODUCER = Producer(ProducerTraits(counts_checkpoints=True), "checkpoints", refine=_refine)
