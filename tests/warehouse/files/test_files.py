import tempfile
from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec
import pyarrow as pa
import pytest

from lineage_sentinel.model.measurements import LatestTask, ProfileTask, ReferenceTask
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.model.names import Name
from tests.support.warehouses import ANY_ROWS, ENDLESS, MARCH_2, NAMESPACE, expect, query, window

LONG_ID = 2**62 + 1


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_only_the_windows_folders_are_read(lake, kind):
    lake.save(f"t/day=2026-03-02/a.{kind}", id=[LONG_ID, None], country=["NA", "secret"])
    lake.save(f"t/day=2026-03-02/b.{kind}", id=[LONG_ID], country=["NA"])
    lake.save(f"t/day=2026-03-02/_temporary/c.{kind}", id=[1], country=["NA"])
    (lake.base / "t/day=2026-03-01").mkdir()
    (lake.base / f"t/day=2026-03-01/broken.{kind}").write_bytes(b"\xff")
    lake.save(f"ids.{kind}", id=[LONG_ID - 1])
    parent = ReferenceTask("id", "id", Name(NAMESPACE, f"/ids.{kind}"), None, "id")
    request = lake.request(
        expect("column_values_to_be_in_set", "country", value_set=["NA"]),
        expect("column_values_to_not_be_null", "day"),
        expect("column_max_to_be_between", "id", max_value=0),
        name=f"{lake.base}/t",
        window=MARCH_2,
        profile=ProfileTask(all_nulls=True, large=["id"], key=("id",), references=[parent]),
    )
    profile, suite = lake.measurer.measure(request)
    assert (profile.rows, profile.duplicates, profile.orphans) == (3, 1, {"id": 2})
    ids = profile.columns["id"]
    assert (ids.nulls, ids.large, ids.large_floats) == (1, 2, 0)
    assert profile.schema["id"] == {"csv": "any", "parquet": "int64"}[kind]
    assert [finding.status for finding in suite.verdicts] == ["critical", "ok", "critical"]
    assert b"secret" not in msgspec.json.encode(suite)

    later = window("2026-03-05T00:00Z", "2026-03-06T00:00Z")
    assert lake.measure(ANY_ROWS, name="/t", window=later).rows == 0
    assert f"broken.{kind}" in lake.measure(ANY_ROWS, name="/t").error


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_single_file_is_windowed_by_its_column(lake, kind):
    days = [date(2026, 3, day) for day in (1, 2, 2, 3)]
    lake.save(f"t.{kind}", paid_on=days, amount=[Decimal(n) / 2 for n in (90, 1, 2, 90)])
    fields = {"name": f"t.{kind}", "partition_by": "paid_on", "window": MARCH_2}
    request = lake.request(
        expect("column_values_to_be_between", "amount", max_value=1),
        profile=ProfileTask(summaries=["amount"]),
        latest=LatestTask("paid_on"),
        **fields,
    )
    profile, suite, latest = lake.measurer.measure(request)
    assert (profile.columns["amount"].mean, suite.rows, suite.verdicts[0].status) == (0.75, 2, "ok")
    assert latest.latest == datetime(2026, 3, 3, tzinfo=UTC)


def test_nothing_outside_the_base_folder_is_read(lake):
    outside = lake.save("../outside.csv", id=[1]).resolve()
    (lake.base / "t").mkdir()
    (lake.base / "t/link.csv").symlink_to(outside)
    for name in ("../outside.csv", f"{lake.base}/../outside.csv", "/t", "/t/link.csv"):
        assert "leads outside" in lake.measure(ANY_ROWS, name=name).error
    assert "no Parquet or CSV file" in lake.measure(ANY_ROWS, name=str(outside)).error


def test_the_projects_sql_can_neither_read_other_files_nor_write_any(lake):
    outside, own = lake.save("../outside.csv", id=[1]).resolve(), lake.save("t.parquet", id=[1])
    before = own.read_bytes()
    for reader in ("read_csv", "read_text", "read_blob"):
        [problem] = lake.rules("t.parquet", f"select count(*) from {reader}('{outside}')")
        assert "Permission Error" in problem
    writes = [
        query(f"select * from {{batch}}; copy (select 2 as id) to '{target}' (use_tmp_file false)")
        for target in (own, lake.folder / "new.csv")
    ]
    reads = query(f"select * from read_csv('{outside}')")
    assert {found.status for found in lake.verdicts(*writes, reads, name="t.parquet")} == {"error"}
    assert (own.read_bytes(), (lake.folder / "new.csv").exists()) == (before, False)


def test_no_extension_is_ever_fetched(lake):
    lake.save("t.csv", id=[1])
    settings = "autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access"
    rules = [f"select iif(current_setting('{name}'), 1, 0)" for name in settings]
    assert lake.rules("t.csv", *rules) == [0, 0, 0]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_odd_names_are_only_names(lake, kind):
    columns = {"file_index": [7], 'it\'s 100% "so" :x ?': [1], "Größe": [2], "a.b": [None]}
    quoted = {'"{}"'.format(name.replace('"', '""')): cells for name, cells in columns.items()}
    lake.save(f"it's/k=a%2Fb'/part[1]*.{kind}", **(quoted if kind == "csv" else columns))
    lake.save(f"it's/k=__HIVE_DEFAULT_PARTITION__/part1.{kind}", file_index=[8])
    taken = lake.look("it's", ProfileTask(all_nulls=True, monitored=True))
    assert (taken.error, taken.problems, list(taken.schema)) == (None, {}, list(taken.columns))
    assert {name: stats.nulls for name, stats in taken.columns.items()} == {
        **dict.fromkeys([*columns, "k"], 1),
        **{"file_index": 0, "a.b": 2},
    }
    rules = "sum(file_index)", "sum(k = 'a/b''')", "sum(Größe)", 'sum([it\'s 100% "so" :x ?])'
    assert lake.rules("it's", *rules) == [15, 1, 2, 1]


def test_files_whose_columns_differ_are_read_together_unless_their_types_clash(lake):
    lake.save("t/a.parquet", id=pa.array([1], pa.int32()), amount=[1])
    lake.save("t/b.parquet", amount=[0.5], note=["x"], id=[LONG_ID])
    taken = lake.look("t", ProfileTask(all_nulls=True, summaries=["amount"]))
    assert taken.schema == {"id": "int64", "amount": "double", "note": "string"}
    assert (taken.columns["amount"].mean, taken.columns["note"].nulls) == (0.75, 1)
    lake.save("t/c.parquet", amount=["many"])
    assert "disagree on the type" in lake.look("t").error


def test_types_are_spelled_as_stored_baselines_have_them_and_fields_are_listed(lake):
    lake.save(
        "t/day=2026-03-02/a.parquet",
        name=pa.array(["a"], pa.large_string()),
        on=[date(2026, 3, 2)],
        at=pa.array([0], pa.timestamp("ns", "Europe/Paris")),
        price=[Decimal("1.50")],
        kind=pa.array(["a"]).dictionary_encode(),
        address=[{"at": {"x": 1.5}, "city": "Nice"}],
        items=[[{"sku": 1}]],
    )
    taken = lake.look("t", ProfileTask(monitored=True))
    assert (taken.error, taken.problems) == (None, {})
    assert taken.schema == {
        "name": "string",
        "on": "date32[day]",
        "at": "timestamp[ns, tz=Europe/Paris]",
        "price": "decimal128(3, 2)",
        "kind": "dictionary<values=string, indices=int32, ordered=0>",
        "address": "struct<at: struct<x: double>, city: string>",
        "address.city": "string",
        "address.at": "struct<x: double>",
        "address.at.x": "double",
        "items": "list<element: struct<sku: int64>>",
        "items.sku": "int64",
        "day": "string",
    }


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_the_day_that_changed_is_found_and_an_unchanged_source_is_not_measured(lake, kind):
    days = ["2026-03-01", "2026-03-02", "2026-03-03"]
    lake.save(f"t.{kind}", day=days, amount=[1, 2, 3])
    first = lake.look(f"t.{kind}", partition_by="day", partitions={})
    fields = {"partition_by": "day", "partitions": first.partitions}
    look = MetadataTask(is_look=True, schema=first.schema)
    request = lake.ask(f"t.{kind}", profile=ProfileTask(), metadata=look, **fields)
    assert [taken.source for taken in lake.measurer.measure(request)] == ["metadata"]
    lake.save(f"t.{kind}", day=days, amount=[1, 7, 3])
    assert lake.look(f"t.{kind}", **fields).window == MARCH_2


def test_fingerprints_of_release_0_1_do_not_make_every_day_seem_written(lake):
    lake.save("t.csv", day=["2026-03-01", "2026-03-02"])
    stored = {"2026-03-01": 2_871_220_944, "2026-03-02": 90_210_377}
    first, upgraded = (lake.look("t.csv", partition_by="day", partitions=p) for p in ({}, stored))
    assert (upgraded.window, upgraded.partitions) == (None, first.partitions)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_times_kept_as_text_need_no_format(lake, kind):
    times = ["2026-03-01 23:59:59", "2026-03-03T01:00:00+02:00", "2026-03-02T23:30:00Z", None]
    lake.save(f"t.{kind}", id=[1, 2, 3, 4], at=times, seen=["1970-01-01T00:00:00", *times[:3]])
    fields = {"partition_by": "at", "window": MARCH_2}
    taken = lake.look(f"t.{kind}", ProfileTask(monitored=True), **fields)
    assert (taken.rows, taken.problems, taken.columns["at"].last) == (2, {}, 0.979)
    assert lake.look(f"t.{kind}", ProfileTask(monitored=True)).columns["seen"].epoch == 1
    [latest] = lake.measurer.measure(lake.ask(f"t.{kind}", latest=LatestTask("at")))
    assert latest.latest == datetime(2026, 3, 2, 23, 30, tzinfo=UTC)


def test_days_may_be_numbers_and_a_file_may_have_no_rows(lake):
    lake.save("t.csv", day=[20260301, 20260302, 20260302])
    fields = {"partition_by": "day", "window": MARCH_2}
    assert lake.look("t.csv", partition_format="%Y%m%d", **fields).rows == 2
    lake.save("t.csv", day=[], amount=[])
    assert lake.rules("t.csv", "count(*)", "sum(amount)", **fields) == [0, None]


def test_keys_choose_folders_or_else_rows(lake):
    for country in ("de", "us"):
        lake.save(f"t/day=2026-03-02/country={country}/a.csv", tier=["gold", "tin", "tin"])
    (lake.base / "t/day=2026-03-02/country=de/a.csv").write_bytes(b"\xff")
    assert lake.look("t", window=MARCH_2, keys=("country=us",)).rows == 3
    assert lake.look("t", window=MARCH_2, keys=("country=us", "tier=tin")).rows == 2


def test_a_parent_that_cannot_be_read_says_why_and_spoils_nothing_else(lake):
    lake.save("t.csv", id=[1])
    parent = ReferenceTask("id", "id", Name(NAMESPACE, "dataset"), None, "id")
    taken = lake.look("t.csv", ProfileTask(references=[parent]))
    assert (taken.rows, taken.orphans) == (1, {})
    assert "no Parquet or CSV file at dataset" in taken.problems["reference id"]


def test_a_hudi_table_is_refused(lake):
    lake.save("t/a.parquet", id=[1])
    lake.save("t/.hoodie/hoodie.properties", id=[])
    assert "Hudi" in lake.look("t").error


def test_a_slow_query_times_out_and_no_scratch_folder_is_left(lake, monkeypatch, tmp_path):
    abandoned = tmp_path / "temporary/lineage-sentinel-files-killed"
    abandoned.mkdir(parents=True)
    (abandoned / "lock").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(abandoned.parent))
    lake.save("t.csv", id=[1])
    lake.configure(lake.base.as_uri(), timeout="1s")
    assert "timed out" in lake.measure(ENDLESS, name="t.csv").error
    assert list(abandoned.parent.iterdir()) == []
