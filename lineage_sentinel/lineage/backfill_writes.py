"""Tells a backfill's own writes and failures from everything else that goes on meanwhile."""

from datetime import datetime

from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.backfills import TaskAttempt
from lineage_sentinel.model.incidents import Breach, Incident, RootFault
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import SECOND, Window
from lineage_sentinel.model.writes import Write, WriteMode

_CLOCK_SKEW = 5 * SECOND


def stamp(write: Write, catalog: Catalog) -> None:
    """A rerun's events rarely say which window it was for. The backfill's task does."""
    dataset = catalog.graph.canonical(write.dataset)
    for label, backfill in catalog.state.backfills.items():
        # A task that nobody is watching any more must not take later scheduled runs for its own.
        is_watched = backfill.ended is None or write.started <= backfill.ended
        for attempt in backfill.attempts.values():
            if write.id in attempt.writes or (
                is_watched and dataset in attempt.task.outputs and _made(attempt, write, catalog)
            ):
                mark(write, label, attempt)
                catalog.state.backfills.save(label, backfill)
                return


def mark(write: Write, label: str, attempt: TaskAttempt) -> None:
    task = attempt.task
    write.backfill = label
    write.window, write.nominal = write.window or task.window, write.nominal or task.slot
    write.rebuild = write.rebuild or task.full_refresh
    write.cleaned = task.mode is WriteMode.APPEND
    if write.id not in attempt.writes:
        attempt.writes.append(write.id)


def is_a_backfills_own(breach: Breach, state: State) -> bool:
    """Only for as long as that backfill is being applied."""
    running = (backfill for backfill in state.backfills.values() if backfill.holder)
    return any(
        breach.write in attempt.writes
        or (breach.is_failed_run and _is_of(attempt, breach.dataset, breach.since, breach.window))
        for backfill in running
        for attempt in backfill.attempts.values()
    )


def source_faults(incident: Incident, catalog: Catalog) -> list[RootFault]:
    """What still shows bad data in datasets that no known job writes."""
    bad = (root_fault for root_fault in incident.root_faults if root_fault.write is not None)
    return [root_fault for root_fault in bad if catalog.graph.producer(root_fault.dataset) is None]


def _made(attempt: TaskAttempt, write: Write, catalog: Catalog) -> bool:
    nominals = attempt.task.nominals
    if write.nominal and nominals and write.nominal not in nominals:
        return False
    # With no scheduled time, a `window` rule would date a rerun by when it ran.
    window = catalog.window(write) if write.nominal else write.window
    return _is_of(attempt, catalog.graph.canonical(write.dataset), write.started, window)


def _is_of(attempt: TaskAttempt, dataset: Name, at: datetime, window: Window | None) -> bool:
    task = attempt.task
    if dataset not in task.outputs or at < attempt.started - _CLOCK_SKEW:
        return False
    if attempt.ended is not None and at > attempt.ended:
        return False
    return window is None or task.window is None or window.overlaps(task.window)
