"""What a search for a breach's roots comes back with."""

from dataclasses import dataclass, field

from lineage_sentinel.checks.wording import describe
from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.model.incidents import Breach, Cause, Evidence
from lineage_sentinel.model.names import Name


@dataclass
class Explanation:
    causes: list[Cause] = field(default_factory=list)
    outstanding: bool = False  # a run, test or measurement that could change this is under way
    visited: set[Name] = field(default_factory=set)
    unmeasured: list[Read] = field(default_factory=list)


def own_cause(breach: Breach, reason: str) -> Cause:
    """The breached dataset is the root."""
    chain = [Evidence(breach.dataset, describe(breach.finding))]
    since = breach.since
    return Cause(breach.dataset, breach.finding, since, since, reason, breach.write, chain)
