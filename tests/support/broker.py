"""The RabbitMQ that tests use, and a relay through which a service can be made to vanish.

A test file gets the fixture with `from tests.support.broker import broker as broker`.
"""

import os
import socket
import threading
import uuid
from contextlib import suppress
from urllib.parse import urlsplit

import kombu
import pytest

AMQP = os.environ.get("TEST_AMQP_URL", "amqp://guest:guest@127.0.0.1:5672//")
_PORTS = {"amqp": 5672, "postgresql": 5432}


class Broker:
    def __init__(self, connection):
        self.url = AMQP
        self.connection = connection
        self.queue = f"sentinel-test-{uuid.uuid4().hex[:12]}"
        self.registered = {self.queue, f"{self.queue}.dead"}

    def register(self, *names):
        """These queues are deleted after the test, as `queue` and its dead letters are."""
        self.registered.update(names)

    def declare(self, name=None, **arguments):
        self.register(name or self.queue)
        with self.connection.channel() as channel:
            channel.queue_declare(
                name or self.queue, durable=True, auto_delete=False, arguments=arguments
            )

    def waiting(self, name=None):
        """How many messages no consumer holds. None if there is no such queue."""
        channel = self.connection.channel()
        try:
            return channel.queue_declare(name or self.queue, passive=True).message_count
        except self.connection.channel_errors:
            return None
        finally:
            channel.close()


@pytest.fixture
def broker():
    with kombu.Connection(AMQP, transport_options={"confirm_publish": True}) as connection:
        try:
            connection.connect()
        except (OSError, kombu.exceptions.OperationalError):
            pytest.skip(f"no RabbitMQ at {connection.host}")
        made = Broker(connection)
        yield made
        with connection.channel() as channel:
            for name in made.registered:
                channel.queue_delete(name)


class Relay:
    """Passes TCP on to the host of a URL. `.url` is that URL, by way of the relay."""

    def __init__(self, url=AMQP):
        parts = urlsplit(url)
        self._target = (parts.hostname, parts.port or _PORTS[parts.scheme.partition("+")[0]])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        user, at, _ = parts.netloc.rpartition("@")
        self.url = parts._replace(netloc=f"{user}{at}127.0.0.1:{self.port}").geturl()
        self._lock = threading.Lock()
        self._sockets = []
        self._silenced = set()
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        _close(self._listener)

    def cut(self):
        """Ends every connection, and each new one at once."""
        with self._lock:
            self._is_cut = True
            while self._sockets:
                _close(self._sockets.pop())
        self._flowing.set()

    def freeze(self):
        """Connections stay open, and nothing gets through."""
        self._flowing.clear()

    def silence(self):
        """The connections that are open stay so, and lose all that is sent. New ones work."""
        with self._lock:
            self._silenced.update(self._sockets)

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            with self._lock:
                try:
                    if self._is_cut:
                        raise ConnectionRefusedError
                    far = socket.create_connection(self._target)
                except OSError:
                    _close(near)
                    continue
                self._sockets += (near, far)
            for source, sink in ((near, far), (far, near)):
                threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self._flowing.wait()
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            _close(source)
            _close(sink)


def _close(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)  # wakes a thread that is reading from it
    one.close()
