"""Which write a producer's test looked at, and how much of it."""

from datetime import datetime

from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.runs import keys_of
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.events import DatasetRef, Event
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import TESTS, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Partitions, Share
from lineage_sentinel.model.time import DAY, HOUR
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.thresholds import LOOK_BACK


class TestedRows(UsesSnapshot):
    def nominal(self, event: Event) -> datetime | None:
        scheduled = (event, *(parent.said for parent in self._runs.parents(event)))
        return next((said.nominal_start for said in scheduled if said.nominal_start), None)

    def part(self, dataset: Name, ref: DatasetRef, event: Event) -> Partitions:
        """The partitions that it names. A check that is run for a window of time is taken to read
        only that window, where the table is known to have such windows."""
        window = ref.window
        scheduled = None if traits_of(event.producer).parent_is_build else event.nominal_window
        if window is None and scheduled and not self._graph.facts(dataset).is_view:
            last = self._last_reported(dataset)
            written = own_window(last, self._catalog) if last else None
            is_alike = written and abs(written.width - scheduled.width) <= HOUR
            is_partitioned_source = last is None and self._catalog.contract(dataset).partition_by
            window = scheduled if is_alike or is_partitioned_source else None
        return Partitions(window, keys_of(ref, event.copy))

    def subject(
        self, dataset: Name, ref: DatasetRef, part: Partitions, event: Event
    ) -> Write | None:
        """The write of that part or of the test's scheduled time, or else the last before it.

        None where no write of those rows is known.
        """
        nominal = self.nominal(event)
        writes = self._history.recent(dataset)
        slots = (write.nominal or write.at - LOOK_BACK for write in writes)
        if writes and (writes[0].at > event.time or (nominal and nominal < min(slots))):
            earliest = min(nominal or event.time, event.time)
            writes = self._history.since(dataset, earliest - LOOK_BACK)
        before = [write for write in writes if write.at <= event.time]
        if not before:
            return writes[0] if writes and writes[0].job is None else None
        is_source = not self._graph.writers(dataset)
        named = part if is_source else part._replace(window=ref.window)
        if named.window or ref.keys or (is_source and named.keys):
            return self._write_of(dataset, named, event, before)
        # A mapped check need not count its copies as the load does.
        before = [write for write in before if named.keys and write.keys == named.keys] or before
        if own_window(before[-1], self._catalog) is None:
            return before[-1]
        # Runs for several partitions go side by side, and a run's checks may share its id.
        if own := [write for write in before if write.job and write.run_id == event.run_id]:
            return own[-1]
        return next((w for w in reversed(before) if nominal and w.nominal == nominal), before[-1])

    def is_all_of(self, write: Write, part: Partitions) -> bool:
        return _covers(part, self._rows_of(write))

    def note_parts(
        self, write: Write, part: Partitions, verdicts: list[Finding], at: datetime
    ) -> list[Finding]:
        """Returns the verdicts that speak for the write. A pass does not, while other rows fail."""
        tests, whole = write.measurements.get(TESTS), self._rows_of(write)
        is_whole = _covers(part, whole)
        if not verdicts or (is_whole and not (tests and tests.failing_parts)):
            return verdicts
        tests = write.measurements.setdefault(TESTS, Measurement(TESTS, at))
        failed = {known.key for known in tests.verdicts if known.is_off}
        counted = []
        for verdict in verdicts:
            failing = tests.failing_parts.pop(verdict.key, [whole] if verdict.key in failed else [])
            if verdict.is_verdict:
                failing = [other for other in failing if not (is_whole or _covers(part, other))]
            if verdict.is_off:
                failing.append(part)
            if failing:
                tests.failing_parts[verdict.key] = failing
            if verdict.is_off or not failing:
                counted.append(verdict)
        return counted

    def _rows_of(self, write: Write) -> Partitions:
        return Partitions(own_window(write, self._catalog), write.keys)

    def _last_reported(self, dataset: Name) -> Write | None:
        return next((w for w in reversed(self._history.recent(dataset)) if w.job), None)

    def _write_of(
        self, dataset: Name, part: Partitions, event: Event, recent: list[Write]
    ) -> Write | None:
        ours = [write for write in recent if self._wrote(write, part)]
        if not ours and part.window:
            older = self._history.since(dataset, part.window.start - DAY)
            ours = [w for w in older if w.at <= event.time and self._wrote(w, part)]
        return ours[-1] if ours else None

    def _wrote(self, write: Write, part: Partitions) -> bool:
        window = own_window(write, self._catalog)
        is_in_window = part.window is None or window is None or window.overlaps(part.window)
        return is_in_window and share_of(write, self._catalog).meets(part.keys)


def _covers(part: Partitions, other: Partitions) -> bool:
    is_in_window = part.window is None or bool(other.window and part.window.covers(other.window))
    return is_in_window and Share(part.keys).covers(Share(other.keys))
