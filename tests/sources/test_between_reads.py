"""Metadata watches a source while nothing reads it."""

import pytest

from lineage_sentinel.model.measurements import METADATA, Measurement
from lineage_sentinel.model.metadata import Swept
from tests.support.world import NAMESPACE, World, name, project

RAW = {"name": "raw", "volume": True}


def test_a_fault_that_no_run_has_read_is_told_and_its_repair_opens_the_gate(platform):
    p = platform(RAW, on="postgres")
    p.build()
    p.load_rows("raw", 1000)
    p.pass_time(minutes=1)
    assert (p.gate("raw").is_open, p.gate("raw").pending) == (False, True)
    p.pass_time(minutes=3)
    assert p.paged == ["raw"]
    p.sql("truncate raw")
    p.load_rows("raw", 1000)
    p.pass_time(minutes=4)
    assert p.gate("raw").is_open
    assert p.told("resolve") == [("resolve", "raw")]


@pytest.mark.parametrize("contract", [RAW, {"name": "raw", "monitor": "light"}])
@pytest.mark.parametrize("emptying", ["truncate raw", "delete from raw", "drop table raw cascade"])
def test_a_load_that_is_half_done_pages_nobody(platform, contract, emptying):
    p = platform(contract, on="postgres")
    p.build()
    p.sql(emptying)
    p.pass_time(minutes=20)
    assert "half loaded" in p.gate("raw").reason
    p.sql("create table if not exists raw (id integer, member integer, note varchar(20))")
    p.load_rows("raw", 400)
    p.pass_time(minutes=20)
    p.load_rows("raw", 610, first=400)
    p.pass_time(minutes=40)
    assert p.told() == []
    assert p.gate("raw").is_open


def test_a_source_that_is_left_empty_is_told(platform):
    p = platform(RAW, on="postgres")
    p.build()
    p.sql("truncate raw")
    p.pass_time(minutes=33)
    assert p.paged == ["raw"]


def test_a_run_that_reads_it_half_loaded_has_it_judged_at_once(platform):
    p = platform(RAW, on="postgres")
    p.build()
    p.sql("truncate raw")
    p.pass_time(minutes=5)
    p.build()
    assert p.paged == ["raw"]


def test_a_load_that_holds_its_lock_is_waited_for(platform):
    p = platform(RAW, on="postgres")
    p.build()
    with p.shop.engine.connect() as loader:
        loader.exec_driver_sql("begin; truncate raw")
        p.run("mart", ["raw"])
        p.pass_time(minutes=5)
        loader.exec_driver_sql("insert into raw select generate_series(1, 1000); commit")
    p.pass_time(minutes=5)
    assert p.told() == []
    assert p.scans == ["raw", "raw"]


def test_a_quiet_source_is_not_scanned_and_gains_no_write(platform):
    p = platform(RAW, on="postgres")
    p.build()
    p.pass_time(hours=1)
    assert (p.scans, len(p.writes("raw"))) == (["raw"], 1)


def test_where_metadata_cannot_show_a_repair_a_held_source_is_looked_at_again(platform):
    p = platform({"name": "raw", "null_rate": True})
    p.build()
    p.sql("update raw set member = null")
    p.build()
    p.sql("update raw set member = 1")
    p.pass_time(minutes=21)
    assert p.gate("raw").is_open


def test_a_stated_deadline_is_met_by_a_load_that_only_metadata_shows(platform):
    p = platform({"name": "raw", "freshness": {"max_age": "30m"}}, on="postgres")
    p.build()
    for _ in range(3):
        p.load_rows("raw", 10)
        p.pass_time(minutes=20)
    assert (p.told(), p.scans) == ([], [])
    p.pass_time(minutes=15)
    assert p.paged == ["raw"]


def test_all_the_sources_of_a_warehouse_share_a_request_as_seldom_as_it_asks(tmp_path):
    entries = [{"name": f"t{n}", "namespace": NAMESPACE, "monitor": "light"} for n in range(30)]
    w = World(tmp_path, project(*entries, warehouses=[NAMESPACE]), live=True)
    asked = 0
    for _ in range(24 * 6):
        w.wait(minutes=10)
        for request in list(w.requests):
            asked += 1
            assert len(request.sweep.tokens) == 30
            w.answer(request, Measurement(METADATA, w.now, swept=Swept(every=4 * 3600)))
    assert asked == 6
    assert name("t1") not in w.snapshot.state.sources


def test_a_load_that_a_read_a_sweep_and_its_freshness_column_all_show_is_one_write(platform):
    freshness = {"max_age": "1d", "column": "loaded_at", "check_every": "10m"}
    p = platform({"name": "feed", "monitor": "light", "freshness": freshness})
    p.sql("create table feed (loaded_at timestamp)")
    for rows in (100, 1, 1):
        p.sql(f"insert into feed select '{p.now:%Y-%m-%d %H:%M:%S}' from raw limit {rows}")
        p.run("mart", ["feed"], minutes=0)
        p.pass_time(minutes=25)
    assert [write.finding("volume::").value for write in p.writes("feed")] == [100, 101, 102]


def test_a_source_that_is_never_held_keeps_its_gate_open_while_it_is_half_loaded(platform):
    p = platform({"name": "raw", "monitor": "light", "hold_on": "never"})
    p.build()
    p.sql("delete from raw")
    p.pass_time(minutes=10)
    gate = p.gate("raw")
    assert gate.is_open and "may have changed" in gate.reason


def test_a_stale_source_that_goes_missing_and_comes_back_is_still_stale(platform):
    p = platform(RAW | {"freshness": {"max_age": "6h"}}, on="postgres")
    p.build()
    p.load_rows("raw", 5, first=1000)
    p.pass_time(hours=7)
    for rename in ("raw rename to away", "away rename to raw"):
        p.sql(f"alter table {rename}")
        p.pass_time(minutes=3)
    assert p.states == [("raw", "open")]
    p.sql("drop table raw cascade")
    p.pass_time(minutes=3)
    p.create("raw")
    p.pass_time(minutes=5)
    assert p.told("page", "resolve") == [("page", "raw"), ("resolve", "raw")]
