"""Keeps the facts about datasets and jobs up to date with what events say."""

from bisect import bisect, bisect_left, insort
from datetime import datetime
from itertools import compress
from operator import attrgetter

from msgspec.structs import replace

from lineage_sentinel.config.rules import Rules
from lineage_sentinel.events.values import fingerprint
from lineage_sentinel.lineage.graph import STATED, Graph
from lineage_sentinel.lineage.runs import AttemptReport
from lineage_sentinel.lineage.schedule import is_retry
from lineage_sentinel.lineage.staging import is_set_aside, is_staging
from lineage_sentinel.model.events import DatasetRef, Event, Role
from lineage_sentinel.model.facts import (
    BY_START,
    DatasetFacts,
    JobFacts,
    Output,
    RunAttempt,
    RunOutcome,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import DAY, EPOCH, Window
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import ATTEMPTS_KEPT, MOST_FORMER_INPUTS, ONE_OFF_WITHIN

_DatedNames = tuple[tuple[Name, ...], datetime]
_MOST_CLEARED = 100  # windows that wait to be loaded again
_values_stated = attrgetter(*STATED)
_BY_DATASET = attrgetter("dataset")


class LineageUpdater:
    def __init__(self, state: State, graph: Graph) -> None:
        self._state = state
        self._graph = graph

    def datasets(self, event: Event) -> None:
        for ref in event.inputs:
            self._dataset(ref, event.time, needs_no_job=True, is_read=True)
        for ref in event.outputs:
            if ref.renamed_from is not None:
                ref = self._renamed(ref, ref.renamed_from, event)
            self._dataset(ref, event.time, needs_no_job=event.job is None, is_read=False)

    def declare(self, name: Name) -> None:
        if name not in self._state.datasets:
            self._add(self._state.datasets.save(name, DatasetFacts(name)))

    def declare_contracts(self, rules: Rules) -> None:
        """A contract that gives a namespace needs no event to name its dataset."""
        for entry in rules.datasets:
            if entry.namespace and not entry.is_glob:
                self.declare(Name(entry.namespace, entry.name))
        self._declare_inputs(list(self._state.datasets))

    def job(self, key: Name, said: Event, *, completed: bool) -> JobFacts:
        given = said.job or key
        job = self._state.jobs.get(key) or JobFacts(key, given, said.time)
        self._state.jobs.save(key, job)
        if given not in job.names:
            job.names = tuple(sorted((*job.names, given)))
        if (said.time, given) >= (job.seen, job.name):
            job.seen, job.name, job.role = said.time, given, said.role
            job.producer, job.node, job.task = said.producer, said.node, said.task
            job.owner = said.owner or job.owner
        job.owner = job.owner or said.owner
        for ref in said.outputs:
            self.declare(ref.name)  # it may have been pruned since an earlier event of the run
            if not ref.untouched and said.role is not Role.TEST:
                self._output(job, ref, said, completed)
        self._graph.job_changed(key)
        return job

    def attempt(self, job: JobFacts, run: int, attempt: AttemptReport) -> RunAttempt:
        said = attempt.said
        tried = RunAttempt(run, attempt.number, attempt.started, attempt.ended, attempt.outcome)
        tried.nominal, tried.copy = said.nominal_start, said.copy
        tried.part = _part_named(said)
        # Always a new list: by that, whoever remembers the job's schedule sees that it is stale.
        tries = job.tries.copy()
        before = _take_out(tries, tried)
        if attempt.outcome is RunOutcome.FAILED:
            tried.last, tried.error = said.last_try, said.error
            tried.reported = before is not None and before.reported
        is_latest = not tries or tried.started > tries[-1].started
        tries.insert(
            len(tries) if is_latest else bisect(tries, BY_START(tried), key=BY_START), tried
        )
        job.tries = _kept(tries) if len(tries) > ATTEMPTS_KEPT else tries
        self._graph.job_changed(job.key)
        return tried

    def write(self, write: Write, window: Window | None, *, only_adds: bool = False) -> None:
        graph = self._graph
        newest_slot = graph.facts(graph.canonical(write.dataset)).newest_slot
        is_fresh = freshens(write, window, newest_slot)
        may_repair = write.dataset in self._state.holds
        is_joining = only_adds and write.slot == newest_slot and not may_repair
        facts = self._state.datasets.save(write.dataset, self._state.datasets[write.dataset])
        facts.written_at = max(write.at, facts.written_at or EPOCH)
        if is_fresh:
            facts.fresh_at = max(write.at, facts.fresh_at or EPOCH)
            facts.newest_slot = write.slot
        if write.job and (output := _output_at(self._state.jobs[write.job], write.dataset)):
            output.has_joined |= is_joining and output.first_write is None
            output.first_write = min(write.at, output.first_write or write.at)
            output.last_write = max(write.at, output.last_write or write.at)
        graph.written(write.dataset, write.job)

    def emptied(self, name: Name, at: datetime) -> None:
        facts = self._state.datasets.save(name, self._state.datasets[name])
        facts.emptied_at = max(at, facts.emptied_at or at)

    def cleared(self, name: Name, window: Window | None, at: datetime) -> None:
        facts = self._state.datasets.save(name, self._state.datasets[name])
        others = [one for one in facts.cleared if one[0] > at - DAY and one[1] != window]
        facts.cleared = (*others[-_MOST_CLEARED:], (at, window))

    def forget_writes(self, name: Name) -> None:
        """After one is withdrawn; the caller then tells of the others again."""
        facts = self._state.datasets.save(name, self._state.datasets[name])
        facts.written_at = facts.fresh_at = facts.newest_slot = None

    def _renamed(self, ref: DatasetRef, old: Name, event: Event) -> DatasetRef:
        """Only a table that goes on under its new name takes its history along."""
        if is_staging(old, ref.name, event, self._graph, self._state):
            self.declare(old)
            self.declare(ref.name)
            facts = self._state.datasets[ref.name]
            if old not in facts.staged_as:
                facts.staged_as = tuple(sorted((*facts.staged_as, old)))
                facts.renames = tuple(rename for rename in facts.renames if rename[0] != old)
                self._state.datasets.save(ref.name, facts)
                self._graph.relink(facts)
        elif not is_set_aside(old, ref.name, event):
            return ref
        return replace(ref, renamed_from=None)

    def _add(self, facts: DatasetFacts) -> None:
        self._graph.add(facts)
        self._declare_inputs([facts.name])

    def _declare_inputs(self, names: list[Name]) -> None:
        """A declared input needs no event either, nor do its own."""
        graph, datasets = self._graph, self._state.datasets
        for name in names:
            for parent in graph.declared_inputs(graph.canonical(name)):
                if parent not in datasets:
                    graph.add(datasets.save(parent, DatasetFacts(parent)))
                    names.append(parent)

    def _dataset(self, ref: DatasetRef, at: datetime, *, needs_no_job: bool, is_read: bool) -> None:
        datasets = self._state.datasets
        is_new = ref.name not in datasets
        now = self._state.now
        facts = DatasetFacts(ref.name, one_off_since=now) if is_new else datasets[ref.name]
        if facts.one_off_since and now - facts.one_off_since > ONE_OFF_WITHIN:
            datasets.save(ref.name, facts).one_off_since = None
        changed = _restate(facts, ref, at, needs_no_job, is_read)
        relinked = _relink(facts, ref, at)
        if ref.dropped:
            facts.dropped_at = max(at, facts.dropped_at or at)
        if is_new or changed is not None or relinked or ref.dropped:
            datasets.save(ref.name, facts)
        if is_new:
            self._add(facts)
        elif relinked:
            self._graph.relink(facts)
            self._declare_inputs([ref.name])
        if changed:
            for parent in facts.inputs or ():
                self.declare(parent)
            self._graph.restated(ref.name)

    def _output(self, job: JobFacts, ref: DatasetRef, said: Event, completed: bool) -> None:
        output = _output_at(job, ref.name)
        before = output and output.edges
        if output is None:
            output = Output(ref.name)
            insort(job.outputs, output, key=_BY_DATASET)
        inputs = reads_of(ref, said)
        if said.copy is not None:
            if output.mapped_in == said.parent_id:
                inputs = tuple(sorted({*inputs, *output.announced}))
            output.mapped_in = said.parent_id
        if inputs or ref.inputs is not None:
            stated, announced = (inputs, said.time), (output.announced, output.announced_at)
            output.announced, output.announced_at = _latest(announced, stated)
            if completed:
                _note_inputs_read(output, stated)
        if before != output.edges:
            for parent in inputs:
                self.declare(parent)
            self._graph.connect(job, output, is_new=before is None)


def _output_at(job: JobFacts, name: Name) -> Output | None:
    place = bisect_left(job.outputs, name, key=_BY_DATASET)
    is_there = place < len(job.outputs) and job.outputs[place].dataset == name
    return job.outputs[place] if is_there else None


def _take_out(tries: list[RunAttempt], tried: RunAttempt) -> RunAttempt | None:
    """What was known of the same attempt. It is nearly always the last."""
    for known in reversed(tries):
        if known.run == tried.run and known.attempt == tried.attempt:
            return tries.pop() if known is tries[-1] else tries.pop(tries.index(known))
    return None


def _part_named(said: Event) -> str | None:
    parts = {
        (ref.window and ref.window.to_json()["start"], ref.keys)
        for ref in said.outputs
        if ref.window or ref.keys
    }
    return fingerprint(repr(sorted(parts, key=repr))) if parts else None


def _kept(tries: list[RunAttempt]) -> list[RunAttempt]:
    """The latest few. More copies or partitions than that may run together, and a failure stays."""
    failed = [
        tried
        for index, tried in enumerate(tries[:-ATTEMPTS_KEPT])
        if (tried.copy is not None or tried.part) and tried.outcome is RunOutcome.FAILED
        if not tried.reported or tried.started > tries[-1].started - DAY / 2
        if not any(is_retry(later, tried) for later in tries[index + 1 :])
    ]
    return failed[-ATTEMPTS_KEPT:] + tries[-ATTEMPTS_KEPT:]


def freshens(write: Write, window: Window | None, newest_slot: datetime | None) -> bool:
    """A write freshens its dataset unless it only redoes older data."""
    if newest_slot is None or write.slot > newest_slot:
        return True
    return write.slot == newest_slot and window is not None and window.end > write.at


def reads_of(output: DatasetRef, said: Event) -> tuple[Name, ...]:
    if output.inputs is not None:
        return tuple(sorted(output.inputs))
    return tuple(sorted([ref.name for ref in said.inputs]))


def _restate(
    facts: DatasetFacts, ref: DatasetRef, time: datetime, needs_no_job: bool, is_read: bool
) -> bool | None:
    """Whether a value changed; None if the event stated nothing at all."""
    changed = None
    for field in compress(STATED, _values_stated(ref)):
        if field == "inputs" and not needs_no_job:
            continue
        value = getattr(ref, field)
        # A reader may list only the columns that it uses, so it never overrules a writer.
        at = EPOCH if field == "schema" and is_read else time
        known, known_at = getattr(facts, field), facts.stated.get(field)
        is_no_fuller = at == known_at and _fullness(value) <= _fullness(known)
        if is_no_fuller or (known_at and at < known_at):
            continue
        facts.stated[field] = at
        changed = changed or value != known
        setattr(facts, field, value)
    return changed


def _latest(known: _DatedNames, said: _DatedNames) -> _DatedNames:
    """Two lists of one time add up: a run's events may arrive in any order, each with a part."""
    if known[1] == said[1]:
        return tuple(sorted({*known[0], *said[0]})), said[1]
    return said if said[1] > known[1] else known


def _note_inputs_read(output: Output, said: _DatedNames) -> None:
    known = output.inputs, output.inputs_at
    output.inputs, output.inputs_at = _latest(known, said)
    if known[0] != said[0]:
        current = set(output.inputs)
        dropped = dict(output.former_inputs) | dict.fromkeys(known[0] + said[0], output.inputs_at)
        former = sorted((at, name) for name, at in dropped.items() if name not in current)
        # All that one run drops are kept. A mapped task's first copy seems to drop the others'.
        most = max(len(output.former_inputs), MOST_FORMER_INPUTS + len(known[0]))
        output.former_inputs = tuple((name, at) for at, name in former[-most:])


def _fullness(value: object) -> tuple[int, str]:
    """Chooses between two statements of one time, whichever arrived first."""
    text = repr(value)
    return len(text), text


def _relink(facts: DatasetFacts, ref: DatasetRef, at: datetime) -> bool:
    if not ref.symlinks and ref.renamed_from is None:
        return False
    before = facts.symlinks, facts.renames
    facts.symlinks = tuple(sorted({*facts.symlinks, *ref.symlinks}))
    if ref.renamed_from is not None:
        renames = dict(facts.renames)
        renames[ref.renamed_from] = min(at, renames.get(ref.renamed_from, at))
        facts.renames = tuple(sorted(renames.items()))
    return before != (facts.symlinks, facts.renames)
