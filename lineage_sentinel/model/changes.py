"""What an entry or a timer has changed. Settling passes it through its stages; it is never stored.

Each field says what fills it, and which stage of `engine/settle.py` acts on it.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from lineage_sentinel.model.incidents import Alert, Breach, BreachKey, Cause, Incident
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.writes import Write


class StillBroken(NamedTuple):
    incident: Incident
    severity: Severity  # of the worst breach that is not silenced
    unsilenced: list[Breach]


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
    dirty_incidents: set[int] = field(default_factory=set)  # from any stage too: update_status

    # From explain, for group, split and file.
    explained: list[Breach] = field(default_factory=list)
    delayed: list[tuple[Breach, list[Cause]]] = field(default_factory=list)  # their causes so far
    # Breaches that late news has explained again, by the incident that they were under.
    reconsidered: dict[int, list[BreachKey]] = field(default_factory=dict)

    # For alert.
    news: dict[int, str] = field(default_factory=dict)  # by incident: worth an update
    statuses: list[StillBroken | GoodAgain] = field(default_factory=list)
    folded: dict[str, list[Incident]] = field(default_factory=dict)  # into a team's storm page
    handovers: list[Handover] = field(default_factory=list)

    # For schedule_tracing, by incident.
    spreading: set[int] = field(default_factory=set)  # it has new bad data
    mending: set[int] = field(default_factory=set)  # its taint may be gone
