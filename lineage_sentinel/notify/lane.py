"""Sends one receiver's deliveries, the most urgent first, and records what became of each."""

import logging
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace
from pydantic import TypeAdapter

from lineage_sentinel.clock import Clock
from lineage_sentinel.config.receivers import ReceiverSettings
from lineage_sentinel.model.notifications import Action, Delivery, Kind
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, SECOND
from lineage_sentinel.notify.deadline import within
from lineage_sentinel.notify.receiver import (
    BusyError,
    CallRefusedError,
    ForgetfulReceiver,
    NoAnswerError,
    NotNeededError,
    RateLimiter,
    Receiver,
    RetryError,
    open_receiver,
)
from lineage_sentinel.notify.resending import Resender
from lineage_sentinel.notify.text import one_line, plain_text
from lineage_sentinel.store.outbox import Memo, Outbox, OutboxState, Row

logger = logging.getLogger(__name__)
# Lower, and a service that is down is hammered; higher, and a page is late once it is back.
_LONGEST_BACK_OFF = MINUTE
# A mistaken Retry-After must not silence a receiver for days.
_LONGEST_PAUSE = HOUR
# Triggers and resolves never expire. An update does so early, since its resolve waits behind it,
# unless it matters: that one may have opened an alert, which only its memo lets the resolve close.
_LIFETIMES = {Action.UPDATE: HOUR, Action.ACKNOWLEDGE: HOUR, Action.INFORM: DAY}

_settings: TypeAdapter[ReceiverSettings] = TypeAdapter(ReceiverSettings)
# Then a page goes to its fallbacks. Lower, and a blip sends it there; higher, and it is late.
LONGEST_WAIT = MINUTE
FOLLOW_UPS = (Action.UPDATE, Action.ACKNOWLEDGE, Action.RESOLVE)
_NO_TRIGGER = "~"  # sorts after every severity


@dataclass
class PassResult:
    """What came of one pass over the pending rows."""

    tried: int = 0
    finished: int = 0
    next_try: datetime | None = None

    def again_at(self, when: datetime) -> None:
        self.next_try = min(when, self.next_try or when)


@dataclass(kw_only=True)
class ReceiverLane:
    receiver: Receiver
    pending: Callable[[], list[Row]]
    outbox: Outbox
    rate_limiter: RateLimiter
    pagers: Collection[str]
    clock: Clock
    on_trigger_sent: Callable[[], None]
    pass_on: Callable[[Row], object]  # copies a pending row to its fallbacks
    may_send: Callable[[], bool]
    count: Callable[[str, str], None]  # each attempt, by receiver and result
    resender: Resender | None = None
    _paused_until: dict[str, datetime] = field(default_factory=dict)
    _unrecorded: Callable[[], None] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def deliver_due(self, *, interrupted: Callable[[], bool] = lambda: False) -> PassResult:
        """Tries each row that may go, once. An interruption ends the pass, to look again."""
        result = PassResult()
        with self._lock:
            self._record()
            stuck: set[tuple[str, str]] = set()
            rows = self.pending()
            stale = stale_updates(rows, self.clock()) if self.receiver.is_slow else set()
            for row in most_pressing_first(rows):
                if queue_of(row) in stuck:
                    continue
                try:
                    finished = self._try_row(row, row.id in stale, result)
                except _EndOfPassError:
                    break
                if finished:
                    result.finished += 1
                else:
                    stuck.add(queue_of(row))
                if result.tried and interrupted():
                    break
            if self.resender:
                self.resender.resend_if_due(self.clock())
        return result

    def _try_row(self, row: Row, is_stale: bool, result: PassResult) -> bool:
        """Sends the row if it may go now. Returns whether it is finished with."""
        delivery, now = row.delivery, self.clock()
        # A first try is due at once, even if the engine's clock was ahead of ours.
        due = row.due if row.due > row.created or row.attempts else now
        due = max(due, self._paused_until.get(delivery.receiver, due))
        if due > now:
            result.again_at(due)
            return False
        if must_wait(row, self.outbox.pages, self.pagers):
            return False
        if delivery.action in FOLLOW_UPS:
            self.pass_on(row)
        if is_stale:
            self._finish(row, OutboxState.SKIPPED, error="a newer update took its place")
            return True
        receiver, memo = self.receiver, self._memo(delivery)
        if memo and memo.settings:
            receiver = open_receiver(_settings.validate_python(memo.settings))
        if self._is_too_late(row, now):
            if receiver.wakes:
                why = "it was resolved before it could be delivered"
                # A try that got no answer may have arrived all the same.
                memo = _memo_after(receiver, delivery, memo)
                memo = _memo_after(receiver, replace(delivery, action=Action.RESOLVE), memo)
                self._give_up(row, OutboxState.SKIPPED, why, memo)
                return True
            row = row._replace(delivery=_marked_as_over(delivery))
        limit, calls = receiver.limit, receiver.calls(delivery, memo)
        if limit and (allowed := self.rate_limiter.take(limit, calls, now)):
            result.again_at(allowed)
            if limit == self.receiver.limit:
                raise _EndOfPassError  # or a less urgent row could take the next free call
            return False
        if not self.may_send():
            raise _EndOfPassError
        result.tried += 1
        return self._send(row, receiver, memo, result)

    def _memo(self, delivery: Delivery) -> Memo | None:
        memo = None if delivery.action is Action.INFORM else self.outbox.memo(delivery)
        return self.outbox.thread(delivery) if self.receiver.threads and not memo else memo

    def _is_too_late(self, row: Row, now: datetime) -> bool:
        delayed = row.attempts > 0 or now - row.created >= LONGEST_WAIT
        is_trigger = row.delivery.action is Action.TRIGGER
        return is_trigger and delayed and is_over(row, self.outbox.pages, self.pagers)

    def _send(self, row: Row, receiver: Receiver, memo: Memo | None, result: PassResult) -> bool:
        try:
            with within(receiver.longest_delivery):
                memo = receiver.send(row.delivery, memo)
        except NotNeededError as reason:
            self._finish(row, OutboxState.SKIPPED, error=str(reason))
        except CallRefusedError as error:
            self.pass_on(row)
            memo = _memo_after(receiver, row.delivery, memo)
            self._give_up(row, OutboxState.REFUSED, receiver.describe(error), memo)
        except Exception as error:  # a fault of our own must not lose a page either
            cause = receiver.describe(error)
            pause = self._pause(row, error.pause) if isinstance(error, BusyError) else None
            lifetime = _LIFETIMES.get(row.delivery.action)
            is_news = receiver.wakes and row.delivery.notification.matters
            if lifetime and not is_news and self.clock() - row.created >= lifetime:
                self._give_up(row, OutboxState.EXPIRED, cause)
                return True
            least = error.not_within if isinstance(error, RetryError) else timedelta(0)
            result.again_at(self._retry(row, cause, pause, least))
            if isinstance(error, NoAnswerError):
                result.again_at(self.clock())
                raise _EndOfPassError from None
            return False
        else:
            self._finish(row, OutboxState.SENT, memo=memo)
            if row.delivery.action is Action.TRIGGER:
                self.on_trigger_sent()
        return True

    def _pause(self, row: Row, asked: timedelta | datetime) -> datetime:
        now = self.clock()
        span = asked - now if isinstance(asked, datetime) else asked
        until = now + min(max(span, SECOND), _LONGEST_PAUSE)
        self._paused_until[row.delivery.receiver] = until
        return until

    def _retry(self, row: Row, cause: str, pause: datetime | None, least: timedelta) -> datetime:
        now = self.clock()
        back_off = min(SECOND * 2 ** min(row.attempts, 16), _LONGEST_BACK_OFF)
        due = pause or now + max(back_off, least)
        wait = (due - now).total_seconds()
        self.count(row.delivery.receiver, "retried")
        logger.warning("%s failed, and is tried again in %.0f s: %s", _title(row), wait, cause)
        self._unrecorded = partial(self.outbox.retry, row, due, cause, whole_receiver=bool(pause))
        self._record()
        return due

    def _give_up(self, row: Row, state: OutboxState, cause: str, memo: Memo | None = None) -> None:
        text = plain_text(row.delivery.notification)
        logger.error("NOT DELIVERED (%s): %s: %s\n%s", state, _title(row), cause, text)
        self._finish(row, state, error=cause, memo=memo)

    def _finish(
        self, row: Row, state: OutboxState, *, error: str | None = None, memo: Memo | None = None
    ) -> None:
        keeping = {"threads": self.receiver.threads, "resends": self.resender is not None}
        self.count(row.delivery.receiver, state.value)
        self._unrecorded = partial(
            self.outbox.finish, row, state, self.clock(), error=error, memo=memo, **keeping
        )
        self._record()

    def _record(self) -> None:
        """A result is kept until the store takes it, so that an outage there repeats no message."""
        if self._unrecorded:
            self._unrecorded()
            self._unrecorded = None


class _EndOfPassError(Exception):
    """Ends a pass early, because the remaining rows could not be sent either."""


def _memo_after(receiver: Receiver, delivery: Delivery, memo: Memo | None) -> Memo | None:
    """For a delivery that is given up. Resending may yet bring it to a receiver that forgets."""
    if isinstance(receiver, ForgetfulReceiver) and delivery.action is not Action.INFORM:
        return receiver.memo_after(delivery, memo)
    return None


def _marked_as_over(delivery: Delivery) -> Delivery:
    summary = f"Already over: {delivery.notification.summary}"
    update = replace(delivery.notification, kind=Kind.UPDATE, summary=summary)
    return replace(delivery, notification=update)


def _title(row: Row) -> str:
    delivery = row.delivery
    subject = delivery.notification.incident or delivery.key
    return one_line(f"{delivery.action} of {subject} to {delivery.receiver}")


def queue_of(row: Row) -> tuple[str, str]:
    """Rows with the same receiver and key are sent in order."""
    return row.delivery.receiver, row.delivery.key


def most_pressing_first(rows: Sequence[Row]) -> list[Row]:
    """Triggers by severity, each with the rows that it is queued behind, and then the rest.

    Among equals, keys that have failed least go first, so that none starves another.
    """
    urgency: dict[int, str] = {}
    worst_behind: dict[tuple[str, str], str] = {}
    failures: dict[tuple[str, str], int] = {}
    for row in reversed(rows):
        queue, delivery = queue_of(row), row.delivery
        own = delivery.notification.severity if delivery.action is Action.TRIGGER else _NO_TRIGGER
        urgency[row.id] = worst_behind[queue] = min(own, worst_behind.get(queue, own))
        failures[queue] = row.attempts
    return sorted(rows, key=lambda row: (urgency[row.id], failures[queue_of(row)], row.id))


def stale_updates(rows: Sequence[Row], now: datetime) -> set[int]:
    """Those that have waited long, and have a newer one of their kind behind them."""
    stale, newer = set(), set()
    for row in reversed(rows):
        action = row.delivery.action
        kind = queue_of(row), action, row.delivery.notification.matters
        is_update = action in (Action.UPDATE, Action.ACKNOWLEDGE)
        if is_update and kind in newer and now - row.created >= LONGEST_WAIT:
            stale.add(row.id)
        newer.add(kind)
    return stale


def is_over(trigger: Row, history: Callable[[str], list[Row]], pagers: Collection[str]) -> bool:
    """Whether this trigger's resolve is already queued, and waits for no other page."""
    for row in history(trigger.delivery.key):
        follows = row.id > trigger.id and queue_of(row) == queue_of(trigger)
        if follows and row.delivery.action is Action.RESOLVE:
            return not must_wait(row, history, pagers)
    return False


def must_wait(row: Row, history: Callable[[str], list[Row]], pagers: Collection[str]) -> bool:
    """Whether the page that replaces this row's page has yet to reach anyone.

    If that page was refused, the row waits until it is resolved, or replaced by one that arrives.
    """
    key, seen = row.delivery.after, {row.delivery.key}
    while key is not None and key not in seen:
        seen.add(key)
        rows = history(key)
        triggers = _awaited(rows, row, pagers)
        states = {trigger.state for trigger in triggers}
        if not triggers or OutboxState.SENT in states:
            return False
        later = (other for other in rows if other.id > triggers[0].id)
        resolves = [other for other in later if other.delivery.action is Action.RESOLVE]
        if OutboxState.PENDING in states or not resolves:
            return True
        row = resolves[0]
        key = row.delivery.after
    return False


def _awaited(rows: Sequence[Row], waiting: Row, pagers: Collection[str]) -> list[Row]:
    """Each receiver's trigger that was current when `waiting` was queued, or else its next one."""
    current: dict[str, Row] = {}
    for row in rows:
        receiver, is_trigger = row.delivery.receiver, row.delivery.action is Action.TRIGGER
        if is_trigger and (row.id < waiting.id or receiver not in current):
            current[receiver] = row
    # A copy in a chat channel is no substitute for the page.
    return [row for name, row in current.items() if name in pagers] or list(current.values())
