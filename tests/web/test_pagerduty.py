"""PagerDuty's webhook, against a running service."""

import hmac
import itertools
import json
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
import yaml
from starlette.testclient import TestClient

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.model.commands import Resolve
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.database import Database
from lineage_sentinel.web import pagerduty as webhook
from lineage_sentinel.web.limits import MOST_IN_WEBHOOK
from lineage_sentinel.web.server import create_app
from tests.support.standins import PagerDutyStandIn
from tests.support.standins_api import TOKEN, PagerDutyRestStandIn
from tests.support.waiting import wait_until
from tests.support.world import dataset, event

SECRET = "webhook-secret"
IDS = itertools.count()


class Site:
    def __init__(self, service, http, pager, rest):
        self.service, self.http, self.pager, self.rest = service, http, pager, rest

    def fails_a_test(self, table):
        verdict = {"assertions": [{"assertion": "not_null", "column": "id", "success": False}]}
        now, tested = datetime.now(UTC), [dataset(table, dataQualityAssertions=verdict)]
        events = [
            event("COMPLETE", f"load.{table}", str(uuid.uuid4()), now, [], [table]),
            event("COMPLETE", f"test.{table}", str(uuid.uuid4()), now, tested),
        ]
        self.http.post("/api/v1/lineage/batch", json=events).raise_for_status()

    def breaks(self, table):
        self.fails_a_test(table)
        wait_until(lambda: table in str(self.pager.alerts[-1:]))
        return self.pager.alerts[-1]["dedup_key"]

    def post(self, body, secret=SECRET):
        signature = hmac.digest(secret.encode(), body, "sha256").hex()
        headers = {"X-PagerDuty-Signature": f"v1={'0' * 64}, v1={signature}"}
        return self.http.post("/api/v1/pagerduty", content=body, headers=headers)

    def acknowledges(self, body):
        return self.post(body).raise_for_status().json()["acknowledged"]


def happened(key, kind="incident.acknowledged"):
    data, agent = {"id": "Q1", "incident_key": key}, {"summary": "On-call"}
    told = {"id": str(next(IDS)), "event_type": kind, "agent": agent, "data": data}
    return json.dumps({"event": told}).encode()


@pytest.fixture
def start(tmp_path, sqlite_url):
    def start(**keys):
        pager, rest = (stack.enter_context(s()) for s in (PagerDutyStandIn, PagerDutyRestStandIn))
        routed = {"type": "pagerduty", "routing_key": pager.routing_key}
        routing = {
            "receivers": {
                "pager": routed | {"url": pager.url},
                "hook": routed | {"url": rest.url} | keys,
            },
            "teams": {"data": {"page": "pager"}},
            "consumers": [{"name": "dashboard", "tier": "T0", "reads": ["*"]}],
        }
        owners = {"datasets": [{"name": "*", "owner": "data"}]}
        for folder, content in (("routing", routing), ("expectations", owners)):
            (tmp_path / folder).mkdir()
            (tmp_path / folder / "all.yml").write_text(yaml.safe_dump(content))
        database = Database(sqlite_url)
        stack.callback(database.close)
        service = Service(load_project(tmp_path, {}), database)
        service.start()
        stack.callback(service.stop)
        stack.callback(rest.release)
        return Site(service, stack.enter_context(TestClient(create_app(service))), pager, rest)

    with ExitStack() as stack:
        yield start


def test_an_acknowledgement_there_is_one_here_and_only_once(start):
    site = start(webhook_secret=SECRET)
    key, _ = site.breaks("payments"), site.breaks("orders")
    body = happened(key)
    assert [site.acknowledges(body), site.acknowledges(body)] == [["INC-1"], []]
    wait_until(lambda: site.pager.acknowledged == [key])
    assert site.acknowledges(happened(key)) == []  # PagerDuty's echo of our own
    with site.service.view() as view:
        by = [view.incident(label).acknowledged_by for label in ("INC-1", "INC-2")]
    assert by == ["On-call (PagerDuty)", None]


@pytest.mark.parametrize("news", ["", "/news-1"])
def test_a_storms_key_or_its_news_acknowledges_all_of_its_incidents(start, news):
    site = start(webhook_secret=SECRET)
    for number in range(5):
        site.breaks(f"table_{number}")
    site.breaks("sixth")
    storm = site.pager.alerts[-1]["dedup_key"]
    site.fails_a_test("seventh")
    wait_until(lambda: site.pager.alerts[-1]["dedup_key"] == f"{storm}/news-1")
    assert site.acknowledges(happened(storm + news)) == ["INC-6", "INC-7"]


def test_other_events_projects_and_episodes_are_ignored(start):
    site = start(webhook_secret=SECRET)
    key = site.breaks("payments")
    for other in (f"other-{key}", key.replace("INC-1.1", "INC-1.0"), "disk full"):
        assert site.acknowledges(happened(other)) == []
    assert site.acknowledges(happened(key, "incident.resolved")) == []
    site.service.carry_out(Resolve("on-call", "INC-1"))
    assert site.acknowledges(happened(key)) == []


def test_only_a_signed_webhook_is_read(start):
    site = start(webhook_secret=SECRET)
    body = happened("key")
    assert site.post(body, "another secret").status_code == 401
    assert site.http.post("/api/v1/pagerduty", content=body).status_code == 401
    assert [site.post(bad).status_code for bad in (b"", b"[]", b'{"event": {"id": "\xff"}}')] == [
        400
    ] * 3
    assert site.post(b" " * (MOST_IN_WEBHOOK + 1)).status_code == 413


def test_with_no_secret_there_is_no_webhook(start):
    assert start().post(happened("key"), "").status_code == 404


def test_a_null_key_is_looked_up_and_an_outage_asks_for_it_again(start, monkeypatch):
    site = start(webhook_secret=SECRET, api_token=TOKEN)
    site.rest.alert_keys["Q1"] = site.breaks("payments")
    body = happened(None)
    site.rest.fail(500, times=2)
    assert site.post(body).status_code == 503
    with monkeypatch.context() as patch:
        patch.setattr(webhook, "DEADLINE", 0.2)
        site.rest.hang()
        assert "in time" in site.post(body).json()["error"]
    site.rest.release()
    wait_until(lambda: [request.status for request in site.rest.requests] == [500] * 2)
    assert site.acknowledges(body) == ["INC-1"]


@pytest.mark.parametrize(("keys", "cause"), [({}, "no api_token"), ({"api_token": "old"}, "401")])
def test_a_null_key_that_cannot_be_looked_up_is_logged(start, caplog, keys, cause):
    assert start(webhook_secret=SECRET, **keys).acknowledges(happened(None)) == []
    assert cause in caplog.text
