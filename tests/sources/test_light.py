"""`monitor: light` takes rows and schema from the catalogue."""

import pytest

from lineage_sentinel.model.measurements import METADATA, Measurement
from lineage_sentinel.model.metadata import TableState
from tests.builds.events import Dbt
from tests.support.world import NAMESPACE, World, project

LIGHT = {"name": "*", "monitor": "light"}
FAULTS = {
    "doubled": ["insert into raw select * from raw"],
    "halved": ["delete from raw where id >= 500"],
    "emptied": ["delete from raw"],
    "column lost": [
        "drop view stg",
        "alter table raw drop column member",
        "create view stg as select * from raw",
    ],
}


@pytest.mark.parametrize("on", ["sqlite", "postgres", "mariadb"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_told_once_at_the_source_which_is_not_profiled(platform, on, fault):
    p = platform(LIGHT, on=on)
    p.build()
    p.build()
    p.sql(*FAULTS[fault])
    p.build()
    p.build()
    assert [root for _, root in p.told("page", "ticket")] == ["raw"]
    assert p.states == [("raw", "open")]
    assert "raw" not in p.scans


def test_a_model_that_fails_for_a_lost_column_is_traced_to_the_source(platform):
    p = platform(LIGHT, on="postgres")
    p.build()
    p.sql("alter table raw rename member to member_id")
    p.build(end="FAIL")
    p.pass_time(minutes=45)
    assert p.told("page", "ticket") == [("page", "raw")]


def test_a_failed_build_waits_for_the_look_at_its_source(platform):
    p = platform({"name": "main.raw", "monitor": "light"})
    Dbt(p).model("mart.sales", ["main.raw"]).end()
    p.pass_time(minutes=10)
    p.sql("alter table raw rename member to member_id")
    Dbt(p).model("mart.sales", ["main.raw"], ok=False).end()
    assert p.told() == []
    p.pass_time(seconds=1)
    assert p.states == [("main.raw", "open")]


def test_a_healthy_postgres_source_is_never_read(platform):
    p = platform({"name": "raw", "monitor": "light"}, on="postgres")
    for number in range(3):
        p.load_rows("raw", 10, first=1000 + 10 * number)
        p.run("mart", ["raw"], minutes=0)
        p.pass_time(minutes=5)
    p.shop.measurer.close()
    assert p.shop.sql("select seq_scan from pg_stat_user_tables where relname = 'raw'") == 0
    assert [write.finding("volume::").value for write in p.writes("raw")] == [1010, 1020, 1030]


class Estimated(World):
    def __init__(self, folder):
        super().__init__(folder, project(LIGHT, reads=["mart"], warehouses=[NAMESPACE]), live=True)

    def say(self, rows, table="raw", counted=False):
        [request] = [one for one in self.requests if one.dataset.name == table]
        assert request.metadata.count == counted and request.profile is None
        self.wait(seconds=1)
        state = TableState(str(rows), rows, is_estimate=True, lags=True)
        taken = Measurement(METADATA, self.now, rows, schema={"id": "int"}, state=state)
        taken.is_estimate = not counted
        self.answer(request, taken)

    def read(self, rows=1000):
        self.run("mart", ["raw"], minutes=0, rows=rows, schema={"id": "int"})

    def read_twice(self, rows):
        self.read()
        self.say(rows)
        self.wait(seconds=15)
        self.say(rows)


def test_statistics_that_lag_are_read_again_and_the_page_below_waits(tmp_path):
    w = Estimated(tmp_path)
    w.read_twice(1000)
    w.read(500)
    w.say(1000)
    [recount] = [one for one in w.requests if one.dataset.name == "mart"]
    w.answer(recount, Measurement("warehouse", w.now, 500))
    assert w.told() == []
    w.wait(seconds=15)
    w.say(500)
    w.say(500, counted=True)
    assert w.told() == [("ticket", "raw")]


@pytest.mark.parametrize("count", [1000, None], ids=["refuted", "never counted"])
def test_an_estimate_pages_nobody_by_itself(tmp_path, count):
    w = Estimated(tmp_path)
    w.read_twice(1000)
    w.read()
    w.say(0)
    if count:
        w.say(count, counted=True)
    w.wait(minutes=30)
    assert w.told() == []


def test_an_estimate_does_not_end_a_breach(tmp_path):
    w = Estimated(tmp_path)
    w.read_twice(1000)
    w.read()
    w.say(500)
    w.say(500, counted=True)
    w.wait(seconds=15)
    w.say(1000)
    assert w.told() == [("ticket", "raw")]
    w.say(500, counted=True)
    assert not w.is_open("raw")
    assert w.told("resolve") == []


def test_metadata_gives_only_what_a_writes_events_do_not(tmp_path):
    w = Estimated(tmp_path)
    w.run("both", rows=5, schema={"id": "int"})
    w.run("rows", rows=5)
    w.run("neither")
    asked = {one.dataset.name: (one.metadata.rows, one.profile) for one in w.requests}
    assert asked == {"rows": (False, None), "neither": (True, None)}


def test_an_estimate_taken_just_after_a_jobs_write_is_taken_again(tmp_path):
    w = Estimated(tmp_path)
    for settled in (1000, 2000):
        w.run("mart")
        w.say(1000, "mart")
        w.wait(seconds=15)
        w.say(settled, "mart")
    w.say(2000, "mart", counted=True)
    assert w.paged == ["mart"]
