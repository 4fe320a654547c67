"""The running service: it takes entries, answers questions, and may run the engine."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Protocol

from lineage_sentinel.clock import Clock, utc_now
from lineage_sentinel.config.problems import Problem
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.commands import Command, Outcome
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Entry, Payload, RulesLoaded, Served
from lineage_sentinel.server.appender import Appender, count_events
from lineage_sentinel.server.approved_backfills import ApprovedBackfills
from lineage_sentinel.server.asker import ASKERS_TEAMS
from lineage_sentinel.server.auto_backfill import AutoBackfiller
from lineage_sentinel.server.backlog import BacklogWatch
from lineage_sentinel.server.consumers import BrokerConsumers
from lineage_sentinel.server.engine_loop import POLL, EngineLoop
from lineage_sentinel.server.health import Health
from lineage_sentinel.server.heartbeat import Heartbeat
from lineage_sentinel.server.metrics import Metrics
from lineage_sentinel.server.operator import NOT_YET_DONE
from lineage_sentinel.server.questions import Questions
from lineage_sentinel.server.reader import Host, Reader
from lineage_sentinel.server.reloading import ProjectWatch
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.following import Follower
from lineage_sentinel.store.good_files import keep_good_files
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.view import View

_COMMAND_POLLS = 120
STOP_SECONDS = 20  # with the grace for requests, within the 30 that Kubernetes allows


class Sources(Protocol):
    """Where events come from: the brokers' consumers, or a process that has the port too."""

    @property
    def is_failing(self) -> bool: ...

    def start(self) -> None: ...

    def stop(self) -> None: ...

    def follow(self, project: Project) -> None: ...

    def connected(self) -> dict[str, bool]: ...

    def behind_by(self) -> float: ...

    def down_for(self) -> float: ...


class Service:
    def __init__(
        self,
        project: Project,
        database: Database,
        clock: Clock = utc_now,
        watch: ProjectWatch | None = None,
    ) -> None:
        self.project = project
        self.database = database
        self.clock = clock
        self.log = Log(database)
        self.metrics = Metrics()
        self.guards: list[Callable[[Project], None]] = []  # each may refuse a changed project
        self.watch = watch
        self.is_stopping = False
        self.appender = Appender(self.log, clock, self._appended, lambda: self.backlog.entries())
        self.take = self.appender.take
        self.sources: Sources = BrokerConsumers(project, self.take)
        self.backlog: BacklogWatch = BacklogWatch(lambda: self.sources.behind_by(), self.take)
        self.loop = EngineLoop(lambda: self.project, database, clock, self.metrics, self._record)
        self.health = Health(self.loop, self.log, clock, lambda: self.sources.down_for())
        self.heartbeat = Heartbeat(
            lambda: self.project.heartbeat, self.loop, self.health, database, clock
        )
        host = Host(lambda: self.project, clock, self.loop.flush, self.carry_out)
        self.questions = Questions(database, host)
        self._backfiller = AutoBackfiller(self.view, Reader(database), host, self._starts_backfills)
        self.approved_backfills = ApprovedBackfills(
            self.view, database, host, lambda: self.runs_engine
        )
        self._follower: Follower | None = None  # a standby's copy of the state
        self._follower_lock = threading.RLock()

    def start(self) -> None:
        """The first server logs its project before any event, so none is judged without one."""
        self.appender.start()
        first = self.backlog.entries()
        if self.loop.lease.take() or not self.log.head().served:
            first += (RulesLoaded(self.project.rules.document), Served())
            self.loop.logged = self.project
        self.take(first)
        for part in (self.loop, self.sources, self.backlog):
            part.start()
        for watch in (self.health, self.heartbeat, self._backfiller, self.approved_backfills):
            watch.start()
        if self.watch is not None:
            self.watch.start(self.follow, partial(keep_good_files, self.database))

    def stop(self) -> None:
        """Raises UnavailableError if something hangs. What is left undone waits in the store."""
        stopping = threading.Thread(target=self._stop_parts, name="stop", daemon=True)
        stopping.start()
        stopping.join(STOP_SECONDS)
        if stopping.is_alive():
            raise UnavailableError(
                f"gave up on a clean stop after {STOP_SECONDS} s; no acknowledged event is lost"
            )

    def _stop_parts(self) -> None:
        if self.watch is not None:
            self.watch.stop()
        self.backlog.stop(wait=0)
        self.health.stop(wait=0)
        self.sources.stop()
        self.approved_backfills.stop()
        self._backfiller.stop()
        self.questions.close()
        self.heartbeat.stop(wait=0)
        self.loop.stop()
        self.appender.stop()

    def follow(self, project: Project) -> None:
        """Switches to a changed project, or raises UsageError and keeps the old one."""
        for guard in self.guards:
            guard(project)
        self.sources.follow(project)
        self.project = project
        self.loop.wake()

    @contextmanager
    def view(self) -> Iterator[View]:
        """The engine waits while a view of its working set is open."""
        with self._whole_view() as view:
            yield replace(view, teams=ASKERS_TEAMS.get())

    @contextmanager
    def _whole_view(self) -> Iterator[View]:
        with self.loop.snapshot() as snapshot:
            if snapshot is not None:
                self._follower = None
                yield View(self.project, self.database, snapshot, self.clock())
                return
        with self._follower_lock:
            project, follower = self.project, self._follower or Follower(self.database)
            self._follower = follower
            yield View.of(project, self.database, follower.snapshot(project.rules), self.clock())

    def carry_out(self, command: Command) -> Outcome:
        """A repeat of a command that has a `once` gets the answer that the first got."""
        (entry,) = self.appender.append([command]).result()
        position = entry.position if entry else self.log.position_of(getattr(command, "once", ""))
        assert position is not None
        return self.outcome_at(position)

    def outcome_at(self, position: int) -> Outcome:
        """Waits for the engine's answer to the command that was logged there."""
        for _ in range(_COMMAND_POLLS):
            with self.loop.stepped:
                if outcome := StoredHistory(self.database).outcome(position):
                    return outcome
                self.loop.stepped.wait(POLL.total_seconds())
        raise UnavailableError(NOT_YET_DONE)

    @property
    def mistakes(self) -> list[Problem]:
        """In the project's files, for which an older version is in force."""
        return self.watch.mistakes if self.watch else []

    def liveness(self) -> dict[str, object]:
        if not self.loop.is_alive:
            raise UnavailableError("the engine has stopped")
        return {"status": "ok", "role": "engine" if self.runs_engine else "standby"}

    def readiness(self) -> tuple[dict[str, object], dict[str, str]]:
        """What it has yet to do, and its `Health.stalls`. Raises for the store's trouble."""
        self.check_store()
        # The lag is read first, so that work moving from the log to the workers is counted.
        lag = self.log.lag()
        if lag.entries:
            self.loop.commit_soon()
        owed = StoredHistory(self.database).requests_owed()
        return {"lag": lag.entries, "idle": not lag.entries and not owed}, self.health.stalls(lag)

    def check_store(self) -> None:
        self.appender.check_store()
        if self.sources.is_failing:
            raise UnavailableError("the intake process cannot store events")

    @property
    def runs_engine(self) -> bool:
        return self.loop.leader_tasks is not None and self.loop.lease.is_held

    def _starts_backfills(self) -> bool:
        return self.runs_engine and self.project.rules.auto_backfill is not None

    def _record(self, payload: Payload) -> None:
        self.take([payload])

    def _appended(self, payloads: Sequence[Payload], entries: Sequence[Entry | None]) -> None:
        self.loop.hand(filter(None, entries))
        self.metrics.took(count_events(payloads, entries))
