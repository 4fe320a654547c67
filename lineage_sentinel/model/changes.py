"""What an entry or a timer has changed. Settling passes it through its stages; it is never stored.

Each field says what fills it, and which stage of `engine/settle.py` acts on it.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from lineage_sentinel.model.incidents import Alert, Breach, BreachKey, Cause, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.writes import Write


@dataclass
class Touched:
    """What has changed of one incident."""

    breaches: set[BreachKey] = field(default_factory=set)  # that are or were under it
    roots: set[Name] = field(default_factory=set)  # of those, and of its new root faults
    is_whole: bool = False  # anything may have


class StillBroken(NamedTuple):
    incident: Incident
    severity: Severity  # of the worst breach that was looked at, and is not silenced
    touched: Touched


class GoodAgain(NamedTuple):
    incident: Incident


class Handover(NamedTuple):
    """Alerts to resolve, once the page that replaces them has been delivered."""

    incident: Incident
    alerts: list[Alert]
    text: str
    heir: Incident


@dataclass
class Changes:
    # From handlers.
    datasets: list[Name] = field(default_factory=list)  # new, or newly promised: watch_datasets
    writes: list[Write] = field(default_factory=list)  # judged or published: watch_writes
    unexplained: set[BreachKey] = field(default_factory=set)  # explain
    # Where a crowd of breaches waits for news of a dataset, the few that are explained first.
    scouts: dict[Name, list[BreachKey]] = field(default_factory=dict)  # explain
    # From any stage too: update_status.
    dirty_incidents: dict[int, Touched] = field(default_factory=lambda: defaultdict(Touched))

    # From explain, for group, split and file.
    explained: list[Breach] = field(default_factory=list)
    # Each with its causes so far.
    delayed: dict[BreachKey, tuple[Breach, list[Cause]]] = field(default_factory=dict)
    # Breaches that late news has explained again, by the incident that they were under.
    reconsidered: dict[int, set[BreachKey]] = field(default_factory=dict)

    # For alert.
    news: dict[int, str] = field(default_factory=dict)  # by incident: worth an update
    reminders: set[int] = field(default_factory=set)  # to page again, at the end of a silence
    statuses: list[StillBroken | GoodAgain] = field(default_factory=list)
    folded: dict[str, list[Incident]] = field(default_factory=dict)  # into a team's storm page
    handovers: list[Handover] = field(default_factory=list)

    # For schedule_tracing, by incident.
    spreading: set[int] = field(default_factory=set)  # it has new bad data
    mending: set[int] = field(default_factory=set)  # its taint may be gone

    @property
    def concerns_incidents(self) -> bool:
        """A healthy write does not, and is spared most stages."""
        return bool(self.unexplained or self.dirty_incidents or self.spreading or self.mending)
