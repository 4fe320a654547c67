"""Applies log entries and timers to the state. Its only clock is each entry's time."""

from collections.abc import Callable, Container
from datetime import datetime, timedelta
from typing import Any

from lineage_sentinel.alerting.digest import DIGEST, schedule_digests, send_digests
from lineage_sentinel.alerting.silences import Silences
from lineage_sentinel.alerting.storms import STORM_UPDATE
from lineage_sentinel.checks.landings.learned import deadlines_of
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.engine.arrivals import SHARES_DUE
from lineage_sentinel.engine.backfills import LAPSE, Backfills
from lineage_sentinel.engine.deadlines import DEADLINE, EMPTY, FORECAST, STALL, WARNING, Deadlines
from lineage_sentinel.engine.downtime import DowntimeGrace
from lineage_sentinel.engine.expecting import Expecting
from lineage_sentinel.engine.failures import Failures
from lineage_sentinel.engine.judging import ESTIMATE, Judging
from lineage_sentinel.engine.locating import SEGMENT_SEARCH, Locating
from lineage_sentinel.engine.old_names import OldNames
from lineage_sentinel.engine.one_offs import PRUNE, OneOffs
from lineage_sentinel.engine.onset_search import ONSET_SEARCH, OnsetSearch
from lineage_sentinel.engine.overrides import Overrides
from lineage_sentinel.engine.polling import POLL, Polling
from lineage_sentinel.engine.run_processor import STOOD, RunProcessor
from lineage_sentinel.engine.settle import PAGE_DELAY, Settling
from lineage_sentinel.engine.shadow import SHADOW, Shadow
from lineage_sentinel.engine.silencing import SILENCE, Silencing
from lineage_sentinel.engine.sources import LOOK, Sources
from lineage_sentinel.engine.sweeps import SWEEP, Sweeps
from lineage_sentinel.engine.tracing import IMPACT, TAINT, Tracing
from lineage_sentinel.engine.trusted import REVIEW, TrustedViews
from lineage_sentinel.incidents.commands import IncidentCommands
from lineage_sentinel.incidents.manager import IncidentManager
from lineage_sentinel.incidents.pager import ESCALATE, QUIET
from lineage_sentinel.incidents.splitter import CATCH_UP
from lineage_sentinel.incidents.status import RECOUNT
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.lineage.updater import LineageUpdater
from lineage_sentinel.model import commands
from lineage_sentinel.model.commands import Command, Outcome, RefusedError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Backlog, Downtime, Entry, Measured, RulesLoaded, Served, Tick
from lineage_sentinel.model.state import State
from lineage_sentinel.model.time import HOUR
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause.job_progress import JobProgress

RULES = "rules"
_TIDY = Timer("tidy")
_REPEATING = (DEADLINE, POLL, SWEEP, DIGEST.kind, _TIDY.kind)


class TimerError(Exception):
    """A timer's handler raised. The entry that moved the clock is not to blame."""

    def __init__(self, timers: list[Timer]) -> None:
        super().__init__(f"the {timers[0].kind} timer of {timers[0].subject}")
        self.timers = timers


class Engine:
    """After an exception the state is half changed: `batch.run_batch` loads it again."""

    def __init__(self, state: State) -> None:
        self.state = state
        rules = Rules.from_document(state.documents.get(RULES, {}))
        self.snapshot = snapshot = Snapshot.of(state, rules)
        progress, silences = JobProgress(snapshot), Silences(snapshot.catalog)
        self._updater = updater = LineageUpdater(state, snapshot.graph)
        self._incidents = incidents = IncidentManager(snapshot, progress, silences)
        self._trusted = trusted = TrustedViews(snapshot)
        self._judging = judging = Judging(snapshot, updater, incidents, trusted)
        self._sources = sources = Sources(snapshot, judging)
        self._polling = polling = Polling(snapshot, updater, judging, sources)
        self._sweeps = sweeps = Sweeps(snapshot, sources)
        self._deadlines = deadlines = Deadlines(
            snapshot, progress, incidents.breaches, polling, sweeps
        )
        failures = Failures(snapshot, incidents.breaches)
        self._runs = runs = RunProcessor(
            snapshot, updater, incidents, judging, deadlines, failures, sources
        )
        self._backfills = backfills = Backfills(snapshot, incidents, judging, runs)
        self._onset_search = onset_search = OnsetSearch(snapshot, incidents)
        self._locating = locating = Locating(snapshot, incidents)
        self._one_offs = OneOffs(snapshot)
        self._old_names = OldNames(snapshot, incidents)
        self._shadow = Shadow(snapshot, incidents)
        self._downtime = DowntimeGrace(snapshot.catalog)
        tracing, on_call = Tracing(snapshot, incidents), IncidentCommands(snapshot, incidents)
        overrides = Overrides(snapshot, incidents, judging)
        silencing = Silencing(snapshot, incidents, on_call, silences)
        self._settling = Settling(
            snapshot,
            progress,
            incidents,
            judging,
            deadlines,
            polling,
            sources,
            sweeps,
            tracing,
            onset_search,
            locating,
        )
        # A timer's kind is stored, so none may be spelled anew.
        self._timers: dict[str, Callable[[Any], None]] = {
            DEADLINE: deadlines.passed,
            EMPTY: deadlines.still_empty,
            WARNING: deadlines.warned,
            FORECAST: deadlines.forecast,
            STALL: deadlines.stalled,
            **failures.timers,
            STOOD: runs.stood,
            SHARES_DUE: judging.shares_due,
            ESTIMATE: judging.estimate_again,
            POLL: polling.due,
            LOOK: sources.due,
            SWEEP: sweeps.due,
            REVIEW: trusted.review,
            TAINT: tracing.trace_taint,
            IMPACT: tracing.trace_impact,
            ONSET_SEARCH: onset_search.ask,
            SEGMENT_SEARCH: locating.ask,
            LAPSE: backfills.unlock,
            SILENCE: silencing.ran_out,
            ESCALATE: incidents.pager.escalate,
            STORM_UPDATE: incidents.pager.storms.update_due,
            QUIET: incidents.look_again,
            RECOUNT: incidents.look_again,
            PAGE_DELAY.kind: lambda _: incidents.breaches.delays_ended(),
            CATCH_UP.kind: lambda _: incidents.splitter.catch_up(),
            DIGEST.kind: lambda _: send_digests(snapshot.catalog),
            SHADOW.kind: lambda _: self._shadow.follow(),
            _TIDY.kind: lambda _: self._tidy(),
            PRUNE.kind: lambda _: self._one_offs.prune(),
        }
        self._commands: dict[type[Command], Callable[[Any], Outcome]] = {
            commands.Acknowledge: on_call.acknowledge,
            commands.Resolve: on_call.resolve,
            commands.Expected: Expecting(snapshot, incidents, judging, on_call).expected,
            commands.Open: on_call.open,
            commands.Split: on_call.split,
            commands.Merge: on_call.merge,
            commands.AnswerReview: on_call.answer_review,
            commands.AddSilence: silencing.add,
            commands.EndSilence: silencing.end,
            commands.Release: overrides.release,
            commands.AcceptBaseline: overrides.accept,
            commands.TurnedAway: overrides.turned_away,
            commands.ApproveBackfill: backfills.approve,
            commands.DropApproval: backfills.drop_approval,
            commands.LockBackfill: backfills.lock,
            commands.ClaimTask: backfills.claim,
            commands.FinishTask: backfills.finish,
            commands.EndBackfill: backfills.end,
            commands.DateIncident: onset_search.take,
        }

    @property
    def next_timer(self) -> datetime | None:
        first = self.state.timers.first()
        return first and first[0]

    @property
    def page_delayed_until(self) -> datetime | None:
        return self.state.timers.get(PAGE_DELAY)

    def apply(self, entry: Entry, skip_timers: Container[Timer] = ()) -> None:
        state, payload = self.state, entry.payload
        if isinstance(payload, Downtime):
            self._downtime.ended(entry.at)
        elif isinstance(payload, Backlog):
            self._downtime.backlog(payload, entry.at)
        if self._old_names.follow():
            self._settling.settle()
        # What arrives at the very moment of a deadline is in time.
        self._fire_timers(entry.at - timedelta.resolution, skip_timers)
        state.head.position, state.head.now = entry.position, max(state.now, entry.at)
        match payload:
            case Event():
                self._runs.apply(payload)
                state.timers.set_once(_TIDY, state.now + HOUR)
            case Measured():
                self._measured(payload)
            case RulesLoaded():
                self._follow(payload.document)
            case Served():
                self._go_live()
            case Tick() | Downtime() | Backlog():
                pass
            case _:
                state.effects.outcomes[entry.position] = self._carry_out(payload)
        self._settling.settle()
        self._fire_timers(state.now, skip_timers)

    def _fire_timers(self, until: datetime, skip: Container[Timer]) -> None:
        """Timers with one due time are settled together, so that they can share a page."""
        timers, head = self.state.timers, self.state.head
        unsettled: list[Timer] = []
        while (first := timers.first()) and first[0] <= until:
            due, timer = first
            head.now = max(head.now, due)
            timers.drop(timer)
            ready = self._downtime.admit(timer)
            suspects = [ready or timer]
            try:
                if ready and ready not in skip:
                    self._timers[ready.kind](ready.subject)
                    unsettled.append(ready)
                elif ready and ready.kind in _REPEATING:
                    timers.set(ready, head.now + HOUR)  # skipping one turn must not end it
                following = timers.first()
                if unsettled and (following is None or following[0] > head.now):
                    suspects, unsettled = unsettled, []
                    self._settling.settle()
            except Exception as error:
                raise TimerError(suspects) from error

    def _carry_out(self, command: Command) -> Outcome:
        try:
            return self._commands[type(command)](command)
        except RefusedError as refusal:
            return Outcome(False, str(refusal))

    def _measured(self, answer: Measured) -> None:
        self.state.effects.answered.append(answer.request)
        if answer.write:
            self._judging.measured(answer)
        elif not (self._locating.measured(answer) or self._onset_search.measured(answer)):
            asked = self._sources.answered(answer) or self._polling.answered(answer)
            for dataset in [asked] if asked else self._sweeps.answered(answer):
                self._deadlines.landed(dataset)
                self._incidents.freshened(dataset)
                self._incidents.breaches.news_of(dataset)

    def _follow(self, document: dict[str, Any]) -> None:
        if document == self.state.documents.get(RULES):
            return
        catalog, graph = self.snapshot.catalog, self.snapshot.graph
        promised = {name: deadlines_of(name, catalog) for name in graph.datasets}
        self.state.documents.save(RULES, document)
        catalog.follow(Rules.from_document(document))
        self._updater.declare_contracts(catalog.rules)
        self._shadow.follow()
        schedule_digests(catalog)
        for name in graph.datasets:
            self._trusted.review(name)
            self._sweeps.watch(name)
            if promised.get(name) != deadlines_of(name, catalog):
                self.state.changes.datasets.append(name)

    def _go_live(self) -> None:
        if self.state.head.live:
            return
        self.state.head.live = True
        for dataset in self.snapshot.graph.datasets:
            self._polling.watch(dataset)
            self._sweeps.watch(dataset)
        self._incidents.announce_the_unsent()

    def _tidy(self) -> None:
        self.snapshot.runs.retire_old()
        self._backfills.retire_old()
        self._incidents.lifecycle.retire_old()
        self._one_offs.schedule()
        if self.state.runs.live:
            self.state.timers.set(_TIDY, self.state.now + HOUR)
