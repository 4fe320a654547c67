"""Copies a P1 that its receiver will not take to other receivers, and then its follow-ups too.

A copy is an ordinary row of the outbox, so it can be copied in its turn. It is made while its
original is still pending, and only once, so a crash neither loses nor repeats it.
"""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from lineage_sentinel.clock import Clock
from lineage_sentinel.model.notifications import Action, Delivery, Section
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.notify.lane import FOLLOW_UPS, LONGEST_WAIT, PassResult, is_over
from lineage_sentinel.notify.text import one_line
from lineage_sentinel.store.outbox import Outbox, OutboxState, Row

logger = logging.getLogger(__name__)


@dataclass
class Fallback:
    outbox: Outbox
    pending: Callable[[], list[Row]]  # for every receiver
    named: Mapping[str, str]  # each receiver's `fallback`
    pagers: Collection[str]
    clock: Clock
    on_copied: Callable[[], None]
    _first_seen: dict[int, datetime] = field(default_factory=dict)
    _handled: set[int] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def deliver_due(self, *, interrupted: Callable[[], bool] = lambda: False) -> PassResult:
        """Copies the rows that have waited too long. Their own lane may be stuck in a call."""
        result, now = PassResult(), self.clock()
        rows = self.pending()
        self._first_seen = {row.id: self._first_seen.get(row.id, now) for row in rows}
        due: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row.delivery.action in FOLLOW_UPS:
                due[row.delivery.key].append(row)
            elif _is_page(row.delivery):
                # Time for which we ourselves were down does not count against the receiver.
                since = row.created if row.attempts else self._first_seen[row.id]
                if (deadline := since + LONGEST_WAIT) <= now:
                    due[row.delivery.key].append(row)
                else:
                    result.again_at(deadline)
        for key, waiting in due.items():
            new = [row for row in waiting if row.id not in self._handled]
            if any(row.delivery.action is Action.TRIGGER for row in new):
                result.finished += sum(map(self.pass_on, waiting))  # its follow-ups go with it
            elif new and any(row.delivery.copy_of for row in self.outbox.pages(key)):
                result.finished += sum(map(self.pass_on, new))
        self._handled = {row.id for waiting in due.values() for row in waiting}
        return result

    def pass_on(self, row: Row) -> int:
        """Takes a trigger that has failed, or any follow-up. Returns how many copies it made."""
        delivery = row.delivery
        with self._lock:
            history = self.outbox.pages(delivery.key)
            if delivery.action in FOLLOW_UPS:
                targets = _followers(row, history)
            else:
                targets = self._fallbacks_for(row, history)
            done = _copied_to({row.id}, self.outbox.since(row)) if targets else []
            copies = [_copy(row, name) for name in dict.fromkeys(targets) if name not in done]
            if copies:
                self.outbox.add(copies, self.clock())
                self.on_copied()
        if copies and delivery.action is Action.TRIGGER:
            names = ", ".join(copy.receiver for copy in copies)
            logger.warning(
                "%s falls over from %s to %s", one_line(delivery.key), delivery.receiver, names
            )
        return len(copies)

    def _fallbacks_for(self, row: Row, history: Sequence[Row]) -> list[str]:
        delivery = row.delivery
        sent_since = row.id in (other.id for other in history if other.state is OutboxState.SENT)
        if sent_since or not _is_page(delivery) or is_over(row, self.outbox.pages, self.pagers):
            return []
        named = self.named.get(delivery.receiver)
        candidates = [named] if named else delivery.fallbacks
        return [name for name in candidates if not _open_triggers(name, history)]


def _is_page(delivery: Delivery) -> bool:
    return delivery.action is Action.TRIGGER and delivery.notification.severity is Severity.P1


def _followers(row: Row, history: Sequence[Row]) -> list[str]:
    """Where the triggers that this row follows were copied to."""
    earlier = [other for other in history if other.id < row.id]
    return _copied_to(_open_triggers(row.delivery.receiver, earlier), history)


def _copied_to(originals: set[int], history: Sequence[Row]) -> list[str]:
    return [row.delivery.receiver for row in history if row.delivery.copy_of in originals]


def _open_triggers(receiver: str, rows: Sequence[Row]) -> set[int]:
    triggers: set[int] = set()
    for row in rows:
        if row.delivery.receiver == receiver and row.delivery.action is Action.TRIGGER:
            triggers.add(row.id)
        elif row.delivery.receiver == receiver and row.delivery.action is Action.RESOLVE:
            triggers.clear()
    return triggers


def _copy(row: Row, receiver: str) -> Delivery:
    delivery, notification = row.delivery, row.delivery.notification
    if delivery.action is Action.TRIGGER:
        why = Section("Why here", [f"It could not be delivered to {delivery.receiver}."])
        notification = replace(notification, sections=[why, *notification.sections])
    return replace(delivery, receiver=receiver, notification=notification, copy_of=row.id)
