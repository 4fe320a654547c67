"""What passes through the broker: request ids to the workers, and their reports back.

No message needs to last: the store says what is still owed, and the server offers it again.
"""

import logging
import re
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated, TypeVar

import kombu
import msgspec

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.intake.amqp_connection import ANSWER_WITHIN, connect, disconnect, explain
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.store.database import digest
from lineage_sentinel.workers.scheduler import OFFER_LASTS, SILENCE, WorkerReport

logger = logging.getLogger(__name__)
T = TypeVar("T")

_UNUSED_SECONDS = 3600  # then the broker deletes a warehouse's queue
# Every virtual host has it. Each server binds its own queue, so a frozen one takes no reports away.
_REPORTS = kombu.Exchange("amq.direct", no_declare=True)


class _Offer(msgspec.Struct):
    request: Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]


def queue_name(broker: BrokerSettings, warehouse: str) -> str:
    legible = re.sub(r"[^A-Za-z0-9]+", "-", warehouse)[:36]
    return f"{broker.queue}.measure.{legible}.{digest(warehouse).hex()[:8]}"


@contextmanager
def open_queues(broker: BrokerSettings, warehouses: Iterable[str]) -> Iterator["Queues"]:
    """Any error inside comes out as an UnavailableError, whose message has no password."""
    try:
        connection = connect(broker)
        try:
            yield Queues(connection, broker, warehouses)
        finally:
            disconnect(connection)
    except UnavailableError:
        raise
    except Exception as error:
        raise UnavailableError(explain(error, broker)) from None


class Queues:
    """One thread's use of one connection. After any error, open another."""

    def __init__(
        self, connection: kombu.Connection, broker: BrokerSettings, warehouses: Iterable[str]
    ) -> None:
        self._connection = connection
        self._channel = connection.channel()
        self._producer = kombu.Producer(self._channel)
        self._reports = f"{broker.queue}.measure.reports"
        self._queues = {
            name: kombu.Queue(
                queue_name(broker, name), max_priority=1, expires=_UNUSED_SECONDS
            ).bind(self._channel)
            for name in warehouses
        }
        self._consumers: dict[str, kombu.Consumer] = {}
        self._delivered: deque[tuple[str, kombu.Message]] = deque()

    def wait(self, seconds: float) -> None:
        """Waits for at most one message. Call it often: it keeps the heartbeat going."""
        with suppress(TimeoutError):
            self._connection.drain_events(timeout=seconds)
        self._connection.heartbeat_check()

    def take_charge(self, hear: Callable[[WorkerReport], None]) -> None:
        """Withdraw all earlier offers, and listen to the workers."""
        for queue in self._queues.values():
            queue.declare()
            queue.purge()

        def heard(message: kombu.Message) -> None:
            if report := _decoded(message, WorkerReport):
                hear(report)

        own = kombu.Queue(
            f"{self._reports}.{uuid.uuid4().hex[:8]}",
            _REPORTS,
            self._reports,
            durable=False,
            exclusive=True,
            message_ttl=SILENCE,
        )
        kombu.Consumer(self._channel, [own], no_ack=True, on_message=heard).consume()

    def offer(self, requests: list[MeasureRequest]) -> None:
        for name in {request.dataset.namespace for request in requests}:
            self._queues[name].declare()  # it may have been deleted
        for request in requests:
            self._publish(
                _Offer(request.id),
                routing_key=self._queues[request.dataset.namespace].name,
                priority=int(request.urgent),
                expiration=OFFER_LASTS,
            )

    def report(self, report: WorkerReport) -> None:
        self._publish(report, exchange=_REPORTS, routing_key=self._reports)

    def take(self, has_room: Callable[[str], bool]) -> Iterator[tuple[str, int]]:
        """Each offer's warehouse and request. The caller fills the room before it takes the next.

        An offer is acknowledged at once, so no measurement can outlast the consumer timeout.
        """
        while self._delivered:
            warehouse, message = self._delivered.popleft()
            if not has_room(warehouse):
                self._stop_taking(warehouse)
                message.requeue()
                continue
            if offer := _decoded(message, _Offer):
                yield warehouse, offer.request
            if not has_room(warehouse):
                self._stop_taking(warehouse)  # first, or the acknowledgement would bring another
            message.ack()
        for warehouse in self._queues:
            if has_room(warehouse):
                self._start_taking(warehouse)
            else:
                self._stop_taking(warehouse)

    def _start_taking(self, warehouse: str) -> None:
        if warehouse not in self._consumers:
            self._consumers[warehouse] = consumer = kombu.Consumer(
                self._channel,
                [self._queues[warehouse]],
                on_message=partial(self._keep, warehouse),
                on_decode_error=lambda message, _: self._keep(warehouse, message),
                prefetch_count=1,
            )
            consumer.consume()

    def _stop_taking(self, warehouse: str) -> None:
        if consumer := self._consumers.pop(warehouse, None):
            consumer.cancel()

    def _keep(self, warehouse: str, message: kombu.Message) -> None:
        self._delivered.append((warehouse, message))

    def _publish(self, body: msgspec.Struct, **options: object) -> None:
        self._producer.publish(
            msgspec.json.encode(body),
            content_type="application/json",
            content_encoding="utf-8",
            delivery_mode="transient",
            timeout=ANSWER_WITHIN,
            **options,
        )


def _decoded(message: kombu.Message, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(message.body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        logger.warning("dropped a stray message from a measuring queue: %s", error)
        return None
