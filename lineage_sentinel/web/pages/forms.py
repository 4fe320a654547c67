"""Posted forms: each carries out a command or signs in, and sends the browser on to a page."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from lineage_sentinel.model.commands import Command
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.access import SESSION_COOKIE, SIGNED_IN_FOR, Keyring
from lineage_sentinel.web.api import UNNAMED_ON_A_PAGE, carry_out
from lineage_sentinel.web.pages.rendering import NAME_COOKIE, NEWS_COOKIE, render, root_of

_LONGEST, _LONGEST_NAME, _LONGEST_NEWS = 2000, 200, 300  # a cookie holds 4,096 bytes
_YEAR = 365 * 86400
# No scheme, no host and no way up: it can only lead to a page of ours.
_OWN_PAGE = re.compile(r"(?:[\w-][\w%-]*+/?)*+(?:\?[!-~]*)?", re.ASCII)
_INCIDENT = re.compile(r"incidents/[^/]+|")
Next = Annotated[str, Query(alias="next")]


class Submission:
    def __init__(self, request: Request, fields: dict[str, str]) -> None:
        self._request = request
        self._fields = fields

    def text(self, name: str, longest: int = _LONGEST) -> str:
        value = self._fields.get(name, "").strip()
        if len(value) > longest:
            raise UsageError(f"`{name}` may have {longest:,} characters at the most")
        return value

    @property
    def by(self) -> str:
        return self.text("by", _LONGEST_NAME) or UNNAMED_ON_A_PAGE

    def carry_out(self, command: Command, then: str) -> Response:
        """The next page shows the engine's answer, and later forms remember the name."""
        news = carry_out(self._request, command)["message"]
        response = RedirectResponse(f"{root_of(self._request)}/{then}", 303)
        response.set_cookie(NEWS_COOKIE, quote(news[:_LONGEST_NEWS], safe=""), 60, httponly=True)
        if name := self.text("by"):
            response.set_cookie(NAME_COOKIE, quote(name, safe=""), _YEAR, httponly=True)
        return response


async def _read(request: Request) -> Submission:
    body = await request.body()
    return Submission(request, dict(parse_qsl(body.decode(errors="replace"))))


Form = Annotated[Submission, Depends(_read)]


def sign_in_pages(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/sign-in")
    def ask(request: Request, page: Next = "", undone: str = "") -> Response:
        if not service.project.tokens:
            return _back_to(page)
        cause = "You were not signed in, so that was not done. Do it again once you are."
        return render(request, "sign_in.html", 200, cause=cause if undone else "")

    @routes.post("/sign-in")
    def sign_in(request: Request, form: Form, page: Next = "") -> Response:
        bearer = Keyring(service.project.tokens).bearer_of_token(form.text("token").encode())
        if bearer is None:
            cause = "That is not one of this server's tokens."
            return render(request, "sign_in.html", 401, cause=cause)
        if not bearer.token.allows("read"):
            return render(request, "sign_in.html", 403, cause="That token may only send events.")
        cookie = bearer.cookie(service.clock())
        return _with_cookie(request, _back_to(page), cookie, int(SIGNED_IN_FOR.total_seconds()))

    @routes.post("/sign-out")
    def sign_out(request: Request) -> Response:
        return _with_cookie(request, RedirectResponse("./sign-in", 303), "", 0)

    return routes


def to_sign_in(request: Request) -> Response:
    page = request.scope["raw_path"].decode("latin-1").removeprefix("/")
    if request.method != "GET":
        form_page = _INCIDENT.match(page)
        query = {"next": form_page[0] if form_page else "", "undone": "1"}
    elif asked := request.scope["query_string"].decode("latin-1"):
        query = {"next": f"{page}?{asked}"}
    else:
        query = {"next": page}
    return RedirectResponse(f"{root_of(request)}/sign-in?{urlencode(query)}", 303)


def _back_to(page: str) -> Response:
    return RedirectResponse(f"./{page if _OWN_PAGE.fullmatch(page) else ''}", 303)


def _with_cookie(request: Request, response: Response, value: str, seconds: int) -> Response:
    # A browser's Origin shows https even where a proxy that ends TLS does not say so.
    schemes = (request.headers.get(name, "") for name in ("origin", "x-forwarded-proto"))
    secure = any(scheme.startswith("https") for scheme in (request.scope["scheme"], *schemes))
    # With no path it works under a proxy's prefix. Strict would leave it off a link in a page.
    response.set_cookie(
        SESSION_COOKIE, value, seconds, path=None, secure=secure, httponly=True, samesite="lax"
    )
    return response
