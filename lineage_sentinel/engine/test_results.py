"""Files what a producer says of a dataset that it did not write: test results, and numbers."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import observations, reads
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.events import DatasetRef, Event, EventType
from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import INSPECTION, TESTS, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, END_OF_TIME
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import LOOK_BACK


def numbers_in(ref: DatasetRef, source: str, at: datetime) -> Measurement | None:
    schema = None if ref.schema_is_partial else ref.schema
    if ref.rows is None and not ref.columns and not schema:
        return None
    return Measurement(source, at, ref.rows, ref.columns, schema)


@dataclass
class TestResults(UsesSnapshot):
    _incidents: IncidentManager
    _judging: Judging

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
        events = (event for run in self._state.runs.live.values() for event in run.events)
        return not any(
            self._nominal(event) == write.nominal
            for event in events
            if event.time == tests.last_confirmed and any(ref.verdicts for ref in event.inputs)
        )

    def _nominal(self, event: Event) -> datetime | None:
        scheduled = (event, *(parent.said for parent in self._runs.parents(event)))
        return next((said.nominal_start for said in scheduled if said.nominal_start), None)

    def _inspected(self, ref: DatasetRef, event: Event, has_numbers: bool) -> None:
        dataset = self._graph.canonical(ref.name)
        batch = event.parent_id if traits_of(event.producer).parent_is_build else None
        write = self._subject(dataset, ref, event)
        verdicts = list(ref.verdicts)
        if write is None:
            if not has_numbers and not any(verdict.is_verdict for verdict in verdicts):
                return
            write = self._judging.imply(ref.name, self._last_read(dataset, event.time), None)
            write.batch = batch
        elif since := self._changed_since(write, verdicts, event.time, batch):
            write = self._reimplied(write, since, verdicts, batch)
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

    def _subject(self, dataset: Name, ref: DatasetRef, event: Event) -> Write | None:
        """The write of the test's partition or scheduled time, or else the last before it."""
        nominal = self._nominal(event)
        writes = self._history.recent(dataset)
        slots = (write.nominal or write.at - LOOK_BACK for write in writes)
        if writes and (writes[0].at > event.time or (nominal and nominal < min(slots))):
            earliest = min(nominal or event.time, event.time)
            writes = self._history.since(dataset, earliest - LOOK_BACK)
        before = [write for write in writes if write.at <= event.time]
        if not before:
            return writes[0] if writes and writes[0].job is None else None
        if (ref.window or ref.keys) and (tested := self._write_of(dataset, ref, event, before)):
            return tested
        if own_window(before[-1], self._catalog) is None:
            return before[-1]
        # Runs for several partitions go side by side, and a run's checks may share its id.
        if own := [write for write in before if write.job and write.run_id == event.run_id]:
            return own[-1]
        return next((w for w in reversed(before) if nominal and w.nominal == nominal), before[-1])

    def _write_of(
        self, dataset: Name, tested: DatasetRef, event: Event, recent: list[Write]
    ) -> Write | None:
        ours = [write for write in recent if self._wrote(write, tested)]
        if not ours and tested.window:
            older = self._history.since(dataset, tested.window.start - DAY)
            ours = [w for w in older if w.at <= event.time and self._wrote(w, tested)]
        return ours[-1] if ours else None

    def _wrote(self, write: Write, tested: DatasetRef) -> bool:
        window = own_window(write, self._catalog)
        is_in_window = tested.window is None or window is None or window.overlaps(tested.window)
        return is_in_window and share_of(write, self._catalog).meets(tested.keys)

    def _changed_since(
        self, write: Write, verdicts: list[Finding], at: datetime, batch: str | None
    ) -> datetime | None:
        """A test that contradicts what was last seen shows that the data changed, unannounced."""
        if batch is not None and batch == write.batch:
            return None
        times = (observations.contradicted_at(write, new) for new in verdicts if new.is_verdict)
        last_seen = max(filter(None, times), default=None)
        return last_seen + timedelta.resolution if last_seen and last_seen < at else None

    def _reimplied(
        self, old: Write, since: datetime, verdicts: list[Finding], batch: str | None
    ) -> Write:
        """It changed between `since` and now. `lineage/observations.py` says which end counts."""
        is_off = any(verdict.is_off for verdict in verdicts)
        write = self._judging.imply(
            old.dataset, max(since if is_off else self._state.now, old.at), old
        )
        write.batch = batch
        retested = {verdict.key for verdict in verdicts}
        tests = old.measurements.get(TESTS)
        if tests and (failing := [t for t in tests.verdicts if t.is_off and t.key not in retested]):
            self._record(write, failing, tests.last_confirmed, tests.batch)
        return write

    def _last_read(self, dataset: Name, at: datetime) -> datetime:
        readers = map(self._history.latest, reads.readers_that_run(dataset, self._graph))
        return min([*(last.started for last in readers if last), at])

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
