"""Microsoft Teams, through the webhook of a flow in Workflows."""

import json
import re

from lineage_sentinel.config.receivers import TeamsSettings
from lineage_sentinel.model.notifications import Delivery, Kind, Notification
from lineage_sentinel.model.time import SECOND
from lineage_sentinel.notify.http import post, reach, url_secrets
from lineage_sentinel.notify.receiver import Limit, Receiver
from lineage_sentinel.notify.text import cut, fitted, heading, is_web_address, links, one_line
from lineage_sentinel.store.outbox import Memo

Element = dict[str, object]

# The flow drops a card of over 28 KB after it has answered 202. Markup takes up to 7 KB.
_ALL_SECTIONS, _SECTION = 12_000, 6_000
_SUMMARY, _LINK = 1_500, 1_100
_FUNCTION = re.compile(r"\{(?=\{(DATE|TIME)\()")  # a card would show these as a local time


class Teams(Receiver):
    is_slow = True

    def __init__(self, settings: TeamsSettings) -> None:
        self._url = settings.url.get_secret_value()
        self.secrets = url_secrets(self._url)
        # At most 24 in any five minutes, where 25 are allowed.
        self.limit = Limit(settings.connection or self._url, interval=18 * SECOND, burst=8)

    def send(self, delivery: Delivery, memo: Memo | None) -> None:
        kind, card = "application/vnd.microsoft.card.adaptive", _card(delivery.notification)
        attachment = {"contentType": kind, "contentUrl": None, "content": card}
        post(self._url, {"type": "message", "attachments": [attachment]})

    def probe(self) -> str:
        reach(self._url)
        return "its host answers; the flow is untried"


def _card(notification: Notification) -> Element:
    color = "Attention" if notification.kind in (Kind.PAGE, Kind.ESCALATION) else "Default"
    body = [_text(cut(heading(notification), 500, _size), weight="Bolder", color=color)]
    if summary := cut(one_line(notification.summary), _SUMMARY, _size):
        body.append(_text(summary))
    sections, actions = list(notification.sections), []
    for target in links(notification):
        address = target.lines[0]
        if is_web_address(address) and _size(address) <= _LINK:
            actions.append({"type": "Action.OpenUrl", "title": target.label, "url": address})
        else:
            sections.append(target)
    for section in fitted(sections, total=_ALL_SECTIONS, each=_SECTION, size=_size):
        style = {"fontType": "Monospace"} if section.is_code else {}
        lines = _run("\n".join(section.lines), **style)
        label = _run(f"{section.label}\n", weight="Bolder")
        body.append({"type": "RichTextBlock", "inlines": [label, lines]})
    return {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
        "actions": actions,
        "msteams": {"width": "Full"},
    }


def _text(text: str, **style: str) -> Element:
    return {"type": "RichTextBlock", "inlines": [_run(text, **style)]}


def _run(text: str, **style: str) -> Element:
    """Unlike a TextBlock, a TextRun is never read as Markdown."""
    return {"type": "TextRun", "text": _inert(text), **style}


def _inert(text: str) -> str:
    return _FUNCTION.sub("{ ", text)


def _size(text: str) -> int:
    """As JSON with every escape, since the flow writes it out again in a way of its own."""
    return len(json.dumps(_inert(text))) - 2


RECEIVER = Teams
