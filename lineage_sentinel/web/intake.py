"""The two OpenLineage routes. They answer only once the events are durable."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from lineage_sentinel.config.project import Project
from lineage_sentinel.events.limits import OverLimit, UnusableEvent, gunzipped
from lineage_sentinel.events.parse import parse_event, read_batch, rejection
from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Entry, Rejection
from lineage_sentinel.server.appender import Appender
from lineage_sentinel.server.intake_link import Pace

LONGEST_WAIT = 4.0  # seconds, for its turn and the engine; OpenLineage's client waits for five
_SMALL = 256 * 2**10  # a larger body would delay every other request
_Parsed = TypeVar("_Parsed")
# A flood waits for the engine here, so that other teams' events and the gate do not wait behind it
# in the log. These are seconds of its work: too few leave it idle, and too many delay everyone.
MOST_AHEAD, _PIECE = 0.06, 0.02
_PIECE_WAITS = 0.2  # seconds, whatever the engine does
WIDE = 500  # datasets and columns in one event, which may then take the engine up to a second
_LOOK_EVERY = 0.005


class Taker(Protocol):
    project: Project
    appender: Appender


class Intake:
    def __init__(self, service: Taker, pace: Callable[[], Pace] = Pace) -> None:
        self._service = service
        self._pace = pace
        self._line = asyncio.Lock()
        self._last_wide: float = 0  # its position in the log; infinite while it is being logged
        # Unpacked and parsed, a body takes many times its size. So large ones take turns.
        self._turn = asyncio.Lock()

    async def event(self, request: Request) -> Response:
        event, latest = await self._read(request, self._parse_event)
        await self._log([event], latest)
        return Response()

    async def batch(self, request: Request) -> Response:
        results, latest = await self._read(request, self._parse_batch)
        await self._log([read for read in results if isinstance(read, Event)], latest)
        await self._reject([read for read in results if isinstance(read, Rejection)])
        return JSONResponse(_answer_to_batch(results))

    async def _read(
        self, request: Request, parse: Callable[[bytes], Awaitable[_Parsed]]
    ) -> tuple[_Parsed, float]:
        """What the body holds, and until when that may wait for the engine."""
        is_packed, body = _is_gzip(request), b""
        try:
            sent = await _body(request)
            latest = time.monotonic() + LONGEST_WAIT
            if (small := _if_small(sent, is_packed)) is not None:
                return await parse(body := small), latest
            await self._await_turn()
            try:
                body = await run_in_threadpool(gunzipped, sent) if is_packed else sent
                return await parse(body), latest
            finally:
                self._turn.release()
        except UnusableEvent as error:
            status, cause = 413 if isinstance(error, OverLimit) else 400, str(error)
        except HTTPException as error:
            if error.status_code != 413:
                raise
            status, cause = 413, error.detail
        # Outside the `except`, so that the traceback and all that it refers to are freed.
        body = body[:_SMALL]
        origin = f"POST {request.scope['path']}"
        await self._reject([await run_in_threadpool(rejection, body, origin, cause)])
        raise HTTPException(status, cause)

    async def _await_turn(self) -> None:
        try:
            async with asyncio.timeout(LONGEST_WAIT):
                await self._turn.acquire()
        except TimeoutError:
            raise UnavailableError("too many large bodies are waiting to be read") from None

    async def _parse_event(self, body: bytes) -> Event:
        parse = partial(parse_event, body, self._service.project.rules.keep_sql)
        return parse() if len(body) <= _SMALL else await run_in_threadpool(parse)

    async def _parse_batch(self, body: bytes) -> list[Event | Rejection]:
        return await run_in_threadpool(read_batch, body, self._service.project.rules.keep_sql)

    async def _reject(self, rejections: list[Rejection]) -> None:
        if rejections:
            await run_in_threadpool(self._service.appender.take, rejections)

    async def _log(self, events: list[Event], latest: float) -> None:
        """A piece at a time, at the engine's pace. Whatever is left at `latest` goes in at once."""
        while events:
            log_piece = self._log_wide if _is_wide(events[0]) else self._log_piece
            del events[: len(await log_piece(events, latest))]

    async def _log_wide(self, events: list[Event], latest: float) -> list[Entry | None]:
        """It waits outside the line, so that other events pass, and wait for one at the most."""
        while self._pace().applied < self._last_wide and time.monotonic() < latest:
            await asyncio.sleep(_LOOK_EVERY)
        self._last_wide = math.inf
        try:
            return await self._log_piece(events, latest)
        finally:
            self._last_wide = self._pace().newest

    async def _log_piece(self, events: list[Event], latest: float) -> list[Entry | None]:
        await self._await_engine(min(time.monotonic() + _PIECE_WAITS, latest))
        size = self._piece_size(events) if time.monotonic() < latest else len(events)
        return await asyncio.wrap_future(self._service.appender.append(events[:size]))

    def _piece_size(self, events: list[Event]) -> int:
        """A wide event begins a piece."""
        each = self._pace().seconds_each
        most = min(math.ceil(_PIECE / each), len(events)) if each else len(events)
        return next((place for place in range(1, most) if _is_wide(events[place])), most)

    async def _await_engine(self, until: float) -> None:
        """In the order of arrival, so that only the first in line has to keep looking."""
        if self._pace().seconds > MOST_AHEAD or self._line.locked():
            async with self._line:
                while self._pace().seconds > MOST_AHEAD and time.monotonic() < until:
                    await asyncio.sleep(_LOOK_EVERY)


def _answer_to_batch(results: list[Event | Rejection]) -> dict[str, object]:
    failed = [
        {"index": index, "reason": read.reason, "retriable": False}
        for index, read in enumerate(results)
        if isinstance(read, Rejection)
    ]
    summary = {
        "received": len(results),
        "successful": len(results) - len(failed),
        "failed": len(failed),
        "retriable": 0,
        "non_retriable": len(failed),
    }
    status = "partial_success" if failed else "success"
    return {"status": status, "summary": summary, "failed_events": failed}


def _is_wide(event: Event) -> bool:
    return sum(1 + len(ref.columns) for ref in (*event.inputs, *event.outputs)) > WIDE


def _is_gzip(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise HTTPException(415, "the Content-Encoding must be gzip, or none")
    return encoding.endswith("gzip")


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
    except asyncio.CancelledError:  # uvicorn's grace at a stop is up
        raise UnavailableError("the server is stopping") from None
    return bytes(body)


def _if_small(body: bytes, is_packed: bool) -> bytes | None:
    """The body unpacked, if that is small."""
    if len(body) <= _SMALL:
        with suppress(OverLimit):
            return gunzipped(body, _SMALL) if is_packed else body
    return None
