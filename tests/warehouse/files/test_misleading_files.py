"""Files that would give a wrong number, and no error, if they were taken as they come."""

from decimal import Decimal

import pyarrow as pa
import pytest

from lineage_sentinel.model.measurements import ProfileTask
from tests.support.warehouses import MARCH_2, expect, window
from tests.warehouse.files.lake import DeltaSales, IcebergSales, sales


@pytest.mark.parametrize("kind", [pa.decimal256(50, 2), pa.decimal256(76, 38)])
def test_wide_decimals_are_read(lake, kind):
    cells = [Decimal("1.50"), Decimal("2.25"), Decimal(-100), Decimal(0), None]
    lake.save("t/k=a/1.parquet", id=range(5), amount=pa.array(cells, kind))
    lake.save("t/k=b/1.parquet", id=[5], amount=pa.array([Decimal("0.1")], kind))
    rules = "sum(amount) filter (where k = 'a')", "sum(amount = 0.1)", "count(amount)", "sum(id)"
    assert lake.rules("t", *rules) == [-96.25, 1, 5, 15]
    assert lake.look("t").schema["amount"] == str(kind)


def test_wide_decimals_that_cannot_be_narrowed_are_refused_by_name(lake):
    kind = pa.decimal256(50, 0)
    for cells in (pa.array([Decimal(10**45)], kind), pa.array([[Decimal(1)]], pa.list_(kind))):
        lake.save("t.parquet", amount=cells)
        assert "column amount of" in lake.look("t.parquet").error


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", None])
def test_times_that_differ_only_in_nanoseconds_are_no_duplicates(lake, zone):
    midnight, kind = int(MARCH_2.start.timestamp()) * 10**9, pa.timestamp("ns", zone)
    after = [-1, 0, 1, 1, 2, 10**9]
    lake.save("t/1.parquet", at=pa.array([midnight + 2 * 10**9, None], kind))
    lake.save("t/2.parquet", at=pa.array([midnight + nanoseconds for nanoseconds in after], kind))
    lake.save("t/3.parquet", at=pa.array([midnight + 3 * 10**9], kind), note=["a new column"])
    taken = lake.look("t", ProfileTask(key=("at",)), partition_by="at", window=MARCH_2)
    assert (taken.rows, taken.duplicates, taken.schema["at"]) == (7, 1, str(kind))
    [unique] = lake.verdicts(expect("column_values_to_be_unique", "at"), name="t")
    assert unique.detail.startswith("2 of 8 non-null rows share their value")


def test_repeats_stand_if_their_times_cannot_be_copied(lake):
    lake.save("t/1.parquet", at=pa.array([5, 5], pa.timestamp("ns", "UTC")))
    lake.save("t/2.parquet", at=pa.array([2 * 10**17], pa.timestamp("us", "UTC")))  # past 2262
    assert lake.look("t", ProfileTask(key=("at",))).duplicates == 1


def test_all_but_keys_see_the_zone_of_times_with_nanoseconds(lake):
    midnight = int(MARCH_2.start.timestamp()) * 10**9
    times = pa.array([midnight, midnight + 1], pa.timestamp("ns", "UTC"))
    lake.save("t/1.parquet", id=[1, 1], at=times)
    at_five = """select * from {batch} where hour("at" at time zone 'Asia/Kolkata') = 5"""
    suite = [
        expect("compound_columns_to_be_unique", column_list=["id", "at"]),
        expect("column_values_to_be_unique", "id"),
        {"type": "unexpected_rows_expectation", "kwargs": {"unexpected_rows_query": at_five}},
    ]
    assert [one.status for one in lake.verdicts(*suite, name="t")] == ["ok", "critical", "critical"]


def test_an_iceberg_table_whose_metadata_is_elsewhere_is_not_read_bare(lake):
    catalog = IcebergSales(lake.base, lake.folder).catalog
    elsewhere = {"write.metadata.path": str(lake.base / "logs")}
    catalog.create_table("shop.moved", sales(1).schema, properties=elsewhere).append(sales(2, 5))
    for name in ("shop/moved", "shop/moved/data"):
        assert "an Iceberg table whose metadata is elsewhere" in lake.look(name).error
    lake.save("t/data/part-00000-0b1c2d3e-0000-4000-8000-0123456789ab-c000.parquet", id=[1])
    assert lake.look("t").rows == 1


@pytest.mark.parametrize(
    ("kind", "other"),
    [("csv", "b.csv.gz"), ("csv", "part-00000"), ("parquet", "000000_0"), ("parquet", "b.orc")],
)
def test_data_that_is_not_read_is_refused_in_the_windows_that_it_is_in(lake, kind, other):
    for day in (2, 3):
        folder = lake.save(f"t/day=2026-03-0{day}/a.{kind}", id=[1]).parent
        for name in ("README", "manifest.json", "_old.csv.gz"):
            (folder / name).write_text("{}")
        (folder / "000001_0").touch()
    (folder / other).write_text("rows")
    assert f"{other} holds data" in lake.look("t").error
    assert lake.look("t", window=MARCH_2).rows == 1
    assert lake.look("t", window=window("2026-03-05T00:00Z", "2026-03-06T00:00Z")).rows == 0


def test_a_linked_folder_is_read_once(lake):
    cold = lake.save("cold/a.csv", id=[1, 2]).parent
    first = lake.save("t/day=2026-03-01/a.csv", id=[3]).parent
    links = {"day=2026-03-02": cold, "current": cold, "first": first, "_away": lake.folder}
    for name, target in (links | {"loop": first.parent}).items():
        (lake.base / "t" / name).symlink_to(target)
    assert (lake.look("t", window=MARCH_2).rows, lake.look("t").rows) == (2, 3)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../../away", "leads outside"),
        ("../gone", "is a link to nothing"),
        ("day=2026-03-01", "read already"),
        ("..", "read already"),
    ],
)
def test_a_linked_day_that_cannot_be_followed_is_not_an_empty_day(lake, target, cause):
    lake.save("../away/a.csv", id=[1])
    lake.save("t/day=2026-03-01/a.csv", id=[1])
    (lake.base / "t/day=2026-03-02").symlink_to(target)
    assert cause in lake.look("t", window=MARCH_2).error


def test_a_link_does_not_lead_around_a_tables_log(lake):
    DeltaSales(lake.base).append(sales(2, 5))
    (lake.base / "t").mkdir()
    (lake.base / "t/day=2026-03-02").symlink_to("../sales/day=2026-03-02")
    assert "holds a link into the Delta table" in lake.look("t").error
