"""When a server commits, and that what it has not committed is never lost."""

import asyncio
import json
import math
from types import SimpleNamespace

import pytest

from lineage_sentinel.engine.run_processor import RunProcessor
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.log import Tick
from lineage_sentinel.server import engine_loop
from lineage_sentinel.server.intake_link import Pace
from lineage_sentinel.store.feed import Feed
from lineage_sentinel.store.log import Log
from lineage_sentinel.web import intake
from tests.operating.site import broke, wrote
from tests.support.waiting import wait_until
from tests.support.world import at


@pytest.fixture
def unhurried(site, monkeypatch):
    """A server for which the second between commits never ends."""
    site.settle()
    monkeypatch.setattr(engine_loop, "COMMIT_EVERY", 3600)
    monkeypatch.setattr(engine_loop, "_MOST_UNCOMMITTED", 3600)
    return site


def apply(site, *events):
    site.send(*events)
    wait_until(lambda: site.service.loop.applied == site.service.log.head().position)


def uncommitted(site):
    return site.service.log.lag().entries


def test_healthy_events_wait_for_the_next_commit_and_the_gate_does_not(unhurried, monkeypatch):
    for table in ("orders", "refunds", "payouts"):
        apply(unhurried, wrote(table, unhurried.now))
    answer = unhurried.http.get("/api/v1/gate?name=orders").json()
    assert (answer["dataset"]["name"], answer["open"]) == ("orders", True)
    assert uncommitted(unhurried) == 3

    monkeypatch.undo()
    wait_until(lambda: not uncommitted(unhurried))


def test_a_page_and_a_command_are_committed_at_once(unhurried, pagerduty):
    apply(unhurried, wrote("orders", unhurried.now), *broke("payments", unhurried.now))
    wait_until(lambda: pagerduty.pages)
    apply(unhurried, wrote("refunds", unhurried.now))
    assert unhurried.http.post("/api/v1/incidents/INC-1/ack", json={"by": "on-call"}).is_success
    assert not uncommitted(unhurried)


def test_the_end_of_a_burst_is_committed_however_little_a_commit_within_it_left(
    unhurried, pagerduty
):
    flood = [wrote(f"table_{number}", unhurried.now) for number in range(engine_loop._BURST)]
    apply(unhurried, *flood, *broke("payments", unhurried.now))
    wait_until(lambda: pagerduty.pages)
    apply(unhurried, wrote("last", unhurried.now))
    wait_until(lambda: not uncommitted(unhurried))


def test_a_bug_loses_none_of_the_entries_since_the_last_commit(unhurried, monkeypatch):
    usual = RunProcessor.apply
    monkeypatch.setattr(
        RunProcessor, "apply", lambda *given: 1 / 0 if "bug" in given[1].job.name else usual(*given)
    )
    for table in ("orders", "refunds", "bug", "payouts"):
        apply(unhurried, wrote(table, unhurried.now))
    unhurried.settle()
    with unhurried.service.view() as view:
        written = sorted(write.dataset.name for write in view.state.writes.live.values())
    assert written == ["orders", "payouts", "refunds"]
    assert unhurried.metric('alert_evaluation_failures_total{cause="engine"}') == 1


def test_the_feed_reads_back_only_what_was_not_handed_to_it(world, monkeypatch):
    log = Log(world().database)
    start, entries = log.head().position, log.append([(at(0), Tick())] * 6)
    feed, read, usual = Feed(log), [], log.read
    monkeypatch.setattr(log, "read", lambda *span: read.extend(got := usual(*span)) or got)
    feed.hand(entries[4:] + entries[:2])

    assert list(feed.after(start)) == entries
    assert read == entries[2:4]
    assert list(feed.after(start + 1)) == entries[1:]


@pytest.fixture
def engine(site):
    """What the intake is told of the engine, which moves only when the test says so."""
    return SimpleNamespace(applied=site.service.log.head().position)


@pytest.fixture
def route(site, engine, monkeypatch):
    monkeypatch.setattr(intake, "_PIECE_WAITS", 60)
    log = site.service.log
    return intake.Intake(site.service, lambda: Pace(log.head().position, engine.applied, 0.0004))


def posted(route, *events, waits_until=math.inf):
    parsed = [parse_event(json.dumps(event).encode()) for event in events]
    return asyncio.ensure_future(route._log(parsed, waits_until))


def wide(name, now):
    outputs = [{"namespace": "lake", "name": f"{name}_{n}"} for n in range(intake.WIDE + 1)]
    return wrote(name, now) | {"outputs": outputs}


def jobs_logged(site):
    return [event.job.name for event in site.logged(intake.Event)]


def test_a_large_batch_waits_for_the_engine_and_lets_another_event_pass(site, engine, route):
    async def send_both():
        batch = posted(route, *(wrote(f"table_{number}", site.now) for number in range(400)))
        while route._pace().seconds <= intake.MOST_AHEAD:
            await asyncio.sleep(0.01)
        other = posted(route, wrote("other", site.now))
        while not batch.done():
            await asyncio.sleep(0.02)
            engine.applied += 10 if other.done() else 1
        await other

    asyncio.run(send_both())
    jobs = jobs_logged(site)
    assert (len(jobs), jobs.index("load.other") < 300) == (401, True)


@pytest.mark.parametrize("is_one_batch", [True, False])
def test_another_event_waits_for_one_wide_event_at_the_most(site, engine, route, is_one_batch):
    events = [wide(name, site.now) for name in ("first", "second")]

    async def send_all():
        sent = [posted(route, *events)] if is_one_batch else [posted(route, e) for e in events]
        while "load.first" not in jobs_logged(site):
            await asyncio.sleep(0.01)
        await posted(route, wrote("other", site.now))
        engine.applied = math.inf
        await asyncio.gather(*sent)

    asyncio.run(send_all())
    assert jobs_logged(site) == ["load.first", "load.other", "load.second"]


def test_a_batch_that_has_waited_its_longest_is_logged_whole(site, route):
    async def send():
        flood = (wrote(f"table_{number}", site.now) for number in range(400))
        await posted(route, *flood, waits_until=0)

    asyncio.run(send())
    assert len(jobs_logged(site)) == 400
