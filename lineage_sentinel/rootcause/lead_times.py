"""Until when nothing upstream can make a dataset late, so that it needs no forecast."""

from datetime import datetime, timedelta
from typing import NamedTuple

from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import END_OF_TIME, EPOCH
from lineage_sentinel.rootcause.job_progress import JobProgress


class LeadTime(NamedTuple):
    """Of all that lies upstream, awaited or not. So no `Outlook` of the dataset is worse."""

    longest: timedelta  # of the paths to it, if each job ran at its best
    may_stall_from: datetime  # no job on any of them is stalled before this


_NOTHING_TO_RUN = LeadTime(timedelta(0), END_OF_TIME)
_UNKNOWN = LeadTime(timedelta(0), EPOCH)


class LeadTimes(UsesSnapshot):
    """Each is kept until the lineage changes, or a job upstream makes another attempt."""

    def __init__(self, snapshot: Snapshot, progress: JobProgress) -> None:
        super().__init__(snapshot)
        self._progress = progress
        self._version: tuple[int, int] | None = None
        self._known: dict[Name, LeadTime] = {}
        self._rest_on: dict[Name, set[Name]] = {}  # known datasets, by their job and each input

    def in_doubt_from(self, dataset: Name, due: datetime) -> datetime:
        """When its deadline first needs a forecast, unless a job stalls before then."""
        if (version := (self._graph.version, self._graph.writers_version)) != self._version:
            self._version, self._known, self._rest_on = version, {}, {}
        lead, now = self._known.get(dataset) or self._work_out(dataset), self._state.now
        return now if lead.may_stall_from <= now else due - lead.longest

    def job_tried(self, job: JobFacts) -> None:
        stale = list(self._rest_on.pop(job.key, ()))
        for dataset in stale:
            self._known.pop(dataset, None)
            stale += self._rest_on.pop(dataset, ())

    def _work_out(self, dataset: Name) -> LeadTime:
        known, entered, stack = self._known, set[Name](), [dataset]
        while stack:
            name = stack[-1]
            if name in known:
                stack.pop()
            elif name in entered:
                known[name] = self._after_its_inputs(name)
            else:
                entered.add(name)
                stack += self._graph.parents_of_all([name]) - entered
        return known[dataset]

    def _after_its_inputs(self, dataset: Name) -> LeadTime:
        longest, stall = _NOTHING_TO_RUN
        for parent in self._graph.parents_of_all([dataset]):
            self._rest_on.setdefault(parent, set()).add(dataset)
            lead = self._known.get(parent, _UNKNOWN)  # one that is still missing closes a cycle
            longest, stall = max(longest, lead.longest), min(stall, lead.may_stall_from)
        if self._graph.several_writers(dataset):
            return _UNKNOWN  # any of them may be its job by then
        if (job := self._graph.producer(dataset)) is None:
            return LeadTime(longest, stall)
        self._rest_on.setdefault(job.key, set()).add(dataset)
        progress = self._progress
        return LeadTime(longest + progress.best_time(job), min(stall, progress.may_stall_from(job)))
