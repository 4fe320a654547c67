"""A job whose retries are used up breaches at its outputs, with or without a contract."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lineage_sentinel.checks.registry import RUN
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.reads import own_window
from lineage_sentinel.lineage.runs import intended_writes
from lineage_sentinel.lineage.schedule import gave_up_at, is_retry
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.facts import JobFacts, RunAttempt, RunOutcome
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write

RETRIES = "retries"
_KEY = Finding(RUN, Status.CRITICAL).key


@dataclass
class Failures(UsesSnapshot):
    _breaches: Breaches

    @property
    def timers(self) -> dict[str, Callable[[Any], None]]:
        return {RETRIES: self.used_up}

    def tried(self, job: JobFacts, attempt: RunAttempt) -> None:
        timer = Timer(RETRIES, job.key)
        if attempt.outcome is RunOutcome.FAILED or timer in self._state.timers:
            due = (gave_up_at(job, failed) for failed in self._unretried(job))
            self._state.timers.set(timer, min(due, default=None))

    def used_up(self, key: Name) -> None:
        job, now = self._state.jobs[key], self._state.now
        later = []
        for failed in self._unretried(job):
            if gave_up_at(job, failed) <= now:
                self._breach(job, failed)
            else:
                later.append(gave_up_at(job, failed))
        self._state.timers.set(Timer(RETRIES, key), min(later, default=None))

    def landed(self, write: Write) -> None:
        breach = self._state.breaches.get((self._history.dataset_of(write), _KEY))
        if breach and reads.is_as_recent(write, breach.since, breach.slot, self._catalog):
            self._breaches.clear(breach)

    def _unretried(self, job: JobFacts) -> list[RunAttempt]:
        return [
            attempt
            for index, attempt in enumerate(job.tries)
            if attempt.outcome is RunOutcome.FAILED
            and not attempt.reported
            and not any(is_retry(later, attempt) for later in job.tries[index + 1 :])
        ]

    def _breach(self, job: JobFacts, failed: RunAttempt) -> None:
        failed.reported = True
        self._state.jobs.save(job.key, job)
        at = failed.ended or failed.started
        detail = f"{job.name} failed and will not be retried"
        finding = Finding(RUN, Status.CRITICAL, Fault.FAILED)
        finding.detail = f"{detail}: {failed.error}" if failed.error else detail
        for dataset, unmade in intended_writes(job, failed, at, self._catalog).items():
            later = (write for write in self._history.recent(dataset) if write.at > at)
            if all(write.slot != unmade.slot for write in later):
                window = own_window(unmade, self._catalog)
                breach = Breach(dataset, finding, at, unmade.slot, window=window)
                self._breaches.open(breach, delay_page=True)
