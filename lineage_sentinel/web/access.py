"""Who may use which route. What is not named here needs `read`, or `operate` to change things."""

import ipaddress
import logging
from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from lineage_sentinel.config.project import Project, Right
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.time import EPOCH, MINUTE
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.intake import BATCH_PATH, EVENT_PATH
from lineage_sentinel.web.keyring import Holder, Keyring
from lineage_sentinel.web.pagerduty import WEBHOOK_PATH

logger = logging.getLogger(__name__)

SESSION_COOKIE = "sentinel_session"
_NEEDS: dict[tuple[str, str], Right | None] = {
    ("POST", EVENT_PATH): "send",
    ("POST", BATCH_PATH): "send",
    ("POST", WEBHOOK_PATH): None,  # it checks PagerDuty's signature
    ("GET", "/healthz"): None,
    ("GET", "/readyz"): None,
    ("GET", "/style.css"): None,
    ("GET", "/icon.svg"): None,
    ("GET", "/sign-in"): None,
    ("POST", "/sign-in"): None,
    ("POST", "/sign-out"): None,
}


def check_exposure(host: str, project: Project, unguarded: bool) -> None:
    """Raises UsageError if other machines could use the server with no token."""
    if not (project.tokens or unguarded or _is_loopback(host)):
        raise UsageError(
            f"on {host or 'every address'} and with no `tokens` in sentinel.yml, anyone who can "
            "reach the server could silence its pages: add tokens, or pass --no-tokens"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"  # what any other name stands for can change


class Guard:
    """Also sets `operator` and `may_operate` in each request's state."""

    def __init__(
        self, app: ASGIApp, service: Service, refuse: Callable[[Request, HTTPException], Response]
    ) -> None:
        self._app = app
        self._service = service
        self._refuse = refuse
        self._keyring = Keyring({})
        self._warned_at = EPOCH

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (tokens := self._service.project.tokens) is not self._keyring.tokens:
            self._keyring = Keyring(tokens)
        holder = self._holder(scope) if tokens else None
        state = scope.setdefault("state", {})
        state["operator"] = holder.name if holder else None
        state["may_operate"] = holder.token.allows("operate") if holder else not tokens
        answer = self._app
        if tokens and scope["type"] == "http":
            method = scope["method"]
            usual: Right = "read" if method in ("GET", "HEAD") else "operate"
            needed = _NEEDS.get((method, scope["path"]), usual)
            if needed and not (holder and holder.token.allows(needed)):
                answer = self._refusal(Request(scope), holder, needed)
        elif tokens and scope["type"] == "websocket":
            answer = WebSocketClose()
        await answer(scope, receive, send)

    def _holder(self, scope: Scope) -> Holder | None:
        for name, value in scope["headers"]:
            # Any other scheme is meant for a proxy in front.
            if name == b"authorization" and value[:7].lower() == b"bearer ":
                if holder := self._keyring.holder_of_token(value[7:].strip()):
                    return holder
                break
        cookie = HTTPConnection(scope).cookies.get(SESSION_COOKIE, "")
        return self._keyring.holder_of_cookie(cookie, self._service.clock())

    def _refusal(self, request: Request, holder: Holder | None, needed: Right) -> Response:
        if holder:
            error = HTTPException(403, f"the token {holder.name!r} may not {needed}")
        else:
            cause = f"this needs a token that may {needed}, sent as `Authorization: Bearer TOKEN`"
            error = HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        # OpenLineage's clients drop a refused event and carry on, so nobody else will say it.
        if needed == "send" and (now := self._service.clock()) - self._warned_at >= MINUTE:
            self._warned_at = now
            sender = request.client.host if request.client else "an unknown address"
            logger.warning("refusing events from %s: %s", sender, error.detail)
        return self._refuse(request, error)
