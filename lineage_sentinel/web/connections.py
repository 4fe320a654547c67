"""Bounds how many connections are open, and each request's headers in size and in time."""

import asyncio
import resource
from weakref import WeakKeyDictionary

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.server import ServerState

MOST_HEADER_BYTES = 64 * 2**10
# In seconds. Too low cuts off a slow network; too high lets silent clients use up the sockets.
LONGEST_HEADERS = 60.0
_MOST_CONNECTIONS = 5_000
_OTHER_FILES = 200  # the store, the brokers, the receivers, and connections yet to be counted
_FULL = (
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\n"
    b"content-type: application/json\r\ncontent-length: 42\r\n\r\n"
    b'{"error": "too many connections are busy"}'
)
# By server, its connections in the order in which they last began a request, or were made.
_BY_AGE: WeakKeyDictionary[ServerState, dict["BoundedConnection", None]] = WeakKeyDictionary()


def most_connections() -> int:
    """A request that is forwarded takes two files."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    allowed = _MOST_CONNECTIONS if files < 0 else (files - _OTHER_FILES) // 2
    return max(min(allowed, _MOST_CONNECTIONS), 16)


class BoundedConnection(HttpToolsProtocol):
    """By itself, Uvicorn would take connections, and gather and await headers, without end."""

    _gathered = 0  # bytes since the last part of a request that was whole
    _giving_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._by_age = _BY_AGE.setdefault(self.server_state, {})
        if len(self._by_age) >= most_connections() and not self._make_room():
            transport.write(_FULL)
            transport.close()
            return
        self._by_age[self] = None
        self._await_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        self._by_age.pop(self, None)
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MOST_HEADER_BYTES:
            self._refuse_headers()
        elif self.cycle is None or self.cycle.response_complete:
            self._await_headers()

    def on_headers_complete(self) -> None:
        self._gathered = 0
        self._stop_waiting()
        size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
        if size > MOST_HEADER_BYTES:
            self._refuse_headers()
        if not self.transport.is_closing():
            self._by_age[self] = self._by_age.pop(self, None)
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        if not self.transport.is_closing():
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.transport.is_closing():
            super().on_message_complete()

    def _refuse_headers(self) -> None:
        if not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MOST_HEADER_BYTES // 2**10} KiB.")

    def _make_room(self) -> bool:
        """Closes the oldest connection that is idle, or is slow to send its request."""
        for other in self._by_age:
            if other.cycle is None or other.cycle.response_complete or other.cycle.more_body:
                del self._by_age[other]
                other.transport.abort()
                return True
        return False

    def _await_headers(self) -> None:
        if self._giving_up is None:
            self._giving_up = self.loop.call_later(LONGEST_HEADERS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._giving_up is not None:
            self._giving_up.cancel()
            self._giving_up = None
