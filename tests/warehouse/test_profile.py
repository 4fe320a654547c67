import random
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from lineage_sentinel.model.measurements import (
    ColumnStats,
    LatestTask,
    ProfileTask,
    ReferenceTask,
    RuleTask,
)
from lineage_sentinel.model.names import Name
from tests.support.warehouses import ANY_ROWS, ENDLESS, MARCH_2, NAMESPACE


def reference(name, column="id", parent="orders", key="id", namespace=NAMESPACE):
    return ReferenceTask(name, column, Name(namespace, parent), None, key)


def fill(shop, kind, values):
    shop.sql(f"create table t (v {kind})", f"insert into t values ({'), ('.join(values)})")


def test_every_number_comes_from_one_scan_of_the_window(any_shop):
    any_shop.sql("create table orders (id integer)", "insert into orders values (4), (4), (null)")
    any_shop.profile()
    sent = []
    engine = any_shop.measurer._namespaces[NAMESPACE].holding("payments").engine
    sa.event.listen(engine, "before_cursor_execute", lambda *call: sent.append(call[2]))
    got = any_shop.profile(
        window=MARCH_2,
        nulls=["EMAIL"],
        summaries=["amount"],
        distinct=["id"],
        buckets={"amount": (30.0, 100.0)},
        enumerations={"email": ("PRIVATE", "d@example.com"), "id": ("2.0", "4", "x")},
        key=("id",),
        references=[reference("order"), reference("itself", parent="payments")],
        rules=[RuleTask("total", "sum(amount) + max(id)")],
    )
    assert (got.rows, got.duplicates, got.problems) == (4, 1, {})
    assert got.columns == {
        "EMAIL": ColumnStats(nulls=2),
        "email": ColumnStats(unlisted=1),
        "id": ColumnStats(distinct=3, unlisted=1),
        "amount": ColumnStats(mean=1966.75, min=20, max=7777, edges=(30, 100), buckets=(1, 2, 1)),
    }
    assert (got.orphans, got.rules) == ({"order": 2, "itself": 0}, {"total": 7871})
    assert list(got.schema) == ["id", "email", "amount", "paid_on"]
    assert (got.schema["email"], got.schema["paid_on"]) == ("TEXT", "DATE")
    scans = [
        sql
        for sql in sent
        if "sentinel_0" in sql and not sql.endswith(("0 = 1", "false = 1", "false"))
    ]
    assert len(scans) == 1


def test_an_empty_window_has_counts_but_no_mean(any_shop):
    any_shop.sql("delete from payments")
    got = any_shop.profile(all_nulls=True, summaries=["amount"], buckets={"id": ()}, key=("id",))
    assert (got.rows, got.duplicates, got.problems) == (0, 0, {})
    assert got.columns["amount"] == ColumnStats(nulls=0)
    assert got.columns["id"] == ColumnStats(nulls=0, buckets=(0,))


def test_a_key_of_several_columns_leaves_out_rows_with_a_null(any_shop):
    any_shop.sql(
        "create table t (a text, b text)",
        "insert into t values ('x,', 'y'), ('x', ',y'), ('x', ',y'), ('x', null), ('x', null)",
    )
    assert any_shop.profile("t", key=("a", "b")).duplicates == 1


@pytest.mark.parametrize(
    ("values", "edges", "buckets"),
    [
        (range(100), tuple(range(10, 100, 10)), (10,) * 10),
        ([0] * 95 + [1, 2, 3, 4, 5], (0, 1), (0, 95, 5)),
        ([1, 2] + [9] * 98, (9,), (2, 98)),
    ],
)
def test_without_edges_the_buckets_are_deciles(any_shop, values, edges, buckets):
    fill(any_shop, "integer", [*map(str, values), "null"])
    assert any_shop.profile("t", buckets={"v": ()}).columns["v"] == ColumnStats(
        edges=edges, buckets=buckets
    )


@pytest.mark.parametrize(("kind", "bits"), [("bigint", 63), ("decimal(38, 0)", 120), ("text", 120)])
def test_ids_that_a_float_holds_are_counted_exactly(any_shop, kind, bits):
    if any_shop.url.startswith("sqlite") and kind != "text":
        bits = 63
    draw = random.Random(1)
    ids = [draw.choice((1, -1)) * draw.getrandbits(draw.randint(50, bits)) for _ in range(300)]
    ids += [int(float(n)) for n in ids[:60]] + [2**53, 2**53 + 1, 2**53 + 2, 2**63 - 1, -(2**63)]
    fill(any_shop, kind, [f"'{n}'" for n in ids] + ["'n/a'"] * (kind == "text"))
    large = [n for n in ids if abs(n) > 2**53]
    assert any_shop.profile("t", large=["v"]).columns["v"] == ColumnStats(
        large=len(large), large_floats=sum(float(n) == n for n in large)
    )


def test_a_part_that_fails_loses_no_other(any_shop):
    got = any_shop.profile(
        nulls=["gone", "email"],
        summaries=["email", "amount"],
        key=("gone",),
        references=[reference("lost"), reference("far", namespace="mysql://far")],
        rules=[
            RuleTask("typo", "sum(amont)"),
            RuleTask("bare", "amount"),
            RuleTask("words", "max(email)"),
            RuleTask("many", query="select amount from payments"),
            RuleTask("two", query="select 1; delete from payments"),
            RuleTask("dated", query="select count(*) from payments where paid_on >= :start"),
            RuleTask("fine", "count(*)"),
            RuleTask("null", query="select null"),
        ],
    )
    assert (got.rows, got.columns["email"].nulls, got.columns["amount"].max) == (6, 2, 7777)
    assert got.rules == {"fine": 6, "null": None}
    causes = {
        "column email": "holds TEXT, not numbers",
        "duplicates": "no column gone",
        "reference lost": "no table orders",
        "reference far": "another warehouse",
        "rule typo": "amont",
        "rule bare": "must be an aggregate",
        "rule words": "must give a number",
        "rule many": "several rows",
        "rule two": "one statement",
        "rule dated": "window is unknown",
    }
    assert got.problems.keys() == causes.keys()
    assert all(cause in got.problems[name] for name, cause in causes.items()), got.problems
    assert "private" not in str(got.problems)


def test_a_part_that_chokes_on_a_cell_does_not_quote_it(postgres):
    postgres.sql("alter table payments add doc json, add ratio float8 default 'Infinity'")
    rules = [RuleTask("cast", "sum(email::int)"), RuleTask("fine", "sum(id::int)")]
    got = postgres.profile(all_nulls=True, distinct=["doc"], summaries=["ratio"], rules=rules)
    assert (got.rows, got.columns["doc"].nulls, got.rules) == (6, 6, {"fine": 19})
    assert got.problems.keys() == {"rule cast", "column ratio"}
    assert got.problems["rule cast"].endswith("invalid input syntax for type integer: …")


def test_rules_are_sent_as_written_with_the_window_bound(any_shop):
    between = "paid_on >= :start and paid_on < :end"
    rules = [
        RuleTask("like", "sum(case when email like '%@%' then 1 else 0 end) -- it's :end"),
        RuleTask("colons", "max(length(':start 10:30 %s ?;'))"),
        RuleTask(
            "day",
            query=f"with p as (select * from payments where {between}) "
            "select count(*) from p where '%' <> ':x'; -- done",
        ),
    ]
    got = any_shop.profile(window=MARCH_2, rules=rules)
    assert (got.rules, got.problems) == ({"like": 1, "colons": 18, "day": 4}, {})


def test_a_bound_edge_can_be_cast(postgres):
    rules = [RuleTask("days", query="select :end::date - :start::date")]
    assert postgres.profile(window=MARCH_2, rules=rules).rules == {"days": 1}


def test_a_slow_rule_or_suite_loses_no_other_number(shop):
    shop.configure(shop.url, timeout="1s")
    slow = RuleTask("slow", query=ENDLESS["kwargs"]["unexpected_rows_query"])
    profile, suite = shop.measurer.measure(shop.request(ENDLESS, profile=ProfileTask(rules=[slow])))
    assert profile.rows == 6
    assert profile.problems["rule slow"].startswith("timed out")
    assert suite.error.startswith("timed out")


def test_a_profile_and_a_suite_read_the_same_changed_days(any_shop):
    fields = {"name": "payments", "partition_by": "paid_on", "profile": ProfileTask()}
    first, _ = any_shop.measurer.measure(any_shop.request(ANY_ROWS, partitions={}, **fields))
    any_shop.sql("update payments set amount = 1 where id = 2")
    request = any_shop.request(ANY_ROWS, partitions=first.partitions, **fields)
    got = any_shop.measurer.measure(request)
    assert [(each.source, each.rows, each.window) for each in got] == [
        ("warehouse", 4, MARCH_2),
        ("suite", 4, MARCH_2),
    ]


def test_the_latest_is_an_instant_in_utc(any_shop):
    def latest(name, column):
        request = any_shop.ask(name, latest=LatestTask(column), timezone="Asia/Kolkata")
        return any_shop.measurer.measure(request)[0]

    assert latest("payments", "PAID_ON").latest == datetime(2026, 3, 2, 18, 30, tzinfo=UTC)
    assert "neither dates nor timestamps" in latest("payments", "email").error
    fill(any_shop, "timestamp null", ["'2026-03-02 10:00:00'", "'2026-03-02T09:00:00'", "null"])
    assert latest("t", "v").latest == datetime(2026, 3, 2, 10, tzinfo=UTC)
    any_shop.sql("delete from t")
    assert (latest("t", "v").latest, latest("t", "v").error) == (None, None)
