"""Feeds in front of a real log, which can be made to fail."""

import json
import uuid
from contextlib import contextmanager

from openlineage.client.event_v2 import Job, Run, RunEvent, RunState

from lineage_sentinel.clock import utc_now
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Backlog, Rejection
from lineage_sentinel.server.backlog import BacklogWatch
from lineage_sentinel.server.consumers import BrokerConsumers
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.log import Log
from tests.support.world import at, event


def document(job):
    return event("COMPLETE", job, str(uuid.uuid4()), at(0), [], ["orders"])


def raw(job):
    return json.dumps(document(job)).encode()


def client_event(job):
    return RunEvent(
        eventType=RunState.COMPLETE,
        eventTime=at(0).isoformat(),
        run=Run(str(uuid.uuid4())),
        job=Job("etl", job),
    )


class Store:
    def __init__(self, folder):
        self._folder = folder
        self.database = Database(f"sqlite:///{folder / 'feeds.db'}")
        self.log = Log(self.database)
        self.is_down = False
        self.cannot_hold = None  # the job whose event makes it raise
        self.refusals = 0
        self.batches = []  # the size of each that held events

    def take(self, items):
        events = [one for one in items if isinstance(one, Event)]
        if self.is_down:
            self.refusals += bool(events)
            raise UnavailableError("the store is down")
        if any(one.job.name == self.cannot_hold for one in events):
            raise OverflowError("too large a number")
        self.log.append([(utc_now(), one) for one in items if not isinstance(one, Rejection)])
        self.log.reject([one for one in items if isinstance(one, Rejection)], utc_now())
        self.batches += [len(events)] if events else []

    @contextmanager
    def fed(self, **settings):
        consumers = BrokerConsumers(Project(self._folder, **settings), self.take)
        backlog = BacklogWatch(consumers.behind_by, self.take)
        consumers.backlogs = backlog.entries
        consumers.start()
        backlog.start()
        try:
            yield consumers
        finally:
            backlog.stop()
            consumers.stop()

    @property
    def entries(self):
        return [entry.payload for entry in self.log.read(0, 100_000)]

    @property
    def jobs(self):
        return [one.job.name for one in self.entries if isinstance(one, Event)]

    @property
    def backlogs(self):
        return [one.behind for one in self.entries if isinstance(one, Backlog)]

    @property
    def is_drained(self):
        return self.backlogs[-1:] == [False]

    @property
    def rejections(self):
        return [one for _, one in reversed(self.log.rejections(100))]
