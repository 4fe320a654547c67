"""Adds up the events of a run. Duplicates and any order of arrival give the same result."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import msgspec

from lineage_sentinel.events.duplicates import identity
from lineage_sentinel.events.producers import PRODUCERS, traits_of
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.events import DatasetRef, Event, EventType, Role
from lineage_sentinel.model.facts import JobFacts, Run, RunAttempt, RunOutcome
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import COPY_KEY, Keys, together
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, EPOCH, HOUR, SECOND, Window, cut_like
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import LONGEST_BUILD

KEEP_ENDED = HOUR  # in the working set; a later event finds its run in the history
KEEP_OPEN = 7 * DAY
_MOST_PROGRESS_EVENTS = 6
_REUSE_GAP = 5 * SECOND
_ORDER = {kind: rank for rank, kind in enumerate(EventType)}
OUTCOMES = {
    EventType.COMPLETE: RunOutcome.COMPLETE,
    EventType.FAIL: RunOutcome.FAILED,
    EventType.ABORT: RunOutcome.ABORTED,
}
_Said = TypeVar("_Said", Event, DatasetRef)
_Key = TypeVar("_Key")


class AttemptReport(NamedTuple):
    """A run id usually has one. Airflow uses it again for a run that was deleted and recreated."""

    number: int
    said: Event  # all its events in one
    started: datetime
    ended: datetime | None
    outcome: RunOutcome | None


def attempts(run: Run) -> list[AttemptReport]:
    groups: list[list[Event]] = [[]]
    ended: datetime | None = None
    for event in run.events:
        if ended and _starts_again(event, ended):
            groups.append([])
            ended = None
        groups[-1].append(event)
        if ended is None and event.type in OUTCOMES:
            ended = event.time
    reports = [_attempt(number, events) for number, events in enumerate(groups)]
    for number in run.skipped:
        if number < len(reports):
            reports[number] = reports[number]._replace(outcome=RunOutcome.SKIPPED)
    return reports


def _starts_again(event: Event, ended: datetime) -> bool:
    in_batches = traits_of(event.producer).reuses_run_id_for_batches
    return event.type is EventType.START and not in_batches and event.time > ended + _REUSE_GAP


def _attempt(number: int, events: list[Event]) -> AttemptReport:
    said = reduce(_added, events)
    ends = [event for event in events if event.type in OUTCOMES]
    if not ends:
        return AttemptReport(number, said, events[0].time, None, None)
    completes = [event for event in ends if event.type is EventType.COMPLETE]
    if completes and traits_of(said.producer).complete_is_proof:
        ends = completes
    if completes and any(ref.created for ref in said.outputs):
        said = msgspec.structs.replace(said, outputs=tuple(_filled(o, said) for o in said.outputs))
    worst = max([event.type for event in ends], key=_ORDER.__getitem__)
    return AttemptReport(number, said, events[0].time, ends[-1].time, OUTCOMES[worst])


def _filled(ref: DatasetRef, said: Event) -> DatasetRef:
    """A table that a run creates from nothing, and puts no rows in, is not written."""
    is_empty = ref.created and not (said.inputs or ref.rows or ref.lineage)
    return msgspec.structs.replace(ref, untouched=True) if is_empty else ref


def _added(earlier: Event, later: Event) -> Event:
    event = _overlaid(earlier, later)
    if later.type in OUTCOMES:
        event.skipped = later.skipped
    event.inputs = _united(earlier.inputs, later.inputs)
    event.outputs = _united(earlier.outputs, later.outputs)
    if earlier.code and later.code and earlier.code != later.code:
        # Each statement has an event of its own, and one that adds rows is enough.
        filled = {ref.name for ref in earlier.outputs + later.outputs if not ref.untouched}
        event.outputs = tuple(
            msgspec.structs.replace(ref, untouched=False) if ref.name in filled else ref
            for ref in event.outputs
        )
    if event.role is Role.TASK:
        event.role = earlier.role
    if earlier.producer in PRODUCERS and later.producer not in PRODUCERS:
        event.producer = earlier.producer  # whoever else reports on the run, it keeps its traits
    return event


def _united(
    earlier: tuple[DatasetRef, ...], later: tuple[DatasetRef, ...]
) -> tuple[DatasetRef, ...]:
    if earlier == later:
        return later
    # Two partitions of one dataset become one reference, so that the run has one write of it.
    refs = {ref.name: ref for ref in earlier}
    for ref in later:
        before = refs.get(ref.name)
        refs[ref.name] = ref if before is None else _restated(before, ref)
    return tuple(refs.values())


def _restated(before: DatasetRef, after: DatasetRef) -> DatasetRef:
    if before == after:
        return after
    ref = _overlaid(before, after)
    if after.rows is not None:
        ref.source = after.source
    if before.window and after.window:
        ref.window, ref.keys, ref.gaps = together((before.partitions, after.partitions))
    ref.untouched = (before.untouched or after.untouched) and not ref.rows
    return ref


def _overlaid(earlier: _Said, later: _Said) -> _Said:
    """The later one, with whatever it leaves unsaid taken from the earlier."""
    pairs = zip(msgspec.structs.astuple(earlier), msgspec.structs.astuple(later), strict=True)
    # Of all empty values, only a count of zero says something.
    values: list[Any] = [new if new or type(new) is int else old for old, new in pairs]
    return type(later)(*values)


class Runs:
    def __init__(self, state: State) -> None:
        self._state = state
        self._by_name: dict[tuple[Name, str], Run] = {}
        self._by_id: dict[str, Run] = {}
        self._children: dict[str, dict[int, Run]] = {}
        self._inspecting: dict[int, Run] = {}
        # Runs that wait for news of another: by a step's name, or by the table that they rename.
        self._linked: dict[tuple[str | None, str], dict[int, Run]] = {}
        for run in state.runs.live.values():
            self._index(run)

    def add(self, job: Name, run_id: str, event: Event) -> Run:
        state = self._state
        run = self._by_name.get((job, run_id))
        if run is None and traits_of(event.producer).names_job_late:
            run = self._by_id.get(run_id)
            if run is not None and event.outputs:
                self._unindex(run)
                run.job = job
        if run is None and event.time < state.now - KEEP_ENDED:
            run = self._recalled(job, run_id)
        if run is None:
            run = Run(state.next_id("run"), job, run_id, state.now)
        run.touched = state.now
        run.events.append(event)
        if len(run.events) > 1 and event.time <= run.events[-2].time:
            _put_in_order(run.events, event)
        _fold_progress(run.events)
        self._index(state.runs.add(run))
        return run

    def called(self, run_id: str | None) -> Run | None:
        return self._by_id.get(run_id) if run_id else None

    def children(self, run: Run) -> Iterable[Run]:
        children = self._children.get(run.run_id)
        if children and run.id in children and traits_of(run.events[0].producer).announces_ahead:
            return ()  # it only shares its id with their parent
        return [children[number] for number in sorted(children)] if children else ()

    def parents(self, said: Event) -> Iterator[AttemptReport]:
        for run_id in dict.fromkeys((said.parent_id, said.root_id)):
            parent = self.called(run_id)
            if parent is None:
                continue
            if run_id != said.run_id or (_is_workflow(parent) and parent.job != said.job_key):
                yield attempts(parent)[-1]

    def of_job(self, job: Name, run_id: str | None) -> Run | None:
        return self._by_name.get((job, run_id or ""))

    def of_step(self, said: Event) -> list[Run]:
        """The run that was announced for a step, and each that was started to do it."""
        return list(self._linked.get((said.parent_id, said.step or ""), {}).values())

    def renaming(self, dataset: Name) -> list[Run]:
        return list(self._linked.get((None, dataset.name.lower()), {}).values())

    def skipped_by(self, workflow: Event) -> Iterator[Run]:
        """A long workflow's first tasks have left the working set by the time that it ends."""
        jobs = filter(None, map(self._state.jobs.get, workflow.skipped))
        for job in jobs:
            latest = {tried.copy: tried for tried in job.tries}
            recent = (t for t in job.tries if t.started > workflow.time - DAY)
            for number in sorted({tried.run for tried in (*latest.values(), *recent)}):
                run = self._state.runs.get(number)
                # A later run may have been given the same id, and is then the one that is meant.
                if run is None or self._by_name.get((run.job, run.run_id), run) is not run:
                    continue
                if workflow.run_id in _parent_ids(run):
                    self._index(self._state.runs.add(run))
                    yield run

    def is_open(self, run_id: str | None) -> bool:
        run = self.called(run_id)
        return run is not None and attempts(run)[-1].outcome is None

    def under_test(self) -> set[Name]:
        """The datasets read by runs that have lately started and write nothing."""
        since = self._state.now - KEEP_ENDED
        runs = (run for run in self._inspecting.values() if run.touched > since)
        return {ref.name for run in runs for event in run.events for ref in event.inputs}

    def build_under_way(self, job: JobFacts) -> datetime | None:
        """When the dbt invocation began that may be running a model and saying nothing yet."""
        if not traits_of(job.producer).reports_when_build_ends:
            return None
        runs = (run for run in self._inspecting.values() if run.job.namespace == job.key.namespace)
        starts = [run.events[0].time for run in runs if run.events[0].role is Role.BATCH]
        latest = max(starts, default=None)
        return latest if latest and latest > self._state.now - LONGEST_BUILD else None

    def retire_old(self) -> None:
        now = self._state.now
        for run in list(self._state.runs.live.values()):
            ended = not run.may_be_skipped and any(e.type in OUTCOMES for e in run.events)
            if run.touched < now - (KEEP_ENDED if ended else KEEP_OPEN):
                self._state.runs.retire_unchanged(run)
                self._unindex(run)

    def _recalled(self, job: Name, run_id: str) -> Run | None:
        for run in self._state.runs.changed.values():
            if run is not None and run.run_id == run_id and run.job == job:
                return run
        return self._state.history.run_called(job, run_id)

    def _index(self, run: Run) -> None:
        self._by_name[run.job, run.run_id] = run
        if any(event.outputs or event.type in OUTCOMES for event in run.events):
            self._inspecting.pop(run.id, None)
        else:
            self._inspecting[run.id] = run
        known = self._by_id.get(run.run_id, run)
        if known is run or (not _is_workflow(run), run.id) <= (not _is_workflow(known), known.id):
            self._by_id[run.run_id] = run
        for link in _links(run):
            self._linked.setdefault(link, {})[run.id] = run
        for parent in _parent_ids(run):
            self._children.setdefault(parent, {})[run.id] = run

    def _unindex(self, run: Run) -> None:
        del self._by_name[run.job, run.run_id]
        self._inspecting.pop(run.id, None)
        if self._by_id.get(run.run_id) is run:
            del self._by_id[run.run_id]
        for parent in _parent_ids(run):
            _unlist(run, self._children, parent)
        for link in _links(run):
            _unlist(run, self._linked, link)


def _unlist(run: Run, index: dict[_Key, dict[int, Run]], key: _Key) -> None:
    runs = index.get(key, {})
    runs.pop(run.id, None)
    if not runs:
        index.pop(key, None)


def _is_workflow(run: Run) -> bool:
    return run.events[0].role is Role.WORKFLOW


def _links(run: Run) -> Iterator[tuple[str | None, str]]:
    for event in run.events:
        if event.step:
            yield event.parent_id, event.step
        for ref in event.outputs:
            if ref.renamed_from:
                yield None, ref.renamed_from.name.lower()


def _put_in_order(events: list[Event], new: Event) -> None:
    if list(map(_place, events)).count(_place(new)) > 1:
        events.sort(key=lambda event: (*_place(event), identity(event)))
    else:
        events.sort(key=_place)


def _place(event: Event) -> tuple[datetime, int]:
    return event.time, _ORDER[event.type]


def _parent_ids(run: Run) -> set[str]:
    return {run_id for event in run.events for run_id in (event.parent_id, event.root_id) if run_id}


def _fold_progress(events: list[Event]) -> None:
    """Keep the record of a stream small: it sends RUNNING for ever."""
    if len(events) <= _MOST_PROGRESS_EVENTS:
        return
    kinds = EventType.RUNNING, EventType.OTHER
    progress = [index for index, event in enumerate(events[1:], 1) if event.type in kinds]
    if len(progress) > _MOST_PROGRESS_EVENTS:
        first, second = progress[:2]
        events[second] = _added(events[first], events[second])
        del events[first]


def intended_writes(
    job: JobFacts, attempt: RunAttempt, at: datetime, catalog: Catalog
) -> dict[Name, Write]:
    """By dataset. A run that named no output is taken to write what its job usually does."""
    run = catalog.state.runs.get(attempt.run)
    said = attempts(run)[attempt.attempt].said if run else None
    named = said.outputs if said else ()
    window, nominal = said.nominal_window if said else None, attempt.nominal
    is_undated = attempt.outcome is RunOutcome.FAILED and window is None
    if run and is_undated and traits_of(job.producer).announces_ahead:
        window = _likely_partition(job, run, at, catalog)
        nominal = window and window.start
    writes, usual = {}, [DatasetRef(output.dataset) for output in job.outputs]
    for ref in named or _outputs_of_copy(job, attempt, catalog.state) or usual:
        dataset = catalog.graph.canonical(ref.name)
        if ref.untouched and dataset not in catalog.graph.outputs(job):
            continue
        write = Write(0, ref.name, at, attempt.started, job.key, nominal=nominal)
        write.window = ref.window or window
        write.mode = catalog.graph.facts(dataset).mode
        write.keys, write.gaps = keys_of(ref, attempt.copy), ref.gaps
        writes[dataset] = write
    return writes


def _outputs_of_copy(job: JobFacts, attempt: RunAttempt, state: State) -> list[DatasetRef]:
    """Each copy of a mapped task may have a table of its own."""
    same = [done for done in job.successes if done.copy is not None and done.copy == attempt.copy]
    run = state.runs.get(same[-1].run) if same else None
    return [DatasetRef(name) for _, name, _ in run.writes] if run else []


def _likely_partition(job: JobFacts, failed: Run, at: datetime, catalog: Catalog) -> Window | None:
    """Only a success names its partition. A failure was for that of another success in its run,
    or else for the one that was due by then."""
    state = catalog.state
    newest = max(
        job.successes, key=lambda done: (done.nominal or EPOCH, done.started), default=None
    )
    last_run = state.runs.get(newest.run) if newest else None
    last = attempts(last_run)[-1].said.nominal_window if last_run else None
    if newest is None or last is None or last.is_far:
        return None
    beside = (run for run in state.runs.live.values() if run.run_id == failed.run_id)
    windows = (event.nominal_window for run in beside for event in run.events)
    if shared := next((one for one in windows if one and one.width == last.width), None):
        return shared
    last = catalog.whole_partitions(last, job.key)
    cut = cut_like(last, UTC)
    dated = [(done.started, done.nominal) for done in job.successes if done.nominal]
    lag = min((started - nominal) // cut(nominal).width for started, nominal in dated)
    # From the middle of a partition, as months differ in length.
    return max(last, cut(cut(at).start + last.width / 2 - lag * last.width))


def keys_of(output: DatasetRef, copy: int | None) -> Keys:
    return output.keys if copy is None else tuple(sorted((*output.keys, f"{COPY_KEY}={copy}")))
