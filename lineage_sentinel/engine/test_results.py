"""Files what a producer says of a dataset that it did not write: test results, and numbers."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.events import DatasetRef, Event, EventType
from lineage_sentinel.model.facts import Run
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.measurements import INSPECTION, TESTS, WAREHOUSE, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import END_OF_TIME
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
                self._backdate(write)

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
        write = self._subject(dataset, event)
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
            self._date_back(write, verdicts, event.time, batch)
        if has_numbers and (numbers := numbers_in(ref, INSPECTION, event.time)):
            write.measurements[INSPECTION] = numbers
        self._judging.judge(write)

    def _date_back(
        self, write: Write, verdicts: list[Finding], at: datetime, batch: str | None
    ) -> None:
        """Each probe of a source implies a write. A failed test goes for all with its nulls."""
        later = write
        while later.job is None and (earlier := self._history.previous(later)):
            probed = earlier.measurements.get(WAREHOUSE) if earlier.job is None else None
            columns = probed.columns if probed else {}
            with_nulls = {name.lower() for name, stats in columns.items() if stats.nulls}
            tests = earlier.measurements.get(TESTS)
            known = {verdict.key for verdict in tests.verdicts} if tests else set()
            verdicts = [
                verdict
                for verdict in verdicts
                if verdict.is_off and verdict.fault is Fault.NULLS and verdict.key not in known
                if (verdict.column or "").lower() in with_nulls
            ]
            if not verdicts:
                return
            self._record(earlier, verdicts, at, batch)
            self._judging.judge(earlier)
            later = earlier

    def _subject(self, dataset: Name, event: Event) -> Write | None:
        """The write of the same scheduled time as the test, or else the last before it."""
        nominal = self._nominal(event)
        writes = self._history.recent(dataset)
        slots = (write.nominal or write.at - LOOK_BACK for write in writes)
        if writes and (writes[0].at > event.time or (nominal and nominal < min(slots))):
            earliest = min(nominal or event.time, event.time)
            writes = self._history.since(dataset, earliest - LOOK_BACK)
        before = [write for write in writes if write.at <= event.time]
        if not before:
            return writes[0] if writes and writes[0].job is None else None
        if own_window(before[-1], self._catalog) is None:
            return before[-1]
        return next((w for w in reversed(before) if nominal and w.nominal == nominal), before[-1])

    def _changed_since(
        self, write: Write, verdicts: list[Finding], at: datetime, batch: str | None
    ) -> datetime | None:
        """A test that changes its mind about one write shows that the data changed, unannounced."""
        tests = write.measurements.get(TESTS)
        if tests is None or (batch is not None and batch == write.batch):
            return None
        known = {old.key: old for old in tests.verdicts if old.is_verdict}
        flipped = [
            tests.confirmed_at(new)
            for new in verdicts
            if new.is_verdict and new.key in known and known[new.key].status is not new.status
        ]
        return max(flipped) + timedelta.resolution if flipped and max(flipped) < at else None

    def _reimplied(
        self, old: Write, since: datetime, verdicts: list[Finding], batch: str | None
    ) -> Write:
        """Data that went bad may have been so since it last passed. Data that is good again is
        trusted only from when something shows it, since runs before that may have met the fault."""
        if not any(verdict.is_off for verdict in verdicts):
            since = self._good_since(self._history.dataset_of(old), since, batch) or self._state.now
        write = self._judging.imply(old.dataset, max(since, old.at), old)
        write.batch = batch
        retested = {verdict.key for verdict in verdicts}
        tests = old.measurements[TESTS]
        if failing := [test for test in tests.verdicts if test.is_off and test.key not in retested]:
            self._record(write, failing, tests.last_confirmed, tests.batch)
        return write

    def _good_since(self, dataset: Name, failed: datetime, batch: str | None) -> datetime | None:
        """When its readers last began, if they are known to have read it mended: dbt built them
        after this test, or a table that failed along with it has been rebuilt and passes."""
        readers = map(self._history.latest, reads.readers_that_run(dataset, self._graph))
        is_same_build = batch is not None and batch in {last.batch for last in readers if last}
        recovered = any(
            finding.key == entry.finding.key and finding.status is Status.OK
            for incident in self._incidents_at(dataset)
            for entry in incident.affected
            if (write := self._history.latest(entry.dataset))
            and write.job
            and write.started > failed
            for finding in write.findings
        )
        if not is_same_build and not recovered:
            return None
        return self._last_read(dataset, self._state.now, after=failed)

    def _backdate(self, write: Write) -> None:
        """The tests that show a mended source to have been read may come after its own."""
        dataset, previous = (self._history.dataset_of(write), self._history.previous(write))
        tests = previous.measurements.get(TESTS) if previous else None
        if tests is None or write.job is not None or write.breaches:
            return
        if failures := [tests.confirmed_at(test) for test in tests.verdicts if test.is_off]:
            since = self._good_since(dataset, max(failures), write.batch)
            if since is not None and since < write.at:
                write.at, write.started = since, min(since, write.started)
                self._history.add(write)
                self._state.changes.mending.update(inc.id for inc in self._incidents_at(dataset))

    def _incidents_at(self, dataset: Name) -> list[Incident]:
        incidents = self._state.incidents.live.values()
        return [incident for incident in incidents if dataset in incident.roots]

    def _last_read(self, dataset: Name, at: datetime, after: datetime | None = None) -> datetime:
        readers = map(self._history.latest, reads.readers_that_run(dataset, self._graph))
        starts = [last.started for last in readers if last and (not after or last.started > after)]
        return min([*starts, at])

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
