"""The process that has the port: what it passes on, and what happens when either process fails."""

import os
import signal
import socket
import sys
from contextlib import ExitStack, closing, suppress

import httpx
import pytest

from lineage_sentinel.clock import utc_now
from lineage_sentinel.model.log import Backlog
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.log import Log
from tests.operating.site import broke, contracts, samples, write, wrote
from tests.support.broker import broker as broker
from tests.support.server import Server, has_ended, intake_of
from tests.support.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")
BATCH = "/api/v1/lineage/batch"


@pytest.fixture
def server(folder):
    with (
        Server(folder) as running,
        httpx.Client(base_url=running.url, trust_env=False, timeout=60) as running.http,
    ):
        yield running
        assert "Traceback" not in running.output


def test_a_killed_intake_is_started_again_and_ends_with_its_server(server, folder, pagerduty):
    first = intake_of(server.process)
    with closing(Database(f"sqlite:///{folder}/sentinel.db")) as store:

        def is_behind():
            payloads = (entry.payload for entry in Log(store).read(0, 1000))
            return [one.behind for one in payloads if isinstance(one, Backlog)][-1]

        wait_until(lambda: not is_behind())
        os.kill(first, signal.SIGSTOP)
        try:
            wait_until(is_behind)  # so lateness waits for the events that are at the port
        finally:
            os.kill(first, signal.SIGKILL)
        wait_until(lambda: has_ended(first))
        events = broke("payments", utc_now())
        assert httpx.post(server.url + BATCH, json=events, trust_env=False, timeout=60).is_success
        wait_until(lambda: pagerduty.pages and not is_behind())

    second = intake_of(server.process)
    server.kill()
    wait_until(lambda: has_ended(second))


def test_events_are_taken_while_the_engines_process_is_frozen(server, pagerduty):
    healthy = [wrote(f"table_{number}", utc_now()) for number in range(300)]
    server.wait_until_idle()

    def freeze_outside_a_commit():
        server.process.send_signal(signal.SIGCONT)
        server.process.send_signal(signal.SIGSTOP)
        try:
            return server.http.post(BATCH, json=healthy[:1], timeout=2).is_success
        except httpx.TimeoutException:
            return False

    try:
        wait_until(freeze_outside_a_commit)
        assert server.http.post(BATCH, json=healthy + broke("payments", utc_now())).is_success
        assert not pagerduty.pages
    finally:
        server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: pagerduty.pages)


def test_it_counts_for_the_metrics_forwards_the_rest_and_follows_the_project(server, folder):
    one = wrote("orders", utc_now())
    server.http.post(BATCH, json=[one, one])
    server.http.post(BATCH, json=[one], headers={"Content-Encoding": "br"})
    counted = samples(server.http.get("/metrics").text)
    assert counted['sentinel_events_total{result="accepted"}'] == 1
    assert counted['sentinel_events_total{result="duplicate"}'] == 1
    assert counted['sentinel_intake_refusals_total{status="415"}'] == 1

    assert server.http.get("/api/v1/gate", params={"name": "a b/ü?"}).json()["open"]
    assert server.http.head(BATCH).status_code == server.http.put("/healthz").status_code == 405
    assert server.http.get(BATCH).status_code == 405
    silence = {"pattern": "orders", "reason": "moving", "for": "1h", "by": "on-call"}
    assert server.http.post("/api/v1/silences", json=silence).status_code == 200

    write(folder, "sentinel.yml", {"tokens": {"airflow": {"token": "s" * 16, "may": "send"}}})
    wait_until(lambda: "loaded the changed project" in server.output)
    wait_until(lambda: server.http.post(BATCH, json=[one]).status_code == 401)


def test_a_stop_tells_a_reader_who_waits_at_the_gate_to_ask_again(folder):
    write(folder, "expectations/all.yml", contracts({"name": "orders", "volume": True}))
    with Server(folder) as server, socket.create_connection(("127.0.0.1", server.port)) as reader:
        reader.sendall(b"GET /api/v1/gate?name=orders&run=soon&wait=10m HTTP/1.1\r\n\r\n")
        server.wait_until_idle()
        assert server.stop() == 0
        assert b" 503 " in reader.recv(100)
        assert "Traceback" not in server.output


def test_it_reads_a_broker_that_the_project_gains(server, folder, broker, pagerduty):
    broker.declare()
    for one in broke("payments", utc_now()):
        broker.connection.Producer().publish(one, routing_key=broker.queue)
    write(folder, "sentinel.yml", {"broker": {"url": broker.url, "queue": broker.queue}})
    wait_until(lambda: pagerduty.pages, seconds=45)
    assert samples(server.http.get("/metrics").text)['sentinel_broker_connected{broker="amqp"}']


def test_with_no_tokens_only_its_own_names_reach_it(folder):
    write(folder, "sentinel.yml", {"url": "https://Sentinel.example.com:8443/"})
    own = ["localhost:9", "[::1]", "a.localhost", "host.docker.internal:1", "sentinel.example.com"]
    foreign = ["example.com", "localhost.example.com", "127.0.0.1.example.com", "192.0.2.1", "["]
    with Server(folder) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        for host in (*own, *foreign):
            http.headers["Host"] = host
            answers = http.post(BATCH, json=[]), http.get("/api/v1/incidents"), http.get("/")
            assert {one.status_code for one in answers} == {200 if host in own else 403}, host
        assert "set `url` in sentinel.yml" in answers[0].json()["error"]


class FewFiles(Server):
    def _command(self, *arguments):
        return ["sh", "-c", 'ulimit -n 300 && exec "$@"', "sh", *super()._command(*arguments)]


def test_more_idle_connections_than_it_may_open_files_cost_no_event_and_no_page(folder, pagerduty):
    with FewFiles(folder, afresh=True) as server, ExitStack() as idle:
        for _ in range(400):
            idle.enter_context(socket.create_connection(("127.0.0.1", server.port)))

        def sent():
            with suppress(httpx.TransportError):
                return httpx.post(server.url + BATCH, json=events, trust_env=False).is_success

        events = broke("payments", utc_now())
        wait_until(sent, seconds=30)  # well before idle connections time out
        wait_until(lambda: pagerduty.pages)
