"""Many roots with one cause: the same error, or a scheduler or warehouse gone silent."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from lineage_sentinel.lineage import schedule as rhythm
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.facts import JobFacts, RunOutcome
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH, MINUTE
from lineage_sentinel.rootcause.job_progress import JobProgress

FAIL_TOGETHER_WITHIN = 15 * MINUTE
LEAST_SILENCE = 30 * MINUTE
_SAME_ERROR = "many jobs fail with the same error: "
_VARYING = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")


class CommonCauses:
    """As of one moment. `roots` are all the datasets whose jobs are blamed for lateness then."""

    def __init__(self, catalog: Catalog, pace: JobProgress, roots: set[Name]) -> None:
        self._catalog = catalog
        self._graph = catalog.graph
        self._state = catalog.state
        self._pace = pace
        self._roots = roots

    def of(self, root: Name) -> str | None:
        """The cause that a root shares with enough others, in words that also identify it."""
        job, enough = self._graph.producer(root), self._catalog.rules.common_cause
        if job is not None and (failure := _failure(job)):
            at, error = failure
            alike = (
                1
                for when, same in self._failures
                if same == error and abs(when - at) <= FAIL_TOGETHER_WITHIN
            )
            return _SAME_ERROR + error if sum(alike) >= enough else None
        silence = self._silence(root)
        return silence if silence and self._silent_roots[silence] >= enough else None

    def still_explains(self, root: Name, words: str) -> bool:
        """Once jobs have failed together, it no longer matters when each was last tried."""
        job = self._graph.producer(root)
        if job is None or (failure := _failure(job)) is None:
            return self._silence(root) == words
        alike = sum(error == failure[1] for _, error in self._failures)
        return words == _SAME_ERROR + failure[1] and alike >= self._catalog.rules.common_cause

    def _silence(self, root: Name) -> str | None:
        job, now = self._graph.producer(root), self._state.now
        missed_since = min(self._due(job) or now, now - LEAST_SILENCE)
        if job is not None and self._last_event[job.key.namespace] <= missed_since:
            return f"the scheduler {job.key.namespace} has gone silent"
        if self._last_write.get(root.namespace, EPOCH) <= missed_since:
            return f"nothing is landing in {root.namespace}"
        return None

    def _due(self, job: JobFacts | None) -> datetime | None:
        if job is None:
            return None
        if job.tries and job.tries[-1].outcome is None:
            return job.tries[-1].started + (rhythm.durations(job) or [LEAST_SILENCE])[-1]
        expected = self._pace.next_start(job)
        return expected[0] if expected else None

    @cached_property
    def _silent_roots(self) -> Counter[str | None]:
        """With jobs that are overdue but not yet blamed, so that the first does not page alone."""
        now = self._state.now
        overdue = (
            outputs[0]
            for job in self._state.jobs.values()
            if now - DAY < (self._due(job) or now) < now and (outputs := self._graph.outputs(job))
        )
        roots = self._roots | {name for name in overdue if not self._pace.awaited(name)}
        jobs = {(job.key if (job := self._graph.producer(one)) else one): one for one in roots}
        return Counter(map(self._silence, jobs.values()))

    @cached_property
    def _failures(self) -> list[tuple[datetime, str]]:
        return [one for job in self._state.jobs.values() if job.outputs and (one := _failure(job))]

    @cached_property
    def _last_event(self) -> dict[str, datetime]:
        return _latest((job.key.namespace, job.seen) for job in self._state.jobs.values())

    @cached_property
    def _last_write(self) -> dict[str, datetime]:
        canonical, datasets = self._graph.canonical, self._state.datasets.values()
        return _latest((canonical(one.name).namespace, one.fresh_at or EPOCH) for one in datasets)


def _failure(job: JobFacts) -> tuple[datetime, str] | None:
    """The error of its last try, less the numbers, ids and own names that differ between jobs."""
    last = job.tries[-1] if job.tries else None
    if last is None or last.outcome is not RunOutcome.FAILED or not last.error:
        return None
    error = last.error
    for name in (job.name.name, *(output.dataset.name for output in job.outputs)):
        own = rf"(?<!\w)({re.escape(name)}|{re.escape(name.rpartition('.')[2])})(?!\w)"
        error = re.sub(own, "…", error)
    return last.ended or last.started, _VARYING.sub("…", error)


def _latest(times: Iterable[tuple[str, datetime]]) -> dict[str, datetime]:
    return dict(sorted(times, key=lambda pair: pair[1]))
