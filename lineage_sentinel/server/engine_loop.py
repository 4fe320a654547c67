"""Waits for the lease. Its holder runs the engine, and also delivers, measures and prunes."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project
from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.log import Entry, Payload, RulesLoaded, Tick
from lineage_sentinel.model.time import EPOCH, MINUTE, SECOND
from lineage_sentinel.server.leader_tasks import LeaderTasks
from lineage_sentinel.server.metrics import Metrics
from lineage_sentinel.server.state_lock import StateLock
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.feed import LOOK_EVERY, Feed
from lineage_sentinel.store.lease import RENEW_EVERY, FencedError, Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.store.outbox import Outbox

logger = logging.getLogger(__name__)
TICK_EVERY = MINUTE  # even with no timer due, so that a gap in the log shows downtime
POLL = LOOK_EVERY * SECOND  # for a lease that has lapsed, too
STUCK_AFTER = (
    5 * MINUTE
)  # too low takes a large state's load for a hang; too high delays a takeover
# The rest are seconds.
_SLICE = 0.02  # too low commits a storm too often; too high delays its pages, and questions
COMMIT_EVERY = 1.0  # too low saves the same records again; too high leaves commands a stale store
# Of work since the last commit, which takes about a fifth as long, and keeps the gate waiting.
_MOST_UNCOMMITTED = 0.2
_BURST, _BURST_ENDS_AFTER = 50, 0.05  # so many entries are committed once no more follow
_FLUSH_WAIT = 1.0
_DRAIN_SECONDS = 3  # at a stop; whatever is left waits in the store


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
        self._feed = Feed(Log(database))
        self.leader_tasks: LeaderTasks | None = None
        self.logged: Project | None = None  # whose rules this leader last put in the log
        self.worked_at = EPOCH  # when a turn last ended well
        self.tick_due: datetime | None = None  # when the clock must next be moved
        self.stepped = threading.Condition()  # notified at each commit
        self._moved_at = self._committed_at = -math.inf
        self._is_commit_wanted = False
        self._since_rest = 0  # entries applied since a commit that found no more to apply
        self.entry_seconds = 0.001  # what an entry has lately taken, with its share of a commit
        self._commit_each = self._uncommitted_seconds = 0.0
        self._delay_seen: tuple[datetime, datetime] | None = None  # its end, and when by the clock
        self._turn_began = time.monotonic()
        self._state_lock = StateLock()
        self._waiting_for: str | None = None  # the store's error, as last logged
        self._thread = Repeater("engine", self._turn, on_error=self._failed)
        self._renewer = Repeater("lease", self._renew_lease, RENEW_EVERY.total_seconds())

    def start(self) -> None:
        self._turn_began = time.monotonic()
        self._thread.start()
        self._renewer.start()

    def wake(self) -> None:
        """The engine looks in the log at once."""
        self._feed.look_again()
        self._thread.wake()

    def hand(self, entries: Iterable[Entry]) -> None:
        """Gives the engine what has just been appended."""
        self._feed.hand(entries)
        self._thread.wake()

    def commit_soon(self) -> None:
        self._is_commit_wanted = True
        self.wake()

    def flush(self) -> None:
        """Waits a little for what is applied to be committed. Call it with no snapshot open."""
        applied, driver = self._driver.applied, self._driver
        if self.leader_tasks is not None and driver.committed < applied:
            self.commit_soon()
            with self.stepped:
                self.stepped.wait_for(lambda: driver.committed >= applied, _FLUSH_WAIT)

    @property
    def applied(self) -> int | None:
        """The engine's position, whether committed or not. None on a standby."""
        return self._driver.applied if self.leader_tasks else None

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
        with self._state_lock.for_question():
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
        due = self.tick_due = min(filter(None, (engine.next_timer, engine.state.now + TICK_EVERY)))
        if due <= self._clock():
            self._record(Tick())
        elif engine.state.now > self._clock():
            self._end_page_delay(engine)
        ends_burst = self._since_rest >= _BURST and self._driver.applied > self._driver.committed
        longest = _BURST_ENDS_AFTER * SECOND if ends_burst else POLL
        return min(max(due - self._clock(), timedelta(0)), longest)

    def _end_page_delay(self, engine: Engine) -> None:
        """While the log is ahead of the clock no timer falls due, but a page must still go out."""
        if (until := engine.page_delayed_until) is None:
            return
        if self._delay_seen is None or self._delay_seen[0] != until:
            self._delay_seen = until, self._clock()
        if self._clock() - self._delay_seen[1] >= until - engine.state.now:
            self.hand(filter(None, Log(self._database).append([(until, Tick())])))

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
        """Returns whether there were entries to apply."""
        with self._state_lock.for_engine():
            is_wanted, self._is_commit_wanted = self._is_commit_wanted, False
            position, began = self._driver.engine.state.head.position, time.monotonic()
            if has_moved := self._driver.advance(self._feed, _SLICE):
                self._moved_at = time.monotonic()
                self._since_rest += self._driver.applied - position
                self._uncommitted_seconds += self._moved_at - began
                each = (self._moved_at - began) / (self._driver.applied - position)
                self.entry_seconds += (each + self._commit_each - self.entry_seconds) / 3
            if not self._is_commit_due(is_wanted):
                return has_moved
            waiting, began = self._driver.applied - self._driver.committed, time.monotonic()
            effects, self._committed_at = self._driver.commit(), time.monotonic()
            self._uncommitted_seconds = 0
            if not has_moved:
                self._since_rest = 0
            # One entry's commit says little of what a burst's will cost for each.
            self._commit_each = (self._committed_at - began) / max(waiting, 10)
        leader_tasks.act_on(effects)
        with self.stepped:
            self.stepped.notify_all()
        return has_moved

    def _is_commit_due(self, is_wanted: bool) -> bool:
        waiting, now = self._driver.applied - self._driver.committed, time.monotonic()
        return waiting > 0 and (
            is_wanted
            or self._driver.has_news
            or now - self._committed_at >= COMMIT_EVERY
            or self._uncommitted_seconds >= _MOST_UNCOMMITTED
            or (self._since_rest >= _BURST and now - self._moved_at >= _BURST_ENDS_AFTER)
        )

    def _drain(self) -> None:
        """Judges the events that were acknowledged, and gives their pages time to go out."""
        give_up = time.monotonic() + _DRAIN_SECONDS
        while self.leader_tasks is not None and time.monotonic() < give_up:
            self.commit_soon()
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
        self._feed.forget()
        self._end_leader_tasks()

    def _end_leader_tasks(self) -> None:
        with self._state_lock.for_engine():
            self.tick_due = None
            leader_tasks, self.leader_tasks = self.leader_tasks, None
        if leader_tasks is not None:
            leader_tasks.end()
