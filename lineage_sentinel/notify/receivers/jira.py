"""Jira Cloud: one issue for each key."""

import json
from typing import Any
from urllib.parse import quote

import httpx

from lineage_sentinel.config.receivers import JiraSettings
from lineage_sentinel.model.notifications import Action, Delivery, Notification
from lineage_sentinel.model.time import MINUTE, SECOND
from lineage_sentinel.notify import receiver
from lineage_sentinel.notify.http import call, json_object
from lineage_sentinel.notify.text import cut, fitted, is_web_address, links, title
from lineage_sentinel.store.outbox import Memo

Node = dict[str, Any]

# Jira's search lags behind its writes. Lower, and a retried create may make a second issue.
_INDEXING = MINUTE
# Of 32,767 characters. The rest is for the title, the links and the markup of each section.
_ALL_SECTIONS = 16_000
_LINE_MARKUP = 60
# "Won't do" is in the category Done too.
_FINISHED = ("done", "resolved", "closed")


class Jira(receiver.Receiver):
    def __init__(self, settings: JiraSettings) -> None:
        self._settings = settings
        self._site = settings.url.rstrip("/")
        self._token = settings.token.get_secret_value()
        self.secrets = [self._token]
        self.limit = receiver.Limit(self._site, interval=SECOND, burst=10)

    def send(self, delivery: Delivery, memo: Memo | None) -> Memo | None:
        if memo is None or memo.notes.get("site") != self._site:
            if delivery.action not in (Action.TRIGGER, Action.INFORM):
                raise receiver.NotNeededError("no issue was made for it")
            return Memo(notes={"site": self._site, "issue": self._find_or_create(delivery)})
        issue = f"issue/{memo.notes['issue']}"
        comment = {"body": _document(delivery.notification)}
        try:
            if delivery.action is Action.RESOLVE:
                self._close(issue)  # first, since only this can be repeated without harm
        except receiver.CallRefusedError:
            self._call("POST", f"{issue}/comment", json=comment)
            raise
        self._call("POST", f"{issue}/comment", json=comment)
        return None

    def probe(self) -> str:
        self._get(f"project/{quote(self._settings.project, safe='')}")
        return "its login sees the project; making and closing an issue are untried"

    def _find_or_create(self, delivery: Delivery) -> str:
        label = f"sentinel-{receiver.delivery_id(delivery)}"
        search = {"jql": f'labels = "{label}"', "fields": "id", "maxResults": 1}
        if found := self._get("search/jql", **search).get("issues"):
            return str(found[0]["id"])
        fields = {
            "project": {"key": self._settings.project},
            "issuetype": {"name": self._settings.issue_type},
            "summary": cut(title(delivery.notification), 255),
            "description": _document(delivery.notification),
            "labels": ["lineage-sentinel", label],
        }
        try:
            return str(json_object(self._call("POST", "issue", json={"fields": fields}))["id"])
        except receiver.RetryError as error:
            error.not_within = _INDEXING  # the issue may have been made all the same
            raise

    def _close(self, issue: str) -> None:
        if _is_done(self._get(issue, fields="status")["fields"]["status"]):
            return
        offered = self._get(f"{issue}/transitions")["transitions"]
        if wanted := self._settings.transition:
            fitting = [move for move in offered if move["name"].casefold() == wanted.casefold()]
        else:
            fitting = [move for move in offered if _is_done(move["to"])]
            fitting.sort(key=lambda move: move["to"]["name"].casefold() not in _FINISHED)
        if not fitting:
            names = ", ".join(move["name"] for move in offered) or "none"
            raise receiver.CallRefusedError(
                f"{issue} stays open: set `transition` to one of its own ({names})"
            )
        self._call("POST", f"{issue}/transitions", json={"transition": {"id": fitting[0]["id"]}})

    def _get(self, path: str, **query: object) -> Node:
        return json_object(self._call("GET", path, params=query))

    def _call(self, method: str, path: str, **request: Any) -> httpx.Response:
        auth = self._settings.user, self._token
        return call(method, f"{self._site}/rest/api/3/{path}", auth=auth, **request)


def _is_done(status: Node) -> bool:
    return bool(status["statusCategory"]["key"] == "done")


def _document(notification: Notification) -> Node:
    """Atlassian Document Format, in which text is never markup and is never empty."""
    paragraphs = [[_text(cut(title(notification), 2_000, _size))]]
    for section in fitted(notification.sections, total=_ALL_SECTIONS, each=8_000, size=_size):
        nodes = [_text(section.label or "-", {"type": "strong"})]
        for line in filter(None, section.lines):
            nodes += [{"type": "hardBreak"}, _text(line)]
        paragraphs.append(nodes)
    for target in links(notification):
        address = target.lines[0]
        if is_web_address(address) and _size(address) <= 2_000:
            paragraphs.append([_text(target.label, {"type": "link", "attrs": {"href": address}})])
        else:
            paragraphs.append([_text(f"{target.label}: {cut(address, 2_000, _size)}")])
    content = [{"type": "paragraph", "content": nodes} for nodes in paragraphs]
    return {"type": "doc", "version": 1, "content": content}


def _text(text: str, mark: Node | None = None) -> Node:
    return {"type": "text", "text": text, **({"marks": [mark]} if mark else {})}


def _size(text: str) -> int:
    return len(json.dumps(text)) - 2 + _LINE_MARKUP * text.count("\n")


RECEIVER = Jira
