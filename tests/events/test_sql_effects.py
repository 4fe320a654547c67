"""What a run's SQL says of its output: how it wrote, which partition, and what it took away."""

import random
from datetime import UTC, datetime

import msgspec
import pytest

from lineage_sentinel.events import sql_script
from lineage_sentinel.events.duplicates import first_identity, identity
from lineage_sentinel.events.sql_words import LONGEST_SQL
from lineage_sentinel.model.time import DAY, Window
from lineage_sentinel.model.writes import WriteMode
from tests.events.builders import dataset, job_type, parse

FIFTH = Window(datetime(2026, 1, 5, tzinfo=UTC), datetime(2026, 1, 6, tzinfo=UTC))
SCHEDULED = {"nominalTime": {"nominalStartTime": "2026-01-04", "nominalEndTime": "2026-01-05"}}
FILL = "insert into s.t select * from s.a"


def ran(sql, dialect="postgres", outputs=("d.s.t",), rows=None, run=None, job=None):
    facets = {} if rows is None else {"outputStatistics": {"rowCount": rows}}
    job = {"sql": {"query": sql, "dialect": dialect}} | (job or {})
    return parse(outputs=[dataset(table, **facets) for table in outputs], job=job, run=run)


def output_of(*args, **kwargs):
    (output,) = ran(*args, **kwargs).outputs
    return output


APPENDS = [
    ("postgres", FILL),
    ("postgres", f"with fresh as (select 1), more as (select 2) {FILL}"),
    ("postgres", f"begin; {FILL}; analyze s.t; grant select, delete on s.t to bi; commit"),
    ("postgres", f"create table if not exists s.t (id int); {FILL}"),
    ("postgres", "insert into s.t select replace(note, 'a', 'b') as overwrite from s.a"),
    ("postgres", f"{FILL} on conflict (id) do nothing"),
    ("postgres", f"truncate s.work; insert into s.work select 1; {FILL}; drop table s.work"),
    ("postgres", f"delete from s.t where day < current_date - 90; {FILL}"),
    ("postgres", "with moved as (delete from s.a returning *) insert into s.t table moved"),
    ("postgres", "with added as (insert into s.t values (1) returning id) select * from added"),
    ("postgres", f"do $$ begin {FILL}; end $$"),
    ("postgres", f"call prepare_load(); {FILL}"),
    ("postgres", "copy s.t (id) from stdin"),
    ("postgres", "merge into s.t using s.a on true when not matched then insert values (1)"),
    ("snowflake", "copy into s.t from @landing/orders"),
    ("snowflake", "insert all into s.u into s.t select * from s.a"),
    ("bigquery", "insert `d.s.t` select 1"),
    ("mysql", "insert ignore into s.t values (1)"),
    ("hive", "load data inpath '/in' into table s.t"),
    ("tsql", f"if object_id('s.t') is null create table s.t (id int) {FILL}"),
    pytest.param("trino", "insert into s.t values (1)" + " " * LONGEST_SQL, id="too long"),
]
MERGES = [
    ("postgres", "update s.t set paid = true"),
    ("postgres", f"{FILL} on conflict (id) do update set n = 1"),
    ("postgres", f"delete from s.t using s.a where t.id = a.id; {FILL}"),
    ("postgres", f"delete from s.t where id in (select id from s.a); {FILL}"),
    ("postgres", f"{FILL}; delete from s.t where status = 'void'"),
    ("postgres", "create temp table n as select 1; merge into s.t using n on true"),
    ("mysql", "replace into s.t select * from s.a"),
    ("mysql", f"{FILL} on duplicate key update n = 1"),
    ("sqlite", "insert or replace into s.t values (1)"),
    ("tsql", f"if @everything = 1 truncate table s.t; {FILL}"),
]
REPLACE_A_PART = [
    ("postgres", f"delete from s.t where day = current_date - 1; {FILL}"),
    ("postgres", f"delete from s.t where at >= '2026-01-04' and at < '2026-01-05'; {FILL}"),
    ("postgres", f"delete from s.t where '2026-01-04' <= at and at < '2026-01-05'; {FILL}"),
    ("tsql", f"delete from s.t where day = @day {FILL}"),
    ("hive", "insert overwrite table s.t partition (day) select * from s.a"),
    ("hive", "insert overwrite table s.t partition (day='${day}') select * from s.a"),
    ("hive", f"alter table s.t drop if exists partition (day='2026-01-04'); {FILL}"),
    ("databricks", "insert into s.t replace where day = current_date() select * from s.a"),
]
MAY_REPLACE_ALL = [
    ("postgres", f"truncate s.t; {FILL}"),
    ("postgres", f"delete from s.t; {FILL}"),
    ("bigquery", f"delete from s.t where true; {FILL}"),
    ("postgres", f"drop table if exists s.t; create table if not exists s.t (id int); {FILL}"),
    ("snowflake", "create or replace table s.t as select * from s.a"),
    ("spark", "insert overwrite table s.t select sum(n) over (partition by id) from s.a"),
    ("postgres", "select replace(note, 'into', '') as updated from s.a"),
    ("postgres", "call insert_everything()"),
    ("snowflake", "insert into s.t_next select 1; alter table s.t_next swap with s.t"),
]


@pytest.mark.parametrize("run", [None, SCHEDULED], ids=["no window", "window"])
class TestEffect:
    @pytest.mark.parametrize(("dialect", "sql"), APPENDS)
    def test_sql_that_leaves_the_old_rows_appends(self, dialect, sql, run):
        assert output_of(sql, dialect, run=run).mode is WriteMode.APPEND

    @pytest.mark.parametrize(("dialect", "sql"), MERGES)
    def test_sql_that_may_change_any_row_merges(self, dialect, sql, run):
        assert output_of(sql, dialect, run=run).mode is WriteMode.MERGE

    @pytest.mark.parametrize(("dialect", "sql"), REPLACE_A_PART)
    def test_sql_that_clears_a_part_first_replaces_only_a_window(self, dialect, sql, run):
        assert output_of(sql, dialect, run=run).mode is WriteMode.PARTITION

    @pytest.mark.parametrize(("dialect", "sql"), MAY_REPLACE_ALL)
    def test_other_sql_leaves_the_effect_to_be_assumed(self, dialect, sql, run):
        written = ran(sql, dialect, run=run).outputs
        assert [(one.mode, one.untouched) for one in written if one.name.name == "d.s.t"] == [
            (None, False)
        ]


def test_each_output_has_the_effect_of_its_own_statements():
    sql = f"truncate s.u; insert into s.u select 1; {FILL}; delete from s.a where day = 1"
    added, rebuilt, cleared = ran(sql, outputs=["d.s.t", "d.s.u", "d.s.a"]).outputs
    assert (added.mode, rebuilt.mode) == (WriteMode.APPEND, None)
    assert [one.untouched for one in (added, rebuilt, cleared)] == [False, False, True]
    assert cleared.deleted_from


def test_an_output_that_is_named_by_its_path_has_the_effect_of_the_one_table_filled():
    assert output_of(f"truncate s.log; {FILL}", outputs=["/lake/t"]).mode is WriteMode.APPEND


def test_trino_is_read_by_the_same_rule():
    trino = job_type("TRINO", "QUERY")
    assert output_of(f"/* nightly */ {FILL}", "trino", job=trino).mode is WriteMode.APPEND


@pytest.mark.parametrize(
    ("clause", "window", "keys"),
    [
        ("day='2026-01-05', Country='us'", FIFTH, ("country=us",)),
        ("dt = date '2026-01-05', country", FIFTH, ()),
        ("year=2026, month=1, day=5", FIFTH, ()),
        ("pt='20260105', shard=3", FIFTH, ("shard=3",)),
        ("country='us', day", None, ("country=us",)),
        ("day=yesterday", None, ()),
    ],
)
@pytest.mark.parametrize("verb", ["insert overwrite table", "insert into"])
def test_a_partition_clause_gives_the_window_and_the_keys(verb, clause, window, keys):
    output = output_of(f"{verb} s.t partition ({clause}) select '2020-02-02'", "hive")
    mode = WriteMode.APPEND if verb == "insert into" else WriteMode.PARTITION
    assert (output.window, output.keys, output.mode) == (window, keys, mode)


def test_one_text_is_read_once_and_each_run_keeps_its_own_date(monkeypatch):
    readings, words_of = [], sql_script.words_of
    monkeypatch.setattr(sql_script, "words_of", lambda *a: readings.append(a) or words_of(*a))
    sql = "with n as (select '2020-01-01') insert into s.t partition (ds='2026-01-0{}') table n"
    windows = [output_of(sql.format(day), "spark").window for day in (5, 6)]
    assert (windows, len(readings)) == ([FIFTH, Window(FIFTH.end, FIFTH.end + DAY)], 1)


@pytest.mark.parametrize(
    ("dialect", "sql", "emptied", "deleted_from"),
    [
        ("postgres", "truncate s.t", True, False),
        ("postgres", "do $body$ begin truncate s.t; end $body$;", True, False),
        ("unheard-of", "do $$ begin truncate s.t; end $$;", True, False),
        ("snowflake", "create or replace table s.t as select * from s.a limit 0", True, False),
        ("tsql", "if object_id('s.t') is not null begin drop table s.t end", True, False),
        ("postgres", "delete from s.t where day = '2026-01-05'", False, True),
        ("postgres", "with old as (select 1 as id) delete from s.t using old", False, False),
        ("hive", "truncate table s.t partition (day='2026-01-05')", False, True),
        ("hive", "alter table s.t drop if exists partition (day='2026-01-05')", False, True),
        ("clickhouse", "alter table s.t delete where day = today()", False, True),
        ("postgres", "delete from s.t where day < current_date - 90", False, False),
    ],
)
def test_rows_that_were_taken_away_are_no_write(dialect, sql, emptied, deleted_from):
    output = output_of(sql, dialect, rows=12)
    assert (output.untouched, output.rows) == (True, None)
    assert (output.emptied, output.deleted_from) == (emptied, deleted_from)


def test_a_deletion_s_count_is_no_load_under_any_name():
    assert output_of("delete old from s.t old join s.a on 1 = 1", "tsql", rows=12).untouched


@pytest.mark.parametrize("change", ["DROP", "TRUNCATE"])
def test_a_partition_that_a_facet_removes_does_not_empty_its_table(change):
    facet = {"lifecycleStateChange": change}
    (output,) = parse(outputs=[dataset("/t/day=2026-01-05", lifecycleStateChange=facet)]).outputs
    assert (output.emptied, output.deleted_from) == (False, True)


def test_the_rows_that_an_update_touched_are_not_the_rows_of_its_window():
    assert output_of("update s.t set paid = true", rows=900).rows is None
    assert output_of(f"{FILL}; update s.t set paid = true", rows=900).rows == 900


@pytest.mark.parametrize(
    "sql",
    [
        FILL,
        "update s.t set paid = true",
        "truncate s.t",
        "insert overwrite table s.t partition (day='2026-01-05', country='us') select 1",
    ],
)
def test_an_event_is_still_known_by_what_was_stored_before_statements_were_read(sql):
    airflow = job_type("AIRFLOW", "TASK")
    now, plain = (ran(text, "hive", rows=5, job=airflow) for text in (sql, "select 1"))
    stored = msgspec.structs.replace(plain, code=now.code)
    stored.outputs[0].uses = None
    assert first_identity(now) == identity(stored)


def test_no_jumble_of_statements_is_an_error():
    rng = random.Random(0)
    texts = [case[1] for case in APPENDS[:-1] + MERGES + REPLACE_A_PART + MAY_REPLACE_ALL]
    texts += ["alter table s.t set schema u", "exchange tables t and u", "create table t as (1)"]
    for _ in range(1500):
        words = " ".join(rng.sample(texts, 2)).replace("(", " ( ").replace(")", " ) ").split()
        kept = [word for word in words[: rng.randrange(1, 30)] if rng.random() < 0.8]
        ran(" ".join(kept), rng.choice(["postgres", "mysql", "hive", "tsql"]))
