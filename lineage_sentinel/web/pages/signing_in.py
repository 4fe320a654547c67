"""Signing in and out."""

import re
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from lineage_sentinel.server.service import Service
from lineage_sentinel.web.access import SESSION_COOKIE, SIGNED_IN_FOR, Keyring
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
