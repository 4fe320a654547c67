"""Plays healthy runs and then a damaged one, and notes whom the engine tells."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from lineage_sentinel.alert_tests.damage import Damage, Damages, running_order
from lineage_sentinel.alert_tests.sandbox import Sandbox
from lineage_sentinel.alert_tests.table import SimulatedTable
from lineage_sentinel.checks.baselines import holidays_of
from lineage_sentinel.checks.requests import stored_as
from lineage_sentinel.engine.deadlines import DEADLINE
from lineage_sentinel.model.events import Event, EventType, Role
from lineage_sentinel.model.facts import JobFacts
from lineage_sentinel.model.findings import Finding
from lineage_sentinel.model.measurements import LATEST, SUITE, Measurement, MeasureRequest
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
_TESTER = Name("alert-tests", "tests")


@dataclass
class Alarm:
    """A page or a ticket."""

    notification: Notification
    receivers: list[str]


@dataclass
class Playback:
    alarms: list[Alarm]
    findings: list[tuple[Name, Finding]]  # of promised checks: breaches, warnings and errors


class Troupe:
    """What the performances on one project and lineage share."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._tables: dict[Name, SimulatedTable] = {}

    def table(self, dataset: Name) -> SimulatedTable:
        if dataset not in self._tables:
            self._tables[dataset] = SimulatedTable(dataset, self.view.snapshot)
        return self._tables[dataset]


class Performance:
    """The jobs of `cast` run. `parents` is the lineage that the engine is shown."""

    def __init__(
        self,
        troupe: Troupe,
        damages: Damages,
        cast: Collection[Name],
        parents: dict[Name, list[Name]],
    ) -> None:
        self._troupe, self._real = troupe, troupe.view.snapshot
        self._damages, self._parents = damages, parents
        self._order = running_order(cast, self._real.graph)
        promises = ((name, troupe.table(name).contract.freshness) for name in sorted(cast))
        self._polled = [name for name, promise in promises if promise and promise.check_every]
        self._current: Damages = {}
        self._landed: dict[Name, datetime] = {}
        drifts = any("drift" in damage.failing for damage in damages.values())
        self._weeks = _WEEKS_TO_LEARN_DRIFT if drifts else 1
        self._day = self._ordinary_day(cast)
        start = self._midnight(self._day - self._weeks * _WEEK)
        self._stage = Sandbox(self._real, parents, start, self._measure)

    def play(self) -> Playback:
        """Earlier weeks give the weekday its baselines; the eve leaves everything fresh."""
        stage, day = self._stage, self._day
        for weeks in range(self._weeks, 0, -1):
            self._run_all(self._midnight(day - weeks * _WEEK) + SECOND)
        self._run_all(self._midnight(day) - MINUTE)
        stage.wait_until(self._midnight(day))
        absent = sorted(name for name, damage in self._damages.items() if damage.is_absent)
        stage.watch_deadlines(absent)
        deadlines = [stage.state.timers.get(Timer(DEADLINE, name), stage.now) for name in absent]
        self._current = self._damages
        self._run_all(stage.now + SECOND)
        stage.wait_until(max([stage.now, *deadlines]) + HOUR)
        return self._outcome()

    def _run_all(self, at: datetime) -> None:
        stage = self._stage
        stage.wait_until(at)
        stage.poll(self._polled)
        for outputs in self._order:
            stage.now += _STEP
            damage, job = self._damage(outputs[0]), self._real.graph.producer(outputs[0])
            if damage.late:
                continue
            if not damage.job_fails:
                self._landed.update(dict.fromkeys(outputs, stage.now))
            if job is not None:
                stage.enter(self._run(job, outputs, fails=damage.job_fails))
            else:
                stage.poll([name for name in outputs if name in self._polled])
            for name in () if damage.job_fails else outputs:
                if tested := self._troupe.table(name).as_tested(self._damage(name)):
                    stage.now += _STEP
                    event = self._event(_TESTER, EventType.COMPLETE)
                    event.role, event.inputs = Role.TEST, (tested,)
                    stage.enter(event)
        stage.poll(self._polled)

    def _run(self, job: JobFacts, outputs: list[Name], *, fails: bool) -> Event:
        event = self._event(job.name, EventType.FAIL if fails else EventType.COMPLETE)
        event.node, event.site = job.node, job.key.name.removeprefix(f"{job.node}@")
        event.last_try = fails
        today = event.time.astimezone(self._real.catalog.rules.zone).date()
        for name in outputs:
            ref = self._troupe.table(name).as_written(self._damage(name))
            if fails:
                ref.rows, ref.columns = None, {}
            ref.inputs = tuple(self._parents[name])
            ref.window = Window(self._midnight(today), self._midnight(today + DAY))
            ref.mode = self._real.graph.facts(name).mode
            event.outputs += (ref,)
        return event

    def _event(self, job: Name, kind: EventType) -> Event:
        now = self._stage.now
        return Event(now, kind, job, str(self._stage.state.head.position), nominal_start=now)

    def _measure(self, request: MeasureRequest) -> list[Measurement]:
        dataset = self._real.graph.canonical(request.dataset)
        if request.latest:
            landed = self._landed.get(dataset)
            return [Measurement(LATEST, landed, latest=landed)] if landed else []
        table, damage, now = self._troupe.table(dataset), self._damage(dataset), self._stage.now
        damage = _HEALTHY if damage.is_absent else damage
        answers = [table.profile(request.profile, damage, now)] if request.profile else []
        if request.suite and stored_as(dataset, self._real.catalog) is None:
            answers.append(Measurement(SUITE, now, error="no warehouse is set for its namespace"))
        elif request.suite:
            suite = self._troupe.view.project.suite(request.suite.path)
            answers.append(table.suite(suite["expectations"], damage, now))
        return answers

    def _outcome(self) -> Playback:
        state = self._stage.state
        triggers = [
            delivery for delivery in state.effects.deliveries if delivery.action is Action.TRIGGER
        ]
        alarms = [
            Alarm(told, [one.receiver for one in triggers if one.notification is told])
            for told in state.effects.notifications
            if told.kind in (Kind.PAGE, Kind.TICKET)
        ]
        findings = [(breach.dataset, breach.finding) for breach in state.breaches.values()]
        findings += [(one.dataset, one.finding) for one in state.digest_items.values()]
        return Playback(alarms, findings)

    def _damage(self, dataset: Name) -> Damage:
        return self._current.get(dataset, _HEALTHY)

    def _ordinary_day(self, cast: Collection[Name]) -> date:
        """A Wednesday after all that has really happened, in a run of them with no holiday."""
        holidays = {day for name in cast for day in holidays_of(name, self._real.catalog)}
        day = self._troupe.view.now.date() + (self._weeks + 1) * _WEEK
        day += (_WEDNESDAY - day.weekday()) % 7 * DAY
        while any(day - weeks * _WEEK in holidays for weeks in range(self._weeks + 1)):
            day += _WEEK
        return day

    def _midnight(self, day: date) -> datetime:
        return datetime.combine(day, time.min, self._real.catalog.rules.zone).astimezone(UTC)
