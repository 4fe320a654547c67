"""Trades a token for a cookie, and goes back to the page that was asked for."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from lineage_sentinel.server.service import Service
from lineage_sentinel.web.access import SESSION_COOKIE
from lineage_sentinel.web.keyring import SIGNED_IN_FOR, Keyring
from lineage_sentinel.web.pages.forms import Form
from lineage_sentinel.web.pages.rendering import render, root_of

# No scheme, no host and no way up: it can only lead to a page of ours.
_OWN_PAGE = re.compile(r"(?:[\w-][\w%-]*+/?)*+(?:\?[!-~]*)?", re.ASCII)
_INCIDENT = re.compile(r"incidents/[^/]+|")
Next = Annotated[str, Query(alias="next")]


def sign_in_pages(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/sign-in")
    def ask(request: Request, page: Next = "", undone: str = "") -> Response:
        if not service.project.tokens:
            return _back_to(page)
        cause = "You were not signed in, so that was not done. Do it again once you are."
        return _form(request, 200, cause if undone else "")

    @routes.post("/sign-in")
    def sign_in(request: Request, form: Form, page: Next = "") -> Response:
        holder = Keyring(service.project.tokens).holder_of_token(form.text("token").encode())
        if holder is None:
            return _form(request, 401, "That is not one of this server's tokens.")
        if not holder.token.allows("read"):
            return _form(request, 403, "That token may only send events.")
        cookie = holder.cookie(service.clock())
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


def _form(request: Request, status: int, cause: str) -> Response:
    return render(request, "sign_in.html", status, cause=cause)


def _back_to(page: str) -> Response:
    return RedirectResponse(f"./{page if _OWN_PAGE.fullmatch(page) else ''}", 303)


def _with_cookie(request: Request, response: Response, value: str, seconds: int) -> Response:
    # A browser's Origin shows https even where a proxy that ends TLS does not say so.
    signs = (request.headers.get(name, "") for name in ("origin", "x-forwarded-proto"))
    secure = any(sign.startswith("https") for sign in (request.scope["scheme"], *signs))
    # With no path it holds under a proxy's prefix. Strict would leave it off a link in a page.
    response.set_cookie(
        SESSION_COOKIE, value, seconds, path=None, secure=secure, httponly=True, samesite="lax"
    )
    return response
