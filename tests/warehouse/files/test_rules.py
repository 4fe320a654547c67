"""Rules on files are SQLite's SQL. SQLite itself says what each must give."""

import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

from tests.support.warehouses import MARCH_2, window
from tests.warehouse.files.lake import is_query

RULES = """
sum(quantity) / count(*)
sum(quantity / 2) + sum(-quantity / 3) + sum(price / 2)
count(quantity / 0) + count(price / 0) + count(quantity % 0)
100.0 * sum(price is null) / count(*)
avg(quantity > 3)
sum(quantity > 3) * 1.0 / count(*)
max(price > 90) + min(quantity between 2 and 4)
sum((price > 50) + (quantity in (1, 2)))
sum(quantity * 2000000000 * 100) / 86400
sum(cast(price as integer)) + sum(price % 7) + sum(quantity % 3)
cast(sum(quantity) as real) / 7
round(sum(quantity)) / 7 + round(avg(price), 2)
total(price) + total(case when quantity > 99 then 1 end)
total(price) filter (where quantity > 99)
sum(max(price, 50)) + sum(min(quantity, 2, 3))
sum(iif(price > 50, 1, 0)) + sum(ifnull(price, -1)) + count(nullif(quantity, 3))
sum(case status when 'paid' then price else 0 end)
sum(case when quantity then 1 else 0 end) + sum(not quantity) + sum(quantity and price)
count(*) filter (where status like 'PA%')
sum(status not like '_aid') + sum(status glob 'p*') + sum(status like 'a!%' escape '!')
sum(status = "paid") + sum("status" in ("open", 'Paid'))
sum(status = 'PAID' collate nocase)
sum(status is 'paid') + sum(status is not 'open') + sum(status notnull) + sum(status == '')
count(distinct lower(status)) + count(distinct quantity || '-' || status)
sum(length(status)) + sum(length(quantity)) + sum(instr(status, 'a')) + sum(length(trim(status)))
sum(substr(status, -2) = 'id') + sum(substr(id, 1, 2) = '46')
sum(substr(status, 1, quantity) = 'p')
sum(replace(status, 'p', '') = 'aid') + sum(quantity like '1%')
sum(quantity = '3') + sum(price > '50') + sum(quantity = '')
sum(typeof(price) = 'real') + 2 * sum(typeof(quantity) = 'integer') + sum(typeof(status) = 'text')
max(id) - min(id) + sum(id % 10)
sum(code / 2) + sum(cast(code as integer) = 7) + sum(code = '007')
sum(cast(replace(fee, '$', '') as real))
abs(sum(price) - sum([unit price])) + sum(`unit price`) + sum(DATASET.Quantity)
sum(paid_on >= '2026-03-02') + sum(paid_on like '2026-03-01%') + sum(substr(paid_on, 9) = '03')
sum(paid_on < date('now')) + sum(paid_on > current_date) + sum(at < datetime('now', '-1 day'))
julianday(max(paid_on)) - julianday(min(at))
avg(julianday(at) - julianday(paid_on)) * 24
sum(date(at) = paid_on) + sum(date(at, '+5 hours', 'start of day') != paid_on)
sum(date(paid_on, '-1 month', '+27 days', '+1 month') > '2026-03-28')
sum(date(paid_on, 'start of month', '-29 days', '+1 month') = '2026-03-03')
count(distinct date(paid_on, 'weekday 1')) + sum(time(at) < '12:00:00')
sum(strftime('%w', paid_on) in ('0', '6')) + sum(cast(strftime('%H', at) as integer))
count(distinct strftime('%Y-%m-%d %H', at, '+05:30')) + sum(strftime('%j', at) + 0)
sum((strftime('%s', at) - strftime('%s', paid_on)) / 3600)
max(unixepoch(at)) - unixepoch('2026-03-01T10:00+02:00')
sum(date(quantity * 86400, 'unixepoch') = '1970-01-03') + sum(date(status) is null)
sum(substr(at, 12, 2) = '10') + sum(at > '2026-03-02') + sum(length(at))
sum(ok = 'true') + sum(ok like 'f%')
sum(ln(quantity - 1)) + sum(sqrt(quantity - 3)) + sum(log10(quantity)) + sum(pow(quantity, 2))
sum(quantity); -- a comment
select count(*) from dataset where price < 10 or status is null;
select count(*) from (select status from dataset group by status having count(*) > 20)
select max(n) / min(n) from (select paid_on, count(*) n from dataset group by 1)
with t as (select date(at) d, sum(quantity) q from dataset group by d) select avg(q / 7) from t
select count(*) from dataset a join dataset b on a.quantity = b.quantity / 2 where a.price > 90
select count(*) from dataset a where exists (select 1 from dataset where id / 2 = a.id / 2 + 1)
select sum(1) from dataset where quantity not in (select quantity / 2 from dataset where quantity)
select sum(gap > 60) from (select price - lag(price) over (order by id) gap from dataset)
select quantity is null from dataset order by quantity limit 1
select price from dataset order by price desc limit 1 offset 2
select (select count(*) from dataset) / count(*) from dataset where status = 'paid'
select count(*) from (select * from dataset union all select * from dataset) where at like '%02'
sum(price > (select avg(price) from dataset))
""".strip().splitlines()


def payments():
    chance, start = random.Random(14), datetime(2026, 3, 1)  # noqa: DTZ001

    def some(make):
        return [None if chance.random() < 0.1 else make() for _ in range(120)]

    return {
        "id": [2**62 + number for number in range(120)],
        "quantity": some(lambda: chance.randrange(7)),
        "price": some(lambda: chance.randrange(10_000) / 100 + 0.005),
        "unit price": some(lambda: chance.random()),
        "status": some(lambda: chance.choice(["paid", "Paid", "open", "a%", "late "])),
        "code": some(lambda: f"{chance.randrange(12):03}"),
        "fee": some(lambda: f"${chance.randrange(99)}.50"),
        "paid_on": some(lambda: date(2026, 3, chance.randint(1, 3))),
        "at": some(lambda: start + timedelta(seconds=chance.randrange(3 * 86400))),
        "ok": some(lambda: chance.random() < 0.5),
    }


def as_text(cell):
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell.isoformat() if isinstance(cell, date) else cell


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_rule_gives_what_sqlite_gives(lake, kind):
    columns = payments()
    texts = {name: list(map(as_text, cells)) for name, cells in columns.items()}
    lake.save(f"t.{kind}", **(texts if kind == "csv" else columns))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(
            "create table dataset (id int, quantity int, price real, [unit price] real,"
            " status text, code text, fee text, paid_on text, at text, ok text)"
        )
        rows = zip(*texts.values(), strict=True)
        database.executemany(f"insert into dataset values ({', '.join('?' * len(texts))})", rows)
        queries = (
            r if is_query(r) else f"select {r.partition(';')[0]} from dataset" for r in RULES
        )
        expected = [database.execute(query).fetchone()[0] for query in queries]
    found = zip(RULES, lake.rules(f"t.{kind}", *RULES), expected, strict=True)
    assert [case for case in found if case[1] != pytest.approx(case[2], rel=1e-9)] == []


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    "cells", [["9000", "95", "n/a"], ["9000", "95", "$3"], ["$90", "$8", "$1"]]
)
def test_text_among_numbers_is_an_error_that_names_the_column(lake, kind, cells):
    lake.save(f"t.{kind}", id=[1, 2, 3], amount=cells)
    found = lake.rules(
        f"t.{kind}",
        *("sum(amount)", "max(amount)", "max(amount) > 1000", "avg(amount * id)", "total(amount)"),
        *("sum(amount > 100)", "sum(amount = 0)", "sum(cast(amount as real))", "max(abs(amount))"),
        "sum(coalesce(amount, 0))",
        "select count(*) from dataset where amount between 1 and 10",
        "select max(a) from (select amount as a from dataset)",
        "select top from (select max(amount) as top from dataset)",
        "select amount from dataset order by amount desc limit 1",
    )
    assert [text for text in found if "column amount holds text" not in str(text)] == []
    assert not any(cells[-1] in text for text in found)
    as_text = "count(distinct amount)", f"sum(amount = '{cells[-1]}')", "sum(id)"
    assert lake.rules(f"t.{kind}", *as_text) == [3, 1, 6]


def test_a_rule_may_step_around_the_text(lake):
    lake.save("t.csv", amount=["9000", "95", "n/a"])
    rules = "max(nullif(amount, 'n/a'))", "select sum(amount) from dataset where amount != 'n/a'"
    assert lake.rules("t.csv", *rules) == [9000, 9095]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_start_and_end_are_compared_as_times(lake, kind):
    times = [datetime(2026, 3, 2, hour, tzinfo=UTC) for hour in (0, 5, 10, 11)]
    cells = [time.isoformat() for time in times] if kind == "csv" else times
    lake.save(f"t.{kind}", at=cells, day=[date(2026, 3, 2)] * 4)
    morning = window("2026-03-02T10:00Z", "2026-03-02T11:00Z")
    rules = "sum(at >= :start and at < :end)", "sum(date(:start) = day)"
    assert lake.rules(f"t.{kind}", *rules, window=morning) == [1, 4]
    assert lake.rules(f"t.{kind}", *rules, window=MARCH_2) == [4, 4]
    assert lake.rules(f"t.{kind}", *rules, window=MARCH_2, partition_by="day") == [4, 4]
    assert "window is unknown" in lake.rules(f"t.{kind}", rules[0])[0]


def test_narrow_numbers_do_not_overflow_and_nan_is_null(lake):
    lake.save(
        "t.parquet", n=pa.array([100, 100], pa.int8()), x=[float("nan"), 1.5], ok=[True, False]
    )
    assert lake.rules("t.parquet", "sum(n * n)", "avg(x)", "sum(ok)") == [20_000, 1.5, 1]


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("sum(amount", "not valid in SQLite's SQL"),
        ("sum(amount); drop view dataset", "one statement"),
        ("sum(amount) from dataset", "one aggregate"),
        ("amount", "aggregate"),
        ('sum("gone" < 0)', "gone"),
        ("count(date(amount, 'localtime'))", "'localtime' cannot be used"),
        ("count(strftime('%s %Q', amount))", "cannot use %s"),
        ("count(date('now', amount || ' days'))", "written out in quotes"),
    ],
)
def test_a_rule_that_cannot_run_says_why_and_spoils_no_other(lake, rule, cause):
    lake.save("t.csv", amount=[1, 2])
    problem, total = lake.rules("t.csv", rule, "sum(amount)")
    assert (cause in problem, total) == (True, 3), problem


def test_grouped_numbers_beside_text_are_read_unless_the_comma_could_mark_decimals(lake):
    lake.save("t.csv", a=['"1,234.5"', '"1,000,000"', "n/a"], b=['"1,234"', "5", "n/a"])
    rules = "sum(nullif(a, 'n/a'))", "max(nullif(a, 'n/a'))", "sum(nullif(b, 'n/a'))"
    *numbers, problem = lake.rules("t.csv", *rules)
    assert (numbers, "column b holds text" in problem) == ([1_001_234.5, 1_000_000], True)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_a_date_comes_just_before_its_own_midnight(lake, zone):
    midnight = datetime(2026, 1, 2, tzinfo=UTC)
    times = [midnight + timedelta(microseconds=step) for step in (-1, 0, 1)]
    lake.save("t.parquet", ts=pa.array(times, pa.timestamp("us", zone)), d=[midnight.date()] * 3)
    rules = "ts <= '2026-01-02'", "ts = '2026-01-02'", "ts > d", "ts >= d", "ts >= :start"
    day = window("2026-01-02T00:00Z", "2026-01-03T00:00Z")
    assert lake.rules("t.parquet", *(f"sum({r})" for r in rules), window=day) == [1, 0, 2, 2, 2]


def test_only_ascii_letters_change_their_case(lake):
    lake.save("t.parquet", name=["José", "Ünï"])
    rules = "name like 'ünï'", "name like 'JOSé'", "upper(name) = 'JOSé'", "lower(name) = 'Ünï'"
    assert lake.rules("t.parquet", *(f"sum({rule})" for rule in rules)) == [0, 1, 1, 1]
