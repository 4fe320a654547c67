"""Tables that a failure has left unbuilt, and when a T0 consumer has waited too long for one."""

from dataclasses import dataclass
from datetime import datetime

from lineage_sentinel.alerting.severity import is_awaited_by_a_customer
from lineage_sentinel.checks.registry import RUN
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.lineage.graph import reachable
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.runs import intended_writes
from lineage_sentinel.lineage.schedule import cadence
from lineage_sentinel.lineage.shares import share_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.lineage.updater import freshens
from lineage_sentinel.model.facts import JobFacts, RunAttempt
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import WHOLE
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.job_progress import JobPhase, JobProgress
from lineage_sentinel.rootcause.thresholds import BLOCKED_AFTER
from lineage_sentinel.rootcause.unbuilt import FAILED_RUN

BLOCKED = "blocked"


@dataclass
class BlockedConsumers(UsesSnapshot):
    _progress: JobProgress
    _breaches: Breaches

    def breach_for(self, unmade: Write, detail: str, *, is_owed: bool = True) -> Breach:
        """Of a write that was never made. Nobody waits for one that only redoes older data."""
        dataset = self._history.dataset_of(unmade)
        finding = Finding(RUN, Status.CRITICAL, Fault.FAILED, detail=detail)
        window = own_window(unmade, self._catalog)
        breach = Breach(dataset, finding, unmade.at, unmade.slot, window=window)
        if (share := share_of(unmade, self._catalog)) != WHOLE:
            breach.shares = [share]
        newest = self._graph.facts(dataset).newest_slot
        is_new = freshens(unmade, self._catalog.window(unmade), newest)
        if is_owed and (is_new or (breach.shares and unmade.slot == newest)):
            breach.unbuilt_since = unmade.at
        return breach

    def open(self, breach: Breach, *, delay_page: bool) -> None:
        """A job that fails again and again does not start the wait anew."""
        if old := self._state.breaches.get(breach.key):
            breach.unbuilt_since = old.unbuilt_since or breach.unbuilt_since
            breach.shares = list(dict.fromkeys((*old.shares, *breach.shares)))
        self._breaches.open(breach, delay_page=delay_page)
        if breach.unbuilt_since is not None:
            due = max(breach.unbuilt_since + BLOCKED_AFTER, self._state.now)
            self._state.timers.set(Timer(BLOCKED, breach.dataset), due)

    def waited(self, dataset: Name) -> None:
        """From now on its breach may be a P1, as may a table that waits for it outside a build."""
        breach = self._state.breaches.get((self._graph.canonical(dataset), FAILED_RUN))
        if breach is None or breach.unbuilt_since is None:
            return
        self._breaches.reconsider([breach])
        if self._catalog.tier(breach.dataset) is not Tier.T0:
            return
        looks = []
        for table, job in self._waiting_below(breach.dataset, breach.unbuilt_since):
            due = self._due(job, breach.dataset, breach.unbuilt_since)
            if due is None:
                continue
            if due + BLOCKED_AFTER > self._state.now:
                looks.append(due + BLOCKED_AFTER)
            elif self._is_under_way(job):
                looks.append(self._state.now + BLOCKED_AFTER)
            else:
                self._breach_below(table, job, breach, due)
        self._state.timers.set(Timer(BLOCKED, dataset), min(looks, default=None))

    def next_start(self, job: JobFacts) -> datetime | None:
        """By its schedule. In its first week, a weekday that it has not run on is no day off."""
        expected, runs = self._progress.next_start(job), job.successes
        if expected is None:
            return None
        is_new = cadence(job) == DAY and runs[-1].started - runs[0].started < 6.5 * DAY
        return min(expected[0], runs[-1].started + DAY) if is_new else expected[0]

    def _waiting_below(self, failed: Name, since: datetime) -> list[tuple[Name, JobFacts]]:
        """Customers' tables, where no job on the way has run since, or has a breach of its own."""

        def waiting(dataset: Name) -> list[Name]:
            return [
                child
                for child in self._graph.children(dataset)
                if self._catalog.tier(child) is Tier.T0 and self._is_waiting(child, since)
            ]

        return [
            (table, job)
            for table in reachable([failed], waiting)[1:]
            if (job := self._graph.producer(table))
            and not self._graph.facts(table).is_view
            and is_awaited_by_a_customer(table, self._snapshot)
        ]

    def _is_waiting(self, dataset: Name, since: datetime) -> bool:
        if self._graph.facts(dataset).is_view:
            return True
        breach = self._state.breaches.get((dataset, FAILED_RUN))
        has_run = any(write.job and write.at > since for write in self._history.recent(dataset))
        return not has_run and not (breach and breach.unbuilt_since)

    def _due(self, job: JobFacts, failed: Name, since: datetime) -> datetime | None:
        """When it would have landed: as long after the failed job as last time, or on schedule."""
        landed = job.successes[-1].ended if job.successes else None
        if landed is None:
            return None
        period = cadence(job) or DAY
        expected = self.next_start(job)
        due = expected + job.successes[-1].duration if expected else landed + period
        if due < since - period:
            return None  # it had stopped running before
        supplier = self._graph.producer(failed)
        if not expected and supplier and self._is_set_off_by(job, supplier):
            due = min(due, since + (landed - (supplier.successes[-1].ended or landed)))
        return max(due, since)

    def _is_set_off_by(self, job: JobFacts, supplier: JobFacts) -> bool:
        """It follows each run of the supplier, and no build says when the two belong together."""
        lineups = (lineup for known in self._state.lineups.values() for lineup in known)
        if not supplier.successes or any({job.key, supplier.key} <= set(x.jobs) for x in lineups):
            return False
        followed = supplier.successes[-1].started <= job.successes[-1].started
        return followed and (cadence(supplier) or DAY) > (cadence(job) or DAY) / 2

    def _is_under_way(self, job: JobFacts) -> bool:
        status = self._progress.status(job)
        return status.phase is JobPhase.RUNNING and self._state.now < status.moving_until

    def _breach_below(self, table: Name, job: JobFacts, failure: Breach, due: datetime) -> None:
        unmade = intended_writes(job, RunAttempt(0, 0, due), due, self._catalog)[table]
        breach = self.breach_for(unmade, f"{job.name} has not run since {failure.dataset} failed")
        # With no slot it adds nothing to the plan, which has all that lies below the failure.
        breach.slot = breach.window = None
        breach.stopped_by = failure.stopped_by or [failure.key]
        self.open(breach, delay_page=False)
