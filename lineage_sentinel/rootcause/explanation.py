"""What a search for a breach's roots is given, and what it comes back with."""

from dataclasses import dataclass, field
from functools import cache, cached_property

from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.job_progress import JobProgress


class RootSearch:
    """A snapshot, and what is worked out from it once for breaches that are explained together."""

    def __init__(self, snapshot: Snapshot, progress: JobProgress) -> None:
        self.snapshot = snapshot
        self.progress = progress
        self.awaited = cache(progress.awaited)
        self.job_status = cache(progress.status_at)

    @cached_property
    def split_by(self) -> dict[Name, str]:
        """The datasets that a person has made roots, and who did. No search goes above them."""
        return {
            incident.root.dataset: incident.split_by
            for incident in self.snapshot.state.incidents.live.values()
            if incident.split_by and incident.root_faults
        }

    def vouched_by(self, write: Write | None) -> str | None:
        """Who released it, accepted its level, or resolved its incident.

        It is then blamed for nothing below it, so a table that still fails is a root of its own.
        """
        return None if write is None else write.released_by or self._resolved_by.get(write.id)

    @cached_property
    def _resolved_by(self) -> dict[int, str]:
        return {
            write: incident.resolved_by
            for incident in self.snapshot.state.incidents.live.values()
            if incident.resolved_by
            for write in incident.bad_writes
        }


@dataclass
class Explanation:
    causes: list[Cause] = field(default_factory=list)
    outstanding: bool = False  # a run, test or measurement that could change this is under way
    visited: set[Name] = field(default_factory=set)  # news of these could change it
    unmeasured: list[Read] = field(default_factory=list)  # worth probing, nearest first


def own_cause(breach: Breach, reason: str) -> Cause:
    """The breached dataset is the root."""
    chain = [Evidence(breach.dataset, describe(breach.finding))]
    since = breach.since
    return Cause(breach.dataset, breach.finding, since, since, reason, breach.write, chain)
