"""A table is left out of a plan only if all that it reads is known, and none of it is bad."""

import logging
import sqlite3

import pytest

from lineage_sentinel.events.sql import MOST_TOKENS
from lineage_sentinel.lineage.columns import columns_reached, columns_read, feeders
from tests.support.world import dataset, day, event, name, project

AMOUNTS = {"revenue": ["pay:amount"]}
TOTAL = "select sum(amount) as revenue from pay"
ENDLESS = f"select {'array[' * 40}amount{']' * 40} as revenue from pay"
COLUMNS = ("id", "amount", "status", "shop")
# In each, `status` decides the result, and column lineage of what is selected would not show it.
READ_STATUS = [
    f"{TOTAL} where status = 'paid'",
    f"{TOTAL} group by status",
    f"{TOTAL} group by shop having count(status) > 1",
    f"{TOTAL} p join kinds k on lower(p.status) = lower(k.code)",
    f"{TOTAL} p, kinds k where p.status between k.code and k.code",
    f"{TOTAL} natural join (select 'paid' as status) k",
    f"{TOTAL} join (select 'paid' as status) k using (status)",
    f"{TOTAL} p where exists (select 1 from kinds k where k.code = p.status)",
    f"{TOTAL} where id in (select id from pay where status = 'paid')",
    f"{TOTAL} where exists (select 1 from kinds where code = status)",
    "select sum(case when status = 'paid' then amount end) as revenue from pay",
    "select sum(amount) filter (where status = 'paid') as revenue from pay",
    "select sum(amount) over (partition by status) as revenue from pay",
    "select sum(amount) over w as revenue from pay window w as (partition by status)",
    "select amount as revenue from pay order by status, id limit 2",
    "select count(*) as revenue from (select distinct shop, status from pay) d",
    "select count(*) as revenue from (select status from pay union select code from kinds) d",
    "select count(*) as revenue from (select code from kinds except select status from pay) d",
    "select count(*) as revenue from (select status, 1 from pay group by 1) d",
    "select (select max(status) from pay) as revenue from kinds",
    "with a as (select * from pay), b (s, n) as (select status, amount from a)"
    " select sum(n) as revenue from b where s = 'paid'",
    "with pay as (select amount, status as s from main.pay) select amount as revenue from pay"
    " where s = 'paid'",
    "select code as revenue from kinds union all select status from pay",
    "select * from (select amount as revenue, status from pay) p",
    "select p.* from pay p",
]
IGNORE_STATUS = [
    TOTAL,
    f"{TOTAL} where shop = 'status' -- status",
    f"{TOTAL} p join (select code as status from kinds) k on k.status = p.shop",
    "with a as (select * from pay) select shop, count(*) as revenue from a group by 1",
    "with a as (select status, amount from pay) select sum(amount) as revenue from a",
    "select amount as revenue from pay union all select 1 from kinds",
]


def build(w, sql=None, table="rev", reads=("pay", "kinds"), job=None, **facets):
    code = {"sql": {"query": sql}} if sql else None
    written = dataset(table, **{"lineage": AMOUNTS} | facets)
    w.wait(minutes=1)
    job = job or f"build.{table}"
    w.send(event("COMPLETE", job, w.new_run(), w.now, reads, [written], job_facets=code))


@pytest.fixture
def broken(world):
    w = world(project(reads=["rev"]))
    for passes in (True, False):
        w.run("pay")
        w.test("pay", status=passes)
    return w


def planned(w):
    return [step["outputs"][0]["name"] for step in w.plan()["steps"]]


def rows(sql, nulled=None):
    """What the query gives, column by column, with nulls in one column of `pay`."""
    with sqlite3.connect(":memory:") as db:
        db.executescript(
            """create table pay (id, amount, status, shop); create table kinds (code);
            insert into pay values (1, 10, 'void', 'a'), (2, 20, 'paid', 'a'), (3, 40, 'paid', 'b'),
                (4, 80, 'new', 'b');
            insert into kinds values ('paid'), ('a')"""
        )
        if nulled:
            db.execute(f"update pay set {nulled} = null")
        cursor = db.execute(sql)
        found = cursor.fetchall()
    return {about[0]: [row[n] for row in found] for n, about in enumerate(cursor.description)}


def test_every_column_that_nulls_really_change_is_reached(world):
    w = world()
    for number, sql in enumerate(READ_STATUS + IGNORE_STATUS):
        build(w, sql, f"t{number}", lineage=None)
        clean = rows(sql)
        for column in COLUMNS:
            changed = {key for key, values in rows(sql, column).items() if values != clean[key]}
            bad = frozenset({column})
            reached = columns_reached(name(f"t{number}"), name("pay"), bad, w.snapshot.graph)
            assert reached is None or changed <= reached, (sql, column)
            if column == "status":
                assert bool(changed) == (reached != frozenset()) == (sql in READ_STATUS), sql


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("snowflake", f"{TOTAL} qualify row_number() over (partition by status order by id) = 1"),
        ("snowflake", "select count(*) as revenue from (select status from pay group by all)"),
        ("snowflake", "select hash(*) as revenue from pay"),
        ("snowflake", "select $3 as revenue from pay"),
        ("snowflake", "select identifier('status') as revenue from pay"),
        ("snowflake", "select f.value as revenue from pay, lateral flatten(input => status) f"),
        ("snowflake", "select a as revenue from pay pivot (sum(amount) for status in ('a'))"),
        ("snowflake", "select s as revenue from (select * rename status as s from pay)"),
        ("postgres", "select distinct on (status) amount as revenue from pay"),
        ("postgres", "select to_json(p) as revenue from pay p"),
        ("postgres", "select 1 as revenue from (select unnest(status) from pay) p"),
        ("postgres", "select c as revenue from pay p (a, b, c)"),
        ("postgres", f"insert into rev {TOTAL}; delete from rev using pay where status = 'x'"),
        ("postgres", "merge into rev using pay on status = 'x' when matched then delete"),
        ("postgres", "select sum(pay.amount) as revenue from pay join temp_paid using (id)"),
        ("bigquery", f"{TOTAL} p where p.status.code = 1"),
        ("bigquery", f"{TOTAL}, unnest(status) s"),
        ("duckdb", "select columns('st.*') from pay"),
        ("spark", f"{TOTAL} lateral view explode(status) s as one"),
    ],
)
def test_a_warehouses_own_syntax_hides_no_column(world, dialect, sql):
    w, code = world(), {"sql": {"query": sql, "dialect": dialect}}
    w.send(event("COMPLETE", "j", w.new_run(), w.now, ["pay"], ["rev"], job_facets=code))

    bad = frozenset({"status"})
    assert columns_reached(name("rev"), name("pay"), bad, w.snapshot.graph) != frozenset()


def test_a_model_that_filters_on_the_bad_column_keeps_the_incident_unresolved(broken):
    build(broken, READ_STATUS[0])
    broken.wait(minutes=5)
    assert planned(broken) == ["pay", "rev"]

    broken.run("pay")
    broken.test("pay", status=True)
    broken.wait(minutes=5)
    assert broken.incident()["status"] == "restored"


@pytest.mark.parametrize(
    "sql", [TOTAL, f"delete from rev; insert into rev (revenue) {TOTAL}; -- done"]
)
def test_one_that_does_not_read_it_is_spared(broken, sql):
    build(broken, sql)

    assert planned(broken) == ["pay"]


@pytest.mark.parametrize(
    "sql",
    [None, f"{TOTAL} where ((", f"{TOTAL} where 1 in ({'1,' * MOST_TOKENS}1)", "(" * 5000, ENDLESS],
    ids=["no SQL", "not SQL", "too long", "too deep", "too slow"],
)
def test_lineage_of_selected_columns_alone_spares_nothing(broken, sql):
    build(broken, sql)

    assert planned(broken) == ["pay", "rev"]


@pytest.mark.parametrize(("filtered", "steps"), [("shop", ["pay"]), ("status", ["pay", "rev"])])
def test_a_producer_that_states_indirect_lineage_is_believed(broken, filtered, steps):
    amount, other = (name("pay").to_json() | {"field": field} for field in ("amount", filtered))
    stated = {"fields": {"revenue": {"inputFields": [amount]}}, "dataset": [other]}
    build(broken, lineage=None, columnLineage=stated)

    assert planned(broken) == steps


@pytest.mark.parametrize("job", ["build.rev", "top_up"])
def test_one_runs_sql_does_not_speak_for_another_that_sent_none(broken, job):
    build(broken, TOTAL)
    build(broken, job=job, lineage=None)

    assert planned(broken) == ["pay", "rev"]


def test_new_sql_does_not_speak_for_what_the_old_sql_wrote(world):
    w = world(project(reads=["rev"]))
    for number, sql in enumerate((READ_STATUS[0], READ_STATUS[0], TOTAL)):
        w.run("pay", window=day(number))
        w.test("pay", status=number != 1)
        written = {"job_facets": {"sql": {"query": sql}}, "window": day(number)}
        w.send(event("COMPLETE", "build.rev", w.new_run(), w.now, ["pay"], ["rev"], **written))

    assert planned(w) == ["pay", "rev"]


def test_a_renamed_column_is_followed_from_table_to_table(broken):
    build(broken, "select amount, status as state from pay", "stg", ["pay"], lineage=None)
    for table, where in (("paid", "state = 'paid'"), ("large", "amount > 9")):
        build(broken, f"select amount from stg where {where}", table, ["stg"], lineage=None)

    assert planned(broken) == ["pay", "stg", "paid"]
    assert feeders(name("stg"), ["state"], broken.snapshot.graph) == {(name("pay"), "status")}


@pytest.mark.parametrize(
    ("sql", "is_needed"),
    [(TOTAL, False), (READ_STATUS[0], True), (IGNORE_STATUS[4], True), (None, True)],
)
def test_a_column_may_be_dropped_only_if_no_query_names_it(world, sql, is_needed):
    w = world(project({"name": "pay", "schema": True}, reads=["rev"]))
    for columns in (COLUMNS, COLUMNS, ("id", "amount", "shop")):
        w.run("pay", schema=dict.fromkeys(columns, "text"))
        build(w, sql)
    w.wait(minutes=5)

    read = columns_read(name("rev"), name("pay"), w.snapshot.graph)
    assert (read is None or "status" in read) == is_needed
    assert w.paged == (["pay"] if is_needed else [])


def test_sql_that_the_parser_gives_up_on_is_not_logged(broken, caplog):
    with caplog.at_level(logging.DEBUG):
        build(broken, "alter user etl with password 'hunter2' valid until 'x'")

    assert "hunter2" not in caplog.text
