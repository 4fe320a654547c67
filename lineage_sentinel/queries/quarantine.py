"""The writes in quarantine, and the gate's answer to a reader."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple, TypedDict

from lineage_sentinel.model.commands import Command, TurnedAway
from lineage_sentinel.model.errors import NotFoundError, UnavailableError
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.log import Downtime
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.model.time import EPOCH, SECOND, Window, WindowJson, show_time
from lineage_sentinel.model.writes import QuarantinedWrite
from lineage_sentinel.quarantine.gate import Gate, GateDecision
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.queries.documents import FindingJson, finding_document
from lineage_sentinel.queries.times import read_window
from lineage_sentinel.store.log import DOWNTIME_AFTER, Log
from lineage_sentinel.store.retention import HISTORY, PruneMarks
from lineage_sentinel.store.view import View

CATCH_UP = 5 * SECOND  # too low closes the gate whenever events are busy; too high stalls readers
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0


class QuarantineJson(TypedDict):
    dataset: NameJson
    write: int
    windows: list[WindowJson]
    since: str
    age_seconds: int
    incident: str | None
    holds_back: bool
    findings: list[FindingJson]


QuarantinesJson = TypedDict("QuarantinesJson", {"quarantines": list[QuarantineJson]})
LastGoodJson = TypedDict(
    "LastGoodJson", {"at": str, "run": str | None, "window": WindowJson | None}
)


class GateJson(TypedDict):
    dataset: NameJson | None
    open: bool
    pending: bool
    reason: str
    incident: str | None
    last_good: LastGoodJson | None


def list_quarantines(view: View) -> QuarantinesJson:
    """Oldest first."""
    held = Quarantine(view.snapshot).all()
    holds = (hold for hold in held if view.owns(view.graph.canonical(hold.dataset)))
    return {"quarantines": [_hold(view, hold, incident_of(view, hold)) for hold in holds]}


class HeldTable(NamedTuple):
    dataset: NameJson
    holds: list[QuarantineJson]  # oldest first


def held_tables(view: View, holds: Iterable[QuarantinedWrite]) -> list[HeldTable]:
    """For a page that says itself which incident they are of: looking that up is slow."""
    return by_table(_hold(view, hold, None) for hold in sorted(holds, key=lambda hold: hold.since))


def by_table(holds: Iterable[QuarantineJson]) -> list[HeldTable]:
    tables: dict[Name, list[QuarantineJson]] = defaultdict(list)
    for hold in holds:
        tables[Name(**hold["dataset"])].append(hold)
    return [HeldTable(name.to_json(), held) for name, held in tables.items()]


def incident_of(view: View, hold: QuarantinedWrite) -> str | None:
    """Looks in the incidents, not the breaches, since a hold can outlast its breach."""
    canonical = view.graph.canonical
    faults = {(canonical(hold.dataset), finding.key) for finding in hold.findings}

    def explains(incident: Incident) -> bool:
        return any(
            (canonical(breach.dataset), breach.finding.key) in faults
            and (incident.restored_at is None or hold.since <= incident.restored_at)
            for breach in incident.affected
        )

    incidents = view.state.incidents.live
    known = [incident for _, incident in sorted(incidents.items()) if incident.merged_into is None]
    found = [incident for incident in known if hold.write in incident.bad_writes]
    found = found or list(filter(explains, known))
    return found[0].label if found else None


def _hold(view: View, hold: QuarantinedWrite, incident: str | None) -> QuarantineJson:
    return {
        "dataset": view.graph.canonical(hold.dataset).to_json(),
        "write": hold.write,
        "windows": [window.to_json() for window in hold.windows],
        "since": hold.since.isoformat(),
        "age_seconds": max(round((view.now - hold.since).total_seconds()), 0),
        "incident": incident,
        "holds_back": hold.has_turned_away,
        "findings": list(map(finding_document, hold.findings)),
    }


class Question(NamedTuple):
    name: str
    namespace: str | None = None
    window: str | None = None
    run: str | None = None
    wait: timedelta = timedelta(0)


@dataclass
class GateRequest:
    """Call `poll` until it gives a document, sleeping for `pause` seconds in between.

    The caller sleeps, so that a wait ties up neither the engine's lock nor a server's thread.
    """

    question: Question
    log: Log
    view: Callable[[], AbstractContextManager[View]]
    record: Callable[[TurnedAway], object]

    def __post_init__(self) -> None:
        self._asked = time.monotonic()
        self.head = self.log.head().position  # whatever was acknowledged before the question

    @property
    def pause(self) -> float:
        return min(max(self._waited.total_seconds() / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    @property
    def _waited(self) -> timedelta:
        return (time.monotonic() - self._asked) * SECOND

    def poll(self) -> GateJson | None:
        wait = self.question.wait
        with self.view() as view:
            dataset, answer = _ask(view, self.question)
            if (behind := self.head - view.state.head.position) > 0:
                why = f"the engine has yet to read {behind:,} of the log's entries"
                answer, wait = GateDecision(False, why, pending=True), max(wait, CATCH_UP)
            if answer.pending and self._waited < wait:
                return None
            if answer.is_open:
                self._check_server_is_up(view)
            document, refusals = _answer(view, dataset, answer), _first_refusals(view, answer)
        for refusal in refusals:
            self.record(refusal)
        return document

    def _check_server_is_up(self, view: View) -> None:
        """A store whose server is down knows nothing of what has been written since."""
        head = self.log.head()
        # Commands are logged with no server up too, so they do not show that one is.
        entries = (entry for n in reversed(range(head.position)) for entry in self.log.read(n, 1))
        heard = (entry.at for entry in entries if not isinstance(entry.payload, Command | Downtime))
        if head.served and view.now - (last := next(heard, head.at)) > DOWNTIME_AFTER:
            since = show_time(last, view.catalog.rules.zone)
            raise UnavailableError(f"no server has watched this store since {since}")


def _ask(view: View, question: Question) -> tuple[Name | None, GateDecision]:
    snapshot, name = view.snapshot, question.name
    window = read_window(question.window, snapshot.catalog.rules.zone)
    try:
        dataset = view.dataset(name, question.namespace, or_input=True)
    except NotFoundError as unknown:
        if not _is_promised(view, name, question.namespace):
            return None, GateDecision(True, f"it has no contract, and {unknown}")
        if question.run is None:
            return None, GateDecision(True, f"nothing is held: {unknown}")
        return None, Gate(snapshot).not_written_by(question.run)
    answer = Gate(snapshot).ask(dataset, window, question.run, view.now)
    return dataset, _with_pruning_caveat(view, answer, window)


def _is_promised(view: View, name: str, namespace: str | None) -> bool:
    """Whether a contract awaits a dataset that no event has named."""
    entries = view.catalog.rules.datasets
    spaces = {namespace} if namespace else {entry.namespace or "" for entry in entries}
    return any(Gate(view.snapshot).has_contract(Name(space, name)) for space in spaces)


def _first_refusals(view: View, answer: GateDecision) -> list[TurnedAway]:
    """The held writes that turn a reader away for the first time."""
    if not view.state.head.live:
        return []  # a replayed store has no real readers
    writes: dict[Name, list[int]] = defaultdict(list)
    for hold in answer.holds:
        if not hold.has_turned_away:
            writes[hold.dataset].append(hold.write)
    return [TurnedAway(dataset, held) for dataset, held in writes.items()]


def _answer(view: View, dataset: Name | None, answer: GateDecision) -> GateJson:
    incidents = (incident_of(view, hold) for hold in reversed(answer.holds))
    last_good: LastGoodJson | None = None
    if good := answer.last_good:
        at, window = good.at.isoformat(), view.catalog.window(good)
        last_good = {"at": at, "run": good.run_id, "window": window and window.to_json()}
    return {
        "dataset": dataset.to_json() if dataset else None,
        "open": answer.is_open,
        "pending": answer.pending,
        "reason": answer.reason,
        "incident": next(filter(None, incidents), None),
        "last_good": last_good,
    }


def _with_pruning_caveat(view: View, answer: GateDecision, window: Window | None) -> GateDecision:
    """Quarantines are never pruned, so the answer itself stands."""
    pruned_to = PruneMarks(view.database).of(HISTORY).at if window else EPOCH
    if window is None or max(window.start, EPOCH) >= pruned_to:
        return answer
    before = show_time(pruned_to, view.project.rules.zone)
    caveat = f"writes from before {before} may have been pruned, but no quarantine has"
    return replace(answer, reason=f"{answer.reason}; {caveat}")
