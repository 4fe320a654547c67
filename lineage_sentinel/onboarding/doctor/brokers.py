"""Tries RabbitMQ and Kafka. It declares no queue, joins no group and takes no message."""

from collections.abc import Iterator
from functools import partial

import kombu
from amqp.exceptions import NotFound

from lineage_sentinel.config.connections import BrokerSettings, KafkaSettings
from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.project import Project
from lineage_sentinel.intake.amqp_connection import ANSWER_WITHIN, connect, disconnect
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.doctor.connections import ConnectionTest
from lineage_sentinel.onboarding.doctor.findings import Diagnosis, Health
from lineage_sentinel.workers.broker import queue_name
from lineage_sentinel.workers.scheduler import shared_warehouses


def broker_tests(project: Project) -> Iterator[ConnectionTest]:
    if project.broker:
        attempt = partial(_try_rabbitmq, project.broker, list(shared_warehouses(project)))
        fix = "Check `broker` in sentinel.yml: its host, its login and its virtual host."
        yield ConnectionTest("broker", "RabbitMQ", attempt, fix)
    if project.kafka:
        fix = "Check `servers` and `options` under `kafka` in sentinel.yml."
        yield ConnectionTest("broker", "Kafka", partial(_try_kafka, project.kafka), fix)


def _try_rabbitmq(settings: BrokerSettings, warehouses: list[str]) -> Iterator[Diagnosis]:
    connection = connect(settings, heartbeat=0)
    try:
        events = _counts(connection, settings.queue)
        work = {name: _counts(connection, queue_name(settings, name)) for name in warehouses}
    finally:
        disconnect(connection, politely=True)
    waiting, readers = events or (0, 0)
    summary = f"RabbitMQ answers; queue {settings.queue}: {waiting:,} waiting, {readers} reading"
    if events is None:
        summary = f"RabbitMQ answers; `serve` will make the queue {settings.queue}"
    if waiting and not readers:
        yield Diagnosis("broker", Health.DOUBTFUL, summary, fix="Start `lineage-sentinel serve`.")
    else:
        yield Diagnosis("broker", Health.SOUND, summary)
    listening = {name: counts[1] if counts else 0 for name, counts in work.items()}
    if any(listening.values()):
        details = [f"{name}: {count}" for name, count in listening.items()]
        yield Diagnosis("workers", Health.SOUND, "workers are listening", details)
    elif listening:  # a worker that has no room stops listening
        summary = "no worker is listening: all are busy, or there is none and `serve` measures"
        fix = "To share the measuring, start `lineage-sentinel worker`."
        yield Diagnosis("workers", Health.UNTRIED, summary, fix=fix)


def _counts(connection: kombu.Connection, queue: str) -> tuple[int, int] | None:
    """Its waiting messages and its consumers."""
    with connection.channel() as channel:
        try:
            _, messages, consumers = channel.queue_declare(queue, passive=True)
        except NotFound:
            return None
    return messages, consumers


def _try_kafka(settings: KafkaSettings) -> list[Diagnosis]:
    try:
        from lineage_sentinel.intake.kafka import KafkaConsumer
    except ModuleNotFoundError:
        raise UsageError("its client is missing: pip install 'lineage-sentinel[kafka]'") from None
    topics = KafkaConsumer(settings, lambda _: None).topics(ANSWER_WITHIN)
    if settings.topic in topics:
        return [Diagnosis("broker", Health.SOUND, f"Kafka answers, and has topic {settings.topic}")]
    hint = did_you_mean(settings.topic, topics)
    summary = f"Kafka answers, but shows no topic {settings.topic}{hint}"
    fix = "Correct `kafka.topic`, make the topic, or let this login describe it."
    return [Diagnosis("broker", Health.DOUBTFUL, summary, fix=fix)]
