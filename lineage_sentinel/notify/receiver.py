"""The base class of the receivers, their errors and their rate limits.

The receiver for `type: x` is the `RECEIVER` of `receivers/x.py`.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib import import_module

from lineage_sentinel.config.receivers import ReceiverSettings
from lineage_sentinel.events.secrets import MASK, scrub
from lineage_sentinel.model.notifications import Action, Delivery
from lineage_sentinel.notify.text import cut, one_line
from lineage_sentinel.store.database import digest, encode
from lineage_sentinel.store.outbox import Memo

# Seconds for all of a delivery's calls. Too low repeats a slow one; too high delays those behind.
LONGEST_DELIVERY = 20.0


@dataclass(frozen=True)
class Limit:
    """A burst of calls, then one per interval. Receivers with one account share its limit."""

    account: str = field(repr=False)
    interval: timedelta
    burst: int


class RateLimiter:
    """Spaces calls evenly, so a new page never waits for a whole window to pass."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rested: dict[Limit, datetime] = {}  # when the whole burst is available again

    def take(self, limit: Limit, calls: int, now: datetime) -> datetime | None:
        """Counts the calls as made, or else says when to ask again."""
        with self._lock:
            rested = max(self._rested.get(limit, now), now) + calls * limit.interval
            allowed = rested - limit.burst * limit.interval
            if allowed > now:
                return allowed
            self._rested[limit] = rested
            return None


class RetryError(Exception):
    """The call failed, but may work later."""

    not_within = timedelta(0)


class NoAnswerError(RetryError):
    """The service kept us waiting, and would do the same for the next delivery."""


class BusyError(RetryError):
    """The service wants no call at all for this long, or until then."""

    def __init__(self, message: str, pause: timedelta | datetime) -> None:
        super().__init__(message)
        self.pause = pause


class CallRefusedError(Exception):
    """Sending the same again would get the same answer."""


class NotNeededError(Exception):
    """Sending the delivery would do nothing, or would do harm."""


class Receiver(ABC):
    longest_delivery = LONGEST_DELIVERY
    wakes = False  # whether a trigger gets someone out of bed
    is_remote = True  # whether it takes a real message to prove that it works
    threads = False  # whether a new key starts with the memo of its incident's earlier ones
    is_slow = False  # whether its limit is so low that an update gives way to a newer one
    limit: Limit | None = None
    secrets: Sequence[str] = ()  # removed from every error

    @abstractmethod
    def send(self, delivery: Delivery, memo: Memo | None) -> Memo | None:
        """Returns once the service has it, with a new memo if the key needs one.

        After a crash it may be called again with the same delivery.
        """

    def calls(self, delivery: Delivery, memo: Memo | None) -> int:
        """How much of the rate limit the delivery takes."""
        return 1

    def probe(self) -> str | None:
        """Tests the settings, notifying nobody, and says what was tested. Raises as `send` does."""
        return None

    def send_test(self, page: Delivery) -> str | None:
        """For a service that tells nobody of a page that is resolved at once. Says what it did."""
        return None

    def describe(self, error: Exception) -> str:
        """The error in one line, with no secret."""
        expected = isinstance(error, RetryError | CallRefusedError)
        text = str(error) if expected else f"{type(error).__name__}: {error}"
        for secret in filter(None, self.secrets):
            text = text.replace(secret, MASK)
        return cut(one_line(scrub(text[:10_000])), 500)


class ForgetfulReceiver(Receiver):
    """Its memos hold all that the service should know, which `Resender` keeps telling it."""

    # How long the service keeps an alert open with no word from us. Too low, and an outage of
    # ours reads as an all-clear; too high, and an alert that we have lost track of stays for long.
    holds_for = timedelta(days=30)

    @abstractmethod
    def memo_after(self, delivery: Delivery, memo: Memo | None) -> Memo | None:
        """What `send` would return, without sending. None if the delivery changes nothing."""

    @abstractmethod
    def resend(self, memos: Sequence[Memo]) -> None:
        """Raises unless every instance of the service has them."""


def delivery_id(delivery: Delivery) -> str:
    """The same on every try, even for a trigger that is reworded for being late."""
    notification = delivery.notification
    content = notification.at if delivery.action is Action.TRIGGER else notification
    return digest(encode((delivery.receiver, delivery.key, delivery.action, content))).hex()


def open_receiver(settings: ReceiverSettings) -> Receiver:
    module = import_module(f"lineage_sentinel.notify.receivers.{settings.type}")
    receiver: Receiver = module.RECEIVER(settings)
    return receiver
