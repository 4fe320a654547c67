"""Many late roots with one cause: the same error, or a scheduler or warehouse gone silent."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from lineage_sentinel.lineage.schedule import durations
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.facts import JobFacts, RunOutcome
from lineage_sentinel.model.incidents import CommonCause, CommonKind
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.thresholds import FAIL_TOGETHER_WITHIN, LEAST_SILENCE

_IDS_AND_NUMBERS = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")


class CommonCauses(UsesSnapshot):
    """As of one moment. `roots` are all the datasets whose jobs are blamed for lateness then."""

    def __init__(self, snapshot: Snapshot, progress: JobProgress, roots: set[Name]) -> None:
        super().__init__(snapshot)
        self._enough = snapshot.catalog.rules.common_cause
        self._progress = progress
        self._roots = roots

    def of(self, root: Name) -> CommonCause | None:
        """The cause that a root shares with enough others."""
        job = self._graph.producer(root)
        if job is not None and (failure := _last_failure(job)):
            at, cause = failure
            times = self._failure_times[cause]
            together = [other for other in times if abs(other - at) <= FAIL_TOGETHER_WITHIN]
            return cause if len(together) >= self._enough else None
        silence = self._silence(root)
        return silence if silence and self._silent_roots[silence] >= self._enough else None

    def still_explains(self, root: Name, cause: CommonCause) -> bool:
        """Once jobs have failed together, it no longer matters when each was last tried."""
        job = self._graph.producer(root)
        if job is None or (failure := _last_failure(job)) is None:
            return self._silence(root) == cause
        return failure[1] == cause and len(self._failure_times[cause]) >= self._enough

    def _silence(self, root: Name) -> CommonCause | None:
        job, now = self._graph.producer(root), self._state.now
        missed_since = min(self._news_due(job) or now, now - LEAST_SILENCE)
        if job is not None and self._last_event[job.key.namespace] <= missed_since:
            return CommonCause(CommonKind.SILENT_SCHEDULER, job.key.namespace)
        if self._last_write.get(root.namespace, EPOCH) <= missed_since:
            return CommonCause(CommonKind.SILENT_WAREHOUSE, root.namespace)
        return None

    def _news_due(self, job: JobFacts | None) -> datetime | None:
        """When its run should have ended, or its next should have begun."""
        if job is None:
            return None
        if job.tries and job.tries[-1].outcome is None:
            return job.tries[-1].started + max(durations(job), default=LEAST_SILENCE)
        expected = self._progress.next_start(job)
        return expected[0] if expected else None

    @cached_property
    def _silent_roots(self) -> Counter[CommonCause | None]:
        """With jobs that are overdue but not yet blamed, so that the first does not page alone."""
        now, graph = self._state.now, self._graph
        overdue = (
            outputs[0]
            for job in self._state.jobs.values()
            if now - DAY < (self._news_due(job) or now) < now and (outputs := graph.outputs(job))
        )
        roots = self._roots | {name for name in overdue if not self._progress.awaited(name)}
        by_job = {graph.maker(root): root for root in roots}
        return Counter(map(self._silence, by_job.values()))

    @cached_property
    def _failure_times(self) -> dict[CommonCause, list[datetime]]:
        times: dict[CommonCause, list[datetime]] = {}
        for job in self._state.jobs.values():
            if job.outputs and (failure := _last_failure(job)):
                times.setdefault(failure[1], []).append(failure[0])
        return times

    @cached_property
    def _last_event(self) -> dict[str, datetime]:
        return _latest((job.key.namespace, job.seen) for job in self._state.jobs.values())

    @cached_property
    def _last_write(self) -> dict[str, datetime]:
        return _latest(
            (self._graph.canonical(facts.name).namespace, facts.fresh_at or EPOCH)
            for facts in self._state.datasets.values()
        )


def _last_failure(job: JobFacts) -> tuple[datetime, CommonCause] | None:
    """Its last attempt's error, less the numbers, ids and own names that differ between jobs."""
    last = job.tries[-1] if job.tries else None
    if last is None or last.outcome is not RunOutcome.FAILED or not last.error:
        return None
    error = last.error
    for name in (job.name.name, *(output.dataset.name for output in job.outputs)):
        own = rf"(?<!\w)({re.escape(name)}|{re.escape(name.rpartition('.')[2])})(?!\w)"
        error = re.sub(own, "…", error)
    cause = CommonCause(CommonKind.SAME_ERROR, _IDS_AND_NUMBERS.sub("…", error))
    return last.ended or last.started, cause


def _latest(times: Iterable[tuple[str, datetime]]) -> dict[str, datetime]:
    return dict(sorted(times, key=lambda pair: pair[1]))
