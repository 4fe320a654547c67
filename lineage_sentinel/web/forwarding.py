"""Passes a request from the intake process to the engine's, and the answer back as it comes.

Each has a connection of its own, so a reader who waits at the gate holds up nobody.
"""

import asyncio
from contextlib import closing

from httptools import HttpResponseParser
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from lineage_sentinel.model.errors import UnavailableError

ENGINE_HOST = "127.0.0.1"
# These are about one connection, or are set anew for the next.
_OF_THE_HOP = (b"connection", b"keep-alive", b"transfer-encoding", b"upgrade", b"expect")
_SET_FOR_ENGINE = (*_OF_THE_HOP, b"content-length", b"x-forwarded-proto", b"x-forwarded-for")
_SET_FOR_CLIENT = (*_OF_THE_HOP, b"date", b"server")
_PIECE = 2**16


class Forwarder:
    def __init__(self, port: int) -> None:
        self._port = port

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Raises UnavailableError if no answer has begun."""
        body, answer = await Request(scope, receive).body(), _Answer()
        try:
            reader, writer = await asyncio.open_connection(ENGINE_HOST, self._port)
            with closing(writer):
                writer.write(_head(scope, len(body)) + body)
                client_left = asyncio.ensure_future(receive())
                client_left.add_done_callback(lambda _: writer.close())
                try:
                    while not answer.is_complete and (piece := await reader.read(_PIECE)):
                        for message in answer.read(piece):
                            await send(message)
                finally:
                    client_left.cancel()
        except (OSError, asyncio.CancelledError):  # the second, when the grace at a stop is up
            pass
        if not answer.has_begun:
            raise UnavailableError("the server is stopping")
        if scope["method"] == "HEAD" and not answer.is_complete:
            await send({"type": "http.response.body"})


def _head(scope: Scope, length: int) -> bytes:
    target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
    lines = [b"%s %s HTTP/1.1" % (scope["method"].encode(), target)]
    lines += (b"%s: %s" % pair for pair in scope["headers"] if pair[0] not in _SET_FOR_ENGINE)
    lines.append(b"x-forwarded-proto: " + scope["scheme"].encode())
    lines.append(b"content-length: %d\r\nconnection: close\r\n\r\n" % length)
    return b"\r\n".join(lines)


class _Answer:
    """Turns the engine's bytes into ASGI messages. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self._parser = HttpResponseParser(self)
        self._headers: list[tuple[bytes, bytes]] = []
        self._messages: list[Message] = []
        self.has_begun = self.is_complete = False

    def read(self, piece: bytes) -> list[Message]:
        self._messages = []
        self._parser.feed_data(piece)
        return self._messages

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() not in _SET_FOR_CLIENT:
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self.has_begun, status = True, self._parser.get_status_code()
        start = {"type": "http.response.start", "status": status, "headers": self._headers}
        self._messages.append(start)

    def on_body(self, body: bytes) -> None:
        self._messages.append({"type": "http.response.body", "body": body, "more_body": True})

    def on_message_complete(self) -> None:
        self.is_complete = True
        self._messages.append({"type": "http.response.body"})
