"""The commands of docs/guides/retention.md, against a service that is taking events."""

import json
import shutil
import subprocess
import threading
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest
import sqlalchemy as sa
import yaml

from lineage_sentinel.config.loader import load_project
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.server.service import Service
from lineage_sentinel.store import tables
from lineage_sentinel.store.database import Database, sqlite_file
from lineage_sentinel.store.history import StoredHistory
from lineage_sentinel.store.outbox import Outbox
from tests.conftest import POSTGRES, scratch_database
from tests.support.standins import PagerDutyStandIn
from tests.support.waiting import wait_until
from tests.support.world import dataset, event


class Stores(NamedTuple):
    original: str
    restored: str
    back_up: list
    restore: list
    compact: list


def need(*tools):
    if missing := [tool for tool in tools if shutil.which(tool) is None]:
        pytest.skip(f"{missing[0]} is not installed")


def run(command):
    subprocess.run(command, check=True, timeout=120)


@pytest.fixture
def second_postgres_url():
    yield from scratch_database(POSTGRES, "drop database {} with (force)")


@pytest.fixture(params=["sqlite", "postgres"])
def stores(request, tmp_path):
    backup = tmp_path / "backup"
    if request.param == "sqlite":
        need("sqlite3")
        urls = [f"sqlite:///{tmp_path / name}" for name in ("old.db", "new.db")]
        old, new = map(sqlite_file, urls)
        copy = ["sqlite3", "-cmd", ".timeout 30000", old, f"VACUUM INTO '{backup}'"]
        return Stores(*urls, copy, ["cp", backup, new], ["sqlite3", new, "VACUUM"])
    need("pg_dump", "pg_restore", "vacuumdb")
    urls = [request.getfixturevalue(one) for one in ("postgres_url", "second_postgres_url")]
    old, new = (url.replace("+psycopg", "") for url in urls)
    return Stores(
        *urls,
        ["pg_dump", "--format=custom", "--file", backup, old],
        ["pg_restore", "--single-transaction", "--no-owner", "--dbname", new, backup],
        ["vacuumdb", "--full", new],
    )


@pytest.fixture
def pagerduty():
    with PagerDutyStandIn() as stand_in:
        yield stand_in


@pytest.fixture
def serving(tmp_path, pagerduty):
    pager = {"type": "pagerduty", "routing_key": "${PD_KEY}", "url": pagerduty.url}
    files = {
        "expectations/all.yml": {"datasets": [{"name": "*", "owner": "data"}]},
        "routing/routing.yml": {
            "receivers": {"pager": pager, "console": {"type": "console"}},
            "teams": {"data": {"page": "pager", "ticket": "console"}},
            "consumers": [{"name": "dashboard", "tier": "T0", "reads": ["*"]}],
        },
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(yaml.safe_dump(content))
    project = load_project(tmp_path, {"PD_KEY": pagerduty.routing_key})

    @contextmanager
    def serving(url):
        with closing(Database(url)) as database:
            service = Service(project, database)
            service.start()
            try:
                yield service
            finally:
                service.stop()

    return serving


def said(job, reads=(), writes=()):
    told = event("COMPLETE", job, str(uuid.uuid4()), datetime.now(UTC), reads, writes)
    return parse_event(json.dumps(told).encode())


def built(table, *, good):
    verdict = {"assertions": [{"assertion": "not_null", "column": "id", "success": good}]}
    tested = dataset(table, dataQualityAssertions=verdict)
    return [said(f"load.{table}", writes=[table]), said(f"test.{table}", [tested])]


def settle(service, events):
    service.take(events)
    wait_until(lambda: not (service.log.lag().entries or Outbox(service.database).backlog()[0]))


@contextmanager
def under_load(service):
    stopping, taken = threading.Event(), threading.Event()

    def send():
        while not stopping.wait(0.002):
            service.take([said("load.busy", writes=["busy"])])
            taken.set()

    sender = threading.Thread(target=send)
    sender.start()
    try:
        assert taken.wait(60)
        yield
    finally:
        stopping.set()
        sender.join()


def let_the_lease_lapse(database):
    """Rather than wait for ten seconds."""
    with database.writing() as connection:
        past = datetime.now(UTC) - timedelta(minutes=1)
        connection.execute(tables.progress.update().values(held_until=past))


def roots(service):
    return {one.label: one.root.dataset.name for one in StoredHistory(service.database).incidents()}


def test_a_server_carries_on_from_a_backup_taken_under_load(stores, serving, pagerduty):
    early, late = built("early", good=False), built("late", good=False)
    with serving(stores.original) as service:
        settle(service, early)
        with under_load(service):
            acknowledged = service.log.head().position
            run(stores.back_up)
        settle(service, late)
        assert roots(service) == {"INC-1": "early", "INC-2": "late"}
    _, forgotten = (page["dedup_key"] for page in pagerduty.pages)

    run(stores.restore)
    run(stores.compact)

    with closing(Database(stores.restored)) as database, database.reading() as connection:
        positions = connection.scalars(sa.select(tables.log.c.position)).all()
        assert sorted(positions) == list(range(1, len(positions) + 1))
        assert len(positions) >= acknowledged
        let_the_lease_lapse(database)
    with serving(stores.restored) as service:
        settle(service, early)
        assert roots(service) == {"INC-1": "early"}
        assert len(pagerduty.triggers) == 2

        # The number comes again but its key does not, so the old page cannot swallow the new.
        settle(service, built("new", good=False))
        assert roots(service)["INC-2"] == "new"
        assert len(pagerduty.pages) == 3

        # What was lost can be sent again, and pages again.
        settle(service, late)
        assert len(pagerduty.pages) == 4

        for table in ("early", "new", "late"):
            settle(service, built(table, good=True))
        assert [key for _, key in pagerduty.open_alerts] == [forgotten]
        with service.database.reading() as connection:
            busy = sum(
                b"load.busy" in one for one in connection.scalars(sa.select(tables.log.c.body))
            )
        with service.view() as view:
            assert len(view.snapshot.write_history.since(view.dataset("busy"))) == busy > 0
