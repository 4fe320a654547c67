"""Keeps the intake process running, and passes what it reports to the engine and the metrics."""

import logging
import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from lineage_sentinel.background import Repeater
from lineage_sentinel.child_process import ChildProcess
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.server.consumers import BrokerConsumers
from lineage_sentinel.server.intake_link import Reply, Report, Setup, decode_entries
from lineage_sentinel.server.service import Service

logger = logging.getLogger(__name__)
# Seconds. Too low takes a slow start or a very large event for a hang; too high refuses events.
_START_WITHIN, HANGS_AFTER = 120, 20
_RESTART_AFTER = 0.2
_FOLLOW_WITHIN = 3
_STOP_WITHIN = 12  # its grace for requests, and the brokers' goodbyes


class IntakeProcess:
    """To the service it stands in for the brokers' consumers, which it runs.

    The public socket stays open here too, so that producers wait while the process starts again.
    """

    def __init__(
        self,
        service: Service,
        module: str,
        listener: socket.socket,
        setup: Callable[[Project], Setup],
    ) -> None:
        self._service = service
        self._module = module
        self._listener = listener
        self._setup = setup
        self._project = _for_intake(service.project)
        self._followed: Project | None = None  # the one that the process has in force
        self._child: ChildProcess | None = None
        self._report: Report | None = None
        self._reported_at = time.monotonic()
        self._is_ending = False
        self._changed = threading.Condition()
        self._thread = Repeater("intake", self._run_child, _RESTART_AFTER, start_after=0)

    def start(self) -> None:
        """Returns once it takes events."""
        self._thread.start()
        with self._changed:
            self._changed.wait_for(lambda: self._report or self._is_ending)
        if self._report is None:
            raise UnavailableError("the intake process did not start")

    def begin_stopping(self) -> None:
        """The port closes, and the requests under way get their grace."""
        with self._changed:
            self._is_ending = True
            self._listener.close()
            if self._child:
                self._child.terminate()

    def stop(self) -> None:
        if not self._is_ending:
            self.begin_stopping()
        self._thread.stop(wait=_STOP_WITHIN)
        if child := self._child:
            child.kill()

    def follow(self, project: Project) -> None:
        """Waits a little for it to be in force, so that a removed token is refused by then."""
        BrokerConsumers(project, lambda _: None)  # refuses settings that cannot work
        self._project = wanted = _for_intake(project)
        with self._changed:
            self._changed.wait_for(lambda: self._followed is wanted, _FOLLOW_WITHIN)

    def connected(self) -> dict[str, bool]:
        brokers = self._report.brokers if self._report else {}
        return {name: is_connected and bool(self._child) for name, is_connected in brokers.items()}

    def behind_by(self) -> float:
        """While it is down, events wait at the port as well as in the brokers."""
        return self._report.behind_by + self.down_for() if self._report else math.inf

    def down_for(self) -> float:
        return time.monotonic() - self._reported_at

    @property
    def is_failing(self) -> bool:
        return bool(self._report and self._report.is_failing)

    def _run_child(self) -> None:
        try:
            with self._changed:
                if self._is_ending:
                    return
                child = self._child = ChildProcess(self._module, [self._listener.fileno()])
            with suppress(EOFError, OSError):
                self._talk_to(child)
        finally:
            self._clear_away()

    def _talk_to(self, child: ChildProcess) -> None:
        service, sent = self._service, self._project
        child.pipe.send(self._setup(sent))
        patience = _START_WITHIN
        # Counted in polls, so that a machine that was suspended is not taken for a hang.
        while any(child.pipe.poll(1) for _ in range(patience)):
            self._take(child.pipe.recv(), sent)
            project, patience = self._project, HANGS_AFTER
            changed = None if project is sent else project
            child.pipe.send(Reply(service.loop.applied, service.loop.entry_seconds, changed))
            sent = project
        logger.error("the intake process has hung for %d s", patience)

    def _take(self, report: Report, followed: Project) -> None:
        service = self._service
        if entries := decode_entries(report.entries):
            service.loop.hand(entries)
        service.metrics.took(report.counts)
        for status, requests in report.refusals.items():
            service.metrics.turned_away(status, requests)
        with self._changed:
            self._report, self._reported_at, self._followed = report, time.monotonic(), followed
            self._changed.notify_all()

    def _clear_away(self) -> None:
        with self._changed:
            child, self._child = self._child, None
            self._is_ending |= self._report is None  # it never started, so it would not again
            self._changed.notify_all()
        if child:
            child.close()
            if not self._is_ending:
                logger.error("the intake process has ended, and is started again")


def _for_intake(project: Project) -> Project:
    """Without the contracts, which would take a while to send."""
    rules = Rules.model_construct(url=project.rules.url, keep_sql=project.rules.keep_sql)
    kept = Project(project.folder, rules, tokens=project.tokens, sign_in=project.sign_in)
    return replace(kept, broker=project.broker, kafka=project.kafka)
