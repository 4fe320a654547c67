"""Plays healthy runs and then a damaged one, and notes whom the engine tells."""

from collections import Counter
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import NamedTuple

from lineage_sentinel.alert_tests.damage import Damage, Damages, running_order
from lineage_sentinel.alert_tests.sandbox import Parents, Sandbox
from lineage_sentinel.alert_tests.table import SimulatedTable
from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.checks.sources import is_watched
from lineage_sentinel.engine.deadlines import DEADLINE
from lineage_sentinel.model.events import DatasetRef, Event, EventType, Role
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import LATEST, METADATA, SUITE, Measurement, MeasureRequest
from lineage_sentinel.model.metadata import Swept, TableState
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.notifications import Action, Kind, Notification
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, SECOND, Window
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.store.view import View

_STEP = timedelta(milliseconds=1)
_WEEK = 7 * DAY
_WEEKS_TO_LEARN_DRIFT = 5
_WEDNESDAY = 2
_HEALTHY = Damage()
_READER = Name("alert-tests", "reader")
_TESTER = Name("alert-tests", "tests")


class Alarm(NamedTuple):
    """A page or a ticket."""

    notification: Notification
    receivers: list[str]


class Outcome(NamedTuple):
    alarms: list[Alarm]
    findings: list[tuple[Name, Finding]]  # of promised checks: breaches, warnings and errors


class Simulation:
    """The jobs that write `running` run. `parents` is the lineage that the engine is shown."""

    def __init__(
        self, view: View, damages: Damages, running: Collection[Name], parents: Parents
    ) -> None:
        self._view, self._damages, self._parents = view, damages, parents
        self._table = cache(lambda name: SimulatedTable(name, view.snapshot, damages.get(name)))
        self._order = running_order(running, view.graph)
        promises = ((name, view.catalog.contract(name).freshness) for name in sorted(running))
        self._polled = [name for name, promise in promises if promise and promise.check_every]
        self._current: Damages = {}
        self._landed: dict[Name, datetime] = {}
        drifts = any("drift" in damage.failing for damage in damages.values())
        self._is_monitored = any(view.catalog.contract(name).monitor for name in running)
        self._weeks = _WEEKS_TO_LEARN_DRIFT if drifts else 1 + self._is_monitored
        self._absent = sorted(name for name, damage in damages.items() if damage.is_absent)
        self._loads: Counter[Name] = Counter()
        self._day = self._ordinary_day(running)
        start = self._midnight(self._day - self._weeks * _WEEK)
        self._sandbox = Sandbox(view.snapshot, parents, self._absent, start, self._measure)

    def play(self) -> Outcome:
        """Earlier weeks give the weekday its baselines; the night before makes all fresh.

        A monitor needs every day of them, to learn its bands and when its table lands.
        """
        sandbox, day, absent = self._sandbox, self._day, self._absent
        for days in range(7 * self._weeks, 0, -1 if self._is_monitored else -7):
            self._run_all(self._midnight(day - days * DAY) + SECOND)
        if not self._is_monitored or any(self._table(name).contract.freshness for name in absent):
            self._run_all(self._midnight(day) - MINUTE)
        sandbox.wait_until(self._midnight(day))
        sandbox.watch_deadlines()
        timers = sandbox.state.timers
        deadlines = [timers.get(Timer(DEADLINE, name), sandbox.now) for name in absent]
        self._current = self._damages
        self._run_all(sandbox.now + SECOND)
        sandbox.wait_until(max([sandbox.now, *deadlines]) + HOUR)
        return self._outcome()

    def _run_all(self, at: datetime) -> None:
        sandbox = self._sandbox
        sandbox.wait_until(at)
        sandbox.poll(self._polled)
        for outputs in self._order:
            sandbox.now += _STEP
            damage, job = self._damage(outputs[0]), self._view.graph.producer(outputs[0])
            if damage.late:
                continue
            if not damage.job_fails:
                self._landed.update(dict.fromkeys(outputs, sandbox.now))
                self._loads.update(outputs)
            if job is not None:
                sandbox.enter(self._run(job, outputs, fails=damage.job_fails))
            else:
                sandbox.poll([name for name in outputs if name in self._polled])
                self._read([name for name in outputs if is_watched(name, self._view.catalog)])
            if damage.job_fails:
                continue
            for name in outputs:
                if tested := self._table(name).as_tested(self._damage(name)):
                    sandbox.now += _STEP
                    event = self._event(_TESTER, EventType.COMPLETE)
                    event.role, event.inputs = Role.TEST, (tested,)
                    sandbox.enter(event)
        sandbox.poll(self._polled)

    def _read(self, sources: list[Name]) -> None:
        """A source that sends no events is looked at when a run reads it."""
        if sources:
            event = self._event(_READER, EventType.COMPLETE)
            event.inputs = tuple(map(DatasetRef, sources))
            self._sandbox.enter(event)

    def _run(self, job: JobFacts, outputs: list[Name], *, fails: bool) -> Event:
        event = self._event(job.name, EventType.FAIL if fails else EventType.COMPLETE)
        event.node, event.site = job.node, job.key.name.removeprefix(f"{job.node}@")
        event.last_try = fails
        today = event.time.astimezone(self._view.zone).date()
        for name in outputs:
            ref = self._table(name).as_written(self._damage(name))
            if fails:
                ref.rows, ref.columns = None, {}
            ref.inputs = tuple(self._parents[name])
            ref.window = Window(self._midnight(today), self._midnight(today + DAY))
            ref.mode = self._view.graph.facts(name).mode
            event.outputs += (ref,)
        return event

    def _event(self, job: Name, kind: EventType) -> Event:
        now = self._sandbox.now
        return Event(now, kind, job, str(self._sandbox.state.head.position), nominal_start=now)

    def _measure(self, request: MeasureRequest) -> list[Measurement]:
        if request.sweep:
            # Each load is read at once, so no change is left for a sweep to find.
            return [Measurement(METADATA, self._sandbox.now, swept=Swept({}, DAY.total_seconds()))]
        dataset = self._view.graph.canonical(request.dataset)
        if request.latest:
            landed = self._landed.get(dataset)
            return [Measurement(LATEST, landed, latest=landed)] if landed else []
        table, damage, now = self._table(dataset), self._damage(dataset), self._sandbox.now
        damage = _HEALTHY if damage.is_absent else damage
        answers = [table.profile(request.profile, damage, now)] if request.profile else []
        for answer in answers:
            answer.is_total = request.window is None
        if request.metadata:
            answers.append(metadata := table.metadata(request.metadata, damage, now))
            loads = self._loads[dataset]
            metadata.state = TableState(str(loads), metadata.rows, counter=loads)
        if request.suite and stored_as(dataset, self._view.catalog) is None:
            answers.append(Measurement(SUITE, now, error="no warehouse is set for its namespace"))
        elif request.suite:
            suite = self._view.project.suite(request.suite.path)
            answers.append(table.suite(suite["expectations"], damage, now))
        return answers

    def _outcome(self) -> Outcome:
        state = self._sandbox.state
        triggers = [sent for sent in state.effects.deliveries if sent.action is Action.TRIGGER]
        alarms = [
            Alarm(told, [sent.receiver for sent in triggers if sent.notification is told])
            for told in state.effects.notifications
            if told.kind in (Kind.PAGE, Kind.TICKET)
        ]
        findings = [(breach.dataset, breach.finding) for breach in state.breaches.values()]
        findings += [(item.dataset, item.finding) for item in state.digest_items.values()]
        return Outcome(alarms, findings)

    def _damage(self, dataset: Name) -> Damage:
        return self._current.get(dataset, _HEALTHY)

    def _ordinary_day(self, running: Collection[Name]) -> date:
        """A Wednesday after all that has really happened, in a run of them with no holiday."""
        holidays = {day for name in running for day in holidays_of(name, self._view.catalog)}
        day = self._view.now.date() + (self._weeks + 1) * _WEEK
        day += (_WEDNESDAY - day.weekday()) % 7 * DAY
        while any(day - weeks * _WEEK in holidays for weeks in range(self._weeks + 1)):
            day += _WEEK
        return day

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time.min, self._view.zone).astimezone(UTC)
