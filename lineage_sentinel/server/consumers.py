"""Runs the consumers of the project's brokers."""

import time
from collections.abc import Iterator

from lineage_sentinel.config.project import Project
from lineage_sentinel.intake.consumer import EventConsumer, Take
from lineage_sentinel.model.errors import UsageError


class BrokerConsumers:
    is_failing = False  # as `Sources` asks: they share the service's own way to the store

    def __init__(self, project: Project, take: Take) -> None:
        """`take` returns once its items are durable, or raises UnavailableError.

        Raises UsageError for settings that cannot work, but not for a broker that is down.
        """
        self._project = project
        self._take = take
        self._consumers = list(_consumers(project, take))

    def start(self) -> None:
        for consumer in self._consumers:
            consumer.start()

    def stop(self) -> None:
        for consumer in self._consumers:
            consumer.stop()

    def follow(self, project: Project) -> None:
        if _settings(project) != _settings(self._project):
            old, self._consumers = self._consumers, list(_consumers(project, self._take))
            for consumer in old:
                consumer.stop()
            self.start()
        self._project = project

    def connected(self) -> dict[str, bool]:
        """By source: "amqp" or "kafka"."""
        return {consumer.name: consumer.is_connected for consumer in self._consumers}

    def behind_by(self) -> float:
        """In seconds. An unreachable broker counts, since producers may still be filling it."""
        now = time.monotonic()
        return max((now - consumer.caught_up_at for consumer in self._consumers), default=0)

    def down_for(self) -> float:
        return 0


def _settings(project: Project) -> object:
    return project.broker, project.kafka, project.rules.keep_sql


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
