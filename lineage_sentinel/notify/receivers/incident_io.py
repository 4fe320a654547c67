"""An HTTP alert source of incident.io."""

import re
from urllib.parse import urlsplit

from lineage_sentinel.config.receivers import IncidentIoSettings
from lineage_sentinel.model.notifications import Notification, Section
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.notify.alerts import AlertService, dedup_key
from lineage_sentinel.notify.http import bearer, post, reach, url_secrets
from lineage_sentinel.notify.receiver import Limit, NotNeededError
from lineage_sentinel.notify.text import cut, fitted, heading, is_web_address, links, one_line
from lineage_sentinel.store.database import digest
from lineage_sentinel.store.outbox import Memo

_TITLE = 255
_ALL_SECTIONS = 50_000  # with their fences and JSON's escapes, within the 512 KB that it takes


class IncidentIo(AlertService):
    def __init__(self, settings: IncidentIoSettings) -> None:
        self._url = settings.url.get_secret_value()
        token = settings.token.get_secret_value() if settings.token else ""
        self._headers = bearer(token)
        self.secrets = [token, *url_secrets(self._url)]
        self._source = digest(urlsplit(self._url).path).hex()  # the same with a new token
        # At most 110 in any minute, where 120 are allowed.
        self.limit = Limit(self._source, interval=MINUTE / 90, burst=20)

    def open(self, key: str, notification: Notification, level: str) -> None:
        root = notification.root
        metadata = {
            "severity": level,
            "priority": notification.severity,
            "kind": notification.kind,
            "team": notification.team,
            "incident": notification.incident,
            "dataset": root and root.name,
            "namespace": root and root.namespace,
        }
        known = {name: cut(one_line(value), 255) for name, value in metadata.items() if value}
        alert: dict[str, object] = {"description": _description(notification), "metadata": known}
        self._post("firing", key, notification, alert)

    def acknowledge(self, key: str) -> None:
        raise NotNeededError("an alert source takes no acknowledgement")

    def close(self, key: str, notification: Notification) -> None:
        self._post("resolved", key, notification, {})

    def new_memo(self) -> Memo:
        return Memo(notes={"source": self._source})

    def probe(self) -> str:
        reach(self._url)
        return "its host answers; the source, the token and the alert route are untried"

    def _post(
        self, status: str, key: str, notification: Notification, alert: dict[str, object]
    ) -> None:
        title = cut(one_line(notification.summary) or heading(notification), _TITLE)
        event = {"title": title, "status": status, "deduplication_key": dedup_key(key), **alert}
        if notification.link and is_web_address(notification.link):
            event["source_url"] = notification.link
        post(self._url, event, self._headers)


def _description(notification: Notification) -> str:
    """Markdown, in which all that comes from users is in code blocks, where nothing is markup."""
    summary = Section("Summary", [one_line(notification.summary)])
    sections, anchors = [summary, *notification.sections], []
    for target in links(notification):
        address = target.lines[0]
        if is_web_address(address) and not re.search(r"[<>\\]", address):
            anchors.append(f"[{target.label}](<{address}>)")
        else:
            sections.append(target)
    blocks = map(_block, fitted(sections, total=_ALL_SECTIONS, each=_ALL_SECTIONS // 2))
    return "\n\n".join([*blocks, " · ".join(anchors)]).strip()


def _block(section: Section) -> str:
    label = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", section.label)
    body = "\n".join(section.lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"**{label or 'Note'}**\n{fence}\n{body}\n{fence}"


RECEIVER = IncidentIo
