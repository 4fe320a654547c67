"""Reads events from a Kafka topic, and commits each offset only once its event is in the log."""

import json
import logging
import math
import time
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer as Client
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from lineage_sentinel.config.connections import KafkaSettings
from lineage_sentinel.events.secrets import MASK, scrub
from lineage_sentinel.intake.consumer import BATCH, IDLE, EventConsumer, Take
from lineage_sentinel.intake.messages import read_message
from lineage_sentinel.model.errors import UnavailableError, UsageError

logger = logging.getLogger(__name__)
_SILENT_AFTER = 1.5  # seconds; even an idle leader answers a fetch twice a second
_SETTLES_IN = 1.0  # seconds after reconnecting, by when the missed messages have begun to arrive
_DEFAULTS = {
    "client.id": "lineage-sentinel",
    "auto.offset.reset": "earliest",
    "topic.metadata.refresh.interval.ms": 10_000,  # the topic may be made after we start
}
# How long a dead server keeps its partitions. Under `group.protocol: consumer` the broker says.
_CLASSIC_DEFAULTS = {"session.timeout.ms": 10_000}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "statistics.interval.ms": 250,
}


class KafkaConsumer(EventConsumer):
    name = "kafka"

    def __init__(self, settings: KafkaSettings, take: Take, keep_sql: bool = False) -> None:
        """Raises UsageError for options that librdkafka refuses."""
        super().__init__(take, keep_sql)
        self._settings = settings
        self._options = {key: value.get_secret_value() for key, value in settings.options.items()}
        self._ends: dict[int, float] = {}  # when each partition's end was last read; inf: now
        self._answering_at = self._reported_at = self._broken_at = -math.inf
        try:
            self._client({"log_level": 0}).close()  # with no servers, it connects to nothing
        except KafkaException as error:
            raise UsageError(f"kafka.options: {self._explain(error.args[0])}") from None

    def topics(self, timeout: float) -> list[str]:
        """Joins no group, and asks for no topic by name, which could create it."""
        errors: list[KafkaError] = []
        servers = ",".join(self._settings.servers)
        options = {"bootstrap.servers": servers, "log_level": 0, "error_cb": errors.append}
        with closing(self._client(options)) as client:
            try:
                return list(client.list_topics(timeout=timeout).topics)
            except KafkaException as error:
                client.poll(0)  # only the callback is told why
                raise UnavailableError(self._explain([*errors, error.args[0]][0])) from None

    def _client(self, more: dict[str, Any]) -> Client:
        is_classic = self._options.get("group.protocol", "").lower() != "consumer"
        defaults = _DEFAULTS | (_CLASSIC_DEFAULTS if is_classic else {})
        return Client(defaults | self._options | _FIXED | {"group.id": self._settings.group} | more)

    def _consume(self) -> None:
        self._ends, self._answering_at = {}, -math.inf
        options = {
            "bootstrap.servers": ",".join(self._settings.servers),
            "logger": logger,
            "log_level": 2,  # errors come through the callback, once a minute each
            "error_cb": self._on_error,
            "stats_cb": self._on_statistics,
            "on_commit": lambda error, _: self._on_error(error) if error else None,
        }
        try:
            client = self._client(options)
            try:
                self._follow(client)
            finally:
                client.close()
        except KafkaException as error:
            raise UnavailableError(self._explain(error.args[0])) from None

    def _follow(self, client: Client) -> None:
        client.subscribe(
            [self._settings.topic], on_assign=self._on_assign, on_revoke=self._on_revoke
        )
        while not self._thread.is_stopping():
            # Asked for many at once, it would wait out its time for the batch to fill.
            if batch := client.consume(1, IDLE):
                batch += client.consume(BATCH - 1, 0)
                self._store_batch(client, batch)
            if len(batch) < BATCH:
                self.caught_up_at = min([self._answering_at, *self._ends.values()])

    def _store_batch(self, client: Client, batch: list[Message]) -> None:
        items, origins, offsets = [], [], {}
        for record in batch:
            partition, offset, error = record.partition() or 0, record.offset() or 0, record.error()
            if error is None:
                offsets[partition] = offset + 1
                if partition in self._ends:
                    self._ends[partition] = min(self._ends[partition], self._answering_at)
                if (value := record.value()) is not None:  # None is a tombstone
                    origins.append(f"topic {record.topic()} partition {partition} offset {offset}")
                    items.append(read_message(value, origins[-1], keep_sql=self._keep_sql))
            elif error.fatal():
                raise KafkaException(error)
            elif error.code() != KafkaError._PARTITION_EOF:
                self._on_error(error)
            elif partition in self._ends:
                self._ends[partition] = math.inf
        if items:
            self._store(items, origins)
        # A commit that fails, as in a rebalance, costs only duplicates, and the log drops those.
        if offsets:
            topic = self._settings.topic
            done = [TopicPartition(topic, *position) for position in offsets.items()]
            client.commit(offsets=done, asynchronous=True)

    def _on_assign(self, _: Client, partitions: list[TopicPartition]) -> None:
        self._ends |= {given.partition: self.caught_up_at for given in partitions}

    def _on_revoke(self, _: Client, partitions: list[TopicPartition]) -> None:
        for taken in partitions:
            self._ends.pop(taken.partition, None)

    def _on_statistics(self, statistics: str) -> None:
        """librdkafka reconnects by itself, so only its statistics tell whether it is connected."""
        report, now = json.loads(statistics), time.monotonic()
        is_answering = False
        group = report.get("cgrp", {})
        silences = {  # of each partition's leader, if it is connected
            led["partition"]: node["rxidle"] / 1e6
            for node in report["brokers"].values()
            if node["state"] == "UP" and node["source"] != "internal"
            for led in node["toppars"].values()
        }
        if group.get("state") != "up" or not silences.keys() >= self._ends.keys():
            self.is_connected = False
        elif group["join_state"] == "steady":
            self._connected(f"topic {self._settings.topic}")
            is_answering = all(0 <= silences[number] < _SILENT_AFTER for number in self._ends)
        if not is_answering or now - self._reported_at > _SILENT_AFTER:
            self._broken_at = now
        elif now - self._broken_at > _SETTLES_IN:
            self._answering_at = now
        self._reported_at = now

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            raise KafkaException(error)
        # Each attempt's duration would make its failure look like a new one.
        self._complain(self._explain(error).partition(" (after ")[0])

    def _explain(self, error: KafkaError) -> str:
        text = error.str()
        for key, value in self._options.items():
            is_secret = any(word in key for word in ("password", "secret", "pem", "config"))
            text = text.replace(value, MASK) if is_secret else text
        return scrub(text)
