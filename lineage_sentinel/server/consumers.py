"""Runs the brokers' consumers beside a server, and logs when one of them is behind."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

from lineage_sentinel.background import Repeater
from lineage_sentinel.config.project import Project
from lineage_sentinel.intake.consumer import EventConsumer, Take
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.log import Backlog, Payload
from lineage_sentinel.rootcause.thresholds import BACKLOG_LAPSES

logger = logging.getLogger(__name__)
BEHIND_AFTER = 2.0  # seconds; too low logs every burst, too high pages for an event in the queue
_REPEAT_EVERY = BACKLOG_LAPSES.total_seconds() / 3
_LOOK_EVERY = 0.1


class BrokerConsumers:
    def __init__(self, project: Project, take: Take) -> None:
        """`take` returns once its items are durable, or raises UnavailableError.

        Raises UsageError for settings that cannot work, but not for a broker that is down.
        """
        self._take = take
        server = uuid.uuid4().hex[:8]
        consumers = _consumers(project, take)
        self._consumers = {f"{consumer.name} {server}": consumer for consumer in consumers}
        self._logged_at: dict[str, float] = {}  # when each one's backlog was last logged
        self._lock = threading.Lock()
        self._thread = Repeater(
            "backlog",
            self._log_backlogs,
            _LOOK_EVERY,
            start_after=0,
            on_error=lambda _: logger.exception("a broker's backlog could not be logged"),
            retry_after=BEHIND_AFTER + _LOOK_EVERY,
        )

    def backlogs(self) -> list[Payload]:
        """Entries for the brokers that are behind. They go first, at a start or after an outage."""
        behind = self._behind()
        with self._lock:
            self._logged_at = dict.fromkeys(behind, time.monotonic()) | self._logged_at
        return [Backlog(name, True) for name in behind]

    def start(self) -> None:
        for consumer in self._consumers.values():
            consumer.start()
        if self._consumers:
            self._thread.start()

    def stop(self) -> None:
        """A logged backlog is left to expire, since stopping does not drain it."""
        self._thread.stop(wait=0)
        for consumer in self._consumers.values():
            consumer.stop()
        self._thread.stop()

    def connected(self) -> dict[str, bool]:
        """By source: "amqp" or "kafka"."""
        return {consumer.name: consumer.is_connected for consumer in self._consumers.values()}

    def _behind(self) -> list[str]:
        """An unreachable broker counts as behind, since producers may still be filling it."""
        since = time.monotonic() - BEHIND_AFTER
        return [name for name, consumer in self._consumers.items() if consumer.caught_up_at < since]

    def _log_backlogs(self) -> None:
        with self._lock:
            logged = dict(self._logged_at)
        behind, now = self._behind(), time.monotonic()
        due = [name for name in behind if name not in logged or now - logged[name] > _REPEAT_EVERY]
        drained = [name for name in logged if name not in behind]
        if not (due or drained):
            return
        with suppress(UnavailableError):  # the engine reports it, and the next look tries again
            self._take([Backlog(name, name in behind) for name in due + drained])
            with self._lock:
                self._logged_at |= dict.fromkeys(due, now)
                for name in drained:
                    del self._logged_at[name]


def _consumers(project: Project, take: Take) -> Iterator[EventConsumer]:
    """Imports each client only if the project uses it."""
    if project.broker is not None:
        from lineage_sentinel.intake.amqp import AmqpConsumer

        yield AmqpConsumer(project.broker, take, project.rules.keep_sql)
    if project.kafka is not None:
        try:
            from lineage_sentinel.intake.kafka import KafkaConsumer
        except ModuleNotFoundError as error:
            raise UsageError(
                f"`kafka` needs {error.name}: pip install 'lineage-sentinel[kafka]'"
            ) from None
        yield KafkaConsumer(project.kafka, take, project.rules.keep_sql)
