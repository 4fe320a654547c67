"""Turns the measurements that a write has into findings, breaches and quarantines."""

from datetime import datetime

from lineage_sentinel.checks.folding import folded
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.checks.learning import learn_pending
from lineage_sentinel.checks.registry import ERRORING
from lineage_sentinel.checks.requests import confirmation_for, request_for
from lineage_sentinel.checks.sources import is_no_table
from lineage_sentinel.engine.arrivals import Arrivals
from lineage_sentinel.engine.first_day import fill_from_past
from lineage_sentinel.engine.shadow import on_trial
from lineage_sentinel.engine.trusted import TrustedViews
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import METADATA, TRUSTED, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.rootcause import thresholds

ESTIMATE = "estimate"
_FOR_THE_DIGEST = (Status.WARN, Status.ERROR)
_ERRORING_KEY = Finding(ERRORING, Status.ERROR).key


class Judging(UsesSnapshot):
    def __init__(
        self,
        snapshot: Snapshot,
        updater: LineageUpdater,
        incidents: IncidentManager,
        trusted: TrustedViews,
    ) -> None:
        super().__init__(snapshot)
        self._quarantine = Quarantine(snapshot)
        self._incidents = incidents
        self._trusted = trusted
        self._updater = updater
        self._arrivals = Arrivals(snapshot)

    def request(self, write: Write) -> None:
        """Asks for what the checks of a write that has just landed need."""
        dataset = self._history.dataset_of(write)
        if write.job is not None and write.arrival is None:
            self._arrivals.landed(write)
        self._learn(dataset, but=write)
        if not self._state.head.live:
            return
        request = request_for(dataset, write, self._catalog)
        if request := self._trusted.stage(dataset, write, request):
            self._state.ask(request, write)

    def shares_due(self, dataset: Name) -> None:
        for write in self._arrivals.overdue(dataset):
            self._history.add(write)
            self._updater.write(write, write.window)  # its job still counts as a writer
            if write.appended_before and write.appended_before.rows is None:
                self.request(write)  # only the warehouse knows the window's total
            self.judge(write)

    def measured(self, answer: Measured) -> None:
        write = self._state.writes.get(answer.write)
        if write is None:
            return
        if answer.request not in write.awaiting:
            self._trusted.step_ended(write, answer.measurements)
            return
        write.awaiting.remove(answer.request)
        was_copied = any(taken.source == TRUSTED for taken in answer.measurements)
        if reads.is_overtaken(write, self._history) or (was_copied and write.awaiting):
            write.superseded = not write.awaiting
        else:
            for measurement in answer.measurements:
                self.keep(write, measurement)
        self.judge(write)
        lagged = write.job and (taken := write.measurements.get(METADATA)) and taken.is_estimate
        if lagged and self._state.now < (shown_by := write.at + thresholds.METADATA_LAG):
            self._state.timers.set(Timer(ESTIMATE, write.id), shown_by)

    def estimate_again(self, number: int) -> None:
        """The catalogue was read so soon after a write that it may not have shown it yet."""
        write = self._state.writes.get(number)
        if write is None or write.awaiting or not write.measurements[METADATA].is_estimate:
            return
        dataset = self._history.dataset_of(write)
        request = request_for(dataset, write, self._catalog)
        if request and request.metadata and not reads.is_overtaken(write, self._history):
            request.suite = None
            self._state.ask(request, write)

    def judge(self, write: Write) -> None:
        state, dataset, before = self._state, self._history.dataset_of(write), write.findings
        found = judge(dataset, write, self._catalog, brief=True)
        write.findings = folded(on_trial(dataset, found, state))
        state.writes.save(write)
        counted = {(finding.key, finding.source): finding for finding in before}
        for finding in write.findings:
            if not finding.in_contract:
                continue
            if not counted or counted.get((finding.key, finding.source)) != finding:
                state.effects.count(finding.check, finding.status)
            if finding.status in _FOR_THE_DIGEST:
                state.add_to_digest(dataset, finding, write.at)
        if state.head.live and (request := confirmation_for(dataset, write, self._catalog)):
            state.ask(request, write)
        self._incidents.judged(write, before)
        self._quarantine.judged(write)
        self._watch_errors(dataset, write)
        self._trusted.review(dataset)
        state.changes.writes.append(write)
        state.effects.judged.append(write)

    def imply(self, name: Name, at: datetime, like: Write | None) -> Write:
        """A write that no run reported. It stands for the same rows as the one that it follows."""
        self._learn(self._catalog.graph.canonical(name))
        write = Write(self._state.next_id("write"), name, at, at)
        if like is not None and (like.job is not None or like.reads):
            extent = reads.extent_of(like, self._catalog)
            write.started, write.reads, write.nominal = like.started, like.reads, like.slot
            write.window, write.mode = extent.window, None if extent.is_assumed else extent.mode
            write.keys, write.gaps, write.dated_name = like.keys, like.gaps, like.dated_name
        self._history.add(write)
        return write

    def _learn(self, dataset: Name, but: Write | None = None) -> None:
        learn_pending(dataset, self._snapshot, blamed=dataset in self._incidents.blamed, but=but)

    def keep(self, write: Write, measurement: Measurement) -> None:
        write.measurements[measurement.source] = measurement
        measurement.state = None
        write.window = write.window or measurement.window
        if measurement.partitions is not None:
            facts = self._state.datasets[write.dataset]
            facts.partitions, measurement.partitions = measurement.partitions, None
            self._state.datasets.save(facts.name, facts)
        fill_from_past(self._history.dataset_of(write), write, self._catalog)

    def _watch_errors(self, dataset: Name, write: Write) -> None:
        """One error is bad luck. A check that keeps erroring guards nothing."""
        known, errors = self._state.breaches.get((dataset, _ERRORING_KEY)), write.errors
        if known is not None:
            if not errors and known.finding.source in write.measurements:
                self._incidents.breaches.clear(known)
            return
        if not errors or is_no_table(dataset, self._catalog):
            return
        error, recent = errors[0], self._history.recent(dataset)
        erring = [other for other in recent if any(e.key == error.key for e in other.errors)]
        if len(erring) >= thresholds.ERRORS_TO_REPORT:
            detail = f"{error.check} has erred on {len(erring)} writes: {error.detail}"
            finding = Finding(ERRORING, Status.CRITICAL, detail=detail, source=error.source)
            self._incidents.breaches.open(Breach(dataset, finding, self._state.now))
