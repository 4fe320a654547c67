"""Who may use which route, by bearer token or sign-in cookie, and from which site."""

import logging
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Protocol
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from lineage_sentinel.clock import Clock
from lineage_sentinel.config.access import Right, is_loopback
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.time import EPOCH, MINUTE
from lineage_sentinel.server.asker import ASKERS_TEAMS
from lineage_sentinel.store.sessions import Sessions
from lineage_sentinel.web.identity import (
    ANYBODY,
    NOBODY,
    SESSION_COOKIE,
    Identity,
    Keyring,
    identity_of,
)
from lineage_sentinel.web.paths import BATCH_PATH, EVENT_PATH, SIGNED_PATHS
from lineage_sentinel.web.refusals import STORE_IS_DOWN, as_http

logger = logging.getLogger(__name__)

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
    ("GET", "/company-sign-in"): None,
    ("GET", "/signed-in"): None,
}
_ABOUT_EVERY_TEAM = ("/metrics",)
_Refuse = Callable[[Request, HTTPException], Awaitable[Response]]
_READING = ("GET", "HEAD", "OPTIONS")
# How a container calls its host. Nobody can register these names, or those under localhost.
_CONTAINERS_HOST = ("host.docker.internal", "host.containers.internal")


class Guarded(Protocol):
    project: Project
    clock: Clock


def check_exposure(host: str, project: Project, unguarded: bool) -> None:
    """Raises UsageError if other machines could use the server with no token."""
    if not (project.is_guarded or unguarded or is_loopback(host)):
        raise UsageError(
            f"on {host or 'every address'} and with no `tokens` in sentinel.yml, anyone who can "
            "reach the server could silence its pages: add tokens, or pass --no-tokens"
        )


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

    Also sets `identity` in each request's state, and limits its views to that one's teams.
    """

    def __init__(
        self,
        app: ASGIApp,
        service: Guarded,
        refuse: _Refuse,
        is_local: bool,
        sessions: Sessions | None = None,
    ) -> None:
        """`is_local` says that with no tokens, only this machine is meant to reach the server."""
        self._app = app
        self._is_local = is_local
        self._service = service
        self._refuse = refuse
        self._sessions = sessions
        self._keyring = Keyring({})
        self._warned_at = EPOCH

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        project, answer = self._service.project, self._app
        state = scope.setdefault("state", {})
        state["identity"] = NOBODY if project.is_guarded else ANYBODY
        try:
            if project.is_guarded and scope["type"] == "websocket":
                answer = WebSocketClose()
            elif project.is_guarded and scope["type"] == "http":
                await self._admit(scope, project)
            elif self._is_local:
                self._check_host(scope)
        except (HTTPException, UnavailableError) as error:
            request = Request(scope)
            answer = await self._refuse(request, self._logged(request, as_http(error)))
        before = ASKERS_TEAMS.set(state["identity"].teams_for("read"))
        try:
            await answer(scope, receive, send)
        finally:
            ASKERS_TEAMS.reset(before)

    async def _admit(self, scope: Scope, project: Project) -> None:
        method, path = scope["method"], scope["path"]
        usual: Right = "read" if method in ("GET", "HEAD") else "operate"
        if (needed := _NEEDS.get((method, path), usual)) is None:
            return
        identity = self._by_token(scope, project) or await self._by_cookie(scope, project)
        scope["state"]["identity"], teams = identity, identity.teams_for(needed)
        if not identity.grants:
            cause = f"this needs a token that may {needed}, sent as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        if not teams:
            raise HTTPException(403, f"{identity.name!r} may not {needed}")
        if teams.is_limited and path in _ABOUT_EVERY_TEAM:
            raise HTTPException(403, f"this is about every team, and you may see only {teams}")

    def _check_host(self, scope: Scope) -> None:
        """A browser always names the host. PagerDuty and Slack have a signature instead."""
        host, url = Headers(scope=scope).get("host"), self._service.project.rules.url
        if host and scope["path"] not in SIGNED_PATHS and not _is_own_name(host, url):
            cause = f"this server is not called {host[:100]!r}; if it is, set `url` in sentinel.yml"
            raise HTTPException(403, cause)

    def _by_token(self, scope: Scope, project: Project) -> Identity | None:
        if project.tokens is not self._keyring.tokens:
            self._keyring = Keyring(project.tokens)
        for header, value in scope["headers"]:
            # Any other scheme is meant for a proxy in front.
            if header == b"authorization" and value[:7].lower() == b"bearer ":
                name = self._keyring.name_of(value[7:].strip())
                return Identity(name, (project.tokens[name],)) if name else None
        return None

    async def _by_cookie(self, scope: Scope, project: Project) -> Identity:
        cookie = HTTPConnection(scope).cookies.get(SESSION_COOKIE)
        if not cookie or self._sessions is None:
            return NOBODY
        try:
            session = await run_in_threadpool(self._sessions.find, cookie, self._service.clock())
        except UnavailableError:
            raise UnavailableError(STORE_IS_DOWN) from None
        return identity_of(cookie, session, project) if session else NOBODY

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


class NeverCached:
    """Or the Back button would show a team's data after signing out, or a state long past."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-store")
            await send(message)

        await self._app(scope, receive, send_uncached)
