"""Runs the recorded log again under another project, in a scratch store."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from lineage_sentinel.checks import freshness
from lineage_sentinel.checks.held_windows import holds_on
from lineage_sentinel.checks.sources import is_watched
from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.batch import run_batch
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.model.commands import Acknowledge, Expected, Merge, Resolve, Split
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.findings import MONITOR
from lineage_sentinel.model.incidents import incident_number
from lineage_sentinel.model.log import Entry, Measured, Payload, RulesLoaded, Tick
from lineage_sentinel.model.measurements import (
    LATEST,
    METADATA,
    SEGMENTS,
    TRUSTED,
    WAREHOUSE,
    Measurement,
    MeasureRequest,
)
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.state import Head
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.writes import Write
from lineage_sentinel.reports.recorded_answers import RecordedAnswers
from lineage_sentinel.reports.report import Report, ReportContext, need_kept
from lineage_sentinel.reports.watching import Watching, checks_wanted
from lineage_sentinel.reports.what_if import WhatIfJson, what_if_report
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import commit, load_state
from lineage_sentinel.store.retention import LOG, PruneMarks

_HOLDING = ("hold_on", "monitor", "monitor_paths")
_BATCH = 5_000
_RUN_UP = 7 * DAY  # for the other project to settle in, before the period begins
# Ids differ between two runs, so a question is known by its dataset, its write's time and its kind.
Question = tuple[Name | None, datetime | None, str]
_Waiting = dict[Question, deque[MeasureRequest]]


def what_if(
    context: ReportContext, other: Rules, progress: Callable[[float], None] = lambda _: None
) -> Report[WhatIfJson]:
    """If the project changed during the log, the other one is held against today's, run again."""
    start = _starting_point(context)
    documents: list[dict[str, Any]] = []
    for position, _, loaded in context.history_queries.entries(RulesLoaded):
        if isinstance(loaded, RulesLoaded):
            documents = [*(documents if position > start.position else ()), loaded.document]
    is_unchanged = not documents or other.document == documents[-1]
    runner = _Runner(context, start, None if is_unchanged else other.document)
    after = runner.run(progress)
    before = context.history.notifications(since=context.period.start)
    is_recorded = is_unchanged or all(document == documents[-1] for document in documents)
    held = None
    if not is_recorded or (
        not is_unchanged and _holding(other.document) != _holding(documents[-1])
    ):
        today = _Runner(context, start, None if is_recorded else documents[-1])
        sent, held = today.run(progress), (today.held, runner.held)
        before = before if is_recorded else sent
    if PruneMarks(context.database).of(LOG).position > start.position:
        raise UnavailableError("the log was pruned while it was being run; ask again")
    return what_if_report(context, before, after, runner.unknown, is_recorded, held)


def _holding(document: dict[str, Any]) -> list[tuple[object, ...]]:
    """The settings that can hold writes, or cease to, with no change of pages."""
    entries = (entry for entry in document.get("datasets", ()) if entry.keys() & _HOLDING)
    return [(entry["name"], *map(entry.get, ("namespace", *_HOLDING))) for entry in entries]


def _starting_point(context: ReportContext) -> Head:
    """The last checkpoint that leaves a run-up, or else wherever the log begins."""
    pruned_to = PruneMarks(context.database).of(LOG).position
    heads = [Head(), *Checkpoints(context.database).heads()]
    need_kept(context, context.period.start, LOG)
    usable = [head for head in heads if head.position >= pruned_to]
    early = (head for head in reversed(usable) if head.now + _RUN_UP <= context.period.start)
    return next(early, usable[0])


class _Runner:
    def __init__(
        self, context: ReportContext, start: Head, document: dict[str, Any] | None
    ) -> None:
        self._start = start
        self._context = context
        self._document = document
        self._checkpoints = Checkpoints(context.database)
        self.unknown: set[tuple[Name, str]] = set()  # checks with nothing to judge
        self._held: set[tuple[Name, int]] = set()
        self._looked_at: set[Name] = set()
        self._answers = RecordedAnswers()
        self._asked: _Waiting = {}
        answers = () if document is None else self._checkpoints.answers_after(start.position)
        self._answered = set(map(self._question, answers))

    @property
    def held(self) -> Counter[Name]:
        """How many writes of each dataset were put in quarantine in the period."""
        return Counter(dataset for dataset, _ in self._held)

    def run(self, progress: Callable[[float], None]) -> list[Notification]:
        sent: list[Notification] = []
        first, last = self._start.position, self._context.state.head.position
        with throwaway_store() as scratch:
            lease = Lease(scratch, utc_now)
            lease.take()
            if first:
                state = self._checkpoints.unpack(self._start, scratch, load_state)
                commit(scratch, lease, state, 0, {})
            engine = Engine(load_state(scratch))
            for entries in self._batches(last):
                position = engine.state.head.position
                script = partial(self._script, entries, self._asked)
                engine, set_aside = run_batch(engine, script, partial(load_state, scratch))
                sent += commit(scratch, lease, engine.state, position, set_aside).notifications
                progress((entries[-1].position - first) / max(last - first, 1))
            for dataset in set(engine.snapshot.graph.datasets) - self._looked_at:
                self._note_unseen_source(engine, dataset)
        return sent

    def _batches(self, last: int) -> Iterator[list[Entry]]:
        log, position = Log(self._context.database), self._start.position
        if position and self._document is not None:
            yield [Entry(position, self._start.now, RulesLoaded(self._document))]
        while position < last and (entries := log.read(position, min(_BATCH, last - position))):
            yield entries
            position = entries[-1].position

    def _script(self, entries: list[Entry], asked: _Waiting, engine: Engine) -> Iterator[Entry]:
        """`asked` is as of the batch's start, to which an entry that is set aside leads back."""
        self._asked = {question: deque(waiting) for question, waiting in asked.items() if waiting}
        for entry in entries:
            # The timers go first: a recorded answer may be to a question that one of them asks.
            if isinstance(entry.payload, Measured):
                yield from self._with_answers(engine, entry._replace(payload=Tick()))
            payload = self._translated(engine, entry.payload)
            yield from self._with_answers(engine, entry._replace(payload=payload))

    def _with_answers(self, engine: Engine, entry: Entry) -> Iterator[Entry]:
        """A question that the log never answers gets an empty answer at once."""
        yield entry
        while requests := engine.state.effects.requests:
            request = requests.pop(0)
            write = engine.state.writes.get(request.write) if request.write else None
            question = request.dataset, write.at if write else None, _kind_asked(request)
            if question in self._answered or self._document is None:
                waiting = self._asked.setdefault(question, deque())
                if waiting and not request.write and self._document is not None:
                    # The engine has given up on the last one, which the log left unanswered.
                    self._note_unseen_source(engine, waiting.pop().dataset)
                waiting.append(request)
            else:
                yield entry._replace(payload=Measured(request.id, request.write, []))
        while judged := engine.state.effects.judged:
            write = judged.pop()
            self._note_unjudged(engine, write)
            self._note_hold(engine, write)

    def _translated(self, engine: Engine, payload: Payload) -> Payload:
        if isinstance(payload, Measured) and payload.dataset and not payload.write:
            self._looked_at.add(engine.snapshot.graph.canonical(payload.dataset))
        if self._document is None:
            return self._renumbered(payload) if isinstance(payload, Measured) else payload
        match payload:
            case RulesLoaded():
                return RulesLoaded(self._document)
            case Measured() if payload.request <= self._start.counters.get("request", 0):
                return payload  # asked before the two runs parted
            case Measured() if waiting := self._asked.get(self._question(payload)):
                request = waiting.popleft()
                measurements = self._answers.fitted(payload, request)
                if not request.write and request.profile:
                    self._note_if_never_scanned(engine, request.dataset, measurements)
                return Measured(request.id, request.write, measurements)
            case Measured():
                self._answers.skip(payload)
                return Tick()
            case Merge():
                into = self._counterpart(engine, payload.into)
                return Merge(payload.by, self._counterpart(engine, payload.incident), into)
            case Acknowledge() | Expected() | Resolve() | Split():
                label = self._counterpart(engine, payload.incident)
                return msgspec.structs.replace(payload, incident=label)
        return payload

    def _renumbered(self, answer: Measured) -> Measured:
        """An earlier release asked fewer questions, so it gave the same ones other numbers."""
        waiting = self._asked.get(self._question(answer))
        if not waiting or answer.request <= self._start.counters.get("request", 0):
            return answer
        request = next((asked for asked in waiting if asked.id == answer.request), waiting[0])
        waiting.remove(request)
        return Measured(request.id, request.write, answer.measurements, answer.dataset)

    def _counterpart(self, engine: Engine, label: str) -> str:
        """The latest incident at the same root. With none, the engine refuses the command."""
        recorded = self._context.history.incident(incident_number(label) or 0)
        roots = recorded.all_roots if recorded else ()
        live = engine.state.incidents.live.values()
        alike = [incident for incident in live if incident.root.dataset in roots]
        return max(alike, key=lambda incident: incident.id).label if alike else ""

    def _question(self, answer: Measured) -> Question:
        write = self._context.history.write(answer.write) if answer.write else None
        sources = {measurement.source for measurement in answer.measurements}
        kind = next((source for source in (LATEST, TRUSTED, SEGMENTS) if sources == {source}), "")
        return answer.dataset, write.at if write else None, kind

    def _note_unjudged(self, engine: Engine, write: Write) -> None:
        is_measured = write.job or write.measurements.keys() & {WAREHOUSE, METADATA}
        if write.awaiting or not is_measured or write.at < self._context.period.start:
            return
        if write.released_by is not None or write.superseded:
            return  # a released write was judged before its release, which withdraws every promise
        dataset = engine.snapshot.write_history.dataset_of(write)
        watching, scan = Watching(engine.snapshot, dataset), write.measurements.get(WAREHOUSE)
        judged = {found.check for found in write.findings if found.in_contract and found.source}
        if scan is None or (scan.rows and scan.labels is None):
            judged.discard(MONITOR)  # some other check's scan has only a few of its numbers
        for check in set(checks_wanted(watching.contract)) - judged - {freshness.CHECK}:
            if check == MONITOR or not watching.contract.monitors(check) or watching.can_run(check):
                self.unknown.add((dataset, check))

    def _note_unseen_source(self, engine: Engine, name: Name) -> None:
        catalog, dataset = engine.snapshot.catalog, engine.snapshot.graph.canonical(name)
        if engine.state.now >= self._context.period.start and is_watched(dataset, catalog):
            self.unknown.update((dataset, c) for c in checks_wanted(catalog.contract(dataset)))

    def _note_if_never_scanned(self, engine: Engine, name: Name, answer: list[Measurement]) -> None:
        """Metadata alone means that a source is as it was last scanned, if it ever was."""
        snapshot = engine.snapshot
        writes = snapshot.write_history.recent(snapshot.graph.canonical(name))
        was_scanned = any(WAREHOUSE in write.measurements for write in writes)
        if not was_scanned and all(taken.source != WAREHOUSE for taken in answer):
            self._note_unseen_source(engine, name)

    def _note_hold(self, engine: Engine, write: Write) -> None:
        dataset, (start, end) = (
            engine.snapshot.write_history.dataset_of(write),
            self._context.period,
        )
        holds = holds_on(dataset, engine.snapshot.catalog)
        if start <= write.at <= end and any(hold.write == write.id for hold in holds):
            self._held.add((dataset, write.id))


def _kind_asked(request: MeasureRequest) -> str:
    if request.latest:
        return LATEST
    if request.segments:
        return SEGMENTS
    return TRUSTED if request.trusted and not (request.suite or request.profile) else ""
