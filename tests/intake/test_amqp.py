"""Events from a real RabbitMQ."""

import gzip
import logging
import time
from datetime import timedelta

import amqp
import pytest

from lineage_sentinel.config.connections import BrokerSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.intake import amqp as amqp_module
from lineage_sentinel.intake import amqp_connection
from lineage_sentinel.server import backlog
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.history import StoredHistory
from tests.intake.feeding import document, raw
from tests.support.broker import Relay
from tests.support.on_call import paging
from tests.support.waiting import wait_until
from tests.support.world import at, event


def settings(broker, url=None):
    return BrokerSettings(url=url or broker.url, queue=broker.queue)


def publish(broker, *bodies, **properties):
    channel = broker.connection.default_channel
    for body in bodies:
        channel.basic_publish(amqp.Message(body, **properties), routing_key=broker.queue)


def dead_letter(broker):
    wait_until(lambda: broker.waiting(f"{broker.queue}.dead"))
    return broker.connection.default_channel.basic_get(f"{broker.queue}.dead", no_ack=True)


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_raw_and_kombu_messages_are_read_from_the_users_own_queue(broker, store, kind):
    broker.declare(**{"x-queue-type": kind, "x-max-length": 1000})
    publish(broker, raw("bare"))
    publish(broker, raw("text"), content_type="text/plain", content_encoding="utf-8")
    publish(broker, gzip.compress(raw("zipped")), content_encoding="gzip")
    producer = broker.connection.Producer()
    producer.publish(document("kombu"), routing_key=broker.queue, compression="gzip")
    with store.fed(broker=settings(broker)) as consumers:
        wait_until(lambda: store.is_drained)
        assert consumers.connected() == {"amqp": True}
    assert store.jobs == ["bare", "text", "zipped", "kombu"]
    assert broker.waiting() == 0


def test_a_backlog_is_stored_in_batches_and_called_drained_only_after_its_last_event(
    broker, store, monkeypatch
):
    monkeypatch.setattr(backlog, "BEHIND_AFTER", 30)  # a loaded machine is no second backlog
    broker.declare()
    jobs = [f"job{number}" for number in range(1100)]  # more than is prefetched
    publish(broker, *map(raw, jobs))
    with store.fed(broker=settings(broker)):
        wait_until(lambda: store.is_drained)
    assert store.jobs == jobs
    assert len(store.batches) < len(jobs) / 5
    assert store.backlogs == [True, False]
    assert store.entries[-1].behind is False


def test_a_trickle_logs_nothing_but_its_events(broker, store, monkeypatch):
    monkeypatch.setattr(backlog, "BEHIND_AFTER", 30)  # a loaded machine is no backlog
    with store.fed(broker=settings(broker)):
        wait_until(lambda: store.is_drained)
        for number in range(20):
            publish(broker, raw(f"job{number}"))
            wait_until(lambda count=number + 1: len(store.jobs) == count)
    assert store.backlogs == [True, False]


def test_nothing_is_acknowledged_while_the_store_is_down(broker, store):
    broker.declare()
    publish(broker, raw("first"), raw("second"))
    store.is_down = True
    with store.fed(broker=settings(broker)):
        wait_until(lambda: store.refusals > 1)
    wait_until(lambda: broker.waiting() == 2)
    with store.fed(broker=settings(broker)) as consumers:
        wait_until(lambda: store.refusals > 3)
        assert [one.behind for one in consumers.backlogs()] == [True]
        store.is_down = False
        wait_until(lambda: store.is_drained)
    assert (store.jobs, broker.waiting()) == (["first", "second"], 0)


def test_what_is_unusable_is_dead_lettered_with_its_reason(broker, store):
    broker.declare()
    store.cannot_hold = "huge"
    publish(broker, raw("before"))
    publish(broker, b'{"password": "hunter2"}', message_id="7", expiration="600000")
    publish(broker, b"", raw("huge"), raw("after"))
    with store.fed(broker=settings(broker)):
        letters = [dead_letter(broker) for _ in range(3)]
    assert (store.jobs, broker.waiting()) == (["before", "after"], 0)
    reasons = [one.headers["x-sentinel-reason"] for one in letters]
    assert sorted(reasons) == sorted(one.reason for one in store.rejections)
    assert (reasons[0], letters[0].body) == ("it has no eventTime", b'{"password": "hunter2"}')
    assert letters[0].properties.keys() == {"message_id", "delivery_mode", "application_headers"}
    assert "cannot be stored" in reasons[2]
    assert "hunter2" not in repr(store.rejections)


def test_a_dead_letter_that_is_refused_is_kept_and_holds_nothing_up(broker, store, monkeypatch):
    monkeypatch.setattr(amqp_module, "_DEAD_LETTER_AGAIN_AFTER", 0.1)
    dead = f"{broker.queue}.dead"
    broker.declare()
    broker.declare(dead, **{"x-max-length": 1, "x-overflow": "reject-publish"})
    broker.connection.Producer().publish(b"fills the queue", routing_key=dead)
    publish(broker, b"nonsense", raw("first"))
    with store.fed(broker=settings(broker)):
        wait_until(lambda: store.jobs)
        publish(broker, raw("second"))
        wait_until(lambda: len(store.jobs) == 2)
    wait_until(lambda: broker.waiting() == 1)
    with store.fed(broker=settings(broker)):
        wait_until(lambda: len(store.rejections) == 2)
        # Room is made by reading: RabbitMQ confirms, and drops, what reaches a queue being deleted.
        assert dead_letter(broker).body == b"fills the queue"
        assert dead_letter(broker).body == b"nonsense"
    assert broker.waiting() == 0


def test_a_deleted_queue_of_dead_letters_is_made_again(broker, store):
    broker.declare()
    with store.fed(broker=settings(broker)):
        publish(broker, b"nonsense")
        assert dead_letter(broker).body == b"nonsense"
        broker.connection.default_channel.queue_delete(f"{broker.queue}.dead")
        publish(broker, b"more nonsense")
        assert dead_letter(broker).body == b"more nonsense"


@pytest.mark.parametrize("fault", [Relay.cut, Relay.freeze])
def test_a_lost_broker_counts_as_a_backlog_until_it_is_back(broker, store, monkeypatch, fault):
    monkeypatch.setattr(amqp_connection, "ANSWER_WITHIN", 2)
    with Relay() as relay, store.fed(broker=settings(broker, relay.url)) as consumers:
        wait_until(lambda: store.is_drained)
        fault(relay)
        wait_until(lambda: not consumers.connected()["amqp"] and not store.is_drained)
        publish(broker, raw("meanwhile"))
        relay.restore()
        wait_until(lambda: store.is_drained)
        assert store.jobs == ["meanwhile"]


def test_a_deleted_queue_is_made_again(broker, store):
    with store.fed(broker=settings(broker)):
        wait_until(lambda: store.is_drained)
        broker.connection.default_channel.queue_delete(broker.queue)
        wait_until(lambda: broker.waiting() == 0)
        publish(broker, raw("again"))
        wait_until(lambda: store.jobs == ["again"])


def test_the_next_node_is_tried_when_one_is_down(broker, store):
    with Relay() as down:
        down.cut()
        with store.fed(broker=settings(broker, f"{down.url};{broker.url}")) as consumers:
            wait_until(lambda: consumers.connected()["amqp"])


def test_a_broker_that_is_down_at_the_start_is_logged_without_its_password(broker, store, caplog):
    caplog.set_level(logging.DEBUG)
    with Relay() as relay:
        relay.cut()
        url = f"amqp://app:hunter2@127.0.0.1:{relay.port}//"
        with store.fed(broker=settings(broker, url)) as consumers:
            wait_until(lambda: f"the broker at 127.0.0.1:{relay.port} cannot" in caplog.text)
            assert consumers.connected() == {"amqp": False}
    assert "hunter2" not in caplog.text


def test_after_a_restart_across_a_deadline_a_table_whose_event_was_queued_does_not_page(
    broker, world
):
    rules = paging({"name": "t*", "freshness": {"by": "09:00"}})
    w = world(rules, live=True)
    w.run("t_queued")
    w.run("t_late")
    w.until(at(1, "08:58"))
    broker.declare()
    queued = event("COMPLETE", "build.t_queued", w.new_run(), at(1, "08:59"), [], ["t_queued"])
    broker.connection.Producer().publish(queued, routing_key=broker.queue)
    project = Project(w.folder, Rules.from_document(rules), broker=settings(broker))
    began = time.monotonic()
    service = Service(
        project, w.database, lambda: at(1, "09:01") + timedelta(seconds=time.monotonic() - began)
    )
    service.start()
    try:
        wait_until(StoredHistory(w.database).notifications)
    finally:
        service.stop()
    told = StoredHistory(w.database).notifications()
    assert [(one.kind, one.root.name) for one in told] == [("page", "t_late")]


def test_the_manuals_script_replays_dead_letters(broker, store, monkeypatch, request):
    manual = (request.config.rootpath / "docs/guides/brokers.md").read_text("utf-8")
    script = manual.partition("```python\n")[2].partition("```")[0]
    monkeypatch.setenv("BROKER_URL", broker.url)
    broker.declare()
    publish(broker, gzip.compress(raw("huge")), content_encoding="gzip")
    store.cannot_hold = "huge"
    with store.fed(broker=settings(broker)):
        wait_until(lambda: broker.waiting(f"{broker.queue}.dead"))
        store.cannot_hold = None
        exec(script.replace('"openlineage"', repr(broker.queue)), {})
        wait_until(lambda: store.jobs == ["huge"])
    assert broker.waiting(f"{broker.queue}.dead") == 0
