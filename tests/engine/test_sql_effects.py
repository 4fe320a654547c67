"""A run repairs only the rows that its SQL, or its list of partitions, replaces."""

from datetime import timedelta

import pytest

from lineage_sentinel.quarantine.gate import Gate
from tests.support.world import at, checked, dataset, day, event, project

FILL = "insert into t select * from a"


def run(platform, job, outputs, number=None, sql=None, reads=()):
    time = max(at((number or 0) + 1, "03:00"), platform.now + timedelta(minutes=5))
    more = {"job_facets": {"sql": {"query": sql}}} if sql else {}
    more |= {} if number is None else {"window": day(number)}
    platform.send(event("COMPLETE", job, platform.new_run(), time, reads, outputs, **more))


def after_a_bad_day(world, sql):
    """`t` took in a bad day of `a`, which has since been repaired."""
    platform = world(project(reads=["t"]))
    for number in range(3):
        run(platform, "extract", [checked("a", number != 1)], number)
        run(platform, "load", ["t"], number, sql, ["a"])
    run(platform, "extract", [checked("a", True)], 1)
    return platform


def is_resolved(platform):
    platform.wait(minutes=15)
    return [incident["status"] for incident in platform.incidents] == ["resolved"]


@pytest.mark.parametrize(
    ("sql", "repairs"),
    [
        (FILL, False),
        (f"{FILL} on conflict do nothing", False),
        (f"delete from t where day < current_date - 30; {FILL}", False),
        (f"delete from t where day = :day; {FILL}", True),
    ],
)
def test_a_rerun_repairs_its_window_only_if_it_replaces_the_rows(world, sql, repairs):
    platform = after_a_bad_day(world, sql)
    run(platform, "load", ["t"], 1, sql, ["a"])
    assert is_resolved(platform) is repairs


def test_another_job_s_update_takes_no_taint_away(world):
    platform = after_a_bad_day(world, f"delete from t where day = :day; {FILL}")
    run(platform, "flag", ["t"], 1, "update t set seen = true")
    assert not is_resolved(platform)


def test_an_update_of_the_usual_number_of_rows_does_not_fill_a_short_day(world):
    platform = world(project({"name": "t", "volume": {"expected": 800}}, reads=["t"]))
    run(platform, "load", [dataset("t", rows=3)], 0)
    for _ in range(3):
        run(platform, "flag", [dataset("t", rows=800)], 0, "update t set seen = true")
    assert (platform.is_open("t", 0), is_resolved(platform)) == (False, False)


def test_a_partition_in_the_sql_is_repaired_by_no_other(world):
    platform = world(project(reads=["t"]))

    def overwrite(number, country, good):
        clause = f"partition (day='{at(number):%F}', country='{country}')"
        run(platform, "load", [checked("t", good)], sql=f"insert overwrite t {clause} select 1")

    overwrite(0, "us", False)
    overwrite(0, "de", True)
    overwrite(1, "us", True)
    assert (platform.is_open("t", 0), platform.is_open("t", 1)) == (False, True)
    overwrite(0, "us", True)
    assert platform.is_open("t", 0)


def test_late_rows_for_other_partitions_lift_no_hold(world):
    platform = world(project(reads=["/t"]))

    def write(good, *partitions):
        paths = (f"/t/day={at(number):%F}/country={country}" for number, country in partitions)
        run(platform, "load", [checked(path, good) for path in paths])

    write(False, (0, "us"))
    write(True, (0, "de"), (1, "us"))
    assert not platform.is_open("/t", 0)
    write(True, (0, "us"), (1, "us"), (1, "de"))
    assert platform.is_open("/t", 0)


def test_an_insert_replaces_what_an_earlier_event_of_its_run_truncated(world):
    platform = world()
    for kind, minute, sql in (("RUNNING", 0, "truncate t"), ("COMPLETE", 1, FILL)):
        facets = {"sql": {"query": sql}}
        platform.send(event(kind, "j", "1", at(0, f"3:{minute}"), [], ["t"], job_facets=facets))
    assert [write.mode for write in platform.writes("t")] == [None]


def test_an_insert_into_a_table_that_is_renamed_away_each_time_builds_all_of_it(world):
    platform = world()
    for number in range(2):
        run(platform, "build", ["t_new"], number, "insert into t_new select * from a", ["a"])
        run(platform, "swap", ["t"], number, "drop table t; alter table t_new rename to t")
    assert platform.writes("t_new")[-1].mode == "full"


@pytest.mark.parametrize(("first", "repairs"), [(0, True), (5, False)])
def test_an_insert_that_is_run_again_repairs_only_a_load_of_nothing(world, first, repairs):
    platform = world(project({"name": "t", "volume": {"expected": 800}}, reads=["t"]))
    for rows in (first, 800):
        run(platform, "load", [dataset("t", rows=rows)], 0, FILL, ["a"])
    assert (is_resolved(platform), platform.is_open("t", 0)) == (repairs, repairs)


@pytest.mark.parametrize("jobs", [[], [{"name": "load", "writes": "append"}]])
def test_an_insert_after_another_task_cleared_its_day_is_not_a_second_load(world, jobs):
    platform = world(project({"name": "t", "volume": {"expected": 800}}, reads=["t"], jobs=jobs))
    for rows in (300, 800):
        run(platform, "clear", ["t"], 0, "delete from t where day = :day")
        run(platform, "load", [dataset("t", rows=rows)], 0, FILL, ["a"])
    assert (is_resolved(platform), platform.is_open("t", 0)) == (True, True)


def test_days_that_are_cleared_and_loaded_side_by_side_are_each_loaded_once(world):
    platform = world(project({"name": "t", "volume": {"expected": 800}}, reads=["t"]))
    for _ in range(2):
        for number in range(2):
            run(platform, "clear", ["t"], number, "delete from t where day = :day")
        for number in range(2):
            run(platform, "load", [dataset("t", rows=800)], number, FILL, ["a"])
    assert platform.incidents == []


@pytest.mark.parametrize(
    ("number", "sql"),
    [(1, "delete from t where day = :day"), (0, "delete from t where id in (select id from gone)")],
)
def test_a_delete_of_other_rows_makes_no_repair_of_an_append(world, number, sql):
    platform = world(project(reads=["t"]))
    run(platform, "load", [checked("t", False)], 0, FILL, ["a"])
    run(platform, "erase", ["t"], number, sql)
    run(platform, "load", [checked("t", True)], 0, FILL, ["a"])
    assert (is_resolved(platform), platform.is_open("t", 0)) == (False, False)


def test_a_delete_from_a_date_on_is_no_purge_whichever_way_it_is_written(world):
    sql = f"delete from t where '2026-03-03' <= day; {FILL}"
    platform = after_a_bad_day(world, sql)
    run(platform, "load", ["t"], 1, sql, ["a"])
    assert is_resolved(platform)


@pytest.mark.parametrize("cte", ["rename", "comment", "merge"])
def test_a_cte_that_is_named_like_a_verb_is_none(world, cte):
    platform = world()
    sql = f"with s as (select * from a), {cte} as (select * from s) select * from {cte}"
    run(platform, "build", ["t"], sql=sql, reads=["a"])
    assert [write.mode for write in platform.writes("t")] == [None]


def test_another_job_may_fill_a_day_that_got_no_rows(world):
    platform = world(project({"name": "t", "volume": {"expected": 800}}, reads=["t"]))
    for number in range(3):
        run(platform, "load", [dataset("t", rows=800 * (number < 2))], number, FILL, ["a"])
    run(platform, "repair", [dataset("t", rows=800)], 2, FILL, ["a"])
    assert is_resolved(platform)


def test_a_table_that_is_only_ever_updated_is_watched_by_that_count(world):
    platform = world(project({"name": "t", "volume": {"expected": 800}}, reads=["t"]))
    run(platform, "price", [dataset("t", rows=0)], 0, "update t set price = 1")
    assert not platform.is_open("t", 0)


@pytest.mark.parametrize(
    ("entry", "table"),
    [
        ("prices_260302", "prices_260302"),
        ("prices_26*", "prices_260302"),
        ("prices_y*", "prices_y2026m03"),
        ("/in/prices_*2026.csv", "/in/prices_02-03-2026.csv"),
    ],
)
def test_a_contract_matches_however_its_table_spells_the_date(world, entry, table):
    platform = world(project({"name": entry, "volume": {"expected": 800}}, reads=[entry]))
    run(platform, "load", [dataset(table, rows=0)], 0)
    platform.wait(minutes=5)
    typed = platform.view.dataset(table, None)
    assert (len(platform.pages), Gate(platform.snapshot).ask(typed, None, None).is_open) == (
        1,
        False,
    )


@pytest.mark.parametrize("files", [("in_0317.csv", "in_0422.csv"), ("t8kq2xv.csv", "p3zr9ab.csv")])
def test_a_file_whose_name_changes_with_each_run_is_the_same_share(world, files):
    platform = world(project(reads=["/t"]))
    for file, good in zip(files, (False, True), strict=True):
        run(platform, "load", [checked(f"/t/day={at(0):%F}/{file}", good)])
    assert platform.is_open("/t", 0)
