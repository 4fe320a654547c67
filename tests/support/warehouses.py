"""A real database with a project that points at it."""

import json
import zlib
from datetime import datetime

import sqlalchemy as sa

from lineage_sentinel.config.connections import WarehouseSettings
from lineage_sentinel.config.project import Project
from lineage_sentinel.model.measurements import MeasureRequest, ProfileTask, SuiteTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.measure import Measurer

NAMESPACE = "postgres://db:5432"


def expect(kind, column=None, severity="critical", **arguments):
    if column:
        arguments["column"] = column
    return {"type": f"expect_{kind}", "kwargs": arguments, "severity": severity}


def query(sql):
    return {"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": sql}}


def window(start, end):
    return Window(datetime.fromisoformat(start), datetime.fromisoformat(end))


ANY_ROWS = expect("table_row_count_to_be_between", min_value=1)
ENDLESS = query(
    "with recursive n(i) as (select 1 union all select i from n) select i from n where i = 0"
)
MARCH_2 = window("2026-03-02T00:00Z", "2026-03-03T00:00Z")


class Shop:
    def __init__(self, folder, url):
        self.folder = folder
        self.url = url
        self.engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        self.measurer = None
        self.requests = 0
        self.suites = {}
        self.suite([ANY_ROWS])  # a pool's child knows only the suites that it started with
        self.configure(url)

    def configure(self, url, timeout="60s", **more):
        settings = WarehouseSettings(url=url, timeout=timeout, **more)
        self.project = Project(self.folder, warehouses={NAMESPACE: settings}, suites=self.suites)
        if self.measurer:
            self.measurer.close()
        self.measurer = Measurer(self.project)

    def sql(self, *statements):
        with self.engine.connect() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement)
            return result.scalar() if result.returns_rows else None

    def suite(self, expectations):
        text = json.dumps({"name": "s", "expectations": expectations})
        path = f"suite-{zlib.crc32(text.encode())}.json"
        self.suites[path] = json.loads(text)
        return SuiteTask(path)

    def request(self, *expectations, name="a_shop.public.payments", **fields):
        self.requests += 1
        task = self.suite(expectations)
        return MeasureRequest(self.requests, 1, Name(NAMESPACE, name), suite=task, **fields)

    def measure(self, *expectations, **fields):
        [measurement] = self.measurer.measure(self.request(*expectations, **fields))
        return measurement

    def ask(self, name="payments", **fields):
        return MeasureRequest(1, 1, Name(NAMESPACE, name), **fields)

    def profile(self, name="payments", window=None, **task):
        fields = {"partition_by": "paid_on", "window": window} if window else {}
        [measurement] = self.measurer.measure(self.ask(name, profile=ProfileTask(**task), **fields))
        assert measurement.error is None
        return measurement

    def verdicts(self, *expectations, **fields):
        measurement = self.measure(*expectations, **fields)
        assert measurement.error is None
        return measurement.verdicts
