"""What operators ask of the engine. Each is logged with who asked."""

from datetime import datetime
from typing import Literal

from lineage_sentinel.model.backfills import Approval, Scope, Task
from lineage_sentinel.model.incidents import PartitionProbe
from lineage_sentinel.model.measurements import Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Logged, Record
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.model.time import Window


class Asked(Logged, kw_only=True):
    """What a person asks for. Of those with the same `once`, the log takes only the first."""

    once: str | None = None


class Acknowledge(Asked, tag="acknowledge"):
    by: str
    incident: str


class Resolve(Asked, tag="resolve"):
    by: str
    incident: str
    reason: str = ""


class Expected(Asked, tag="expected"):
    """An incident's data was right: release it, and let the bands learn from it."""

    by: str
    incident: str
    reason: str


class Open(Asked, tag="open"):
    """Record a fault that a person found."""

    by: str
    dataset: Name
    reason: str
    found_by: str
    severity: Severity
    since: datetime | None = None


class Split(Asked, tag="split"):
    """Make one of an incident's datasets the root of an incident of its own."""

    by: str
    incident: str
    dataset: Name


class Merge(Asked, tag="merge"):
    by: str
    incident: str
    into: str
    reason: str = ""


class AddSilence(Asked, tag="add silence"):
    by: str
    pattern: str
    reason: str
    end: datetime
    start: datetime | None = None
    namespace: str | None = None
    downstream: bool = False
    teams: list[str] | None = None  # it covers only their tables
    incident: str | None = None  # it covers this and nothing else; the pattern names its root


class EndSilence(Asked, tag="end silence"):
    by: str
    silence: str


class Release(Asked, tag="release"):
    """Vouch for a dataset's quarantined writes, or for those that touch a window."""

    by: str
    dataset: Name
    reason: str
    window: Window | None = None
    writes: list[int] = []  # only these: a page must not release one that it never showed


class AcceptBaseline(Asked, tag="accept baseline"):
    by: str
    dataset: Name
    reason: str
    checks: list[str] = []  # none: every check that is off


class TurnedAway(Logged, tag="turned away"):
    """The gate has refused a reader because of these writes."""

    dataset: Name
    writes: list[int]


class ApproveBackfill(Asked, tag="approve backfill"):
    """Have the server that runs the engine apply an incident's plan."""

    by: str
    incident: str
    approval: Approval
    replaces: str | None = None  # a holder that is known to be dead


class DropApproval(Logged, tag="drop approval"):
    """The server is done with an approval. If no apply came of it, this is why."""

    backfill: str
    approval: int
    why: str


class LockBackfill(Logged, tag="hold backfill"):
    """Begin to apply a plan, or say that one is still at it."""

    by: str
    scope: Scope
    holder: str
    clock: datetime  # the holder's own, since a replayed store's stands still
    replaces: str | None = None  # a holder that is known to be dead


class ClaimTask(Logged, tag="claim task"):
    backfill: str
    holder: str
    task: Task
    attempt: str


class FinishTask(Logged, tag="finish task"):
    """Where the run succeeded, the engine judges its outputs, and answers with the task's state."""

    backfill: str
    task: str
    succeeded: bool | None  # None: nobody knows
    detail: str = ""
    judge: bool = True  # False where checks would read windows that are still to be backfilled
    measurements: list[tuple[Name, list[Measurement]]] = []


class EndBackfill(Logged, tag="end backfill"):
    backfill: str
    holder: str
    halt: str | None = None  # why it left work undone


class DateIncident(Logged, tag="date incident", rename={"partition_probes": "soundings"}):
    """Old partitions that `backfill plan` has measured."""

    incident: int
    partition_probes: list[PartitionProbe]


class AnswerReview(Asked, tag="answer review"):
    """What is left out keeps its earlier answer."""

    by: str
    incident: str
    needed_action: bool | None = None
    severity_right: bool | None = None
    runbook_useful: bool | None = None
    context_ready: bool | None = None
    decision: Literal["keep", "downgrade", "delete"] | None = None
    note: str | None = None
    seen: dict[str, bool | str | None] | None = None  # the answers that the person's form showed


Command = (
    Acknowledge
    | Resolve
    | Expected
    | Open
    | Split
    | Merge
    | AddSilence
    | EndSilence
    | Release
    | AcceptBaseline
    | AnswerReview
    | TurnedAway
    | ApproveBackfill
    | DropApproval
    | LockBackfill
    | ClaimTask
    | FinishTask
    | EndBackfill
    | DateIncident
)


class Outcome(Record):
    """The engine's answer to a command."""

    done: bool
    message: str
    subject: str | None = None  # the id of what was made or changed


class RefusedError(Exception):
    """A command cannot be carried out. Raised before it has changed anything."""
