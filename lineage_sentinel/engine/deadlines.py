"""Freshness from timers: deadlines that pass, and those that can no longer be met."""

from dataclasses import dataclass
from datetime import datetime

import msgspec

from lineage_sentinel.checks import baselines, freshness
from lineage_sentinel.checks.freshness import Deadline, calendar_of
from lineage_sentinel.checks.landings.history import note_landing
from lineage_sentinel.checks.landings.learned import LearnedCalendar, deadlines_of, learns_landings
from lineage_sentinel.engine.polling import Polling
from lineage_sentinel.engine.sweeps import Sweeps
from lineage_sentinel.incidents.breaches import Breaches
from lineage_sentinel.lineage import reads
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.facts import JobFacts, RunOutcome
from lineage_sentinel.model.findings import Finding, Status
from lineage_sentinel.model.incidents import Breach
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.severity import Tier
from lineage_sentinel.model.time import MINUTE, Window, show_time
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.job_progress import JobPhase, JobProgress, Outlook
from lineage_sentinel.rootcause.lead_times import LeadTimes
from lineage_sentinel.rootcause.stopped_together import StoppedTogether

DEADLINE, WARNING, FORECAST, STALL = "deadline", "warning", "forecast", "stall"
EMPTY = "empty"


@dataclass
class Deadlines(UsesSnapshot):
    _progress: JobProgress
    _breaches: Breaches
    _polling: Polling
    _sweeps: Sweeps

    def __post_init__(self) -> None:
        super().__post_init__()
        self._lead_times = LeadTimes(self._snapshot, self._progress)
        self._outlooks: dict[Name, Outlook] = {}
        self._outlooks_for: tuple[int, datetime] | None = None

    def watch(self, dataset: Name) -> None:
        """Set a dataset's timers for its next deadline."""
        timers = self._state.timers
        deadline = self._upcoming(dataset)
        timers.set(Timer(DEADLINE, dataset), deadline and deadline.due)
        warns = deadline and deadline.warn and deadline.warn > self._state.now
        timers.set(Timer(WARNING, dataset), deadline.warn if deadline and warns else None)
        stated = None if deadline and learns_landings(dataset, self._catalog) else deadline
        timers.set(Timer(FORECAST, dataset), stated and max(stated.start, self._state.now))

    def landed(self, dataset: Name) -> None:
        if learns_landings(dataset, self._catalog):
            self._learn(dataset)
            return
        calendar = calendar_of(dataset, self._catalog)
        if calendar is None:
            return
        breach = self._state.breaches.get((dataset, freshness.KEY))
        if breach is not None:
            if self._graph.facts(dataset).empty_since:
                return
            fresh_at = reads.fresh_at(dataset, self._graph)
            is_news = breach.window and fresh_at and fresh_at >= breach.window.start
            if not is_news or calendar.judge(self._state.now, fresh_at).status is Status.CRITICAL:
                return
            self._breaches.clear(breach)
        self.watch(dataset)

    def passed(self, dataset: Name) -> None:
        calendar, now = deadlines_of(dataset, self._catalog), self._state.now
        if calendar is None or self._graph.canonical(dataset) != dataset:
            return
        if isinstance(calendar, LearnedCalendar):
            self._passed_learned(dataset, calendar)
            return
        fresh_at = reads.fresh_at(dataset, self._graph)
        missed = calendar.unmet(now, fresh_at)
        is_late = missed is not None and missed.due <= now
        self._state.effects.count(freshness.CHECK, Status.CRITICAL if is_late else Status.OK)
        if missed is not None and is_late:
            finding = calendar.finding(Status.CRITICAL, fresh_at)
            self._breach(dataset, finding, missed)
            if calendar.promise.max_age is not None:
                return  # the next write sets the next deadline
        self.watch(dataset)

    def _learn(self, dataset: Name) -> None:
        """Any new data ends a missed landing, even if it leaves the dataset with no rhythm."""
        note_landing(dataset, self._catalog)
        breach, facts = (
            self._state.breaches.get((dataset, freshness.KEY)),
            self._graph.facts(dataset),
        )
        if breach and breach.window and facts.fresh_at and facts.fresh_at >= breach.window.start:
            self._breaches.clear(breach)
        self.watch(dataset)

    def _passed_learned(self, dataset: Name, calendar: LearnedCalendar) -> None:
        now, fresh_at = self._state.now, self._graph.facts(dataset).fresh_at
        missed = self._upcoming(dataset)
        if missed is None or missed.due > now:
            self.watch(dataset)
            return
        if self._sweeps.has_failed(dataset):
            self._state.timers.set(Timer(DEADLINE, dataset), now + thresholds.LOOK_AGAIN)
            return  # a load would not have been seen
        self._state.effects.count(freshness.CHECK, Status.CRITICAL)
        self._breach(dataset, calendar.finding(Status.CRITICAL, fresh_at), missed)
        self._breach_mates(dataset)

    def _breach_mates(self, missing: Name) -> None:
        """Those that matter more, and are late too. Else a ticket would go ahead of the page."""
        tier, now = self._catalog.tier(missing), self._state.now
        together, progress = StoppedTogether(self._snapshot), self._progress
        for dataset in sorted(self._state.landings) if tier > Tier.T1 else ():
            calendar = deadlines_of(dataset, self._catalog)
            if self._catalog.tier(dataset) >= tier or not isinstance(calendar, LearnedCalendar):
                continue
            deadline, status = self._upcoming(dataset), progress.status_at(dataset)
            is_idle = status is None or status.phase is JobPhase.IDLE
            is_late = deadline and deadline.warn and deadline.warn <= now
            if deadline and is_late and is_idle and together.are_mates(missing, dataset):
                finding = calendar.finding(Status.CRITICAL, self._graph.facts(dataset).fresh_at)
                finding.detail += f"; {missing}, which comes with it, has missed its own deadline"
                self._breach(dataset, finding, deadline)

    def emptied(self, dataset: Name) -> None:
        """A write that has been thrown away again does not meet the deadline that lies ahead.

        A table that only jobs read is left alone, as many are emptied once they have been read.
        """
        calendar = calendar_of(dataset, self._catalog)
        since = self._graph.facts(dataset).empty_since
        if calendar and since and reads.is_read_by_a_consumer(dataset, self._catalog):
            deadline = calendar.next_deadline(since, reads.fresh_at(dataset, self._graph))
            due = deadline and max(deadline.due, since + thresholds.REFILL_WITHIN)
            self._state.timers.set(Timer(EMPTY, dataset), due)

    def still_empty(self, dataset: Name) -> None:
        calendar = calendar_of(dataset, self._catalog)
        facts, known = (
            self._graph.facts(dataset),
            self._state.breaches.get((dataset, freshness.KEY)),
        )
        if calendar and facts.empty_since and facts.fresh_at and (not known or known.predicted):
            finding = calendar.finding_of_empty(facts.empty_since)
            # Any load ends it, even one that only redoes the last.
            self._breach(dataset, finding, Deadline(facts.fresh_at, self._state.now))

    def warned(self, dataset: Name) -> None:
        calendar, deadline = deadlines_of(dataset, self._catalog), self._upcoming(dataset)
        known = self._state.breaches.get((dataset, freshness.KEY))
        if calendar is None or deadline is None or (known and not known.predicted):
            return
        now = self._state.now
        if deadline.warn is None or deadline.warn > now:
            return
        finding = calendar.finding(Status.WARN, reads.fresh_at(dataset, self._graph))
        if isinstance(calendar, LearnedCalendar):
            if not self._sweeps.is_seldom_seen(dataset):
                self._state.add_to_digest(dataset, finding, now)
            return  # only a landing that is wholly missed is a breach
        self._state.add_to_digest(dataset, finding, now)
        today = now.astimezone(calendar.zone).date()
        baseline = baselines.baseline_of(dataset, freshness.CHECK, self._catalog)
        if baselines.has_warned_lately(baseline, finding.key, today):
            repeated = msgspec.structs.replace(finding, status=Status.CRITICAL, repeated=True)
            self._breach(dataset, repeated, deadline)
        baselines.note_warning(baseline, finding.key, today)
        baselines.save_baseline(dataset, freshness.CHECK, baseline, self._catalog)

    def forecast(self, dataset: Name) -> None:
        """Predicts a miss, or else looks again when the slack is gone or a rerun is overdue."""
        if self._catalog.tier(dataset) > Tier.T1:
            return
        deadline, now = self._upcoming(dataset), self._state.now
        if deadline is None or learns_landings(dataset, self._catalog):
            return  # nobody has promised a time
        in_doubt_from = self._lead_times.in_doubt_from(dataset, deadline.due)
        looks: list[datetime | None] = [in_doubt_from]
        if in_doubt_from < now + MINUTE:
            outlook = self._outlook(dataset)
            if outlook.will_miss(deadline, now):
                self._predict(dataset, deadline)
                return
            looks = [stall.missed_by for stall in outlook.stalls]
            looks.append(max(deadline.due - outlook.least, now + MINUTE))
        if deadline.start > now + MINUTE:  # with no write yet, a `max_age` always starts at once
            looks.append(deadline.start)
        ahead = (at for at in looks if at and now < at < deadline.due)
        self._state.timers.set(Timer(FORECAST, dataset), min(ahead, default=None))

    def watch_job(self, job: JobFacts) -> None:
        self._lead_times.job_tried(job)
        last = job.tries[-1]
        # No run is overdue sooner than this, and most end before it.
        due = last.started + thresholds.HANG_SLACK if last.outcome is None else self._stalls_at(job)
        self._state.timers.set(Timer(STALL, job.key), due)
        if last.outcome is RunOutcome.FAILED and due is not None and due > self._state.now:
            self._forecast_again_behind(job)

    def _forecast_again_behind(self, job: JobFacts) -> None:
        """It may be tried again, but the planned looks counted on the part that was done."""
        timers, now = self._state.timers, self._state.now
        for dataset in self._waiting_for(job):
            deadline, timer = self._upcoming(dataset), Timer(FORECAST, dataset)
            if deadline and deadline.start <= now and timer in timers:
                timers.set(timer, now)

    def _waiting_for(self, job: JobFacts) -> list[Name]:
        outputs = self._made_by(job)
        return sorted({waiting for name in outputs for waiting in self._progress.waiting_for(name)})

    def _made_by(self, job: JobFacts) -> list[Name]:
        return [name for name in self._graph.outputs(job) if self._graph.producer(name) is job]

    def stalled(self, key: Name) -> None:
        job, now = self._state.jobs[key], self._state.now
        timer, due = Timer(STALL, key), self._stalls_at(job)
        if due is None or due > now:
            waits_for_build = due is None and self._runs.build_under_way(job)
            self._state.timers.set(timer, now + thresholds.LOOK_AGAIN if waits_for_build else due)
            return
        idle = self._progress.status(job).phase is JobPhase.IDLE
        if idle and any(map(self._progress.awaited, self._made_by(job))):
            self._state.timers.set(timer, now + thresholds.LOOK_AGAIN)
            return
        for dataset in self._waiting_for(job):
            deadline = self._upcoming(dataset)
            if late := self._state.breaches.get((dataset, freshness.KEY)):
                self._breaches.explain_again([late])
            elif deadline and deadline.start - thresholds.DEADLINE_EVE <= now:
                self.forecast(dataset)

    def _breach(self, dataset: Name, finding: Finding, missed: Deadline) -> None:
        now, old = self._state.now, self._state.breaches.get((dataset, freshness.KEY))
        since = old.since if old and not old.predicted else now
        breach = Breach(dataset, finding, since, window=Window(missed.start, missed.due))
        is_asked = self._polling.ask(dataset, urgent=True) or self._sweeps.ask_if_loaded(dataset)
        self._breaches.open(breach, delay_page=is_asked)

    def _stalls_at(self, job: JobFacts) -> datetime | None:
        matters = self._catalog.any_has_tier(self._graph.outputs(job), Tier.T1)
        return self._progress.stalled_from(job) if matters else None

    def _predict(self, dataset: Name, deadline: Deadline) -> None:
        calendar = calendar_of(dataset, self._catalog)
        if calendar is None or (dataset, freshness.KEY) in self._state.breaches:
            return
        finding = calendar.finding(Status.CRITICAL, reads.fresh_at(dataset, self._graph))
        due = show_time(deadline.due, calendar.zone)
        finding.detail = f"will miss its deadline of {due} as things stand"
        finding.forecast = True
        breach = Breach(dataset, finding, self._state.now)
        breach.window = Window(min(deadline.start, self._state.now), deadline.due)
        self._polling.ask(dataset, urgent=True)
        breach.fix_by = deadline.due - self._outlook(dataset).least
        self._breaches.open(breach, delay_page=True)

    def _outlook(self, dataset: Name) -> Outlook:
        """Timers that fire together, as most do at midnight, share one pass over the graph."""
        moment = self._state.head.position, self._state.now
        if moment != self._outlooks_for:
            self._outlooks_for, self._outlooks = moment, {}
        return self._progress.outlook(dataset, self._outlooks)

    def _upcoming(self, dataset: Name) -> Deadline | None:
        calendar = deadlines_of(dataset, self._catalog)
        if calendar is None:
            return None
        if (
            isinstance(calendar, LearnedCalendar)
            and (dataset, freshness.KEY) in self._state.breaches
        ):
            return None  # it is told once, however long it stays away
        fresh_at = reads.fresh_at(dataset, self._graph)
        deadline = calendar.next_deadline(self._state.now, fresh_at)
        if deadline is not None and deadline.is_met(fresh_at):
            return calendar.next_deadline(deadline.due, fresh_at)
        return deadline
