"""Breaches, their causes, and the incidents that gather them."""

from collections.abc import Hashable
from datetime import datetime
from enum import Enum, StrEnum
from functools import cached_property
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lineage_sentinel.model.findings import Fault, Finding
from lineage_sentinel.model.index import ListIndex
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.partitions import Share
from lineage_sentinel.model.record import Record
from lineage_sentinel.model.segments import Location
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import EPOCH, Window

# What keeps an incident's record small, however deep its lineage is and however long it lasts.
_LONGEST_CHAIN = 12
_MOST_CHAINS = 100  # any further breach keeps its own, for as long as it is open
_TIMELINE_ENDS = 100  # entries at each end, between which routine ones are left out


class Evidence(Record):
    """One link of the chain from a root down to a breach."""

    dataset: Name
    note: str
    skipped: int = 0  # links before this one that are left out

    @property
    def told(self) -> str:
        return f"(by way of {self.skipped} more) {self.note}" if self.skipped else self.note


def chain_length(chain: list[Evidence]) -> int:
    return len(chain) + sum(link.skipped for link in chain)


def shortened(chain: list[Evidence]) -> list[Evidence]:
    """A long chain keeps its two ends."""
    if len(chain) <= _LONGEST_CHAIN:
        return chain
    half = _LONGEST_CHAIN // 2
    first, *rest = chain[-half:]
    skipped = first.skipped + chain_length(chain[half:-half])
    return [*chain[:half], replace(first, skipped=skipped), *rest]


class Suspect(Record):
    """A write upstream that nothing measured, and so could be the real root."""

    dataset: Name
    write: int | None
    columns: tuple[str, ...] = ()


class CommonKind(Enum):
    """Each value is how its key is stored. `alerting/message.py` has the words that are shown."""

    SAME_ERROR = ("many jobs fail with the same error: ", "")
    SILENT_SCHEDULER = ("the scheduler ", " has gone silent")
    SILENT_WAREHOUSE = ("nothing is landing in ", "")
    STOPPED_LOADER = ("several sources have had nothing from ", "")
    STOPPED_BUILD = ("a build has not run in ", "")


class CommonCause(NamedTuple):
    """One reason for many late roots."""

    kind: CommonKind
    subject: str  # the error, or the namespace

    @property
    def key(self) -> str:
        return self.subject.join(self.kind.value)

    @classmethod
    def of_key(cls, key: str) -> "CommonCause":
        kind = next(kind for kind in CommonKind if key.startswith(kind.value[0]))
        return cls(kind, key.removeprefix(kind.value[0]).removesuffix(kind.value[1]))


class Cause(Record):
    """The last evidence on one branch upstream of a breach."""

    dataset: Name
    finding: Finding
    since: datetime  # the earliest that it can have begun
    seen: datetime  # when it showed
    reason: str
    write: int | None = None  # None where the fault is that there was no write
    chain: list[Evidence] = []
    groups: tuple[str, ...] = ()  # causes that share a group are one root
    common: str | None = None  # the key of a `CommonCause`
    unconfirmed: bool = False
    inferred: bool = False  # nothing shows it at this dataset, only at those that read it
    suspects: list[Suspect] = []  # nearest first
    incident: int | None = None

    @property
    def is_lateness(self) -> bool:
        return self.finding.fault in (Fault.LATE, Fault.FAILED)


SILENCED_TAG = " (silenced by "  # stored in a breach's timeline entry, before the silence's label
BreachKey = tuple[Name, str]


class Breach(Record, rename={"page_delayed_until": "hold_until"}):
    """A critical finding that no later write has cleared."""

    dataset: Name
    finding: Finding
    since: datetime
    slot: datetime | None = None  # a write of older data than this does not clear it
    write: int | None = None
    window: Window | None = None  # of the write; for a deadline, the period that it closes
    severity: Severity | None = None  # as a person gave it
    fix_by: datetime | None = None
    page_delayed_until: datetime | None = None  # set until its causes are taken as final
    causes: list[Cause] = []
    watching: list[Name] = []  # news of these datasets could change its causes
    # The breaches upstream whose causes it took over, each as its write and its finding's key.
    follows: list[tuple[int, str]] = []
    # Of a table whose job never ran: the failures that stopped it, and the build that left it out.
    stopped_by: list[BreachKey] = []
    build: Name | None = None
    unbuilt_since: datetime | None = None  # when a run first failed to bring data that was due
    shares: list[Share] = []  # that failed runs left unwritten, where the table comes in shares

    @property
    def key(self) -> BreachKey:
        return self.dataset, self.finding.key

    @property
    def predicted(self) -> bool:
        return self.finding.forecast

    @property
    def is_absence(self) -> bool:
        """Data that should be there by now is not."""
        return self.finding.fault in (Fault.LATE, Fault.FAILED) and not self.predicted

    @property
    def may_yet_page(self) -> bool:
        return self.page_delayed_until is not None and not self.finding.is_only_unusual

    @property
    def waits_for_pages(self) -> bool:
        """What it has done below may be worth a page, and one alert is better than two."""
        return self.finding.is_only_unusual and self.page_delayed_until is not None

    @property
    def is_failed_run(self) -> bool:
        return self.write is None and self.slot is not None

    @property
    def missed(self) -> list["MissedWrite"]:
        """Of a failed run."""
        whole = MissedWrite(self.dataset, self.window, self.since)
        return [replace(whole, share=share) for share in self.shares] or [whole]

    def chain_in(self, incident: int) -> list[Evidence]:
        return next((cause.chain for cause in self.causes if cause.incident == incident), [])

    def as_residual_fault(self) -> "RootFault":
        return RootFault(self.dataset, self.finding, self.since, self.slot, self.write, True)

    @property
    def incidents(self) -> set[int]:
        return {cause.incident for cause in self.causes if cause.incident is not None}


class DigestItem(Record):
    """A warning or an error: no breach, but a line in the next digest."""

    dataset: Name
    finding: Finding
    at: datetime


class RootFault(Record, rename={"is_residual": "leftover"}):
    """One way in which an incident's root is broken now."""

    dataset: Name
    finding: Finding
    since: datetime
    slot: datetime | None = None
    write: int | None = None
    is_residual: bool = False  # the root is good again; this dataset still shows its fault


class Affected(Record):
    dataset: Name
    finding: Finding
    since: datetime
    severity: Severity
    chain: list[Evidence] = []
    until: datetime | None = None  # when its breach was last cleared, or left this incident
    unlisted_links: int = 0  # the length of its chain, where that is not kept

    @property
    def key(self) -> BreachKey:
        return self.dataset, self.finding.key

    @property
    def depth(self) -> int:
        return self.unlisted_links or chain_length(self.chain)

    @property
    def was_late(self) -> bool:
        return self.finding.fault is Fault.LATE and not self.finding.forecast


class Alert(Record):
    """A trigger that is still owed its resolve."""

    receiver: str
    key: str
    team: str | None = None
    sent: bool = False  # False in a replay and in shadow mode


class Storm(Record):
    """One team's latest pages, and the storm page that further ones fold into."""

    pages: list[datetime] = []
    alerts: list[Alert] = []


IN_A_STORM_PAGE = ", in a storm page"  # follows the team, in a timeline


class Milestone(StrEnum):
    """The stored tag of an entry in a timeline."""

    OPENED = "opened"
    REOPENED = "reopened"
    BREACH = "breach"
    PREDICTED = "predicted"
    REROOTED = "rerooted"
    COMMON = "common"
    EASED = "eased"
    MERGED = "merged"
    SPLIT = "split"
    PAGED = "paged"
    TICKETED = "ticketed"
    INFORMED = "informed"
    ESCALATED = "escalated"
    ACKNOWLEDGED = "acknowledged"
    SILENCED = "silenced"
    UNSILENCED = "unsilenced"
    IMPACT = "impact"
    RELEASED = "released"
    ACCEPTED = "accepted"
    EXPECTED = "expected"
    BACKFILL = "backfill"
    RESTORED = "restored"
    RESOLVED = "resolved"
    OMITTED = "omitted"


# Those that come by the thousand, in a wide incident or one that flaps.
_ROUTINE = {
    *(Milestone.BREACH, Milestone.PREDICTED, Milestone.MERGED, Milestone.SPLIT),
    *(Milestone.REOPENED, Milestone.RESTORED, Milestone.RESOLVED, Milestone.REROOTED),
    Milestone.OMITTED,
}


class TimelineEntry(Record):
    at: datetime
    what: str  # a `Milestone`
    text: str = ""  # for INFORMED, the team's name; otherwise only for people to read

    @property
    def silenced_by(self) -> str | None:
        _, tag, label = self.text.rpartition(SILENCED_TAG)
        return label.removesuffix(")") if tag and label.startswith("SIL-") else None


class RemainingTaint(Record):
    """Data known to be still tainted. Until it is rewritten, the incident cannot resolve."""

    dataset: Name
    window: Window | None = None
    missing: bool = False  # never written, rather than written wrong
    is_unproven: bool = False  # it may have been rewritten, but no check has passed on it since


class MissedWrite(Record):
    """What a failed run never wrote."""

    dataset: Name
    window: Window | None
    since: datetime
    share: Share | None = None


class Review(Record):
    """What the weekly review made of an incident. None is a question left unanswered."""

    by: str
    at: datetime
    needed_action: bool | None = None
    severity_right: bool | None = None
    runbook_useful: bool | None = None
    context_ready: bool | None = None
    decision: Literal["keep", "downgrade", "delete"] | None = None
    note: str = ""
    earlier_by: tuple[str, ...] = ()

    @property
    def reviewers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.earlier_by, self.by)))

    def changed(self, by: str, at: datetime, **answers: object) -> "Review":
        earlier_by = self.earlier_by if by == self.by else self.reviewers
        return replace(self, by=by, at=at, earlier_by=earlier_by, **answers)


class PartitionProbe(Record):
    """An old partition of a root, measured to date the fault. A backfill destroys this evidence."""

    dataset: Name
    window: Window
    at: datetime | None = None
    request: int | None = None  # set while the answer is owed
    findings: list[Finding] = []  # none: it is empty, or nothing could judge it
    error: str | None = None

    @property
    def is_answered(self) -> bool:
        return self.at is not None and self.error is None


class OnsetChange(Record):
    at: datetime
    kind: str  # "code", "schema", "inputs" or "job"
    detail: str
    diff: list[str] = []  # of the job's SQL, under `keep_sql`


class Onset(Record):
    """What had changed since the root's last good write."""

    write: int  # the one that the incident blames
    changes: list[OnsetChange] = []


class SegmentSearch(Record):
    """The search for where in a root's rows its fault lies."""

    dataset: Name
    write: int
    faults: list[str]  # the keys of the root's faults when it was begun
    request: int | None = None  # set while the answer is owed
    location: Location | None = None


class IncidentStatus(StrEnum):
    OPEN = "open"
    RESTORED = "restored"
    RESOLVED = "resolved"


_STORED_AS = {
    "root_faults": "signs",
    "notified_severity": "told",
    "peak_severity": "loudest",
    "remaining_taint": "leftover",
    "partition_probes": "soundings",
}


class Incident(Record, rename=_STORED_AS, dict=True, gc=True):  # a dict, for its indexes
    id: int
    root: Cause
    opened_at: datetime
    episode_at: datetime
    status: IncidentStatus
    severity: Severity
    team: str | None = None
    groups: tuple[str, ...] = ()
    root_faults: list[RootFault] = []
    roots: list[Name] = []  # every dataset that has had a root fault
    faults: list[str] = []  # the keys of the findings at those
    bad_writes: list[int] = []
    missed: list[MissedWrite] = []
    affected: list[Affected] = []
    timeline: list[TimelineEntry] = []
    alerts: list[Alert] = []
    keys: list[str] = []  # of all its deliveries
    episode: int = 0
    notified_severity: Severity | None = None  # the worst that this episode has announced
    peak_severity: Severity | None = None  # the worst that any episode has
    quiet_until: datetime | None = None  # the last episode ended lately: do not repeat it yet
    paged_at: datetime | None = None
    escalations: int = 0
    acknowledged_by: str | None = None
    common: str | None = None  # the key of a `CommonCause`
    split_by: str | None = None
    found_by: str | None = None  # such as a customer or an audit, where no check did
    impacted: list[str] = []  # the T0 consumers that its bad data has reached
    restored_at: datetime | None = None
    resolved_at: datetime | None = None
    resolved_by: str | None = None
    merged_into: int | None = None
    remaining_taint: RemainingTaint | None = None
    partition_probes: list[PartitionProbe] = []
    review: Review | None = None
    onset: Onset | None = None
    searches: list[SegmentSearch] = []  # the latest of each root
    expected_by: str | None = None  # a person has said that none of its data was bad

    @property
    def label(self) -> str:
        return incident_label(self.id)

    @property
    def is_open(self) -> bool:
        return self.status is IncidentStatus.OPEN

    @property
    def was_resolved_by_hand(self) -> bool:
        """And so before anything had shown it to be over, or it would have resolved by itself."""
        return bool(self.resolved_by) and not (self.expected_by or self.merged_into)

    @property
    def standing(self) -> str:
        """Its status as people are shown it. A plain "resolved" needs evidence."""
        if self.merged_into:
            return f"merged into {incident_label(self.merged_into)}"
        if self.was_resolved_by_hand:
            return "resolved by hand, still broken" if self.root_faults else "resolved by hand"
        return self.status.value

    @property
    def was_false_alarm(self) -> bool:
        return self.review is not None and self.review.needed_action is False

    @property
    def onset_changes(self) -> list[OnsetChange]:
        """None of a former root's."""
        return self.onset.changes if self.onset and self.onset.write == self.root.write else []

    @property
    def locations(self) -> list[tuple[Name, Location]]:
        """That of the first root comes first."""
        ours = filter(self.is_current, self.searches)
        searches = sorted(ours, key=lambda search: search.dataset != self.root.dataset)
        return [(search.dataset, search.location) for search in searches if search.location]

    @property
    def is_being_dated(self) -> bool:
        return any(probe.request is not None for probe in self.partition_probes)

    @property
    def blames(self) -> list[Cause | RootFault]:
        """All that names a dataset and a write as its root."""
        return [self.root, *self.root_faults]

    @property
    def all_roots(self) -> set[Name]:
        """`root` may be inferred, and so never have had a root fault."""
        return {self.root.dataset, *self.roots}

    @property
    def common_cause(self) -> CommonCause | None:
        return CommonCause.of_key(self.common) if self.common else None

    @property
    def eased_at(self) -> datetime | None:
        """When, in this episode, its common cause was first seen not to explain every root."""
        times = [entry.at for entry in self.timeline if entry.what == Milestone.EASED]
        return times[-1] if times and times[-1] >= self.episode_at else None

    @property
    def informed_teams(self) -> set[str]:
        """Since its last page or ticket."""
        sent = (Milestone.PAGED, Milestone.TICKETED)
        since = takewhile(lambda entry: entry.what not in sent, reversed(self.timeline))
        return {entry.text for entry in since if entry.what == Milestone.INFORMED}

    @property
    def teams_told(self) -> set[str]:
        """Every team that was ever sent a link to it."""
        sent = (Milestone.PAGED, Milestone.TICKETED, Milestone.INFORMED)
        told = (entry.text for entry in self.timeline if entry.what in sent)
        return {text.removesuffix(IN_A_STORM_PAGE) for text in told}

    def is_current(self, search: SegmentSearch) -> bool:
        """Not if it is of a former root, or from before a relapse."""
        is_earlier = search.dataset == self.root.dataset and search.write < (self.root.write or 0)
        return self.has_bad_write(search.write) and not is_earlier

    def faults_at(self, dataset: Name) -> list[RootFault]:
        return self._fault_index.find(self.root_faults, dataset)

    def faults_of(self, dataset: Name, key: str) -> list[RootFault]:
        return self._fault_index.find(self.root_faults, (dataset, key))

    def is_broken_at(self, dataset: Name) -> bool:
        return self._fault_index.has(self.root_faults, dataset)

    def has_broken_root(self, dataset: Name) -> bool:
        """As against a table that still shows the fault of a root which is good again."""
        return self._fault_index.has(self.root_faults, (dataset, False))

    def has_had_root(self, dataset: Name) -> bool:
        return self._root_index.has(self.roots, dataset)

    def has_had_fault(self, key: str) -> bool:
        return self._key_index.has(self.faults, key)

    def has_bad_write(self, write: int) -> bool:
        return self._write_index.has(self.bad_writes, write)

    def drop_fault(self, fault: RootFault) -> None:
        self._fault_index.remove(self.root_faults, fault)

    def entry(self, key: BreachKey) -> Affected | None:
        return next(iter(self._affected_index.find(self.affected, key)), None)

    def note_affected(self, breach: Breach, severity: Severity) -> bool:
        """Returns whether the breach is new to it."""
        known = self.entry(breach.key)
        entry = known or Affected(breach.dataset, breach.finding, breach.since, severity)
        if known is None:
            self.affected.append(entry)
        entry.finding, entry.until = breach.finding, None
        entry.severity = min(entry.severity, severity)
        if entry.unlisted_links or (known is None and len(self.affected) > _MOST_CHAINS):
            entry.unlisted_links = chain_length(breach.chain_in(self.id))
        else:
            entry.chain = breach.chain_in(self.id)
        return known is None

    def note_missed(self, gaps: list[MissedWrite]) -> None:
        for gap in gaps:
            if gap not in self._missed_index.find(self.missed, (gap.dataset, gap.since)):
                self.missed.append(gap)

    def is_new_peak(self, severity: Severity) -> bool:
        return severity < (self.peak_severity or Severity.P3)

    def is_quiet(self, severity: Severity, now: datetime) -> bool:
        """Whether its last episode ended so lately that only something worse is announced."""
        has_just_ended = self.notified_severity is None and now < (self.quiet_until or EPOCH)
        return has_just_ended and not self.is_new_peak(severity)

    def note(self, at: datetime, what: Milestone, text: str = "") -> None:
        self.timeline.append(TimelineEntry(at, what.value, text))
        if len(self.timeline) > 2 * _TIMELINE_ENDS and len(self.timeline) % _TIMELINE_ENDS == 0:
            middle = self.timeline[_TIMELINE_ENDS:-_TIMELINE_ENDS]
            text = "some breaches, relapses, merges and splits from here on are not listed"
            kept = [entry for entry in middle if entry.what not in _ROUTINE]
            if len(kept) < len(middle):
                omission = TimelineEntry(middle[0].at, Milestone.OMITTED.value, text)
                self.timeline[_TIMELINE_ENDS:-_TIMELINE_ENDS] = [omission, *kept]

    @cached_property
    def _fault_index(self) -> ListIndex[RootFault]:
        return ListIndex(_ways_to_find)

    @cached_property
    def _root_index(self) -> ListIndex[Name]:
        return ListIndex(_itself)

    @cached_property
    def _key_index(self) -> ListIndex[str]:
        return ListIndex(_itself)

    @cached_property
    def _write_index(self) -> ListIndex[int]:
        return ListIndex(_itself)

    @cached_property
    def _affected_index(self) -> ListIndex[Affected]:
        return ListIndex(_key_of)

    @cached_property
    def _missed_index(self) -> ListIndex[MissedWrite]:
        return ListIndex(_place_of)


def _ways_to_find(fault: RootFault) -> list[Hashable]:
    return [fault.dataset, (fault.dataset, fault.finding.key), (fault.dataset, fault.is_residual)]


def _itself(item: Hashable) -> list[Hashable]:
    return [item]


def _key_of(entry: Affected) -> list[BreachKey]:
    return [entry.key]


def _place_of(gap: MissedWrite) -> list[Hashable]:
    return [(gap.dataset, gap.since)]


def incident_label(number: int) -> str:
    return f"INC-{number}"


def incident_number(label: str) -> int | None:
    digits = label.strip().upper().removeprefix("INC-")
    return int(digits) if digits.isdecimal() and len(digits) < 16 else None
