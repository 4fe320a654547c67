"""Runs the recorded log again under another project, in a scratch store."""

from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import msgspec

from lineage_sentinel.checks.registry import promised_checks
from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.batch import run_batch
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.model.commands import Acknowledge, Expected, Merge, Resolve, Split
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.incidents import incident_number
from lineage_sentinel.model.log import Entry, Measured, Payload, RulesLoaded, Tick
from lineage_sentinel.model.measurements import LATEST, SUITE, TRUSTED, MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.state import Head
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.writes import Write
from lineage_sentinel.reports.report import Report, ReportContext, need_kept
from lineage_sentinel.reports.what_if import WhatIfJson, what_if_report
from lineage_sentinel.store.checkpoints import Checkpoints
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.records import commit, load_state
from lineage_sentinel.store.retention import LOG, PruneMarks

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
    if not is_recorded:
        before = _Runner(context, start, documents[-1]).run(progress)
    if PruneMarks(context.database).of(LOG).position > start.position:
        raise UnavailableError("the log was pruned while it was being run; ask again")
    return what_if_report(context, before, after, runner.unknown, is_recorded)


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
        self._asked: _Waiting = {}
        answers = () if document is None else self._checkpoints.answers_after(start.position)
        self._answered = set(map(self._question, answers))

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
                self._asked.setdefault(question, deque()).append(request)
            else:
                yield entry._replace(payload=Measured(request.id, request.write, []))
        while judged := engine.state.effects.judged:
            self._note_unjudged(engine, judged.pop())

    def _translated(self, engine: Engine, payload: Payload) -> Payload:
        if self._document is None:
            return payload
        match payload:
            case RulesLoaded():
                return RulesLoaded(self._document)
            case Measured() if payload.request <= self._start.counters.get("request", 0):
                return payload  # asked before the two runs parted
            case Measured() if waiting := self._asked.get(self._question(payload)):
                request = waiting.popleft()
                return Measured(request.id, request.write, payload.measurements)
            case Measured():
                return Tick()
            case Merge():
                into = self._counterpart(engine, payload.into)
                return Merge(payload.by, self._counterpart(engine, payload.incident), into)
            case Acknowledge() | Expected() | Resolve() | Split():
                label = self._counterpart(engine, payload.incident)
                return msgspec.structs.replace(payload, incident=label)
        return payload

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
        kind = next((source for source in (LATEST, TRUSTED) if sources == {source}), "")
        return answer.dataset, write.at if write else None, kind

    def _note_unjudged(self, engine: Engine, write: Write) -> None:
        if write.awaiting or write.job is None or write.at < self._context.period.start:
            return
        if write.released_by is not None or write.superseded:
            return  # a released write was judged before its release, which withdraws every promise
        dataset = engine.snapshot.write_history.dataset_of(write)
        contract = engine.snapshot.catalog.contract(dataset)
        judged = {found.check for found in write.findings if found.in_contract and found.source}
        promised = {check.name for check, _ in promised_checks(contract)}
        promised |= {SUITE} if contract.suite else set()
        self.unknown.update((dataset, check) for check in promised - judged)


def _kind_asked(request: MeasureRequest) -> str:
    if request.latest:
        return LATEST
    return TRUSTED if request.trusted and not (request.suite or request.profile) else ""
