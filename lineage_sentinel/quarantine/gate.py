"""Whether a downstream job may read a dataset now."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from lineage_sentinel.checks import freshness, sources
from lineage_sentinel.checks.registry import classes_covered
from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import extent_of, own_window
from lineage_sentinel.lineage.runs import attempts, intended_writes
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.events import Role
from lineage_sentinel.model.facts import JobFacts, RunAttempt
from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.measurements import TESTS
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH, Window, joined, show_time, show_window
from lineage_sentinel.model.writes import QuarantinedWrite, Write
from lineage_sentinel.quarantine.holds import TESTS_WAIT, Quarantine
from lineage_sentinel.rootcause.thresholds import CROWD

_RUNS_KNOWN_FOR = 7 * DAY


@dataclass
class GateDecision:
    is_open: bool
    reason: str
    pending: bool = False  # asking again soon may give another answer
    holds: list[QuarantinedWrite] = field(default_factory=list)
    last_good: Write | None = None


class Gate(UsesSnapshot):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._quarantine = Quarantine(snapshot)

    @property
    def _zone(self) -> tzinfo:
        return self._catalog.rules.zone

    def ask(
        self, dataset: Name, window: Window | None, run: str | None, now: datetime | None = None
    ) -> GateDecision:
        """A view is as good as the tables under it."""
        behind, now = reads.behind(dataset, self._graph), now or self._catalog.state.now
        tables = (n for n in behind if n == dataset or not sources.is_no_table(n, self._catalog))
        guarded = [name for name in tables if self.has_contract(name)]
        if not guarded:
            return GateDecision(True, f"{dataset} has no contract, so nothing checks it")
        refusals = [no for name in guarded for no in self._refusals(name, window, now)]
        if run is not None and not any(self._has_written(run, name, now) for name in behind):
            refusals.append(self.not_written_by(run))
        refusals.sort(key=lambda no: (not no.holds, no.pending))
        goods = [self._last_good(name) for name in guarded]
        return GateDecision(
            is_open=not refusals,
            reason=refusals[0].reason if refusals else self._why_open(guarded, window),
            pending=any(no.pending for no in refusals),  # a rewrite may yet lift a quarantine
            holds=[hold for no in refusals for hold in no.holds],
            last_good=min(filter(None, goods), key=lambda write: write.slot, default=None),
        )

    def not_written_by(self, run_id: str) -> GateDecision:
        run = self._runs.called(run_id)
        outcome = attempts(run)[-1].outcome if run else None
        if outcome is None:
            return GateDecision(False, f"run {run_id} has not reported a write of it yet", True)
        return GateDecision(False, f"run {run_id} has ended ({outcome}), and did not write it")

    def has_contract(self, dataset: Name) -> bool:
        tested = any(TESTS in write.measurements for write in self._history.recent(dataset))
        covered = classes_covered(self._catalog.contract(dataset), tested=tested)
        return bool(covered or self._quarantine.on(dataset))

    def _refusals(
        self, dataset: Name, window: Window | None, now: datetime
    ) -> Iterator[GateDecision]:
        if holds := self._holds_read(dataset, window):
            held = [part for hold in holds for part in hold.windows]
            shown = joined(held) if len(held) > CROWD else held
            days = ", ".join(show_window(part, self._zone) for part in shown)
            what = f"{dataset} is in quarantine" + (f" for {days}" if days else "")
            yield GateDecision(False, f"{what}: {describe(holds[-1].findings[0])}", holds=holds)
        for job, _ in self._graph.writers(dataset):
            for attempt in self._open_attempts(job):
                write = intended_writes(job, attempt, attempt.started, self._catalog).get(dataset)
                writing = own_window(write, self._catalog) if write else None
                if write and (window is None or writing is None or window.overlaps(writing)):
                    since = show_time(attempt.started, self._zone)
                    yield GateDecision(
                        False, f"{job.name} has been writing {dataset} since {since}", True
                    )
        if emptied := self._graph.facts(dataset).empty_since:
            since = show_time(emptied, self._zone)
            yield GateDecision(False, f"{dataset} was emptied {since}, and is not loaded yet", True)
        if why := self._why_unmeasured(dataset, now):
            yield GateDecision(False, f"{dataset} {why}", True)
        standing = self._standing(dataset, window)
        late = self._catalog.state.breaches.get((dataset, freshness.KEY))
        if window and not standing and late is not None and late.is_absence:
            days = show_window(window, self._zone)
            yield GateDecision(False, f"{dataset} is overdue, and has no write for {days}", True)
        for write in standing:
            which = f"the write of {dataset} at {show_time(write.at, self._zone)}"
            # The engine's clock can be a minute behind the reader's.
            may_come = write.awaiting or now < write.at + TESTS_WAIT
            if may_come and (why := self._quarantine.is_unjudged(write)):
                yield GateDecision(False, f"{which} is not judged yet: {why}", True)
            elif (errors := write.errors) and self._catalog.contract(dataset).hold_on != "never":
                yield GateDecision(False, f"{which} could not be checked: {describe(errors[0])}")

    def _why_unmeasured(self, dataset: Name, now: datetime) -> str | None:
        """Of a source whose last verdict is known to be out of date, or is about to be replaced."""
        watch = self._catalog.state.sources.get(dataset)
        if watch is None or not sources.is_watched(dataset, self._catalog):
            return None
        if self._catalog.contract(dataset).hold_on == "never":
            return None  # no verdict would shut the gate, so none is worth waiting for
        if watch.look is not None:
            return "is being checked"
        if watch.change is None or watch.write is None:
            return None
        since = show_time(watch.change.first_seen, self._zone)
        if sources.has_shrunk(watch.measured, watch.state):
            return f"has lost rows since {since}, and may be half loaded"
        # One that is loaded all day long would never be open.
        is_new = now < watch.change.first_seen + TESTS_WAIT
        return f"changed at {since}, and is not judged yet" if is_new else None

    def _holds_read(self, dataset: Name, window: Window | None) -> list[QuarantinedWrite]:
        holds = self._quarantine.on(dataset)
        apart = [hold.since for hold in holds if not hold.touches(window)]
        many = self._history.outlines([dataset], min(apart))[dataset] if len(apart) > CROWD else []
        known = {write.id: write for write in many}

        def is_anywhere(hold: QuarantinedWrite) -> bool:
            write = known.get(hold.write) or self._state.writes.get(hold.write)
            return write is None or not extent_of(write, self._catalog).mode.has_windows

        return [hold for hold in holds if hold.touches(window) or is_anywhere(hold)]

    def _open_attempts(self, job: JobFacts) -> list[RunAttempt]:
        """An attempt that never reported its end is over once a later one for its date began."""
        if job.role is Role.STREAM or not job.tries:
            return []
        latest = {attempt.nominal: attempt for attempt in job.tries}.values()
        recently = job.tries[-1].started - DAY / 2
        return [last for last in latest if last.outcome is None and last.started > recently]

    def _standing(self, dataset: Name, window: Window | None) -> list[Write]:
        """The writes whose verdicts count for this read."""
        seen = reads.visible_now(dataset, window, self._history)
        if window is None:
            # An old error should not shut the gate for good; a pending check still counts.
            return seen[:1] + list(filter(self._quarantine.is_unjudged, seen[1:]))

        def counts(write: Write) -> bool:
            if written := own_window(write, self._catalog):
                return window.overlaps(written)
            return write is seen[0] or bool(write.awaiting)

        return list(filter(counts, seen))

    def _has_written(self, run_id: str, dataset: Name, now: datetime) -> bool:
        """Itself, or through a run below it, as a DAG's run does through its tasks."""
        run = self._runs.called(run_id)
        family = {run_id, *(child.run_id for child in (self._runs.children(run) if run else ()))}
        if any(run_id in self._run_ids(write) for write in self._history.recent(dataset)):
            return True
        writes = self._history.since(dataset, now - _RUNS_KNOWN_FOR)
        return any(write.run_id in family or write.batch == run_id for write in writes)

    def _run_ids(self, write: Write) -> set[str | None]:
        """Of its run and the runs above that, which may have sent no event or ended long ago."""
        run = self._runs.called(write.run_id)
        if run is None and write.job and write.run_id:
            run = self._catalog.state.history.run_called(write.job, write.run_id)
        events = run.events if run else ()
        return {write.run_id}.union(*((said.parent_id, said.root_id) for said in events))

    def _why_open(self, guarded: list[Name], window: Window | None) -> str:
        writes = [write for name in guarded for write in self._standing(name, window)]
        scope = f" for {show_window(window, self._zone)}" if window else ""
        reasons = ["nothing that it would read is held" if writes else f"no write{scope} is known"]
        if any(map(self._quarantine.on, guarded)):
            reasons.append("its quarantine is for other windows")
        if told := [breach for write in writes for breach in write.breaches]:
            reasons = [f"it is not held, though it is in breach: {describe(told[0])}"]
        findings = (found for write in writes for found in write.findings if found.in_contract)
        no_verdict = Status.LEARNING, Status.SKIPPED
        if unproven := {finding.check for finding in findings if finding.status in no_verdict}:
            reasons.append(f"not judged by {', '.join(sorted(unproven))}")
        for name in guarded:
            watch = self._catalog.state.sources.get(name)
            if watch and watch.looked_at and (watch.change or watch.owed_since):
                since = show_time(watch.looked_at, self._zone)
                reasons.append(f"{name} may have changed since it was checked at {since}")
        if by := sorted({write.released_by for write in writes if write.released_by}):
            reasons.append(f"released by {', '.join(by)}")
        return "; ".join(reasons)

    def _last_good(self, dataset: Name) -> Write | None:
        """The newest data, which after a backfill is not that of the newest writes."""
        held = joined(window for hold in self._quarantine.on(dataset) for window in hold.windows)

        def is_good(write: Write) -> bool:
            window = own_window(write, self._catalog)
            is_spoiled = window is not None and any(map(window.overlaps, held))
            return not is_spoiled and self._quarantine.passed(write)

        recent = self._history.recent(dataset)
        good = list(filter(is_good, recent))
        newest = self._graph.facts(dataset).newest_slot or EPOCH
        if not good or max(write.slot for write in recent) < newest:
            good = list(filter(is_good, self._history.since(dataset)))
        return max(good, key=lambda write: (write.slot, write.at), default=None)
