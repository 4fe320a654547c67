"""Files what a producer says of a dataset that it did not write: test results, and numbers."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import observations, reads
from lineage_sentinel.lineage.reported_writes import numbers_in
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.tested_rows import TestedRows
from lineage_sentinel.model.events import DatasetRef, Event, EventType
from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.measurements import INSPECTION, TESTS, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Partitions
from lineage_sentinel.model.time import END_OF_TIME
from lineage_sentinel.model.writes import Write


@dataclass
class TestResults(UsesSnapshot):
    _incidents: IncidentManager
    _judging: Judging

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tested = TestedRows(self._snapshot)

    def apply(self, event: Event) -> None:
        wrote_nothing = event.run_id is None or event.type is EventType.FAIL
        only_read = event.inputs + event.outputs if wrote_nothing else event.inputs
        for ref in only_read:
            # A job that goes on to write may have read only a part of its inputs.
            looked = event.job is None or (not event.outputs and event.type is not EventType.START)
            has_numbers = looked and (ref.rows is not None or bool(ref.columns))
            if ref.verdicts or has_numbers:
                self._inspected(ref, event, has_numbers)

    def batch_ended(self, test: Run, end: Event) -> None:
        """A source that passed its tests is taken to be good for the rest of that dbt build."""
        names = {ref.name for event in test.events for ref in event.inputs if ref.verdicts}
        for name in sorted(names):
            write = self._history.latest(self._graph.canonical(name))
            tests = write and write.measurements.get(TESTS)
            if write and tests and tests.batch == end.run_id:
                tests.confirmed = {key: max(at, end.time) for key, at in tests.confirmed.items()}
                self._state.writes.save(write)

    def claim_early_results(self, write: Write) -> None:
        """Take over the results of tests that ran after this write but arrived before it."""
        recent = self._history.recent(self._history.dataset_of(write))
        until = min((w.at for w in recent if w.job and w.at > write.at), default=END_OF_TIME)
        for other in list(recent):
            tests = other.measurements.get(TESTS)
            if tests is None or other is write or (other.job and other.at >= write.at):
                continue
            ours = [test for test in tests.verdicts if write.at <= tests.confirmed_at(test) < until]
            if not ours or self._is_for_another_date(tests, other, write):
                continue
            self._record(write, ours, max(tests.at, write.at), tests.batch)
            if tests.at >= write.at:
                self._incidents.moved(other, write)
                del other.measurements[TESTS]
                other.findings = [finding for finding in other.findings if finding.source != TESTS]
                self._state.writes.save(other)
                if other.job is None:
                    self._history.withdraw(other)

    def _is_for_another_date(self, tests: Measurement, holder: Write, write: Write) -> bool:
        """A test that overtook its write was filed under an earlier date, for want of its own."""
        if holder.nominal is None or write.nominal in (None, holder.nominal):
            return False
        if tests.batch is not None and tests.batch == write.batch:
            return False
        events = (event for run in self._state.runs.live.values() for event in run.events)
        return not any(
            self._tested.nominal(event) == write.nominal
            for event in events
            if event.time == tests.last_confirmed and any(ref.verdicts for ref in event.inputs)
        )

    def _inspected(self, ref: DatasetRef, event: Event, has_numbers: bool) -> None:
        dataset = self._graph.canonical(ref.name)
        batch = event.parent_id if traits_of(event.producer).parent_is_build else None
        part = self._tested.part(dataset, ref, event)
        write = self._tested.subject(dataset, ref, part, event)
        verdicts = list(ref.verdicts)
        self._note_rows(ref, event.time)
        if write is not None:
            verdicts = self._tested.note_parts(write, part, verdicts, event.time)
        if write is None:
            if not has_numbers and not any(verdict.is_verdict for verdict in verdicts):
                return
            write = self._judging.imply(ref.name, self._first_unseen(dataset, event.time), None)
            write.batch, write.window, write.keys = batch, part.window, part.keys
        elif since := self._changed_since(write, part, verdicts, event.time, batch):
            write = self._reimplied(write, part, since, verdicts, batch)
        elif has_numbers and write.job is None and INSPECTION in write.measurements:
            since = write.measurements[INSPECTION].at + timedelta.resolution
            write = self._judging.imply(ref.name, since, write)
        if verdicts:
            self._record(write, verdicts, event.time, batch)
        if has_numbers and (numbers := numbers_in(ref, INSPECTION, event.time)):
            write.measurements[INSPECTION] = numbers
        self._judging.judge(write)
        if write.job is None and any(verdict.is_off for verdict in verdicts):
            # The failure also speaks for reads from before this write's time.
            readers = (b for b in self._state.breaches.watching(dataset) if b.write is not None)
            self._incidents.breaches.explain_again(readers)

    def _note_rows(self, ref: DatasetRef, at: datetime) -> None:
        """A table that was emptied may have been loaded by something that sends no events."""
        facts = self._state.datasets.get(ref.name)
        passes = (test.fault is Fault.ROWS and test.status is Status.OK for test in ref.verdicts)
        if facts and facts.empty_since and facts.empty_since < at and (ref.rows or any(passes)):
            self._state.datasets.save(ref.name, facts).emptied_at = None

    def _changed_since(
        self,
        write: Write,
        part: Partitions,
        verdicts: list[Finding],
        at: datetime,
        batch: str | None,
    ) -> datetime | None:
        """A test that contradicts what was last seen shows that the data changed, unannounced."""
        if batch is not None and batch == write.batch:
            return None
        if any(new.is_off for new in verdicts) and not self._tested.is_all_of(write, part):
            return None  # it may be that only other rows had passed
        times = (observations.contradicted_at(write, new) for new in verdicts if new.is_verdict)
        last_seen = max(filter(None, times), default=None)
        return last_seen + timedelta.resolution if last_seen and last_seen < at else None

    def _reimplied(
        self,
        old: Write,
        part: Partitions,
        since: datetime,
        verdicts: list[Finding],
        batch: str | None,
    ) -> Write:
        """It changed between `since` and now. `lineage/observations.py` says which end counts."""
        is_off = any(verdict.is_off for verdict in verdicts)
        write = self._judging.imply(
            old.dataset, max(since if is_off else self._state.now, old.at), old
        )
        write.batch = batch
        if not self._graph.writers(self._history.dataset_of(old)):
            write.window, write.keys = part.window, part.keys
        retested = {verdict.key for verdict in verdicts}
        tests = old.measurements.get(TESTS)
        if tests and (failing := [t for t in tests.verdicts if t.is_off and t.key not in retested]):
            self._record(write, failing, tests.last_confirmed, tests.batch)
        return write

    def _first_unseen(self, dataset: Name, at: datetime) -> datetime:
        """New rows may have been there for each reader's last run, but not for an earlier test."""
        readers = map(self._history.latest, reads.readers_that_run(dataset, self._graph))
        read = min([*(last.started for last in readers if last), at])
        last = self._history.latest(dataset)
        if last is None:
            return read
        seen = max([last.at, *(taken.last_confirmed for taken in last.measurements.values())])
        return min(max(read, seen + timedelta.resolution), at)

    def _record(
        self, write: Write, verdicts: list[Finding], at: datetime, batch: str | None
    ) -> None:
        tests = write.measurements.setdefault(TESTS, Measurement(TESTS, at))
        known = {old.key: old for old in tests.verdicts}
        for new in verdicts:
            old = known.get(new.key)
            outdated = at < tests.confirmed.get(new.key, at)
            if old is not None and old.is_verdict and (outdated or not new.is_verdict):
                continue
            if new.is_off and not any(verdict.is_off for verdict in known.values()):
                tests.at = at
            known[new.key] = new
            tests.confirmed[new.key] = at
            tests.batch = batch
        tests.verdicts = [known[key] for key in sorted(known)]
