"""A job whose retries are used up breaches at its outputs, with or without a contract."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lineage_sentinel.engine.blocked import BLOCKED, BlockedConsumers
from lineage_sentinel.engine.builds import BUILD, Builds
from lineage_sentinel.events.producers import traits_of
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.run_reading import failed_before_it
from lineage_sentinel.lineage.runs import intended_writes
from lineage_sentinel.lineage.schedule import gave_up_at, is_retry
from lineage_sentinel.lineage.shares import repairs, share_of
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.facts import JobFacts, Run, RunAttempt, RunOutcome
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import WHOLE
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.unbuilt import FAILED_RUN

RETRIES = "retries"


@dataclass
class Failures(UsesSnapshot):
    _breaches: Breaches

    def __post_init__(self) -> None:
        super().__post_init__()
        progress = JobProgress(self._snapshot)
        self._blocked = BlockedConsumers(self._snapshot, progress, self._breaches)
        self._builds = Builds(self._snapshot, self._blocked)

    @property
    def timers(self) -> dict[str, Callable[[Any], None]]:
        return {RETRIES: self.used_up, BLOCKED: self._blocked.waited, BUILD: self._builds.heard_out}

    def build_ended(self, build: Run) -> None:
        """A dbt invocation or a DAG run. What it says of its jobs has been applied."""
        for job in (self._state.jobs[child.job] for child in self._runs.children(build)):
            # What they stopped needs their breaches now, even if their timers wait out a downtime.
            if job.outputs and any(failed.last for failed in self._unretried(job)):
                self.used_up(job.key)
        self._builds.ended(build)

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
        dataset, breaches = self._history.dataset_of(write), self._state.breaches
        breach = breaches.get((dataset, FAILED_RUN))
        if breach and reads.is_as_recent(write, breach.since, breach.slot, self._catalog):
            self._breaches.made_up_for(breach, write)
        for name in reads.inputs_through_views(dataset, self._graph) if breaches else ():
            if self._graph.facts(name).empty_since:
                self._breaches.reconsider(breaches.on(name))  # it has now been read empty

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
        if above := failed_before_it(job, failed, self._snapshot):
            detail = f"{job.name} was skipped, after a failure at {above[0]}"
        elif failed.error:
            detail += f": {failed.error}"
        elif advice := traits_of(job.producer).error_advice:
            detail += f" ({advice})"
        for dataset, unmade in intended_writes(job, failed, at, self._catalog).items():
            share = share_of(unmade, self._catalog)
            later = (
                w for w in self._history.recent(dataset) if w.at > at and w.slot == unmade.slot
            )
            if not any(share == WHOLE or repairs(write, share, self._catalog) for write in later):
                breach = self._blocked.breach_for(unmade, detail)
                breach.stopped_by = [(name, FAILED_RUN) for name in above]
                self._blocked.open(breach, delay_page=True)
