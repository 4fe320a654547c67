"""What every adapter does alike. The same tests run on each kind of warehouse."""

from datetime import UTC, date, datetime, timedelta

import pytest

from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.measurements import LatestTask, ProfileTask, ReferenceTask, RuleTask
from lineage_sentinel.model.metadata import MetadataTask, SweepTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Parent, SegmentTask, Symptom, SymptomKind
from lineage_sentinel.model.time import DAY, Window
from tests.support.warehouses import MARCH_2, NAMESPACE, expect, query, window
from tests.warehouse.sites import all_but, only

NAN = float("nan")
KOLKATA = "Asia/Kolkata"
KOLKATA_2 = window("2026-03-02T00:00+05:30", "2026-03-03T00:00+05:30")
TODAY = datetime.now(UTC).date()
ALL_TYPES = (
    "id bigint, code text, amount float, fee decimal, ok bool, day date, stamp zoned, doc json"
)


def march(number):
    return date(2026, 3, number)


def payments(site, catalog=0):
    rows = [
        (1, "a@example.com", 10, march(1)),
        (2, None, 20, march(2)),
        (3, None, 30, march(2)),
        (4, "it's", 70, march(2)),
        (4, "d@example.com", 40, march(2)),
        (5, "e@example.com", 50, march(3)),
    ]
    return site.create("payments", "id int, email text, amount float, paid_on date", rows, catalog)


def answer(site, name, **fields):
    [measurement] = site.measurer.measure(site.ask(name, **fields))
    return measurement


def measure(site, name, **fields):
    measurement = answer(site, name, **{"profile": ProfileTask()} | fields)
    assert (measurement.error, measurement.problems) == (None, {})
    return measurement


def latest(site, name, *task, **fields):
    measurement = answer(site, name, latest=LatestTask(*task), **fields)
    assert measurement.error is None
    return measurement.latest


def lowered(mapping):
    return {name.lower(): value for name, value in mapping.items()}


def test_a_window_is_profiled(site):
    name = payments(site)
    orders = site.create("orders", "id int, day date", [(4, march(1)), (None, march(1))])
    task = ProfileTask(
        nulls=["EMAIL"],
        summaries=["amount"],
        distinct=["id"],
        buckets={"amount": (30.0, 50.0), "id": ()},
        enumerations={"email": ("it's", "D@example.com")},
        key=("id", "paid_on"),
        references=[ReferenceTask("order", "id", Name(NAMESPACE, orders), None, "id")],
        rules=[
            RuleTask("total", "sum(amount)"),
            RuleTask("own", query=f"select count(*) from {name} where paid_on >= :end"),
        ],
    )
    got = measure(site, name, profile=task, partition_by="paid_on", window=MARCH_2)
    amount, ids = got.columns["amount"], got.columns["id"]
    assert (got.rows, got.duplicates, got.orphans) == (4, 1, {"order": 2})
    assert (got.columns["EMAIL"].nulls, got.columns["email"].unlisted) == (2, 1)
    assert (amount.min, amount.mean, amount.max, amount.buckets) == (20, 40, 70, (1, 2, 1))
    assert (ids.distinct, sum(ids.buckets), got.rules) == (3, 4, {"total": 160, "own": 1})
    assert list(lowered(got.schema)) == ["id", "email", "amount", "paid_on"]


def test_a_whole_table_is_profiled_and_a_bad_part_spoils_no_other(site):
    task = ProfileTask(all_nulls=True, rules=[RuleTask("bad", "sum(nothing)")])
    got = answer(site, payments(site), profile=task)
    assert (got.rows, lowered(got.columns)["email"].nulls) == (6, 2)
    assert list(got.problems) == ["rule bad"]


def test_rounded_ids_are_counted(site):
    rows = [(2**53 + 1, str(2**60)), (2**54, "x"), (7, None)]
    task = ProfileTask(large=["id", "code"])
    got = measure(site, site.create("t", "id bigint, code text", rows), profile=task)
    assert [(stats.large, stats.large_floats) for stats in got.columns.values()] == [(2, 1), (1, 1)]


@pytest.mark.parametrize("screened", [False, True])
def test_a_suite_judges_the_window(site, screened):
    name = payments(site)
    suite = [
        expect("column_values_to_not_be_null", "id"),
        expect("column_values_to_not_be_null", "email"),
        expect("column_values_to_be_unique", "id"),
        expect("column_values_to_be_between", "amount", min_value=20, max_value=70),
        expect("column_values_to_be_in_set", "email", value_set=["it's", "d@example.com"]),
        expect("column_values_to_match_regex", "email", regex="^.*@.*$"),
        expect("column_mean_to_be_between", "amount", min_value=39, max_value=41),
        expect("table_row_count_to_equal", value=4),
        expect("column_to_exist", "paid_on"),
        query("select id from {batch} where amount > 60"),
    ]
    site.configure(screen_suites=screened)
    found = site.verdicts(
        *suite, name=name, show_values=True, partition_by="paid_on", window=MARCH_2
    )
    assert [f.detail for f in found if f.status is Status.ERROR] == []
    assert [place for place, f in enumerate(found) if f.status is not Status.OK] == [1, 2, 5, 9]
    assert found[1].detail == "2 of 4 rows are null; none may be"


def test_a_suite_compares_the_rows_of_two_tables(site):
    name = payments(site)
    site.create("copied", "loaded date", [(march(1),)] * 6)
    site.create("daily", "loaded date, paid_on date", [(march(1), march(2))] * 4)
    kind, in_window = "table_row_count_to_equal_other_table", {"partition_by": "paid_on"}
    [whole] = site.verdicts(expect(kind, other_table_name="copied"), name=name)
    [day] = site.verdicts(
        expect(kind, other_table_name="daily"), name=name, window=MARCH_2, **in_window
    )
    assert (whole.status, day.status) == (Status.OK, Status.OK), (whole.detail, day.detail)


@all_but("sqlite", "mariadb")
def test_each_catalog_has_its_own_table(site):
    own, other = payments(site), site.create("payments", "id int", [(1,)], catalog=1)
    assert (measure(site, own).rows, measure(site, other).rows) == (6, 1)
    [found] = site.verdicts(expect("table_columns_to_match_set", column_set=["id"]), name=other)
    assert found.status is Status.OK, found.detail
    swept = answer(site, "", sweep=SweepTask(dict.fromkeys((own, other)))).swept.changed
    assert swept[own].token != swept[other].token
    only_here = site.create("refunds", "id int").replace(site.catalogs[0], site.catalogs[1])
    assert f"has no table {only_here}" in answer(site, only_here, profile=ProfileTask()).error


@only("bigquery", "databricks", "trino", "snowflake")
def test_a_parent_may_be_in_another_catalog(site):
    name, parent = payments(site), site.create("payments", "id int", [(1,)], catalog=1)
    task = ProfileTask(references=[ReferenceTask("r", "id", Name(NAMESPACE, parent), None, "id")])
    assert measure(site, name, profile=task).orphans == {"r": 5}


@only("postgres", "duckdb")
def test_a_parent_that_takes_another_connection_is_not_joined_to_its_namesake(site):
    name, parent = payments(site), site.create("payments", "id int", [(1,)], catalog=1)
    task = ProfileTask(references=[ReferenceTask("r", "id", Name(NAMESPACE, parent), None, "id")])
    got = answer(site, name, profile=task)
    assert (got.rows, got.orphans) == (6, {})
    assert f"is in database {site.catalogs[1]}" in got.problems["reference r"]


@all_but("sqlite", "mariadb", "postgres")
def test_a_catalog_that_is_not_there_is_never_taken_for_the_usual_one(site):
    name = payments(site).replace(site.catalogs[0], "elsewhere")
    got = answer(site, name, profile=ProfileTask())
    assert (got.rows, "elsewhere" in got.error) == (None, True)


@all_but("bigquery")
def test_a_name_is_found_in_any_case(site):
    name = payments(site, catalog=len(site.catalogs[1:]))
    assert [measure(site, spelled).rows for spelled in (name.upper(), name.title())] == [6, 6]


@pytest.mark.parametrize(
    "name", ['x"; drop table payments; --', "x`y", "a:b%s?", "x\\", "pay_ents"]
)
def test_an_odd_name_is_only_a_name(site, name):
    own = payments(site)
    error = answer(site, f"{site.schema}.{name}", profile=ProfileTask()).error
    assert "has no table" in error or "cannot be the name" in error
    assert measure(site, own).rows == 6


def around_midnight(site, kind):
    """One row before 2 March in Kolkata, two in it, and one after."""
    hours = ("01T18:29:59", "01T18:30:00", "02T18:29:59", "02T18:30:00")
    times = [datetime.fromisoformat(f"2026-03-{hour}") for hour in hours]
    rows = [(time.replace(tzinfo=UTC) if kind == "zoned" else time,) for time in times]
    return site.create("t", f"stamp {kind}", rows)


@pytest.mark.parametrize("kind", ["timestamp", "zoned"])
def test_a_window_of_times_is_exact_in_any_zone(site, kind):
    name = around_midnight(site, kind)
    assert measure(site, name, partition_by="stamp", window=KOLKATA_2, timezone=KOLKATA).rows == 2
    assert latest(site, name, "stamp", timezone=KOLKATA) == KOLKATA_2.end


@all_but("mariadb")  # which needs its time zone tables
@pytest.mark.parametrize("kind", ["timestamp", "zoned"])
def test_days_are_counted_in_the_projects_zone(site, kind):
    day = TODAY - 9 * DAY
    times = [datetime.fromisoformat(f"{day}T{hour}") for hour in ("18:29", "18:30")]
    rows = [(time.replace(tzinfo=UTC) if kind == "zoned" else time,) for time in times]
    name = site.create("t", f"stamp {kind}", rows)
    got = measure(site, name, partition_by="stamp", partitions={}, timezone=KOLKATA)
    assert list(got.partitions) == [str(day), str(day + DAY)]


def test_the_days_that_changed_are_found(site):
    days = [TODAY - n * DAY for n in (3, 2, 1)]
    name = site.create("t", "id int, day date", [(1, day) for day in days])

    def look(earlier):
        return measure(site, name, partition_by="day", partitions=earlier)

    before = look({}).partitions
    site.add("t", [(2, days[1])])
    grown = look(before)
    assert (grown.rows, grown.window.start.date(), grown.window.width) == (2, days[1], DAY)


@all_but("bigquery")  # which would bill for every column
def test_a_day_that_was_rewritten_with_as_many_rows_has_changed(site):
    def prints(table, code):
        rows = [(1, code, 1.5, 2, True, march(2), MARCH_2.start, {"a": 1})]
        rows.append((1, "same", None, None, None, march(3), None, None))
        name = site.create(table, ALL_TYPES, rows)
        return measure(site, name, partition_by="day", partitions={}).partitions

    first, second = prints("first_load", "a"), prints("second_load", "b")
    assert [first[day] == second[day] for day in first] == [False, True]


@pytest.mark.parametrize("kind", ["date", "zoned"])
def test_an_empty_table_has_no_latest_time(site, kind):
    assert latest(site, site.create("t", f"stamp {kind}"), "stamp") is None


def test_a_placeholder_is_not_the_latest_day(site):
    days = [TODAY - 30 * DAY, TODAY + 20 * DAY, date(2099, 1, 1), date(9999, 12, 31)]
    name = site.create("t", "day date", [(day,) for day in days])
    assert latest(site, name, "day").date() == days[1]
    assert latest(site, name, "day", None, True).date() == days[0]
    found = measure(site, name, partition_by="day", partitions={}).partitions
    assert list(found) == [str(days[0]), str(days[1]), "undated"]


def written_as(form):
    def epoch(per_second):
        return lambda time: int(time.timestamp() * per_second)

    def iso(time):
        """Each of the ways that tools write it, by the minute."""
        local = time.astimezone(KOLKATA_2.start.tzinfo)
        west = (time - timedelta(hours=5)).strftime("%Y-%m-%d %H:%M:%S.%f-05")
        ways = [f"{time:%Y-%m-%dT%H:%M:%SZ}", local.isoformat(), west, f"{time:%Y-%m-%d %H:%M}"]
        return ways[time.minute % 4]

    special = {"iso": iso, "epoch_seconds": epoch(1), "epoch_millis": epoch(1000)}
    return special.get(form) or (lambda time: time.strftime(form))


FORMATS = [
    ("%Y%m%d", "int"),
    ("%Y%m%d", "text"),
    ("%d/%m/%Y", "text"),
    ("%Y%m%d%H", "bigint"),
    ("%Y/%m/%d %H:%M", "text"),
    ("iso", "text"),
    ("epoch_seconds", "bigint"),
    ("epoch_seconds", "text"),
    ("epoch_millis", "bigint"),
]


@pytest.mark.parametrize(("form", "kind"), FORMATS)
def test_times_that_are_kept_as_numbers_or_text(site, form, kind):
    start = datetime.fromisoformat("2026-02-27T00:00Z")
    times = [start + n * DAY + timedelta(minutes=m) for n in range(4) for m in (0, 1, 2, 1439)]
    write, keep = written_as(form), str if kind == "text" else int
    cells = [keep(write(time)) for time in [*times, datetime(9999, 12, 31, tzinfo=UTC)]]
    odd = ["N/A", "2026-03-01 at noon", "2026030x"][: 3 * (kind == "text" and form != "%Y%m%d")]
    name = site.create("t", f"dt {kind}", [(cell,) for cell in (*cells, None, keep("0"), *odd)])
    fields = {"partition_by": "dt", "partition_format": form}

    march_1 = Window(MARCH_2.start - DAY, MARCH_2.start)
    task = ProfileTask(monitored=True, past=True)
    got = measure(site, name, profile=task, window=march_1, **fields)
    assert [day.rows for day in (*got.past, got)] == [4, 4, 4]
    assert lowered(got.columns)["dt"].values is lowered(got.columns)["dt"].size is None
    days = measure(site, name, partitions={}, **fields).partitions
    assert list(days) == ["2026-02-27", "2026-02-28", "2026-03-01", "2026-03-02", "undated"]
    assert latest(site, name, "dt", form).date() == march(2)


@pytest.mark.parametrize(
    ("form", "kind", "cell"),
    [
        (None, "int", 20260302),
        ("%Y%m%d", "text", "2026-03-02"),
        ("%d/%m/%Y", "text", "2/3/2026"),
        ("epoch_seconds", "bigint", 1772409600000),
        ("epoch_millis", "bigint", 1772409600),
        ("iso", "bigint", 20260302),
    ],
)
def test_times_in_another_format_are_refused_and_never_an_empty_window(site, form, kind, cell):
    name = site.create("t", f"dt {kind}", [(cell,)])
    fields = {"partition_by": "dt", "partition_format": form, "window": MARCH_2}
    assert "partition_format" in answer(site, name, profile=ProfileTask(), **fields).error


def test_a_day_that_no_calendar_has_fails_no_query(site):
    name = site.create("t", "dt int", [(20260231,), (20260305,), (20261,)])
    assert latest(site, name, "dt", "%Y%m%d").date() == march(5)


def test_many_placeholders_neither_hide_a_wrong_format_nor_refuse_the_right_one(site):
    name = site.create("t", "dt text", [("9999-12-31",)] * 1100 + [("02/03/2026",)])
    fields = {"partition_by": "dt", "window": MARCH_2}
    assert "partition_format" in answer(site, name, profile=ProfileTask(), **fields).error
    assert measure(site, name, partition_format="%d/%m/%Y", **fields).rows == 1


def test_other_text_among_dates_is_a_placeholder(site):
    name = site.create("t", "dt text", [("__HIVE_DEFAULT_PARTITION__",)])
    assert "holds neither" in answer(site, name, latest=LatestTask("dt")).error
    site.add("t", [("2026-03-02",)])
    assert latest(site, name, "dt").date() == march(2)


def test_a_rule_has_no_bounds_that_would_compare_wrongly(site):
    name = site.create("t", "dt text, number int", [("02/03/2026", 20260302)])

    def asked(column, form):
        rule = RuleTask("r", f"count(case when {column} >= :start and {column} < :end then 1 end)")
        fields = {"partition_by": column, "partition_format": form, "window": MARCH_2}
        return answer(site, name, profile=ProfileTask(rules=[rule]), **fields)

    assert asked("number", "%Y%m%d").rules == {"r": 1}
    assert "does not sort by time" in asked("dt", "%d/%m/%Y").problems["rule r"]


def test_days_at_half_past_the_hour_share_no_hour(site):
    name = site.create("t", "dt text", [(f"2026-03-0{d}-{h}",) for d in (1, 2) for h in (18, 19)])
    fields = {"partition_by": "dt", "partition_format": "%Y-%m-%d-%H", "timezone": KOLKATA}
    assert measure(site, name, window=KOLKATA_2, **fields).rows == 2


@only("trino")
def test_trinos_padded_text_and_arrays_of_times(site):
    name = site.create_as("t", "select cast('a' as char(3)) as code, array[now()] as seen")
    got = measure(site, name, profile=ProfileTask(enumerations={"code": ("a",)}, monitored=True))
    assert (got.columns["code"].unlisted, got.repeats) == (0, 0)


@all_but("sqlite", "mariadb")  # which cannot hold it
def test_nan_is_no_key(site):
    name = site.create("t", "id float", [(NAN,), (NAN,), (1.0,)])
    parent = ReferenceTask("r", "id", Name(NAMESPACE, site.create("p", "id float")), None, "id")
    got = measure(site, name, profile=ProfileTask(key=("id",), references=[parent]))
    assert (got.duplicates, got.orphans) == (0, {"r": 1})


@all_but("sqlite", "mariadb")
def test_nan_is_missing(site):
    name = site.create("t", "amount float", [(1.0,), (NAN,), (None,), (3.0,)])
    every = ["amount"]
    task = ProfileTask(nulls=every, summaries=every, distinct=every, buckets={"amount": (2.0,)})
    got = measure(site, name, profile=task).columns["amount"]
    assert (got.nulls, got.mean, got.max, got.distinct, got.buckets) == (2, 2, 3, 2, (1, 1))


def test_json_is_compared_by_its_text_and_its_null_is_missing(site):
    rows = [(1, {"a": 1}), (1, {"a": 1}), (1, {"a": 2}), (2, "null"), (3, None)]
    task = ProfileTask(nulls=["doc"], key=("id", "doc"))
    got = measure(site, site.create("t", "id int, doc json", rows), profile=task)
    is_plain_text = site.kind == "mariadb"
    assert (got.columns["doc"].nulls, got.duplicates) == (1 if is_plain_text else 2, 1)


def test_booleans_are_listed_in_either_spelling(site):
    name = site.create("t", "a bool, b bool", [(True, True), (False, False), (None, False)])
    task = ProfileTask(enumerations={"a": ("true", "FALSE"), "b": ("0",)})
    assert [s.unlisted for s in measure(site, name, profile=task).columns.values()] == [0, 1]


@only("duckdb", "bigquery", "databricks", "trino")
def test_nested_fields_are_in_the_schema_and_can_be_checked(site):
    rows = " union all ".join(f"select {struct} as address" for struct in site.struct)
    task = ProfileTask(nulls=["address.city"], summaries=["ADDRESS.pin"], monitored=True)
    got = measure(site, site.create_as("t", rows), profile=task)
    assert list(got.schema) == ["address", "address.city", "address.pin"]
    assert (got.columns["address.city"].nulls, got.columns["ADDRESS.pin"].mean) == (1, 1)


def test_a_monitor_follows_each_kind_of_column_and_reads_the_past(site):
    def row(number, day):
        at = datetime(2026, 3, day, 6 * (number % 3), tzinfo=UTC)
        return number, "ab"[number % 2], 100.0, 0, number % 3 == 0, march(day), at, {"n": number}

    rows = [row(number, day) for day in (1, 2) for number in range(6)] + [row(5, 2)]
    name = site.create("t", ALL_TYPES, rows)
    task = ProfileTask(monitored=True, past=True)
    got = measure(site, name, profile=task, partition_by="day", window=MARCH_2, show_values=True)
    columns = lowered(got.columns)
    assert (got.rows, got.repeats, columns["id"].repeats, columns["fee"].zeros) == (7, 1, 1, 7)
    assert (columns["amount"].size, columns["amount"].nans) == (4.605, 0)
    assert (sorted(columns["code"].values.values()), sorted(columns["ok"].values.values())) == (
        [3, 4],
        [2, 5],
    )
    assert (columns["stamp"].first, columns["stamp"].last, columns["stamp"].outside) == (0, 0.5, 0)
    assert [(day.rows, day.repeats) for day in got.past] == [(6, 0)]


def test_a_segment_is_found_and_its_query_can_be_run(site):
    rows = [
        (n, city, None if (city, day) == ("Nice", 2) else 1.5, march(day))
        for day in (1, 2)
        for city in ("Pune", "Nice", "Oslo")
        for n in range(
            100 * (city == "Nice" and day == 2), 100 * (city == "Nice" and day == 2) + 30
        )
    ]
    parent = site.create("orders", "id int, day date", [(n, march(1)) for n in range(30)])
    name = site.create("t", "id int, city text, amount float, day date", rows)
    orphans = Symptom(SymptomKind.ORPHANS, "orphans", "id", 0)
    orphans.parent = Parent(Name(NAMESPACE, parent), None, "id")
    for symptom in (Symptom(SymptomKind.NULLS, "nulls", "amount", 0), orphans):
        task = SegmentTask([symptom], [Window(MARCH_2.start - DAY, MARCH_2.start)])
        fields = {"partition_by": "day", "window": MARCH_2, "show_values": True}
        got = answer(site, name, segments=task, **fields)
        assert got.error is None
        assert [(s.column.lower(), s.value) for s in got.location.segments] == [("city", "Nice")]
        shown = RuleTask("shown", query=f"select count(*) from ({got.location.query}) as shown")
        assert measure(site, name, profile=ProfileTask(rules=[shown])).rules == {"shown": 30}


def test_metadata_gives_the_schema_and_shows_a_missing_table(site):
    name = payments(site)
    got = answer(site, name, metadata=MetadataTask(count=True))
    assert (got.error, got.problems, len(got.schema)) == (None, {}, 4)
    assert got.rows == (None if site.kind == "databricks" else 6)
    tokens = {name: None, site.name("absent"): None}
    changed = answer(site, "", sweep=SweepTask(tokens)).swept.changed
    assert [bool(changed[table].token) for table in tokens] == [True, False]


@pytest.mark.parametrize(
    "statement",
    [
        "delete from {} where id > 0",
        "select 1; drop table {}",
        "with a as (select 1) delete from {}",
    ],
)
def test_a_check_cannot_write(site, statement):
    name = payments(site)
    got = site.measure(query(statement.format(name)), name=name)
    assert got.error or got.verdicts[0].status is Status.ERROR
    assert measure(site, name).rows == 6


@only("sqlite", "duckdb", "postgres", "mariadb", "trino")
def test_the_warehouse_ends_a_query_at_the_timeout(site):
    name = site.create("t", "id int", [(number,) for number in range(300)])
    measure(site, name)
    site.configure(timeout="4s" if site.kind == "trino" else "1s")
    copies = ", ".join(f"{name} as t{number}" for number in range(6))
    total = " + ".join(f"t{number}.id" for number in range(6))
    task = ProfileTask(rules=[RuleTask("slow", query=f"select max({total}) from {copies}")])
    got = answer(site, name, profile=task)
    assert "timed out" in (got.error or got.problems["rule slow"])
