"""Tables that lose all their rows after a good load."""

from datetime import timedelta

import pytest

from tests.support.world import at, dataset, day, event, project

T = "db.app.t"
BY_NINE = {"name": T, "freshness": {"by": "09:00"}}


def run_sql(platform, time, sql, outputs=(T,), end="COMPLETE"):
    facets = {"sql": {"query": sql}}
    platform.send(event(end, "clear", platform.new_run(), time, [], outputs, job_facets=facets))


@pytest.mark.parametrize(
    ("sql", "is_emptied"),
    [
        ("TRUNCATE TABLE app.t", True),
        ('truncate only other, "app"."t" restart identity cascade', True),
        ("begin; drop table if exists t; create table t (id int); commit", True),
        ("delete from db.app.t", True),
        ("delete from app.t where id < 10", False),
        ("truncate table app.t partition (dt = '2020-01-01')", False),
        ("alter table app.t drop column note", False),
        ("drop index t", False),
        ("truncate app.other; analyze app.t", False),
    ],
)
def test_a_table_that_is_empty_at_its_deadline_pages_and_shuts_the_gate(world, sql, is_emptied):
    platform = world(project(BY_NINE, reads=[T]))
    platform.run(T, start=at(0, "03:00"))
    run_sql(platform, at(0, "05:00"), sql)
    assert platform.is_open(T) is not is_emptied
    platform.until(at(0, "09:05"))
    assert platform.paged == ([T] if is_emptied else [])


@pytest.mark.parametrize("promise", [{"by": "09:00"}, {"max_age": "6h"}])
@pytest.mark.parametrize("change", ["TRUNCATE", "DROP"])
def test_loading_the_same_day_again_ends_the_incident(world, change, promise):
    platform = world(project({"name": T, "freshness": promise}, reads=[T]))
    platform.run(T, start=at(0, "02:55"), window=day(-1))
    emptied = dataset(T, lifecycleStateChange={"lifecycleStateChange": change})
    platform.send(event("COMPLETE", "clear", "1", at(0, "05:00"), [], [emptied]))
    platform.until(at(0, "09:05"))
    assert platform.paged == [T]
    platform.run(T, window=day(-1 if "by" in promise else 0))
    platform.wait(minutes=5)
    assert platform.is_open(T)
    assert [one["status"] for one in platform.incidents] == ["resolved"]


def test_the_page_says_that_the_table_was_emptied(world):
    platform = world(project(BY_NINE, reads=[T]))
    platform.run(T, start=at(0, "03:00"))
    run_sql(platform, at(0, "05:00"), "truncate t")
    platform.until(at(0, "09:05"))
    assert "emptied 2026-03-02 05:00" in str(platform.pages[0].sections)


@pytest.mark.parametrize("truncated", ["02:50", "08:59"])
def test_a_routine_truncate_and_load_pages_nobody(world, truncated):
    platform = world(project(BY_NINE, reads=[T]))
    for number in range(3):
        platform.run(T, start=at(number, "01:00"))
        run_sql(platform, at(number, truncated), "truncate t")
        platform.run(T, start=platform.now + timedelta(minutes=10))
    platform.until(at(2, "12:00"))
    assert platform.told() == []


def test_a_landing_table_may_be_emptied_once_it_has_been_read(world):
    platform = world(project(BY_NINE, reads=["mart"]))
    platform.run(T, start=at(0, "03:00"))
    platform.run("mart", [T])
    run_sql(platform, at(0, "04:00"), "truncate t")
    platform.until(at(0, "12:00"))
    assert platform.told() == []


def test_a_truncate_that_failed_or_is_reported_late_leaves_the_gate_open(world):
    platform = world(project(BY_NINE, reads=[T]))
    platform.run(T, start=at(0, "03:00"))
    run_sql(platform, at(0, "02:59"), "truncate t")
    run_sql(platform, at(0, "05:00"), "truncate t", end="FAIL")
    assert platform.is_open(T)


def test_a_table_whose_loads_are_not_reported_is_not_taken_for_empty(world):
    platform = world(project({"name": T, "volume": {"expected": 10}}, reads=[T]))
    run_sql(platform, at(0, "05:00"), "truncate t")
    assert platform.is_open(T)


@pytest.mark.parametrize("minutes_to_build", [10, 120])
def test_a_customers_table_that_is_built_on_a_failed_refill_pages(world, minutes_to_build):
    platform = world(project(reads=["mart"]))
    for number in range(4):
        run_sql(platform, at(number, "03:00"), "truncate t")
        platform.run(T, end="FAIL" if number == 3 else "COMPLETE")
        platform.run("mart", [T], start=platform.now + timedelta(minutes=minutes_to_build))
    platform.wait(hours=3)
    assert platform.paged == [T]


def test_a_test_that_finds_rows_shows_a_load_that_was_not_reported(world):
    platform = world(project(BY_NINE, reads=[T]))
    platform.run(T, start=at(0, "03:00"))
    run_sql(platform, at(0, "05:00"), "truncate t")
    platform.test(T, rows=True)
    assert platform.is_open(T)
