"""What a run really did, where its own events say more or less than that."""

from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage.runs import AttemptReport, attempts
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.events import DatasetRef, Event, EventType, Role
from lineage_sentinel.model.facts import JobFacts, Run, RunAttempt, RunOutcome
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import FAIL_FOLLOWS_WITHIN

_CLOCK_SKEW = MINUTE  # between a workflow's scheduler and its workers
_RUNS_THAT_MAKE_A_HABIT = 3


def gave_up(parent: AttemptReport, child: AttemptReport) -> bool:
    failed = parent.said.role is Role.WORKFLOW and parent.outcome is RunOutcome.FAILED
    is_final = failed and parent.said.last_try
    return is_final and parent.ended is not None and parent.ended >= child.started


def was_skipped(parent: AttemptReport, child: AttemptReport) -> bool:
    if parent.said.role is not Role.WORKFLOW or parent.ended is None or child.ended is None:
        return False
    if child.outcome is RunOutcome.FAILED:
        # What was announced and not made is reported as failed, even by a run that went well.
        is_announced = traits_of(child.said.producer).announces_ahead
        return is_announced and parent.outcome is RunOutcome.COMPLETE
    if child.said.job not in parent.said.skipped or any(ref.rows for ref in child.said.outputs):
        return False
    is_before = parent.started < parent.ended and child.ended < parent.started - _CLOCK_SKEW
    return not is_before and child.ended <= parent.ended + _CLOCK_SKEW


def may_be_skipped(
    job: JobFacts, run: Run, attempt: AttemptReport, parents: list[AttemptReport]
) -> bool:
    """Whether a task that was skipped last time has completed, with its workflow yet to end."""
    said = attempt.said
    if attempt.outcome is not RunOutcome.COMPLETE or said.task is None or said.parent_id is None:
        return False
    if any(parent.ended and parent.ended >= attempt.started for parent in parents):
        return False
    before = [tried for tried in job.tries if tried.run != run.id and tried.copy == said.copy]
    was_skipped = bool(before) and before[-1].outcome is RunOutcome.SKIPPED
    return was_skipped and not any(ref.rows for ref in said.outputs)


def may_yet_fail(job: JobFacts, attempt: AttemptReport, state: State) -> bool:
    """Whether it has only just completed, and the attempt before it completed too, yet failed."""
    is_new = attempt.ended is not None and state.now < attempt.ended + FAIL_FOLLOWS_WITHIN
    if attempt.outcome is not RunOutcome.COMPLETE or not is_new:
        return False
    last = next((tried for tried in reversed(job.tries) if tried.started < attempt.started), None)
    run = state.runs.get(last.run) if last and last.outcome is RunOutcome.FAILED else None
    if run is None or last is None:
        return False
    ends = (event.time for event in run.events if event.type is EventType.COMPLETE)
    return any(last.started <= time < attempt.started for time in ends)


def real_start(attempt: AttemptReport, snapshot: Snapshot) -> datetime | None:
    """Of a run that was announced ahead. None while nothing shows that it has begun.

    That is when its step began, or else when it ended. It is never before its own workflow had
    written its inputs: one step may make several tables, one after another.
    """
    said, graph = attempt.said, snapshot.graph
    steps = (attempts(run)[-1] for run in snapshot.runs.of_step(said) if run.run_id != said.run_id)
    starts = [step.started for step in steps if not attempt.ended or step.started <= attempt.ended]
    if not starts or attempt.ended is None:
        return max(starts, default=attempt.ended)
    inputs = {name for ref in said.outputs for name in graph.parents(graph.canonical(ref.name))}
    writes = (write for name in inputs for write in snapshot.write_history.recent(name))
    landed = [w.at for w in writes if w.run_id == said.run_id and w.at <= attempt.ended]
    return max(starts + landed)


def failed_before_it(job: JobFacts, failed: RunAttempt, snapshot: Snapshot) -> list[Name]:
    """What its own run had failed to make upstream, where a job that was only announced fails."""
    graph, runs = snapshot.graph, snapshot.state.runs
    run = runs.get(failed.run)
    if run is None or not traits_of(job.producer).announces_ahead:
        return []
    unmade = []
    for dataset in sorted({name for out in graph.outputs(job) for name in graph.upstream(out)}):
        other = graph.producer(dataset)
        theirs = snapshot.runs.of_job(other.key, run.run_id) if other else None
        if theirs and attempts(theirs)[-1].outcome is RunOutcome.FAILED:
            unmade.append(dataset)
    return unmade


def shows_progress(report: Event, run: Run, producer: str, state: State) -> bool:
    """Whether a stream's RUNNING says that more data has landed."""
    traits = traits_of(producer)
    if report.type is not EventType.RUNNING or traits.streams_in_runs:
        return False
    if not traits.counts_checkpoints:
        return True
    counted = [other for other in run.events if other.checkpoints]
    before = [other.checkpoints for other in counted if other.time < report.time]
    # Only the last few reports are kept, so one that comes very late has none before it.
    after = [other.checkpoints for other in counted if other.time > report.time]
    # The count starts again when the cluster's manager does, and may outlast a run.
    nearest = before[-1:] or after[:1] or _count_before(run, state)
    return bool(report.checkpoints) and [report.checkpoints] != nearest


def _count_before(run: Run, state: State) -> list[int]:
    """The last count of checkpoints in its job's previous run, if there was one."""
    others = [tried.run for tried in state.jobs[run.job].tries if tried.run != run.id]
    previous = state.runs.get(others[-1]) if others else None
    events = previous.events if previous else []
    return [event.checkpoints for event in events if event.checkpoints][-1:]


def as_reported(output: DatasetRef, report: Event) -> DatasetRef:
    """One report of a stream's output: its numbers are not those of the reports before it."""
    bare = DatasetRef(output.name, inputs=output.inputs)
    own = next((ref for ref in report.outputs if ref.name == output.name), bare)
    return replace(own, untouched=True) if own.rows == 0 else own


def left_empty(job: JobFacts, attempt: AttemptReport, snapshot: Snapshot) -> list[Name]:
    """The outputs that a producer which lists no empty ones has left out of a completed run.

    One job may load different tables in different runs, so only its regular outputs count.
    """
    named = {ref.name for ref in attempt.said.outputs}
    before = [done for done in job.successes if done.started < attempt.started]
    runs = [snapshot.state.runs.get(done.run) for done in before[-_RUNS_THAT_MAKE_A_HABIT:]]
    loaded = [{name for _, name, _ in run.writes} for run in runs if run and run.writes]
    regular = set.intersection(*loaded) if loaded else set()
    return sorted(regular - named) if not named or regular & named else []


def passed_again(previous: Write | None) -> list[Finding]:
    """For a producer that reports only failed tests: those that it is known to run."""
    tests = previous.measurements.get(TESTS) if previous else None
    return [replace(test, status=Status.OK, detail="") for test in tests.verdicts] if tests else []
