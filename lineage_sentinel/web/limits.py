"""Bounds the size of each request's headers and body, and how long they may take to arrive."""

import asyncio
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from lineage_sentinel.events.limits import MOST_BYTES
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.web import pagerduty
from lineage_sentinel.web.intake import BATCH_PATH, EVENT_PATH

SMALL = 64 * 2**10  # a connection buffers this much anyway, so such a body is always let in
MOST_IN_FLIGHT = 2 * MOST_BYTES
# In seconds. Too low cuts off a slow network; too high lets a stalled upload keep others out.
LONGEST_PAUSE, LONGEST_UPLOAD = 10.0, 60.0
MOST_HEADER_BYTES = 64 * 2**10
# In seconds. Too low cuts off a slow network; too high lets silent clients use up the sockets.
LONGEST_HEADERS = 60.0


@dataclass
class _Budget:
    each: int
    free: int = 0


class BoundedBodies:
    """Also bounds the bytes of all bodies at once. It raises where a route reads the body."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        events = _Budget(MOST_BYTES, MOST_IN_FLIGHT)
        # The webhook needs no token, so it must not be able to use up the events' budget.
        webhook = _Budget(pagerduty.MOST_BYTES, 16 * pagerduty.MOST_BYTES)
        self._budgets = {EVENT_PATH: events, BATCH_PATH: events, pagerduty.WEBHOOK_PATH: webhook}
        self._usual = _Budget(SMALL)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method", "GET") == "GET":
            return await self._app(scope, receive, send)
        declared = next((int(v) for k, v in scope["headers"] if k == b"content-length"), 0)
        upload = _Upload(receive, self._budgets.get(scope["path"], self._usual), declared)
        try:
            await self._app(scope, upload.receive, send)
        finally:
            upload.release()


class _Upload:
    def __init__(self, receive: Receive, budget: _Budget, declared: int) -> None:
        self._receive = receive
        self._budget = budget
        self._declared = declared
        self._received = self._reserved = 0
        self._complete = False
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + LONGEST_UPLOAD

    async def receive(self) -> Message:
        if self._complete:
            return await self._receive()
        self._reserve(self._declared)  # all at once, so that whatever is let in can finish
        try:
            async with asyncio.timeout_at(min(self._now() + LONGEST_PAUSE, self._deadline)):
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, "the body came too slowly", {"Connection": "close"}) from None
        self._received += len(message.get("body", b""))
        self._reserve(self._received)
        self._complete = not message.get("more_body")
        return message

    def release(self) -> None:
        self._budget.free += self._reserved

    def _reserve(self, size: int) -> None:
        if size <= SMALL or size <= self._reserved:
            return
        budget = self._budget
        if size > budget.each:
            raise HTTPException(413, f"the body is over {_in_words(budget.each)}")
        if size - self._reserved > budget.free:
            raise UnavailableError("too many large bodies are arriving at once")
        budget.free -= size - self._reserved
        self._reserved = size


def _in_words(size: int) -> str:
    return f"{size // 2**20} MiB" if size >= 2**20 else f"{size // 2**10} KiB"


class BoundedHeaders(HttpToolsProtocol):
    """By itself, Uvicorn would gather and await a request's headers without end."""

    _gathered = 0
    _giving_up: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over {MOST_HEADER_BYTES // 2**10} KiB.")
        elif self.cycle is None or self.cycle.response_complete:
            self._await_headers()

    def on_headers_complete(self) -> None:
        self._gathered = 0
        self._stop_waiting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)

    def _await_headers(self) -> None:
        if self._giving_up is None:
            self._giving_up = self.loop.call_later(LONGEST_HEADERS, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._giving_up is not None:
            self._giving_up.cancel()
            self._giving_up = None
