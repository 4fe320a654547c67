"""Reads events from a RabbitMQ queue, and acknowledges each only once it is in the log."""

import math
import time
from contextlib import suppress

import amqp
import kombu

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.intake import amqp_connection
from lineage_sentinel.intake.consumer import BATCH, BATCH_BYTES, IDLE, EventConsumer, Take
from lineage_sentinel.intake.messages import read_message
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Rejection

REASON_HEADER = "x-sentinel-reason"
_PREFETCH = 2 * BATCH  # the next batch arrives while this one is stored
_LINGER = 0.002  # seconds without a message that end a batch
_COUNT_EVERY = 0.25
_DEAD_LETTER_AGAIN_AFTER = 10.0
_LONGEST_REASON = 1000
_KEPT_PROPERTIES = ("content_type", "content_encoding", "message_id", "correlation_id", "app_id")


class _Subscription:
    """The queue's messages on one connection, whose delivery tags mean nothing on the next."""

    def __init__(self, connection: kombu.Connection, queue: str) -> None:
        self._connection = connection
        self._queue = queue
        self._arrived: list[amqp.Message] = []
        self._size = 0
        self.unusable: list[tuple[amqp.Message, Rejection]] = []  # yet to be dead-lettered
        amqp_connection.ensure_queue(connection, queue)
        # kombu's own messages would decompress a body, with no limit, before it is handed over.
        self._channel = connection.channel()
        self._channel.auto_decode = False
        self._channel.basic_qos(0, _PREFETCH, False)
        self._channel.basic_consume(queue, callback=self._arrive)

    def batch(self) -> list[amqp.Message]:
        """All that has arrived, and whatever follows it at once."""
        self._connection.heartbeat_check()
        give_up = time.monotonic() + IDLE
        with suppress(TimeoutError):
            while len(self._arrived) < BATCH and self._size < BATCH_BYTES:
                self._connection.drain_events(timeout=_LINGER if self._arrived else IDLE)
                if time.monotonic() > give_up:
                    break
        batch, self._arrived, self._size = self._arrived, [], 0
        return batch

    def count(self) -> int:
        """How many messages the broker has yet to hand out."""
        return int(self._channel.queue_declare(self._queue, passive=True).message_count)

    def keep_alive(self) -> None:
        """What arrives meanwhile is bounded by the prefetch, and makes the next batch."""
        with suppress(TimeoutError):
            while True:
                self._connection.drain_events(timeout=_LINGER)
        self._connection.heartbeat_check()

    def acknowledge(self, messages: list[amqp.Message]) -> None:
        if self.unusable:
            for message in messages:
                self._channel.basic_ack(message.delivery_tag)
        elif messages:
            self._channel.basic_ack(messages[-1].delivery_tag, multiple=True)

    def _arrive(self, message: amqp.Message) -> None:
        if isinstance(message.body, str):  # as py-amqp gives an empty one
            message.body = message.body.encode()
        self._arrived.append(message)
        self._size += len(message.body)


class AmqpConsumer(EventConsumer):
    name = "amqp"

    def __init__(self, settings: BrokerSettings, take: Take, keep_sql: bool = False) -> None:
        super().__init__(take, keep_sql)
        self._settings = settings
        self._origin = f"queue {settings.queue}"
        # On a connection of its own: a broker that is short of memory stops reading from one
        # that publishes, and only our acknowledgements can relieve it.
        self._dead_letters = amqp_connection.Publisher(settings, f"{settings.queue}.dead")
        self._dead_letter_at = -math.inf

    def _consume(self) -> None:
        connection = amqp_connection.connect(self._settings)
        try:
            self._follow(_Subscription(connection, self._settings.queue))
        except amqp_connection.BROKER_ERRORS as error:
            raise UnavailableError(amqp_connection.explain(error, self._settings)) from None
        finally:
            amqp_connection.disconnect(connection, politely=self._thread.is_stopping())
            self._dead_letters.close(politely=self._thread.is_stopping())

    def _follow(self, subscription: _Subscription) -> None:
        self._connected(self._origin)
        counted_at, was_empty = -math.inf, False
        while not self._thread.is_stopping():
            drained_at = None
            if (now := time.monotonic()) - counted_at >= _COUNT_EVERY:
                # A count of 0 can arrive before the last messages do, so it takes a second count.
                drained_at = counted_at if was_empty else None
                counted_at, was_empty = now, subscription.count() == 0
            if batch := subscription.batch():
                self._store_batch(subscription, batch)
            self._dead_letter(subscription)
            if drained_at is not None:
                self.caught_up_at = drained_at

    def _store_batch(self, subscription: _Subscription, batch: list[amqp.Message]) -> None:
        read = list(map(self._read, batch))
        stored = self._store(read, [self._origin] * len(read), subscription.keep_alive)
        done = []
        for message, result in zip(batch, stored, strict=True):
            if isinstance(result, Rejection):
                subscription.unusable.append((message, result))
            else:
                done.append(message)
        subscription.acknowledge(done)

    def _read(self, message: amqp.Message) -> Event | Rejection:
        content_type = message.properties.get("content_type")
        body = bytes(message.body)
        return read_message(body, self._origin, content_type, message.headers, self._keep_sql)

    def _dead_letter(self, subscription: _Subscription) -> None:
        """A message that the dead-letter queue refuses stays unacknowledged, and the rest go on."""
        pause_at = time.monotonic() + IDLE
        while subscription.unusable and self._dead_letter_at <= time.monotonic() < pause_at:
            message, why = subscription.unusable[0]
            given = message.properties
            properties = {key: given[key] for key in _KEPT_PROPERTIES if key in given}
            headers = {REASON_HEADER: why.reason[:_LONGEST_REASON]}
            if isinstance(compression := (message.headers or {}).get("compression"), str):
                headers["compression"] = compression[:100]
            try:
                self._dead_letters.publish(
                    bytes(message.body), application_headers=headers, **properties
                )
            except UnavailableError as error:
                self._complain(f"a message cannot go to {self._settings.queue}.dead: {error}")
                self._dead_letter_at = time.monotonic() + _DEAD_LETTER_AGAIN_AFTER
            else:
                subscription.acknowledge([message])
                del subscription.unusable[0]
