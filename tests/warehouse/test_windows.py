from datetime import UTC, date, timedelta

import pytest

from lineage_sentinel.warehouse.changed_days import changed_window
from tests.support.warehouses import ANY_ROWS, MARCH_2, query, window

KOLKATA_MARCH_2 = window("2026-03-02T00:00+05:30", "2026-03-03T00:00+05:30")


def changes(shop, earlier, **fields):
    fields = {"partition_by": "paid_on"} | fields
    measurement = shop.measure(ANY_ROWS, partitions=earlier, **fields)
    assert measurement.error is None
    return measurement


@pytest.mark.parametrize("column_type", ["date", "text"])
def test_dates_are_days_in_the_zone_unless_the_window_is_utc_days(shop, column_type):
    shop.sql(f"create table t (d {column_type})", "insert into t select paid_on from payments")
    for zone, span, rows in [
        ("Asia/Kolkata", KOLKATA_MARCH_2, 4),
        ("Asia/Kolkata", MARCH_2, 4),
        ("America/New_York", MARCH_2, 4),
        ("Asia/Kolkata", window("2026-03-01T20:00Z", "2026-03-01T21:00Z"), 4),
        ("UTC", KOLKATA_MARCH_2, 5),
    ]:
        fields = {"table": "t", "partition_by": "d", "window": span, "timezone": zone}
        assert shop.measure(ANY_ROWS, **fields).rows == rows


@pytest.mark.parametrize("column_type", ["timestamp", "timestamptz"])
def test_timestamps_do_not_depend_on_the_servers_zone(postgres, column_type):
    postgres.sql(
        f"alter database {postgres.engine.url.database} set timezone = 'America/Lima'",
        f"create table t (at {column_type})",
        """insert into t values ('2026-03-01 18:29:59.999999Z'), ('2026-03-01 18:30Z'),
           ('2026-03-02 18:29:59.999999Z'), ('2026-03-02 18:30Z')""",
    )
    fields = {"table": "t", "partition_by": "at", "timezone": "Asia/Kolkata"}
    inside = query("select * from {batch} where extract(day from at) > 0")
    measurement = postgres.measure(inside, window=KOLKATA_MARCH_2, **fields)
    assert (measurement.rows, measurement.verdicts[0].value) == (2, 2)
    days = changes(postgres, {}, **fields).partitions
    assert list(days) == ["2026-03-01", "2026-03-02", "2026-03-03"]


def test_sqlite_times_are_read_in_any_iso_spelling(sqlite):
    inside = [
        "2026-03-02",
        "2026-03-02 00:00:00",
        "2026-03-02T00:00",
        "2026-03-02T23:59:59.999999Z",
        "2026-03-03T05:00:00.5+05:30",
        "2026-03-01 19:00:00-05:00",
    ]
    outside = ["2026-03-01T23:59:59.9999", "2026-03-03 00:00:00", "2026-03-02T05:00:00+05:30"]
    rows = [(text, 1) for text in inside] + [(text, 0) for text in outside]
    sqlite.sql("create table t (at datetime, inside)", f"insert into t values {str(rows)[1:-1]}")
    strays = query("select * from {batch} where not inside")
    measurement = sqlite.measure(strays, table="t", partition_by="at", window=MARCH_2)
    assert (measurement.rows, measurement.verdicts[0].status) == (len(inside), "ok")


@pytest.mark.parametrize("column", ["amount", "email", "absent"])
def test_a_column_without_times_is_an_error_and_not_an_empty_window(shop, column):
    assert column in shop.measure(ANY_ROWS, partition_by=column, window=MARCH_2).error


def test_without_a_window_the_days_that_changed_are_validated(shop):
    first = changes(shop, {})
    assert (first.rows, first.window, len(first.partitions)) == (6, None, 3)
    same = changes(shop, first.partitions)
    assert (same.rows, same.window, same.partitions) == (6, None, first.partitions)
    shop.sql("update payments set email = null where amount = 40")
    rewritten = changes(shop, first.partitions, timezone="Asia/Kolkata")
    assert (rewritten.rows, rewritten.window) == (4, KOLKATA_MARCH_2)


def test_a_day_that_vanished_has_changed_unless_it_expired(shop):
    earlier = changes(shop, {}).partitions
    shop.sql("delete from payments where paid_on = '2026-03-02'")
    assert changes(shop, earlier).window == MARCH_2
    earlier = {"2026-03-01": 1, "2026-02-01": 1}
    assert changed_window(earlier, {"2026-03-01": 1, "2026-03-02": 1}, UTC) == MARCH_2


def test_new_rows_without_a_day_get_the_whole_table_validated(shop):
    earlier = changes(shop, {}).partitions
    shop.sql("insert into payments (paid_on) values (null), ('9999-12-31'), ('2026-03-04')")
    measurement = changes(shop, earlier)
    assert (measurement.rows, measurement.window) == (9, None)


def test_only_the_latest_400_days_are_kept(shop):
    days = ", ".join(f"('{date(2026, 3, 1) - timedelta(back)}')" for back in range(450))
    shop.sql("delete from payments", f"insert into payments (paid_on) values {days}")
    earlier = changes(shop, {}).partitions
    assert (len(earlier), max(earlier)) == (400, "2026-03-01")
    shop.sql("insert into payments (paid_on) values ('2026-03-02')")
    assert changes(shop, earlier).window == MARCH_2
