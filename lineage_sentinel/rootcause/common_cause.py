"""Many late roots with one cause: the same error, or a scheduler or warehouse gone silent."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache, lru_cache
from itertools import chain, islice

from lineage_sentinel.lineage.schedule import durations
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.facts import JobFacts, RunOutcome
from lineage_sentinel.model.incidents import CommonCause, CommonKind
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH
from lineage_sentinel.rootcause.job_progress import JobProgress
from lineage_sentinel.rootcause.thresholds import FAIL_TOGETHER_WITHIN, LEAST_SILENCE

_IDS_AND_NUMBERS = re.compile(r"\b[0-9a-f-]{8,}\b|\d+")
_Sighting = tuple[datetime, CommonCause]


class CommonCauses(UsesSnapshot):
    """As of one moment. `roots` are all the datasets whose jobs are blamed for lateness then.

    Jobs are counted only until there are enough.
    """

    def __init__(self, snapshot: Snapshot, progress: JobProgress, roots: Iterable[Name]) -> None:
        super().__init__(snapshot)
        self._enough = snapshot.catalog.rules.common_cause
        self._progress = progress
        self._failures = _Tally(self._each_failure())
        self._silent_roots = _Tally(self._each_silence(roots))
        self._last_event = cache(self._last_event_in)
        self._last_write = cache(self._last_write_in)

    def of(self, root: Name) -> CommonCause | None:
        """The cause that a root shares with enough others."""
        job = self._graph.producer(root)
        if job is not None and (failure := _last_failure(job)):
            at, cause = failure
            times = self._failures.times_of(cause)
            together = (other for other in times if abs(other - at) <= FAIL_TOGETHER_WITHIN)
            return cause if self._is_enough(together) else None
        silence = self._silence(root)
        is_shared = silence and self._is_enough(self._silent_roots.times_of(silence))
        return silence if is_shared else None

    def still_explains(self, root: Name, cause: CommonCause) -> bool:
        """Once jobs have failed together, it no longer matters when each was last tried."""
        job = self._graph.producer(root)
        if job is None or (failure := _last_failure(job)) is None:
            return self._silence(root) == cause
        return failure[1] == cause and self._is_enough(self._failures.times_of(cause))

    def _is_enough(self, times: Iterator[datetime]) -> bool:
        return len(list(islice(times, self._enough))) == self._enough

    def _silence(self, root: Name) -> CommonCause | None:
        job, now = self._graph.producer(root), self._state.now
        missed_since = min(self._news_due(job) or now, now - LEAST_SILENCE)
        if job is not None and self._last_event(job.key.namespace) <= missed_since:
            return CommonCause(CommonKind.SILENT_SCHEDULER, job.key.namespace)
        if self._last_write(root.namespace) <= missed_since:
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

    def _each_silence(self, roots: Iterable[Name]) -> Iterator[_Sighting]:
        """With jobs that are overdue but not yet blamed, so that the first does not page alone."""
        now, graph = self._state.now, self._graph
        overdue = (
            outputs[0]
            for job in self._state.jobs.values()
            if now - DAY < (self._news_due(job) or now) < now and (outputs := graph.outputs(job))
        )
        counted = set()
        for root in chain(roots, (name for name in overdue if not self._progress.awaited(name))):
            silence = self._silence(root)
            if silence and (graph.maker(root), silence) not in counted:
                counted.add((graph.maker(root), silence))
                yield now, silence

    def _each_failure(self) -> Iterator[_Sighting]:
        failed = RunOutcome.FAILED
        for job in self._state.jobs.values():
            if job.tries and job.tries[-1].outcome is failed and job.outputs:
                yield from filter(None, [_last_failure(job)])

    def _last_event_in(self, namespace: str) -> datetime:
        jobs = self._state.jobs.values()
        return max((job.seen for job in jobs if job.key.namespace == namespace), default=EPOCH)

    def _last_write_in(self, namespace: str) -> datetime:
        canonical, last = self._graph.canonical, EPOCH
        for facts in self._state.datasets.values():
            if (facts.fresh_at or EPOCH) > last and canonical(facts.name).namespace == namespace:
                last = facts.fresh_at or EPOCH
        return last


class _Tally:
    """Reads its sightings no further than anyone has asked for, and only once."""

    def __init__(self, sightings: Iterator[_Sighting]) -> None:
        self._sightings = sightings
        self._times: dict[CommonCause, list[datetime]] = defaultdict(list)

    def times_of(self, wanted: CommonCause) -> Iterator[datetime]:
        yield from self._times[wanted]
        for at, cause in self._sightings:
            self._times[cause].append(at)
            if cause == wanted:
                yield at


def _last_failure(job: JobFacts) -> _Sighting | None:
    last = job.tries[-1] if job.tries else None
    if last is None or last.outcome is not RunOutcome.FAILED or not last.error:
        return None
    own_names = job.name.name, *(output.dataset.name for output in job.outputs)
    return last.ended or last.started, _same_error(last.error, own_names)


@lru_cache(maxsize=8192)
def _same_error(error: str, own_names: tuple[str, ...]) -> CommonCause:
    """Less the numbers, ids and own names that differ between jobs."""
    for name in own_names:
        if (short := name.rpartition(".")[2]) in error:
            error = re.sub(rf"(?<!\w)({re.escape(name)}|{re.escape(short)})(?!\w)", "…", error)
    return CommonCause(CommonKind.SAME_ERROR, _IDS_AND_NUMBERS.sub("…", error))
