"""What a holder may still do once another has had the lease."""

from contextlib import closing

import pytest

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.receivers import PagerDutySettings
from lineage_sentinel.model.notifications import Action, Delivery, Kind, Notification
from lineage_sentinel.model.severity import Severity
from lineage_sentinel.server.engine_loop import LeaderTasks
from lineage_sentinel.server.metrics import Metrics
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.lease import LEASE_TIME, Lease
from lineage_sentinel.store.outbox import Memo, Outbox, OutboxState
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until
from tests.support.world import at


def delivery(key, action=Action.TRIGGER):
    return Delivery("pager", key, action, Notification(at(0), Kind.PAGE, "broken", Severity.P1))


@pytest.fixture
def database(sqlite_url):
    with closing(Database(sqlite_url)) as database:
        yield database


def test_its_late_result_does_not_overwrite_its_successors(database):
    outbox = Outbox(database)
    outbox.add([delivery("key"), delivery("key", Action.RESOLVE)], at(0))
    trigger, resolve = outbox.pending_for("pager")
    for row in (trigger, resolve):
        outbox.finish(row, OutboxState.SENT, at(1))
    recorded = outbox.states(["key"])

    outbox.retry(trigger, at(3), "no answer in time", whole_receiver=False)
    outbox.finish(trigger, OutboxState.SENT, at(2), memo=Memo(settings={"routing_key": "secret"}))

    assert outbox.states(["key"]) == recorded
    assert outbox.memo(trigger.delivery) is None


def test_winning_the_lease_back_does_not_let_it_send_what_it_had_read_before(database, tmp_path):
    now = at(0)
    ours, theirs = (Lease(database, lambda: now) for _ in range(2))
    outbox = Outbox(database)
    outbox.add([delivery("first"), delivery("second")], now)
    with PagerDutyStandIn() as pager:
        settings = PagerDutySettings(routing_key=pager.routing_key, url=pager.url)
        project = Project(tmp_path, receivers={"pager": settings})
        pager.hang()
        ours.take()
        leader = LeaderTasks(project, database, lambda: now, ours, Metrics(), print)
        try:
            wait_until(lambda: pager.requests)
            for lease in (theirs, ours):
                now += LEASE_TIME
                assert lease.take()
            now += LEASE_TIME / 2
            pager.release()
            woken = now
            wait_until(lambda: len(outbox.pending_for("pager")) < 2, "the first call's result")
            now += LEASE_TIME / 10
            wait_until(lambda: leader.delivering_at > woken, "the end of the pass")
        finally:
            leader.end()

    assert [one["dedup_key"] for one in pager.triggers] == ["first"]
