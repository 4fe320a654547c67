"""Puts an event's test results on the datasets that they judge."""

from lineage_sentinel.events import assertions, dbt, limits
from lineage_sentinel.events.draft import Draft
from lineage_sentinel.model.events import EventType, Role


def attach_verdicts(draft: Draft) -> None:
    event = draft.event
    results = [
        (dataset.ref, found)
        for dataset in draft.inputs + draft.outputs
        if dataset.facets and (found := assertions.on_dataset(dataset.facets))
    ]
    # The run's `test` facet names no dataset, and may only repeat what the datasets say.
    on_run = [] if results else assertions.on_run(draft.run)
    if on_run:
        results = [(dataset.ref, on_run) for dataset in draft.outputs or draft.inputs]
    if results and not draft.outputs and event.role is Role.TASK:
        event.role = Role.TEST
    if event.type is EventType.START:
        return
    judged = sum(len(found) for _, found in results)
    limits.check_count(judged, limits.MOST_RESULTS, "test results")
    is_dbt = event.producer == "dbt"
    for ref, found in results:
        if is_dbt:
            found = dbt.correct(draft, found, on_run=bool(on_run))
        shared = len(results) > 1 and (bool(on_run) or (is_dbt and event.role is Role.TEST))
        ref.verdicts = tuple(
            assertions.verdict(each, counts_failures=is_dbt, shared=shared) for each in found
        )
