"""dlt, through dlt-openlineage. A pipeline is one job, and its resources are its inputs."""

from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.values import count, facet
from lineage_sentinel.model.events import EventType


def _refine(draft: EventDraft) -> None:
    event = draft.event
    if event.job is None:
        return
    # When nothing was loaded it lists every table of its schema, and in no destination.
    draft.outputs = [out for out in draft.outputs if out.ref.name.namespace != event.job.namespace]
    resources = {dataset.ref.name.name: dataset.ref.name for dataset in draft.inputs}
    for dataset in draft.outputs:
        table = dataset.ref.name.name.rpartition(".")[2]
        # A nested list is a table of its own, as in `orders__items`.
        if resource := resources.get(table) or resources.get(table.partition("__")[0]):
            dataset.ref.inputs = (resource,)
    failed = count(facet(draft.run, "dlt_execution").get("failed_jobs"))
    if failed and event.type is EventType.COMPLETE:
        event.type, draft.error = EventType.FAIL, f"{failed} of its load jobs failed"


PRODUCER = Producer(
    ProducerTraits(omits_empty_outputs=True), "dlt_execution", "/dlt-openlineage", _refine
)
