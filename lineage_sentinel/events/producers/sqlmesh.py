"""SQLMesh, through sqlmesh-openlineage.

Its FAIL and its COMPLETE do not say whether a model ran. An audit that does not block sends FAIL,
after the write. Whatever does stop a model sends COMPLETE, with no duration.
"""

from lineage_sentinel.events.datasets import Dataset, EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.values import facet
from lineage_sentinel.model.events import DatasetRef, EventType
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name


def _refine(draft: EventDraft) -> None:
    event = draft.event
    if event.job is None:
        return
    for dataset in draft.inputs + draft.outputs:
        dataset.ref.name = _unquoted(dataset.ref.name)  # only some events quote it
    has_duration = facet(draft.run, "sqlmesh_execution").get("durationMs") is not None
    if event.type is EventType.FAIL and draft.error.startswith("Audit failed"):
        model = _unquoted(event.job)
        draft.outputs = draft.outputs or [Dataset(DatasetRef(model), {}, model.name)]
        event.type, draft.error = EventType.COMPLETE, ""
        _fail_audits(draft, Status.WARN, "an audit that does not block failed")
    elif event.type is EventType.COMPLETE and not has_duration:
        if any(dataset.ref.rows for dataset in draft.outputs):
            why = "it wrote rows, and then a blocking audit or a later statement failed"
            _fail_audits(draft, Status.CRITICAL, why)
        else:
            event.type, event.last_try = EventType.FAIL, True


def _unquoted(name: Name) -> Name:
    return Name(name.namespace, name.name.replace('"', "").replace("`", "") or name.name)


def _fail_audits(draft: EventDraft, status: Status, detail: str) -> None:
    """No event says which audit, so they count as one test."""
    for dataset in draft.outputs:
        verdict = Finding("test", status, Fault.UNKNOWN, None, "audits")
        verdict.source, verdict.detail = TESTS, detail
        dataset.ref.verdicts = (verdict,)


PRODUCER = Producer(
    ProducerTraits(omits_passed_tests=True), marker_url="sqlmesh-openlineage", refine=_refine
)
