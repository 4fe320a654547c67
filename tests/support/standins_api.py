"""Stand-ins for the services that want a credential with each call."""

import base64
import hashlib
import hmac
import json
import re
import time
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

from tests.support.standins import SlackStandIn, StandIn

TOKEN = "stand-in-token-0000"


def _json(status, document):
    return status, json.dumps(document), {}


class SlackBotStandIn(SlackStandIn):
    """`chat.postMessage`, with a webhook's limits. Each kept message gains its `ts`."""

    path = "/api"
    channels = ("#incidents", "#other")

    def _serves(self, request):
        return request.path in ("/api/chat.postMessage", "/api/auth.test")

    def _judge(self, request, size):
        message = request.body
        parents = [(m["channel"], m["ts"]) for m in self.messages if "thread_ts" not in m]
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            error = "invalid_auth"
        elif request.path == "/api/auth.test":
            return _json(200, {"ok": True})
        elif message.get("channel") not in self.channels:
            error = "channel_not_found"
        elif "thread_ts" in message and (message["channel"], message["thread_ts"]) not in parents:
            error = "thread_not_found"
        else:
            status, error, headers = super()._judge(request, size)
            if status == 429:
                return status, json.dumps({"ok": False, "error": "ratelimited"}), headers
            if status == 200:
                message["ts"] = f"1772418600.{len(self.requests):05}0"
                return _json(200, {"ok": True, "channel": "C0000000", "ts": message["ts"]})
        return _json(200, {"ok": False, "error": error})


class JiraStandIn(StandIn):
    """Jira Cloud's REST API v3, for the project DATA. Its search lags 30 s behind."""

    user = "sentinel@example.com"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.issues = []
        self.lose_next_create = False  # make the issue, and drop the connection
        self.workflow = {"In Progress": "indeterminate", "Won't Do": "done", "Done": "done"}

    def _serves(self, request):
        return request.path.startswith("/rest/api/3/")

    def _judge(self, request, size):
        basic = base64.b64encode(f"{self.user}:{TOKEN}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {basic}":
            return 401, "Client must be authenticated to access this resource.", {}
        url = urlsplit(request.path)
        match request.method, url.path.split("/")[4:]:
            case "GET", ["search", "jql"]:
                return self._search(parse_qs(url.query), request.at)
            case "GET", ["project", "DATA"]:
                return _json(200, {"key": "DATA"})
            case "POST", ["issue"]:
                return self._create(request.body["fields"], request.at)
            case _, ["issue", number, *rest] if int(number) < len(self.issues):
                return self._on_issue(self.issues[int(number)], rest, request)
        return _json(404, {"errorMessages": ["not found"]})

    def _search(self, query, now):
        label = re.fullmatch(r'labels = "(\S+)"', query["jql"][0])[1]
        indexed = [one for one in self.issues if now - one["created"] >= timedelta(seconds=30)]
        return _json(200, {"issues": [{"id": i["id"]} for i in indexed if label in i["labels"]]})

    def _create(self, fields, now):
        rules = {
            "project": fields["project"] == {"key": "DATA"},
            "issuetype": fields["issuetype"] == {"name": "Task"},
            "summary": re.fullmatch(r"[^\r\n]{1,255}", fields["summary"]),
            "description": _is_document(fields["description"]),
            "labels": all(re.fullmatch(r"\S{1,255}", label) for label in fields["labels"]),
        }
        if errors := {name: "is invalid" for name, kept in rules.items() if not kept}:
            return _json(400, {"errorMessages": [], "errors": errors})
        number = str(len(self.issues))
        self.issues.append(
            fields | {"id": number, "created": now, "status": "To Do", "comments": []}
        )
        lost, self.lose_next_create = self.lose_next_create, False
        return _json(None if lost else 201, {"id": number, "key": f"DATA-{number}"})

    def _on_issue(self, issue, rest, request):
        offered = {str(n): name for n, name in enumerate(self.workflow, start=11)}
        match request.method, rest:
            case "GET", []:
                return _json(200, {"fields": {"status": self._status(issue["status"])}})
            case "GET", ["transitions"]:
                listed = [
                    {"id": n, "name": to, "to": self._status(to)} for n, to in offered.items()
                ]
                return _json(200, {"transitions": listed})
            case "POST", ["transitions"] if request.body["transition"]["id"] in offered:
                issue["status"] = offered[request.body["transition"]["id"]]
                return 204, "", {}
            case "POST", ["comment"] if _is_document(request.body["body"]):
                issue["comments"].append(request.body["body"])
                return _json(201, {"id": "1"})
        return _json(400, {"errorMessages": ["invalid request"]})

    def _status(self, name):
        return {"name": name, "statusCategory": {"key": self.workflow.get(name, "new")}}


def _is_document(document):
    if not isinstance(document, dict) or len(json.dumps(document)) > 32_767:
        return False
    nodes = [node for paragraph in document["content"] for node in paragraph["content"]]
    is_filled = all(node["type"] == "hardBreak" or node["text"] for node in nodes)
    return (document["type"], document["version"]) == ("doc", 1) and is_filled


class WebhookStandIn(StandIn):
    """A user's endpoint, written from docs/reference/receivers.md."""

    path = "/hooks/sentinel"

    @property
    def bodies(self):
        return [request.body for request in self.requests if request.status == 200]

    def _judge(self, request, size):
        timestamp = request.headers["X-Sentinel-Timestamp"]
        signed = hmac.new(TOKEN.encode(), timestamp.encode() + b"." + request.data, hashlib.sha256)
        is_fresh = abs(time.time() - int(timestamp)) < 300
        if request.headers["X-Sentinel-Signature"] != f"v1={signed.hexdigest()}" or not is_fresh:
            return 401, "bad signature", {}
        return (200, "", {}) if size <= 2**20 else (413, "too large", {})


class PagerDutyRestStandIn(StandIn):
    """Lists an incident's alerts."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.alert_keys = {}  # by PagerDuty's id for the incident

    def _serves(self, request):
        return re.fullmatch(r"/incidents/\w+/alerts(\?.*)?", request.path)

    def _judge(self, request, size):
        if request.headers["Authorization"] != f"Token token={TOKEN}":
            return 401, "", {}
        key = self.alert_keys.get(request.path.split("/")[2])
        return _json(200, {"alerts": [{"alert_key": key}]}) if key else (404, "", {})


class IncidentIoStandIn(StandIn):
    """An HTTP alert source."""

    path = "/v2/alert_events/http/01STANDINSOURCE0000"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.alerts = []  # the events that opened an alert
        self.open_alerts = {}  # by deduplication key

    def _serves(self, request):
        return (request.method, urlsplit(request.path).path) == ("POST", self.path)

    def _judge(self, request, size):
        event, in_url = request.body, parse_qs(urlsplit(request.path).query).get("token")
        if request.headers["Authorization"] != f"Bearer {TOKEN}" and in_url != [TOKEN]:
            return _json(401, {"type": "authentication_error", "asked": request.path})
        if size > 512_000:
            return _json(413, {"type": "too_large"})
        key = event.get("deduplication_key")
        if not (event.get("title") and key and event.get("status") in ("firing", "resolved")):
            return _json(422, {"type": "validation_error"})
        if len(self._accepted_within(request, 60)) >= 120:
            return _json(429, {"type": "rate_limit_reached"})
        if event["status"] == "resolved":
            self.open_alerts.pop(key, None)
        elif key not in self.open_alerts:
            self.alerts.append(event)
            self.open_alerts[key] = event
        return _json(202, {"status": "success", "deduplication_key": key})
