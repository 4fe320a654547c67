"""All that `serve` does, on a clock that is set by hand: it judges, measures and delivers."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr
from datetime import datetime, timedelta
from io import StringIO
from pathlib import Path

from openlineage.client.client import Event
from openlineage.client.serde import Serde
from openlineage.client.transport.transport import Transport

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.log import Measured, Payload, RulesLoaded, Served, Tick
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.warehouse.measure import Measurer

_AFTER_EACH_EVENT = 75 * SECOND  # so a job takes this long, and so does the wait for the next


class Past(Transport):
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
def past_of(folder: Path, start: datetime) -> Iterator[Past]:
    project = load_project(folder)
    with closing(Database(project.database)) as database, closing(Measurer(project)) as measurer:
        past = Past(project, database, measurer, start)
        yield past
        past.lease.release()
