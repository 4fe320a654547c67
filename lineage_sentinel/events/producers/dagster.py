"""Dagster, through dagster-openlineage.

A run's job, each of its assets and each asset's checks report under one run id. Its steps have ids
of their own, and name no dataset.
"""

from lineage_sentinel.events.assertions import Assertion
from lineage_sentinel.events.datasets import EventDraft
from lineage_sentinel.events.producers.base import Producer, ProducerTraits
from lineage_sentinel.events.values import facet, label, objects, word
from lineage_sentinel.model.events import Role
from lineage_sentinel.model.findings import Status

# Sent for each asset that a run did not reach, whatever the reason.
_STOCK_ERROR = "asset planned for run"


def _refine(draft: EventDraft) -> None:
    event = draft.event
    if event.job is None:
        return
    if not draft.inputs and not draft.outputs:
        if event.parent_id:
            event.step = event.job.name.partition(".")[2]
        else:
            event.role = Role.WORKFLOW
        return
    event.parent_id = event.parent_id or event.run_id
    if draft.outputs:
        event.step = event.job.name.replace("/", "__")
    elif event.job.name.endswith("__checks"):
        event.role = Role.TEST
    for dataset in draft.outputs:
        # One run may report several partitions of an asset, each in an event of its own.
        dataset.ref.window = dataset.ref.window or event.nominal_window
    if draft.error.startswith(_STOCK_ERROR):
        draft.error = ""


def _correct_results(draft: EventDraft, results: list[Assertion], _: bool) -> list[Assertion]:
    """A check's severity is not in its assertion."""
    checks = objects(facet(draft.run, "dagster_asset_check").get("checks"))
    mild = {label(c.get("assertion")): c for c in checks if word(c.get("severity")) == "warn"}
    corrected = []
    for result in results:
        if result.name in mild:
            passed = mild[result.name].get("passed") is True
            result = result._replace(status=Status.OK if passed else Status.WARN)
        corrected.append(result)
    return corrected


PRODUCER = Producer(
    ProducerTraits(
        parent_is_build=True,
        announces_ahead=True,
        names_first_day_only=True,
        complete_is_proof=True,
        edge_advice="Run `lineage-sentinel import dagster`.",
    ),
    refine=_refine,
    correct_results=_correct_results,
)
