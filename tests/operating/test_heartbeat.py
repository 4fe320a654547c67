"""The heartbeat goes on for as long as a fault would reach on-call, and no longer."""

from datetime import timedelta

import pytest

from lineage_sentinel.server import engine_loop
from lineage_sentinel.store.driver import Driver
from tests.operating.site import broke, serving, write, wrote
from tests.support.waiting import wait_until


@pytest.fixture
def site(folder, switch):
    write(folder, "sentinel.yml", {"heartbeat": switch.url})
    with serving(folder) as running:
        running.service.heartbeat.stop()  # the tests ask it instead of its thread
        running.now += timedelta(minutes=1)
        running.wait()
        yield running


@pytest.fixture
def beats(site, switch):
    def look():
        before = len(switch.requests)
        site.service.loop.lease.renew()
        site.service.heartbeat.beat_if_due()
        return len(switch.requests) > before

    return look


def work_for(site, **span):
    site.wait(**span)
    wait_until(lambda: site.service.loop.leader_tasks.delivering_at == site.now)


def test_it_beats_once_a_minute_and_after_the_clock_is_set_back(site, beats):
    assert beats()
    work_for(site, seconds=59)
    assert not beats()
    work_for(site, seconds=1)
    assert beats()
    work_for(site, seconds=-30)
    assert beats()


def test_it_stops_while_the_log_is_ahead_of_the_clock(site, beats, caplog):
    work_for(site, hours=-1)
    assert not beats()
    assert "ahead of this server's clock" in caplog.text


def test_it_stops_while_the_engine_hangs(site, beats, caplog):
    with site.stalled():
        site.now += timedelta(minutes=2)
        assert not beats()
    assert "the engine has done no work for 2" in caplog.text
    work_for(site, minutes=1)
    assert beats()


def test_it_stops_while_the_engine_keeps_failing(site, beats, caplog, monkeypatch):
    monkeypatch.setattr(Driver, "advance", lambda *_: 1 / 0)
    wait_until(lambda: "the engine failed" in caplog.text)
    site.now += timedelta(minutes=2)
    assert not beats()
    assert "the engine has done no work" in caplog.text


def test_it_stops_while_the_engine_is_far_behind(site, beats, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Driver, "advance", lambda *_: False)
        patch.setattr(engine_loop, "TICK_EVERY", timedelta(days=1))
        site.send(wrote("payments", site.now))
        work_for(site, minutes=5)
        assert beats()
        work_for(site, minutes=1)
        assert not beats()
    assert "the engine has been behind for 6" in caplog.text


def test_it_stops_while_the_outbox_hangs(site, beats, pagerduty, caplog):
    pagerduty.hang()
    site.send(*broke("payments", site.now))
    wait_until(lambda: pagerduty.requests)
    site.wait(minutes=2)
    assert not beats()
    assert "the outbox has done no work" in caplog.text
    pagerduty.release()
    work_for(site, minutes=1)
    assert beats()


def test_it_stops_while_a_page_cannot_be_delivered(site, beats, pagerduty, caplog):
    pagerduty.fail(503, retry_after=400)
    site.send(*broke("payments", site.now))
    wait_until(lambda: "failed, and is tried again" in caplog.text)
    work_for(site, minutes=4)
    assert beats()
    work_for(site, minutes=2)
    assert not beats()
    assert "a page has gone undelivered for 6" in caplog.text
    work_for(site, minutes=1)
    wait_until(lambda: site.metric("sentinel_outbox_pending") == 0)
    assert pagerduty.pages and beats()


def test_a_standby_is_ready_but_never_beats(site, switch):
    before = len(switch.requests)
    with serving(site.folder, now=site.now) as standby:
        standby.service.heartbeat.beat_if_due()
        assert standby.http.get("/readyz").json()["role"] == "standby"
        assert (site.metric("sentinel_engine"), standby.metric("sentinel_engine")) == (1, 0)
    assert len(switch.requests) == before


def test_a_switch_that_refuses_is_logged_without_its_url(site, beats, switch, caplog):
    switch.fail(404, text=f"there is no {switch.path}")
    assert beats()
    assert "the heartbeat did not arrive: HTTP 404" in caplog.text
    assert switch.path not in caplog.text
