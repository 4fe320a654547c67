"""Connects and publishes to RabbitMQ, and describes its failures without the password."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import amqp
import kombu
from amqp.exceptions import AMQPError, MessageNacked, NotFound
from kombu.exceptions import KombuError

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.events.secrets import MASK, scrub
from lineage_sentinel.model.errors import UnavailableError

BROKER_ERRORS = (OSError, AMQPError, MessageNacked, KombuError)
HEARTBEAT = 10  # seconds; too low drops a busy server, too high leaves messages with a dead one
ANSWER_WITHIN = 5.0  # seconds, for a connection, a reply or a confirm
_PERSISTENT = 2


def connect(settings: BrokerSettings, heartbeat: int = HEARTBEAT) -> kombu.Connection:
    """An open connection to the first node that answers. Raises UnavailableError.

    Publishing on it waits for the broker's confirm. Call its `heartbeat_check` every second or
    so, unless `heartbeat` is 0. End it with `disconnect`.
    """
    for url in _urls(settings):
        connection = kombu.Connection(
            url,
            connect_timeout=ANSWER_WITHIN,
            heartbeat=heartbeat,
            transport_options={"confirm_publish": True},
        )
        if url.startswith("amqps:"):
            # Left to itself, kombu would accept a certificate made out to any host.
            given = connection.ssl if isinstance(connection.ssl, dict) else {}
            connection.ssl = {key.removeprefix("ssl_"): value for key, value in given.items()}
            connection.ssl["server_hostname"] = connection.hostname
        try:
            connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            connection.connection.sock.settimeout(ANSWER_WITHIN)  # or a reply is awaited for ever
            return connection
        except BROKER_ERRORS as error:
            connection.collect()
            why = explain(error, settings)
    raise UnavailableError(why)


def disconnect(connection: kombu.Connection, *, politely: bool = False) -> None:
    """Never raises. Only a polite end waits for the broker, and so for what was sent last."""
    if politely:
        with suppress(*BROKER_ERRORS):
            connection.release()
    connection.collect()


def ensure_queue(connection: kombu.Connection, name: str, **arguments: Any) -> None:
    """Makes a durable queue, unless there is one: that keeps its own type and arguments."""
    with connection.channel() as channel:
        try:
            channel.queue_declare(name, passive=True)
        except NotFound:
            channel.queue_declare(name, durable=True, auto_delete=False, arguments=arguments)


def explain(error: BaseException, settings: BrokerSettings) -> str:
    """What went wrong with which broker, fit for a log."""
    nodes = [urlsplit(url) for url in _urls(settings)]
    cause = str(error) or type(error).__name__
    if isinstance(error, MessageNacked):
        cause = "it refused the message; is the queue full?"
    for password in filter(None, (node.password for node in nodes)):
        cause = cause.replace(password, MASK).replace(unquote(password), MASK)
    hosts = ", ".join(node.netloc.rpartition("@")[2] or "localhost" for node in nodes)
    return f"the broker at {hosts} cannot be used: {scrub(cause)}"


def _urls(settings: BrokerSettings) -> list[str]:
    return settings.url.get_secret_value().split(";")


class Publisher:
    """For one thread at a time. It connects when it is first used."""

    def __init__(self, settings: BrokerSettings, queue: str) -> None:
        self._settings = settings
        self._queue = queue
        self._connection: kombu.Connection | None = None

    def publish(self, body: bytes, **properties: Any) -> None:
        """Returns once the broker has confirmed that it is queued, or raises UnavailableError."""
        message = amqp.Message(body, delivery_mode=_PERSISTENT, **properties)
        if self._connection is not None:
            try:
                return self._send(message)
            except UnavailableError:
                pass  # it may only have gone stale while it was idle
        return self._send(message)

    def close(self, *, politely: bool = True) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            disconnect(connection, politely=politely)

    def _send(self, message: amqp.Message) -> None:
        try:
            if self._connection is None:
                # No heartbeats: nothing runs between two messages that could send them.
                self._connection = connect(self._settings, heartbeat=0)
                ensure_queue(self._connection, self._queue)
            channel = self._connection.default_channel
            channel.basic_publish(message, routing_key=self._queue, mandatory=True)
        except BaseException as error:
            self.close(politely=False)  # or a late confirm would pass for the next message's
            if isinstance(error, BROKER_ERRORS):
                raise UnavailableError(explain(error, self._settings)) from None
            raise
