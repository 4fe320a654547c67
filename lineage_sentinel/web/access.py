"""Who may use which route, by bearer token or sign-in cookie, and from which site."""

import hashlib
import hmac
import ipaddress
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from lineage_sentinel.clock import Clock
from lineage_sentinel.config.project import Project, Right, Token, Tokens
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import EPOCH, MINUTE
from lineage_sentinel.web.paths import BATCH_PATH, EVENT_PATH, SIGNED_PATHS

# Too low asks on-call to sign in at night; too high helps a thief.
SIGNED_IN_FOR = timedelta(days=7)
logger = logging.getLogger(__name__)

SESSION_COOKIE = "sentinel_session"
_NEEDS: dict[tuple[str, str], Right | None] = {
    ("POST", EVENT_PATH): "send",
    ("POST", BATCH_PATH): "send",
    **{("POST", path): None for path in SIGNED_PATHS},
    ("GET", "/healthz"): None,
    ("GET", "/readyz"): None,
    ("GET", "/style.css"): None,
    ("GET", "/icon.svg"): None,
    ("GET", "/sign-in"): None,
    ("POST", "/sign-in"): None,
    ("POST", "/sign-out"): None,
}
_Refuse = Callable[[Request, HTTPException], Awaitable[Response]]
_READING = ("GET", "HEAD", "OPTIONS")
# How a container calls its host. Nobody can register these names, or those under localhost.
_CONTAINERS_HOST = ("host.docker.internal", "host.containers.internal")


class Guarded(Protocol):
    project: Project
    clock: Clock


class Bearer(NamedTuple):
    name: str
    token: Token

    @property
    def secret(self) -> bytes:
        return self.token.token.get_secret_value().encode()

    def cookie(self, now: datetime) -> str:
        """Signed with the token: every server can check it, and it is void without that token."""
        lapses = str(int((now + SIGNED_IN_FOR).timestamp()))
        return f"{lapses}.{self.signature(lapses)}"

    def signature(self, lapses: str) -> str:
        return hmac.digest(self.secret, f"sign-in {self.name} {lapses}".encode(), "sha256").hex()


class Keyring:
    """Finds whose a token or a cookie is, in a time that gives no token away."""

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        bearers = [Bearer(name, token) for name, token in tokens.items()]
        # Digests are all of one length, so not even a token's length shows.
        self._digests = [(hashlib.sha256(bearer.secret).digest(), bearer) for bearer in bearers]
        self._readers = [bearer for bearer in bearers if bearer.token.allows("read")]

    def bearer_of_token(self, given: bytes) -> Bearer | None:
        digest = hashlib.sha256(given).digest()
        found = [bearer for known, bearer in self._digests if hmac.compare_digest(known, digest)]
        return found[0] if found else None

    def bearer_of_cookie(self, cookie: str, now: datetime) -> Bearer | None:
        if not cookie.isascii():
            return None
        lapses, _, signed = cookie.partition(".")
        signatures = ((reader, reader.signature(lapses)) for reader in self._readers)
        found = [reader for reader, own in signatures if hmac.compare_digest(own, signed)]
        if found and lapses.isdigit() and now.timestamp() < float(lapses):
            return found[0]
        return None


def check_exposure(host: str, project: Project, unguarded: bool) -> None:
    """Raises UsageError if other machines could use the server with no token."""
    if not (project.tokens or unguarded or is_loopback(host)):
        raise UsageError(
            f"on {host or 'every address'} and with no `tokens` in sentinel.yml, anyone who can "
            "reach the server could silence its pages: add tokens, or pass --no-tokens"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"  # what any other name stands for can change


@lru_cache(maxsize=16)
def _is_own_name(host_header: str, own_url: str | None) -> bool:
    """Any other name may be a web page's own, which it has pointed at this machine."""
    try:
        name = (urlsplit(f"//{host_header}").hostname or "").removesuffix(".")
    except ValueError:
        return False
    is_local = is_loopback(name) or name.endswith(".localhost") or name in _CONTAINERS_HOST
    return is_local or name == urlsplit(own_url or "").hostname


class Guard:
    """A route that `_NEEDS` does not name needs `read`, or `operate` to change things.

    Also sets `operator` and `may_operate` in each request's state.
    """

    def __init__(self, app: ASGIApp, service: Guarded, refuse: _Refuse, is_local: bool) -> None:
        """`is_local` says that with no tokens, only this machine is meant to reach the server."""
        self._app = app
        self._is_local = is_local
        self._service = service
        self._refuse = refuse
        self._keyring = Keyring({})
        self._warned_at = EPOCH

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (tokens := self._service.project.tokens) is not self._keyring.tokens:
            self._keyring = Keyring(tokens)
        bearer = self._bearer(scope) if tokens else None
        state = scope.setdefault("state", {})
        state["operator"] = bearer.name if bearer else None
        state["may_operate"] = bearer.token.allows("operate") if bearer else not tokens
        answer = self._app
        if tokens and scope["type"] == "http":
            method = scope["method"]
            usual: Right = "read" if method in ("GET", "HEAD") else "operate"
            needed = _NEEDS.get((method, scope["path"]), usual)
            if needed and not (bearer and bearer.token.allows(needed)):
                request = Request(scope)
                answer = await self._refuse(request, self._refusal(request, bearer, needed))
        elif tokens and scope["type"] == "websocket":
            answer = WebSocketClose()
        elif self._is_local and (host := self._foreign_host(scope)):
            request = Request(scope)
            cause = f"this server is not called {host[:100]!r}; if it is, set `url` in sentinel.yml"
            refusal = self._logged(request, HTTPException(403, cause))
            answer = await self._refuse(request, refusal)
        await answer(scope, receive, send)

    def _foreign_host(self, scope: Scope) -> str | None:
        """A browser always names the host. PagerDuty and Slack have a signature instead."""
        host, url = Headers(scope=scope).get("host"), self._service.project.rules.url
        if not host or scope["path"] in SIGNED_PATHS or _is_own_name(host, url):
            return None
        return host

    def _bearer(self, scope: Scope) -> Bearer | None:
        for name, value in scope["headers"]:
            # Any other scheme is meant for a proxy in front.
            if name == b"authorization" and value[:7].lower() == b"bearer ":
                if bearer := self._keyring.bearer_of_token(value[7:].strip()):
                    return bearer
                break
        cookie = HTTPConnection(scope).cookies.get(SESSION_COOKIE, "")
        return self._keyring.bearer_of_cookie(cookie, self._service.clock())

    def _refusal(self, request: Request, bearer: Bearer | None, needed: Right) -> HTTPException:
        if bearer:
            error = HTTPException(403, f"the token {bearer.name!r} may not {needed}")
        else:
            cause = f"this needs a token that may {needed}, sent as `Authorization: Bearer TOKEN`"
            error = HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        return self._logged(request, error)

    def _logged(self, request: Request, error: HTTPException) -> HTTPException:
        """OpenLineage's clients drop a refused event and carry on, so nobody else will say it."""
        is_event = request.scope["path"] in (EVENT_PATH, BATCH_PATH) and request.method == "POST"
        if is_event and (now := self._service.clock()) - self._warned_at >= MINUTE:
            self._warned_at = now
            sender = request.client.host if request.client else "an unknown address"
            logger.warning("refusing events from %s: %s", sender, error.detail)
        return error


class SameOriginOnly:
    """Refuses changes that another site makes a browser send, by headers that it cannot forge."""

    def __init__(self, app: ASGIApp, service: Guarded) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope.get("method", "GET") not in _READING and self._is_foreign(Headers(scope=scope)):
            cause = "this request came from another site; if it did not, set `url` in sentinel.yml"
            answer = JSONResponse({"error": cause}, 403)
        await answer(scope, receive, send)

    def _is_foreign(self, headers: Headers) -> bool:
        if site := headers.get("sec-fetch-site"):
            return site not in ("same-origin", "none")
        # Over plain HTTP, browsers say only where the request comes from.
        if (origin := headers.get("origin")) is None:
            return False
        host = origin.lower().partition("://")[2]
        public_host = urlsplit(self._service.project.rules.url or "").netloc.lower()
        return not host or host not in (headers.get("host", "").lower(), public_host)
