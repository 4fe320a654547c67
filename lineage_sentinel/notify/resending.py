"""Tells a receiver that forgets, again and again, what is open and what has just ended."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.notify.receiver import ForgetfulReceiver
from lineage_sentinel.store.outbox import Outbox

logger = logging.getLogger(__name__)

_EVERY = MINUTE  # too low loads the service; too high leaves it without our alerts after a restart
_ENDS_FOR = 5 * MINUTE  # a call from a frozen leader may still arrive, and open the alert again


@dataclass
class Resender:
    """Run it in the receiver's own lane, so that what it sends cannot overtake a resolve."""

    name: str
    receiver: ForgetfulReceiver
    outbox: Outbox
    may_send: Callable[[], bool]
    _due: datetime | None = None

    def resend_if_due(self, now: datetime) -> None:
        if self._due and now < self._due <= now + _EVERY:
            return
        kept, ends_for = self.outbox.memos(self.name), _ENDS_FOR
        if not self.may_send():
            return
        self._due = now + _EVERY
        if not kept:
            return
        try:
            self.receiver.resend([entry.memo for entry in kept])
        except Exception as error:
            ends_for = self.receiver.holds_for  # an instance that missed an end still has it open
            cause = self.receiver.describe(error)
            logger.warning("%s could not be told again of its alerts: %s", self.name, cause)
        ended = [entry for entry in kept if entry.resolved and now - entry.resolved >= ends_for]
        self.outbox.forget([entry.row for entry in ended])
