"""A page says what changed between the root's last good write and its first bad one."""

import json
from datetime import timedelta

import pytest
import sqlalchemy as sa

from lineage_sentinel.backfill.sql_diff import MOST_LINES, unified
from lineage_sentinel.events import kept_sql
from lineage_sentinel.events.parse import parse_event
from lineage_sentinel.notify.text import plain_text
from lineage_sentinel.store import job_sql, tables
from tests.support.world import at, day, event, project

GOOD = "select id, amount\nfrom raw\nwhere day = '{day}'\n  and status <> 'test'"
BAD = GOOD + "\n  and country = 'FR'"
CONTRACT = {"name": "orders", "volume": {"expected": 1000, "warn": "15%", "critical": "35%"}}


@pytest.fixture
def platform(world):
    return lambda **more: world(project(CONTRACT, reads=["orders"], **more))


def night(platform, number, sql, rows=1000, reads=("raw",), **more):
    sql = sql and sql.format(day=at(number).date(), n=number)
    start = at(number + 1, "02:00")
    platform.run("orders", reads, start=start, window=day(number), rows=rows, sql=sql, **more)
    platform.wait(minutes=10)


def broken_by(platform, before, after, nights=3):
    for number in range(nights):
        night(platform, number, before)
    night(platform, nights, after, rows=100)
    (page,) = platform.pages
    return {section.label: section.lines for section in page.sections}


def stored(platform):
    """Every byte of every table."""
    everything = (sa.select(table) for table in tables.metadata.sorted_tables)
    return repr([platform.database.rows(query) for query in everything])


def versions(platform):
    return len(platform.database.rows(sa.select(tables.job_sql)))


def test_without_the_opt_in_it_says_only_that_the_sql_changed(platform):
    shop = platform()
    said = broken_by(shop, GOOD, BAD)
    assert said["Changed"] == ["the SQL of build.orders changed"]
    assert "SQL diff" not in said
    assert "status <>" not in stored(shop)


def test_kept_sql_is_shown_as_a_diff_in_the_page_and_the_incident(platform):
    shop = platform(keep_sql=True)
    diff = [
        "@@ -3,2 +3,3 @@",
        " where day = '?'",
        "   and status <> 'test'",
        "+  and country = 'FR'",
    ]
    assert broken_by(shop, GOOD, BAD)["SQL diff"] == diff
    (change,) = shop.incident()["changes"]
    assert (change["kind"], change["diff"]) == ("code", diff)
    assert "+  and country = 'FR'" in plain_text(shop.pages[0])


def test_each_version_is_stored_once_and_never_in_the_log(platform):
    shop = platform(keep_sql=True)
    broken_by(shop, GOOD, BAD)
    assert versions(shop) == 2
    assert stored(shop).count("select id, amount") == 2


def test_an_event_is_the_same_one_whether_or_not_its_sql_is_kept(platform):
    shop = platform()
    sent = event("COMPLETE", "load", "1", at(0), job_facets={"sql": {"query": GOOD}})
    shop.send(sent)
    assert shop.log.append([(at(0), parse_event(json.dumps(sent).encode(), True))]) == [None]


def test_a_diff_is_no_longer_shown_once_the_project_stops_keeping_sql(platform):
    shop = platform(keep_sql=True)
    broken_by(shop, GOOD, BAD)
    shop.load(project(CONTRACT, reads=["orders"]))
    assert shop.incident()["changes"][0]["diff"] == []
    assert "SQL diff" not in [section["label"] for section in shop.incident()["sections"]]


@pytest.mark.parametrize("keep_sql", [False, True])
@pytest.mark.parametrize(
    "sql",
    [
        GOOD,
        GOOD + " and run = '0000000{n}-0000-4000-8000-000000000000'",
        GOOD + " and loaded > 177240{n}000",
        GOOD + " and id > 4{n}7",
    ],
)
def test_sql_that_differs_only_by_its_runs_dates_or_ids_is_no_change(platform, sql, keep_sql):
    assert "Changed" not in broken_by(platform(keep_sql=keep_sql), sql, sql)


def test_a_real_change_shows_among_numbers_that_each_run_fills_in(platform):
    mark = "\n  and id > 4{n}7"
    diff = broken_by(platform(keep_sql=True), GOOD + mark, BAD + mark)["SQL diff"]
    assert [line for line in diff if line[0] in "+-"] == ["+  and country = 'FR'"]


def test_a_changed_number_is_a_change_where_it_used_to_stay(platform):
    said = broken_by(platform(keep_sql=True), GOOD + "\nlimit 1000", GOOD + "\nlimit 100")
    assert said["SQL diff"][-2:] == ["-limit 1000", "+limit 100"]


def test_a_secret_is_never_stored_and_its_change_is_told_without_it(platform):
    shop, copy = platform(keep_sql=True), "copy orders from 's3://b' secret_access_key '%s'"
    said = broken_by(shop, copy % "hunter2", copy % "hunter3")
    assert said["Changed"] == ["the SQL of build.orders changed, in a part that is not kept"]
    assert "hunter" not in stored(shop)


def test_the_onset_is_the_first_write_that_warned(platform):
    shop = platform(keep_sql=True)
    for number, (sql, rows) in enumerate([(GOOD, 1000), (GOOD, 1000), (BAD, 800), (BAD, 100)]):
        night(shop, number, sql, rows)
    (change,) = shop.incident()["changes"]
    assert change["at"] == at(3, "02:05").isoformat()


def test_a_change_before_the_last_good_write_is_not_blamed(platform):
    shop = platform(keep_sql=True)
    for number, (sql, rows) in enumerate([(GOOD, 1000), (GOOD, 1000), (BAD, 1000), (BAD, 100)]):
        night(shop, number, sql, rows)
    assert shop.incident()["changes"] == []


def test_a_new_input_and_a_changed_schema_are_told(platform):
    shop = platform()
    for number in range(2):
        night(shop, number, None, schema={"id": "int"})
    night(shop, 2, None, 100, ["raw", "rates"], schema={"id": "int", "rate": "float"})
    assert [change["detail"] for change in shop.incident()["changes"]] == [
        "build.orders began to read rates",
        "in orders, rate is new",
    ]


def test_old_versions_are_pruned_unless_a_recent_write_has_them(platform):
    shop = platform(keep_sql=True)
    for number, sql in enumerate(["select 'a'", "select 'b'", "select 'c'", "select 'c'"]):
        night(shop, number, sql)
    first = shop.writes("orders")[0].code
    job_sql.prune(shop.database, shop.now - timedelta(hours=1), {first}, lambda: None)
    kept = [job_sql.read(shop.database, write.code) for write in shop.writes("orders")]
    assert kept == ["select 'a'", None, "select 'c'", "select 'c'"]


def test_long_sql_is_cut_and_a_long_diff_too():
    old, new = (",\n".join(f"{name}_{n}" for n in range(20_000)) for name in ("old", "new"))
    kept = kept_sql.as_kept(old)
    assert kept.endswith(kept_sql.CUT)
    assert len(kept) < kept_sql.LONGEST + 100
    diff = unified(kept, kept_sql.as_kept(new))
    assert len(diff) == MOST_LINES
    assert diff[-1].endswith("more lines")


def test_a_change_shows_in_sql_that_is_all_on_one_line():
    old = f"select {', '.join(f'column_{n}' for n in range(200))} from raw where paid"
    changed = [line for line in unified(old, f"{old} and not test") if line[0] in "+-"]
    assert changed == ["+and not test"]
