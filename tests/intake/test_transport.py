"""The transport, through OpenLineage's own client, to a real RabbitMQ."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from openlineage.client import OpenLineageClient

from lineage_sentinel.config.connections import BrokerSettings
from tests.intake.feeding import client_event
from tests.support.broker import Relay
from tests.support.waiting import wait_until

TYPE = "lineage_sentinel.AmqpTransport"
FORKING = """
import os
from openlineage.client import OpenLineageClient
from tests.intake.feeding import client_event

client = OpenLineageClient()
client.emit(client_event("before"))
child = os.fork()
for _ in range(20):
    client.emit(client_event("both"))
if not child:
    client.close()
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
client.emit(client_event("after"))
"""


@pytest.fixture
def client(broker):
    made = []

    def make(**options):
        transport = {"type": TYPE, "url": broker.url, "queue": broker.queue} | options
        made.append(OpenLineageClient(config={"transport": transport}))
        return made[-1]

    yield make
    for one in made:
        one.close()


def test_an_event_is_persistent_json_even_before_any_server_has_run(broker, client):
    client().emit(client_event("load"))
    message = broker.connection.default_channel.basic_get(broker.queue, no_ack=True)
    assert json.loads(message.body)["job"]["name"] == "load"
    assert (message.delivery_mode, message.content_type) == (2, "application/json")


def test_a_leftover_openlineage_url_does_not_break_it(broker, client):
    with mock.patch.dict(os.environ, OPENLINEAGE_URL="https://catalogue.example.com"):
        client().emit(client_event("load"))
    assert broker.connection.default_channel.basic_get(broker.queue, no_ack=True)


def test_events_from_many_threads_all_reach_the_log(broker, client, store):
    broker.declare(**{"x-queue-type": "quorum"})
    jobs = [f"job{number:02}" for number in range(40)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(client().emit, map(client_event, jobs)))
    with store.fed(broker=BrokerSettings(url=broker.url, queue=broker.queue)):
        wait_until(lambda: sorted(store.jobs) == jobs)


def test_parent_and_child_both_emit_after_a_fork(broker, monkeypatch, request):
    for key, value in {"TYPE": TYPE, "URL": broker.url, "QUEUE": broker.queue}.items():
        monkeypatch.setenv(f"OPENLINEAGE__TRANSPORT__{key}", value)
    command = [sys.executable, "-c", FORKING]
    subprocess.run(command, cwd=request.config.rootpath, check=True, timeout=120)
    assert broker.waiting() == 42


def test_a_queue_that_was_deleted_swallows_nothing(broker, client):
    producer = client(retries=0)
    producer.emit(client_event("first"))
    broker.connection.default_channel.queue_delete(broker.queue)
    producer.emit(client_event("second"))
    assert broker.waiting() == 1


def test_a_full_queue_raises(broker, client):
    broker.declare(**{"x-max-length": 0, "x-overflow": "reject-publish"})
    with pytest.raises(ConnectionError, match="is the queue full"):
        client(retries=0).emit(client_event("load"))


def test_a_short_outage_is_sat_out_and_a_long_one_raises(broker, client, monkeypatch):
    pauses = []
    with Relay() as relay:

        class Time:
            def sleep(seconds):
                pauses.append(seconds)
                if len(pauses) == 7:
                    relay.restore()

        monkeypatch.setattr("lineage_sentinel.transport.time", Time)
        producer = client(url=relay.url)
        producer.emit(client_event("first"))
        relay.cut()
        with pytest.raises(ConnectionError, match=f"the broker at 127.0.0.1:{relay.port}"):
            producer.emit(client_event("lost"))
        producer.emit(client_event("late"))
    assert pauses == [0.5, 1, 2, 4, 8, 0.5, 1]
    assert broker.waiting() == 2


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"url": "redis://:hunter2@cache"}, "url: expected amqp:// or amqps://"),
        ({"url": "amqp://app:hunter2/x@rabbit"}, "percent-encoded"),
        ({"url": "amqp://app:12/hunter2@rabbit"}, "percent-encoded"),
        ({"url": "amqp://app:hunter2@rabbit?ssl_ca_certs=ca.pem"}, "only amqps:// takes options"),
        ({"url": "amqp://app:hunter2@rabbit", "queu": "x"}, "queu"),
    ],
)
def test_bad_settings_are_named_at_once_without_the_password(options, problem):
    with pytest.raises(ValueError, match=problem) as caught:
        OpenLineageClient(config={"transport": {"type": TYPE} | options})
    assert "hunter2" not in str(caught.value)


def test_the_package_loads_no_client_until_the_transport_is_asked_for():
    code = "import sys, lineage_sentinel; assert not {'kombu', 'openlineage'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
