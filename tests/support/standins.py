"""Loopback stand-ins for hosted services. Each enforces its service's documented limits."""

import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROUTING_KEY = "0123456789abcdef0123456789abcdef"


@dataclass
class Request:
    at: datetime
    path: str
    body: object
    status: int | None = None
    method: str = "POST"
    headers: object = field(default=None, repr=False)
    data: bytes = field(default=b"", repr=False)


class StandIn:
    """Give it the test's clock, if that is virtual: rate limits are counted on it."""

    path = "/"

    def __init__(self, clock=lambda: datetime.now(UTC)):
        self.requests = []
        self._clock = clock
        self._script = deque()
        self._lock = threading.Lock()
        self._answering = threading.Event()
        self._answering.set()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.path}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def fail(self, status, times=1, *, text="scripted failure", retry_after=None):
        """Answers the next requests with this status. `None` drops the connection instead."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        self._script.extend([(status, text, headers)] * times)

    def hang(self):
        """Takes requests and answers none, until `release`."""
        self._answering.clear()

    def release(self):
        self._answering.set()

    def answer(self, method, path, headers, data):
        try:
            body = json.loads(data)
        except ValueError:
            body = None
        request = Request(self._clock(), path, body, None, method, headers, data)
        with self._lock:
            self.requests.append(request)
        self._answering.wait()
        with self._lock:
            if self._script:
                answer = self._script.popleft()
            elif not self._serves(request):
                answer = 404, "no_service", {}
            else:
                answer = self._judge(request, len(data))
            request.status = answer[0]
        return answer

    def _serves(self, request):
        return (request.method, request.path) == ("POST", self.path)

    def _accepted_within(self, request, seconds):
        since = request.at - timedelta(seconds=seconds)
        return [r for r in self.requests if r.status in (200, 202) and r.at > since]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, text, headers = self.server.stand_in.answer(
            self.command, self.path, self.headers, data
        )
        if status is None:
            return
        try:
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(text.encode())}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())
        except ConnectionError:
            pass  # the caller gave up waiting

    do_GET = do_POST

    def log_message(self, *_):
        pass


class PagerDutyStandIn(StandIn):
    """Events API v2. The lists hold request bodies."""

    path = "/v2/enqueue"
    routing_key = ROUTING_KEY

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.triggers = []  # every accepted trigger, repeats on an open key too
        self.resolves = []  # every accepted resolve, those that closed nothing too
        self.acknowledged = []  # the dedup keys of open alerts that were acknowledged
        self.alerts = []  # the triggers that opened an alert
        self.open_alerts = {}  # (routing key, dedup key) -> its latest trigger

    @property
    def pages(self):
        """The alerts of high urgency."""
        return [a for a in self.alerts if a["payload"]["severity"] in ("critical", "error")]

    def _judge(self, request, size):
        event = request.body
        errors = _event_errors(event, size) if isinstance(event, dict) else ["not a JSON object"]
        if errors:
            return 400, json.dumps({"status": "invalid event", "errors": errors}), {}
        recent = self._accepted_within(request, 60)
        if sum(r.body["routing_key"] == event["routing_key"] for r in recent) >= 120:
            return 429, "", {}
        key = event["routing_key"], event.get("dedup_key") or f"generated-{len(self.requests)}"
        if event["event_action"] == "trigger":
            self.triggers.append(event)
            if key not in self.open_alerts:
                self.alerts.append(event)
            self.open_alerts[key] = event
        elif event["event_action"] == "acknowledge" and key in self.open_alerts:
            self.acknowledged.append(key[1])
        elif event["event_action"] == "resolve":
            self.resolves.append(event)
            self.open_alerts.pop(key, None)
        return 202, json.dumps({"status": "success", "dedup_key": key[1]}), {}


def _event_errors(event, size):
    action, payload = event.get("event_action"), event.get("payload", {})
    rules = {
        "size": size <= 512_000,
        "routing_key": len(event.get("routing_key", "")) == 32,
        "event_action": action in ("trigger", "acknowledge", "resolve"),
        "dedup_key": (action != "trigger") <= len(event.get("dedup_key", "")) <= 255,
    }
    if action == "trigger":
        rules["summary"] = 0 < len(payload.get("summary", "")) <= 1024
        rules["source"] = payload.get("source")
        rules["severity"] = payload.get("severity") in ("critical", "error", "warning", "info")
        rules["links"] = all(link.get("href") for link in event.get("links", []))
    return [f"{name} is invalid" for name, kept in rules.items() if not kept]


class SlackStandIn(StandIn):
    """An incoming webhook. It takes one message a second, and a burst of three on top."""

    path = "/services/T0000000/B0000000/standInWebhookSecret0000"

    reply_path = "/actions/T0000000/1/standInResponseSecret"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.messages = []
        self.replies = []  # what was posted to a button's `response_url`

    def _serves(self, request):
        return super()._serves(request) or request.path == self.reply_path

    @property
    def texts(self):
        """Each message's blocks as one string."""
        return ["\n".join(_texts(message)) for message in self.messages]

    @property
    def refs(self):
        texts = [*self.texts, *(message.get("text", "") for message in self.messages)]
        return re.findall(r"<[!@][^>]*>", "\n".join(texts))

    def _judge(self, request, size):
        message = request.body
        if not isinstance(message, dict):
            return 400, "invalid_payload", {}
        blocks = message.get("blocks", [])
        if not blocks and not message.get("text"):
            return 400, "no_text", {}
        limits = {"header": 150, "section": 3000}
        if len(blocks) > 50 or not all(
            0 < len(block["text"]["text"]) <= limits[block["type"]]
            for block in blocks
            if block["type"] in limits
        ):
            return 400, "invalid_blocks", {}
        if not all(map(_is_button, buttons(message))):
            return 400, "invalid_blocks", {}
        if request.path == self.reply_path:
            self.replies.append(message)
            return 200, "ok", {}
        if len(json.dumps(blocks, ensure_ascii=False)) > 13_000:
            return 400, "msg_blocks_too_long", {}
        if any(len(self._accepted_within(request, span)) >= 3 + span for span in (1, 10, 60)):
            return 429, "rate_limited", {"Retry-After": "1"}
        self.messages.append(message)
        return 200, "ok", {}


def buttons(message):
    rows = (block for block in message.get("blocks", []) if block["type"] == "actions")
    return [button for row in rows for button in row["elements"]]


def _is_button(button):
    limits = ((button["text"]["text"], 75), (button["action_id"], 255), (button["value"], 2000))
    return all(0 < len(text) <= most for text, most in limits)


def _texts(message):
    return [block["text"]["text"] for block in message.get("blocks", []) if "text" in block]


class TeamsStandIn(StandIn):
    """A flow's webhook. It answers 202 even where the flow then fails, and posts nothing."""

    path = "/workflows/0000/triggers/manual/paths/invoke?api-version=1&sig=standInSignature0000"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.cards = []
        self.dropped = []  # why

    @property
    def texts(self):
        """What each card shows. Only a TextRun is free of Markdown, so nothing else is read."""
        return [
            "\n".join("".join(run["text"] for run in block["inlines"]) for block in card["body"])
            for card in self.cards
        ]

    def _judge(self, request, size):
        if not isinstance(request.body, dict):
            return 400, "InvalidRequestContent", {}
        (attachment,) = request.body["attachments"]
        rules = {
            "not a card": attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
            and attachment["content"]["type"] == "AdaptiveCard",
            "too large": len(json.dumps(request.body)) <= 28_000,
            "too many": len(self._accepted_within(request, 300)) < 25,
        }
        if broken := [why for why, kept in rules.items() if not kept]:
            self.dropped += broken
        else:
            self.cards.append(attachment["content"])
        return 202, "", {}
