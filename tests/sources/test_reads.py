"""A source that sends no events is measured when a run reads it."""

import os

import pytest

from lineage_sentinel.rootcause import thresholds
from tests.support.world import day, name

CHECKED = {"name": "*", "null_rate": True, "volume": True}
NULLS = "update raw set member = null where id < 300"
MEND = "update raw set member = id - 50 * (id / 50)"


@pytest.mark.parametrize("on", ["sqlite", "postgres"])
def test_a_source_that_stays_broken_is_one_incident_until_it_is_put_right(platform, on):
    p = platform(CHECKED, on=on)
    p.build()
    p.sql(NULLS)
    for _ in range(3):
        p.build()
        assert p.states == [("raw", "open")]
        assert not p.gate("raw").is_open
    p.sql(MEND)
    p.build()
    assert p.told("page", "ticket", "resolve") == [("page", "raw"), ("resolve", "raw")]
    assert p.states == [("raw", "resolved")]
    assert p.gate("raw").is_open
    assert len(p.writes("raw")) == 3


def test_one_build_scans_it_once_however_many_models_read_it(platform):
    p = platform({"name": "raw", "null_rate": True})
    p.build(*(f"model_{number}" for number in range(10)))
    assert p.scans == ["raw"]


def test_the_same_numbers_imply_no_write_and_vouch_for_the_new_read(platform):
    p = platform(CHECKED)
    p.build()
    p.load_rows("raw", 10, first=1000)
    p.build()
    p.sql("drop view stg", "create view stg as select * from raw where id < 300")
    p.build()
    assert len(p.writes("raw")) == 2
    assert "raw" not in p.paged
    assert "(unconfirmed)" not in p.pages[0].summary


def test_it_is_not_scanned_where_metadata_proves_it_unchanged(platform):
    p = platform({"name": "raw", "null_rate": True})
    os.utime(p.shop.engine.url.database, (0, 0))
    for _ in range(3):
        p.run("mart", ["raw"])
        p.serve()
    assert p.scans == ["raw"]
    p.sql(NULLS)
    os.utime(p.shop.engine.url.database, (0, 0))
    p.run("mart", ["raw"])
    p.serve()
    assert p.paged == ["raw"]


def test_a_page_below_waits_for_the_sources_look(platform):
    p = platform(CHECKED)
    p.build()
    p.sql(NULLS)
    p.build(serve=False)
    p.serve("mart")
    p.serve("stg")
    p.wait(minutes=1)
    assert p.paged == []
    assert p.gate("raw").pending
    p.restart()
    p.serve()
    assert p.paged == ["raw"]


def test_a_look_that_never_returns_delays_a_page_no_longer_than_any_other_news(platform):
    p = platform({"name": "raw", "volume": True}, {"name": "mart", "volume": True})
    p.build()
    p.sql("delete from raw where id >= 500")
    p.build(serve=False)
    p.serve("mart")
    p.until(p.now + thresholds.LONGEST_PAGE_DELAY)
    assert p.paged == ["mart"]


def test_a_first_reading_taken_while_a_table_below_fails_is_no_baseline(platform):
    mart = {"name": "mart", "volume": True}
    p = platform(mart)
    p.build()
    p.sql("delete from raw where id >= 500")
    p.load(p.rules(mart, {"name": "raw", "volume": True}))
    for _ in range(3):
        p.build()
    assert [status for _, status in p.states] == ["open"]
    p.load_rows("raw", 500, first=500)
    p.build()
    assert len(p.pages) == 1
    assert [status for _, status in p.states] == ["resolved"]
    assert p.gate("raw").is_open


def test_nulls_below_have_a_source_probed_whose_own_checks_count_only_rows(platform):
    p = platform({"name": "raw", "volume": True}, {"name": "mart", "null_rate": True})
    p.build()
    p.sql(NULLS)
    p.build()
    p.build()
    assert p.states == [("raw", "open")]


def test_a_job_that_reads_it_every_minute_has_it_scanned_at_a_steady_pace(platform):
    p = platform({"name": "raw", "null_rate": True}, on="postgres")
    for _ in range(120):
        p.run("mart", ["raw"], minutes=0)
        p.serve()
    assert len(p.scans) <= thresholds.LOOKS_AT_ONCE + 2 * 4 + 1
    p.sql(NULLS)
    p.run("mart", ["raw"], minutes=0)
    p.pass_time(minutes=16)
    assert p.paged == ["raw"]


def test_a_test_that_fails_on_it_is_not_forgotten_when_its_rows_change(platform):
    p = platform({"name": "raw", "volume": True})
    p.build()
    p.test("raw", member=False)
    p.load_rows("raw", 10, first=1000)
    p.build()
    assert p.states == [("raw", "open")]
    assert p.writes("raw")[-1].breaches
    p.test("raw", member=True)
    p.build()
    assert p.gate("raw").is_open
    assert len(p.pages) == 1


def test_of_a_partitioned_source_only_the_days_that_changed_are_judged(platform):
    p = platform({"name": "days", "partition_by": "day", "null_rate": {"columns": {"id": "0%"}}})
    p.sql("create table days (id integer, day date)")
    for rows in ("(1, '2026-03-01')", "(2, '2026-03-02')", None, "(null, '2026-03-03')"):
        if rows:
            p.sql(f"insert into days values {rows}")
        p.run("mart", ["days"])
        p.serve()
    assert p.scans == ["days"] * 3
    assert p.paged == ["days"]
    assert (p.is_open("days", 0), p.is_open("days", 1)) == (True, False)


def test_a_source_with_no_check_is_left_alone(platform):
    p = platform({"name": "mart", "volume": True})
    p.build()
    p.pass_time(hours=1)
    assert p.scans == ["mart"]
    assert name("raw") not in p.snapshot.state.sources


def test_a_source_that_could_not_be_measured_is_tried_again_with_no_read(platform):
    p = platform({"name": "raw", "volume": True})
    p.build()
    p.sql("drop view stg", "alter table raw rename to aside")
    p.run("mart", ["raw"])
    p.serve()
    assert "could not be checked" in p.gate("raw").reason
    p.sql("alter table aside rename to raw")
    p.pass_time(minutes=25)
    assert p.gate("raw").is_open


def test_a_bad_day_of_a_source_is_all_that_has_to_run_again(platform):
    checked = {"partition_by": "day", "null_rate": {"columns": {"amount": "0%"}}}
    p = platform({"name": "vendor"} | checked, {"name": "mart"} | checked, on="postgres")
    p.sql("create table vendor (day date, amount integer)", "create table mart (like vendor)")
    for number, amount in ((-9, "10"), (-8, "nullif(mod(n, 2), 0)")):
        rows = f"select '{day(number)[0].date()}', {amount} from generate_series(1, 200) as n"
        p.sql(f"insert into vendor {rows}", f"insert into mart {rows}")
        p.run("mart", ["vendor"], window=day(number), minutes=0)
        p.pass_time(minutes=3)
    assert p.paged == ["vendor"]
    assert "50% null" in str(p.pages[0].sections)
    [step] = p.plan()["steps"]
    assert [window["start"] for window in step["windows"]] == [day(-8)[0].isoformat()]
