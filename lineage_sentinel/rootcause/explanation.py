"""What a search for a breach's roots is given, and what it comes back with."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause.evidence import Findings, findings_that_count
from lineage_sentinel.rootcause.job_progress import JobProgress

_Subject = TypeVar("_Subject", bound=Hashable)
_T = TypeVar("_T")


class RootSearch:
    """A snapshot, and what is worked out from it once for breaches that are explained together."""

    def __init__(self, snapshot: Snapshot, progress: JobProgress) -> None:
        self.snapshot = snapshot
        self.progress = progress
        self.awaited = cache(progress.awaited)
        self.job_status = cache(progress.status_at)
        self._findings: dict[tuple[Hashable, ...], Findings] = {}
        self._answers: dict[tuple[Hashable, ...], Any] = {}
        self._of_writes: dict[tuple[Hashable, ...], Any] = {}

    def once(self, question: Callable[[Snapshot, _Subject], _T], subject: _Subject) -> _T:
        """For what a thousand breaches of one table, or below one, would each ask."""
        if (question, subject) not in self._answers:
            self._answers[question, subject] = question(self.snapshot, subject)
        answer: _T = self._answers[question, subject]
        return answer

    def once_for(self, read: Read, question: Callable[..., _T], *more: Hashable) -> _T:
        """For what each breached column of a wide write would ask, whatever the column.

        `question` is given the read, the snapshot and `more`.
        """
        key = question, read.dataset, read.write_id, read.at, read.span, read.batch, more
        if key not in self._of_writes:
            self._of_writes[key] = question(read._replace(columns=None), self.snapshot, *more)
        answer: _T = self._of_writes[key]
        return answer

    def writes_changed(self) -> None:
        """A probe has implied a write, which the next breach must see."""
        self._of_writes.clear()

    def findings(self, read: Read) -> Findings:
        key = read.dataset, read.write_id, read.at, read.batch
        if key not in self._findings:
            self._findings[key] = Findings(findings_that_count(read, self.snapshot))
        return self._findings[key]

    @cached_property
    def split_by(self) -> dict[Name, str]:
        """The datasets that a person has made roots, and who did. No search goes above them."""
        incidents = self.snapshot.state.incidents.split_off()
        return {one.root.dataset: one.split_by for one in incidents if one.split_by}

    def vouched_by(self, write: Write | None) -> str | None:
        """Who released it, accepted its level, or resolved its incident.

        It is then blamed for nothing below it, so a table that still fails is a root of its own.
        """
        if write is None:
            return None
        resolvers = (one.resolved_by for one in self.snapshot.state.incidents.blaming(write.id))
        return write.released_by or next(filter(None, resolvers), None)


@dataclass
class Explanation:
    causes: list[Cause] = field(default_factory=list)
    outstanding: bool = False  # a run, test or measurement that could change this is under way
    visited: set[Name] = field(default_factory=set)  # news of these could change it
    unmeasured: list[Read] = field(default_factory=list)  # worth probing, nearest first
    followed: set[tuple[int, str]] = field(default_factory=set)  # as in `Breach.follows`


def own_cause(breach: Breach, reason: str) -> Cause:
    """The breached dataset is the root."""
    chain = [Evidence(breach.dataset, describe(breach.finding))]
    since = breach.since
    return Cause(breach.dataset, breach.finding, since, since, reason, breach.write, chain)
