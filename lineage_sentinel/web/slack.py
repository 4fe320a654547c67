"""Slack's interactivity route: the Acknowledge and Silence buttons under a page."""

import asyncio
import hmac
import logging
import re
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar
from urllib.parse import parse_qs

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response

from lineage_sentinel.config.receivers import SlackSettings
from lineage_sentinel.model.commands import Acknowledge, Command
from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.incidents import Incident
from lineage_sentinel.model.time import MINUTE, show_time
from lineage_sentinel.notify.receivers.slack import reply
from lineage_sentinel.notify.slack_buttons import ACKNOWLEDGE, SILENCE, Page
from lineage_sentinel.notify.text import cut, one_line
from lineage_sentinel.queries.silences import silence_of, silencer
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.outbox import Outbox
from lineage_sentinel.store.view import View
from lineage_sentinel.web.paths import SLACK_PATH

logger = logging.getLogger(__name__)

DEADLINE = 2.0  # seconds; Slack waits for three, and does not send again
_FRESH_FOR = 5 * MINUTE
_REMEMBERED = 1_000
_MOST_LINES = 10
_Decoded = TypeVar("_Decoded")


class _User(msgspec.Struct):
    id: str
    username: str = ""


class _Action(msgspec.Struct):
    action_id: str = ""
    value: str = ""


class _Payload(msgspec.Struct):
    type: str
    user: _User
    actions: list[_Action] = []
    response_url: str = ""


@dataclass
class _Press:
    button: str
    page: Page
    user: _User
    settings: SlackSettings
    signature: str

    @property
    def by(self) -> str:
        return f"{cut(one_line(self.user.username or self.user.id), 180)} (Slack)"


def slack_routes(service: Service) -> APIRouter:
    routes = APIRouter(tags=["incidents"])
    routes.post(SLACK_PATH, response_class=Response)(_Buttons(service).slack_button)
    return routes


class _Buttons:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._handled: deque[str] = deque(maxlen=_REMEMBERED)
        self._lock = threading.Lock()  # the second of two taps must see what the first did

    async def slack_button(self, request: Request) -> Response:
        """Takes a press of a button, signed with a Slack receiver's `signing_secret`."""
        body, signature = await request.body(), request.headers.get("X-Slack-Signature", "")
        timestamp = request.headers.get("X-Slack-Request-Timestamp", "")
        signers = self._signers(body, timestamp, signature)
        payload = _payload(body)
        ours = [action for action in payload.actions if action.action_id in (ACKNOWLEDGE, SILENCE)]
        if payload.type != "block_actions" or not ours:
            return Response()
        page = _decode(ours[0].value, Page)
        if page.receiver not in signers:
            raise HTTPException(403, "the button is not of a receiver that has this signing_secret")
        press = _Press(ours[0].action_id, page, payload.user, signers[page.receiver], signature)
        done: Future[None] = Future()
        work = press, payload.response_url, done
        # Not in the request's context, whose views show nothing: it has no token.
        threading.Thread(target=self._answer, args=work, name="slack", daemon=True).start()
        # If the store is slow, Slack gets its answer now and the person gets theirs later.
        await asyncio.wait([asyncio.wrap_future(done)], timeout=DEADLINE)
        return Response()

    def _signers(self, body: bytes, timestamp: str, signature: str) -> dict[str, SlackSettings]:
        secrets = [
            (name, receiver, receiver.signing_secret.get_secret_value().encode())
            for name, receiver in self._service.project.receivers.items()
            if isinstance(receiver, SlackSettings) and receiver.signing_secret
        ]
        if not secrets:
            raise HTTPException(404, "no Slack receiver has a signing_secret")
        if not _is_fresh(timestamp, self._service.clock()):
            raise HTTPException(401, "X-Slack-Request-Timestamp is not within five minutes of now")
        signed, signers = f"v0:{timestamp}:".encode() + body, {}
        for name, receiver, secret in secrets:
            expected = f"v0={hmac.digest(secret, signed, 'sha256').hex()}"
            if hmac.compare_digest(expected.encode(), signature.encode()):
                signers[name] = receiver
        if not signers:
            raise HTTPException(401, "X-Slack-Signature matches no signing_secret")
        return signers

    def _answer(self, press: _Press, url: str, done: Future[None]) -> None:
        try:
            with self._lock:
                if press.signature in self._handled:
                    return
                lines = self._act(press)
                self._handled.append(press.signature)
        except Exception as error:
            is_expected = isinstance(error, UnavailableError)
            logger.error("a button in Slack failed: %s", error, exc_info=not is_expected)
            lines = ["That may not have been recorded. Press it again, or use the incident's page."]
        finally:
            done.set_result(None)
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = [f"… and {len(lines) - _MOST_LINES + 1} more incidents"]
        reply(press.settings, url, lines)

    def _act(self, press: _Press) -> list[str]:
        """Returns what to tell the person."""
        page, users = press.page, press.settings.users
        if users is not None and press.user.id not in users:
            return [f"Nothing was done: {press.user.id} is not among the users of {page.receiver}."]
        # The outbox knows of a page that fell over to this receiver. The incident does not.
        if not Outbox(self._service.database).was_triggered(page.receiver, page.key):
            return [f"Nothing was done: {page.receiver} was not sent this page."]
        with self._service.view() as view:
            numbers = sorted(view.state.incidents.sharing(page.key))
            incidents = (view.state.incidents.live[number] for number in numbers)
            paged = [one for one in incidents if any(alert.key == page.key for alert in one.alerts)]
            steps = [(incident.label, _step(press, incident, view)) for incident in paged]
        lines = [self._take(*step) for step in steps]
        return lines or ["Nothing was done: this page is over, or another has taken its place."]

    def _take(self, label: str, step: Command | str) -> str:
        if isinstance(step, str):
            return step
        outcome = self._service.carry_out(step)
        return (
            outcome.message if outcome.done else f"Nothing was done to {label}: {outcome.message}"
        )


def _step(press: _Press, incident: Incident, view: View) -> Command | str:
    """The command, or why none is needed."""
    if press.button == ACKNOWLEDGE:
        return Acknowledge(press.by, incident.label)
    end = view.now + press.settings.silence_for
    command = silence_of(incident, press.by, "from Slack", end)
    if known := silencer(view, incident):
        until = show_time(known.end, view.zone)
        return f"{incident.label} is already silenced by {known.by} until {until} ({known.label})"
    # Two taps that reach two servers see the same count, so the log takes only one.
    command.once = f"slack {incident.label} {view.state.head.counters.get('silence', 0)}"
    return command


def _is_fresh(timestamp: str, now: datetime) -> bool:
    if not re.fullmatch(r"[0-9]{1,12}", timestamp):
        return False
    return abs(now.timestamp() - int(timestamp)) <= _FRESH_FOR.total_seconds()


def _payload(body: bytes) -> _Payload:
    fields = parse_qs(body.decode(errors="replace"))
    return _decode(fields.get("payload", [""])[0], _Payload)


def _decode(text: str, kind: type[_Decoded]) -> _Decoded:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"not a press of a button in Slack: {error}") from None
