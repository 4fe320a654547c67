"""Slack: an incoming webhook, or, given a token, a bot that keeps a thread for each incident."""

import html
import json
import logging
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from lineage_sentinel.config.receivers import SlackSettings
from lineage_sentinel.model.notifications import Delivery, Kind, Section
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.notify import receiver
from lineage_sentinel.notify.http import (
    DEFAULT_PAUSE,
    bearer,
    json_object,
    post,
    reach,
    url_secrets,
)
from lineage_sentinel.notify.slack_buttons import button_blocks
from lineage_sentinel.notify.text import (
    byte_size,
    cut,
    fitted,
    heading,
    is_web_address,
    links,
    one_line,
)
from lineage_sentinel.store.outbox import Memo

logger = logging.getLogger(__name__)

_REPLY_ORIGINS = ("https://hooks.slack.com/", "https://hooks.slack-gov.com/")
_BUSY = ("ratelimited", "rate_limited")
_TEMPORARY = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_THREAD_GONE = ("thread_not_found", "cannot_reply_to_message", "restricted_action_thread_locked")
# Slack takes 3,000 characters in a section, and about 13,000 in all of a message's blocks.
_SECTION = 2_900
_ALL_SECTIONS = 6_500
_FENCE = "```"
_SUMMARY = 1_000
_LINK = 1_100


class SlackWebhook(receiver.Receiver):
    def __init__(self, url: str, silence_for: timedelta | None) -> None:
        self._url = url
        self._silence_for = silence_for
        self.secrets = url_secrets(url)
        self.limit = receiver.Limit(url, interval=SECOND, burst=3)

    def send(self, delivery: Delivery, memo: Memo | None) -> None:
        post(self._url, _message(delivery, self._silence_for))

    def probe(self) -> str:
        reach(self._url)
        return "its host answers; the webhook's path is untried"


def _webhook_or_bot(settings: SlackSettings) -> receiver.Receiver:
    url = settings.url.get_secret_value() if settings.url else "https://slack.com/api"
    silence_for = settings.silence_for if settings.signing_secret else None
    if settings.token and settings.channel:
        return SlackBot(url, settings.token.get_secret_value(), settings.channel, silence_for)
    return SlackWebhook(url, silence_for)


class SlackBot(receiver.Receiver):
    threads = True

    def __init__(self, api: str, token: str, channel: str, silence_for: timedelta | None) -> None:
        self._silence_for = silence_for
        self._api = api.rstrip("/")
        self._headers = bearer(token)
        self._channel = channel
        self.secrets = [token, *url_secrets(api)]
        self.limit = receiver.Limit(f"{api} {channel}", interval=SECOND, burst=3)

    def send(self, delivery: Delivery, memo: Memo | None) -> Memo:
        body = {**_message(delivery, self._silence_for), "channel": self._channel}
        if memo and memo.notes.get("channel") == self._channel:
            # Only those who follow a thread see its replies.
            broadcast = (
                delivery.notification.kind is not Kind.UPDATE or delivery.notification.matters
            )
            answer = self._post(
                {**body, "thread_ts": memo.notes["ts"], "reply_broadcast": broadcast}
            )
            if answer.get("error") not in _THREAD_GONE:
                _timestamp(answer)
                return memo
        return Memo(notes={"channel": self._channel, "ts": _timestamp(self._post(body))})

    def probe(self) -> str:
        _accepted(self._post({}, "auth.test"))
        return "its token is accepted; the channel is untried"

    def _post(self, body: dict[str, object], method: str = "chat.postMessage") -> dict[str, Any]:
        return json_object(post(f"{self._api}/{method}", body, self._headers))


def reply(settings: SlackSettings, response_url: str, lines: list[str]) -> None:
    """Tells only the person who pressed a button. A request chooses no host but Slack's."""
    origins = list(_REPLY_ORIGINS)
    if settings.url:
        own = urlsplit(settings.url.get_secret_value())
        origins.append(f"{own.scheme}://{own.netloc}/")
    if not response_url.startswith(tuple(origins)):
        logger.warning("a button's response_url is not Slack's, so nobody is told the result")
        return
    text = _escaped(cut("\n".join(map(one_line, lines)), _SECTION, _size))
    shown = {"response_type": "ephemeral", "replace_original": False}
    try:
        post(response_url, {"text": text, "blocks": [_section(text)], **shown})
    except (receiver.RetryError, receiver.CallRefusedError) as error:
        cause = SlackWebhook(response_url, None).describe(error)
        logger.warning("Slack did not take the result of a button: %s", cause)


def _timestamp(answer: dict[str, Any]) -> str:
    """Slack's id for the message."""
    return str(_accepted(answer)["ts"])


def _accepted(answer: dict[str, Any]) -> dict[str, Any]:
    """Slack's errors arrive as HTTP 200, and are raised here."""
    if answer.get("ok"):
        return answer
    error = answer.get("error")
    cause = f"Slack answered {error}"
    if error in _BUSY:
        raise receiver.BusyError(cause, DEFAULT_PAUSE)
    raise receiver.RetryError(cause) if error in _TEMPORARY else receiver.CallRefusedError(cause)


def _message(delivery: Delivery, silence_for: timedelta | None) -> dict[str, object]:
    """With no `silence_for`, it has no buttons."""
    notification = delivery.notification
    title = _escaped(cut(heading(notification), 150, _size))
    summary = _escaped(cut(one_line(notification.summary), _SUMMARY, _size))
    buttons = button_blocks(delivery, silence_for) if silence_for else []
    texts, room = [summary], _ALL_SECTIONS - len(json.dumps(buttons, ensure_ascii=False))
    for section in fitted(notification.sections, total=room, each=_SECTION, size=_size):
        body = "\n".join(section.lines)
        if section.is_code and _FENCE not in body:
            body = f"{_FENCE}\n{body}\n{_FENCE}"
        texts.append(_escaped(f"*{section.label}*\n{body}"))
    texts.append("  ·  ".join(_link(target) for target in links(notification)))
    header = {"type": "header", "text": {"type": "plain_text", "text": title, "emoji": False}}
    blocks = [header, *(_section(text) for text in texts if text)]
    blocks[2:2] = buttons  # on a phone's first screen
    return {
        "text": f"{title}: {summary}",  # what a phone's notification shows
        "blocks": blocks,
        "unfurl_links": False,
    }


def _section(text: str) -> dict[str, object]:
    # Without `verbatim`, Slack turns a bare @channel into a mention.
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}


def _link(target: Section) -> str:
    address = target.lines[0]
    encoded = _escaped(address.replace("|", "%7C"))
    if is_web_address(address) and byte_size(encoded) <= _LINK:
        return f"<{encoded}|{target.label}>"
    return f"{target.label}: {_escaped(cut(address, _LINK, _size))}"


def _escaped(text: str) -> str:
    return html.escape(text, quote=False)


def _size(text: str) -> int:
    """As JSON, without its quotes: Slack does not say how it counts a message's size."""
    return byte_size(json.dumps(_escaped(text), ensure_ascii=False)) - 2


RECEIVER = _webhook_or_bot
