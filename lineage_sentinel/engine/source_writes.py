"""What a look at a source comes to: its last write is confirmed, or a new one is implied."""

from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime, timedelta

from lineage_sentinel.checks import sources
from lineage_sentinel.checks.requests import look_for
from lineage_sentinel.engine.judging import Judging
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.findings import Fault, Status
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.measurements import (
    METADATA,
    SUITE,
    TESTS,
    WAREHOUSE,
    Measurement,
    MeasureRequest,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.sources import Look, SourceWatch
from lineage_sentinel.model.time import EPOCH
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import thresholds

_LOOKED = "looked"  # in `Measurement.confirmed`
_MEASURED = (WAREHOUSE, SUITE, METADATA)
_Taken = dict[str, Measurement]  # by source


@dataclass
class SourceWrites(UsesSnapshot):
    _judging: Judging

    def request(self, dataset: Name, watch: SourceWatch) -> MeasureRequest:
        """With what lets it do without a scan, if the last numbers still stand."""
        request, write = look_for(dataset, self._catalog), self._standing(dataset, watch)
        if request.metadata and write and not write.errors:
            request.metadata.proof = watch.measured.proof if watch.measured else ""
            if request.partitions and (scanned := write.measurements.get(WAREHOUSE)):
                request.metadata.schema = scanned.schema
        return request

    def enter(self, dataset: Name, watch: SourceWatch, look: Look, answer: _Taken) -> bool:
        """Returns whether its rows are seen to differ from the last look's."""
        before, last = self._state.writes.get(watch.write or 0), self._standing(dataset, watch)
        request = look_for(dataset, self._catalog)
        taken = dict(answer)
        if request.profile or not (request.metadata and request.metadata.is_judged):
            taken.pop(METADATA, None)
        was_spared = bool(request.profile or request.suite) and answer.keys() == {METADATA}
        is_same = was_spared or (before is not None and self._repeats(taken, before, watch))
        if is_same and last is not None:
            self._confirm(dataset, last, look)
            return False
        if was_spared and before is not None:
            taken = {k: deepcopy(v) for k, v in before.measurements.items() if k in _MEASURED}
        if not taken:
            return False
        write = self._tested_lately(dataset, look) or self._imply(dataset, watch, look)
        watch.write = write.id
        for measurement in taken.values():
            measurement.confirmed = {_LOOKED: look.asked_at}
            self._judging.keep(write, measurement)
        if self._catalog.contract(dataset).trusted:
            self._judging.request(write)  # the view serves a copy, which is measured in its turn
        self._judging.judge(write)
        write.during_breach = look.is_probe or self._is_in_doubt(dataset, write)
        has_rows = any(measurement.rows for measurement in taken.values())
        return before is not None and not (is_same or before.errors or write.errors) and has_rows

    def breached_below(self, dataset: Name, breach: Breach) -> None:
        """Of a breach that is new. A reading since its run began may hold the very fault."""
        write = self._history.latest(dataset)
        below = self._state.writes.get(breach.write or 0)
        if write is None or write.job or below is None or below is write:
            return
        if self._history.is_learned(write):
            return
        taken = (write.measurements.get(source) for source in _MEASURED)
        if any(measurement and measurement.at >= below.started for measurement in taken):
            write.during_breach = True
            self._state.writes.save(write)

    def _standing(self, dataset: Name, watch: SourceWatch) -> Write | None:
        latest = self._history.latest(dataset)
        return latest if latest and latest.id == watch.write else None

    def _repeats(self, taken: _Taken, before: Write, watch: SourceWatch) -> bool:
        known = self._graph.facts(self._history.dataset_of(before)).partitions
        for source, new in taken.items():
            if new.partitions is not None and new.partitions != known:
                return False
            old = before.measurements.get(source)
            if new.is_estimate and new.state and watch.measured and old and not old.error:
                if new.schema == old.schema and sources.is_same_estimate(watch.measured, new.state):
                    continue
                if before.breaches:
                    return False  # only a count can say whether it has been put right
            if not sources.repeats(new, old):
                return False
        return True

    def _confirm(self, dataset: Name, write: Write, look: Look) -> None:
        for source in _MEASURED:
            if measurement := write.measurements.get(source):
                measurement.confirmed[_LOOKED] = look.asked_at
        if write.during_breach and not self._is_in_doubt(dataset, write):
            write.during_breach = False  # what reads these very rows passes again
        self._state.writes.save(write)
        if write.breaches:
            self._judging.judge(write)  # its contract may have been eased

    def _tested_lately(self, dataset: Name, look: Look) -> Write | None:
        """The write that this build's tests of the source have implied."""
        latest = self._history.latest(dataset)
        if latest is None or latest.job or latest.window or latest.keys:
            return None
        is_recent = latest.at >= look.since - thresholds.TESTS_FOLLOW_WITHIN
        is_bare = latest.measurements.keys() == {TESTS} and not latest.released_by
        return latest if is_recent and is_bare and not self._history.is_learned(latest) else None

    def _imply(self, dataset: Name, watch: SourceWatch, look: Look) -> Write:
        latest = self._history.latest(dataset)
        name = next(n for n in self._graph.spellings(dataset) if n in self._state.datasets)
        write = self._judging.imply(name, self._date(watch, look, latest), None)
        if tests := deepcopy(latest.measurements.get(TESTS)) if latest else None:
            # A test that fails still stands. One that passes does if this very build ran it.
            is_ours = tests.batch is not None and tests.batch == watch.batch
            tests.verdicts = [test for test in tests.verdicts if test.is_off or is_ours]
            if tests.verdicts and latest and not latest.released_by:
                write.measurements[TESTS], write.batch = tests, tests.batch
        return write

    def _date(self, watch: SourceWatch, look: Look, latest: Write | None) -> datetime:
        """A fault counts from when it may have begun, and a repair from when a run saw it."""
        if latest is None:
            return look.since
        change, at = watch.change, look.since
        if latest.breaches:
            seen = max(map(latest.seen, latest.breaches))
            at = max(at, seen, change.first_seen if change and change.after >= at else EPOCH)
        return min(max(at, latest.at + timedelta.resolution), max(self._state.now, latest.at))

    def _is_in_doubt(self, dataset: Name, write: Write) -> bool:
        """Whether something below fails that this reading, for all that is known, may explain."""
        checked = (found for found in write.findings if found.in_contract and found.source != TESTS)
        is_first = any(found.status is Status.LEARNING for found in checked)
        for breach in self._state.breaches.watching(dataset):
            if breach.dataset == dataset or breach.finding.fault is Fault.LATE:
                continue
            if not breach.causes or any(cause.write == write.id for cause in breach.causes):
                return True
            if is_first and self._is_recent(breach):
                return True
        return False

    def _is_recent(self, breach: Breach) -> bool:
        """A test that has failed for weeks must not keep every source above it from learning."""
        since = self._state.now - thresholds.FIRST_READING_IN_DOUBT
        incidents = filter(None, map(self._state.incidents.get, breach.incidents))
        return any(incident.episode_at > since for incident in incidents)
