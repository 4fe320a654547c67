"""Rows, changes and schemas from each kind of catalogue."""

import os
from datetime import UTC, datetime
from types import SimpleNamespace

import pandas as pd
import pytest
import sqlalchemy as sa

from lineage_sentinel.checks.sources import was_loaded
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.model.measurements import ProfileTask
from lineage_sentinel.model.metadata import MetadataTask, SweepTask
from lineage_sentinel.model.time import DAY, HOUR
from lineage_sentinel.warehouse import metadata
from lineage_sentinel.warehouse.adapters import ADAPTERS
from lineage_sentinel.warehouse.adapters.base import Adapter
from tests.support.warehouses import Shop

FLUSH = ("select pg_stat_force_next_flush()", "select 1")
MANY = "insert into big select generate_series(1, 50000)"


def read(shop, name="payments", **task):
    [taken] = shop.measurer.measure(shop.ask(name, metadata=MetadataTask(**task)))
    return taken


def sweep(shop, tokens):
    [taken] = shop.measurer.measure(shop.ask("", sweep=SweepTask(tokens)))
    assert taken.error is None
    return taken.swept


def after(shop, *statements, name="big"):
    shop.sql(*statements, *FLUSH)
    return sweep(shop, {name: None}).changed[name]


def test_it_gives_the_schema_that_a_profile_does_and_counts_when_asked(any_shop):
    taken = read(any_shop, count=True)
    assert (taken.rows, taken.is_estimate) == (6, False)
    assert taken.schema == any_shop.profile().schema


def test_a_sweep_gives_only_what_has_changed(any_shop):
    any_shop.sql("create table other (id integer)", "create view seen as select * from other")
    first = sweep(
        any_shop, dict.fromkeys(["other", "seen", "gone", "o'; drop table x; --"])
    ).changed
    assert [name for name, state in first.items() if state.token] == ["other", "seen"]
    assert first["seen"].rows is None
    tokens = {name: state.token for name, state in first.items()}
    assert sweep(any_shop, tokens).changed == {}
    any_shop.sql("alter table other add more integer")
    assert list(sweep(any_shop, tokens).changed) == ["other"]


def test_a_missing_table_is_an_error(any_shop):
    assert "has no table gone" in read(any_shop, "gone").error


def test_many_tables_of_a_schema_take_one_query(postgres):
    postgres.sql(*(f"create table t{number} (id int)" for number in range(20)))
    sent = []

    def note(connection, cursor, statement, *_):
        sent.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        changed = sweep(postgres, {f"a_shop.public.t{n}": None for n in range(20)}).changed
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert all(state.token for state in changed.values())
    assert [
        sum(source in sql for sql in sent)
        for source in ("pg_class", "datname = current_database() from")
    ] == [
        1,
        2,
    ]


def test_postgres_tells_a_load_from_all_else_that_moves_its_numbers(postgres):
    state = after(postgres, "create table big (id int)", MANY)
    assert (state.rows, state.is_estimate, state.proof) == (50000, True, "")
    steps = [
        (["vacuum full big"], False, 50000),
        (["update big set id = 0 where id = 1"], True, 50000),
        (["delete from big where id > 25000"], False, 25000),
        (["truncate big"], False, 0),
        ([MANY], True, 50000),
        (["drop table big", "create table big (id int)", MANY], True, 50000),
        (["analyze big", "select pg_stat_reset()"], False, 50000),
        (["insert into big values (1)"], True, None),
    ]
    for statements, is_load, rows in steps:
        before, state = state, after(postgres, *statements)
        assert state.token != before.token
        assert was_loaded(before, state) == is_load, statements
        assert rows in (None, state.rows), statements


def test_postgres_adds_up_a_tables_partitions(postgres):
    parts = (
        f"create table big_{n} partition of big for values with (modulus 2, remainder {n})"
        for n in (0, 1)
    )
    before = after(postgres, "create table big (id int) partition by hash (id)", *parts, MANY)
    state = after(postgres, MANY)
    assert (before.rows, state.rows, was_loaded(before, state)) == (50000, 100000, True)


@pytest.mark.parametrize("rows", [100, 50000])
def test_postgres_does_not_count_twice_a_load_that_analyzes_itself(postgres, rows):
    load = f"begin; insert into big select generate_series(1, {rows}); commit; analyze big"
    assert after(postgres, "create table big (id int)", load).rows == rows


def test_mariadb_says_when_a_table_was_written(mariadb):
    state = read(mariadb).state
    assert (state.rows, state.is_estimate, state.proof) == (6, True, "")
    assert abs(datetime.now(UTC) - state.changed_at) < HOUR


def test_a_dialect_with_no_adapter_refuses_by_name():
    with pytest.raises(UsageError, match="oracle has no adapter that can read row counts"):
        Adapter(SimpleNamespace(name="oracle")).open_catalogue(None)


def test_without_a_catalogue_the_schema_is_still_read(sqlite, monkeypatch):
    monkeypatch.setattr(ADAPTERS["sqlite"], "catalogue", None)
    taken = read(sqlite)
    assert (taken.error, taken.rows, len(taken.schema)) == (None, None, 4)
    assert taken.problems["rows"].startswith("sqlite has no adapter that can read row counts")


def test_sweeps_take_a_tenth_of_a_daily_budget(sqlite):
    sqlite.configure(sqlite.url, daily_queries=40)
    assert sweep(sqlite, {"payments": None}).every == (DAY / 4).total_seconds()
    request = sqlite.ask(metadata=MetadataTask(count=True))
    assert metadata.queries_for(request, *sqlite.project.warehouses.values()) == 2


@pytest.fixture
def lake(tmp_path):
    shop = Shop(tmp_path, "sqlite://")
    shop.configure(tmp_path.as_uri())
    (tmp_path / "orders").mkdir()
    return shop


def put(lake, name, rows, written):
    file, frame = lake.folder / "orders" / name, pd.DataFrame({"id": range(rows), "note": "a"})
    frame.to_parquet(file) if name.endswith("parquet") else frame.to_csv(file, index=False)
    os.utime(file, (written, written))


def test_parquet_gives_its_rows_and_csv_only_its_columns(lake):
    put(lake, "a.parquet", 3, 1000)
    put(lake, "b.parquet", 4, 2000)
    taken = read(lake, "orders")
    assert (taken.rows, list(taken.schema)) == (7, ["id", "note"])
    assert taken.state.changed_at == datetime.fromtimestamp(2000, UTC)
    put(lake, "c.csv", 3, 3000)
    taken = read(lake, "orders/c.csv")
    assert (taken.rows, list(taken.schema)) == (None, ["id", "note"])


def test_files_that_are_unchanged_are_not_read_again(lake):
    def look(proof="", **profile):
        task = MetadataTask(is_look=True, proof=proof)
        return lake.measurer.measure(
            lake.ask("orders", metadata=task, profile=ProfileTask(**profile))
        )

    put(lake, "a.csv", 3, 1000)
    first, _ = look()
    assert len(look(first.state.proof)) == 1
    assert len(look(first.state.proof, nulls=["id"])) == 2  # a new check
    put(lake, "a.csv", 4, 2000)
    second, scan = look(first.state.proof)
    assert scan.rows == 4
    assert was_loaded(first.state, second.state)
    assert sweep(lake, {"../outside": None}).changed["../outside"].token == ""


class Recorded:
    """A connection that gives these answers in turn."""

    def __init__(self, *answers):
        self.answers, self.sent, self.dialect = (
            list(answers),
            [],
            sa.engine.default.DefaultDialect(),
        )

    def execute(self, query, values=None):
        self.sent.append((" ".join(query.text.split()), values))
        rows = self.answers.pop(0)
        return SimpleNamespace(all=lambda: rows, one=lambda: rows[0])


NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "databricks"])
def test_a_billed_warehouse_is_swept_a_few_times_a_day(dialect):
    assert ADAPTERS[dialect].catalogue.every >= 4 * HOUR


def test_snowflakes_upkeep_is_no_load():
    def state(altered, commit):
        connection = Recorded([("DB", "S", "T", 10, altered)], [(commit,)])
        found = ADAPTERS["snowflake"].catalogue(connection).states("DB", "S", ["T", "VIEW"])
        assert '"DB"."INFORMATION_SCHEMA"."TABLES"' in connection.sent[0][0]
        assert connection.sent[1][1] == {"t0": '"DB"."S"."T"'}
        return found["T"]

    before, kept, loaded = state(NOON, 5), state(NOON + HOUR, 5), state(NOON + HOUR, 6)
    assert (kept.proof == before.proof, was_loaded(before, kept)) == (True, False)
    assert (loaded.proof == before.proof, was_loaded(before, loaded)) == (False, True)


def test_bigquery_proves_nothing_of_a_table_that_is_being_streamed_into():
    connection = Recorded([("still", 10, NOON, 0), ("streamed", 10, NOON, 1)], [])
    names = ["still", "streamed", *map(str, range(1000))]
    found = ADAPTERS["bigquery"].catalogue(connection).states("project", "sales", names)
    assert [(bool(s.proof), s.is_estimate) for s in found.values()] == [
        (True, False),
        (False, True),
    ]
    assert len(connection.sent) == 2


def test_databricks_skips_upkeep_and_has_no_count():
    def state(*operations):
        history = [
            SimpleNamespace(version=n, timestamp=NOON + n * HOUR, operation=operation)
            for n, operation in enumerate(operations)
        ]
        return ADAPTERS["databricks"].catalogue(Recorded(history)).states(None, "sales", ["t"])["t"]

    written = state("WRITE")
    assert written.rows is None
    assert state("WRITE", "OPTIMIZE", "VACUUM END") == written
    assert state("WRITE", "DELETE").proof != written.proof
    assert not was_loaded(written, state("WRITE", "DELETE"))
    assert was_loaded(written, state("WRITE", "MERGE", "OPTIMIZE"))
