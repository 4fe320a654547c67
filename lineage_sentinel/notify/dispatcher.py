"""Delivers the outbox, at least once. Only the process that has the lease may run it."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial

from lineage_sentinel.background import Repeater
from lineage_sentinel.clock import Clock
from lineage_sentinel.config.receivers import ReceiverSettings
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.notify.fallback import Fallback
from lineage_sentinel.notify.lane import ReceiverLane
from lineage_sentinel.notify.receiver import ForgetfulReceiver, RateLimiter, open_receiver
from lineage_sentinel.notify.receivers.console import Console
from lineage_sentinel.notify.resending import Resender
from lineage_sentinel.store.outbox import Outbox, Row

logger = logging.getLogger(__name__)

# Seconds between looks with no `wake`: for other processes' rows, and for a store that is back.
POLL = 2.0
# Seconds that `stop` gives calls in flight. One that outlasts it may be sent twice.
_GRACE = 15.0
# A lane shares a core with the engine, so it rests for so many times the CPU that a row took.
_RESTS_FOR, _LONGEST_REST = 4, 0.05
_LOOKS_SHARE = 0.1  # of a thread's time, at most, goes on reading its pending rows again


class _Looks:
    """Reads a lane's pending rows. In a storm they are many, and new ones come all the time."""

    def __init__(self, read: Callable[[], list[Row]]) -> None:
        self._read = read
        self._next_at = 0.0

    def __call__(self) -> list[Row]:
        used = time.thread_time()
        rows = self._read()
        self._next_at = time.monotonic() + (time.thread_time() - used) / _LOOKS_SHARE
        return rows

    def next_in(self) -> float:
        return min(max(self._next_at - time.monotonic(), 0), POLL)


class Dispatcher:
    def __init__(
        self,
        outbox: Outbox,
        receivers: Mapping[str, ReceiverSettings],
        clock: Clock,
        may_send: Callable[[], bool] = lambda: True,
        count: Callable[[str, str], None] = lambda receiver, result: None,
    ) -> None:
        """`may_send` is asked just before each call: a new leader may have resolved the key."""
        opened = {name: open_receiver(settings) for name, settings in receivers.items()}
        pagers = {name for name, receiver in opened.items() if receiver.wakes}
        named = {name: given.fallback for name, given in receivers.items() if given.fallback}
        self._places = {name: place for place, name in enumerate(opened)}
        self._looks = [_Looks(partial(outbox.pending_for, name)) for name in opened]
        self._looks += (_Looks(partial(outbox.pending_except, known)) for known in (opened, ()))
        *of_receivers, of_unknown, of_all = self._looks
        fallback = Fallback(outbox, of_all, named, pagers, clock, on_copied=self.wake)
        lane = partial(
            ReceiverLane,
            outbox=outbox,
            rate_limiter=RateLimiter(),
            pagers=pagers,
            clock=clock,
            on_trigger_sent=self.wake,  # a resolve in any lane may be waiting for it
            pass_on=fallback.pass_on,
            may_send=may_send,
            count=count,
        )
        resenders = {
            name: Resender(name, receiver, outbox, may_send)
            for name, receiver in opened.items()
            if isinstance(receiver, ForgetfulReceiver)
        }
        self._lanes: list[ReceiverLane | Fallback] = [
            lane(receiver=receiver, pending=looks, resender=resenders.get(name))
            for (name, receiver), looks in zip(opened.items(), of_receivers, strict=True)
        ]
        self._lanes.append(lane(receiver=Console(), pending=of_unknown))
        self._lanes.append(fallback)
        self._clock = clock
        self._passed_at = [clock()] * len(self._lanes)
        self._threads: list[Repeater] = []

    @property
    def working_at(self) -> datetime:
        """When every lane was last known to be working, whatever its receiver answered."""
        return min(self._passed_at)

    def deliver_due(self) -> None:
        """Sends, in this thread, whatever may go now. It waits for no retry or rate limit."""
        lanes = self._lanes
        while True:
            passes = [(lane, lane.deliver_due()) for lane in lanes]
            if not any(done.finished for _, done in passes):
                return
            # What was sent may have released other rows. A lane that timed out is left alone.
            now = self._clock()
            lanes = [lane for lane, done in passes if not done.next_try or done.next_try > now]

    def start(self) -> None:
        """Gives each receiver a thread, so that none can delay another."""
        if self._threads:
            return
        self._threads = [self._thread_for(index) for index in range(len(self._lanes))]
        for thread in self._threads:
            thread.start()

    def wake(self, receivers: Iterable[str] | None = None) -> None:
        """Call it once new rows are committed, with their receivers if those are known."""
        threads = self._threads
        if threads and receivers is not None:  # a fallback waits a minute, so `POLL` will do for it
            unknown = len(self._places)
            threads = [threads[self._places.get(name, unknown)] for name in receivers]
        for thread in threads:
            thread.wake()

    def stop(self) -> None:
        """Whatever is still pending stays in the outbox for the next start."""
        for thread in self._threads:
            thread.stop(wait=0)
        deadline = time.monotonic() + _GRACE
        for thread in self._threads:
            thread.stop(wait=max(0, deadline - time.monotonic()))
        self._threads = []

    def _thread_for(self, index: int) -> Repeater:
        looks, used = self._looks[index], 0.0

        def between_rows() -> bool:
            nonlocal used
            thread.sleep(min((time.thread_time() - used) * _RESTS_FOR, _LONGEST_REST))
            used = time.thread_time()
            self._passed_at[index] = self._clock()
            return thread.is_stopping() or (thread.is_woken() and not looks.next_in())

        def deliver() -> float:
            nonlocal used
            if not thread.sleep(looks.next_in()):
                return 0
            used = time.thread_time()
            next_try = self._lanes[index].deliver_due(interrupted=between_rows).next_try
            now = self._passed_at[index] = self._clock()
            return min(POLL, (next_try - now).total_seconds()) if next_try else POLL

        thread = Repeater("notify", deliver, on_error=_report, retry_after=POLL, report_once=True)
        return thread


def _report(error: Exception) -> None:
    # Other errors are only named: a failed statement quotes its values, and a memo has secrets.
    cause = error if isinstance(error, UnavailableError) else type(error).__name__
    logger.error("deliveries are waiting, and will be tried again: %s", cause)
