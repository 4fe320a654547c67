"""Prefect, through openlineage-prefect."""

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer
from lineage_sentinel.model.events import EventType, Role


def _refine(draft: EventDraft) -> None:
    event = draft.event
    if event.nominal_end is None:
        # It is when the task was called. It dates no data, and differs between a run and its retry.
        event.nominal_start = None
    if draft.job_type == "flow":
        event.role, event.last_try = Role.WORKFLOW, event.type is EventType.FAIL


PRODUCER = Producer(marker_facet="prefectDeployment", refine=_refine)
