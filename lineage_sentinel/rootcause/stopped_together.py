"""Late roots that one loader, or one build, has stopped bringing. Two are enough."""

from datetime import datetime

from lineage_sentinel.checks import freshness
from lineage_sentinel.lineage.schedule import cadence, current_attempt
from lineage_sentinel.lineage.snapshot import Snapshot, UsesSnapshot
from lineage_sentinel.model.facts import JobFacts, RunOutcome
from lineage_sentinel.model.incidents import CommonCause, CommonKind, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, EPOCH, show_time
from lineage_sentinel.rootcause.thresholds import PERIODS_UNTIL_REPLACED, STOP_TOGETHER_WITHIN

KINDS = (CommonKind.STOPPED_LOADER, CommonKind.STOPPED_BUILD)


class StoppedTogether(UsesSnapshot):
    """As of one moment."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._builds: dict[Name, set[str]] = {}

    def unite(
        self, new: set[Name], shared: dict[Name, CommonCause | None], late: list[Incident]
    ) -> None:
        """Adds to `shared`, which has the late roots. Only one that has just turned late joins
        others, so that those which a recovery has left behind stay apart."""
        closed: set[Name] = set()
        for incident in late:
            if cause := incident.common_cause:
                roots = {fault.dataset for fault in incident.root_faults} if new else set()
                roots.update(filter(incident.is_broken_at, () if new else shared))
                if cause.kind in KINDS:
                    shared.update(dict.fromkeys(roots, cause))
                if new and (cause.kind not in KINDS or has_recovered_in_part(incident)):
                    closed |= roots
        pending = [root for root in sorted(new - closed) if not _is_ours(shared[root])]
        brought_by: dict[str, list[Name]] = {}
        for root in shared.keys() - closed if pending else ():
            for bringer in self._bringers(root):
                brought_by.setdefault(bringer, []).append(root)
        for root in pending:
            if _is_ours(shared[root]):
                continue
            others = sorted({other for one in self._bringers(root) for other in brought_by[one]})
            joined = (shared[o] for o in others if _is_ours(shared[o]) and self.are_mates(root, o))
            if cause := next(joined, None):
                shared[root] = cause
            elif shared[root] is None:
                mates = [o for o in others if shared[o] is None and self.are_mates(root, o)]
                if mates:
                    shared.update(dict.fromkeys([root, *mates], self._cause([root, *mates])))

    def are_mates(self, one: Name, other: Name) -> bool:
        ours, theirs = self._graph.producer(one), self._graph.producer(other)
        if ours and theirs:
            return ours is not theirs and bool(self._builds_of(ours) & self._builds_of(theirs))
        loader = self._loader(one)
        if ours or theirs or one == other or loader is None or loader != self._loader(other):
            return False
        # A table that has been dead for a week must not take the page of today's outage.
        last, stopped = max(map(self._last, (one, other))), min(map(self._stopped, (one, other)))
        return last <= stopped + STOP_TOGETHER_WITHIN

    def _bringers(self, root: Name) -> set[str]:
        """Its builds, or its loader. Mates have one in common."""
        job = self._graph.producer(root)
        return self._builds_of(job) if job else set(filter(None, [self._loader(root)]))

    def _cause(self, roots: list[Name]) -> CommonCause:
        """With its time, so that another outage of the same loader is another cause."""
        last = max(map(self._last, roots))
        since = f" since {show_time(last, self._catalog.rules.zone)}" if last > EPOCH else ""
        if job := self._graph.producer(roots[0]):
            return CommonCause(CommonKind.STOPPED_BUILD, f"{job.key.namespace}{since}")
        return CommonCause(CommonKind.STOPPED_LOADER, f"{self._loader(roots[0])}{since}")

    def _loader(self, source: Name) -> str | None:
        if stated := self._catalog.contract(source).loader:
            return stated
        place = source.name.rpartition("/" if "/" in source.name else ".")[0]
        return f"the loader of {place} in {source.namespace}" if place else None

    def _last(self, root: Name) -> datetime:
        return self._graph.facts(root).fresh_at or EPOCH

    def _stopped(self, source: Name) -> datetime:
        """From when the landing that it has missed could have come."""
        breach = self._state.breaches.get((source, freshness.KEY))
        return breach.window.start if breach and breach.window else self._state.now

    def _builds_of(self, job: JobFacts) -> set[str]:
        """Those that ran it in its last period. None if it has a trouble of its own."""
        if job.key not in self._builds:
            last, found = current_attempt(job), set()
            if last is not None and last.outcome is RunOutcome.COMPLETE:
                since = last.started - PERIODS_UNTIL_REPLACED * (cadence(job) or DAY)
                runs = (self._state.runs.get(t.run) for t in job.tries if t.started >= since)
                found = {e.parent_id for run in runs if run for e in run.events if e.parent_id}
            self._builds[job.key] = found
        return self._builds[job.key]


def has_recovered_in_part(incident: Incident) -> bool:
    broken = {fault.dataset for fault in incident.root_faults}
    return incident.eased_at is not None or not broken.issuperset(incident.roots)


def _is_ours(cause: CommonCause | None) -> bool:
    return cause is not None and cause.kind in KINDS
