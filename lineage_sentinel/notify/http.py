"""One HTTP call to a service, with its answer sorted into done, retry and refused."""

import logging
import ssl
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx

from lineage_sentinel.notify.deadline import Deadline, watch, within
from lineage_sentinel.notify.receiver import (
    LONGEST_DELIVERY,
    BusyError,
    CallRefusedError,
    NoAnswerError,
    RetryError,
)

TIMEOUT = httpx.Timeout(10, connect=5)
_MOST_ANSWER_BYTES = 2**20
_HEADERS_READ = ("content-type", "retry-after")
DEFAULT_PAUSE = timedelta(seconds=30)

# httpx logs each URL, and a webhook's URL is its secret. Other users of httpx keep their logs.
_calling = ContextVar("calling", default=False)
for _name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(_name).addFilter(lambda _: not _calling.get())


def post(url: str, body: object, headers: dict[str, str] | None = None) -> httpx.Response:
    return call("POST", url, json=body, headers=headers)


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def reach(url: str) -> None:
    """Raises unless the host gives some answer. The URL's own path is never called."""
    parts = urlsplit(url)
    _request("GET", f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/")


def _request(method: str, url: str, **request: Any) -> httpx.Response:
    token = _calling.set(True)
    try:
        with within(LONGEST_DELIVERY) as deadline:
            return _exchange(method, url, deadline, request)
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise CallRefusedError("its url is not an http or https address") from None
    except httpx.TimeoutException as error:
        raise NoAnswerError(f"no answer in time ({type(error).__name__})") from None
    except httpx.HTTPError as error:
        raise RetryError(f"{type(error).__name__}: {error}") from None
    finally:
        _calling.reset(token)


def _exchange(method: str, url: str, deadline: Deadline, request: dict[str, Any]) -> httpx.Response:
    answer, body = None, bytearray()
    try:
        with (
            httpx.Client(timeout=TIMEOUT, verify=_trust()) as client,
            client.stream(method, url, extensions={"trace": _trace}, **request) as answer,
        ):
            for piece in answer.iter_bytes():
                body += piece
                if len(body) > _MOST_ANSWER_BYTES:
                    break
    except httpx.TransportError:
        if not deadline.has_passed:
            raise
        if answer is None or not answer.is_success:  # a success is one without its whole body
            raise NoAnswerError("no whole answer in time") from None
    kept = {name: answer.headers[name] for name in _HEADERS_READ if name in answer.headers}
    return httpx.Response(answer.status_code, headers=kept, content=bytes(body))


def _trace(step: str, details: dict[str, Any]) -> None:
    if step.endswith("connect_tcp.complete"):
        watch(details["return_value"].get_extra_info("socket"))


def call(method: str, url: str, **request: Any) -> httpx.Response:
    response = _request(method, url, **request)
    if response.is_success:
        return response
    status = response.status_code
    answer = f"HTTP {status} {response.text}"
    if status not in (408, 429) and status < 500:
        raise CallRefusedError(answer)
    pause = _retry_after(response.headers.get("Retry-After", ""))
    if pause is not None or status == 429:
        raise BusyError(answer, DEFAULT_PAUSE if pause is None else pause)
    raise RetryError(answer)


def json_object(response: httpx.Response) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(document := response.json(), dict):
            return document
    raise RetryError(f"the answer is not a JSON object: {response.text}")


def url_secrets(url: str) -> list[str]:
    """A secret URL, and the parts of it that an error page might repeat. Longest first."""
    path = url.partition("://")[2].partition("/")[2]
    parts = {url, path, *path.replace("?", "/").replace("&", "/").replace("=", "/").split("/")}
    parts.add(urlsplit(url).password or "")
    parts |= {unquote(part) for part in parts}
    return sorted((part for part in parts if len(part) >= 8), key=len, reverse=True)


def _retry_after(header: str) -> timedelta | datetime | None:
    with suppress(ValueError, OverflowError):
        return timedelta(seconds=float(header))
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(header)
        return until if until.tzinfo else until.replace(tzinfo=UTC)
    return None


@cache
def _trust() -> ssl.SSLContext:
    """Cached, since loading the certificates costs more than a call."""
    return httpx.create_ssl_context()
