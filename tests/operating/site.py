"""A project folder, and its server in this process, on a clock that a test moves."""

import time
import uuid
from contextlib import closing, contextmanager
from datetime import timedelta

import yaml
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from lineage_sentinel.config.loader import SERVING
from lineage_sentinel.server.reloading import ProjectWatch
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.database import Database
from lineage_sentinel.web.server import create_app
from tests.support.waiting import wait_until
from tests.support.world import MONDAY, dataset, event


def write(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def contracts(*datasets):
    return {"datasets": [{"name": "*", "owner": "data"}, *datasets]}


def routing(pagerduty):
    """Every dataset is at T0."""
    pager = {"type": "pagerduty", "routing_key": pagerduty.routing_key, "url": pagerduty.url}
    return {
        "receivers": {"pager": pager, "console": {"type": "console"}},
        "teams": {"data": {"page": ["pager", "console"], "ticket": "console"}},
        "consumers": [{"name": "dashboard", "tier": "T0", "reads": ["*"]}],
    }


def wrote(table, at):
    return event("COMPLETE", f"load.{table}", str(uuid.uuid4()), at, [], [table])


def broke(table, at):
    """A write, and its failed test."""
    verdict = {"assertions": [{"assertion": "not_null", "column": "id", "success": False}]}
    tested = [dataset(table, dataQualityAssertions=verdict)]
    return [wrote(table, at), event("COMPLETE", f"test.{table}", str(uuid.uuid4()), at, tested)]


def samples(text):
    """Each series, as Prometheus spells it, with its value."""
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


class Site:
    def __init__(self, folder, db, now):
        self.folder, self.now = folder, now
        self.watch = ProjectWatch(folder, SERVING, db)

    def write(self, name, content):
        write(self.folder, name, content)

    def reload(self):
        for _ in range(2):
            self.watch.look(self.service.follow)

    def send(self, *events, **headers):
        return self.http.post("/api/v1/lineage/batch", json=events, headers=headers)

    def wait(self, **span):
        """Time passes, and the engine has a turn."""
        self.now += timedelta(**span)
        wait_until(lambda: self.service.loop.worked_at == self.now)

    def settle(self):
        wait_until(lambda: self.http.get("/readyz").json().get("idle"))

    def logged(self, kind):
        entries = self.service.log.read(0, 10_000)
        return [one.payload for one in entries if isinstance(one.payload, kind)]

    @contextmanager
    def stalled(self):
        """The engine hangs, as behind a question that is never answered."""
        with self.service.view():
            time.sleep(0.1)  # the turn that was under way ends
            yield

    def metric(self, series):
        return samples(self.http.get("/metrics").text).get(series)

    def exported(self):
        """By name, each metric's type and labels."""
        families = list(text_string_to_metric_families(self.http.get("/metrics").text))
        assert all(one.samples for one in families)
        return {s.name: (one.type, set(s.labels)) for one in families for s in one.samples}


@contextmanager
def serving(folder, db=None, now=MONDAY):
    site = Site(folder, db, now)
    with closing(Database(site.watch.store)) as database:
        site.service = Service(site.watch.first, database, lambda: site.now, site.watch)
        site.http = TestClient(create_app(site.service))
        site.service.start()
        try:
            wait_until(lambda: site.service.loop.worked_at == site.now)
            yield site
        finally:
            site.service.stop()
