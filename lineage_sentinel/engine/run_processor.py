"""From events to runs and writes."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.engine.deadlines import Deadlines
from lineage_sentinel.engine.failures import Failures
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.paired_tests import PairedTests
from lineage_sentinel.engine.sources import Sources
from lineage_sentinel.engine.test_results import TestResults
from lineage_sentinel.engine.undone_writes import UndoneWrites
from lineage_sentinel.engine.withdrawal import Withdrawal
from lineage_sentinel.events.ignoring import without_ignored
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import run_reading, staging
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.lineage.reported_writes import describe
from lineage_sentinel.lineage.run_reading import gave_up, was_skipped
from lineage_sentinel.lineage.runs import OUTCOMES, AttemptReport, attempts, keys_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.events import DatasetRef, Event, EventType, Role
from lineage_sentinel.model.facts import Run, RunOutcome
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.measurements import EVENTS, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Keys
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.rootcause.thresholds import FAIL_FOLLOWS_WITHIN, FURTHEST_AHEAD

STOOD = "stood"


@dataclass
class RunProcessor(UsesSnapshot):
    _updater: LineageUpdater
    _incidents: IncidentManager
    _judging: Judging
    _deadlines: Deadlines
    _failures: Failures
    _sources: Sources

    def __post_init__(self) -> None:
        super().__post_init__()
        self._test_results = TestResults(self._snapshot, self._incidents, self._judging)
        self._withdrawal = Withdrawal(
            self._snapshot, self._updater, self._incidents, self._deadlines, self._failures
        )
        self._paired_tests = PairedTests(self._snapshot)
        self._undone = UndoneWrites(self._snapshot, self._updater, self._judging, self._deadlines)

    def apply(self, given: Event) -> None:
        event = without_ignored(given, self._catalog.rules)
        if event is None or event.role is Role.DETAIL:
            return
        is_credible = event.time <= self._state.now + FURTHEST_AHEAD
        if not is_credible:
            reason = f"dated {event.time:%Y-%m-%d}, over a day ahead: kept as lineage, not as a run"
            self._state.effects.flagged.append(Rejection(f"job {event.job}", reason, ""))
        if event.time > self._state.now:
            event = replace(event, time=self._state.now)
        self._updater.datasets(event)
        key = event.job_key
        if key is not None and event.run_id is not None and is_credible:
            self._advance(self._runs.add(key, event.run_id, event), event)
        elif key is not None:
            self._updater.job(key, event, completed=False)
        if is_credible:
            self._test_results.apply(self._paired_tests.placed(event))

    def stood(self, number: int) -> None:
        """No FAIL has come after the run's COMPLETE, unless it has been applied already."""
        if run := self._state.runs.get(number):
            self._update(run, None)

    def _advance(self, run: Run, event: Event) -> None:
        self._update(run, event)
        ended = event.type in OUTCOMES
        gives_date = event.nominal_start and len([e for e in run.events if e.nominal_start]) == 1
        ends_workflow = ended and event.role is Role.WORKFLOW
        ends_build = ended and event.role is Role.BATCH
        if (gives_date or ends_workflow or ends_build) and (
            event.skipped or self._runs.children(run)
        ):
            skipped = {other.id for other in self._runs.skipped_by(event)}
            has_verdict = event.last_try or traits_of(event.producer).announces_ahead
            for child in self._runs.children(run):
                is_settled = ends_workflow and (has_verdict or child.may_be_skipped)
                if gives_date or child.id in skipped or is_settled:
                    self._update(child, None)
                if ends_build:
                    self._test_results.batch_ended(child, event)
        for other in self._waiting_for(event):
            if other is not run:
                self._update(other, None)
        for ref in (*event.inputs, *event.outputs) if self._state.breaches else ():
            self._incidents.breaches.news_of(self._graph.canonical(ref.name))
        if ends_workflow or ends_build:
            self._failures.build_ended(run)
        if ends_build:
            self._incidents.breaches.explain_delayed()

    def _waiting_for(self, event: Event) -> list[Run]:
        """The runs that can be understood only with this event of another, which may come late."""
        if event.step and event.type is EventType.START:
            return self._runs.of_step(event)
        built = event.outputs if event.type is EventType.COMPLETE else ()
        swaps = (run for ref in built for run in self._runs.renaming(ref.name))
        return [run for run in swaps if run.events[-1].time >= event.time]

    def _update(self, run: Run, event: Event | None) -> None:
        """Brings the job and the writes of a run in line with all that its events have said."""
        for reported in attempts(run):
            has_parents = reported.said.parent_id or reported.said.root_id
            parents = list(self._runs.parents(reported.said)) if has_parents else []
            attempt = self._understood(run, reported, parents)
            said = attempt.said
            if traits_of(said.producer).announces_ahead and said.outputs:
                started = run_reading.real_start(attempt, self._snapshot)
                if started is None:
                    self._updater.job(run.job, said, completed=False)
                    continue
                attempt = attempt._replace(started=started)
            completed = attempt.outcome is RunOutcome.COMPLETE
            job = self._updater.job(run.job, said, completed=completed)
            run.may_be_skipped = run_reading.may_be_skipped(job, run, attempt, parents)
            tried = self._updater.attempt(job, run.id, attempt)
            if event is not None and attempt.outcome is not RunOutcome.SKIPPED:
                self._sources.read(said, attempt.started)
            if said.role is Role.STREAM:
                self._streamed(run, attempt, event)
                attempt = _at_its_end(run, attempt)
            if said.role is not Role.TEST:
                self._reconcile_writes(run, attempt, parents)
                if reported.outcome is RunOutcome.COMPLETE and attempt.number not in run.skipped:
                    self._undone.completed(attempt)
            if job.outputs:
                self._failures.tried(job, tried)
                self._deadlines.watch_job(job)

    def _understood(
        self, run: Run, attempt: AttemptReport, parents: list[AttemptReport]
    ) -> AttemptReport:
        """With what its workflow, and the tables that it renames, show of it."""
        said, outcome = attempt.said, attempt.outcome
        if not parents and not any(ref.renamed_from or ref.untouched for ref in said.outputs):
            return attempt
        if outcome is not RunOutcome.SKIPPED and any(was_skipped(p, attempt) for p in parents):
            outcome, run.skipped = RunOutcome.SKIPPED, (*run.skipped, attempt.number)
            self._state.runs.save(run)
        if outcome is RunOutcome.FAILED and any(gave_up(p, attempt) for p in parents):
            said = replace(said, last_try=True)
        if any(ref.renamed_from for ref in said.outputs):
            done = attempt.ended if outcome is RunOutcome.COMPLETE else None
            outputs = (staging.as_written(ref, done, self._history) for ref in said.outputs)
            said = replace(said, outputs=tuple(outputs))
        wrote_nothing = said.outputs and all(ref.untouched for ref in said.outputs)
        if outcome is RunOutcome.COMPLETE and wrote_nothing:
            outcome = RunOutcome.SKIPPED
        return attempt._replace(said=said, outcome=outcome)

    def _reconcile_writes(
        self, run: Run, attempt: AttemptReport, parents: list[AttemptReport]
    ) -> None:
        if attempt.outcome is None and not run.writes:
            self._state.runs.save(run)
            return
        writes = self._state.writes
        known = {name: number for index, name, number in run.writes if index == attempt.number}
        completed = attempt.ended if attempt.outcome is RunOutcome.COMPLETE else None
        for ref in attempt.said.outputs:
            if completed and not ref.untouched:
                old = writes.get(known.pop(ref.name)) if ref.name in known else None
                write = self._write(run, attempt, ref, parents, completed, old)
                if old is None and write is not None:
                    run.writes.append((attempt.number, ref.name, write.id))
        if completed and traits_of(attempt.said.producer).omits_empty_outputs:
            for name in run_reading.left_empty(self._state.jobs[run.job], attempt, self._snapshot):
                if not known.pop(name, None) and (empty := self._empty(name, run, completed)):
                    run.writes.append((attempt.number, name, empty.id))
        for name, number in known.items():
            run.writes.remove((attempt.number, name, number))
            if withdrawn := writes.get(number):
                self._withdrawal.withdraw(withdrawn, run)
        self._state.runs.save(run)

    def _empty(self, name: Name, run: Run, at: datetime) -> Write | None:
        """No rows, for a volume check to judge. Having no job, it meets no deadline."""
        if self._catalog.contract(self._graph.canonical(name)).volume is None:
            return None
        write = self._judging.imply(name, at, None)
        write.run_id, write.mode = run.run_id, WriteMode.APPEND
        write.measurements[EVENTS] = Measurement(EVENTS, at, rows=0)
        self._judging.judge(write)
        return write

    def _streamed(self, run: Run, attempt: AttemptReport, event: Event | None) -> None:
        """Each report of progress is a write of every output, even of one that is named late."""
        if event is None:
            return
        others = [other for other in run.events if other is not event]
        known = {ref.name for other in others for ref in other.outputs}
        if not any(other.role is Role.STREAM for other in others):
            known.clear()
        for ref in attempt.said.outputs:
            reports = [event] if ref.name in known else run.events
            for report in reports:
                own = run_reading.as_reported(ref, report)
                is_ours = attempt.started <= report.time <= attempt.said.time and not own.untouched
                producer = attempt.said.producer
                if is_ours and run_reading.shows_progress(report, run, producer, self._state):
                    moment = attempt._replace(started=report.time)
                    self._write(run, moment, own, [], report.time, None)

    def _write(
        self,
        run: Run,
        attempt: AttemptReport,
        ref: DatasetRef,
        parents: list[AttemptReport],
        at: datetime,
        old: Write | None,
    ) -> Write | None:
        said = attempt.said
        dataset, keys = self._graph.canonical(ref.name), keys_of(ref, said.copy)
        if old is None and self._is_known(dataset, keys, run, at):
            return None
        write = old or Write(self._state.next_id("write"), ref.name, at, at, run.job)
        is_new_data = old is None or at > old.at
        write.at, write.run_id = at, run.run_id
        describe(write, ref, attempt, parents, self._history)
        if old is None and (said.role is not Role.STREAM or at == attempt.ended):
            self._withdrawal.prepare(write, run)
        in_doubt = run.may_be_skipped
        if run_reading.may_yet_fail(self._state.jobs[run.job], attempt, self._state):
            in_doubt = True
            self._state.timers.set(Timer(STOOD, run.id), self._state.now + FAIL_FOLLOWS_WITHIN)
        self.land(write, is_new=old is None, is_new_data=is_new_data, in_doubt=in_doubt)
        return write

    def _is_known(self, dataset: Name, keys: Keys, run: Run, at: datetime) -> bool:
        """An event that an earlier release read differently is no duplicate to the log."""
        latest = self._history.latest(dataset)
        if latest is None or latest.at < at:
            return False
        since = self._history.since(dataset, at)
        same = (write for write in since if (write.run_id, write.at) == (run.run_id, at))
        is_stream = run.events[0].role is Role.STREAM
        return any((is_stream or w.job != run.job) and w.keys in ((), keys) for w in same)

    def land(
        self, write: Write, *, is_new: bool, is_new_data: bool, in_doubt: bool = False
    ) -> None:
        self._history.add(write)
        extent = extent_of(write, self._catalog)
        self._updater.write(write, extent.window, only_adds=extent.only_adds)
        if is_new:
            self._test_results.claim_early_results(write)
        if is_new_data:
            self._judging.request(write)
        self._judging.judge(write)
        dataset = self._history.dataset_of(write)
        if in_doubt and any(breach.is_absence for breach in self._state.breaches.on(dataset)):
            return
        self._failures.landed(write)
        self._deadlines.landed(dataset)
        self._incidents.freshened(dataset)


def _at_its_end(run: Run, attempt: AttemptReport) -> AttemptReport:
    """A stream's COMPLETE is its last report. Unlike the others, a FAIL can take it back."""
    ends = (e for e in run.events if e.type is EventType.COMPLETE and e.time == attempt.ended)
    if (end := next(ends, None)) is None:
        return attempt
    if traits_of(attempt.said.producer).streams_in_runs:
        # Its count may be on any of its events, but only the last one's zero is final.
        empty = {ref.name for ref in end.outputs if ref.rows == 0}
        outputs = tuple(ref for ref in attempt.said.outputs if ref.name not in empty)
        return attempt._replace(said=replace(attempt.said, outputs=outputs))
    outputs = tuple(run_reading.as_reported(ref, end) for ref in attempt.said.outputs)
    return attempt._replace(said=replace(attempt.said, outputs=outputs), started=end.time)
