"""The segment that accounts for a fault, on each database and on files."""

import random
from datetime import date, datetime, time, timedelta

import msgspec
import pandas as pd
import pytest
import sqlalchemy as sa

from lineage_sentinel.model.measurements import MeasureRequest
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Parent, Segment, SegmentTask, Symptom
from lineage_sentinel.model.segments import SymptomKind as Kind
from lineage_sentinel.model.time import Window
from lineage_sentinel.warehouse.segments.answer import SPREAD
from tests.support.warehouses import MARCH_2, NAMESPACE, Shop

TODAY = date(2026, 3, 2)
EARLIER = [Window(*(edge - timedelta(days=n) for edge in MARCH_2)) for n in range(1, 5)]
EPOCH, NEW_YEAR = map(datetime.fromisoformat, ("1970-01-01", "2026-01-01"))
ROWS = 240
CITIES = ["Lyon"] * 6 + ["Nice"] * 3 + ["L'Isle 100% \\ :x"]
ODD = CITIES[-1]
SALES = sa.Table(
    "sales",
    sa.MetaData(),
    sa.Column("id", sa.Integer),
    sa.Column("day", sa.Date),
    sa.Column("at", sa.DateTime),
    sa.Column("region", sa.Text),
    sa.Column("city", sa.Text),
    sa.Column("is_web", sa.Boolean),
    sa.Column("till", sa.Integer),
    sa.Column("note", sa.Text),
    sa.Column("unit", sa.Text),
    sa.Column("amount", sa.Double),
    sa.Column("shop id", sa.Integer),
)
SHOPS = Parent(Name(NAMESPACE, "shops"), None, "id")
VOLUME = Symptom(Kind.ROWS, "volume", usual=ROWS, is_fall=True)
NULLS = Symptom(Kind.NULLS, "nulls", "amount", 0)
SIZE = Symptom(Kind.SIZE, "size", "amount", 20)


def sales_of(day):
    chance, midnight = random.Random(str(day)), datetime.combine(day, time.min)
    for n in range(ROWS):
        city = chance.choice(CITIES)
        yield {
            "id": day.toordinal() * 1000 + n,
            "day": day,
            "at": midnight + timedelta(minutes=6 * n),
            "region": "east" if city == "Lyon" else "south",
            "city": city,
            "is_web": chance.random() < 0.4,
            "till": chance.randrange(5),
            "note": f"note {chance.random()}",
            "unit": "kg",
            "amount": chance.uniform(10, 35),
            "shop id": 1000 + n,
        }


def changed(where, **cells):
    """A fault: each cell becomes the value, or what the function makes of it."""

    def change(row):
        return row | {key: to(row[key]) if callable(to) else to for key, to in cells.items()}

    return lambda rows: [change(row) if where(row) else row for row in rows]


def in_nice(row):
    return row["city"] == "Nice"


def at_random(row):
    return random.Random(row["id"]).random() < 0.3


def without_nice(rows):
    return [row for row in rows if not in_nice(row)]


def nice_twice(rows):
    return rows + list(filter(in_nice, rows))


def in_cents(amount):
    return 100 * amount


def every_day(fault):
    before = [row for window in EARLIER for row in sales_of(window.start.date())]
    return before + fault(list(sales_of(TODAY)))


def stock(shop, fault, every=every_day):
    with sa.create_engine(shop.url, poolclass=sa.NullPool).begin() as connection:
        SALES.create(connection)
        connection.execute(SALES.insert(), every(fault))
    shop.sql("create table shops (id integer)")
    shop.sql(f"insert into shops values (null), {', '.join(f'({1000 + n})' for n in range(ROWS))}")


def locate(shop, *symptoms, show_values=True, whole=False, name="sales"):
    fields = {} if whole else {"partition_by": "day", "window": MARCH_2}
    task = SegmentTask(list(symptoms), [] if whole else EARLIER)
    [found] = shop.measurer.measure(
        shop.ask(name, segments=task, show_values=show_values, **fields)
    )
    assert found.error is None
    return found.location


def run(shop, query):
    """As a person would paste it: no driver reads anything into its text."""
    with shop.engine.connect() as connection:
        cursor = connection.connection.cursor()
        cursor.execute(query)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


IN_NICE = {
    "nulls": (NULLS, changed(in_nice, amount=None)),
    "blanks": (Symptom(Kind.BLANKS, "blanks", "note", 0), changed(in_nice, note=" ")),
    "zeros": (Symptom(Kind.ZEROS, "zeros", "amount", 0), changed(in_nice, amount=0)),
    "1970": (Symptom(Kind.EPOCH, "1970", "at", 0), changed(in_nice, at=EPOCH)),
    "outside": (
        Symptom(Kind.OUTSIDE, "outside", "at", 0),
        changed(in_nice, at=NEW_YEAR),
    ),
    "orphans": (
        Symptom(Kind.ORPHANS, "references", "shop id", parent=SHOPS),
        changed(in_nice, **{"shop id": lambda key: -key}),
    ),
    "unlisted": (
        Symptom(Kind.UNLISTED, "values", "unit", values=("kg",)),
        changed(in_nice, unit="lb"),
    ),
    "buckets": (
        Symptom(Kind.IN_RANGES, "distribution", "amount", 0.1, ranges=((32.5, None),)),
        changed(in_nice, amount=in_cents),
    ),
    "maximum": (Symptom(Kind.EXTREME, "max", "amount"), changed(in_nice, amount=in_cents)),
    "mean": (Symptom(Kind.MEAN, "mean", "amount", 22), changed(in_nice, amount=in_cents)),
    "size": (SIZE, changed(in_nice, amount=in_cents)),
    "scatter": (Symptom(Kind.SCATTER, "scatter", "amount", 1.4), changed(in_nice, amount=in_cents)),
    "keys": (Symptom(Kind.REPEATS, "duplicates", "id", key=("id",)), nice_twice),
    "repeats": (Symptom(Kind.REPEATS, "repeats"), nice_twice),
    "new values": (Symptom(Kind.NEW_VALUES, "new", "unit"), changed(in_nice, unit="lb")),
    "lost": (VOLUME, without_nice),
    "doubled": (
        Symptom(Kind.ROWS, "volume", usual=ROWS),
        lambda rows: nice_twice(nice_twice(rows)),
    ),
    "vanished": (Symptom(Kind.VANISHED, "vanished", "city"), without_nice),
}


@pytest.mark.parametrize("fault", IN_NICE)
def test_each_kind_of_fault_is_placed_with_a_query_that_runs(any_shop, fault):
    symptom, damage = IN_NICE[fault]
    stock(any_shop, damage)
    found = locate(any_shop, symptom)
    assert found.segments[0] == Segment("city", "Nice")
    rows = run(any_shop, found.query)
    if "rows_now" in rows[0] or "row_count" in rows[0]:
        assert len(rows) > 1
    else:
        assert {(row["city"], str(row["day"])) for row in rows} == {("Nice", str(TODAY))}

    hidden = locate(any_shop, symptom, show_values=False)
    assert hidden.segments[0] == Segment("city")
    assert b"Nice" not in msgspec.json.encode(hidden)
    assert "Nice" in str(run(any_shop, hidden.query))


@pytest.mark.parametrize(
    ("column", "where", "values"),
    [
        ("city", lambda row: row["city"] == ODD, {ODD}),
        ("is_web", lambda row: row["is_web"], {"true", "1"}),
        ("till", lambda row: row["till"] == 3, {"3"}),
    ],
)
def test_text_truth_and_small_numbers_are_segments(any_shop, column, where, values):
    stock(any_shop, changed(where, amount=None))
    found = locate(any_shop, NULLS)
    assert (found.segments[0].column, found.segments[0].value in values) == (column, True)
    assert len(run(any_shop, found.query)) == min(100, sum(map(where, sales_of(TODAY))))


def test_values_that_differ_only_in_case_are_told_apart(any_shop):
    stock(any_shop, changed(lambda row: in_nice(row) and row["is_web"], city="NICE", amount=0))
    found = locate(any_shop, Symptom(Kind.SIZE, "size", "shop id"), IN_NICE["zeros"][0])
    assert found.segments[0] == Segment("city", "NICE")
    assert {row["city"] for row in run(any_shop, found.query)} == {"NICE"}


def test_infinity_is_placed(postgres):
    stock(postgres, changed(in_nice, amount=float("nan")))
    found = locate(postgres, Symptom(Kind.NANS, "nans", "amount", 0), IN_NICE["mean"][0])
    assert found.segments[0] == Segment("city", "Nice")
    assert {row["city"] for row in run(postgres, found.query)} == {"Nice"}


@pytest.mark.parametrize(
    ("symptoms", "damage"),
    [
        ([VOLUME], lambda rows: rows[:100]),
        ([VOLUME], lambda rows: []),
        ([Symptom(Kind.ROWS, "volume", usual=ROWS), IN_NICE["repeats"][0]], lambda rows: rows * 2),
        ([NULLS], changed(at_random, amount=None)),
        ([SIZE], changed(bool, amount=in_cents)),
        (
            [Symptom(Kind.VANISHED, "vanished", "city"), Symptom(Kind.NEW_VALUES, "new", "city")],
            changed(bool, city=str.swapcase),
        ),
    ],
    ids=["cut short", "empty", "loaded twice", "nulls at random", "units", "respelled"],
)
def test_a_fault_in_all_the_rows_has_no_segment(sqlite, symptoms, damage):
    stock(sqlite, damage)
    found = locate(sqlite, *symptoms)
    assert (found.segments, found.lines, found.is_answer) == ([], [SPREAD], True)
    run(sqlite, found.query)


def test_of_columns_that_go_together_the_one_with_the_fewest_healthy_rows_comes_first(sqlite):
    stock(sqlite, changed(in_nice, amount=None))
    found = locate(sqlite, NULLS)
    count = sum(map(in_nice, sales_of(TODAY)))
    assert found.lines == [
        f"all in city = Nice (nulls: {count} of {count} rows, "
        f"against 0 of {ROWS - count} rows elsewhere)"
    ]


def test_columns_that_cannot_be_told_apart_are_both_named(sqlite):
    stock(sqlite, changed(lambda row: row["city"] == "Lyon", amount=None))
    assert locate(sqlite, NULLS).segments == [Segment("region", "east"), Segment("city", "Lyon")]


def test_a_segment_that_always_has_nulls_is_not_blamed_for_new_ones(sqlite):
    def every(fault):
        return changed(in_nice, amount=None)(every_day(fault))

    stock(sqlite, changed(lambda row: row["city"] == ODD, amount=None), every)
    assert locate(sqlite, Symptom(Kind.NULLS, "nulls", "amount", 0.3)).segments == [
        Segment("city", ODD)
    ]


def test_a_mean_that_moved_because_a_segment_is_gone_names_that_segment(sqlite):
    def every(fault):
        return changed(in_nice, amount=in_cents)(every_day(fault))

    stock(sqlite, without_nice, every)
    assert locate(sqlite, SIZE).segments[0] == Segment("city", "Nice")


def test_the_larger_fault_comes_first_and_what_is_spread_is_said(sqlite):
    def damage(rows):
        rows = changed(lambda row: row["city"] == ODD, note="")(rows)
        return changed(at_random, at=EPOCH)(changed(in_nice, amount=None)(rows))

    stock(sqlite, damage)
    found = locate(sqlite, IN_NICE["blanks"][0], IN_NICE["1970"][0], NULLS)
    assert found.segments == [Segment("city", "Nice"), Segment("city", ODD)]
    assert found.lines[-1] == f"1970: {SPREAD}"


def test_one_faulty_row_is_too_few_to_tell(sqlite):
    stock(sqlite, changed(lambda row: row["shop id"] == 1000, amount=None))
    found = locate(sqlite, NULLS)
    assert (found.lines, found.is_answer) == (["not known: too few rows have it to tell"], False)
    assert len(run(sqlite, found.query)) == 1


def test_rows_that_have_been_mended_are_not_called_spread(sqlite):
    stock(sqlite, list)
    assert locate(sqlite, NULLS).lines == ["not known: the write's rows do not show it now"]


@pytest.mark.parametrize("fault", ["nulls", "size", "repeats"])
def test_a_table_that_is_measured_whole_shows_its_segment_by_itself(any_shop, fault):
    symptom, damage = IN_NICE[fault]
    stock(any_shop, damage, lambda fault: fault(list(sales_of(TODAY))))
    found = locate(any_shop, symptom, whole=True)
    assert found.segments[0] == Segment("city", "Nice")
    assert run(any_shop, found.query)


def test_a_whole_table_has_only_the_findings_word_for_what_is_gone(sqlite):
    stock(sqlite, without_nice, lambda fault: fault(list(sales_of(TODAY))))
    assert not locate(sqlite, VOLUME, whole=True).is_answer
    gone = Symptom(Kind.VANISHED, "vanished", "city", values=("Nice",))
    assert locate(sqlite, VOLUME, gone, whole=True).segments == [Segment("city", "Nice")]
    assert locate(sqlite, gone, whole=True, show_values=False).segments == [Segment("city")]


def test_a_value_that_cannot_be_typed_is_kept_out_of_the_query(sqlite):
    stock(sqlite, changed(in_nice, city="two\nlines password=hunter2", amount=None))
    found = locate(sqlite, NULLS)
    assert found.lines[0].startswith(r"all in city = 'two\nlines password=***'")
    assert run(sqlite, found.query)[0]["city"].startswith("two\n")


def test_a_column_that_is_gone_costs_only_its_own_symptom(sqlite):
    stock(sqlite, changed(in_nice, amount=None))
    gone = Symptom(Kind.NULLS, "nulls", "price", 0)
    assert locate(sqlite, gone, NULLS).segments == [Segment("city", "Nice")]
    assert locate(sqlite, gone).lines == ["not known: table sales has no column price"]


def test_a_table_with_no_category_has_no_segment(any_shop):
    any_shop.sql("create table bare (amount float)")
    any_shop.sql(f"insert into bare values {', '.join(['(null), (1.5)'] * 10)}")
    assert locate(any_shop, NULLS, whole=True, name="bare").lines == [SPREAD]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("has_folders", [False, True])
@pytest.mark.parametrize("fault", ["nulls", "size", "lost", "orphans", "1970"])
def test_files_are_searched_too(tmp_path, sqlite_url, suffix, has_folders, fault):
    symptom, damage = IN_NICE[fault]
    frame, folder = pd.DataFrame(every_day(damage)), tmp_path / "lake"
    parts = {f"sales/day={day}": rows.drop(columns="day") for day, rows in frame.groupby("day")}
    parts = parts if has_folders else {"sales": frame}
    for path, rows in (parts | {"shops": pd.DataFrame({"id": range(1000, 1000 + ROWS)})}).items():
        (folder / path).mkdir(parents=True)
        getattr(rows, f"to_{suffix}")(folder / path / f"part.{suffix}", index=False)
    shop = Shop(tmp_path, sqlite_url)
    shop.configure(f"file://{folder}")
    request = MeasureRequest(1, 0, Name(NAMESPACE, "sales"), partition_by="day", window=MARCH_2)
    request.segments, request.show_values = SegmentTask([symptom], EARLIER), True
    [found] = shop.measurer.measure(request)
    assert found.error is None
    assert found.location.segments[0] == Segment("city", "Nice")
    assert f"FROM read_{suffix}(list_value('{folder}/sales/" in found.location.query


def test_repeated_rows_are_shown_beside_a_column_that_cannot_be_grouped(postgres):
    stock(postgres, nice_twice)
    postgres.sql("alter table sales add extras json")
    found = locate(postgres, IN_NICE["repeats"][0])
    assert {(row["city"], row["row_count"]) for row in run(postgres, found.query)} == {("Nice", 2)}
