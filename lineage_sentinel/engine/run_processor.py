"""From events to runs and writes."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from lineage_sentinel.engine.deadlines import Deadlines
from lineage_sentinel.engine.failures import Failures
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.engine.test_results import TestResults, numbers_in
from lineage_sentinel.events.ignoring import without_ignored
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage.backfill_writes import stamp
from lineage_sentinel.lineage.runs import OUTCOMES, AttemptReport, attempts
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.updater import LineageUpdater, reads_of
from lineage_sentinel.model.events import DatasetRef, Event, EventType, Role
from lineage_sentinel.model.facts import Run, RunOutcome
from lineage_sentinel.model.log import Rejection
from lineage_sentinel.model.measurements import TESTS, Measurement
from lineage_sentinel.model.writes import Write, WriteMode
from lineage_sentinel.rootcause.thresholds import FURTHEST_AHEAD


@dataclass
class RunProcessor(UsesSnapshot):
    _updater: LineageUpdater
    _incidents: IncidentManager
    _judging: Judging
    _deadlines: Deadlines
    _failures: Failures

    def __post_init__(self) -> None:
        super().__post_init__()
        self._test_results = TestResults(self._snapshot, self._incidents, self._judging)

    def apply(self, given: Event) -> None:
        event = without_ignored(given, self._catalog.rules)
        if event is None or event.role is Role.DETAIL:
            return
        is_credible = event.time <= self._state.now + FURTHEST_AHEAD
        if not is_credible:
            reason = f"dated {event.time:%Y-%m-%d}, over a day ahead: kept as lineage, not as a run"
            self._state.effects.flagged.append(Rejection(f"job {event.job}", reason, ""))
        if event.time > self._state.now:
            event = msgspec.structs.replace(event, time=self._state.now)
        self._updater.datasets(event)
        key = event.job_key
        if key is not None and event.run_id is not None and is_credible:
            self._advance(self._runs.add(key, event.run_id, event), event)
        elif key is not None:
            self._updater.job(key, event, completed=False)
        if is_credible:
            self._test_results.apply(event)

    def _advance(self, run: Run, event: Event) -> None:
        self._update(run, event)
        ended = event.type in OUTCOMES
        gives_date = event.nominal_start and len([e for e in run.events if e.nominal_start]) == 1
        concerns_children = gives_date or (ended and event.last_try and event.role is Role.WORKFLOW)
        ends_build = ended and event.role is Role.BATCH
        if concerns_children or ends_build:
            for child in self._runs.children(run):
                if concerns_children:
                    self._update(child, None)
                if ends_build:
                    self._test_results.batch_ended(child, event)
        for ref in (*event.inputs, *event.outputs):
            self._incidents.breaches.news_of(self._graph.canonical(ref.name))
        if ends_build:
            self._incidents.breaches.explain_delayed()

    def _update(self, run: Run, event: Event | None) -> None:
        """Brings the job and the writes of a run in line with all that its events have said."""
        for attempt in attempts(run):
            said = attempt.said
            parents = list(self._runs.parents(said))
            if attempt.outcome is RunOutcome.FAILED and any(_gave_up(p, attempt) for p in parents):
                attempt = attempt._replace(said=msgspec.structs.replace(said, last_try=True))
            completed = attempt.outcome is RunOutcome.COMPLETE
            job = self._updater.job(run.job, said, completed=completed)
            tried = self._updater.attempt(job, run.id, attempt)
            if said.role is Role.STREAM:
                self._streamed(run, attempt, event)
            elif said.role is not Role.TEST:
                self._reconcile_writes(run, attempt, parents)
            if job.outputs:
                self._failures.tried(job, tried)
                self._deadlines.watch_job(job)

    def _reconcile_writes(
        self, run: Run, attempt: AttemptReport, parents: list[AttemptReport]
    ) -> None:
        writes = self._state.writes
        known = {name: number for index, name, number in run.writes if index == attempt.number}
        completed = attempt.ended if attempt.outcome is RunOutcome.COMPLETE else None
        for ref in attempt.said.outputs:
            if completed and not ref.untouched:
                old = writes.get(known.pop(ref.name)) if ref.name in known else None
                write = self._write(run, attempt, ref, parents, completed, old)
                if old is None:
                    run.writes.append((attempt.number, ref.name, write.id))
        for name, number in known.items():
            run.writes.remove((attempt.number, name, number))
            if withdrawn := writes.get(number):
                self._withdraw(withdrawn)

    def _withdraw(self, write: Write) -> None:
        """Its run turned out to have failed, so it must not meet a deadline."""
        self._history.withdraw(write)
        self._updater.forget_writes(write.dataset)
        dataset = self._history.dataset_of(write)
        for other in self._history.since(dataset):
            if other.job is not None and other.dataset == write.dataset:
                self._updater.write(other, self._catalog.window(other))
        self._deadlines.watch(dataset)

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
                is_ours = attempt.started <= report.time <= attempt.said.time
                if is_ours and report.type in (EventType.RUNNING, EventType.COMPLETE):
                    bare = DatasetRef(ref.name, inputs=ref.inputs)
                    own = next((out for out in report.outputs if out.name == ref.name), bare)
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
    ) -> Write:
        said = attempt.said
        write = old or Write(self._state.next_id("write"), ref.name, at, at, run.job)
        is_new_data = old is None or at > old.at
        write.at, write.started, write.run_id = at, attempt.started, run.run_id
        write.batch = said.parent_id if traits_of(said.producer).parent_is_build else None
        write.reads, write.code, write.rebuild = reads_of(ref, said), said.code, said.rebuild
        scheduled = [event for event in (said, *(p.said for p in parents)) if event.nominal_start]
        if said.role is not Role.STREAM:
            write.nominal = scheduled[0].nominal_start if scheduled else write.nominal
            windows = (ref.window, *(event.nominal_window for event in scheduled), write.window)
            write.window = next(filter(None, windows), None)
        write.mode, write.keys = ref.mode, ref.keys
        write.gaps, write.dated_name = ref.gaps, ref.dated_name
        write.keys_read = tuple((read.name, read.keys) for read in said.inputs if read.keys)
        canonical = self._graph.canonical
        if ref.mode is None and canonical(ref.name) in map(canonical, write.reads):
            write.mode = WriteMode.MERGE
        if numbers := numbers_in(ref, ref.source, at):
            write.measurements[numbers.source] = numbers
        if ref.verdicts and TESTS not in write.measurements:
            write.measurements[TESTS] = Measurement(TESTS, at, verdicts=list(ref.verdicts))
        stamp(write, self._catalog)
        self.land(write, is_new=old is None, is_new_data=is_new_data)
        return write

    def land(self, write: Write, *, is_new: bool, is_new_data: bool) -> None:
        self._history.add(write)
        self._updater.write(write, self._catalog.window(write))
        if is_new:
            self._test_results.claim_early_results(write)
        if is_new_data:
            self._judging.request(write)
        self._judging.judge(write)
        self._failures.landed(write)
        self._deadlines.landed(self._history.dataset_of(write))
        self._incidents.freshened(self._history.dataset_of(write))


def _gave_up(parent: AttemptReport, child: AttemptReport) -> bool:
    failed = parent.said.role is Role.WORKFLOW and parent.outcome is RunOutcome.FAILED
    return failed and parent.ended is not None and parent.ended >= child.started
