"""Bounds the size of each request's body and of all at once, and how long one may take."""

import asyncio
from dataclasses import dataclass, field

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lineage_sentinel.events.limits import MOST_BYTES
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.web.paths import BATCH_PATH, EVENT_PATH, SIGNED_PATHS

SMALL = 64 * 2**10  # a connection buffers this much anyway, so such a body is always let in
MOST_IN_FLIGHT = 2 * MOST_BYTES
MOST_IN_WEBHOOK = 2**20
# In seconds. Too low cuts off a slow network; too high lets a stalled upload keep its memory.
LONGEST_PAUSE, LONGEST_UPLOAD = 10.0, 60.0
GIVES_WAY_AFTER = 2.0  # an upload that has taken this long loses its room to one that needs it
_NO_ROOM = "too many large bodies are arriving at once"


@dataclass
class _Budget:
    each: int
    free: int = 0
    arriving: dict["_Upload", None] = field(default_factory=dict)  # those with a share, in order


class BoundedBodies:
    """It raises where a route reads the body."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        events = _Budget(MOST_BYTES, MOST_IN_FLIGHT)
        # A webhook needs no token, so it must not be able to use up the events' budget.
        webhook = _Budget(MOST_IN_WEBHOOK, 16 * MOST_IN_WEBHOOK)
        self._budgets = {EVENT_PATH: events, BATCH_PATH: events} | dict.fromkeys(
            SIGNED_PATHS, webhook
        )
        self._usual = _Budget(SMALL)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared = next((int(v) for k, v in scope["headers"] if k == b"content-length"), 0)
        upload = _Upload(receive, self._budgets.get(scope["path"], self._usual), declared)
        try:
            await self._app(scope, upload.receive, send)
        finally:
            upload.release()


class _Upload:
    """Only what has arrived counts against the budget: anyone can declare a length."""

    def __init__(self, receive: Receive, budget: _Budget, declared: int) -> None:
        self._receive = receive
        self._budget = budget
        self._declared = declared
        self._received = self._reserved = 0
        self._is_complete = False
        self._waiting: asyncio.Timeout | None = None
        self._now = asyncio.get_running_loop().time
        self._began = self._now()

    async def receive(self) -> Message:
        if self._is_complete:
            return await self._receive()
        self._check_size(self._declared)
        try:
            async with asyncio.timeout_at(self._deadline()) as self._waiting:
                message = await self._receive()
        except TimeoutError:
            raise HTTPException(408, "the body came too slowly", {"Connection": "close"}) from None
        finally:
            self._waiting = None
        self._received += len(message.get("body", b""))
        self._is_complete = not message.get("more_body")
        self._check_size(self._received)
        if self._received > SMALL:
            self._reserve()
        return message

    def release(self) -> None:
        self._budget.free += self._reserved
        self._reserved = 0
        self._budget.arriving.pop(self, None)

    def _deadline(self) -> float:
        """One that is too slow to finish in time is not waited for."""
        share = self._received / self._declared if self._declared else 1
        allowed = min(LONGEST_PAUSE + share * LONGEST_UPLOAD, LONGEST_UPLOAD)
        return min(self._now() + LONGEST_PAUSE, self._began + allowed)

    def _check_size(self, size: int) -> None:
        if size > self._budget.each:
            raise HTTPException(413, f"the body is over {_in_words(self._budget.each)}")

    def _reserve(self) -> None:
        budget, more = self._budget, self._received - self._reserved
        for other in list(budget.arriving) if more > budget.free else ():
            if other is not self and more > budget.free:
                other._give_way()
        if more > budget.free:
            raise UnavailableError(_NO_ROOM)
        budget.free -= more
        budget.arriving[self], self._reserved = None, self._received

    def _give_way(self) -> None:
        is_slow = self._now() - self._began > GIVES_WAY_AFTER
        if is_slow and self._waiting and not self._waiting.expired():
            self._waiting.reschedule(self._now())
            self.release()


def _in_words(size: int) -> str:
    return f"{size // 2**20} MiB" if size >= 2**20 else f"{size // 2**10} KiB"
