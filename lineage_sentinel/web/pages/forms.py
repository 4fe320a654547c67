"""Posted forms: each carries out a command once, and sends the browser on to a page."""

import hashlib
import re
from collections.abc import Callable
from typing import Annotated
from urllib.parse import parse_qsl, quote

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from msgspec import structs

from lineage_sentinel.model.commands import Asked, Command
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.names import Name
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.api import UNNAMED_ON_A_PAGE, carry_out
from lineage_sentinel.web.pages.rendering import NAME_COOKIE, NEWS_COOKIE, root_of

_LONGEST, _LONGEST_NAME, _LONGEST_NEWS = 2000, 200, 300  # a cookie holds 4,096 bytes
_LONGEST_ADDRESS = 20_000
_YEAR = 365 * 86400
# No scheme, no host and no way up: it can only lead to a page of ours.
OWN_PAGE = re.compile(r"(?:[\w-][\w%-]*+/?)*+(?:\?[!-~]*)?", re.ASCII)


class Submission:
    """`parts.name_field` gives each form `by`, `once` and `page`."""

    def __init__(self, request: Request, fields: dict[str, str]) -> None:
        self._request = request
        self._service: Service = request.app.state.service
        self.fields = fields

    def text(self, name: str, longest: int = _LONGEST) -> str:
        value = self.fields.get(name, "").strip()
        if len(value) > longest:
            raise UsageError(f"`{name}` may have {longest:,} characters at the most")
        return value

    def named(self, prefix: str, value: str) -> list[str]:
        """What follows the prefix, in the names of the fields that have this value."""
        names = (name for name, given in self.fields.items() if given == value)
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    @property
    def by(self) -> str:
        return self.text("by", _LONGEST_NAME) or UNNAMED_ON_A_PAGE

    @property
    def reason(self) -> str:
        if reason := self.text("reason"):
            return reason
        raise HTTPException(409, "give a reason: it is recorded with the change")

    @property
    def page(self) -> str:
        """The one that had the form."""
        page = self.fields.get("page", "")
        return page if OWN_PAGE.fullmatch(page) else ""

    def dataset(self) -> Name:
        """The field is a query string, so that one choice can give a name and its namespace."""
        named = dict(parse_qsl(self.text("dataset", _LONGEST_ADDRESS)))
        if "name" not in named:
            raise UsageError("choose a table")
        with self._service.view() as view:
            return view.dataset(named["name"], named.get("namespace"))

    def carry_out(self, command: Command, then: str) -> Response:
        """The next page shows the engine's answer, and later forms remember the name."""
        if isinstance(command, Asked):
            command = structs.replace(command, once=self._once)
        return self._go_on(carry_out(self._request, command)["message"], then)

    def carry_out_checked(self, checked: Callable[[], Command], then: str) -> Response:
        """For a command whose checks would refuse a second tap, because of what the first did."""
        try:
            command = checked()
        except (UsageError, HTTPException):
            position = self._service.log.position_of(self._once) if self._once else None
            if position is None or not (first := self._service.outcome_at(position)).done:
                raise
            return self._go_on(first.message, then)
        return self.carry_out(command, then)

    @property
    def _once(self) -> str | None:
        """The same for two posts of one form on one page, with the same answers in it."""
        if not self.fields.get("once"):
            return None
        request = self._request
        post = request.state.identity.name, request.scope["path"], sorted(self.fields.items())
        return hashlib.blake2b(ascii(post).encode(), digest_size=16).hexdigest()

    def _go_on(self, news: str, then: str) -> Response:
        response = RedirectResponse(f"{root_of(self._request)}/{then}", 303)
        response.set_cookie(NEWS_COOKIE, quote(news[:_LONGEST_NEWS], safe=""), 60, httponly=True)
        if name := self.text("by"):
            response.set_cookie(NAME_COOKIE, quote(name, safe=""), _YEAR, httponly=True)
        return response


async def _read(request: Request) -> Submission:
    body = (await request.body()).decode(errors="replace")
    form = Submission(request, dict(parse_qsl(body, keep_blank_values=True)))
    if "once" in form.fields:
        request.state.form = form  # so that a refusal can show it again
    return form


Form = Annotated[Submission, Depends(_read)]
