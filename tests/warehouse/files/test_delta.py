import base64
import json
import struct

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap64

from lineage_sentinel.model.measurements import ProfileTask
from tests.support.warehouses import MARCH_2
from tests.warehouse.files.lake import DeltaSales, sales

VECTORS = {"delta.enableDeletionVectors": "true"}
Z85 = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def logged(lake, kind):
    """The latest action of that kind."""
    files = sorted((lake.base / "sales/_delta_log").glob("*.json"))
    actions = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return [action[kind] for action in actions if kind in action][-1]


def commit(lake, *actions):
    """For what Spark writes and deltalake does not."""
    log = lake.base / "sales/_delta_log"
    version = DeltaTable(log.parent).version() + 1
    (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def delete_by_vector(lake, places, **vector):
    data = struct.pack("<I", 1681511377) + BitMap64(places).serialize()  # the format's own number
    ascii85 = base64.a85encode(data, pad=True).replace(b"z", b"!!!!!")
    inline = bytes(Z85[letter - ord("!")] for letter in ascii85).decode()
    vector = {"storageType": "i", "pathOrInlineDv": inline} | vector
    vector |= {"sizeInBytes": len(data), "cardinality": len(places)}
    add = logged(lake, "add")
    commit(lake, {"remove": add}, {"add": add | {"deletionVector": vector}})


def test_rows_in_a_deletion_vector_are_gone(lake):
    table = DeltaSales(lake.base)
    table.append(sales(1, 100, 200, 300), configuration=VECTORS)
    table.append(sales(2, 1, 2, 4, 8))
    known = lake.look("sales", partition_by="day", partitions={}).partitions
    delete_by_vector(lake, [0, 2])
    assert lake.rules("sales", "count(*)", "sum(amount)") == [5, 610]
    assert lake.metadata("sales").rows == 5
    taken = lake.look("sales", partition_by="day", partitions=known)
    assert (taken.window, taken.rows) == (MARCH_2, 2)


def test_no_path_in_the_log_leads_outside_the_base_folder(lake):
    outside = lake.save("../outside.parquet", amount=[1]).resolve()
    DeltaSales(lake.base).append(sales(2, 1, 2), configuration=VECTORS)
    add = logged(lake, "add")
    for path in (outside.as_uri(), str(outside), "../../outside.parquet"):
        commit(lake, {"add": add | {"path": path}})
        assert "leads outside" in lake.look("sales").error
        commit(lake, {"remove": add | {"path": path}})
    commit(lake, {"add": add})
    delete_by_vector(lake, [0], storageType="p", pathOrInlineDv=outside.as_uri(), offset=1)
    assert "leads outside" in lake.look("sales").error


@pytest.mark.parametrize("mode", ["name", "id"])
def test_renamed_and_dropped_columns_are_read_by_their_mapping(lake, mode):
    rows = sales(2, 5).append_column("fee", [[1]]).append_column("to", [[{"x": 2, "y": 3}]])
    rows = rows.append_column("items", [[[{"sku": 4}]]])
    DeltaSales(lake.base).append(rows, configuration={"delta.columnMapping.mode": mode})
    metadata = logged(lake, "metaData")
    schema = json.loads(metadata["schemaString"])
    _, amount, fee, to, _ = schema["fields"]
    amount["name"], fee["name"] = "fee", "amount"
    x, y = to["type"]["fields"]
    x["name"], y["name"] = "y", "x"
    fee["metadata"] = {"delta.columnMapping.id": 99, "delta.columnMapping.physicalName": "anew"}
    metadata["configuration"]["delta.columnMapping.maxColumnId"] = "99"
    commit(lake, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    taken = lake.look("sales", ProfileTask(summaries=["fee", "amount", "to.x"]), window=MARCH_2)
    assert {name: stats.max for name, stats in taken.columns.items()} == {
        "fee": 5,
        "amount": None,
        "to.x": 3,
    }
    assert lake.rules("sales", """sum(items = '[{''sku'': 4}]')""") == [1]


def test_a_column_that_was_added_is_null_in_older_files(lake):
    table = DeltaSales(lake.base)
    table.append(sales(1, 1))
    table.append(sales(2, 2).append_column("fee", [[0.5]]), schema_mode="merge")
    assert lake.rules("sales", "count(*)", "count(fee)") == [2, 1]
    assert lake.look("sales").schema == {"day": "any", "amount": "int64", "fee": "double"}


def test_types_are_spelled_as_those_of_bare_files_are(lake):
    labels = pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64()))
    columns = {"tags": [["a"]], "labels": labels, "to": [{"x": 1}]}
    write_deltalake(lake.base / "t", pa.table(columns))
    lake.save("bare.parquet", **columns)
    assert lake.metadata("t").schema == lake.look("bare.parquet").schema


def test_partition_values_come_from_the_log(lake):
    rows = pa.table({"shop": ["a b/c", "100%", None], "open": [True, False, None], "n": [1, 2, 4]})
    write_deltalake(lake.base / "t", rows, partition_by=["shop", "open"])
    rules = (f"sum(n * ({test}))" for test in ("shop = 'a b/c'", "shop = '100%'", "open is null"))
    assert lake.rules("t", *rules) == [1, 2, 4]
    assert lake.look("t", keys=("shop=100%",)).rows == 1


def test_a_path_that_deltalake_would_take_for_another_is_refused(lake):
    for name in ("a b#[1]", "a%20b#[1]"):
        write_deltalake(lake.base / "t", sales(2, 1))
        (lake.base / "t").rename(lake.base / name)
    assert lake.look("a b#[1]").rows == 1
    assert "% escape" in lake.look("a%20b#[1]").error


def test_a_table_is_read_from_its_checkpoint_once_older_commits_are_gone(lake):
    table = DeltaSales(lake.base)
    for rows in (sales(1, 1), sales(2, 2), sales(2, 3)):
        table.append(rows)
    table.compact(2)
    DeltaTable(table.path).create_checkpoint()
    for file in sorted((lake.base / "sales/_delta_log").glob("*.json"))[:-1]:
        file.unlink()
    assert (lake.look("sales").rows, lake.metadata("sales").rows) == (3, 3)
    assert lake.metadata("sales").state.token


def test_a_table_with_no_partitions_is_scanned_for_its_changed_day(lake):
    write_deltalake(lake.base / "t", pa.concat_tables([sales(1, 1), sales(2, 2), sales(3, 3)]))
    known = lake.look("t", partition_by="day", partitions={}).partitions
    DeltaTable(lake.base / "t").update({"amount": "7"}, predicate="amount = 2")
    taken = lake.look("t", partition_by="day", partitions=known)
    assert (taken.window, taken.rows) == (MARCH_2, 1)


def test_a_log_with_no_statistics_still_gives_a_count(lake):
    DeltaSales(lake.base).append(sales(2, 1, 2))
    commit(lake, {"add": logged(lake, "add") | {"stats": None}})
    assert lake.metadata("sales").rows == 2


def test_an_unknown_feature_is_refused_by_name(lake):
    DeltaSales(lake.base).append(sales(2, 1), configuration=VECTORS)
    features = {f"{role}Features": ["timeTravelToTomorrow"] for role in ("reader", "writer")}
    commit(lake, {"protocol": logged(lake, "protocol") | features})
    assert "timeTravelToTomorrow" in lake.look("sales").error
