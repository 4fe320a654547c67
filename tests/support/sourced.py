"""A live world whose requests a real database answers, on the virtual clock."""

from datetime import timedelta

from lineage_sentinel.model.measurements import WAREHOUSE
from lineage_sentinel.quarantine.gate import Gate
from tests.support.warehouses import Shop
from tests.support.world import NAMESPACE, World, at, dataset, event, name, project


class Platform(World):
    """`raw` is a source, `stg` a view of it, and the dashboard reads `mart`."""

    def __init__(self, folder, url, *contracts):
        self.shop, self.scans, self.contracts = Shop(folder, url), [], contracts
        super().__init__(folder, self.rules(*contracts), live=True, start=at(0, "03:00"))
        self.create("raw")
        self.sql("create view stg as select * from raw")

    @staticmethod
    def rules(*contracts):
        return project(*contracts, reads=["mart"], warehouses=[NAMESPACE])

    def sql(self, *statements):
        """PostgreSQL's statistics are up to date once it returns."""
        if self.shop.engine.dialect.name == "postgresql":
            statements = (*statements, "select pg_stat_force_next_flush()", "select 1")
        self.shop.sql(*statements)

    def create(self, table, rows=1000):
        self.sql(f"create table {table} (id integer, member integer, note varchar(20))")
        self.load_rows(table, rows)

    def load_rows(self, table, rows, first=0):
        values = ", ".join(f"({n}, {n % 50}, 'note {n % 3}')" for n in range(first, first + rows))
        self.sql(f"insert into {table} values {values}")

    def build(self, *tables, serve=True, end="COMPLETE"):
        """One invocation: the view, and then each table from it."""
        parent = {"run": {"runId": self.new_run()}, "job": {"namespace": "etl", "name": "nightly"}}
        view = dataset("stg", datasetType={"datasetType": "VIEW"})
        self._step("stg", "raw", view, parent, "COMPLETE")
        for table in tables or ["mart"]:
            if end == "COMPLETE":
                copy = f"create table {table} as select * from stg"
                self.sql(f"drop table if exists {table}", copy)
            self._step(table, "stg", table, parent, end)
        if serve:
            self.pass_time(minutes=3)

    def _step(self, table, reads, output, parent, end):
        run, start = self.new_run(), self.now + timedelta(seconds=1)
        for kind, when in (("START", start), (end, start + timedelta(seconds=1))):
            self.send(event(kind, f"build.{table}", run, when, [reads], [output], parent=parent))

    def serve(self, only=None):
        while asked := [one for one in self.requests if only in (None, one.dataset.name)]:
            self.wait(milliseconds=100)
            measurements = self.shop.measurer.measure(asked[0])
            for measurement in measurements:
                measurement.at = self.now
                if measurement.source == WAREHOUSE:
                    self.scans.append(asked[0].dataset.name)
            self.answer(asked[0], *measurements)

    def pass_time(self, **duration):
        end = self.now + timedelta(**duration)
        self.serve()
        while self.now < end:
            self.until(min(self.driver.engine.next_timer or end, end))
            self.serve()

    def gate(self, table):
        return Gate(self.snapshot).ask(name(table), None, None)

    @property
    def states(self):
        return [(one["root"]["name"], one["status"]) for one in self.incidents]
