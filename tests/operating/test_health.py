"""Liveness, readiness, and a store that goes away."""

import socket
import time
from datetime import timedelta

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Backlog, Tick
from lineage_sentinel.server import appender, engine_loop, service
from tests.operating.site import broke, contracts, serving, write, wrote
from tests.support.broker import Relay
from tests.support.waiting import wait_until
from tests.support.world import MONDAY, NAMESPACE


def statuses(site):
    return [site.http.get(path).status_code for path in ("/healthz", "/readyz")]


def test_an_engine_that_is_behind_is_ready_and_one_that_hangs_is_not_alive(site, monkeypatch):
    site.settle()
    assert site.http.get("/healthz").json() == {"status": "ok", "role": "engine"}
    with site.stalled():
        site.send(wrote("payments", site.now))
        behind = {"status": "ok", "role": "engine", "lag": 1, "idle": False}
        assert site.http.get("/readyz").json() == behind
        with monkeypatch.context() as patch:
            patch.setattr(engine_loop, "STUCK_AFTER", timedelta(milliseconds=50))
            assert statuses(site) == [503, 503]
    site.settle()
    assert statuses(site) == [200, 200]


@pytest.fixture
def relay(postgres_url):
    with Relay(postgres_url) as made:
        yield made


def test_a_lost_database_acknowledges_nothing_and_recovers(folder, relay, pagerduty, caplog):
    with serving(folder, relay.url) as site:
        assert site.send(wrote("orders", site.now)).status_code == 200
        relay.cut()
        refusal = site.send(*(events := broke("payments", site.now)))
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
        assert "cannot be used" in refusal.json()["error"]
        assert statuses(site) == [200, 503]  # a restart would not help
        assert "127.0.0.1" not in site.http.get("/readyz").text
        assert (site.metric("sentinel_store_up"), site.metric("sentinel_lag_entries")) == (0, None)
        assert site.metric('sentinel_intake_refusals_total{status="503"}') == 1
        wait_until(lambda: "the engine is waiting" in caplog.text)

        relay.restore()
        assert site.metric("sentinel_store_up") == 1
        assert statuses(site) == [200, 200]
        assert len(site.logged(Event)) == 1
        assert site.send(*events).status_code == 200
        wait_until(lambda: pagerduty.pages)
    assert "the store is back" in caplog.text
    assert "Traceback" not in caplog.text


def test_after_a_lost_database_a_brokers_backlog_is_logged_before_any_event(folder, relay):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        write(folder, "sentinel.yml", {"broker": f"amqp://127.0.0.1:{deaf.getsockname()[1]}"})
        with serving(folder, relay.url) as site:
            site.settle()
            before = len(site.logged(Backlog))
            relay.cut()
            assert site.send(wrote("orders", site.now)).status_code == 503
            relay.restore()
            assert site.send(wrote("orders", site.now)).status_code == 200
            *_, news, last = site.logged(Backlog | Event)
            assert len(site.logged(Backlog)) > before
            assert news.behind and isinstance(last, Event)


def test_behind_a_commit_that_hangs_events_are_refused_at_once(folder, relay, monkeypatch):
    with serving(folder, relay.url) as site:
        with monkeypatch.context() as patch:
            patch.setattr(appender, "STALLED_AFTER", 0.1)
            relay.freeze()
            try:
                first = site.service.appender.append([Tick()])
                time.sleep(0.5)
                refusal = site.send(wrote("orders", site.now))
                assert (refusal.status_code, refusal.headers["Retry-After"]) == (503, "1")
                assert (statuses(site), first.done()) == ([200, 503], False)
            finally:
                relay.restore()
        first.result(30)
        assert site.send(wrote("orders", site.now)).status_code == 200


def test_a_database_that_hangs_cannot_hold_up_a_stop(folder, relay, monkeypatch):
    with serving(folder, relay.url) as site, monkeypatch.context() as patch:
        patch.setattr(service, "STOP_SECONDS", 0.3)
        relay.freeze()
        with pytest.raises(UnavailableError, match="gave up on a clean stop"):
            site.service.stop()
        relay.restore()


def test_a_restart_after_hours_tells_of_one_gap_and_of_no_late_table(folder, pagerduty, capsys):
    tables = [f"table_{number}" for number in range(20)]
    promise = {"namespace": NAMESPACE, "freshness": {"max_age": "1h"}}
    write(folder, "expectations/all.yml", contracts(*({"name": one} | promise for one in tables)))
    with serving(folder) as site:
        site.send(*(wrote(one, site.now) for one in tables))
    with serving(folder, now=MONDAY + timedelta(hours=6)) as site:
        site.wait(minutes=4)
        site.send(*(wrote(one, site.now) for one in tables))
        for _ in range(3):
            site.wait(minutes=4)
            wait_until(lambda: site.service.log.head().at == site.now)
        site.settle()
        assert site.http.get("/api/v1/incidents").json()["incidents"] == []
    assert capsys.readouterr().err.count("Lineage Sentinel was down for 6") == 1
    assert not pagerduty.pages
