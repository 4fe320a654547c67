"""Turns a template into a response. Call it with no view open: the engine waits for a view."""

import re
import secrets
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache
from hashlib import sha256
from importlib.resources import files
from urllib.parse import unquote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from lineage_sentinel.checks.wording import without_band
from lineage_sentinel.model.names import NameJson
from lineage_sentinel.model.namesakes import Namesakes
from lineage_sentinel.model.time import (
    DAY,
    HOUR,
    MINUTE,
    WindowJson,
    show_duration,
    show_json_window,
    show_time,
)
from lineage_sentinel.reports.formats import shown
from lineage_sentinel.reports.retro import folded
from lineage_sentinel.reports.review import QUESTIONS
from lineage_sentinel.server.service import Service
from lineage_sentinel.web.identity import Identity
from lineage_sentinel.web.pages.drawing import chart
from lineage_sentinel.web.pages.lists import one_page, paged

NAME_COOKIE, NEWS_COOKIE = "sentinel_name", "sentinel_news"
STYLESHEET = files(__package__).joinpath("style.css").read_bytes()
# A label, a step's id, a date or an option.
_ID = re.compile(r"(\b(?:(?:INC|SIL|BF)-\w+|\w+-[\da-f]{8}|\d{4}-\d\d-\d\d)\b|(?<!\S)--[\w-]+)")
_ARGUMENT = re.compile(r"(\S+)")
_LONGEST_WORD = 48  # a line and a half of a heading, on a phone
_HEADERS = {
    # No script at all, and no `style` attribute: draw with SVG attributes and classes.
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def render(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    """Every template also gets the project's zone and teams, and who is asking."""
    service: Service = request.app.state.service
    identity: Identity = request.state.identity
    rules = service.project.rules
    page = _templates.get_template(template).render(
        root=root_of(request),
        zone=rules.zone,
        teams=sorted(team for team in rules.teams if team in identity.teams_for("read")),
        now=service.clock(),
        namesakes=cache(lambda: _namesakes(service)),
        query=dict(request.query_params),
        address=address_of(request),
        once=secrets.token_urlsafe(12),
        operator=identity.name,
        may_operate=bool(identity.teams_for("operate")),
        operates=identity.teams_for("operate"),
        who=unquote(request.cookies.get(NAME_COOKIE, "")),
        news=unquote(request.cookies.get(NEWS_COOKIE, "")),
        **values,
    )
    response = HTMLResponse(page.encode(errors="replace"), status, _HEADERS)
    if NEWS_COOKIE in request.cookies and status == 200:
        response.delete_cookie(NEWS_COOKIE)
    return response


def _namesakes(service: Service) -> Namesakes:
    """Only a page that names a dataset asks."""
    with service.view() as view:
        return Namesakes(view.graph.datasets)


def root_of(request: Request) -> str:
    """Links are relative, so that they work behind a proxy that adds a prefix."""
    depth = request.scope["raw_path"].count(b"/") - 1
    return "/".join([".."] * depth) or "."


def address_of(request: Request) -> str:
    """From the root."""
    path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
    return f"{path[1:]}?{query}" if query else str(path[1:])


def _instant(at: str | datetime) -> datetime:
    return datetime.fromisoformat(at) if isinstance(at, str) else at


@pass_context
def _time(context: Context, at: str | datetime) -> Markup:
    moment = _instant(at)
    words = show_time(moment, context["zone"])
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(), words)


@pass_context
def _clock(context: Context, at: str | datetime, pattern: str) -> str:
    return _instant(at).astimezone(context["zone"]).strftime(pattern)


@pass_context
def _ago(context: Context, at: str | datetime) -> str:
    span: timedelta = context["now"] - _instant(at)
    unit = next((size for size in (DAY, HOUR) if abs(span) >= 2 * size), MINUTE)
    rounded = abs(span) // unit * unit
    if not rounded:
        return "just now"
    words = show_duration(rounded)
    return f"{words} ago" if span > timedelta(0) else f"in {words}"


@pass_context
def _window(context: Context, window: WindowJson) -> str:
    return show_json_window(window, context["zone"])


@pass_context
def _dataset_url(context: Context, dataset: NameJson) -> str:
    return f"{context['root']}/dataset?{_dataset_query(dataset)}"


def _dataset_query(dataset: NameJson) -> str:
    return urlencode({"name": dataset["name"], "namespace": dataset["namespace"]}, errors="replace")


@pass_context
def _named(context: Context, dataset: NameJson) -> str:
    namesakes: Namesakes = context["namesakes"]()
    return namesakes.shown(dataset)


@pass_context
def _about(context: Context, summary: str, dataset: NameJson) -> str:
    namesakes: Namesakes = context["namesakes"]()
    return namesakes.in_sentence(summary, dataset)


def _breakable(text: str) -> Markup:
    """A long name wraps at its dots and slashes, and a very long part of it at underscores."""
    return Markup("<wbr>").join(re.split(r"(?<=[./])(?=[^\W\d])|(?<=\w{12}_)(?=\w{4})", text))


def _prose(text: str) -> Markup:
    """Our messages put commands between backticks."""
    parts = re.split(r"`([^`]+)`", text.replace(" -> ", " → "))
    return Markup().join(
        _command(part) if index % 2 else _unbroken(_ID, part) for index, part in enumerate(parts)
    )


def _command(text: str) -> Markup:
    return Markup("<code>{}</code>").format(_unbroken(_ARGUMENT, text))


def _unbroken(words: re.Pattern[str], text: str) -> Markup:
    """A browser would wrap at their hyphens. Now it does only if one is wider than the line."""
    return Markup().join(
        Markup('<span class="word">{}</span>').format(part) if index % 2 else escape(part)
        for index, part in enumerate(words.split(text))
    )


def _shortened(text: str, names: Iterable[str | None] = ()) -> str:
    """Long words lose their middles. So do these `names`, which may have spaces."""
    phrases = sorted((name for name in names if name), key=len, reverse=True)
    pattern = "|".join(
        [*(re.escape(name) for name in phrases if len(name) > _LONGEST_WORD), r"\S+"]
    )

    def short(match: re.Match[str]) -> str:
        name = match[0]
        return f"{name[:10]}…{name[-20:]}" if len(name) > _LONGEST_WORD else name

    return re.sub(pattern, short, text)


def _counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


_templates = Environment(
    loader=PackageLoader("lineage_sentinel.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["style_version"] = sha256(STYLESHEET).hexdigest()[:12]
_templates.globals["questions"] = QUESTIONS
_templates.filters.update(
    time=_time,
    clock=_clock,
    ago=_ago,
    window=_window,
    seconds=lambda count: show_duration(timedelta(seconds=count)),
    dataset_url=_dataset_url,
    named=_named,
    about=_about,
    breakable=_breakable,
    prose=_prose,
    command=_command,
    shortened=_shortened,
    without_band=without_band,
    dataset_query=_dataset_query,
    one_page=one_page,
    counted=_counted,
    chart=chart,
    folded=folded,
    paged=paged,
    shown=shown,
)
