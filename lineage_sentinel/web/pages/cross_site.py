"""Refuses what another site makes a browser send: to the forms and to the JSON API alike."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from lineage_sentinel.server.service import Service

_READING = ("GET", "HEAD", "OPTIONS")


class SameOriginOnly:
    """Goes by headers that a page cannot forge. A client that is no browser sends neither."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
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
