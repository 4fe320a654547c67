"""An OpenLineage client transport that publishes to RabbitMQ, with confirms."""

import os
import threading
import time
from typing import Any, Self

from openlineage.client.client import Event
from openlineage.client.serde import Serde
from openlineage.client.transport import Config, Transport
from pydantic import NonNegativeInt, ValidationError

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.intake.amqp_connection import Publisher
from lineage_sentinel.model.errors import UnavailableError

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 8.0
# The client adds `transports` to any transport's settings whenever OPENLINEAGE_URL is set.
_NOT_OURS = ("type", "transports")


class _Settings(BrokerSettings):
    retries: NonNegativeInt = 5


class AmqpConfig(Config):
    """`url`, and optionally `queue` and `retries`. Raises ValueError for anything else."""

    def __init__(self, **given: Any) -> None:
        try:
            self.settings = _Settings.model_validate(given)
        except ValidationError as failure:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in failure.errors())
            raise ValueError(f"AmqpTransport: {'; '.join(problems)}") from None

    @classmethod
    def from_dict(cls, params: dict[str, Any]) -> Self:
        return cls(**{key: value for key, value in params.items() if key not in _NOT_OURS})


class AmqpTransport(Transport):
    """Safe to share between threads, and to use on both sides of a fork."""

    kind = "lineage_sentinel.AmqpTransport"
    config_class = AmqpConfig

    def __init__(self, config: AmqpConfig) -> None:
        self._settings = config.settings
        # A child must neither use nor close its parent's socket, nor wait for its parent's lock.
        self._by_process: dict[int, tuple[threading.Lock, Publisher]] = {}

    def emit(self, event: Event) -> None:
        """Returns once the broker has the event. Raises ConnectionError if no attempt worked."""
        body = Serde.to_json(event).encode()
        lock, publisher = self._own()
        pause = _FIRST_PAUSE
        for retries_left in range(self._settings.retries, -1, -1):
            try:
                with lock:
                    publisher.publish(body, content_type="application/json")
                return
            except UnavailableError as error:
                if not retries_left:
                    raise ConnectionError(f"the event may be lost: {error}") from None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def close(self, timeout: float = -1) -> bool:
        """Nothing is buffered, so this waits only for an `emit` in another thread."""
        lock, publisher = self._own()
        if not lock.acquire(timeout=timeout if timeout >= 0 else -1):
            return False
        try:
            publisher.close()
        finally:
            lock.release()
        return True

    def _own(self) -> tuple[threading.Lock, Publisher]:
        fresh = threading.Lock(), Publisher(self._settings, self._settings.queue)
        return self._by_process.setdefault(os.getpid(), fresh)
