"""The intake process. It has the public port and reads the brokers, on a core of its own.

It logs events itself, with no web framework on the way, and forwards every other request.
"""

import asyncio
import signal
import socket
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from lineage_sentinel.background import Repeater
from lineage_sentinel.child_process import connect_to_parent
from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.server.appender import Appender
from lineage_sentinel.server.backlog import backlog_entries
from lineage_sentinel.server.consumers import BrokerConsumers
from lineage_sentinel.server.intake_link import Reporter, Setup
from lineage_sentinel.store.log import Log
from lineage_sentinel.web import listening
from lineage_sentinel.web.access import Guard, SameOriginOnly
from lineage_sentinel.web.forwarding import Forwarder
from lineage_sentinel.web.intake import Intake
from lineage_sentinel.web.limits import BoundedBodies
from lineage_sentinel.web.paths import BATCH_PATH, EVENT_PATH
from lineage_sentinel.web.refusals import REFUSED, as_http, as_json

_TELL_OF_THIS_PROCESS = ("/readyz", "/metrics")
_REPORT_WITHIN, _LOOK_EVERY = 1.0, 0.002  # seconds


class Front:
    """The ASGI application."""

    def __init__(self, setup: Setup, pipe: Connection) -> None:
        self.project = setup.project
        self.clock: Clock = utc_now
        self.appender = Appender(
            Log(setup.database),
            self.clock,
            lambda *appended: self._reporter.appended(*appended),
            lambda: backlog_entries(setup.backlog_name, self._consumers.behind_by()),
        )
        self._consumers = BrokerConsumers(self.project, self.appender.take)
        self._reporter: Reporter = Reporter(pipe, self.appender, self._consumers, self._follow)
        # Stopping a consumer can take seconds, in which the reports must go on.
        self._follower = Repeater(
            "brokers", lambda: self._consumers.follow(self.project), 60, start_after=0
        )
        intake = Intake(self, self._reporter.pace)
        self._routes = {EVENT_PATH: intake.event, BATCH_PATH: intake.batch}
        guarded = SameOriginOnly(BoundedBodies(self._take_events), self)
        self._events = Guard(guarded, self, self._refuse, setup.is_local)
        self._forward = BoundedBodies(Forwarder(setup.engine_port))

    def start(self) -> None:
        for part in (self.appender, self._consumers, self._follower, self._reporter):
            part.start()

    def stop(self) -> None:
        for part in (self._follower, self._consumers, self.appender):
            part.stop()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["method"] == "POST" and scope["path"] in self._routes:
                return await self._events(scope, receive, send)
            if scope["path"] in _TELL_OF_THIS_PROCESS:
                await self._report_now()
            await self._forward(scope, receive, send)
        except REFUSED as error:
            refusal = await self._refuse(Request(scope), error)
            await refusal(scope, receive, send)

    async def _take_events(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = await self._routes[scope["path"]](Request(scope, receive))
        await answer(scope, receive, send)

    async def _refuse(self, request: Request, error: Exception) -> Response:
        refusal = as_http(error)
        if request.scope["path"] in self._routes:
            self._reporter.turned_away(refusal.status_code)
        return as_json(refusal)

    async def _report_now(self) -> None:
        """So that the answer takes in all that happened here before the question."""
        if self.appender.is_in_trouble:
            with suppress(UnavailableError):
                await run_in_threadpool(self.appender.check_store)
        begun, give_up = self._reporter.begun, time.monotonic() + _REPORT_WITHIN
        self._reporter.wake()
        while self._reporter.answered <= begun and time.monotonic() < give_up:
            await asyncio.sleep(_LOOK_EVERY)

    def _follow(self, project: Project) -> None:
        self.project = project
        self._follower.wake()


def _main() -> None:
    pipe = connect_to_parent()
    setup: Setup = pipe.recv()
    setup.start_logging()
    listening.prepare_process()
    front = Front(setup, pipe)
    server = listening.server_for(front)
    signal.signal(signal.SIGTERM, server.handle_exit)
    front.start()
    try:
        server.run([socket.socket(fileno=setup.listener)])
    finally:
        front.stop()


if __name__ == "__main__":
    _main()
