"""A monitored table with no `partition_by` is judged by its total, and by how that changes."""

import pytest

from lineage_sentinel.model.commands import AcceptBaseline
from tests.support.sourced import Platform
from tests.support.world import dataset, event, name

FULL = {"name": "*", "writes": "full"}


@pytest.fixture
def platform(tmp_path, sqlite_url):
    made = Platform(tmp_path, sqlite_url, {"name": "*", "monitor": "auto", "freshness": False})
    made.loaded = 1000
    made.build()
    yield made
    made.shop.measurer.close()
    made.database.close()


def next_night(platform, *statements, rows=0):
    platform.wait(hours=23, minutes=56)
    platform.serve()
    if rows:
        platform.load_rows("raw", rows, platform.loaded)
        platform.loaded += rows
    for statement in statements:
        platform.sql(statement)
    platform.build()


def alerts(platform):
    return platform.told("page", "ticket")


@pytest.mark.parametrize(
    ("damage", "kind"),
    [
        ("insert into raw select * from raw", "page"),
        ("delete from raw where id % 2 = 0", "ticket"),
        ("delete from raw", "page"),
        ("update raw set member = null where id < 300", "page"),
        ("update raw set member = member / 100.0", "page"),
        ("update raw set note = 'third' where note = 'note 2'", "ticket"),
    ],
)
def test_one_earlier_reading_is_enough_and_the_alert_is_at_the_source(platform, damage, kind):
    next_night(platform, damage)
    next_night(platform)
    assert alerts(platform) == [(kind, "raw")]
    assert platform.states == [("raw", "open")]


def test_a_fault_that_changes_its_kind_on_the_way_down_is_still_one_alert(platform):
    coded = "case note when 'note 0' then 'a' when 'note 1' then 'b' when 'note 2' then 'c' end"
    platform.sql("drop view stg", f"create view stg as select id, member, {coded} as note from raw")
    next_night(platform)
    assert platform.command(AcceptBaseline("on-call", name("stg"), "notes are coded now")).done
    next_night(platform)
    next_night(platform, "update raw set note = 'third' where note = 'note 2'")
    assert [root for root, status in platform.states if status == "open"] == ["raw"]
    assert [alert for alert in alerts(platform) if alert[1] == "raw"] == [("page", "raw")]
    assert not platform.gate("mart").is_open


def test_an_unusual_source_waits_for_a_page_that_is_still_being_explained(platform):
    platform.create("other")
    platform.run("child", ["other"])
    platform.pass_time(days=1)
    platform.sql("delete from raw where id % 2 = 0")
    platform.run("child", ["other"], minutes=1)
    platform.run("mart", ["stg"], start=platform.now, minutes=0.1)
    platform.test("child", member=False)
    platform.serve("raw")
    platform.serve("mart")
    assert alerts(platform) == []
    platform.serve()
    assert ("ticket", "raw") in alerts(platform)


def test_an_unusual_source_waits_for_the_end_of_the_build_that_reads_it(platform):
    platform.pass_time(days=1)
    platform.sql("delete from raw where id % 2 = 0")
    build, step = platform.new_run(), platform.new_run()
    parent = {"run": {"runId": build}, "job": {"namespace": "etl", "name": "nightly"}}
    view = dataset("stg", datasetType={"datasetType": "VIEW"})
    platform.send(event("START", "nightly", build, platform.now))
    platform.send(
        event("COMPLETE", "build.stg", step, platform.now, ["raw"], [view], parent=parent)
    )
    platform.pass_time(seconds=10)
    assert all(platform.writes(table)[-1].breaches for table in ("raw", "stg"))
    assert alerts(platform) == []
    platform.send(event("COMPLETE", "nightly", build, platform.now))
    platform.pass_time(minutes=2)
    assert alerts(platform) == [("ticket", "raw")]


def test_a_table_first_built_from_a_broken_source_does_not_alert_on_the_repair(platform):
    platform.sql("update raw set member = member * 100")
    platform.build("mart", "newcomer")
    platform.sql("update raw set member = member / 100")
    for _ in range(2):
        platform.wait(hours=2)
        platform.build("mart", "newcomer")
    assert platform.states == [("raw", "resolved")]


def test_accepting_at_a_source_accepts_what_only_followed_from_it(platform):
    next_night(platform, "delete from raw where id % 3 > 0")
    outcome = platform.command(AcceptBaseline("on-call", name("raw"), "old rows were purged"))
    assert outcome.message.endswith("and for the monitors of 2 tables below")
    next_night(platform, rows=10)
    assert (alerts(platform), platform.states) == ([("ticket", "raw")], [("raw", "resolved")])


@pytest.fixture
def growing(platform):
    for rows in (50, 52, 48, 51, 49, 50, 53, 50):
        next_night(platform, rows=rows)
    assert alerts(platform) == []
    return platform


@pytest.mark.parametrize("rows", [10, 150])
def test_a_bad_load_is_seen_though_the_total_hardly_moves(growing, rows):
    next_night(growing, rows=rows)
    assert alerts(growing) == [("ticket", "raw")]
    assert not growing.gate("raw").is_open


def test_a_load_that_came_thrice_stays_a_fault_until_its_rows_are_gone(growing):
    next_night(growing, rows=150)
    extra = growing.loaded - 100
    next_night(growing, rows=50)
    assert growing.states == [("raw", "open")]
    next_night(growing, f"delete from raw where id >= {extra} and id < {extra + 100}", rows=50)
    assert growing.gate("raw").is_open


def test_a_night_without_a_build_is_not_a_double_load(growing):
    growing.wait(days=1)
    next_night(growing, rows=100)
    assert alerts(growing) == []


def test_nulls_in_one_load_are_seen_through_all_the_older_rows(growing):
    new = growing.loaded
    next_night(growing, f"update raw set member = null where id >= {new + 35}", rows=50)
    assert alerts(growing) == [("page", "raw")]


def test_a_table_that_stops_growing_stays_in_breach_until_it_grows_again(rig):
    table, totals = rig("{monitor: light, freshness: false}", jobs=[FULL]), range(1000, 1900, 100)
    for number, rows in enumerate([*totals, 1800, 1800, 1800]):
        table.report(number, rows, window=None)
    assert table.world.told("ticket", "resolve") == [("ticket", "payments")]
    table.report(12, 1900, window=None)
    assert table.gate().is_open


def test_a_total_that_grows_fast_is_compared_with_its_last(rig):
    table = rig("{monitor: light, freshness: false}", jobs=[FULL])
    for half_days in range(50):
        clock = ("09:00", "15:00")[half_days % 2]
        table.report(half_days // 2, 1000 + 50 * half_days, clock=clock, window=None)
    assert table.world.notifications == []


def test_lost_rows_are_not_made_good_by_later_loads(rig):
    table = rig("{monitor: light, freshness: false}", jobs=[FULL])
    for number, rows in enumerate([*range(1000, 1900, 100), *range(1400, 2300, 100)]):
        table.report(number, rows, window=None)
    assert table.world.told("ticket", "resolve") == [("ticket", "payments")]
