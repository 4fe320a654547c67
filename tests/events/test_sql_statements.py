"""Which statements add no rows, and which rename a table."""

import pytest

from lineage_sentinel.events.sql_script import script_of
from lineage_sentinel.events.sql_words import LONGEST_SQL


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "TRUNCATE TABLE app.t"),
        ("postgres", "create table if not exists t (x int, y int generated always as (x) stored)"),
        ("postgres", "create table t (like u including all); create unique index i on t (x);"),
        ("postgres", "create table t partition of u for values from (1) to (2)"),
        ("postgres", "create table t as select * from u with no data"),
        ("postgres", "begin; set search_path to app; lock table t; drop table t; commit"),
        ("postgres", "alter table t add column location text; alter table t owner to etl"),
        ("postgres", "grant select, insert on t to bi; comment on table t is 'a; insert'"),
        ("postgres", "-- insert into t\nvacuum analyze t"),
        ("postgres", "alter table t_new rename to t"),
        ("snowflake", "use warehouse w; create or replace table t copy grants (x int)"),
        ("hive", "create external table if not exists t (x int) stored as orc location 's3://b'"),
        ("unheard-of", "drop table `a b`"),
        ("postgres", "create table t as select * from u where 1 = 0"),
        ("postgres", "create table t as (select * from u where false)"),
        ("postgres", "do $$ begin if true then truncate t; end if; end $$"),
        ("tsql", "select top 0 * into t from u"),
        ("tsql", "if not exists (select 1 from sys.tables) begin create table t (x int) end"),
    ],
)
def test_statements_that_add_no_rows(dialect, sql):
    assert script_of(sql, dialect).adds_no_rows


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "truncate t; insert into t select * from u"),
        ("postgres", "create table t as (select 1)"),
        ("postgres", "create table t as table u"),
        ("postgres", "create or replace view v as select 1"),
        ("postgres", "alter table t attach partition u for values in (1)"),
        ("postgres", "do $$ begin insert into t values (1); end $$"),
        ("postgres", "delete from t; insert into t values (1)"),
        ("postgres", "begin; commit"),
        ("postgres", "create table t as select * from u where 1 = 0 or paid"),
        ("postgres", "create table t as select 1 union all select x from u where 1 = 0"),
        ("postgres", "create table t as select * from u, (select 1 limit 0) as v"),
        ("postgres", "with n as (insert into t values (1) returning x) delete from u"),
        ("postgres", "do $$ begin truncate t; perform refill(); end $$"),
        ("postgres", "do $$ begin truncate t; execute 'insert into t values (1)'; end $$"),
        ("mssql", "if 1 = 1 truncate table t exec refill"),
        ("postgres", "drop table 'never closed"),
        ("postgres", ""),
        ("mysql", "create table t select * from u"),
        ("mssql", "truncate table t insert into t values (1)"),
        ("snowflake", "create or replace table t clone u"),
        ("bigquery", "create table `p.d.t` copy `p.d.u`"),
        ("bigquery", "begin insert into t values (1); drop table u; end"),
        ("hive", "alter table t add partition (day='2026-01-05')"),
        ("spark", "create table t using parquet location 's3://b'"),
        pytest.param("postgres", "drop table t;" + " " * LONGEST_SQL, id="too long"),
    ],
)
def test_statements_that_may_add_rows(dialect, sql):
    assert not script_of(sql, dialect).adds_no_rows


@pytest.mark.parametrize(
    ("dialect", "sql", "expected"),
    [
        ("postgres", 'alter table if exists app."New" rename to t', [("app.New", "app.t")]),
        ("", "alter table t rename to old; alter view n rename to t", [("t", "old"), ("n", "t")]),
        ("mysql", "RENAME TABLE t TO old, `a`.`n` TO b.t", [("t", "old"), ("a.n", "b.t")]),
        ("mysql", "alter table n rename t", [("n", "t")]),
        ("snowflake", "alter table s.n swap with s.t", [("s.n", "s.t"), ("s.t", "s.n")]),
        ("bigquery", "alter table `my-p.d.n` rename to t", [("my-p.d.n", "my-p.d.t")]),
        ("postgres", "alter table d.work.t set schema app", [("d.work.t", "d.app.t")]),
        ("clickhouse", "exchange tables s.n and s.t", [("s.n", "s.t"), ("s.t", "s.n")]),
        ("postgres", "alter table t rename column a to b; alter table t rename a to b", []),
        ("postgres", "alter index i rename to j; alter table; rename table", []),
    ],
)
def test_renames(dialect, sql, expected):
    assert list(script_of(sql, dialect).renames) == expected
