"""Applies log entries and timers to the state. Its only clock is each entry's time."""

from collections.abc import Callable, Container
from datetime import datetime, timedelta
from typing import Any

from lineage_sentinel.checks.freshness import calendar_of
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.backfills import LAPSE, Backfills
from lineage_sentinel.engine.commands import Commands
from lineage_sentinel.engine.deadlines import DEADLINE, FORECAST, STALL, WARNING, Deadlines
from lineage_sentinel.engine.digests import DIGEST, Digests
from lineage_sentinel.engine.downtime import DowntimeGrace
from lineage_sentinel.engine.failures import RETRIES, Failures
from lineage_sentinel.engine.ignoring import unignored
from lineage_sentinel.engine.impact import IMPACT, Impact
from lineage_sentinel.engine.judging import REVIEW, Judging
from lineage_sentinel.engine.onset_search import ONSET_SEARCH, OnsetSearch
from lineage_sentinel.engine.parts import Parts
from lineage_sentinel.engine.polling import POLL, Polling
from lineage_sentinel.engine.probes import Probes
from lineage_sentinel.engine.repairs import TAINT, Repairs
from lineage_sentinel.engine.run_processor import RunProcessor
from lineage_sentinel.engine.shadow import SHADOW, Shadow
from lineage_sentinel.engine.silencing import SILENCE, Silencing
from lineage_sentinel.incidents.lifecycle import QUIET
from lineage_sentinel.incidents.manager import CATCH_UP, PAGE_DELAY
from lineage_sentinel.incidents.pager import ESCALATE
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Backlog, Downtime, Entry, Measured, RulesLoaded, Served, Tick
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.model.tracking import Timer

RULES = "rules"
_TIDY = Timer("tidy")


class TimerError(Exception):
    """A timer's handler raised. The entry that moved the clock is not to blame."""

    def __init__(self, timers: list[Timer]) -> None:
        super().__init__(f"the {timers[0].kind} timer of {timers[0].subject}")
        self.timers = timers


class Engine:
    """After an exception the state is half changed: load it again from the last commit."""

    def __init__(self, state: State, skip_timers: Container[Timer] = ()) -> None:
        self.state = state
        self.parts = parts = Parts(state, Rules.from_document(state.documents.get(RULES, {})))
        self.snapshot = parts.snapshot
        self._skip_timers = skip_timers
        self._repairs = Repairs(parts)
        self.judging = Judging(parts)
        self._polling = Polling(parts, self.judging)
        self._deadlines = Deadlines(parts, self._polling)
        failures, silencing = Failures(parts), Silencing(parts)
        self._landing = RunProcessor(parts, self.judging, self._deadlines, failures)
        self._backfills = Backfills(parts, self.judging, self._landing, self._repairs)
        self._dating = OnsetSearch(parts, self._repairs)
        self._commands = Commands(parts, self.judging, silencing, self._backfills, self._dating)
        self._shadow = Shadow(parts)
        self._outage = DowntimeGrace(parts)
        self._digests = Digests(parts)
        self._impact = Impact(parts)
        self.judging.listeners += (self._repairs.written, self._impact.written)
        parts.board.probe = Probes(parts, self.judging).ask
        self._mapping_version = parts.graph.mapping_version
        self._handlers: dict[str, Callable[[Any], None]] = {
            DEADLINE: self._deadlines.passed,
            WARNING: self._deadlines.warned,
            POLL: self._polling.due,
            REVIEW: self.judging.trusted.review,
            FORECAST: self._deadlines.forecast,
            STALL: self._deadlines.stalled,
            RETRIES: failures.used_up,
            TAINT: self._repairs.trace,
            ONSET_SEARCH: self._dating.ask,
            LAPSE: self._backfills.lapse,
            SILENCE: silencing.lapse,
            IMPACT: self._impact.trace,
            ESCALATE: parts.board.lifecycle.escalate,
            DIGEST.kind: lambda _: self._digests.send(),
            SHADOW.kind: lambda _: self._shadow.follow(),
            QUIET: parts.board.breaches.dirty_incidents.add,
            PAGE_DELAY.kind: lambda _: parts.board.breaches.release_holds(),
            CATCH_UP.kind: lambda _: parts.board.catch_up(),
            _TIDY.kind: lambda _: self._tidy(),
        }

    @property
    def next_timer(self) -> datetime | None:
        first = self.state.timers.first()
        return first and first[0]

    @property
    def held_until(self) -> datetime | None:
        return self.state.timers.get(PAGE_DELAY)

    def apply(self, entry: Entry) -> None:
        state, payload = self.state, entry.payload
        if isinstance(payload, Downtime):
            self._outage.ended(entry.at)
        elif isinstance(payload, Backlog):
            self._outage.backlog(payload, entry.at)
        # What arrives at the very moment of a deadline is in time.
        self._fire_timers(entry.at - timedelta.resolution)
        state.head.position, state.head.now = entry.position, max(state.now, entry.at)
        match payload:
            case Event():
                if event := unignored(payload, self.parts.catalog.rules):
                    self._landing.apply(event)
                if _TIDY not in state.timers:
                    state.timers.set(_TIDY, state.now + HOUR)
            case Measured():
                self._measured(payload)
            case RulesLoaded():
                self._follow(payload.document)
            case Served():
                self._go_live()
            case Tick() | Downtime() | Backlog():
                pass
            case _:
                state.effects.outcomes[entry.position] = self._commands.apply(payload)
        self._settle()
        self._fire_timers(state.now)

    def _fire_timers(self, until: datetime) -> None:
        """Timers with one due time are settled together, so that they can share a page."""
        timers, head = self.state.timers, self.state.head
        unsettled: list[Timer] = []
        while (first := timers.first()) and first[0] <= until:
            due, timer = first
            head.now = max(head.now, due)
            timers.drop(timer)
            ready = self._outage.admit(timer)
            suspects = [ready or timer]
            try:
                if ready and ready in self._skip_timers:
                    self._rearm(ready)
                elif ready:
                    self._handlers[ready.kind](ready.subject)
                    unsettled.append(ready)
                following = timers.first()
                if unsettled and (following is None or following[0] > head.now):
                    suspects, unsettled = unsettled, []
                    self._settle()
            except Exception as error:
                raise TimerError(suspects) from error

    def _rearm(self, timer: Timer) -> None:
        """A timer that repeats must go on, even if one of its turns was skipped."""
        if timer.kind in (DEADLINE, POLL, DIGEST.kind, _TIDY.kind):
            self.state.timers.set(timer, self.state.now + HOUR)

    def _measured(self, answer: Measured) -> None:
        self.state.effects.answered.append(answer.request)
        if answer.write:
            self.judging.measured(answer)
        elif self._dating.measured(answer):
            pass
        elif dataset := self._polling.answered(answer.request, answer.measurements):
            self._deadlines.landed(dataset)
            self.parts.board.freshened(dataset)
            self.parts.board.breaches.news_of(dataset)

    def _settle(self) -> None:
        graph, board = self.parts.graph, self.parts.board
        if graph.mapping_version != self._mapping_version:
            self._mapping_version = graph.mapping_version
            board.reconcile()
            self.parts.quarantine.reconcile()
            timers = self.state.timers
            graph.added += (name for name in graph.datasets if Timer(DEADLINE, name) not in timers)
        while graph.added:
            dataset = graph.canonical(graph.added.pop())
            self._deadlines.watch(dataset)
            self._polling.watch(dataset)
        board.settle()
        while board.lifecycle.spreading:
            incident = board.lifecycle.spreading.pop()
            self._impact.watch(incident)
            self._dating.watch(incident)
        while board.lifecycle.restored:
            self._repairs.restored(board.lifecycle.restored.pop())

    def _follow(self, document: dict[str, Any]) -> None:
        if document == self.state.documents.get(RULES):
            return
        parts = self.parts
        before = {name: calendar_of(name, parts.catalog) for name in parts.graph.datasets}
        rules = Rules.from_document(document)
        self.state.documents.save(RULES, document)
        parts.catalog.follow(rules)
        parts.updater.declare_contracts(rules)
        self._shadow.follow()
        self._digests.schedule()
        for name in parts.graph.datasets:
            self.judging.trusted.review(name)
        parts.graph.added += (
            name
            for name in parts.graph.datasets
            if before.get(name) != calendar_of(name, parts.catalog)
        )

    def _go_live(self) -> None:
        if self.state.head.live:
            return
        self.state.head.live = True
        for dataset in self.parts.graph.datasets:
            self._polling.watch(dataset)
        self._shadow.announce_the_unsent()

    def _tidy(self) -> None:
        self.parts.runs.retire_old()
        self._backfills.retire_old()
        self.parts.board.lifecycle.retire_old()
        if self.state.runs.live:
            self.state.timers.set(_TIDY, self.state.now + HOUR)
