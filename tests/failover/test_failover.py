"""The arrangement of docker-compose.yml, on the real clock: a frozen process has no other.

Takeover times are printed (`-rP`), not asserted: they depend on how busy the machine is.
"""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count

import httpx
import psycopg
import pytest

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.intake.amqp_connection import Publisher
from lineage_sentinel.web.access import check_exposure
from tests.chaos.pipelines import BAD, Pipelines, keys_of
from tests.chaos.services import NotInstalledError
from tests.failover.compose import Arrangement, instruction, read_compose
from tests.support.server import intake_of
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until

NAMES = ("STORE_PASSWORD", "BROKER_PASSWORD", "SEND_TOKEN", "READ_TOKEN", "OPERATE_TOKEN")
SECRETS = {name: f"not-a-secret-{name.lower()}" for name in NAMES}


class Site(Arrangement):
    def __init__(self, stack, folder):
        self.pager = stack.enter_context(PagerDutyStandIn())
        self.pipelines, self.numbers = Pipelines(8), count()
        self.pipelines.write_project(folder, self.pager.url)
        super().__init__(stack, SECRETS, folder, folder)
        fresh = httpx.Limits(max_keepalive_connections=0)  # a server that wakes drops idle ones
        self.http = stack.enter_context(httpx.Client(trust_env=False, timeout=60, limits=fresh))
        self.sql = stack.enter_context(psycopg.connect(self.store_url, autocommit=True)).execute

    def roles(self):
        """The holder and the standby, once there is one of each."""
        servers = [self.containers[name] for name in ("server-1", "server-2")]

        def settled():
            roles = {one.watch(lambda one=one: one.role, "a server"): one for one in servers}
            return len(roles) == 2 and (roles["engine"], roles["standby"])

        return wait_until(settled, "one holder")

    def post(self, server, events, token="SEND_TOKEN"):
        headers = {"Authorization": f"Bearer {SECRETS[token]}"}
        return self.http.post(f"{server.url}/api/v1/lineage/batch", json=events, headers=headers)

    def fault(self, server):
        """One that needs no measuring, so that only the servers are timed."""
        number = next(self.numbers)
        self.post(server, self.pipelines.test(number, passed=False)).raise_for_status()
        return number

    def keys(self, number):
        return wait_until(lambda: keys_of(self.pager.triggers, number), f"the page of {number}")

    def await_blocked(self, table):
        waiting = "select 1 from pg_locks where relation = %s::regclass and not granted"
        wait_until(
            lambda: self.sql(waiting, [table]).fetchone(), f"a writer of {table}", every=0.01
        )

    def await_sent(self):
        pending = "select 1 from outbox where state = 'pending'"
        wait_until(lambda: not self.sql(pending).fetchone(), "an empty outbox")


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with ExitStack() as stack:
        try:
            site = Site(stack, tmp_path_factory.mktemp("compose"))
        except NotInstalledError as error:
            pytest.skip(str(error))
        yield site


@pytest.fixture
def site(started):
    yield started
    for name, one in started.containers.items():
        print(f"--- {name}\n{one.output}")  # pytest shows it if the test failed


def test_no_container_runs_as_root_or_is_published_beyond_loopback():
    for service in read_compose(SECRETS)["services"].values():
        user = instruction("USER") if "build" in service else service["user"]
        assert user not in ("root", "0")
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))


def test_every_service_becomes_healthy_and_an_event_on_the_broker_pages(site):
    holder, _ = site.roles()
    for name in site.services:
        wait_until(lambda name=name: site.is_healthy(name), f"{name} to be healthy", every=1)
    wait_until(lambda: "workers are measuring" in holder.output, "the worker to report")

    number, settings = next(site.numbers), BrokerSettings(url=site.broker.url)
    with closing(Publisher(settings, settings.queue)) as publisher:
        for event in site.pipelines.run(number, BAD):
            publisher.publish(json.dumps(event).encode())

    assert len(set(site.keys(number))) == 1


def test_servers_need_tokens_and_the_worker_is_given_none(site):
    for server in site.roles():
        check_exposure("0.0.0.0", load_project(server.project, server.options["env"]), False)
        assert site.http.get(f"{server.url}/api/v1/incidents").status_code == 401
        assert site.post(server, site.pipelines.chatter(1), "READ_TOKEN").status_code == 403
    assert not [name for name in site.services["worker"]["environment"] if "TOKEN" in name]


def test_both_servers_take_events(site):
    for number in [site.fault(server) for server in site.roles()]:
        assert len(set(site.keys(number))) == 1


def test_the_standby_pages_after_the_holder_is_killed(site):
    holder, standby = site.roles()
    site.await_sent()
    # Left unreaped it cannot be seen to be gone, as if it had been on another host.
    os.kill(holder.process.pid, signal.SIGKILL)
    killed = time.monotonic()
    try:
        keys = site.keys(site.fault(standby))
        took = time.monotonic() - killed
    finally:
        holder.start()
    print(f"paged {took:.1f} s after the kill")

    assert len(set(keys)) == 1
    assert site.roles() == (standby, holder)


def test_a_frozen_holder_blocks_nobody_and_changes_nothing_when_it_wakes(site):
    """It is frozen at its worst: in a call to the pager, a commit and an append, all at once."""
    holder, standby = site.roles()
    site.await_sent()
    with ThreadPoolExecutor(1) as pool, ExitStack() as thaw:
        thaw.callback(_signal_whole, holder, signal.SIGCONT)
        in_call, in_commit, append = _freeze_in_the_act(site, holder, pool)
        frozen = time.monotonic()

        wait_until(lambda: site.post(standby, site.pipelines.chatter(1)).is_success, "intake")
        blocked = time.monotonic() - frozen
        site.keys(in_commit)
        took = time.monotonic() - frozen
        site.post(standby, site.pipelines.test(in_call, passed=True)).raise_for_status()
        wait_until(lambda: site.pager.resolves, "the resolve")
        site.await_sent()
        before, said = _all_decided(site), len(holder.output)
        _signal_whole(holder, signal.SIGCONT)
        wait_until(lambda: "another server has taken over" in holder.output[said:], "the news")
        assert append.result().status_code == 503
    print(f"took events {blocked:.1f} s, and paged {took:.1f} s, after the freeze")

    assert site.roles() == (standby, holder)
    after_waking = site.keys(site.fault(holder))
    assert _all_decided(site)[: len(before)] == before
    first, *repeats = site.keys(in_call)
    assert set(repeats) == {first}
    assert len(set(site.keys(in_commit))) == len(set(after_waking)) == 1
    assert first not in {key for _, key in site.pager.open_alerts}


def _signal_whole(server, number):
    os.kill(intake_of(server.process), number)
    server.send(number)


def _freeze_in_the_act(site, holder, pool):
    calls = len(site.pager.requests)
    site.pager.hang()
    with psycopg.connect(site.store_url) as locks:
        try:
            in_call = site.fault(holder)
            wait_until(lambda: len(site.pager.requests) > calls, "the call")
            locks.execute("set lock_timeout = '10s'; lock records in share mode")
            in_commit = site.fault(holder)
            site.await_blocked("records")
            locks.execute("lock log in share mode")
            append = pool.submit(site.post, holder, site.pipelines.chatter(1))
            site.await_blocked("log")
            time.sleep(0.5)  # that may be a server which has just started, ahead of this append
            _signal_whole(holder, signal.SIGSTOP)
        finally:
            site.pager.release()
    with pytest.raises(psycopg.errors.LockNotAvailable):
        site.sql("select 1 from log_head for update nowait")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        site.sql("select 1 from progress for update nowait")
    return in_call, in_commit, append


def _all_decided(site):
    return site.sql("select * from outbox order by id").fetchall()
