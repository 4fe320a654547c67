"""What on-call is told, the deliveries that carry it, and the silences that keep it back."""

import hashlib
import re
from datetime import datetime
from enum import StrEnum

from lineage_sentinel.model.incidents import Incident, incident_label
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.namesakes import in_namespace
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.severity import Severity

_DELIVERY_KEY = re.compile(
    r".*/[0-9a-f]+/(?P<incident>INC-\d+)\.\d+/(?P<severity>P\d)(?:/.*)?", re.DOTALL
)


class Kind(StrEnum):
    PAGE = "page"
    ESCALATION = "escalation"
    TICKET = "ticket"
    UPDATE = "update"
    RESOLVE = "resolve"
    DIGEST = "digest"


class Section(Record):
    """Plain text, from users and events too: each receiver escapes it and cuts it to fit."""

    label: str
    lines: list[str]
    is_code: bool = False  # its lines are to be copied, so they are never wrapped


class Notification(Record):
    """One decision, however many receivers hear of it."""

    at: datetime
    kind: Kind
    summary: str
    severity: Severity
    team: str | None = None
    incident: str | None = None
    root: Name | None = None
    sections: list[Section] = []
    runbook: str | None = None
    link: str | None = None  # the incident on this server
    shadow: bool = False  # decided in shadow mode, and so not sent
    matters: bool = False  # an update that on-call must see, though it wakes nobody
    moved: bool = False  # a resolve that only closes an alert, since another takes its place


class Action(StrEnum):
    TRIGGER = "trigger"  # opens the key
    UPDATE = "update"  # adds to an open key, and wakes nobody
    ACKNOWLEDGE = "acknowledge"  # an update that also stops the receiver's own escalation
    RESOLVE = "resolve"  # closes the key
    INFORM = "inform"  # stands alone, wakes nobody and is never resolved


class Delivery(Record):
    """Deliveries keep their order for each receiver and key."""

    receiver: str
    key: str
    action: Action
    notification: Notification
    after: str | None = None  # not before a trigger of this other key has been delivered
    fallbacks: tuple[str, ...] = ()  # for a P1 that fails at a receiver with no `fallback`
    copy_of: int | None = None  # the row of the outbox that fell over to this receiver


def delivery_key(project: str, incident: Incident, severity: Severity) -> str:
    """`PROJECT/HASH/INC-7.1/P1`. An escalation or a storm page adds a further `/suffix`.

    The episode's start is hashed, so that a store that is made anew repeats no key.
    """
    subject = repr((incident.root.dataset, incident.team, incident.episode_at.isoformat()))
    digest = hashlib.blake2b(subject.encode(), digest_size=6).hexdigest()
    return f"{project[:100]}/{digest}/{incident.label}.{incident.episode}/{severity}"


def incident_in_key(key: str) -> str | None:
    match = _DELIVERY_KEY.fullmatch(key)
    return match["incident"] if match else None


def is_ticket_key(key: str) -> bool:
    match = _DELIVERY_KEY.fullmatch(key)
    return match is not None and match["severity"] == Severity.P2


class SilencedFault(Record):
    """An incident as it was when a person silenced it. They cannot have meant anything worse."""

    incident: int
    keys: list[str]  # of the findings at its root
    severity: Severity
    team: str | None


class Silence(Record):
    id: int
    pattern: str  # a dataset's name, or a glob
    start: datetime
    end: datetime
    by: str
    reason: str
    namespace: str | None = None
    downstream: bool = False
    teams: list[str] | None = None  # it covers only their tables
    fault: SilencedFault | None = None  # it covers this and nothing else

    @property
    def label(self) -> str:
        return f"SIL-{self.id}"

    @property
    def incident(self) -> str | None:
        return incident_label(self.fault.incident) if self.fault else None

    @property
    def scope(self) -> str:
        """What it covers, in words."""
        tables = in_namespace(self.pattern, self.namespace)
        if self.fault:
            return f"{self.incident}, at {tables}"
        below = " and downstream" if self.downstream else ""
        return f"{tables}{below}, of {', '.join(self.teams)}" if self.teams else tables + below

    def is_called(self, given: str) -> bool:
        return given.strip().upper().removeprefix("SIL-") == str(self.id)


class Trial(Record):
    """How one of a producer's tests has fared since shadow mode began."""

    dataset: Name
    title: str
    has_passed: bool
