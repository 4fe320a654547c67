"""PagerDuty's Events API v2."""

from urllib.parse import quote, urlsplit

from lineage_sentinel.config.receivers import PagerDutySettings
from lineage_sentinel.model.notifications import Notification
from lineage_sentinel.model.time import MINUTE
from lineage_sentinel.notify.alerts import AlertService, dedup_key
from lineage_sentinel.notify.http import call, json_object, post, reach
from lineage_sentinel.notify.receiver import Limit
from lineage_sentinel.notify.text import cut, fitted, heading, is_web_address, links, one_line
from lineage_sentinel.store.outbox import Memo


class PagerDuty(AlertService):
    def __init__(self, settings: PagerDutySettings) -> None:
        self._url = str(settings.url)
        self._routing_key = settings.routing_key.get_secret_value()
        self.secrets = [self._routing_key]
        # At most 110 in any minute, where about 120 are allowed.
        self.limit = Limit(self._routing_key, interval=MINUTE / 90, burst=20)

    def open(self, key: str, notification: Notification, level: str) -> None:
        self._post("trigger", key, _alert(notification, level))

    def acknowledge(self, key: str) -> None:
        self._post("acknowledge", key, {})

    def close(self, key: str, notification: Notification) -> None:
        self._post("resolve", key, {})

    def new_memo(self) -> Memo:
        """PagerDuty drops a resolve that comes through another routing key."""
        route = {"type": "pagerduty", "url": self._url, "routing_key": self._routing_key}
        return Memo(settings=route)

    def probe(self) -> str:
        reach(self._url)
        return "its host answers; the routing key is untried"

    def _post(self, action: str, key: str, alert: dict[str, object]) -> None:
        event = {"routing_key": self._routing_key, "event_action": action}
        post(self._url, {**event, "dedup_key": dedup_key(key), **alert})


def alert_keys(events_url: str, token: str, incident_id: str) -> set[str]:
    """The dedup keys of a PagerDuty incident, from the REST API of the same region."""
    events = urlsplit(events_url.replace("://events.", "://api.", 1))
    url = f"{events.scheme}://{events.netloc}/incidents/{quote(incident_id, safe='')}/alerts"
    headers = {
        "Authorization": f"Token token={token}",
        "Accept": "application/vnd.pagerduty+json;version=2",
    }
    answer = json_object(call("GET", url, headers=headers, params={"limit": 100}))
    return {alert["alert_key"] for alert in answer.get("alerts", []) if alert.get("alert_key")}


def _alert(notification: Notification, severity: str) -> dict[str, object]:
    targets = links(notification)
    details: dict[str, list[str]] = {}
    for section in fitted([*notification.sections, *targets], total=100_000, each=60_000):
        details.setdefault(section.label, []).extend(section.lines)
    root = notification.root
    payload = {
        "summary": cut(one_line(notification.summary) or heading(notification), 1024),
        "source": cut(one_line(root.name if root else ""), 255) or "lineage-sentinel",
        "severity": severity,
        "timestamp": notification.at.isoformat(),
        "component": root and cut(one_line(root.namespace), 255),
        "group": notification.team and cut(one_line(notification.team), 255),
        "custom_details": {label: "\n".join(lines) for label, lines in details.items()},
    }
    alert: dict[str, object] = {
        "payload": {name: value for name, value in payload.items() if value},
        "client": "Lineage Sentinel",
        "links": [
            {"href": target.lines[0], "text": target.label}
            for target in targets
            if is_web_address(target.lines[0])
        ],
    }
    if notification.link and is_web_address(notification.link):
        alert["client_url"] = notification.link
    return alert


RECEIVER = PagerDuty
