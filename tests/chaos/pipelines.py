"""A platform of small pipelines, `raw_N` ─> `mart_N`, with its project, warehouse and events.

The warehouse never changes, so a measurement gives the same answer however late it is made.
"""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.support.world import NAMESPACE, dataset, event

BAD, GOOD = 0, 1  # days; on the bad one, no row has an email
PAGERS = 4  # so that PagerDuty's rate limit holds nothing up
_ROWS = 200
_PER_TEAM = 4  # fewer than a page storm, which would depend on timing


class Pipelines:
    def __init__(self, count):
        self.count = count
        self._began = datetime.now(UTC) - timedelta(hours=1)
        self._runs = 0

    def write_project(self, folder, pager_url, **settings):
        self._fill(folder / "warehouse.db")
        teams = [f"team-{number // _PER_TEAM}" for number in range(self.count)]
        checks = {"partition_by": "day", "null_rate": {"columns": {"email": "0%"}}}
        owners = [{"name": f"*_{number}", "owner": team} for number, team in enumerate(teams)]
        warehouse = {"url": f"sqlite:///{folder}/warehouse.db", "concurrency": 1}
        pager = {"type": "pagerduty", "url": pager_url}
        files = {
            "sentinel.yml": {"warehouses": {NAMESPACE: warehouse}} | settings,
            "expectations/all.yml": {
                "datasets": [{"name": "raw_*", **checks}, {"name": "mart_*", **checks}, *owners]
            },
            "backfill/jobs.yml": {"jobs": [{"name": "build.*", "writes": "partition"}]},
            "routing/all.yml": {
                "receivers": {
                    f"pager-{n}": pager | {"routing_key": f"key{n}".ljust(32, "0")}
                    for n in range(PAGERS)
                },
                "teams": {
                    team: {"page": f"pager-{n % PAGERS}", "ticket": f"pager-{n % PAGERS}"}
                    for n, team in enumerate(dict.fromkeys(teams))
                },
                "consumers": [{"name": "dashboard", "tier": "T0", "reads": ["mart_*", "feed_*"]}],
            },
        }
        for name, document in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(document))

    def run(self, number, day):
        """The four events of its two jobs. Only the warehouse shows whether the day is bad."""
        raw, mart, start = f"raw_{number}", f"mart_{number}", self._midnight(day)
        window = start, start + timedelta(days=1)
        return self._job(raw, [], raw, window) + self._job(mart, [raw], mart, window)

    def declarations(self):
        """Job events. A table that is read before its writer is known is checked whole."""
        starts = (self._job(f"raw_{n}", [], f"raw_{n}")[0] for n in range(self.count))
        return [{key: one[key] for key in one.keys() - {"run", "eventType"}} for one in starts]

    def test(self, number, *, passed):
        """A producer's test of `feed_N`, which is judged with no measuring."""
        verdict = {"assertion": "not_null", "column": "email", "success": passed}
        feed = dataset(f"feed_{number}", dataQualityAssertions={"assertions": [verdict]})
        return [event("COMPLETE", f"test.{number}", str(uuid.uuid4()), datetime.now(UTC), [feed])]

    def chatter(self, runs):
        """Runs of other jobs, whose tables have no contract."""
        tables = (f"other-{self._runs % 40}" for _ in range(runs))
        return [one for name in tables for one in self._job(name, [], dataset(name, rows=100))]

    def _job(self, table, reads, writes, window=None):
        self._runs += 1
        run, began = str(uuid.UUID(int=self._runs)), self._began + self._runs * timedelta(0, 0.1)
        return [
            event(kind, f"build.{table}", run, time, reads, [writes], window=window)
            for kind, time in (("START", began), ("COMPLETE", began + timedelta(0, 0.05)))
        ]

    def _midnight(self, day):
        return self._began.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(day - 2)

    def _fill(self, path):
        rows = [
            (str(self._midnight(day).date()), email)
            for day, email in ((BAD, None), (GOOD, "a@example.com"))
            for _ in range(_ROWS)
        ]
        with closing(sqlite3.connect(path)) as connection, connection:
            for table in (f"{one}_{n}" for n in range(self.count) for one in ("raw", "mart")):
                connection.execute(f"create table {table} (day text, email text)")
                connection.executemany(f"insert into {table} values (?, ?)", rows)


def keys_of(triggers, number):
    """The key of each call that paged for a pipeline, repeats too."""
    return [one["dedup_key"] for one in triggers if pipeline_of(one) == number]


def pipeline_of(trigger):
    """A page may name `mart_N` at first, if an outage hides its root for longer than a hold."""
    return int(trigger["payload"]["source"].rpartition("_")[2])
