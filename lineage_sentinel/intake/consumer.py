"""The base class of the brokers' consumers: it reconnects, and retries until a batch is stored."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from lineage_sentinel.background import Repeater
from lineage_sentinel.events.parse import rejection
from lineage_sentinel.events.secrets import scrub
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Payload, Rejection

Take = Callable[[Sequence[Payload | Rejection]], None]

logger = logging.getLogger(__name__)
BATCH = 500
BATCH_BYTES = 16 * 2**20
IDLE = 0.25  # seconds that a read waits for a message
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_STORE_AGAIN_AFTER = 0.25
_REMIND_EVERY = 60.0
_STOP_WITHIN = 10.0


class _StoppingError(Exception):
    """The batch in hand is not stored, and is left with the broker."""


class EventConsumer(ABC):
    name: str

    def __init__(self, take: Take, keep_sql: bool = False) -> None:
        self._keep_sql = keep_sql
        self.is_connected = False
        # A `time.monotonic` by which everything that the broker had for us is now in the log.
        self.caught_up_at = -math.inf
        self._take = take
        self._pause = _FIRST_PAUSE
        self._complained_at: dict[str, float] = {}
        self._thread = Repeater(self.name, self._connect_and_read)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Waits only so long for a broker that does not answer."""
        self._thread.stop(wait=_STOP_WITHIN)

    @abstractmethod
    def _consume(self) -> None:
        """Connect, and read until stopped. Raises UnavailableError if the broker is lost."""

    def _connect_and_read(self) -> float:
        """Returns the pause before the next connection. It doubles until one has caught up."""
        began = time.monotonic()
        try:
            self._consume()
        except _StoppingError:
            pass
        except UnavailableError as error:
            self._complain(str(error))
        except Exception:
            logger.exception("the %s consumer failed, and will start again", self.name)
        self.is_connected = False
        has_caught_up = self.caught_up_at > began
        self._pause = _FIRST_PAUSE if has_caught_up else min(2 * self._pause, _LONGEST_PAUSE)
        return self._pause

    def _connected(self, source: str) -> None:
        if not self.is_connected:
            self.is_connected = True
            logger.info("reading events from %s", source)

    def _complain(self, trouble: str) -> None:
        """Logs each distinct error at most once a minute."""
        now = time.monotonic()
        recent = {text: at for text, at in self._complained_at.items() if now - at < _REMIND_EVERY}
        if trouble not in recent:
            logger.error("the %s consumer will try again: %s", self.name, trouble)
        self._complained_at = {trouble: now} | recent

    def _store(
        self,
        items: Sequence[Event | Rejection],
        origins: Sequence[str],
        keep_alive: Callable[[], None] = lambda: None,
    ) -> Sequence[Event | Rejection]:
        """Returns once they are durable, with a rejection for any that the store cannot take.

        They are not given back meanwhile, since a quorum queue drops what is given back too often.
        """
        while True:
            try:
                return self._store_once(items, origins)
            except UnavailableError as error:
                self._complain(str(error))
            if not self._thread.sleep(_STORE_AGAIN_AFTER):
                raise _StoppingError
            keep_alive()

    def _store_once(
        self, items: Sequence[Event | Rejection], origins: Sequence[str]
    ) -> Sequence[Event | Rejection]:
        try:
            self._take(items)
            return items
        except UnavailableError:
            raise
        except Exception as error:
            if len(items) > 1:  # one event must not block the queue for ever
                pairs = zip(items, origins, strict=True)
                return [self._store_once([item], [origin])[0] for item, origin in pairs]
            logger.exception("an event from %s could not be stored", origins[0])
            refused = rejection(b"", origins[0], scrub(f"it cannot be stored: {error!r}"[:500]))
        self._take([refused])
        return [refused]
