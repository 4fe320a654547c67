"""Fills in a write from what its run reported: its extent, what it read, and its numbers."""

from datetime import datetime
from itertools import combinations

from msgspec.structs import replace

from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage import run_reading, staging
from lineage_sentinel.lineage.backfill_writes import stamp
from lineage_sentinel.lineage.runs import AttemptReport, keys_of
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.lineage.updater import reads_of
from lineage_sentinel.lineage.write_history import WriteHistory
from lineage_sentinel.model.events import DatasetRef, Event, Role
from lineage_sentinel.model.measurements import TESTS, Measurement
from lineage_sentinel.model.partitions import INPUT_KEY, Keys
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.writes import Write, WriteMode

_RUNS_COMPARED = 4


def describe(
    write: Write,
    ref: DatasetRef,
    attempt: AttemptReport,
    parents: list[AttemptReport],
    history: WriteHistory,
) -> None:
    said, traits = attempt.said, traits_of(attempt.said.producer)
    write.started, write.batch = attempt.started, said.parent_id if traits.parent_is_build else None
    write.reads, write.code, write.rebuild = reads_of(ref, said), said.code, said.rebuild
    write.keys_read = tuple([(read.name, read.keys) for read in said.inputs if read.keys])
    write.windows_read = tuple([(read.name, read.window) for read in said.inputs if read.window])
    if said.role is not Role.STREAM:
        _date(write, ref, [said, *(parent.said for parent in parents)])
    write.gaps, write.dated_name = ref.gaps, ref.dated_name
    write.keys = keys_of(ref, said.copy) or _source_keys(write, history)
    write.mode = _mode(write, ref, said, history)
    write.cleaned = write.cleaned or _is_cleaned(write, ref, history)
    write.from_nothing = ref.emptied
    if ref.rows_touched is not None and _is_only_writer(write, history):
        ref = replace(ref, rows=ref.rows_touched)  # there is no load to mistake it for
    if numbers := numbers_in(ref, ref.source, write.at):
        write.measurements[numbers.source] = numbers
    verdicts = list(ref.verdicts)
    if traits.omits_passed_tests and not verdicts:
        verdicts = run_reading.passed_again(history.previous(write))
    if verdicts and TESTS not in write.measurements:
        write.measurements[TESTS] = Measurement(TESTS, write.at, verdicts=verdicts)
    stamp(write, history.catalog)
    if ref.renamed_from is not None:
        staging.take_reads_over(write, ref.renamed_from, history)


def numbers_in(ref: DatasetRef, source: str, at: datetime) -> Measurement | None:
    schema = None if ref.schema_is_partial else ref.schema
    if ref.rows is None and not ref.columns and not schema:
        return None
    return Measurement(source, at, ref.rows, ref.columns, schema)


def _is_only_writer(write: Write, history: WriteHistory) -> bool:
    return len(history.catalog.graph.writers(history.dataset_of(write))) == 1


def _date(write: Write, ref: DatasetRef, nearest_first: list[Event]) -> None:
    scheduled = [event for event in nearest_first if event.nominal_start]
    write.nominal = scheduled[0].nominal_start if scheduled else write.nominal
    windows = (ref.window, *(event.nominal_window for event in scheduled), write.window)
    write.window = next(filter(None, windows), None)


def _source_keys(write: Write, history: WriteHistory) -> Keys:
    """A job that is run once for each source writes a share of the window each time.

    A second run after a bad one shows no such habit: it may be a repair from another source.
    """
    if write.window is None or not write.reads:
        return ()
    recent = history.recent(history.dataset_of(write))
    runs = [other for other in recent if other.job == write.job and other.id != write.id]
    if all(other.reads == write.reads for other in runs):
        return ()
    takes_turns = any(
        set(first.reads).isdisjoint(second.reads) and not first.breaches
        for first, second in combinations([*runs[-_RUNS_COMPARED:], write], 2)
        if first.window == second.window and first.reads and second.reads
        if not _had_moved_on(first, second, runs)
    )
    if not takes_turns:
        return ()
    keys = (f"{INPUT_KEY}={write.reads[0].name}",)
    if any(other.keys == keys for other in runs):
        return keys
    # A staging table with a new name for each run is no source.
    earlier = history.since(history.dataset_of(write), write.at - 2 * write.window.width)
    comes_again = any(one.reads == write.reads and one.window != write.window for one in earlier)
    return keys if comes_again else ()


def _had_moved_on(first: Write, second: Write, runs: list[Write]) -> bool:
    """The job left the first run's inputs, and built a later window, before it redid this one."""
    left = max(run.at for run in runs if run.reads == first.reads)
    since = (run.window for run in runs if left < run.at < second.at and run.reads == second.reads)
    return any(window and second.window and window > second.window for window in since)


def _mode(write: Write, ref: DatasetRef, said: Event, history: WriteHistory) -> WriteMode | None:
    """None leaves it to be assumed."""
    graph, dataset = history.catalog.graph, history.dataset_of(write)
    if said.role is Role.STREAM:
        return ref.mode or WriteMode.APPEND
    is_built_whole = ref.window is None and staging.is_built_to_be_renamed(dataset, graph)
    facts = history.catalog.state.datasets[write.dataset]
    if ref.mode is WriteMode.APPEND:
        if is_built_whole:
            return WriteMode.FULL
        if ref.emptied or _was_cleared(write, facts.emptied_at, history):
            return None
        cleared = (at for at, _ in facts.cleared if write.window is None)
        if any(_was_cleared(write, at, history) for at in cleared):
            return WriteMode.MERGE
    if ref.mode is not None:
        return ref.mode
    if dataset in map(graph.canonical, write.reads):
        return WriteMode.MERGE
    return WriteMode.FULL if is_built_whole else None


def _was_cleared(write: Write, at: datetime | None, history: WriteHistory) -> bool:
    """Whether another task took rows away at that time, and no write has filled them since."""
    if at is None or not write.at - DAY < at <= write.at:
        return False
    share = share_of(write, history.catalog)
    return not any(
        other.id != write.id and other.job and at < other.at <= write.at
        for other in history.since(history.dataset_of(write), at)
        if share.covers(share_of(other, history.catalog))
        if not (write.window and other.window) or write.window.overlaps(other.window)
    )


def _is_cleaned(write: Write, ref: DatasetRef, history: WriteHistory) -> bool:
    """Whether its window was cleared for it. That matters only to an append."""
    mode = history.catalog.job_rule(write.job).mode(write.mode)
    if mode is not WriteMode.APPEND or write.window is None:
        return False
    facts = history.catalog.state.datasets[write.dataset]
    times = [at for at, window in facts.cleared if window and window.covers(write.window)]
    is_own_doing = ref.emptied or ref.deleted_from
    return is_own_doing or any(
        _was_cleared(write, at, history) for at in (facts.emptied_at, *times)
    )
