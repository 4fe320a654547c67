"""Liveness, readiness, and a store that goes away."""

import socket
import time
from datetime import timedelta

import pytest

from lineage_sentinel.model.errors import UnavailableError
from lineage_sentinel.model.events import Event
from lineage_sentinel.model.log import Backlog, Tick
from lineage_sentinel.server import appender, engine_loop, service
from lineage_sentinel.server.health import STALLS
from lineage_sentinel.store import postgres_connection
from tests.operating.site import broke, contracts, serving, write, wrote
from tests.support.broker import Relay
from tests.support.waiting import wait_until
from tests.support.world import MONDAY, NAMESPACE, dataset, event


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


def stalls(site):
    """What readiness says, and the causes for which the metric is 1."""
    answer = site.http.get("/readyz")
    causes = [one for one in STALLS if site.metric(f'sentinel_stalled{{cause="{one}"}}')]
    return (answer.json()["error"] if answer.status_code == 503 else None), causes


def test_an_engine_that_stands_still_is_not_ready_but_its_standby_is(site, caplog):
    site.settle()
    with site.stalled(), serving(site.folder, now=site.now) as standby:
        site.now += timedelta(seconds=31)
        words, causes = stalls(site)
        assert ("the engine has done no work for 31" in words, causes) == (True, ["engine"])
        assert stalls(standby) == (None, [])
    site.wait()
    assert stalls(site) == (None, [])
    assert "pages may not go out" in caplog.text and "pages can go out again" in caplog.text


def test_timers_that_do_not_fire_fail_readiness(site, monkeypatch):
    site.settle()
    monkeypatch.setattr(site.service.loop, "_record", lambda _: None)  # no tick reaches the log
    site.wait(minutes=2)
    wait_until(lambda: stalls(site)[1] == ["timers"])
    assert "a timer has been overdue for 1" in stalls(site)[0]
    monkeypatch.undo()
    wait_until(lambda: stalls(site) == (None, []))


def test_a_log_ahead_of_the_clock_is_an_alarm_and_a_delayed_page_still_goes_out(site, pagerduty):
    site.send(wrote("orders", site.now))
    site.service.log.append([(site.now + timedelta(days=1), Tick())])
    wait_until(lambda: site.service.log.lag().entries == 0)
    words, causes = stalls(site)
    assert ("the log is 1 d ahead of this server's clock" in words, causes) == (True, ["clock"])

    # The table that it reads is being written, so its page waits for that verdict.
    parent = event("START", "load.orders", "a-run", site.now, [], ["orders"])
    write, test = broke("payments", site.now)
    site.send(parent, write | {"inputs": [dataset("orders")]}, test)
    wait_until(lambda: site.service.log.lag().entries == 0)
    with site.service.view() as view:
        assert list(view.state.breaches.delayed()) and not pagerduty.pages
    wait_until(lambda: site.wait(minutes=1) or pagerduty.pages)


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_sqlite_file_that_is_deleted_or_replaced_acknowledges_nothing(site, caplog, is_replaced):
    store = site.folder / "sentinel.db"
    store.unlink()
    if is_replaced:
        store.touch()
    refusal = site.send(wrote("orders", site.now))
    assert (refusal.status_code, statuses(site)) == (503, [200, 503])
    site.now += timedelta(seconds=5)  # the engine next uses the store to renew its lease
    wait_until(lambda: f"sentinel.db was {'replaced' if is_replaced else 'deleted'}" in caplog.text)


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


def test_connections_that_go_silent_are_replaced_and_pages_go_on(
    folder, relay, pagerduty, monkeypatch
):
    with serving(folder, relay.url) as site:
        monkeypatch.setattr(postgres_connection, "SILENT_AFTER", 1)
        relay.silence()
        events = broke("payments", site.now)
        wait_until(lambda: site.send(*events).status_code == 200)
        wait_until(lambda: site.wait(seconds=1) or pagerduty.pages)
        site.settle()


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
