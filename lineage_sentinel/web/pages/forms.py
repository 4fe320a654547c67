"""Posted forms: each carries out a command, and sends the browser on to a page."""

from typing import Annotated
from urllib.parse import parse_qsl, quote

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from lineage_sentinel.model.commands import Command
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.web.api import UNNAMED_ON_A_PAGE, carry_out
from lineage_sentinel.web.pages.rendering import NAME_COOKIE, NEWS_COOKIE, root_of

_LONGEST, _LONGEST_NAME, _LONGEST_NEWS = 2000, 200, 300  # a cookie holds 4,096 bytes
_YEAR = 365 * 86400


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
