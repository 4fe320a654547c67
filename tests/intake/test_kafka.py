"""Events from OpenLineage's own Kafka transport, on librdkafka's mock cluster."""

import sys
from contextlib import closing

import pytest
from openlineage.client import OpenLineageClient
from pydantic import ValidationError

from lineage_sentinel.config.connections import KafkaSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.server.consumers import BrokerConsumers
from tests.intake.feeding import client_event
from tests.support.broker import Relay
from tests.support.waiting import wait_until

kafka = pytest.importorskip("confluent_kafka")
TOPIC = "openlineage"
QUICK = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 200}


class Cluster:
    """It lives as long as the client that made it."""

    def __init__(self):
        self.owner = kafka.Producer({"test.mock.num.brokers": 3, "log_level": 0})
        metadata = self.owner.list_topics(TOPIC, timeout=30)
        self.servers = ",".join(f"{one.host}:{one.port}" for one in metadata.brokers.values())
        self.partitions = list(metadata.topics[TOPIC].partitions)
        self.settings = KafkaSettings(servers=self.servers, topic=TOPIC, options=QUICK)

    def emit(self, jobs):
        config = {"bootstrap.servers": self.servers}
        transport = {"type": "kafka", "topic": TOPIC, "config": config, "flush": False}
        with closing(OpenLineageClient(config={"transport": transport})) as client:
            for job in jobs:
                client.emit(client_event(job))

    def committed(self):
        config = {"bootstrap.servers": self.servers, "group.id": "lineage-sentinel"}
        with closing(kafka.Consumer(config)) as client:
            asked = [kafka.TopicPartition(TOPIC, one) for one in self.partitions]
            return sum(max(one.offset, 0) for one in client.committed(asked, timeout=30))


@pytest.fixture
def cluster():
    made = Cluster()
    yield made
    del made.owner


def named(prefix, count=20):
    return [f"{prefix}{number:04}" for number in range(count)]


def test_a_new_group_reads_from_the_start_and_commits_only_what_is_stored(cluster, store):
    cluster.emit(named("a", 1200))
    cluster.owner.produce(TOPIC, b"nonsense", partition=0)
    cluster.owner.produce(TOPIC, None, key=b"tombstone")
    cluster.owner.flush()
    store.is_down = True
    with store.fed(kafka=cluster.settings):
        wait_until(lambda: store.refusals > 1)
    assert cluster.committed() == 0
    with store.fed(kafka=cluster.settings) as consumers:
        refusals = store.refusals
        wait_until(lambda: store.refusals > refusals)
        store.is_down = False
        wait_until(lambda: store.is_drained)
        assert consumers.connected() == {"kafka": True}
        assert store.entries[-1].behind is False
        assert sorted(store.jobs) == named("a", 1200)
        wait_until(lambda: cluster.committed() == 1202)
    (refused,) = store.rejections
    assert refused.origin.startswith("topic openlineage partition 0 offset ")


def test_servers_that_come_and_go_miss_nothing(cluster, store):
    with store.fed(kafka=cluster.settings):
        cluster.emit(named("a"))
        wait_until(lambda: len(store.jobs) == 20)
        with store.fed(kafka=cluster.settings) as second:
            cluster.emit(named("b"))
            wait_until(lambda: second.connected()["kafka"] and not second.backlogs())
            cluster.emit(named("c"))
        cluster.emit(named("d"))
        wait_until(lambda: len(store.jobs) == 80)
    assert sorted(store.jobs) == [job for prefix in "abcd" for job in named(prefix)]


def test_a_cluster_that_goes_away_counts_as_a_backlog(cluster, store):
    with store.fed(kafka=cluster.settings) as consumers:
        wait_until(lambda: store.is_drained)
        cluster.owner = None
        wait_until(lambda: not store.is_drained and not consumers.connected()["kafka"])


def test_a_cluster_that_is_down_at_the_start_is_logged_without_the_password(store, caplog):
    options = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "app",
        "sasl.password": "hunter2",
    }
    with Relay() as relay:
        relay.cut()
        settings = KafkaSettings(servers=f"127.0.0.1:{relay.port}", topic=TOPIC, options=options)
        with store.fed(kafka=settings) as consumers:
            wait_until(lambda: "the kafka consumer will try again" in caplog.text)
            assert consumers.connected() == {"kafka": False}
    assert "hunter2" not in caplog.text + repr(settings)


def feeds_for(folder, **options):
    settings = KafkaSettings(servers="127.0.0.1:1", topic=TOPIC, options=options)
    return BrokerConsumers(Project(folder, kafka=settings), list)


def test_an_unknown_option_is_named_before_anything_starts(tmp_path):
    with pytest.raises(UsageError, match=r"kafka\.options: No such .*sasl\.pasword"):
        feeds_for(tmp_path, **{"sasl.pasword": "hunter2"})


def test_an_option_that_could_lose_events_is_refused(tmp_path):
    with pytest.raises(ValidationError, match=r"enable\.auto\.commit cannot be set"):
        feeds_for(tmp_path, **{"enable.auto.commit": "true"})


def test_without_the_extra_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    monkeypatch.delitem(sys.modules, "lineage_sentinel.intake.kafka", raising=False)
    with pytest.raises(UsageError, match=r"pip install 'lineage-sentinel\[kafka\]'"):
        feeds_for(tmp_path)


def test_the_new_group_protocol_reads_and_commits(cluster, store):
    cluster.emit(named("a"))
    options = {"group.protocol": "consumer"}
    with store.fed(kafka=KafkaSettings(servers=cluster.servers, topic=TOPIC, options=options)):
        wait_until(lambda: store.is_drained)
    assert (sorted(store.jobs), cluster.committed()) == (named("a"), 20)
