"""Sixty nights of the example: what the gateway sent and what on-call did, but no verdict."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stderr
from datetime import date, datetime, timedelta
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from openlineage.client.client import Event
from openlineage.client.serde import Serde
from openlineage.client.transport.transport import Transport

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.demo import gateway
from lineage_sentinel.demo.gateway import Flaw
from lineage_sentinel.demo.pipeline import JOBS, NAMESPACE, Pipeline, client_with
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.commands import Acknowledge, AddSilence, AnswerReview, Release
from lineage_sentinel.model.log import Measured, Payload, RulesLoaded, Served, Tick
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, SECOND
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.quarantine.holds import Quarantine
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.warehouse.measure import Measurer

_AFTER_EACH_EVENT = 75 * SECOND  # so a job takes this long, and so does the wait for the next
_ON_CALL = "on-call"
_WEEKEND_TRADE = 0.92


class VirtualServer(Transport):
    """The engine on the real store, with a clock that jumps. Jobs send their events to it."""

    def __init__(
        self, project: Project, database: Database, measurer: Measurer, start: datetime
    ) -> None:
        self.now = start
        self.lease = Lease(database, lambda: start)
        self.lease.take()
        self.driver = Driver(database, self.lease)
        self.history = StoredHistory(database)
        self._log = Log(database)
        self._measurer = measurer
        self._dispatcher = Dispatcher(Outbox(database), project.receivers, lambda: self.now)
        self.enter(RulesLoaded(project.rules.document), Served())

    def emit(self, event: Event) -> None:
        self.enter(parse_event(Serde.to_json(event).encode()))
        self.wait(_AFTER_EACH_EVENT)

    def enter(self, *payloads: Payload) -> None:
        waiting = deque(payloads)
        while waiting:
            entries = self._log.append([(self.now, waiting.popleft())])
            effects = self.driver.apply([entry for entry in entries if entry])
            for request in effects.requests:
                measurements = self._measurer.measure(request)
                for measurement in measurements:
                    measurement.at = self.now
                waiting.append(Measured(request.id, request.write, measurements, request.dataset))
            if effects.deliveries:
                with redirect_stderr(StringIO()):  # the console's pages are old news
                    self._dispatcher.deliver_due()

    def wait(self, span: timedelta) -> None:
        self.wait_until(self.now + span)

    def wait_until(self, end: datetime) -> None:
        while (due := self.driver.engine.next_timer) and due < end:
            self.now = max(self.now, due)
            self.enter(Tick())
        self.now = max(self.now, end)


@contextmanager
def past_of(folder: Path, start: datetime) -> Iterator[VirtualServer]:
    project = load_project(folder)
    with closing(Database(project.database)) as database, closing(Measurer(project)) as measurer:
        past = VirtualServer(project, database, measurer, start)
        yield past
        past.lease.release()


class Night(NamedTuple):
    flaw: Flaw | None = None
    trade: float = 1  # real payments, as a share of a usual day's
    sent: float = 1  # the share of them in the export
    late: timedelta = timedelta(0)
    mended_after: int | None = None  # nights
    announced: str = ""  # why on-call silenced it beforehand
    excused: str = ""  # why on-call found nothing wrong


_ORDINARY = Night()
_EVENTFUL = {
    9: Night(Flaw.NEW_STATUS),
    16: Night(late=4 * HOUR),
    22: Night(trade=0.76),
    27: Night(trade=1.6, excused="A merchant's sale: the payments are real"),
    35: Night(Flaw.REPEATS, mended_after=0),
    37: Night(Flaw.NEW_STATUS),
    38: Night(Flaw.NO_RATE, mended_after=2),
    39: Night(Flaw.NO_RATE, mended_after=1),
    42: Night(late=5 * HOUR),
    44: Night(sent=0.35, mended_after=1),
    46: Night(Flaw.NEW_STATUS),
    48: Night(Flaw.REPEATS, mended_after=0),
    53: Night(late=3 * HOUR, announced="The gateway's planned maintenance"),
    56: Night(trade=1.24),
    60: Night(Flaw.NO_CURRENCY),
}
NIGHTS = [_EVENTFUL.get(number, _ORDINARY) for number in range(1, max(_EVENTFUL) + 1)]


def live_through(folder: Path, nights: Sequence[Night], progress: Callable[[int], None]) -> None:
    """The last night has only just run, so nothing more falls due for most of a day."""
    last = utc_now().replace(second=0, microsecond=0) - 45 * MINUTE
    last = min(last, last.replace(hour=18, minute=0))  # a late night still lands on its own day
    with past_of(folder, last - (len(nights) - 1) * DAY - MINUTE) as past:
        shift = _NightShift(folder, past)
        for number, night in enumerate(nights, 1):
            progress(number)
            shift.night(night, last - (len(nights) - number) * DAY)
            if number % 7 == 0:
                shift.review()
        why = "Its query is being rewritten"
        past.enter(AddSilence(_ON_CALL, "revenue_7d", why, past.now + 2 * DAY))
        past.wait_until(utc_now())
        past.enter(Tick())  # or the server would take the time since for its own downtime


class _NightShift:
    def __init__(self, folder: Path, past: VirtualServer) -> None:
        self._folder = folder
        self._past = past
        self._pipeline = Pipeline(folder, client_with(past), lambda: past.now)
        self._false_alarms: dict[str, str] = {}
        self._to_mend: dict[date, list[date]] = {}

    def night(self, night: Night, start: datetime) -> None:
        past, day = self._past, start.date() - DAY
        past.wait_until(start)
        self._export(day, night)
        payments, rates, *derived = JOBS
        self._pipeline.run(rates, day, day + DAY)
        if night.announced:
            end = start + night.late + HOUR
            past.enter(AddSilence(_ON_CALL, payments.table, night.announced, end, downstream=True))
        while past.now < start + night.late:
            past.wait(6 * MINUTE)
            if not night.announced:
                self._acknowledge()
        self._pipeline.run(payments, day, day + DAY)
        if night.mended_after is not None or night.excused:
            self._acknowledge()
        for job in derived:
            self._pipeline.run(job, day, day + DAY)
        if night.mended_after is not None:
            self._acknowledge()
            self._to_mend.setdefault(day + night.mended_after * DAY, []).append(day)
        if night.excused:
            self._excuse(night.excused)
        if spoiled := self._to_mend.pop(day, None):
            self._mend(spoiled, day)

    def review(self) -> None:
        self._past.wait(HOUR)
        for incident in self._past.history.incidents():
            if incident.review is None and incident.peak_severity and not incident.is_open:
                excuse = self._false_alarms.get(incident.label, "")
                answers = AnswerReview(
                    by=_ON_CALL,
                    incident=incident.label,
                    needed_action=not excuse,
                    severity_right=not excuse,
                    runbook_useful=True,
                    context_ready=True,
                    decision="keep",
                    note=excuse,
                )
                self._past.enter(answers)

    def _export(self, day: date, night: Night) -> None:
        usual = _WEEKEND_TRADE if day.weekday() >= 5 else 1
        gateway.export(self._folder, day, night.flaw, usual * night.trade * night.sent)

    def _acknowledge(self) -> None:
        for incident in self._past.history.incidents():
            if incident.is_open and not incident.acknowledged_by:
                self._past.wait(3 * MINUTE)
                self._past.enter(Acknowledge(_ON_CALL, incident.label))

    def _excuse(self, reason: str) -> None:
        past = self._past
        past.wait(20 * MINUTE)
        still_open = (incident for incident in past.history.incidents() if incident.is_open)
        self._false_alarms |= {incident.label: reason for incident in still_open}
        for job in reversed(JOBS):  # released first, the root would leave its readers to page
            dataset = Name(NAMESPACE, job.table)
            if Quarantine(past.driver.engine.snapshot).on(dataset):
                past.enter(Release(_ON_CALL, dataset, reason))

    def _mend(self, spoiled: list[date], latest: date) -> None:
        self._past.wait(2 * HOUR)
        for day in spoiled:
            self._export(day, _ORDINARY)
        *daily, rolling = JOBS
        for job in daily:
            for day in spoiled:
                self._pipeline.run(job, day, day + DAY)
        self._pipeline.run(rolling, spoiled[0], latest + DAY)
