"""What a night of wide tables under `monitor: auto` adds to the store.

Every measurement is the real profile of one day of a 50-column table in PostgreSQL. Each table is
given another of those days each night, so the warehouse is read only once.
"""

import random
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import sqlalchemy as sa

from benchmarks.nightly import NAMESPACE, Nightly, Table, run_event
from benchmarks.processes import project
from benchmarks.rows import Row
from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.loader import load_project
from lineage_sentinel.config.project import Project
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.model.log import Measured, Payload, RulesLoaded, Served, Tick
from lineage_sentinel.model.measurements import WEEKS_KEPT, Measurement, MeasureRequest, ProfileTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY, HOUR, MINUTE, Window
from lineage_sentinel.store.database import Database
from lineage_sentinel.store.driver import Driver
from lineage_sentinel.store.lease import Lease
from lineage_sentinel.store.log import Log
from lineage_sentinel.warehouse.measure import Measurer
from tests.conftest import POSTGRES, scratch_database

TABLES, TARGET = 5_000, 40  # MB
DAYS, ROWS = 7 * WEEKS_KEPT + 1, 2_000
FIRST_DAY = datetime(2026, 1, 5, tzinfo=UTC)
SETTLING, COUNTED = 2, 3  # nights
_AT_ONCE = 100  # events to a commit
_TIME = "day + random() * interval '1 day'"
# For each kind of column: its names, its type and its values.
_KINDS = [
    (["id"], "bigint", "n"),
    ([f"{of}_id" for of in ["account", "order", "product", "store", "user", "campaign", "region"]],
     "bigint", "1 + random() * 1e6"),
    ([f"amount_{n}" for n in range(8)], "numeric(12,2)", "exp(2 + 3 * random())"),
    ([f"count_{n}" for n in range(4)], "integer", "floor(random() * 20)"),
    ([f"score_{n}" for n in range(4)], "double precision", "nullif(floor(random() * 9), 0) / 7"),
    ([f"status_{n}" for n in range(5)], "text", "'state ' || floor(4 * random())"),
    ([f"country_{n}" for n in range(3)], "text", "'place ' || floor(15 * random() ^ 2)"),
    ([f"note_{n}" for n in range(9)], "text", "case when random() < 0.9 then md5(n || 'x') end"),
    ([f"is_flag_{n}" for n in range(4)], "boolean", "random() < 0.3"),
    ([f"{what}_at" for what in ("created", "updated", "loaded")], "timestamptz", _TIME),
    (["due_on"], "date", "day + interval '30 days'"),
    (["day"], "date", "day"),
]  # fmt: skip
SCHEMA = {name: kind for names, kind, _ in _KINDS for name in names}


def measure(size: float) -> list[Row]:
    tables, days = round(TABLES * size), _profiled_days()
    rows = []
    for when, has_past in (("in its first week", False), ("with full baselines", True)):
        added = _bytes_a_night(tables, days, has_past)
        ours = f"{added / tables / 1e3:.2f} kB for each of {tables:,} tables"
        figure = added / tables * TABLES / 1e6
        rows.append(
            Row(f"a night of {TABLES:,} monitors, {when}", ours, "", figure, TARGET, unit=" MB")
        )
    return rows


def _profiled_days() -> list[Measurement]:
    cells = ", ".join(f"({sql})::{kind} as {n}" for names, kind, sql in _KINDS for n in names)
    day = f"timestamptz '{FIRST_DAY}' + mod(n, {DAYS}) * interval '24 hours'"
    numbered = f"select n, {day} as day from generate_series(1, {DAYS * ROWS}) n"
    with contextmanager(scratch_database)(POSTGRES, "drop database {} with (force)") as url:
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql("set timezone to 'UTC'")
            connection.exec_driver_sql(
                f"create table wide as select {cells} from ({numbered}) days"
            )
        request = MeasureRequest(1, 1, Name(NAMESPACE, "wide"), partition_by="day")
        request.profile, days = ProfileTask(monitored=True), []
        warehouses = {NAMESPACE: WarehouseSettings(url=url)}
        with closing(Measurer(Project(Path(), warehouses=warehouses))) as measurer:
            for start in (FIRST_DAY + number * DAY for number in range(DAYS)):
                request.window = Window(start, start + DAY)
                days += measurer.measure(request)
    assert all(len(taken.columns) == len(SCHEMA) for taken in days), days[0]
    return days


def _bytes_a_night(tables: int, days: list[Measurement], has_past: bool) -> float:
    """`has_past`: the warehouse gives eight weeks at the first write, which fills the baselines."""
    files = {
        "sentinel.yml": {"warehouses": {NAMESPACE: "sqlite://"}},
        "expectations/all.yml": {
            "datasets": [{"name": "*", "monitor": "auto", "partition_by": "day"}]
        },
        "backfill/jobs.yml": {"jobs": [{"name": "*", "writes": "partition"}]},
    }
    with project(files) as folder:
        loaded, sizes = load_project(folder), []
        with closing(Database(loaded.database)) as database:
            estate = _Estate(database, Nightly(tables).tables, days, has_past)
            estate.enter([RulesLoaded(loaded.rules.document), Served()])
            for night in range(SETTLING + COUNTED):
                estate.build(FIRST_DAY + (DAYS + night) * DAY)
                sizes.append(bytes_in_use(folder / "sentinel.db"))
    return (sizes[-1] - sizes[SETTLING - 1]) / COUNTED


def bytes_in_use(store: Path) -> int:
    """With its indexes, and the slack in its pages. Free pages are used again."""
    with closing(sqlite3.connect(store)) as connection:
        pragmas = ("page_count", "freelist_count", "page_size")
        pages, free, size = (connection.execute(f"pragma {p}").fetchone()[0] for p in pragmas)
    return (pages - free) * size


class _Estate:
    def __init__(
        self, database: Database, tables: list[Table], days: list[Measurement], has_past: bool
    ) -> None:
        self._tables, self._days, self._has_past = tables, days, has_past
        self._rng, self._now = random.Random(1), FIRST_DAY + DAYS * DAY
        lease = Lease(database, lambda: self._now)
        lease.take()
        self._log, self._driver = Log(database), Driver(database, lease)

    def build(self, day: datetime) -> None:
        self._now = day + DAY + 2 * HOUR
        for first in range(0, len(self._tables), _AT_ONCE // 2):
            self._now += MINUTE
            batch = self._tables[first : first + _AT_ONCE // 2]
            self.enter([parse_event(event) for table in batch for event in self._run(table, day)])
        self._now += 2 * HOUR  # by when the runs have been put away
        self.enter([Tick()])

    def enter(self, payloads: list[Payload]) -> None:
        while payloads:
            entries = self._log.append([(self._now, payload) for payload in payloads])
            effects = self._driver.apply(list(filter(None, entries)))
            assert not effects.deliveries, effects.notifications
            payloads = [
                Measured(asked.id, asked.write, [self._answer(asked)], asked.dataset)
                for asked in effects.requests
            ]

    def _run(self, table: Table, day: datetime) -> Iterator[bytes]:
        run = str(uuid.UUID(int=self._rng.getrandbits(128), version=4))
        yield run_event("START", table, run, self._now - MINUTE, day)
        event = msgspec.json.decode(run_event("COMPLETE", table, run, self._now, day))
        fields = [{"name": name, "type": kind} for name, kind in SCHEMA.items()]
        event["outputs"][0] |= {
            "facets": {"schema": {"fields": fields}},
            "outputFacets": {"outputStatistics": {"rowCount": ROWS}},
        }
        yield msgspec.json.encode(event)

    def _answer(self, request: MeasureRequest) -> Measurement:
        assert request.window and request.profile, request
        own, *others = self._rng.sample(self._days, DAYS)
        answer = msgspec.structs.replace(own, at=self._now)
        if request.profile.past:
            starts = (request.window.start - back * DAY for back in range(len(others), 0, -1))
            past = [
                msgspec.structs.replace(other, window=Window(start, start + DAY), schema=None)
                for other, start in zip(others, starts, strict=True)
            ]
            answer.past = past if self._has_past else []
        return answer
