import shutil
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet
from pyiceberg import manifest
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.transforms import DayTransform
from pyiceberg.types import LongType

from lineage_sentinel.model.measurements import ProfileTask
from tests.support.warehouses import MARCH_2, window
from tests.warehouse.files.lake import IcebergSales, sales

NAME = IcebergSales.name


@pytest.fixture
def shop(lake):
    shop = IcebergSales(lake.base, lake.folder)
    shop.append(sales(1, 100, 200))
    shop.append(sales(2, 1, 2, 4, 8))
    return shop


def current(shop):
    return Path(shop.table.metadata_location)


def add_deletes(lake, shop, monkeypatch, content, form=FileFormat.PARQUET):
    """Of the first and third row of 2 March, as Spark or Flink would. PyIceberg only rewrites."""
    [target] = (task.file for task in shop.table.scan("amount < 10").plan_files())
    path = lake.save(f"{NAME}/data/deletes.parquet", file_path=[target.file_path] * 2, pos=[0, 2])
    deletes = manifest.DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=form,
        partition=target.partition,
        record_count=2,
        file_size_in_bytes=path.stat().st_size,
    )
    deletes.spec_id = target.spec_id
    with monkeypatch.context() as patch:
        patch.setattr(
            manifest.ManifestWriterV2, "content", lambda _: manifest.ManifestContent.DELETES
        )
        with shop.table.transaction() as change, change.update_snapshot().fast_append() as append:
            append.append_data_file(deletes)


def test_rows_in_a_position_delete_file_are_gone(lake, shop, monkeypatch):
    before = lake.look(NAME, partition_by="day", partitions={})
    add_deletes(lake, shop, monkeypatch, DataFileContent.POSITION_DELETES)
    assert shop.table.scan().to_arrow().num_rows == 4
    assert lake.rules(NAME, "count(*)", "sum(amount)") == [4, 310]
    assert lake.metadata(NAME).rows == 4
    taken = lake.look(NAME, partition_by="day", partitions=before.partitions)
    assert (taken.window, taken.rows) == (MARCH_2, 2)


@pytest.mark.parametrize(
    ("content", "form", "cause"),
    [
        (DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET, "has equality deletes"),
        (DataFileContent.POSITION_DELETES, FileFormat.PUFFIN, "has deletion vectors"),
        (DataFileContent.POSITION_DELETES, FileFormat.ORC, "has ORC files"),
    ],
)
def test_other_deletes_are_refused_by_name(lake, shop, monkeypatch, content, form, cause):
    add_deletes(lake, shop, monkeypatch, content, form)
    assert cause in lake.look(NAME).error
    assert cause in lake.metadata(NAME).error


def test_columns_are_followed_by_their_ids(lake, shop):
    rows = pa.table({"a": pa.array([1], pa.int32()), "b": [2], "to": [{"x": 3, "y": 4}]})
    rows = rows.append_column(
        "by", pa.array([[("k", {"z": 5})]], pa.map_(pa.string(), pa.struct({"z": pa.int64()})))
    )
    table = shop.catalog.create_table("shop.t", rows.schema)
    table.append(rows)
    with table.update_schema() as change:
        change.update_column("a", LongType()).delete_column("b").delete_column("to.y")
    with table.update_schema() as change:
        change.rename_column("a", "b").rename_column("to.x", "y").rename_column("by.value.z", "w")
    with table.update_schema() as change:
        change.add_column("a", LongType())
    taken = lake.look("shop/t", ProfileTask(summaries=["a", "b", "to.y"]))
    assert {name: stats.max for name, stats in taken.columns.items()} == {
        "a": None,
        "b": 1,
        "to.y": 3,
    }
    assert lake.rules("shop/t", """sum("by" = '{k={''w'': 5}}')""") == [1]


def test_a_file_that_was_added_as_it_stood_is_read_by_the_name_mapping(lake, shop):
    parquet.write_table(sales(3, 1000), path := lake.base / "added.parquet")
    shop.table.add_files([str(path)])
    with shop.table.update_schema() as change:
        change.rename_column("amount", "total")
    assert lake.rules(NAME, "sum(total)") == [1315]


def test_a_timestamps_hidden_partitions_choose_the_files_in_any_zone(lake, shop):
    times = [datetime(2026, 3, day, hour, tzinfo=UTC) for day in (1, 2, 9) for hour in (1, 20)]
    table = shop.catalog.create_table("shop.t", pa.table({"at": times}).schema)
    with table.update_spec() as spec:
        spec.add_field("at", DayTransform())

    def add(name, rows):
        table.add_files([str(lake.save(f"{name}.parquet", at=rows))])

    for first in (0, 2, 4):
        add(first, times[first : first + 2])
    in_india = {"partition_by": "at", "timezone": "Asia/Kolkata"}
    known = [
        lake.look("shop/t", partitions={}, **f).partitions
        for f in (in_india, {"partition_by": "at"})
    ]
    add("late", times[3:4])
    march_3 = window("2026-03-03T00:00+05:30", "2026-03-04T00:00+05:30")
    assert lake.look("shop/t", partitions=known[0], **in_india).window == march_3
    (lake.base / "4.parquet").unlink()
    assert lake.look("shop/t", window=march_3, **in_india).rows == 2
    assert lake.look("shop/t", partition_by="at", partitions=known[1]).window == MARCH_2
    assert lake.look("shop/t", window=MARCH_2).rows == 3


def test_files_from_before_a_table_was_partitioned_are_not_left_out(lake, shop):
    with shop.table.update_spec() as spec:
        spec.remove_field("day")
    shop.append(pa.concat_tables([sales(2, 16), sales(3, 32)]))
    assert lake.look(NAME, partition_by="day", window=MARCH_2).rows == 5
    assert "set partition_by" in lake.look(NAME, window=MARCH_2).error


def test_a_rollback_and_a_branch_are_followed(lake, shop):
    first = shop.table.snapshots()[0].snapshot_id
    shop.table.manage_snapshots().rollback_to_snapshot(first).commit()
    shop.table.manage_snapshots().create_branch(first, "audit").commit()
    shop.table.append(sales(3, 1), branch="audit")
    assert lake.look(NAME).rows == 2


def test_a_metadata_file_that_lost_its_race_is_not_guessed_at(lake, shop):
    shutil.copy(current(shop), current(shop).with_name(f"{current(shop).name[:5]}-x.metadata.json"))
    assert "only one can have been committed" in lake.look(NAME).error
    shop.append(sales(3, 1))
    assert lake.look(NAME).rows == 7


def test_the_catalog_knows_what_was_never_committed(lake, shop):
    committed = current(shop)
    shop.append(sales(3, 1))
    shop.catalog.drop_table("shop.sales")
    lake.configure(lake.base.as_uri(), iceberg_catalog={"type": "sql", "uri": shop.uri})
    assert "has no table shop.sales" in lake.look(NAME).error
    shop.catalog.register_table("shop.sales", str(committed))
    assert lake.look(NAME).rows == 6


def test_a_table_that_was_made_anew_is_not_taken_for_the_old_one(lake, shop):
    shop.catalog.drop_table("shop.sales")
    shop.catalog.create_table("shop.sales", sales(1).schema).append(sales(2, 1))
    assert "was made anew" in lake.look(NAME).error


def test_a_version_hint_is_followed_and_may_lag_behind_hadoops_commits(lake, shop):
    committed, hint = current(shop), current(shop).with_name("version-hint.text")
    shop.append(sales(3, 1))
    for text, rows in ((committed.name, 6), (f"{int(committed.name[:5])}\n", 6)):
        hint.write_text(text)
        assert lake.look(NAME).rows == rows
    hint.write_text("99")
    assert "names no single metadata file" in lake.look(NAME).error
    for file in hint.parent.glob("*.metadata.json"):
        file.rename(file.with_name(f"v{int(file.name[:5]) + 7}.metadata.json"))
    hint.write_text("9")
    assert lake.look(NAME).rows == 7


def test_no_path_in_the_metadata_leads_outside_the_base_folder(lake, shop):
    parquet.write_table(sales(3, 1), outside := lake.folder / "outside.parquet")
    shop.table.add_files([str(outside)])
    assert "outside.parquet leads outside" in lake.look(NAME).error
    shutil.copytree(lake.base, copy := lake.folder / "copy")
    lake.configure(copy.as_uri())
    assert ".avro leads outside" in lake.look(NAME).error
