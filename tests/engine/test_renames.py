"""Tables that are built under one name and renamed into place."""

from datetime import timedelta

import pytest

from tests.support.world import at, dataset, day, event, name, project

T = "db.app.t"
BY_NINE = {"name": T, "freshness": {"by": "09:00"}}


def renamed(old, new):
    change = {"lifecycleStateChange": "RENAME", "previousIdentifier": name(old).to_json()}
    return dataset(new, lifecycleStateChange=change)


def by_facets(staging):
    return [([], [renamed(T, f"{T}_old")], None), ([], [renamed(staging, T)], None)]


def in_one_event(staging):
    return [([], [renamed(T, "db.app.attic"), renamed(staging, T)], None)]


def after_a_drop(staging):
    dropped = dataset(T, lifecycleStateChange={"lifecycleStateChange": "DROP"})
    return [([], [dropped], None), ([], [renamed(staging, T)], None)]


def by_sql(staging):
    sql = f"alter table app.t rename to attic; alter table {staging[3:]} rename to t"
    sql += "; drop table app.attic"
    return [([T, staging], ["db.app.attic", T], sql)]


def by_swap(staging):
    return [([T, staging], [T, staging], f"alter table {T} swap with {staging}")]


FORMS = pytest.mark.parametrize("form", [by_facets, in_one_event, after_a_drop, by_sql, by_swap])


def night(number, form, staging=f"{T}_new", *, rows=1000, built="COMPLETE", source=True):
    test = {"assertions": [{"assertion": "not_null", "column": "id", "success": source}]}
    loaded, made = dataset("a", dataQualityAssertions=test), dataset(staging, rows=rows)
    events = [
        event("COMPLETE", "load", f"l{number}", at(number, "02:00"), [], [loaded]),
        event(built, "build", f"b{number}", at(number, "03:00"), ["a"], [made], window=day(number)),
    ]
    for index, (reads, writes, sql) in enumerate(form(staging)):
        run, time = f"s{number}.{index}", at(number, f"03:1{index}")
        facets = {"sql": {"query": sql}} if sql else {}
        events.append(event("COMPLETE", "swap", run, time, reads, writes, job_facets=facets))
    return events


def steps(platform):
    plan = platform.plan()["steps"]
    jobs = {step["id"]: step["job"]["name"] for step in plan}
    return [(jobs[step["id"]], [jobs[other] for other in step["after"]]) for step in plan]


@FORMS
@pytest.mark.parametrize("staging", [f"{T}_new", "db.app.scratch"])
def test_a_rename_into_place_writes_the_target_from_the_staging_tables_inputs(world, form, staging):
    platform = world(project(BY_NINE, reads=[T]))
    for number in range(4):
        platform.send(*night(number, form, staging))
    platform.until(at(3, "10:00"))
    assert platform.told() == []
    assert platform.lineage(T)["dataset"]["name"] == T
    last = platform.writes(T)[-1]
    assert (last.reads, last.started) == ((name("a"),), at(3, "03:00"))
    assert platform.snapshot.graph.cycle(name(T)) == set()


@FORMS
def test_a_swap_after_a_failed_build_brings_nothing_new(world, form):
    platform = world(project(BY_NINE, reads=[T]))
    for number in range(3):
        platform.send(*night(number, form, built="FAIL" if number == 2 else "COMPLETE"))
    platform.until(at(2, "10:00"))
    assert platform.paged == [f"{T}_new"]
    assert len(platform.writes(T)) == 2


def test_the_swap_may_be_reported_before_its_build(world):
    platform = world(project(BY_NINE, reads=[T]))
    platform.send(*night(0, by_sql), *night(1, by_sql)[::-1])
    platform.until(at(1, "10:00"))
    assert (platform.paged, len(platform.writes(T))) == ([], 2)


@FORMS
def test_a_short_build_pages_at_the_target_and_is_built_and_swapped_again(world, form):
    platform = world(project({"name": T, "volume": {"expected": 1000}}, reads=[T]))
    platform.send(*night(0, form), *night(1, form, rows=10))
    platform.wait(minutes=10)
    assert platform.paged == [T]
    assert steps(platform) == [("build", []), ("swap", ["build"])]


def test_a_fault_above_the_staging_table_stays_until_the_next_swap(world):
    platform = world(project(reads=[T]))
    platform.send(*night(0, by_sql), *night(1, by_sql, source=False))
    platform.wait(minutes=10)
    assert steps(platform) == [("load", []), ("build", ["load"]), ("swap", ["build", "load"])]
    load, build, swap = night(2, by_sql)
    platform.send(load, build)
    platform.wait(minutes=5)
    assert steps(platform) == [("swap", [])]
    platform.send(swap)
    platform.wait(minutes=5)
    assert [one["status"] for one in platform.incidents] == ["resolved"]


def test_one_script_that_builds_and_swaps_is_a_plain_write(world):
    platform = world()
    sql = "create table n as select * from a; alter table t rename to o; alter table n rename to t"
    facets = {"sql": {"query": sql}}
    platform.send(
        event("COMPLETE", "j", "1", at(0), ["a", "t", "n"], list("not"), job_facets=facets)
    )
    (write,) = platform.writes("t")
    assert (write.reads, write.mode) == ((name("a"),), None)
    assert platform.writes("o") == platform.writes("n") == []


def test_a_plain_rename_in_sql_carries_the_history_and_is_no_write(world):
    platform = world()
    platform.run("db.app.clients")
    facets = {"sql": {"query": "ALTER TABLE app.clients RENAME TO customers"}}
    platform.send(event("COMPLETE", "ddl", "1", at(1), [], ["db.app.clients"], job_facets=facets))
    found = platform.lineage("db.app.clients")
    assert (found["dataset"]["name"], len(found["writes"])) == ("db.app.customers", 1)


@pytest.mark.parametrize(("old", "new"), [("orders", "orders_gold"), ("renewal_orders", "orders")])
def test_only_a_whole_word_marks_a_table_as_staged_or_set_aside(world, old, new):
    platform = world()
    platform.run(old)
    platform.send(event("COMPLETE", "ddl", "1", at(1), [], [renamed(old, new)]))
    assert platform.snapshot.graph.canonical(name(old)) == name(new)


def roll_back(platform, sql):
    time, facets = platform.now + timedelta(hours=1), {"sql": {"query": sql}}
    platform.send(event("COMPLETE", "undo", platform.new_run(), time, [], [T], job_facets=facets))
    platform.wait(minutes=10)


ROLLBACKS = pytest.mark.parametrize(
    ("form", "sql"),
    [
        (by_facets, "alter table app.t rename to t_bad; alter table app.t_old rename to t"),
        (by_facets, "drop table app.t; alter table app.t_old rename to t"),
        (by_swap, f"alter table {T} swap with {T}_new"),
    ],
)


@ROLLBACKS
def test_a_rollback_to_a_bad_copy_holds_it_again(world, form, sql):
    platform = world(project({"name": T, "volume": {"expected": 1000}}, reads=[T]))
    platform.send(*night(0, form), *night(1, form, rows=10), *night(2, form))
    assert platform.is_open(T)
    roll_back(platform, sql)
    assert not platform.is_open(T)
    assert platform.paged == [T, T]
    platform.send(*night(3, form))
    assert platform.is_open(T)


@ROLLBACKS
def test_a_rollback_to_a_good_copy_pages_nobody_and_meets_no_deadline(world, form, sql):
    platform = world(project(BY_NINE | {"volume": {"expected": 1000}}, reads=[T]))
    platform.send(*night(0, form), *night(1, form))
    platform.until(at(2, "02:00"))
    roll_back(platform, sql)
    assert platform.paged == []
    platform.until(at(2, "09:10"))
    assert len(platform.paged) == 1
