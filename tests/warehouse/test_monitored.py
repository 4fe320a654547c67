"""The numbers that `monitor: auto` asks for, and the weeks before a write, in each database."""

import math
from datetime import timedelta

import msgspec
import pytest
import sqlalchemy as sa

from lineage_sentinel.model.measurements import MOST_COLUMNS, Measurement, ProfileTask
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse import monitored
from tests.support.warehouses import MARCH_2, window

HOUR = timedelta(hours=1)


@pytest.fixture
def orders(any_shop):
    time = "datetime" if any_shop.engine.dialect.name == "mysql" else "timestamp"
    any_shop.sql(
        f"""create table orders (order_id integer, total decimal(10, 2), status varchar(20),
            order_month integer, placed {time}, day date)""",
        """insert into orders values
           (1, 10, 'paid', 3, '2026-03-02 06:00:00', '2026-03-02'),
           (2, -1000, 'paid', 3, '2026-03-02 18:00:00', '2026-03-02'),
           (3, 0, ' ', 3, '1970-01-21 00:00:00', '2026-03-02'),
           (3, 0, ' ', 3, '1970-01-21 00:00:00', '2026-03-02'),
           (5, null, null, 3, null, '2026-03-02'),
           (6, 100, 'paid', 3, '2026-03-01 12:00:00', '2026-03-01'),
           (7, 100, 'Paid', 2, '2026-02-26 12:00:00', '2026-02-27'),
           (8, 100, 'paid', 1, '2026-01-04 12:00:00', '2026-01-04')""",
    )
    return any_shop


def measure(shop, name="orders", by="day", within=MARCH_2, show_values=True, zone="UTC", **task):
    request = shop.ask(name, profile=ProfileTask(monitored=True, **task), timezone=zone)
    request.partition_by, request.window, request.show_values = by, by and within, show_values
    [measurement] = shop.measurer.measure(request)
    assert (measurement.error, measurement.problems) == (None, {})
    return measurement


def values_in(stats):
    return {stats.names[digest]: rows for digest, rows in stats.values.items()}


def statements_of(shop, name, **more):
    seen = []

    def note(_connection, _cursor, statement, *_):
        if "count(" in statement and name in statement and "sqlite_master" not in statement:
            seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        return measure(shop, name, **more), seen
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def test_each_kind_of_column_gives_its_numbers_in_one_scan(orders):
    measurement, scans = statements_of(orders, "orders")
    assert len(scans) == 1
    key, total, status, month, placed, _ = measurement.columns.values()
    assert (measurement.rows, measurement.repeats, measurement.is_total) == (5, 1, False)
    assert (key.repeats, key.size, month.size) == (1, None, None)
    assert (total.nulls, total.zeros, total.nans) == (1, 2, 0)
    assert (math.exp(total.size), math.exp(total.scatter)) == pytest.approx((100, 10), rel=1e-3)
    assert (status.nulls, status.blanks, values_in(status)) == (1, 2, {"paid": 2, " ": 2})
    assert (placed.epoch, placed.outside, placed.first, placed.last) == (2, 2, 0.25, 0.75)


def test_the_eight_weeks_before_take_one_more(orders):
    measurement, scans = statements_of(orders, "orders", past=True)
    assert len(scans) == 2
    february, march = measurement.past
    assert february.window == window("2026-02-27T00:00Z", "2026-02-28T00:00Z")
    assert (values_in(february.columns["status"]), february.columns["placed"].outside) == (
        {"Paid": 1},
        1,
    )
    assert (march.rows, march.columns["placed"].last) == (1, 0.5)


def test_hours_have_a_past_of_hours_but_not_in_a_column_of_dates(orders):
    hour = Window(MARCH_2.start + 18 * HOUR, MARCH_2.start + 19 * HOUR)
    past = measure(orders, by="placed", within=hour, past=True).past
    assert [(hour.start - earlier.window.start) / HOUR for earlier in past] == [102, 30, 12]
    assert measure(orders, within=hour, past=True).past is None


def test_without_show_values_only_keyed_digests_leave(orders):
    first = measure(orders, show_values=False)
    orders.configure(orders.url, digest_key="a key of this team's own")
    second = measure(orders, show_values=False)
    digests = [set(taken.columns["status"].values) for taken in (first, second)]
    assert len(digests[0] | digests[1] | {"paid", " "}) == 6
    assert first.columns["status"].names is None
    assert first.labels != second.labels


def test_values_that_a_sorted_table_hides_cost_one_more_query_once(orders, monkeypatch):
    monkeypatch.setattr(monitored, "SAMPLE_ROWS", 2)
    values = {"paid": 4, " ": 2, "Paid": 1}
    for queries in (2, 1):
        measurement, scans = statements_of(orders, "orders", by=None)
        assert (values_in(measurement.columns["status"]), len(scans)) == (values, queries)


def test_free_text_is_no_category(any_shop):
    rows = ", ".join(f"('person{n}@example.com')" for n in range(80))
    any_shop.sql("create table people (email text)", f"insert into people values {rows}")
    assert measure(any_shop, "people", by=None).columns["email"].values == {}


def test_odd_types_and_values_are_counted_or_passed_over(postgres):
    postgres.sql(
        "create type mood as enum ('sad', 'glad')",
        """create table odd (id uuid, doc json, tags text[], raw bytea, mood mood, ok boolean,
           f float8, n numeric, big bigint, at timestamptz, "it's 100%%" text)""",
        """insert into odd values
           (gen_random_uuid(), '{}', '{a}', 'x', 'sad', true, 'NaN', 'NaN', -9223372036854775808,
            'infinity', 'it''s :x 100%%'),
           (gen_random_uuid(), null, null, null, 'sad', true, '-Infinity', 2, 1,
            '0001-01-01', '')""",
    )
    measurement = measure(postgres, "odd", by=None)
    columns = msgspec.json.decode(msgspec.json.encode(measurement), type=Measurement).columns
    assert [columns[name].nulls for name in ("doc", "tags", "raw")] == [1, 1, 1]
    assert (values_in(columns["mood"]), values_in(columns["ok"])) == ({"sad": 2}, {"true": 2})
    assert (columns["f"].nans, columns["f"].size, columns["n"].nans) == (2, None, 1)
    assert (columns["id"].repeats, columns["at"].epoch) == (0, 1)
    assert values_in(columns["it's 100%"]) == {"it's :x 100%": 1, "": 1}


def test_a_wide_table_is_capped(any_shop):
    columns = ", ".join(f"n{number} integer" for number in range(MOST_COLUMNS + 20))
    any_shop.sql(f"create table wide ({columns})", "insert into wide (n0) values (1)")
    assert len(measure(any_shop, "wide", by=None).columns) == MOST_COLUMNS


def test_a_file_s_columns_are_known_by_their_values(sqlite, tmp_path):
    lines = [f"{n},{n + 1}.5,{'ab'[n % 2]},2026-03-02T{n:02}:00:00" for n in range(12)]
    (tmp_path / "sales.csv").write_text("\n".join(["id,price,kind,sold_at", *lines]))
    sqlite.configure(tmp_path.as_uri())
    columns = measure(sqlite, "sales.csv", by="sold_at").columns
    assert columns["price"].size > 0
    assert (values_in(columns["kind"]), columns["sold_at"].last) == ({"a": 6, "b": 6}, 0.458)
