"""Signing in, with a token or at the company's provider, and out."""

import logging
import re
import secrets
from datetime import timedelta
from typing import Annotated
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.concurrency import run_in_threadpool

from lineage_sentinel.config.access import SignIn
from lineage_sentinel.model.errors import NotFoundError, UnavailableError
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.sessions import Session, Sessions
from lineage_sentinel.web.identity import (
    SESSION_COOKIE,
    Keyring,
    company_session,
    grants_of,
    token_session,
)
from lineage_sentinel.web.openid import Attempt, Person, Provider
from lineage_sentinel.web.pages.forms import OWN_PAGE, Form
from lineage_sentinel.web.pages.rendering import address_of, render, root_of
from lineage_sentinel.web.refusals import STORE_IS_DOWN

logger = logging.getLogger(__name__)
# Too low asks on-call to find a token at night; too high helps a thief.
TOKEN_SESSION_LASTS = timedelta(days=7)
_ATTEMPT_LASTS = timedelta(minutes=15)
_ATTEMPT_COOKIE = "sentinel_attempt_{}"  # by its state, so that two tabs can sign in at once
_LONGEST_LINK = 1_000  # it has to fit in that cookie
_INCIDENT = re.compile(r"incidents/[^/?]+|")
Next = Annotated[str, Query(alias="next")]


def sign_in_pages(service: Service) -> APIRouter:
    routes, door = APIRouter(), _Door(service)
    routes.get("/sign-in")(door.ask)
    routes.post("/sign-in")(door.sign_in_with_token)
    routes.get("/company-sign-in")(door.send_to_provider)
    routes.get("/signed-in")(door.back_from_provider)
    routes.post("/sign-out")(door.sign_out)
    return routes


class _Door:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._sessions = Sessions(service.database)

    def ask(self, request: Request, page: Next = "", undone: str = "") -> Response:
        if not self._service.project.is_guarded:
            return _back_to(page)
        cause = "You were not signed in, so that was not done. Do it again once you are."
        return self._page(request, 200, page, cause if undone else "")

    def sign_in_with_token(self, request: Request, form: Form, page: Next = "") -> Response:
        tokens = self._service.project.tokens
        name = Keyring(tokens).name_of(form.text("token").encode())
        if name is None:
            return self._page(request, 401, page, "That is not one of this server's tokens.")
        if not tokens[name].teams_for("read"):
            return self._page(request, 403, page, "That token may only send events.")
        cookie = secrets.token_urlsafe()
        session = token_session(cookie, name, tokens[name])
        return self._let_in(request, cookie, session, TOKEN_SESSION_LASTS, page)

    async def send_to_provider(self, request: Request, page: Next = "") -> Response:
        try:
            address, attempt = await Provider(*self._company()).begin()
        except UnavailableError as error:
            return self._page(request, 503, page, str(error))
        kept = urlencode({**attempt._asdict(), "next": page if len(page) < _LONGEST_LINK else ""})
        response = RedirectResponse(address, 303)
        _set_cookie(request, response, _ATTEMPT_COOKIE.format(attempt.state), kept, _ATTEMPT_LASTS)
        return response

    async def back_from_provider(
        self, request: Request, state: str = "", code: str = "", error: str = ""
    ) -> Response:
        (settings, own_url), name = self._company(), _ATTEMPT_COOKIE.format(state)
        kept = dict(parse_qsl(request.cookies.get(name, "")))
        if not kept.keys() >= set(Attempt._fields) or kept["state"] != state:
            cause = f"That sign-in took too long, or did not begin in this browser at {own_url}."
            return self._page(request, 400, "", f"{cause} Try again.")
        page, attempt = kept.get("next", ""), Attempt(*map(kept.__getitem__, Attempt._fields))
        try:
            if error:
                why = f"{error} {request.query_params.get('error_description', '')}".strip()
                response = self._page(request, 403, page, f"The provider refused: {why[:300]}")
            else:
                person = await Provider(settings, own_url).finish(attempt, code)
                response = await run_in_threadpool(self._welcome, request, person, settings, page)
        except UnavailableError as failure:
            response = self._page(request, 503, page, str(failure))
        _set_cookie(request, response, name, "", timedelta(0))
        return response

    def sign_out(self, request: Request) -> Response:
        self._end_session(request)
        response = RedirectResponse("./sign-in", 303)
        _set_cookie(request, response, SESSION_COOKIE, "", timedelta(0))
        return response

    def _company(self) -> tuple[SignIn, str]:
        project = self._service.project
        if project.sign_in is None or project.rules.url is None:
            raise NotFoundError("this server has no `sign_in` in its sentinel.yml")
        return project.sign_in, project.rules.url

    def _welcome(self, request: Request, person: Person, settings: SignIn, page: str) -> Response:
        if person.groups and grants_of(person.groups, settings):
            cookie = secrets.token_urlsafe()
            session = company_session(cookie, person.name, person.groups, settings)
            return self._let_in(request, cookie, session, settings.lasts, page)
        if person.groups is None:
            cause = f"the provider sent no `{settings.groups_claim}` claim"
        else:
            listed = ", ".join(person.groups[:20]) or "none"
            cause = f"none of your groups ({listed}) is under `sign_in` in `sentinel.yml`"
        logger.info("%r is not let in: %r", person.name, cause)
        return self._page(request, 403, page, f"You are {person.name}, but {cause}.")

    def _let_in(
        self, request: Request, cookie: str, session: Session, lasts: timedelta, page: str
    ) -> Response:
        self._end_session(request)
        now, response = self._service.clock(), _back_to(page)
        self._sessions.begin(cookie, session, now, now + lasts)
        _set_cookie(request, response, SESSION_COOKIE, cookie, lasts)
        return response

    def _end_session(self, request: Request) -> None:
        cookie = request.cookies.get(SESSION_COOKIE)
        try:
            if cookie and self._sessions.find(cookie, self._service.clock()):
                self._sessions.end(cookie)
        except UnavailableError:
            raise UnavailableError(f"you are still signed in: {STORE_IS_DOWN}") from None

    def _page(self, request: Request, status: int, page: str, cause: str) -> Response:
        project = self._service.project
        has_readers = any(token.teams_for("read") for token in project.tokens.values())
        ways = {"by_company": bool(project.sign_in), "by_token": has_readers or not project.sign_in}
        ways["elsewhere"] = request.scope["path"] != "/sign-in"
        return render(request, "sign_in.html", status, cause=cause, page=page, **ways)


def to_sign_in(request: Request) -> Response:
    query = {"next": address_of(request)}
    if request.method != "GET":
        form_page = _INCIDENT.match(query["next"])
        query = {"next": form_page[0] if form_page else "", "undone": "1"}
    return RedirectResponse(f"{root_of(request)}/sign-in?{urlencode(query)}", 303)


def _back_to(page: str) -> Response:
    return RedirectResponse(f"./{page if OWN_PAGE.fullmatch(page) else ''}", 303)


def _set_cookie(
    request: Request, response: Response, name: str, value: str, lasts: timedelta
) -> None:
    # A browser's Origin shows https even where a proxy that ends TLS does not say so.
    schemes = [request.headers.get(header, "") for header in ("origin", "x-forwarded-proto")]
    own_url = request.app.state.service.project.rules.url or ""
    if own_url.startswith("https") and urlsplit(own_url).netloc == request.headers.get("host"):
        schemes.append(own_url)  # the way back from a provider has no Origin
    secure = any(scheme.startswith("https") for scheme in (request.scope["scheme"], *schemes))
    # With no path it works under a proxy's prefix. Strict would leave it off a link in a page.
    seconds = int(lasts.total_seconds())
    response.set_cookie(
        name, value, seconds, path=None, secure=secure, httponly=True, samesite="lax"
    )
