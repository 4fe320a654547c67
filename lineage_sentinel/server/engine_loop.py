"""Waits for the lease. Its holder runs the engine, and also delivers, measures and prunes."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Measured, Payload, RulesLoaded, Tick
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.state import Effects
from lineage_sentinel.model.time import EPOCH, MINUTE, SECOND
from lineage_sentinel.notify.catalogue.sender import CatalogueSender
from lineage_sentinel.notify.dispatcher import Dispatcher
from lineage_sentinel.server.metrics import Metrics
from lineage_sentinel.server.pruner import Pruner
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.lease import RENEW_EVERY, FencedError, Lease
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.workers.measuring import Measuring

logger = logging.getLogger(__name__)
TICK_EVERY = MINUTE  # even with no timer due, so that a gap in the log shows downtime
POLL = SECOND / 4  # for entries that other processes append, and for a lease that has lapsed
STUCK_AFTER = 5 * MINUTE  # too low takes a large batch for a hang; too high delays a takeover
_DRAIN_SECONDS = 3  # at a stop; whatever is left waits in the store


class LeaderTasks:
    """What the leader, the server that has the lease, runs beside the engine."""

    def __init__(
        self,
        project: Project,
        database: Database,
        clock: Clock,
        lease: Lease,
        metrics: Metrics,
        record: Callable[[Measured], None],
    ) -> None:
        self.project = project
        self.epoch = lease.epoch
        self._lease = lease
        self._metrics = metrics
        self._measuring = Measuring(project, database, clock, record)
        self._pruner = Pruner(project, database, clock)
        self._dispatcher = Dispatcher(
            Outbox(database), project.receivers, clock, self._may_send, metrics.tried_delivery
        )
        metrics.expect_deliveries(list(project.receivers))
        self._dispatcher.start()
        self._pruner.start()
        self.catalogue: CatalogueOutbox | None = None
        self._sender: CatalogueSender | None = None
        if project.catalogue:
            self.catalogue = CatalogueOutbox(database, partial(metrics.told_catalogue, "dropped"))
            self._sender = CatalogueSender(
                self.catalogue, project.catalogue, self._may_send, metrics.told_catalogue
            )
            self._sender.start()

    @property
    def delivering_at(self) -> datetime:
        return self._dispatcher.working_at

    def act_on(self, effects: Effects) -> None:
        if effects.deliveries:
            self._dispatcher.wake()
        self._measuring.ask(effects.requests)
        self._metrics.committed(effects)
        for notification in effects.notifications:
            _log(notification)

    def end(self) -> None:
        """Unanswered requests and undelivered rows stay in the store, for the next leader."""
        if self._sender:
            self._sender.stop(wait=0)  # a call that hangs must not hold up a reload
        self._pruner.stop()
        self._measuring.end()
        self._dispatcher.stop()

    def _may_send(self) -> bool:
        """After the lease has changed hands, another leader may have sent and resolved our rows."""
        return self._lease.is_held and self._lease.epoch == self.epoch


def _log(decided: Notification) -> None:
    fields = {"kind": decided.kind, "incident": decided.incident, "severity": decided.severity}
    fields |= {"team": decided.team, "root": decided.root and decided.root.name}
    logger.info("decided on the %s: %s", decided.kind, decided.summary, extra={"fields": fields})


class EngineLoop:
    def __init__(
        self,
        project: Callable[[], Project],
        database: Database,
        clock: Clock,
        metrics: Metrics,
        record: Callable[[Payload], None],
    ) -> None:
        self._project = project
        self._database = database
        self._clock = clock
        self._metrics = metrics
        self._record = record
        self.lease = Lease(database, clock)
        self._driver = Driver(database, self.lease)
        self.leader_tasks: LeaderTasks | None = None
        self.logged: Project | None = None  # whose rules this leader last put in the log
        self.worked_at = EPOCH  # when a turn last ended well
        self.stepped = threading.Condition()
        self._turn_began = time.monotonic()
        self._state_lock = threading.RLock()
        self._waiting_for: str | None = None  # the store's error, as last logged
        self._thread = Repeater("engine", self._turn, on_error=self._failed)
        self._renewer = Repeater("lease", self._renew_lease, RENEW_EVERY.total_seconds())

    def start(self) -> None:
        self._turn_began = time.monotonic()
        self._thread.start()
        self._renewer.start()

    def wake(self) -> None:
        self._thread.wake()

    def stop(self) -> None:
        self._thread.stop()
        try:
            self._drain()
        except (UnavailableError, FencedError):
            pass
        except Exception:
            logger.exception("the engine failed; the next one starts from its last commit")
        self._end_leader_tasks()
        self._renewer.stop()
        with suppress(UnavailableError):
            self.lease.release()

    @property
    def is_alive(self) -> bool:
        """Waiting for the store counts as alive: a restart would not help."""
        is_stuck = time.monotonic() - self._turn_began > STUCK_AFTER.total_seconds()
        return self._thread.is_alive() and not is_stuck

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot | None]:
        """The engine's working set, or None on a standby. The engine waits while it is open."""
        with self._state_lock:
            if self.leader_tasks is not None and self.lease.is_held:
                snapshot = self._driver.engine.snapshot
                with snapshot.state.read_only():
                    yield snapshot
                return
        yield None

    def _turn(self) -> float:
        self._turn_began = time.monotonic()
        pause = self._work().total_seconds()
        if self._waiting_for:
            logger.info("the store is back")
        self._waiting_for, self.worked_at = None, self._clock()
        if self.leader_tasks:
            return pause
        self._thread.sleep(pause)  # a standby need not ask for the lease at each new entry
        return 0

    def _failed(self, error: Exception) -> None:
        """It sleeps here, so that new entries do not bring the next try forward."""
        if isinstance(error, FencedError):
            self._stand_by()
        elif isinstance(error, UnavailableError):
            if str(error) != self._waiting_for:
                logger.error("the engine is waiting: %s", error)
            self._waiting_for = str(error)
            self._thread.sleep(POLL.total_seconds())
        else:
            logger.exception("the engine failed, and will start again from its last commit")
            self._thread.sleep(1)

    def _work(self) -> timedelta:
        """Does one piece of work, and returns how long to pause after it."""
        if not self.lease.take():
            self._stand_by()
            return POLL
        if self._step(self._lead()):
            return timedelta(0)
        engine = self._driver.engine
        due = min(filter(None, (engine.next_timer, engine.state.now + TICK_EVERY)))
        if due <= self._clock():
            self._record(Tick())
        return min(max(due - self._clock(), timedelta(0)), POLL)

    def _lead(self) -> LeaderTasks:
        """Only the leader logs its rules, so that they never name a receiver that it lacks."""
        project, tasks = self._project(), self.leader_tasks
        if tasks is None or tasks.epoch != self.lease.epoch or tasks.project is not project:
            if tasks is None:
                logger.info("this server runs the engine")
            elif tasks.epoch != self.lease.epoch:
                self.logged = None
            self._end_leader_tasks()
            tasks = self.leader_tasks = LeaderTasks(
                project, self._database, self._clock, self.lease, self._metrics, self._record
            )
            self._driver.catalogue = tasks.catalogue
        if self.logged is not project:
            self._record(RulesLoaded(project.rules.document))
            self.logged = project
        return tasks

    def _step(self, leader_tasks: LeaderTasks) -> bool:
        with self._state_lock:
            effects = self._driver.step()
        if effects is not None:
            leader_tasks.act_on(effects)
            with self.stepped:
                self.stepped.notify_all()
        return effects is not None

    def _drain(self) -> None:
        """Judges the events that were acknowledged, and gives their pages time to go out."""
        give_up = time.monotonic() + _DRAIN_SECONDS
        while self.leader_tasks is not None and time.monotonic() < give_up:
            if not self._step(self.leader_tasks):
                if not Outbox(self._database).has_untried():
                    return
                time.sleep(POLL.total_seconds() / 5)

    def _renew_lease(self) -> None:
        """It has its own thread, so that a long batch or a slow query does not lose the lease."""
        if self.lease.is_held and (self.is_alive or self._thread.is_stopping()):
            with suppress(UnavailableError):
                self.lease.renew()

    def _stand_by(self) -> None:
        if self.leader_tasks is not None:
            logger.warning("another server has taken over the engine")
        self.logged = None
        self._end_leader_tasks()

    def _end_leader_tasks(self) -> None:
        with self._state_lock:
            leader_tasks, self.leader_tasks = self.leader_tasks, None
        if leader_tasks is not None:
            leader_tasks.end()
