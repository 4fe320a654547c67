"""The buttons in Slack, against a running service that is guarded by tokens."""

import hmac
import itertools
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urljoin

import pytest
import yaml
from starlette.testclient import TestClient

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.commands import EndSilence, Resolve
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.database import Database
from lineage_sentinel.web import slack as route
from lineage_sentinel.web.server import create_app
from tests.support.standins import SlackStandIn, StandIn, buttons
from tests.support.waiting import wait_until
from tests.support.world import dataset, event

SENDER = "a-token-that-only-sends"
TAPS = itertools.count()


class Site:
    """The teams `data` and `other` each have a channel, and a Slack app of their own."""

    def __init__(self, service, http, chats):
        self.service, self.http, self.chats = service, http, chats

    def breaks(self, table, chat="data"):
        """Returns the buttons of the page, by their action."""
        verdict = {"assertions": [{"assertion": "not_null", "column": "id", "success": False}]}
        now, tested = datetime.now(UTC), [dataset(table, dataQualityAssertions=verdict)]
        events = [
            event("COMPLETE", f"load.{table}", str(uuid.uuid4()), now, [], [table]),
            event("COMPLETE", f"test.{table}", str(uuid.uuid4()), now, tested),
        ]
        token = {"Authorization": f"Bearer {SENDER}"}
        self.http.post("/api/v1/lineage/batch", json=events, headers=token).raise_for_status()
        sent = self.chats[chat].messages
        page = wait_until(lambda: [message for message in sent if table in message["text"]])[0]
        return {button["action_id"]: button for button in buttons(page)}

    def request(self, button, app="data", user="U001", age=0, **more):
        chat = self.chats[app]
        payload = {
            "type": "block_actions",
            "user": {"id": user, "username": "night.shift"},
            "actions": [button | {"action_ts": str(next(TAPS))}],
            "response_url": urljoin(chat.url, chat.reply_path),
        }
        return signed(urlencode({"payload": json.dumps(payload | more)}).encode(), app, age)

    def post(self, request):
        return self.http.post("/api/v1/slack", **request)

    def press(self, button, app="data", **more):
        """Returns what the person is told."""
        replies = self.chats[app].replies
        before = len(replies)
        self.post(self.request(button, app, **more)).raise_for_status()
        (reply,) = wait_until(lambda: replies[before:])
        assert (reply["response_type"], reply["replace_original"]) == ("ephemeral", False)
        return reply["text"]

    def acknowledged_by(self, label="INC-1"):
        with self.service.view() as view:
            return view.incident(label).acknowledged_by

    @property
    def silences(self):
        with self.service.view() as view:
            return list(view.state.silences.values())


def signed(body, app="data", age=0):
    timestamp = str(int(time.time()) - age)
    signature = hmac.digest(
        f"secret of {app}".encode(), f"v0:{timestamp}:".encode() + body, "sha256"
    )
    headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": f"v0={signature.hex()}"}
    return {"content": body, "headers": headers}


@pytest.fixture
def start(tmp_path, sqlite_url):
    def start(has_buttons=True, **keys):
        chats = {team: stack.enter_context(SlackStandIn()) for team in ("data", "other")}
        receivers = {team: {"type": "slack", "url": chats[team].url} | keys for team in chats}
        for team in chats if has_buttons else ():
            receivers[team]["signing_secret"] = f"secret of {team}"
        receivers["data"]["fallback"] = "other"
        files = {
            "routing/all.yml": {
                "receivers": receivers,
                "teams": {team: {"page": team} for team in chats},
                "consumers": [{"name": "dashboard", "tier": "T0", "reads": ["*"]}],
            },
            "expectations/all.yml": {"datasets": [{"name": "*", "owner": "data"}]},
            "sentinel.yml": {"tokens": {"jobs": {"token": SENDER, "may": "send"}}},
        }
        for path, content in files.items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(yaml.safe_dump(content))
        database = Database(sqlite_url)
        stack.callback(database.close)
        service = Service(load_project(tmp_path, {}), database)
        service.start()
        stack.callback(service.stop)
        return Site(service, stack.enter_context(TestClient(create_app(service))), chats)

    with ExitStack() as stack:
        yield start


def test_acknowledge_acts_once_and_not_when_the_page_is_over(start):
    site = start()
    page, later = site.breaks("payments"), site.breaks("orders")
    assert site.press(page["acknowledge"]) == "INC-1 acknowledged"
    assert site.press(page["acknowledge"]) == "night.shift (Slack) has acknowledged INC-1"
    assert [site.acknowledged_by(), site.acknowledged_by("INC-2")] == ["night.shift (Slack)", None]
    told = wait_until(lambda: site.chats["data"].messages[2:])
    assert ("Acknowledged by night.shift" in told[0]["text"], buttons(told[0])) == (True, [])
    site.service.carry_out(Resolve("ops", "INC-2", "a test"))
    assert "this page is over" in site.press(later["silence"])
    assert not site.silences


def test_silence_is_made_once_by_a_double_tap_and_not_again_by_a_repeat(start):
    site = start(silence_for="2h")
    button = site.breaks("payments")["silence"]
    assert button["text"]["text"] == "Silence for 2 h"
    taps = [site.request(button), site.request(button)]
    with ThreadPoolExecutor() as pool:
        assert [answer.status_code for answer in pool.map(site.post, taps)] == [200, 200]
    replies = site.chats["data"].replies
    wait_until(lambda: len(replies) == 2)
    assert sorted(reply["text"][:16] for reply in replies) == [
        "INC-1 is already",
        "SIL-1 silences I",
    ]
    (silence,) = site.silences
    assert silence.incident == "INC-1"
    assert silence.end - silence.start > timedelta(minutes=119)

    site.service.carry_out(EndSilence("ops", silence.label))
    site.post(taps[0]).raise_for_status()
    assert not site.silences


def test_another_teams_app_cannot_act_on_a_page_that_it_was_not_sent(start):
    site = start()
    button = site.breaks("payments")["acknowledge"]
    assert site.post(site.request(button, "other")).status_code == 403
    as_its_own = button | {"value": json.dumps(json.loads(button["value"]) | {"receiver": "other"})}
    assert "other was not sent this page" in site.press(as_its_own, "other")
    assert site.acknowledged_by() is None


def test_a_page_that_fell_over_is_answered_where_it_arrived(start):
    site = start()
    site.chats["data"].fail(403)
    assert (
        site.press(site.breaks("payments", "other")["acknowledge"], "other") == "INC-1 acknowledged"
    )


def test_only_the_listed_users_may_act(start):
    site = start(users=["U001"])
    button = site.breaks("payments")["acknowledge"]
    assert "U002 is not among the users" in site.press(button, user="U002")
    assert site.acknowledged_by() is None
    assert site.press(button) == "INC-1 acknowledged"


def test_only_what_is_signed_and_fresh_is_read(start, caplog):
    site = start()
    button = site.breaks("payments")["acknowledge"]
    good = site.request(button)
    refused = [
        {"content": b"not even a form"},
        good | {"content": good["content"] + b"&"},
        good | {"headers": good["headers"] | {"X-Slack-Request-Timestamp": "9" * 5000}},
        good | {"headers": good["headers"] | {"X-Slack-Signature": "é".encode()}},
        signed(good["content"], "nobody"),
        site.request(button, age=400),
        site.request(button, age=-400),
    ]
    assert [site.post(request).status_code for request in refused] == [401] * len(refused)
    unreadable = [signed(b"\xff"), signed(b"payload=[]"), site.request(button | {"value": "7"})]
    assert [site.post(request).status_code for request in unreadable] == [400] * 3
    assert site.post(site.request({"action_id": "of another feature"})).status_code == 200
    assert site.acknowledged_by() is None

    with StandIn() as elsewhere:
        site.post(site.request(button, response_url=elsewhere.url, message="é" * 20_000))
        wait_until(lambda: "response_url is not Slack's" in caplog.text)
    assert (elsewhere.requests, site.acknowledged_by()) == ([], "night.shift (Slack)")


def test_slack_is_answered_while_the_engine_is_busy_and_the_person_afterwards(start, monkeypatch):
    site = start()
    request = site.request(site.breaks("payments")["acknowledge"])
    monkeypatch.setattr(route, "DEADLINE", 0.05)
    with site.service.view():  # the engine waits meanwhile
        assert site.post(request).status_code == 200
        assert not site.chats["data"].replies
    assert wait_until(lambda: site.chats["data"].replies)[0]["text"] == "INC-1 acknowledged"


def test_with_no_signing_secret_there_are_no_buttons_and_no_route(start):
    site = start(has_buttons=False)
    assert site.breaks("payments") == {}
    assert site.post(signed(b"")).status_code == 404
