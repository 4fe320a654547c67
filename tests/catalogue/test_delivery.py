"""A catalogue that is down, slow or wrong, and events of our own that come back."""

import gzip
import json
import uuid
from datetime import UTC, datetime, timedelta

import httpx
import pytest
import sqlalchemy as sa

from lineage_sentinel.config.loader import ProjectError, load_project
from lineage_sentinel.events.parse import parse_event, read_batch
from lineage_sentinel.intake.messages import read_message
from lineage_sentinel.notify.catalogue import sender as sending
from lineage_sentinel.onboarding.doctor.examination import examine
from lineage_sentinel.store import catalogue_outbox, tables
from lineage_sentinel.store.pruning import prune
from tests.catalogue.test_findings import NO_NULLS, NULLS, load
from tests.cli.conftest import cli  # noqa: F401
from tests.operating.site import contracts, routing, samples, write
from tests.support.server import Server, free_port
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until
from tests.support.world import dataset, event

TOKEN = "the-token-of-the-catalogue"


@pytest.fixture
def waiting(platform):
    """Two reports wait."""
    w = platform(NO_NULLS)
    load(w, 0)
    load(w, 1, nulls=400)
    return w


@pytest.mark.parametrize("status", [None, 401, 404, 429, 500, 503])
def test_a_failure_is_tried_again_later_and_in_order(waiting, catalogue, status):
    results = []
    sender = catalogue.sender(waiting.database, count=results.append)
    catalogue.fail(status, times=8)
    assert [sender.send_next() for _ in range(10)] == [1, 2, 4, 8, 16, 32, 60, 60, 0, 0]
    assert results == ["retried"] * 8 + ["sent"] * 2
    assert [one["eventType"] for one in catalogue.events] == ["START", "COMPLETE", "START", "FAIL"]
    assert {request.data for request in catalogue.requests[:9]} == {catalogue.requests[0].data}


@pytest.mark.parametrize(("status", "times"), [(422, 1), (500, sending.MOST_SERVER_ERRORS)])
def test_an_event_that_it_will_not_take_does_not_hold_up_the_rest(
    waiting, catalogue, caplog, status, times
):
    sender = catalogue.sender(waiting.database)
    catalogue.fail(status, times)
    for _ in range(times + 1):
        sender.send_next()
    assert catalogue.shown("orders") == {NULLS: False}
    assert f"will not get a run of checks.postgres_db_5432.orders: HTTP {status}" in caplog.text


def test_a_redirect_is_no_delivery(waiting, catalogue, monkeypatch):
    monkeypatch.setattr(catalogue, "_judge", lambda *_: (302, "", {"Location": "/sign-in"}))
    assert catalogue.sender(waiting.database).send_next() == 1
    assert (len(catalogue.requests), waiting.outbox.backlog()[0]) == (1, 2)


def test_a_server_that_has_lost_the_lease_sends_nothing(waiting, catalogue):
    catalogue.sender(waiting.database, may_send=lambda: False).send_next()
    assert (catalogue.requests, waiting.outbox.backlog()[0]) == ([], 2)


def test_the_oldest_reports_make_room(platform, catalogue, monkeypatch, caplog, database_url):
    monkeypatch.setattr(catalogue_outbox, "MOST_WAITING", 3)
    w, dropped = platform(NO_NULLS, url=database_url), []
    w.driver.catalogue = catalogue_outbox.CatalogueOutbox(w.database, dropped.append)
    for number in range(8):
        load(w, number, nulls=400 * (number == 7))
    assert (w.outbox.backlog()[0], sum(dropped)) == (3, 5)
    assert caplog.text.count("so the oldest go") == 1
    assert catalogue.take_all(w.database).shown("orders") == {NULLS: False}


def test_once_it_is_turned_off_what_waits_is_pruned(waiting):
    prune(waiting.project, waiting.database, waiting.now, lambda: None)
    assert waiting.outbox.backlog()[0] == 0


def test_our_own_events_never_reach_the_log(waiting, catalogue):
    bodies = [request.data for request in catalogue.take_all(waiting.database).requests]
    parsed = [
        *map(parse_event, bodies),
        *read_batch(b"[%b]" % b",".join(bodies)),
        *(read_message(gzip.compress(body), "a broker") for body in bodies),
    ]
    assert waiting.log.append([(waiting.now, one) for one in parsed]) == [None] * 12


def test_a_replay_ignores_our_own_events_and_sends_none(waiting, catalogue, cli, tmp_path):  # noqa: F811
    own = catalogue.take_all(waiting.database).events
    settings = {"catalogue": catalogue.url}
    write(tmp_path, "sentinel.yml", settings)
    write(tmp_path, "expectations/all.yml", contracts({"name": "orders", **NO_NULLS}))
    theirs = landed(datetime(2026, 3, 1, tzinfo=UTC), nulls=0)
    write(tmp_path, "events.jsonl", "\n".join(map(json.dumps, [theirs, *own])))

    replayed = cli("replay", "events.jsonl", "--db", "sqlite:///kept.db", "--json").json

    assert replayed["events"] == {"accepted": 1, "duplicate": 4, "rejected": 0}
    assert (replayed["notifications"], len(catalogue.requests)) == ([], 4)
    with sa.create_engine("sqlite:///kept.db", poolclass=sa.NullPool).connect() as connection:
        assert connection.execute(tables.catalogue_outbox.select()).all() == []
        assert connection.scalar(sa.select(tables.log_head.c.at)).day == 1


@pytest.mark.parametrize(
    ("given", "endpoint"),
    [
        ("http://marquez:5000", "http://marquez:5000/api/v1/lineage"),
        ("http://marquez:5000/?key=1", "http://marquez:5000/api/v1/lineage?key=1"),
        ({"url": "https://hub/openapi/lineage"}, "https://hub/openapi/lineage"),
    ],
)
def test_a_url_with_no_path_gets_the_usual_one(tmp_path, given, endpoint):
    write(tmp_path, "sentinel.yml", {"catalogue": given})
    assert load_project(tmp_path).catalogue.endpoint == endpoint


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("marquez:5000", "expected a URL"),
        ("${NOT_SET}", "not set in the environment"),
        ({"url": "http://marquez", "token": f"Bearer {TOKEN}"}, "without `Bearer`"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, given, words):
    write(tmp_path, "sentinel.yml", {"catalogue": given})
    with pytest.raises(ProjectError, match=words) as raised:
        load_project(tmp_path, {})
    assert TOKEN not in str(raised.value)


def test_doctor_warns_of_a_catalogue_that_is_down_and_behind(
    platform, catalogue, tmp_path, sqlite_url
):
    waiting = platform(NO_NULLS, url=sqlite_url)
    load(waiting, 0)
    load(waiting, 1)

    def said(url):
        write(tmp_path, "sentinel.yml", {"catalogue": url})
        found = (one.to_json() for one in examine(tmp_path, sqlite_url) if one.check == "catalogue")
        return [(one["status"], one["summary"].partition(",")[0]) for one in found]

    assert said(f"http://127.0.0.1:{free_port()}") == [
        ("warn", "the catalogue does not answer"),
        ("warn", "the catalogue is behind: 2 reports waiting"),
    ]
    catalogue.take_all(waiting.database)
    assert said(catalogue.url) == [("ok", "the catalogue's host answers; no event was sent")]


def landed(at, nulls):
    written = dataset("orders", rows=1000, nulls={"email": nulls})
    return event("COMPLETE", "load", str(uuid.uuid4()), at, [], [written])


def test_a_server_pages_while_the_catalogue_hangs_and_tells_it_after_a_crash(tmp_path, catalogue):
    settings = {"url": catalogue.url, "token": "${CATALOGUE_TOKEN}"}
    write(tmp_path, "sentinel.yml", {"catalogue": settings})
    write(tmp_path, "expectations/all.yml", contracts({"name": "orders", **NO_NULLS}))
    now = datetime.now(UTC)
    with PagerDutyStandIn() as pagerduty:
        write(tmp_path, "routing/routing.yml", routing(pagerduty))
        with Server(tmp_path, env={"CATALOGUE_TOKEN": TOKEN}) as server:
            route = f"{server.url}/api/v1/lineage"
            catalogue.hang()
            httpx.post(route, json=landed(now - timedelta(minutes=1), nulls=0))
            wait_until(lambda: catalogue.requests, "a call that hangs")
            httpx.post(route, json=landed(now, nulls=400))
            wait_until(lambda: pagerduty.triggers, "the page")
            assert catalogue.events == []

            server.kill()
            catalogue.release()
            wait_until(lambda: all(request.status for request in catalogue.requests))
            catalogue.fail(503, text=f"who is {TOKEN}?")
            # A killed server's lease would take ten seconds to lapse.
            store = sa.create_engine(f"sqlite:///{tmp_path}/sentinel.db", poolclass=sa.NullPool)
            with store.begin() as connection:
                connection.execute(tables.progress.update().values(held_until=now))
            server.start()
            sent = 'sentinel_catalogue_reports_total{result="sent"}'
            wait_until(lambda: samples(httpx.get(f"{server.url}/metrics").text)[sent] == 2)

            assert catalogue.shown("orders") == {NULLS: False}
            assert len({one["run"]["runId"] for one in catalogue.events}) == 2
            assert catalogue.requests[-1].headers["Authorization"] == f"Bearer {TOKEN}"
            assert httpx.post(route, json=catalogue.events[-1]).is_success
            assert httpx.post(f"{route}/batch", json=catalogue.events).is_success
            server.wait_until_idle()
            assert json.loads(server.run("lineage", "orders", "--json").stdout)["downstream"] == []
            assert "the catalogue failed, and is tried again in 1 s: HTTP 503" in server.output
            assert TOKEN not in server.output
        assert len({trigger["dedup_key"] for trigger in pagerduty.triggers}) == 1
    assert not any(TOKEN.encode() in file.read_bytes() for file in tmp_path.glob("sentinel.db*"))
