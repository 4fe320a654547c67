"""The schema check, on columns as warehouses really keep them."""

import pytest

from lineage_sentinel.model.findings import Status
from lineage_sentinel.model.measurements import WAREHOUSE, Measurement
from lineage_sentinel.model.time import Window
from tests.support.world import at, dataset, day, event, project

LISTED = {"address": "STRUCT(city TEXT, pin INT)", "address.city": "TEXT", "address.pin": "INT"}


def judged(table, number, schema):
    table.report(number, answer=False)
    [request] = table.world.requests
    table.world.answer(request, Measurement(WAREHOUSE, table.world.now, rows=5, schema=schema))
    return table.status("schema"), table.words("schema")


@pytest.mark.parametrize(
    ("later", "status", "words"),
    [
        ({"address": "STRUCT(city TEXT)", "address.city": "TEXT"}, Status.CRITICAL, "pin is gone"),
        (LISTED | {"address": "STRUCT(city TEXT, pin INT)[]"}, Status.CRITICAL, "pin INT)"),
        (LISTED | {"address.pin": "TEXT"}, Status.CRITICAL, "address.pin is TEXT, not INT"),
        (LISTED | {"address": "STRUCT<…>", "address.zip": "INT"}, Status.WARN, "zip is new"),
    ],
)
def test_a_struct_is_judged_by_its_fields(rig, later, status, words):
    table = rig("schema: {}", stored=True)
    judged(table, 1, LISTED)
    found, said = judged(table, 2, later)
    assert (found, said.endswith(words)) == (status, True), said


def test_fields_that_the_last_schema_did_not_list_are_not_new(rig):
    table = rig("schema: {}", stored=True)
    judged(table, 1, {"address": "struct<city: string, pin: int32>"})
    assert judged(table, 2, LISTED)[0] is Status.OK


def test_mariadb_has_booleans_and_json(rig, mariadb_url):
    declared = "{paid: boolean, doc: json, day: date}"
    table = rig(f"schema: {{columns: {declared}, values: {{paid: ['true']}}}}", url=mariadb_url)
    table.sql(
        "create or replace table payments (paid boolean, doc json, day date)",
        "insert into payments values (true, '{}', '2026-03-03'), (false, '{}', '2026-03-03')",
    )
    table.report(1)
    [shape] = (found for found in table.last.findings if found.fault == "schema")
    assert shape.status is Status.OK, shape.detail
    assert table.words("schema", "paid") == "1 of 2 values are not one of true"


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("list<item: string>", "large_list<element: large_string>", Status.OK),
        ("list<item: string>", "list<element: int64>", Status.CRITICAL),
        ("date", "date32[day]", Status.OK),
        ("decimal(9, 2)", "decimal128(9, 2)", Status.OK),
    ],
)
def test_writers_of_parquet_may_spell_one_type_differently(rig, before, after, status):
    table = rig("schema: {}", stored=True)
    judged(table, 1, {"tags": before})
    assert judged(table, 2, {"tags": after})[0] is status


def test_a_write_to_dated_folders_in_a_bucket_is_measured_by_its_window(world):
    bucket = "s3://lake"
    entry = {"name": "orders", "namespace": bucket, "duplicates": {"key": ["id"]}}
    lake = world(project(entry, warehouses=[bucket]), live=True)
    orders = dataset("orders") | {"namespace": bucket}
    lake.send(event("COMPLETE", "load", lake.new_run(), at(2), writes=[orders], window=day(1)))
    assert [request.window for request in lake.requests if not request.sweep][-1:] == [
        Window(*day(1))
    ]
