"""What holds for Delta and Iceberg alike."""

import sys
from datetime import UTC, datetime

import duckdb
import pytest

from lineage_sentinel.checks.sources import was_loaded
from lineage_sentinel.model.measurements import LatestTask, ProfileTask, ReferenceTask
from lineage_sentinel.model.metadata import MetadataTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.segments import Segment, SegmentTask, Symptom, SymptomKind
from tests.support.warehouses import MARCH_2, NAMESPACE, expect, window
from tests.warehouse.files.lake import DeltaSales, IcebergSales, sales

SUMMARY = ProfileTask(summaries=["amount"], key=("amount",))
MARCH_1 = window("2026-03-01T00:00Z", "2026-03-02T00:00Z")


@pytest.fixture(params=["delta", "iceberg"])
def kind(request):
    return request.param


@pytest.fixture
def table(lake, kind):
    table = DeltaSales(lake.base) if kind == "delta" else IcebergSales(lake.base, lake.folder)
    for rows in (sales(1, 10, 11), sales(2, 20, 21), sales(2, 22), sales(3, 30)):
        table.append(rows)
    return table


def spoil(lake, pattern):
    files = list(lake.base.rglob(pattern))
    assert files
    for file in files:
        file.write_bytes(b"not Parquet")


@pytest.mark.parametrize("partition_by", ["day", None])
def test_an_overwritten_day_is_its_new_rows_and_a_deleted_day_is_empty(lake, table, partition_by):
    def day():
        taken = lake.look(table.name, SUMMARY, window=MARCH_2, partition_by=partition_by)
        return taken.rows, taken.duplicates, taken.columns["amount"].max

    assert day() == (3, 0, 22)
    table.overwrite(sales(2, 20, 25))
    assert day() == (2, 0, 25)
    table.delete(2)
    assert day() == (0, 0, None)
    assert lake.look(table.name).rows == 3
    table.delete(1)
    table.delete(3)
    assert day() == (0, 0, None)


def test_suites_references_and_freshness_see_only_live_rows(lake, table):
    table.delete(3)
    lake.save("refunds.csv", amount=[20, 30])
    parent = ReferenceTask("sale", "amount", Name(NAMESPACE, table.name), None, "amount")
    assert lake.look("refunds.csv", ProfileTask(references=[parent])).orphans == {"sale": 1}
    small = expect("column_values_to_be_between", "amount", max_value=22)
    suite, latest = lake.measurer.measure(
        lake.request(small, name=table.name, latest=LatestTask("day"))
    )
    assert (suite.rows, suite.verdicts[0].status) == (5, "ok")
    assert latest.latest == datetime(2026, 3, 2, tzinfo=UTC)


def test_rows_are_counted_with_no_scan(lake, table):
    table.overwrite(sales(2, 20))
    spoil(lake, "*.parquet")
    taken = lake.metadata(table.name)
    assert (taken.rows, taken.state.rows, taken.schema["amount"]) == (4, 4, "int64")


@pytest.mark.parametrize("monitored", [False, True])
def test_the_changed_day_is_found_without_opening_the_others(lake, table, monitored):
    task = ProfileTask(monitored=monitored)
    known = lake.look(table.name, task, partition_by="day", partitions={}).partitions
    assert list(known) == ["2026-03-01", "2026-03-02", "2026-03-03"]
    spoil(lake, "*.parquet")
    table.delete(2)
    table.append(sales(2, 7, 8, 9))  # as many rows as before
    taken = lake.look(table.name, task, partition_by="day", partitions=known)
    assert (taken.error, taken.window, taken.rows) == (None, MARCH_2, 3)
    table.delete(2)
    taken = lake.look(table.name, task, partition_by="day", partitions=taken.partitions)
    assert (taken.window, taken.rows) == (MARCH_2, 0)


def test_a_monitor_misses_the_newest_day_of_a_table_that_was_emptied(lake, table):
    table.delete(3)
    task = ProfileTask(monitored=True)
    known = lake.look(table.name, task, partition_by="day", partitions={}).partitions
    table.delete(1)
    table.delete(2)
    taken = lake.look(table.name, task, partition_by="day", partitions=known)
    assert (taken.window, taken.rows) == (MARCH_2, 0)


def test_compaction_is_no_write(lake, table):
    before = lake.metadata(table.name).state
    first = lake.look(table.name, partition_by="day", partitions={})
    table.compact(2)
    after = lake.metadata(table.name).state
    assert after.size < before.size
    assert (after.token, after.proof) == (before.token, before.proof)
    assert not was_loaded(before, after)

    fields = {"partition_by": "day", "partitions": first.partitions}
    look = MetadataTask(is_look=True, schema=first.schema)
    request = lake.ask(table.name, profile=ProfileTask(), metadata=look, **fields)
    assert [taken.source for taken in lake.measurer.measure(request)] == ["metadata"]
    assert lake.look(table.name, **fields).window.width == MARCH_2.width  # and not the total

    table.append(sales(1, 12))
    assert was_loaded(after, lake.metadata(table.name).state)
    assert lake.look(table.name, **fields).window == MARCH_1


def test_compaction_does_not_hide_the_write_before_it(lake, table):
    before = lake.metadata(table.name).state
    known = lake.look(table.name, partition_by="day", partitions={}).partitions
    table.append(sales(2, 23))
    table.compact(2)
    taken = lake.look(table.name, partition_by="day", partitions=known)
    assert (taken.window, taken.rows) == (MARCH_2, 4)
    assert was_loaded(before, lake.metadata(table.name).state)


def test_a_monitor_learns_the_weeks_before_while_a_rule_sees_only_its_window(lake, table):
    fields = {"partition_by": "day", "window": MARCH_2}
    task = ProfileTask(monitored=True, past=True)
    assert [(t.window, t.rows) for t in lake.look(table.name, task, **fields).past] == [
        (MARCH_1, 2)
    ]
    rules = "select sum(amount) from dataset", "sum(day >= :start and day < :end)"
    assert lake.rules(table.name, *rules, **fields) == [63, 3]


def test_a_partitions_folder_is_read_through_the_log_above_it(lake, table, kind):
    table.overwrite(sales(2, 25))
    folder = f"{table.name}{'/data' * (kind == 'iceberg')}"
    assert lake.look(f"{folder}/day=2026-03-02").rows == 1
    before = lake.metadata(f"{folder}/day=2026-03-02").state
    table.append(sales(3, 31))
    assert lake.metadata(f"{folder}/day=2026-03-02").state == before
    assert "not partitioned by shop" in lake.look(f"{folder}/shop=1").error
    file = next(lake.base.rglob("*.parquet"))
    assert "name the table or a partition" in lake.look(str(file)).error


def test_a_folder_that_holds_a_table_is_not_read_as_bare_files(lake, table):
    assert "name that table by itself" in lake.look(str(lake.base)).error
    lake.configure(next(lake.base.rglob("day=2026-03-01")).as_uri())
    assert "leads outside" in lake.look(".").error


def test_without_its_extra_a_table_is_refused(lake, table, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, {"delta": "deltalake", "iceberg": "pyiceberg"}[kind], None)
    for name in (table.name, str(lake.base), str(next(lake.base.rglob("day=2026-03-01")))):
        assert f"install lineage-sentinel[{kind}]" in lake.look(name).error
        assert f"install lineage-sentinel[{kind}]" in lake.metadata(name).error


def test_a_file_that_the_log_lists_and_is_missing_is_an_error(lake, table):
    file = next(lake.base.rglob("day=2026-03-02/*.parquet"))
    file.unlink()
    assert file.name in lake.look(table.name).error


def test_a_damaged_log_is_an_error(lake, table):
    max(lake.base.rglob("0*.json")).write_text('{"add": {"pa')
    assert "cannot be read" in lake.look(table.name).error


@pytest.mark.parametrize("partition_by", ["day", None])
def test_a_segment_is_found_and_its_query_reads_the_table(lake, table, kind, partition_by):
    table.overwrite(sales(1, *[5, 6, 7] * 40))
    table.overwrite(sales(2, *[5, 6] * 40))
    task = SegmentTask([Symptom(SymptomKind.ROWS, "volume", is_fall=True)], [MARCH_1])
    request = lake.ask(table.name, window=MARCH_2, partition_by=partition_by, segments=task)
    request.show_values = True
    [found] = lake.measurer.measure(request)
    assert found.location.segments == [Segment("amount", "7")]
    with duckdb.connect(config={"autoload_known_extensions": False}) as database:
        database.register("live", sales(1, 7))
        database.execute(f"create macro {kind}_scan(path) as table from live")
        assert database.execute(found.location.query).fetchall() == [(7, 0, 1)]
