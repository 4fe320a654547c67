"""Turns the measurements that a write has into findings, breaches and quarantines."""

from collections.abc import Callable
from datetime import datetime

from lineage_sentinel.checks.classes import ERRORING
from lineage_sentinel.checks.judge import judge
from lineage_sentinel.checks.learning import learn_pending
from lineage_sentinel.checks.requests import confirmation_for, request_for
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.engine.shadow import on_trial
from lineage_sentinel.engine.trusted import TrustedViews
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import extent_of
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Breach, DigestItem
from lineage_sentinel.model.log import Measured
from lineage_sentinel.model.measurements import TRUSTED, Measurement, MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.quarantine.holds import TESTS_WAIT, errors_of

REVIEW = "review copies"
_ERRORS_TO_REPORT = 3
_ERRORING_KEY = Finding(ERRORING, Status.ERROR).key


class Judging:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._state = parts.state
        self._catalog = parts.catalog
        self._write_history = parts.write_history
        self.listeners: list[Callable[[Name, Write], None]] = []
        self.trusted = TrustedViews(parts, self.ask)

    def request(self, write: Write) -> None:
        """Ask for what the checks of a write that has just landed need."""
        dataset = self._write_history.dataset_of(write)
        self.learn(dataset, but=write)
        if not self._state.head.live:
            return
        request = request_for(dataset, write, self._catalog)
        if request := self.trusted.prepare(dataset, write, request):
            self.ask(write, request)
            if request.trusted:
                self._state.timers.set(Timer(REVIEW, dataset), self._state.now + TESTS_WAIT)

    def ask(self, write: Write, request: MeasureRequest) -> None:
        request.id = self._state.next_id("request")
        if request.trusted is None or request.trusted.action == "stage":
            write.awaiting.append(request.id)
        self._state.writes.save(write)
        self._state.effects.requests.append(request)

    def measured(self, answer: Measured) -> None:
        write = self._state.writes.get(answer.write)
        if write is None:
            return
        if answer.request not in write.awaiting:
            self._settled(write, answer.measurements)
            return
        write.awaiting.remove(answer.request)
        was_copied = any(one.source == TRUSTED for one in answer.measurements)
        if reads.is_overtaken(write, self._write_history) or (was_copied and write.awaiting):
            write.superseded = not write.awaiting
        else:
            for measurement in answer.measurements:
                self._keep(write, measurement)
        self.judge(write)

    def judge(self, write: Write) -> None:
        parts, dataset = self._parts, self._write_history.dataset_of(write)
        before = write.findings
        write.findings = on_trial(dataset, judge(dataset, write, self._catalog), self._state)
        for finding in write.findings:
            if finding.in_contract and finding not in before:
                self._state.effects.count(finding.check, finding.status)
        self._state.writes.save(write)
        if self._state.head.live and (request := confirmation_for(dataset, write, self._catalog)):
            self.ask(write, request)
        parts.board.judged(write, before)
        parts.quarantine.judged(write)
        for finding in write.findings:
            if finding.in_contract and finding.status in (Status.WARN, Status.ERROR):
                self._state.digest_items.save(
                    (dataset, finding.key), DigestItem(dataset, finding, write.at)
                )
        self._watch_errors(dataset, write)
        self.trusted.review(dataset)
        for listener in self.listeners:
            listener(dataset, write)

    def learn(self, dataset: Name, but: Write | None = None) -> None:
        blamed = self._parts.board.is_blamed(dataset)
        learn_pending(dataset, self._parts.snapshot, blamed=blamed, but=but)

    def imply(self, name: Name, at: datetime, like: Write | None) -> Write:
        """A write that no run reported. It stands for the same rows as the one that it follows."""
        self.learn(self._parts.graph.canonical(name))
        write = Write(self._state.next_id("write"), name, at, at)
        if like is not None and (like.job is not None or like.reads):
            extent = extent_of(like, self._catalog)
            write.started, write.reads, write.nominal = like.started, like.reads, like.slot
            write.window = extent.window
            write.mode = None if extent.is_assumed else extent.mode
        self._write_history.add(write)
        return write

    def _keep(self, write: Write, measurement: Measurement) -> None:
        write.measurements[measurement.source] = measurement
        if write.window is None and measurement.window is not None:
            write.window = measurement.window
        if measurement.partitions is not None:
            facts = self._state.datasets[write.dataset]
            facts.partitions, measurement.partitions = measurement.partitions, None
            self._state.datasets.save(facts.name, facts)

    def _settled(self, write: Write, measurements: list[Measurement]) -> None:
        dataset = self._write_history.dataset_of(write)
        for one in measurements:
            if one.source == TRUSTED and one.error:
                finding = Finding(TRUSTED, Status.ERROR, detail=one.error, source=TRUSTED)
                self._state.digest_items.save(
                    (dataset, finding.key), DigestItem(dataset, finding, one.at)
                )
                self.trusted.failed(dataset, write, one)
                self._state.timers.set(Timer(REVIEW, dataset), self._state.now + TESTS_WAIT)

    def _watch_errors(self, dataset: Name, write: Write) -> None:
        """One error is bad luck. A check that keeps erroring guards nothing."""
        breaches = self._parts.board.breaches
        known = self._state.breaches.get((dataset, _ERRORING_KEY))
        errors = errors_of(write)
        if not errors:
            if known and known.finding.source in write.measurements:
                breaches.clear(known)
            return
        streak = [
            one for one in self._write_history.recent(dataset) if _has_error(one, errors[0].key)
        ]
        if known is None and len(streak) >= _ERRORS_TO_REPORT:
            detail = f"{errors[0].check} has erred on {len(streak)} writes: {errors[0].detail}"
            finding = Finding(ERRORING, Status.CRITICAL, detail=detail, source=errors[0].source)
            breaches.open(Breach(dataset, finding, self._state.now))


def _has_error(write: Write, key: str) -> bool:
    return any(one.key == key for one in errors_of(write))
